"""Charts of a policy's gain by district, by hour and by trip length.

A breakdown table has one row per policy and segment. Its column `part` names the segment: a district, an hour or a
range of trip lengths.
"""

from collections import defaultdict
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from dispatch.report.charts.axes import (
    make_axis,
    make_gain_axis,
    make_line_layout,
    make_row_axis,
    make_time_of_day_axis,
)
from dispatch.report.charts.chart import (
    ROW_CHART_PADDING_PX,
    TEXT_COLOR,
    WHITE,
    Chart,
    PlotlyTrace,
    escape_label,
    round_for_json,
)
from dispatch.report.charts.districts import get_cell_districts, get_district_centers, get_hexagon_districts
from dispatch.report.charts.gains import INCOME_GAIN_COLUMNS
from dispatch.report.charts.map_labels import MapLabel
from dispatch.report.charts.map_layers import (
    DIVERGING_SCALE,
    OVERLAY_TRACE,
    ColorRange,
    make_annotation_traces,
    make_colorbar_layout,
    make_geo_subplot,
    make_hexagon_trace,
    make_text_trace,
)
from dispatch.report.charts.maps import select_policy
from dispatch.report.charts.projection import get_cell_table, get_projection
from dispatch.report.charts.styles import assign_policy_styles, make_policy_labels
from dispatch.report.charts.traces import make_error_bars, make_interval_traces
from dispatch.report.result_loading import ResultReader, cache_per_reader
from dispatch.results.baseline import BASELINE_POLICY
from dispatch.results.breakdown import SUMMED_COLUMNS, RankedSegments, breakdown_of
from dispatch.results.metric_formatting import format_change, format_gain, select_primary_metric
from hexcommon.errors import InputError

# The absolute difference in daily income from the baseline, and its interval. INCOME_GAIN_COLUMNS are relative.
INCOME_CHANGE_COLUMNS = ["income_change", "income_change_low", "income_change_high"]

_TABLE_BY_DIMENSION = {"district": "by_district", "hour": "hours", "length": "by_length"}
_MAX_DISTRICT_ROWS = 14
_DISTRICT_ROW_HEIGHT_PX = 36
_BEST_DISTRICT_LETTERS = "ABC"
_WORST_DISTRICT_LETTERS = "ZYX"
# Location names keep the same distance from a letter badge as from a label of this many characters.
_BADGE_WIDTH_CHARACTERS = 4


def get_policy_breakdown(results: ResultReader, dimension: str, policy: str) -> pd.DataFrame:
    """Return the rows of `policy` in the breakdown by `dimension`: "district", "hour" or "length"."""
    table = _get_breakdowns(results)[dimension]
    return table[table["policy"] == policy]


def assign_district_letters(breakdown: pd.DataFrame) -> dict[str, str]:
    """Return the letters that mark the best and the worst districts of `breakdown`, keyed by district name."""
    ranked = RankedSegments.from_breakdown(breakdown)
    best_letters = dict(zip(ranked.best["part"], _BEST_DISTRICT_LETTERS, strict=False))
    worst_letters = dict(zip(ranked.worst["part"], _WORST_DISTRICT_LETTERS, strict=False))
    return best_letters | worst_letters


def append_district_letters(districts: pd.Series, letters: dict[str, str]) -> list[str]:
    """Return the names in `districts`, each followed by its entry in `letters`, if any, in parentheses."""
    return [f"{name} ({letters[name]})" if name in letters else name for name in districts]


def build_hourly_gain_chart(results: ResultReader) -> Chart:
    """Chart each policy's daily income minus the baseline's in `results`, by request hour, with intervals."""
    _require_non_baseline_policy(results)
    traces = []
    for policy, style in assign_policy_styles(results.policies).items():
        breakdown = get_policy_breakdown(results, "hour", policy)
        if not breakdown.empty:
            changes, lows, highs = breakdown[INCOME_CHANGE_COLUMNS].to_numpy(float).T
            traces += make_interval_traces(style, breakdown["part"].tolist(), changes, lows, highs)
    hours = _get_breakdowns(results)["hour"]["part"]
    layout = make_line_layout(
        make_time_of_day_axis(hours.min(), hours.max()), make_axis(tickformat="+,~r", hoverformat="+,.3~r")
    )
    caption = "Daily income minus that of closest, by request hour. Bands are 95% confidence intervals."
    return Chart("Gain by hour", caption, traces, layout)


