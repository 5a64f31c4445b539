"""Upper bounds on the compiled weights of the pairs that a truncated candidate list withholds.

Under ADVANTAGE a farther driver can weigh more, by being in a cell of lower value. So a coarse grid of squares
holds the minimum value of the matchable drivers in each square, and the bound is the maximum over the rings of
squares around the order.
"""

import math
from typing import Any

import numpy as np

from dispatch.planning.compiled_weights import (
    WeightFunction,
    WeightType,
    compute_expected_gain,
    compute_time_cost,
    to_table_position,
)
from hexcommon.jit.array_struct import ArrayStruct
from hexcommon.jit.decorators import jit_inline, jit_internal, make_record_dtype
from learning.bellman import bound_advantage, compute_discounted_maxima
from simulator.engine.candidates import compute_min_pickup_s
from simulator.engine.state import SimulationState

SQUARES_PER_RADIUS = 4
GRID_SIZE = (
    128  # A power of two. Coordinates wrap around after this many squares, which only loosens the bound.
)
REBUILD_INTERVAL_S = 150.0
ROUNDING_MARGIN = 1e-9

GRID_STATE = make_record_dtype(valid_until_s="f8", table_row="i8")
# The minimum value in a square at `table_row`, and at the next row.
MIN_VALUES = make_record_dtype(at_row="f8", at_next_row="f8")


class MinValueGrid(ArrayStruct):
    """A lower bound on the value of the matchable drivers in each square. It is empty unless weights use values."""

    state: np.ndarray  # One GRID_STATE.
    # GRID_SIZE by GRID_SIZE of MIN_VALUES. Drivers who left count until the next rebuild.
    squares: np.ndarray
    discounted_maxima: np.ndarray  # See `compute_discounted_maxima`.

    @classmethod
    def from_weight_function(cls, function: WeightFunction) -> MinValueGrid:
        """Return a grid for `function`, which the first `update_min_values` fills."""
        state = np.array([(-math.inf, 0)], GRID_STATE)
        if function.parameters["weight_type"].item() != WeightType.ADVANTAGE:
            return cls(state, np.empty((0, 0), MIN_VALUES), function.values)
        maxima = compute_discounted_maxima(function.values, function.parameters["gamma"].item())
        return cls(state, np.empty((GRID_SIZE, GRID_SIZE), MIN_VALUES), maxima)


@jit_internal
def update_min_values(grid: MinValueGrid, function: WeightFunction, state: SimulationState) -> None:
    """Add this round's dirty drivers to `grid`, or rebuild it from all drivers if it has expired."""
    if function.parameters[0].weight_type != WeightType.ADVANTAGE:
        return
    grid_state = grid.state[0]
    now_s = state.now_s[0]
    row = min(int(_get_clamped_position(function, now_s)), len(function.values) - 2)
    needs_rebuild = now_s >= grid_state.valid_until_s or row != grid_state.table_row
    if needs_rebuild:
        grid_state.valid_until_s = now_s + REBUILD_INTERVAL_S
        grid_state.table_row = row
        for x in range(GRID_SIZE):
            for y in range(GRID_SIZE):
                grid.squares[x, y].at_row = grid.squares[x, y].at_next_row = math.inf
    squares_per_m = SQUARES_PER_RADIUS / state.parameters[0].radius_m
    for index in range(len(state.drivers) if needs_rebuild else state.counters[0].dirty_count):
        driver_index = index if needs_rebuild else np.intp(state.dirty_drivers[index])
        if state.matchable_drivers.entry_by_item[driver_index] >= 0:
            position = state.positions[driver_index]
            square = _get_square(
                grid, math.floor(position.x * squares_per_m), math.floor(position.y * squares_per_m)
            )
            square.at_row = min(square.at_row, function.values[row, position.cell])
            square.at_next_row = min(square.at_next_row, function.values[row + 1, position.cell])


@jit_internal
def compute_weight_bound(
    grid: MinValueGrid, function: WeightFunction, state: SimulationState, truncation: Any
) -> float:
    """Return an upper bound on the weight of any pair that the TRUNCATION record `truncation` withholds."""
    parameters = function.parameters[0]
    if parameters.weight_type == WeightType.MIN_DISTANCE or truncation.radius_m == math.inf:
        return -truncation.radius_m
    request = state.requests[truncation.order]
    if parameters.weight_type == WeightType.MAX_FARE:
        return request.fare
    now_s = state.now_s[0]
    radius_m = state.parameters[0].radius_m
    square_m = radius_m / SQUARES_PER_RADIUS
    x = request.x / square_m
    y = request.y / square_m
    square_x = math.floor(x)
    square_y = math.floor(y)
    edge_distance = min(x - square_x, square_x + 1 - x, y - square_y, square_y + 1 - y)  # In squares.
    row_fraction = _get_clamped_position(function, now_s) - grid.state[0].table_row
    min_value = math.inf
    bound = -math.inf
    for ring in range(SQUARES_PER_RADIUS + 1):
        ring_value = _compute_ring_minimum(grid, square_x, square_y, ring, row_fraction)
        if ring_value >= min_value:
            continue  # A nearer ring has a higher bound.
        min_value = ring_value
        pickup_m = max(truncation.radius_m, (ring - 1 + edge_distance) * square_m)
        pickup_s = compute_min_pickup_s(state, truncation.order, pickup_m)
        max_ride_value = bound_advantage(
            function.values,
            grid.discounted_maxima,
            parameters.gamma,
            to_table_position(function, now_s),
            request.fare,
            (pickup_s + request.duration_s) / parameters.bucket_s,
            request.dest_cell,
        )
        advantage = max_ride_value - min_value
        # A negative advantage weighs most where completion is least likely, which is at the radius.
        best_case_m = pickup_m if advantage > 0 else radius_m
        time_cost = compute_time_cost(function, parameters.pickup_cost_weight, pickup_s)
        bound = max(bound, compute_expected_gain(function, advantage, best_case_m, time_cost))
    return bound + ROUNDING_MARGIN * abs(bound) if bound > -math.inf else bound


@jit_inline
def _get_clamped_position(function: WeightFunction, time_s: float) -> float:
    """Return `time_s` as a fractional row within `function.values`."""
    return min(max(to_table_position(function, time_s), 0.0), len(function.values) - 1.0)


@jit_inline
def _get_square(grid: MinValueGrid, square_x: int, square_y: int) -> Any:
    """Return the MIN_VALUES record of a square, wrapping its coordinates."""
    return grid.squares[np.uint64(square_x & (GRID_SIZE - 1)), np.uint64(square_y & (GRID_SIZE - 1))]


@jit_inline
def _compute_ring_minimum(
    grid: MinValueGrid, center_x: int, center_y: int, ring: int, row_fraction: float
) -> float:
    """Return the minimum value in the squares `ring` steps from the centre, interpolated at `row_fraction`."""
    at_row = at_next_row = math.inf
    for offset_x in range(-ring, ring + 1):
        step = 1 if abs(offset_x) == ring else 2 * ring  # Inner columns have only their two end squares.
        for offset_y in range(-ring, ring + 1, step):
            square = _get_square(grid, center_x + offset_x, center_y + offset_y)
            at_row = min(at_row, square.at_row)
            at_next_row = min(at_next_row, square.at_next_row)
    return at_row + (at_next_row - at_row) * row_fraction if at_row < math.inf else at_row
