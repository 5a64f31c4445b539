"""The `+demand` repositioner."""

import math

import numpy as np

from dispatch.planning.policy import NO_MOVE, NamedArrays, Repositioner
from dispatch.planning.policy_history import History
from hexcommon.jit.decorators import jit_allocating
from hexcommon.units import KILOMETRE_M
from learning.marginal.neighbourhoods import CsrMatrix, Neighbourhoods
from learning.marginal.samples import STEP_S
from learning.marginal.value_function import MarginalValueFunction
from simulator.observation.briefing import Briefing
from simulator.observation.free_drivers import FreeDrivers

MAX_MOVE_M = 2000.0

# A driver at this distance from a cell adds 1/e to the cell's supply.
SUPPLY_KERNEL_M = 1200.0
# The pseudocounts keep the logarithms of supply and demand finite.
SUPPLY_PSEUDOCOUNT = 0.35
DEMAND_PSEUDOCOUNT = 5e-4

DEMAND_DAYS = 5
# The weight in a cell's demand of each of its six neighbours.
NEIGHBOUR_DEMAND_WEIGHT = 1 / 6

# Outside the cells that have had orders, the score falls by OUTSIDE_PENALTY_PER_CELL with each cell of distance
# beyond OUTSIDE_MARGIN_CELLS.
OUTSIDE_PENALTY_PER_CELL = 8.0
OUTSIDE_MARGIN_CELLS = 0.6

MAX_SCORE_DROP_PER_CELL = 0.37
GRADIENT_LIMIT_PASSES = 6


class DemandRepositioner(Repositioner):
    """Sends free drivers toward the nearby cells with the most orders per free driver.

    A cell's base score is the weighted log of its demand at the same time of day on recent days. From that is
    subtracted the log of its supply: the free drivers who are near it or heading there. Drivers are sent one at a
    time, and each lowers the score of its destination for the next, so they do not all go to one cell.

    Attributes
    ----------
    per_km : float
        The gain in score that a move requires for each kilometre.
    demand_weight : float
        The weight of the log of a cell's demand in its score.
    leave_m : float
        A driver who has cruised further than this since the previous call is not redirected.
    """

    remembers = False
    needs_history = True

    # These were tuned with benchmarks/tune_policies.py.
    per_km = 0.2
    demand_weight = 0.74
    leave_m = 100.0

    # This class uses only its cells and its demand forecast.
    value_function: MarginalValueFunction

    def learn(self, history: History) -> None:
        days = history.target[-DEMAND_DAYS:]
        self.value_function = MarginalValueFunction.from_transitions(days, MAX_MOVE_M).estimate_demand(days)

    def start(self, briefing: Briefing) -> None:
        neighbourhoods = Neighbourhoods(briefing.grid.cells)
        links = neighbourhoods.compute_typical_distances(max(MAX_MOVE_M, neighbourhoods.adjacent_radius_m))
        distance_m = links.data
        self._move_costs = self._compute_cost_per_km(briefing) * distance_m / KILOMETRE_M
        # The Gaussian kernel is scaled to 1 at the shortest distance, which is that within a cell.
        links.data = np.exp((distance_m.min() ** 2 - distance_m**2) / SUPPLY_KERNEL_M**2)
        self._supply_kernel = CsrMatrix.from_scipy(links)
        self._base_scores = self._compute_grid_scores(briefing)
        # Positions are stored as x + iy, so that `abs` of a difference is a distance.
        self._previous_positions = np.full(len(briefing.driver_ids), np.nan, complex)

    def move(self, drivers: FreeDrivers) -> np.ndarray:
        nearest_step = min(int(drivers.time_s / STEP_S + 0.5), len(self._base_scores) - 1)
        positions = drivers.positions["x"] + 1j * drivers.positions["y"]
        has_moved = abs(positions - self._previous_positions[drivers.driver]) > self.leave_m
        self._previous_positions[drivers.driver] = positions
        is_cruising = has_moved & (drivers.idle_s >= self.interval_s)
        return _choose_destinations(
            drivers.destination_cell,
            drivers.is_repositioning | is_cruising,
            self._base_scores[nearest_step],
            self._supply_kernel,
            self._move_costs,
        )

    def _export_arrays(self) -> NamedArrays:
        return self.value_function.to_arrays()

    def _restore_arrays(self, arrays: NamedArrays) -> None:
        self.value_function = MarginalValueFunction.from_arrays(arrays)

    def _compute_grid_scores(self, briefing: Briefing) -> np.ndarray:
        """Return the base scores by time step and cell of the day's grid."""
        value_cells = self.value_function.neighbourhoods
        distance_m, nearest_value_cell = value_cells.query_nearest(briefing.grid.cells)
        cells_outside = np.maximum(distance_m / value_cells.spacing_m - OUTSIDE_MARGIN_CELLS, 0)
        scores = self._compute_base_scores()[:, nearest_value_cell] - OUTSIDE_PENALTY_PER_CELL * cells_outside
        scores = np.ascontiguousarray(scores)
        _limit_score_gradient(scores, briefing.grid.neighbours)
        return scores

    def _compute_base_scores(self) -> np.ndarray:
        """Return the base scores by time step and cell of `value_function`."""
        smoothed_demand = (
            self.value_function.demand
            @ self.value_function.neighbourhoods.build_neighbour_kernel(NEIGHBOUR_DEMAND_WEIGHT)
        )
        return self.demand_weight * np.log(smoothed_demand + DEMAND_PSEUDOCOUNT)

    def _compute_cost_per_km(self, briefing: Briefing) -> float:
        """Return the cost of moving one kilometre, in units of score."""
        return self.per_km


