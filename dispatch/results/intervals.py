"""Student's t confidence intervals at 95%, for a mean and for a paired gain."""

import numpy as np

from hexcommon.t_interval import compute_t_critical_value

MIN_SAMPLE_SIZE = 3  # An interval from fewer observations is NaN.


def paired_gain(candidate: np.ndarray, baseline: np.ndarray, relative: bool) -> tuple[float, float, float]:
    """Return the gain of `candidate` over `baseline`, and its lower and upper 95% confidence limits.

    Parameters
    ----------
    candidate, baseline
        Paired observations, one for each independent unit such as a day or a seed.
    relative
        If true, the gain is the ratio of the means minus 1. Its standard error is from the delta method:
        the standard error of `candidate - ratio * baseline`, divided by the mean of `baseline`.
        If false, the gain is the difference of the means.

    Returns
    -------
    tuple of float
        The gain, the lower limit and the upper limit. The limits are NaN with fewer than three pairs.
        A relative gain is NaN if the mean of `baseline` is 0.
    """
    gain, low, high = compute_paired_gains(candidate, baseline, relative)
    return float(gain), float(low), float(high)


def compute_paired_gains(
    candidate: np.ndarray, baseline: np.ndarray, relative: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return `paired_gain` for each column of `candidate` and `baseline`, which have a row for each unit."""
    if relative:
        baseline_mean = baseline.mean(axis=0)
        baseline_mean = np.where(baseline_mean == 0, np.nan, baseline_mean)
        gain = candidate.mean(axis=0) / baseline_mean - 1
        differences = (candidate - (1 + gain) * baseline) / baseline_mean
    else:
        differences = candidate - baseline
        gain = differences.mean(axis=0)
    half_width = _compute_column_half_widths(differences)
    return gain, gain - half_width, gain + half_width


def compute_mean_half_width(values: np.ndarray) -> float:
    """Return the half-width of the 95% interval for the mean of `values`, or NaN if there are under three."""
    return float(_compute_column_half_widths(values))


def _compute_column_half_widths(values: np.ndarray) -> np.ndarray:
    sample_size = len(values)
    if sample_size < MIN_SAMPLE_SIZE:
        return np.full(np.shape(values)[1:], np.nan)
    return compute_t_critical_value(sample_size - 1) * np.std(values, axis=0, ddof=1) / np.sqrt(sample_size)
