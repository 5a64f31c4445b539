"""Imputation of what an order table omits: locations in zones, destinations, exact times, durations and fares."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
lazy from scipy.spatial import KDTree

from hexcommon.units import HOUR_S, KILOMETRE_M
from simulator.geo.sphere import compute_distance_m, to_points
from simulator.readers.columns import (
    COORDINATE_COLUMNS,
    DESTINATION_COLUMNS,
    EVENT_TIME_COLUMNS,
    ORIGIN_COLUMNS,
)
from simulator.readers.layouts.options import ImportOptions
from simulator.readers.orders.cleaning import (
    MAX_DURATION_S,
    MIN_SAMPLE_ROWS,
    compute_trip_length_m,
    is_too_fast,
)
from simulator.readers.orders.hashing import draw_uniform_from_hashes
from simulator.trip_time import DEFAULT_TRIP_TIME, MIN_TRIP_M, TripTime
lazy from simulator.readers.zones import Zones

# This is the assumed ratio of road distance to great-circle distance.
_DETOUR_FACTOR = 1.3
# A recorded distance is used if it is within this factor of the great-circle distance. The upper bound has
# an additional allowance.
_MAX_RECORDED_DISTANCE_RATIO = 5
_RECORDED_DISTANCE_ALLOWANCE_M = 20_000
_BOARDING_S = 120.0
_IMPUTED_DECIMALS = 2
_DONOR_COUNT = 10

_MAX_SAMPLING_ATTEMPTS = 12
_DRAWS_PER_POINT = 3
_ENDPOINTS = {"origin_zone": ORIGIN_COLUMNS, "dest_zone": DESTINATION_COLUMNS}
# Each random draw for a row has its own stream. Changing these numbers changes the seeded results.
_JITTER_STREAM = 0
_FIRST_LOCATION_STREAM = 1
_DONOR_STREAM = _FIRST_LOCATION_STREAM + _MAX_SAMPLING_ATTEMPTS * len(_ENDPOINTS) * _DRAWS_PER_POINT


def sample_zone_locations(rows: pd.DataFrame, zones: Zones, seed: int) -> pd.DataFrame:
    """Set the coordinates of the `rows` that have zone indices to random points in their `zones`.

    Both ends of a trip are resampled, a limited number of times, while they are too far apart for its duration.
    """
    coordinates = {name: rows[name].to_numpy(copy=True) for name in COORDINATE_COLUMNS}
    row_hashes = rows["row_hash"].to_numpy()
    duration_s = rows["duration_s"].to_numpy()
    pending = np.flatnonzero(rows["origin_zone"].to_numpy() >= 0)
    stream = _FIRST_LOCATION_STREAM
    for _ in range(_MAX_SAMPLING_ATTEMPTS):
        for zone_name, (lat_name, lng_name) in _ENDPOINTS.items():
            draws = [
                draw_uniform_from_hashes(row_hashes[pending], seed, stream + offset)
                for offset in range(_DRAWS_PER_POINT)
            ]
            stream += _DRAWS_PER_POINT
            lat, lng = zones.sample_points(rows[zone_name].to_numpy()[pending].astype(int), *draws)
            coordinates[lat_name][pending] = lat
            coordinates[lng_name][pending] = lng
        length_m = compute_distance_m(*(coordinates[name][pending] for name in COORDINATE_COLUMNS))
        pending = pending[is_too_fast(length_m, duration_s[pending])]
    return rows.assign(**coordinates)


def impute_destinations(rows: pd.DataFrame, sample: pd.DataFrame, seed: int) -> pd.DataFrame:
    """Give each of `rows` that has no destination that of a random order in `sample` with a nearby origin."""
    is_missing = rows["dest_lat"].isna() | rows["dest_lng"].isna()
    donors = sample.dropna(subset=list(COORDINATE_COLUMNS))
    if not is_missing.any() or donors.empty:
        return rows
    recipients = rows[is_missing]
    neighbor_count = min(_DONOR_COUNT, len(donors))
    tree = KDTree(to_points(donors["origin_lat"], donors["origin_lng"]))
    recipient_origins = to_points(recipients["origin_lat"], recipients["origin_lng"])
    _, neighbor_indices = tree.query(recipient_origins, k=range(1, neighbor_count + 1))
    draws = draw_uniform_from_hashes(recipients["row_hash"].to_numpy(), seed, _DONOR_STREAM)
    donor_indices = neighbor_indices[np.arange(len(recipients)), (draws * neighbor_count).astype(int)]
    rows = rows.copy()
    rows.loc[is_missing, list(DESTINATION_COLUMNS)] = donors[list(DESTINATION_COLUMNS)].to_numpy()[
        donor_indices
    ]
    return rows


def jitter_rounded_times(
    rows: pd.DataFrame, step_s: np.ndarray, is_rounded_to_nearest: np.ndarray, valid_days: set[int], seed: int
) -> pd.DataFrame:
    """Shift all times of each of `rows` by a random whole number of seconds within its rounding step, `step_s`.

    The step starts at the written time, or is centred on it where `is_rounded_to_nearest`. A shift backwards
    into a day outside `valid_days` is reflected, because a few minutes of orders would otherwise form a day.
    """
    draws = draw_uniform_from_hashes(rows["row_hash"].to_numpy(), seed, _JITTER_STREAM)
    offset_s = np.floor((draws - np.where(is_rounded_to_nearest, 0.5, 0.0)) * step_s)
    shifted_day = (rows["request_time"].to_numpy() + offset_s.astype("m8[s]")).astype("M8[D]").view("i8")
    offset = np.where(np.isin(shifted_day, list(valid_days)), offset_s, np.abs(offset_s)).astype("m8[s]")
    time_names = [name for name in ("request_time", *EVENT_TIME_COLUMNS) if name in rows]
    return rows.assign(**{name: rows[name] + offset for name in time_names})


@dataclass(frozen=True)
class LinearDistanceModel:
    """Models `column` as `intercept + slope_per_km * road distance`. `is_fitted` is set by `fit_to_orders`."""

    column: str
    intercept: float
    slope_per_km: float
    is_fitted: bool = False

    def predict_values(self, rows: pd.DataFrame) -> np.ndarray:
        """Return the modelled value for each of `rows`."""
        return self.intercept + self.slope_per_km * _estimate_road_distance_m(rows) / KILOMETRE_M

    def fit_to_orders(self, orders: pd.DataFrame) -> LinearDistanceModel:
        """Return this model scaled to the recorded values of `orders`, to match their currency or traffic."""
        scale = float(np.median(orders[self.column].to_numpy() / self.predict_values(orders)))
        return LinearDistanceModel(
            self.column, scale * self.intercept, scale * self.slope_per_km, is_fitted=True
        )

    @property
    def description(self) -> str:
        """The model's parameters, for the import summary."""
        return f"{self.intercept:,.2f} + {self.slope_per_km:,.2f} per road km"


