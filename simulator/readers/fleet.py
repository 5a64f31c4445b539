"""Reading of a fleet table: each driver's initial location and shifts."""

import re

import numpy as np
import pandas as pd

from hexcommon.errors import InputError
from simulator.readers.columns import MAX_LAT, MAX_LNG
from simulator.readers.tables.numbers import to_degrees
from simulator.readers.tables.table import Table, TableSource
from simulator.readers.tables.text import as_text, is_blank, to_ids
from simulator.readers.tables.times import infer_date_order, parse_times_of_day, parse_timestamps

_REQUIRED_COLUMNS = ("driver_id", "lat", "lng")
_SHIFT_COLUMNS = ("start", "end")
_FLEET_COLUMNS = (*_REQUIRED_COLUMNS, *_SHIFT_COLUMNS)
_TIME_OR_DATE_PATTERN = (
    r"(?i)(?:^|[^\d:])\d\d?:[0-5]\d(?:$|[^\d])"  # 8:30
    r"|^\d\d? ?[ap]\.?m\b"  # 8 am
    r"|^\d{4}-\d\d-\d\d"  # 2024-03-04
    r"|^\d\d?[-/.]\d\d?[-/.]\d{2,4}$"  # 4/3/2024
)
_SHIFT_NAME_PATTERN = r"(?i)(?<![a-z])(start|begin|end|stop|finish|log(in|out|on|off))(?![a-z])"


def read_fleet(source: TableSource, timezone: str | None = None) -> pd.DataFrame:
    """Read and validate a fleet table, which has one row per shift.

    Parameters
    ----------
    source : str, pathlib.Path or pandas.DataFrame
        A table with the columns `driver_id`, `lat` and `lng`, and optionally `start` and `end`.
    timezone : str, optional
        The city's IANA time zone, to which timestamps with a UTC offset are converted.

    Returns
    -------
    pandas.DataFrame
        The columns `driver_id`, `lat`, `lng`, `start` and `end`. `start` and `end` are either both times of
        day (timedelta64) or both local timestamps (datetime64). NaT means that the shift has no such bound.

    Raises
    ------
    InputError
        If a required column is missing, another column contains times, or a row is invalid. For an invalid
        row, the message gives its line number.
    """
    table = Table(source)
    raw_rows = table.read_all_rows(optional_names=_FLEET_COLUMNS, headerless_names=(), required_names=())
    _check_columns(table, raw_rows)
    return _FleetParser(table, raw_rows, timezone).parse_fleet()


def _check_columns(table: Table, raw_rows: pd.DataFrame) -> None:
    missing_names = [name for name in _REQUIRED_COLUMNS if name not in raw_rows]
    if missing_names:
        raise InputError(
            f"{table.name} has no column {', '.join(missing_names)}. A fleet table needs driver_id, lat and lng, "
            f"and optionally start and end; got {', '.join(table.columns)}."
        )
    has_shift_columns = all(name in raw_rows for name in _SHIFT_COLUMNS)
    for name, column in raw_rows.items():
        if name not in _FLEET_COLUMNS and _contains_times(name, column, has_shift_columns):
            raise InputError(
                f"{table.name} has times in column '{name}', which would be ignored. Name the shift columns "
                "start and end, put any date in the same field as its time, and remove other time columns."
            )


def _contains_times(name: str, column: pd.Series, has_shift_columns: bool) -> bool:
    """Check the values of `column`, and also its `name`, because hours and Unix times look like any number."""
    text = as_text(column[~is_blank(column)])
    if text.empty:
        return False
    if column.dtype.kind in "Mm":
        return True
    if (
        not has_shift_columns
        and re.search(_SHIFT_NAME_PATTERN, name)
        and text.str.fullmatch(r"[\d.,h]+").all()
    ):
        return True
    return bool(text.str.contains(_TIME_OR_DATE_PATTERN).mean() > 0.5)


