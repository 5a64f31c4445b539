"""What-if multipliers on demand, speed and fares. The fleet is sized before they apply, and is held fixed."""

import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import numpy as np
import pandas as pd
from pydantic import BeforeValidator, Field
lazy import shapely
lazy from scipy.spatial import KDTree

from hexcommon.errors import InputError
from hexcommon.settings import Settings
from hexcommon.units import HOUR_S, HOURS_PER_DAY
from simulator.city import City
from simulator.day import MAX_ORDERS_PER_DAY, Day, to_timestamps
from simulator.geo.grid import compute_cell_ids
from simulator.geo.sphere import EARTH_RADIUS_M, M_PER_DEGREE, compute_distance_m, wrap_longitude
from simulator.random_streams import StreamId, compute_keys, derive_key, draw_uniform
from simulator.readers.columns import ORDER_COLUMNS
from simulator.readers.layouts.options import ImportOptions
from simulator.trip_time import DEFAULT_TRIP_TIME, MIN_TRIP_M
lazy from simulator.readers.zone_files import read_polygon_union
lazy from simulator.readers.zones import Zones

# An added order differs from its parent order by at most this much, in time and on each axis.
MAX_JITTER_S = 300.0
MAX_JITTER_M = 200.0
# It copies the trip of one of the parent's nearest neighbours, where one second counts as M_PER_S metres.
NEIGHBOUR_COUNT = 10
M_PER_S = 0.25

# The salts of the draws with an original order's key.
_COUNT_SALT = 0
_CHILD_KEY_SALT = 1
# The salts of the draws with an added order's key. Each end has one salt for north, and the next for east.
_NEIGHBOUR_SALT = 0
_TIME_SALT = 1
_ORIGIN_SALT = 2
_DEST_SALT = 4

_HOUR_RANGE_PATTERN = r"\s*(?P<start>\d+)(?::00)?\s*(?:(?:-|\.\.)\s*(?P<stop>\d+)(?::00)?\s*)?"


def _join_items(value: Any) -> str:
    """Return a list or tuple as a comma-separated string, and any other `value` as a string."""
    return ",".join(map(str, value)) if isinstance(value, list | tuple) else str(value)


def _parse_hours(value: Any) -> list[int]:
    """Parse hours and ranges of hours. `17-20` is from 17:00 until 20:00, and a range may pass midnight."""
    hours = []
    for item in _join_items(value).split(","):
        match = re.fullmatch(_HOUR_RANGE_PATTERN, item)
        if not match or int(match["start"]) >= HOURS_PER_DAY or int(match["stop"] or 0) > HOURS_PER_DAY:
            raise ValueError("expected whole hours, such as 17-20 or 7,8,9")
        start = int(match["start"])
        hour_count = 1
        if match["stop"]:
            # A range with equal ends covers the whole day.
            hour_count = (int(match["stop"]) - start) % HOURS_PER_DAY or HOURS_PER_DAY
        hours += [(start + offset) % HOURS_PER_DAY for offset in range(hour_count)]
    return sorted(set(hours))


class WhatIfConfig(Settings):
    """Multipliers that apply to orders from any source."""

    demand: float = Field(default=1.0, gt=0, le=10, description="A multiplier on the number of orders.")
    speed: float = Field(
        default=1.0, ge=0.1, le=10, description="A multiplier on the speed of rides and of empty vehicles."
    )
    fares: float = Field(default=1.0, gt=0, le=1000, description="A multiplier on the fares.")
    hours: Annotated[list[int], BeforeValidator(_parse_hours)] | None = Field(
        default=None,
        description="The hours in which the multipliers apply, such as `17-20` or `7,8,9`. Unset: all day.",
    )
    zone: Annotated[str, BeforeValidator(_join_items)] | None = Field(
        default=None,
        description="The area of origin in which the multipliers apply: `LAT,LNG,RADIUS_M`, a map file, or zone ids "
        "of `--zones`.",
    )

    @property
    def has_effect(self) -> bool:
        """Whether any multiplier differs from 1."""
        return self.demand != 1 or self.speed != 1 or self.fares != 1


class Circle(NamedTuple):
    """A circular area on the sphere."""

    lat: float
    lng: float
    radius_m: float


