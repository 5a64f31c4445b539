"""The parts of a comparison's page that analyse a gain: its effect on service, its breakdown and its sensitivity."""

from dataclasses import replace

import pandas as pd

from dispatch.report.charts import breakdowns
from dispatch.report.charts.breakdowns import INCOME_CHANGE_COLUMNS, get_policy_breakdown
from dispatch.report.charts.districts import has_user_zones
from dispatch.report.charts.gains import INCOME_GAIN_COLUMNS
from dispatch.report.charts.sensitivity import build_sensitivity_chart, get_sensitivity_analysis
from dispatch.report.charts.styles import make_policy_labels
from dispatch.report.pages.page_model import MetricCard, PageSection, PageTable, TextGroup
from dispatch.report.result_loading import ResultReader, cache_per_reader
from dispatch.results.breakdown import (
    RankedSegments,
    find_worst_served_districts,
    format_highlights,
    format_segment,
)
from dispatch.results.metric_formatting import format_change, format_gain, format_metric, get_metric_label
from dispatch.results.robustness import Robustness
from dispatch.results.service_metrics import SERVICE_METRICS, classify_change, compute_service_changes

_ANSWER_RATE_CHANGE_COLUMNS = ["answer_rate_change", "answer_rate_change_low", "answer_rate_change_high"]
# A mean number of orders per day keeps its decimals below this value.
_MIN_ROUNDED_ORDER_COUNT = 10


def build_service_change_cards(results: ResultReader, policy: str) -> list[MetricCard]:
    """Return a card for each service metric, with the change from the baseline to `policy`."""
    changes = _get_service_changes(results)
    cards = []
    for row in changes[changes["policy"] == policy].dropna(subset="change").to_dict("records"):
        metric = row["figure"]
        change_text = format_change(metric, row["change"], row["low"], row["high"])
        value, _, interval = change_text.partition(" [")
        details = [f"[{interval}"] if interval else []
        details.append(f"{format_metric(metric, row['closest'])} → {format_metric(metric, row['value'])}")
        cards.append(
            MetricCard(
                get_metric_label(metric), value, details, classify_change(metric, row["low"], row["high"])
            )
        )
    return cards


def build_service_change_table(results: ResultReader, policies: list[str]) -> PageTable:
    """Return a table of the change in each service metric from the baseline to each of `policies`."""
    changes = _get_service_changes(results).set_index(["policy", "figure"])
    metrics = changes.index.unique("figure").tolist()
    rows = []
    for policy in policies:
        row = [policy]
        for metric in metrics:
            change, low, high = changes.loc[(policy, metric), ["change", "low", "high"]]
            row.append(format_change(metric, change, low, high))
        rows.append(row)
    return PageTable(
        "Service metrics: each policy minus closest", ["policy", *map(get_metric_label, metrics)], rows
    )


def list_findings(results: ResultReader, policy: str) -> list[TextGroup]:
    """Return the best and worst districts and hours of `policy`, and the result of any sensitivity analysis."""
    breakdown_by_dimension = {
        dimension: get_policy_breakdown(results, dimension, policy) for dimension in ("district", "hour")
    }
    findings = [TextGroup(heading, lines) for heading, lines in format_highlights(breakdown_by_dimension)]
    if results.has_table("worlds"):
        sentences = get_sensitivity_analysis(results).format_summary(make_policy_labels(results.policies))
        findings.append(TextGroup("Sensitivity analysis", sentences))
    return findings


def build_district_section(results: ResultReader, policy: str) -> PageSection:
    """Build the map, the chart and the tables of the gain of `policy` by district."""
    if has_user_zones(results):
        text = (
            "Districts are your zones. Each cell is assigned entirely to the zone that contains its centre."
        )
    else:
        text = (
            "Districts are large hexagons, each named after the largest locality in it, or by its direction "
            "from a nearby one."
        )
    text += (
        " An order is counted in the district of its origin. With many districts, the best and the worst owe part "
        "of their rank to sampling error."
    )
    if not results.has_table("by_district"):
        text += (
            " The release that wrote these results kept no runs by district, so there are no intervals here."
        )
    tables = _build_district_tables(results, policy)
    charts = [
        breakdowns.build_district_gain_map(results, policy),
        breakdowns.build_district_gain_chart(results, policy),
    ]
    return PageSection("Who gains and who loses", text, charts=charts, tables=tables)


def build_hour_and_length_section(results: ResultReader, policy: str) -> PageSection:
    """Build the charts of all gains, and the tables of the gain of `policy`, by hour and by trip length."""
    policy_label = make_policy_labels(results.policies)[policy]
    title = "When the gain is made"
    charts = [breakdowns.build_hourly_gain_chart(results)]
    tables = []
    if results.has_table("by_length"):
        title = "When, and on which trips"
        charts.append(breakdowns.build_trip_length_gain_chart(results))
        length_breakdown = get_policy_breakdown(results, "length", policy)
        tables.append(_build_breakdown_table(f"{policy_label} by trip length", "length", length_breakdown))
    hour_breakdown = get_policy_breakdown(results, "hour", policy)
    hour_table = _build_breakdown_table(f"{policy_label} hour by hour", "hour", hour_breakdown)
    tables.append(replace(hour_table, is_collapsed=True))
    return PageSection(title, charts=charts, tables=tables, column_count=len(charts), has_legend=True)


