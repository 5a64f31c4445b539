"""Parsing of dates and times, and time zone conversion. The machine's time zone is never used."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import product
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from hexcommon.errors import InputError
from hexcommon.units import DAY_S, HOUR_S, MINUTE_S, SECOND_US
from simulator.readers.tables.numbers import to_numbers
from simulator.readers.tables.text import as_text, try_arrow_cast

SECOND = np.timedelta64(SECOND_US, "us")
# Matches text that has a time of day: a colon, or the digits of a Unix time.
HAS_TIME_OF_DAY_PATTERN = r":|\d{9}"

_TIMESTAMP_PATTERN = (
    r"(?i)^(?P<date>[^:]*?)(?:[ T,_]+(?P<time>\d{1,2}:[\d:.,]+ ?(?:[AP]\.?M\.?)?)"
    r" ?(?P<offset>Z|UTC|GMT|(?:UTC|GMT)?[+-]\d\d?:?(?:\d\d)?)?)?$"
)
_TIME_OF_DAY_PATTERN = (
    r"(?i)^(?P<hour>\d{1,2})(?::(?P<minute>[0-5]\d)(?::(?P<second>[0-5]\d(?:[.,]\d+)?))?)?"
    r" ?(?:(?P<meridiem>[AP])\.?M\.?)?$"
)
_YEAR_FIRST_PATTERN = r"(\d{4})(?:[-/.年] ?(\d{1,2})[-/.月] ?(\d{1,2})日?|(\d\d)(\d\d))"
_SHORT_YEAR_FIRST_PATTERN = r"(\d\d)[-/.](\d\d?)[-/.](\d\d?)"
_YEAR_LAST_PATTERN = (
    r"(?P<first>\d{1,2})(?P<separator>[-/.]) ?(?P<second>\d{1,2})[-/.] ?(?P<year>\d{4}|\d\d)\b"
)
# In a date such as 24-03-04, the year can be first or last.
_AMBIGUOUS_YEAR_PATTERN = r"\d\d?-\d\d?-\d\d\b"
_DAY_FIRST_ONLY_PATTERN = r"(1[3-9]|[23]\d)[-/.] ?(0?\d|1[0-2])[-/.]"
_MONTH_FIRST_ONLY_PATTERN = r"(0?\d|1[0-2])[-/.] ?(1[3-9]|[23]\d)[-/.]"
_MONTH_NAME_PATTERN = r"(?i)(?=.*(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec))\D*\d{1,4}\D+\d{1,4}\D*"

_MAX_MONTH = 12
_MAX_DAY = 31
_HALF_DAY_H = 12
_TWO_DIGIT_YEAR_BASE = 2000
_MIN_TIMESTAMP = np.datetime64("1900")
_MAX_TIMESTAMP = np.datetime64("2200")
# The range from 1990 to 2099 is narrow enough to distinguish seconds from milliseconds, and from counters.
_MIN_UNIX_TIME_S = 6.3e8
_MAX_UNIX_TIME_S = 4.1e9
_UNIX_TICKS_PER_SECOND = (1, 1e3, 1e6, 1e9)
_UNIX_SAMPLE_ROWS = 100
_DATE_ORDER_SAMPLE_ROWS = 1000
# The UTC offset is looked up once for each interval of this length.
_OFFSET_INTERVAL_S = 30 * MINUTE_S


@dataclass(frozen=True)
class ParsedTimestamps:
    """A column of timestamps, with the time zone information of its source.

    Attributes
    ----------
    wall_clock : numpy.ndarray
        The times as written, as datetime64[us] without any offset; NaT where invalid.
    utc : numpy.ndarray or None
        The times in UTC; NaT where a value has no offset, and None if no value has one.
    timezone : str or None
        The IANA time zone of the column's dtype, if it has one other than UTC.
    """

    wall_clock: np.ndarray
    utc: np.ndarray | None = None
    timezone: str | None = None

    @property
    def needs_timezone(self) -> bool:
        """Whether the times are written in UTC, so that the local time is unknown without a time zone."""
        if self.utc is None:
            return False
        count_with_offset = (~np.isnat(self.utc)).sum()
        count_in_utc = (self.utc == self.wall_clock).sum()
        return bool(count_in_utc == count_with_offset > 0)

    def to_local_time(self, timezone: str | None) -> np.ndarray:
        """Convert the times that have an offset to `timezone`. If it is None, return all times as written."""
        if self.utc is None or timezone is None:
            return self.wall_clock
        converted = pd.DatetimeIndex(self.utc, tz="UTC").tz_convert(timezone).tz_localize(None).to_numpy()
        return np.where(np.isnat(self.utc), self.wall_clock, converted)


def to_times(cells: pd.Series, date_order: str | None = None) -> pd.Series:
    """Convert a column to datetime64[us]. A time with a UTC offset keeps its wall-clock time as written.

    Parameters
    ----------
    cells : pandas.Series
        Timestamps, text, or Unix times in seconds, milliseconds, microseconds or nanoseconds.
    date_order : {"day-first", "month-first", "year-first"}, optional
        How to read a date such as 01/02/2024. By default it is inferred from the unambiguous dates.

    Returns
    -------
    pandas.Series
        Times without a time zone, with the index of `cells`; NaT where a value is empty or invalid.

    Raises
    ------
    InputError
        If the order of a date's parts is ambiguous, or contradicts that of the other dates.
    """
    timestamps = parse_timestamps(cells, date_order or infer_date_order([cells]))
    return pd.Series(timestamps.wall_clock, cells.index)


def parse_timestamps(column: pd.Series, date_order: str | None) -> ParsedTimestamps:
    """Parse a `column` of timestamps, text or Unix times, reading ambiguous dates in `date_order`."""
    if isinstance(column.dtype, pd.ArrowDtype) and column.dtype.kind == "M":
        column = pa.array(column).to_pandas()
    if isinstance(column.dtype, pd.DatetimeTZDtype):
        timezone = getattr(column.dtype.tz, "key", None)
        return ParsedTimestamps(
            wall_clock=column.dt.tz_localize(None).to_numpy("M8[us]"),
            utc=column.dt.tz_convert(None).to_numpy("M8[us]"),
            timezone=None if timezone in ("UTC", "Etc/UTC") else timezone,
        )
    if column.dtype.kind == "M":
        return ParsedTimestamps(column.to_numpy("M8[us]"))
    if _is_unix_time_column(column):
        return _parse_unix_times(to_numbers(column, "point").to_numpy())
    iso_times = try_arrow_cast(column, pa.timestamp("us"))
    if iso_times is not None:
        return ParsedTimestamps(iso_times)
    return _parse_formatted_timestamps(column, date_order)


def parse_times_of_day(column: pd.Series) -> np.ndarray:
    """Parse a `column` of times such as 8:30, 8 pm or 24:00 to timedelta64[us], with NaT where invalid."""
    codes, distinct_values = pd.factorize(as_text(column))
    parts = _extract_groups(pd.Series(distinct_values), _TIME_OF_DAY_PATTERN)
    hour = _parse_time_component(parts["hour"])
    minute = _parse_time_component(parts["minute"])
    second = _parse_time_component(parts["second"])
    meridiem = parts["meridiem"].str.upper()
    has_meridiem = meridiem != ""
    converted_hour = hour % _HALF_DAY_H + np.where(meridiem == "P", _HALF_DAY_H, 0)
    hour = hour.mask(has_meridiem, converted_hour.where(hour <= _HALF_DAY_H))
    time_s = hour * HOUR_S + minute.fillna(0) * MINUTE_S + second.fillna(0)
    # A number without minutes, AM or PM is not a time of day.
    time_s = time_s.where((time_s <= DAY_S) & (minute.notna() | has_meridiem))
    return (time_s.to_numpy() * SECOND_US).round().astype("m8[us]")[codes]


def infer_date_order(batches: Iterable[pd.Series]) -> str | None:
    """Return "day-first" or "month-first", from the first of `batches` with an unambiguous date, or None."""
    for column in batches:
        if column.dtype.kind != "O":
            return None
        sample = as_text(column[:_DATE_ORDER_SAMPLE_ROWS])
        if not sample.str.match(_YEAR_LAST_PATTERN).any() or sample.str.match(_AMBIGUOUS_YEAR_PATTERN).any():
            return None
        text = as_text(column)
        day_first_count = text.str.match(_DAY_FIRST_ONLY_PATTERN).sum()
        month_first_count = text.str.match(_MONTH_FIRST_ONLY_PATTERN).sum()
        if day_first_count or month_first_count:
            return "day-first" if day_first_count > month_first_count else "month-first"
    return None


def is_supported_time(times: np.ndarray) -> np.ndarray:
    """Return a mask of the `times` between the years 1900 and 2200. It is False for NaT."""
    return (times > _MIN_TIMESTAMP) & (times < _MAX_TIMESTAMP)


def compute_elapsed_s(start: ParsedTimestamps, end: ParsedTimestamps, timezone: str | None) -> np.ndarray:
    """Return the seconds from `start` to `end`, allowing for daylight-saving changes in `timezone`.

    A local time in a repeated hour has two interpretations; the shortest non-negative duration is returned.
    """
    local_start = start.to_local_time(timezone)
    local_end = end.to_local_time(timezone)
    wall_clock_s = (local_end - local_start) / SECOND
    if start.utc is not None and end.utc is not None:
        exact_s = (end.utc - start.utc) / SECOND
        return np.where(np.isnan(exact_s), wall_clock_s, exact_s)
    if timezone is None:
        return wall_clock_s
    start_offsets_s = _compute_utc_offsets_s(local_start, timezone)
    end_offsets_s = _compute_utc_offsets_s(local_end, timezone)
    shortest_s = np.full(len(wall_clock_s), np.inf)
    for start_offset_s, end_offset_s in product(start_offsets_s, end_offsets_s):
        candidate_s = wall_clock_s + start_offset_s - end_offset_s
        shortest_s = np.where((candidate_s >= 0) & (candidate_s < shortest_s), candidate_s, shortest_s)
    return np.where(np.isinf(shortest_s), wall_clock_s, shortest_s)


def _compute_utc_offsets_s(local_times: np.ndarray, timezone: str) -> list[np.ndarray]:
    """Return the UTC offsets of `local_times` for the first and the second occurrence of a repeated hour."""
    time_us = np.where(is_supported_time(local_times), local_times.view("i8"), 0)
    codes, intervals = pd.factorize(time_us // (_OFFSET_INTERVAL_S * SECOND_US))
    epoch = datetime(1970, 1, 1)
    interval_starts = [epoch + timedelta(seconds=_OFFSET_INTERVAL_S * int(index)) for index in intervals]
    zone_info = ZoneInfo(timezone)
    offsets_by_fold = []
    for fold in (0, 1):
        offsets = [zone_info.utcoffset(start.replace(fold=fold)) for start in interval_starts]
        offsets_by_fold.append((np.array(offsets, "m8[us]") / SECOND)[codes])
    return offsets_by_fold


def _is_unix_time_column(column: pd.Series) -> bool:
    if column.dtype.kind in "iuf":
        return True
    return as_text(column[:_UNIX_SAMPLE_ROWS]).str.fullmatch(r"\d{9,}(\.\d*)?").mean() > 0.5


def _parse_unix_times(ticks: np.ndarray) -> ParsedTimestamps:
    """Parse the Unix times `ticks`, inferring the unit of each from its magnitude."""
    utc = np.full(len(ticks), "NaT", "M8[us]")
    for ticks_per_second in _UNIX_TICKS_PER_SECOND:
        min_ticks = _MIN_UNIX_TIME_S * ticks_per_second
        max_ticks = _MAX_UNIX_TIME_S * ticks_per_second
        is_in_range = (ticks >= min_ticks) & (ticks < max_ticks)
        utc[is_in_range] = (ticks[is_in_range] * (SECOND_US / ticks_per_second)).round().astype("M8[us]")
    return ParsedTimestamps(wall_clock=utc, utc=utc)


def _extract_groups(text: pd.Series, pattern: str) -> pd.DataFrame:
    """Return a column for each named group of `pattern`, with '' where it does not match `text`."""
    groups = pa.table({"": pc.extract_regex(pa.array(text, pa.large_string()), pattern)}).flatten()
    group_names = [name.removeprefix(".") for name in groups.column_names]
    return groups.rename_columns(group_names).to_pandas().fillna("")


def _parse_time_component(text: pd.Series) -> pd.Series:
    return to_numbers(text.str.replace(",", ".").replace("", None), "point")


def _parse_formatted_timestamps(column: pd.Series, date_order: str | None) -> ParsedTimestamps:
    # A column has few distinct dates, times of day and offsets, so each is parsed once.
    codes, distinct_values = pd.factorize(as_text(column))
    parts = _extract_groups(pd.Series(distinct_values), _TIMESTAMP_PATTERN)
    date_codes, date_texts = pd.factorize(parts["date"])
    dates = np.array([_parse_date(text, date_order, column.name) for text in date_texts], "M8[us]")
    wall_clock = dates[date_codes] + parse_times_of_day(parts["time"].replace("", "0:00"))
    offset_codes, offset_texts = pd.factorize(parts["offset"])
    offsets = np.array([_parse_utc_offset(text) for text in offset_texts], "m8[us]")
    utc = wall_clock - offsets[offset_codes]
    return ParsedTimestamps(wall_clock[codes], None if np.isnat(utc).all() else utc[codes])


def _parse_date(text: str, date_order: str | None, column_name: object) -> datetime | None:
    """Return midnight of the date in `text`, or None if it is not a valid date."""
    match = re.fullmatch(_YEAR_FIRST_PATTERN, text)
    if match:
        year, month, day = (int(group) for group in match.groups() if group)
        return _make_date(year, month, day)
    match = re.fullmatch(_SHORT_YEAR_FIRST_PATTERN, text)
    if match and date_order == "year-first":
        short_year, month, day = map(int, match.groups())
        return _make_date(_TWO_DIGIT_YEAR_BASE + short_year, month, day)
    match = re.fullmatch(_YEAR_LAST_PATTERN, text)
    if match:
        return _parse_year_last_date(match, date_order, column_name)
    if re.fullmatch(_MONTH_NAME_PATTERN, text):
        timestamp = pd.to_datetime(text, errors="coerce")
        return None if pd.isna(timestamp) else timestamp.to_pydatetime()
    return None


def _parse_year_last_date(
    match: re.Match[str], date_order: str | None, column_name: object
) -> datetime | None:
    """Return the date of a `match` of _YEAR_LAST_PATTERN. Raise InputError if its order is uncertain."""
    error_prefix = f"The date '{match.string}' in column '{column_name}'"
    if date_order == "year-first" or (date_order is None and re.match(_AMBIGUOUS_YEAR_PATTERN, match.string)):
        raise InputError(
            f"{error_prefix} has an ambiguous order of day, month and year. Write dates as YYYY-MM-DD, "
            "or pass --date-order day-first, month-first or year-first."
        )
    first = int(match["first"])
    second = int(match["second"])
    # Dates that are separated by dots are never written with the month first.
    if not date_order and (match["separator"] == "." or first == second or first > _MAX_MONTH):
        date_order = "day-first"
    if not date_order and second <= _MAX_MONTH:
        raise InputError(
            f"{error_prefix} may be day-first or month-first. Write dates as YYYY-MM-DD; for orders, "
            "pass --date-order day-first or --date-order month-first."
        )
    day = first if date_order == "day-first" else second
    month = second if date_order == "day-first" else first
    if day <= _MAX_MONTH < month <= _MAX_DAY:
        raise InputError(
            f"{error_prefix} is not {date_order}, the order used for the other dates. "
            "Write all dates in one format, preferably YYYY-MM-DD."
        )
    year = int(match["year"])
    if year < 100:
        year += _TWO_DIGIT_YEAR_BASE
    return _make_date(year, month, day)


def _make_date(year: int, month: int, day: int) -> datetime | None:
    try:
        return datetime(year, month, day)
    except ValueError:
        return None


def _parse_utc_offset(text: str) -> timedelta | None:
    """Return the offset in `text`, which is zero for Z, UTC or GMT, and None for an empty string."""
    if not text:
        return None
    match = re.search(r"(?P<sign>[+-])(?P<hours>\d\d??):?(?P<minutes>\d\d)?$", text)
    if not match:
        return timedelta(0)
    offset = timedelta(hours=int(match["hours"]), minutes=int(match["minutes"] or 0))
    return -offset if match["sign"] == "-" else offset
