"""Plotly traces for lines and their confidence intervals."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from dispatch.report.charts.chart import PlotlyTrace, escape_label, round_for_json
from dispatch.report.charts.styles import SeriesStyle

_MARKER_SIZE_PX = 7
# The number of different offsets at which series place their sparse markers.
_MARKER_OFFSET_COUNT = 7
_MAX_MARKERS_PER_INTERVAL_LINE = 20


def make_line_trace(style: SeriesStyle, x: list[Any], y: ArrayLike, marker_stride: int = 1) -> PlotlyTrace:
    """Return a line through `x` and `y` with a marker at every `marker_stride`-th point.

    The markers are offset by `style.series_index`, so that a line remains visible when another one covers it.
    """
    offset = style.series_index * (marker_stride // _MARKER_OFFSET_COUNT + 1)
    marker_sizes = [
        _MARKER_SIZE_PX if (point_index + offset) % marker_stride == 0 else 0 for point_index in range(len(x))
    ]
    return {
        "type": "scatter",
        "mode": "lines+markers",
        "name": escape_label(style.label),
        "legendgroup": escape_label(style.label),
        "x": x,
        "y": round_for_json(y),
        "line": {"color": style.color, "dash": style.dash, "width": 2},
        "marker": {
            "symbol": style.symbol,
            "size": marker_sizes,
            "opacity": 1,
            "line": {"color": style.color},
        },
    }


def make_interval_traces(
    style: SeriesStyle, x: list[Any], y: ArrayLike, low: ArrayLike, high: ArrayLike
) -> list[PlotlyTrace]:
    """Return a line through `x` and `y`, over a band from `low` to `high` at the points where `low` is finite.

    A band at a single point has no width, so a single point gets an error bar instead.
    """
    line = make_line_trace(style, x, y, marker_stride=len(x) // _MAX_MARKERS_PER_INTERVAL_LINE + 1)
    if len(x) == 1:
        return [line | {"error_y": make_error_bars(style, y, low, high)}]
    indices = np.flatnonzero(np.isfinite(np.asarray(low, float)))
    if len(indices) == 0:
        return [line]

    # The band is a polygon that follows `low` from left to right and `high` from right to left.
    reversed_indices = indices[::-1]
    band = {
        "type": "scatter",
        "mode": "none",
        "x": [x[index] for index in (*indices, *reversed_indices)],
        "y": round_for_json(np.concatenate([np.asarray(low)[indices], np.asarray(high)[reversed_indices]])),
        "fill": "toself",
        "fillcolor": style.color,
        "opacity": 0.11,
        "hoverinfo": "skip",
        "legendgroup": line["legendgroup"],
        "showlegend": False,
    }
    return [band, line]


def make_error_bars(
    style: SeriesStyle, estimate: ArrayLike, low: ArrayLike, high: ArrayLike
) -> dict[str, Any]:
    """Return error bars from `low` to `high` around `estimate`. They are hidden if no interval has a width."""
    return {
        "array": round_for_json(np.subtract(high, estimate)),
        "arrayminus": round_for_json(np.subtract(estimate, low)),
        "visible": bool(np.any(np.less(low, high))),
        "color": style.color,
        "thickness": 2,
        "width": 5,
    }
