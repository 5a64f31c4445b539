"""Sampling and encoding of a run's log for replay.js.

Each driver's day is a sequence of keyframes, each with a time, a position and a state. The script interpolates the
position linearly from one keyframe to the next. Times are in seconds since the midnight that starts the day.
"""

from base64 import b64encode
from enum import IntEnum
from typing import Any

import h3
import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from dispatch.report.charts.map_labels import make_coordinate_labels, select_location_labels
from dispatch.report.charts.projection import MapProjection, get_cell_table, get_projection
from dispatch.report.result_loading import ResultReader
from hexcommon.units import MINUTE_S
from simulator.geo.grid import compute_cell_ids, get_cell_centres

MAX_DRIVER_HOURS = 16_000
MAX_KEYFRAME_COUNT = 200_000
MAX_UNSERVED_COUNT = 30_000
# Positions are 16-bit fixed-point numbers. This scale leaves range for trips that leave the map.
POSITION_SCALE = 4096

_MAX_ENCODED_POSITION = np.iinfo(np.int16).max
_MAX_BLUR_RESOLUTION = 8  # Finer H3 cells would reveal an address.
_JITTER_RADIUS_FRACTION = 0.8  # A fraction of the distance from a cell's centre to a vertex.
_TRAILING_MINUTES = 10  # The replay ends this long after the start of the minute of the last request.
# An encoded state holds a KeyframeState in its low bits, and the load of a shared ride in the bits above them.
_LOAD_SHIFT = 2


class KeyframeState(IntEnum):
    """A driver's state from one keyframe to the next. The values must equal those of `State` in replay.js."""

    OFF_DUTY = 0
    IDLE = 1
    EN_ROUTE = 2
    OCCUPIED = 3


