"""The state transitions of a driver: starting a stop, a move or a ride, and scheduling the next event.

Each driver has one pending event. `schedule_event` sets its time, possibly several times in a round, and
`enqueue_next_event` then puts it in the event queue.
"""

import math
from typing import Any

from hexcommon.jit.decorators import jit_inline, jit_internal
from simulator.engine.activities import Activity, is_free, is_moving, is_pooling_leg
from simulator.engine.cruising import draw_dwell_s
from simulator.engine.event_queue import NEVER, ROUND_TOLERANCE, insert_event, remove_event
from simulator.engine.geometry import find_nearest_cell
from simulator.engine.spatial_hash import put_item, remove_item
from simulator.engine.state import SimulationState
from simulator.engine.travel_time import compute_arrival_s
from simulator.observation.buffer import FREE_NOW, NO_INDEX


@jit_internal
def start_activity(state: SimulationState, driver_index: int, activity: Activity, now_s: float) -> None:
    """Log the driver's current activity as ending at `now_s`, and start `activity`."""
    driver = state.drivers[driver_index]
    counters = state.counters[0]
    interval = state.intervals[counters.interval_count]
    counters.interval_count += 1
    interval.driver = driver_index
    interval.activity = driver.activity
    interval.order = driver.order
    interval.start_s = driver.activity_start_s
    interval.start_cell = driver.activity_start_cell
    interval.end_s = now_s
    interval.end_cell = driver.location.cell
    interval.x = driver.location.x
    interval.y = driver.location.y
    interval.z = driver.location.z

    driver.activity = activity
    driver.order = NO_INDEX
    driver.activity_start_s = now_s
    driver.activity_start_cell = driver.location.cell


@jit_internal
def start_idle(state: SimulationState, driver_index: int, now_s: float) -> None:
    """Stop the driver, who is then free unless the delay after a declined offer has not yet passed."""
    driver = state.drivers[driver_index]
    if now_s < driver.ready_s:
        start_activity(state, driver_index, Activity.DECLINE, now_s)
        schedule_event(state, driver, min(driver.ready_s, driver.shift_end_s))
    else:
        start_activity(state, driver_index, Activity.IDLE, now_s)
        mark_matchable(state, driver_index)
        schedule_event(state, driver, now_s + draw_dwell_s(state, driver, now_s))


@jit_internal
def start_move(
    state: SimulationState, driver_index: int, destination: Any, activity: Activity, now_s: float
) -> bool:
    """Start a move to `destination`, during which the driver stays free. Return False if there is no route."""
    driver = state.drivers[driver_index]
    arrival_s = compute_arrival_s(state, driver.location, destination, now_s)
    if arrival_s == math.inf:
        return False
    start_activity(state, driver_index, activity, now_s)
    driver.move_origin = driver.location
    driver.destination = destination
    driver.activity_end_s = arrival_s
    schedule_event(state, driver, min(now_s + state.parameters[0].move_step_s, arrival_s))
    return True


@jit_inline
def assign_ride(
    state: SimulationState,
    driver_index: int,
    order_index: int,
    now_s: float,
    pickup_s: float,
    dropoff_s: float,
) -> None:
    """Start an unshared ride, or queue it behind the current one. `pickup_s` and `dropoff_s` are times of day."""
    driver = state.drivers[driver_index]
    if driver.activity == Activity.SERVE:
        driver.next_order = order_index
        driver.final_end_s = dropoff_s
    else:
        start_activity(state, driver_index, Activity.SERVE, now_s)
        driver.order = order_index
        driver.activity_end_s = dropoff_s
    mark_unmatchable(state, driver_index)
    driver.ready_s = max(dropoff_s - state.parameters[0].queue_s, pickup_s)
    schedule_ride_event(state, driver)


@jit_internal
def release_driver(state: SimulationState, driver_index: int, now_s: float, ready_s: float) -> None:
    """Make the driver matchable again from `ready_s`, after an offer was declined or cancelled."""
    driver = state.drivers[driver_index]
    driver.ready_s = ready_s
    if ready_s > now_s:
        mark_unmatchable(state, driver_index)
    if driver.activity != Activity.SERVE and not is_pooling_leg(driver.activity):
        start_idle(state, driver_index, now_s)
    elif driver.is_matchable:
        mark_dirty(state, driver_index)
    else:
        schedule_ride_event(state, driver)


