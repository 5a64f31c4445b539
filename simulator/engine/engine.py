"""The engine, which simulates one day and calls a planner in each round that needs a decision."""

import copy
import math
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from hexcommon.arrays import resize_array
from hexcommon.errors import InputError
from hexcommon.units import DAY_S, HOUR_S, HOURS_PER_DAY
from simulator.city import City
from simulator.config import SEEK_DWELL_S
from simulator.day import Day
from simulator.engine import kernels
from simulator.engine.activities import OrderStatus, RoundStatus
from simulator.engine.buffers import ensure_capacity, make_observation_buffer
from simulator.engine.event_queue import NEVER, ROUND_TOLERANCE
from simulator.engine.initialization import (
    DRIVER_BINS_PER_RADIUS,
    ORDER_BINS_PER_RADIUS,
    build_initial_state,
    make_locations,
)
from simulator.engine.planner_protocol import PlannerProtocol
from simulator.engine.pooling.kernels import finish_schedules
from simulator.engine.records import CELL_COUNTS
from simulator.engine.spatial_hash import SpatialHash, make_spatial_hash
from simulator.observation.briefing import Briefing
from simulator.observation.conditions import Conditions
from simulator.observation.free_drivers import FreeDrivers, Moves
from simulator.observation.pairs import ExpansionRequest, Pairs

# This limit bounds the size of the activity log, which holds every stop and every move.
MAX_DRIVER_HOURS = 1_250_000
# The resolution of a spatial hash, in bins per pickup radius, when its searches are truncated.
TRUNCATED_BINS_PER_RADIUS = 8.0
# A round that is this much earlier than a repositioning or pricing time still counts as reaching it.
DUE_TOLERANCE_S = 1e-6

_NO_MATCHES = np.empty(0, np.intp)
_STOP_STATUSES = (RoundStatus.FINISHED, RoundStatus.PAUSED)


