"""Reading of delimited text files, uncompressed or gzipped.

The `csv` module reads the first rows and finds line numbers. DuckDB reads the complete file.
"""

import csv
import glob
import gzip
import re
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import IO, Any, NamedTuple

import pyarrow as pa
lazy import duckdb

from hexcommon.errors import InputError
from simulator.readers.tables.limits import MAX_FIELDS, MAX_LINE_BYTES, check_byte_count, check_row_count

BLOCK_BYTES = 4 * 1024 * 1024
_SEPARATORS = "\t;|,"
_HEAD_ROWS = 100
# The last rows of the head are below any title, so they show how many fields a data row has.
_FIELD_COUNT_SAMPLE_ROWS = 10
# These extra columns receive the excess fields of a later, longer row, which DuckDB would discard silently.
_OVERFLOW_FIELDS = 3
_MAX_BATCH_BYTES = 60_000_000
_GZIP_MAGIC = b"\x1f\x8b"
_GZIP_ERRORS = (EOFError, zlib.error, gzip.BadGzipFile)
# Parsing is lenient because real files have titles, ragged rows and mixed line endings. `Table` finds the header.
_READ_QUERY = """SELECT {fields} FROM read_csv($path, columns = {{{columns}}}, delim = $separator,
    compression = $compression, auto_detect = false, header = false, quote = '"', escape = '"',
    null_padding = true, strict_mode = false, parallel = false, hive_partitioning = false)"""
_DUCKDB_CONFIG: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "memory_limit": "500MB",
    "temp_directory": "",
}


@contextmanager
def connect_duckdb() -> Iterator[duckdb.DuckDBPyConnection]:
    """Yield an in-memory DuckDB connection that loads no extensions and prints no progress bar."""
    with duckdb.connect(config=_DUCKDB_CONFIG) as connection:
        connection.execute("SET enable_progress_bar = false")
        yield connection


def is_gzipped(path: Path) -> bool:
    """Check the magic number of `path`, because a browser may decompress a download and keep its name."""
    with path.open("rb") as file:
        return file.read(len(_GZIP_MAGIC)) == _GZIP_MAGIC


class _LineScan(NamedTuple):
    newline_count: int
    has_quotes: bool
    unterminated_line: bytes  # The bytes after the last newline.


