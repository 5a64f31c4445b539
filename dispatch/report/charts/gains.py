"""Charts of a comparison's scored days: each policy's overall gain, and metrics by day."""

import numpy as np
import pandas as pd

from dispatch.report.charts.axes import (
    make_axis,
    make_gain_axis,
    make_line_layout,
    make_metric_axis,
    make_row_axis,
    wrap_label,
)
from dispatch.report.charts.chart import ROW_CHART_PADDING_PX, Chart, escape_label, round_for_json
from dispatch.report.charts.styles import assign_policy_styles
from dispatch.report.charts.traces import make_error_bars, make_interval_traces
from dispatch.report.formatting import capitalize_first
from dispatch.report.result_loading import ResultReader
from dispatch.results.baseline import BASELINE_POLICY
from dispatch.results.intervals import MIN_SAMPLE_SIZE, compute_mean_half_width, paired_gain
from dispatch.results.metric_formatting import (
    format_gain,
    get_gain_columns,
    get_metric_label,
    select_primary_metric,
)
from hexcommon.errors import InputError, format_suggestion
from hexcommon.text import format_count

INCOME_GAIN_COLUMNS = get_gain_columns("income")

_MIN_ROW_HEIGHT_PX = 34
_LABEL_LINE_HEIGHT_PX = 16
_ROW_PADDING_PX = 6


def build_gain_interval_chart(results: ResultReader) -> Chart:
    """Chart each policy's gain over the baseline in the primary metric of `results`, with its paired interval."""
    results.require_kind("compare")
    summary = results.read_policy_table("summary", INCOME_GAIN_COLUMNS, all_columns=True)
    primary_metric = select_primary_metric(summary)
    gain_column, low_column, high_column = get_gain_columns(primary_metric)
    summary = summary.sort_values(gain_column, ascending=False, kind="stable")
    styles = assign_policy_styles(results.policies)

    traces = []
    rows = summary[["policy", gain_column, low_column, high_column]].itertuples(index=False)
    for row_index, (policy, gain, low, high) in enumerate(rows):
        style = styles[policy]
        traces.append(
            {
                "type": "scatter",
                "mode": "markers",
                "name": escape_label(style.label),
                "x": round_for_json([gain]),
                "y": [row_index],
                "marker": {"color": style.color, "symbol": style.symbol, "size": 11},
                "hovertext": format_gain(gain, low, high),
                "hoverinfo": "text+name",
                "error_x": make_error_bars(style, [gain], [low], [high]),
            }
        )

    row_labels = [styles[policy].label for policy in summary["policy"]]
    max_line_count = max(len(wrap_label(text)) for text in row_labels)
    row_height_px = max(_MIN_ROW_HEIGHT_PX, _LABEL_LINE_HEIGHT_PX * max_line_count + _ROW_PADDING_PX)
    layout = {
        "xaxis": make_gain_axis(),
        "yaxis": make_row_axis(row_labels),
        "showlegend": False,
        "height": ROW_CHART_PADDING_PX + row_height_px * len(traces),
    }
    caption = ""
    if summary[low_column].notna().any():
        caption = (
            "Bars are paired 95% confidence intervals. A gain whose interval includes zero is within noise."
        )
    return Chart(f"{primary_metric.capitalize()} gain over closest", caption, traces, layout)


def build_daily_chart(results: ResultReader, metric: str = "income") -> Chart:
    """Chart `metric`, a column of the runs or `income_gain`, on each scored day, with intervals over seeds."""
    results.require_kind("compare")
    runs = results.read_policy_table("runs", ["seed", "day", "income"], all_columns=True)
    valid_metrics = ["income_gain", *runs.select_dtypes("number").columns.drop("seed")]
    if metric not in valid_metrics:
        raise InputError(
            f"figure '{metric}' is not a metric of the runs. {format_suggestion(metric, valid_metrics)}"
        )
    is_gain = metric == "income_gain"
    column = "income" if is_gain else metric

    days = pd.DatetimeIndex(runs["day"].unique()).sort_values()
    seed_count = results.runs_per_policy // len(days)
    samples_by_policy = {
        policy: values.to_numpy(float).reshape(len(days), seed_count)
        for policy, values in runs.sort_values(["day", "seed"]).groupby("policy")[column]
    }
    spans_years = days.year.nunique() > 1
    day_labels = [results.day_labeler.format_short_label(day, spans_years) for day in days]

    traces = []
    for policy, style in assign_policy_styles(results.policies).items():
        if is_gain:
            sample_pairs = zip(samples_by_policy[policy], samples_by_policy[BASELINE_POLICY], strict=True)
            intervals = [paired_gain(sample, baseline, relative=True) for sample, baseline in sample_pairs]
            estimates, lows, highs = np.transpose(intervals)
        else:
            estimates = np.array([sample.mean() for sample in samples_by_policy[policy]])
            half_widths = np.array([compute_mean_half_width(sample) for sample in samples_by_policy[policy]])
            lows = estimates - half_widths
            highs = estimates + half_widths
        traces += make_interval_traces(style, day_labels, estimates, lows, highs)

    title = "Income gain over closest" if is_gain else capitalize_first(get_metric_label(metric))
    x_axis = make_axis(type="category", categoryarray=day_labels, nticks=7, tickangle=0)
    return Chart(title, "", traces, make_line_layout(x_axis, make_metric_axis(metric)))


def describe_daily_charts(results: ResultReader) -> str:
    """Return the paragraph that explains the confidence intervals in the daily charts of `results`."""
    seed_count = results.read_policy_table("runs", ["seed"])["seed"].nunique()
    if seed_count < MIN_SAMPLE_SIZE:
        return (
            f"A confidence interval for a single day requires at least {MIN_SAMPLE_SIZE} seeds, and this study has "
            f"{format_count(seed_count, 'seed')}."
        )
    return (
        f"Means of {seed_count} seeds, with 95% confidence intervals. All policies are simulated with the same "
        "passengers, so the gain is estimated more precisely than the overlap of the other bands suggests."
    )
