"""The travel time of an empty vehicle in compiled code, as `TravelTimes` defines it."""

from typing import Any

import numpy as np

from hexcommon.jit.decorators import jit_inline
from hexcommon.units import HOUR_S, HOURS_PER_DAY
from simulator.engine.geometry import compute_squared_chord
from simulator.engine.spatial_hash import compute_arc_m
from simulator.engine.state import SimulationState
from simulator.travel.times import DISTANCE_STEP_COUNT, DISTANCE_STEP_M


@jit_inline
def get_hour_of_day(time_s: float) -> int:
    """Return the hour, from 0 to 23, of `time_s`."""
    return int(time_s / HOUR_S) % HOURS_PER_DAY


@jit_inline
def get_speed_factor(state: SimulationState, destination: Any, hour: int) -> float:
    """Return the multiplier of the speed toward `destination` in `hour`. A single column applies to all cells."""
    return state.speed_factor[hour, min(destination.cell, state.speed_factor.shape[1] - 1)]


@jit_inline
def compute_equivalent_distance_m(state: SimulationState, distance_m: float) -> float:
    """Return the distance that takes as long at the hour's constant speed as a trip of `distance_m` does.

    The table is interpolated linearly. Beyond its end, the result is proportional to `distance_m`.
    """
    table_m = state.equivalent_distance_m
    if len(table_m) == 0:
        return distance_m
    steps = distance_m * (1 / DISTANCE_STEP_M)
    if steps >= DISTANCE_STEP_COUNT:
        return table_m[DISTANCE_STEP_COUNT] * steps / DISTANCE_STEP_COUNT
    # Unsigned indices avoid Numba's test for a negative index.
    lower_m = table_m[np.uint64(steps)]
    upper_m = table_m[np.uint64(steps) + np.uint64(1)]
    return lower_m + (upper_m - lower_m) * (steps - int(steps))


@jit_inline
def compute_travel_s(
    state: SimulationState, origin: Any, destination: Any, distance_m: float, hour: int
) -> float:
    """Return the time from `origin` to `destination`, which are `distance_m` apart; infinite without a route."""
    speed_factor = get_speed_factor(state, destination, hour)
    if destination.access_node < 0 or origin.access_node < 0:
        return compute_equivalent_distance_m(state, distance_m) / (state.speed_mps[hour] * speed_factor)
    access_s = (origin.access_m + destination.access_m) / state.speed_mps[hour]
    road_s = state.route_s[destination.access_node, origin.access_node] * state.road_scale[hour]
    return (access_s + road_s) / speed_factor


@jit_inline
def compute_drive_s(state: SimulationState, origin: Any, destination: Any, hour: int) -> float:
    """Return `compute_travel_s` for two locations whose distance is not yet known."""
    distance_m = compute_arc_m(compute_squared_chord(origin, destination))
    return compute_travel_s(state, origin, destination, distance_m, hour)


@jit_inline
def compute_arrival_s(state: SimulationState, origin: Any, destination: Any, departure_s: float) -> float:
    """Return the time at which a vehicle that leaves `origin` at `departure_s` reaches `destination`."""
    return departure_s + compute_drive_s(state, origin, destination, get_hour_of_day(departure_s))
