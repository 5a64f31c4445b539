"""The movement of a shared vehicle through its schedule, one leg at a time."""

import math
from typing import Any

from hexcommon.jit.decorators import jit_inline, jit_internal
from simulator.engine.activities import Activity, is_pooling_leg
from simulator.engine.drivers import mark_matchable, mark_unmatchable, schedule_event, start_activity
from simulator.engine.geometry import compute_squared_chord, find_nearest_cell, interpolate_location
from simulator.engine.pooling.insertion import apply_insertion
from simulator.engine.spatial_hash import compute_arc_m, find_neighbours
from simulator.engine.state import SimulationState, VehicleSchedules
from simulator.engine.travel_time import get_hour_of_day
from simulator.observation.buffer import NO_INDEX

# The search for the next access node on a route starts at this radius, and grows by this factor.
INITIAL_NODE_RADIUS_M = 300.0
NODE_RADIUS_GROWTH_FACTOR = 3
# In that search, one second of detour through a node costs as much as this many seconds of timing error.
DETOUR_COST_WEIGHT = 5.0


@jit_inline
def assign_shared_ride(
    schedules: VehicleSchedules, state: SimulationState, order_index: int, driver_index: int, pair_index: int
) -> None:
    """Apply the insertion of `pair_index` to the driver's schedule, and start the vehicle if it was free."""
    now_s = state.now_s[0]
    pickup_s = now_s + state.pair_pickup_s[pair_index]
    apply_insertion(schedules, state, order_index, driver_index, pickup_s, state.insertions[pair_index])
    if not is_pooling_leg(state.drivers[driver_index].activity):
        _start_leg(schedules, state, driver_index, now_s)
    _update_availability(state, driver_index, now_s)


@jit_inline
def follow_schedule(
    schedules: VehicleSchedules | None, state: SimulationState, driver_index: int, now_s: float
) -> bool:
    """Handle the event of a vehicle on a leg, and return whether its schedule has stops left.

    `schedules` is an argument so that Numba prunes the rest of the function if it is None.
    """
    if schedules is None:
        return False
    if now_s >= state.drivers[driver_index].activity_end_s:
        if not schedules.vehicles[driver_index].is_committed:
            _advance_to_diversion_point(schedules, state, driver_index)
        elif not complete_first_stop(schedules, state, driver_index):
            return False
    _update_availability(state, driver_index, now_s)
    return True


@jit_internal
def complete_first_stop(schedules: VehicleSchedules, state: SimulationState, driver_index: int) -> bool:
    """Record and remove the first stop of the driver's schedule. Start the next leg and return True if any is left."""
    driver = state.drivers[driver_index]
    vehicle = schedules.vehicles[driver_index]
    stops = schedules.stops[driver_index]
    stop = stops[0]
    now_s = stop.departure_s
    if stop.seat_change > 0:
        schedules.riders[stop.order].pickup_s = now_s
    elif stop.seat_change < 0:
        schedules.riders[stop.order].dropoff_s = now_s - stop.dwell_s
    driver.location = stop.location
    driver.order = stop.order
    driver.activity_end_s = now_s
    driver.idle_since_s = now_s
    vehicle.seats_taken = stop.seats_taken
    vehicle.is_committed = False

    vehicle.stop_count -= 1
    for stop_index in range(vehicle.stop_count):
        stops[stop_index] = stops[stop_index + 1]
    if vehicle.stop_count:
        _start_leg(schedules, state, driver_index, now_s)
    return vehicle.stop_count > 0


@jit_internal
def _start_leg(schedules: VehicleSchedules, state: SimulationState, driver_index: int, now_s: float) -> None:
    """Start the leg from the driver's location to the first stop of the schedule."""
    driver = state.drivers[driver_index]
    activity = Activity.OCCUPIED if schedules.vehicles[driver_index].seats_taken else Activity.EN_ROUTE
    start_activity(state, driver_index, activity, now_s)
    driver.move_origin = driver.location
    driver.activity_end_s = now_s
    _advance_to_diversion_point(schedules, state, driver_index)


