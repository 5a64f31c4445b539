"""Parsing of one order table into typed rows with canonical column names.

Only unparsable rows are dropped here. `simulator.readers.orders.cleaning` checks whether trips are plausible.
"""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from hexcommon.errors import InputError
from hexcommon.units import HOUR_S
from simulator.geo.datum import gcj02_to_wgs84
from simulator.readers.columns import (
    CANCEL_COLUMNS,
    COORDINATE_COLUMNS,
    DESTINATION_COLUMNS,
    ID_COLUMNS,
    METRES_PER_UNIT,
    ORIGIN_COLUMNS,
    SECONDS_PER_UNIT,
    ZONE_COLUMNS,
)
from simulator.readers.kdd import find_cancellation_file, read_cancellation_curves
from simulator.readers.layouts.options import ImportOptions, find_timezone
from simulator.readers.layouts.schema_detection import (
    detect_layout,
    format_column_flags,
    suggest_unmapped_columns,
)
from simulator.readers.layouts.statuses import UNSERVED_STATUSES, parse_statuses
from simulator.readers.stored.order_file import read_stored_summary
from simulator.readers.tables.numbers import to_degrees, to_numbers
from simulator.readers.tables.table import EXCESS_FIELDS, Table
from simulator.readers.tables.text import as_text, is_blank, to_ids
from simulator.readers.tables.times import (
    HAS_TIME_OF_DAY_PATTERN,
    SECOND,
    ParsedTimestamps,
    compute_elapsed_s,
    infer_date_order,
    is_supported_time,
    parse_times_of_day,
    parse_timestamps,
)
lazy from simulator.readers.zones import Zones

_TRACK_POINT_PATTERN = r"\[\s*([^\[\],\s]+)\s*,\s*([^\[\],\s]+)\s*\]"  # [lng, lat]
# Only this many characters at each end of a track are searched, because it may have thousands of points.
_TRACK_END_LENGTH = 100
_TIME_FORMAT_SAMPLE_ROWS = 1000
# Columns with these suffixes are not used to infer the decimal separator.
_NON_NUMERIC_SUFFIXES = ("_id", "_time", "track", "status")


class DroppedRowExample(NamedTuple):
    """A dropped row's index for `Table.describe_row`, and the value that caused it to be dropped."""

    row_index: int
    value: str


