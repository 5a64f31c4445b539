"""Charts of a comparison's stationarity tests: when the market last changed, and in which districts."""

from typing import Any

import pandas as pd
lazy import shapely

from dispatch.report.charts.axes import make_axis, make_dotted_line_style, make_line_layout
from dispatch.report.charts.chart import TEXT_COLOR, WHITE, Chart, PlotlyTrace, escape_label, round_for_json
from dispatch.report.charts.map_layers import make_annotation_traces, make_geo_subplot
from dispatch.report.charts.projection import get_projection, make_feature_collection, to_integer_cell_ids
from dispatch.report.charts.styles import SeriesStyle
from dispatch.report.charts.traces import make_line_trace
from dispatch.report.result_loading import ResultReader
from hexcommon.errors import InputError
from simulator.districts import Districts

# Paul Tol's light scheme, so that a cluster's colour is not confused with a policy's.
_CLUSTER_COLORS = ("#77aadd", "#ee8866", "#eedd88", "#44bb99", "#ffaabb", "#99ddff", "#aaaa00", "#bbbbbb")
_DIRECTION_NAMES = {1: "higher", -1: "lower"}


def build_p_value_chart(results: ResultReader) -> Chart:
    """Chart the p-value of the stationarity test for each window of the latest days in `results`."""
    windows = _read_windows(results)
    day_counts = windows["days"].tolist()
    is_rejected = windows["p_value"] <= windows["alpha"]
    p_value_trace = make_line_trace(
        SeriesStyle("p-value", TEXT_COLOR, "circle"), day_counts, windows["p_value"]
    )
    p_value_trace["marker"]["size"] = 9
    p_value_trace["marker"]["symbol"] = ["circle" if rejected else "circle-open" for rejected in is_rejected]
    p_value_trace["text"] = [f"from {_format_day(results, day)} on" for day in windows["since"]]
    alpha_trace = {
        "type": "scatter",
        "mode": "lines",
        "name": "significance level",
        "x": day_counts,
        "y": round_for_json(windows["alpha"]),
        "line": make_dotted_line_style(),
    }
    x_axis = make_axis("latest days in the window", tickformat="d", dtick=max(day_counts[-1] // 10, 1))
    y_axis = make_axis(range=[-0.04, 1.04], hoverformat=".3~g")
    caption = (
        "Each marker is the test of a window of the latest days. A filled marker, at or below the dotted "
        "significance level, indicates a change point within that window."
    )
    return Chart(
        "P-value of no change", caption, [alpha_trace, p_value_trace], make_line_layout(x_axis, y_axis)
    )


def build_cluster_map(results: ResultReader) -> Chart:
    """Map the tested districts of `results` by cluster. The legend gives each cluster's latest change point."""
    cells = _read_test_table(results, "districts", ["cell", "district", "cluster", "since"])
    boundaries = get_projection(results).project_boundaries(cells["cell"])
    cells = cells.assign(polygon=shapely.make_valid([shapely.Polygon(ring) for ring in boundaries]))
    first_cells = cells.drop_duplicates("district")
    names = Districts().get_names(to_integer_cell_ids(first_cells["cell"]))
    district_names = dict(zip(first_cells["district"], names, strict=True))

    traces = make_annotation_traces(results)
    for cluster_index, (_, cluster_cells) in enumerate(cells.groupby("cluster")):
        traces.append(
            _make_cluster_trace(
                name=_format_cluster_name(results, cluster_cells),
                geometries=_merge_district_polygons(cluster_cells, district_names),
                color=_CLUSTER_COLORS[cluster_index % len(_CLUSTER_COLORS)],
            )
        )
    layout = {
        "geo": make_geo_subplot(),
        "showlegend": True,
        "legend": {"orientation": "h", "y": 0, "yanchor": "top"},
    }
    caption = (
        "Districts of the same colour share their latest change point. "
        "The legend gives the first day of their new period."
    )
    return Chart("Where values changed", caption, traces, layout)


def describe_change_points(results: ResultReader) -> str:
    """Return the paragraph that states whether the market of `results` changed, and on which day."""
    if not results.has_table("windows"):
        return ""
    windows = _read_windows(results)
    longest_window = windows.iloc[-1]
    if not longest_window["p_value"] <= longest_window["alpha"]:
        return "The test finds no change over the full range of days."

    # The optional column `latest` marks the window that coincides with the latest stationary period.
    if "latest" in windows and windows["latest"].astype(bool).any():
        first_day = windows.loc[windows["latest"].astype(bool), "since"].iloc[0]
        text = f"The market changed. The first day of the new period is {_format_day(results, first_day)}"
        earlier_days = windows.loc[windows["since"] < first_day, "since"]
        if not earlier_days.empty:
            text += f", and the last day of the previous period is {_format_day(results, earlier_days.max())}"
        return f"{text}."

    if results.has_table("districts"):
        change_days = results.read_table("districts", ["since"])["since"].dropna()
        if not change_days.empty:
            return (
                "The market changed. In the districts that changed last, the first day of the new period is "
                f"{_format_day(results, change_days.max())}."
            )
    return "The market changed within these days."


def _read_test_table(results: ResultReader, table_name: str, columns: list[str]) -> pd.DataFrame:
    """Read the table `table_name`, which only a comparison with the adaptive policy writes."""
    if not results.has_table(table_name):
        raise InputError(f"These results have no {table_name} table. Compare the adaptive policy to get one.")
    return results.read_table(table_name, columns, all_columns=True)


def _read_windows(results: ResultReader) -> pd.DataFrame:
    """Read the tested windows of `results`, from the shortest to the longest."""
    return _read_test_table(results, "windows", ["days", "since", "p_value", "alpha"]).sort_values("days")


def _merge_district_polygons(cells: pd.DataFrame, district_names: dict[Any, str]) -> dict[str, Any]:
    """Return the GeoJSON geometry of each district in `cells`, clipped to the map and keyed by escaped name."""
    map_bounds = shapely.box(-1, -1, 1, 1)
    polygons = {}
    for district, district_cells in cells.groupby("district"):
        polygon = shapely.union_all(district_cells["polygon"]) & map_bounds
        polygons[escape_label(district_names[district])] = polygon.buffer(0)
    return {
        name: shapely.orient_polygons(polygon, exterior_cw=True).__geo_interface__
        for name, polygon in polygons.items()
        if not polygon.is_empty
    }


def _make_cluster_trace(name: str, geometries: dict[str, Any], color: str) -> PlotlyTrace:
    """Return a choropleth that fills all `geometries` with `color`, and has `name` as its legend entry."""
    return {
        "type": "choropleth",
        "name": name,
        "geojson": make_feature_collection(geometries),
        "locations": list(geometries),
        "z": [0] * len(geometries),
        "colorscale": [[0, color], [1, color]],
        "showscale": False,
        "showlegend": True,
        "marker": {"line": {"color": WHITE, "width": 1.2}},
        "hovertemplate": "%{location}<extra>%{fullData.name}</extra>",
    }


def _format_cluster_name(results: ResultReader, cluster_cells: pd.DataFrame) -> str:
    """Return the direction and the day of the change that all `cluster_cells` share."""
    first_cell = cluster_cells.iloc[0]
    if pd.isna(first_cell["since"]):
        return "no change"
    direction = _DIRECTION_NAMES.get(first_cell.get("direction"), "changed")
    return f"{direction} from {_format_day(results, first_cell['since'])} on"


def _format_day(results: ResultReader, day: object) -> str:
    """Format `day` as a date, or as a part if the scenario of `results` sets `split_day`."""
    return results.day_labeler.format_long_label(pd.Timestamp(day))
