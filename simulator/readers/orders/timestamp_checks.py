"""Checks on the distribution of request times: rounding, missing AM and PM, and local times labelled as UTC."""

import math
from collections import Counter

import numpy as np

from hexcommon.errors import InputError
from hexcommon.units import DAY_S, HOUR_S, HOURS_PER_DAY, MINUTE_S, SECOND_US

DAY_US = DAY_S * SECOND_US
HOUR_US = HOUR_S * SECOND_US
MIN_ROUNDING_STEP_S = 5 * MINUTE_S
# The probability that this many exact times are all multiples of a rounding step is below one in a million.
_MIN_ROWS_TO_INFER_ROUNDING = 10
_GCD_SAMPLE_ROWS = 100

_MIN_ROWS_TO_INFER_12_HOUR_CLOCK = 20
_NOON = 12
_AFTER_NOON_HOURS = slice(_NOON + 1, None)
_EARLY_MORNING_HOURS = slice(1, 4)
_LATE_MORNING_HOURS = slice(9, None)

# A night service has orders on both sides of midnight, and in at most this many hours of the day.
_MAX_NIGHT_SERVICE_HOURS = 19

# A city's demand is lowest in a window of _QUIET_WINDOW_H that starts at one of _QUIET_WINDOW_START_HOURS.
_QUIET_WINDOW_H = 3
_QUIET_WINDOW_START_HOURS = slice(2, 6)
# The check of that window needs orders in this many hours of the day, over at least this time span.
_MIN_ACTIVE_HOURS = 16
_MIN_SPAN_H = 22
# The check fails if the night's demand exceeds the minimum by this factor, and by this many standard deviations.
_MAX_NIGHT_DEMAND_RATIO = 2
_MAX_NIGHT_DEMAND_Z_SCORE = 3


