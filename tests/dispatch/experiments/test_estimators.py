import numpy as np
import pytest
from scipy import stats

from dispatch import analyse_experiment
from dispatch.experiments.estimators import SwitchbackEstimator, estimate_difference_in_means
from dispatch.experiments.mixed_model import EffectType
from tests.dispatch.experiments.helpers import contains_value, to_experiment_log
from tests.dispatch.experiments.synthetic_logs import generate_log


def test_estimate_effect_has_uniform_p_values_without_effect():
    p_values = []
    for seed in range(150):
        table, _ = generate_log([2, seed], days=7, period_min=60)
        p_values.append(SwitchbackEstimator(to_experiment_log(table)).estimate_effect().p_value)
    rejection_count = np.sum(np.less(p_values, 0.05))
    assert 2 <= rejection_count <= 14
    assert stats.kstest(p_values, "uniform").pvalue > 0.01


def test_estimate_effect_covers_delayed_effect_that_difference_in_means_misses():
    regression_covers = []
    difference_covers = []
    for seed in range(40):
        table, true_effect = generate_log([3, seed], 0.15, kind="flipped daily", block_min=120)
        log = to_experiment_log(table)
        regression_covers.append(
            contains_value(SwitchbackEstimator(log).estimate_effect().interval, true_effect)
        )
        difference_covers.append(contains_value(estimate_difference_in_means(log), true_effect))
    assert sum(regression_covers) >= 35
    assert sum(difference_covers) <= 4


def test_regression_equals_dense_generalised_least_squares():
    table, _ = generate_log(5, 0.1, days=5, period_min=60)
    estimator = SwitchbackEstimator(to_experiment_log(table))
    [periods] = estimator.regions
    [model] = estimator.regression.nuisance_models
    exposure_count = 3

    whitener = model.whitener.toarray()
    is_fixed = model.effect_types == EffectType.FIXED
    fixed_design = model.design.toarray()[:, is_fixed]
    random_design = model.design.toarray()[:, ~is_fixed]
    covariance = np.eye(len(whitener)) + random_design / model.penalties[~is_fixed] @ random_design.T
    cholesky = np.linalg.cholesky(covariance)
    regressors = np.column_stack([whitener @ periods.exposure[:, :exposure_count], fixed_design])
    response = whitener @ periods.relative_outcome
    coefficients, *_ = np.linalg.lstsq(
        np.linalg.solve(cholesky, regressors), np.linalg.solve(cholesky, response)
    )

    actual = estimator.regression.fit_exposures(exposure_count).effect
    assert actual == pytest.approx(coefficients[:exposure_count].sum(), rel=1e-5)


def test_difference_in_means_agrees_with_welch_interval_for_daily_rows():
    log, _ = generate_log(
        6, 0.1, kind="alternating", block_min=1440, period_min=1440, days=40, day_shock=0.02
    )
    control = log.loc[log["arm"] == "control", "outcome"]
    treated = log.loc[log["arm"] == "treatment", "outcome"]
    effect, low, high = analyse_experiment(log).difference_in_means
    assert effect == pytest.approx(treated.mean() / control.mean() - 1)
    expected = stats.ttest_ind(treated, (1 + effect) * control, equal_var=False).confidence_interval()
    assert high - low == pytest.approx((expected.high - expected.low) / control.mean(), rel=0.03)
