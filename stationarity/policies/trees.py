"""Regression trees on binned states.

Fitted-Q iteration refits its trees hundreds of times on the same states, so the states are binned once and each
tree is grown from histograms. A tree is a complete binary heap: node k has the children 2k + 1 and 2k + 2.
"""

from dataclasses import dataclass

import numpy as np
from numba import njit

BIN_COUNT = 64
# The threshold of a node that does not split. No bin exceeds it, so every row goes to the left child.
NO_SPLIT = BIN_COUNT
# The entries of a histogram's last axis: the sum of the weights, and the weighted sum of the targets.
WEIGHT_SUM = 0
TARGET_SUM = 1


@dataclass(frozen=True)
class StateBins:
    """The `edges` of up to `BIN_COUNT` quantile bins for each state column."""

    edges: tuple[np.ndarray, ...]

    @classmethod
    def from_states(cls, states: np.ndarray) -> StateBins:
        """Put the edges midway between the distinct values, or the quantiles, of each column of `states`."""
        edges = []
        for column in states.T:
            values = np.unique(column)
            if len(values) > BIN_COUNT:
                values = np.unique(np.quantile(column, np.linspace(0, 1, BIN_COUNT)))
            edges.append((values[:-1] + values[1:]) / 2)
        return cls(tuple(edges))

    def bin_states(self, states: np.ndarray) -> np.ndarray:
        """Return the bin index of each entry of `states`."""
        columns = [np.searchsorted(edges, column) for edges, column in zip(self.edges, states.T, strict=True)]
        return np.column_stack(columns).astype(np.uint8)


@dataclass(frozen=True)
class RegressionTree:
    """A tree whose inner node k sends a row left if its bin in `split_columns[k]` is at most `thresholds[k]`."""

    split_columns: np.ndarray
    thresholds: np.ndarray
    leaf_values: np.ndarray

    @classmethod
    def from_data(
        cls, binned: np.ndarray, targets: np.ndarray, weights: np.ndarray, depth: int, min_leaf_weight: float
    ) -> RegressionTree:
        """Grow `depth` levels of least-squares splits that leave at least `min_leaf_weight` on each side."""
        return cls(*_grow_tree(binned, targets, weights, depth, float(min_leaf_weight)))

    def predict_values(self, binned: np.ndarray) -> np.ndarray:
        """Return the leaf value of each row of `binned`."""
        return _predict_values(binned, self.split_columns, self.thresholds, self.leaf_values)


@njit(cache=True)
def _grow_tree(
    binned: np.ndarray, targets: np.ndarray, weights: np.ndarray, depth: int, min_leaf_weight: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the fields of a `RegressionTree`."""
    row_count, column_count = binned.shape
    leaf_count = 2**depth
    split_columns = np.zeros(leaf_count - 1, np.int64)
    thresholds = np.zeros(leaf_count - 1, np.int64)
    # Each row's node, counted from the first node of the current level.
    row_nodes = np.zeros(row_count, np.int64)
    for level in range(depth):
        first_node = 2**level - 1
        histograms = np.zeros((2**level, column_count, BIN_COUNT, 2))
        for row in range(row_count):
            for column in range(column_count):
                histograms[row_nodes[row], column, binned[row, column], WEIGHT_SUM] += weights[row]
                histograms[row_nodes[row], column, binned[row, column], TARGET_SUM] += (
                    weights[row] * targets[row]
                )
        for offset in range(2**level):
            node = first_node + offset
            split_columns[node], thresholds[node] = _find_best_split(histograms[offset], min_leaf_weight)
        for row in range(row_count):
            node = first_node + row_nodes[row]
            row_nodes[row] = 2 * row_nodes[row] + (binned[row, split_columns[node]] > thresholds[node])
    leaf_values = np.zeros(leaf_count)
    leaf_weights = np.zeros(leaf_count)
    for row in range(row_count):
        if weights[row] > 0:
            leaf_weights[row_nodes[row]] += weights[row]
            leaf_values[row_nodes[row]] += weights[row] * targets[row]
    for leaf in range(leaf_count):
        leaf_values[leaf] /= max(leaf_weights[leaf], 1e-300)
    return split_columns, thresholds, leaf_values


@njit(cache=True)
def _find_best_split(histogram: np.ndarray, min_leaf_weight: float) -> tuple[int, int]:
    """Return the column and the threshold that most reduce the squared error of the node with `histogram`."""
    total_weight = 0.0
    total_target = 0.0
    for bin_index in range(BIN_COUNT):
        total_weight += histogram[0, bin_index, WEIGHT_SUM]
        total_target += histogram[0, bin_index, TARGET_SUM]
    if total_weight < 2 * min_leaf_weight:
        return 0, NO_SPLIT
    best_gain = 0.0
    best_column = 0
    best_threshold = NO_SPLIT
    for column in range(len(histogram)):
        left_weight = 0.0
        left_target = 0.0
        for bin_index in range(BIN_COUNT - 1):
            bin_weight = histogram[column, bin_index, WEIGHT_SUM]
            left_weight += bin_weight
            left_target += histogram[column, bin_index, TARGET_SUM]
            if bin_weight > 0 and min_leaf_weight <= left_weight <= total_weight - min_leaf_weight:
                deviation = left_target - left_weight * total_target / total_weight
                gain = deviation**2 / (left_weight * (total_weight - left_weight))
                if gain > best_gain:
                    best_gain = gain
                    best_column = column
                    best_threshold = bin_index
    return best_column, best_threshold


@njit(cache=True)
def _predict_values(
    binned: np.ndarray, split_columns: np.ndarray, thresholds: np.ndarray, leaf_values: np.ndarray
) -> np.ndarray:
    values = np.empty(len(binned))
    inner_node_count = len(split_columns)
    for row in range(len(binned)):
        node = 0
        while node < inner_node_count:
            node = 2 * node + 1 + (binned[row, split_columns[node]] > thresholds[node])
        values[row] = leaf_values[node - inner_node_count]
    return values
