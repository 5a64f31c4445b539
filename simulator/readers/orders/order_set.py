"""`open_orders`, and the `OrderSet` through which cleaned orders are read by date."""

import datetime as dt
import shutil
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from hexcommon.errors import InputError
from hexcommon.files import write_atomically
from hexcommon.units import HOURS_PER_DAY
from simulator.readers.layouts.options import ImportOptions, find_timezone
from simulator.readers.layouts.schema_detection import NATIVE_FORMAT
from simulator.readers.orders.external_sort import CHUNK_ROWS
from simulator.readers.orders.importer import OrderImporter
from simulator.readers.orders.sources import OrderSources, list_sources
from simulator.readers.stored.order_file import read_row_range, read_stored_summary, write_orders
from simulator.readers.stored.summary import Summary
from simulator.readers.tables.formats import PARQUET_SUFFIXES
from simulator.readers.tables.limits import check_row_count
from simulator.readers.tables.table import Table, get_declared_row_count
from simulator.readers.tables.temporary_directory import LazyTemporaryDirectory
lazy from simulator.readers.tables.writing import write_csv

_MAX_PICKLED_ROWS = 10_000
_CSV_SUFFIXES = (".csv", ".csv.gz")
_DEFAULT_OPTIONS = ImportOptions.model_construct()


class OrderSet:
    """Cleaned orders in time order, in memory or in a Parquet file. Create one with `open_orders`.

    A large set is pickled as the path of a temporary file, which exists as long as the original object.

    Attributes
    ----------
    summary : Summary
        What the import read, kept and dropped.
    timezone : str or None
        The city's IANA time zone, if it is known.
    dates : list of datetime.date
        The dates that have orders, in ascending order.
    """

    def __init__(
        self,
        storage: pd.DataFrame | Path,
        summary: Summary,
        temporary_directory: LazyTemporaryDirectory | None = None,
    ) -> None:
        self.summary = summary
        self.timezone = summary.timezone
        self.dates = list(summary.days)
        self._storage = storage
        self._temporary_directory = temporary_directory or LazyTemporaryDirectory()
        # Only a new import passes its directory. The footer of a reopened file has an earlier import's summary.
        self._has_current_footer = temporary_directory is not None
        self._cached_hourly_counts: dict[dt.date, np.ndarray] = {}
        self._row_range_by_date = {}
        start = 0
        for date, order_count in summary.days.items():
            self._row_range_by_date[date] = range(start, start + order_count)
            start += order_count

    def day(self, date: dt.date) -> pd.DataFrame:
        """Read the orders of one date, without loading the others.

        Parameters
        ----------
        date : datetime.date
            One of `dates`.

        Returns
        -------
        pandas.DataFrame
            The order table, sorted by `request_time` and then `order_id`.

        Raises
        ------
        InputError
            If `date` has no orders, or the file is corrupt.
        """
        if date not in self._row_range_by_date:
            raise InputError(
                f"There are no orders on {date}. The dates range from {self.dates[0]} to {self.dates[-1]}."
            )
        return self._read_rows(self._row_range_by_date[date])

    def count_orders_by_hour(self, date: dt.date) -> np.ndarray:
        """Count the orders in each hour of one date.

        Parameters
        ----------
        date : datetime.date
            Any date.

        Returns
        -------
        numpy.ndarray
            24 counts, which are all 0 if `date` has no orders.
        """
        if date not in self._row_range_by_date:
            return np.zeros(HOURS_PER_DAY, np.intp)
        if date not in self._cached_hourly_counts:
            request_time = self._read_rows(self._row_range_by_date[date], ["request_time"])["request_time"]
            self._cached_hourly_counts[date] = np.bincount(request_time.dt.hour, minlength=HOURS_PER_DAY)
        return self._cached_hourly_counts[date]

    def to_frame(self) -> pd.DataFrame:
        """Load all orders into memory.

        Returns
        -------
        pandas.DataFrame
            The order table, sorted by `request_time` and then `order_id`.
        """
        return self._read_rows(range(self.summary.kept))

    def write(self, path: str | Path, overwrite: bool = False) -> None:
        """Write the orders to a file, atomically.

        Parameters
        ----------
        path : str or pathlib.Path
            A name that ends in `.parquet`, `.pq`, `.csv` or `.csv.gz`. Parquet also stores the summary.
        overwrite : bool, default False
            Whether to replace an existing file.

        Raises
        ------
        InputError
            If `path` has another suffix, or exists and `overwrite` is not set.
        """
        is_csv = is_csv_output(path)
        with write_atomically(path, overwrite) as temporary_path:
            if is_csv:
                for chunk_index, chunk in enumerate(self._iter_chunks()):
                    write_csv(chunk, temporary_path, append=chunk_index > 0)
            elif isinstance(self._storage, Path) and self._has_current_footer:
                shutil.copyfile(self._storage, temporary_path)
            else:
                write_orders(temporary_path, self._iter_chunks(), lambda: self.summary)

    def __reduce__(self) -> tuple[Any, ...]:
        if isinstance(self._storage, pd.DataFrame) and len(self._storage) > _MAX_PICKLED_ROWS:
            path = self._temporary_directory.path / "orders.parquet"
            self.write(path, overwrite=True)
            self._storage = path
        return OrderSet, (self._storage, self.summary)

    def __deepcopy__(self, memo: object) -> OrderSet:
        # The orders are immutable, and a copy would not keep the temporary file alive.
        return self

    def _read_rows(self, row_range: range, columns: list[str] | None = None) -> pd.DataFrame:
        """Return the rows in `row_range`. Only `columns` are read from a file; rows in memory have all columns."""
        if isinstance(self._storage, Path):
            return read_row_range(self._storage, row_range.start, row_range.stop, columns)
        return self._storage.iloc[row_range.start : row_range.stop].reset_index(drop=True)

    def _iter_chunks(self) -> Iterator[pd.DataFrame]:
        for start in range(0, self.summary.kept, CHUNK_ROWS):
            yield self._read_rows(range(start, start + CHUNK_ROWS))


