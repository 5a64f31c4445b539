"""Compare surge pricing and a flat price increase with `closest` at unchanged prices.

python -m benchmarks.prices DATA
"""

import sys
from pathlib import Path

import dispatch
from benchmarks.markdown_table import print_header, print_row
from benchmarks.real_data import Settings, build_dataset_settings
from dispatch.results.metric_formatting import format_gain

POLICIES = "closest+surge,closest+flat(multiplier=1.2)"
METRIC_LABELS = {"completed": "Rides", "wait_s": "Wait", "income": "Income", "rider_surplus": "Rider surplus"}


def build_scenarios(data_directory: Path) -> dict[str, Settings]:
    datasets = build_dataset_settings(data_directory)
    return {
        "Synthetic, automatic fleet": datasets["synthetic"],
        "Synthetic, tight": datasets["synthetic"] | {"fleet.drivers": 1400},
        "San Francisco, tight": datasets["sf"] | {"fleet.drivers": 130},
    }


def print_pricer_rows(scenario_label: str, settings: Settings) -> None:
    study = dispatch.compare(policies=POLICIES, settings=settings)
    baseline = study.table.loc["closest"]
    for policy, metrics in study.table.drop("closest").iterrows():
        pricer = policy.removeprefix("closest+")
        changes = [f"{metrics[name] / baseline[name] - 1:+.1%}" for name in METRIC_LABELS]
        welfare_gain = format_gain(*study.gain(policy, figure="welfare"))
        print_row(scenario_label, f"`{pricer}`", f"{metrics['multiplier']:.2f}", *changes, welfare_gain)


def main(data_directory: str) -> None:
    print_header("Scenario", "Pricer", "Multiplier", *METRIC_LABELS.values(), "Welfare")
    for label, settings in build_scenarios(Path(data_directory)).items():
        print_pricer_rows(label, settings)


if __name__ == "__main__":
    main(*sys.argv[1:])