@dataclass(frozen=True)
class DurationCurveModel:
    """Models the duration by `curve`, the same form of travel time by distance that empty cars follow."""

    curve: TripTime = DEFAULT_TRIP_TIME
    is_fitted: bool = False
    column: str = "duration_s"

    def predict_values(self, rows: pd.DataFrame) -> np.ndarray:
        """Return the modelled duration, in seconds, for each of `rows`."""
        return self.curve(np.maximum(_estimate_road_distance_m(rows) / _DETOUR_FACTOR, MIN_TRIP_M))

    def fit_to_orders(self, orders: pd.DataFrame) -> DurationCurveModel:
        """Return a model whose curve is fitted to the recorded durations of `orders`."""
        curve = TripTime.from_trips(
            _estimate_road_distance_m(orders) / _DETOUR_FACTOR, orders[self.column].to_numpy()
        )
        return DurationCurveModel(curve, is_fitted=True)

    @property
    def description(self) -> str:
        """The model's speeds on a short and a long trip, for the import summary."""
        short_trip_kmh = self._compute_speed_kmh(road_km=1)
        long_trip_kmh = self._compute_speed_kmh(road_km=20)
        return f"from {short_trip_kmh:.0f} km/h over 1 road km to {long_trip_kmh:.0f} km/h over 20"

    def _compute_speed_kmh(self, road_km: float) -> float:
        return float(road_km / self.curve(road_km * KILOMETRE_M / _DETOUR_FACTOR) * HOUR_S)


