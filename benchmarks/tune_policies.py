"""Tune the parameters of the built-in policies.

    python -m benchmarks.tune_policies DATA [NAME...]

NAME is a key of PARAMETER_VALUES, whose parameters are then varied one at a time from their defaults, or any policy,
such as `marginal(slack=0)`. No reported result is scored on these days. The synthetic layouts and seeds and the green
cabs of 2023 appear in no result, and the days of San Francisco and of the evenings appear only as source days.
"""

import sys
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from benchmarks.holdout import HoldoutEvaluation
from benchmarks.real_data import TAXI_ZONES_FILE, TUNING_DAYS, Settings, build_dataset_settings
from dispatch.scenario.inputs import ScenarioInputs

PARAMETER_VALUES: dict[str, dict[str, tuple[float, ...]]] = {
    "mdp": {"pickup_charge": (0.5, 1, 1.5, 2, 3)},
    "online": {"step": (0.01, 0.025, 0.05), "idle_step": (0.005, 0.025, 0.1, 0.3)},
    "marginal": {"hold_s": (80, 140, 220), "hold_share": (0.75, 0.9, 1), "slack": (0, 0.1, 0.2, 0.4)},
    "closest+demand": {"per_km": (0.025, 0.15, 0.5), "demand_weight": (0.5, 0.75, 1), "leave_m": (100, 1e9)},
    "marginal+value": {
        "per_km": (0.07, 0.2, 0.5),
        "demand_weight": (0.4, 0.6, 0.8),
        "value_weight": (0, 3, 6),
    },
}
KDD_CUP_SETTINGS: Settings = {"rules.patience_s": 0, "rules.pickup_speed_mps": 3, "fleet.idle": "drift"}
SOURCE_DAY_COUNT = 2


class TuningScenario(NamedTuple):
    """A scenario whose last `scored_day_count` days are held out."""

    settings: Settings
    scored_day_count: int


def build_synthetic_settings(layout: int, orders_per_day: int) -> Settings:
    return {
        "city.layout": layout,
        "city.orders_per_day": orders_per_day,
        "city.days": 10,
        "days": "weekdays",
        "seed": 50 + layout,
    }


def build_tuning_scenarios(data_directory: Path) -> dict[str, TuningScenario]:
    """Return the scenarios by name. The prefix g stands for the green cabs, and e for the evenings."""
    datasets = build_dataset_settings(data_directory)
    green_cabs: Settings = {
        "orders": str(data_directory / "tlc" / "green_tripdata_2023-01.parquet"),
        "days": "2023-01-03..2023-01-24",
        "reading": {"zones": str(data_directory / TAXI_ZONES_FILE)},
    }
    san_francisco = datasets["sf"] | {"days": TUNING_DAYS, "source_days": None}
    evenings = datasets["evenings"] | {"days": "2019-06-03..2019-06-11"}
    return {
        "tight": TuningScenario(build_synthetic_settings(3, 40_000) | {"fleet.drivers": 580}, 2),
        "loose": TuningScenario(build_synthetic_settings(4, 40_000) | {"fleet.drivers": 900}, 2),
        "sparse": TuningScenario(build_synthetic_settings(5, 3000) | {"fleet.drivers": 60}, 4),
        "kdd": TuningScenario(build_synthetic_settings(6, 20_000) | KDD_CUP_SETTINGS, 2),
        "g-tight": TuningScenario(green_cabs | {"fleet.drivers": 28}, 10),
        "g-loose": TuningScenario(green_cabs | {"fleet.drivers": 55}, 10),
        "g-auto": TuningScenario(green_cabs, 6),
        "sf-tight": TuningScenario(san_francisco | {"fleet.drivers": 140}, 3),
        "sf-log": TuningScenario(san_francisco | {"fleet.file": "from-orders"}, 3),
        "e-tight": TuningScenario(evenings | {"fleet.drivers": 1200}, 2),
        "e-loose": TuningScenario(evenings | {"fleet.drivers": 1800}, 2),
    }


def list_policy_variants(name: str) -> list[str]:
    """Return the policy `name` with each of its PARAMETER_VALUES, or `name` alone if it has none."""
    if name not in PARAMETER_VALUES:
        return [name]
    return [
        f"{name}({parameter}={value})"
        for parameter, values in PARAMETER_VALUES[name].items()
        for value in values
    ]


def main(data_directory: str, *names: str) -> None:
    scenarios = build_tuning_scenarios(Path(data_directory))
    print(f"{'Gain in %':40}", *(f"{column_name:>8}" for column_name in (*scenarios, "mean")))
    evaluations = [
        HoldoutEvaluation.from_inputs(ScenarioInputs(settings=settings), SOURCE_DAY_COUNT, scored_day_count)
        for settings, scored_day_count in scenarios.values()
    ]
    for name in names or PARAMETER_VALUES:
        for policy in list_policy_variants(name):
            gains = [evaluation.compute_gain_percent(policy) for evaluation in evaluations]
            print(f"{policy:40}", *(f"{gain:8.2f}" for gain in (*gains, fmean(gains))), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
