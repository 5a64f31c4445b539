"""Parsing of the time, orders and drivers of one live round. An invalid row raises InputError and is not dropped."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from hexcommon.errors import InputError
from simulator.readers.columns import MAX_LAT, MAX_LNG
from simulator.readers.orders.cleaning import MAX_DURATION_S
from simulator.readers.tables.numbers import to_degrees, to_numbers
from simulator.readers.tables.table import Table
from simulator.readers.tables.text import is_blank
from simulator.readers.tables.times import infer_date_order, parse_timestamps

_MAX_FARE = 1e12


class _NumericColumn(NamedTuple):
    parse_values: Callable[[pd.Series], pd.Series]
    min_value: float
    max_value: float


class _RoundTableSchema(NamedTuple):
    label: str  # What the rows are, for error messages.
    id_column: str
    optional_time_column: str
    numeric_columns: dict[str, _NumericColumn]


_LAT_COLUMN = _NumericColumn(to_degrees, -MAX_LAT, MAX_LAT)
_LNG_COLUMN = _NumericColumn(to_degrees, -MAX_LNG, MAX_LNG)
_ORDER_SCHEMA = _RoundTableSchema(
    label="orders",
    id_column="order_id",
    optional_time_column="request_time",
    numeric_columns={
        "origin_lat": _LAT_COLUMN,
        "origin_lng": _LNG_COLUMN,
        "dest_lat": _LAT_COLUMN,
        "dest_lng": _LNG_COLUMN,
        "duration_s": _NumericColumn(to_numbers, 0, MAX_DURATION_S),
        "fare": _NumericColumn(to_numbers, 0, _MAX_FARE),
    },
)
_DRIVER_SCHEMA = _RoundTableSchema(
    label="drivers",
    id_column="driver_id",
    optional_time_column="free_time",
    numeric_columns={"lat": _LAT_COLUMN, "lng": _LNG_COLUMN},
)


def parse_round_time(time: Any, timezone: str | None) -> np.datetime64:
    """Return `time` as a local time in the city's `timezone`."""
    [local_time] = _parse_local_times(pd.Series([time], name="time"), timezone)
    if np.isnat(local_time):
        raise InputError(f"The round's time, {time!r}, is not a date and time.")
    return local_time


def read_waiting_orders(source: Any, timezone: str | None) -> dict[str, np.ndarray]:
    """Return the orders in `source` as arrays by column name. `request_time` is local, and NaT if absent."""
    return _read_round_table(source, _ORDER_SCHEMA, timezone)


def read_drivers(source: Any, timezone: str | None) -> dict[str, np.ndarray]:
    """Return the drivers in `source` as arrays by column name. `free_time` is local, and NaT if absent."""
    return _read_round_table(source, _DRIVER_SCHEMA, timezone)


def _read_round_table(source: Any, schema: _RoundTableSchema, timezone: str | None) -> dict[str, np.ndarray]:
    """Read and validate `source`, which is a path, a DataFrame, a list of records or a dict of columns."""
    if isinstance(source, list | dict):
        source = pd.DataFrame(source)
    if isinstance(source, pd.DataFrame) and source.dropna(how="all").empty:
        return _make_empty_columns(source, schema)
    id_name = schema.id_column
    time_name = schema.optional_time_column
    table = Table(source)
    table.name = str(table.path or f"the table of {schema.label}")
    rows = table.read_all_rows(
        optional_names=[time_name], headerless_names=(), required_names=[id_name, *schema.numeric_columns]
    )

    def reject_rows(is_invalid: np.ndarray, column_name: str, reason: str) -> None:
        if is_invalid.any():
            row_index = rows.index[is_invalid.argmax()]
            value = rows[column_name][row_index]
            raise InputError(
                f"In {table.name}, {table.describe_row(row_index)}: {column_name} is {value!s}, {reason}."
            )

    reject_rows(rows[id_name].isna().to_numpy(), id_name, "but every row needs an id")
    reject_rows(rows[id_name].duplicated().to_numpy(), id_name, "which duplicates an earlier row")
    columns = {id_name: rows[id_name].to_numpy(), time_name: np.full(len(rows), "NaT", "M8[us]")}
    for name, column in schema.numeric_columns.items():
        values = np.array(column.parse_values(rows[name]), float)
        is_in_range = (values >= column.min_value) & (values <= column.max_value)
        reject_rows(~is_in_range, name, f"not a number from {column.min_value:g} to {column.max_value:g}")
        columns[name] = values
    if time_name in rows and rows[time_name].notna().any():
        columns[time_name] = _parse_local_times(rows[time_name], timezone)
        if rows[time_name].dtype.kind != "M":
            is_unparsed = np.isnat(columns[time_name]) & ~is_blank(rows[time_name])
            reject_rows(is_unparsed, time_name, "not a date and time")
    return columns


def _make_empty_columns(source: pd.DataFrame, schema: _RoundTableSchema) -> dict[str, np.ndarray]:
    """Return the columns of `schema` with no rows. The ids keep their dtype in `source`, if it has them."""
    ids = source[schema.id_column].to_numpy()[:0] if schema.id_column in source else np.empty(0, object)
    columns = {schema.id_column: ids, schema.optional_time_column: np.empty(0, "M8[us]")}
    return columns | {name: np.empty(0) for name in schema.numeric_columns}


def _parse_local_times(column: pd.Series, timezone: str | None) -> np.ndarray:
    date_order = None if column.dtype.kind in "Miuf" else infer_date_order([column])
    timestamps = parse_timestamps(column, date_order)
    if timestamps.needs_timezone and not timezone:
        raise InputError(
            f"{column.name} is in UTC, and the city has no time zone. Pass local times, or learn with --timezone."
        )
    return timestamps.to_local_time(timezone)
