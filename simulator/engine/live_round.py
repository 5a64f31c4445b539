"""Candidate pairs for the rounds of a real platform, found by the same code as in a simulation."""

from dataclasses import replace
from datetime import date
from typing import Any

import numpy as np
import pandas as pd

from hexcommon.arrays import resize_array
from simulator.city import City
from simulator.day import Day
from simulator.engine import kernels
from simulator.engine.buffers import (
    DEFAULT_GROWTH_FACTOR,
    PAIR_BUFFER_NAMES,
    check_pair_count,
    make_observation_buffer,
)
from simulator.engine.initialization import (
    DRIVER_BINS_PER_RADIUS,
    build_initial_state,
    locate_in_city,
    make_order_attributes,
)
from simulator.engine.records import DRIVER, ORDER
from simulator.engine.spatial_hash import make_spatial_hash
from simulator.engine.state import SimulationState
from simulator.observation.briefing import Briefing
from simulator.observation.buffer import FREE_NOW, NO_INDEX, POSITION, REQUEST
from simulator.observation.pairs import Pairs

type Columns = dict[str, np.ndarray]

_NO_SHIFTS = pd.DataFrame(columns=["driver_id", "lat", "lng", "start_s", "end_s"], dtype=float)


class LiveRoundBuilder:
    """Builds the `Pairs` of each round of one day from tables of orders and drivers.

    An order keeps its index from round to round. A driver's index is the row in the current round's table.
    """

    def __init__(self, city: City, briefing: Briefing) -> None:
        self._city = city
        self._briefing = briefing
        placeholder_day = _make_placeholder_day(city, briefing.date)
        # Each round's state shares the grid, the travel model and the pair buffers of this one.
        self._base_state = build_initial_state(city, placeholder_day, _NO_SHIFTS, seed=0)
        self._order_index_by_id: dict[object, int] = {}
        self._requests = np.zeros(0, REQUEST)

    def build_pairs(self, time_s: float, orders: Columns, drivers: Columns) -> tuple[Pairs, np.ndarray]:
        """Return the candidate pairs of the round at `time_s`, and the row in `orders` of each pair's order.

        `orders` has the columns `order_id`, `request_s`, `duration_s`, `fare`, and the coordinates of origin and
        destination. `drivers` has `lat`, `lng` and `free_s`. A driver whose `free_s` is after `time_s` is located
        at the end of the ride, and is not a candidate. Times are in seconds from the day's midnight.
        """
        state = self._make_round_state(time_s, orders, drivers)
        pair_count = kernels.publish_live_round(state)
        if pair_count > len(state.pair_order):
            check_pair_count(pair_count, time_s)
            pair_buffers: dict[str, Any] = {
                name: np.zeros(DEFAULT_GROWTH_FACTOR * pair_count, getattr(state, name).dtype)
                for name in PAIR_BUFFER_NAMES
            }
            self._base_state = replace(self._base_state, **pair_buffers)
            state = replace(state, **pair_buffers)
            pair_count = kernels.publish_live_round(state)

        # The kernel refers to orders by row, whereas a policy needs indices that last for the day.
        order_indices = self._assign_order_indices(orders)
        order_rows = state.pair_order[:pair_count].copy()
        state.pair_order[:pair_count] = order_indices[order_rows]
        self._requests[order_indices] = state.requests
        buffer = make_observation_buffer(replace(state, requests=self._requests), self._briefing, np.empty(0))
        return Pairs(buffer, pair_count, len(self._order_index_by_id)), order_rows

    def _make_round_state(self, time_s: float, orders: Columns, drivers: Columns) -> SimulationState:
        """Return a state that holds only `orders` and `drivers`, at `time_s`."""
        order_records = np.zeros(len(orders["fare"]), ORDER)
        order_records["origin"] = self._make_locations(orders["origin_lat"], orders["origin_lng"])
        order_records["dest"] = self._make_locations(orders["dest_lat"], orders["dest_lng"])
        order_records["duration_s"] = orders["duration_s"]
        order_records["last_offer"] = NO_INDEX

        driver_count = len(drivers["lat"])
        is_busy = drivers["free_s"] > time_s
        driver_records = np.zeros(driver_count, DRIVER)
        driver_records["location"] = self._make_locations(drivers["lat"], drivers["lng"])
        driver_records["is_matchable"] = ~is_busy
        positions = np.zeros(driver_count, POSITION)
        positions["free_s"] = np.where(is_busy, drivers["free_s"], FREE_NOW)
        positions["destination_cell"] = NO_INDEX

        bin_size_m = self._city.rules.radius_m / DRIVER_BINS_PER_RADIUS
        search_capacity = driver_count + len(self._base_state.neighbour_indices)
        return replace(
            self._base_state,
            orders=order_records,
            order_attributes=make_order_attributes(orders["request_s"], orders),
            drivers=driver_records,
            matchable_drivers=make_spatial_hash(driver_count, bin_size_m),
            neighbour_indices=np.empty(search_capacity, np.int32),
            neighbour_distances_m=np.empty(search_capacity),
            now_s=np.array([time_s], float),
            requests=np.zeros(len(order_records), REQUEST),
            positions=positions,
        )

    def _assign_order_indices(self, orders: Columns) -> np.ndarray:
        """Return the index in the day of each of `orders`. New orders are numbered in order of request time."""
        index_by_id = self._order_index_by_id
        order_ids = orders["order_id"].tolist()
        for row in np.argsort(orders["request_s"], kind="stable").tolist():
            index_by_id.setdefault(order_ids[row], len(index_by_id))
        if len(index_by_id) > len(self._requests):
            self._requests = resize_array(self._requests, DEFAULT_GROWTH_FACTOR * len(index_by_id))
        return np.array([index_by_id[order_id] for order_id in order_ids], np.intp)

    def _make_locations(self, lat: np.ndarray, lng: np.ndarray) -> np.ndarray:
        """Return LOCATION records for the points (`lat`, `lng`), snapped to the road network if there is one."""
        locations = locate_in_city(self._city, lat, lng)
        if len(self._base_state.route_s):
            kernels.snap_locations(self._base_state, locations)
        return locations


def _make_placeholder_day(city: City, day_date: date) -> Day:
    """Return a day with one order, which is never published. `build_initial_state` requires a day."""
    lat = city.grid.lat[:1]
    lng = city.grid.lng[:1]
    orders = pd.DataFrame(
        {
            "order_id": 0,
            "request_time": pd.Timestamp(day_date),
            "origin_lat": lat,
            "origin_lng": lng,
            "dest_lat": lat,
            "dest_lng": lng,
            "duration_s": 1.0,
            "fare": 0.0,
        }
    )
    return Day(day_date, orders, city.rules.resolution)
