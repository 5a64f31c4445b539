"""Policy evaluation by one backward pass (Xu et al., KDD 2018), with sparse cells shrunk toward their neighbours."""

from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import chain
from typing import NamedTuple

import h3.api.basic_int as h3
import numpy as np

from hexcommon.errors import InputError
from hexcommon.jit.decorators import jit_allocating
from hexcommon.units import DAY_S, HOUR_S
from learning.bellman import TRANSITION, accumulate_targets
from learning.settings import LearningRules
from learning.transitions import Transitions
from learning.values import Values

# The number of fixed-point iterations for the values after the end of a partial day.
TAIL_ITERATIONS = 12
NEIGHBOUR_COUNT = 6

# It takes a bucket, the sums and counts of the TD targets by cell, and the next bucket's values. It returns the
# bucket's values.
BucketEstimator = Callable[[int, np.ndarray, np.ndarray, np.ndarray], np.ndarray]


class _IndexedDay(NamedTuple):
    transitions: np.ndarray
    bucket_starts: np.ndarray  # The index of each bucket's first transition.
    columns: np.ndarray  # The index in `TransitionDataset.cells` of each of the day's cells.


class TransitionDataset:
    """Several days of transitions, indexed by bucket, on the union of their cells and `extra_cells`.

    `row_count` is the number of rows of a value table, and `buckets` is the range that the data cover.
    """

    def __init__(
        self, days: Sequence[Transitions], rules: LearningRules, extra_cells: np.ndarray | None = None
    ) -> None:
        if not days:
            raise InputError("There are no days to learn from.")
        for day in days:
            if day.gamma != rules.gamma or day.bucket_s != rules.bucket_s:
                raise InputError(
                    f"The transitions were built for learning.gamma = {day.gamma:g} and learning.bucket_s = "
                    f"{day.bucket_s:g}, but the settings are {rules.gamma:g} and {rules.bucket_s:g}."
                )
        cell_arrays = [day.cells for day in days]
        if extra_cells is not None:
            cell_arrays.append(extra_cells)
        self.rules = rules
        self.cells = np.unique(np.concatenate(cell_arrays))
        self.covered_s = compute_covered_interval(days)
        self.row_count = rules.count_buckets(self.covered_s) + 1
        first_bucket, last_bucket = (
            min(int(time_s // rules.bucket_s), self.row_count - 2) for time_s in self.covered_s
        )
        self.buckets = range(first_bucket, last_bucket + 1)
        self._days = [
            _IndexedDay(
                # An array that was loaded from a file does not have the record type.
                transitions=np.asarray(day.rows).view(TRANSITION),
                bucket_starts=np.searchsorted(day.rows["bucket"], np.arange(self.row_count, dtype=np.int32)),
                columns=np.searchsorted(self.cells, day.cells),
            )
            for day in days
        ]

    @property
    def day_count(self) -> int:
        return len(self._days)

    def sum_targets(self, bucket: int, table: np.ndarray, fold_count: int = 1) -> np.ndarray:
        """Return the sums and counts of the TD targets in `bucket` under `table`, with shape (folds, 2, cells).

        The folds partition the days, or the drivers if there is only one day.
        """
        totals = np.zeros((fold_count, 2, len(self.cells)))
        for day_index, day in enumerate(self._days):
            fold = day_index % fold_count
            day_totals = totals if self.day_count == 1 else totals[fold : fold + 1]
            transitions = day.transitions[day.bucket_starts[bucket] : day.bucket_starts[bucket + 1]]
            accumulate_targets(transitions, day.columns, table, day_totals)
        return totals

    def compute_smoothed_means(self, sums: np.ndarray, visits: np.ndarray, prior: np.ndarray) -> np.ndarray:
        """Shrink each cell's mean toward its neighbours' mean, that toward the next ring's, and that toward `prior`."""
        if self.rules.smoothing == 0:
            return sums / np.maximum(visits, 1)
        # Contiguous float copies give the compiled function a single signature.
        return _shrink_means(
            sums.astype(float),
            visits.astype(float),
            prior.astype(float),
            self._neighbours,
            float(self.rules.smoothing),
        )

    def run_backward_pass(self, estimate_bucket: BucketEstimator) -> Values:
        """Fill a value table from the last bucket to the first, with `estimate_bucket`.

        If the data cover whole days, the values are 0 at the end of the day. Otherwise the last hour of the data
        is assumed to continue indefinitely.
        """
        table = np.zeros((self.row_count, len(self.cells)))
        visits = np.zeros(table.shape, np.int32)

        def update_buckets(buckets: range) -> None:
            for bucket in reversed(buckets):
                sums, counts = self.sum_targets(bucket, table)[0]
                table[bucket] = estimate_bucket(bucket, sums, counts, table[bucket + 1])
                visits[bucket] = counts

        if not covers_whole_day(self.covered_s):
            buckets_per_hour = max(round(HOUR_S / self.rules.bucket_s), 1)
            last_hour = self.buckets[-buckets_per_hour:]
            for _ in range(TAIL_ITERATIONS):
                update_buckets(last_hour)
                weights = np.maximum(visits[last_hour.start : last_hour.stop], 1e-9)
                table[last_hour.stop :] = np.average(
                    table[last_hour.start : last_hour.stop], axis=0, weights=weights
                )
        update_buckets(self.buckets)
        table[: self.buckets.start] = table[self.buckets.start]
        return Values(table, visits, self.cells, self.covered_s, self.rules)

    @cached_property
    def _neighbours(self) -> np.ndarray:
        """The indices of each cell's neighbours, with shape (cells, 6), and -1 for a neighbour outside `cells`."""
        # A pentagon's ring is padded with 0, which is not an H3 id.
        rings = chain.from_iterable(
            [*h3.grid_ring(cell), 0][:NEIGHBOUR_COUNT] for cell in self.cells.tolist()
        )
        neighbour_ids = np.fromiter(rings, np.uint64).reshape(-1, NEIGHBOUR_COUNT)
        indices = np.minimum(np.searchsorted(self.cells, neighbour_ids), len(self.cells) - 1)
        return np.where(self.cells[indices] == neighbour_ids, indices, -1)


@jit_allocating
def _shrink_means(
    sums: np.ndarray, visits: np.ndarray, prior: np.ndarray, neighbours: np.ndarray, prior_weight: float
) -> np.ndarray:
    """Compute `TransitionDataset.compute_smoothed_means`. Each level counts as `prior_weight` visits in the next."""
    cell_count = len(sums)
    # The extra last entry stays 0, and serves the neighbour index -1.
    ring_sums = np.zeros(cell_count + 1)
    ring_visits = np.zeros(cell_count + 1)
    for cell in range(cell_count):
        for neighbour in neighbours[cell]:
            if neighbour >= 0:
                ring_sums[cell] += sums[neighbour]
                ring_visits[cell] += visits[neighbour]

    means = np.empty(cell_count)
    for cell in range(cell_count):
        outer_sum = 0.0
        outer_visits = 0.0
        for neighbour in neighbours[cell]:
            outer_sum += ring_sums[neighbour]
            outer_visits += ring_visits[neighbour]
        outer_mean = (outer_sum + prior_weight * prior[cell]) / (outer_visits + prior_weight)
        ring_mean = (ring_sums[cell] + prior_weight * outer_mean) / (ring_visits[cell] + prior_weight)
        means[cell] = (sums[cell] + prior_weight * ring_mean) / (visits[cell] + prior_weight)
    return means


def compute_covered_interval(days: Sequence[Transitions]) -> tuple[float, float]:
    """Return the earliest start and the latest end of the `covered_s` of `days`."""
    starts_s, ends_s = zip(*(day.covered_s for day in days), strict=True)
    return min(starts_s), max(ends_s)


def covers_whole_day(covered_s: tuple[float, float]) -> bool:
    """Return whether the interval `covered_s` spans a service day, to within an hour at each end."""
    start_s, end_s = covered_s
    day_start_s = max(end_s - DAY_S, 0)
    return start_s <= day_start_s + HOUR_S and end_s >= DAY_S - HOUR_S


def evaluate(days: Sequence[Transitions], rules: LearningRules) -> Values:
    """Estimate the value function of the policy that produced the transitions (Xu et al., KDD 2018).

    V(s) is the mean of R_gamma + gamma^k V(s') over the transitions that leave s. With `rules.smoothing`, it is
    shrunk toward the neighbouring cells.

    Parameters
    ----------
    days : sequence of Transitions
        The days to learn from.
    rules : LearningRules
        The settings, with the `gamma` and `bucket_s` for which `days` were built.

    Returns
    -------
    Values
        The values on the union of the days' cells.

    Raises
    ------
    InputError
        If `days` is empty, or was built for another `gamma` or `bucket_s`.
    """
    dataset = TransitionDataset(days, rules)

    def estimate_bucket(
        bucket: int, sums: np.ndarray, visits: np.ndarray, next_values: np.ndarray
    ) -> np.ndarray:
        return dataset.compute_smoothed_means(sums, visits, next_values)

    return dataset.run_backward_pass(estimate_bucket)
