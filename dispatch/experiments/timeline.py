"""The schedule of arms in one region, inferred from the rows of its log.

A run is a maximal sequence of consecutive rows in the same arm. A gap is a time without rows that is long
enough to contain a whole block, so that its arm is unknown.
"""

from dataclasses import dataclass
from enum import Enum, auto

import numpy as np

from dispatch.experiments.log import ExperimentLog
from hexcommon.units import DAY_S, HOUR_S, MINUTE_S

ARM_OFFSET = 0.5  # Subtracting it from the treatment indicator gives the centred arm, +1/2 or -1/2.

# In a log of orders, a shorter run is not a block: it comes from late rows or from a split design.
MIN_BLOCK_S = 4 * MINUTE_S
BLOCK_ROUNDING_S = 5.0 * MINUTE_S
BLOCK_LENGTH_QUANTILE = 0.1
MIN_GAP_BLOCKS = 0.95  # The shortest gap, as a multiple of the block length.
# A row that stands for a block determines the arm for at most this many median intervals.
MAX_BLOCK_ROW_INTERVALS = 4
# Switches are assumed to happen at a multiple of one of these units.
SWITCH_TIME_UNITS_S = (MINUTE_S, 5 * MINUTE_S, 10 * MINUTE_S, 15 * MINUTE_S, 30 * MINUTE_S, HOUR_S, DAY_S)

# A logger may timestamp its periods a few seconds late. The tolerance is the grid's step divided by this.
GRID_TOLERANCE_DIVISOR = 50
MIN_ON_GRID_FRACTION = 0.9
MAX_TIED_TIME_FRACTION = 0.05
MIN_BLOCK_ROW_INTERVAL_S = 10 * MINUTE_S  # Rows that are closer together cannot each be a block.
# With fewer rows per run on average, the rows are whole blocks, or else orders of a split design.
SHORT_RUN_ROWS = 3
# The arms are concurrent if over 1 in this many rows share a time with the other arm, or are in too short a run.
CONCURRENT_ROW_DIVISOR = 5
MIN_RUNS_FOR_CONCURRENCY = 21


class RowType(Enum):
    """What one row of a log represents."""

    PERIOD = auto()  # A period of fixed length.
    BLOCK = auto()  # A period of variable length.
    ORDER = auto()


