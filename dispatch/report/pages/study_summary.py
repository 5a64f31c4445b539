"""The headline and the opening paragraph of the page of a comparison."""

import math

import pandas as pd

from dispatch.report.charts.styles import make_policy_labels
from dispatch.report.pages.page_model import PageSummary
from dispatch.report.result_loading import ResultReader
from dispatch.results.baseline import BASELINE_POLICY
from dispatch.results.intervals import MIN_SAMPLE_SIZE, paired_gain
from dispatch.results.metric_formatting import (
    format_metric,
    format_winner_phrase,
    get_gain_columns,
    select_primary_metric,
)
from hexcommon.text import format_count


def summarize_study(
    results: ResultReader, runs: pd.DataFrame, summary: pd.DataFrame, candidates: list[str]
) -> PageSummary:
    """Summarise how the best of `candidates` compares with the baseline and with the runner-up.

    `candidates` are the policies other than the baseline, from best to worst. `summary` is indexed by policy, and
    `runs` has the primary metric of each run.
    """
    baseline = summary.loc[BASELINE_POLICY]
    if not candidates:
        return _summarize_baseline(baseline)
    metric = select_primary_metric(summary)
    best = summary.loc[candidates[0]]
    best_label = make_policy_labels(results.policies)[candidates[0]]
    gain, low, high = best[get_gain_columns(metric)]
    if math.isnan(gain):
        headline = (
            f"{best_label} {format_winner_phrase(metric)}" if best[metric] > 0 else "No policy earns anything"
        )
        return PageSummary(headline, "closest has no income, so a relative gain over it is undefined.")

    sentences = []
    if gain > 0:
        headline = f"{best_label} {_format_advantage(metric, f'{gain:.1%}')} than closest"
    else:
        headline = f"No policy {_format_advantage(metric)} than closest"
        sentences.append(f"The best of the others is {best_label}, at {gain:+.1%}.")
    if low <= 0 < gain:
        headline += ", but that may be sampling error"
    if metric != "income":
        ride_gain = best["completed"] / baseline["completed"] - 1
        sentences.append(
            f"Its rides change by {ride_gain:+.1%}, and its income by {best['income_gain']:+.1%}."
        )
    sentences.append(_describe_interval(results, runs, low, high))
    sentences.append(
        f"{best_label} answers {format_metric('answer_rate', best['answer_rate'])} of orders, and closest "
        f"{format_metric('answer_rate', baseline['answer_rate'])}."
    )
    if gain > 0 and len(candidates) > 1 and summary.loc[candidates[1], metric] > baseline[metric]:
        sentences.append(_describe_runner_up(results, runs, metric, candidates[0], candidates[1]))

    verdict = "Noise unknown" if math.isnan(low) else _format_significance(low, high).capitalize()
    return PageSummary(headline, " ".join(sentences), verdict, is_significant=_is_significant(low, high))


def _summarize_baseline(baseline: pd.Series) -> PageSummary:
    """Summarise a comparison whose summary table has only the row `baseline`."""
    return PageSummary(
        f"closest answers {format_metric('answer_rate', baseline['answer_rate'])} of orders",
        f"It earns {format_metric('income', baseline['income'])} per day. There is no other policy to compare it with.",
    )


def _describe_interval(results: ResultReader, runs: pd.DataFrame, low: float, high: float) -> str:
    """Return a sentence with the interval from `low` to `high`, or with the reason why `runs` gives none."""
    unit = results.record.unit
    sample_size = format_count(runs[unit].nunique(), unit)
    if math.isnan(low):
        minimum = format_count(MIN_SAMPLE_SIZE, unit)
        return f"A confidence interval requires at least {minimum}; this study has {sample_size}."
    return f"The paired 95% confidence interval, over {sample_size}, is {low:+.1%} to {high:+.1%}."


def _describe_runner_up(
    results: ResultReader, runs: pd.DataFrame, metric: str, best_policy: str, runner_up: str
) -> str:
    """Return a sentence with the paired gain of `best_policy` over `runner_up` in `metric`."""
    means = runs.groupby(["policy", results.record.unit])[metric].mean()
    gain, low, high = paired_gain(means[best_policy].to_numpy(), means[runner_up].to_numpy(), relative=True)
    labels = make_policy_labels(results.policies)
    # The two best policies are often close, so the percentages have two decimals.
    text = f"{labels[best_policy]} {_format_advantage(metric, f'{gain:.2%}')} than the runner-up, {labels[runner_up]}"
    if math.isnan(low):
        return f"{text}."
    return f"{text}; the paired interval is {low:+.2%} to {high:+.2%}, {_format_significance(low, high)}."


def _format_advantage(metric: str, amount: str = "") -> str:
    """Return a verb phrase for exceeding in `metric` by `amount`, such as `earns 3% more` or `gives more welfare`."""
    comparative = f"{amount} more" if amount else "more"
    return f"earns {comparative}" if metric == "income" else f"gives {comparative} {metric}"


def _is_significant(low: float, high: float) -> bool:
    """Return whether the interval from `low` to `high` excludes zero. It is false if they are NaN."""
    return low > 0 or high < 0


def _format_significance(low: float, high: float) -> str:
    """Return the page's term for whether the interval from `low` to `high` excludes zero."""
    return "beyond noise" if _is_significant(low, high) else "within noise"
