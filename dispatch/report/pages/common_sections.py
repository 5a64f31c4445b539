"""The sections and tables that the pages of a run and of a comparison share.

A `metrics` argument is a data frame with one row per policy, indexed by policy name, and one column per metric.
"""

from typing import NamedTuple

import pandas as pd

from dispatch.report.charts import distributions, hourly
from dispatch.report.pages.page_model import PageSection, PageTable
from dispatch.report.result_loading import ResultReader
from dispatch.results.metric_formatting import (
    POOLING_METRICS,
    PRICING_METRICS,
    format_metric,
    get_metric_label,
)

PASSENGER_METRICS = ["answer_rate", "completion_rate", "wait_s", "pickup_m"]

_DRIVER_METRICS = [
    "driver_hours",
    "income_per_driver_hour",
    "driver_income_sd",
    "driver_income_gini",
    "utilisation",
]
# Numeric columns that are omitted from the table of other metrics.
_EXCLUDED_COLUMNS = {
    "format",
    "seed",
    "orders",
    "matched",
    "completed",
    "income",
    "drivers",
    "rounds",
    # A comparison shows these among the changes in service metrics.
    "worst_answer_rate",
    "wait_p90_s",
}


class _FeatureSection(NamedTuple):
    """The section of an optional simulation feature. It is shown if the results have all of `metric_names`."""

    title: str
    text: str
    metric_names: list[str]


_FEATURE_SECTIONS = (
    _FeatureSection(
        "Prices",
        "A higher price nearly always raises income, so policies are ranked by welfare.",
        PRICING_METRICS,
    ),
    _FeatureSection("Shared rides", "", POOLING_METRICS),
)


def build_hourly_section(results: ResultReader) -> PageSection:
    """Build the section with the demand, the supply and the answer rate of `results` by hour."""
    charts = [
        hourly.build_hourly_demand_chart(results),
        hourly.build_hourly_supply_chart(results),
        hourly.build_hourly_answer_rate_chart(results),
    ]
    text = "Hourly means over the scored days." if results.runs_per_policy > 1 else ""
    return PageSection("Through the day", text, charts=charts, column_count=3, has_legend=True)


def build_passenger_and_driver_section(results: ResultReader, metrics: pd.DataFrame) -> PageSection:
    """Build the section with the distributions of `results`, the driver `metrics` and any remaining `metrics`."""
    tables = [build_metric_table("Drivers", metrics, _DRIVER_METRICS)]
    other_names = _list_other_metrics(metrics)
    if other_names:
        tables.append(
            build_metric_table("Other metrics", metrics.dropna(subset=other_names, how="all"), other_names)
        )
    charts = [
        distributions.build_wait_distribution_chart(results),
        distributions.build_income_distribution_chart(results),
    ]
    return PageSection("Passengers and drivers", charts=charts, tables=tables, has_legend=True)


def build_feature_sections(metrics: pd.DataFrame) -> list[PageSection]:
    """Build a section for prices and one for shared rides, each only if `metrics` shows that it was simulated."""
    return [
        PageSection(
            feature.title, feature.text, tables=[build_metric_table("", metrics, feature.metric_names)]
        )
        for feature in _list_enabled_features(metrics)
    ]


def build_metric_table(title: str, metrics: pd.DataFrame, metric_names: list[str]) -> PageTable:
    """Return a table of the columns `metric_names` of `metrics`. A missing column is shown as dashes."""
    rows = []
    for policy, *values in metrics.reindex(columns=metric_names).itertuples():
        cells = [format_metric(name, value) for name, value in zip(metric_names, values, strict=True)]
        rows.append([str(policy), *cells])
    return PageTable(title, ["policy", *map(get_metric_label, metric_names)], rows)


def _list_enabled_features(metrics: pd.DataFrame) -> list[_FeatureSection]:
    """Return the feature sections whose metrics are all columns of `metrics`."""
    return [feature for feature in _FEATURE_SECTIONS if set(feature.metric_names) <= set(metrics)]


def _list_other_metrics(metrics: pd.DataFrame) -> list[str]:
    """Return the numeric columns of `metrics` that have values and that no other table shows."""
    handled_names = {*PASSENGER_METRICS, *_DRIVER_METRICS, *_EXCLUDED_COLUMNS}
    for feature in _list_enabled_features(metrics):
        handled_names.update(feature.metric_names)
    numeric_names = metrics.select_dtypes("number").dropna(axis=1, how="all").columns
    return [name for name in numeric_names if name not in handled_names and "_gain" not in name]