class OrderTableParser:
    """Parses one table of orders in batches, and records statistics about its rows and times.

    Attributes
    ----------
    table : Table
        The source.
    layout : TableLayout
        The detected preset and column mapping.
    stored_summary : Summary or None
        The summary in the footer, if the source is the unmodified output of an earlier import.
    timezone : str or None
        The time zone from the options, the preset, the stored summary or a column's dtype, in that precedence.
    notes : list of str
        Messages for the import summary.
    row_count : int
        The number of non-empty rows read so far.
    dropped_counts : collections.Counter
        The number of unparsable rows, by reason.
    dropped_examples : dict of str to DroppedRowExample
        The first dropped row for each reason.
    has_utc_offsets : bool
        Whether any time column has UTC offsets or Unix times, which were not ignored by `--clock local`.
    clock_shifts_h : set of float
        The non-zero minima and maxima, per batch, of the local request time minus the written one.
    has_dates_only : bool
        Whether no sampled request time has a time of day.
    has_am_pm : bool
        Whether any sampled request time has AM or PM.
    """

    def __init__(self, table: Table, options: ImportOptions, zones: Zones | None) -> None:
        self.table = table
        self._options = options
        self.layout = detect_layout(table, options)
        self.stored_summary = read_stored_summary(table)
        preset = self.layout.preset
        stored_timezone = self.stored_summary.timezone if self.stored_summary else None
        timezone_name = options.timezone or preset.timezone or stored_timezone
        self.timezone = find_timezone(timezone_name) if timezone_name else None

        self.row_count = 0
        self.dropped_counts: Counter[str] = Counter()
        self.dropped_examples: dict[str, DroppedRowExample] = {}
        self.has_utc_offsets = False
        self.clock_shifts_h: set[float] = set()
        self.has_dates_only = True
        self.has_am_pm = False

        uses_zones = all(name in self.layout.column_indices for name in ZONE_COLUMNS)
        if uses_zones and zones is None:
            raise InputError(
                f"{table.name} gives locations as zone ids. Add --zones FILE: a shapefile (for NYC, the TLC's "
                "taxi_zones.zip), GeoJSON, or a table of zone_id, lat and lng."
            )
        self._zones = zones if uses_zones else None
        self._is_gcj02 = (options.datum or preset.datum) == "gcj02"
        self._cancellation_curves = self._load_cancellation_curves()
        self.notes = self._build_notes()
        self._date_order = options.date_order or self._infer_date_order() or preset.date_order

        # These describe the current batch: its source columns by canonical name, and the rows not yet dropped.
        self._columns: dict[str, pd.Series] = {}
        self._is_valid = np.ones(0, bool)

    def _load_cancellation_curves(self) -> pd.DataFrame | None:
        """Read the cancellation file that accompanies a KDD Cup order file, if there is one."""
        if not (
            self.table.path and self.layout.preset.headerless and "order_id" in self.layout.column_indices
        ):
            return None
        path = find_cancellation_file(self.table.path)
        return read_cancellation_curves(path) if path else None

    def _build_notes(self) -> list[str]:
        notes = list(self.layout.preset.notes)
        if self.stored_summary:
            notes += self.stored_summary.notes
        mapping = suggest_unmapped_columns(self.table, self.layout, self._options)
        if mapping:
            notes.append(
                f"To use the file's own values in place of a model, try {format_column_flags(mapping)}."
            )
        if self._is_gcj02:
            notes.append("Coordinates were converted from GCJ-02 to WGS-84.")
        if self._cancellation_curves is not None:
            notes.append("Each order's cancellation curve was joined from the _cancel_prob file.")
        return notes

    def _infer_date_order(self) -> str | None:
        index = self.layout.column_indices["request_time"][0]
        parquet = self.table.parquet
        if parquet and str(parquet.schema_arrow.types[index]).startswith("timestamp"):
            return None
        return infer_date_order(batch[index] for batch in self.table.iter_batches([index]))

    def iter_batches(self) -> Iterator[pd.DataFrame]:
        """Yield the parsable rows. A blank duration or fare is NaN, as are the coordinates of rows with zones."""
        column_indices = self.layout.column_indices
        for batch in self.table.iter_batches(
            index for indices in column_indices.values() for index in indices
        ):
            self.row_count += len(batch)
            self._is_valid = np.ones(len(batch), bool)
            self._columns = {
                name: self._join_columns(batch, indices) for name, indices in column_indices.items()
            }
            if EXCESS_FIELDS in batch:
                self._drop_rows(batch[EXCESS_FIELDS].to_numpy(), EXCESS_FIELDS, "request_time")
            try:
                rows = pd.DataFrame(self._parse_batch(), copy=False)
            except InputError as error:
                raise InputError(f"{self.table.name}: {error}") from None
            if self._is_valid.any():
                yield rows if self._is_valid.all() else rows[self._is_valid].reset_index(drop=True)
        # The importer retains every parser until the end of the import, so release the bulk data.
        self._columns = {}
        self._cancellation_curves = None

    def _join_columns(self, batch: pd.DataFrame, indices: list[int]) -> pd.Series:
        """Join the columns of `batch` at `indices` with spaces, under the source name of the first."""
        column = batch[indices[0]]
        for index in indices[1:]:
            column = as_text(column) + " " + as_text(batch[index])
        return column.rename(self.table.columns[indices[0]])

    def _drop_rows(self, is_invalid: np.ndarray, reason: str, example_column: str) -> None:
        """Drop the rows of `is_invalid`. Those that were not dropped before are counted under `reason`."""
        is_dropped = is_invalid & self._is_valid
        if is_dropped.any():
            self.dropped_counts[reason] += int(is_dropped.sum())
            first_row = self._columns[example_column].iloc[[is_dropped.argmax()]]
            example = DroppedRowExample(first_row.index[0], as_text(first_row).iloc[0])
            self.dropped_examples.setdefault(reason, example)
            self._is_valid &= ~is_dropped

    def _drop_unparsed_rows(self, name: str, is_unparsed: np.ndarray, allow_blank: bool = False) -> None:
        """Drop the rows of `is_unparsed` as having an unreadable value, or a missing one, in the column `name`."""
        if not is_unparsed.any():
            return
        is_missing = is_unparsed.copy()
        is_missing[is_unparsed] = is_blank(self._columns[name][is_unparsed])
        self._drop_rows(is_unparsed & ~is_missing, f"unreadable {name}", name)
        if not allow_blank:
            self._drop_rows(is_missing, f"missing {name}", name)

    def _parse_batch(self) -> dict[str, object]:
        """Return the typed columns of the current batch. A row is counted under the first check that it fails."""
        request_timestamps = self._parse_timestamps("request_time")
        request_time = request_timestamps.to_local_time(self.timezone)
        self._drop_unparsed_rows("request_time", ~is_supported_time(request_time))
        self._record_time_format(request_timestamps, request_time)
        start_name = next((name for name in ("pickup_time", "arrival_time") if name in self._columns), None)
        ride_start = self._parse_timestamps(start_name) if start_name else request_timestamps

        parsed: dict[str, object] = {"request_time": request_time, **self._parse_locations()}
        duration_s = self._parse_duration_s(ride_start)
        fare = self._parse_quantity({"fare": 1.0})
        if any(name in self._columns for name in METRES_PER_UNIT):
            parsed["distance_m"] = self._parse_quantity(METRES_PER_UNIT, drop_unparsed=False)
        for name in ID_COLUMNS:
            if name in self._columns:
                parsed[name] = to_ids(self._columns[name]).array
        for name in ("pickup_time", "match_time", "arrival_time"):
            if name in self._columns:
                timestamps = ride_start if name == start_name else self._parse_timestamps(name)
                parsed[name] = timestamps.to_local_time(self.timezone)
        parsed |= self._parse_outcomes(duration_s, fare)
        if "party_size" in self._columns:
            parsed["party_size"] = self._parse_party_sizes()
        return parsed | self._parse_cancellation_curves()

    def _parse_timestamps(self, name: str) -> ParsedTimestamps:
        column = self._columns[name]
        timestamps = parse_timestamps(column, self._date_order)
        self.timezone = self.timezone or timestamps.timezone
        if self._options.clock == "local":
            return ParsedTimestamps(timestamps.wall_clock)
        if self.timezone is None and timestamps.needs_timezone:
            raise InputError(
                f"Column '{column.name}' is in UTC or Unix time, so the local time is unknown. Pass the city's "
                "time zone, such as --timezone Europe/Lisbon, or --clock local if the times are local."
            )
        self.has_utc_offsets |= timestamps.utc is not None
        return timestamps

    def _record_time_format(self, timestamps: ParsedTimestamps, local_time: np.ndarray) -> None:
        """Update `has_dates_only`, `has_am_pm` and `clock_shifts_h` from the request times of the current batch."""
        column = self._columns["request_time"]
        sample = as_text(column[:_TIME_FORMAT_SAMPLE_ROWS])
        if column.dtype.kind in "Miuf" or sample.str.contains(HAS_TIME_OF_DAY_PATTERN).any():
            self.has_dates_only = False
        if sample.str.contains(r"(?i)\d ?[ap]\.?m").any():
            self.has_am_pm = True
        if timestamps.utc is not None and self._is_valid.any():
            shift_h = (local_time - timestamps.wall_clock)[self._is_valid] / SECOND / HOUR_S
            self.clock_shifts_h |= {float(shift_h.min()), float(shift_h.max())} - {0.0}

    def _parse_numbers(self, name: str) -> np.ndarray:
        numeric_columns = [
            column
            for other_name, column in self._columns.items()
            if not other_name.endswith(_NON_NUMERIC_SUFFIXES)
        ]
        is_money = name == "fare"
        return to_numbers(self._columns[name], self._options.decimal, numeric_columns, is_money).to_numpy()

    def _parse_quantity(self, unit_by_column: dict[str, float], drop_unparsed: bool = True) -> np.ndarray:
        """Return the first available column of `unit_by_column` times its unit, or NaN if none is available."""
        name = next((name for name in unit_by_column if name in self._columns), None)
        if name is None:
            return np.full(len(self._is_valid), np.nan)
        column = self._columns[name]
        if column.dtype.kind == "m":
            return column.to_numpy("m8[us]") / SECOND
        values = self._parse_numbers(name) * unit_by_column[name]
        is_unparsed = np.isnan(values)
        if name in SECONDS_PER_UNIT and is_unparsed.any():
            text = as_text(column[is_unparsed]).str.removeprefix("0 days ")
            # Only H:MM:SS is accepted, because 12:30 could start with minutes or with hours.
            values[is_unparsed] = parse_times_of_day(text.where(text.str.count(":") == 2)) / SECOND
        if drop_unparsed:
            self._drop_unparsed_rows(name, np.isnan(values), allow_blank=True)
        return values

    def _parse_duration_s(self, ride_start: ParsedTimestamps) -> np.ndarray:
        """Return the stated duration, or else the time from `ride_start` to the dropoff, or else the track's."""
        duration_s = self._parse_quantity(SECONDS_PER_UNIT)
        is_missing = np.isnan(duration_s)
        if "dropoff_time" in self._columns and is_missing.any():
            dropoff = self._parse_timestamps("dropoff_time")
            self._drop_unparsed_rows(
                "dropoff_time", is_missing & np.isnat(dropoff.wall_clock), allow_blank=True
            )
            return np.where(is_missing, compute_elapsed_s(ride_start, dropoff, self.timezone), duration_s)
        if "track" in self._columns:
            # A track has one opening bracket for the list, and one for each point.
            point_count = as_text(self._columns["track"]).str.count(r"\[").to_numpy() - 1
            return np.where(is_missing, (point_count - 1) * self.layout.preset.track_step_s, duration_s)
        return duration_s

    def _parse_outcomes(self, duration_s: np.ndarray, fare: np.ndarray) -> dict[str, object]:
        """Return any `status`, with `duration_s` and `fare` set to NaN where they do not describe a ride.

        For an unserved order, the source has the time until cancellation and a cancellation fee, so both values
        are imputed later. A positive duration column with a positive fare is kept, as the platform's estimate.
        """
        if "status" in self._columns:
            status = parse_statuses(self._columns["status"])
            has_estimate = (self._parse_quantity(SECONDS_PER_UNIT, drop_unparsed=False) > 0) & (fare > 0)
            needs_imputation = status.isin(UNSERVED_STATUSES).to_numpy() & ~has_estimate
            return {
                "status": status.array,
                "duration_s": np.where(needs_imputation, np.nan, duration_s),
                "fare": np.where(needs_imputation, np.nan, fare),
            }
        if "driver_id" in self._columns:
            # In a platform's log, a request without a duration and with a fare of 0 was unserved.
            fare = np.where(np.isnan(duration_s) & (fare == 0), np.nan, fare)
        return {"duration_s": duration_s, "fare": fare}

    def _parse_party_sizes(self) -> np.ndarray:
        sizes = self._parse_quantity({"party_size": 1.0})
        self._drop_rows((sizes < 0) | (sizes % 1 > 0), "impossible party_size", "party_size")
        # Taximeters record 0 if the driver entered nothing, so 0 is a missing value.
        return np.where(sizes > 0, sizes, np.nan)

    def _parse_cancellation_curves(self) -> dict[str, np.ndarray]:
        """Return the cancellation probabilities from the cancellation file, or else from the table's columns."""
        curves = {name: self._parse_numbers(name) for name in CANCEL_COLUMNS if name in self._columns}
        if self._cancellation_curves is not None:
            joined = self._cancellation_curves.reindex(as_text(self._columns["order_id"]))
            curves = {name: joined[name].to_numpy() for name in CANCEL_COLUMNS}
        for name, probabilities in curves.items():
            invalid_values = probabilities[(probabilities < 0) | (probabilities > 1)]
            if len(invalid_values):
                raise InputError(
                    f"{name} must be a probability from 0 to 1, not a percentage or a count; "
                    f"got {invalid_values[0]:g}."
                )
        return curves

    def _parse_locations(self) -> dict[str, np.ndarray]:
        """Return the WGS-84 coordinate columns; or zone indices, with NaN coordinates that are sampled later."""
        if self._zones:
            return self._parse_zones(self._zones)
        coordinates = self._parse_track_ends() if "track" in self._columns else self._parse_coordinates()
        for lat_name, lng_name in (ORIGIN_COLUMNS, DESTINATION_COLUMNS):
            lat = coordinates[lat_name]
            lng = coordinates[lng_name]
            if self._options.lat_lng == "swapped":
                lat, lng = lng, lat
            if self._is_gcj02:
                lat, lng = gcj02_to_wgs84(lat, lng)
            coordinates[lat_name] = lat
            coordinates[lng_name] = lng
        return coordinates

    def _parse_zones(self, zones: Zones) -> dict[str, np.ndarray]:
        locations = {}
        for name in ZONE_COLUMNS:
            locations[name] = zones.get_zone_indices(self._columns[name]).astype(float)
            self._drop_rows(locations[name] < 0, "zone without a shape", name)
        return locations | {name: np.full(len(self._is_valid), np.nan) for name in COORDINATE_COLUMNS}

    def _parse_track_ends(self) -> dict[str, np.ndarray]:
        track = as_text(self._columns["track"])
        origin = _extract_point(track.str.slice(0, _TRACK_END_LENGTH), rf"^\[\s*{_TRACK_POINT_PATTERN}.*$")
        destination = _extract_point(track.str.slice(-_TRACK_END_LENGTH), rf"^.*{_TRACK_POINT_PATTERN}\s*\]$")
        coordinates = [*origin, *destination]
        self._drop_rows(np.isnan(coordinates).any(axis=0), "empty or unreadable track", "track")
        return dict(zip(COORDINATE_COLUMNS, coordinates, strict=True))

    def _parse_coordinates(self) -> dict[str, np.ndarray]:
        coordinates = {name: to_degrees(self._columns[name]).to_numpy() for name in COORDINATE_COLUMNS}
        is_unserved = np.zeros(len(self._is_valid), bool)
        if "status" in self._columns:
            is_unserved = parse_statuses(self._columns["status"]).isin(UNSERVED_STATUSES).to_numpy()
        for name, degrees in coordinates.items():
            is_unparsed = np.isnan(degrees)
            if name in DESTINATION_COLUMNS:
                # An unserved request may lack a destination, which is imputed later.
                is_unparsed &= ~is_unserved
            self._drop_unparsed_rows(name, is_unparsed)
        return coordinates


def _extract_point(text: pd.Series, pattern: str) -> tuple[np.ndarray, np.ndarray]:
    """Return the latitude and longitude in `text`. The two groups of `pattern` capture longitude and latitude."""
    lng = to_degrees(text.str.replace(pattern, r"\1", regex=True)).to_numpy()
    lat = to_degrees(text.str.replace(pattern, r"\2", regex=True)).to_numpy()
    return lat, lng
