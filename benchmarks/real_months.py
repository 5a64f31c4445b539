"""Run the default comparison on two real months, and measure the concordance of the values of each month's halves.

python -m benchmarks.real_months DATA
"""

import sys
from pathlib import Path

import dispatch
from benchmarks.real_data import Settings, build_dataset_settings
from dispatch.cli.compare import print_study
from dispatch.scenario.inputs import ScenarioInputs
from dispatch.study.learn_values import Fit

DATASET_NAMES = ("evenings", "sparse")
SMOOTHING_VALUES = (10, 0)


def print_concordance(settings: Settings) -> None:
    """Print the concordance between the values of the first and the second half of the days of `settings`."""
    dates = ScenarioInputs(settings=settings).days.dates
    middle_index = len(dates) // 2
    for smoothing in SMOOTHING_VALUES:
        learning_settings = settings | {"learning.smoothing": smoothing}
        early_result = dispatch.learn(settings=learning_settings, days=dates[:middle_index])
        assert isinstance(early_result, Fit)
        late_result = dispatch.learn(
            settings=learning_settings, days=dates[middle_index:], earlier=early_result.values
        )
        assert isinstance(late_result, Fit)
        concordance = late_result.concordance
        assert concordance is not None
        print(f"Smoothing {smoothing}: {concordance.share:.1%} of untied pairs are concordant; {concordance}")


def main(data_directory: str) -> None:
    datasets = build_dataset_settings(Path(data_directory))
    for name in DATASET_NAMES:
        print_study(dispatch.compare(settings=datasets[name]), f" of {name}")
        print_concordance(datasets[name])


if __name__ == "__main__":
    main(*sys.argv[1:])
