"""The content of the page of a validation, which compares a real fleet's log with its simulation."""

import pandas as pd

from dispatch.report.charts.axes import (
    make_axis,
    make_line_layout,
    make_metric_axis,
    make_percent_axis,
    make_time_of_day_axis,
)
from dispatch.report.charts.chart import Chart
from dispatch.report.charts.styles import assign_policy_styles
from dispatch.report.charts.traces import make_line_trace
from dispatch.report.formatting import capitalize_first
from dispatch.report.pages.page_model import PageModel, PageSection, PageSummary, PageTable
from dispatch.report.result_loading import ResultReader
from dispatch.results.metric_formatting import format_metric, format_relative_error, get_metric_label

_HOURLY_METRICS = ["answered", "occupancy", "trips_per_hour", "pickup_s", "gap_s", "next_pickup_m"]
_DISTANCE_METRICS = ["answered", "pickup_s", "linked", "gap_s", "next_pickup_m", "inward"]
_FRACTION_METRICS = ("answered", "occupancy", "linked", "inward")
_MAX_MARKERS_PER_LINE = 12


def build_validation_page(results: ResultReader) -> PageModel:
    """Build the page of the validation in `results`."""
    # The column `figure` names the metric, and `off` is true if its error exceeds the tolerance.
    metrics = results.read_table("figures", ["figure", "real", "simulated", "error", "off"])
    by_hour = results.read_table("hours", ["source", "hour", *_HOURLY_METRICS])
    by_distance = results.read_table("distances", ["source", "distance", *_DISTANCE_METRICS])
    findings = results.record.findings
    sections = [
        PageSection("The log and its simulation", tables=[_build_error_table(metrics)]),
        PageSection(
            "Where the simulator is off",
            "" if findings else "There is no large discrepancy.",
            bullet_points=findings,
        ),
        PageSection(
            "By hour",
            charts=_build_metric_charts(results, by_hour, "hour", _HOURLY_METRICS),
            column_count=3,
            has_legend=True,
        ),
        PageSection(
            "By distance from the centre",
            "Metrics of requests are grouped by the origin, and the other metrics by the drop-off location.",
            charts=_build_metric_charts(results, by_distance, "distance", _DISTANCE_METRICS),
            column_count=3,
            has_legend=True,
        ),
    ]
    text = (
        "The log's orders were simulated under closest-driver dispatch, and both fleets were measured in the "
        "same way."
    )
    if metrics["off"].any():
        text += " dispatch calibrate fits the behaviour to the log."
    return PageModel(
        scope="a fleet's log and its simulation",
        summary=PageSummary(results.record.verdict, text),
        sections=sections,
        definitions="Distances are great-circle.",
    )


def _build_error_table(metrics: pd.DataFrame) -> PageTable:
    """Return a table of the real value, the simulated value and the error of each row of `metrics`."""
    rows = []
    for metric, real, simulated, error, exceeds_tolerance in metrics.itertuples(index=False):
        flag = "off" if exceeds_tolerance else ""
        rows.append(
            [
                get_metric_label(metric),
                format_metric(metric, real),
                format_metric(metric, simulated),
                format_relative_error(error),
                flag,
            ]
        )
    return PageTable("", ["", "real", "simulated", "error", ""], rows, has_policy_column=False)


def _build_metric_charts(
    results: ResultReader, table: pd.DataFrame, x_column: str, metrics: list[str]
) -> list[Chart]:
    """Chart each of `metrics` that the log has against `x_column` of `table`, both real and simulated."""
    by_source = table.set_index([x_column, "source"]).unstack("source", sort=False)
    x = by_source.index.tolist()
    x_axis = make_time_of_day_axis(min(x), max(x)) if x_column == "hour" else make_axis(type="category")
    marker_stride = len(x) // _MAX_MARKERS_PER_LINE + 1
    charts = []
    for metric in metrics:
        if by_source[metric, "real"].isna().all():
            continue
        traces = [
            make_line_trace(style, x, by_source[metric, source], marker_stride)
            for source, style in assign_policy_styles(results.policies).items()
        ]
        y_axis = make_percent_axis() if metric in _FRACTION_METRICS else make_metric_axis(metric)
        layout = make_line_layout(x_axis, y_axis | {"rangemode": "tozero"})
        charts.append(
            Chart(capitalize_first(get_metric_label(metric)), _describe_unit(metric), traces, layout)
        )
    return charts


def _describe_unit(metric: str) -> str:
    """Return the caption that names the unit in the suffix of `metric`, or an empty string."""
    if metric.endswith("_s"):
        return "Seconds."
    if metric.endswith("_m"):
        return "Metres."
    return ""
