"""Readers for input files: orders in a preset or user-mapped layout, fleets, and other tables."""

lazy from simulator.geo.datum import gcj02_to_wgs84, wgs84_to_gcj02
lazy from simulator.readers.columns import CANCEL_COLUMNS, ORDER_COLUMNS
lazy from simulator.readers.fleet import read_fleet
lazy from simulator.readers.kdd import read_idle_transitions, read_kdd_grid
lazy from simulator.readers.layouts.options import ImportOptions
lazy from simulator.readers.orders.order_set import OrderSet, open_orders
lazy from simulator.readers.stored.summary import Summary
lazy from simulator.readers.tables.numbers import to_degrees, to_numbers
lazy from simulator.readers.tables.table import read_table
lazy from simulator.readers.tables.text import to_ids
lazy from simulator.readers.tables.times import to_times
lazy from simulator.readers.tables.writing import write_csv

__all__ = [
    "CANCEL_COLUMNS",
    "ORDER_COLUMNS",
    "ImportOptions",
    "OrderSet",
    "Summary",
    "gcj02_to_wgs84",
    "open_orders",
    "read_fleet",
    "read_idle_transitions",
    "read_kdd_grid",
    "read_table",
    "to_degrees",
    "to_ids",
    "to_numbers",
    "to_times",
    "wgs84_to_gcj02",
    "write_csv",
]
