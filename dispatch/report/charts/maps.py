"""Maps of daily means by cell. The maps of one metric use the same colour scale for all policies."""

import h3
import numpy as np
import pandas as pd

from dispatch.report.charts.chart import Chart
from dispatch.report.charts.districts import has_user_zones
from dispatch.report.charts.map_layers import (
    BLUE_SCALE,
    DIVERGING_SCALE,
    RED_SCALE,
    ColorRange,
    ColorScale,
    make_annotation_traces,
    make_colorbar_layout,
    make_geo_subplot,
    make_hexagon_trace,
)
from dispatch.report.charts.projection import get_cell_table, get_projection
from dispatch.report.charts.styles import make_policy_labels
from dispatch.report.result_loading import ResultReader
from dispatch.results.baseline import BASELINE_POLICY
from hexcommon.errors import InputError, format_suggestion

# Colour scales end at this quantile, so that one extreme cell does not compress the colours of the others.
_COLOR_LIMIT_QUANTILE = 0.995


def build_demand_map(results: ResultReader) -> Chart:
    """Map the orders requested per day in `results`, by origin."""
    orders = _sum_by_hexagon(results, "orders")
    return _build_map(
        results,
        title="Demand",
        caption="Orders per day, by origin.",
        values=orders.iloc[:, 0],  # All policies receive the same orders.
        color_scale=BLUE_SCALE,
        color_range=ColorRange(0, _compute_color_limit(orders)),
    )


def build_supply_map(results: ResultReader, policy: str | None = None) -> Chart:
    """Map the driver-hours per day under `policy`, by the cell in which each activity interval began."""
    driver_hours = _sum_by_hexagon(results, "driver_hours")
    policy = select_policy(results, policy)
    return _build_map(
        results,
        title=f"Supply under {make_policy_labels(results.policies)[policy]}",
        caption="Driver-hours per day, by where each idle period or trip began.",
        values=driver_hours[policy],
        color_scale=BLUE_SCALE,
        color_range=ColorRange(0, _compute_color_limit(driver_hours)),
    )


def build_unserved_map(results: ResultReader, policy: str | None = None) -> Chart:
    """Map the orders per day that were not matched under `policy`, by origin."""
    unserved = _sum_by_hexagon(results, "orders") - _sum_by_hexagon(results, "matched")
    policy = select_policy(results, policy)
    return _build_map(
        results,
        title=f"Unserved under {make_policy_labels(results.policies)[policy]}",
        caption="Unmatched orders per day, by origin.",
        values=unserved[policy],
        color_scale=RED_SCALE,
        color_range=ColorRange(0, _compute_color_limit(unserved)),
    )


def build_gain_map(results: ResultReader, policy: str) -> Chart:
    """Map the daily income of `policy` minus that of the baseline, by the orders' origin."""
    results.require_kind("compare")
    income = _sum_by_hexagon(results, "income")
    policy = select_policy(results, policy)
    gain = income.sub(income[BASELINE_POLICY], axis=0)
    color_limit = _compute_color_limit(gain)
    return _build_map(
        results,
        title=f"Gain of {make_policy_labels(results.policies)[policy]}",
        caption="Daily income minus that of closest, by origin.",
        values=gain[policy],
        color_scale=DIVERGING_SCALE,
        color_range=ColorRange(-color_limit, color_limit),
    )


def describe_maps(results: ResultReader) -> str:
    """Return the paragraph that explains the hexagons, the extent and the names on the maps of `results`."""
    projection = get_projection(results)
    width_m = h3.average_hexagon_edge_length(projection.resolution, "m") * 3**0.5
    text = f"North is up. Hexagons are H3 cells of resolution {projection.resolution}, about {width_m:,.0f} m across"
    if projection.is_coarsened:
        text += ", merged from the finer cells that were simulated"
    text += "."
    if projection.outside_fraction:
        text += f" {projection.outside_fraction:.2%} of orders start outside the map."
    if has_user_zones(results):
        text += " The labels are the names of your zones."
    else:
        text += " Location names are from GeoNames (CC BY 4.0)."
    return text


def select_policy(results: ResultReader, policy: str | None) -> str:
    """Return `policy`, or the first policy of `results` if it is None. Raise InputError for an unknown name."""
    if policy is None:
        return results.policies[0]
    if policy not in results.policies:
        raise InputError(
            f"policy '{policy}' is not in these results. {format_suggestion(policy, results.policies)}"
        )
    return policy


def _build_map(
    results: ResultReader,
    *,
    title: str,
    caption: str,
    values: pd.Series,
    color_scale: ColorScale,
    color_range: ColorRange,
) -> Chart:
    """Build a map of `values`, which has one element per hexagon."""
    traces = [*make_annotation_traces(results), make_hexagon_trace(results, values.to_numpy())]
    layout = {"geo": make_geo_subplot()} | make_colorbar_layout(color_scale, color_range, values)
    return Chart(title, caption, traces, layout)


def _sum_by_hexagon(results: ResultReader, metric: str) -> pd.DataFrame:
    """Return the totals of `metric`, with one row per hexagon and one column per policy."""
    projection = get_projection(results)
    cells_by_policy = get_cell_table(results).groupby("policy", sort=False)
    return pd.DataFrame(
        {policy: projection.sum_by_hexagon(cells[metric]) for policy, cells in cells_by_policy}
    )


def _compute_color_limit(values: pd.DataFrame) -> float:
    """Return _COLOR_LIMIT_QUANTILE of the non-zero magnitudes in `values`, to two significant digits."""
    magnitudes = np.abs(values.to_numpy())
    if not magnitudes.any():
        return 1.0
    limit = np.quantile(magnitudes[magnitudes > 0], _COLOR_LIMIT_QUANTILE)
    return float(f"{limit:.2g}")
