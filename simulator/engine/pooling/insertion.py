"""The insertion heuristic: find the best indices for an order's two stops in a schedule, and insert them."""

import math
from typing import Any

from hexcommon.jit.decorators import jit_inline, jit_internal
from simulator.engine.activities import is_pooling_leg
from simulator.engine.state import SimulationState, VehicleSchedules
from simulator.engine.travel_time import compute_drive_s
from simulator.observation.buffer import NO_INDEX

# This tolerance prevents rounding from violating a time window that is met exactly.
TIME_TOLERANCE_S = 1e-9
# An insertion adds a pickup, a drop-off and at most one diversion point.
MAX_STOPS_PER_INSERTION = 3


@jit_inline
def compute_leg_s(state: SimulationState, origin: Any, destination: Any, hour: int) -> float:
    """Return the time of a leg. Every leg is driven at the speed of rides, regardless of `empty_speed`."""
    return compute_drive_s(state, origin, destination, hour) * state.parameters[0].empty_speed


@jit_inline
def find_best_insertion(
    schedules: VehicleSchedules,
    state: SimulationState,
    order_index: int,
    driver_index: int,
    hour: int,
    best: Any,
) -> float:
    """Write to `best` the INSERTION with the smallest added delay that meets every time window and fits the seats.

    The existing stops keep their order, and unchanged legs keep their durations. Return the time of day at which
    the order's ride would start, or infinity if no insertion is feasible.
    """
    parameters = state.parameters[0]
    driver = state.drivers[driver_index]
    vehicle = schedules.vehicles[driver_index]
    stops = schedules.stops[driver_index]
    rider = schedules.riders[order_index]
    origin = state.orders[order_index].origin
    best.added_delay_s = math.inf
    best_pickup_s = math.inf
    if vehicle.stop_count + MAX_STOPS_PER_INSERTION > len(stops):
        return best_pickup_s

    first_pickup_index = 1 if vehicle.is_committed else 0
    for pickup_index in range(first_pickup_index, vehicle.stop_count + 1):
        if pickup_index > 0:
            previous_stop = stops[pickup_index - 1]
            location = previous_stop.location
            departure_s = previous_stop.departure_s
            seats_taken = previous_stop.seats_taken
        else:
            location = driver.location
            departure_s = driver.activity_end_s if is_pooling_leg(driver.activity) else state.now_s[0]
            seats_taken = vehicle.seats_taken
        if departure_s > rider.latest_pickup_s:
            break
        if seats_taken + rider.required_seats > parameters.seat_count:
            continue
        arrival_s = departure_s + compute_leg_s(state, location, origin, hour)
        pickup_s = arrival_s + parameters.boarding_s + parameters.stop_s
        if pickup_s <= rider.latest_pickup_s + TIME_TOLERANCE_S and _try_dropoff_indices(
            schedules, state, order_index, driver_index, hour, pickup_index, pickup_s, best
        ):
            best_pickup_s = pickup_s
    return best_pickup_s


@jit_internal
def _try_dropoff_indices(
    schedules: VehicleSchedules,
    state: SimulationState,
    order_index: int,
    driver_index: int,
    hour: int,
    pickup_index: int,
    pickup_s: float,
    best: Any,
) -> bool:
    """Try each drop-off index for a pickup before stop `pickup_index`, and return whether one improved `best`."""
    parameters = state.parameters[0]
    order = state.orders[order_index]
    rider = schedules.riders[order_index]
    vehicle = schedules.vehicles[driver_index]
    stops = schedules.stops[driver_index]
    stop_count = vehicle.stop_count
    schedule_end_s = stops[stop_count - 1].departure_s if stop_count else state.now_s[0]
    has_improved = False
    pickup_detour_s = 0.0
    enclosed_dropoffs = 0  # the other riders' drop-offs between the new pickup and the new drop-off

    for dropoff_index in range(pickup_index, stop_count + 1):
        dropoff_s = pickup_s + rider.direct_s
        if dropoff_index > pickup_index:
            previous_stop = stops[dropoff_index - 1]
            if dropoff_index == pickup_index + 1:
                arrival_s = pickup_s + compute_leg_s(state, order.origin, previous_stop.location, hour)
                pickup_detour_s = arrival_s + previous_stop.dwell_s - previous_stop.departure_s
            departure_s = previous_stop.departure_s + pickup_detour_s
            # If this stop is infeasible with the new rider aboard, so is every later drop-off index.
            if departure_s > previous_stop.latest_departure_s + TIME_TOLERANCE_S:
                break
            if previous_stop.seats_taken + rider.required_seats > parameters.seat_count:
                break
            dropoff_s = departure_s + compute_leg_s(state, previous_stop.location, order.dest, hour)
            if previous_stop.seat_change < 0:
                enclosed_dropoffs += 1
        if not dropoff_s <= rider.latest_dropoff_s + TIME_TOLERANCE_S or dropoff_s == math.inf:
            continue

        added_s = dropoff_s + parameters.stop_s - schedule_end_s
        later_dropoffs = 0
        if dropoff_index < stop_count:
            next_stop = stops[dropoff_index]
            leg_s = compute_leg_s(state, order.dest, next_stop.location, hour)
            arrival_s = dropoff_s + parameters.stop_s + leg_s
            added_s = arrival_s + next_stop.dwell_s - next_stop.departure_s
            later_dropoffs = next_stop.remaining_dropoffs
            if added_s > next_stop.slack_s + TIME_TOLERANCE_S:
                continue

        rider_delay_s = dropoff_s - rider.direct_s - state.order_attributes[order_index].request_s
        added_delay_s = rider_delay_s + enclosed_dropoffs * pickup_detour_s + later_dropoffs * added_s
        if added_delay_s < best.added_delay_s - TIME_TOLERANCE_S:
            best.added_delay_s = added_delay_s
            best.added_s = added_s
            best.busy_s = schedule_end_s - state.now_s[0]
            best.pickup_index = pickup_index
            best.dropoff_index = dropoff_index
            best.pickup_detour_s = pickup_detour_s
            best.dropoff_s = dropoff_s
            is_last_stop = dropoff_index == stop_count
            best.end_cell = order.dest.cell if is_last_stop else stops[stop_count - 1].location.cell
            best.seats_taken = vehicle.seats_taken
            has_improved = True
    return has_improved


