"""A summary of each day's value function by district and part of the day, for the change-point test."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from learning import LearningRules, Transitions, evaluate
from learning.cells import compute_parents, get_resolution
from learning.tabular.evaluation import compute_covered_interval

MAX_DISTRICTS = 60
MAX_DISTRICT_RESOLUTION = 7
# The quietest districts, with up to this fraction of all orders, are left out.
EXCLUDED_ORDER_FRACTION = 0.1
DAY_PART_COUNT = 4
# Without smoothing, a state that no driver visited on a day would have the value 0, and look like an outlier.
VALUE_SMOOTHING = 1.0
# This keeps a weighted mean defined if no state was visited.
VISIT_PSEUDOCOUNT = 1e-9
# This fraction of the overall mean value, and LOG_EPSILON, are added to each value before its logarithm is taken.
LOG_OFFSET_FRACTION = 0.05
LOG_EPSILON = 1e-12


def compute_district_log_values(days: Sequence[Transitions]) -> tuple[np.ndarray, np.ndarray]:
    """Return the H3 ids of the busy districts, and their log values indexed by day, part of the day and district."""
    district_cells, resolution = _select_districts(days)
    rules = LearningRules(gamma=days[0].gamma, bucket_s=days[0].bucket_s, smoothing=VALUE_SMOOTHING)
    covered_s = compute_covered_interval(days)
    daily_values = []
    for day in days:
        coarse_day = replace(day, cells=compute_parents(day.cells, resolution), covered_s=covered_s)
        daily_values.append(evaluate([coarse_day], rules).reindex_cells(district_cells))
    tables = np.array([values.table for values in daily_values])
    # Every day is averaged with the same weights, so that a shift in visits alone does not change the mean value.
    weights = np.sum([values.visits for values in daily_values], axis=0) + VISIT_PSEUDOCOUNT

    first_request_s, last_request_s = covered_s
    buckets = np.arange(first_request_s // rules.bucket_s, last_request_s // rules.bucket_s + 1, dtype=int)
    means_by_day_part = [
        (tables[:, part_buckets] * weights[part_buckets]).sum(axis=1) / weights[part_buckets].sum(axis=0)
        for part_buckets in np.array_split(buckets, min(DAY_PART_COUNT, len(buckets)))
    ]
    means = np.stack(means_by_day_part, axis=1)
    return district_cells, np.log(means + LOG_OFFSET_FRACTION * means.mean() + LOG_EPSILON)


def _select_districts(days: Sequence[Transitions]) -> tuple[np.ndarray, int]:
    """Return the sorted busy H3 cells at the finest resolution that has at most MAX_DISTRICTS, and the resolution."""
    cells = np.concatenate([day.cells for day in days])
    daily_counts = [np.bincount(day.record.orders["origin"], minlength=len(day.cells)) for day in days]
    orders_by_cell = pd.Series(np.concatenate(daily_counts)).groupby(cells).sum()
    for resolution in range(min(get_resolution(cells), MAX_DISTRICT_RESOLUTION), -1, -1):
        parent_cells = compute_parents(orders_by_cell.index.to_numpy(), resolution)
        orders_by_district = orders_by_cell.groupby(parent_cells).sum().sort_values(kind="stable")
        is_busy = orders_by_district.cumsum() > EXCLUDED_ORDER_FRACTION * orders_by_district.sum()
        district_cells = np.sort(orders_by_district.index[is_busy])
        if len(district_cells) <= MAX_DISTRICTS:
            break
    return district_cells, resolution