def build_trip_length_gain_chart(results: ResultReader) -> Chart:
    """Chart each policy's relative income gain in `results` by great-circle trip length, with intervals."""
    _require_non_baseline_policy(results)
    if "length" not in _get_breakdowns(results):
        raise InputError(
            "These results were written by a release that did not store trip lengths. Rerun the comparison."
        )
    traces = []
    for policy, style in assign_policy_styles(results.policies).items():
        breakdown = get_policy_breakdown(results, "length", policy)
        if not breakdown.empty:
            tick_labels = [
                escape_label(length_range.removesuffix(" km").replace(" to ", "\N{EN DASH}"))
                for length_range in breakdown["part"]
            ]
            gains, lows, highs = breakdown[INCOME_GAIN_COLUMNS].to_numpy(float).T
            traces += make_interval_traces(style, tick_labels, gains, lows, highs)
    x_axis = make_axis("km in a straight line", type="category", tickfont={"size": 11})
    caption = "The income gain relative to closest, for trips of each length."
    return Chart("Gain by trip length", caption, traces, make_line_layout(x_axis, make_gain_axis()))


def build_district_gain_chart(results: ResultReader, policy: str | None = None) -> Chart:
    """Chart the daily income of `policy` minus the baseline's, in the districts with the largest differences."""
    policy = _select_non_baseline_policy(results, policy)
    style = assign_policy_styles(results.policies)[policy]
    breakdown = get_policy_breakdown(results, "district", policy)
    letters = assign_district_letters(breakdown)

    # Districts with a letter are always shown.
    priorities = breakdown["income_change"].abs().mask(breakdown["part"].isin(letters), np.inf)
    rows = breakdown.loc[priorities.nlargest(_MAX_DISTRICT_ROWS).index]
    rows = rows.sort_values("income_change", ascending=False, kind="stable")
    changes, lows, highs = rows[INCOME_CHANGE_COLUMNS].to_numpy(float).T
    error_bars = make_error_bars(style, changes, lows, highs)
    trace = {
        "type": "scatter",
        "mode": "markers",
        "x": round_for_json(changes),
        "y": list(range(len(rows))),
        "marker": {"color": style.color, "symbol": style.symbol, "size": 9},
        "error_x": error_bars,
        "hovertext": [_format_district_tooltip(row) for _, row in rows.iterrows()],
        "hoverinfo": "text",
    }
    layout = {
        "xaxis": make_axis(tickformat="+,~r", nticks=5),
        "yaxis": make_row_axis(append_district_letters(rows["part"], letters)),
        "showlegend": False,
        "height": ROW_CHART_PADDING_PX + _DISTRICT_ROW_HEIGHT_PX * len(rows),
    }

    scope = "each district"
    if len(rows) < len(breakdown):
        scope = f"the {len(rows)} of {len(breakdown)} districts that differ most"
    caption = f"Daily income minus that of closest, in {scope}."
    if error_bars["visible"]:
        caption += " Bars are 95% confidence intervals."
    return Chart(f"Gain of {style.label} by district", caption, [trace], layout)


def build_district_gain_map(results: ResultReader, policy: str | None = None) -> Chart:
    """Map the daily income of `policy` minus the baseline's, by district."""
    policy = _select_non_baseline_policy(results, policy)
    breakdown = get_policy_breakdown(results, "district", policy)
    centers = get_district_centers(results)
    badges = [
        MapLabel(centers.at[district, "x"], centers.at[district, "y"], letter)
        for district, letter in assign_district_letters(breakdown).items()
        if district in centers.index
    ]
    badge_trace = make_text_trace(badges) | {
        "mode": "markers+text",
        "marker": {"size": 18, "color": WHITE, "line": {"color": TEXT_COLOR, "width": 1}},
        "textfont": {"size": 11, "weight": 700},
    }
    obstacles = [badge._replace(text=" " * _BADGE_WIDTH_CHARACTERS) for badge in badges]
    traces = [
        *make_annotation_traces(results, map_scale=1.1, obstacles=obstacles),
        _make_district_border_trace(results),
        badge_trace,
        _make_district_fill_trace(results, breakdown),
    ]

    color_limit = float(breakdown["income_change"].abs().max()) or 1.0
    color_range = ColorRange(-color_limit, color_limit)
    layout = {"geo": make_geo_subplot()} | make_colorbar_layout(DIVERGING_SCALE, color_range)
    caption = (
        "Blue is more daily income than under closest, and orange is less. "
        "A is the best district, and Z is the worst."
    )
    return Chart(f"Where {make_policy_labels(results.policies)[policy]} gains", caption, traces, layout)


