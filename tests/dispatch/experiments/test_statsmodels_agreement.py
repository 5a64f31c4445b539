"""Agreement with statsmodels, on designs for which both compute the same quantity."""

import numpy as np
import pytest
import statsmodels.api as sm
from scipy import optimize, sparse, stats
from statsmodels.regression.mixed_linear_model import MixedLMParams, VCSpec

from dispatch.experiments.estimators import SwitchbackEstimator, estimate_difference_in_means
from dispatch.experiments.mixed_model import EffectDesign, EffectType, MixedModelEquations, build_whitener
from dispatch.experiments.periods import Periods
from dispatch.experiments.regression import DistributedLagRegression
from hexcommon.units import DAY_S, HOUR_S, HOURS_PER_DAY
from tests.dispatch.experiments.helpers import to_experiment_log
from tests.dispatch.experiments.synthetic_logs import generate_log

# The fixed effects have a relative ridge penalty of 1e-9, which limits the agreement.
TOLERANCE = 1e-6
EXPOSURE_COUNT = 3
BALANCED_DAY_COUNT = 12


@pytest.fixture(scope="module")
def estimator():
    """An estimator for a week of orders, whose periods have unequal weights and gaps."""
    table, _ = generate_log(21, 0.1, days=7, orders_per_day=2000, missing=0.1)
    return SwitchbackEstimator(to_experiment_log(table))


@pytest.fixture(scope="module")
def periods(estimator):
    [region_periods] = estimator.regions
    return region_periods


@pytest.fixture(scope="module")
def balanced_periods():
    """Hourly periods of equal weight, with random day and hour effects, and exactly half of each day treated."""
    rng = np.random.default_rng(22)
    index = np.arange(BALANCED_DAY_COUNT * HOURS_PER_DAY)
    daily_arms = np.resize([-0.5, 0.5], (BALANCED_DAY_COUNT, HOURS_PER_DAY))
    arm = rng.permuted(daily_arms, axis=1).ravel()
    day_effects = np.repeat(rng.normal(0, 1, BALANCED_DAY_COUNT), HOURS_PER_DAY)
    hour_effects = np.tile(rng.normal(0, 0.5, HOURS_PER_DAY), BALANCED_DAY_COUNT)
    return Periods(
        index=index,
        clock_s=index * HOUR_S,
        time_slot=index % HOURS_PER_DAY,
        row_count=np.ones(len(index)),
        mean_outcome=10 + arm + day_effects + hour_effects + rng.normal(0, 1, len(index)),
        seasonal_level=np.ones(len(index)),
        exposure=arm[:, None],
        scheduled_arm=arm,
        covariates={},
    )


def make_dummies(labels):
    return (labels[:, None] == np.unique(labels)).astype(float)


def make_equations(periods, columns_by_type, autocorrelation=0.0):
    """Return the mixed model equations of `periods`, with the design columns of each `EffectType`."""
    matrix = sparse.csr_array(np.hstack(list(columns_by_type.values())))
    effect_types = np.repeat(
        list(columns_by_type), [columns.shape[1] for columns in columns_by_type.values()]
    )
    return MixedModelEquations(
        [EffectDesign(matrix, effect_types)],
        [periods.stack_variables()],
        [build_whitener(periods, autocorrelation)],
    )


def make_fixed_effects_regression(periods, fixed_columns, clusters, autocorrelation=0.0):
    equations = make_equations(periods, {EffectType.FIXED: fixed_columns}, autocorrelation)
    models = equations.solve_at(np.ones(len(EffectType))).models
    return DistributedLagRegression([periods], models, [clusters])


def make_regressors(periods, fixed_columns):
    return np.column_stack([periods.exposure[:, :EXPOSURE_COUNT], fixed_columns])


def test_regression_equals_wls_with_only_fixed_effects(periods):
    slot_dummies = make_dummies(periods.time_slot)
    expected = sm.WLS(periods.relative_outcome, make_regressors(periods, slot_dummies), periods.weight).fit()
    expected_covariance = expected.normalized_cov_params[:EXPOSURE_COUNT, :EXPOSURE_COUNT]

    actual = make_fixed_effects_regression(periods, slot_dummies, periods.day).fit_exposures(EXPOSURE_COUNT)
    assert actual.coefficients[:EXPOSURE_COUNT] == pytest.approx(
        expected.params[:EXPOSURE_COUNT], rel=TOLERANCE
    )
    assert actual.unit_variance == pytest.approx(expected_covariance.sum(), rel=TOLERANCE)


