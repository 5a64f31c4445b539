"""The two-pass import. The first pass parses and samples all rows; the second cleans them in time order."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from hexcommon.errors import InputError
from hexcommon.units import MINUTE_S
from simulator.geo.sphere import wrap_longitude
from simulator.readers.columns import OPTIONAL_COLUMNS, ORDER_COLUMNS, SECONDS_PER_UNIT
from simulator.readers.layouts.options import ImportOptions
from simulator.readers.layouts.parsing import OrderTableParser
from simulator.readers.orders.cleaning import OutlierThresholds, find_invalid_rows, select_valid_days
from simulator.readers.orders.coordinate_order import check_coordinate_order, is_near_city
from simulator.readers.orders.deduplication import (
    BLANK_ID_HASH,
    OrderIdRegistry,
    add_hash_columns,
    find_cross_table_duplicates,
    hash_occurrences,
)
from simulator.readers.orders.external_sort import ExternalSorter, get_request_time_us, sort_by_request_time
from simulator.readers.orders.imputation import (
    describe_imputation,
    fit_imputation_models,
    impute_destinations,
    impute_values,
    jitter_rounded_times,
    sample_zone_locations,
)
from simulator.readers.orders.table_checks import DUPLICATE_REASON, check_dropped_fraction, check_times_of_day
from simulator.readers.orders.timestamp_checks import (
    DAY_US,
    HOUR_US,
    MIN_ROUNDING_STEP_S,
    TimestampProfile,
    check_quiet_hours,
    count_integers,
)
from simulator.readers.stored.summary import BoundingBox, Summary
from simulator.readers.tables.limits import check_row_count
from simulator.readers.tables.table import Table
from simulator.readers.tables.temporary_directory import LazyTemporaryDirectory
from simulator.readers.zones import Zones

_SAMPLE_ROWS = 5000
# This is the rounding step of a preset with `rounded_times`.
_PRESET_ROUNDING_STEP_S = 15 * MINUTE_S
# With a coarser rounding step, the difference between two rounded times is not used as a duration.
_MAX_STEP_FOR_DURATIONS_S = 15 * MINUTE_S
# Jitter cannot change the order of two rows whose times differ by more than this.
_MAX_JITTER_OVERLAP_US = 2 * HOUR_US
_BOUNDING_BOX_DECIMALS = 5


@dataclass
class _ImportedTable:
    """The state of one source table after the first pass."""

    parser: OrderTableParser
    rounding_step_s: int  # 0 if the times are exact.
    dropped_counts: Counter[str]  # Rows dropped in both passes, by reason.

    @property
    def is_rounded_to_nearest(self) -> bool:
        """Whether the times are rounded to the nearest step instead of down."""
        return self.parser.layout.preset.rounded_times == "nearest"


class OrderImporter:
    """Imports a set of order tables.

    Call `add_table` for each table, and then `finish_first_pass`. Then consume `iter_chunks`, and finally
    call `build_summary`. Rows that do not fit in memory are spilled to `temporary_directory`.
    """

    def __init__(self, options: ImportOptions, temporary_directory: LazyTemporaryDirectory) -> None:
        self._options = options
        self._zones: Zones | None = None
        if options.zones:
            self._zones = Zones(options.zones, options.zone_id, options.lat_lng == "swapped")

        # These are accumulated in the first pass. Days and hours are counted from 1970.
        self._tables: list[_ImportedTable] = []
        self._sorter = ExternalSorter(temporary_directory)
        self._id_registry = OrderIdRegistry()
        self._sample = pd.DataFrame()
        self._dtypes: dict[str, object] = {}
        self._valid_days: set[int] = set()
        self._shifted_row_count_by_hour: Counter[int] = Counter()

        # These are accumulated in the second pass. The lists have the minimum and maximum of each chunk's origins.
        self._imputed_counts: Counter[str] = Counter()
        self._order_count_by_day: Counter[int] = Counter()
        self._lat_extremes: list[float] = []
        self._lng_offset_extremes: list[float] = []

    @property
    def has_spilled(self) -> bool:
        """Whether the rows did not fit in memory, so that `iter_chunks` may yield several chunks."""
        return self._sorter.has_spilled

    @property
    def _parsers(self) -> list[OrderTableParser]:
        return [table.parser for table in self._tables]

    @property
    def _has_rounded_times(self) -> bool:
        return any(table.rounding_step_s for table in self._tables)

    def add_table(self, table: Table) -> None:
        """Run the first pass over `table`: parse its rows, sample them, and pass them to the sorter."""
        parser = OrderTableParser(table, self._options, self._zones)
        earlier_row_count = sum(earlier.row_count for earlier in self._parsers)
        check_row_count(earlier_row_count + table.estimated_row_count, "The import")
        profile = TimestampProfile()
        for rows in parser.iter_batches():
            profile.add_times(get_request_time_us(rows))
            rows = add_hash_columns(rows).assign(table_index=np.int32(len(self._tables)))
            self._id_registry.add_batch(rows)
            self._dtypes |= rows.dtypes.to_dict()
            self._sample = _sample_by_hash(
                pd.concat([self._sample, _sample_by_hash(rows)], ignore_index=True)
            )
            self._sorter.add_batch(rows)
        table.close()
        check_dropped_fraction(parser, parser.dropped_counts)
        check_times_of_day(parser, profile, self._options)

        if parser.clock_shifts_h:
            self._shifted_row_count_by_hour += profile.row_count_by_hour
        self._record_valid_days(parser, profile)
        published_step_s = _PRESET_ROUNDING_STEP_S if parser.layout.preset.rounded_times else 0
        rounding_step_s = 0 if parser.layout.is_native else profile.infer_rounding_step_s(published_step_s)
        self._tables.append(_ImportedTable(parser, rounding_step_s, parser.dropped_counts.copy()))

    def _record_valid_days(self, parser: OrderTableParser, profile: TimestampProfile) -> None:
        row_count_by_day = pd.Series(profile.row_count_by_day, dtype="int64").sort_index()
        days = (
            row_count_by_day.index.to_numpy()
            if parser.stored_summary
            else select_valid_days(row_count_by_day)
        )
        self._valid_days.update(days)
        if profile.is_night_service:
            # The service may end just after midnight, which leaves only a few orders on the following date.
            self._valid_days.update(days + 1)

    def finish_first_pass(self) -> None:
        """Determine the ids, rounding steps, imputation models, thresholds and time zone of all tables together."""
        if self._sample.empty:
            raise InputError(f"{self._parsers[0].table.name} has no rows.")
        self._id_registry.find_duplicate_ids()
        self._dtypes |= {name: "str" for name in self._id_registry.text_id_columns if name in self._dtypes}
        self._unify_rounding_steps()

        sample = self._sample[~find_cross_table_duplicates(self._sample)]
        sample = self._impute_locations(self._discard_rounded_durations(sample))
        self._models = fit_imputation_models(self._options, sample)
        sample, _ = impute_values(sample, self._models)
        self._thresholds = OutlierThresholds(sample)

        if self._options.lat_lng is None and not all(parser.stored_summary for parser in self._parsers):
            presets = [parser.layout.preset for parser in self._parsers]
            check_coordinate_order(self._thresholds, [preset.centre for preset in presets if preset.centre])
        self._timezone = self._resolve_timezone()
        self._clock_shifts_h = sorted(
            {shift_h for parser in self._parsers for shift_h in parser.clock_shifts_h}
        )
        if self._clock_shifts_h and self._options.clock is None:
            check_quiet_hours(self._shifted_row_count_by_hour, min(self._clock_shifts_h), self._timezone)

    def _unify_rounding_steps(self) -> None:
        """Give the rounded tables of each preset a common step, since a small table may suggest too coarse a one."""
        step_s_by_preset: dict[str, int] = {}
        for table in self._tables:
            name = table.parser.layout.preset.name
            step_s_by_preset[name] = math.gcd(step_s_by_preset.get(name, 0), table.rounding_step_s)
        for table in self._tables:
            if table.rounding_step_s:
                table.rounding_step_s = max(
                    step_s_by_preset[table.parser.layout.preset.name], MIN_ROUNDING_STEP_S
                )

    def _resolve_timezone(self) -> str | None:
        timezones = {
            parser.timezone
            for parser in self._parsers
            if self._is_timezone_applicable(parser) and parser.timezone
        }
        if len(timezones) > 1:
            raise InputError(
                f"The files are in the time zones {' and '.join(sorted(timezones))}. Import one city at a time."
            )
        return timezones.pop() if timezones else None

    def _is_timezone_applicable(self, parser: OrderTableParser) -> bool:
        """Return False if the table of `parser` has a preset's columns, but is not from that preset's city."""
        preset = parser.layout.preset
        if (
            self._options.timezone
            or preset.centre is None
            or is_near_city(*self._thresholds.centre, [preset.centre])
        ):
            return True
        if parser.has_utc_offsets and self._thresholds.has_endpoints:
            raise InputError(
                f"{parser.table.name} has the layout of {preset.name}, but its orders are in another city, "
                f"around {self._thresholds.centre}. Pass that city's --timezone."
            )
        return False

    def iter_chunks(self) -> Iterator[pd.DataFrame]:
        """Run the second pass, yielding the cleaned orders sorted by request time and id."""
        if not (self.has_spilled and self._has_rounded_times):
            yield from self._iter_cleaned_chunks()
            return
        # Jittered times can cross a chunk boundary, so the end of each chunk is merged into the next.
        carried_rows = None
        for rows in self._iter_cleaned_chunks():
            if carried_rows is not None:
                rows = sort_by_request_time(pd.concat([carried_rows, rows]), "order_id")
            time_us = get_request_time_us(rows)
            is_carried = time_us > time_us[-1] - _MAX_JITTER_OVERLAP_US
            carried_rows = rows[is_carried]
            if not is_carried.all():
                yield rows[~is_carried]
        if carried_rows is not None:
            yield carried_rows

    def _iter_cleaned_chunks(self) -> Iterator[pd.DataFrame]:
        for parts in self._sorter.iter_chunks():
            rows = self._clean_chunk(self._concatenate_parts(parts))
            if len(rows):
                self._order_count_by_day.update(count_integers(get_request_time_us(rows) // DAY_US))
                self._record_extent(rows)
                yield rows

    def _concatenate_parts(self, parts: list[pd.DataFrame]) -> pd.DataFrame:
        """Concatenate `parts` with the columns and dtypes of all tables, and clear the list to release memory."""
        for rows in parts:
            for name, dtype in self._dtypes.items():
                if name not in rows:
                    fill_value = BLANK_ID_HASH if name in ("id_hash", "trip_hash") else None
                    rows[name] = pd.Series(fill_value, rows.index, dtype)
                elif rows[name].dtype != dtype:
                    rows[name] = rows[name].astype(dtype)
        chunk = pd.concat(parts, ignore_index=True)
        parts.clear()
        return chunk

    def _clean_chunk(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Impute the missing values of `rows`, drop the duplicate and invalid rows, and assign order ids."""
        if self._id_registry.has_duplicate_ids:
            # Sorting by hash makes the duplicate that is kept independent of the order of the input.
            rows = sort_by_request_time(rows, "row_hash")
        masks_by_reason = {DUPLICATE_REASON: self._find_duplicates(rows)}
        if self._id_registry.has_blank_ids and (self._zones or self._has_rounded_times):
            # Distinct trips without ids can be identical in every column, but each needs its own random draws.
            rows["row_hash"] = hash_occurrences(rows)
        if self._has_rounded_times:
            rows = self._jitter_times(self._discard_rounded_durations(rows))
        rows, imputed_masks = impute_values(self._impute_locations(rows), self._models)

        if not self._options.keep_outliers:
            masks_by_reason["stray date"] = ~np.isin(
                get_request_time_us(rows) // DAY_US, list(self._valid_days)
            )
        is_already_cleaned = all(parser.stored_summary for parser in self._parsers)
        masks_by_reason |= find_invalid_rows(
            rows,
            self._thresholds,
            imputed_masks,
            is_native=all(parser.layout.is_native for parser in self._parsers),
            keep_outliers=self._options.keep_outliers or is_already_cleaned,
        )
        is_retained = self._record_dropped_rows(rows, masks_by_reason)
        for name, is_imputed in imputed_masks.items():
            self._imputed_counts[name] += int((is_imputed & is_retained).sum())
        if not is_retained.all():
            rows = rows[is_retained]
        if self._id_registry.needs_sequence_numbers:
            rows = sort_by_request_time(rows, "row_hash")
        return self._build_output_rows(rows)

    def _find_duplicates(self, rows: pd.DataFrame) -> np.ndarray:
        """Mask the `rows` that repeat a trip with the same id or, without an id, a row of another table."""
        has_id = (
            (rows["id_hash"] != BLANK_ID_HASH).to_numpy() if "id_hash" in rows else np.zeros(len(rows), bool)
        )
        is_duplicate = np.zeros(len(rows), bool)
        if self._id_registry.has_duplicate_ids:
            is_duplicate |= rows["trip_hash"].duplicated().to_numpy() & has_id
        if self._id_registry.has_blank_ids and np.ptp(rows["table_index"].to_numpy()) > 0:
            is_duplicate |= find_cross_table_duplicates(rows) & ~has_id
        return is_duplicate

    def _discard_rounded_durations(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Set to NaN the durations of `rows` that are only an uninformative difference of two rounded times."""
        if not self._has_rounded_times:
            return rows
        table_indices = rows["table_index"].to_numpy()
        names_by_table = [parser.layout.column_indices.keys() for parser in self._parsers]
        has_dropoff_time = np.array(["dropoff_time" in names for names in names_by_table])[table_indices]
        has_duration = np.array([not names.isdisjoint(SECONDS_PER_UNIT) for names in names_by_table])[
            table_indices
        ]
        step_s = np.array([table.rounding_step_s for table in self._tables])[table_indices]
        duration_s = rows["duration_s"]
        is_multiple_of_step = (duration_s % step_s.clip(min=1) == 0) & (duration_s > 0)
        is_too_coarse = (step_s > _MAX_STEP_FOR_DURATIONS_S) & ~has_duration & is_multiple_of_step
        is_uninformative = has_dropoff_time & (step_s > 0) & ((duration_s == 0) | is_too_coarse)
        return rows.assign(duration_s=duration_s.mask(is_uninformative))

    def _jitter_times(self, rows: pd.DataFrame) -> pd.DataFrame:
        table_indices = rows["table_index"].to_numpy()
        step_s = np.array([table.rounding_step_s for table in self._tables])[table_indices]
        is_rounded_to_nearest = np.array([table.is_rounded_to_nearest for table in self._tables])[
            table_indices
        ]
        return jitter_rounded_times(rows, step_s, is_rounded_to_nearest, self._valid_days, self._options.seed)

    def _impute_locations(self, rows: pd.DataFrame) -> pd.DataFrame:
        if "dest_zone" in rows:
            return sample_zone_locations(rows, self._zones, self._options.seed) if self._zones else rows
        if "status" in rows:
            return impute_destinations(rows, self._sample.sort_values("row_hash"), self._options.seed)
        return rows

    def _record_dropped_rows(self, rows: pd.DataFrame, masks_by_reason: dict[str, np.ndarray]) -> np.ndarray:
        """Count each of `rows` under the first of `masks_by_reason` that has it. Return a mask of the other rows."""
        table_indices = rows["table_index"].to_numpy()
        is_retained = np.ones(len(rows), bool)
        for reason, is_invalid in masks_by_reason.items():
            for table_index, count in count_integers(table_indices[is_invalid & is_retained]).items():
                self._tables[table_index].dropped_counts[reason] += count
            is_retained &= ~is_invalid
        return is_retained

    def _build_output_rows(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Assign the order ids of `rows`, select the columns of the order table, and sort by time and id."""
        rows["order_id"] = self._id_registry.assign_ids(rows, self._order_count_by_day.total())
        if "driver_id" in self._id_registry.text_id_columns and "driver_id" in rows:
            rows["driver_id"] = rows["driver_id"].replace("", None)
        output_names = [name for name in (*ORDER_COLUMNS, *OPTIONAL_COLUMNS) if name in rows]
        return sort_by_request_time(rows[output_names], "order_id")

    def _record_extent(self, rows: pd.DataFrame) -> None:
        lat = rows["origin_lat"].to_numpy()
        # Longitudes are measured from the centre, so that a city on the antimeridian has a small bounding box.
        _, centre_lng = self._thresholds.centre
        lng_offset = rows["origin_lng"].to_numpy() - centre_lng
        lng_offset -= 360 * np.rint(lng_offset / 360)
        self._lat_extremes += [lat.min(), lat.max()]
        self._lng_offset_extremes += [lng_offset.min(), lng_offset.max()]

    def build_summary(self) -> Summary:
        """Return the summary of the completed import, or raise InputError if a table lost most of its rows."""
        dropped_counts: Counter[str] = Counter()
        for table in self._tables:
            check_dropped_fraction(table.parser, table.dropped_counts)
            dropped_counts += table.dropped_counts
        return Summary(
            format=", ".join(dict.fromkeys(parser.layout.preset.name for parser in self._parsers)),
            files=[parser.table.name for parser in self._parsers],
            rows=sum(parser.row_count for parser in self._parsers),
            kept=self._order_count_by_day.total(),
            dropped=dict(dropped_counts.most_common()),
            notes=list(dict.fromkeys(self._iter_notes())),
            days={
                np.datetime64(day, "D").item(): count
                for day, count in sorted(self._order_count_by_day.items())
            },
            area=self._compute_bounding_box(),
            timezone=self._timezone,
        )

    def _compute_bounding_box(self) -> BoundingBox:
        _, centre_lng = self._thresholds.centre
        lng_offsets = np.array([np.min(self._lng_offset_extremes), np.max(self._lng_offset_extremes)])
        west, east = wrap_longitude(lng_offsets + centre_lng)
        return BoundingBox(
            south=round(float(np.min(self._lat_extremes)), _BOUNDING_BOX_DECIMALS),
            west=round(float(west), _BOUNDING_BOX_DECIMALS),
            north=round(float(np.max(self._lat_extremes)), _BOUNDING_BOX_DECIMALS),
            east=round(float(east), _BOUNDING_BOX_DECIMALS),
        )

    def _iter_notes(self) -> Iterator[str]:
        """Yield the notes of the summary, possibly with repetitions. They are stored in the order file."""
        for parser in self._parsers:
            yield from parser.notes
            if not parser.row_count:
                yield f"{parser.table.path.name if parser.table.path else 'A DataFrame'} has no rows."
        if self._zones and "dest_zone" in self._dtypes:
            region = "near their zones' centres" if self._zones.has_centres else "inside their zones"
            yield f"Places are points drawn {region} (seed {self._options.seed})."
        if self._clock_shifts_h:
            yield self._describe_clock_shift()
        for table in self._tables:
            if table.rounding_step_s:
                yield self._describe_jitter(table)
        for model in self._models:
            if self._imputed_counts[model.column]:
                yield describe_imputation(
                    model, self._imputed_counts[model.column], "distance_m" in self._dtypes
                )
        if self._id_registry.renamed_count:
            yield f"{self._id_registry.renamed_count:,} blank or shared order ids were made unique with #NUMBER."

    def _describe_clock_shift(self) -> str:
        min_shift = f"{min(self._clock_shifts_h):+g}"
        max_shift = f"{max(self._clock_shifts_h):+g}"
        shift = min_shift if min_shift == max_shift else f"{min_shift} or {max_shift}"
        return (
            f"The clock was moved by {shift} hours, to {self._timezone}. "
            "If the times were local already, pass --clock local."
        )

    def _describe_jitter(self, table: _ImportedTable) -> str:
        step_min = table.rounding_step_s // MINUTE_S
        direction = "around them" if table.is_rounded_to_nearest else "that follow"
        return (
            f"Times rounded to {step_min} minutes are spread over the {step_min} minutes {direction} "
            f"(seed {self._options.seed})."
        )


def _sample_by_hash(rows: pd.DataFrame) -> pd.DataFrame:
    """Return the `rows` with the lowest `row_hash`: a sample that depends on their contents and not their order."""
    if len(rows) <= _SAMPLE_ROWS:
        return rows
    return rows.take(np.argpartition(rows["row_hash"].to_numpy(), _SAMPLE_ROWS)[:_SAMPLE_ROWS])
