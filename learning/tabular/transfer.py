"""Target values that preserve the order of a source period's values (after Wan et al. 2021, arXiv 2105.13218).

In each bucket of the backward pass, the cells' mean TD targets are fitted under the penalty of `solve_hinge`.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from hexcommon.errors import InputError
from learning.cells import get_resolution
from learning.settings import LearningRules
from learning.tabular.concordance import concordance_by_bucket
from learning.tabular.evaluation import TransitionDataset
from learning.tabular.hinge import solve_hinge
from learning.transitions import Transitions
from learning.values import Values

CANDIDATE_WEIGHTS = (0.0, 1.0, 3.0, 10.0, 30.0, 100.0, 300.0)
VALIDATION_BUCKET_COUNT = 24
# Without smoothing, an unvisited cell still needs a positive weight for its value to be unique.
MIN_PRIOR_WEIGHT = 0.1
# The search for the smallest weight that satisfies `epsilon`.
MIN_WEIGHT = 1e-6
MAX_WEIGHT = 1e9
WEIGHT_GROWTH_FACTOR = 8
WEIGHT_TOLERANCE = 0.01
# The limit on the scale factor of the source values where few visits support it.
MAX_UNSUPPORTED_SCALE = 2.0


def transfer(days: Sequence[Transitions], source: Values, rules: LearningRules) -> Values:
    """Estimate values with a penalty on pairs of cells that violate the order of the source values.

    The method follows Wan et al. (2021, arXiv 2105.13218). The penalty weight is `rules.weight` if that is set, or
    the smallest that satisfies `rules.epsilon` if that is set, and otherwise is chosen by cross-validation.

    Parameters
    ----------
    days : sequence of Transitions
        The target days.
    source : Values
        The values of an earlier period.
    rules : LearningRules
        The settings, with the `gamma` and `bucket_s` for which `days` were built.

    Returns
    -------
    Values
        The target values. Their `rules.weight` is the weight that was used.

    Raises
    ------
    InputError
        If `days` is empty, `days` or `source` do not match `rules`, both `rules.weight` and `rules.epsilon` are
        set, or no weight satisfies `rules.epsilon`.
    """
    if source.rules.bucket_s != rules.bucket_s:
        raise InputError(
            f"The source values have buckets of {source.rules.bucket_s:g} s, not {rules.bucket_s:g}. "
            "Set learning.bucket_s to the same length for both."
        )
    if rules.weight is not None and rules.epsilon is not None:
        raise InputError(
            f"Set learning.weight or learning.epsilon, not both; got {rules.weight:g} and {rules.epsilon:g}."
        )
    problem = _TransferProblem(days, source, rules)
    if rules.epsilon is not None:
        return problem.fit_values(problem.find_min_weight(rules.epsilon))
    if rules.weight is not None:
        return problem.fit_values(rules.weight)
    return problem.fit_values(problem.select_weight())


def rescaled(source: Values, target: Values) -> Values:
    """Scale each bucket of the source values to the level of the target values, on the cells that both visited.

    Parameters
    ----------
    source : Values
        The values to scale.
    target : Values
        The values that supply the level, the cells and the number of rows.

    Returns
    -------
    Values
        The scaled source values, on the cells and rows of `target`.
    """
    source = source.reindex_cells(target.cells).resize_rows(len(target.table))
    shared_visits = np.where(source.visits > 0, target.visits, 0)
    scales = [
        _compute_scale(target_row * visits, visits, source_row)
        for target_row, visits, source_row in zip(target.table, shared_visits, source.table, strict=True)
    ]
    return replace(source, table=source.table * np.array(scales)[:, None])


class _TransferProblem:
    """The target transitions, and the source values on the same states."""

    def __init__(self, days: Sequence[Transitions], source: Values, rules: LearningRules) -> None:
        has_same_resolution = all(get_resolution(day.cells) == source.resolution for day in days)
        self.dataset = TransitionDataset(days, rules, source.cells if has_same_resolution else None)
        self.source = source.reindex_cells(self.dataset.cells).resize_rows(self.dataset.row_count)
        self.rules = rules

    def fit_values(self, weight: float) -> Values:
        """Run the backward pass with the penalty `weight`."""
        values = self.dataset.run_backward_pass(partial(self._estimate_bucket, weight))
        return replace(values, rules=self.rules.model_copy(update={"weight": weight, "epsilon": None}))

    def select_weight(self) -> float:
        """Return the weight that best predicts the targets of held-out days, or drivers if there is one day."""
        pilot_table = self.fit_values(0.0).table
        fold_count = 2 if self.dataset.day_count < 3 else 3
        buckets = self.dataset.buckets
        errors = np.zeros(len(CANDIDATE_WEIGHTS))
        for bucket in buckets[:: max(len(buckets) // VALIDATION_BUCKET_COUNT, 1)]:
            totals = self.dataset.sum_targets(bucket, pilot_table, fold_count)
            for held_out in totals:
                held_out_sums, held_out_visits = held_out
                training_sums, training_visits = totals.sum(axis=0) - held_out
                for k, weight in enumerate(CANDIDATE_WEIGHTS):
                    fitted = self._estimate_bucket(
                        weight, bucket, training_sums, training_visits, pilot_table[bucket + 1]
                    )
                    # This is the squared error, up to a constant.
                    errors[k] += (fitted * (held_out_visits * fitted - 2 * held_out_sums)).sum()
        return CANDIDATE_WEIGHTS[errors.argmin()]

    def find_min_weight(self, epsilon: float) -> float:
        """Bisect for the smallest weight with c <= `epsilon` on the states that both source and target visited."""

        def is_feasible(weight: float) -> bool:
            return concordance_by_bucket(self.source, self.fit_values(weight)).c <= epsilon

        if is_feasible(0.0):
            return 0.0
        low = 0.0
        high = 1.0
        while not is_feasible(high):
            if high > MAX_WEIGHT:
                raise InputError(
                    f"No penalty weight lowers c to learning.epsilon = {epsilon:g}. "
                    "Raise learning.epsilon or learning.margin."
                )
            low = high
            high *= WEIGHT_GROWTH_FACTOR
        while high - low > WEIGHT_TOLERANCE * high and high > MIN_WEIGHT:
            middle = (low * high) ** 0.5 if low else high / WEIGHT_GROWTH_FACTOR
            if is_feasible(middle):
                high = middle
            else:
                low = middle
        return high

    def _estimate_bucket(
        self, weight: float, bucket: int, sums: np.ndarray, visits: np.ndarray, next_values: np.ndarray
    ) -> np.ndarray:
        """A `BucketEstimator` with the penalty `weight`."""
        in_source = self.source.visits[bucket] > 0
        scale = _compute_scale(
            np.where(in_source, sums, 0), np.where(in_source, visits, 0), self.source.table[bucket]
        )
        source, next_source = scale * self.source.table[bucket : bucket + 2]
        prior_weight = max(self.rules.smoothing, MIN_PRIOR_WEIGHT)
        if self.rules.smoothing or not weight:
            # Smoothing the residual from the source preserves sharp features that both periods share. The source's
            # part shrinks with `weight`, and at 0 the result is that of `evaluate`.
            source_fraction = weight / (1 + weight)
            baseline = source_fraction * source
            next_residuals = next_values - source_fraction * next_source
            means = baseline + self.dataset.compute_smoothed_means(
                sums - visits * baseline, visits, next_residuals
            )
        else:
            means = (sums + prior_weight * source) / (visits + prior_weight)
        if weight and in_source.sum() > 1:
            # The scaling gives `weight` the same meaning for any currency and any number of cells.
            pair_weight = weight * source[in_source].std() / in_source.sum()
            means[in_source] = solve_hinge(
                means[in_source],
                visits[in_source] + prior_weight,
                source[in_source],
                pair_weight,
                self.rules.margin,
            )
        return means


def _compute_scale(sums: np.ndarray, visits: np.ndarray, source: np.ndarray) -> float:
    """Return the factor by which `source`, weighted by `visits`, has the same total as `sums`."""
    source_total = (visits * source).sum()
    if source_total <= 0:
        return 1.0
    # If a few visits fall on cells with source values near 0, the plain ratio would inflate all the other cells.
    max_scale = max(sums.sum() / source.max(), MAX_UNSUPPORTED_SCALE)
    return float(min(sums.sum() / source_total, max_scale))
