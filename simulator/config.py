"""The settings of the simulator. The field descriptions generate docs/scenarios.md."""

import math
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from hexcommon.settings import Settings
from hexcommon.units import DAY_S, HOUR_S

MAX_DRIVERS = 1_000_000
MAX_SEATS = 50
DEFAULT_SUPPLY = 1.25
FROM_ORDERS = "from-orders"
SEEK_DWELL_S = 120.0
DRIFT_DWELL_S = 600.0

# An order table may give each order a cancellation curve, with one column for each of ten pickup distances.
CANCEL_STEP_M = 200
CANCEL_COLUMNS = tuple(f"cancel_{CANCEL_STEP_M * step}" for step in range(1, 11))


class RulesConfig(Settings):
    """The rules of matching, pickups and cancellation."""

    round_s: float = Field(
        default=2.0, ge=0.1, le=HOUR_S, description="The interval between matching rounds, in seconds."
    )
    radius_m: float = Field(
        default=2000.0, gt=0, le=50_000, description="The maximum great-circle pickup distance, in metres."
    )
    patience_s: Annotated[float, Field(ge=0, le=2 * DAY_S)] | None = Field(
        default=None,
        description="The timeout after which an unmatched order expires, in seconds. Unset: each order draws a "
        "random timeout.",
    )
    mean_patience_s: float = Field(
        default=120.0,
        gt=0,
        le=HOUR_S,
        description="The mean of the random timeout when `patience_s` is unset.",
    )
    pickup_speed_mps: Annotated[float, Field(ge=0.01, le=1000)] | None = Field(
        default=None,
        description="A fixed speed for all empty vehicles, in metres per second. Unset: straight-line speeds are "
        "estimated from the orders.",
    )
    speed_by: Literal["distance", "hour"] = Field(
        default="distance",
        description="Whether the estimated speeds depend on the distance and the hour (`distance`), or only on the "
        "hour (`hour`).",
    )
    empty_speed: float = Field(
        default=1.0, ge=0.1, le=10, description="A multiplier on the speed of empty vehicles."
    )
    boarding_s: float = Field(
        default=0.0,
        ge=0,
        le=HOUR_S,
        description="The time from the vehicle's arrival to the start of the ride.",
    )
    cancellation: Literal["distance", "none"] = Field(
        default="distance",
        description="With `distance`, a matched passenger cancels with a probability that rises with the pickup "
        "distance. With `none`, no passenger cancels.",
    )
    cancel_scale: float = Field(
        default=1.0, ge=0, le=30, description="A multiplier on the cancellation probability."
    )
    cost_per_km: float = Field(
        default=0.0, ge=0, description="The cost of a kilometre driven empty, which `net_income` subtracts."
    )
    resolution: int = Field(default=8, ge=4, le=10, description="The H3 resolution of the cells.")
    warmup_s: float = Field(
        default=0.0,
        ge=0,
        lt=DAY_S,
        description="The period at the start of each run that the metrics exclude.",
    )

    @property
    def mean_timeout_s(self) -> float:
        """The mean order timeout in effect: `patience_s` if it is set, and otherwise `mean_patience_s`."""
        return self.mean_patience_s if self.patience_s is None else self.patience_s


class RoadConfig(Settings):
    """A road network for pickups and empty moves. Without one, they follow the great circle."""

    network: Path | None = Field(
        default=None, description="An OSMnx GraphML file, or a directory with tables of nodes and edges."
    )
    reach_m: float = Field(
        default=250.0,
        ge=10,
        le=5000,
        description="The maximum snapping distance. A location farther than this from a road is off the network.",
    )


def _parse_party_sizes(value: Any) -> Any:
    """Accept a comma-separated string or a single number in place of a list."""
    if isinstance(value, str):
        return value.split(",")
    if isinstance(value, int | float):
        return [value]
    return value


class PoolingConfig(Settings):
    """The constraints on shared rides, which apply if `fleet.seats` is above 1."""

    max_wait_s: float = Field(
        default=300.0, gt=0, le=2 * HOUR_S, description="The maximum time from the request to the pickup."
    )
    max_delay_s: Annotated[float, Field(gt=0, le=4 * HOUR_S)] | None = Field(
        default=None,
        description="The maximum delay of the drop-off, relative to a direct ride that starts at the request. It "
        "includes the wait. Unset: twice `max_wait_s`.",
    )
    wait_share: Annotated[float, Field(gt=0, le=100)] | None = Field(
        default=None, description="If set, the wait is also limited to this fraction of the direct ride time."
    )
    detour_share: Annotated[float, Field(ge=0, le=100)] | None = Field(
        default=None,
        description="If set, the delay is also limited to the maximum wait plus this fraction of the direct ride "
        "time.",
    )
    stop_s: float = Field(
        default=0.0, ge=0, le=600, description="The time spent at each pickup and each drop-off."
    )
    willing: float = Field(
        default=1.0,
        ge=0,
        le=1,
        description="The fraction of orders that accept a shared ride. Each of the others occupies a whole vehicle.",
    )
    discount: float = Field(
        default=0.0,
        ge=0,
        le=1,
        description="The fraction taken off the fare of an order that accepts a shared ride.",
    )
    party_sizes: Annotated[
        list[Annotated[float, Field(ge=0, le=1e12)]], BeforeValidator(_parse_party_sizes)
    ] = Field(
        default=[1.0],
        min_length=1,
        max_length=MAX_SEATS,
        description="The relative frequencies of parties of 1, 2, 3 and so on, for orders without a `party_size`.",
    )
    one_seat_too: bool | None = Field(
        default=None,
        description="Whether to apply these constraints, and to time rides by the travel model, with one seat too. "
        "Unset: only in a sweep that compares one seat with more.",
    )

    def is_enabled(self, seats: int) -> bool:
        """Return whether vehicles with `seats` seats follow pooling plans."""
        return seats > 1 or bool(self.one_seat_too)

    @property
    def delay_s(self) -> float:
        """The maximum delay in effect: `max_delay_s`, or else twice `max_wait_s`."""
        return self.max_delay_s or 2 * self.max_wait_s


