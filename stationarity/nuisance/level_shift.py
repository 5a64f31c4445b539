"""A test that distinguishes a persistent level shift from transient shocks in a series of time effects.

The series is modelled as a constant, plus AR(1) shocks, plus sampling noise of known variance. A few dozen days
do not determine the variance and autocorrelation of the shocks well. The p-value is therefore averaged over the
posterior of both, as a t-test averages over an unknown variance.

In `einsum` subscripts, p indexes `AUTOCORRELATION_GRID`, s indexes `VARIANCE_GRID`, b indexes the eigenvectors
(one per block) and c indexes the candidate splits.
"""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy.special import ndtr, ndtri, owens_t

from stationarity.nuisance.seasonality import MAX_SHORT_PERIOD
from stationarity.numerics import TINY

MAX_BLOCK_COUNT = 100
MIN_BLOCK_COUNT = 4
MIN_DAY_COUNT = 6
SUBJECT_EFFECT_RIDGE = 0.01
AUTOCORRELATION_GRID = np.array([0.0, 0.2, 0.4, 0.55, 0.7, 0.8, 0.88, 0.94])
AUTOCORRELATION_PRIOR = np.array([8, 3, 3, 2, 1.5, 0.7, 0.3, 0.1])
# The innovation variance of the shocks, divided by the series' mean squared successive difference.
VARIANCE_GRID = np.r_[0, np.geomspace(0.004, 4, 32)]
VARIANCE_PRIOR = np.r_[8, np.ones(32)]
# The z-scores between which the critical value at `CRITICAL_ALPHA` is interpolated.
CRITICAL_VALUE_GRID = np.linspace(1.9, 4, 8)
CRITICAL_ALPHA = 0.05


@dataclass(frozen=True)
class LevelShift:
    """The most likely level shift in a series.

    Attributes
    ----------
    p_value : float
        The p-value, corrected for the search over `split_steps`.
    step : int
        The first step after the shift.
    split_steps : numpy.ndarray
        The candidate steps.
    curve : numpy.ndarray
        The z-score at each of `split_steps`, divided by its 95% critical value under no shift.
    """

    p_value: float
    step: int
    split_steps: np.ndarray
    curve: np.ndarray


