"""The behaviour of a free driver without instructions: how long each stop lasts, and where the next move goes."""

import math
from enum import IntEnum
from typing import Any

import numpy as np

from hexcommon.jit.decorators import jit_inline
from simulator.engine.activities import Activity
from simulator.engine.geometry import find_nearest_cell, project_to_sphere
from simulator.engine.state import SimulationState
from simulator.engine.travel_time import get_hour_of_day
from simulator.random_streams import derive_key, draw_uniform

MAX_SAMPLING_ATTEMPTS = 4096
# Random draws are keyed by the millisecond, so a stop lasts at least that long.
MIN_DWELL_S = 0.001
_MILLISECONDS_PER_S = 1000
_HALF_WORD_BITS = np.uint64(32)
_LOW_HALF_MASK = np.uint64(2**32 - 1)


class _CruisingDraw(IntEnum):
    """The independent random draws that a driver can make in one millisecond."""

    DWELL = 0
    DESTINATION = 1
    EAST_JITTER = 2
    NORTH_JITTER = 3


_DRAWS_PER_MILLISECOND = len(_CruisingDraw)


@jit_inline
def draw_dwell_s(state: SimulationState, driver: Any, now_s: float) -> float:
    """Return the exponentially distributed length of a stop; infinite if `driver` does not cruise."""
    mean_dwell_s = state.parameters[0].mean_dwell_s
    if driver.is_controlled or mean_dwell_s == math.inf:
        return math.inf
    draw = draw_uniform(driver.key, _compute_salt(now_s, _CruisingDraw.DWELL))
    return MIN_DWELL_S - mean_dwell_s * math.log(1 - draw)


@jit_inline
def choose_destination(state: SimulationState, driver: Any, now_s: float) -> Activity:
    """Set `driver.destination` and return the activity of driving there, or return IDLE if the driver stays."""
    if driver.is_controlled:
        return Activity.IDLE
    if len(state.demand_samples):
        sample = state.demand_samples[_draw_demand_sample(state, driver, now_s)]
        _set_destination(state, driver, now_s, sample.x, sample.y, sample.z, sample.cell)
        driver.destination.cell = find_nearest_cell(state, driver.destination, sample.cell)
        return Activity.SEEK

    cell = driver.location.cell
    hour = get_hour_of_day(now_s) % len(state.drift_cumulative_probabilities)
    draw = draw_uniform(driver.key, _compute_salt(now_s, _CruisingDraw.DESTINATION))
    choice = 0
    while state.drift_cumulative_probabilities[hour, cell, choice] <= draw:
        choice += 1
    destination_cell = state.drift_destinations[cell, choice]
    if destination_cell < 0:
        return Activity.IDLE
    centre = state.cell_centres[destination_cell]
    _set_destination(state, driver, now_s, centre.x, centre.y, centre.z, destination_cell)
    return Activity.DRIFT


@jit_inline
def _draw_demand_sample(state: SimulationState, driver: Any, now_s: float) -> int:
    """Return the index of one of this hour's past pickups, drawn by rejection sampling.

    A pickup has the weight 1 / (1 + (min(distance, far_m) / seek_m)^2). A driver therefore stays nearby where
    pickups are dense, and heads back to any of them from where they are sparse.
    """
    parameters = state.parameters[0]
    hour = get_hour_of_day(now_s)
    x = driver.location.x
    y = driver.location.y
    first_sample = np.uint64(state.demand_sample_ranges[hour, 0])
    sample_count = np.uint64(state.demand_sample_ranges[hour, 1])
    key = derive_key(driver.key, _compute_salt(now_s, _CruisingDraw.DESTINATION))
    inverse_seek_m2 = 1 / parameters.seek_m**2
    far_m2 = parameters.far_m**2
    for attempt in range(MAX_SAMPLING_ATTEMPTS):
        # The high half of the random bits selects a sample, and the low half accepts or rejects it.
        random_bits = derive_key(key, attempt)
        sample_index = first_sample + (((random_bits >> _HALF_WORD_BITS) * sample_count) >> _HALF_WORD_BITS)
        sample = state.demand_samples[sample_index]
        distance_m2 = (sample.x - x) ** 2 + (sample.y - y) ** 2
        inverse_weight = 1 + min(distance_m2, far_m2) * inverse_seek_m2
        if np.int64(random_bits & _LOW_HALF_MASK) * inverse_weight < 2.0**32:
            break
    return int(sample_index)


@jit_inline
def _set_destination(
    state: SimulationState, driver: Any, now_s: float, x: float, y: float, z: float, cell: int
) -> None:
    """Set `driver.destination` to a random point in `cell`, within `jitter_m` of (`x`, `y`, `z`) on each axis."""
    jitter_m = state.parameters[0].jitter_m
    east_m = (2 * draw_uniform(driver.key, _compute_salt(now_s, _CruisingDraw.EAST_JITTER)) - 1) * jitter_m
    north_m = (2 * draw_uniform(driver.key, _compute_salt(now_s, _CruisingDraw.NORTH_JITTER)) - 1) * jitter_m
    driver.destination.cell = cell
    project_to_sphere(state, driver.destination, x + east_m, y + north_m, z)


@jit_inline
def _compute_salt(now_s: float, draw: _CruisingDraw) -> int:
    """Return the salt that identifies `draw` in the millisecond of `now_s`."""
    return _DRAWS_PER_MILLISECOND * int(now_s * _MILLISECONDS_PER_S) + draw.value
