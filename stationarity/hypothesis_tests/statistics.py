"""The CUSUM statistics of one window under one random basis, each with its bootstrap distribution."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from stationarity.errors import UntestableWindow
from stationarity.hypothesis_tests.bootstrap import (
    compute_unit_scores,
    generate_paper_draws,
    generate_restricted_draws,
)
from stationarity.hypothesis_tests.distances import QFunctionDistance
from stationarity.hypothesis_tests.sieve import SieveFits, SieveModel, sum_sides
from stationarity.hypothesis_tests.window import PreparedWindow

MAX_POOLED_ERROR_RATIO = 4
MIN_RESIDUAL_STD = 1e-6
# A small side's fit can be nearly singular and then exceeds every draw, so the p-value of a shape has this floor.
MIN_SHAPE_P_VALUE = 0.002
CRITICAL_QUANTILE = 0.95
TIE_TOLERANCE = 1e-4
COMBINATION_QUANTILE = 0.1


@dataclass(frozen=True)
class BootstrapStatistic:
    """One statistic under one basis.

    `curve` is its value at each of `splits`. `maxima` holds the maximum over splits for the data, followed by
    that for each draw.
    """

    splits: np.ndarray
    curve: np.ndarray
    maxima: np.ndarray
    min_p_value: float = 0.0

    @property
    def critical_value(self) -> float:
        """The 95% quantile of the bootstrap maxima."""
        return float(np.quantile(self.maxima[1:], CRITICAL_QUANTILE))

    def compute_p_values(self) -> np.ndarray:
        """Return, for each entry of `maxima`, the fraction of the entries that are at least as large."""
        # A draw whose signs are all equal reproduces the data, and rounding must not break that tie.
        smaller_counts = np.searchsorted(np.sort(self.maxima), self.maxima * (1 - TIE_TOLERANCE))
        return np.maximum(1 - smaller_counts / len(self.maxima), self.min_p_value)


@dataclass(frozen=True)
class BasisStatistics:
    """All statistics under one basis.

    Attributes
    ----------
    splits : numpy.ndarray
        The splits at which both fits converged.
    distances : dict
        The paper's distances between the Q-functions of the two sides, by the name of the statistic.
    shapes : dict
        The same distances without the difference in level. It is empty unless the window is adjusted.
    score : BootstrapStatistic or None
        The CUSUM of the temporal-difference errors. It is None unless the window is adjusted.
    """

    splits: np.ndarray
    distances: dict[str, BootstrapStatistic]
    shapes: dict[str, BootstrapStatistic]
    score: BootstrapStatistic | None


def compute_basis_statistics(
    window: PreparedWindow,
    model: SieveModel,
    statistics: Sequence[str],
    multipliers: np.ndarray,
    uses_paper_bootstrap: bool,
    distance_draw_count: int,
    rng: np.random.Generator,
) -> BasisStatistics | None:
    """Compute and bootstrap `statistics` under the basis of `model`. Returns None if no split can be fitted.

    The paper's distances use the first `distance_draw_count` draws, and are omitted if that is 0.
    """
    if not model.converged:
        return None
    if model.pooled_residuals.std() < MIN_RESIDUAL_STD:
        raise UntestableWindow(
            f"One Q-function fits the last {window.length} steps exactly, so there is no noise to test "
            "against, and no sign of a change."
        )
    fits, pooled_systems = model.fit_sides(window.interval_index, window.split_rows)
    is_fitted = fits.converged.reshape(2, -1).all(axis=0)
    if not is_fitted.any():
        return None
    left_beta, right_beta = fits.beta.reshape(2, -1, model.action_count, model.feature_count)
    observed_differences = (left_beta - right_beta).transpose(1, 2, 0)
    distance = QFunctionDistance(model, rng)
    unit_scores = np.zeros(0)
    if window.adjustment or not uses_paper_bootstrap:
        unit_scores = compute_unit_scores(window, model, len(multipliers))
    if uses_paper_bootstrap or _is_pooled_fit_poor(window, model, fits, is_fitted):
        draws = generate_paper_draws(window, model, fits, multipliers)
    else:
        draws = generate_restricted_draws(
            model, pooled_systems, unit_scores, multipliers, distance_draw_count, rng
        )

    # Along the last axis, the data come first and the draws follow.
    distance_norms = np.zeros((len(statistics), len(window.splits), 1 + distance_draw_count), np.float32)
    shape_norms = np.zeros((len(statistics), len(window.splits), 1 + multipliers.shape[1]), np.float32)
    for split, (influence, drawn_differences) in enumerate(draws):
        differences = np.concatenate(
            [observed_differences[:, :, split, None], drawn_differences], axis=2, dtype=np.float32
        )
        if distance_draw_count:
            leading = differences[..., : 1 + distance_draw_count]
            distance_norms[:, split] = [
                distance.compute_norms(name, leading, influence) for name in statistics
            ]
        if window.adjustment:
            centered = distance.remove_level(differences)
            centered_influence = distance.remove_level(influence)
            shape_norms[:, split] = [
                distance.compute_norms(name, centered, centered_influence) for name in statistics
            ]

    splits = window.splits[is_fitted]
    weights = window.cusum_weights[is_fitted]
    distances = {}
    shapes = {}
    for index, name in enumerate(statistics):
        if distance_draw_count:
            weighted = weights[:, None] * distance_norms[index, is_fitted]
            curve = weighted[:, 0]
            if name == "l1":
                curve = weights * distance.compute_exact_l1(observed_differences[:, :, is_fitted])
            distances[name] = BootstrapStatistic(splits, curve, weighted.max(axis=0))
        if window.adjustment:
            weighted = weights[:, None] * shape_norms[index, is_fitted]
            shapes[name] = BootstrapStatistic(splits, weighted[:, 0], weighted.max(axis=0), MIN_SHAPE_P_VALUE)
    score = _compute_score_cusum(window, model, unit_scores, multipliers) if window.adjustment else None
    return BasisStatistics(splits, distances, shapes, score)


def combine_p_values(statistics: list[BootstrapStatistic], rule: str) -> tuple[float, np.ndarray]:
    """Return the combined p-value of `statistics` under `rule`, and the p-value of each.

    "quantile" is min(1, q_0.1(p) / 0.1) (Meinshausen, Meier and Buhlmann 2009), which is valid under any
    dependence and therefore conservative. "joint" compares Fisher's sum of log p with its bootstrap
    distribution, which is available because all statistics share the multipliers.
    """
    p_values = np.array([statistic.compute_p_values() for statistic in statistics])
    observed_p_values = p_values[:, 0]
    if rule == "quantile":
        quantile = float(np.quantile(observed_p_values, COMBINATION_QUANTILE))
        return min(1.0, quantile / COMBINATION_QUANTILE), observed_p_values
    fisher_sums = np.log(p_values).sum(axis=0)
    return float(np.mean(fisher_sums <= fisher_sums[0])), observed_p_values


def _compute_score_cusum(
    window: PreparedWindow, model: SieveModel, unit_scores: np.ndarray, multipliers: np.ndarray
) -> BootstrapStatistic:
    """Return the CUSUM of the pooled temporal-difference errors of `model`, excluding their level.

    With s the left side's sum of phi d, and V = G_left - G_left G^-1 G_left, the statistic is based on s' V^-1 s.
    Unlike a difference of Q-functions, it does not amplify noise by up to 1 / (1 - gamma).
    """
    split_count = len(window.splits)
    identity = np.eye(model.coefficient_count)
    grams = sum_sides(model.compute_grams(window.interval_index, window.interval_count))
    left_grams = grams[:split_count]
    left_fractions = left_grams @ np.linalg.inv(grams[0] + grams[split_count] + 1e-6 * identity)
    cholesky_factors = np.linalg.cholesky(left_grams - left_fractions @ left_grams + 1e-3 * identity)
    level_directions = cholesky_factors[:, :: model.feature_count].sum(axis=1)
    level_directions /= np.linalg.norm(level_directions, axis=1, keepdims=True)
    level_projections = level_directions[:, :, None] * level_directions[:, None]
    whitening = (identity - level_projections) @ np.linalg.inv(cholesky_factors)

    interval_scores = model.compute_scores(
        model.pooled_residuals, window.interval_index, window.interval_count
    )
    left_scores = interval_scores.cumsum(axis=0)[:-1, :, None]
    influences = whitening @ (unit_scores.cumsum(axis=0)[:-1] - left_fractions @ unit_scores.sum(axis=0))
    squared_norms = np.empty((split_count, 1 + multipliers.shape[1]))
    squared_norms[:, 0] = ((whitening @ left_scores) ** 2).sum(axis=(1, 2))
    for split, influence in enumerate(influences.astype(np.float32)):
        drawn_scores = influence @ multipliers
        squared_norms[split, 1:] = np.einsum("fb,fb->b", drawn_scores, drawn_scores)
    expected_squared_norms = (influences**2).sum(axis=(1, 2))[:, None]
    norms = np.sqrt(squared_norms / (expected_squared_norms + 1e-30))
    return BootstrapStatistic(window.splits, norms[:, 0], norms.max(axis=0))


def _is_pooled_fit_poor(
    window: PreparedWindow, model: SieveModel, fits: SieveFits, is_fitted: np.ndarray
) -> bool:
    """Return whether the pooled fit has several times the squared error of `fits` at the best split.

    After a large change the pooled fit can be nearly singular. Its residuals then do not estimate the noise, and
    the bootstrap must use the residuals of each side.
    """
    if window.is_grouped:
        return False
    explained_squares = model.compute_score_statistics(window.interval_index, window.interval_count).sum(
        axis=0
    )
    split = np.where(is_fitted, explained_squares, -1).argmax()
    split_row = window.split_rows[split]
    left_residuals = model.compute_residuals(fits.beta[split], slice(split_row))
    right_residuals = model.compute_residuals(fits.beta[split + len(window.splits)], slice(split_row, None))
    split_error = left_residuals @ left_residuals + right_residuals @ right_residuals
    return bool(model.pooled_residuals @ model.pooled_residuals > MAX_POOLED_ERROR_RATIO * split_error)
