"""Detection of the nuisance effects in a panel, by tests that a change in the process does not trigger."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import fdtrc

from hexcommon.units import HOURS_PER_DAY
from stationarity.nuisance.fixed_effects import TwoWayFixedEffects
from stationarity.nuisance.overdispersion import MIN_VARIANCE_RATIO, NoisySeries
from stationarity.nuisance.seasonality import MAX_SHORT_PERIOD, detect_seasonality, format_period
from stationarity.numerics import standardize_columns, sum_by_group
from stationarity.observations import REWARD_COLUMN, Observations
from stationarity.time_index import DAY, TimeIndex

# The significance levels of the tests for subject effects and common shocks, and for shocks to slopes.
DETECTION_ALPHA = 0.002
SLOPE_SHOCK_ALPHA = 0.01
MIN_ROWS_PER_SUBJECT = 3
MIN_ROWS_PER_SLOPE = 3
# A standardized regressor with less variance within steps is treated as common to all subjects.
MIN_WITHIN_STEP_VARIANCE = 0.1
# Slow shocks are tested on means over blocks of each of these lengths that gives `MIN_BLOCK_COUNT` blocks.
BLOCK_LENGTHS = (4, 12, HOURS_PER_DAY, 96)
MIN_BLOCK_COUNT = 6
# Steps are assumed to be hours if the variogram ratio of 24-step means is this multiple of that of single steps.
DAILY_SHOCK_RATIO = 8


@dataclass(frozen=True)
class NuisanceStructure:
    """The nuisance effects to adjust for. The outcomes are the reward followed by each next-state column.

    Attributes
    ----------
    has_subject_effects : numpy.ndarray
        For each outcome, whether it has subject fixed effects.
    seasonal_component : numpy.ndarray
        The seasonal component, with shape (T + 1, outcomes), in the units of the observations examined.
    retained_variance_fraction : float
        The fraction of the shocks' variance that remains after the seasonal component is fitted.
    steps_per_day : int
        The number of steps in a day, or 1 if it is unknown.
    has_common_shocks : bool
        Whether the time effect of each step is to be subtracted.
    dependence_steps : int
        For shocks that cannot be subtracted, the number of steps over which rows are dependent. Otherwise 0.
    dispersion : float
        The factor by which those shocks inflate the sampling variance of an effect.
    period_labels : tuple of str
        A description of each seasonal period.
    """

    has_subject_effects: np.ndarray
    seasonal_component: np.ndarray
    retained_variance_fraction: float = 1.0
    steps_per_day: int = 1
    has_common_shocks: bool = False
    dependence_steps: int = 0
    dispersion: float = 1.0
    period_labels: tuple[str, ...] = ()

    @property
    def labels(self) -> tuple[str, ...]:
        """A description of each effect that is present. Results report these strings as `adjusted_for`."""
        labels = []
        if self.has_subject_effects.any():
            labels.append("subjects' own levels")
        labels.extend(self.period_labels)
        if self.has_common_shocks:
            labels.append("shared shocks")
        if self.dependence_steps:
            labels.append("dependence within a step")
        return tuple(labels)

    @property
    def reward_mask(self) -> np.ndarray:
        """For each outcome, whether it is the reward."""
        return np.arange(len(self.has_subject_effects)) == REWARD_COLUMN

    def drop_state_subject_effects(self) -> NuisanceStructure:
        """Return a copy in which only the reward can have subject effects."""
        return replace(self, has_subject_effects=self.has_subject_effects & self.reward_mask)


def detect_nuisance(
    observations: Observations, time_index: TimeIndex, adjust: bool = True
) -> NuisanceStructure:
    """Test `observations` for each nuisance effect. If `adjust` is false, return a structure with no effects."""
    outcome_count = 1 + observations.state_dimension
    seasonal_component = np.zeros((len(time_index.times), outcome_count))
    if not adjust:
        return NuisanceStructure(np.zeros(outcome_count, bool), seasonal_component)

    model = TwoWayFixedEffects(observations, has_subject_effects=False)
    has_subject_effects = _detect_subject_effects(observations, model)
    if has_subject_effects.any():
        model = TwoWayFixedEffects(observations, has_subject_effects)

    periods, standardized_component = detect_seasonality(
        model.time_effects, model.rows_per_step, model.is_stochastic, time_index
    )
    observed_range = slice(model.first_step, model.first_step + model.step_count)
    seasonal_component[observed_range] = standardized_component * model.outcome_scale
    nuisance = NuisanceStructure(
        has_subject_effects,
        seasonal_component,
        retained_variance_fraction=1 - sum(period - 1 for period in periods) / model.step_count,
        steps_per_day=time_index.count_steps_per(DAY) or _infer_steps_per_day(periods),
        period_labels=tuple(format_period(period, time_index) for period in periods),
    )
    if not (model.has_time_effects and model.is_stochastic.any()):
        return nuisance

    time_effects = NoisySeries(
        (model.time_effects - standardized_component)[:, model.is_stochastic],
        nuisance.retained_variance_fraction * model.time_effect_variance[:, model.is_stochastic],
    )
    nuisance = _add_common_shocks(nuisance, time_effects)
    return _add_dependence(nuisance, time_effects, observations, model)


def _detect_subject_effects(observations: Observations, restricted: TwoWayFixedEffects) -> np.ndarray:
    """Return whether each outcome has subject effects, by an F-test against the `restricted` model without them."""
    if not 1 < restricted.subject_count <= len(observations) / MIN_ROWS_PER_SUBJECT:
        return np.zeros_like(restricted.is_stochastic)
    f_statistics, p_values = _compute_subject_f_test(observations, restricted)
    is_significant = p_values * restricted.is_stochastic.sum() < DETECTION_ALPHA
    return restricted.is_stochastic & (f_statistics > MIN_VARIANCE_RATIO) & is_significant


def _compute_subject_f_test(
    observations: Observations, restricted: TwoWayFixedEffects
) -> tuple[np.ndarray, np.ndarray]:
    """Return each outcome's F statistic and p-value for adding subject effects to the `restricted` model."""
    full = TwoWayFixedEffects(observations, has_subject_effects=True)
    restriction_count = restricted.subject_count - 1
    restricted_squares = restricted.residual_variance * restricted.degrees_of_freedom
    f_statistics = (restricted_squares / full.residual_variance - full.degrees_of_freedom) / restriction_count
    return f_statistics, fdtrc(restriction_count, full.degrees_of_freedom, f_statistics.clip(0))


