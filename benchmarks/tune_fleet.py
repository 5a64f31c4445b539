"""Tune the constants of the automatic fleet by grid search.

    python -m benchmarks.tune_fleet DATA

The best point has the highest occupancy among those that answer at least 90% of the orders in every hour, on the
tuning days of every dataset.
"""

import sys
from contextlib import ExitStack
from functools import partial
from itertools import product
from pathlib import Path
from unittest.mock import patch

import pandas as pd

from benchmarks.real_data import open_austin, open_dataset, open_san_francisco
from benchmarks.service_levels import DaySample, measure_service_level
from dispatch.study.workers import open_workers
from simulator.fleet import sizing

# The keys are constants of `sizing`.
GRID = {
    "DRIVERS_PER_RIDE": (1.25, 1.35),
    "SAFETY_FACTOR": (2.0, 4.0),
    "MAX_UNCOVERED_FRACTION": (0.035, 0.045, 0.06),
}
MIN_HOURLY_ANSWER_RATE = 0.9


def open_tuning_samples(data_directory: Path) -> dict[str, DaySample]:
    return {
        "sf": DaySample.from_month(open_san_francisco(data_directory), "2008-05", [19, 21, 23, 24]),
        "austin": DaySample.from_month(open_austin(data_directory), "2017-03", [15]),
        "evenings": DaySample.from_month(open_dataset(data_directory, "evenings"), "2019-06", [5, 7]),
        "sparse": DaySample.from_month(open_dataset(data_directory, "sparse"), "2013-09", range(8, 15)),
    }


def evaluate_constants(samples: dict[str, DaySample], constants: dict[str, float]) -> dict[str, float]:
    """Return a table row with `constants` and the service level that they give on each of `samples`."""
    row = dict(constants)
    with ExitStack() as patches:
        for constant_name, value in constants.items():
            # Unlike `setattr`, this raises AttributeError if `sizing` has no such constant.
            patches.enter_context(patch.object(sizing, constant_name, value))
        for name, sample in samples.items():
            level = measure_service_level(sample)
            row[f"{name}: worst hour"] = level.min_hourly_answer_rate
            row[f"{name}: occupancy"] = level.occupancy
    return row


def main(data_directory: str) -> None:
    samples = open_tuning_samples(Path(data_directory))
    points = [dict(zip(GRID, values, strict=True)) for values in product(*GRID.values())]
    with open_workers() as workers:
        table = pd.DataFrame(workers.map_tasks(partial(evaluate_constants, samples), points))
    table["feasible"] = (table.filter(like=": worst hour") >= MIN_HOURLY_ANSWER_RATE).all(axis=1)
    table["occupancy"] = table.filter(like=": occupancy").mean(axis=1)
    print(table.sort_values(["feasible", "occupancy"], ascending=False).round(3).to_string(index=False))


if __name__ == "__main__":
    main(*sys.argv[1:])
