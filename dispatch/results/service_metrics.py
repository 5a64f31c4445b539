"""Changes from the baseline in service metrics: waits, cancellations and fairness."""

import numpy as np
import pandas as pd

from dispatch.results.baseline import BASELINE_POLICY, list_candidate_policies
from dispatch.results.intervals import paired_gain

# The metrics that a policy may trade for income, and whether a higher value of each is better.
SERVICE_METRICS = {
    "wait_s": False,
    "wait_p90_s": False,
    "cancel_rate": False,
    "answer_rate": True,
    "worst_answer_rate": True,
    "driver_income_gini": False,
}
WORST_SERVED_ORDER_FRACTION = 0.1


def compute_worst_answer_rate(districts: pd.DataFrame) -> float:
    """Return the answer rate of the `WORST_SERVED_ORDER_FRACTION` of orders in the lowest-rate districts.

    `districts` has one run's `orders` and `matched` counts. The districts are ranked within that run, because
    ranking them under another policy would bias the result upward.
    """
    districts = districts[districts["orders"] > 0]
    answer_rates = (districts["matched"] / districts["orders"]).to_numpy()
    ranking = np.argsort(answer_rates)
    cumulative_fraction = districts["orders"].to_numpy()[ranking].cumsum() / districts["orders"].sum()
    weights = np.diff(np.minimum(cumulative_fraction, WORST_SERVED_ORDER_FRACTION), prepend=0)
    return float(np.average(answer_rates[ranking], weights=weights))


def compute_service_changes(runs: pd.DataFrame, unit: str) -> pd.DataFrame:
    """Return a row for each candidate policy and each of `SERVICE_METRICS` in `runs`.

    Runs are paired by the column `unit`. The result's columns are `policy`, `figure` (the metric's name),
    `value`, `closest` (the baseline's value), and the paired `change` with its 95% limits `low` and `high`.
    """
    runs = runs.assign(cancel_rate=1 - runs["completed"] / runs["matched"].where(runs["matched"] > 0))
    metrics = [metric for metric in SERVICE_METRICS if metric in runs]
    unit_means = runs.groupby(["policy", unit])[metrics].mean()
    rows = []
    for policy in list_candidate_policies(runs):
        for metric in metrics:
            candidate = unit_means.loc[policy, metric].to_numpy(float)
            baseline = unit_means.loc[BASELINE_POLICY, metric].to_numpy(float)
            change, low, high = paired_gain(candidate, baseline, relative=False)
            rows.append((policy, metric, candidate.mean(), baseline.mean(), change, low, high))
    return pd.DataFrame(rows, columns=["policy", "figure", "value", BASELINE_POLICY, "change", "low", "high"])


def classify_change(metric: str, low: float, high: float) -> str:
    """Classify a change in a service `metric` by its confidence interval, from `low` to `high`.

    Return `better`, `worse` or `within noise`, or an empty string if the interval is NaN.
    """
    if np.isnan(low):
        return ""
    if low <= 0 <= high:
        return "within noise"
    has_increased = low > 0
    is_higher_better = SERVICE_METRICS[metric]
    return "better" if has_increased == is_higher_better else "worse"
