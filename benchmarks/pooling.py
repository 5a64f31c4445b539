"""Compare policies on shared rides with `closest`, which minimises the added delay.

    python -m benchmarks.pooling DATA [tune]

`tune` varies the `delay_charge` of `mdp` instead, on synthetic days and seeds other than the reported ones.
"""

import sys
from pathlib import Path
from typing import Any

import dispatch
from benchmarks.markdown_table import print_header, print_row
from benchmarks.real_data import build_dataset_settings
from dispatch.results.metric_formatting import format_change, format_gain

POLICIES = "greedy,mdp,marginal,closest+unserved,mdp+unserved"
SEAT_COUNT = 4
# The fleet of each dataset that answers 60% of the orders with one seat.
TIGHT_DRIVER_COUNTS = {"synthetic": 1400, "day": 510, "sf": 130}
DELAY_CHARGES = (0, 0.25, 0.5, 1, 2)
TUNING_SETTINGS = {
    "city.orders_per_day": 60_000,
    "city.days": 4,
    "city.start": "2017-03-07",
    "seed": 101,
    "fleet.seats": SEAT_COUNT,
}


def print_comparison(title: str, policies: str, **compare_arguments: Any) -> None:
    study = dispatch.compare(policies=policies, **compare_arguments)
    baseline = study.table.loc["closest"]
    print(
        f"\n{title}: closest answers {baseline['answer_rate']:.0%}, with a delay of {baseline['delay_s']:.0f} s"
    )
    print_header("Policy", "Gain", "Answer rate", "Delay")
    for policy in study.table.index.drop("closest"):
        changes = [
            format_change(metric, *study.gain(policy, figure=metric)) for metric in ("answer_rate", "delay_s")
        ]
        print_row(f"`{policy}`", format_gain(*study.gain(policy)), *changes)


def tune_delay_charge() -> None:
    policies = [f"mdp(delay_charge={delay_charge})" for delay_charge in DELAY_CHARGES]
    policies.append("marginal")
    print_comparison("Synthetic", ",".join(policies), drivers=900, seeds=2, settings=TUNING_SETTINGS)


def main(data_directory: str, mode: str | None = None) -> None:
    if mode == "tune":
        tune_delay_charge()
        return
    datasets = build_dataset_settings(Path(data_directory))
    for name, driver_count in TIGHT_DRIVER_COUNTS.items():
        settings = datasets[name] | {"fleet.seats": SEAT_COUNT}
        print_comparison(name, POLICIES, drivers=driver_count, settings=settings)


if __name__ == "__main__":
    main(*sys.argv[1:])
