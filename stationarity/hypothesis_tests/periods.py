"""A permutation test for a change in a short series of periods, such as days, each summarized by features.

All data within a period share its shocks, so the CUSUM statistic is calibrated by permuting whole periods.
Periods are compared and permuted only within their stratum, such as Fridays. The test is exact if, with no
change, the periods of a stratum are exchangeable.
"""

from dataclasses import dataclass

import numpy as np

from hexcommon.t_interval import compute_t_critical_value

PERMUTATION_COUNT = 999
TOLERANCE = 1e-9


@dataclass(frozen=True)
class PeriodTestResult:
    """The result of `run_period_test`.

    `change` is the first period after the most likely change, and `t_values` holds the t statistic of each
    feature's shift there.
    """

    p_value: float
    change: int
    t_values: np.ndarray
    degrees_of_freedom: int

    def get_shift_signs(self, alpha: float) -> np.ndarray:
        """Return 1 or -1 for each feature that rose or fell significantly at level `alpha`, and otherwise 0."""
        critical_value = compute_t_critical_value(max(self.degrees_of_freedom, 1), alpha)
        return np.sign(self.t_values) * (np.abs(self.t_values) > critical_value)


def run_period_test(features: np.ndarray, strata: np.ndarray, seed: int = 0) -> PeriodTestResult:
    """Test `features`, of shape (periods, features), for a level shift in any feature, within `strata`.

    The statistic is the largest absolute partial correlation between a feature and a shift indicator.
    """
    period_count = len(features)
    is_same_stratum = strata[:, None] == strata
    centering = np.eye(period_count) - is_same_stratum / is_same_stratum.sum(axis=1)
    values = _normalize_rows((centering @ features).T, scale=np.abs(features).max(initial=0)).T
    shift_indicators = np.triu(np.ones((period_count, period_count)))[1:]
    contrasts = _normalize_rows(shift_indicators @ centering, scale=1.0)
    if not contrasts.any():
        return PeriodTestResult(
            p_value=1.0, change=0, t_values=np.zeros(features.shape[1]), degrees_of_freedom=0
        )

    correlations = contrasts @ values
    unexplained_fractions = np.maximum(1 - correlations**2, 1e-12)
    best_index = int(np.log(unexplained_fractions).sum(axis=1).argmin())
    degrees_of_freedom = period_count - len(set(strata.tolist())) - 1
    t_values = correlations[best_index] * np.sqrt(
        max(degrees_of_freedom, 0) / unexplained_fractions[best_index]
    )

    rng = np.random.default_rng([seed, period_count])
    stratum_order = np.argsort(strata, kind="stable")
    statistic = np.abs(correlations).max()
    permuted = np.empty_like(values)
    exceedance_count = 0
    for _ in range(PERMUTATION_COUNT):
        permuted[stratum_order] = values[np.lexsort((rng.random(period_count), strata))]
        exceedance_count += np.abs(contrasts @ permuted).max() >= statistic - TOLERANCE
    p_value = (1 + exceedance_count) / (1 + PERMUTATION_COUNT)
    return PeriodTestResult(p_value, best_index + 1, t_values, degrees_of_freedom)


def _normalize_rows(rows: np.ndarray, scale: float) -> np.ndarray:
    """Scale `rows` to unit norm. A row that is only rounding error relative to `scale` becomes 0."""
    norms = np.linalg.norm(rows, axis=1, keepdims=True)
    return rows / np.where(norms > TOLERANCE * scale, norms, np.inf)
