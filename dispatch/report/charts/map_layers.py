"""The Plotly traces and layouts from which every map is composed.

Maps use Plotly's `geo` subplot with an equirectangular projection, and pass map coordinates as degrees.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from dispatch.report.charts.chart import (
    TEXT_COLOR,
    WHITE,
    PlotlyLayout,
    PlotlyTrace,
    escape_label,
    round_for_json,
)
from dispatch.report.charts.map_labels import (
    CoordinateLabels,
    MapLabel,
    get_hover_texts,
    make_coordinate_labels,
    select_location_labels,
)
from dispatch.report.charts.projection import get_projection
from dispatch.report.result_loading import ResultReader

type ColorScale = Sequence[tuple[float, str]] | str

# The scales are based on ColorBrewer's colour-blind-safe schemes. Counts are skewed, so the stops are concentrated
# near zero. Zero is light grey, so that the shape of the city is visible without a base map.
_ZERO_COLOR = "#eef0f3"
BLUE_SCALE = [(0, _ZERO_COLOR), (0.03, "#c6dbef"), (0.15, "#6baed6"), (0.45, "#2171b5"), (1, "#08306b")]
RED_SCALE = [(0, _ZERO_COLOR), (0.03, "#fdd9b0"), (0.15, "#fc8d59"), (0.45, "#d7301f"), (1, "#7f0000")]
DIVERGING_SCALE = [
    (0, "#7f3b08"),
    (0.3, "#e08214"),
    (0.46, "#fee0b6"),
    (0.5, _ZERO_COLOR),
    (0.54, "#c6dbef"),
    (0.7, "#4292c6"),
    (1, "#08306b"),
]

# The attributes of every trace that is drawn over the hexagons.
OVERLAY_TRACE: PlotlyTrace = {"type": "scattergeo", "hoverinfo": "skip", "showlegend": False}

_MUTED_TEXT_COLOR = "#566070"
_TEXT_OUTLINE = ", ".join(f"{x}px {y}px 1.5px {WHITE}" for x in (-1, 1) for y in (-1, 1))
# The footer is a strip below the map that holds the scale bar. These are map coordinates.
_FOOTER_CENTER_Y = -1.06
_FOOTER_BOTTOM_Y = -1.13
_FOOTER_MAX_X = 0.98
_TICK_POSITION = 0.995


class ColorRange(NamedTuple):
    """The values at the two ends of a colour scale."""

    low: float
    high: float


def make_hexagon_trace(results: ResultReader, values: np.ndarray, subplot: str = "geo") -> PlotlyTrace:
    """Return a choropleth on `subplot` that colours the map hexagons of `results` by `values`."""
    projection = get_projection(results)
    return {
        "type": "choropleth",
        "geo": subplot,
        "geojson": projection.hexagon_geojson,
        "locations": projection.hexagon_ids,
        "z": round_for_json(values, significant_digits=4),
        "coloraxis": "coloraxis",
        "marker": {"line": {"color": WHITE, "width": 0.25}},
        "hovertemplate": "%{z:,}<br>%{text}<extra></extra>",
        "text": get_hover_texts(results),
    }


def make_annotation_traces(
    results: ResultReader, subplot: str = "geo", map_scale: float = 1, obstacles: Sequence[MapLabel] = ()
) -> list[PlotlyTrace]:
    """Return the scale bar, the "synthetic city" notice, the coordinates and the location names on `subplot`.

    `map_scale` and `obstacles` are passed to `select_location_labels`. These traces must come first in a map,
    because Plotly downloads a global base map if the first trace is a choropleth.
    """
    projection = get_projection(results)
    scale_bar = projection.scale_bar
    scale_bar_trace = OVERLAY_TRACE | {
        "mode": "lines",
        "lon": [-_FOOTER_MAX_X, scale_bar.length - _FOOTER_MAX_X],
        "lat": [_FOOTER_CENTER_Y, _FOOTER_CENTER_Y],
        "line": {"color": TEXT_COLOR, "width": 3},
    }
    footer_labels = [
        MapLabel(scale_bar.length - 0.95, _FOOTER_CENTER_Y, scale_bar.text),
        MapLabel(_FOOTER_MAX_X, _FOOTER_CENTER_Y, "synthetic city" if results.is_synthetic else ""),
    ]
    footer_trace = make_text_trace(footer_labels) | {
        "textposition": ["middle right", "middle left"],
        "textfont": {"size": 11},
    }
    coordinate_trace = _make_coordinate_trace(make_coordinate_labels(projection), map_scale)
    location_trace = make_text_trace(select_location_labels(results, map_scale, obstacles)) | {
        "textfont": {"size": 10.5, "color": TEXT_COLOR, "shadow": _TEXT_OUTLINE}
    }
    traces = [scale_bar_trace, footer_trace, coordinate_trace, location_trace]
    return [trace | {"geo": subplot} for trace in traces]


def make_text_trace(map_labels: Sequence[MapLabel]) -> PlotlyTrace:
    """Return a trace that draws `map_labels`."""
    return OVERLAY_TRACE | {
        "lon": [map_label.x for map_label in map_labels],
        "lat": [map_label.y for map_label in map_labels],
        "mode": "text",
        "text": [escape_label(map_label.text) for map_label in map_labels],
    }


def make_geo_subplot(left: float = 0, right: float = 1) -> dict[str, Any]:
    """Return a `geo` subplot from `left` to `right` of the chart's width. It has no base map to download."""
    return {
        "visible": False,
        "fitbounds": False,
        "projection": {"type": "equirectangular"},
        "lonaxis": {"range": [-1, 1]},
        "lataxis": {"range": [_FOOTER_BOTTOM_Y, 1]},
        "domain": {"x": [left, right], "y": [0, 1]},
    }