class Engine:
    """One run of `day` in `city` with the drivers of `shifts`, simulated at once or in several calls.

    Attributes
    ----------
    state : SimulationState
        The current state. The object is replaced whenever one of its buffers grows.
    driver_ids : numpy.ndarray
        The id of each driver, by driver index.
    is_finished : bool
        Whether every order is settled.
    """

    def __init__(self, city: City, day: Day, shifts: pd.DataFrame, seed: int = 0) -> None:
        _check_driver_hours(city, day, shifts)
        self.city = city
        self.day = day
        self.seed = seed
        self.state = build_initial_state(city, day, shifts, seed)
        self.driver_ids = shifts["driver_id"].drop_duplicates().to_numpy()
        self.is_finished = False

        self._next_pricing_s = -math.inf
        self._order_count_at_last_pricing = 0
        # The first unsettled order, and the round, at the last call of `observe_free_drivers`.
        self._last_observed_order = 0
        self._last_observed_round = -NEVER
        # Ids are copied as their orders are published, so that a planner cannot read those of later orders.
        self._order_ids = day["order_id"]
        self._published_ids = self._order_ids[:0].copy()
        self._published_id_count = 0
        self._create_views(self.make_briefing())

    def __getstate__(self) -> tuple[dict[str, Any], Briefing]:
        # A copied view would no longer share memory with the state, so `__setstate__` recreates the views.
        view_names = ("_order_count_view", "_truncation_count_view", "_buffer")
        attributes = {name: value for name, value in vars(self).items() if name not in view_names}
        return attributes, self._buffer.briefing

    def __setstate__(self, pickled: tuple[dict[str, Any], Briefing]) -> None:
        attributes, briefing = pickled
        vars(self).update(attributes)
        self._create_views(briefing)

    @property
    def time_s(self) -> float:
        """The time of the current round, in seconds from local midnight."""
        return self.state.now_s.item(0)

    @property
    def base_fares(self) -> np.ndarray:
        """Each order's fare after any pooling discount, and before the price multiplier."""
        return self.state.order_attributes["fare"].copy()

    @property
    def fares(self) -> np.ndarray:
        """Each order's fare after any pooling discount, multiplied as it was quoted."""
        if len(self.state.quoted_multipliers):
            return self.base_fares * self.state.quoted_multipliers
        return self.base_fares

    def make_briefing(self) -> Briefing:
        """Return a new briefing. Its grid, plane and driver ids are copies, which a policy may modify."""
        return Briefing(
            date=self.day.date,
            grid=copy.deepcopy(self.city.grid),
            plane=copy.deepcopy(self.city.plane),
            rules=self.city.rules,
            seed=self.seed,
            timezone=self.day.timezone,
            driver_ids=self.driver_ids.copy(),
            districts=self.city.districts,
            seats=self.city.fleet_config.seats,
            is_pooling=self.city.is_pooling,
        )

    def run_rounds(self, planner: PlannerProtocol, until_s: float = math.inf) -> None:
        """Simulate with `planner` through the first round at or after `until_s`, or to the end of the day."""
        if self.is_finished:
            return
        self._apply_planner_settings(planner)
        while not self.is_finished and self.time_s < until_s:
            if planner.price_interval_s < math.inf and self.time_s >= self._next_pricing_s - DUE_TOLERANCE_S:
                self._update_prices(planner)
            next_move_s = self._compute_next_multiple_s(planner.move_interval_s)
            next_pricing_s = self._compute_next_multiple_s(planner.price_interval_s)
            self._match_rounds(planner, min(next_move_s, until_s, next_pricing_s))
            if not self.is_finished and self.time_s >= next_move_s - DUE_TOLERANCE_S:
                self.apply_moves(planner.move_drivers(self.observe_free_drivers()))
        if self.is_finished:
            self._ensure_capacity()
            if self.state.schedules:
                finish_schedules(self.state.schedules, self.state)
            kernels.finish_activities(self.state)

    def observe_free_drivers(self) -> FreeDrivers:
        """Return the drivers who can be repositioned, and the orders left unserved since the previous call."""
        counters = self.state.counters[0]
        order_count = self._order_count_view.item(0)
        recent_orders = self.state.orders[self._last_observed_order : order_count]
        is_unmatched = recent_orders["status"] == OrderStatus.WAITING
        is_unreported = recent_orders["last_round"] > self._last_observed_round
        unserved_orders = self._last_observed_order + np.flatnonzero(is_unmatched & is_unreported)
        self._last_observed_order = int(counters["first_unsettled_order"])
        self._last_observed_round = int(counters["round_index"])
        speed_mps = self.city.times.speed_mps[int(self.time_s // HOUR_S) % HOURS_PER_DAY]
        return FreeDrivers.from_buffer(self._buffer, speed_mps, order_count, unserved_orders)

    def apply_moves(self, moves: Moves) -> None:
        """Start `moves` between two rounds. A driver who is not free is skipped."""
        self._ensure_capacity()
        destinations = make_locations(self.city.plane, moves.lat, moves.lng, moves.cell)
        kernels.start_repositioning(self.state, np.array(moves.driver, np.intp), destinations)

    def _create_views(self, briefing: Briefing) -> None:
        """Create the views of the state that every round reads. Looking up a record field each time is slower."""
        self._order_count_view = self.state.counters["order_count"]
        self._truncation_count_view = self.state.counters["truncation_count"]
        self._buffer = make_observation_buffer(self.state, briefing, self._published_ids)

    def _apply_planner_settings(self, planner: PlannerProtocol) -> None:
        """Copy the settings of `planner` to the state. The planner may differ between calls of `run_rounds`."""
        state = self.state
        parameters = state.parameters
        state.drivers["is_controlled"][planner.controlled_drivers] = True
        if planner.revisit_s is not None:
            parameters["revisit_rounds"] = max(min(planner.revisit_s, DAY_S) // self.city.rules.round_s, 1)

        # A truncated search is faster with smaller bins. An order's list searches the drivers, and vice versa.
        min_pairs_per_order, min_pairs_per_driver = planner.min_pairs
        if bool(min_pairs_per_order) != bool(parameters["min_pairs_per_order"].item()):
            bins_per_radius = TRUNCATED_BINS_PER_RADIUS if min_pairs_per_order else DRIVER_BINS_PER_RADIUS
            matchable_drivers = self._rebuild_hash(state.matchable_drivers, bins_per_radius)
            state = replace(state, matchable_drivers=matchable_drivers)
        if bool(min_pairs_per_driver) != bool(parameters["min_pairs_per_driver"].item()):
            bins_per_radius = TRUNCATED_BINS_PER_RADIUS if min_pairs_per_driver else ORDER_BINS_PER_RADIUS
            waiting_orders = self._rebuild_hash(state.waiting_orders, bins_per_radius)
            state = replace(state, waiting_orders=waiting_orders)
        parameters["min_pairs_per_order"] = min_pairs_per_order
        parameters["min_pairs_per_driver"] = min_pairs_per_driver
        self.state = state

    def _rebuild_hash(self, table: SpatialHash, bins_per_radius: float) -> SpatialHash:
        """Return a spatial hash with the items of `table`, and `bins_per_radius` bins per pickup radius."""
        rebuilt = make_spatial_hash(len(table.entry_by_item), self.city.rules.radius_m / bins_per_radius)
        if (table.entry_by_item >= 0).any():
            kernels.copy_items(table, rebuilt)
        return rebuilt

    def _compute_next_multiple_s(self, interval_s: float) -> float:
        """Return the first multiple of `interval_s` after the current time; infinite if `interval_s` is."""
        if interval_s == math.inf:
            return math.inf
        return (self.time_s // interval_s + 1) * interval_s

    def _update_prices(self, planner: PlannerProtocol) -> None:
        """Pass the current supply and demand to `planner`, and store the multipliers that it returns."""
        cell_count = len(self.state.cell_centres)
        if len(self.state.cell_multipliers) == 0:
            self.state = replace(
                self.state,
                cell_multipliers=np.ones(cell_count),
                quoted_multipliers=np.ones(len(self.state.orders)),
            )
        state = self.state
        counts = np.zeros(cell_count, CELL_COUNTS)
        kernels.count_supply_and_demand(state.schedules, state, self._order_count_at_last_pricing, counts)
        self._next_pricing_s = self._compute_next_multiple_s(planner.price_interval_s)
        self._order_count_at_last_pricing = self._order_count_view.item(0)
        conditions = Conditions(
            time_s=self.time_s,
            multiplier=state.cell_multipliers.copy(),
            free=counts["free_drivers"].copy(),
            fetching=counts["en_route_orders"].copy(),
            waiting=counts["waiting_orders"].copy(),
            requests=counts["quoted_orders"].copy(),
            priced_out=counts["priced_out_orders"].copy(),
        )
        state.cell_multipliers[:] = planner.compute_multipliers(conditions)

    def _match_rounds(self, planner: PlannerProtocol, until_s: float) -> None:
        """Match every round through the first at or after `until_s`, without repositioning or pricing."""
        pause_round = math.ceil(min(until_s / self.city.rules.round_s - ROUND_TOLERANCE, NEVER))
        buffer_full = RoundStatus.BUFFER_FULL
        matched_pairs = _NO_MATCHES
        while True:
            # `result` is either the pair count of an open round or a RoundStatus.
            result = planner.advance_rounds(self.state, matched_pairs, pause_round)
            if result in _STOP_STATUSES:
                break
            previous_pair_count = 0
            while result != buffer_full:
                order_count = self._order_count_view.item(0)
                first_new_id = self._published_id_count
                self._published_ids[first_new_id:order_count] = self._order_ids[first_new_id:order_count]
                self._published_id_count = order_count
                truncation_count = self._truncation_count_view.item(0)
                pairs = Pairs(self._buffer, result, order_count, truncation_count, previous_pair_count)
                answer = planner.assign_pairs(pairs)
                if not isinstance(answer, ExpansionRequest):
                    matched_pairs = answer
                    break
                previous_pair_count = result
                result = kernels.expand_truncated_lists(self.state, answer.truncation_indices)
            if result == buffer_full:
                self._ensure_capacity()
        self.is_finished = result == RoundStatus.FINISHED

    def _ensure_capacity(self) -> None:
        """Grow the buffers that are too short, and recreate the planner's views of them."""
        state = ensure_capacity(self.state)
        if state is not self.state:
            self.state = state
            self._published_ids = resize_array(self._published_ids, len(state.requests))
            self._create_views(self._buffer.briefing)


def _check_driver_hours(city: City, day: Day, shifts: pd.DataFrame) -> None:
    """Raise InputError if `shifts` put so many hours on duty in `day` that the activity log would be too large."""
    shift_bounds_s = np.clip(shifts[["start_s", "end_s"]].to_numpy(float), day.start_s, day.request_s[-1])
    driver_hours = np.diff(shift_bounds_s).sum() / HOUR_S
    # Shorter stops log more intervals per hour.
    dwell_s = city.fleet_config.mean_dwell_s
    max_driver_hours = MAX_DRIVER_HOURS * min(dwell_s / SEEK_DWELL_S, 1)
    if driver_hours > max_driver_hours:
        condition = f" with fleet.dwell_s={dwell_s:g}" if max_driver_hours < MAX_DRIVER_HOURS else ""
        raise InputError(
            f"The fleet is on duty for {driver_hours:,.0f} hours on {day.date}; the limit is "
            f"{max_driver_hours:,.0f}{condition}. Simulate fewer drivers, or fewer hours."
        )
