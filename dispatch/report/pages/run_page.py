"""The content of the page of a single run."""

import pandas as pd

from dispatch.report.charts import maps
from dispatch.report.charts.replay import build_replay_data
from dispatch.report.charts.styles import make_policy_labels
from dispatch.report.pages.common_sections import (
    PASSENGER_METRICS,
    build_feature_sections,
    build_hourly_section,
    build_passenger_and_driver_section,
)
from dispatch.report.pages.page_model import MetricCard, PageModel, PageSection, PageSummary
from dispatch.report.result_loading import ResultReader
from dispatch.report.table_checks import make_corrupt_file_error
from dispatch.results.metric_formatting import format_metric, get_metric_label
from hexcommon.text import format_count

_REQUIRED_METRICS = ("orders", "matched", "completed", "drivers", "answer_rate", "income")
# The optional metrics that count orders which were never available for matching, and how the page describes them.
_EXCLUSION_REASONS = {"priced_out": "priced out", "party_too_large": "too large for a car"}


def build_run_page(results: ResultReader, exact_locations: bool) -> PageModel:
    """Build the page of the run in `results`. `exact_locations` is passed to `build_replay_section`."""
    metrics = _read_metrics(results)
    metric_table = pd.DataFrame([metrics], index=[results.record.policy])
    map_charts = [
        maps.build_demand_map(results),
        maps.build_supply_map(results),
        maps.build_unserved_map(results),
    ]
    sections = [
        build_replay_section(results, exact_locations),
        *build_feature_sections(metric_table),
        build_hourly_section(results),
        PageSection("Across the city", maps.describe_maps(results), charts=map_charts, column_count=3),
        build_passenger_and_driver_section(results, metric_table),
    ]
    day = results.record.day
    if results.day_labeler.part_count:
        day = f"{results.day_labeler.replace_dates(day)} of {results.day_labeler.partition_description}"
    return PageModel(
        scope=f"one run, {day}",
        summary=_summarize_run(results, metrics),
        sections=sections,
        cards=[
            MetricCard(get_metric_label(name), format_metric(name, metrics.get(name)))
            for name in ("income", *PASSENGER_METRICS)
        ],
    )


def build_replay_section(results: ResultReader, exact_locations: bool) -> PageSection:
    """Build the replay of the run in `results`, with locations rounded to cells unless `exact_locations`."""
    replay_data = build_replay_data(results, exact_locations)
    text = (
        f"The map shows {replay_data['sampleDescription']}. "
        "Drivers are drawn on straight lines; darker cells have more demand."
    )
    if not exact_locations:
        text += " Locations are blurred to their cells."
    return PageSection("Replay of the day", text, replay_data=replay_data)


def _read_metrics(results: ResultReader) -> dict[str, float]:
    """Return the numeric extra fields of results.json. Raise InputError if one of _REQUIRED_METRICS is missing."""
    extra_fields = results.record.model_extra or {}
    metrics = {name: value for name, value in extra_fields.items() if isinstance(value, int | float)}
    for name in _REQUIRED_METRICS:
        if name not in metrics:
            raise make_corrupt_file_error("results.json", f"{name} is missing or is not a number")
    return metrics


def _summarize_run(results: ResultReader, metrics: dict[str, float]) -> PageSummary:
    """Summarise the answer rate in `metrics`, and the number of orders with each outcome."""
    order_count = int(metrics["orders"])
    matched_count = int(metrics["matched"])
    completed_count = int(metrics["completed"])
    outcomes = [
        f"{completed_count:,} completed",
        f"{matched_count - completed_count:,} cancelled after the match",
    ]
    unserved_count = order_count - matched_count
    for name, reason in _EXCLUSION_REASONS.items():
        excluded_count = int(metrics.get(name, 0))
        unserved_count -= excluded_count
        if excluded_count:
            outcomes.append(f"{excluded_count:,} {reason}")
    outcomes.append(f"and {unserved_count:,} unserved")

    policy_label = make_policy_labels(results.policies)[results.record.policy]
    answer_rate = format_metric("answer_rate", metrics["answer_rate"])
    return PageSummary(
        headline=f"{policy_label} answers {answer_rate} of {format_count(order_count, 'order')}",
        text=(
            f"With {format_count(int(metrics['drivers']), 'driver')}: {', '.join(outcomes)}. "
            "A single run gives no estimate of the sampling error."
        ),
    )
