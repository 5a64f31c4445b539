"""The translation between an agent's observations and actions, and the simulator's rounds."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from dispatch.planning.policy import NO_MOVE, Policy, Repositioner
from hexcommon.errors import InputError
from hexcommon.units import DAY_S
from simulator.geo.grid import Grid
from simulator.observation.briefing import Briefing
from simulator.observation.free_drivers import FreeDrivers
from simulator.observation.pairs import Pairs

# A value action of 1 makes a cell worth this many mean fares.
MAX_VALUE_FARES = 5.0
# The value action that applies to cells outside the agent's grid.
OUTSIDE_VALUE_ACTION = -1.0
# A repositioning action is 0 to stay, or 1 to 6 for a neighbouring cell.
MOVE_ACTION_COUNT = 7

type Observation = dict[str, np.ndarray]


@dataclass(frozen=True)
class SpaceSpec:
    """The constants that define an agent's observations and actions."""

    grid: Grid  # the agent's grid, which is the same on every day
    has_value_actions: bool  # True for action="values", and False for action="reposition"
    interval_s: float
    day_start_s: float
    mean_fare: float
    mean_fare_per_s: float


class AgentAdapter(Policy, Repositioner):
    """Builds observations from the simulator's state, and turns actions into weights or moves.

    With value actions, a pair's weight is fare + V(destination) - V(driver's cell), minus the mean fare per second
    for the time of the pickup and ride.

    In a comparison, `move` calls `choose_action` at each interval. In the environment, `choose_action` is None, and
    `DispatchEnv` calls `build_observation` and `apply_action` itself.
    """

    def __init__(
        self, space_spec: SpaceSpec, choose_action: Callable[[Observation], Any] | None = None
    ) -> None:
        self.interval_s = space_spec.interval_s
        self._space_spec = space_spec
        self._choose_action = choose_action

    def start(self, briefing: Briefing) -> None:
        # A cell that the other grid lacks has the index -1. Arrays that are read with such indices get an extra last
        # element, which holds the result for a missing cell.
        agent_grid = self._space_spec.grid
        self._agent_cell_by_day_cell = agent_grid.get_indices(briefing.grid.cells)
        self._day_cell_by_agent_cell = np.append(briefing.grid.get_indices(agent_grid.cells), NO_MOVE)
        self._value_by_day_cell = np.zeros(len(briefing.grid.cells))
        self._observed_order_count = 0

    def weigh(self, pairs: Pairs) -> np.ndarray:
        value_change = self._value_by_day_cell[pairs.dest_cell] - self._value_by_day_cell[pairs.driver_cell]
        time_cost = self._space_spec.mean_fare_per_s * (pairs.pickup_s + pairs.duration_s)
        return pairs.fare + value_change - time_cost

    def move(self, drivers: FreeDrivers) -> np.ndarray:
        if not self._choose_action:
            return np.full(len(drivers), NO_MOVE)
        action = self._choose_action(self.build_observation(drivers))
        return self.apply_action(action, drivers)

    def build_observation(self, drivers: FreeDrivers) -> Observation:
        """Return the time, and by cell the free `drivers` and the requests since the previous observation."""
        new_order_cells = drivers.requests["origin_cell"][self._observed_order_count :]
        self._observed_order_count = len(drivers.requests)
        day_fraction = (drivers.time_s - self._space_spec.day_start_s) / DAY_S
        return {
            "time": np.clip([day_fraction], 0, 1).astype(np.float32),
            "supply": self._count_by_agent_cell(drivers.cell),
            "demand": self._count_by_agent_cell(new_order_cells),
        }

    def apply_action(self, action: Any, drivers: FreeDrivers) -> np.ndarray:
        """Apply `action`, and return the cell of the day's grid to which each of `drivers` is sent, or NO_MOVE."""
        space_spec = self._space_spec
        action = np.asarray(action)
        self._validate_action(action)
        if space_spec.has_value_actions:
            action_by_day_cell = np.append(action, OUTSIDE_VALUE_ACTION)[self._agent_cell_by_day_cell]
            self._value_by_day_cell = action_by_day_cell * MAX_VALUE_FARES * space_spec.mean_fare
            return np.full(len(drivers), NO_MOVE)
        selected_neighbours = space_spec.grid.neighbours[np.arange(len(action)), action.astype(int) - 1]
        destination_by_agent_cell = np.append(np.where(action > 0, selected_neighbours, NO_MOVE), NO_MOVE)
        destinations = destination_by_agent_cell[self._agent_cell_by_day_cell[drivers.cell]]
        return self._day_cell_by_agent_cell[destinations]

    def _count_by_agent_cell(self, day_cells: np.ndarray) -> np.ndarray:
        """Count `day_cells` in each cell of the agent's grid, ignoring those outside it."""
        agent_cells = self._agent_cell_by_day_cell[day_cells]
        counts = np.bincount(agent_cells[agent_cells >= 0], minlength=len(self._space_spec.grid.cells))
        return counts.astype(np.float32)

    def _validate_action(self, action: np.ndarray) -> None:
        expected_shape = self._space_spec.grid.cells.shape
        if action.shape != expected_shape:
            raise InputError(
                f"action must have shape {expected_shape}, with one element per cell, got {action.shape}."
            )
        if action.dtype.kind not in "iuf":
            raise InputError(f"action must have an integer or floating-point dtype, got {action.dtype}.")
        if self._space_spec.has_value_actions:
            is_valid = np.isfinite(action)
            expected = "finite numbers"
        else:
            is_valid = np.isin(action, range(MOVE_ACTION_COUNT))
            expected = f"integers from 0 to {MOVE_ACTION_COUNT - 1}"
        if not is_valid.all():
            raise InputError(f"action must contain {expected}, got {action[~is_valid][0]}. See action_space.")


class ModelPredictor:
    """A function from an observation to the deterministic action of a Stable-Baselines3 `model`.

    Deep copies share the model, because it is only read, and PyTorch cannot copy a trained one.
    """

    def __init__(self, model: Any) -> None:
        # The model's `policy` network is preferred, because it has no reference to the training environment.
        network = getattr(model, "policy", None)
        self._model: Any = network if hasattr(network, "predict") else model

    def __call__(self, observation: Observation) -> np.ndarray:
        return self._model.predict(observation, deterministic=True)[0]

    def __deepcopy__(self, memo: dict[int, Any]) -> ModelPredictor:
        return self
