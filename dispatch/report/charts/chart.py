"""The chart type, its shared colours and layout, and the encoding of text and numbers for Plotly.

Charts hold plain dictionaries, which are much faster to build than Plotly's validated objects.
"""

import html
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

type PlotlyTrace = dict[str, Any]
type PlotlyLayout = dict[str, Any]

TEXT_COLOR = "#1c2430"
WHITE = "#ffffff"
BASE_LAYOUT: PlotlyLayout = {
    "font": {
        "family": "system-ui, -apple-system, 'Segoe UI', Roboto, Arial, sans-serif",
        "color": TEXT_COLOR,
    },
    "paper_bgcolor": WHITE,
    "plot_bgcolor": WHITE,
    "margin": {"l": 8, "r": 8, "t": 8, "b": 8},
    "hoverlabel": {"namelength": -1},
}
# The height of a chart with one row per category, excluding the rows.
ROW_CHART_PADDING_PX = 60


@dataclass(frozen=True)
class Chart:
    """A Plotly figure with a title and a caption.

    `title` and `caption` are plain text. The page renders them as HTML, outside the figure, so that they wrap on
    narrow screens. `traces` and `layout` are the figure's `data` and `layout`.
    """

    title: str
    caption: str
    traces: list[PlotlyTrace]
    layout: PlotlyLayout = field(default_factory=dict)

    @property
    def is_empty(self) -> bool:
        """Whether no trace has a point with all of its coordinates defined."""
        for trace in self.traces:
            coordinates = [trace[key] for key in ("x", "y", "z") if key in trace]
            if any(None not in point for point in zip(*coordinates, strict=True)):
                return False
        return True

    @property
    def is_map(self) -> bool:
        """Whether the chart contains a map."""
        return "geo" in self.layout

    @property
    def is_map_pair(self) -> bool:
        """Whether the chart contains two maps side by side."""
        return "geo2" in self.layout

    @property
    def has_slider(self) -> bool:
        """Whether the chart has a slider for the time of day."""
        return "sliders" in self.layout


def escape_label(text: str) -> str:
    """Escape `text` for Plotly, which interprets HTML tags, entities, %{templates} and $LaTeX$ in labels."""
    return html.escape(text, quote=False).replace("%", "&#37;").replace("$", "&#36;")


def round_for_json(values: ArrayLike, significant_digits: int = 6) -> list[float | None]:
    """Convert `values` to a list with None for non-finite values, rounded to reduce the page size.

    All values are rounded to the number of decimals at which the largest magnitude has `significant_digits`.
    """
    array = np.asarray(values, float)
    is_finite = np.isfinite(array)
    max_magnitude = np.abs(array[is_finite]).max(initial=0) or 1
    integer_digits = int(np.floor(np.log10(max_magnitude))) + 1
    rounded = array.round(max(significant_digits - integer_digits, 0))
    return np.where(is_finite, rounded.astype(object), np.array(None)).tolist()
