"""Measure what each policy gains from a single target day.

    python -m benchmarks.one_day [--tuning] [POLICY...]

Ten source weekdays and one target day are simulated under `closest`. Each policy is fitted once, and is scored on
the following days. `--tuning` uses city layouts and seeds other than the reported ones.
"""

import argparse
from concurrent.futures import ProcessPoolExecutor
from itertools import product

import pandas as pd

from benchmarks.holdout import HoldoutEvaluation, format_mean_interval
from dispatch.scenario.inputs import ScenarioInputs

SHIFTS: dict[str, dict[str, float]] = {
    "levels shift": {"demand": 1.15, "fares": 1.2, "fleet": 0.95},
    "hot spots move": {"hot_spots": 4, "hot_spot_km": 6.0},
    "nothing changes": {},
}
DEFAULT_POLICIES = ["transfer", "mdp", "mdp-source", "mdp-pooled"]
ORDERS_PER_DAY = 40_000
CALENDAR_DAY_COUNT = 21
# The index of the first calendar day after the source weekdays.
SHIFT_DAY = 14
SOURCE_DAY_COUNT = 10
SCORED_DAY_COUNT = 4
REPORTED_SEEDS = range(8)
TUNING_SEEDS = range(101, 104)


def compute_gains(policies: list[str], shift_name: str, seed: int) -> dict[str, object]:
    """Return a table row with `shift_name`, `seed` and the gain of each of `policies`."""
    shift = SHIFTS[shift_name]
    city_settings = {
        "orders_per_day": ORDERS_PER_DAY,
        "layout": seed if seed in TUNING_SEEDS else 0,
        "days": CALENDAR_DAY_COUNT,
        "shift": shift | {"day": SHIFT_DAY} if shift else {},
    }
    inputs = ScenarioInputs(settings={"city": city_settings, "days": "weekdays", "seed": seed})
    evaluation = HoldoutEvaluation.from_inputs(
        inputs, SOURCE_DAY_COUNT, SCORED_DAY_COUNT, reference_day_count=SOURCE_DAY_COUNT
    )
    gains = {policy: evaluation.compute_gain_percent(policy) for policy in policies}
    return {"shift": shift_name, "seed": seed, **gains}


def print_means_by_shift(title: str, table: pd.DataFrame) -> None:
    print(f"{title}, with 95% confidence intervals over seeds")
    print(table.groupby("shift", sort=False).agg(format_mean_interval).to_string())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("policies", nargs="*", default=DEFAULT_POLICIES, metavar="POLICY")
    parser.add_argument("--tuning", action="store_true")
    arguments = parser.parse_intermixed_args()
    seeds = TUNING_SEEDS if arguments.tuning else REPORTED_SEEDS
    with ProcessPoolExecutor() as pool:
        futures = [
            pool.submit(compute_gains, arguments.policies, shift_name, seed)
            for shift_name, seed in product(SHIFTS, seeds)
        ]
        gains = pd.DataFrame([future.result() for future in futures]).set_index(["shift", "seed"])
    average_gains = pd.concat({"average": gains.groupby("seed").mean()}, names=["shift"])
    gains = pd.concat([gains, average_gains])
    print_means_by_shift("Gain over closest, in %", gains)

    first_policy = arguments.policies[0]
    differences = gains.drop(columns=first_policy).rsub(gains[first_policy], axis=0)
    print_means_by_shift(f"The gain of {first_policy} minus that of each policy, in points", differences)


if __name__ == "__main__":
    main()
