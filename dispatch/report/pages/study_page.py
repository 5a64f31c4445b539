"""The content of the page of a comparison.

A `summary` argument is the summary table, indexed by policy and sorted from the best policy to the worst.
`candidates` are its policies other than the baseline, in the same order.
"""

from dataclasses import replace

import pandas as pd

from dispatch.report.charts import change_points, gains, maps, value_functions
from dispatch.report.charts.styles import make_policy_labels
from dispatch.report.pages import gain_sections
from dispatch.report.pages.common_sections import (
    PASSENGER_METRICS,
    build_feature_sections,
    build_hourly_section,
    build_metric_table,
    build_passenger_and_driver_section,
)
from dispatch.report.pages.page_model import PageModel, PageSection, PageTable
from dispatch.report.pages.study_summary import summarize_study
from dispatch.report.result_loading import ResultReader
from dispatch.results.baseline import BASELINE_POLICY
from dispatch.results.metric_formatting import format_gain, get_gain_columns, select_primary_metric
from hexcommon.text import format_count


def build_study_page(results: ResultReader) -> PageModel:
    """Build the page of the comparison in `results`."""
    required_columns = ["income", *PASSENGER_METRICS, *gains.INCOME_GAIN_COLUMNS]
    summary = results.read_policy_table("summary", required_columns, all_columns=True).set_index("policy")
    primary_metric = select_primary_metric(summary)
    summary = summary.sort_values(primary_metric, ascending=False, kind="stable")
    runs = results.read_policy_table("runs", ["seed", "day", primary_metric])
    candidates = [policy for policy in summary.index if policy != BASELINE_POLICY]

    day_count = runs["day"].nunique()
    scope = f"{format_count(day_count, 'scored day')}, {format_count(runs['seed'].nunique(), 'seed')}"
    if results.day_labeler.part_count:
        scope += f", of {results.day_labeler.partition_description}"
    sections = _build_sections(results, summary, candidates, day_count)
    page = PageModel(scope, summarize_study(results, runs, summary, candidates), sections)
    if not candidates:
        return page

    best_policy = candidates[0]
    best_label = make_policy_labels(results.policies)[best_policy]
    return replace(
        page,
        cards=gain_sections.build_service_change_cards(results, best_policy),
        cards_title=f"How {best_label} affects passengers and drivers, compared with closest",
        findings=gain_sections.list_findings(results, best_policy),
        findings_title="Where and when it earns more or less than closest",
    )


def _build_sections(
    results: ResultReader, summary: pd.DataFrame, candidates: list[str], day_count: int
) -> list[PageSection]:
    """Build the sections for which `results` has data, in page order."""
    if candidates:
        sections = _build_comparison_sections(results, summary, candidates)
    else:
        sections = [PageSection("", tables=[_build_ranking_table(summary)])]
    sections += build_feature_sections(summary)
    if day_count > 1:
        sections.append(_build_daily_section(results, include_gain=bool(candidates)))
    sections.append(build_hourly_section(results))
    sections.append(build_passenger_and_driver_section(results, summary))
    sections.append(_build_unserved_section(results, [BASELINE_POLICY, *candidates[:1]]))
    if candidates:
        sections.append(_build_gain_map_section(results, candidates))
    if "source" in results.value_functions:
        sections.append(_build_value_section(results))
    if results.has_table("windows") or results.has_table("districts"):
        sections.append(_build_change_point_section(results))
    return sections


def _build_comparison_sections(
    results: ResultReader, summary: pd.DataFrame, candidates: list[str]
) -> list[PageSection]:
    """Build the ranking of all policies, followed by the sections on the best of `candidates`."""
    tables = [_build_ranking_table(summary)]
    if len(candidates) > 1:
        tables.append(gain_sections.build_service_change_table(results, candidates))
    best_policy = candidates[0]
    sections = [
        PageSection(
            "All policies", charts=[gains.build_gain_interval_chart(results)], tables=tables, column_count=1
        ),
        gain_sections.build_district_section(results, best_policy),
        gain_sections.build_hour_and_length_section(results, best_policy),
    ]
    if results.has_table("worlds"):
        sections.append(gain_sections.build_sensitivity_section(results))
    return sections


def _build_ranking_table(summary: pd.DataFrame) -> PageTable:
    """Return the gain and the main metrics of each policy in `summary`."""
    primary_metric = select_primary_metric(summary)
    metric_names = ["income", *PASSENGER_METRICS]
    if primary_metric != "income":
        metric_names.insert(0, primary_metric)
    table = build_metric_table("Means over the scored days", summary, metric_names)

    # The gain is the first column after the policy.
    table.header.insert(1, "gain over closest")
    intervals = summary[get_gain_columns(primary_metric)].to_numpy(float)
    for row, policy, (gain, low, high) in zip(table.rows, summary.index, intervals, strict=True):
        row.insert(1, "" if policy == BASELINE_POLICY else format_gain(gain, low, high))
    return table


def _build_daily_section(results: ResultReader, include_gain: bool) -> PageSection:
    """Build the charts of `results` by day, starting with the income gain if `include_gain` is true."""
    metric_names = ["income", "answer_rate", "completion_rate"]
    if include_gain:
        metric_names.insert(0, "income_gain")
    return PageSection(
        "Day by day",
        gains.describe_daily_charts(results),
        charts=[gains.build_daily_chart(results, metric) for metric in metric_names],
        column_count=2 if include_gain else 3,
        has_legend=True,
    )


def _build_unserved_section(results: ResultReader, policies: list[str]) -> PageSection:
    """Build the map of demand, followed by a map of unserved orders for each of `policies`."""
    charts = [maps.build_demand_map(results)]
    charts += [maps.build_unserved_map(results, policy) for policy in policies]
    return PageSection("Where orders go unserved", maps.describe_maps(results), charts=charts, column_count=3)


def _build_gain_map_section(results: ResultReader, candidates: list[str]) -> PageSection:
    """Build a map of the gain of each of `candidates`."""
    return PageSection(
        "Each policy's gain, cell by cell",
        "Blue is more income than under closest, and orange is less, on a common scale. Single cells are noisy.",
        charts=[maps.build_gain_map(results, policy) for policy in candidates],
        column_count=2 if len(candidates) == 2 else 3,
    )


def _build_value_section(results: ResultReader) -> PageSection:
    """Build the maps of the value functions of `results` and, if there are two, their concordance."""
    charts = [value_functions.build_value_maps(results)]
    if "target" in results.value_functions:
        charts.append(value_functions.build_concordance_chart(results))
    text = value_functions.describe_value_functions(results)
    return PageSection("What was learnt", text, charts=charts, column_count=1)


def _build_change_point_section(results: ResultReader) -> PageSection:
    """Build a chart for each table of stationarity tests that `results` has."""
    charts = []
    if results.has_table("windows"):
        charts.append(change_points.build_p_value_chart(results))
    if results.has_table("districts"):
        charts.append(change_points.build_cluster_map(results))
    return PageSection(
        "When the market changed", change_points.describe_change_points(results), charts=charts
    )
