"""The training data and the Bellman iteration that fitted-Q iteration and fitted-Q evaluation share."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from hexcommon.errors import InputError
from stationarity.nuisance.adjustment import NuisanceAdjustment
from stationarity.nuisance.structure import detect_nuisance
from stationarity.panel import Panel
from stationarity.policies.trees import RegressionTree, StateBins
from stationarity.validation import check_fraction, check_integer

FOLD_COUNT = 5
MAX_ITERATIONS = 2000
# Transitions with no more than this fraction of the largest weight are dropped.
MIN_RELATIVE_WEIGHT = 1e-6


class TreeShape(NamedTuple):
    """The hyperparameters of a regression tree."""

    depth: int
    min_leaf_weight: int


class FittedQProblem:
    """The weighted transitions of `panel` from step `start` on, binned once and sorted by action.

    With `adjust`, nuisance effects are subtracted from the rewards and, if `adjust_states`, from the next states.
    `rows_by_action` holds the slice of `observations` for each action that occurs.
    """

    def __init__(
        self,
        panel: Panel,
        start: int,
        weights: ArrayLike,
        gamma: float,
        adjust: bool,
        adjust_states: bool = True,
    ) -> None:
        check_fraction("gamma", gamma, allow_zero=True)
        check_integer("start", start, 0, panel.n_steps - 1)
        panel_weights = _broadcast_weights(weights, panel) * (np.arange(panel.n_steps) >= start)
        observations = panel.get_observations(panel_weights > MIN_RELATIVE_WEIGHT * panel_weights.max())
        if not len(observations):
            raise InputError(
                f"No observed transition from start={start} on has a positive weight. "
                "Choose an earlier start or other weights."
            )
        nuisance = detect_nuisance(observations, panel.time_index, adjust)
        self.adjusted_for = nuisance.labels
        if nuisance.labels:
            adjustment = NuisanceAdjustment(observations, nuisance)
            outcome_mask = adjust_states | nuisance.reward_mask
            observations = adjustment.adjust_observations(adjustment.fit_piecewise_trend(), outcome_mask)

        order = np.argsort(observations.action, kind="stable")
        self.observations = observations.select_rows(order)
        self.weights = panel_weights[self.observations.subject, self.observations.time] / panel_weights.max()
        self.bins = StateBins.from_states(self.observations.state)
        self._gamma = gamma
        self._folds = observations.assign_folds(FOLD_COUNT)[order]
        self._binned_states = self.bins.bin_states(self.observations.state)
        self._binned_next_states = self.bins.bin_states(self.observations.next_state)
        actions, first_rows, row_counts = np.unique(
            self.observations.action, return_index=True, return_counts=True
        )
        self.rows_by_action = {
            int(action): slice(first_row, first_row + row_count)
            for action, first_row, row_count in zip(actions, first_rows, row_counts, strict=True)
        }

    def fit_trees(
        self, targets: np.ndarray, shape: TreeShape, weights: np.ndarray
    ) -> dict[int, RegressionTree]:
        """Fit one tree of `shape` to `targets` for each action."""
        return {
            action: RegressionTree.from_data(self._binned_states[rows], targets[rows], weights[rows], *shape)
            for action, rows in self.rows_by_action.items()
        }

    def predict_next_q_values(self, trees: dict[int, RegressionTree]) -> np.ndarray:
        """Return the predictions of `trees` at the next states, with shape (trees, rows)."""
        return np.array([tree.predict_values(self._binned_next_states) for tree in trees.values()])

    def run_iterations(
        self,
        targets: np.ndarray,
        shape: TreeShape,
        select_next_values: Callable[[np.ndarray], np.ndarray],
        tolerance: float,
    ) -> tuple[dict[int, RegressionTree], np.ndarray]:
        """Iterate from `targets` until gamma^k is below `tolerance`, and return the last trees and targets.

        `select_next_values` reduces the next states' Q-values to one value per row. Refitted trees never stop
        fluctuating, so convergence is not tested.
        """
        iteration_count = 1 + int(np.log(tolerance) / np.log(max(self._gamma, 1e-9)))
        for _ in range(min(MAX_ITERATIONS, iteration_count)):
            trees = self.fit_trees(targets, shape, self.weights)
            targets = self.observations.reward + self._gamma * select_next_values(
                self.predict_next_q_values(trees)
            )
        return trees, targets

    def compute_validation_error(self, targets: np.ndarray, shape: TreeShape) -> float:
        """Return the cross-validated weighted squared error of trees of `shape` on `targets`."""
        total_error = 0.0
        for fold in range(FOLD_COUNT):
            is_validation = self._folds == fold
            trees = self.fit_trees(targets, shape, np.where(is_validation, 0.0, self.weights))
            for action, tree in trees.items():
                action_rows = self.rows_by_action[action]
                rows = action_rows.start + np.flatnonzero(is_validation[action_rows])
                residuals = targets[rows] - tree.predict_values(self._binned_states[rows])
                total_error += self.weights[rows] @ residuals**2
        return total_error


def _broadcast_weights(weights: ArrayLike, panel: Panel) -> np.ndarray:
    """Validate `weights`, and broadcast them to the shape (N, T) of `panel`."""
    try:
        broadcast = np.broadcast_to(np.asarray(weights, dtype=float), panel.actions.shape)
    except ValueError as error:
        raise InputError(
            f"weights must be numbers that broadcast to {panel.actions.shape}: {error}"
        ) from None
    is_valid = np.isfinite(broadcast) & (broadcast >= 0)
    if not is_valid.all():
        raise InputError(f"weights must be finite and >= 0; got {broadcast[~is_valid][0]}.")
    return broadcast
