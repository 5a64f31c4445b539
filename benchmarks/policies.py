"""Compare every policy on every dataset, or on those in NAME. DATA is the directory of the real datasets.

    python -m benchmarks.policies DATA [NAME...]

Each fleet is sized first, under `closest` on the last source days. A tight fleet answers 60% of the orders, and a
loose fleet 80%.
"""

import sys
from pathlib import Path

import pandas as pd

import dispatch
from benchmarks.real_data import Settings, select_datasets
from dispatch.results.metric_formatting import format_gain
from dispatch.runs.run_day import run_day
from dispatch.scenario.inputs import ScenarioInputs
from dispatch.study.evaluation_split import EvaluationSplit

POLICIES = (
    "greedy",
    "mdp",
    "mdp-source",
    "mdp-pooled",
    "transfer",
    "adaptive",
    "neural",
    "neural-transfer",
    "online",
    "marginal",
    "closest+demand",
    "closest+value",
    "marginal+value",
)
# Each is a policy and the baseline of its gain.
COMPARED_POLICIES = (
    ("marginal", "mdp"),
    ("marginal", "online"),
    ("marginal+value", "closest+demand"),
    ("neural", "mdp"),
)
TARGET_ANSWER_RATES = {"tight": 0.6, "loose": 0.8}
SIZING_DAY_COUNT = 2
MIN_DRIVER_COUNT = 10.0
MAX_DRIVER_COUNT = 10_000.0
# The bisection ends when its upper bound is at most this multiple of its lower bound.
MAX_BOUND_RATIO = 1.02


def find_driver_count(settings: Settings, target_answer_rate: float) -> int:
    """Return the fleet size, to two significant digits, at which `closest` reaches `target_answer_rate`."""
    base_inputs = ScenarioInputs(settings=settings)
    dates = EvaluationSplit(base_inputs).source_dates[-SIZING_DAY_COUNT:]

    def compute_answer_rate(driver_count: int) -> float:
        inputs = base_inputs.override_settings({"fleet.drivers": driver_count})
        city = inputs.cities.build_city(seed=0, reference_days=dates, reference_label="")
        specs = (inputs.runs.build_spec(day, seed=0, city=city) for day in dates)
        return sum(run_day(spec).summary["answer_rate"] for spec in specs) / len(dates)

    lower_bound = MIN_DRIVER_COUNT
    upper_bound = MAX_DRIVER_COUNT
    while upper_bound / lower_bound > MAX_BOUND_RATIO:
        midpoint = (lower_bound * upper_bound) ** 0.5
        if compute_answer_rate(round(midpoint)) < target_answer_rate:
            lower_bound = midpoint
        else:
            upper_bound = midpoint
    return int(float(f"{upper_bound:.2g}"))


def print_comparison(
    title: str, settings: Settings, driver_count: int | None = None, fleet: str | None = None
) -> None:
    study = dispatch.compare(
        settings=settings | {"ceiling": True}, drivers=driver_count, fleet=fleet, policies=",".join(POLICIES)
    )
    metrics = study.table
    summary = pd.DataFrame({"gain": {policy: format_gain(*study.gain(policy)) for policy in metrics.index}})
    summary["km per order"] = metrics["empty_km"] / metrics["orders"]
    summary = summary.join(metrics[["orders", "answer_rate", "ceiling_share"]])
    print(f"\n{title}. {study.interval_note}")
    print(summary.round(3).to_string())
    for policy, baseline in COMPARED_POLICIES:
        print(f"{policy} over {baseline}: {format_gain(*study.gain(policy, baseline))}", flush=True)


def main(data_directory: str, *dataset_names: str) -> None:
    for name, settings in select_datasets(Path(data_directory), dataset_names).items():
        for fleet_label, answer_rate in TARGET_ANSWER_RATES.items():
            driver_count = find_driver_count(settings, answer_rate)
            print_comparison(f"{name}, {fleet_label}: {driver_count} drivers", settings, driver_count)
        if name == "sf":
            print_comparison(f"{name}, shifts inferred from the log", settings, fleet="from-orders")


if __name__ == "__main__":
    main(*sys.argv[1:])