@dataclass(frozen=True)
class WhatIf:
    """The transformation of cities and days that a `WhatIfConfig` describes."""

    config: WhatIfConfig
    area: Any = None  # A `Circle`, a Shapely geometry in degrees, or None for the whole city.

    @classmethod
    def from_config(cls, config: WhatIfConfig, reading: ImportOptions) -> WhatIf:
        """Resolve `config.zone`, whose zone ids refer to `reading.zones`."""
        return cls(config, config.zone and _resolve_area(config.zone, reading))

    @property
    def description(self) -> str:
        """The multipliers and their scope, as a message for the user."""
        config = self.config
        multipliers = {"demand": config.demand, "speed": config.speed, "fares": config.fares}
        text = ", ".join(f"{name} times {value:g}" for name, value in multipliers.items() if value != 1)
        if config.hours:
            text += f" in hours {', '.join(map(str, config.hours))}"
        if config.zone:
            text += " in whatif.zone"
        return f"What if: {text}. The fleet is held fixed."

    def apply_to_city(self, city: City) -> City:
        """Return `city` with `config.speed` applied to empty vehicles that drive to the zone's cells."""
        if not self.config.has_effect:
            return city
        is_in_hours = self._is_in_hours(np.arange(HOURS_PER_DAY))
        is_in_area = self._find_area_cells(city) if self.area else np.ones(1, bool)
        speed_factor = np.where(is_in_hours[:, None] & is_in_area, self.config.speed, 1.0)
        return replace(city, times=city.times._replace(speed_factor=speed_factor))

    def apply_to_day(self, day: Day, seed: int) -> Day:
        """Return `day` with scaled durations and fares, and with orders removed or added at random under `seed`."""
        config = self.config
        if not config.has_effect:
            return day
        is_affected = self._is_in_hours(day.hour) & self._is_in_area(day["origin_lat"], day["origin_lng"])
        orders = day.orders.assign(
            duration_s=day["duration_s"] / np.where(is_affected, config.speed, 1),
            fare=day["fare"] * np.where(is_affected, config.fares, 1),
        )
        day = replace(day, orders=orders)
        keys = derive_key(compute_keys(orders["order_id"], seed, day.date), StreamId.WHAT_IF)
        if config.demand < 1:
            is_retained = ~is_affected | (draw_uniform(keys, _COUNT_SALT) < config.demand)
            return replace(day, orders=orders[is_retained].reset_index(drop=True))
        if len(orders) + is_affected.sum() * (config.demand - 1) > MAX_ORDERS_PER_DAY:
            raise InputError(
                f"whatif.demand = {config.demand:g} exceeds the limit of {MAX_ORDERS_PER_DAY:,} orders a day. Lower it."
            )
        if config.demand == 1 or not is_affected.any():
            return day
        return _add_orders(day, np.flatnonzero(is_affected), keys[is_affected], config.demand)

    def _find_area_cells(self, city: City) -> np.ndarray:
        """Return a mask of the cells of `city` whose centres are in the area, or else of the cell at its centre."""
        is_in_area = self._is_in_area(city.grid.lat, city.grid.lng)
        if not is_in_area.any():
            if isinstance(self.area, Circle):
                lat, lng, _ = self.area
            else:
                lng, lat = self.area.centroid.coords[0]
            is_in_area = city.grid.cells == compute_cell_ids(
                np.array([lat]), np.array([lng]), city.rules.resolution
            )
        if not is_in_area.any():
            raise InputError(f"whatif.zone = {self.config.zone} is not in this city. Latitude comes first.")
        return is_in_area

    def _is_in_hours(self, hour: np.ndarray) -> np.ndarray:
        return np.isin(hour % HOURS_PER_DAY, self.config.hours or range(HOURS_PER_DAY))

    def _is_in_area(self, lat: np.ndarray, lng: np.ndarray) -> np.ndarray:
        if self.area is None:
            return np.ones(len(lat), bool)
        if isinstance(self.area, Circle):
            return compute_distance_m(lat, lng, self.area.lat, self.area.lng) <= self.area.radius_m
        return shapely.contains_xy(self.area, lng, lat)


