"""The HTML report of a results folder, its figures for notebooks, and cell tables as GeoJSON."""

lazy from dispatch.report.geojson import to_geojson, write_geojson
lazy from dispatch.report.notebook import (
    answer_rate_by_hour,
    by_day,
    concordance_by_time,
    demand_by_hour,
    demand_map,
    district_map,
    gain_intervals,
    gain_map,
    income_distribution,
    p_values,
    replay,
    supply_by_hour,
    supply_map,
    sweep_curve,
    unserved_map,
    value_maps,
    wait_distribution,
)
lazy from dispatch.report.pages.page import write_report

__all__ = [
    "answer_rate_by_hour",
    "by_day",
    "concordance_by_time",
    "demand_by_hour",
    "demand_map",
    "district_map",
    "gain_intervals",
    "gain_map",
    "income_distribution",
    "p_values",
    "replay",
    "supply_by_hour",
    "supply_map",
    "sweep_curve",
    "to_geojson",
    "unserved_map",
    "value_maps",
    "wait_distribution",
    "write_geojson",
    "write_report",
]
