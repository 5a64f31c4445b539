"""Charts of demand, supply and answer rate by hour, averaged over runs."""

from typing import NamedTuple

import pandas as pd

from dispatch.report.charts.axes import make_line_layout, make_metric_axis, make_time_of_day_axis
from dispatch.report.charts.chart import Chart, round_for_json
from dispatch.report.charts.styles import assign_policy_styles
from dispatch.report.charts.traces import make_line_trace
from dispatch.report.result_loading import ResultReader, cache_per_reader

_BAR_COLOR = "#d9dee5"
_MAX_MARKERS_PER_LINE = 8
_AXIS_MARGIN_H = 0.7


class _BarSeries(NamedTuple):
    """A `metric` that is averaged over the policies and drawn as bars behind the lines, under `legend_name`."""

    metric: str
    legend_name: str


def build_hourly_demand_chart(results: ResultReader) -> Chart:
    """Chart the orders requested in each hour of `results`, and the number that each policy completed."""
    caption = "Bars: orders requested. Lines: orders completed."
    return _build_hourly_chart(results, "Demand", caption, "completed", _BarSeries("orders", "requested"))


def build_hourly_supply_chart(results: ResultReader) -> Chart:
    """Chart the driver-hours on duty in each hour of `results`, and those spent with a passenger."""
    caption = "Bars: driver-hours on duty. Lines: driver-hours with a passenger."
    bars = _BarSeries("driver_hours", "on duty")
    return _build_hourly_chart(results, "Supply", caption, "occupied_hours", bars)


def build_hourly_answer_rate_chart(results: ResultReader) -> Chart:
    """Chart the fraction of the orders in each hour of `results` that were matched."""
    caption = "The fraction of each hour's orders that were matched."
    return _build_hourly_chart(results, "Answer rate", caption, "answer_rate")


def _build_hourly_chart(
    results: ResultReader, title: str, caption: str, metric: str, bars: _BarSeries | None = None
) -> Chart:
    """Build a chart with one line of `metric` per policy, in front of the optional `bars`."""
    hourly_means = _get_hourly_means(results)
    hours = hourly_means.index.unique("hour").tolist()
    traces = []
    if bars is not None:
        traces.append(
            {
                "type": "bar",
                "name": bars.legend_name,
                "x": hours,
                "y": round_for_json(hourly_means[bars.metric].groupby("hour").mean()),
                "marker": {"color": _BAR_COLOR},
            }
        )
    marker_stride = len(hours) // _MAX_MARKERS_PER_LINE + 1
    for policy, style in assign_policy_styles(results.policies).items():
        traces.append(make_line_trace(style, hours, hourly_means.loc[policy, metric], marker_stride))

    x_axis = make_time_of_day_axis(hours[0], hours[-1])
    x_axis["range"] = [hours[0] - _AXIS_MARGIN_H, hours[-1] + _AXIS_MARGIN_H]
    layout = make_line_layout(x_axis, make_metric_axis(metric)) | {"bargap": 0.12}
    return Chart(title, caption, traces, layout)


@cache_per_reader
def _get_hourly_means(results: ResultReader) -> pd.DataFrame:
    """Return the means over the runs of `results`, indexed by policy and hour.

    The hours after the last request are omitted, because they contain only the ends of rides.
    """
    results.require_kind("simulate", "compare")
    table = results.read_policy_table(
        "hours", ["hour", "orders", "matched", "completed", "driver_hours", "utilisation"]
    )
    table = table.assign(occupied_hours=table["driver_hours"] * table["utilisation"])
    request_hours = table.loc[table["orders"] > 0, "hour"]
    full_index = pd.MultiIndex.from_product(
        [results.policies, range(request_hours.min(), request_hours.max() + 1)], names=["policy", "hour"]
    )
    totals = table.groupby(["policy", "hour"]).sum().reindex(full_index, fill_value=0)
    means = totals / results.runs_per_policy
    return means.assign(answer_rate=means["matched"] / means["orders"])
