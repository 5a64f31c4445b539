"""Plotly figures of the results. Display one with `.show()`, or save it with `.write_html(path)`."""

import html
from collections.abc import Sequence
from typing import Any

import numpy as np
import plotly.graph_objects as go
from plotly.colors import qualitative

from stationarity.clustering.results import Clustering
from stationarity.hypothesis_tests.segments import Segment
from stationarity.hypothesis_tests.window_cusum import CusumResult

PRIMARY_COLOR = "#0072b2"
THRESHOLD_COLOR = "#d55e00"
ADJUSTED_P_VALUE_COLOR = "#999"
OUTDATED_COLOR = "#e3e3e3"
CURVE_COLORS = (PRIMARY_COLOR, "#009e73", "#882255")
MAX_TICKS = 60
MIN_PLOTTED_P_VALUE = 1e-6
MIN_HEIGHT_PX = 400
MARGIN_HEIGHT_PX = 180
TICK_HEIGHT_PX = 14


def plot_cusum(result: CusumResult, times: Sequence[Any] | None = None) -> go.Figure:
    """Plot each CUSUM curve of a test against the time of the split.

    Parameters
    ----------
    result : CusumResult
        The test.
    times : sequence, optional
        Labels that replace the panel's T + 1 times.

    Returns
    -------
    plotly.graph_objects.Figure
        The curves, each divided by its 95% critical value.
    """
    if times is None:
        times = result.times
    plot = _create_figure(f"CUSUM curve of the last {result.window} steps (p = {result.p_value:.3g})")
    for curve, color in zip(result.evidence, CURVE_COLORS, strict=False):
        split_times = [times[step] for step in curve.split_times]
        plot.add_scatter(
            x=split_times, y=curve.curve.tolist(), mode="lines", line_color=color, name=curve.name
        )
    _add_threshold_line(plot, [times[-1 - result.window], times[-1]], 1, "95% point with no change")
    plot.update_xaxes(title="Time of split")
    plot.update_yaxes(title="Difference between the sides", rangemode="tozero")
    return plot


def plot_p_values(segment: Segment) -> go.Figure:
    """Plot the p-value of each window against the time at which the window starts.

    Parameters
    ----------
    segment : Segment
        The result of `select_segment`.

    Returns
    -------
    plotly.graph_objects.Figure
        The p-values, both unadjusted and adjusted for the scan.
    """
    start_label = f"step {segment.start}" if segment.start_time == segment.start else segment.start_time
    conclusion = f"stationary from {start_label}" if segment.changed else "no change found"
    plot = _create_figure(f"p-value of each window: {conclusion}")
    start_times = [segment.times[-1 - window] for window in segment.windows]
    hover_texts = [f"the last {window} steps" for window in segment.windows]
    for name, p_values, color in (
        ("allowing for the scan", segment.adjusted_p_values, ADJUSTED_P_VALUE_COLOR),
        ("alone", segment.p_values, PRIMARY_COLOR),
    ):
        clipped = p_values.clip(MIN_PLOTTED_P_VALUE).tolist()
        plot.add_scatter(
            x=start_times, y=clipped, text=hover_texts, mode="lines+markers", line_color=color, name=name
        )
    _add_threshold_line(plot, start_times, segment.alpha, f"level {segment.alpha:g}")
    plot.update_xaxes(title="Start of the window")
    plot.update_yaxes(title="p-value", type="log", dtick=1, exponentformat="none")
    return plot


def plot_rectangles(
    clustering: Clustering,
    subjects: Sequence[Any] | None = None,
    times: Sequence[Any] | None = None,
    most_ticks: int = MAX_TICKS,
) -> go.Figure:
    """Plot the subjects, sorted by cluster, against time. Data before a cluster's latest change are grey.

    Parameters
    ----------
    clustering : Clustering
        The result of `cluster_subjects`.
    subjects, times : sequence, optional
        Labels that replace the panel's subject names and times.
    most_ticks : int, default 60
        The maximum number of subject labels on the axis.

    Returns
    -------
    plotly.graph_objects.Figure
        The map of subjects by time.
    """
    if subjects is None:
        subjects = clustering.subjects
    if times is None:
        times = clustering.times
    plot = _create_figure("Data that each cluster's policy can use")
    subject_order: list[int] = []
    for label, rectangle in enumerate(clustering.rectangles):
        rows = range(len(subject_order), len(subject_order) + len(rectangle.subjects))
        subject_order += rectangle.subjects.tolist()
        change_time = times[rectangle.start]
        color = qualitative.Safe[label % len(qualitative.Safe)]
        name = f"cluster {label}: {len(rectangle.subjects)} subjects"
        _add_box(
            plot, times[0], change_time, rows, OUTDATED_COLOR, "before the latest change", show_legend=False
        )
        _add_box(plot, change_time, times[rectangle.stop], rows, color, name, show_legend=True)
    tick_rows = np.arange(0, len(subject_order), 1 + len(subject_order) // most_ticks)
    # Plotly interprets labels as markup.
    tick_labels = [html.escape(str(subjects[subject_order[row]]), quote=False) for row in tick_rows]
    plot.update_layout(
        height=max(MIN_HEIGHT_PX, MARGIN_HEIGHT_PX + TICK_HEIGHT_PX * len(tick_rows)), showlegend=True
    )
    plot.update_xaxes(title="Time (grey: before the latest change)", showgrid=False, zeroline=False)
    plot.update_yaxes(range=[len(subject_order) - 0.5, -0.5], showgrid=False, zeroline=False)
    plot.update_yaxes(title="Subject", tickvals=tick_rows.tolist(), ticktext=tick_labels, tickfont_size=10)
    return plot


def _create_figure(title: str) -> go.Figure:
    return go.Figure(layout={"title": title, "template": "plotly_white"})


def _add_threshold_line(plot: go.Figure, times: Sequence[Any], threshold: float, name: str) -> None:
    """Add a dashed horizontal line at `threshold`, from the first to the last of `times`."""
    line = {"color": THRESHOLD_COLOR, "dash": "dash"}
    plot.add_scatter(x=[times[0], times[-1]], y=[threshold, threshold], mode="lines", line=line, name=name)


def _add_box(
    plot: go.Figure, left: Any, right: Any, rows: range, color: str, name: str, show_legend: bool
) -> None:
    """Add a filled rectangle that covers `rows` between the times `left` and `right`."""
    top = rows.start - 0.5
    bottom = rows.stop - 0.5
    plot.add_scatter(
        x=[left, right, right, left, left],
        y=[top, top, bottom, bottom, top],
        fill="toself",
        fillcolor=color,
        mode="lines",
        line={"color": "white", "width": 1},
        name=name,
        showlegend=show_legend,
    )
