"""Fitted-Q iteration on a linear sieve, for a whole window and for both sides of every split.

Q(a, s) = Phi(s)'beta_a solves sum phi (R + gamma max_a Q(a, S') - Q(A, S)) = 0 (Li, Shi, Wu and
Fryzlewicz 2022). With the greedy policy fixed, that is the linear system W beta = sum phi R, where
W = sum phi (phi - gamma phi')'. Policy iteration therefore reaches the same fixed point in a few solves.

The pooled fit is the fit to the whole window. An array over sides lists the left side of every split, and then
the right side of every split.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numba import njit

from stationarity.hypothesis_tests.basis import FourierBasis, compute_whitening_matrix
from stationarity.numerics import compute_row_dots
from stationarity.observations import Observations

MAX_POLICY_ITERATIONS = 12
MAX_VALUE_ITERATIONS = 400
TOLERANCE_PER_ROW = 1e-7
DIVERGENCE_THRESHOLD = 1e6
MAX_COEFFICIENT_OFFSET = 1e12
GRAM_RIDGE = 1e-8


@dataclass(frozen=True)
class SieveFits:
    """One fit for each of several row ranges.

    `beta` has shape (ranges, coefficients), and `systems` holds W under each fit's greedy policy.
    """

    beta: np.ndarray
    systems: np.ndarray
    converged: np.ndarray


class _NormalEquations(NamedTuple):
    """G = sum phi phi', W under the pooled policy, and the score of the pooled fit, for each set of rows."""

    grams: np.ndarray
    systems: np.ndarray
    scores: np.ndarray


