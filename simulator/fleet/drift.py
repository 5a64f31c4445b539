"""Random walks of free drivers between cells."""

from typing import Protocol

import numpy as np

from simulator.geo.grid import Grid

# The destination that keeps a driver in the current cell.
STAY = -1
# It replaces a cumulative probability of 1, so that a linear search always stops within the row.
SENTINEL_PROBABILITY = 2.0
# It gives a cell in which no trip ends a positive weight.
ARRIVAL_PSEUDOCOUNT = 0.01


class DriftModel(Protocol):
    """A Markov chain over the cells of a grid."""

    def build_table(self, grid: Grid, arrival_counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each cell's destinations and their cumulative probabilities.

        The destinations are cell indices or STAY, with shape (cells, choices). The probabilities have shape
        (1 or 24 hours, cells, choices). `arrival_counts` is the number of trips that end in each cell of `grid`.
        """


class NeighbourDrift:
    """A move to an adjacent cell, with probability proportional to the square root of the trips that end there.

    These weights keep an unmatched fleet distributed roughly as the trip ends are. Uniform weights would move
    it to the outskirts overnight.
    """

    def build_table(self, grid: Grid, arrival_counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """See `DriftModel.build_table`."""
        return grid.neighbours, compute_cumulative_probabilities(
            self.compute_weights(grid, arrival_counts)[None]
        )

    def compute_weights(self, grid: Grid, arrival_counts: np.ndarray) -> np.ndarray:
        """Return the unnormalised weight of each entry of `grid.neighbours`."""
        cell_weights = np.sqrt(arrival_counts + ARRIVAL_PSEUDOCOUNT)
        return np.where(grid.neighbours < 0, 0, cell_weights[grid.neighbours])


def compute_cumulative_probabilities(weights: np.ndarray) -> np.ndarray:
    """Normalise and accumulate `weights` along the last axis. Each row ends with SENTINEL_PROBABILITY."""
    cumulative = np.cumsum(weights, axis=-1)
    total = cumulative[..., -1:]
    return np.where(cumulative == total, SENTINEL_PROBABILITY, cumulative / np.where(total > 0, total, 1))
