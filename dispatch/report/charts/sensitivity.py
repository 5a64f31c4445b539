"""The chart of a sensitivity analysis: a comparison's gains in each scenario variant.

The stored table is worlds.parquet, and its column `world` names the scenario variant.
"""

from dispatch.report.charts.axes import make_gain_axis, make_row_axis
from dispatch.report.charts.chart import ROW_CHART_PADDING_PX, Chart, escape_label, round_for_json
from dispatch.report.charts.styles import assign_policy_styles
from dispatch.report.charts.traces import make_error_bars
from dispatch.report.result_loading import ResultReader, cache_per_reader
from dispatch.report.table_checks import make_corrupt_file_error
from dispatch.results.metric_formatting import format_gain
from dispatch.results.robustness import REFERENCE_VARIANT, VARIANT_COLUMNS, Robustness
from hexcommon.errors import InputError

# The fraction of a variant's row over which the markers of the policies are spread vertically.
_ROW_FILL_FRACTION = 0.7
_MIN_ROW_HEIGHT_PX = 38
_MARKER_SPACING_PX = 12


@cache_per_reader
def get_sensitivity_analysis(results: ResultReader) -> Robustness:
    """Return the sensitivity analysis of `results`, or raise InputError if the comparison ran without one."""
    results.require_kind("compare")
    if not results.has_table("worlds"):
        raise InputError("These results have no scenario variants. Run the comparison with --robust.")
    columns = [column for column in [*VARIANT_COLUMNS, "settings"] if column != "policy"]
    table = results.read_policy_table("worlds", columns, all_columns=True)
    if table["world"].iloc[0] != REFERENCE_VARIANT or table.duplicated(["world", "policy"]).any():
        raise make_corrupt_file_error(
            "worlds.parquet",
            f"it must have one row per scenario variant and policy, starting with '{REFERENCE_VARIANT}'",
        )
    return Robustness(table)


def build_sensitivity_chart(results: ResultReader) -> Chart:
    """Chart each policy's gain over the baseline in each scenario variant of `results`, with paired intervals."""
    analysis = get_sensitivity_analysis(results)
    styles = assign_policy_styles(results.policies)
    variants = analysis.winners.index
    policies = analysis.ranges.index

    traces = []
    for policy_index, policy in enumerate(policies):
        style = styles[policy]
        rows = analysis.table[analysis.table["policy"] == policy]
        intervals = rows[analysis.gain_columns].to_numpy(float)
        gains, lows, highs = intervals.T
        y_offset = _ROW_FILL_FRACTION * ((policy_index + 0.5) / len(policies) - 0.5)
        traces.append(
            {
                "type": "scatter",
                "mode": "markers",
                "name": escape_label(style.label),
                "x": round_for_json(gains),
                "y": round_for_json(variants.get_indexer(rows["world"]) + y_offset),
                "marker": {"color": style.color, "symbol": style.symbol, "size": 9},
                "error_x": make_error_bars(style, gains, lows, highs) | {"width": 3},
                "hovertext": [format_gain(gain, low, high) for gain, low, high in intervals],
                "hoverinfo": "text+name",
            }
        )

    row_height_px = max(_MIN_ROW_HEIGHT_PX, _MARKER_SPACING_PX * (len(policies) + 1))
    layout = {
        "xaxis": make_gain_axis() | {"rangemode": "tozero"},
        "yaxis": make_row_axis(variants.tolist()),
        "height": ROW_CHART_PADDING_PX + row_height_px * len(variants),
    }
    title = f"{analysis.primary_metric.capitalize()} gain over closest, by scenario variant"
    return Chart(title, "Bars are paired 95% confidence intervals.", traces, layout)
