"""Selection of the days to simulate, and the random partition of one day into several."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, timedelta

import numpy as np
import pandas as pd

from dispatch.scenario.schema import Scenario
from hexcommon.errors import InputError
from hexcommon.units import HOUR_S
from simulator.day import Day, OrderSource
from simulator.random_streams import StreamId, compute_keys, draw_uniform
from simulator.readers import OrderSet
from simulator.service_days import SAMPLED_DATE_COUNT, ServiceDays
from simulator.synthetic.generator import SyntheticCity

# The number of days from which a city is built outside a study.
REFERENCE_DAY_COUNT = 3
# The `date.weekday()` values that each keyword of the `days` setting selects.
_WEEKDAYS_BY_KEYWORD = {"all": range(7), "weekdays": range(5), "weekends": range(5, 7)}


def parse_date(text: str | date) -> date:
    """Parse `text` as YYYY-MM-DD. A timestamp at midnight is accepted too."""
    try:
        return date.fromisoformat(str(text).strip().removesuffix(" 00:00:00"))
    except ValueError:
        keywords = ", ".join(_WEEKDAYS_BY_KEYWORD)
        raise InputError(
            f"'{text}' is not a date. Write YYYY-MM-DD; --days also takes FIRST..LAST, {keywords}."
        ) from None


def select_dates(dates: Sequence[date], selectors: Sequence[str]) -> list[date]:
    """Return the `dates` that match `selectors`, which are keywords, dates or ranges `FIRST..LAST`.

    A date must match one of the keywords, if there are any, and one of the dates or ranges, if there are any.
    """
    weekdays: set[int] = set()
    date_ranges = []
    for selector in selectors:
        if selector.lower() in _WEEKDAYS_BY_KEYWORD:
            weekdays.update(_WEEKDAYS_BY_KEYWORD[selector.lower()])
        else:
            date_ranges.append([parse_date(endpoint) for endpoint in selector.split("..")])

    available_range = f"The orders run from {dates[0]} to {dates[-1]}."
    for endpoints in date_ranges:
        if not any(_is_in_range(day, endpoints) for day in dates):
            raise InputError(f"There are no orders on {' to '.join(map(str, endpoints))}. {available_range}")

    selected = list(dates)
    if weekdays:
        selected = [day for day in selected if day.weekday() in weekdays]
    if date_ranges:
        selected = [day for day in selected if any(_is_in_range(day, endpoints) for endpoints in date_ranges)]
    if not selected:
        raise InputError(f"No day with orders matches --days {','.join(selectors)}. {available_range}")
    return selected


def _is_in_range(day: date, endpoints: list[date]) -> bool:
    return endpoints[0] <= day <= endpoints[-1]


@dataclass(frozen=True)
class InMemoryDays:
    """An `OrderSource` that holds one order table per date in memory."""

    tables: dict[date, pd.DataFrame]

    @property
    def dates(self) -> list[date]:
        return list(self.tables)

    def day(self, date: date) -> pd.DataFrame:
        return self.tables[date]


def partition_day(orders: pd.DataFrame, day: date, part_count: int, seed: int) -> InMemoryDays:
    """Partition `orders` at random into `part_count` days of equal size, with consecutive dates from `day`."""
    if len(orders) < part_count:
        raise InputError(f"{day} has {len(orders)} orders, too few for --split-day {part_count}.")
    permutation = np.argsort(
        draw_uniform(compute_keys(orders["order_id"], seed, day), StreamId.DAY_PARTITION)
    )
    part_indices = np.empty(len(orders), np.intp)
    part_indices[permutation] = np.arange(len(orders)) % part_count

    tables = {}
    for part_index in range(part_count):
        offset = timedelta(days=part_index)
        table = orders[part_indices == part_index].reset_index(drop=True)
        shifted_times = table.select_dtypes("datetime") + offset
        tables[day + offset] = table.assign(**shifted_times)
    return InMemoryDays(tables)


class DaySelection:
    """The days that `scenario` selects from `order_set`, or from the synthetic city if `order_set` is None.

    Attributes
    ----------
    dates : list of date
        The selected dates in order. With `split_day`, the dates of the parts.
    excluded : dict of date to str
        The reason for each date that `exclude_irregular_days` has removed from `dates`.
    timezone : str or None
        The time zone of the orders, if it is known.
    """

    def __init__(self, scenario: Scenario, order_set: OrderSet | None) -> None:
        self._scenario = scenario
        self._service_days: ServiceDays | None = None
        self._unpartitioned_source: OrderSource
        self.timezone: str | None
        if order_set is None:
            if scenario.day_starts_h:
                raise InputError(
                    f"day_starts_h = {scenario.day_starts_h} needs order files. "
                    "The synthetic city's days begin at midnight."
                )
            self._unpartitioned_source = SyntheticCity(scenario.city, scenario.seed)
            self.timezone = SyntheticCity(scenario.city).timezone
        else:
            self._service_days = ServiceDays.from_orders(order_set, scenario.day_starts_h)
            self._unpartitioned_source = self._service_days
            self.timezone = order_set.timezone

        self.excluded: dict[date, str] = {}
        self.dates = select_dates(self._unpartitioned_source.dates, scenario.days)
        self._partition: InMemoryDays | None = None
        if scenario.split_day:
            if len(self.dates) > 1:
                raise InputError(
                    f"--split-day partitions one day, got {len(self.dates)}. Select one with --days DATE."
                )
            orders = self._unpartitioned_source.day(self.dates[0])
            self._partition = partition_day(orders, self.dates[0], scenario.split_day, scenario.seed)
            self.dates = self._partition.dates

    @property
    def has_order_files(self) -> bool:
        """Whether the orders come from the user's files or DataFrames, and not from the synthetic city."""
        return self._service_days is not None

    @property
    def is_generated(self) -> bool:
        """Whether each seed generates its own orders."""
        return not self.has_order_files and self._partition is None

    @property
    def day_start_h(self) -> int:
        """The hour at which each day begins."""
        return self._service_days.opens_h if self._service_days else 0

    @property
    def day_start_s(self) -> float:
        """The time at which each day begins, in seconds after midnight."""
        return self.day_start_h * HOUR_S

    @property
    def available_dates(self) -> list[date]:
        """Every date that has orders, selected or not. With `split_day`, the dates of the parts."""
        return self.dates if self._partition else list(self._unpartitioned_source.dates)

    def get_order_source(self, seed: int) -> OrderSource:
        """Return the source of the orders for `seed`."""
        if self.is_generated:
            return SyntheticCity(self._scenario.city, seed)
        return self._partition or self._unpartitioned_source

    def load_day(self, day: date, seed: int) -> Day:
        """Read or generate the orders of `day`."""
        return self._make_day(day, self.get_order_source(seed).day(day))

    def load_grid_reference_day(self) -> Day:
        """Return the day with most orders among the first three, regardless of the selected dates and the seed."""
        source = self._service_days or SyntheticCity(self._scenario.city)
        candidates = (self._make_day(day, source.day(day)) for day in source.dates[:REFERENCE_DAY_COUNT])
        return max(candidates, key=lambda candidate: len(candidate.orders))

    def resolve_date(self, day: str | date) -> date:
        """Parse `day`, and raise InputError unless it is one of `dates`."""
        return select_dates(self.dates, [str(parse_date(day))])[0]

    def find_first_complete_date(self) -> date:
        """Return the first of `dates` that is not a partial day, or the first of all if there is none."""
        reasons = self._find_irregular_dates(self.dates[:SAMPLED_DATE_COUNT])
        return next((day for day in self.dates if reasons.get(day) != "partial"), self.dates[0])

    def list_earlier_dates(self, day: date, max_count: int) -> list[date]:
        """Return the last `max_count` of `dates` before `day`.

        The synthetic city can generate any date, so its list extends back from the first date in steps of a week.
        """
        dates = self.dates
        if self.is_generated:
            dates = [dates[0] - timedelta(weeks=weeks) for weeks in range(max_count, 0, -1)] + dates
        return [other for other in dates if other < day][-max_count:]

    def exclude_irregular_days(self) -> None:
        """Move partial days and days with a clock change from `dates` to `excluded`, so that days are comparable."""
        if not self.excluded:
            self.excluded = self._find_irregular_dates(self.dates)
            self.dates = [day for day in self.dates if day not in self.excluded]

    def filter_regular_dates(self, dates: list[date]) -> list[date]:
        """Return the regular days among `dates`, or all of `dates` if none is regular.

        The days are compared only with each other, so that later days cannot affect the result.
        """
        reasons = self._find_irregular_dates(dates)
        return [day for day in dates if day not in reasons] or dates

    def _find_irregular_dates(self, dates: list[date]) -> dict[date, str]:
        if self._service_days and not self._partition and self._scenario.irregular_days == "skip":
            return self._service_days.find_irregular_days(dates)
        return {}

    def _make_day(self, day: date, orders: pd.DataFrame) -> Day:
        return Day(day, orders, self._scenario.rules.resolution, self.timezone, self.day_start_s)