def build_replay_data(results: ResultReader, exact_locations: bool = False) -> dict[str, Any]:
    """Return the JSON data of the replay of `results`. replay.js documents the keys.

    Drivers and unserved orders are sampled, but the counts per minute include every order. Positions are rounded
    to cell centres unless `exact_locations` is true.
    """
    results.require_kind("simulate")
    projection = get_projection(results)
    orders = results.read_policy_table("orders", ["request_time", "origin_lat", "origin_lng", "status"])
    midnight = orders["request_time"].min().normalize()
    request_s = _to_seconds(orders["request_time"], midnight)
    start_s = request_s.min() // MINUTE_S * MINUTE_S
    end_s = (request_s.max() // MINUTE_S + _TRAILING_MINUTES) * MINUTE_S
    request_minutes = ((request_s - start_s) // MINUTE_S).astype(int)
    is_unserved = (orders["status"] == "expired").to_numpy()
    origins = projection.project_lat_lng(orders["origin_lat"], orders["origin_lng"])
    is_off_map = np.abs(origins).max(axis=1) > 1

    drivers = results.read_table("drivers", ["driver_id", "driver_hours"])
    keyframes = _build_keyframes(results, _sample_driver_ids(drivers), midnight)
    driver_offsets = _compute_driver_offsets(keyframes)
    keyframes = keyframes[: driver_offsets.max(initial=0)]
    sampled_driver_count = max(len(driver_offsets) - 1, 0)

    # Unserved orders are sampled at the same rate as drivers, so that the map preserves their ratio.
    unserved_indices = np.flatnonzero(is_unserved)
    driver_stride = round(len(drivers) / max(sampled_driver_count, 1))
    unserved_stride = max(driver_stride, len(unserved_indices) // MAX_UNSERVED_COUNT + 1)
    sampled_indices = unserved_indices[::unserved_stride]
    sampled_orders = orders.iloc[sampled_indices]

    driver_sample = _describe_sample(sampled_driver_count, len(drivers), "drivers")
    unserved_sample = _describe_sample(len(sampled_indices), len(unserved_indices), "unserved orders")
    return {
        "sampleDescription": f"{driver_sample} and {unserved_sample}",
        "startS": start_s,
        "endS": end_s,
        "positionScale": POSITION_SCALE,
        "jitterRadius": 0 if exact_locations else round(_compute_jitter_radius(projection)),
        **_build_background_data(results),
        "requestsPerMinute": np.bincount(request_minutes).tolist(),
        "unservedPerMinute": np.bincount(request_minutes, is_unserved).astype(int).tolist(),
        "offMapPerMinute": np.bincount(request_minutes, is_off_map).astype(int).tolist(),
        "shared": bool((keyframes["state"] > KeyframeState.OCCUPIED).any()),
        "driverOffsets": driver_offsets.tolist(),
        "times": _encode_array(keyframes["time_s"], "<f4"),
        "states": _encode_array(keyframes["state"], "u1"),
        "positions": _encode_positions(projection, keyframes["lat"], keyframes["lng"], exact_locations),
        "unservedTimes": _encode_array(request_s[sampled_indices], "<f4"),
        "unservedPositions": _encode_positions(
            projection, sampled_orders["origin_lat"], sampled_orders["origin_lng"], exact_locations
        ),
    }


def _build_background_data(results: ResultReader) -> dict[str, Any]:
    """Return the entries of the replay data of `results` that do not depend on the time."""
    projection = get_projection(results)
    coordinate_labels = make_coordinate_labels(projection)
    return {
        "hexagonRings": projection.hexagon_rings,
        "hexagonDemand": projection.sum_by_hexagon(get_cell_table(results)["orders"]).tolist(),
        "scaleBar": projection.scale_bar._asdict(),
        "isSynthetic": results.is_synthetic,
        "locationLabels": [map_label._asdict() for map_label in select_location_labels(results)],
        "latitudeLabels": [map_label._asdict() for map_label in coordinate_labels.latitudes],
        "longitudeLabels": [map_label._asdict() for map_label in coordinate_labels.longitudes],
    }


def _sample_driver_ids(drivers: pd.DataFrame) -> pd.Series:
    """Return the IDs of a reproducible random sample of `drivers` with at most MAX_DRIVER_HOURS in total."""
    shuffled = drivers.sample(frac=1, random_state=0)
    return shuffled.loc[shuffled["driver_hours"].cumsum() <= MAX_DRIVER_HOURS, "driver_id"]


def _compute_driver_offsets(keyframes: pd.DataFrame) -> np.ndarray:
    """Return the index of each driver's first row in `keyframes`, followed by the end of the last driver's rows.

    Drivers whose rows end after MAX_KEYFRAME_COUNT are omitted, except for the first driver.
    """
    offsets = np.flatnonzero(np.diff(keyframes["driver_index"], prepend=-1, append=-1))
    offset_count = max(np.searchsorted(offsets, MAX_KEYFRAME_COUNT, "right"), 2)
    return offsets[:offset_count]


def _build_keyframes(results: ResultReader, driver_ids: pd.Series, midnight: pd.Timestamp) -> pd.DataFrame:
    """Return the keyframes of `driver_ids`, ordered by driver and time."""
    endpoint_columns = ["start_time", "start_lat", "start_lng", "end_time", "end_lat", "end_lng"]
    intervals = results.read_table(
        "activity",
        ["driver_id", "activity", "order_id", *endpoint_columns],
        all_columns=True,
        driver_ids=driver_ids,
    )
    driver_indices, _ = pd.factorize(intervals["driver_id"])
    pickups = _read_pickups(results, intervals, driver_ids)
    has_same_driver_as_next = np.diff(driver_indices, append=-1) == 0
    continues_in_next = (intervals["end_time"] == intervals["start_time"].shift(-1)) & has_same_driver_as_next

    def make_keyframes(
        rows: pd.DataFrame, time_column: str, location_prefix: str, state: Any
    ) -> pd.DataFrame:
        """Return one keyframe for each of `rows`, which are indexed like `intervals`."""
        return pd.DataFrame(
            {
                "time_s": _to_seconds(rows[time_column], midnight),
                "state": state,
                "lat": rows[f"{location_prefix}_lat"],
                "lng": rows[f"{location_prefix}_lng"],
                "driver_index": driver_indices[rows.index],
            }
        )

    keyframes = pd.concat(
        [
            make_keyframes(intervals, "start_time", "start", _encode_initial_states(intervals)),
            make_keyframes(pickups, "pickup_time", "origin", KeyframeState.OCCUPIED.value),
            make_keyframes(intervals[~continues_in_next], "end_time", "end", KeyframeState.OFF_DUTY.value),
        ]
    )
    # The stable sort keeps the keyframes of one interval in the order start, pickup, end.
    return keyframes.sort_index(kind="stable").reset_index(drop=True)


def _read_pickups(results: ResultReader, intervals: pd.DataFrame, driver_ids: pd.Series) -> pd.DataFrame:
    """Return the time and location of the pickup in each "serve" row of `intervals`, under that row's index."""
    orders = results.read_table(
        "orders", ["driver_id", "order_id", "pickup_time", "origin_lat", "origin_lng"], driver_ids=driver_ids
    )
    orders = orders.dropna().drop_duplicates("order_id").set_index("order_id")
    order_ids = intervals.loc[intervals["activity"] == "serve", "order_id"]
    pickups = orders.reindex(order_ids).set_axis(order_ids.index)
    return pickups[pickups["pickup_time"].notna()]


def _encode_initial_states(intervals: pd.DataFrame) -> np.ndarray:
    """Return the encoded state at the start of each of the activity `intervals`."""
    is_en_route = intervals["activity"].isin(["serve", "fetch"])
    states = np.where(is_en_route, KeyframeState.EN_ROUTE, KeyframeState.IDLE)
    if "load" in intervals:
        loads = intervals["load"].to_numpy()
        states = np.where(loads > 0, KeyframeState.OCCUPIED.value + (loads << _LOAD_SHIFT), states)
    return states


def _to_seconds(timestamps: pd.Series, midnight: pd.Timestamp) -> np.ndarray:
    """Convert `timestamps` to seconds since `midnight`."""
    return (timestamps - midnight).dt.total_seconds().to_numpy()


def _encode_positions(
    projection: MapProjection, lat: ArrayLike, lng: ArrayLike, exact_locations: bool
) -> str:
    """Encode `lat` and `lng` as fixed-point (x, y) pairs, rounded to cell centres unless `exact_locations`."""
    if not exact_locations and np.size(lat):
        cells = compute_cell_ids(
            np.asarray(lat, float), np.asarray(lng, float), _get_blur_resolution(projection)
        )
        unique_cells, cell_indices = np.unique(cells, return_inverse=True)
        center_lats, center_lngs = get_cell_centres(unique_cells)
        lat = center_lats[cell_indices]
        lng = center_lngs[cell_indices]
    positions = (projection.project_lat_lng(lat, lng) * POSITION_SCALE).round()
    return _encode_array(positions.clip(-_MAX_ENCODED_POSITION, _MAX_ENCODED_POSITION), "<i2")


def _get_blur_resolution(projection: MapProjection) -> int:
    """Return the resolution of the H3 cells to which positions on the map of `projection` are rounded."""
    return min(projection.resolution, _MAX_BLUR_RESOLUTION)


def _compute_jitter_radius(projection: MapProjection) -> float:
    """Return the maximum offset, in encoded units, by which replay.js separates markers within one cell."""
    cell = h3.cell_to_parent(projection.hexagon_ids[0], _get_blur_resolution(projection))
    lats, lngs = np.array([h3.cell_to_latlng(cell), h3.cell_to_boundary(cell)[0]]).T
    center, vertex = projection.project_lat_lng(lats, lngs)
    return float(_JITTER_RADIUS_FRACTION * POSITION_SCALE * np.linalg.norm(vertex - center))


def _encode_array(values: ArrayLike, dtype: str) -> str:
    """Return the bytes of `values`, cast to `dtype`, in base64."""
    return b64encode(np.asarray(values).astype(dtype).tobytes()).decode()


def _describe_sample(sample_size: int, total_count: int, plural_noun: str) -> str:
    """Return a phrase such as `all drivers (15)` or `6 of the 15 drivers`."""
    if sample_size == total_count:
        return f"all {plural_noun} ({total_count:,})"
    return f"{sample_size:,} of the {total_count:,} {plural_noun}"
