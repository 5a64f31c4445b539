"""An upper bound on the number of waiting orders within the pickup radius of each small square.

Drivers move millions of times a day, and nearly always have no waiting order within the radius. A count of 0
saves them the spatial search.
"""

import math
from typing import Any

import numpy as np

from hexcommon.jit.decorators import jit_inline, jit_internal
from simulator.engine.state import SimulationState

SQUARES_PER_AXIS = 256  # Coordinates wrap around after this many squares. It is a power of two.
SQUARES_PER_RADIUS = 4
# The squares are slightly enlarged, so that SQUARES_PER_RADIUS of them span a little more than the radius.
_MARGIN_FACTOR = 0.999
_WRAP_MASK = SQUARES_PER_AXIS - 1


def make_coverage_grid() -> np.ndarray:
    """Return a grid that no order covers."""
    return np.zeros((SQUARES_PER_AXIS, SQUARES_PER_AXIS), np.int32)


@jit_internal
def update_coverage(state: SimulationState, location: Any, increment: int) -> None:
    """Add `increment` to the count of every square that may be within the pickup radius of `location`."""
    centre_column, centre_row = _locate_square(state, location)
    for column_offset in range(-SQUARES_PER_RADIUS, SQUARES_PER_RADIUS + 1):
        max_row_offset = SQUARES_PER_RADIUS
        if abs(column_offset) == SQUARES_PER_RADIUS:  # The four corner squares are beyond the radius.
            max_row_offset -= 1
        # Unsigned indices avoid Numba's test for a negative index.
        column = np.uint64((centre_column + column_offset) & _WRAP_MASK)
        for row_offset in range(-max_row_offset, max_row_offset + 1):
            state.coverage_grid[column, np.uint64((centre_row + row_offset) & _WRAP_MASK)] += increment


@jit_inline
def is_covered(state: SimulationState, location: Any) -> bool:
    """Return whether a waiting order may be within the pickup radius of `location`."""
    column, row = _locate_square(state, location)
    return state.coverage_grid[np.uint64(column & _WRAP_MASK), np.uint64(row & _WRAP_MASK)] > 0


@jit_inline
def _locate_square(state: SimulationState, location: Any) -> tuple[int, int]:
    """Return the column and the row of `location`, before they wrap around."""
    squares_per_m = _MARGIN_FACTOR * SQUARES_PER_RADIUS / state.parameters[0].radius_m
    return math.floor(location.x * squares_per_m), math.floor(location.y * squares_per_m)