@jit_inline
def _update_availability(state: SimulationState, driver_index: int, now_s: float) -> None:
    """Schedule the vehicle's next event. It is matchable on every leg, except after a decline or after its shift."""
    driver = state.drivers[driver_index]
    if driver.ready_s <= now_s < driver.shift_end_s:
        mark_matchable(state, driver_index)
    else:
        mark_unmatchable(state, driver_index)
    event_s = driver.activity_end_s
    if now_s < driver.ready_s:
        event_s = min(event_s, driver.ready_s)
    schedule_event(state, driver, event_s)


@jit_internal
def _advance_to_diversion_point(
    schedules: VehicleSchedules, state: SimulationState, driver_index: int
) -> None:
    """Move the driver to the next point at which the vehicle can divert: one step along the leg, or its end."""
    driver = state.drivers[driver_index]
    stop = schedules.stops[driver_index, 0]
    leg_s = stop.departure_s - stop.dwell_s - driver.activity_start_s
    step_end_s = driver.activity_end_s + state.parameters[0].move_step_s
    elapsed_s = step_end_s - driver.activity_start_s
    if elapsed_s < leg_s:
        if driver.move_origin.access_node < 0 or stop.location.access_node < 0:
            interpolate_location(state, driver.location, driver.move_origin, stop.location, elapsed_s / leg_s)
            driver.activity_end_s = step_end_s
            return
        if _advance_along_route(state, driver, stop.location, leg_s, step_end_s):
            return
    driver.location = stop.location
    driver.activity_end_s = stop.departure_s
    schedules.vehicles[driver_index].is_committed = True


@jit_inline
def _advance_along_route(
    state: SimulationState, driver: Any, destination: Any, leg_s: float, target_s: float
) -> bool:
    """Move `driver` to the access node that best fits the fastest route to `destination` at about `target_s`.

    Only the times between nodes are stored, and not the routes, so each nearby node is scored by its detour and
    its timing error. Return False if no node is left before the end of the leg, which lasts `leg_s`.
    """
    origin = driver.move_origin
    location = driver.location
    nodes = state.neighbour_indices
    hour = get_hour_of_day(driver.activity_start_s)
    speed_mps = state.speed_mps[hour]
    road_scale = state.road_scale[hour]
    full_route_s = state.route_s[destination.access_node, origin.access_node]
    remaining_route_s = state.route_s[destination.access_node, location.access_node]
    # The leg's scheduled duration may differ from the travel model's time in this hour.
    time_scale = leg_s / ((origin.access_m + destination.access_m) / speed_mps + full_route_s * road_scale)
    remaining_m = compute_arc_m(compute_squared_chord(location, destination))
    max_radius_m = INITIAL_NODE_RADIUS_M + NODE_RADIUS_GROWTH_FACTOR * remaining_m

    radius_m = INITIAL_NODE_RADIUS_M
    best_node = NO_INDEX
    best_cost = math.inf
    best_arrival_s = 0.0
    while best_node < 0 and radius_m < max_radius_m:
        node_count = find_neighbours(
            state.access_nodes, location, radius_m, nodes, state.neighbour_distances_m
        )
        for neighbour in range(node_count):
            node = nodes[neighbour]
            from_node_s = state.route_s[destination.access_node, node]
            if from_node_s < remaining_route_s:
                to_node_s = state.route_s[node, origin.access_node]
                elapsed_s = time_scale * (origin.access_m / speed_mps + to_node_s * road_scale)
                arrival_s = driver.activity_start_s + elapsed_s
                detour_s = (to_node_s + from_node_s - full_route_s) * road_scale
                cost = DETOUR_COST_WEIGHT * detour_s + abs(arrival_s - target_s)
                if cost < best_cost and driver.activity_end_s < arrival_s < driver.activity_start_s + leg_s:
                    best_node = node
                    best_cost = cost
                    best_arrival_s = arrival_s
        radius_m *= NODE_RADIUS_GROWTH_FACTOR
    if best_node < 0:
        return False

    entry = state.access_nodes.entries[state.access_nodes.entry_by_item[best_node]]
    location.x = entry.x
    location.y = entry.y
    location.z = entry.z
    location.access_node = best_node
    location.access_m = 0.0
    location.cell = find_nearest_cell(state, location, destination.cell)
    driver.activity_end_s = best_arrival_s
    return True