class _FleetParser:
    """Converts the `raw_rows` of a fleet `table` to typed columns, and rejects the first invalid row."""

    def __init__(self, table: Table, raw_rows: pd.DataFrame, timezone: str | None) -> None:
        self._table = table
        self._raw_rows = raw_rows
        self._timezone = timezone

    def parse_fleet(self) -> pd.DataFrame:
        """Return the table that `read_fleet` documents."""
        fleet = pd.DataFrame({"driver_id": to_ids(self._raw_rows["driver_id"])})
        self._reject_rows(fleet["driver_id"] == "", "driver_id", "is empty")
        fleet["lat"] = self._parse_coordinate("lat", MAX_LAT)
        fleet["lng"] = self._parse_coordinate("lng", MAX_LNG)
        self._add_shifts(fleet)

        is_repeated_shift = fleet.duplicated(["driver_id", "start", "end"])
        is_unbounded = fleet["start"].isna() & fleet["end"].isna()
        overlaps_other_shift = is_unbounded & fleet.duplicated("driver_id", keep=False)
        self._reject_rows(
            is_repeated_shift | overlaps_other_shift,
            "driver_id",
            "has two rows for the same hours. Give each driver a unique id, and each shift its own start and end",
        )
        return fleet.reset_index(drop=True)

    def _parse_coordinate(self, name: str, max_degrees: int) -> pd.Series:
        degrees = to_degrees(self._raw_rows[name])
        self._reject_rows(degrees.isna(), name, "is not a number")
        self._reject_rows(
            degrees.abs() > max_degrees,
            name,
            f"is outside [-{max_degrees}, {max_degrees}]. Check whether lat and lng are swapped",
        )
        return degrees

    def _add_shifts(self, fleet: pd.DataFrame) -> None:
        """Add `start` and `end` to `fleet`: as times of day if any value is one, and otherwise as timestamps."""
        columns = {name: self._raw_rows[name] for name in _SHIFT_COLUMNS if name in self._raw_rows}
        has_value = {name: ~is_blank(column) for name, column in columns.items()}
        times_of_day = {name: _parse_daily_times(column) for name, column in columns.items()}
        has_any_value = any(mask.any() for mask in has_value.values())
        has_time_of_day = any((~np.isnat(times)).any() for times in times_of_day.values())
        is_dated = has_any_value and not has_time_of_day

        date_order = None
        if is_dated:
            date_order = infer_date_order([pd.concat([as_text(column) for column in columns.values()])])
        for name in _SHIFT_COLUMNS:
            fleet[name] = np.full(len(fleet), "NaT", "M8[us]" if is_dated else "m8[us]")
        for name in columns:
            if is_dated:
                fleet[name] = self._parse_dated_times(name, has_value[name], date_order)
            else:
                fleet[name] = times_of_day[name]
            self._reject_rows(
                has_value[name] & fleet[name].isna(),
                name,
                "cannot be parsed. Write all shifts as times of day, such as 08:30, or all with dates",
            )
        if is_dated:
            self._reject_rows(fleet["end"] <= fleet["start"], "end", "is not after the start")

    def _parse_dated_times(self, name: str, has_value: np.ndarray, date_order: str | None) -> np.ndarray:
        timestamps = parse_timestamps(self._raw_rows[name], date_order)
        if timestamps.needs_timezone and self._timezone is None:
            self._reject_rows(has_value, name, "is in UTC, and the time zone is unknown. Write local times")
        return timestamps.to_local_time(self._timezone)

    def _reject_rows(self, is_invalid: np.ndarray | pd.Series, column_name: str, problem: str) -> None:
        """Raise InputError for the first row of `is_invalid`, quoting its value of `column_name`."""
        if is_invalid.any():
            row_index = self._raw_rows.index[np.argmax(is_invalid)]
            value = as_text(self._raw_rows[column_name])[row_index]
            raise InputError(
                f"{self._table.name}, {self._table.describe_row(row_index)}: {column_name} '{value}' {problem}."
            )


def _parse_daily_times(column: pd.Series) -> np.ndarray:
    """Parse `column` as times of day, including timedeltas and the text that pandas writes for them."""
    if column.dtype.kind == "m":
        return column.where(column.between(pd.Timedelta(0), pd.Timedelta(days=1))).to_numpy("m8[us]")
    text = as_text(column).str.removeprefix("0 days ").replace("1 days 00:00:00", "24:00")
    return parse_times_of_day(text)
