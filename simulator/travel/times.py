"""The travel-time tables that the engine reads, and the straight-line model."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Protocol

import numpy as np

from hexcommon.units import HOURS_PER_DAY
from simulator.config import RulesConfig
from simulator.day import Day
from simulator.trip_time import MIN_TRIP_M, TripTime

MIN_TRIPS_PER_HOUR = 30
# Chengdu's median speed, 16.5 km/h. It is used when no order has a positive length and duration.
FALLBACK_SPEED_MPS = 4.6
REFERENCE_PICKUP_M = 1000.0
# The spacing and number of the intervals of `TravelTimes.equivalent_distance_m`.
DISTANCE_STEP_M = 100.0
DISTANCE_STEP_COUNT = 1000


class TravelTimes(NamedTuple):
    """Travel times of empty vehicles.

    Between two locations that are each within `snap_distance_m` of an access node, the time is

        (length of both legs to the access nodes) / speed_mps[hour] + route_s[to, from] * road_scale[hour].

    Otherwise it is (the equivalent of the great-circle distance) / speed_mps[hour]. Both are divided by
    `speed_factor`.
    """

    speed_mps: np.ndarray  # The speed over REFERENCE_PICKUP_M, by hour.
    # The distance that takes the same time at `speed_mps`, for each multiple of DISTANCE_STEP_M. It is proportional
    # beyond the last entry. If the array is empty, the equivalent distance is the distance itself.
    equivalent_distance_m: np.ndarray = np.empty(0)
    road_scale: np.ndarray = np.ones(HOURS_PER_DAY)
    access_nodes: np.ndarray = np.empty((0, 2))  # Rows of latitude and longitude.
    route_s: np.ndarray = np.empty((0, 0), np.float32)  # It is infinite where there is no route.
    snap_distance_m: float = 1.0
    speed_factor: np.ndarray = np.ones(
        (HOURS_PER_DAY, 1)
    )  # By hour and destination cell, or one column for all.

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> TravelTimes:
        """Invert `to_arrays`. The shapes are validated, because compiled code does not check bounds."""
        node_count = len(arrays["anchors"])
        distance_count = DISTANCE_STEP_COUNT + 1 if len(arrays["effort_m"]) else 0
        return cls(
            speed_mps=np.array(arrays["speed_mps"], float).reshape(HOURS_PER_DAY),
            equivalent_distance_m=np.array(arrays["effort_m"], float).reshape(distance_count),
            road_scale=np.array(arrays["scale"], float).reshape(HOURS_PER_DAY),
            access_nodes=np.array(arrays["anchors"], float).reshape(node_count, 2),
            route_s=np.array(arrays["anchor_s"], np.float32).reshape(node_count, node_count),
            snap_distance_m=float(arrays["reach_m"]),
            speed_factor=np.array(arrays["pace"], float).reshape(HOURS_PER_DAY, -1),
        )

    def to_arrays(self) -> dict[str, Any]:
        """Return the fields under the keys that a saved policy stores."""
        return {
            "speed_mps": self.speed_mps,
            "effort_m": self.equivalent_distance_m,
            "scale": self.road_scale,
            "anchors": self.access_nodes,
            "anchor_s": self.route_s,
            "reach_m": self.snap_distance_m,
            "pace": self.speed_factor,
        }

    def scale_speed(self, factor: float) -> TravelTimes:
        """Return a copy with every speed multiplied by `factor`."""
        return self._replace(speed_mps=self.speed_mps * factor, road_scale=self.road_scale / factor)

    @property
    def speed_range_mps(self) -> tuple[float, float]:
        """The minimum and maximum straight-line speed off the road network."""
        distance_factor = np.ones(1)
        if len(self.equivalent_distance_m) > 1:
            distance_m = np.arange(1, len(self.equivalent_distance_m)) * DISTANCE_STEP_M
            distance_factor = distance_m / self.equivalent_distance_m[1:]
        min_mps = self.speed_mps.min() * self.speed_factor.min() * distance_factor.min()
        max_mps = self.speed_mps.max() * self.speed_factor.max() * distance_factor.max()
        return float(min_mps), float(max_mps)


class TravelModel(Protocol):
    """A model of travel time."""

    def fit_times(self, trips: Day, rules: RulesConfig) -> TravelTimes:
        """Estimate the travel times from `trips`."""


class StraightLineModel:
    """A `TravelModel` in which vehicles follow the great circle."""

    def fit_times(self, trips: Day, rules: RulesConfig) -> TravelTimes:
        """Use `rules.pickup_speed_mps` if it is set, and otherwise estimate speeds from `trips`."""
        if rules.pickup_speed_mps is not None:
            return TravelTimes(np.full(HOURS_PER_DAY, rules.pickup_speed_mps))
        length_m = trips.trip_m
        duration_s = trips["duration_s"]
        if rules.speed_by == "hour":
            is_usable = (length_m > 0) & (duration_s > 0)
            speeds_mps = length_m[is_usable] / duration_s[is_usable]
            return TravelTimes(compute_hourly_medians(speeds_mps, trips.hour[is_usable], FALLBACK_SPEED_MPS))

        trip_time = TripTime.from_trips(length_m, duration_s)
        is_usable = (length_m >= MIN_TRIP_M) & (duration_s > 0)
        relative_speeds = trip_time(length_m[is_usable]) / duration_s[is_usable]
        hourly_factor = compute_hourly_medians(relative_speeds, trips.hour[is_usable], 1.0)
        reference_mps = REFERENCE_PICKUP_M / trip_time(REFERENCE_PICKUP_M)
        equivalent_distance_m = (
            trip_time(np.arange(DISTANCE_STEP_COUNT + 1) * DISTANCE_STEP_M) * reference_mps
        )
        return TravelTimes(hourly_factor * reference_mps, equivalent_distance_m)


def compute_hourly_medians(values: np.ndarray, hour: np.ndarray, default: float) -> np.ndarray:
    """Return the median of `values` in each of 24 hours. `hour` must be sorted.

    An hour with fewer than MIN_TRIPS_PER_HOUR values takes the overall median, or `default` if there is no value.
    """
    overall_median = np.median(values) if len(values) else default
    groups = np.split(values, np.searchsorted(hour, np.arange(1, HOURS_PER_DAY)))
    return np.array(
        [np.median(group) if len(group) >= MIN_TRIPS_PER_HOUR else overall_median for group in groups]
    )