def make_colorbar_layout(
    color_scale: ColorScale, color_range: ColorRange, values: ArrayLike = ()
) -> PlotlyLayout:
    """Return the layout entries that map `color_range` to `color_scale`, with a colour bar for `values`."""
    colorbar = {
        "orientation": "h",
        "y": 0,
        "yanchor": "top",
        "thickness": 9,
        "len": 0.72,
        "outlinewidth": 0,
        "ypad": 4,
        "tickangle": 0,
        "tickfont": {"size": 11},
        **make_colorbar_ticks(color_range, values),
    }
    return {
        "coloraxis": {
            "colorscale": color_scale,
            "cmin": color_range.low,
            "cmax": color_range.high,
            "colorbar": colorbar,
        },
        "margin": {"l": 0, "r": 0, "t": 0, "b": 44},
    }


def make_colorbar_ticks(color_range: ColorRange, values: ArrayLike) -> dict[str, list[Any]]:
    """Return ticks at the ends and the midpoint of `color_range`, marking an end that clips some of `values`."""
    low, high = color_range
    ticks = [low, (low + high) / 2, high]
    texts = [f"{tick:,.0f}" if abs(tick) >= 1000 else f"{tick:.3g}" for tick in ticks]
    if np.less(values, low).any():
        texts[0] += " or less"
    if np.greater(values, high).any():
        texts[-1] += " or more"
    return {"tickvals": ticks, "ticktext": texts}


def _make_coordinate_trace(coordinate_labels: CoordinateLabels, map_scale: float) -> PlotlyTrace:
    """Return a trace that draws `coordinate_labels` beside tick marks on the map's edges."""
    latitudes = [tick._replace(x=-_TICK_POSITION) for tick in coordinate_labels.latitudes]
    longitudes = [tick._replace(y=_TICK_POSITION) for tick in coordinate_labels.longitudes]
    if map_scale < 1:
        longitudes = longitudes[::2]  # Adjacent labels would overlap on a small map.
    return make_text_trace([*latitudes, *longitudes]) | {
        "mode": "markers+text",
        "marker": {
            "symbol": ["line-ew"] * len(latitudes) + ["line-ns"] * len(longitudes),
            "size": 5,
            "line": {"width": 1},
        },
        "textposition": ["middle right"] * len(latitudes) + ["bottom center"] * len(longitudes),
        "textfont": {"size": 9.5, "color": _MUTED_TEXT_COLOR, "shadow": _TEXT_OUTLINE},
    }
