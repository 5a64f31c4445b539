"""Detection of daily, weekly and other seasonality in the time effects."""

import numpy as np
from scipy.special import fdtrc

from hexcommon.units import DAYS_PER_WEEK, HOURS_PER_DAY
from stationarity.numerics import TINY, sum_by_group
from stationarity.time_index import DAY, WEEK, TimeIndex

# The calendar periods, in steps, that are tested when the times are not dates.
UNDATED_CALENDAR_PERIODS = (DAYS_PER_WEEK, HOURS_PER_DAY, DAYS_PER_WEEK * HOURS_PER_DAY)
OTHER_PERIODS = (*range(2, 61), 96, 144, 288, 336)
# The significance level of each calendar period, and the level that all other periods share.
CALENDAR_PERIOD_ALPHA = 0.005
OTHER_PERIODS_ALPHA = 0.0005
MIN_CYCLE_COUNT = 3
MAX_PERIOD_COUNT = 2
SHORTLIST_SIZE = 3
BACKFITTING_ITERATIONS = 4
HARMONICS = (1, 2)
# A period of at most this many steps is too short to be treated as a day of several steps.
MAX_SHORT_PERIOD = 7


def detect_seasonality(
    time_effects: np.ndarray, rows_per_step: np.ndarray, is_stochastic: np.ndarray, time_index: TimeIndex
) -> tuple[tuple[int, ...], np.ndarray]:
    """Return up to two seasonal periods of `time_effects` (steps, outcomes), and the seasonal component.

    Only the outcomes marked in `is_stochastic` are tested. Seasonality that is missed is later treated as common
    shocks, which costs power but causes no type I error.
    """
    step_count = len(time_effects)
    if time_index.has_dates:
        day_period = time_index.count_steps_per(DAY)
        calendar_periods: tuple[int, ...] = (day_period, time_index.count_steps_per(WEEK))
    else:
        day_period = HOURS_PER_DAY
        calendar_periods = UNDATED_CALENDAR_PERIODS
    alpha_by_period = _allocate_alpha(calendar_periods, step_count)
    observed_steps = np.flatnonzero(rows_per_step)
    # Common shocks may outweigh sampling noise, so no step gets more weight than the median step.
    weights = np.minimum(rows_per_step[observed_steps], np.median(rows_per_step[observed_steps]))

    periods: list[int] = []
    seasonal_component = np.zeros_like(time_effects)
    while alpha_by_period and is_stochastic.any() and len(periods) < MAX_PERIOD_COUNT:
        remainder = time_effects - seasonal_component
        observed_remainder = remainder[observed_steps]
        candidates = set(_shortlist_periods(remainder, rows_per_step, is_stochastic, list(alpha_by_period)))
        candidates |= set(calendar_periods) & set(alpha_by_period)
        values = observed_remainder[:, is_stochastic]
        p_value_over_alpha = {}
        for period in sorted(candidates):
            p_value = _compute_phase_p_value(values, observed_steps % period, weights)
            if period == day_period and period > MAX_SHORT_PERIOD:
                p_value = min(p_value, _compute_harmonic_p_value(values, observed_steps / period, weights))
            p_value_over_alpha[period] = p_value / alpha_by_period[period]
        best_period = min(p_value_over_alpha, key=p_value_over_alpha.__getitem__)
        if p_value_over_alpha[best_period] > 1:
            break
        periods.append(best_period)
        phase_effects = _estimate_phase_effects(observed_remainder, observed_steps, weights, best_period)
        seasonal_component += phase_effects[np.arange(step_count) % best_period] * is_stochastic
        # The phase effects already include every period that divides `best_period`.
        alpha_by_period = {
            period: alpha for period, alpha in alpha_by_period.items() if best_period % period != 0
        }
    return tuple(sorted(periods)), seasonal_component


def format_period(period: int, time_index: TimeIndex) -> str:
    """Return the entry of `adjusted_for` that describes seasonality of `period` steps."""
    if period == time_index.count_steps_per(WEEK):
        return "a weekly cycle"
    if period == time_index.count_steps_per(DAY):
        return "a daily cycle"
    return f"a cycle of {time_index.format_duration(period)}"


def _allocate_alpha(calendar_periods: tuple[int, ...], step_count: int) -> dict[int, float]:
    """Return the significance level of each period that repeats often enough in `step_count` steps."""
    alpha_by_period = {}
    for period in (*OTHER_PERIODS, *calendar_periods):
        if not 1 < period <= step_count / MIN_CYCLE_COUNT:
            continue
        if period in calendar_periods:
            alpha_by_period[period] = CALENDAR_PERIOD_ALPHA
        else:
            alpha_by_period[period] = OTHER_PERIODS_ALPHA / len(OTHER_PERIODS)
    return alpha_by_period


