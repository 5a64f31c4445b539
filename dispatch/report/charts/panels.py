"""The Plotly figures of the `stationarity` package, restyled as charts for the page of a panel."""

from dataclasses import replace
from typing import Any

from plotly.graph_objects import Figure

from dispatch.report.charts.axes import make_axis, make_dotted_line_style
from dispatch.report.charts.chart import Chart, PlotlyLayout
from stationarity import Diagnosis, plots

_MAX_SUBJECT_TICKS = 20
_DEFAULT_HEIGHT_PX = 320
_CLUSTER_CHART_HEIGHT_PX = 420
_LEGEND = {"orientation": "h", "x": 0, "y": 1.02, "yanchor": "bottom", "font": {"size": 12}}


def build_test_charts(diagnosis: Diagnosis) -> list[Chart]:
    """Chart the p-value of each window in `diagnosis`, and the CUSUM curves of the longest window."""
    segment = diagnosis.choice.segment
    if not segment:
        return []
    change_steps = sorted({rectangle.start for rectangle in diagnosis.choice.rectangles} - {0})
    change_lines = [_make_vertical_line(diagnosis.panel.times[step]) for step in change_steps]
    p_value_caption = (
        "Each window extends to the end of the panel. It contains a change point if its grey marker is below "
        "the dashed significance level."
    )
    cusum_caption = (
        "How much the data before each time differ from the data after it. Above 1 is beyond noise."
    )
    if change_lines:
        line_explanation = " A dotted vertical line marks a change point."
        p_value_caption += line_explanation
        cusum_caption += line_explanation
    return [
        _convert_figure(
            plots.plot_p_values(segment), "P-value of no change", p_value_caption, shapes=change_lines
        ),
        _convert_figure(
            plots.plot_cusum(segment.tests[-1]), "CUSUM curves", cusum_caption, shapes=change_lines
        ),
    ]


def build_cluster_charts(diagnosis: Diagnosis) -> list[Chart]:
    """Chart the subjects of `diagnosis` against time, highlighting each cluster's data since its last change."""
    clustering = diagnosis.choice.clustering
    if not clustering:
        return []
    plotly_figure = plots.plot_rectangles(
        replace(clustering, rectangles=diagnosis.choice.rectangles), most_ticks=_MAX_SUBJECT_TICKS
    )
    caption = "Each row is a subject. Coloured data still apply; grey data precede the latest change point."
    return [
        _convert_figure(plotly_figure, "Clusters and change points", caption, height=_CLUSTER_CHART_HEIGHT_PX)
    ]


def _make_vertical_line(x: Any) -> dict[str, Any]:
    """Return a Plotly shape that spans the height of the plot at `x`."""
    return {
        "type": "line",
        "x0": x,
        "x1": x,
        "yref": "paper",
        "y0": 0,
        "y1": 1,
        "line": make_dotted_line_style(),
    }


def _convert_figure(plotly_figure: Figure, title: str, caption: str, **layout_overrides: Any) -> Chart:
    """Convert `plotly_figure` to a chart that keeps its traces and axis options and has the report's style."""
    specification = plotly_figure.to_dict()
    layout: PlotlyLayout = {"showlegend": True, "legend": _LEGEND, "height": _DEFAULT_HEIGHT_PX}
    for axis_name in ("xaxis", "yaxis"):
        axis_options = specification["layout"][axis_name]
        axis_title = axis_options.pop("title")["text"]
        layout[axis_name] = make_axis(axis_title, **axis_options)
    return Chart(title, caption, specification["data"], layout | layout_overrides)