@cache_per_reader
def _get_breakdowns(results: ResultReader) -> dict[str, pd.DataFrame]:
    """Return the breakdown tables of `results`, keyed by dimension. Earlier releases have none by "length"."""
    results.require_kind("compare")
    unit = results.record.unit
    runs = results.read_policy_table("runs", ["seed", "day"])
    breakdowns = {}
    for dimension, table_name in _TABLE_BY_DIMENSION.items():
        # Every release stores the hourly table, so its absence is an error.
        if dimension == "hour" or results.has_table(table_name):
            table = results.read_policy_table(table_name, [unit, dimension, *SUMMED_COLUMNS])
            breakdowns[dimension] = breakdown_of(table, dimension, unit, runs)

    if "district" not in breakdowns:
        # Earlier releases stored only each policy's mean by cell. That is a single replicate, so it has no intervals.
        cells = get_cell_table(results).assign(district=get_cell_districts(results), completed=0, replicate=0)
        replicates = cells[["policy", "replicate"]].drop_duplicates()
        breakdowns["district"] = breakdown_of(cells, "district", "replicate", replicates)
    return breakdowns


def _require_non_baseline_policy(results: ResultReader) -> None:
    """Raise InputError unless `results` is a comparison with at least one policy besides the baseline."""
    results.require_kind("compare")
    if results.policies == [BASELINE_POLICY]:
        raise InputError("Only closest was simulated, so there is no gain to break down.")


def _select_non_baseline_policy(results: ResultReader, policy: str | None) -> str:
    """Validate and return `policy`, which defaults to the non-baseline policy with the highest primary metric."""
    _require_non_baseline_policy(results)
    summary = results.read_policy_table("summary", ["income"], all_columns=True).set_index("policy")
    if not policy:
        policy = summary[select_primary_metric(summary)].drop(BASELINE_POLICY).idxmax()
    policy = select_policy(results, policy)
    if policy == BASELINE_POLICY:
        raise InputError(
            f"policy must not be '{BASELINE_POLICY}', the baseline of every gain. Name another policy."
        )
    return policy


def _format_district_tooltip(row: pd.Series) -> str:
    """Format the name, the absolute gain and the relative gain in the breakdown `row`."""
    absolute_gain = format_change("income", *row[INCOME_CHANGE_COLUMNS])
    relative_gain = format_gain(*row[INCOME_GAIN_COLUMNS])
    return f"<b>{escape_label(row['part'])}</b><br>{absolute_gain} per day<br>{relative_gain}"


def _make_district_fill_trace(results: ResultReader, breakdown: pd.DataFrame) -> PlotlyTrace:
    """Return a choropleth that colours each hexagon by the income change of its district in `breakdown`."""
    hexagon_districts = get_hexagon_districts(results)
    changes = breakdown.set_index("part")["income_change"].reindex(hexagon_districts, fill_value=0)
    tooltips = {row["part"]: _format_district_tooltip(row) for _, row in breakdown.iterrows()}
    return make_hexagon_trace(results, changes.to_numpy()) | {
        "marker": {"line": {"width": 0}},
        "text": [
            tooltips.get(district) or f"<b>{escape_label(district)}</b><br>no orders"
            for district in hexagon_districts
        ],
        "hovertemplate": "%{text}<extra></extra>",
    }


def _make_district_border_trace(results: ResultReader) -> PlotlyTrace:
    """Return a trace of the hexagon edges that separate two districts of `results`."""
    districts_by_edge: defaultdict[tuple[Any, Any], set[str]] = defaultdict(set)
    rings = get_projection(results).hexagon_rings
    for ring, district in zip(rings, get_hexagon_districts(results), strict=True):
        for edge in pairwise(map(tuple, ring)):
            # Adjacent hexagons traverse their common edge in opposite directions, so its vertices are sorted.
            districts_by_edge[min(edge), max(edge)].add(district)

    line_break = (None, None)
    vertices = []
    for (start, end), districts in districts_by_edge.items():
        if len(districts) > 1:
            vertices += [start, end, line_break]
    return OVERLAY_TRACE | {
        "mode": "lines",
        "lon": [x for x, _ in vertices],
        "lat": [y for _, y in vertices],
        "line": {"color": "#8a93a0", "width": 0.6},
    }
