"""The handling of driver events: the start or end of a shift, a stop, a move or a ride."""

import math
from typing import Any

from hexcommon.jit.decorators import jit_inline, jit_internal, jit_merged
from hexcommon.jit.intrinsics import prefetch
from simulator.engine.activities import Activity, is_moving, is_pooling_leg
from simulator.engine.cruising import choose_destination, draw_dwell_s
from simulator.engine.drivers import (
    enqueue_next_event,
    mark_matchable,
    mark_unmatchable,
    schedule_event,
    schedule_ride_event,
    schedule_shift_start,
    start_activity,
    start_idle,
    start_move,
)
from simulator.engine.event_queue import BUCKET_COUNT
from simulator.engine.geometry import interpolate_location
from simulator.engine.pooling.movement import follow_schedule
from simulator.engine.state import SimulationState
from simulator.observation.buffer import NO_INDEX

# The activity log keeps capacity for one more event, and then for the end of two rides of every driver.
RESERVED_INTERVALS_PER_EVENT = 4
RESERVED_INTERVALS_PER_DRIVER = 2


@jit_inline
def _is_log_full(state: SimulationState) -> bool:
    """Return whether `state.intervals` has less than the reserved capacity left."""
    reserved_count = RESERVED_INTERVALS_PER_DRIVER * len(state.drivers) + RESERVED_INTERVALS_PER_EVENT
    return state.counters[0].interval_count + reserved_count > len(state.intervals)


@jit_internal
def process_events(state: SimulationState) -> bool:
    """Handle every event that is due by this round. Return False if the log fills first; the next call resumes."""
    counters = state.counters[0]
    driver_index = state.event_queue.first_driver[counters.round_index % BUCKET_COUNT]
    while driver_index >= 0:
        next_driver = state.event_queue.links[driver_index].next
        if next_driver >= 0:
            # The records of a large fleet do not fit in the processor's cache.
            driver_after_next = max(state.event_queue.links[next_driver].next, 0)
            prefetch(state.drivers[driver_after_next])
            prefetch(state.positions[driver_after_next])
            next_entry = max(state.matchable_drivers.entry_by_item[next_driver], 0)
            prefetch(state.matchable_drivers.entries[next_entry])
        while state.drivers[driver_index].event_round <= counters.round_index:
            if _is_log_full(state):
                return False
            _handle_event(state, driver_index)
        enqueue_next_event(state, driver_index)
        driver_index = next_driver
    return not _is_log_full(state)


@jit_merged
def _handle_event(state: SimulationState, driver_index: int) -> None:
    """Advance the driver to the time of the pending event, and schedule the next event."""
    driver = state.drivers[driver_index]
    now_s = driver.event_s

    # First, bring the current activity up to `now_s`. A driver who still has orders needs nothing more.
    if driver.activity == Activity.OFF_DUTY:
        _start_shift(state, driver, now_s)
    elif driver.activity == Activity.SERVE:
        driver.location = state.orders[driver.order].dest
        driver.idle_since_s = now_s
        if now_s < driver.activity_end_s or driver.next_order >= 0:
            _handle_ride_event(state, driver_index, now_s)
            return
    elif is_pooling_leg(driver.activity):
        if follow_schedule(state.schedules, state, driver_index, now_s):
            return
    elif is_moving(driver.activity) and now_s >= driver.activity_end_s:
        driver.location = driver.destination
        if driver.activity == Activity.REPOSITION:
            driver.idle_since_s = now_s
    elif is_moving(driver.activity):
        fraction = (now_s - driver.activity_start_s) / (driver.activity_end_s - driver.activity_start_s)
        interpolate_location(state, driver.location, driver.move_origin, driver.destination, fraction)

    # Then decide what the driver does next.
    if now_s >= driver.shift_end_s:
        _finish_shift(state, driver_index, now_s)
    elif driver.activity == Activity.IDLE:
        activity = choose_destination(state, driver, now_s)
        if activity != Activity.IDLE and start_move(state, driver_index, driver.destination, activity, now_s):
            return
        schedule_event(state, driver, now_s + draw_dwell_s(state, driver, now_s))
    elif is_moving(driver.activity) and now_s < driver.activity_end_s:
        schedule_event(state, driver, min(now_s + state.parameters[0].move_step_s, driver.activity_end_s))
        mark_matchable(state, driver_index)
    else:
        start_idle(state, driver_index, now_s)


@jit_inline
def _start_shift(state: SimulationState, driver: Any, now_s: float) -> None:
    """Put `driver` at the shift's location, and set its end, which the remaining working time may bring forward."""
    shift = state.shifts[driver.shift]
    driver.shift_end_s = min(shift.end_s, now_s + driver.remaining_work_s)
    driver.idle_since_s = now_s
    if driver.remaining_work_s < math.inf:
        driver.remaining_work_s -= max(shift.end_s - now_s, 0.0)
    if shift.location.cell >= 0:
        driver.location = shift.location


@jit_internal
def _handle_ride_event(state: SimulationState, driver_index: int, now_s: float) -> None:
    """Start the queued ride or, near the end of the current one, accept offers for as long as the shift lasts."""
    driver = state.drivers[driver_index]
    if now_s >= driver.activity_end_s:
        start_activity(state, driver_index, Activity.SERVE, now_s)
        driver.order = driver.next_order
        driver.activity_end_s = driver.final_end_s
        driver.next_order = NO_INDEX
    elif now_s < driver.shift_end_s:
        mark_matchable(state, driver_index)
    else:
        mark_unmatchable(state, driver_index)
        driver.ready_s = driver.activity_end_s
    schedule_ride_event(state, driver)


@jit_inline
def _finish_shift(state: SimulationState, driver_index: int, now_s: float) -> None:
    """Take the driver off duty, and schedule the next shift if there is one and working time remains."""
    driver = state.drivers[driver_index]
    start_activity(state, driver_index, Activity.OFF_DUTY, now_s)
    mark_unmatchable(state, driver_index)
    if driver.shift == driver.last_shift or driver.remaining_work_s <= 0:
        schedule_event(state, driver, math.inf)
    else:
        driver.shift += 1
        schedule_shift_start(state, driver, now_s)
