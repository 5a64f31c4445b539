"""The compiled entry points of pooling, which Python calls and Numba caches on disk."""

import numpy as np

from hexcommon.jit.decorators import jit_entry_point
from simulator.engine.activities import Activity
from simulator.engine.drivers import start_activity
from simulator.engine.pooling.insertion import compute_leg_s
from simulator.engine.pooling.movement import complete_first_stop
from simulator.engine.state import SimulationState, VehicleSchedules
from simulator.engine.travel_time import get_hour_of_day


@jit_entry_point
def compute_direct_times(state: SimulationState, direct_s: np.ndarray) -> None:
    """Write to `direct_s` each order's travel time without a detour, in the hour of its request."""
    for order_index in range(len(direct_s)):
        order = state.orders[order_index]
        hour = get_hour_of_day(state.order_attributes[order_index].request_s)
        direct_s[order_index] = compute_leg_s(state, order.origin, order.dest, hour)


@jit_entry_point
def finish_schedules(schedules: VehicleSchedules, state: SimulationState) -> None:
    """Run every schedule to its end, and take its driver off duty. Call this before `finish_activities`."""
    for driver_index in range(len(state.drivers)):
        has_stops = schedules.vehicles[driver_index].stop_count > 0
        if not has_stops:
            continue
        while has_stops:
            has_stops = complete_first_stop(schedules, state, driver_index)
        start_activity(state, driver_index, Activity.OFF_DUTY, state.drivers[driver_index].activity_end_s)
