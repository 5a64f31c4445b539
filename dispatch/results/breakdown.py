"""A policy's gain by segment. A segment is one district, one hour or one band of trip lengths."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from dispatch.results.baseline import BASELINE_POLICY, list_candidate_policies
from dispatch.results.intervals import compute_paired_gains
from dispatch.results.metric_formatting import format_clock_time

DIMENSIONS = ("district", "hour", "length")
SUMMED_COLUMNS = ["orders", "matched", "completed", "income"]
RANKED_SEGMENT_COUNT = 3
# A district with a smaller fraction of the orders is not listed as worst-served.
MIN_DISTRICT_ORDER_FRACTION = 0.005
# A segment with fewer orders over all units gets no interval, since a few orders can have equal outcomes by chance.
MIN_ORDERS_FOR_INTERVAL = 30


def breakdown_of(table: pd.DataFrame, by: str, unit: str, runs: pd.DataFrame) -> pd.DataFrame:
    """Break down each candidate policy's gain over `closest` along one dimension.

    Parameters
    ----------
    table
        The `SUMMED_COLUMNS` by `policy`, `unit` and `by`. A segment that is missing from a run counts as 0.
    by
        The column that identifies a segment: `district`, `hour` or `length`.
    unit
        The column by which runs are paired, such as `day` or `seed`.
    runs
        A row for each run, with the columns `policy` and `unit`.

    Returns
    -------
    DataFrame
        A row for each `policy` and segment (`part`), with its daily `orders` and `income`, its `answer_rate`,
        and three changes from `closest`. `income_change` is per day, and sums to the policy's whole gain.
        `income_gain` is the same as a fraction of the segment's income under `closest`. `answer_rate_change`
        is a difference of rates. Each change has 95% limits, with the suffixes `_low` and `_high`.
    """
    units = runs[unit].unique()
    order_counts = table.groupby(by, sort=by == "hour")["orders"].sum()
    segments = order_counts.index[order_counts > 0]
    full_index = pd.MultiIndex.from_product([units, segments])
    runs_per_unit = len(runs) / runs["policy"].nunique() / len(units)
    daily_means = table.groupby(["policy", unit, by])[SUMMED_COLUMNS].sum() / runs_per_unit

    def get_policy_means(policy: str) -> dict[str, np.ndarray]:
        """Return each of `SUMMED_COLUMNS` under `policy`, as an array of shape (units, segments)."""
        values = daily_means.loc[policy].reindex(full_index, fill_value=0).to_numpy(float)
        arrays = values.T.reshape(len(SUMMED_COLUMNS), len(units), len(segments))
        return dict(zip(SUMMED_COLUMNS, arrays, strict=True))

    baseline = get_policy_means(BASELINE_POLICY)
    frames = []
    for policy in list_candidate_policies(runs):
        columns = _compare_segments(get_policy_means(policy), baseline)
        frames.append(pd.DataFrame({"policy": policy, "by": by, "part": segments, **columns}))
    if not frames:
        return pd.DataFrame(columns=["policy", "by", "part"])
    return pd.concat(frames, ignore_index=True)


def _compare_segments(
    candidate: Mapping[str, np.ndarray], baseline: Mapping[str, np.ndarray]
) -> dict[str, np.ndarray]:
    """Return the numeric columns of `breakdown_of` for one policy, from arrays of shape (units, segments)."""
    orders = baseline["orders"]
    mean_orders = orders.mean(axis=0)
    columns = {
        "orders": mean_orders,
        "income": candidate["income"].mean(axis=0),
        "answer_rate": candidate["matched"].mean(axis=0) / mean_orders,
    }
    extra_matches = candidate["matched"] - baseline["matched"]
    changes = {
        "income_change": compute_paired_gains(candidate["income"], baseline["income"], relative=False),
        "income_gain": compute_paired_gains(candidate["income"], baseline["income"], relative=True),
        # All policies receive the same orders, so the change in the rate is a ratio of two means.
        "answer_rate_change": compute_paired_gains(orders + extra_matches, orders, relative=True),
    }
    has_few_orders = orders.sum(axis=0) < MIN_ORDERS_FOR_INTERVAL
    for name, (change, low, high) in changes.items():
        columns[name] = change
        columns[f"{name}_low"] = np.where(has_few_orders, np.nan, low)
        columns[f"{name}_high"] = np.where(has_few_orders, np.nan, high)
    return columns


@dataclass(frozen=True)
class RankedSegments:
    """The `best` and `worst` rows of one policy's breakdown, each with the most extreme row first.

    No segment is in both, and a segment whose income is unchanged is in neither.
    """

    best: pd.DataFrame
    worst: pd.DataFrame

    @classmethod
    def from_breakdown(cls, breakdown: pd.DataFrame) -> RankedSegments:
        """Rank `breakdown` by `income_change`. By relative gain, noise would put the smallest segments first."""
        changed = breakdown[breakdown["income_change"] != 0]
        ranked = changed.sort_values("income_change", ascending=False, kind="stable")
        best_count = min(RANKED_SEGMENT_COUNT, (len(ranked) + 1) // 2)
        remaining_ascending = ranked[best_count:][::-1]
        return cls(best=ranked[:best_count], worst=remaining_ascending[:RANKED_SEGMENT_COUNT])


def find_worst_served_districts(districts: pd.DataFrame) -> pd.DataFrame:
    """Return the rows of one policy's breakdown by district that have the lowest answer rates.

    The rate is the mean of the policy's and the baseline's. Small districts are excluded, unless all are small.
    """
    eligible = districts[districts["orders"] >= MIN_DISTRICT_ORDER_FRACTION * districts["orders"].sum()]
    if not len(eligible):
        eligible = districts
    mean_answer_rate = eligible["answer_rate"] - eligible["answer_rate_change"] / 2
    return eligible.loc[mean_answer_rate.nsmallest(RANKED_SEGMENT_COUNT).index]


def format_segment(dimension: str, segment: object) -> str:
    """Return the display label of `segment`. If `dimension` is `hour`, the label is a range of clock times."""
    if dimension == "hour":
        hour = int(str(segment))
        return f"{format_clock_time(hour)}\N{EN DASH}{format_clock_time(hour + 1)}"
    return str(segment)


def format_highlights(breakdowns: Mapping[str, pd.DataFrame]) -> list[tuple[str, list[str]]]:
    """Return pairs of a heading and its descriptions, for the best and worst districts and hours.

    `breakdowns` has one policy's breakdown for each dimension. A dimension is omitted unless income changed in
    at least two of its segments.
    """
    highlights = []
    for dimension in ("district", "hour"):
        breakdown = breakdowns[dimension]
        if np.count_nonzero(breakdown["income_change"]) < 2:
            continue
        ranked = RankedSegments.from_breakdown(breakdown)
        for adjective, rows in (("Best", ranked.best), ("Worst", ranked.worst)):
            descriptions = [_describe_segment(dimension, row) for row in rows.to_dict("records")]
            highlights.append((f"{adjective} {dimension}s", descriptions))
    return highlights


def _describe_segment(dimension: str, row: Mapping[str, float]) -> str:
    details = [f"{row['income_change']:+,.0f} a day"]
    if not np.isnan(row["income_gain"]):
        details.append(f"{row['income_gain']:+.1%}")
    if row["income_change_low"] <= 0 <= row["income_change_high"]:
        details.append("within noise")
    return f"{format_segment(dimension, row['part'])} ({', '.join(details)})"