@jit_inline
def mark_matchable(state: SimulationState, driver_index: int) -> None:
    """Put the driver's current location in the index of matchable drivers, and mark the driver dirty."""
    state.drivers[driver_index].is_matchable = True
    put_item(state.matchable_drivers, driver_index, state.drivers[driver_index].location)
    mark_dirty(state, driver_index)


@jit_inline
def mark_unmatchable(state: SimulationState, driver_index: int) -> None:
    """Remove the driver from the index of matchable drivers."""
    state.drivers[driver_index].is_matchable = False
    remove_item(state.matchable_drivers, driver_index)


@jit_inline
def mark_dirty(state: SimulationState, driver_index: int) -> None:
    """Have the next candidate search pair the driver with the orders that are already waiting."""
    driver = state.drivers[driver_index]
    counters = state.counters[0]
    if not driver.is_dirty:
        driver.is_dirty = True
        state.dirty_drivers[counters.dirty_count] = driver_index
        counters.dirty_count += 1


@jit_inline
def enqueue_next_event(state: SimulationState, driver_index: int) -> None:
    """Queue the scheduled event in a round after the current one, and publish the driver's position."""
    driver = state.drivers[driver_index]
    _publish_position(state, driver, state.positions[driver_index])
    driver.event_round = max(driver.event_round, state.counters[0].round_index + 1)
    if driver.event_round == NEVER:
        remove_event(state.event_queue, driver_index)
    else:
        insert_event(state.event_queue, driver_index, driver.event_round)


@jit_inline
def _publish_position(state: SimulationState, driver: Any, position: Any) -> None:
    """Write to the POSITION record `position` where and when `driver` is next free."""
    location = driver.location
    position.free_s = FREE_NOW if is_free(driver.activity) else math.inf
    if driver.activity == Activity.SERVE:
        has_queued_ride = driver.next_order >= 0
        location = state.orders[driver.next_order if has_queued_ride else driver.order].dest
        dropoff_s = driver.final_end_s if has_queued_ride else driver.activity_end_s
        position.free_s = dropoff_s if dropoff_s < driver.shift_end_s else math.inf
    elif is_pooling_leg(driver.activity):
        location = driver.destination
        position.free_s = driver.final_end_s if driver.final_end_s < driver.shift_end_s else math.inf

    if is_moving(driver.activity) and location.x != driver.move_origin.x:
        # The last step of the move has already found the nearest cell.
        position.x = location.x
        position.y = location.y
        position.z = location.z
        position.cell = location.cell
    else:
        publish_location(state, location, position)
    position.idle_since_s = driver.idle_since_s
    is_repositioning = driver.activity == Activity.REPOSITION
    position.destination_cell = driver.destination.cell if is_repositioning else NO_INDEX


@jit_inline
def publish_location(state: SimulationState, location: Any, position: Any) -> None:
    """Copy `location` to `position`. A planner always sees a driver in the cell with the nearest centre."""
    position.x = location.x
    position.y = location.y
    position.z = location.z
    position.cell = find_nearest_cell(state, location, NO_INDEX)


@jit_inline
def schedule_shift_start(state: SimulationState, driver: Any, now_s: float) -> None:
    """Schedule the start of the driver's shift: on time, or as soon as the driver can reach its location."""
    shift = state.shifts[driver.shift]
    arrival_s = now_s
    if shift.location.cell >= 0:
        arrival_s = compute_arrival_s(state, driver.location, shift.location, now_s)
    schedule_event(state, driver, max(shift.start_s, arrival_s))


@jit_inline
def schedule_ride_event(state: SimulationState, driver: Any) -> None:
    """Schedule the end of the ride or, if it is earlier, the time at which `driver` becomes matchable."""
    event_s = driver.activity_end_s
    if not driver.is_matchable and driver.next_order < 0:
        event_s = min(driver.ready_s, event_s)
    schedule_event(state, driver, event_s)


@jit_inline
def schedule_event(state: SimulationState, driver: Any, event_s: float) -> None:
    """Set the next event of `driver` to `event_s`; for a matchable driver, no later than the end of the shift."""
    driver.event_s = min(event_s, driver.shift_end_s) if driver.is_matchable else event_s
    fractional_round = driver.event_s / state.parameters[0].round_s
    driver.event_round = math.ceil(fractional_round - ROUND_TOLERANCE) if fractional_round < NEVER else NEVER
