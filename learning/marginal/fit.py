"""Fitted value iteration on the samples that a policy recorded."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.sparse import csr_array

from learning.marginal.samples import (
    DRIVER_STATUSES,
    FEATURE_COUNT,
    IDLE,
    STEP_S,
    TrainingSamples,
    compute_td_errors,
)
from learning.marginal.value_function import MarginalValueFunction
from learning.tabular.hinge import solve_hinge

ITERATION_COUNT = 8
TRACE_DECAY_S = 100.0
# The weight, in samples, that shrinks a finer layer toward the coarser layers, and a feature weight toward 0.
PRIOR_WEIGHT = 30.0
INTERCEPT_PRIOR_WEIGHT = 1e-6
# The standard deviations of the Gaussian kernels over time, in steps.
PRICE_KERNEL_STEPS = 2.0
ADVANTAGE_KERNEL_STEPS = 4.0
PREVIOUS_PRICE_KERNEL_STEPS = 0.5
NEWTON_DAMPING = 0.7


def refit_value_function(
    function: MarginalValueFunction, days: Sequence[TrainingSamples], step_size: float
) -> MarginalValueFunction:
    """Move `function` by the fraction `step_size` toward the function that fits `days`.

    A full step would oscillate: undervalued drivers are all matched, and then appear scarce.
    """
    regression = _TdRegression(function, days)
    if not len(regression.steps):
        return function
    fitted = function
    for _ in range(ITERATION_COUNT):
        fitted = regression.run_iteration(fitted)
    previous_counts = function.free_driver_counts
    free_totals = sum((day.free_totals for day in days), np.zeros((len(previous_counts), 2)))
    driver_sums, measurement_counts = free_totals.T
    free_counts = np.where(
        measurement_counts > 0, driver_sums / np.maximum(measurement_counts, 1), previous_counts
    )

    def apply_step(old: np.ndarray, new: np.ndarray) -> np.ndarray:
        return old + step_size * (new - old)

    return replace(
        function,
        time_price=apply_step(function.time_price, fitted.time_price),
        cell_advantage=apply_step(function.cell_advantage, fitted.cell_advantage),
        feature_weights=apply_step(function.feature_weights, fitted.feature_weights),
        free_driver_counts=np.where(
            previous_counts < 0, free_counts, apply_step(previous_counts, free_counts)
        ),
    )


def apply_concordance_penalty(
    function: MarginalValueFunction,
    source: MarginalValueFunction,
    days: Sequence[TrainingSamples],
    weight: float,
    margin: float,
) -> MarginalValueFunction:
    """Refit each step's cell advantages under the penalty of `learning.transfer`, toward the order of `source`."""
    advantage = function.cell_advantage.copy()
    visits = _sum_nearby_steps(_TdRegression(function, days).visits, ADVANTAGE_KERNEL_STEPS)
    for step in np.flatnonzero(visits.any(axis=1)):
        has_demand = source.demand[step] > 0
        if has_demand.sum() > 1:
            source_advantage = source.cell_advantage[step, has_demand]
            pair_weight = weight * source_advantage.std() / has_demand.sum()
            advantage[step, has_demand] = solve_hinge(
                advantage[step, has_demand],
                visits[step, has_demand] + PRIOR_WEIGHT,
                source_advantage,
                pair_weight,
                margin,
            )
    return replace(function, cell_advantage=advantage)


class _SmoothingLayer(NamedTuple):
    """One scale at which residuals are averaged over time and space."""

    sum_over_time: Callable[[np.ndarray], np.ndarray]
    spatial_kernel: csr_array
    total_weights: np.ndarray


