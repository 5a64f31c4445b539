"""The schema of a scenario, which holds every setting of a run or a study."""

from collections.abc import Callable
from datetime import date
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, Field
lazy import tomli_w

from dispatch.scenario.paths import make_absolute_path, make_portable_path, transform_paths
from dispatch.scenario.policy_names import list_policy_paths, split_comma_list, transform_policy_paths
from hexcommon.settings import Settings
from learning.settings import LearningRules
from simulator.config import FleetConfig, KddConfig, PoolingConfig, PricingConfig, RoadConfig, RulesConfig
from simulator.districts import DistrictConfig
from simulator.readers import ImportOptions
from simulator.synthetic.generator import SyntheticCityConfig
from simulator.whatif import WhatIfConfig

FLEET_SIZE_KEYS = ("fleet.drivers", "fleet.supply")


def convert_to_string_list(value: Any) -> Any:
    """Split a comma-separated `value`, and convert dates to text. Other values are left for pydantic to reject."""
    if isinstance(value, str | date):
        return split_comma_list(str(value))
    if isinstance(value, list | tuple):
        return [str(item) if isinstance(item, date) else item for item in value]
    return value


def _wrap_string_in_list(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


StringList = Annotated[list[str], BeforeValidator(convert_to_string_list)]
PathList = Annotated[list[str], BeforeValidator(_wrap_string_in_list)]


class Scenario(Settings):
    """The validated, immutable settings of a run or a study. `load_scenario` creates one.

    Attributes
    ----------
    orders : list of str
        Order files, directories or globs. If it is empty, the synthetic city is simulated.
    days : list of str
        The days to use: `all`, `weekdays`, `weekends`, dates, or ranges `FIRST..LAST`.
    day_starts_h : int or None
        The hour at which a day begins.
    irregular_days : {"skip", "keep"}
        Whether studies exclude partial days and days with a clock change.
    split_day : int or None
        The number of days into which one day's orders are randomly partitioned.
    source_days : int or None
        The number of days in the source period.
    policies : list of str
        The policies that `compare` evaluates.
    policy : dict
        Parameters for every policy that accepts them, except the baseline.
    seed : int
        The first random seed.
    seeds : int or None
        The number of seeds.
    ceiling : bool
        Whether to compute the hindsight upper bound on each day's income.
    rules, fleet, pooling, pricing, whatif, learning, city, reading, districts, roads, kdd
        The groups of settings. The scenario reference lists their keys.
    """

    orders: PathList = Field(
        default=[], description="Order files, directories or globs. Unset: the synthetic city."
    )
    days: StringList = Field(
        default=["all"],
        min_length=1,
        description="The days to use: `all`, `weekdays`, `weekends`, dates, or ranges `FIRST..LAST`.",
    )
    day_starts_h: int | None = Field(
        default=None,
        ge=0,
        le=23,
        description="The hour at which a day begins. Unset: midnight, unless service continues past midnight and "
        "then stops.",
    )
    irregular_days: Literal["skip", "keep"] = Field(
        default="skip",
        description="Whether studies exclude partial days and days with a clock change.",
    )
    split_day: int | None = Field(
        default=None,
        ge=3,
        le=366,
        description="Partition one day's orders at random into this many days of lower demand.",
    )
    source_days: int | None = Field(
        default=None, ge=1, description="The number of days in the source period. Unset: half of the days."
    )
    policies: StringList = Field(
        default=["closest", "mdp", "transfer"],
        min_length=1,
        description="The policies that `compare` evaluates.",
    )
    policy: dict[str, bool | int | float | str] = Field(
        default={},
        description="`policy.KEY` sets a parameter of every policy that accepts it, except the baseline.",
    )
    seed: int = Field(default=0, ge=0, description="The first random seed.")
    seeds: int | None = Field(
        default=None,
        ge=1,
        le=1000,
        description="The number of seeds. Unset: 3 for the synthetic city, and 1 for order files.",
    )
    ceiling: bool = Field(
        default=False, description="Compute the hindsight upper bound on each day's income."
    )
    rules: RulesConfig = Field(default_factory=RulesConfig)
    fleet: FleetConfig = Field(default_factory=FleetConfig)
    pooling: PoolingConfig = Field(default_factory=PoolingConfig)
    pricing: PricingConfig = Field(default_factory=PricingConfig)
    whatif: WhatIfConfig = Field(default_factory=WhatIfConfig)
    learning: LearningRules = Field(default_factory=LearningRules)
    city: SyntheticCityConfig = Field(default_factory=SyntheticCityConfig)
    reading: ImportOptions = Field(default_factory=ImportOptions)
    districts: DistrictConfig = Field(default_factory=DistrictConfig)
    roads: RoadConfig = Field(default_factory=RoadConfig)
    kdd: KddConfig = Field(default_factory=KddConfig)

    def to_toml(self, folder: str | Path | None = None) -> str:
        """Serialize every setting as TOML that `load_scenario` can read.

        Parameters
        ----------
        folder : str or Path, optional
            The directory in which the file will be saved. Paths are written relative to it. By default they are
            absolute.

        Returns
        -------
        str
            The TOML document.
        """
        transform: Callable[[str], str] = make_absolute_path
        if folder is not None:
            transform = partial(make_portable_path, directory=Path(folder))
        table = self.model_dump(mode="json", exclude_none=True)
        transform_paths(table, transform)
        table["policies"] = [transform_policy_paths(spec, transform) for spec in self.policies]
        return tomli_w.dumps(table)

    @property
    def has_plans(self) -> bool:
        """Whether vehicles follow schedules of stops under the time-window constraints of `pooling`."""
        return self.pooling.is_enabled(self.fleet.seats)

    @property
    def files(self) -> list[str]:
        """The paths that the settings name, including those of policy files."""
        paths = []

        def record_path(path: str) -> str:
            paths.append(path)
            return path

        transform_paths(self.model_dump(mode="json"), record_path)
        for spec in self.policies:
            paths += list_policy_paths(spec)
        return paths


ScenarioLike = Scenario | str | Path | None


def get_setting_fields(model: type[BaseModel], prefix: str = "") -> dict[str, Any]:
    """Return the pydantic field of every setting in `model` and its nested groups, by dotted key."""
    fields: dict[str, Any] = {}
    for name, field in model.model_fields.items():
        if isinstance(field.annotation, type) and issubclass(field.annotation, BaseModel):
            fields |= get_setting_fields(field.annotation, f"{prefix}{name}.")
        else:
            fields[prefix + name] = field
    return fields


def get_nested_value(table: Any, key: str) -> Any:
    """Return the value at the dotted `key` of the nested dictionaries `table`, or None if there is none."""
    for name in key.split("."):
        table = table.get(name) if isinstance(table, dict) else None
    return table