def _add_orders(day: Day, rows: np.ndarray, keys: np.ndarray, demand: float) -> Day:
    """Add `demand - 1` orders on average around each order in `rows`, whose random keys are `keys`.

    An added order is keyed by its parent, so the orders at a higher `demand` include those at a lower one.
    """
    child_counts = (demand - 1 + draw_uniform(keys, _COUNT_SALT)).astype(np.intp)
    parent_indices = np.repeat(np.arange(len(rows)), child_counts)
    child_numbers = np.arange(child_counts.sum()) - np.repeat(
        np.cumsum(child_counts) - child_counts, child_counts
    )
    child_keys = derive_key(keys[parent_indices] + child_numbers.astype(np.uint64), _CHILD_KEY_SALT)
    parent_rows = rows[parent_indices]
    trip_rows = _draw_neighbours(day, rows, parent_indices, child_keys)

    added = day.orders.iloc[trip_rows].reset_index(drop=True)
    added["origin_lat"], added["origin_lng"] = _perturb_locations(
        day, "origin", parent_rows, child_keys, _ORIGIN_SALT
    )
    added["dest_lat"], added["dest_lng"] = _perturb_locations(day, "dest", trip_rows, child_keys, _DEST_SALT)
    length_m = compute_distance_m(
        added["origin_lat"], added["origin_lng"], added["dest_lat"], added["dest_lng"]
    )
    copied_trip_s = DEFAULT_TRIP_TIME(np.maximum(day.trip_m[trip_rows], MIN_TRIP_M))
    duration_ratio = DEFAULT_TRIP_TIME(np.maximum(length_m, MIN_TRIP_M)) / copied_trip_s
    added["duration_s"] = added["duration_s"] * duration_ratio
    added["fare"] = (added["fare"] * duration_ratio).round(2)
    added["request_time"] = _perturb_request_times(day, parent_rows, child_keys)

    order_ids = day.orders["order_id"].astype("str")
    parent_ids = order_ids.iloc[parent_rows].reset_index(drop=True)
    added["order_id"] = parent_ids + "+" + pd.Series(child_numbers + 1).astype("str")
    columns = [name for name in added if name in ORDER_COLUMNS or name.startswith(("cancel_", "party_"))]
    orders = pd.concat([day.orders.assign(order_id=order_ids)[columns], added[columns]])
    return replace(day, orders=orders.sort_values("request_time", kind="stable", ignore_index=True))


def _draw_neighbours(day: Day, rows: np.ndarray, parent_indices: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """For each order in `rows[parent_indices]`, draw one of its nearest neighbours among `rows`."""
    features = np.column_stack([day.origin_points[rows] * EARTH_RADIUS_M, day.request_s[rows] * M_PER_S])
    neighbour_count = min(NEIGHBOUR_COUNT, len(rows))
    _, neighbours = KDTree(features).query(features[parent_indices], range(1, neighbour_count + 1))
    ranks = (draw_uniform(keys, _NEIGHBOUR_SALT) * neighbour_count).astype(np.intp)
    return rows[neighbours[np.arange(len(neighbours)), ranks]]


def _perturb_locations(
    day: Day, end: str, rows: np.ndarray, keys: np.ndarray, salt: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return a latitude and longitude near the `end`, "origin" or "dest", of each order in `rows`."""
    north_degrees = (2 * draw_uniform(keys, salt) - 1) * MAX_JITTER_M / M_PER_DEGREE
    east_degrees = (2 * draw_uniform(keys, salt + 1) - 1) * MAX_JITTER_M / M_PER_DEGREE
    lat = day[f"{end}_lat"][rows]
    lng = day[f"{end}_lng"][rows]
    return np.clip(lat + north_degrees, -90, 90), wrap_longitude(lng + east_degrees / np.cos(np.radians(lat)))


def _perturb_request_times(day: Day, rows: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """Return a time near the request of each order in `rows`, within the same hour and the span of `day`."""
    hour_start_s = day.hour[rows] * HOUR_S
    hour_end_s = hour_start_s + HOUR_S - 0.001
    request_s = day.request_s[rows]
    min_s = np.maximum(np.maximum(request_s - MAX_JITTER_S, hour_start_s), day.request_s[0])
    max_s = np.minimum(np.minimum(request_s + MAX_JITTER_S, hour_end_s), day.request_s[-1])
    return to_timestamps(day.date, min_s + (max_s - min_s) * draw_uniform(keys, _TIME_SALT))


def _resolve_area(zone: str, reading: ImportOptions) -> Any:
    """Return the `Circle` or Shapely geometry that the setting `zone` describes."""
    if Path(zone).exists():
        return read_polygon_union(Path(zone))
    items = zone.split(",")
    has_three_numbers = len(items) == 3 and all(re.fullmatch(r"\s*-?\d+\.?\d*\s*", item) for item in items)
    # Three integers are zone ids if there is a zones file.
    if has_three_numbers and ("." in zone or not reading.zones):
        circle = Circle(*map(float, items))
        if abs(circle.lat) <= 90 and abs(circle.lng) <= 180 and circle.radius_m > 0:
            return circle
    elif reading.zones:
        return Zones(reading.zones, reading.zone_id, reading.lat_lng == "swapped").merge_shapes(items)
    raise InputError(
        f"whatif.zone = {zone} is neither LAT,LNG,RADIUS_M nor a map file. Zone ids require --zones."
    )
