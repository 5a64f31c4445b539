"""Maps of the source and target value functions, and a chart of their concordance."""

import math
from typing import Any

import numpy as np

from dispatch.report.charts.axes import (
    FULL_PERCENT_RANGE,
    make_line_layout,
    make_percent_axis,
    make_time_of_day_axis,
)
from dispatch.report.charts.chart import TEXT_COLOR, Chart, PlotlyLayout, round_for_json
from dispatch.report.charts.map_layers import (
    ColorRange,
    make_annotation_traces,
    make_colorbar_layout,
    make_colorbar_ticks,
    make_geo_subplot,
    make_hexagon_trace,
)
from dispatch.report.charts.projection import get_projection, to_integer_cell_ids
from dispatch.report.charts.styles import SeriesStyle
from dispatch.report.charts.traces import make_line_trace
from dispatch.report.result_loading import ResultReader
from dispatch.results.metric_formatting import format_clock_time
from hexcommon.errors import InputError
from hexcommon.text import format_count
from hexcommon.units import HOUR_S
from learning.tabular.concordance import concordance, concordance_by_bucket
from learning.values import Values

_MAX_SLIDER_STEPS = 48
_INITIAL_SLIDER_HOUR = 8
_SUBPLOT_NAMES = ("geo", "geo2")
_SUBPLOT_MARGIN = 0.01  # A fraction of the chart's width.
_MAP_PAIR_SCALE = 0.55
# The colour scale excludes the tails, because the rarely visited cells at the city's edge would take up most of it.
_COLOR_RANGE_QUANTILES = [0.05, 0.995]
_MIN_COLOR_RANGE_WIDTH = 0.001


def build_value_maps(results: ResultReader) -> Chart:
    """Map the source and target value functions of `results` side by side, with a slider for the time of day."""
    value_functions = _require_value_functions(results, min_count=1)
    values = _tabulate_by_hexagon(results, value_functions)
    time_bins, start_hours = _list_covered_time_bins(value_functions["source"])
    stride = math.ceil(len(time_bins) / _MAX_SLIDER_STEPS)
    time_bins = time_bins[::stride]
    start_hours = start_hours[::stride]
    initial_step = int(np.abs(start_hours - _INITIAL_SLIDER_HOUR).argmin())
    initial_values = values[:, time_bins[initial_step]]

    subplots = _SUBPLOT_NAMES[: len(value_functions)]
    map_scale = _MAP_PAIR_SCALE if len(subplots) > 1 else 1
    traces = []
    for subplot in subplots:
        traces += make_annotation_traces(results, subplot, map_scale)
    hexagon_trace_indices = []
    for subplot, period_values in zip(subplots, initial_values, strict=True):
        hexagon_trace_indices.append(len(traces))
        traces.append(make_hexagon_trace(results, period_values, subplot))

    slider_steps = [
        _make_slider_step(start_hour, values[:, time_bin], hexagon_trace_indices)
        for time_bin, start_hour in zip(time_bins, start_hours, strict=True)
    ]
    layout = make_colorbar_layout("Viridis", _compute_color_range(initial_values), initial_values)
    layout["margin"]["t"] = 24  # Space for the subplot titles.
    layout |= _make_subplot_layout(list(value_functions))
    layout["sliders"] = [{"active": initial_step, "steps": slider_steps, "pad": {"t": 50}}]
    caption = "Cells that no driver visited are blank. The colour scale is adjusted to each time of day."
    return Chart("Value by cell", caption, traces, layout)


def build_concordance_chart(results: ResultReader) -> Chart:
    """Chart, by time bin, the fraction of untied cell pairs whose order both value functions of `results` share."""
    value_functions = _require_value_functions(results, min_count=2)
    target: Values = value_functions["target"]
    source: Values = value_functions["source"].reindex_cells(target.cells).resize_rows(len(target.table))
    time_bins, start_hours = _list_covered_time_bins(target)
    is_visited = (source.visits > 0) & (target.visits > 0)
    concordant_fractions = []
    for time_bin in time_bins:
        cell_mask = is_visited[time_bin]
        pair_counts = concordance(source.table[time_bin, cell_mask], target.table[time_bin, cell_mask])
        concordant_fractions.append(pair_counts.share)

    style = SeriesStyle("concordant", TEXT_COLOR, "circle")
    trace = make_line_trace(style, start_hours.round(3).tolist(), concordant_fractions)
    trace["marker"]["size"] = 3
    x_axis = make_time_of_day_axis(start_hours[0], start_hours[-1], hover_hours=start_hours)
    y_axis = make_percent_axis() | {"range": FULL_PERCENT_RANGE}
    caption = (
        "The fraction of cell pairs that keep their order from source to target. A random order gives 50%."
    )
    return Chart("Concordance", caption, [trace], make_line_layout(x_axis, y_axis))


