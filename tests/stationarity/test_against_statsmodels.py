"""The package's regressions and standard errors, compared with statsmodels on the same data."""

import numpy as np
import pandas as pd
import pytest
from statsmodels.regression.linear_model import OLS, WLS
from statsmodels.sandbox.regression.gmm import IV2SLS
from statsmodels.stats.multitest import multipletests
from statsmodels.stats.sandwich_covariance import cov_cluster

from stationarity import Rectangle, SyntheticStudy, designs, what_changed
from stationarity.clustering.dynamics import LinearDynamics
from stationarity.differences import _fit_robust_ols
from stationarity.hypothesis_tests.basis import draw_basis
from stationarity.hypothesis_tests.periods import run_period_test
from stationarity.hypothesis_tests.sieve import SieveModel
from stationarity.multiple_testing import adjust_sidak
from stationarity.nuisance import fixed_effects
from stationarity.nuisance.fixed_effects import TwoWayFixedEffects
from stationarity.nuisance.seasonality import _compute_harmonic_p_value
from stationarity.nuisance.structure import _compute_subject_f_test
from stationarity.numerics import add_intercept
from stationarity.policies.values import _LstdEvaluator


def make_observations(subject_count=14, step_count=35):
    study = SyntheticStudy(subject_count, step_count, levels=0.3, shocks=0.4, states_too=1, ragged=True)
    return study.sample(0).get_observations()


def make_dummies(labels):
    return pd.get_dummies(labels).to_numpy(float)


def build_action_design(features, actions):
    """Return a separate copy of the columns of `features` for each of two `actions`."""
    return np.hstack([features * (actions == action)[:, None] for action in (0, 1)])


def build_quadratic_design(observations):
    states = (observations.state - observations.state.mean(axis=0)) / observations.state.std(axis=0)
    return build_action_design(add_intercept(np.hstack([states, states**2])), observations.action)


def fit_reward_with_dummies(observations, *factors):
    """Regress the reward on the quadratic design, and on dummies for all but the first level of `factors`."""
    dummies = [make_dummies(factor)[:, 1:] for factor in factors]
    return OLS(observations.reward, np.hstack([build_quadratic_design(observations), *dummies])).fit()


@pytest.fixture
def negligible_ridges(monkeypatch):
    """Shrink the ridge penalties, so that the fixed-effects regression is ordinary least squares."""
    monkeypatch.setattr(fixed_effects, "SUBJECT_RIDGE", 1e-8)
    monkeypatch.setattr(fixed_effects, "TIME_RIDGE", 1e-7)


@pytest.mark.parametrize("subject_count", [14, 40], ids=["steps absorbed", "subjects absorbed"])
def test_fixed_effects_equal_ridge_regression_with_dummies(subject_count):
    observations = make_observations(subject_count)
    model = TwoWayFixedEffects(observations, has_subject_effects=True)
    blocks = [
        build_quadratic_design(observations),
        make_dummies(observations.subject),
        make_dummies(observations.time),
    ]
    block_widths = [block.shape[1] for block in blocks]
    # statsmodels penalizes the mean squared error, whereas the subject and time penalties apply to its sum.
    row_count = len(observations)
    penalties = [
        fixed_effects.REGRESSOR_RIDGE,
        fixed_effects.SUBJECT_RIDGE / row_count,
        fixed_effects.TIME_RIDGE / row_count,
    ]
    for column, outcome in enumerate(observations.outcomes.T):
        reference = OLS((outcome - outcome.mean()) / outcome.std(), np.hstack(blocks))
        coefficients = reference.fit_regularized(alpha=np.repeat(penalties, block_widths), L1_wt=0).params
        slopes, subject_effects, _ = np.split(coefficients, np.cumsum(block_widths)[:-1])
        assert model.fitted[:, column] == pytest.approx(blocks[0] @ slopes, abs=1e-7)
        assert model.subject_effects[:, column] == pytest.approx(subject_effects, abs=1e-7)


@pytest.mark.usefixtures("negligible_ridges")
@pytest.mark.parametrize("has_subject_effects", [False, True])
def test_fixed_effects_residuals_equal_ols_with_dummies(has_subject_effects):
    observations = make_observations()
    factors = [observations.time, observations.subject] if has_subject_effects else [observations.time]
    expected = fit_reward_with_dummies(observations, *factors).resid
    model = TwoWayFixedEffects(observations, has_subject_effects)
    assert model.residuals[:, 0] * model.outcome_scale[0] == pytest.approx(expected, abs=1e-6)


