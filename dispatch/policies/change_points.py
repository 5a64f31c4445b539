"""Detection of the days on which a city's value function changed, and of the districts in which it did.

A separate value function is fitted to each day, over districts and parts of the day, and the series is tested for
a level shift. All days must have been simulated under one policy, because a change of policy also changes values.
"""

from calendar import SATURDAY
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from typing import Any

import h3.api.basic_int as h3
import numpy as np
import pandas as pd

from dispatch.policies.district_values import compute_district_log_values
from learning import Transitions
from learning.cells import compute_parents, get_resolution
from stationarity.hypothesis_tests.periods import PeriodTestResult, run_period_test

DEFAULT_ALPHA = 0.02
# After a city-wide change, a district's earlier days stay valid only if its own shift is not significant at this
# level. The level is high because one district's test has little power, and because keeping outdated days costs
# more than dropping valid ones.
DISTRICT_ALPHA = 0.5
# With fewer days than this per weekday, days are stratified only into working days and weekends.
MIN_DAYS_PER_WEEKDAY = 3
MIN_WINDOW_DAYS = 4

_DIRECTION_COUNT = 3  # -1, 0 and 1


@dataclass(frozen=True)
class Changes:
    """The result of `find_changes`: when the city's values last changed, and in which districts.

    Attributes
    ----------
    dates : list of datetime.date
        The days that were tested, in order.
    start : int
        The index in `dates` of the first day of the latest stationary segment. It is 0 if no change was found.
    windows : pandas.DataFrame
        One row per tested window, each of which ends on the last day. The columns are its length `days`, its first
        day `since`, the `p_value` of no change within it, `latest` (whether it begins at `start`), and the
        significance level `alpha`.
    districts : pandas.DataFrame
        One row per district, with its H3 `cell`, its index `district`, and its latest change: the first day after
        it, `since`, and its `direction`, which is 1 if values rose and -1 if they fell. Without a change, these
        are NaT and 0. Districts with the same `since` and `direction` have the same `cluster`.
    first_valid_day : numpy.ndarray
        For each district, the index in `dates` of the first day since which it shows no evidence of a change.
    notes : tuple of str
        Messages about the inputs and the simulated fleet.
    """

    dates: list[date]
    start: int
    windows: pd.DataFrame
    districts: pd.DataFrame
    first_valid_day: np.ndarray
    notes: tuple[str, ...] = ()

    @property
    def since(self) -> date | None:
        """The first day after the latest change, or None if no change was found."""
        return self.dates[self.start] if self.start else None

    def to_dict(self) -> dict[str, Any]:
        """Return the object that `--json` prints.

        Returns
        -------
        dict
            `changed`, `start`, `since` and `notes`; `windows` as a list of records; and `clusters`, with the
            `since`, `direction` and `cells` of each.
        """
        districts_by_cluster = self.districts.groupby(["cluster", "since", "direction"], dropna=False)
        clusters = [
            {
                "since": None if pd.isna(since) else since.date(),
                "direction": direction,
                "cells": districts["cell"].tolist(),
            }
            for (_, since, direction), districts in districts_by_cluster
        ]
        windows = self.windows.assign(since=self.windows["since"].dt.date).to_dict("records")
        return {
            "changed": bool(self.start),
            "start": self.start,
            "since": self.since,
            "windows": windows,
            "clusters": clusters,
            "notes": self.notes,
        }

    def applies(self, day: int, cells: np.ndarray) -> np.ndarray:
        """Return which of `cells` are in districts that show no evidence of a change since `day`.

        Parameters
        ----------
        day : int
            An index into `dates`.
        cells : numpy.ndarray
            H3 ids, as unsigned integers.

        Returns
        -------
        numpy.ndarray
            One boolean per cell. All are True if `day` is in the latest stationary segment.
        """
        district_cells = np.array([h3.str_to_int(name) for name in self.districts["cell"]], np.uint64)
        unchanged_districts = district_cells[self.first_valid_day <= day]
        is_unchanged = np.isin(compute_parents(cells, get_resolution(district_cells)), unchanged_districts)
        return is_unchanged | (day >= self.start)


