"""Array operations that the package's regressions share."""

import numpy as np

# Added to a denominator, or used as its lower bound, so that 0 / 0 gives 0.
TINY = 1e-300


def standardize_columns(columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return `columns` scaled to mean 0 and standard deviation 1, and the standard deviation of each.

    A constant column becomes 0, and its standard deviation is reported as 1.
    """
    columns = np.asfortranarray(columns)
    value_range = np.ptp(columns, axis=0)
    is_varying = value_range > 0
    divisor = np.where(is_varying, value_range, 1)
    # Dividing by the range first keeps the squares from overflowing or underflowing.
    scaled = (columns - columns[0]) / divisor
    scaled_std = np.where(is_varying, scaled.std(axis=0), 1)
    return (scaled - scaled.mean(axis=0)) / scaled_std, divisor * scaled_std


def sum_by_group(group_index: np.ndarray, columns: np.ndarray, min_group_count: int = 0) -> np.ndarray:
    """Return the sums of `columns` over the rows of each `group_index`, with shape (groups, columns)."""
    return np.stack([np.bincount(group_index, column, min_group_count) for column in columns.T], axis=1)


def compute_row_dots(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Return the dot product of each row of `left` with the same row of `right`."""
    return np.einsum("nf,nf->n", left, right)


def add_intercept(columns: np.ndarray) -> np.ndarray:
    """Return `columns` with a column of ones prepended."""
    return np.column_stack([np.ones(len(columns)), columns])