@jit_allocating
def _choose_destinations(
    driver_cells: np.ndarray,
    is_excluded: np.ndarray,
    base_scores: np.ndarray,
    supply_kernel: CsrMatrix,
    move_costs: np.ndarray,
) -> np.ndarray:
    """Greedily return the best cell for each driver, or NO_MOVE if the driver `is_excluded` or should stay.

    The links of `supply_kernel` are also the possible moves, and `move_costs` has the cost of each link.
    """
    destinations = np.full(len(driver_cells), NO_MOVE)
    supply = np.full(len(base_scores), SUPPLY_PSEUDOCOUNT)

    def add_supply(cell: np.int64, driver_count: float) -> None:
        for link in range(supply_kernel.starts[cell], supply_kernel.starts[cell + 1]):
            supply[supply_kernel.cells[link]] += driver_count * supply_kernel.weights[link]

    for driver_cell in driver_cells:
        add_supply(driver_cell, 1.0)
    for row in np.flatnonzero(~is_excluded):
        origin = np.int64(driver_cells[row])
        add_supply(origin, -1.0)
        best_cell = origin
        best_score = base_scores[origin] - math.log(supply[origin])
        for link in range(supply_kernel.starts[origin], supply_kernel.starts[origin + 1]):
            candidate = np.int64(supply_kernel.cells[link])
            net_score = base_scores[candidate] - move_costs[link]
            # Since log(x) >= 1 - 1 / x, this bound rules out most candidates without computing a logarithm.
            if candidate != origin and net_score - 1 + 1 / supply[candidate] > best_score:
                score = net_score - math.log(supply[candidate])
                if score > best_score:
                    best_score = score
                    best_cell = candidate
                    destinations[row] = candidate
        add_supply(best_cell, 1.0)
    return destinations


@jit_allocating
def _limit_score_gradient(scores: np.ndarray, neighbours: np.ndarray) -> None:
    """Raise `scores` in place, so that they fall by at most MAX_SCORE_DROP_PER_CELL from a cell to its neighbour.

    This gives a driver who is far from any order a gradient to follow.
    """
    cell_count = scores.shape[1]
    for step_scores in scores:
        for _ in range(GRADIENT_LIMIT_PASSES):
            # Each pass visits the cells in descending and then in ascending order.
            for signed_index in range(-cell_count + 1, cell_count):
                cell = abs(signed_index)
                for neighbour in neighbours[cell]:
                    if neighbour >= 0:
                        min_score = step_scores[neighbour] - MAX_SCORE_DROP_PER_CELL
                        step_scores[cell] = max(step_scores[cell], min_score)
