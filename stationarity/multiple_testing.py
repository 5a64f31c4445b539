"""Corrections of p-values for multiple testing."""

import numpy as np

# The fraction of the significance level that goes to a window's own test. The shorter windows share the rest.
WINDOW_ALPHA_FRACTION = 0.8


def adjust_sidak(p_value: float, alpha_fraction: float) -> float:
    """Adjust `p_value` for a test that receives `alpha_fraction` of the significance level (Sidak 1967)."""
    if p_value >= 1:
        return 1.0
    return float(-np.expm1(np.log1p(-p_value) / alpha_fraction))


def adjust_for_scan(p_values: np.ndarray) -> np.ndarray:
    """Adjust the `p_values` of nested windows, shortest first, by closed testing.

    The method is that of Marcus, Peritz and Gabriel (1976). A stationary window contains only stationary
    windows. If a window is rejected only when all longer windows are, any type I error therefore implies one
    on the longest stationary window, and the significance level need not be divided among the windows. A
    window's own test receives `WINDOW_ALPHA_FRACTION` of the level and the shorter windows share the rest, so
    that a clear recent change is still detected when a long window dilutes it.
    """
    shorter_window_counts = np.arange(1, len(p_values))
    min_shorter_p_values = np.minimum.accumulate(p_values)[:-1]
    bonferroni_p_values = min_shorter_p_values * shorter_window_counts / (1 - WINDOW_ALPHA_FRACTION)
    local_p_values = np.r_[p_values[0], np.minimum(p_values[1:] / WINDOW_ALPHA_FRACTION, bonferroni_p_values)]
    return np.maximum.accumulate(local_p_values[::-1])[::-1].clip(max=1)
