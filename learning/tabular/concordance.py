"""The agreement of two value functions on the order of states (Wan et al. 2021, arXiv 2105.13218)."""

from dataclasses import dataclass

import numpy as np
from numba import njit
from numpy.typing import ArrayLike

from hexcommon.errors import InputError
from learning.values import Values


@dataclass(frozen=True)
class Concordance:
    """Counts of the pairs of states that two value functions rank in the same or in the opposite order.

    Attributes
    ----------
    concordant : int
        The number of pairs that both functions rank in the same order.
    discordant : int
        The number of pairs that they rank in opposite orders.
    tied : int
        The number of pairs whose two states have equal values under either function.
    """

    concordant: int
    discordant: int
    tied: int

    @property
    def pairs(self) -> int:
        """The total number of pairs."""
        return self.concordant + self.discordant + self.tied

    @property
    def c(self) -> float:
        """The paper's c = discordant / (n (n - 1)) for n states. It is at most 1/2, and counts ties as agreement."""
        return self.discordant / (2 * self.pairs) if self.pairs else 0.0

    @property
    def share(self) -> float:
        """The fraction of the untied pairs that are concordant, or NaN if there is no such pair."""
        untied_count = self.concordant + self.discordant
        return self.concordant / untied_count if untied_count else float("nan")


def concordance(old: ArrayLike, new: ArrayLike) -> Concordance:
    """Compare the order of all pairs of entries in two vectors, in O(n log n) time.

    Parameters
    ----------
    old, new : array_like
        The values of the same states under two functions.

    Returns
    -------
    Concordance
        The counts of concordant, discordant and tied pairs.

    Raises
    ------
    InputError
        If `old` and `new` are not finite vectors of the same length.
    """
    old = np.asarray(old, float)
    new = np.asarray(new, float)
    if old.shape != new.shape or old.ndim != 1:
        raise InputError(
            f"old and new must be vectors of the same length, got the shapes {old.shape} and {new.shape}."
        )
    if not np.isfinite([old, new]).all():
        raise InputError("old and new must be finite, got NaN or infinity.")
    state_count = len(old)
    _, old_ranks = np.unique(old, return_inverse=True)
    _, new_ranks = np.unique(new, return_inverse=True)
    # Sorting by both ranks makes each discordant pair an inversion of the new ranks.
    joint_ranks = np.sort(old_ranks * state_count + new_ranks)
    tied = _count_equal_pairs(old_ranks) + _count_equal_pairs(new_ranks) - _count_equal_pairs(joint_ranks)
    discordant = _count_inversions(joint_ranks % max(state_count, 1))
    pair_count = state_count * (state_count - 1) // 2
    return Concordance(pair_count - tied - discordant, discordant, tied)


def concordance_by_bucket(old: Values, new: Values, cells: np.ndarray | None = None) -> Concordance:
    """Compare the order of pairs of cells within each time bucket.

    Pairs from different buckets are excluded, because they would mostly show that values fall toward midnight.

    Parameters
    ----------
    old, new : Values
        The two value functions. `old` is mapped to the cells and rows of `new`.
    cells : numpy.ndarray, optional
        A mask of the states to compare, with the shape of `new.table`. By default, the states that both visited.

    Returns
    -------
    Concordance
        The counts, summed over the buckets.

    Raises
    ------
    InputError
        If `old` and `new` have different bucket lengths.
    """
    if old.rules.bucket_s != new.rules.bucket_s:
        raise InputError(
            f"The earlier values have buckets of {old.rules.bucket_s:g} s, not {new.rules.bucket_s:g}. "
            "Set learning.bucket_s to the same length for both."
        )
    if not np.array_equal(old.cells, new.cells):
        old = old.reindex_cells(new.cells)
    old = old.resize_rows(len(new.table))
    if cells is None:
        cells = (old.visits > 0) & (new.visits > 0)
    by_bucket = [
        concordance(old_row[mask], new_row[mask])
        for old_row, new_row, mask in zip(old.table, new.table, cells, strict=True)
    ]
    return Concordance(
        concordant=sum(counts.concordant for counts in by_bucket),
        discordant=sum(counts.discordant for counts in by_bucket),
        tied=sum(counts.tied for counts in by_bucket),
    )


def _count_equal_pairs(ranks: np.ndarray) -> int:
    _, counts = np.unique(ranks, return_counts=True)
    return int((counts * (counts - 1) // 2).sum())


@njit(cache=True)
def _count_inversions(ranks: np.ndarray) -> int:
    """Count the pairs i < j with `ranks[i] > ranks[j]`, with a Fenwick tree of the ranks before each index."""
    tree = np.zeros(len(ranks) + 1, np.int64)
    inversion_count = 0
    for index in range(len(ranks)):
        inversion_count += index
        node = ranks[index] + 1
        while node:
            inversion_count -= tree[node]
            node -= node & -node
        node = ranks[index] + 1
        while node < len(tree):
            tree[node] += 1
            node += node & -node
    return inversion_count
