"""Opening a real fleet's log, and measuring it and its simulated replay in the same way."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from dispatch.runs.run_day import run_day
from dispatch.scenario.inputs import ScenarioInputs
from dispatch.scenario.loading import load_scenario
from dispatch.scenario.run_spec import RunSpec
from dispatch.scenario.schema import ScenarioLike
from dispatch.scenario.unused_settings import reject_unused_settings
from hexcommon.errors import InputError
from simulator.config import FROM_ORDERS
from simulator.metrics.fleet_metrics import FleetMetrics, compute_demand_centre
from simulator.trip_log import TripLog

# The latitude and longitude from which distances are measured.
type Centre = tuple[float, float]

_OPTIONAL_TIME_COLUMNS = ("match_time", "arrival_time")


def open_fleet_log(
    scenario: ScenarioLike,
    settings: Mapping[str, Any] | None,
    orders: Any,
    drivers: int | None,
    fleet: Any,
    days: Any,
    seed: int | None,
) -> ScenarioInputs:
    """Open `orders`, which must have a `driver_id`. Unless a fleet is specified, it consists of those drivers."""
    base_scenario = load_scenario(scenario, settings)
    has_fleet_argument = drivers is not None or fleet is not None
    has_fleet_setting = base_scenario.fleet.drivers is not None or base_scenario.fleet.file
    if not has_fleet_argument and not has_fleet_setting:
        fleet = FROM_ORDERS
    if orders is None and not base_scenario.orders:
        raise InputError("Name a fleet's log with --orders: an order table with a driver_id.")
    if base_scenario.whatif.has_effect or base_scenario.split_day:
        raise InputError("A log is replayed unchanged. Remove whatif.* and --split-day.")

    inputs = ScenarioInputs(scenario, settings, orders, drivers, fleet, days=days, seed=seed)
    reject_unused_settings("validate", scenario, settings, [inputs.scenario])
    inputs.days.exclude_irregular_days()
    if not inputs.days.dates:
        raise InputError(
            "The clocks change on every selected day. Select others, or --set irregular_days=keep."
        )
    if "driver_id" not in inputs.days.load_day(inputs.days.dates[0], seed=0).orders:
        raise InputError("The orders have no driver_id. Map its column with --column driver_id=COLUMN.")
    return inputs


def resolve_centre(inputs: ScenarioInputs, centre: Sequence[float] | str | None) -> Centre:
    """Parse `centre`, or return the median location of the first day's requests if it is None."""
    if centre is None:
        return compute_demand_centre(TripLog(inputs.days.load_day(inputs.days.dates[0], seed=0)))
    try:
        lat, lng = map(float, centre.split(",") if isinstance(centre, str) else centre)
    except ValueError:
        lat = np.nan
        lng = np.nan
    if not (abs(lat) <= 90 and abs(lng) <= 180):
        raise InputError(f"--centre must be LAT,LNG, such as 37.786,-122.414, got {centre}.")
    return lat, lng


def load_trip_log(spec: RunSpec) -> TripLog:
    """Return the recorded trips of the day of `spec`."""
    day = spec.load_day()
    if day.orders["driver_id"].isna().all():
        raise InputError(f"No order of {spec.date} has a driver_id. Exclude that day with --days.")
    return TripLog(day)


def measure_replay(spec: RunSpec, centre: Centre) -> FleetMetrics:
    """Simulate `spec` under `closest`, and return its fleet metrics.

    Times that the real log lacks are removed from the simulated log, so that both use the same definitions.
    """
    log = run_day(spec).log
    real_orders = spec.load_day().orders
    missing_columns = [
        column
        for column in _OPTIONAL_TIME_COLUMNS
        if column not in real_orders or real_orders[column].isna().all()
    ]
    simulated_day = replace(log.day, orders=log.orders.drop(columns=missing_columns))
    return FleetMetrics.from_trip_log(TripLog(simulated_day), centre)
