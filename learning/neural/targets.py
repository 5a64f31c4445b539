"""The TD targets of the training drivers, and of the drivers that are held out for early stopping."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from learning.tabular.evaluation import TransitionDataset
from learning.transitions import Transitions
from learning.values import Values

# One driver in this many is held out.
HELD_OUT_STRIDE = 10


class TargetTotals(NamedTuple):
    """The sum of R_gamma + gamma^k V(s'), and the number of transitions, each with shape (buckets, cells)."""

    sums: np.ndarray
    visits: np.ndarray


class TargetBuilder:
    """Aggregates the TD targets by state.

    While the target network is frozen, the squared TD errors of a state with n transitions sum to
    n (V - mean target)^2 plus a constant. An epoch therefore reads the transitions once, and the cost of a gradient
    step does not depend on their number.
    """

    def __init__(self, days: Sequence[Transitions], pilot: Values) -> None:
        held_out_days = [
            replace(day, rows=day.rows[day.rows["driver"] % HELD_OUT_STRIDE == 1]) for day in days
        ]
        self._full_dataset = TransitionDataset(days, pilot.rules, pilot.cells)
        self._held_out_dataset = TransitionDataset(held_out_days, pilot.rules, pilot.cells)
        self.buckets = self._full_dataset.buckets

    def compute_targets(self, rows: np.ndarray) -> tuple[TargetTotals, TargetTotals]:
        """Return the training and the held-out targets, where `rows` are the values of the covered buckets.

        If no transition is held out, all transitions serve as the held-out set.
        """
        table = self.build_values(rows).table
        full = self._sum_targets(self._full_dataset, table)
        held_out = self._sum_targets(self._held_out_dataset, table)
        training = TargetTotals(full.sums - held_out.sums, full.visits - held_out.visits)
        return training, held_out if held_out.visits.any() else full

    def build_values(self, rows: np.ndarray) -> Values:
        """Extend `rows`, the values of the covered buckets, to the whole day as `learning.evaluate` does."""
        return self._full_dataset.run_backward_pass(lambda bucket, *_: rows[bucket - self.buckets.start])

    def _sum_targets(self, dataset: TransitionDataset, table: np.ndarray) -> TargetTotals:
        return TargetTotals(
            *np.stack([dataset.sum_targets(bucket, table)[0] for bucket in self.buckets], axis=1)
        )
