import json

import numpy as np
import pandas as pd
import pytest

from dispatch.experiments.design_outcomes import simulate_designs
from dispatch.experiments.designs import SwitchbackDesign
from dispatch.experiments.resampling import ResamplingPool
from dispatch.experiments.scoring import (
    DIFFERENCE_IN_MEANS,
    ESTIMATOR_OPTIONS,
    compute_scores,
    recommend_design,
    run_estimators,
)
from dispatch.planning.resolved_policy import ResolvedPolicy
from dispatch.policies.closest import Closest
from dispatch.policies.greedy import Greedy
from dispatch.scenario.inputs import ScenarioInputs

EXPERIMENT_COUNT = 100_000


def draw_intervals(half_width):
    """Return rows of effect, lower limit and upper limit, for normal effects with mean 0.03 and sd 0.01."""
    effects = np.random.default_rng(0).normal(0.03, 0.01, EXPERIMENT_COUNT)
    return effects[:, None] + [0, -half_width, half_width]


def test_compute_scores_matches_theory_for_normal_estimates():
    scores = compute_scores(
        draw_intervals(0.0196), true_effect=0.04, day_count=100, experiment_count=EXPERIMENT_COUNT
    )
    expected = {"bias": -0.01, "rmse": 0.01414, "coverage": 0.830, "power": 0.851, "days_needed": 88}
    assert {name: scores[name] for name in expected} == pytest.approx(expected, rel=0.015)


def test_compute_scores_has_no_days_needed_when_estimates_have_wrong_sign():
    scores = compute_scores(
        draw_intervals(1), true_effect=-0.04, day_count=100, experiment_count=EXPERIMENT_COUNT
    )
    assert np.isnan(scores["days_needed"])


def test_recommend_design_minimises_rmse_subject_to_coverage():
    scores = pd.DataFrame(
        [
            ("a", DIFFERENCE_IN_MEANS, 0.1, 0.95),
            ("b", "carry-over", 0.2, 0.5),
            ("c", "carry-over", 0.3, 0.93),
            ("d", "carry-over", 0.4, 0.97),
        ],
        columns=["design", "estimator", "rmse", "coverage"],
    ).assign(refused=0.0)
    assert recommend_design(scores)["design"] == "c"
    low_coverage_scores = scores.assign(coverage=scores["coverage"] / 2)
    assert recommend_design(low_coverage_scores)["design"] == "d"


def test_run_estimators_equals_analyse_command_with_listed_options(cli, tmp_path):
    inputs = ScenarioInputs(settings={"city.orders_per_day": 300, "city.days": 6}, drivers=20)
    design = SwitchbackDesign(240)
    city = inputs.runs.build_standalone_spec(inputs.days.dates[0], 0)[0].city
    policies = [ResolvedPolicy.from_policy(policy) for policy in (Closest(), Greedy())]
    days = [
        simulate_designs(inputs.runs.build_spec(day, 0, city), policies, [design])
        for day in inputs.days.dates
    ]
    pool = ResamplingPool.from_days(days, inputs.days.dates, inputs.days.dates, day_start_s=0)
    log = pool.build_log(design, days, first_arms=np.arange(6) % 2)
    columns = {"time": log.time_s.astype("M8[s]"), "arm": log.is_treated, "outcome": log.outcome}
    covariate_columns = {name: values[:, 0] for name, values in log.covariates.items()}
    log_path = tmp_path / "log.parquet"
    pd.DataFrame(columns | covariate_columns).to_parquet(log_path)

    expected = run_estimators(log)
    assert expected.keys() == ESTIMATOR_OPTIONS.keys()
    for estimator, options in ESTIMATOR_OPTIONS.items():
        if estimator == DIFFERENCE_IN_MEANS:
            continue
        actual = json.loads(cli("experiment", "analyse", log_path, "--json", *options.split()).out)
        assert (actual["effect"], *actual["effect_ci"]) == pytest.approx(expected[estimator])