class TimestampProfile:
    """The histogram and the resolution of one table's request times.

    Attributes
    ----------
    row_count_by_hour : collections.Counter
        The number of rows in each hour since 1970.
    """

    def __init__(self) -> None:
        self.row_count_by_hour: Counter[int] = Counter()
        # The greatest common divisor of one day and all times. It is not refined below MIN_ROUNDING_STEP_S.
        self._resolution_us = DAY_US

    def add_times(self, time_us: np.ndarray) -> None:
        """Add a batch of request times, `time_us`, in microseconds since 1970."""
        self.row_count_by_hour.update(count_integers(time_us // HOUR_US))
        # For almost every file, the first few times show that it is not rounded.
        for times in (time_us[:_GCD_SAMPLE_ROWS], time_us):
            if self._resolution_us >= MIN_ROUNDING_STEP_S * SECOND_US:
                self._resolution_us = math.gcd(self._resolution_us, int(np.gcd.reduce(times)))

    @property
    def row_count_by_day(self) -> Counter[int]:
        """The number of rows on each day since 1970."""
        counts: Counter[int] = Counter()
        for hour, row_count in self.row_count_by_hour.items():
            counts[hour // HOURS_PER_DAY] += row_count
        return counts

    @property
    def is_night_service(self) -> bool:
        """Whether the orders continue across midnight, and pause for several hours of the day."""
        hours_of_day = {hour % HOURS_PER_DAY for hour in self.row_count_by_hour}
        return {HOURS_PER_DAY - 1, 0} <= hours_of_day and len(hours_of_day) <= _MAX_NIGHT_SERVICE_HOURS

    def infer_rounding_step_s(self, published_step_s: int = 0) -> int:
        """Return the step to which the times are rounded, or 0 if they are exact.

        The step divides the dataset's `published_step_s`, which needs no minimum number of rows, or else an hour.
        """
        if not published_step_s and self.row_count_by_hour.total() < _MIN_ROWS_TO_INFER_ROUNDING:
            return 0
        max_step_us = (published_step_s or HOUR_S) * SECOND_US
        step_s = math.gcd(self._resolution_us, max_step_us) // SECOND_US
        return step_s if step_s >= MIN_ROUNDING_STEP_S else 0

    def is_midnight_only(self, is_native: bool) -> bool:
        """Return whether the times are evidently dates. A table that `is_native` may have one burst at midnight."""
        if self._resolution_us != DAY_US or self.row_count_by_hour.total() < _MIN_ROWS_TO_INFER_ROUNDING:
            return False
        return len(self.row_count_by_hour) > 1 or not is_native

    def check_24_hour_clock(self, table_name: str) -> None:
        """Raise InputError if the hours of `table_name` range from 1 to 12 only, as on a 12-hour clock.

        A table of morning orders passes, because it either includes hour 0 or has no early-morning hours.
        """
        counts = _count_by_hour_of_day(self.row_count_by_hour)
        if counts[0] or counts[_AFTER_NOON_HOURS].any() or counts.sum() < _MIN_ROWS_TO_INFER_12_HOUR_CLOCK:
            return
        spans_morning = counts[_EARLY_MORNING_HOURS].any() and counts[_LATE_MORNING_HOURS].any()
        if spans_morning and (counts[_NOON] or len(self.row_count_by_day) > 1):
            raise InputError(
                f"{table_name} has only the hours 1 to 12, so AM and PM seem to be missing. Export the times on a "
                "24-hour clock, or join a column that has AM and PM with --column request_time=TIME+HALF. "
                "If the times are correct, pass --clock local."
            )


def check_quiet_hours(row_count_by_hour: Counter[int], clock_shift_h: float, timezone: str | None) -> None:
    """Raise InputError if the daily minimum of demand is not at night, after conversion to `timezone`.

    `row_count_by_hour` counts the converted times, which differ from the written ones by `clock_shift_h`.
    """
    counts = _count_by_hour_of_day(row_count_by_hour)
    if (
        np.count_nonzero(counts) < _MIN_ACTIVE_HOURS
        or max(row_count_by_hour) - min(row_count_by_hour) < _MIN_SPAN_H
    ):
        return
    window_counts = np.sum([np.roll(counts, -offset) for offset in range(_QUIET_WINDOW_H)], axis=0)
    night_count = window_counts[_QUIET_WINDOW_START_HOURS].min()
    min_count = window_counts.min()
    # The variance of the difference of two Poisson counts is their sum.
    is_significant = night_count - min_count > _MAX_NIGHT_DEMAND_Z_SCORE * math.sqrt(night_count + min_count)
    if is_significant and night_count > _MAX_NIGHT_DEMAND_RATIO * min_count:
        start_hour = int(window_counts.argmin())
        raise InputError(
            f"The times may be local, although they are labelled UTC or stored as Unix time. Converted to "
            f"{timezone}, the quietest hours are {_format_window(start_hour)}; as written, they are "
            f"{_format_window(start_hour - round(clock_shift_h))}. Pass --clock local to keep the times as "
            "written, or --clock utc to convert them."
        )


def count_integers(values: np.ndarray) -> dict[int, int]:
    """Return the number of occurrences of each integer in `values`, whose range must be small."""
    if not len(values):
        return {}
    min_value = int(values.min())
    counts = np.bincount(values - min_value)
    return {min_value + int(offset): int(counts[offset]) for offset in np.flatnonzero(counts)}


def _format_window(start_hour: int) -> str:
    return f"{start_hour % HOURS_PER_DAY:02}:00 to {(start_hour + _QUIET_WINDOW_H) % HOURS_PER_DAY:02}:00"


def _count_by_hour_of_day(row_count_by_hour: Counter[int]) -> np.ndarray:
    hours_of_day = np.array(list(row_count_by_hour), int) % HOURS_PER_DAY
    return np.bincount(hours_of_day, weights=list(row_count_by_hour.values()), minlength=HOURS_PER_DAY)