@jit_inline
def apply_insertion(
    schedules: VehicleSchedules,
    state: SimulationState,
    order_index: int,
    driver_index: int,
    pickup_s: float,
    insertion: Any,
) -> None:
    """Add the order's stops to the driver's schedule as `insertion` specifies. The ride starts at `pickup_s`."""
    parameters = state.parameters[0]
    driver = state.drivers[driver_index]
    vehicle = schedules.vehicles[driver_index]
    stops = schedules.stops[driver_index]
    order = state.orders[order_index]
    rider = schedules.riders[order_index]
    for stop_index in range(insertion.pickup_index, vehicle.stop_count):
        is_before_dropoff = stop_index < insertion.dropoff_index
        stops[stop_index].departure_s += insertion.pickup_detour_s if is_before_dropoff else insertion.added_s

    # The stops are inserted from last to first, so that the earlier indices stay valid.
    dropoff = _insert_stop(
        vehicle, stops, insertion.dropoff_index, order.dest, order_index, -rider.required_seats
    )
    dropoff.departure_s = insertion.dropoff_s + parameters.stop_s
    dropoff.dwell_s = parameters.stop_s
    dropoff.latest_departure_s = rider.latest_dropoff_s + parameters.stop_s
    pickup = _insert_stop(
        vehicle, stops, insertion.pickup_index, order.origin, order_index, rider.required_seats
    )
    pickup.departure_s = pickup_s
    pickup.dwell_s = parameters.boarding_s + parameters.stop_s
    pickup.latest_departure_s = rider.latest_pickup_s
    if insertion.pickup_index == 0 and is_pooling_leg(driver.activity):
        diversion = _insert_stop(vehicle, stops, 0, driver.location, NO_INDEX, 0)
        diversion.departure_s = driver.activity_end_s
        diversion.dwell_s = 0.0
        diversion.latest_departure_s = math.inf
        vehicle.is_committed = True

    # Recompute the cumulative fields backward from the last stop, after which the vehicle is empty.
    seats_taken = 0
    slack_s = math.inf
    remaining_dropoffs = 0
    for stop_index in range(vehicle.stop_count - 1, -1, -1):
        stop = stops[stop_index]
        slack_s = min(slack_s, stop.latest_departure_s - stop.departure_s)
        if stop.seat_change < 0:
            remaining_dropoffs += 1
        stop.seats_taken = seats_taken
        stop.slack_s = slack_s
        stop.remaining_dropoffs = remaining_dropoffs
        seats_taken -= stop.seat_change
    last_stop = stops[vehicle.stop_count - 1]
    driver.destination = last_stop.location
    driver.final_end_s = last_stop.departure_s


@jit_internal
def _insert_stop(
    vehicle: Any, stops: Any, stop_index: int, location: Any, order_index: int, seat_change: int
) -> Any:
    """Insert a stop at `stop_index` of `stops`, and return its record. The caller sets its times."""
    for later_index in range(vehicle.stop_count, stop_index, -1):
        stops[later_index] = stops[later_index - 1]
    vehicle.stop_count += 1
    stop = stops[stop_index]
    stop.location = location
    stop.order = order_index
    stop.seat_change = seat_change
    return stop
