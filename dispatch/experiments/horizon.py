"""Data-driven selection of the carry-over horizon: the longest lag at which past arms may affect the outcome."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dispatch.experiments.regression import DistributedLagRegression, RegressionFit
from hexcommon.units import HOUR_S

MIN_HORIZON_S = 2 * HOUR_S
LOOKAHEAD_FACTOR = 3
FINAL_BAND_COUNT = 2  # At the longest allowed horizon, at most this many bands are tested for further change.


class DefaultExtension(NamedTuple):
    """Extends the horizon up to `horizon_s` without a test, while the error ratio is at most `max_error_ratio`."""

    horizon_s: float
    max_error_ratio: float


class SelectedHorizon(NamedTuple):
    """The selected `lag_index`, and whether the effect was still changing at the longest allowed horizon."""

    lag_index: int
    is_truncated: bool


@dataclass(frozen=True)
class HorizonRule:
    """The rule that selects a horizon. Too short a horizon biases the estimate, and too long a one adds variance.

    The error ratio of a horizon is its model-based standard error divided by that of the minimum horizon.
    The defaults were chosen with `python -m benchmarks.experiments tune`.

    Attributes
    ----------
    default_extensions
        The horizons that are adopted without evidence of carry-over, if they cost little precision.
    recent_threshold
        The horizon grows if its later half changes the effect by more than this many standard errors.
    lookahead_threshold
        It also grows if a horizon up to three times as long changes the effect by more than this many standard
        errors. This threshold is higher because such changes are mostly noise.
    max_error_ratio
        The horizon never grows beyond this error ratio.
    """

    default_extensions: tuple[DefaultExtension, ...] = (
        DefaultExtension(3 * HOUR_S, 1.6),
        DefaultExtension(4 * HOUR_S, 1.15),
    )
    recent_threshold: float = 2.0
    lookahead_threshold: float = 3.5
    max_error_ratio: float = 4.0

    def select_horizon(
        self,
        regression: DistributedLagRegression,
        fits: list[RegressionFit],
        lag_edges_s: np.ndarray,
        min_index: int,
    ) -> SelectedHorizon:
        """Select one of `fits`, starting from `min_index`. The horizon of `fits[i]` is `lag_edges_s[i]`."""
        error_ratios = np.sqrt([fit.unit_variance / fits[min_index].unit_variance for fit in fits])
        max_index = int(np.sum(error_ratios <= self.max_error_ratio)) - 1
        index = min_index
        while index < max_index and self._is_default_horizon(lag_edges_s[index + 1], error_ratios[index + 1]):
            index += 1
        while index != max_index:
            if not self._needs_longer_horizon(regression, fits, lag_edges_s, index, max_index):
                return SelectedHorizon(index, is_truncated=False)
            index += 1
        earlier_index = max(index - FINAL_BAND_COUNT, _find_half_horizon_index(lag_edges_s, index))
        final_change = regression.compute_hausman_statistic(fits[index], fits[earlier_index])
        return SelectedHorizon(index, is_truncated=final_change > self.lookahead_threshold)

    def _is_default_horizon(self, horizon_s: float, error_ratio: float) -> bool:
        return any(
            horizon_s <= extension.horizon_s and error_ratio <= extension.max_error_ratio
            for extension in self.default_extensions
        )

    def _needs_longer_horizon(
        self,
        regression: DistributedLagRegression,
        fits: list[RegressionFit],
        lag_edges_s: np.ndarray,
        index: int,
        max_index: int,
    ) -> bool:
        """Return whether the effect is still changing at `fits[index]`, or changes by `fits[max_index]`."""
        current_fit = fits[index]
        half_horizon_fit = fits[_find_half_horizon_index(lag_edges_s, index)]
        if regression.compute_hausman_statistic(current_fit, half_horizon_fit) > self.recent_threshold:
            return True
        lookahead_stop = np.searchsorted(lag_edges_s, LOOKAHEAD_FACTOR * lag_edges_s[index], "right")
        longer_fits = fits[index + 1 : np.clip(lookahead_stop, index + 2, max_index + 1)]
        return any(
            regression.compute_hausman_statistic(longer_fit, current_fit) > self.lookahead_threshold
            for longer_fit in longer_fits
        )


def _find_half_horizon_index(lag_edges_s: np.ndarray, index: int) -> int:
    """Return the index of the longest horizon that is at most half of `lag_edges_s[index]`."""
    return int(np.searchsorted(lag_edges_s, lag_edges_s[index] / 2, "right")) - 1