class SieveModel:
    """The features of `observations` under `basis`, and the pooled Q-function.

    Attributes
    ----------
    features, next_features : numpy.ndarray
        The whitened features of each row's state and next state, with shape (rows, `feature_count`).
    beta : numpy.ndarray
        The `coefficient_count` coefficients of the pooled fit, ordered by action.
    pooled_residuals, greedy_actions : numpy.ndarray
        Each row's temporal-difference error and greedy next action under `beta`.
    converged : bool
        Whether the pooled fit converged.
    """

    def __init__(
        self, observations: Observations, action_count: int, basis: FourierBasis, gamma: float, ridge: float
    ) -> None:
        self.observations = observations
        self.action_count = action_count
        self.gamma = gamma
        self._ridge = ridge
        self._basis = basis
        raw_features = basis(observations.state)
        self._whitening_matrix = compute_whitening_matrix(raw_features)
        self.features = raw_features @ self._whitening_matrix
        self.next_features = self.compute_features(observations.next_state)
        self.feature_count = self.features.shape[1]
        self.coefficient_count = action_count * self.feature_count

        self._set_pooled_fit(np.zeros(self.coefficient_count))
        equations = self._build_equations(np.zeros(len(observations), dtype=int), 1)
        pooled = self._fit_ranges(np.array([[0, len(observations)]]), equations)
        self.converged = bool(pooled.converged[0])
        if self.converged:
            self._set_pooled_fit(pooled.beta[0])

    def compute_features(self, states: np.ndarray) -> np.ndarray:
        """Return the whitened features of `states`."""
        return self._basis(states) @ self._whitening_matrix

    def compute_residuals(self, beta: np.ndarray, rows: slice = slice(None)) -> np.ndarray:
        """Return the temporal-difference errors R + gamma max_a Q(a, S') - Q(A, S) of `rows` under `beta`."""
        beta_by_action = beta.reshape(self.action_count, self.feature_count)
        q_values = compute_row_dots(self.features[rows], beta_by_action[self.observations.action[rows]])
        next_values = (beta_by_action @ self.next_features[rows].T).max(axis=0)
        return self.observations.reward[rows] + self.gamma * next_values - q_values

    def compute_scores(self, residuals: np.ndarray, group_index: np.ndarray, group_count: int) -> np.ndarray:
        """Return the sum of phi * `residuals` for each `group_index`, with shape (groups, coefficients)."""
        bins = group_index * self.action_count + self.observations.action
        bin_count = group_count * self.action_count
        sums = [np.bincount(bins, column * residuals, bin_count) for column in self.features.T]
        return np.stack(sums, axis=1).reshape(group_count, self.coefficient_count)

    def compute_grams(
        self, group_index: np.ndarray, group_count: int, weights: np.ndarray | None = None
    ) -> np.ndarray:
        """Return the sum of phi phi' for each `group_index`, with optional row `weights`."""
        weighted_features = self.features if weights is None else self.features * weights[:, None]
        actions = self.observations.action
        grams = np.zeros((group_count, self.coefficient_count, self.coefficient_count))
        _add_outer_products(weighted_features, actions, self.features, actions, group_index, grams)
        return grams

    def compute_leverages(self) -> np.ndarray:
        """Return phi' G^-1 phi for each row."""
        leverages = np.empty(len(self.observations))
        for action in range(self.action_count):
            is_action = self.observations.action == action
            features = self.features[is_action]
            inverse_gram = np.linalg.inv(features.T @ features + GRAM_RIDGE * np.eye(self.feature_count))
            leverages[is_action] = compute_row_dots(features @ inverse_gram, features)
        return leverages

    def compute_score_statistics(
        self, interval_index: np.ndarray, interval_count: int, weights: np.ndarray | None = None
    ) -> np.ndarray:
        """Return score' (sum of `weights` * phi phi')^-1 score for the pooled residuals, with shape (2, splits).

        Without `weights`, this is the sum of squares that a separate regression on each side explains.
        """
        scores = sum_sides(self.compute_scores(self.pooled_residuals, interval_index, interval_count))
        grams = sum_sides(self.compute_grams(interval_index, interval_count, weights))
        solutions = _solve_batch(grams + GRAM_RIDGE * np.eye(self.coefficient_count), scores)
        return (scores * solutions).reshape(2, interval_count - 1, -1).sum(axis=2)

    def fit_sides(self, interval_index: np.ndarray, split_rows: np.ndarray) -> tuple[SieveFits, np.ndarray]:
        """Return the fits to both sides of each of `split_rows`, and each side's W under the pooled policy."""
        interval_equations = self._build_equations(interval_index, len(split_rows) + 1)
        equations = _NormalEquations(*map(sum_sides, interval_equations))
        left_ranges = [(0, row) for row in split_rows]
        right_ranges = [(row, len(self.observations)) for row in split_rows]
        ranges = np.array(left_ranges + right_ranges)
        return self._fit_ranges(ranges, equations), equations.systems + self._build_ridge_matrices(ranges)

    def _set_pooled_fit(self, beta: np.ndarray) -> None:
        """Make `beta` the fit from which the others start, and record the margin of each greedy action."""
        self.beta = beta
        self.pooled_residuals = self.compute_residuals(beta)
        q_values = beta.reshape(self.action_count, self.feature_count) @ self.next_features.T
        self.greedy_actions = q_values.argmax(axis=0)
        best_values = q_values.max(axis=0)
        q_values[self.greedy_actions, np.arange(len(best_values))] = -np.inf
        feature_norms = np.sqrt(compute_row_dots(self.next_features, self.next_features))
        self._greedy_margins = (best_values - q_values.max(axis=0)) / feature_norms

    def _build_equations(self, group_index: np.ndarray, group_count: int) -> _NormalEquations:
        grams = self.compute_grams(group_index, group_count)
        next_products = np.zeros_like(grams)
        _add_outer_products(
            self.features,
            self.observations.action,
            self.next_features,
            self.greedy_actions,
            group_index,
            next_products,
        )
        scores = self.compute_scores(self.pooled_residuals, group_index, group_count)
        return _NormalEquations(grams, grams - self.gamma * next_products, scores)

    def _build_ridge_matrices(self, ranges: np.ndarray) -> np.ndarray:
        return self._ridge * np.diff(ranges)[:, :, None] / self.action_count * np.eye(self.coefficient_count)

    def _fit_ranges(self, ranges: np.ndarray, equations: _NormalEquations) -> SieveFits:
        """Fit each of `ranges`. The unknown is the offset from `beta`, so the ridge shrinks towards `beta`."""
        ridge_matrices = self._build_ridge_matrices(ranges)
        grams = equations.grams + ridge_matrices
        pooled_systems = equations.systems + ridge_matrices
        systems = pooled_systems.copy()
        initial_offsets = _solve_batch(pooled_systems, equations.scores)
        offsets = initial_offsets.copy()
        active = np.arange(len(ranges))
        for iteration in range(MAX_POLICY_ITERATIONS + MAX_VALUE_ITERATIONS):
            if iteration == MAX_POLICY_ITERATIONS:
                # Policy iteration is cycling, so restart with value iteration.
                offsets[active] = initial_offsets[active]
            corrections = self._compute_policy_corrections(ranges[active], offsets[active])
            systems[active] = pooled_systems[active] - corrections
            fitted_scores = np.einsum("rij,rj->ri", systems[active], offsets[active])
            errors = equations.scores[active] + corrections @ self.beta - fitted_scores
            is_unconverged = np.abs(errors).max(axis=1) > TOLERANCE_PER_ROW * np.diff(ranges[active])[:, 0]
            active = active[is_unconverged]
            if not len(active):
                break
            is_diverging = np.abs(offsets[active]).max(axis=1) > DIVERGENCE_THRESHOLD
            if iteration > MAX_POLICY_ITERATIONS and is_diverging.all():
                break
            matrices = systems if iteration < MAX_POLICY_ITERATIONS else grams
            offsets[active] += _solve_batch(matrices[active], errors[is_unconverged])
            offsets.clip(-MAX_COEFFICIENT_OFFSET, MAX_COEFFICIENT_OFFSET, out=offsets)
        return SieveFits(self.beta + offsets, systems, converged=~np.isin(np.arange(len(ranges)), active))

    def _compute_policy_corrections(self, ranges: np.ndarray, offsets: np.ndarray) -> np.ndarray:
        """Return what to subtract from W for each of `ranges` to follow its greedy policy, not the pooled one."""
        offsets = offsets.reshape(len(ranges), self.action_count, self.feature_count)
        max_margin_changes = np.linalg.norm(offsets[:, :, None] - offsets[:, None], axis=3).max(axis=(1, 2))
        beta = offsets + self.beta.reshape(self.action_count, self.feature_count)
        corrections = np.zeros((len(ranges), self.coefficient_count, self.coefficient_count))
        _add_policy_corrections(
            self.features,
            self.observations.action,
            self.next_features,
            self.greedy_actions,
            self._greedy_margins,
            ranges,
            beta,
            max_margin_changes,
            corrections,
        )
        return self.gamma * corrections


