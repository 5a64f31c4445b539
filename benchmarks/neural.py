"""Measure the results of docs/neural.md. DATA is a directory with the two NYC files that the page names.

python benchmarks/neural.py speed | concordance | city | nyc DATA | sparse DATA
"""

import argparse
from pathlib import Path
from typing import Any, override

# This file runs as a script, so the import path has its directory and not the repository root.
from timing import DISPATCH_EXECUTABLE, describe_machine, time_process

import dispatch
import learning
from dispatch.policies.mdp import Mdp
from dispatch.results.metric_formatting import format_gain
from dispatch.study.learn_values import Fit

SECTIONS = ("speed", "concordance", "city", "nyc", "sparse")
# Each is a policy and the baseline of its gain.
COMPARED_POLICIES = (
    ("raw", "closest"),
    ("mdp", "closest"),
    ("neural", "closest"),
    ("neural", "mdp"),
    ("neural", "raw"),
)


class UnsmoothedMdp(Mdp):
    """`mdp` with learning.smoothing=0. As a separate policy, it is paired with the others in one study."""

    name = "raw"
    remembers = False

    @override
    def fit_values(self, history: dispatch.History) -> learning.Values:
        return learning.evaluate(history.target, history.rules.model_copy(update={"smoothing": 0}))


def print_income_gains(
    driver_counts: tuple[int, ...], settings: dict[str, Any] | None = None, **compare_arguments: Any
) -> None:
    """Compare the policies, with the paper's weights, for each of `driver_counts`."""
    for driver_count in driver_counts:
        study = dispatch.compare(
            policies=[UnsmoothedMdp(), "mdp", "neural"],
            drivers=driver_count,
            jobs=1,
            settings=(settings or {}) | {"policy.paper": True},
            **compare_arguments,
        )
        answer_rate = study.table["answer_rate"]["closest"]
        print(f"{driver_count} drivers; closest answers {answer_rate:.0%}. {study.interval_note}")
        for policy, baseline in COMPARED_POLICIES:
            print(f"  {policy} over {baseline}: {format_gain(*study.gain(policy, baseline))}")


def print_concordance() -> None:
    """Print the concordance with the source values, at the default penalty weight and at 100."""
    source_result = dispatch.learn("transfer", days="2016-11-07..2016-11-11", jobs=1)
    assert isinstance(source_result, Fit)
    for penalty_weight in (None, 100):
        result = dispatch.learn(
            "transfer",
            days="2016-11-21",
            earlier=source_result.values,
            penalise=True,
            neural=True,
            settings={"learning.weight": penalty_weight},
        )
        assert isinstance(result, Fit)
        assert result.concordance and result.concordance_after_transfer
        print(
            f"Concordant pairs: {result.concordance.share:.1%} without the penalty, "
            f"{result.concordance_after_transfer.share:.1%} at weight {result.values.rules.weight:g}."
        )


def print_training_time() -> None:
    timing = time_process(
        DISPATCH_EXECUTABLE, "learn", "--neural", "--days", "2016-11-01..2016-11-15", "--jobs", 1
    )
    print(timing.stdout, end="")
    print(f"{timing.wall_s:.0f} s, {timing.cpu_s:.0f} CPU s, {timing.peak_mb:.0f} MB ({describe_machine()})")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("section", choices=SECTIONS)
    parser.add_argument("data_directory", nargs="?", type=Path, default=Path(), metavar="DATA")
    arguments = parser.parse_args()
    match arguments.section:
        case "speed":
            print_training_time()
        case "concordance":
            print_concordance()
        case "city":
            print_income_gains((930, 1290), {"city.orders_per_day": 60_000, "city.days": 4}, source_days=1)
        case "nyc":
            orders_path = arguments.data_directory / "nyc-2015-12-01.parquet"
            print_income_gains((720, 1050), orders=orders_path, split_day=8, source_days=2)
        case "sparse":
            print_income_gains((150, 270), orders=arguments.data_directory / "nyc-green-2013-09.csv.gz")


if __name__ == "__main__":
    main()