@dataclass(frozen=True)
class Timeline:
    """The centred arm as a step function of time: +1/2 for treatment, -1/2 for control, and 0 in a gap.

    Attributes
    ----------
    row_type
        What a row of the log represents.
    step_s
        The spacing of the grid on which the rows' times lie, or 0 if there is none.
    block_s
        The estimated block length, which is a low quantile of the runs' lengths.
    run_count
        The number of runs.
    has_concurrent_arms
        Whether both arms were active at the same time.
    breakpoints_s
        The start and end of each segment, in turn. A segment is a maximal time with one known arm. Its end
        equals the next segment's start unless there is a gap between them.
    arms
        The centred arm between each breakpoint and the next.
    """

    row_type: RowType
    step_s: float
    block_s: float
    run_count: int
    has_concurrent_arms: bool
    breakpoints_s: np.ndarray
    arms: np.ndarray

    @classmethod
    def from_log(cls, log: ExperimentLog) -> Timeline:
        """Infer the timeline of `log`, which has one region."""
        spacing = _RowSpacing.from_times(log.time_s)
        run_starts = np.r_[0, np.flatnonzero(np.diff(log.is_treated)) + 1]
        run_row_counts = np.diff(run_starts, append=len(log))
        grid_step_s = spacing.detect_grid_step_s()
        row_type = _classify_rows(spacing, grid_step_s, run_row_counts)
        step_s = 0.0 if row_type is RowType.BLOCK else grid_step_s
        row_duration_s = step_s or spacing.median_s

        run_lengths_s = log.time_s[run_starts + run_row_counts - 1] - log.time_s[run_starts] + row_duration_s
        is_block = (run_lengths_s >= MIN_BLOCK_S) | (row_type is not RowType.ORDER)
        block_s = _estimate_block_s(run_lengths_s[is_block], run_row_counts[is_block], spacing, row_type)
        has_concurrent_arms = _has_simultaneous_arms(log, spacing) or (
            row_type is RowType.ORDER and _has_interleaved_arms(run_row_counts, is_block)
        )

        row_validity_s = MAX_BLOCK_ROW_INTERVALS * spacing.median_s if row_type is RowType.BLOCK else step_s
        precedes_gap = spacing.intervals_s - row_validity_s >= max(MIN_GAP_BLOCKS * block_s, 1)
        last_rows = np.flatnonzero(precedes_gap | np.diff(log.is_treated))
        boundaries_s = _locate_boundaries(log.time_s, last_rows, precedes_gap[last_rows], row_validity_s)
        breakpoints_s = np.r_[log.time_s[0], boundaries_s, log.time_s[-1] + row_duration_s]
        arms = np.zeros(len(breakpoints_s) - 1)
        arms[::2] = log.is_treated[np.r_[0, last_rows + 1]] - ARM_OFFSET
        return cls(row_type, step_s, block_s, len(run_starts), has_concurrent_arms, breakpoints_s, arms)

    @property
    def switch_count(self) -> int:
        """The number of changes of arm."""
        return self.run_count - 1

    @property
    def observed_switch_count(self) -> int:
        """The number of changes of arm that are not in a gap."""
        return int(np.sum(self._gap_lengths_s == 0))

    @property
    def segment_lengths_s(self) -> np.ndarray:
        """The length of each segment."""
        return np.diff(self.breakpoints_s)[::2]

    @property
    def _gap_lengths_s(self) -> np.ndarray:
        """The time between each segment and the next, which is 0 where there is no gap."""
        return np.diff(self.breakpoints_s)[1::2]

    def compute_time_since_gap_s(self, time_s: np.ndarray) -> np.ndarray:
        """Return, for each of `time_s`, the time since the last gap or else since the start of the log."""
        segment_starts_s = self.breakpoints_s[::2]
        gap_ends_s = segment_starts_s[np.r_[True, self._gap_lengths_s > 0]]
        return time_s - gap_ends_s[np.searchsorted(gap_ends_s, time_s, "right") - 1]

    def compute_mean_arms(self, edges_s: np.ndarray) -> np.ndarray:
        """Return the mean centred arm between each of `edges_s` and the next, along the last axis."""
        integral = np.r_[0, np.cumsum(self.arms * np.diff(self.breakpoints_s))]
        return np.diff(np.interp(edges_s, self.breakpoints_s, integral)) / np.diff(edges_s)

    def compute_period_arms(self, start_s: np.ndarray, width_s: float) -> np.ndarray:
        """Return the mean centred arm in the `width_s` seconds after each of `start_s`."""
        return self.compute_mean_arms(start_s[:, None] + [0, width_s])[:, 0]


@dataclass(frozen=True)
class _RowSpacing:
    """The intervals between consecutive rows, those that are positive, and the median of the positive ones."""

    intervals_s: np.ndarray
    positive_intervals_s: np.ndarray
    median_s: float

    @classmethod
    def from_times(cls, time_s: np.ndarray) -> _RowSpacing:
        intervals_s = np.diff(time_s)
        positive_s = intervals_s[intervals_s > 0]
        median_s = float(np.quantile(positive_s, 0.5, method="lower")) if len(positive_s) else 0.0
        return cls(intervals_s, positive_s, median_s)

    def detect_grid_step_s(self) -> float:
        """Return the median interval, in whole minutes, if nearly all intervals are multiples of it, or else 0."""
        step_s = float(MINUTE_S * round(self.median_s / MINUTE_S))
        if not step_s:
            return 0.0
        nearest_multiples_s = step_s * np.maximum((self.positive_intervals_s / step_s).round(), 1)
        is_on_grid = np.abs(self.positive_intervals_s - nearest_multiples_s) < step_s / GRID_TOLERANCE_DIVISOR
        return step_s if np.mean(is_on_grid) >= MIN_ON_GRID_FRACTION else 0.0

    def has_distinct_times(self) -> bool:
        """Return whether few rows have the same time as the previous row."""
        return bool(np.mean(self.intervals_s == 0) < MAX_TIED_TIME_FRACTION)