def is_csv_output(path: str | Path) -> bool:
    """Return True if the output `path` is named as CSV, and False for Parquet. Otherwise raise InputError."""
    name = Path(path).name.lower()
    if Path(path).is_dir() or not name.endswith((*_CSV_SUFFIXES, *PARQUET_SUFFIXES)):
        raise InputError(f"The output must be a file named *.parquet, *.csv or *.csv.gz, got {path}.")
    return ".csv" in Path(name).suffixes[-2:] and not name.endswith(PARQUET_SUFFIXES)


def open_orders(sources: OrderSources, options: ImportOptions = _DEFAULT_OPTIONS) -> OrderSet:
    """Read, clean and sort orders.

    A single Parquet file that `OrderSet.write` produced is opened without being cleaned again.

    Parameters
    ----------
    sources : str, pathlib.Path, pandas.DataFrame, or a sequence of them
        Files, directories, glob patterns or DataFrames.
    options : ImportOptions, optional
        The column mapping, zones, time zone and other options.

    Returns
    -------
    OrderSet
        The orders. Its `summary` counts the dropped rows by reason.

    Raises
    ------
    InputError
        If a source cannot be read, has an unknown layout, is ambiguous without an option, exceeds a size
        limit, or loses more than half of its rows.
    """
    table_sources = list_sources(sources, options.zones)
    check_row_count(sum(map(get_declared_row_count, table_sources)), "The import")
    temporary_directory = LazyTemporaryDirectory()
    importer = OrderImporter(options, temporary_directory)
    for source in table_sources:
        table = Table(source)
        reopened = _reopen_order_file(table, options) if len(table_sources) == 1 else None
        if reopened:
            return reopened
        importer.add_table(table)
    importer.finish_first_pass()
    if importer.has_spilled:
        path = temporary_directory.path / "orders.parquet"
        write_orders(path, importer.iter_chunks(), importer.build_summary)
        return OrderSet(path, importer.build_summary(), temporary_directory)
    # Without spilling there is at most one chunk, and `build_summary` raises InputError if there is none.
    chunks = list(importer.iter_chunks())
    summary = importer.build_summary()
    return OrderSet(chunks[0], summary, temporary_directory)


def _reopen_order_file(table: Table, options: ImportOptions) -> OrderSet | None:
    """Open `table` from its footer alone, if it is an import's output and `options` do not alter its coordinates."""
    stored = read_stored_summary(table)
    if stored is None or table.path is None or options.lat_lng == "swapped" or options.datum == "gcj02":
        return None
    notes = stored.notes
    if stored.format != NATIVE_FORMAT or stored.dropped:
        notes = [f"Imported from {stored.format}, keeping {stored.kept:,} of {stored.rows:,} rows.", *notes]
    summary = replace(
        stored, format=NATIVE_FORMAT, files=[table.name], rows=stored.kept, dropped={}, notes=notes
    )
    if options.timezone:
        summary = replace(summary, timezone=find_timezone(options.timezone))
    return OrderSet(table.path.absolute(), summary)
