"""Aggregation of a log's rows into periods of equal length, which are the observations of the regression."""

from dataclasses import dataclass

import numpy as np

from dispatch.experiments.log import ExperimentLog
from dispatch.experiments.timeline import ARM_OFFSET, RowType, Timeline
from hexcommon.units import DAY_S, HOUR_S, MINUTE_S

PERIOD_WIDTHS_S = (30 * MINUTE_S, 15 * MINUTE_S, 10 * MINUTE_S)
MIN_PERIOD_WIDTH_S = 5 * MINUTE_S
MAX_PERIOD_BLOCKS = 1.1  # The widest period, as a multiple of the block length.
MIN_TOTALS_STEP_S = 5.0 * MINUTE_S
# A period that starts this much before a day's boundary is counted after it.
DAY_BOUNDARY_TOLERANCE_S = MINUTE_S
# The same applies to a time slot's boundary, within the period's width divided by this.
SLOT_TOLERANCE_DIVISOR = 20
# Outcomes are divided by their seasonal level, so the level is at least this fraction of the overall mean.
MIN_RELATIVE_LEVEL = 0.05
# A covariate has a seasonal level only if it is positive in more than this fraction of the periods.
MIN_POSITIVE_FRACTION = 0.9
# Each column of a covariate becomes an additive regressor, followed by a multiplicative one.
MULTIPLICATIVE_COLUMNS = slice(1, None, 2)


