"""The interface through which the engine calls a planner."""

from typing import Protocol

import numpy as np

from simulator.engine.state import SimulationState
from simulator.observation.conditions import Conditions
from simulator.observation.free_drivers import FreeDrivers, Moves
from simulator.observation.pairs import ExpansionRequest, Pairs


class PlannerProtocol(Protocol):
    """Everything that the engine requires of a planner.

    Attributes
    ----------
    revisit_s : float or None
        The period at which rejected pairs are listed again; they are also listed when their driver moves. None
        means that the planner rejects no pair.
    move_interval_s : float
        The period at which `move_drivers` is called. With infinity, it is never called.
    price_interval_s : float
        The period at which `compute_multipliers` is called. With infinity, it is never called.
    controlled_drivers : numpy.ndarray
        The indices of the drivers who move only when they are repositioned.
    min_pairs : tuple of int
        The minimum number of pairs in a truncated candidate list, of an order and of a driver. With 0, the lists
        of that side are not truncated.
    """

    revisit_s: float | None
    move_interval_s: float
    price_interval_s: float
    controlled_drivers: np.ndarray
    min_pairs: tuple[int, int]

    def advance_rounds(self, state: SimulationState, matched_pairs: np.ndarray, pause_round: int, /) -> int:
        """Call `rounds.advance_round` in a compiled loop, matching the rounds that need no Python code.

        `matched_pairs` and `pause_round` are passed to `advance_round`. Return the pair count of an open round
        that `assign_pairs` must match, or the `RoundStatus` FINISHED, PAUSED or BUFFER_FULL.
        """

    def assign_pairs(self, pairs: Pairs) -> np.ndarray | ExpansionRequest:
        """Return the indices of the `pairs` to match, or a request to expand some truncated lists first.

        The indices are a contiguous intp array, in which no order or driver occurs twice.
        """

    def move_drivers(self, drivers: FreeDrivers) -> Moves:
        """Return the destinations of those of `drivers` that are to be repositioned."""

    def compute_multipliers(self, conditions: Conditions) -> np.ndarray:
        """Return the fare multiplier of the orders that start in each cell."""
