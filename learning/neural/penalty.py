"""The concordance penalty (after Wan et al. 2021, arXiv 2105.13218), estimated from sampled pairs of states."""

import numpy as np
import torch
from torch import Tensor

SAMPLED_PAIR_COUNT = 8192


class ConcordancePenalty:
    """The penalty of `learning.transfer`, so that a weight has the same meaning for the table and the network:

        sum_t sd_t / n_t * sum_{a, b} max(0, margin (source_a - source_b) - (V_a - V_b))

    The pairs are those with source_a > source_b among the n_t cells that `is_visited` marks in bucket t, and sd_t
    is the standard deviation of `source` over those cells.
    """

    def __init__(self, source: np.ndarray, is_visited: np.ndarray, margin: float) -> None:
        self._source = source.ravel().astype("f4")
        self._margin = margin
        self._visited_states = np.flatnonzero(is_visited)
        counts = is_visited.sum(axis=1)
        deviations = [
            row[mask].std() if mask.any() else 0.0 for row, mask in zip(source, is_visited, strict=True)
        ]
        # These have one entry per visited state, and describe that state's bucket.
        self._bucket_start = np.repeat(counts.cumsum() - counts, counts)
        self._bucket_size = np.repeat(counts, counts)
        self._bucket_sd = np.repeat(np.array(deviations, "f4"), counts)

    def __call__(self, values: Tensor, rng: np.random.Generator) -> Tensor:
        """Return an unbiased estimate of the penalty on `values`, from SAMPLED_PAIR_COUNT pairs."""
        first = rng.integers(len(self._visited_states), size=SAMPLED_PAIR_COUNT)
        second = self._bucket_start[first] + rng.integers(self._bucket_size[first])
        pair_states = self._visited_states[np.stack([first, second])]
        first_source, second_source = self._source[pair_states]
        source_gap = torch.from_numpy(first_source - second_source).to(values.device)
        bucket_sd = torch.from_numpy(self._bucket_sd[first]).to(values.device)
        state_indices = torch.from_numpy(pair_states).to(values.device).ravel()
        first_values, second_values = values.ravel().index_select(0, state_indices).view(2, -1)
        hinge = torch.relu(
            self._margin * source_gap.abs() - source_gap.sign() * (first_values - second_values)
        )
        # Each pair can be drawn in two orders.
        return (bucket_sd * hinge).mean() * len(self._visited_states) / 2