def describe_value_functions(results: ResultReader) -> str:
    """Return the paragraph that summarises the concordance of the value functions of `results`."""
    value_functions = results.value_functions
    if len(value_functions) < 2:
        return "No policy learnt a value table from the target days, so only the source values are shown."
    pair_counts = concordance_by_bucket(value_functions["source"], value_functions["target"])
    untied_count = pair_counts.pairs - pair_counts.tied
    if untied_count == 0:
        return "Too few cells were visited in both periods to measure their concordance."
    return (
        f"Of {format_count(untied_count, 'untied pair')} of cells visited at the same time of day in both "
        f"periods, {pair_counts.share:.1%} keep their order; {pair_counts.tied:,} more are tied. "
        f"Half the fraction of all pairs that change order is c = {pair_counts.c:.4f}. "
        "The more pairs keep their order, the more informative the source days are. "
        "These are the values of the first seed."
    )


def _require_value_functions(results: ResultReader, min_count: int) -> dict[str, Values]:
    """Return the value functions of `results`. Raise InputError without the source's, or below `min_count`."""
    results.require_kind("compare")
    if "source" not in results.value_functions or len(results.value_functions) < min_count:
        raise InputError(
            "This study lacks the required value functions. Compare a policy that learns them, such as mdp."
        )
    return results.value_functions


def _tabulate_by_hexagon(results: ResultReader, value_functions: dict[str, Values]) -> np.ndarray:
    """Return `value_functions` as an array indexed by period, time bin and hexagon, with NaN where unvisited."""
    hexagon_ids = to_integer_cell_ids(get_projection(results).hexagon_ids)
    row_count = len(value_functions["source"].table)
    tables = []
    for value_function in value_functions.values():
        aligned: Values = value_function.reindex_cells(hexagon_ids).resize_rows(row_count)
        tables.append(np.where(aligned.visits.any(axis=0), aligned.table, np.nan))
    return np.array(tables)


def _list_covered_time_bins(value_function: Values) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices of the time bins that the data of `value_function` covers, and their start hours."""
    bin_width_s = value_function.rules.bucket_s
    max_bin = len(value_function.table) - 2  # The last row of the table is for times after the day.
    first_bin, last_bin = (np.array(value_function.covered_s) // bin_width_s).clip(0, max_bin)
    time_bins = np.arange(int(first_bin), int(last_bin) + 1)
    return time_bins, time_bins * bin_width_s / HOUR_S


def _make_subplot_layout(periods: list[str]) -> PlotlyLayout:
    """Return the layout entries for one titled map per element of `periods`, side by side."""
    width = 1 / len(periods)
    layout: PlotlyLayout = {"annotations": []}
    for index, period in enumerate(periods):
        layout[_SUBPLOT_NAMES[index]] = make_geo_subplot(
            left=index * width + _SUBPLOT_MARGIN, right=(index + 1) * width - _SUBPLOT_MARGIN
        )
        layout["annotations"].append(
            {
                "xref": "paper",
                "yref": "paper",
                "x": (index + 0.5) * width,
                "y": 1,
                "xanchor": "center",
                "yanchor": "bottom",
                "text": f"<b>{period} days</b>",
                "showarrow": False,
            }
        )
    return layout


def _make_slider_step(start_hour: float, values: np.ndarray, trace_indices: list[int]) -> dict[str, Any]:
    """Return the slider step for `start_hour`, which assigns one row of `values` to each of `trace_indices`."""
    color_range = _compute_color_range(values)
    trace_update = {"z": [round_for_json(row, significant_digits=3) for row in values]}
    layout_update: PlotlyLayout = {"coloraxis.cmin": color_range.low, "coloraxis.cmax": color_range.high}
    for key, ticks in make_colorbar_ticks(color_range, values).items():
        layout_update[f"coloraxis.colorbar.{key}"] = ticks
    return {
        "label": format_clock_time(start_hour),
        "method": "update",
        "args": [trace_update, layout_update, trace_indices],
    }


def _compute_color_range(values: np.ndarray) -> ColorRange:
    """Return the range between _COLOR_RANGE_QUANTILES of the finite `values`."""
    finite_values = values[np.isfinite(values)]
    if len(finite_values) == 0:
        return ColorRange(0, 1)
    low, high = np.quantile(finite_values, _COLOR_RANGE_QUANTILES).round(3).tolist()
    return ColorRange(low, max(high, low + _MIN_COLOR_RANGE_WIDTH))