def _classify_rows(spacing: _RowSpacing, grid_step_s: float, run_row_counts: np.ndarray) -> RowType:
    if grid_step_s and spacing.has_distinct_times():
        is_single_step = spacing.positive_intervals_s < 1.5 * grid_step_s
        if np.mean(is_single_step) > 0.5:
            return RowType.PERIOD
    if (
        spacing.median_s >= MIN_BLOCK_ROW_INTERVAL_S
        and run_row_counts.mean() < SHORT_RUN_ROWS
        and spacing.has_distinct_times()
    ):
        return RowType.BLOCK
    return RowType.ORDER


def _estimate_block_s(
    run_lengths_s: np.ndarray, run_row_counts: np.ndarray, spacing: _RowSpacing, row_type: RowType
) -> float:
    """Return a low quantile of `run_lengths_s`, weighted by rows, since a run can span several blocks."""
    block_s = spacing.median_s
    if len(run_lengths_s):
        block_s = float(
            np.quantile(run_lengths_s, BLOCK_LENGTH_QUANTILE, weights=run_row_counts, method="inverted_cdf")
        )
    if block_s > BLOCK_ROUNDING_S and row_type is not RowType.PERIOD:
        block_s = BLOCK_ROUNDING_S * round(block_s / BLOCK_ROUNDING_S)
    return block_s


def _has_simultaneous_arms(log: ExperimentLog, spacing: _RowSpacing) -> bool:
    """Return whether many rows have the same time as a row of the other arm."""
    time_index = np.r_[0, np.cumsum(spacing.intervals_s > 0)]
    treated_fraction = (np.bincount(time_index, log.is_treated) / np.bincount(time_index))[time_index]
    has_both_arms = (treated_fraction > 0) & (treated_fraction < 1)
    return bool(np.mean(has_both_arms) > 1 / CONCURRENT_ROW_DIVISOR)


def _has_interleaved_arms(run_row_counts: np.ndarray, is_block: np.ndarray) -> bool:
    """Return whether the runs in a log of orders are too short to be the blocks of a switchback."""
    if len(run_row_counts) < MIN_RUNS_FOR_CONCURRENCY:
        return False
    rows_outside_blocks = run_row_counts[~is_block].sum()
    return bool(
        rows_outside_blocks > run_row_counts.sum() / CONCURRENT_ROW_DIVISOR
        or run_row_counts.mean() < SHORT_RUN_ROWS
    )


def _locate_boundaries(
    time_s: np.ndarray, last_rows: np.ndarray, precedes_gap: np.ndarray, row_validity_s: float
) -> np.ndarray:
    """Return, for each of `last_rows` in turn, the end of its segment and the start of the next segment.

    `precedes_gap` has an entry for each of `last_rows`. A row determines the arm for `row_validity_s`.
    """
    last_row_s = time_s[last_rows]
    latest_s = time_s[last_rows + 1]
    earliest_s = np.minimum(last_row_s + row_validity_s, latest_s)
    # Place each switch at a multiple of the largest unit that has one between the two rows.
    switch_s = latest_s
    for unit_s in SWITCH_TIME_UNITS_S:
        rounded_s = latest_s // unit_s * unit_s
        switch_s = np.where((rounded_s >= earliest_s) & (rounded_s > last_row_s), rounded_s, switch_s)
    ends_s = np.where(precedes_gap, earliest_s, switch_s)
    starts_s = np.where(precedes_gap, latest_s, switch_s)
    return np.column_stack([ends_s, starts_s]).ravel()