class PricingConfig(Settings):
    """The passengers' response to prices, and the division of each fare."""

    elasticity: float = Field(
        default=0.55,
        ge=0,
        le=10,
        description="The price elasticity of demand. At a multiplier m above 1, a fraction m^-elasticity of the "
        "passengers still order.",
    )
    surplus_cap: float = Field(
        default=3.35,
        ge=1,
        le=100,
        description="The cap on willingness to pay in the rider surplus, as a multiplier on the base fare.",
    )
    commission: float = Field(
        default=0.25, ge=0, le=1, description="The fraction of each fare that the platform keeps."
    )


class KddConfig(Settings):
    """The settings for KDD Cup 2020 agents and the contest's rules."""

    grid: Path | None = Field(
        default=None, description="Didi's hexagon table, for agents that use its cell ids."
    )
    idle_transitions: Path | None = Field(
        default=None,
        description="Didi's table of idle transitions, which drifting drivers follow. It requires `grid`.",
    )
    steered: int = Field(
        default=5, ge=0, description="The number of drivers per day that an agent may reposition."
    )
    idle_s: float = Field(
        default=300.0,
        gt=0,
        description="The time that such a driver is idle before the agent is asked to move it.",
    )
    python: str | None = Field(
        default=None,
        description="The Python interpreter that runs an agent, version 3.6 or later. Unset: the current interpreter.",
    )
    scores: bool = Field(default=False, description="Whether to report the contest's two scores.")


class FleetConfig(Settings):
    """The size and hours of the fleet, and the behaviour of its drivers."""

    drivers: Annotated[int, Field(ge=0, le=MAX_DRIVERS)] | None = Field(
        default=None,
        description="A fixed number of drivers, on duty throughout. Unset: an automatic fleet, whose shifts follow "
        "demand.",
    )
    file: Path | None = Field(
        default=None,
        description="A fleet table to use instead of `drivers`, or `from-orders` to infer shifts from the drivers in "
        "the orders.",
    )
    seats: int = Field(
        default=1,
        ge=1,
        le=MAX_SEATS,
        description="The number of seats per vehicle. With more than 1, rides are shared.",
    )
    sizing: Literal["service", "rides"] | None = Field(
        default=None,
        description="How the automatic fleet is sized: to serve 90% of the orders in every hour (`service`), or in "
        "proportion to the rides in progress (`rides`). Unset: `service` for order files, and `rides` for the "
        "synthetic city.",
    )
    supply: float = Field(
        default=DEFAULT_SUPPLY,
        gt=0,
        le=100,
        description="The scale of the automatic fleet. With `rides` sizing, it is the number of drivers per ride in "
        "progress.",
    )
    shift_h: float = Field(
        default=6.0,
        ge=0.5,
        le=24,
        description="The mean planned shift length of the automatic fleet, in hours.",
    )
    duty: Literal["data", "throughout"] = Field(
        default="data",
        description="Whether drivers without fixed hours go off duty during gaps in the data (`data`), or stay on "
        "duty (`throughout`).",
    )
    warm_start: bool = Field(
        default=True,
        description="Whether a day starts with the rides in progress and the driver locations at the end of the "
        "previous day, if that day is available.",
    )
    idle: Literal["seek", "drift", "stay"] = Field(
        default="seek",
        description="What a free driver does: cruise toward historical demand (`seek`), take a random walk (`drift`), "
        "or remain parked (`stay`).",
    )
    dwell_s: Annotated[float, Field(ge=10, le=DAY_S)] | None = Field(
        default=None,
        description="The mean time that a free driver is parked between two moves. "
        f"Unset: {SEEK_DWELL_S:g}, or {DRIFT_DWELL_S:g} with `drift`.",
    )
    seek_m: float = Field(
        default=1000.0,
        ge=100,
        le=100_000,
        description="The distance at which a destination has half the weight, for a seeking driver, of one at zero "
        "distance.",
    )
    far_m: float = Field(
        default=20_000.0,
        ge=100,
        le=100_000,
        description="The distance beyond which all destinations have the same weight for a seeking driver.",
    )
    decline_chance: float = Field(
        default=0.0,
        ge=0,
        lt=1,
        description="The probability that a driver declines an offer at zero pickup distance. 0 disables declines.",
    )
    decline_per_min: float = Field(
        default=0.05,
        ge=0,
        le=100,
        description="The increase in the log odds of declining per minute of pickup time.",
    )
    decline_s: float = Field(
        default=15.0,
        ge=0,
        le=HOUR_S,
        description="The time for which a declined offer blocks its order and its driver.",
    )
    queue_s: float = Field(
        default=0.0,
        ge=0,
        le=HOUR_S,
        description="How long before a drop-off a driver may be offered the next ride.",
    )
    work_h: Annotated[float, Field(gt=0, le=48)] | None = Field(
        default=None,
        description="The mean number of hours on duty after which a driver stops for the day. Unset: no limit.",
    )

    @property
    def mean_dwell_s(self) -> float:
        """The mean time between two moves in effect. It is infinite if free drivers do not move."""
        if self.idle == "stay":
            return math.inf
        default_s = SEEK_DWELL_S if self.idle == "seek" else DRIFT_DWELL_S
        return self.dwell_s or default_s
