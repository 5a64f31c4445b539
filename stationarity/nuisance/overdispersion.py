"""Variogram statistics that detect whether a series varies more than its sampling noise explains."""

from dataclasses import dataclass

import numpy as np
from scipy.special import chdtrc

from stationarity.numerics import TINY

VARIOGRAM_LAGS = (1, 2, 3)
# A smaller variance ratio is ignored even if significant, because a large panel detects negligible effects.
MIN_VARIANCE_RATIO = 1.2
# Squared standardized differences are capped at this value, so that a few large jumps are not significant.
MAX_SQUARED_DIFFERENCE = 9


@dataclass(frozen=True)
class NoisySeries:
    """Estimates `values` and their sampling `variances`, both with shape (steps, columns).

    The variance is infinite at an unobserved step.
    """

    values: np.ndarray
    variances: np.ndarray

    @property
    def is_observed(self) -> np.ndarray:
        """Whether every column is observed at each step."""
        return np.isfinite(self.variances).all(axis=1)

    def select_columns(self, mask: np.ndarray) -> NoisySeries:
        """Return the columns where `mask` is true."""
        return NoisySeries(self.values[:, mask], self.variances[:, mask])

    def append_columns(self, other: NoisySeries) -> NoisySeries:
        """Return this series' columns followed by those of `other`."""
        return NoisySeries(
            np.hstack([self.values, other.values]), np.hstack([self.variances, other.variances])
        )

    def compute_variogram_ratio(self, max_ratio: float = np.inf) -> np.ndarray:
        """Return each column's mean squared difference between nearby steps, relative to its sampling variance.

        The ratio of each pair of steps is capped at `max_ratio`.
        """
        is_observed = self.is_observed
        values = self.values[is_observed]
        variances = self.variances[is_observed]
        if len(values) <= max(VARIOGRAM_LAGS):
            return np.zeros(values.shape[1])
        ratios = [
            (values[lag:] - values[:-lag]) ** 2 / (variances[lag:] + variances[:-lag])
            for lag in VARIOGRAM_LAGS
        ]
        return np.concatenate(ratios).clip(max=max_ratio).mean(axis=0)

    def detect_overdispersion(self, alpha: float) -> np.ndarray:
        """Return whether each column's variogram ratio exceeds 1, at the Bonferroni-corrected level `alpha`."""
        ratios = self.compute_variogram_ratio(MAX_SQUARED_DIFFERENCE)
        degrees_of_freedom = self.is_observed.sum() * 2 / (2 + 1 / len(VARIOGRAM_LAGS))
        p_values = chdtrc(degrees_of_freedom, ratios * degrees_of_freedom) * len(ratios)
        return (ratios > MIN_VARIANCE_RATIO) & (p_values < alpha)

    def aggregate_blocks(self, block_length: int) -> NoisySeries:
        """Return the means over blocks of `block_length` steps, in which slow shocks are detectable.

        The most significant level shift of each column is removed first.
        """
        weights = 1 / self.variances
        values = _remove_level_shift(self.values, weights)
        block_starts = np.arange(0, len(values), block_length)
        block_weights = np.add.reduceat(weights, block_starts)
        with np.errstate(divide="ignore"):
            block_means = np.add.reduceat(weights * values, block_starts) / block_weights.clip(TINY)
            return NoisySeries(block_means, 1 / block_weights)

    def estimate_dependence(self) -> tuple[int, float]:
        """Return the number of steps that span most of the autocorrelation, and the dispersion.

        The dispersion is the long-run variance divided by the sampling variance. Both results are for the most
        dispersed column, and come from the variogram, on which a level shift has little effect.
        """
        is_observed = self.is_observed
        values = self.values[is_observed]
        median_variances = np.median(self.variances[is_observed], axis=0)
        lags = np.arange(1, max(3, len(values) // 8) + 1)
        variogram = np.array([np.mean((values[lag:] - values[:-lag]) ** 2, axis=0) / 2 for lag in lags])
        sill = variogram[len(lags) // 2 :].mean(axis=0)
        # Autocorrelations are summed up to the first lag at which the variogram reaches its sill.
        autocorrelations = (1 - variogram / sill).clip(0) * np.minimum.accumulate(variogram < sill)
        autocorrelation_times = 1 + 2 * autocorrelations.sum(axis=0)
        dispersions = autocorrelation_times * sill / median_variances
        column = dispersions.argmax()
        dependence_steps = max(1, round(3 * (autocorrelation_times[column] - 1)))
        return dependence_steps, max(1.0, float(dispersions[column]))


def _remove_level_shift(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Center each column of `values`, and subtract its weighted least-squares level shift."""
    centered = values - (weights * values).sum(axis=0) / weights.sum(axis=0).clip(TINY)
    cumulative_weights = weights.cumsum(axis=0)
    total_weights = cumulative_weights[-1]
    cusum = (weights * centered).cumsum(axis=0)
    shift_precisions = cumulative_weights * (1 - cumulative_weights / total_weights.clip(TINY))
    shifts = cusum / np.maximum(shift_precisions, 1e-9 * total_weights + TINY)
    last_steps_before = (shifts * cusum).argmax(axis=0)
    is_before = np.arange(len(centered))[:, None] <= last_steps_before
    return centered - is_before * shifts[last_steps_before, np.arange(len(last_steps_before))]
