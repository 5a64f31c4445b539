"""Measure the income that an answer-rate floor or a price on waiting costs, with tight fleets.

python -m benchmarks.service DATA [--tuning] [NAME...]
"""

import argparse
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

import dispatch
from benchmarks.policies import TARGET_ANSWER_RATES, find_driver_count
from benchmarks.real_data import Settings, select_datasets
from benchmarks.tune_policies import SOURCE_DAY_COUNT, build_tuning_scenarios
from dispatch.results.metric_formatting import format_gain
from dispatch.scenario.inputs import ScenarioInputs

# The answer rate of a district with fewer orders over the scored days is mostly sampling error.
MIN_DISTRICT_ORDERS = 100
# The price of a minute of waiting, as a fraction of the mean fare.
WAIT_PRICE_FRACTION = 0.1
# A district is counted if its answer rate is more than this many points below that under `closest`.
SHORTFALL_POINTS = 2


def compute_district_answer_rates(study: dispatch.Study, inputs: ScenarioInputs) -> pd.DataFrame:
    """Return the answer rates in percent, with a row for each large enough district and a column per policy."""
    cell_ids = np.array([int(cell, 16) for cell in study.cells["cell"]], np.uint64)
    district_ids = inputs.districts.compute_ids(cell_ids)
    counts = study.cells.groupby(["policy", district_ids])[["orders", "matched"]].sum()
    # The counts of `study.cells` are means over a policy's runs.
    runs_per_policy = len(study.runs) // len(study.table)
    counts = counts[counts["orders"] >= MIN_DISTRICT_ORDERS / runs_per_policy]
    return 100 * (counts["matched"] / counts["orders"]).unstack("policy")


def print_service_costs(name: str, settings: Settings) -> None:
    inputs = ScenarioInputs(settings=settings)
    wait_price = WAIT_PRICE_FRACTION * inputs.days.load_grid_reference_day()["fare"].mean()
    parameter_lists = ("", "(floor=closest)", f"(wait_price={wait_price:.2g})")
    study = dispatch.compare(
        settings=settings | {"seeds": 1},
        drivers=settings.get("fleet.drivers") or find_driver_count(settings, TARGET_ANSWER_RATES["tight"]),
        policies=[
            policy + parameters for policy, parameters in product(("mdp", "marginal"), parameter_lists)
        ],
    )
    answer_rates = compute_district_answer_rates(study, inputs)
    print(f"\n{name}: {len(answer_rates)} districts")
    for policy, metrics in study.table.iterrows():
        differences = answer_rates[policy] - answer_rates["closest"]
        shortfall_count = (differences < -SHORTFALL_POINTS).sum()
        print(
            f"{policy:28} {format_gain(*study.gain(policy)):22} wait {metrics['wait_s']:.0f} s; "
            f"{shortfall_count} over {SHORTFALL_POINTS} points below closest, the worst {differences.min():+.1f}",
            flush=True,
        )


def select_tight_tuning_scenarios(data_directory: Path) -> dict[str, Settings]:
    return {
        name: scenario.settings | {"source_days": SOURCE_DAY_COUNT}
        for name, scenario in build_tuning_scenarios(data_directory).items()
        if name.endswith("tight")
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_directory", type=Path, metavar="DATA")
    parser.add_argument("dataset_names", nargs="*", metavar="NAME")
    parser.add_argument("--tuning", action="store_true", help="Use the tight scenarios of tune_policies.")
    arguments = parser.parse_intermixed_args()
    if arguments.tuning:
        scenarios = select_tight_tuning_scenarios(arguments.data_directory)
    else:
        scenarios = select_datasets(arguments.data_directory, tuple(arguments.dataset_names))
    for name, settings in scenarios.items():
        print_service_costs(name, settings)


if __name__ == "__main__":
    main()
