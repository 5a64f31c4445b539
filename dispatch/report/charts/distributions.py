"""Cumulative distributions of passengers' waits and of drivers' incomes."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from dispatch.report.charts.axes import FULL_PERCENT_RANGE, make_axis, make_line_layout, make_percent_axis
from dispatch.report.charts.chart import Chart, round_for_json
from dispatch.report.charts.styles import assign_policy_styles
from dispatch.report.charts.traces import make_line_trace
from dispatch.report.result_loading import ResultReader
from hexcommon.units import MINUTE_S
from simulator.metrics.run_metrics import MIN_HOURS_FOR_SPREAD

_QUANTILE_LEVELS = np.arange(1, 100) / 100
_MARKER_STRIDE = 20


def build_wait_distribution_chart(results: ResultReader) -> Chart:
    """Chart the cumulative distribution of the waits of the completed orders in `results`."""
    quantiles = _read_quantiles(results, "wait_s", _read_waits_s)
    return _build_distribution_chart(
        results,
        quantiles.assign(value=quantiles["value"] / MINUTE_S),
        title="Passengers' wait",
        caption="The fraction of completed orders picked up within this time. Further left is better.",
        x_title="minutes from request to pickup",
    )


def build_income_distribution_chart(results: ResultReader) -> Chart:
    """Chart the cumulative distribution of the drivers' hourly incomes in `results`."""
    return _build_distribution_chart(
        results,
        _read_quantiles(results, "income_per_driver_hour", _read_hourly_incomes),
        title="Drivers' income",
        caption="The fraction of drivers who earn at most this. Further right is more; steeper is more equal.",
        x_title="fares per hour on duty",
    )


def _build_distribution_chart(
    results: ResultReader, quantiles: pd.DataFrame, *, title: str, caption: str, x_title: str
) -> Chart:
    """Build a chart with one curve per policy from `quantiles`, as returned by `_read_quantiles`."""
    traces = []
    for policy, style in assign_policy_styles(results.policies).items():
        rows = quantiles[quantiles["policy"] == policy].dropna()
        if not rows.empty:
            traces.append(
                make_line_trace(style, round_for_json(rows["value"]), rows["quantile"], _MARKER_STRIDE)
            )
    x_axis = make_axis(x_title, hoverformat=",.2f", rangemode="tozero")
    y_axis = make_percent_axis() | {"range": FULL_PERCENT_RANGE}
    return Chart(title, caption, traces, make_line_layout(x_axis, y_axis) | {"hovermode": "closest"})


def _read_quantiles(
    results: ResultReader, metric: str, read_sample: Callable[[ResultReader], pd.Series]
) -> pd.DataFrame:
    """Return the quantiles of `metric`, in the columns `policy`, `quantile` and `value`.

    A comparison stores its quantiles. Those of a single run are computed from the result of `read_sample`.
    """
    results.require_kind("simulate", "compare")
    if results.record.kind == "compare":
        return results.read_policy_table("quantiles", ["quantile", metric]).rename(columns={metric: "value"})
    quantiles = read_sample(results).quantile(_QUANTILE_LEVELS).rename_axis("quantile")
    return quantiles.reset_index(name="value").assign(policy=results.record.policy)


def _read_waits_s(results: ResultReader) -> pd.Series:
    """Return the wait of each order that was requested after the warm-up, with NaN if it was not picked up."""
    orders = results.read_table("orders", ["request_time", "pickup_time"])
    warmup_end = orders["request_time"].min().floor("min") + pd.Timedelta(seconds=results.scenario.warmup_s)
    waits = orders["pickup_time"] - orders["request_time"]
    return waits[orders["request_time"] >= warmup_end].dt.total_seconds()


def _read_hourly_incomes(results: ResultReader) -> pd.Series:
    """Return the income per hour of each driver who was on duty long enough to be included."""
    drivers = results.read_table("drivers", ["driver_hours", "income_per_driver_hour"])
    return drivers.loc[drivers["driver_hours"] >= MIN_HOURS_FOR_SPREAD, "income_per_driver_hour"]