def _infer_steps_per_day(periods: tuple[int, ...]) -> int:
    """Infer the length of a day from the first of the seasonal `periods` that is long enough, or return 1."""
    for period in periods:
        if period > MAX_SHORT_PERIOD:
            return HOURS_PER_DAY if period % HOURS_PER_DAY == 0 else period
    return 1


def _add_common_shocks(nuisance: NuisanceStructure, time_effects: NoisySeries) -> NuisanceStructure:
    """Test `time_effects` for shocks, by step and by block, and return `nuisance` with the result."""
    block_means = {
        length: time_effects.aggregate_blocks(length)
        for length in BLOCK_LENGTHS
        if len(time_effects.values) >= MIN_BLOCK_COUNT * length
    }
    tested_series = [time_effects, *block_means.values()]
    alpha = DETECTION_ALPHA / len(tested_series)
    has_common_shocks = any(series.detect_overdispersion(alpha).any() for series in tested_series)
    steps_per_day = nuisance.steps_per_day
    if steps_per_day == 1 and HOURS_PER_DAY in block_means:
        daily_ratios = block_means[HOURS_PER_DAY].compute_variogram_ratio()
        if (daily_ratios > DAILY_SHOCK_RATIO * time_effects.compute_variogram_ratio()).any():
            steps_per_day = HOURS_PER_DAY
    return replace(nuisance, has_common_shocks=has_common_shocks, steps_per_day=steps_per_day)


def _add_dependence(
    nuisance: NuisanceStructure,
    time_effects: NoisySeries,
    observations: Observations,
    model: TwoWayFixedEffects,
) -> NuisanceStructure:
    """Test for shocks that subtracting `time_effects` cannot remove, and return `nuisance` with the result."""
    slope_scores, has_common_regressor = _compute_slope_scores(observations, model)
    has_slope_shocks = slope_scores.detect_overdispersion(SLOPE_SHOCK_ALPHA)
    if nuisance.steps_per_day > 1 and model.step_count >= MIN_BLOCK_COUNT * nuisance.steps_per_day:
        daily_scores = slope_scores.aggregate_blocks(nuisance.steps_per_day)
        has_slope_shocks |= daily_scores.detect_overdispersion(SLOPE_SHOCK_ALPHA / 2)
    dependent_series = slope_scores.select_columns(has_slope_shocks)
    if nuisance.has_common_shocks and has_common_regressor:
        # The effect of a regressor that is common to all subjects is confounded with the shock at each step.
        nuisance = replace(nuisance, has_common_shocks=False)
        dependent_series = dependent_series.append_columns(time_effects)
    if not dependent_series.values.size:
        return nuisance
    dependence_steps, dispersion = dependent_series.estimate_dependence()
    return replace(nuisance, dependence_steps=dependence_steps, dispersion=dispersion)


def _compute_slope_scores(observations: Observations, model: TwoWayFixedEffects) -> tuple[NoisySeries, bool]:
    """Return each step's mean score for the effect of each action and state column on each outcome.

    The second result is whether any action or state column is nearly constant across subjects at each step.
    """
    actions = np.unique(observations.action)
    if len(actions) <= 2:
        # The indicator of the first action is then redundant.
        actions = actions[1:]
    regressors = [*(observations.action == action for action in actions), *observations.state.T]
    row_counts = model.rows_per_step.clip(1)
    residuals = model.residuals[:, model.is_stochastic]
    within_step_fraction = 1 - np.count_nonzero(model.rows_per_step) / len(observations)

    # The empty arrays keep `hstack` valid if every regressor is skipped.
    scores = [np.zeros((model.step_count, 0))]
    variances = [np.zeros((model.step_count, 0))]
    has_common_regressor = False
    for regressor in regressors:
        standardized_column, _ = standardize_columns(regressor[:, None].astype(float))
        standardized = standardized_column[:, 0]
        if np.ptp(standardized) == 0:
            continue
        step_means = np.bincount(model.step_index, standardized) / row_counts
        within_step = standardized - step_means[model.step_index]
        if within_step.var() < MIN_WITHIN_STEP_VARIANCE * within_step_fraction:
            has_common_regressor = True
            continue
        products = within_step[:, None] * residuals
        scores.append(sum_by_group(model.step_index, products) / row_counts[:, None])
        variances.append(sum_by_group(model.step_index, products**2) / row_counts[:, None] ** 2 + 1e-12)
    has_enough_rows = model.rows_per_step[:, None] >= MIN_ROWS_PER_SLOPE
    series = NoisySeries(np.hstack(scores), np.where(has_enough_rows, np.hstack(variances), np.inf))
    return series, has_common_regressor
