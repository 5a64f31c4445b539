"""The difference in weight below which pickup distance decides, so that rounding noise does not."""

import numpy as np

from hexcommon.jit.decorators import jit_inline, jit_internal

RELATIVE_TOLERANCE = 1e-7
ROUNDING_NOISE = 2.0**-50  # Four units in the last place of a float64.
SAMPLE_SIZE = 128


@jit_inline
def compute_tie_tolerance(weights: np.ndarray) -> float:
    """Return RELATIVE_TOLERANCE times a robust estimate of the range of `weights`, which is overwritten.

    The estimate is the median gap between consecutive distinct weights, times the number of gaps. With the
    ordinary range, one huge weight, such as -1e18 for "never", would turn all the others into ties.
    """
    if len(weights) > 2 * SAMPLE_SIZE and _move_distinct_sample_to_front(weights):
        weights = weights[:SAMPLE_SIZE]
    _sort_in_place(weights)
    gap_count = 0
    magnitude = 0.0
    for index in range(len(weights) - 1):
        gap = weights[index + 1] - weights[index]
        magnitude = abs(weights[index])
        if gap > ROUNDING_NOISE * magnitude:
            weights[gap_count] = gap
            gap_count += 1
    if gap_count == 0:
        return RELATIVE_TOLERANCE * (magnitude if magnitude > 0 else 1.0)
    _sort_in_place(weights[:gap_count])
    return RELATIVE_TOLERANCE * gap_count * weights[(gap_count - 1) // 2]


@jit_inline
def _move_distinct_sample_to_front(weights: np.ndarray) -> bool:
    """Move SAMPLE_SIZE evenly spaced `weights` to the front, and return whether most of them are distinct.

    If so, the sample gives the same estimate as all the weights, and is much quicker to sort.
    """
    stride = len(weights) // SAMPLE_SIZE
    for index in range(SAMPLE_SIZE):
        weights[index], weights[index * stride] = weights[index * stride], weights[index]
    _sort_in_place(weights[:SAMPLE_SIZE])
    distinct_count = 1
    for index in range(1, SAMPLE_SIZE):
        distinct_count += weights[index] != weights[index - 1]
    return 2 * distinct_count > SAMPLE_SIZE


@jit_internal
def _sort_in_place(values: np.ndarray) -> None:
    """Sort `values` by Shellsort. Numba's own sort allocates memory, and takes seconds to compile."""
    stride = 1
    while 9 * stride < len(values):
        stride = 3 * stride + 1
    while stride:
        for start in range(stride, len(values)):
            value = values[start]
            index = start
            while index >= stride and values[index - stride] > value:
                values[index] = values[index - stride]
                index -= stride
            values[index] = value
        stride //= 3