def _shortlist_periods(
    values: np.ndarray, rows_per_step: np.ndarray, is_stochastic: np.ndarray, periods: list[int]
) -> list[int]:
    """Return the `periods` at whose multiples the differenced `values` are most autocorrelated.

    Testing every period would be slow.
    """
    is_observed = rows_per_step > 0
    step_count = len(rows_per_step)
    differences = np.zeros((step_count, is_stochastic.sum()))
    differences[np.flatnonzero(is_observed)[1:]] = np.diff(values[is_observed][:, is_stochastic], axis=0)
    power_spectrum = np.abs(np.fft.rfft(differences, 2 * step_count, axis=0)) ** 2
    autocorrelation = np.fft.irfft(power_spectrum, axis=0)[:step_count]
    autocorrelation /= autocorrelation[0] + TINY

    def score_period(period: int) -> float:
        return autocorrelation[period::period].sum(axis=0).max() * np.sqrt(period)

    return sorted(periods, key=score_period, reverse=True)[:SHORTLIST_SIZE]


def _compute_group_means(
    values: np.ndarray, group_index: np.ndarray, weights: np.ndarray, min_group_count: int = 0
) -> np.ndarray:
    """Return the weighted mean of `values` for each `group_index`. It is 0 for an empty group."""
    sums = sum_by_group(group_index, values * weights[:, None], min_group_count)
    return sums / np.bincount(group_index, weights, min_group_count).clip(1e-9)[:, None]


def _compute_phase_p_value(values: np.ndarray, phases: np.ndarray, weights: np.ndarray) -> float:
    """F-test that all `phases` have the same mean after an AR(1) filter, Bonferroni-corrected over columns."""
    residuals = values - _compute_group_means(values, phases, weights)[phases]
    autocovariance = weights[1:] @ (residuals[1:] * residuals[:-1])
    autocorrelation = (autocovariance / (weights @ residuals**2 + TINY)).clip(0, 1)
    filtered = values[1:] - autocorrelation * values[:-1]
    phases = phases[1:]
    weights = weights[1:]
    phase_count = np.count_nonzero(np.bincount(phases))
    if not 1 < phase_count < len(filtered) - 2:
        return 1.0
    within_squares = (
        weights @ (filtered - _compute_group_means(filtered, phases, weights)[phases]) ** 2 + 1e-12
    )
    total_squares = weights @ (filtered - np.average(filtered, axis=0, weights=weights)) ** 2
    # The estimated autocorrelation uses one degree of freedom.
    degrees_of_freedom = len(filtered) - phase_count - 1
    f_statistics = (total_squares / within_squares - 1).clip(0) * degrees_of_freedom / (phase_count - 1)
    return float(fdtrc(phase_count - 1, degrees_of_freedom, f_statistics).min() * len(f_statistics))


def _compute_harmonic_p_value(values: np.ndarray, elapsed_cycles: np.ndarray, weights: np.ndarray) -> float:
    """F-test of two harmonics, controlling for the lagged `values`, Bonferroni-corrected over columns.

    A daily pattern is smooth, so this test detects it in fewer days than the test of separate phases.
    """
    angles = 2 * np.pi * np.outer(elapsed_cycles[1:], HARMONICS)
    root_weights = np.sqrt(weights[1:])
    control_count = 2  # The intercept and the lagged value.
    harmonic_term_count = 2 * len(HARMONICS)
    regressor_count = control_count + harmonic_term_count
    degrees_of_freedom = len(root_weights) - regressor_count
    column_count = values.shape[1]
    if degrees_of_freedom <= 0:
        return float(column_count)
    min_p_value = 1.0
    for column in values.T:
        augmented_design = np.column_stack(
            [np.ones(len(root_weights)), column[:-1], np.sin(angles), np.cos(angles), column[1:]]
        )
        # The squared last column of R holds each regressor's sequential sum of squares, then the residual's.
        squares = np.linalg.qr(augmented_design * root_weights[:, None], mode="r")[:, -1] ** 2
        harmonic_mean_square = squares[control_count:regressor_count].mean()
        f_statistic = harmonic_mean_square * degrees_of_freedom / (squares[regressor_count] + 1e-12)
        min_p_value = min(min_p_value, fdtrc(harmonic_term_count, degrees_of_freedom, f_statistic))
    return float(min_p_value * column_count)


def _estimate_phase_effects(
    values: np.ndarray, steps: np.ndarray, weights: np.ndarray, period: int
) -> np.ndarray:
    """Estimate the effect of each phase of `period` by backfitting it with a separate mean for each cycle.

    The cycle means absorb a level shift, which would otherwise appear in the seasonal component.
    """
    cycles, phases = np.divmod(steps, period)
    phase_effects = np.zeros((period, values.shape[1]))
    for _ in range(BACKFITTING_ITERATIONS):
        cycle_means = _compute_group_means(values - phase_effects[phases], cycles, weights)
        phase_effects = _compute_group_means(values - cycle_means[cycles], phases, weights, period)
    return phase_effects - phase_effects[np.unique(phases)].mean(axis=0)