def sum_sides(interval_sums: np.ndarray) -> np.ndarray:
    """Convert `interval_sums` to the sums to the left of each split, followed by the sums to the right."""
    cumulative = interval_sums.cumsum(axis=0)
    return np.concatenate([cumulative[:-1], cumulative[-1] - cumulative[:-1]])


def _solve_batch(matrices: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    return np.linalg.solve(matrices, vectors[:, :, None])[:, :, 0]


@njit(cache=True, fastmath=True)
def _add_outer_products(
    left: np.ndarray,
    left_block: np.ndarray,
    right: np.ndarray,
    right_block: np.ndarray,
    group_index: np.ndarray,
    totals: np.ndarray,
) -> None:
    """Add the outer product of each row of `left` and `right` to one block of its group's matrix in `totals`."""
    feature_count = left.shape[1]
    for row in range(len(left)):
        for i in range(feature_count):
            target = totals[
                group_index[row], left_block[row] * feature_count + i, right_block[row] * feature_count :
            ]
            for j in range(feature_count):
                target[j] += left[row, i] * right[row, j]


@njit(cache=True, fastmath=True)
def _add_policy_corrections(
    features: np.ndarray,
    actions: np.ndarray,
    next_features: np.ndarray,
    greedy_actions: np.ndarray,
    greedy_margins: np.ndarray,
    ranges: np.ndarray,
    beta: np.ndarray,
    max_margin_changes: np.ndarray,
    corrections: np.ndarray,
) -> None:
    """Add phi (phi'(new action) - phi'(old action))' to `corrections` for rows whose greedy action changes."""
    feature_count = features.shape[1]
    for fit in range(len(ranges)):
        for row in range(ranges[fit, 0], ranges[fit, 1]):
            # By the Cauchy-Schwarz inequality, the greedy action of such a row cannot change.
            if greedy_margins[row] > max_margin_changes[fit]:
                continue
            best_action = 0
            best_value = -1e300
            for action in range(beta.shape[1]):
                value = 0.0
                for j in range(feature_count):
                    value += next_features[row, j] * beta[fit, action, j]
                if value > best_value:
                    best_action = action
                    best_value = value
            if best_action != greedy_actions[row]:
                for i in range(feature_count):
                    matrix_row = corrections[fit, actions[row] * feature_count + i]
                    new_block = matrix_row[best_action * feature_count :]
                    old_block = matrix_row[greedy_actions[row] * feature_count :]
                    for j in range(feature_count):
                        new_block[j] += features[row, i] * next_features[row, j]
                        old_block[j] -= features[row, i] * next_features[row, j]
