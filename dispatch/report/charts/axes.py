"""Plotly axes, and the layout of line charts."""

import re
import textwrap
from collections.abc import Iterable
from typing import Any

from dispatch.report.charts.chart import TEXT_COLOR, PlotlyLayout, escape_label
from dispatch.results.metric_formatting import format_clock_time
from hexcommon.units import HOURS_PER_DAY

type PlotlyAxis = dict[str, Any]

# The range of an axis from 0% to 100%, with a margin so that markers at 100% are not clipped.
FULL_PERCENT_RANGE = [0, 1.02]

_GRID_COLOR = "#eceff3"
_ZERO_LINE_COLOR = "#9aa3af"
_MAX_LABEL_LINE_LENGTH = 24
# Hours count from the midnight that starts the simulated day, and a day can extend past the next midnight.
_MAX_HOUR = 2 * HOURS_PER_DAY


def make_axis(title: str = "", **options: Any) -> PlotlyAxis:
    """Return an axis in the report's style with the plain-text `title`. `options` are Plotly axis attributes."""
    return {
        "title": {"text": escape_label(title), "standoff": 8, "font": {"size": 12}},
        "automargin": True,
        "gridcolor": _GRID_COLOR,
        "zerolinecolor": _ZERO_LINE_COLOR,
        "ticklabelstandoff": 4,
        **options,
    }


def make_gain_axis() -> PlotlyAxis:
    """Return an axis for relative gains, labelled as signed percentages."""
    return make_axis(tickformat="+.3~%", hoverformat="+.2%")


def make_percent_axis() -> PlotlyAxis:
    """Return an axis for fractions from 0 to 1, labelled as percentages."""
    range_limits = {"clipmin": -0.02, "clipmax": 1.02}
    return make_axis(tickformat=".4~%", hoverformat=".1%", autorangeoptions=range_limits)


def make_metric_axis(metric: str) -> PlotlyAxis:
    """Return an axis that formats its ticks as the tables format `metric`."""
    if metric.endswith("_gain"):
        return make_gain_axis()
    if metric.endswith(("_rate", "_share", "utilisation")):
        return make_percent_axis()
    return make_axis(hoverformat=",.6~r", separatethousands=True, rangemode="nonnegative")


def make_time_of_day_axis(
    first_hour: float, last_hour: float, hover_hours: Iterable[float] = range(_MAX_HOUR + 1)
) -> PlotlyAxis:
    """Return an axis of hours since midnight, for data from `first_hour` to `last_hour`.

    The ticks, and the hover labels at `hover_hours`, are formatted as HH:MM.
    """
    span_h = last_hour - first_hour
    if span_h > 14:
        tick_step_h = 6
    elif span_h > 5:
        tick_step_h = 3
    else:
        tick_step_h = 1
    tick_hours = list(range(0, _MAX_HOUR + 1, tick_step_h))
    return make_axis(
        tickvals=tick_hours,
        ticktext=[format_clock_time(hour) for hour in tick_hours],
        tickangle=0,
        hoverformat=".3f",
        labelalias={f"{hour:.3f}": format_clock_time(hour) for hour in hover_hours},
    )


def make_row_axis(labels: list[str]) -> PlotlyAxis:
    """Return a vertical axis with `labels` at 0, 1, 2, ... from the top, wrapped to fit narrow screens."""
    row_count = len(labels)
    return make_axis(
        tickvals=list(range(row_count)),
        ticktext=["<br>".join(map(escape_label, wrap_label(text))) for text in labels],
        range=[row_count - 0.4, -0.6],
        zeroline=False,
        tickfont={"size": 11.5},
    )


def wrap_label(text: str) -> list[str]:
    """Split `text` into lines, breaking at spaces and after the punctuation in a policy's parameter list."""
    if len(text) > _MAX_LABEL_LINE_LENGTH:
        # A tab marks a permitted line break, and is removed after wrapping.
        text = re.sub(r"(?<=[,(:])(?! )", "\t", text)
    lines = textwrap.wrap(text, _MAX_LABEL_LINE_LENGTH, expand_tabs=False, replace_whitespace=False)
    return [line.replace("\t", "") for line in lines]


def make_line_layout(x_axis: PlotlyAxis, y_axis: PlotlyAxis) -> PlotlyLayout:
    """Return the layout of a line chart with `x_axis` and `y_axis`. One tooltip lists all lines at an x value."""
    return {
        "xaxis": x_axis | {"showgrid": False, "zeroline": False},
        "yaxis": y_axis,
        "hovermode": "x unified",
    }


def make_dotted_line_style() -> dict[str, Any]:
    """Return the Plotly line style of thresholds and other reference lines."""
    return {"color": TEXT_COLOR, "width": 1, "dash": "dot"}


def make_reference_line_layout(y: float, text: str) -> PlotlyLayout:
    """Return the layout entries for a horizontal line at `y` that is labelled with `text`."""
    shape = {
        "type": "line",
        "xref": "paper",
        "x0": 0,
        "x1": 1,
        "y0": y,
        "y1": y,
        "line": make_dotted_line_style(),
    }
    annotation = {
        "xref": "paper",
        "x": 0,
        "y": y,
        "xanchor": "left",
        "yanchor": "bottom",
        "showarrow": False,
        "text": text,
    }
    return {"shapes": [shape], "annotations": [annotation]}
