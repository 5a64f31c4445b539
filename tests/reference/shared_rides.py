"""Shared rides by brute force: every waiting order is tried in every vehicle, at every two schedule indices.

It shares no code with the engine. Free drivers stay where they are, and each driver has one shift.
"""

from dataclasses import dataclass, field, replace
from itertools import combinations, pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd

from tests.reference.private_rides import (
    compute_cancel_probability,
    compute_decline_probability,
    compute_distance_m,
    compute_expiry_s,
    compute_hour,
    compute_request_s,
    find_best_matching,
    list_round_times_s,
    to_unit_vectors,
)

TOLERANCE_S = 1e-9
MAX_STEP_S = 30
# A vehicle takes another order only if its schedule has at most two stops per seat, plus this many.
MAX_EXTRA_STOPS = 8


@dataclass
class ReferenceStop:
    location: np.ndarray
    order: int = -1  # -1 at a diversion point
    seat_change: int = 0
    dwell_s: float = 0.0
    latest_departure_s: float = np.inf
    departure_s: float = np.nan


@dataclass
class ReferenceVehicle:
    location: np.ndarray  # the start of its current leg
    leg_start_s: float = 0.0
    seats_taken: int = 0
    ready_s: float = 0.0
    schedule: list = field(default_factory=list)

    def find_diversion_point(self, now_s, step_s):
        """Return the next stop, or the next step of the leg: the vehicle will get there whatever it is assigned."""
        if not self.schedule:
            return ReferenceStop(self.location, departure_s=now_s)
        next_stop = self.schedule[0]
        elapsed_s = ((now_s + TOLERANCE_S - self.leg_start_s) // step_s + 1) * step_s
        leg_s = next_stop.departure_s - next_stop.dwell_s - self.leg_start_s
        if next_stop.order < 0 or elapsed_s >= leg_s:
            return next_stop
        point = self.location + (next_stop.location - self.location) * elapsed_s / leg_s
        return ReferenceStop(point / np.linalg.norm(point), departure_s=self.leg_start_s + elapsed_s)

    def set_schedule(self, schedule, order, now_s):
        """Follow `schedule`, which starts at the diversion point and includes the new `order`."""
        if not self.schedule:
            self.schedule = schedule[1:]
            self.leg_start_s = now_s
            return
        # A vehicle that keeps heading for the same stop passes the diversion point without starting a new leg.
        is_between_stops = schedule[0].order < 0 <= self.schedule[0].order
        keeps_next_stop = schedule[1].order != order
        self.schedule = schedule[1:] if is_between_stops and keeps_next_stop else schedule


class ReferenceInsertion(NamedTuple):
    added_delay_s: float
    pickup_m: float
    schedule: list


def sum_dropoff_times_s(schedule):
    return sum(stop.departure_s - stop.dwell_s for stop in schedule if stop.seat_change < 0)


class ReferencePoolingRun:
    """One day of shared rides. `simulate_day` returns the offers, and fills `pickup_s` and `dropoff_s` by order.

    `party_size` and `is_willing` (to share) are by order, and `decline_draws` is indexed [order, driver].
    `compute_leg_s(distance_m, hour)` is the time of a leg.
    """

    def __init__(
        self, orders, shifts, city, passengers, party_size, is_willing, decline_draws, compute_leg_s
    ):
        self._rules = city.rules
        self._pooling = city.pooling
        self._fleet_config = city.fleet_config
        self._cancel_draw = passengers.cancel_draw
        self._decline_draws = decline_draws
        self._compute_leg_s = compute_leg_s
        self._seat_count = self._fleet_config.seats
        self._step_s = max(MAX_STEP_S // self._rules.round_s, 1) * self._rules.round_s

        self._request_s = compute_request_s(orders)
        self._origins = to_unit_vectors(orders["origin_lat"], orders["origin_lng"])
        self._destinations = to_unit_vectors(orders["dest_lat"], orders["dest_lng"])
        trips = zip(compute_distance_m(self._origins, self._destinations), self._request_s, strict=True)
        self._direct_s = np.array([compute_leg_s(trip_m, compute_hour(time_s)) for trip_m, time_s in trips])
        pooling = self._pooling
        self._max_wait_s = np.minimum(pooling.max_wait_s, (pooling.wait_share or np.inf) * self._direct_s)
        max_detour_s = (pooling.detour_share or np.inf) * self._direct_s
        self._max_delay_s = np.minimum(pooling.delay_s, self._max_wait_s + max_detour_s)
        timeout_s = np.minimum(passengers.timeout_s, self._max_wait_s)
        self._expiry_s = compute_expiry_s(self._request_s, timeout_s, self._rules.round_s)
        self._active_from_s = np.where(party_size > self._seat_count, np.inf, self._request_s)
        self._required_seats = np.where(is_willing, party_size, self._seat_count)

        self._vehicles = [ReferenceVehicle(point) for point in to_unit_vectors(shifts["lat"], shifts["lng"])]
        self._shift_start_s = shifts["start_s"].to_numpy()
        self._shift_end_s = shifts["end_s"].to_numpy()
        self._declined_pairs = set()
        self.pickup_s = np.full(len(orders), np.nan)
        self.dropoff_s = np.full(len(orders), np.nan)

    def simulate_day(self):
        """Run every round, and return the offers with the added delay of each."""
        offers = []
        for now_s in list_round_times_s(self._request_s, self._expiry_s, self._rules.round_s):
            self._complete_due_stops(now_s)
            for order, driver, insertion in self._match_round(now_s):
                answer = self._make_offer(order, driver, insertion, now_s)
                offers.append((now_s, order, driver, answer, insertion.added_delay_s))
        self._complete_due_stops(np.inf)
        return pd.DataFrame(offers, columns=["time_s", "order", "driver", "answer", "added_delay_s"])

    def _complete_due_stops(self, now_s):
        for vehicle in self._vehicles:
            while vehicle.schedule and vehicle.schedule[0].departure_s <= now_s + TOLERANCE_S:
                stop = vehicle.schedule.pop(0)
                vehicle.location = stop.location
                vehicle.leg_start_s = stop.departure_s
                vehicle.seats_taken += stop.seat_change
                if stop.seat_change > 0:
                    self.pickup_s[stop.order] = stop.departure_s
                elif stop.seat_change < 0:
                    self.dropoff_s[stop.order] = stop.departure_s - stop.dwell_s

    def _match_round(self, now_s):
        """Return the (order, driver, insertion) of each match, minimising the total added delay."""
        active_orders = np.flatnonzero((self._active_from_s <= now_s) & (now_s <= self._expiry_s))
        ready_drivers = [
            driver
            for driver, vehicle in enumerate(self._vehicles)
            if max(self._shift_start_s[driver], vehicle.ready_s) <= now_s < self._shift_end_s[driver]
        ]
        insertions = {}
        added_delay_s = np.full((len(active_orders), len(ready_drivers)), np.nan)
        for row, column in np.ndindex(added_delay_s.shape):
            insertion = self._find_best_insertion(active_orders[row], ready_drivers[column], now_s)
            if insertion is not None:
                insertions[row, column] = insertion
                added_delay_s[row, column] = insertion.added_delay_s
        if not insertions:
            return []
        matches = zip(*find_best_matching(~np.isnan(added_delay_s), -added_delay_s), strict=True)
        return [
            (active_orders[row], ready_drivers[column], insertions[row, column]) for row, column in matches
        ]

    def _find_best_insertion(self, order, driver, now_s):
        """Return the feasible insertion with the smallest added delay, or None."""
        vehicle = self._vehicles[driver]
        if (order, driver) in self._declined_pairs or len(
            vehicle.schedule
        ) > 2 * self._seat_count + MAX_EXTRA_STOPS:
            return None
        diversion = vehicle.find_diversion_point(now_s, self._step_s)
        pickup_m = compute_distance_m(diversion.location, self._origins[order])
        if pickup_m > self._rules.radius_m:
            return None
        is_committed = bool(vehicle.schedule) and diversion is vehicle.schedule[0]
        stops = vehicle.schedule if is_committed else [diversion, *vehicle.schedule]
        schedules = self._iter_feasible_schedules(order, stops, vehicle.seats_taken, compute_hour(now_s))
        schedule = min(schedules, key=sum_dropoff_times_s, default=None)
        if schedule is None:
            return None
        earliest_dropoff_s = self._request_s[order] + self._direct_s[order]
        added_delay_s = sum_dropoff_times_s(schedule) - sum_dropoff_times_s(stops) - earliest_dropoff_s
        return ReferenceInsertion(added_delay_s, pickup_m, schedule)

    def _make_stops(self, order):
        """Return the pickup and the drop-off of `order`, without departure times."""
        stop_s = self._pooling.stop_s
        pickup = ReferenceStop(
            self._origins[order],
            order,
            seat_change=self._required_seats[order],
            dwell_s=self._rules.boarding_s + stop_s,
            latest_departure_s=self._request_s[order] + self._max_wait_s[order],
        )
        dropoff = ReferenceStop(
            self._destinations[order],
            order,
            seat_change=-self._required_seats[order],
            dwell_s=stop_s,
            latest_departure_s=self._request_s[order]
            + self._direct_s[order]
            + self._max_delay_s[order]
            + stop_s,
        )
        return pickup, dropoff

    def _iter_feasible_schedules(self, order, stops, seats_taken, hour):
        """Yield each way to add `order` after the first of `stops` that meets all time windows and fits the seats."""
        pickup, dropoff = self._make_stops(order)
        # Unchanged legs keep their durations. Each duration includes the dwell time at the leg's end.
        fixed_leg_s = {
            (id(start), id(end)): end.departure_s - start.departure_s for start, end in pairwise(stops)
        }
        fixed_leg_s[id(pickup), id(dropoff)] = self._direct_s[order] + dropoff.dwell_s
        for pickup_index, dropoff_index in combinations(range(1, len(stops) + 2), 2):
            sequence = list(stops)
            sequence.insert(pickup_index, pickup)
            sequence.insert(dropoff_index, dropoff)
            schedule = [replace(stops[0])]
            for start, end in pairwise(sequence):
                new_leg_s = (
                    self._compute_leg_s(compute_distance_m(start.location, end.location), hour) + end.dwell_s
                )
                leg_s = fixed_leg_s.get((id(start), id(end)), new_leg_s)
                schedule.append(replace(end, departure_s=schedule[-1].departure_s + leg_s))
            is_on_time = all(stop.departure_s <= stop.latest_departure_s + TOLERANCE_S for stop in schedule)
            max_seats_taken = seats_taken + np.cumsum([stop.seat_change for stop in schedule]).max()
            if is_on_time and max_seats_taken <= self._seat_count:
                yield schedule

    def _make_offer(self, order, driver, insertion, now_s):
        """Apply the answer of the driver and the passenger to a match, and return that answer."""
        vehicle = self._vehicles[driver]
        ride_start_s = next(stop.departure_s for stop in insertion.schedule if stop.order == order)
        approach_s = ride_start_s - now_s - self._rules.boarding_s
        if self._decline_draws[order, driver] < compute_decline_probability(self._fleet_config, approach_s):
            self._declined_pairs.add((order, driver))
            self._active_from_s[order] = now_s + self._fleet_config.decline_s
            vehicle.ready_s = now_s + self._fleet_config.decline_s
            return "declined"
        self._active_from_s[order] = np.inf
        if self._cancel_draw[order] < self._rules.cancel_scale * compute_cancel_probability(
            insertion.pickup_m
        ):
            return "cancelled"
        vehicle.set_schedule(insertion.schedule, order, now_s)
        return "accepted"