def detect_changes(
    days: Sequence[Transitions], alpha: float = DEFAULT_ALPHA, seed: int = 0, test_all_windows: bool = True
) -> Changes:
    """Test all `days` for a change, and repeat on the days after each change until the test does not reject.

    Later tests run only if the first rejects, so `alpha` is the probability of any type I error. `seed` seeds the
    permutations. With `test_all_windows`, the result also has a p-value for every window of MIN_WINDOW_DAYS or more.
    """
    dates = [date.fromordinal(day.record.ordinal) for day in days]
    weekdays = np.array([day.weekday() for day in dates])
    district_cells, log_values = compute_district_log_values(days)
    district_count = len(district_cells)
    features = _build_features(log_values)

    first_valid_day = np.zeros(district_count, int)
    change_day = np.zeros(district_count, int)
    direction = np.zeros(district_count, int)
    start = 0
    p_value_by_first_day = {}
    while True:
        result = _test_window(features[start:], weekdays[start:], seed)
        p_value_by_first_day[start] = result.p_value
        if result.p_value > alpha:
            break
        start += result.change
        possible_shifts = result.get_shift_signs(max(DISTRICT_ALPHA, alpha))[:district_count]
        first_valid_day[possible_shifts != 0] = start
        significant_shifts = result.get_shift_signs(alpha)[:district_count]
        has_shifted = significant_shifts != 0
        change_day[has_shifted] = start
        direction[has_shifted] = significant_shifts[has_shifted]

    if test_all_windows:
        for first_day in range(len(days) - MIN_WINDOW_DAYS + 1):
            if first_day not in p_value_by_first_day:
                result = _test_window(features[first_day:], weekdays[first_day:], seed)
                p_value_by_first_day[first_day] = result.p_value

    timestamps = pd.to_datetime(dates)
    windows = _build_window_table(timestamps, p_value_by_first_day, start, alpha)
    districts = _build_district_table(timestamps, district_cells, change_day, direction)
    return Changes(dates, start, windows, districts, first_valid_day)


def _build_features(log_values: np.ndarray) -> np.ndarray:
    """Return one row of test features per day. The first columns are the districts' mean log values."""
    city_level = log_values.mean(axis=(1, 2))[:, None]
    by_district = log_values.mean(axis=1)
    by_day_part = log_values.mean(axis=2)
    # A day's random shock moves all of its values equally, so the last two groups have the city's level removed.
    return np.column_stack([by_district, city_level, by_district - city_level, by_day_part - city_level])


def _test_window(features: np.ndarray, weekdays: np.ndarray, seed: int) -> PeriodTestResult:
    """Test `features` for a level shift, stratified by weekday if there are enough days, and otherwise by weekend."""
    has_enough_days = len(weekdays) >= MIN_DAYS_PER_WEEKDAY * len(set(weekdays))
    strata = weekdays if has_enough_days else weekdays >= SATURDAY
    return run_period_test(features, strata, seed)


def _build_window_table(
    timestamps: pd.DatetimeIndex, p_value_by_first_day: dict[int, float], start: int, alpha: float
) -> pd.DataFrame:
    """Return `Changes.windows`, with the shortest window first."""
    first_days = sorted(p_value_by_first_day, reverse=True)
    return pd.DataFrame(
        {
            "days": [len(timestamps) - first_day for first_day in first_days],
            "since": timestamps[first_days],
            "p_value": [p_value_by_first_day[first_day] for first_day in first_days],
            "latest": [first_day == start for first_day in first_days],
            "alpha": alpha,
        }
    )


def _build_district_table(
    timestamps: pd.DatetimeIndex, district_cells: np.ndarray, change_day: np.ndarray, direction: np.ndarray
) -> pd.DataFrame:
    """Return `Changes.districts`. A `change_day` of 0 means that the district has not changed."""
    _, cluster = np.unique(_DIRECTION_COUNT * change_day + direction, return_inverse=True)
    return pd.DataFrame(
        {
            "cell": [h3.int_to_str(cell) for cell in district_cells.tolist()],
            "district": np.arange(len(district_cells)),
            "cluster": cluster,
            "since": timestamps[change_day].where(change_day > 0),
            "direction": direction,
        }
    )
