"""One day's orders with their derived arrays, and the protocol for sources of days."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from typing import Protocol

import numpy as np
import pandas as pd

from hexcommon.errors import InputError
from hexcommon.units import HOUR_S, MINUTE_S, SECOND_US
from simulator.geo.grid import compute_cell_ids
from simulator.geo.sphere import compute_distance_m, to_points

MAX_ORDERS_PER_DAY = 5_000_000
# A longer interval without orders is treated as missing data rather than as low demand.
DATA_GAP_S = 3 * HOUR_S
# At most one order in this many, at either end of a day, is treated as an outlier in time.
ORDERS_PER_OUTLIER = 100
# The rows of `Day.points` and `Day.cells`.
ORIGIN_ROW = 0
DEST_ROW = 1


class OrderSource(Protocol):
    """A provider of order tables, one day at a time, such as order files or a synthetic city."""

    @property
    def dates(self) -> Sequence[date]:
        """The dates that have orders."""

    def day(self, date: date) -> pd.DataFrame:
        """Return the orders requested on `date`, sorted by request time."""


@dataclass(frozen=True)
class Day:
    """The order table of one day, with cached arrays that every run of the day needs.

    Times in seconds count from midnight of `date`. A service day lasts 24 hours from `opens_s`, so they can
    exceed 24 hours. `day[column]` returns a column of `orders` as an array.
    """

    date: date
    orders: pd.DataFrame
    resolution: int = 8  # The H3 resolution of `cells`.
    timezone: str | None = None
    opens_s: float = 0.0
    previous_day: Day | None = None

    def __post_init__(self) -> None:
        if self.orders.empty:
            raise InputError(f"There are no orders on {self.date}.")
        if len(self.orders) > MAX_ORDERS_PER_DAY:
            raise InputError(
                f"{self.date} has {len(self.orders):,} orders; the limit is {MAX_ORDERS_PER_DAY:,} a day. "
                "Run one city at a time."
            )

    def __getitem__(self, column: str) -> np.ndarray:
        return self.orders[column].to_numpy()

    def to_seconds(self, times: pd.Series) -> np.ndarray:
        """Convert the timestamps `times` to seconds from this day's midnight."""
        return (times.to_numpy() - np.datetime64(self.date, "s")) / np.timedelta64(1, "s")

    @cached_property
    def request_s(self) -> np.ndarray:
        """The request time of each order."""
        return self.to_seconds(self.orders["request_time"])

    @cached_property
    def hour(self) -> np.ndarray:
        """The hour of each request. It is 24 or more after midnight."""
        return (self.request_s / HOUR_S).astype(np.intp)

    @cached_property
    def trip_m(self) -> np.ndarray:
        """The great-circle length of each trip."""
        return compute_distance_m(self["origin_lat"], self["origin_lng"], self["dest_lat"], self["dest_lng"])

    @cached_property
    def points(self) -> np.ndarray:
        """The unit vectors of the origins (ORIGIN_ROW) and destinations (DEST_ROW), with shape (2, orders, 3)."""
        return to_points(self._stack_endpoints("lat"), self._stack_endpoints("lng"))

    @property
    def origin_points(self) -> np.ndarray:
        """The unit vectors of the origins."""
        return self.points[ORIGIN_ROW]

    @cached_property
    def cells(self) -> np.ndarray:
        """The H3 ids of the origins (ORIGIN_ROW) and destinations (DEST_ROW), with shape (2, orders)."""
        lat = self._stack_endpoints("lat").ravel()
        lng = self._stack_endpoints("lng").ravel()
        return compute_cell_ids(lat, lng, self.resolution, self.points.reshape(-1, 3)).reshape(2, -1)

    @property
    def start_s(self) -> float:
        """The start of the minute of the first request."""
        return float(self.request_s[0] // MINUTE_S * MINUTE_S)

    @property
    def covered_s(self) -> tuple[float, float]:
        """The first and last request times, ignoring a few outliers that a data gap separates from the rest."""
        order_count = len(self.request_s)
        max_outlier_count = order_count // ORDERS_PER_OUTLIER
        after_gap = np.flatnonzero(np.diff(self.request_s) > DATA_GAP_S) + 1
        first_index = after_gap[after_gap <= max_outlier_count].max(initial=0)
        stop_index = after_gap[after_gap >= order_count - max_outlier_count].min(initial=order_count)
        return float(self.request_s[first_index]), float(self.request_s[stop_index - 1])

    def _stack_endpoints(self, axis: str) -> np.ndarray:
        return np.array([self[f"origin_{axis}"], self[f"dest_{axis}"]])


def to_timestamps(day: date, seconds: np.ndarray) -> np.ndarray:
    """Convert `seconds` from midnight of `day` to timestamps, and NaN to NaT. This inverts `Day.to_seconds`."""
    return np.datetime64(day, "us") + np.round(seconds * float(SECOND_US)).astype("timedelta64[us]")
