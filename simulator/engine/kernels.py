"""The engine's compiled entry points, which Python calls and Numba caches on disk."""

import numpy as np

from hexcommon.jit.decorators import jit_entry_point
from simulator.engine.activities import Activity, OrderStatus, RoundStatus, Side, is_free
from simulator.engine.candidates import expand_candidates, find_candidates
from simulator.engine.drivers import (
    enqueue_next_event,
    publish_location,
    schedule_shift_start,
    start_activity,
    start_idle,
    start_move,
)
from simulator.engine.geometry import snap_to_network
from simulator.engine.orders import is_still_waiting, publish_order
from simulator.engine.spatial_hash import SpatialHash, put_item
from simulator.engine.state import SimulationState, VehicleSchedules


@jit_entry_point
def schedule_first_shifts(state: SimulationState) -> None:
    """Queue the start of every driver's first shift."""
    for driver_index in range(len(state.drivers)):
        driver = state.drivers[driver_index]
        schedule_shift_start(state, driver, driver.activity_start_s)
        enqueue_next_event(state, driver_index)


@jit_entry_point
def expand_truncated_lists(state: SimulationState, truncation_indices: np.ndarray) -> int:
    """Expand the candidate lists `truncation_indices`, and return the round's new pair count or BUFFER_FULL."""
    if expand_candidates(state, truncation_indices):
        return state.counters[0].pair_count
    return RoundStatus.BUFFER_FULL.value


@jit_entry_point
def copy_items(source: SpatialHash, target: SpatialHash) -> None:
    """Insert every item of `source` into `target`."""
    for item_index in range(len(source.entry_by_item)):
        entry_index = source.entry_by_item[item_index]
        if entry_index >= 0:
            put_item(target, item_index, source.entries[entry_index])


@jit_entry_point
def start_repositioning(state: SimulationState, driver_indices: np.ndarray, destinations: np.ndarray) -> None:
    """Send each of `driver_indices` who is free to its element of `destinations`.

    A driver stands still if the destination has a negative cell, or if there is no route to it.
    """
    now_s = state.now_s[0]
    for move_index in range(len(driver_indices)):
        driver_index = driver_indices[move_index]
        driver = state.drivers[driver_index]
        if not is_free(driver.activity):
            continue
        driver.idle_since_s = now_s
        destination = destinations[move_index]
        if len(state.route_s):
            snap_to_network(state, destination)
        if destination.cell < 0 or not start_move(
            state, driver_index, destination, Activity.REPOSITION, now_s
        ):
            start_idle(state, driver_index, now_s)
        enqueue_next_event(state, driver_index)


@jit_entry_point
def finish_activities(state: SimulationState) -> None:
    """Log every driver's last activity once all orders are settled. Rides in progress run to their end."""
    now_s = state.now_s[0]
    for driver_index in range(len(state.drivers)):
        driver = state.drivers[driver_index]
        if driver.activity == Activity.SERVE:
            driver.location = state.orders[driver.order].dest
            if driver.next_order >= 0:
                start_activity(state, driver_index, Activity.SERVE, driver.activity_end_s)
                driver.order = driver.next_order
                driver.activity_end_s = driver.final_end_s
                driver.location = state.orders[driver.order].dest
            start_activity(state, driver_index, Activity.OFF_DUTY, driver.activity_end_s)
        elif driver.activity != Activity.OFF_DUTY:
            start_activity(state, driver_index, Activity.OFF_DUTY, now_s)


@jit_entry_point
def count_supply_and_demand(
    schedules: VehicleSchedules | None, state: SimulationState, first_quoted_order: int, counts: np.ndarray
) -> None:
    """Add the current supply and demand to the CELL_COUNTS records `counts`.

    Quotes are counted from the order `first_quoted_order` onward. `schedules` is an argument so that Numba prunes
    the unused branch.
    """
    counters = state.counters[0]
    now_s = state.now_s[0]
    for driver_index in range(len(state.drivers)):
        driver = state.drivers[driver_index]
        if is_free(driver.activity):
            counts[state.positions[driver_index].cell].free_drivers += 1
        if schedules is not None:
            for stop in schedules.stops[driver_index, : schedules.vehicles[driver_index].stop_count]:
                if stop.seat_change > 0:
                    counts[stop.location.cell].en_route_orders += 1
        elif driver.activity == Activity.SERVE:
            order = state.orders[driver.order if driver.next_order < 0 else driver.next_order]
            offer = state.offers[order.last_offer]
            if offer.time_s + offer.pickup_s > now_s:
                counts[order.origin.cell].en_route_orders += 1
    for order_index in range(counters.first_unsettled_order, counters.order_count):
        if is_still_waiting(state, order_index):
            counts[state.orders[order_index].origin.cell].waiting_orders += 1
    for order in state.orders[first_quoted_order : counters.order_count]:
        counts[order.origin.cell].quoted_orders += 1
        if order.status == OrderStatus.PRICED_OUT:
            counts[order.origin.cell].priced_out_orders += 1


@jit_entry_point
def publish_live_round(state: SimulationState) -> int:
    """Publish all drivers and orders of `state` as one round, and return its pair count.

    If that count exceeds the length of the pair buffers, the caller must grow them and repeat the call.
    """
    for driver_index in range(len(state.drivers)):
        driver = state.drivers[driver_index]
        publish_location(state, driver.location, state.positions[driver_index])
        if driver.is_matchable:
            put_item(state.matchable_drivers, driver_index, driver.location)
    counters = state.counters[0]
    counters.pair_count = 0
    counters.round_index = 0
    for order_index in range(len(state.orders)):
        publish_order(state, order_index)
        find_candidates(state, Side.ORDER, order_index)
    return counters.pair_count


@jit_entry_point
def index_access_nodes(state: SimulationState, node_locations: np.ndarray) -> None:
    """Insert the road network's access nodes, at `node_locations`, into `state.access_nodes`."""
    for node_index in range(len(node_locations)):
        put_item(state.access_nodes, node_index, node_locations[node_index])


@jit_entry_point
def snap_locations(state: SimulationState, locations: np.ndarray) -> None:
    """Set the access node of each of `locations`."""
    for location_index in range(len(locations)):
        snap_to_network(state, locations[location_index])