@dataclass(frozen=True)
class Periods:
    """The periods of one region that have at least one row. Each array has an entry for each period.

    Attributes
    ----------
    index
        The position on the grid of periods. Adjacent periods have consecutive values.
    clock_s
        The start, on the local clock.
    time_slot
        The time of day, as an index from 0.
    row_count
        The number of rows.
    mean_outcome
        The mean outcome of the rows.
    seasonal_level
        The mean outcome in this time slot, over all days.
    exposure
        The treatment regressors. Column 0 is the rows' mean centred arm, and each later column is the mean
        centred arm in one band of lags before the rows.
    scheduled_arm
        The mean centred arm over the whole period, regardless of the times of its rows.
    covariates
        The regressors of each covariate, by name.
    """

    index: np.ndarray
    clock_s: np.ndarray
    time_slot: np.ndarray
    row_count: np.ndarray
    mean_outcome: np.ndarray
    seasonal_level: np.ndarray
    exposure: np.ndarray
    scheduled_arm: np.ndarray
    covariates: dict[str, np.ndarray]

    @classmethod
    def from_log(
        cls, log: ExperimentLog, timeline: Timeline, width_s: float, lag_edges_s: np.ndarray
    ) -> Periods:
        """Aggregate one region's `log` into periods of `width_s`. The bands' `lag_edges_s` start at 0."""
        has_one_step_per_period = timeline.step_s == width_s
        # Centre the grid's cells on the rows, so that a slightly early or late row stays in its own period.
        offset_s = log.time_s[0] % width_s - width_s / 2 if has_one_step_per_period else 0.0
        index, first_rows, period_by_row = np.unique(
            (log.time_s - offset_s) // width_s, return_index=True, return_inverse=True
        )
        row_count = np.bincount(period_by_row)
        start_s = log.time_s[first_rows] if has_one_step_per_period else index * width_s
        clock_s = start_s + (log.clock_s - log.time_s)[first_rows]
        time_of_day_s = (clock_s + width_s / SLOT_TOLERANCE_DIVISOR) % DAY_S
        _, time_slot = np.unique(time_of_day_s // width_s, return_inverse=True)
        mean_outcome = np.bincount(period_by_row, log.outcome) / row_count
        seasonal_level = _compute_seasonal_level(mean_outcome, time_slot, row_count)
        return cls(
            index=index,
            clock_s=clock_s,
            time_slot=time_slot,
            row_count=row_count,
            mean_outcome=mean_outcome,
            seasonal_level=seasonal_level,
            exposure=_compute_exposure(log, timeline, lag_edges_s, period_by_row, row_count),
            scheduled_arm=timeline.compute_period_arms(start_s, width_s),
            covariates={
                name: _build_covariate_regressors(values, period_by_row, time_slot, row_count, seasonal_level)
                for name, values in log.covariates.items()
            },
        )

    @property
    def weight(self) -> np.ndarray:
        """Each period's expected contribution to the total outcome.

        With these weights, the regression estimates the effect on the total even if the effect varies by period.
        """
        return self.row_count * np.abs(self.seasonal_level)

    @property
    def relative_outcome(self) -> np.ndarray:
        """The mean outcome divided by its seasonal level. This is the response of the regression."""
        return self.mean_outcome / self.seasonal_level

    @property
    def day(self) -> np.ndarray:
        """The local date, in days since 1970-01-01."""
        return ((self.clock_s + DAY_BOUNDARY_TOLERANCE_S) // DAY_S).astype(np.intp)

    def stack_variables(self) -> np.ndarray:
        """Return a matrix of the exposures, the covariates and, in the last column, the relative outcome."""
        return np.column_stack([self.exposure, *self.covariates.values(), self.relative_outcome])


def choose_period_width_s(timelines: list[Timeline]) -> float:
    """Return half an hour, or less if blocks are shorter, adjusted to a multiple of the log's own step.

    If a row represents a whole block, return an hour.
    """
    if any(timeline.row_type is RowType.BLOCK for timeline in timelines):
        return HOUR_S
    max_width_s = MAX_PERIOD_BLOCKS * np.median([timeline.block_s for timeline in timelines])
    width_s = max((width for width in PERIOD_WIDTHS_S if width <= max_width_s), default=MIN_PERIOD_WIDTH_S)
    step_s = max(timeline.step_s for timeline in timelines)
    if not step_s:
        return width_s
    return step_s * max(width_s // step_s, 1)


def sum_orders_by_period(log: ExperimentLog, timeline: Timeline) -> ExperimentLog:
    """Convert one region's `log` of orders to a log of outcome totals in equal periods, without covariates.

    A period with no orders has a total of 0. A period that is not mostly in one known arm is omitted.
    """
    step_s = max(timeline.step_s, MIN_TOTALS_STEP_S)
    origin_s = log.time_s[0] // step_s * step_s if step_s == MIN_TOTALS_STEP_S else log.time_s[0]
    segment_bounds = (timeline.breakpoints_s.reshape(-1, 2) - origin_s) // step_s
    period_indices = np.unique(np.concatenate([np.arange(first, last + 1) for first, last in segment_bounds]))
    period_by_row = np.searchsorted(period_indices, (log.time_s - origin_s) // step_s)
    start_s = origin_s + period_indices * step_s
    mean_arm = timeline.compute_period_arms(start_s, step_s)
    next_rows = np.minimum(np.searchsorted(log.time_s, start_s), len(log) - 1)
    totals = ExperimentLog(
        time_s=start_s,
        clock_s=start_s + (log.clock_s - log.time_s)[next_rows],
        is_treated=mean_arm > 0,
        outcome=np.bincount(period_by_row, log.outcome, len(period_indices)),
        region=log.region[next_rows],
    )
    return totals.select_rows(np.flatnonzero(np.abs(mean_arm) > ARM_OFFSET / 2))


def compute_group_means(values: np.ndarray, group: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Return, for each of `values`, the weighted mean of its `group`, or NaN if the group has no weight."""
    group_weight = np.bincount(group, weight)
    group_means = np.bincount(group, values * weight) / np.where(group_weight > 0, group_weight, np.nan)
    return group_means[group]


def _compute_exposure(
    log: ExperimentLog,
    timeline: Timeline,
    lag_edges_s: np.ndarray,
    period_by_row: np.ndarray,
    row_count: np.ndarray,
) -> np.ndarray:
    """Return `Periods.exposure`."""
    # All rows of a minute use the lagged arms of its first row, which keeps a log of millions of rows fast.
    first_rows = np.flatnonzero(np.diff(log.time_s // MINUTE_S, prepend=np.nan) != 0)
    rows_per_minute = np.diff(first_rows, append=len(log))
    lagged_arms = timeline.compute_mean_arms(log.time_s[first_rows, None] - lag_edges_s)
    minute_sums = lagged_arms * rows_per_minute[:, None]
    lagged_sums = [np.bincount(period_by_row[first_rows], band, len(row_count)) for band in minute_sums.T]
    current_sums = np.bincount(period_by_row, log.is_treated - ARM_OFFSET)
    return np.column_stack([current_sums, *lagged_sums]) / row_count[:, None]


def _compute_seasonal_level(values: np.ndarray, time_slot: np.ndarray, row_count: np.ndarray) -> np.ndarray:
    """Return the mean of `values` in each period's time slot, or a constant if those means differ in sign."""
    overall_mean = np.average(values, weights=row_count)
    slot_means = compute_group_means(values, time_slot, row_count)
    if not overall_mean or (slot_means / overall_mean < 0).any():
        return np.full(len(values), overall_mean or 1.0)
    return overall_mean * np.maximum(slot_means / overall_mean, MIN_RELATIVE_LEVEL)


def _build_covariate_regressors(
    values: np.ndarray,
    period_by_row: np.ndarray,
    time_slot: np.ndarray,
    row_count: np.ndarray,
    outcome_level: np.ndarray,
) -> np.ndarray:
    """Return two regressors for each column of `values`, from its deviation from the time slot's mean.

    The first models an additive effect on the outcome, and the second a multiplicative effect.
    """
    regressors = [np.empty((len(row_count), 0))]  # A covariate with a single category has no columns.
    for column in values.T:
        observed_count = np.bincount(period_by_row, ~np.isnan(column))
        is_observed = observed_count > 0
        period_mean = np.bincount(period_by_row, np.nan_to_num(column)) / np.maximum(observed_count, 1)
        slot_mean = np.nan_to_num(compute_group_means(period_mean, time_slot, observed_count))
        deviates = is_observed & ~np.isclose(period_mean, slot_mean, rtol=1e-12, atol=0)
        deviation = np.where(deviates, period_mean - slot_mean, 0)
        is_positive = np.sum(period_mean > 0) > MIN_POSITIVE_FRACTION * np.sum(is_observed)
        covariate_level = _compute_seasonal_level(slot_mean, time_slot, row_count) if is_positive else 1.0
        regressors.append(np.column_stack([deviation / outcome_level, deviation / covariate_level]))
    return np.hstack(regressors)
