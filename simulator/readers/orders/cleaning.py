"""Rules for dropping invalid trips and outliers.

Thresholds that depend on the city or the currency are estimated from a sample of the orders.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from hexcommon.units import DAY_S, HOUR_S, KMH_PER_MPS, MINUTE_S
from simulator.geo.sphere import compute_distance_m, to_lat_lng, to_points
from simulator.readers.columns import COORDINATE_COLUMNS, MAX_LAT, MAX_LNG

# Thresholds and models are not estimated from fewer rows than this.
MIN_SAMPLE_ROWS = 30

_MAX_SPEED_MPS = 150 / KMH_PER_MPS
_GPS_ERROR_M = 200.0
_MAX_TRIP_M = 2_000_000.0
_MIN_DURATION_S = 10.0
MAX_DURATION_S = float(DAY_S)
# Rides longer than _LONG_RIDE_S are outliers below _MIN_LONG_RIDE_SPEED_MPS.
_LONG_RIDE_S = 3 * HOUR_S
_MIN_LONG_RIDE_SPEED_MPS = 20 / KMH_PER_MPS

# The city's radius is _CITY_RADIUS_FACTOR times this quantile of the distances from its centre.
_CITY_RADIUS_QUANTILE = 0.4
_CITY_RADIUS_FACTOR = 10
_MIN_CITY_RADIUS_M = 100_000.0
# This is slightly more than one degree of a great circle.
_MAX_DEGREE_M = 112_000

# Fares are outliers above _MAX_FARE_FACTOR times the expected fare. Rides shorter than _BRIEF_RIDE_S have a
# lower limit, to catch flat fares that were entered while the car was stationary.
_MAX_FARE_FACTOR = 10.0
_BRIEF_RIDE_S = MINUTE_S
_MAX_BRIEF_FARE_FACTOR = 3.0
_TARIFF_UNIT_M = 2000
_TARIFF_UNIT_S = 6 * MINUTE_S

# A day is sparse if it has at most this fraction of a typical day's rows.
_SPARSE_DAY_FRACTION = 0.02
# A day is remote if its distance from the central range of days exceeds both _MIN_REMOTE_DAYS and
# _REMOTE_SPAN_FACTOR times the length of that range. Remote days have a higher threshold for being sparse.
_CENTRAL_RANGE_QUANTILES = (0.05, 0.95)
_MIN_REMOTE_DAYS = 31
_REMOTE_SPAN_FACTOR = 3
_REMOTE_DAY_ROW_DIVISOR = 10
_MIN_REMOTE_DAY_THRESHOLD_ROWS = 2
# A sparse day is valid in a month with this many dense days, or between dense days that are this close.
_MIN_DENSE_DAYS_PER_MONTH = 10
_MAX_GAP_DAYS = 7


def compute_trip_length_m(rows: pd.DataFrame) -> np.ndarray:
    """Return the great-circle distance from the origin to the destination of each of `rows`."""
    return compute_distance_m(*(rows[name].to_numpy() for name in COORDINATE_COLUMNS))


def is_too_fast(length_m: np.ndarray, duration_s: np.ndarray) -> np.ndarray:
    """Return a mask of the trips for which no car could cover `length_m` in `duration_s`, allowing for GPS error."""
    return length_m > _GPS_ERROR_M + _MAX_SPEED_MPS * duration_s


@dataclass(frozen=True)
class OutlierThresholds:
    """Statistics of a `sample` of the orders. They use quantiles, so that outliers do not affect them."""

    sample: pd.DataFrame

    @cached_property
    def has_sufficient_sample(self) -> bool:
        """Whether the sample is large enough to classify an order as an outlier."""
        return len(self.sample) >= MIN_SAMPLE_ROWS

    @cached_property
    def endpoints(self) -> tuple[np.ndarray, np.ndarray]:
        """The latitudes and longitudes of origins and destinations, without the zeros of a missing GPS fix."""
        lat = self.sample[["origin_lat", "dest_lat"]].to_numpy().ravel()
        lng = self.sample[["origin_lng", "dest_lng"]].to_numpy().ravel()
        has_fix = (lat != 0) & (lng != 0)
        if not has_fix.any():
            # All points may lie on the equator or the prime meridian.
            has_fix = (lat != 0) | (lng != 0)
        return lat[has_fix], lng[has_fix]

    @cached_property
    def has_endpoints(self) -> bool:
        """Whether the sample has any point other than (0, 0)."""
        lat, _ = self.endpoints
        return len(lat) > 0

    @cached_property
    def centre(self) -> tuple[float, float]:
        """The latitude and longitude of a robust centre. If the sample has two cities, it lies in one of them."""
        if not self.has_endpoints:
            return 0.0, 0.0
        unit_vectors = to_points(*self.endpoints)
        # Take the median of the half of the points that is nearest to the most central point.
        central_index = np.argmax(unit_vectors @ np.median(unit_vectors, axis=0))
        distances_m = compute_distance_m(*self.endpoints, *to_lat_lng(unit_vectors[central_index]))
        nearest_half = unit_vectors[distances_m.argsort()[: len(unit_vectors) // 2 + 1]]
        lat, lng = to_lat_lng(np.median(nearest_half, axis=0))
        return round(float(lat), 2), round(float(lng), 2)

    @cached_property
    def radius_m(self) -> float:
        """The maximum distance from `centre` at which a trip may start or end."""
        if not self.has_sufficient_sample:
            return _MAX_TRIP_M / 2
        if not self.has_endpoints:
            return _MIN_CITY_RADIUS_M
        typical_distance_m = np.quantile(
            compute_distance_m(*self.endpoints, *self.centre), _CITY_RADIUS_QUANTILE
        )
        return max(_MIN_CITY_RADIUS_M, _CITY_RADIUS_FACTOR * _round_threshold(typical_distance_m))

    @cached_property
    def fare_per_tariff_unit(self) -> float:
        """The median fare per unit of `_compute_tariff_units`, or infinity if there are too few fares."""
        fare = self.sample["fare"].to_numpy()
        duration_s = self.sample["duration_s"].to_numpy()
        is_paid = (fare > 0) & (duration_s > 0)
        rates = fare[is_paid] / _compute_tariff_units(compute_trip_length_m(self.sample), duration_s)[is_paid]
        if not self.has_sufficient_sample or len(rates) < MIN_SAMPLE_ROWS // 2:
            return np.inf
        return _round_threshold(np.median(rates))


def find_invalid_rows(
    rows: pd.DataFrame,
    thresholds: OutlierThresholds,
    imputed_masks: dict[str, np.ndarray],
    *,
    is_native: bool,
    keep_outliers: bool,
) -> dict[str, np.ndarray]:
    """Return a mask of `rows` for each reason to drop them. A row is counted under its first reason.

    `imputed_masks` marks the imputed values of each column; these are never outliers. The outlier rules are
    skipped with `keep_outliers`, and for a small table that `is_native`, which is assumed to be hand-written.
    """
    origin_lat, origin_lng, dest_lat, dest_lng = (rows[name].to_numpy() for name in COORDINATE_COLUMNS)
    duration_s = rows["duration_s"].to_numpy()
    fare = rows["fare"].to_numpy()
    length_m = compute_trip_length_m(rows)
    none_imputed = np.zeros(len(rows), bool)
    has_recorded_duration = ~imputed_masks.get("duration_s", none_imputed)
    has_recorded_fare = ~imputed_masks.get("fare", none_imputed)
    is_handwritten = is_native and not thresholds.has_sufficient_sample

    is_lat_out_of_range = np.maximum(abs(origin_lat), abs(dest_lat)) > MAX_LAT
    is_lng_out_of_range = np.maximum(abs(origin_lng), abs(dest_lng)) > MAX_LNG
    is_outside_city = _is_outside_city(origin_lat, origin_lng, thresholds)
    is_outside_city |= _is_outside_city(dest_lat, dest_lng, thresholds)
    # A zero is valid in a city on the equator or the prime meridian, so it must also be outside the city.
    has_invalid_zero = (origin_lat == 0) | (origin_lng == 0) | (dest_lat == 0) | (dest_lng == 0)
    if thresholds.has_endpoints or is_handwritten:
        has_invalid_zero &= is_outside_city
    is_far = length_m > _MAX_TRIP_M
    if thresholds.has_sufficient_sample and not keep_outliers:
        is_far |= is_outside_city

    masks = {
        "coordinate out of range": is_lat_out_of_range | is_lng_out_of_range,
        "zero coordinate": has_invalid_zero,
        "missing duration": np.isnan(duration_s),
        "missing fare": np.isnan(fare),
        "duration not positive": duration_s <= 0,
        "negative fare": fare < 0,
        "far from the city": is_far,
        "too long a ride": has_recorded_duration & (duration_s > MAX_DURATION_S),
    }
    if keep_outliers or is_handwritten:
        return masks

    is_long_and_slow = (duration_s > _LONG_RIDE_S) & (length_m < _MIN_LONG_RIDE_SPEED_MPS * duration_s)
    is_brief = has_recorded_duration & (duration_s < _BRIEF_RIDE_S)
    expected_fare = thresholds.fare_per_tariff_unit * _compute_tariff_units(length_m, duration_s)
    max_fare = np.where(is_brief, _MAX_BRIEF_FARE_FACTOR, _MAX_FARE_FACTOR) * expected_fare
    masks["too long a ride"] |= has_recorded_duration & is_long_and_slow
    masks["zero fare"] = has_recorded_fare & (fare == 0)
    masks["too short a ride"] = has_recorded_duration & (duration_s < _MIN_DURATION_S)
    masks["impossible speed"] = has_recorded_duration & is_too_fast(length_m, duration_s)
    masks["impossible fare"] = has_recorded_fare & (fare > max_fare)
    return masks


def select_valid_days(row_count_by_day: pd.Series) -> np.ndarray:
    """Return the days of one table that are not stray dates, such as those from a wrongly set clock.

    `row_count_by_day` is indexed by days since 1970, in ascending order.
    """
    days = row_count_by_day.index.to_numpy()
    row_counts = row_count_by_day.to_numpy()
    if row_counts.sum() < MIN_SAMPLE_ROWS:
        return days
    is_sparse = _find_sparse_days(days, row_counts)
    dense_days = days[~is_sparse]
    months = days.astype("M8[D]").astype("M8[M]")
    dense_months, dense_day_counts = np.unique(months[~is_sparse], return_counts=True)
    is_in_covered_month = np.isin(months, dense_months[dense_day_counts >= _MIN_DENSE_DAYS_PER_MONTH])
    surrounding_gap_days = np.diff(dense_days, prepend=-np.inf, append=np.inf)[
        np.searchsorted(dense_days, days)
    ]
    return days[~is_sparse | is_in_covered_month | (surrounding_gap_days <= _MAX_GAP_DAYS)]


def _find_sparse_days(days: np.ndarray, row_counts: np.ndarray) -> np.ndarray:
    """Return a mask of the `days` whose `row_counts` are far below that of the day of the median order."""
    total_rows = row_counts.sum()
    sorted_counts = np.sort(row_counts)
    typical_count = sorted_counts[np.searchsorted(sorted_counts.cumsum(), total_rows / 2)]
    central_ranks = np.array(_CENTRAL_RANGE_QUANTILES) * total_rows
    first_day, last_day = days[np.searchsorted(row_counts.cumsum(), central_ranks)]
    days_outside_range = np.maximum(first_day - days, days - last_day)
    is_remote = days_outside_range > max(_MIN_REMOTE_DAYS, _REMOTE_SPAN_FACTOR * (last_day - first_day))
    remote_threshold = max(_MIN_REMOTE_DAY_THRESHOLD_ROWS, typical_count / _REMOTE_DAY_ROW_DIVISOR)
    return (row_counts <= _SPARSE_DAY_FRACTION * typical_count) | (
        is_remote & (row_counts <= remote_threshold)
    )


def _compute_tariff_units(length_m: np.ndarray, duration_s: np.ndarray) -> np.ndarray:
    """Approximate a taxi tariff in multiples of its base fare: 1, plus terms for `length_m` and `duration_s`."""
    return 1 + length_m / _TARIFF_UNIT_M + np.maximum(duration_s, 0) / _TARIFF_UNIT_S


def _is_outside_city(lat: np.ndarray, lng: np.ndarray, thresholds: OutlierThresholds) -> np.ndarray:
    centre_lat, centre_lng = thresholds.centre
    # This upper bound on the distance accepts nearly all points without trigonometry.
    is_outside = abs(lat - centre_lat) + abs(lng - centre_lng) > thresholds.radius_m / _MAX_DEGREE_M
    exact_distances_m = compute_distance_m(lat[is_outside], lng[is_outside], centre_lat, centre_lng)
    is_outside[is_outside] = exact_distances_m > thresholds.radius_m
    return is_outside


def _round_threshold(value: float) -> float:
    """Round `value` to two significant digits, so that cleaning the orders again yields the same threshold."""
    return float(f"{value:.2g}")