class DelimitedFile:
    """A delimited text file. Fields and rows are indexed from 0, and empty lines are not counted as rows.

    Attributes
    ----------
    path : pathlib.Path
        The file to read, in UTF-8.
    name : str
        The name of the source in error messages.
    separator : str
        The detected field separator.
    field_count : int
        The number of fields that are read from each row, including the overflow fields.
    head : list of list of str
        The first rows, stripped and padded with '' to `field_count` fields.
    """

    def __init__(self, path: Path, name: str) -> None:
        self.path = path
        self.name = name
        self._is_gzipped = is_gzipped(path)
        # DuckDB's own detection finds a single column in TLC files whose rows have more fields than the header.
        rows_by_separator = {separator: self._read_head(separator) for separator in _SEPARATORS}
        self.separator = max(_SEPARATORS, key=lambda separator: _score_split(rows_by_separator[separator]))
        rows = rows_by_separator[self.separator]
        max_field_count = max(map(len, rows), default=0)
        if max_field_count > MAX_FIELDS:
            raise self._make_read_error(f"a row exceeds the limit of {MAX_FIELDS:,} fields")
        self.field_count = max_field_count + _OVERFLOW_FIELDS
        self._min_data_field_count = min(map(len, rows[-_FIELD_COUNT_SAMPLE_ROWS:]), default=0)
        self.head = [[field.strip() for field in row] + [""] * (self.field_count - len(row)) for row in rows]
        if any("\0" in field for row in self.head for field in row):
            raise self._make_read_error("it contains null bytes, so it is not UTF-8 text")

    @property
    def line_count(self) -> int:
        """The number of newlines. They are counted without parsing, so that an oversized file fails early."""
        return self._line_scan.newline_count

    def iter_batches(self, field_indices: Sequence[int], max_rows: int) -> Iterator[pa.RecordBatch]:
        """Yield the fields at `field_indices` of every row, as text, in batches of at most `max_rows`."""
        query = _READ_QUERY.format(
            fields=", ".join(f"c{index}" for index in field_indices),
            columns=", ".join(f"c{index}: 'VARCHAR'" for index in range(self.field_count)),
        )
        parameters = {
            "path": glob.escape(str(self.path.absolute())),
            "separator": self.separator,
            "compression": "gzip" if self._is_gzipped else "none",
        }
        mean_row_bytes = 1 + sum(len(field) for row in self.head for field in row) // len(self.head)
        batch_rows = min(max_rows, _MAX_BATCH_BYTES // mean_row_bytes + 1)
        check_row_count(self.line_count - 1, self.name)
        row_count = 0
        try:
            with connect_duckdb() as connection:
                for batch in connection.sql(query, params=parameters).to_arrow_reader(batch_rows):
                    row_count += batch.num_rows
                    yield batch
        except (duckdb.Error, OSError) as error:
            if "unicode" in str(error):
                raise self._make_read_error("it is not UTF-8 text") from error
            cause = re.sub(r"^[\w ]+ Error: ", "", str(error)).partition("\n")[0]
            raise self._make_read_error(cause) from error
        self._check_completeness(row_count)

    def find_line_number(self, row_index: int) -> int:
        """Return the 1-based number of the line on which the row at `row_index` starts."""
        for line_number, _ in islice(self._iter_rows(self.separator), row_index, None):
            return line_number
        return row_index + 1

    @cached_property
    def _line_scan(self) -> _LineScan:
        """The result of one pass over the raw bytes, which also enforces the size limits."""
        byte_count = 0
        newline_count = 0
        has_quotes = False
        last_line = b""
        try:
            with self._open_file("rb") as file:
                while block := file.read(BLOCK_BYTES):
                    byte_count += len(block)
                    newline_count += block.count(b"\n")
                    has_quotes = has_quotes or b'"' in block
                    last_line = (last_line + block[-MAX_LINE_BYTES:]).rpartition(b"\n")[2][-MAX_LINE_BYTES:]
                    check_byte_count(byte_count, self.name)
                    check_row_count(newline_count - 1, self.name)
                    if len(last_line) == MAX_LINE_BYTES and b"\r" not in last_line:
                        raise self._make_read_error(
                            f"line {newline_count + 1} exceeds the limit of {MAX_LINE_BYTES:,} bytes"
                        )
        except _GZIP_ERRORS as error:
            raise self._make_read_error(str(error)) from error
        return _LineScan(newline_count, has_quotes, last_line)

    def _check_completeness(self, row_count: int) -> None:
        """Reject an unclosed quote or a truncated last line, which lenient parsing of `row_count` rows accepts."""
        scan = self._line_scan
        line_count = scan.newline_count + 1 if scan.unterminated_line else scan.newline_count
        if scan.has_quotes and line_count > row_count:
            # Strict parsing raises InputError if an unclosed quote has merged lines.
            for _ in self._iter_rows(self.separator, strict=True):
                pass
        separator_count = scan.unterminated_line.count(self.separator.encode())
        if scan.newline_count > _HEAD_ROWS and 0 < separator_count < self._min_data_field_count - 1:
            raise self._make_read_error(f"its last line, {line_count}, is truncated")

    def _open_file(self, mode: str, **text_options: str) -> IO[Any]:
        opener: Any = gzip.open if self._is_gzipped else open
        return opener(self.path, mode, **text_options)

    def _read_head(self, separator: str) -> list[list[str]]:
        return [row[: MAX_FIELDS + 1] for _, row in islice(self._iter_rows(separator), _HEAD_ROWS)]

    def _iter_rows(self, separator: str, strict: bool = False) -> Iterator[tuple[int, list[str]]]:
        """Yield the starting line number and the fields of each non-empty row, split at `separator`."""
        csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_BYTES))
        line_number = 1
        try:
            with self._open_file("rt", encoding="utf-8-sig", errors="replace", newline="") as file:
                lines = self._iter_lines(file)
                reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)
                for row in reader:
                    if row:
                        yield line_number, row
                    line_number = reader.line_num + 1
        except csv.Error as error:
            raise self._make_read_error(
                f"a quote is not closed, or a field is too long, in line {line_number}"
            ) from error
        except _GZIP_ERRORS as error:
            raise self._make_read_error(str(error)) from error

    def _iter_lines(self, file: IO[str]) -> Iterator[str]:
        while line := file.readline(MAX_LINE_BYTES + 1):
            if len(line) > MAX_LINE_BYTES:
                raise self._make_read_error(f"a line exceeds the limit of {MAX_LINE_BYTES:,} bytes")
            yield line

    def _make_read_error(self, cause: str) -> InputError:
        return InputError(
            f"{self.name} cannot be read as a table: {cause}. Check that the file is complete, "
            "and save it as CSV in UTF-8 or as Parquet."
        )


def _score_split(rows: list[list[str]]) -> tuple[int, int]:
    """Rank a separator by the number of `rows` with at least three fields, and then with at least two."""
    return sum(len(row) >= 3 for row in rows), sum(len(row) >= 2 for row in rows)
