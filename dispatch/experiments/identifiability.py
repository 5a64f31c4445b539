"""Checks that a log can identify the treatment effect."""

from typing import NamedTuple

import numpy as np

from dispatch.experiments.log import ARMS, ExperimentLog
from dispatch.experiments.periods import Periods, compute_group_means
from dispatch.experiments.timeline import Timeline
from hexcommon.errors import InputError
from hexcommon.text import format_count
from hexcommon.units import DAY_S, DAYS_PER_WEEK

MIN_SWITCHES = 4
MAX_DAYS = 1100
MAX_REGIONS = 1000
# If the control's outcomes have both signs, their mean must be more than this many standard errors from 0.
MIN_CONTROL_MEAN_Z = 4
# These fractions of the arm's variance must remain after conditioning on the time of day, and of the week.
MIN_VARIANCE_WITHIN_TIME_OF_DAY = 0.08
MIN_VARIANCE_WITHIN_TIME_OF_WEEK = 0.04
MIN_SPAN_FOR_WEEKLY_CHECK_S = 11 * DAY_S

# If there are more segments than this per observed switch, the segments are only the opening hours.
MAX_SEGMENTS_PER_SWITCH = 4
# The arms alternate if segments of about the median length cover this fraction of the time. With random blocks,
# half of the segments are one block long, and they cover only a quarter of the time.
MIN_ALTERNATING_TIME_FRACTION = 0.65
SEGMENT_TOLERANCE_DIVISOR = 5  # A length is about the median if it is within the median divided by this.
SEGMENT_LENGTH_MARGIN = 1.1

RANDOMISATION_ADVICE = "Draw each block's arm at random, as `dispatch experiment plan` does."


class NotIdentifiableError(InputError):
    """The log is valid, but it cannot identify the effect for the given `reason`."""

    def __init__(self, reason: str) -> None:
        super().__init__(f"This log cannot identify the effect: {reason}")


class LagLimits(NamedTuple):
    """The median and maximum segment lengths of an alternating schedule, with a margin.

    Under alternation the current arm determines all earlier arms, so no lag longer than a segment is
    identifiable. Both limits are infinite if the arms do not alternate.
    """

    median_s: float = np.inf
    max_s: float = np.inf


def check_log(log: ExperimentLog) -> None:
    """Raise InputError if `log` is too large, or if its arms or outcomes allow no relative effect."""
    day_count = log.day_count
    if day_count > MAX_DAYS:
        raise InputError(f"The log has {day_count:,} days, and the limit is {MAX_DAYS:,}.")
    region_count = log.region.max() + 1
    if region_count > MAX_REGIONS:
        raise InputError(f"The log has {region_count:,} regions, and the limit is {MAX_REGIONS:,}.")
    if log.is_treated.all() or not log.is_treated.any():
        raise NotIdentifiableError(f"every row is {ARMS[int(log.is_treated[0])]}.")
    if np.ptp(log.outcome) == 0:
        raise NotIdentifiableError(f"every outcome is {log.outcome[0]:g}.")
    control = log.outcome[~log.is_treated]
    has_both_signs = control.min() < 0 < control.max()
    threshold = MIN_CONTROL_MEAN_Z * control.std() / np.sqrt(len(control)) if has_both_signs else 0
    if abs(control.mean()) <= threshold:
        raise NotIdentifiableError(
            f"the control's mean outcome, {control.mean():.3g}, is indistinguishable from 0, so a relative effect "
            "is undefined. Give the outcome itself, and not a change or a score."
        )


def check_timelines(timelines: list[Timeline]) -> None:
    """Raise NotIdentifiableError unless `timelines` are those of a switchback with enough switches."""
    if sum(timeline.has_concurrent_arms for timeline in timelines) > len(timelines) / 2:
        raise NotIdentifiableError(
            "both arms run at the same time. If regions have their own schedules, name their column: "
            "--column region=NAME. If the times are of drop-offs, give those of the requests. If orders or drivers "
            "were split, the arms competed for the same drivers, and their difference is not the effect."
        )
    switch_count = max(timeline.switch_count for timeline in timelines)
    if not switch_count:
        raise NotIdentifiableError("each region keeps one arm, so the arms are confounded with the region.")
    if switch_count < MIN_SWITCHES:
        raise NotIdentifiableError(
            f"the arm changes {format_count(switch_count, 'time')}, so the effect is confounded with a trend or "
            f"a few unusual days. At least {MIN_SWITCHES} switches are required."
        )


def check_periods(regions: list[Periods]) -> None:
    """Raise NotIdentifiableError if the arms in `regions` are confounded with the time of day or of the week."""
    first_s = min(periods.clock_s[0] for periods in regions)
    last_s = max(periods.clock_s[-1] for periods in regions)
    span_s = last_s - first_s
    if span_s < DAY_S:
        raise NotIdentifiableError(
            "it covers one day, so the arms are confounded with the time of day. Run it for a week or more."
        )
    daily_slots = [periods.time_slot for periods in regions]
    if _compute_within_group_fraction(regions, daily_slots) < MIN_VARIANCE_WITHIN_TIME_OF_DAY:
        raise NotIdentifiableError(
            "each time of day has the same arm on nearly every day, so the arms are confounded with the hour. "
            f"{RANDOMISATION_ADVICE}"
        )
    if span_s < MIN_SPAN_FOR_WEEKLY_CHECK_S:
        return
    weekly_slots = [periods.time_slot * DAYS_PER_WEEK + periods.day % DAYS_PER_WEEK for periods in regions]
    if _compute_within_group_fraction(regions, weekly_slots) < MIN_VARIANCE_WITHIN_TIME_OF_WEEK:
        raise NotIdentifiableError(
            "the schedule repeats every week, so the arms are confounded with the day of the week. "
            f"{RANDOMISATION_ADVICE}"
        )


def find_lag_limits(timelines: list[Timeline]) -> LagLimits:
    """Detect whether the arms of `timelines` alternate, and return the resulting limits on identifiable lags."""
    lengths_s = np.concatenate([timeline.segment_lengths_s for timeline in timelines])
    observed_switch_count = sum(timeline.observed_switch_count for timeline in timelines)
    if len(lengths_s) > MAX_SEGMENTS_PER_SWITCH * observed_switch_count:
        return LagLimits()
    median_s = float(np.median(lengths_s))
    is_near_median = np.abs(lengths_s - median_s) < median_s / SEGMENT_TOLERANCE_DIVISOR
    if np.average(is_near_median, weights=lengths_s + 1) < MIN_ALTERNATING_TIME_FRACTION:
        return LagLimits()
    return LagLimits(SEGMENT_LENGTH_MARGIN * median_s, SEGMENT_LENGTH_MARGIN * float(lengths_s.max()))


def _compute_within_group_fraction(regions: list[Periods], groups: list[np.ndarray]) -> float:
    """Return the fraction of the scheduled arm's variance that is within `groups`, pooled over `regions`."""
    within_squares = 0.0
    total_squares = 0.0
    for periods, group in zip(regions, groups, strict=True):
        arm = periods.scheduled_arm
        weight = periods.row_count
        within_squares += weight @ (arm - compute_group_means(arm, group, weight)) ** 2
        total_squares += weight @ (arm - np.average(arm, weights=weight)) ** 2
    return within_squares / total_squares if total_squares else 0.0
