"""Measure the gains over `closest`, in percent, in extreme scenarios for which nothing was tuned.

python -m benchmarks.odd_worlds [POLICY...]
"""

import sys
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from itertools import product

import pandas as pd

from benchmarks.holdout import HoldoutEvaluation, compute_income, format_mean_interval
from benchmarks.real_data import Settings
from benchmarks.tune_policies import KDD_CUP_SETTINGS
from dispatch.scenario.inputs import ScenarioInputs

DEFAULT_POLICIES = ("mdp", "online", "marginal")
SEEDS = range(4)
SOURCE_DAY_COUNT = 2
SCORED_DAY_COUNT = 2
DRIVER_COUNT = 400
CITY_SETTINGS: Settings = {"city.orders_per_day": 20_000, "city.days": 8, "days": "weekdays"}
FLEET_SETTINGS: Settings = {"fleet.drivers": DRIVER_COUNT}
LARGER_FLEET_SCENARIO = "four times the past days' fleet"
LARGER_FLEET_FACTOR = 4
SCENARIOS: dict[str, Settings] = {
    "0.5 m/s": FLEET_SETTINGS | {"rules.pickup_speed_mps": 0.5},
    "a 300 m radius": FLEET_SETTINGS | {"rules.radius_m": 300},
    "one cell": FLEET_SETTINGS | {"rules.resolution": 4},
    LARGER_FLEET_SCENARIO: FLEET_SETTINGS,
    "random-walk cruising": FLEET_SETTINGS | {"fleet.idle": "drift", "rules.speed_by": "hour"},
    "kdd2020": KDD_CUP_SETTINGS,
}


def enlarge_scored_fleet(evaluation: HoldoutEvaluation, inputs: ScenarioInputs) -> HoldoutEvaluation:
    """Return `evaluation` with LARGER_FLEET_FACTOR times the drivers on its scored days."""
    larger_inputs = inputs.override_settings({"fleet.drivers": LARGER_FLEET_FACTOR * DRIVER_COUNT})
    past_dates = inputs.days.dates[:-SCORED_DAY_COUNT]
    city = larger_inputs.cities.build_city(inputs.scenario.seed, past_dates, reference_label="")
    scored_specs = [replace(spec, city=city) for spec in evaluation.scored_specs]
    return replace(evaluation, scored_specs=scored_specs, baseline_income=compute_income(scored_specs))


def compute_gains(policies: tuple[str, ...], scenario_name: str, seed: int) -> dict[str, object]:
    """Return a table row with `scenario_name` and the gain of each of `policies`."""
    inputs = ScenarioInputs(settings=CITY_SETTINGS | SCENARIOS[scenario_name] | {"seed": seed})
    evaluation = HoldoutEvaluation.from_inputs(inputs, SOURCE_DAY_COUNT, SCORED_DAY_COUNT)
    if scenario_name == LARGER_FLEET_SCENARIO:
        evaluation = enlarge_scored_fleet(evaluation, inputs)
    gains = {policy: evaluation.compute_gain_percent(policy) for policy in policies}
    return {"scenario": scenario_name, **gains}


def main(*policies: str) -> None:
    with ProcessPoolExecutor() as pool:
        futures = [
            pool.submit(compute_gains, policies or DEFAULT_POLICIES, scenario_name, seed)
            for scenario_name, seed in product(SCENARIOS, SEEDS)
        ]
        gains = pd.DataFrame([future.result() for future in futures])
    print(gains.groupby("scenario", sort=False).agg(format_mean_interval).to_string())


if __name__ == "__main__":
    main(*sys.argv[1:])