def test_regression_equals_gls_with_ar1_residuals_across_gaps(periods):
    autocorrelation = 0.6
    assert np.diff(periods.index).max() > 1
    correlation = autocorrelation ** np.abs(np.subtract.outer(periods.index, periods.index))
    covariance = correlation / np.sqrt(np.outer(periods.weight, periods.weight))
    slot_dummies = make_dummies(periods.time_slot)
    expected = sm.GLS(periods.relative_outcome, make_regressors(periods, slot_dummies), covariance).fit()

    regression = make_fixed_effects_regression(periods, slot_dummies, periods.day, autocorrelation)
    actual = regression.fit_exposures(EXPOSURE_COUNT)
    assert actual.coefficients[:EXPOSURE_COUNT] == pytest.approx(
        expected.params[:EXPOSURE_COUNT], rel=TOLERANCE
    )


def test_regression_equals_gls_with_fitted_random_effects(estimator, periods):
    [model] = estimator.regression.nuisance_models
    design = model.design.toarray()
    is_fixed = model.effect_types == EffectType.FIXED
    random_design = design[:, ~is_fixed]
    covariance = np.eye(len(design)) + random_design / model.penalties[~is_fixed] @ random_design.T
    regressors = np.column_stack([model.whitener @ periods.exposure[:, :EXPOSURE_COUNT], design[:, is_fixed]])
    expected = sm.GLS(model.whitener @ periods.relative_outcome, regressors, covariance).fit()
    expected_covariance = expected.normalized_cov_params[:EXPOSURE_COUNT, :EXPOSURE_COUNT]

    actual = estimator.regression.fit_exposures(EXPOSURE_COUNT)
    assert actual.effect == pytest.approx(expected.params[:EXPOSURE_COUNT].sum(), rel=TOLERANCE)
    assert actual.unit_variance == pytest.approx(expected_covariance.sum(), rel=TOLERANCE)


def test_cluster_scores_equal_uncorrected_cluster_covariance_with_unequal_clusters(periods):
    slot_dummies = make_dummies(periods.time_slot)
    model = sm.WLS(periods.relative_outcome, make_regressors(periods, slot_dummies), periods.weight)
    expected = model.fit(cov_type="cluster", cov_kwds={"groups": periods.day, "use_correction": False})
    expected_variance = expected.cov_params()[:EXPOSURE_COUNT, :EXPOSURE_COUNT].sum()

    regression = make_fixed_effects_regression(periods, slot_dummies, periods.day)
    fit = regression.fit_exposures(EXPOSURE_COUNT)
    scores = regression.compute_cluster_scores(fit, fit.contrast_weights)
    assert scores @ scores == pytest.approx(expected_variance, rel=TOLERANCE)


def test_standard_error_equals_cluster_covariance_with_balanced_clusters(balanced_periods):
    intercept = np.ones((len(balanced_periods.index), 1))
    model = sm.OLS(balanced_periods.relative_outcome, make_regressors(balanced_periods, intercept))
    expected = model.fit(
        cov_type="cluster", cov_kwds={"groups": balanced_periods.day, "use_correction": False}
    )
    # With G balanced clusters, Bell and McCaffrey's correction is exactly G / (G - 1). The default correction of
    # statsmodels has a further factor of (n - 1) / (n - k).
    expected_error = expected.bse[0] * np.sqrt(BALANCED_DAY_COUNT / (BALANCED_DAY_COUNT - 1))

    regression = make_fixed_effects_regression(balanced_periods, intercept, balanced_periods.day)
    actual = regression.compute_standard_error(regression.fit_exposures(1))
    assert actual.value == pytest.approx(expected_error, rel=TOLERANCE)
    assert actual.degrees_of_freedom == pytest.approx(expected.df_resid_inference, rel=TOLERANCE)


def test_interval_and_p_value_equal_hc2_with_one_period_per_cluster(balanced_periods):
    intercept = np.ones((len(balanced_periods.index), 1))
    model = sm.OLS(balanced_periods.relative_outcome, make_regressors(balanced_periods, intercept))
    expected = model.fit(cov_type="HC2", use_t=True)

    regression = make_fixed_effects_regression(balanced_periods, intercept, balanced_periods.index)
    fit = regression.fit_exposures(1)
    standard_error = regression.compute_standard_error(fit)
    actual_interval = [fit.effect - standard_error.half_width, fit.effect + standard_error.half_width]
    assert actual_interval == pytest.approx(expected.conf_int()[0], rel=TOLERANCE)
    assert standard_error.compute_p_value(fit.effect) == pytest.approx(
        expected.pvalues[0], rel=TOLERANCE, abs=0
    )