def test_fixed_effects_variance_equals_ols_with_one_subject():
    observations = make_observations(subject_count=1, step_count=500)
    expected = fit_reward_with_dummies(observations)
    model = TwoWayFixedEffects(observations, has_subject_effects=False)
    assert model.degrees_of_freedom[0] == expected.df_resid
    assert model.residual_variance[0] * model.outcome_scale[0] ** 2 == pytest.approx(expected.scale)


@pytest.mark.usefixtures("negligible_ridges")
def test_fixed_effects_variance_equals_ols_with_time_effects():
    observations = make_observations()
    expected = fit_reward_with_dummies(observations, observations.time, observations.subject)
    model = TwoWayFixedEffects(observations, has_subject_effects=True)
    assert model.degrees_of_freedom[0] == expected.df_resid
    assert model.residual_variance[0] * model.outcome_scale[0] ** 2 == pytest.approx(expected.scale)


@pytest.mark.usefixtures("negligible_ridges")
def test_subject_f_test_equals_nested_ols_comparison():
    observations = make_observations()
    full = fit_reward_with_dummies(observations, observations.time, observations.subject)
    expected_statistic, expected_p_value, _ = full.compare_f_test(
        fit_reward_with_dummies(observations, observations.time)
    )
    restricted = TwoWayFixedEffects(observations, has_subject_effects=False)
    statistics, p_values = _compute_subject_f_test(observations, restricted)
    assert statistics[0] == pytest.approx(expected_statistic)
    assert p_values[0] == pytest.approx(expected_p_value)


def test_harmonic_p_value_equals_wls_f_test():
    rng = np.random.default_rng(0)
    elapsed_days = np.arange(96) / 24
    values = 0.4 * np.sin(2 * np.pi * elapsed_days) + rng.normal(size=96)
    weights = rng.uniform(1, 5, 96)
    angles = 2 * np.pi * np.outer(elapsed_days[1:], [1, 2])
    controls = add_intercept(values[:-1])
    full = WLS(values[1:], np.hstack([controls, np.sin(angles), np.cos(angles)]), weights[1:]).fit()
    _, expected, _ = full.compare_f_test(WLS(values[1:], controls, weights[1:]).fit())
    assert _compute_harmonic_p_value(values[:, None], elapsed_days, weights) == pytest.approx(expected)


def test_period_test_t_values_equal_ols_with_stratum_dummies():
    features = np.random.default_rng(0).normal(size=(28, 4))
    features[17:, 2] += 3
    weekdays = np.arange(28) % 7
    result = run_period_test(features, weekdays)
    design = np.column_stack([np.arange(28) >= result.change, make_dummies(weekdays)])
    expected_fits = [OLS(feature, design).fit() for feature in features.T]
    assert result.degrees_of_freedom == expected_fits[0].df_resid
    assert result.t_values == pytest.approx([fit.tvalues[0] for fit in expected_fits])
    for index, fit in enumerate(expected_fits):
        assert result.get_shift_signs(fit.pvalues[0] * 1.001)[index] == np.sign(fit.params[0])
        assert result.get_shift_signs(fit.pvalues[0] * 0.999)[index] == 0


def test_robust_ols_equals_hc3_with_one_row_per_subject():
    observations = make_observations()
    regressors = add_intercept(observations.state)
    coefficients, variances = _fit_robust_ols(
        regressors, observations.reward[:, None], np.arange(len(observations))
    )
    expected = OLS(observations.reward, regressors).fit(cov_type="HC3")
    assert coefficients[:, 0] == pytest.approx(expected.params)
    assert np.sqrt(variances[:, 0]) == pytest.approx(expected.bse)


