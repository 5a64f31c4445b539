"""Compare the simulator with real fleets, for docs/validation.md.

python -m benchmarks.real_fleets DATA [cabs] [pickups] [occupancy] [service] [recovery]
"""

import sys
import time
from datetime import date
from pathlib import Path

import numpy as np
import pandas as pd

import dispatch
from benchmarks.markdown_table import print_header, print_row
from benchmarks.real_data import (
    NYC_DAY_FILE,
    REPORTED_DAYS,
    SF_CENTRE,
    TUNING_DAYS,
    open_austin,
    open_dataset,
    open_san_francisco,
)
from benchmarks.service_levels import DaySample, measure_service_level
from dispatch.scenario.inputs import ScenarioInputs
from hexcommon.units import DAY_S
from simulator.trip_log import TripLog

RANDOM_WALK_SETTINGS = {"fleet.idle": "drift", "rules.speed_by": "hour"}
SMALL_FLEET_SETTINGS = {"fleet.supply": 0.35, "rules.radius_m": 5000}
# The settings of the simulated log, which the calibration should recover.
TRUE_SETTINGS = {
    "fleet.seek_m": 500,
    "fleet.dwell_s": 300,
    "fleet.queue_s": 90,
    "rules.empty_speed": 1.3,
    "rules.cancel_scale": 1.8,
    "rules.mean_patience_s": 200,
    "rules.boarding_s": 60,
}
RECOVERY_DAYS = "2008-05-19..2008-05-25"
RECOVERY_SEED = 9


def print_cab_validation(data_directory: Path) -> None:
    """Compare San Francisco's cabs with random-walk cruising, the default settings and calibrated settings."""
    orders = open_san_francisco(data_directory)
    validation = dispatch.validate(
        orders=orders, centre=SF_CENTRE, days=REPORTED_DAYS, settings=RANDOM_WALK_SETTINGS
    )
    print("Random-walk cruising", validation.table, sep="\n")
    start_s = time.perf_counter()
    calibration = dispatch.calibrate(
        orders=orders, centre=SF_CENTRE, days=f"{TUNING_DAYS},{REPORTED_DAYS}", check_days=REPORTED_DAYS
    )
    print(f"calibrate took {time.perf_counter() - start_s:.0f} s", calibration, calibration.table, sep="\n")
    print("Before", *calibration.before.findings, sep="\n")
    print("After", *calibration.after.findings, sep="\n")


def print_pickup_quartiles(label: str, orders: pd.DataFrame) -> None:
    pickup_s = (orders["arrival_time"] - orders["match_time"]).dt.total_seconds()
    quartiles_s = pickup_s.quantile([0.25, 0.5, 0.75]).round().tolist()
    print(f"{label}: {len(orders)} orders; quartiles of pickup time: {quartiles_s}")


def print_pickup_times(data_directory: Path) -> None:
    """Compare Austin's pickup times with those of the default fleet and of a smaller one."""
    orders = open_austin(data_directory)
    print_pickup_quartiles("Austin", orders.to_frame())
    for settings in ({}, SMALL_FLEET_SETTINGS):
        run = dispatch.simulate(orders=orders, settings=settings)
        label = f"{settings}, answer rate {run.answer_rate:.1%}, utilisation {run.utilisation:.0%}"
        print_pickup_quartiles(label, run.orders)


def print_occupancy(data_directory: Path) -> None:
    """Compare the automatic fleet's hourly occupancy on the NYC day with the yellow cabs' on a mean weekday."""
    real_hours = pd.read_csv(data_directory / "fleets" / "nyc-2013-weekday-hours.csv").set_index("hour")
    run = dispatch.simulate(orders=dispatch.open_orders(data_directory / NYC_DAY_FILE))
    simulated_hours = run.by_hour.set_index("hour").reindex(real_hours.index)
    occupancy = pd.DataFrame({"real": real_hours["occupied"], "simulated": simulated_hours["utilisation"]})
    errors = occupancy["simulated"] - occupancy["real"]
    print(occupancy.T.round(2).to_string())
    print(f"Mean error {errors.mean():+.3f}; mean absolute error {errors.abs().mean():.3f}")
    print(
        f"Real occupancy of the whole day: {np.average(real_hours['occupied'], weights=real_hours['t_onduty']):.3f}"
    )


def print_service_levels(data_directory: Path) -> None:
    """Print the service level of the automatic fleet on each real dataset."""
    samples = {
        "San Francisco": DaySample.from_month(open_san_francisco(data_directory), "2008-05", range(27, 31)),
        "Austin": DaySample.from_month(open_austin(data_directory), "2017-03", [15]),
        "NYC day": DaySample.from_month(open_dataset(data_directory, "day"), "2015-12", [1]),
        "Evenings": DaySample.from_month(open_dataset(data_directory, "evenings"), "2019-06", range(24, 29)),
        "Sparse": DaySample.from_month(open_dataset(data_directory, "sparse"), "2013-09", range(17, 31)),
    }
    print_header("Dataset", "Orders", "Answer rate", "In the worst hour", "Occupancy")
    for label, sample in samples.items():
        level = measure_service_level(sample)
        print_row(
            label,
            f"{level.order_count:,}",
            f"{level.answer_rate:.1%}",
            f"{level.min_hourly_answer_rate:.1%}",
            f"{level.occupancy:.0%}",
        )


def infer_shifts(inputs: ScenarioInputs, day: date) -> pd.DataFrame:
    """Return the shifts that the trips of `day` imply, clipped to that day, as the rows of a fleet file."""
    shifts = TripLog(inputs.days.load_day(day, 0)).inferred_shifts
    for boundary in ("start", "end"):
        time_of_day_s = shifts.pop(f"{boundary}_s").clip(0, DAY_S).round()
        shifts[f"{boundary}_time"] = pd.Timestamp(day) + pd.to_timedelta(time_of_day_s, "s")
    return shifts[shifts["start_time"] < shifts["end_time"]]


def print_parameter_recovery(data_directory: Path) -> None:
    """Simulate San Francisco's orders under TRUE_SETTINGS, and calibrate to the resulting log."""
    inputs = ScenarioInputs(orders=open_san_francisco(data_directory), days=RECOVERY_DAYS)
    dates = inputs.days.dates
    true_shifts = pd.concat(infer_shifts(inputs, day) for day in dates)
    runs = (
        dispatch.simulate(
            orders=inputs.order_set, day=day, fleet=true_shifts, seed=RECOVERY_SEED, settings=TRUE_SETTINGS
        )
        for day in dates
    )
    log = pd.concat(run.orders for run in runs)
    for label, fleet in (("The true shifts", true_shifts), ("Shifts inferred from the log", "from-orders")):
        calibration = dispatch.calibrate(orders=log, fleet=fleet)
        print(f"\n{label}")
        print_header("Setting", "True value", "Estimate", "Reason")
        for key, true_value in TRUE_SETTINGS.items():
            parameter = calibration.parameters[key]
            print_row(f"`{key}`", true_value, parameter.value, parameter.reason)


SECTIONS = {
    "cabs": print_cab_validation,
    "pickups": print_pickup_times,
    "occupancy": print_occupancy,
    "service": print_service_levels,
    "recovery": print_parameter_recovery,
}


def main(data_directory: str, *sections: str) -> None:
    for section in sections or SECTIONS:
        SECTIONS[section](Path(data_directory))


if __name__ == "__main__":
    main(*sys.argv[1:])
