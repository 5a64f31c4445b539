"""Tune the defaults of `fleet.idle=seek` by grid search, on San Francisco's tuning days under `closest`.

    python -m benchmarks.tune_seeking DATA

The loss is that of `dispatch calibrate`, with one more moment that a trip log lacks: according to their GPS traces,
vacant cabs stood still for a third of the time.
"""

import sys
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.real_data import SF_CENTRE, TUNING_DAYS, open_san_francisco
from dispatch.calibration.moments import CRUISING_MOMENTS, Moment
from dispatch.runs.run_day import run_day
from dispatch.scenario.inputs import ScenarioInputs
from dispatch.scenario.run_spec import RunSpec
from dispatch.study.workers import open_workers
from simulator.config import FleetConfig
from simulator.metrics.fleet_metrics import FleetMetrics
from simulator.trip_log import TripLog

# The keys are fields of FleetConfig.
GRID = {
    "seek_m": (300.0, 500.0, 1000.0, 2000.0),
    "far_m": (8000.0, 12_000.0, 20_000.0, 40_000.0),
    "dwell_s": (60.0, 120.0, 180.0, 300.0),
}
OBSERVED_STANDING_FRACTION = 1 / 3
MOMENTS = [*CRUISING_MOMENTS, Moment("standing", model_error=0.15)]
PRINTED_ROW_COUNT = 10


def compute_log_moments(daily_metrics: list[FleetMetrics], standing_fraction: float) -> list[float]:
    """Return the logarithm of each of MOMENTS."""
    metrics = FleetMetrics.from_days(daily_metrics)
    cruising_values = [moment.estimate_log(metrics).log_value for moment in CRUISING_MOMENTS]
    return [*cruising_values, np.log(standing_fraction)]


def simulate_log_moments(specs: list[RunSpec], fleet_settings: dict[str, float]) -> list[float]:
    """Simulate `specs` with `fleet_settings`, and return the logarithm of each of MOMENTS."""
    # `model_copy` would accept an unknown field silently.
    unknown_names = fleet_settings.keys() - FleetConfig.model_fields.keys()
    assert not unknown_names, f"FleetConfig has no fields {unknown_names}."
    daily_metrics = []
    standing_s = 0.0
    vacant_s = 0.0
    for spec in specs:
        fleet_config = spec.city.fleet_config.model_copy(update=fleet_settings)
        city = spec.city.replace_config(spec.city.rules, fleet_config)
        log = run_day(replace(spec, city=city)).log
        trip_log = TripLog(replace(log.day, orders=log.orders))
        daily_metrics.append(FleetMetrics.from_trip_log(trip_log, SF_CENTRE))
        activity_s = (log.activity["end_time"] - log.activity["start_time"]).dt.total_seconds()
        occupied_s = log.orders.query("status == 'completed'")["duration_s"].sum()
        standing_s += activity_s[log.activity["activity"] == "idle"].sum()
        vacant_s += activity_s.sum() - occupied_s
    return compute_log_moments(daily_metrics, standing_s / vacant_s)


def main(data_directory: str) -> None:
    inputs = ScenarioInputs(
        orders=open_san_francisco(Path(data_directory)), fleet="from-orders", days=TUNING_DAYS
    )
    specs = []
    observed_metrics = []
    for day in inputs.days.dates:
        spec, _ = inputs.runs.build_standalone_spec(day, seed=0)
        specs.append(spec)
        observed_metrics.append(FleetMetrics.from_trip_log(TripLog(spec.load_day()), SF_CENTRE))
    observed_log_moments = compute_log_moments(observed_metrics, OBSERVED_STANDING_FRACTION)

    points = [dict(zip(GRID, values, strict=True)) for values in product(*GRID.values())]
    with open_workers() as workers:
        simulated_log_moments = workers.map_tasks(partial(simulate_log_moments, specs), points)
    log_errors = np.array(simulated_log_moments) - observed_log_moments

    table = pd.DataFrame(points)
    model_errors = [moment.model_error for moment in MOMENTS]
    table["loss"] = ((log_errors / model_errors) ** 2).sum(axis=1)
    for moment, moment_log_errors in zip(MOMENTS, log_errors.T, strict=True):
        if moment.band is None:
            table[moment.metric] = np.expm1(moment_log_errors)
    print(table.sort_values("loss").round(3).head(PRINTED_ROW_COUNT).to_string(index=False))


if __name__ == "__main__":
    main(*sys.argv[1:])