def test_robust_ols_variance_equals_larger_of_hc3_and_clustered():
    observations = make_observations()
    regressors = add_intercept(observations.state)
    _, variances = _fit_robust_ols(regressors, observations.outcomes, observations.subject)
    is_clustered_larger = []
    for column, outcome in enumerate(observations.outcomes.T):
        fit = OLS(outcome, regressors).fit()
        # The clustered sandwich is built from leave-one-out residuals, as HC3 is.
        scores = regressors * fit.get_influence().resid_press[:, None]
        covariance = cov_cluster(
            (scores, fit.normalized_cov_params), observations.subject, use_correction=False
        )
        clustered = covariance.diagonal()
        assert variances[:, column] == pytest.approx(np.maximum(fit.HC3_se**2, clustered))
        is_clustered_larger.extend(clustered > fit.HC3_se**2)
    assert any(is_clustered_larger)
    assert not all(is_clustered_larger)


def test_what_changed_slopes_equal_ols_on_each_side_without_quadratic_terms():
    panel = SyntheticStudy(6, 30, change="effect", size=2, at=15).sample(0)
    observations = panel.get_observations()
    differences = what_changed(panel, Rectangle(np.arange(6), 15, 30), adjust=False, at_least=100)
    slopes = {(item.outcome, item.action, item.term): item for item in differences}
    actual = slopes["activity", "text", "slope on mood"]
    is_text = observations.action == panel.action_names.index("text")
    for estimate, is_on_side in [
        (actual.before, observations.time < 15),
        (actual.after, observations.time >= 15),
    ]:
        side = observations.select_rows(is_text & is_on_side)
        assert estimate == pytest.approx(OLS(side.reward, add_intercept(side.state)).fit().params[1])


def test_value_interval_equals_cluster_robust_t_interval_without_shocks():
    panel = SyntheticStudy(14, 35, levels=1, ragged=True).sample(0)
    evaluator = _LstdEvaluator(panel, mask=True, gamma=0.9, adjust=False)
    observations = evaluator.observations
    actual = evaluator.estimate_mean(observations.reward)
    reference = OLS(observations.reward, np.ones(len(observations)))
    expected = reference.fit(cov_type="cluster", cov_kwds={"groups": observations.subject}, use_t=True)
    assert actual.estimate == pytest.approx(expected.params[0])
    assert actual.subject_error == pytest.approx(expected.bse[0])
    assert actual.interval == pytest.approx(tuple(expected.conf_int()[0]))


def test_sieve_model_equals_ols_without_discounting():
    observations = make_observations()
    basis = draw_basis(
        observations.state, feature_count=3, has_linear_terms=True, rng=np.random.default_rng(0)
    )
    model = SieveModel(observations, action_count=2, basis=basis, gamma=0, ridge=1e-10)
    expected = OLS(
        observations.reward, build_action_design(basis(observations.state), observations.action)
    ).fit()
    assert model.pooled_residuals == pytest.approx(expected.resid, abs=1e-7)
    assert model.compute_leverages() == pytest.approx(expected.get_influence().hat_matrix_diag)


def test_sieve_model_equals_instrumental_variables_under_greedy_policy():
    observations = make_observations()
    basis = draw_basis(
        observations.state, feature_count=3, has_linear_terms=True, rng=np.random.default_rng(0)
    )
    model = SieveModel(observations, action_count=2, basis=basis, gamma=0.9, ridge=1e-10)
    instruments = build_action_design(model.features, observations.action)
    regressors = instruments - 0.9 * build_action_design(model.next_features, model.greedy_actions)
    assert model.beta == pytest.approx(
        IV2SLS(observations.reward, regressors, instruments).fit().params, abs=1e-6
    )


def test_linear_dynamics_rss_equals_ols_on_subset_of_steps():
    panel = designs.two_groups(10).sample(0)
    observations = panel.get_observations(standardize=True)
    dynamics = LinearDynamics(panel, observations, observations.next_state, is_paper_method=True)
    recent = observations.select_rows(observations.time >= 30)
    expected = OLS(
        recent.next_state[:, 0], build_action_design(add_intercept(recent.state), recent.action)
    ).fit()
    assert dynamics.compute_rss(dynamics.compute_subject_moments(30).sum(axis=0)) == pytest.approx(
        expected.ssr
    )


def test_adjust_sidak_equals_multipletests_with_equal_fractions():
    p_values = [1e-4, 0.03, 0.4, 0.9]
    _, expected, *_ = multipletests(p_values, method="sidak")
    assert [adjust_sidak(p_value, 1 / len(p_values)) for p_value in p_values] == pytest.approx(expected)
