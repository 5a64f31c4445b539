"""Pydantic models of the parts of results.json and scenario.toml that a report reads.

The field names of `ResultsRecord` and `StoredFleetRequirement` are keys of results.json.
"""

from typing import Any, Literal

from pydantic import AliasPath, BaseModel, ConfigDict, Field, FiniteFloat

type ResultKind = Literal["simulate", "compare", "sweep", "validate"]


class StoredFleetRequirement(BaseModel):
    """A row of `Sweep.needed`: the fleet size at which `policy` reaches the target answer rate.

    `key` is the grid key that sets the fleet size. `bound` is the relation of the required size to `fleet`. The
    values of the other grid keys are extra fields.
    """

    model_config = ConfigDict(extra="allow")

    policy: str
    key: str
    bound: Literal["<=", "=", ">"]
    fleet: FiniteFloat


class StoredScenario(BaseModel):
    """The scenario settings that a report reads. Loading a full `Scenario` would require its input files."""

    orders: list[str] = []
    city_name: str = Field("", validation_alias=AliasPath("city", "name"))
    warmup_s: float = Field(0, validation_alias=AliasPath("rules", "warmup_s"))
    district_zones_path: str = Field("", validation_alias=AliasPath("districts", "zones"))
    order_zones_path: str = Field("", validation_alias=AliasPath("reading", "zones"))
    split_day: int | None = None
    days: list[str] = []


class ResultsRecord(BaseModel):
    """The keys of results.json that a report reads. The metrics of a single run are extra fields."""

    model_config = ConfigDict(extra="allow")

    kind: ResultKind
    hexdispatch: str = ""  # The version that wrote the results.
    command: str = ""
    notes: list[str] = []

    # Written by `simulate`.
    policy: str = ""
    day: str = ""

    # Written by `compare` and `sweep`.
    unit: Literal["seed", "day"] = "seed"  # The unit of replication of the confidence intervals.
    failures: dict[str, str] = {}  # The error message of each policy that did not finish.
    grid: dict[str, list[Any]] = {}
    target: float = 0.9
    needed: list[StoredFleetRequirement] = []

    # Written by `validate`.
    verdict: str = ""
    findings: list[str] = []
