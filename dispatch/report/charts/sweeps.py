"""The curves of a parameter sweep.

One grid key is on the x axis. A slice assigns a value to each of the other keys, and has its own charts.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from dispatch.report.charts.axes import (
    make_axis,
    make_line_layout,
    make_metric_axis,
    make_reference_line_layout,
)
from dispatch.report.charts.chart import Chart, escape_label
from dispatch.report.charts.gains import INCOME_GAIN_COLUMNS
from dispatch.report.charts.styles import assign_policy_styles
from dispatch.report.charts.traces import make_interval_traces
from dispatch.report.formatting import capitalize_first, format_target_rate
from dispatch.report.result_loading import ResultReader, cache_per_reader
from dispatch.report.table_checks import make_corrupt_file_error
from dispatch.results.metric_formatting import get_metric_label
from dispatch.scenario.schema import FLEET_SIZE_KEYS
from hexcommon.errors import InputError, format_suggestion

SWEEP_METRICS = ["answer_rate", "completion_rate", "income"]


def build_sweep_chart(
    results: ResultReader, metric: str = "answer_rate", slice_settings: Mapping[str, Any] | None = None
) -> Chart:
    """Chart `metric` in one slice of the grid. A key that `slice_settings` omits takes its first value."""
    x_key = choose_x_key(results)
    table = get_sweep_table(results)
    valid_metrics = list(table.select_dtypes("number"))
    if metric not in valid_metrics:
        raise InputError(
            f"figure '{metric}' is not a metric of the sweep. {format_suggestion(metric, valid_metrics)}"
        )
    selected_slice = _resolve_slice(results, slice_settings or {})
    for key, value in selected_slice.items():
        table = table[table[key] == value]
    is_numeric = table[x_key].dtype.kind in "iuf"
    if is_numeric:
        table = table.sort_values(x_key, kind="stable")

    traces = []
    for policy, style in assign_policy_styles(results.policies).items():
        rows = table[table["policy"] == policy]
        x = rows[x_key].tolist() if is_numeric else [escape_label(str(value)) for value in rows[x_key]]
        bounds = rows.reindex(columns=[f"{metric}_low", f"{metric}_high"], fill_value=np.nan)
        lows, highs = bounds.to_numpy(float).T
        traces += make_interval_traces(style, x, rows[metric], lows, highs)

    x_axis = make_axis(x_key, type="linear" if is_numeric else "category")
    layout = make_line_layout(x_axis, make_metric_axis(metric))
    if metric == "answer_rate" and x_key in FLEET_SIZE_KEYS:
        target_rate = results.record.target
        layout |= make_reference_line_layout(target_rate, f"target {format_target_rate(target_rate)}")
    title = capitalize_first(get_metric_label(metric))
    if metric.endswith("_gain"):
        title += " over closest"
    return Chart(title, format_settings(selected_slice), traces, layout)


@cache_per_reader
def get_sweep_table(results: ResultReader) -> pd.DataFrame:
    """Return the table of `results` that has one row per grid point and policy."""
    columns = [*results.record.grid, *SWEEP_METRICS, *INCOME_GAIN_COLUMNS]
    return results.read_policy_table("sweep", columns, all_columns=True)


def choose_x_key(results: ResultReader) -> str:
    """Return the grid key for the x axis: the fleet size if `results` varies it, or the key with the most values."""
    results.require_kind("sweep")
    grid = results.record.grid
    if not grid:
        raise make_corrupt_file_error("results.json", "it has no grid")
    varied_fleet_keys = [key for key in grid if key in FLEET_SIZE_KEYS and len(grid[key]) > 1]
    return max(varied_fleet_keys or grid, key=lambda key: len(grid[key]))


def list_slices(results: ResultReader) -> list[dict[str, Any]]:
    """Return the combinations of the values of the grid keys of `results` that are not on the x axis."""
    slice_keys = [key for key in results.record.grid if key != choose_x_key(results)]
    if not slice_keys:
        return [{}]
    return get_sweep_table(results)[slice_keys].drop_duplicates().to_dict("records")


def format_settings(settings: Mapping[str, Any]) -> str:
    """Format `settings` as `key = value, key = value`."""
    return ", ".join(f"{key} = {value}" for key, value in settings.items())


def _resolve_slice(results: ResultReader, slice_settings: Mapping[str, Any]) -> dict[str, Any]:
    """Complete `slice_settings` from the first slice, and raise InputError if the grid has no such slice."""
    slices = list_slices(results)
    selected_slice = slices[0] | dict(slice_settings)
    if selected_slice not in slices:
        raise InputError(
            f"at must select a curve of the grid, got {selected_slice}. The first curve is at {slices[0]}."
        )
    return selected_slice
