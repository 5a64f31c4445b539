"""Multiplier bootstraps of beta_left - beta_right at every split. All splits share the multipliers."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from stationarity.hypothesis_tests.sieve import GRAM_RIDGE, SieveFits, SieveModel, sum_sides
from stationarity.hypothesis_tests.window import PreparedWindow
from stationarity.numerics import compute_row_dots

GAIN_SAMPLE_SIZE = 48
MAX_LEVERAGE = 0.7
# A safety margin set by simulation, not theory. Without it, three actions and heavy tails give an 8% type I error.
MANY_ACTIONS_MARGIN = 1.25


class SplitDraws(NamedTuple):
    """The bootstrap of one split.

    `influence` is each unit's influence on beta_left - beta_right, with shape (coefficients, units).
    `differences` is that difference in each draw, with shape (actions, features, draws).
    """

    influence: np.ndarray
    differences: np.ndarray


def draw_multipliers(
    unit_count: int, draw_count: int, is_gaussian: bool, rng: np.random.Generator
) -> np.ndarray:
    """Draw standard normals if `is_gaussian`, otherwise random signs, with shape (`unit_count`, `draw_count`)."""
    if is_gaussian:
        return rng.standard_normal((unit_count, draw_count), dtype=np.float32)
    return rng.integers(0, 2, (unit_count, draw_count), dtype=np.int8).astype(np.float32) * 2 - 1


def generate_restricted_draws(
    model: SieveModel,
    pooled_systems: np.ndarray,
    unit_scores: np.ndarray,
    multipliers: np.ndarray,
    gain_draw_count: int,
    rng: np.random.Generator,
) -> Iterator[SplitDraws]:
    """Yield each split's wild bootstrap with the null hypothesis imposed, including the maximum over actions.

    Let b be the pooled fit, d its residuals, and W_k the entry of `pooled_systems` for side k. Then exactly
    beta_k - b = W_k^-1 sum_k phi (d + gamma gain_k(S')), where gain_k >= 0 is side k's estimated gain from its
    own greedy action. A draw multiplies d by `multipliers`, and adds gamma / (1 - gamma) times the mean gain to
    the level of Q. That term is as large as the noise when actions are nearly tied. Only the first
    `gain_draw_count` draws include it, because a statistic that ignores the level does not need it.
    """
    split_count = len(unit_scores) - 1
    # Each draw is measured from its own pooled fit, as the data are.
    pooled_influence = np.linalg.solve(
        pooled_systems[0] + pooled_systems[split_count], unit_scores.sum(axis=0)
    )
    influence = (np.linalg.inv(pooled_systems) @ sum_sides(unit_scores) - pooled_influence).astype(np.float32)
    sample = model.next_features[rng.choice(len(model.next_features), GAIN_SAMPLE_SIZE)].astype(np.float32)
    pooled_beta = model.beta.reshape(model.action_count, model.feature_count).astype(np.float32)
    greedy_actions = (sample @ pooled_beta.T).argmax(axis=1)
    gain_factor = model.gamma / (1 - model.gamma)
    if model.action_count > 2:
        gain_factor *= MANY_ACTIONS_MARGIN
    for left, right in zip(influence[:split_count], influence[split_count:], strict=True):
        offsets = (np.stack([left, right]) @ multipliers).reshape(
            2, model.action_count, model.feature_count, -1
        )
        differences = offsets[0] - offsets[1]
        if gain_draw_count and model.action_count > 1:
            left_gain, right_gain = (
                _compute_mean_gain(
                    sample, greedy_actions, pooled_beta[:, :, None] + offset[..., :gain_draw_count]
                )
                for offset in offsets
            )
            differences[:, 0, :gain_draw_count] += gain_factor * (left_gain - right_gain)
        yield SplitDraws(left - right, differences)


def generate_paper_draws(
    window: PreparedWindow, model: SieveModel, fits: SieveFits, multipliers: np.ndarray
) -> Iterator[SplitDraws]:
    """Yield each split's bootstrap of Li et al. (2022): the sum of +-W_k^-1 phi d(beta_k) e over sides k.

    e is `multipliers`, and each side uses the residuals d of its own entry of `fits`.
    """
    unit_count = len(multipliers)
    inverse_systems = np.linalg.inv(fits.systems)
    for left, split_row in enumerate(window.split_rows):
        right = left + len(window.splits)
        left_residuals = model.compute_residuals(fits.beta[left], slice(split_row))
        right_residuals = model.compute_residuals(fits.beta[right], slice(split_row, None))
        residuals = np.concatenate([left_residuals, right_residuals])
        group_index = window.unit_index.copy()
        group_index[split_row:] += unit_count
        scores = model.compute_scores(residuals, group_index, 2 * unit_count)
        left_influence = inverse_systems[left] @ scores[:unit_count].T
        right_influence = inverse_systems[right] @ scores[unit_count:].T
        influence = (left_influence - right_influence).astype(np.float32)
        yield SplitDraws(
            influence, (influence @ multipliers).reshape(model.action_count, model.feature_count, -1)
        )


def compute_unit_scores(window: PreparedWindow, model: SieveModel, unit_count: int) -> np.ndarray:
    """Return the sum of phi * residual in `window`, with shape (intervals, coefficients, `unit_count`)."""
    noise = _estimate_noise(window, model)
    if window.adjustment:
        # The fit is pulled towards an outlying state, whose residual then underestimates its noise.
        noise = noise / (1 - model.compute_leverages().clip(max=MAX_LEVERAGE))
    group_index = window.interval_index * unit_count + window.unit_index
    scores = model.compute_scores(noise, group_index, window.interval_count * unit_count)
    return scores.reshape(window.interval_count, unit_count, model.coefficient_count).transpose(0, 2, 1)


def _estimate_noise(window: PreparedWindow, model: SieveModel) -> np.ndarray:
    """Return the pooled residuals of `model`, minus any highly significant change.

    A large change would otherwise count as noise, and keep the p-value from being very small. The screen is a
    score test at a level of about 1e-6, so under the null hypothesis the residuals are unchanged. It assumes
    independent rows, so it is skipped if `window` is grouped.
    """
    residuals = model.pooled_residuals
    if window.is_grouped:
        return residuals
    interval_index = window.interval_index
    statistics = model.compute_score_statistics(interval_index, window.interval_count, weights=residuals**2)
    critical_value = model.coefficient_count + 7 * np.sqrt(model.coefficient_count) + 22
    if statistics.max() < critical_value:
        return residuals
    side_index = (interval_index > statistics.sum(axis=0).argmax()).astype(int)
    grams = model.compute_grams(side_index, 2) + GRAM_RIDGE * np.eye(model.coefficient_count)
    scores = model.compute_scores(residuals, side_index, 2)
    coefficients = np.linalg.solve(grams, scores[:, :, None]).reshape(2, -1, model.feature_count)
    return residuals - compute_row_dots(model.features, coefficients[side_index, window.observations.action])


def _compute_mean_gain(features: np.ndarray, greedy_actions: np.ndarray, beta: np.ndarray) -> np.ndarray:
    """For each draw of `beta`, return the mean over `features` of max_a Q(a, s) - Q(`greedy_actions`, s)."""
    advantage_beta = beta[1:] - beta[0]
    max_advantages = features @ advantage_beta[0]
    np.maximum(max_advantages, 0, out=max_advantages)
    for action_beta in advantage_beta[1:]:
        np.maximum(max_advantages, features @ action_beta, out=max_advantages)
    greedy_feature_sums = (greedy_actions == np.arange(1, len(beta))[:, None]).astype(np.float32) @ features
    greedy_total = greedy_feature_sums.ravel() @ advantage_beta.reshape(greedy_feature_sums.size, -1)
    return (np.ones(len(features), np.float32) @ max_advantages - greedy_total) / len(features)
