"""Measure how often `find_changes` locates a change point, and the gain of `adaptive` over `transfer`.

python -m benchmarks.changes [SEED_COUNT [FIRST_SEED [ORDERS_PER_DAY]]]
"""

import sys
from functools import partial

import numpy as np

import dispatch
from dispatch.results.metric_formatting import format_gain
from dispatch.study.workers import open_workers

SHIFTS: dict[str, dict[str, float]] = {
    "none": {},
    "demand up 20%": {"demand": 1.2},
    "fares up 20%": {"fares": 1.2},
    "one hot spot moved": {"hot_spots": 1},
}
# The true change point is drawn from these day indices, which are the 9th to the 23rd day.
CHANGE_DAYS = range(8, 23)
TOLERANCE_DAYS = 1
# In the comparison, the source period ends at the true change point, so `transfer` does not have to detect it.
COMPARISON_CHANGE_DAY = 17


def compute_detection_error(shift: dict[str, float], orders_per_day: int, seed: int) -> int:
    """Return the latest detected change point minus the true one, in days. Without a `shift` the true one is 0."""
    change_day = 0
    if shift:
        change_day = int(np.random.default_rng(seed).integers(CHANGE_DAYS.start, CHANGE_DAYS.stop))
        shift = shift | {"day": change_day}
    settings = {"city.orders_per_day": orders_per_day, "city.shift": shift}
    return dispatch.find_changes(settings=settings, seed=seed, jobs=1).start - change_day


def print_detection_accuracy(seeds: range, orders_per_day: int) -> None:
    for label, shift in SHIFTS.items():
        with open_workers() as workers:
            errors = np.array(
                workers.map_tasks(partial(compute_detection_error, shift, orders_per_day), seeds)
            )
        is_correct = np.abs(errors) <= (TOLERANCE_DAYS if shift else 0)
        print(
            f"{label}: correct in {is_correct.sum()} of {len(seeds)}; errors in days {errors[~is_correct].tolist()}",
            flush=True,
        )


def print_adaptive_gains(seed: int, orders_per_day: int) -> None:
    for label, shift in SHIFTS.items():
        if not shift:
            continue
        settings = {
            "city.orders_per_day": orders_per_day,
            "city.shift": shift | {"day": COMPARISON_CHANGE_DAY},
            "seed": seed,
            "policy.paper": True,
        }
        study = dispatch.compare(
            settings=settings, source_days=COMPARISON_CHANGE_DAY, policies="transfer,adaptive"
        )
        gain = format_gain(*study.gain("adaptive", "transfer"))
        print(f"{label}: adaptive over transfer {gain}", flush=True)


def main(seed_count: int = 20, first_seed: int = 0, orders_per_day: int = 20_000) -> None:
    print_detection_accuracy(range(first_seed, first_seed + seed_count), orders_per_day)
    print_adaptive_gains(first_seed, orders_per_day)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
