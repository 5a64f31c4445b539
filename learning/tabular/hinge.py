"""An exact solver for weighted least squares with a hinge penalty on each pair that violates a reference order."""

import numpy as np
from numpy.typing import ArrayLike

from hexcommon.jit.decorators import jit_allocating

# A group is split only if that lowers the cut cost by this fraction of the magnitude of its linear terms.
_SPLIT_TOLERANCE = 1e-12


def solve_hinge(
    means: ArrayLike, visits: ArrayLike, source: ArrayLike, weight: float, margin: float = 0.0
) -> np.ndarray:
    """Fit `means` by weighted least squares, with a hinge penalty on pairs that violate the order of `source`.

    The objective is

        sum_g visits_g (v_g - means_g)^2 + weight * sum_{a, b} max(0, margin (source_a - source_b) - (v_a - v_b)),

    where the second sum is over all pairs with source_a > source_b.

    Parameters
    ----------
    means : array_like
        The unpenalised estimate for each cell.
    visits : array_like
        The weight of each cell. Every entry must be positive.
    source : array_like
        The reference value of each cell.
    weight : float
        The weight of the penalty on one pair.
    margin : float, default 0
        The fraction of a pair's difference in `source` below which the penalty starts.

    Returns
    -------
    numpy.ndarray
        The exact minimiser v.
    """
    means = np.asarray(means, float)
    visits = np.asarray(visits, float)
    source = np.array(source, float)
    by_source = np.argsort(-source, kind="stable")
    # The substitution u = v - margin * source removes the margins.
    offset = margin * source
    return (
        _solve_level_sets(by_source, source, 2 * visits, 2 * visits * (means - offset), float(weight))
        + offset
    )


@jit_allocating
def _solve_level_sets(
    cells: np.ndarray, source: np.ndarray, quadratic: np.ndarray, linear: np.ndarray, weight: float
) -> np.ndarray:
    """Minimise sum (quadratic u^2 / 2 - linear u) plus the hinge penalty, by divide and conquer on level sets.

    `cells` are indices in descending order of `source`. Both `cells` and `linear` are modified.

    A group of cells first takes its best common value. The cells that belong above that value form the set S that
    minimises sum_S (quadratic * value - linear) + weight * #{a outside S, b in S, a before b}. That count is the sum
    of the positions of S minus |S| (|S| - 1) / 2, so one sort finds S. Each pair across the cut then adds a constant
    to the linear terms, and each side is a problem of the same form.
    """
    values = np.empty(len(cells))
    costs = np.empty(len(cells))
    is_upper = np.zeros(len(cells), np.bool_)
    lower_cells = np.empty_like(cells)
    groups = [(0, len(cells))]
    while groups:
        start, stop = groups.pop()

        # Give the group its common value, and compute each cell's gradient there.
        linear_sum = 0.0
        quadratic_sum = 0.0
        magnitude = 0.0
        for i in range(start, stop):
            linear_sum += linear[cells[i]]
            quadratic_sum += quadratic[cells[i]]
            magnitude += abs(linear[cells[i]])
        for i in range(start, stop):
            cell = cells[i]
            values[cell] = linear_sum / quadratic_sum
            gradient = quadratic[cell] * values[cell] - linear[cell]
            # Cells that are tied in `source` have no penalty. Sorting them by gradient keeps S from paying one.
            position = i
            while (
                position > start
                and source[cells[position - 1]] == source[cell]
                and costs[position - 1] > gradient
            ):
                cells[position] = cells[position - 1]
                costs[position] = costs[position - 1]
                position -= 1
            cells[position] = cell
            costs[position] = gradient
        if stop - start < 2:
            continue

        # Find the size of S, which consists of the cells with the lowest costs.
        for i in range(start, stop):
            costs[i] += weight * (i - start)
        by_cost = np.argsort(costs[start:stop])
        upper_size = 0
        min_cut_cost = -_SPLIT_TOLERANCE * magnitude
        cut_cost = 0.0
        for k in range(stop - start - 1):
            cut_cost += costs[start + by_cost[k]] - weight * k
            if cut_cost < min_cut_cost:
                upper_size = k + 1
                min_cut_cost = cut_cost
        if upper_size == 0:
            continue

        # Partition the group stably, and move the penalty of the pairs across the cut into the linear terms.
        for k in range(stop - start):
            is_upper[start + by_cost[k]] = k < upper_size
        upper_count = 0
        lower_count = 0
        for i in range(start, stop):
            cell = cells[i]
            if is_upper[i]:
                linear[cell] -= weight * lower_count
                cells[start + upper_count] = cell
                upper_count += 1
            else:
                linear[cell] += weight * (upper_size - upper_count)
                lower_cells[lower_count] = cell
                lower_count += 1
        for k in range(lower_count):
            cells[start + upper_size + k] = lower_cells[k]
        groups.append((start, start + upper_size))
        groups.append((start + upper_size, stop))
    return values
