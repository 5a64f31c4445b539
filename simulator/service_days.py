"""Service days, which may run past midnight, and the detection of irregular days."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from functools import cached_property
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd

from hexcommon.units import DAY_S, HOURS_PER_DAY
from simulator.readers.orders.order_set import OrderSet

ONE_DAY = timedelta(days=1)
LAST_HOUR = HOURS_PER_DAY - 1
# The opening hour is detected from this many dates at the start of the data.
SAMPLED_DATE_COUNT = 7
# A service is closed if MIN_CLOSED_HOURS consecutive hours each have at most this fraction of the peak hour's orders.
MAX_CLOSED_FRACTION = 0.005
MIN_CLOSED_HOURS = 5
# A service runs through midnight if at least this many orders follow it within an hour.
MIN_ORDERS_AFTER_MIDNIGHT = 3
# An hour is empty if it has at most this fraction of its expected orders.
MAX_EMPTY_FRACTION = 0.02
# A sequence of empty hours with fewer expected orders than this can arise at random.
MIN_EXPECTED_ORDERS_PER_GAP = 8
# A day is partial if the expected orders of its empty hours reach both this fraction of its total and this count.
MIN_MISSING_FRACTION = 0.1
MIN_MISSING_ORDERS = 20


@dataclass(frozen=True)
class ServiceDays:
    """An `OrderSource` whose days last 24 hours from the hour `opens_h`. A day has the date on which it begins."""

    orders: OrderSet
    opens_h: int

    @classmethod
    def from_orders(cls, orders: OrderSet, opens_h: int | None) -> ServiceDays:
        """Split `orders` at the hour `opens_h`, which is detected from the orders if it is None."""
        return cls(orders, _detect_opening_hour(orders) if opens_h is None else opens_h)

    @cached_property
    def dates(self) -> list[date]:
        """The service days that have orders."""
        if not self.opens_h:
            return self.orders.dates
        candidates = sorted({*self.orders.dates, *(day - ONE_DAY for day in self.orders.dates)})
        return [day for day in candidates if self._count_hourly_orders(day).any()]

    def day(self, date: date) -> pd.DataFrame:
        """Return the orders of the service day that begins on `date`."""
        if not self.opens_h:
            return self.orders.day(date)
        table = pd.concat(
            [self.orders.day(day) for day in (date, date + ONE_DAY) if day in self.orders.dates]
        )
        start_time = pd.Timestamp(date) + pd.Timedelta(hours=self.opens_h)
        return table[table["request_time"].between(start_time, start_time + ONE_DAY, "left")].reset_index(
            drop=True
        )

    def find_irregular_days(self, dates: Sequence[date]) -> dict[date, str]:
        """Return the reason for each of `dates` that has a clock change, or is partial relative to the others."""
        reasons = {day: "the clocks change" for day in dates if self._has_clock_change(day)}
        if len(dates) < 2:
            return reasons
        hourly_counts = np.array([self._count_hourly_orders(day) for day in dates])
        median_counts = np.median(hourly_counts, axis=0)
        for day, counts in zip(dates, hourly_counts, strict=True):
            if _is_partial(counts, median_counts):
                reasons[day] = "partial"
        return dict(sorted(reasons.items()))

    def _count_hourly_orders(self, day: date) -> np.ndarray:
        counts = self.orders.count_orders_by_hour(day)[self.opens_h :]
        if not self.opens_h:
            return counts
        return np.append(counts, self.orders.count_orders_by_hour(day + ONE_DAY)[: self.opens_h])

    def _has_clock_change(self, day: date) -> bool:
        if not self.orders.timezone:
            return False
        start_time = datetime.combine(day, time(self.opens_h), ZoneInfo(self.orders.timezone))
        return (start_time + ONE_DAY).timestamp() - start_time.timestamp() != DAY_S


def _is_partial(counts: np.ndarray, median_counts: np.ndarray) -> bool:
    """Return whether a day with the hourly order `counts` lacks data for hours in which `median_counts` has orders."""
    # Scaling to the day's level keeps the empty hours of a quiet day from counting as missing data.
    level = min(counts.sum() / max(median_counts[counts > 0].sum(), 1), 1)
    expected = median_counts * level
    is_empty = counts <= MAX_EMPTY_FRACTION * expected
    gap_index = np.cumsum(~is_empty)[is_empty]
    expected_by_gap = np.bincount(gap_index, expected[is_empty])
    missing_count = expected_by_gap[expected_by_gap >= MIN_EXPECTED_ORDERS_PER_GAP].sum()
    return bool(missing_count >= max(MIN_MISSING_FRACTION * expected.sum(), MIN_MISSING_ORDERS))


def _detect_opening_hour(orders: OrderSet) -> int:
    """Return 0, unless `orders` run through midnight and either pause for hours at another time or span one day."""
    dates = orders.dates[:SAMPLED_DATE_COUNT]
    if len(dates) < 2:
        return 0
    counts = {day: orders.count_orders_by_hour(day) for day in dates}
    total_counts = np.sum(list(counts.values()), axis=0)
    is_open = total_counts > MAX_CLOSED_FRACTION * total_counts.max()
    after_midnight_count = sum(
        counts[day + ONE_DAY][0] for day in dates if counts[day][LAST_HOUR] and day + ONE_DAY in counts
    )
    if after_midnight_count < MIN_ORDERS_AFTER_MIDNIGHT or not (is_open[0] and is_open[LAST_HOUR]):
        return 0

    open_hours = np.flatnonzero(is_open)
    longest_pause = np.diff(open_hours).argmax()
    hour_before = open_hours[longest_pause]
    hour_after = open_hours[longest_pause + 1]
    if hour_after - hour_before > MIN_CLOSED_HOURS:
        return int(hour_before + hour_after + 1) // 2

    first_hour = np.flatnonzero(counts[dates[0]])[0]
    last_hour = np.flatnonzero(counts[dates[1]])[-1]
    spans_one_day = len(orders.dates) == 2 and last_hour < first_hour
    return int(first_hour) if spans_one_day else 0