class TimeEffectSeries:
    """The time effects of one outcome, with a model of their shocks.

    A long series is averaged over blocks, which are whole days if there are enough days. A shock that lasts a
    day is then a single value, regardless of the number of steps in a day.

    Parameters
    ----------
    values : numpy.ndarray
        The time effect at each step.
    sampling_variances : numpy.ndarray
        The sampling variance of each value. It is infinite at an unobserved step.
    steps_per_day : int
        The number of steps in a day.
    retained_variance_fraction : float
        The fraction of the variance that remains after the seasonal component has been fitted and subtracted.
    observed_mask : numpy.ndarray, optional
        Whether each subject is observed at each step. It is required if subject effects were estimated jointly
        with `values`.
    """

    def __init__(
        self,
        values: np.ndarray,
        sampling_variances: np.ndarray,
        steps_per_day: int = 1,
        retained_variance_fraction: float = 1.0,
        observed_mask: np.ndarray | None = None,
    ) -> None:
        self._values = values
        self._weights = 1 / (sampling_variances * retained_variance_fraction)
        self._retained_variance_fraction = retained_variance_fraction

        # Unobserved blocks are dropped, so every `_block_*` array has one entry per observed block.
        block_index = np.arange(len(values)) // _choose_block_length(len(values), steps_per_day)
        block_weights = np.bincount(block_index, self._weights)
        observed_blocks = np.flatnonzero(block_weights)
        self._block_count = len(observed_blocks)
        self._block_starts = np.searchsorted(block_index, observed_blocks)
        self._block_variances = 1 / block_weights[observed_blocks]
        weighted_sums = np.bincount(block_index, self._weights * values)[observed_blocks]
        self._block_means = weighted_sums * self._block_variances
        self._mean_squared_difference = 0.0
        if self._block_count > 1:
            self._mean_squared_difference = float(np.mean(np.diff(self._block_means) ** 2))

        min_variance = self._block_variances.min()
        if observed_mask is None:
            precision = np.diag(min_variance / self._block_variances)
        else:
            row_counts = np.add.reduceat(observed_mask, self._block_starts, axis=1, dtype=float)
            precision = _compute_precision_with_subject_effects(row_counts)
        # After these transforms the noise is white, and the shocks have a diagonal covariance.
        eigenvalues, self._series_transform, self._contrast_transform = _diagonalize_covariances(
            observed_blocks.tobytes(), precision.round(9).tobytes()
        )
        self._noise_scale = np.sqrt(min_variance)
        innovation_variances = VARIANCE_GRID * self._mean_squared_difference / min_variance
        self._rotated_variances = 1 + innovation_variances[:, None] * eigenvalues[:, None]

    def find_level_shift(self, first_step: int, last_step: int) -> LevelShift | None:
        """Test for a shift at any step from `first_step` to `last_step`, by the difference between the means.

        Returns None if there are too few blocks, or if no block starts in that range.
        """
        starts = self._block_starts
        split_blocks = np.flatnonzero((starts >= first_step) & (starts <= last_step) & (starts > starts[0]))
        if self._block_count < MIN_BLOCK_COUNT or not len(split_blocks):
            return None
        after_indicators = (np.arange(self._block_count)[:, None] >= split_blocks).astype(float)
        # A block with few subjects gets less weight, but only to the extent that its noise exceeds the shocks.
        shock_variance = max(self._mean_squared_difference / 2 - np.median(self._block_variances), 0)
        weights = 1 / (self._block_variances + shock_variance)[:, None]
        before_indicators = 1 - after_indicators
        contrasts = weights * (
            after_indicators / (weights * after_indicators).sum(axis=0)
            - before_indicators / (weights * before_indicators).sum(axis=0)
        )
        shifts = self._block_means @ contrasts
        best_index = int((shifts**2 / (contrasts**2 / weights).sum(axis=0)).argmax())
        posterior = self._compute_posterior(after_indicators[:, best_index])
        z_scores, correlations = self._compute_z_scores(shifts, contrasts, posterior)

        probabilities = _bound_exceedance(np.r_[z_scores[best_index], CRITICAL_VALUE_GRID], correlations)
        p_value = min(1.0, float(probabilities[0]))
        critical_value = np.interp(-np.log(CRITICAL_ALPHA), -np.log(probabilities[1:]), CRITICAL_VALUE_GRID)
        best_block = split_blocks[best_index]
        boundaries = np.r_[starts, len(self._values)]
        step = self._refine_shift_step(boundaries[best_block - 1] + 1, boundaries[best_block + 1])
        return LevelShift(p_value, step, starts[split_blocks], z_scores / critical_value)

    def estimate_shock_variance(self, split_step: int = 0) -> float:
        """Return the variance that shocks add to the difference between the means on each side of `split_step`.

        If either side is empty, as it is by default, the result is the variance that they add to the mean.
        """
        if self._block_count < 3:
            return self._mean_squared_difference
        is_after = self._block_starts >= split_step
        is_before = ~is_after
        if is_after.any() and is_before.any():
            contrast = is_after / is_after.sum() - is_before / is_before.sum()
            posterior = self._compute_posterior(is_after.astype(float))
        else:
            contrast = np.full(self._block_count, 1 / self._block_count)
            posterior = self._compute_posterior(None)
        rotated_contrast = self._contrast_transform @ (contrast * self._noise_scale)
        variance = np.einsum("ps,psb,pb->", posterior, self._rotated_variances - 1, rotated_contrast**2)
        return float(variance / self._retained_variance_fraction)

    def _compute_z_scores(
        self, shifts: np.ndarray, contrasts: np.ndarray, posterior: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the z-scores of `shifts`, averaged over `posterior`, and the correlations of adjacent scores."""
        rotated = self._contrast_transform @ (contrasts * self._noise_scale)
        variances = self._rotated_variances @ rotated**2
        conditional_tails = ndtr(-np.abs(shifts) * np.sqrt(self._retained_variance_fraction / variances))
        tail_probabilities = np.einsum("ps,psc->c", posterior, conditional_tails)
        z_scores = -ndtri(tail_probabilities.clip(TINY))
        mean_variances = np.einsum("ps,psc->c", posterior, variances)
        covariances = self._rotated_variances @ (rotated[..., 1:] * rotated[..., :-1])
        mean_covariances = np.einsum("ps,psc->c", posterior, covariances)
        correlations = (mean_covariances / np.sqrt(mean_variances[1:] * mean_variances[:-1])).clip(0, 1)
        return z_scores, correlations

    def _compute_posterior(self, after_indicator: np.ndarray | None) -> np.ndarray:
        """Return the posterior on the two grids, from the residuals of a constant and of `after_indicator`."""
        columns = [np.ones(self._block_count)]
        if after_indicator is not None:
            columns.append(after_indicator)
        columns.append(self._block_means)
        rotated = self._series_transform @ (np.column_stack(columns) / self._noise_scale)
        products = np.einsum(
            "psb,pbi,pbj->psij", 1 / self._rotated_variances, rotated, rotated, optimize=True
        )
        gram = products[..., :-1, :-1]
        moments = products[..., :-1, -1:]
        residual_squares = products[..., -1, -1] - (moments * np.linalg.solve(gram, moments)).sum(axis=(2, 3))
        log_determinant = np.log(self._rotated_variances).sum(axis=2) + np.linalg.slogdet(gram).logabsdet
        log_likelihood = -(log_determinant + residual_squares) / 2
        prior = np.outer(AUTOCORRELATION_PRIOR, VARIANCE_PRIOR)
        posterior = np.exp(log_likelihood - log_likelihood.max()) * prior
        return posterior / posterior.sum()

    def _refine_shift_step(self, start: int, stop: int) -> int:
        """Return the least-squares step of the shift in [`start`, `stop`), the two blocks adjacent to the split."""
        cumulative_weights = self._weights.cumsum()
        total_weight = cumulative_weights[-1]
        centered = self._values - np.average(self._values, weights=self._weights)
        cusum = (self._weights * centered).cumsum()
        weight_products = cumulative_weights * (total_weight - cumulative_weights)
        explained_squares = cusum**2 / np.maximum(weight_products, 1e-9 * total_weight**2)
        return int(start + explained_squares[start - 1 : stop - 1].argmax())


def _bound_exceedance(thresholds: np.ndarray, correlations: np.ndarray) -> np.ndarray:
    """Return Hunter's (1976) bound on the probability that any |z-score| exceeds each of `thresholds`.

    `correlations` holds the correlation of each z-score with the next.
    """
    crossing_terms = owens_t(thresholds[:, None], np.sqrt((1 - correlations) / (1 + correlations)))
    return 2 * ndtr(-thresholds) + 4 * crossing_terms.sum(axis=1)


def _choose_block_length(step_count: int, steps_per_day: int) -> int:
    """Return the shortest length that gives at most `MAX_BLOCK_COUNT` blocks, in whole days if there are enough."""
    min_length = math.ceil(step_count / MAX_BLOCK_COUNT)
    if min_length > 1 and steps_per_day > MAX_SHORT_PERIOD and step_count >= MIN_DAY_COUNT * steps_per_day:
        return steps_per_day * math.ceil(min_length / steps_per_day)
    return min_length


def _compute_precision_with_subject_effects(row_counts: np.ndarray) -> np.ndarray:
    """Return the precision matrix of the block means, for `row_counts` of shape (subjects, blocks).

    It is relative to the precision that the largest block would have without subject effects. Distant blocks
    are compared only through a chain of overlapping subjects, so the errors of those subjects accumulate.
    """
    block_totals = row_counts.sum(axis=0)
    absorbed = (row_counts.T / (row_counts.sum(axis=1) + SUBJECT_EFFECT_RIDGE)) @ row_counts
    precision = np.diag(block_totals) - absorbed + np.outer(block_totals, block_totals) / block_totals.sum()
    return precision / block_totals.max()


@lru_cache(maxsize=32)
def _diagonalize_covariances(
    block_bytes: bytes, precision_bytes: bytes
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Diagonalize the AR(1) covariance of each autocorrelation jointly with the noise covariance.

    The observed blocks and the noise precision are passed as bytes so that they are hashable. Returns the
    eigenvalues, the transform of a series and the transform of a contrast.
    """
    blocks = np.frombuffer(block_bytes, int)
    precision = np.frombuffer(precision_bytes).reshape(len(blocks), -1)
    cholesky_factor = np.linalg.cholesky(precision + 1e-7 * np.eye(len(blocks)))
    autocorrelations = AUTOCORRELATION_GRID[:, None, None]
    covariances = autocorrelations ** np.abs(blocks[:, None] - blocks) / (1 - autocorrelations**2)
    eigenvalues, eigenvectors = np.linalg.eigh(cholesky_factor.T @ covariances @ cholesky_factor)
    series_transform = eigenvectors.mT @ cholesky_factor.T
    contrast_transform = eigenvectors.mT @ np.linalg.inv(cholesky_factor)
    return eigenvalues.clip(0), series_transform, contrast_transform
