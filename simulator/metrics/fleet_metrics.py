"""Metrics of a fleet that use only its trips, so that real and simulated logs are measured in the same way.

A gap runs from a drop-off to the same driver's next pickup. The two trips are linked if the gap is at most
MAX_TRIP_GAP_S, and an inferred shift is a sequence of linked trips.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from hexcommon.units import HOUR_S, HOURS_PER_DAY
from simulator.geo.sphere import compute_distance_m, to_lat_lng
from simulator.readers.layouts.statuses import CANCELLED, UNANSWERED
from simulator.trip_log import MAX_TRIP_GAP_S, TripLog

# An order that is matched later than this had to wait for a free driver.
LATE_ANSWER_S = 30
SHORT_GAP_S = 480
LONG_GAP_S = 900
# The bands of distance from the centre.
BAND_EDGES_M = (2000, 4000, 8000)
BAND_NAMES = ("0-2 km", "2-4 km", "4-8 km", "over 8 km")
# Each metric aggregates the column of the same name, ignoring missing values.
ORDER_AGGREGATIONS = {
    "answered": "mean",
    "cancelled": "mean",
    "answer_s": "mean",
    "pickup_s": "median",
    "boarding_s": "mean",
}
DROPOFF_AGGREGATIONS = {
    "gap_s": "median",
    "next_pickup_m": "median",
    "linked": "mean",
    "far_linked": "mean",
    "inward": "mean",
}


@dataclass(frozen=True)
class FleetMetrics:
    """The observations from which the metrics of one or more days are aggregated."""

    orders: pd.DataFrame  # One row per order, with the `hour` and `band` of its request.
    dropoffs: pd.DataFrame  # One row per drop-off, except in each day's last hour, whose gaps are censored.
    # By hour of the day: the `trips` started, the `shift_hours` and the `occupied_hours`.
    hours: pd.DataFrame

    @classmethod
    def from_trip_log(cls, log: TripLog, centre: tuple[float, float]) -> FleetMetrics:
        """Measure `log`, with distances from the latitude and longitude `centre`."""
        return cls(_measure_orders(log, centre), _measure_dropoffs(log, centre), _measure_hours(log))

    @classmethod
    def from_days(cls, days: Iterable[FleetMetrics]) -> FleetMetrics:
        """Pool the observations of `days`."""
        orders, dropoffs, hours = zip(*((day.orders, day.dropoffs, day.hours) for day in days), strict=True)
        return cls(pd.concat(orders), pd.concat(dropoffs), sum(hours[1:], hours[0]))

    @property
    def overall(self) -> pd.Series:
        """Every metric, over all observations."""
        rates = _compute_rates(self.hours.sum())
        return pd.concat(
            [self.orders.agg(ORDER_AGGREGATIONS), rates, self.dropoffs.agg(DROPOFF_AGGREGATIONS)]
        )

    def aggregate_by(self, key: str) -> pd.DataFrame:
        """Return the metrics and the counts of `orders` and `dropoffs` by `key`, which is "hour" or "band"."""
        orders = self.orders.groupby(key)
        dropoffs = self.dropoffs.groupby(key)
        parts = [
            orders.size().rename("orders"),
            orders.agg(ORDER_AGGREGATIONS),
            dropoffs.size().rename("dropoffs"),
            dropoffs.agg(DROPOFF_AGGREGATIONS).drop(columns="far_linked"),
        ]
        table = pd.concat(parts, axis=1).sort_index().fillna({"orders": 0, "dropoffs": 0})
        return table.join(_compute_rates(self.hours)) if key == "hour" else table

    def get_observations(self, metric: str, band: int | None = None) -> np.ndarray:
        """Return the values that `metric` aggregates, in all bands or in the one with the index `band`."""
        rows = self.orders if metric in self.orders else self.dropoffs
        if band is not None:
            rows = rows[rows["band"] == band]
        return rows[metric].dropna().to_numpy(float)


def compute_demand_centre(log: TripLog) -> tuple[float, float]:
    """Return the latitude and longitude of the median origin in `log`."""
    lat, lng = to_lat_lng(np.median(log.day.origin_points, axis=0))
    return float(lat), float(lng)


def _measure_orders(log: TripLog, centre: tuple[float, float]) -> pd.DataFrame:
    rows = log.orders
    is_answered = rows["status"] != UNANSWERED
    answer_s = rows["match_s"] - rows["request_s"]
    pickup_s = rows["arrival_s"].fillna(rows["pickup_s"]) - rows["match_s"].fillna(rows["request_s"])
    # In a log of street-hail cabs, the request time is the pickup time.
    has_pickup_times = (pickup_s > 0).any()
    return pd.DataFrame(
        {
            "hour": log.day.hour % HOURS_PER_DAY,
            "band": np.digitize(
                compute_distance_m(rows["origin_lat"], rows["origin_lng"], *centre), BAND_EDGES_M
            ),
            "answered": is_answered,
            "cancelled": (rows["status"] == CANCELLED).where(is_answered).astype(float),
            "answer_s": answer_s,
            "late_answer_s": answer_s.where(answer_s > LATE_ANSWER_S),
            "pickup_s": pickup_s if has_pickup_times else np.nan,
            "boarding_s": rows["pickup_s"] - rows["arrival_s"],
        }
    )


def _measure_dropoffs(log: TripLog, centre: tuple[float, float]) -> pd.DataFrame:
    _, last_request_s = log.day.covered_s
    trips = log.trips[log.trips["dropoff_s"] <= last_request_s - MAX_TRIP_GAP_S]
    is_linked = trips["linked"]
    from_centre_m = compute_distance_m(trips["dest_lat"], trips["dest_lng"], *centre)
    next_from_centre_m = compute_distance_m(trips["next_lat"], trips["next_lng"], *centre)
    next_pickup_m = compute_distance_m(
        trips["dest_lat"], trips["dest_lng"], trips["next_lat"], trips["next_lng"]
    )
    return pd.DataFrame(
        {
            "hour": _compute_hour_of_day(trips["dropoff_s"]),
            "band": np.digitize(from_centre_m, BAND_EDGES_M),
            "gap_s": trips["gap_s"].where(is_linked),
            "next_pickup_m": np.where(is_linked, next_pickup_m, np.nan),
            # The distance after a short gap reflects the dwell time, and after a long gap the choice of destinations.
            "after_short_m": np.where(trips["gap_s"] <= SHORT_GAP_S, next_pickup_m, np.nan),
            "after_long_m": np.where(is_linked & (trips["gap_s"] > LONG_GAP_S), next_pickup_m, np.nan),
            "linked": is_linked,
            "far_linked": np.where(from_centre_m >= BAND_EDGES_M[-1], is_linked, np.nan),
            "inward": np.where(is_linked, next_from_centre_m < from_centre_m, np.nan),
        }
    )


def _measure_hours(log: TripLog) -> pd.DataFrame:
    trips = log.trips
    shifts = trips.groupby("shift_index").agg(start_s=("aboard_s", "min"), end_s=("dropoff_s", "max"))
    columns = {
        "trips": np.bincount(_compute_hour_of_day(trips["aboard_s"]), minlength=HOURS_PER_DAY),
        "shift_hours": _sum_intervals_by_hour(shifts["start_s"].to_numpy(), shifts["end_s"].to_numpy()),
        "occupied_hours": _sum_intervals_by_hour(trips["aboard_s"].to_numpy(), trips["dropoff_s"].to_numpy()),
    }
    return pd.DataFrame(columns).rename_axis("hour")


def _compute_hour_of_day(time_s: pd.Series) -> pd.Series:
    return (time_s // HOUR_S % HOURS_PER_DAY).astype(int)


def _sum_intervals_by_hour(start_s: np.ndarray, end_s: np.ndarray) -> np.ndarray:
    """Return the total hours of the intervals from `start_s` to `end_s` within each hour of the day."""
    edges_s = np.arange(int(end_s.max(initial=0) // HOUR_S) + 2) * HOUR_S
    cumulative_s = [(np.minimum(end_s, edge_s) - np.minimum(start_s, edge_s)).sum() for edge_s in edges_s]
    return np.bincount(
        np.arange(len(edges_s) - 1) % HOURS_PER_DAY, np.diff(cumulative_s) / HOUR_S, HOURS_PER_DAY
    )


def _compute_rates[T: (pd.Series, pd.DataFrame)](hours: T) -> T:
    shift_hours = np.where(hours["shift_hours"] > 0, hours["shift_hours"], np.nan)
    return type(hours)(
        {"occupancy": hours["occupied_hours"] / shift_hours, "trips_per_hour": hours["trips"] / shift_hours}
    )