type ImputationModel = LinearDistanceModel | DurationCurveModel


def fit_imputation_models(options: ImportOptions, sample: pd.DataFrame) -> list[ImputationModel]:
    """Return the models of duration and fare from `options`, fitted to `sample` if it has values for them.

    A model is omitted if `sample` has some values for its column, but too few to fit it.
    """
    duration_model: ImputationModel = DurationCurveModel()
    if options.speed_kmh is not None:
        duration_model = LinearDistanceModel("duration_s", _BOARDING_S, HOUR_S / options.speed_kmh)
    fare_model = LinearDistanceModel("fare", options.base_fare, options.fare_per_km)
    # The unserved orders of a log with a status are demand that must not be dropped, so one value suffices.
    min_row_count = 1 if "status" in sample else MIN_SAMPLE_ROWS
    models: list[ImputationModel] = []
    for model in (duration_model, fare_model):
        orders_with_value = sample[sample[model.column] > 0]
        if sample[model.column].isna().all():
            models.append(model)
        elif len(orders_with_value) >= min_row_count:
            models.append(model.fit_to_orders(orders_with_value))
    return models


def impute_values(
    rows: pd.DataFrame, models: list[ImputationModel]
) -> tuple[pd.DataFrame, dict[str, np.ndarray]]:
    """Return `rows` with their NaN values predicted by `models`, and a mask of the imputed values by column."""
    imputed_masks = {}
    for model in models:
        is_missing = np.isnan(rows[model.column].to_numpy())
        imputed_masks[model.column] = is_missing
        if is_missing.any():
            predictions = model.predict_values(rows).round(_IMPUTED_DECIMALS)
            if model.column == "duration_s":
                predictions = np.minimum(predictions, MAX_DURATION_S)
            rows = rows.assign(**{model.column: np.where(is_missing, predictions, rows[model.column])})
    return rows, imputed_masks


def describe_imputation(model: ImputationModel, imputed_count: int, has_recorded_distance: bool) -> str:
    """Return the summary's note that `model` was applied to `imputed_count` orders."""
    distance_source = f"{_DETOUR_FACTOR} times the straight line"
    if has_recorded_distance:
        distance_source = f"the recorded distance, or else {distance_source}"
    fit_remark = ", scaled to the other orders" if model.is_fitted else ""
    return (
        f"{model.column} is modelled from distance for {imputed_count:,} of the orders: "
        f"{model.description} ({distance_source}){fit_remark}."
    )


def _estimate_road_distance_m(rows: pd.DataFrame) -> np.ndarray:
    """Return the `distance_m` of `rows` where it is plausible, and otherwise the great circle with a detour."""
    length_m = compute_trip_length_m(rows)
    if "distance_m" not in rows:
        return _DETOUR_FACTOR * length_m
    recorded_m = rows["distance_m"].to_numpy()
    min_plausible_m = length_m / _MAX_RECORDED_DISTANCE_RATIO
    max_plausible_m = _MAX_RECORDED_DISTANCE_RATIO * length_m + _RECORDED_DISTANCE_ALLOWANCE_M
    is_plausible = (recorded_m > min_plausible_m) & (recorded_m < max_plausible_m)
    return np.where(is_plausible, recorded_m, _DETOUR_FACTOR * length_m)