class _TdRegression:
    """The regression of TD errors on the states of the nodes that have a successor and are not matches."""

    def __init__(self, function: MarginalValueFunction, days: Sequence[TrainingSamples]) -> None:
        self._days = days
        self._step_count, self._cell_count = function.cell_advantage.shape
        self._masks = [(day.nodes["next"] >= 0) & (day.nodes["match"] < 0) for day in days]
        states = self._select_nodes([day.nodes["state"] for day in days])
        statuses = self._select_nodes([day.nodes["status"] for day in days])
        self.steps = np.minimum(states["time_s"] // STEP_S, self._step_count - 1).astype(int)
        self._flat_indices = self.steps * self._cell_count + states["cell"]
        self.visits = self._sum_by_state(None)
        self._step_weights = _sum_nearby_steps(self.visits.sum(axis=1), PRICE_KERNEL_STEPS) + 1e-9

        # Each driver status has a separate ridge regression on the features.
        self._rows_by_status = [np.flatnonzero(statuses == status) for status in DRIVER_STATUSES]
        self._features = [states["features"][rows].astype(float) for rows in self._rows_by_status]
        self._ridge = np.diag([INTERCEPT_PRIOR_WEIGHT] + [PRIOR_WEIGHT] * (FEATURE_COUNT - 1))
        self._gram_matrices = [
            np.einsum("ij,ik->jk", features, features) + self._ridge for features in self._features
        ]

        # The layers run from coarse to fine. Each smooths the residuals of the layers before it.
        self._layers = [
            _SmoothingLayer(sum_over_time, kernel, sum_over_time(self.visits) @ kernel + PRIOR_WEIGHT)
            for sum_over_time in (_sum_all_steps, _sum_advantage_steps)
            for kernel in (function.pickup_kernel, function.neighbour_kernel)
        ]

    def run_iteration(self, function: MarginalValueFunction) -> MarginalValueFunction:
        """Return `function`, updated by its TD errors."""
        step_totals = np.zeros((2, self._step_count))
        table = function.table
        errors = self._select_nodes(
            [
                compute_td_errors(table, function.feature_weights, day, TRACE_DECAY_S, step_totals)
                for day in self._days
            ]
        )
        # The time price absorbs the mean error of each step. The rest is regressed on the features, then the cells.
        errors -= self._compute_step_means(np.bincount(self.steps, errors, self._step_count))[self.steps]
        feature_weights = function.feature_weights.copy()
        for status in DRIVER_STATUSES:
            rows = self._rows_by_status[status]
            features = self._features[status]
            gradient = np.einsum("ij,i->j", features, errors[rows]) - self._ridge @ feature_weights[status]
            change = np.linalg.solve(self._gram_matrices[status], gradient)
            feature_weights[status] += change
            errors[rows] -= np.einsum("ij,j->i", features, change)
        return replace(
            function,
            time_price=self._update_time_price(function.time_price, step_totals),
            cell_advantage=self._fit_cell_advantage(
                self._sum_by_state(errors) + self.visits * function.cell_advantage
            ),
            feature_weights=feature_weights,
        )

    def _fit_cell_advantage(self, target_sums: np.ndarray) -> np.ndarray:
        """Fit the layers to `target_sums` in turn, and centre each step's result on 0."""
        advantage = np.zeros(self.visits.shape)
        for layer in self._layers:
            residual_sums = target_sums - self.visits * advantage
            advantage += layer.sum_over_time(residual_sums) @ layer.spatial_kernel / layer.total_weights
        return advantage - self._compute_step_means((self.visits * advantage).sum(axis=1))[:, None]

    def _update_time_price(self, time_price: np.ndarray, step_totals: np.ndarray) -> np.ndarray:
        """Take a damped Newton step. Outside the steps that have idle drivers, the nearest step's price applies."""
        errors, slopes = _sum_nearby_steps(step_totals.T, PRICE_KERNEL_STEPS).T
        smoothed_price = gaussian_filter1d(time_price, PREVIOUS_PRICE_KERNEL_STEPS, mode="nearest")
        time_price = smoothed_price + NEWTON_DAMPING * errors / (slopes.clip(0) + STEP_S)
        idle_rows = self._rows_by_status[IDLE]
        observed_steps = self.steps[idle_rows] if len(idle_rows) else self.steps
        first_step = observed_steps.min()
        last_step = max(first_step, observed_steps.max() - 1)
        return time_price.clip(0)[np.arange(len(time_price)).clip(first_step, last_step)]

    def _select_nodes(self, arrays_by_day: list[np.ndarray]) -> np.ndarray:
        return np.concatenate([array[mask] for array, mask in zip(arrays_by_day, self._masks, strict=True)])

    def _compute_step_means(self, step_sums: np.ndarray) -> np.ndarray:
        return _sum_nearby_steps(step_sums, PRICE_KERNEL_STEPS) / self._step_weights

    def _sum_by_state(self, values: np.ndarray | None) -> np.ndarray:
        """Sum the nodes' `values` into a (steps, cells) table, or count the nodes if `values` is None."""
        sums = np.bincount(self._flat_indices, values, self._step_count * self._cell_count)
        return sums.reshape(self._step_count, self._cell_count).astype(float)


def _sum_all_steps(table: np.ndarray) -> np.ndarray:
    return table.sum(axis=0, keepdims=True)


def _sum_advantage_steps(table: np.ndarray) -> np.ndarray:
    return _sum_nearby_steps(table, ADVANTAGE_KERNEL_STEPS)


def _sum_nearby_steps(table: np.ndarray, sd_steps: float) -> np.ndarray:
    """Convolve `table` along its first axis with a Gaussian kernel whose central weight is 1."""
    return gaussian_filter1d(table, sd_steps, axis=0, mode="constant") * sd_steps * np.sqrt(2 * np.pi)