def build_sensitivity_section(results: ResultReader) -> PageSection:
    """Build the section on the gains in the scenario variants of `results`."""
    analysis = get_sensitivity_analysis(results)
    policy_labels = make_policy_labels(results.policies)
    return PageSection(
        "Does the result hold under other assumptions?",
        "The comparison was repeated with one assumption changed at a time, and the policies were retrained.",
        bullet_points=analysis.format_summary(policy_labels),
        charts=[build_sensitivity_chart(results)],
        column_count=1,
        has_legend=True,
        tables=[_build_gain_range_table(analysis), _build_variant_table(analysis, policy_labels)],
    )


@cache_per_reader
def _get_service_changes(results: ResultReader) -> pd.DataFrame:
    """Return the paired change in each service metric of `results`. The column `figure` names the metric."""
    metrics = [metric for metric in SERVICE_METRICS if results.has_column("runs", metric)]
    runs = results.read_policy_table("runs", ["seed", "day", "matched", "completed", *metrics])
    return compute_service_changes(runs, results.record.unit)


def _build_district_tables(results: ResultReader, policy: str) -> list[PageTable]:
    """Return the non-empty tables of the best, the worst, the worst-served and all districts of `policy`."""
    policy_label = make_policy_labels(results.policies)[policy]
    breakdown = get_policy_breakdown(results, "district", policy)
    letters = breakdowns.assign_district_letters(breakdown)
    breakdown = breakdown.assign(part=breakdowns.append_district_letters(breakdown["part"], letters))
    ranked = RankedSegments.from_breakdown(breakdown)
    sorted_breakdown = breakdown.sort_values("income_change", ascending=False, kind="stable")
    full_table = _build_breakdown_table(f"All {len(breakdown)} districts", "district", sorted_breakdown)
    tables = [
        _build_breakdown_table(f"The best districts for {policy_label}", "district", ranked.best),
        _build_breakdown_table(f"The worst districts for {policy_label}", "district", ranked.worst),
        _build_breakdown_table(
            "The worst-served districts", "district", find_worst_served_districts(breakdown)
        ),
        replace(full_table, is_collapsed=True),
    ]
    return [table for table in tables if table.rows]


def _build_breakdown_table(title: str, dimension: str, breakdown: pd.DataFrame) -> PageTable:
    """Return a table of `breakdown`, which holds rows of one policy's breakdown by `dimension`."""
    rows = []
    for row in breakdown.to_dict("records"):
        order_count = row["orders"] if row["orders"] < _MIN_ROUNDED_ORDER_COUNT else round(row["orders"])
        rows.append(
            [
                format_segment(dimension, row["part"]),
                format_metric("orders", order_count),
                format_change("income", *(row[column] for column in INCOME_CHANGE_COLUMNS)),
                format_gain(*(row[column] for column in INCOME_GAIN_COLUMNS)),
                format_metric("answer_rate", row["answer_rate"]),
                format_change("answer_rate", *(row[column] for column in _ANSWER_RATE_CHANGE_COLUMNS)),
            ]
        )
    header = [dimension, "orders per day", "gain per day", "relative gain", "answer rate", "its change"]
    return PageTable(title, header, rows, has_policy_column=False)


def _build_gain_range_table(analysis: Robustness) -> PageTable:
    """Return a table of each policy's minimum and maximum gain over the scenario variants of `analysis`."""
    variant_count = len(analysis.winners)
    rows = [
        [
            str(policy),
            f"{row['as_given']:+.1%}",
            f"{row['least']:+.1%} [{row['least_in']}]",
            f"{row['most']:+.1%} [{row['most_in']}]",
            f"{row['worlds_beyond_noise']} of {variant_count}" if analysis.has_intervals else "-",
        ]
        for policy, row in analysis.ranges.to_dict("index").items()
    ]
    header = ["policy", "as given", "minimum", "maximum", "ahead beyond noise"]
    return PageTable("The range of each policy's gain", header, rows)


def _build_variant_table(analysis: Robustness, policy_labels: dict[str, str]) -> PageTable:
    """Return a table of the winner and each policy's gain in each scenario variant of `analysis`."""
    policies = analysis.ranges.index
    intervals = analysis.table.set_index(["world", "policy"])[analysis.gain_columns]
    rows = []
    for variant, winner in analysis.winners.iterrows():
        # Reindexing gives NaN, and so a dash, for a policy that has no row in this variant.
        variant_intervals = intervals.reindex([(variant, policy) for policy in policies])
        gain_cells = [format_gain(gain, low, high) for gain, low, high in variant_intervals.to_numpy(float)]
        rows.append([str(variant), policy_labels[winner["policy"]], *gain_cells, winner["settings"]])
    header = ["variant", "winner", *(policy_labels[policy] for policy in policies), "setting"]
    return PageTable("Every scenario variant", header, rows, has_policy_column=False)