def test_difference_in_means_equals_delta_method_with_day_clusters():
    day_count = 10
    table, _ = generate_log(23, 0.1, days=day_count, orders_per_day=300)
    log = to_experiment_log(table)
    cluster_options = {"groups": (log.clock_s // DAY_S).astype(int), "use_correction": False}
    means = sm.OLS(log.outcome, make_dummies(log.is_treated)).fit(
        cov_type="cluster", cov_kwds=cluster_options
    )
    control_mean, treatment_mean = means.params
    expected_effect = treatment_mean / control_mean - 1
    gradient = np.array([-treatment_mean / control_mean**2, 1 / control_mean])
    # The estimator's small-sample correction is G / (G - 2), with G - 2 degrees of freedom.
    variance = gradient @ means.cov_params() @ gradient * day_count / (day_count - 2)
    expected_interval = stats.t.interval(0.95, day_count - 2, expected_effect, np.sqrt(variance))

    actual = estimate_difference_in_means(log)
    assert actual == pytest.approx((expected_effect, *expected_interval), rel=TOLERANCE)


def test_mixed_model_equals_mixedlm_with_crossed_effects_at_same_variances(balanced_periods):
    intercept = np.ones((len(balanced_periods.index), 1))
    random_columns = {
        EffectType.DAY: make_dummies(balanced_periods.day),
        EffectType.WEEKEND_BY_HOUR: make_dummies(balanced_periods.time_slot),
    }
    components = VCSpec(
        names=[effect_type.name for effect_type in random_columns],
        colnames=[[list(map(str, range(columns.shape[1])))] for columns in random_columns.values()],
        mats=[[columns] for columns in random_columns.values()],
    )
    outcome = balanced_periods.relative_outcome
    regressors = make_regressors(balanced_periods, intercept)
    single_group = np.zeros(len(outcome), int)
    expected = sm.MixedLM(outcome, regressors, single_group, exog_vc=components).fit(reml=True)
    penalties = np.ones(len(EffectType))
    penalties[list(random_columns)] = expected.scale / expected.vcomp

    actual = make_equations(balanced_periods, {EffectType.FIXED: intercept, **random_columns}).solve_at(
        penalties
    )
    [(actual_intercept, *actual_random_effects)] = actual.effects
    assert [*actual.coefficients, actual_intercept] == pytest.approx(expected.fe_params, rel=TOLERANCE)
    assert actual_random_effects == pytest.approx(expected.random_effects[0].to_numpy(), abs=TOLERANCE)


def compute_reml_day_penalty(periods):
    """Return the residual variance divided by the day variance, at the maximum of MixedLM's REML likelihood."""
    regressors = make_regressors(periods, np.ones(len(periods.index)))
    model = sm.MixedLM(periods.relative_outcome, regressors, periods.day)
    approximate_ratio = model.fit(reml=True).cov_re_unscaled[0, 0]

    def compute_score(variance_ratio):
        parameters = MixedLMParams.from_components(cov_re=np.array([[variance_ratio]]))
        [score] = model.score(parameters)
        return score

    # The optimiser of MixedLM stops at a lower precision than TOLERANCE, so refine its result.
    return 1 / optimize.brentq(compute_score, approximate_ratio / 2, approximate_ratio * 2)


def make_day_equations(periods):
    intercept = np.ones((len(periods.index), 1))
    return make_equations(periods, {EffectType.FIXED: intercept, EffectType.DAY: make_dummies(periods.day)})


def update_day_penalty(periods, penalty):
    """Return the penalty of the day effects after one step of Schall's iteration from `penalty`."""
    equations = make_day_equations(periods)
    solution = equations.solve_at(np.full(len(EffectType), penalty))
    return equations.update_penalties(solution)[EffectType.DAY]


def test_update_penalties_has_reml_estimate_as_fixed_point(balanced_periods):
    expected = compute_reml_day_penalty(balanced_periods)
    assert update_day_penalty(balanced_periods, expected) == pytest.approx(expected, rel=TOLERANCE)
