"""Conversion of archives, workbooks, JSON lines and other encodings to delimited UTF-8 text.

In this module, `source_path` is the file that the user named. It is used in error messages, where `path`
may be a temporary copy.
"""

import bz2
import csv
import datetime as dt
import glob
import gzip
import io
import lzma
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from compression import zstd
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

lazy import duckdb
lazy import python_calamine
lazy from bs4 import UnicodeDammit

from hexcommon.errors import InputError
from hexcommon.units import HOUR_MIN, MINUTE_S
from simulator.readers.tables import limits
from simulator.readers.tables.delimited import BLOCK_BYTES, connect_duckdb, is_gzipped
from simulator.readers.tables.temporary_directory import LazyTemporaryDirectory

PARQUET_SUFFIXES = (".parquet", ".pq")
_DECOMPRESSORS: dict[str, Callable[..., Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": zstd.open,
    ".zstd": zstd.open,
}
_WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_JSON_LINES_SUFFIXES = (".jsonl", ".ndjson")
_TEXT_SUFFIXES = ("", ".csv", ".tsv", ".txt")
_TABLE_SUFFIXES = (
    *_TEXT_SUFFIXES,
    ".tab",
    ".zip",
    *PARQUET_SUFFIXES,
    *_DECOMPRESSORS,
    *_WORKBOOK_SUFFIXES,
    *_JSON_LINES_SUFFIXES,
)
_PARQUET_MAGIC = b"PAR1"
_ZIP_MAGIC = b"PK\3\4"
_TRANSCODED_ENCODINGS = ("utf-16le", "utf-16be", "windows-1252")
_ENCODING_SAMPLE_BYTES = 8_000_000
# A smaller sheet is a cover page or notes, because no supported table is that small.
_MIN_SHEET_COLUMNS = 3
_MIN_SHEET_ROWS = 2
_READ_ERRORS = (
    OSError,
    EOFError,
    zlib.error,
    lzma.LZMAError,
    zstd.ZstdError,
    zipfile.BadZipFile,
    RuntimeError,
)
# Every value is extracted as text, so that ids and times are parsed by the same rules as in CSV.
_JSON_QUERY = (
    "SELECT COLUMNS(*) ->> '$' FROM read_json($path, maximum_depth = 1, sample_size = -1, records = true, "
    "map_inference_threshold = -1, field_appearance_threshold = 0, hive_partitioning = false)"
)


def is_table_name(path: Path) -> bool:
    """Return whether `path`, relative to a directory or an archive, is named like a table."""
    is_hidden = any(part.startswith((".", "_")) for part in path.parts)
    is_documentation_or_lock_file = re.match(r"(?i)readme|licen[cs]e|~\$", path.name)
    return not is_hidden and not is_documentation_or_lock_file and path.suffix.lower() in _TABLE_SUFFIXES


def is_zipped_shapefile(path: Path) -> bool:
    """Return whether `path` is a zip archive that contains a shapefile."""
    if path.suffix.lower() != ".zip" or not zipfile.is_zipfile(path):
        return False
    with _wrap_read_errors(path), zipfile.ZipFile(path) as archive:
        return any(name.lower().endswith(".shp") for name in archive.namelist())


def is_parquet(path: Path) -> bool:
    """Return whether `path` has Parquet's magic number or the suffix `.parquet`."""
    with path.open("rb") as file:
        return file.read(len(_PARQUET_MAGIC)) == _PARQUET_MAGIC or path.suffix.lower() == ".parquet"


def convert_to_native_format(source_path: Path, temporary_directory: LazyTemporaryDirectory) -> Path:
    """Return a file with the table of `source_path` as Parquet or as delimited UTF-8, which may be gzipped.

    A file that is already in such a format is returned itself. Others are converted in `temporary_directory`.
    """
    is_gzipped_text = (
        source_path.suffix.lower() == ".gz" and Path(source_path.stem).suffix.lower() in _TEXT_SUFFIXES
    )
    path = source_path if is_gzipped_text else decompress_file(source_path, temporary_directory)
    with _wrap_read_errors(source_path):
        if is_parquet(path):
            return path
        if path.suffix.lower() in _WORKBOOK_SUFFIXES:
            return _convert_workbook(path, temporary_directory.path / "sheet.csv", source_path)
        utf8_path = _transcode_to_utf8(path, temporary_directory, source_path)
        if path.suffix.lower() in (*_JSON_LINES_SUFFIXES, ".json"):
            return _convert_json_lines(utf8_path, temporary_directory.path / "records.csv", source_path)
        return utf8_path


def decompress_file(
    source_path: Path,
    temporary_directory: LazyTemporaryDirectory,
    member_filter: Callable[[Path], bool] = is_table_name,
) -> Path:
    """Decompress `source_path` into `temporary_directory`, or return `source_path` if it is not compressed.

    A zip archive must contain exactly one file that satisfies `member_filter`.
    """
    suffix = source_path.suffix.lower()
    with _wrap_read_errors(source_path):
        if suffix in _DECOMPRESSORS:
            with _DECOMPRESSORS[suffix](source_path) as stream:
                output_path = temporary_directory.path / f"content{Path(source_path.stem).suffix}"
                return _write_blocks(_iter_blocks(stream), output_path, source_path)
        if suffix == ".zip":
            return _extract_zip_member(source_path, temporary_directory, member_filter)
        return source_path


def _extract_zip_member(
    source_path: Path, temporary_directory: LazyTemporaryDirectory, member_filter: Callable[[Path], bool]
) -> Path:
    with zipfile.ZipFile(source_path) as archive:
        members = [
            info for info in archive.infolist() if not info.is_dir() and member_filter(Path(info.filename))
        ]
        if len(members) != 1:
            raise InputError(
                f"The zip archive {source_path} contains {len(members)} tables; expected 1. "
                "Extract it, and pass the file or directory."
            )
        [member] = members
        limits.check_byte_count(member.file_size, source_path)
        with archive.open(member) as stream:
            output_path = temporary_directory.path / f"content{Path(member.filename).suffix}"
            return _write_blocks(_iter_blocks(stream), output_path, source_path)


@contextmanager
def _wrap_read_errors(source_path: Path) -> Iterator[None]:
    """Re-raise I/O and decompression errors as an InputError that names `source_path`."""
    try:
        yield
    except _READ_ERRORS as error:
        raise InputError(
            f"{source_path} cannot be read: {error}. Check that the file is complete."
        ) from error


def _iter_blocks(stream: IO[Any]) -> Iterator[Any]:
    while block := stream.read(BLOCK_BYTES):
        yield block


def _write_blocks(blocks: Iterator[bytes], output_path: Path, source_path: Path) -> Path:
    """Write `blocks` to `output_path`, checking the limits after each, as a small archive can expand to any size."""
    is_delimited_text = output_path.suffix.lower() in (".csv", "")
    byte_count = 0
    line_count = 0
    with output_path.open("wb") as file:
        for block in blocks:
            newline_count = block.count(b"\n")
            byte_count += len(block)
            line_count += newline_count
            limits.check_byte_count(byte_count, source_path)
            limits.check_row_count(line_count - 1, source_path)
            if is_delimited_text and len(block) >= BLOCK_BYTES and not newline_count and b"\r" not in block:
                raise InputError(
                    f"{source_path} has a line that exceeds the limit of {limits.MAX_LINE_BYTES:,} bytes."
                )
            file.write(block)
    return output_path


def _transcode_to_utf8(path: Path, temporary_directory: LazyTemporaryDirectory, source_path: Path) -> Path:
    """Return a UTF-8 copy of `path` if it is in UTF-16 or Windows-1252, and otherwise `path` itself."""
    opener: Callable[..., Any] = gzip.open if is_gzipped(path) else open
    with opener(path, "rb") as stream:
        sample = stream.read(_ENCODING_SAMPLE_BYTES)
        if sample.startswith(_ZIP_MAGIC):
            raise InputError(
                f"{source_path} is a zip archive or a workbook. Rename it to end in .zip or .xlsx."
            )
        if len(sample) == _ENCODING_SAMPLE_BYTES:
            # Truncating at an even offset at the end of a line splits no UTF-8 or UTF-16 character.
            last_line_end = sample.rfind(b"\n") + 1
            sample = sample[: last_line_end - last_line_end % 2]
        if sample.isascii():
            return path
        # This uses the byte-order mark, or else the first encoding that decodes the sample. Statistical
        # detectors misclassify short UTF-8 files.
        encoding = UnicodeDammit(sample, user_encodings=["utf-8", "windows-1252"]).original_encoding
        if encoding not in _TRANSCODED_ENCODINGS:
            return path
        stream.seek(0)
        with io.TextIOWrapper(stream, encoding, errors="replace", newline="") as text_stream:
            blocks = (block.encode() for block in _iter_blocks(text_stream))
            return _write_blocks(blocks, temporary_directory.path / "utf8.txt", source_path)


def _convert_workbook(path: Path, output_path: Path, source_path: Path) -> Path:
    """Write the one visible sheet of `path` that contains a table to `output_path`, as CSV."""
    limits.check_byte_count(_get_uncompressed_size(path), source_path, limits.MAX_WORKBOOK_BYTES)
    sheets = _load_visible_sheets(path, source_path)
    table_sheets = [
        sheet for sheet in sheets if sheet.width >= _MIN_SHEET_COLUMNS and sheet.height >= _MIN_SHEET_ROWS
    ]
    if len(table_sheets) > 1:
        sheet_names = ", ".join(sheet.name for sheet in table_sheets)
        raise InputError(
            f"{source_path} has several sheets with tables: {sheet_names}. Save each as a separate file."
        )
    candidates = table_sheets or [sheet for sheet in sheets if sheet.height]
    with output_path.open("w", encoding="utf-8", newline="") as file:
        if candidates:
            csv.writer(file).writerows(map(_format_workbook_value, row) for row in candidates[0].iter_rows())
    return output_path


def _get_uncompressed_size(path: Path) -> int:
    if not zipfile.is_zipfile(path):
        return path.stat().st_size
    with zipfile.ZipFile(path) as archive:
        return sum(member.file_size for member in archive.infolist())


def _load_visible_sheets(path: Path, source_path: Path) -> list[python_calamine.CalamineSheet]:
    try:
        with python_calamine.CalamineWorkbook.from_path(path) as workbook:
            return [
                workbook.get_sheet_by_name(metadata.name, load_merged_cells=False)
                for metadata in workbook.sheets_metadata
                if metadata.visible == python_calamine.SheetVisibleEnum.Visible
            ]
    except python_calamine.CalamineError as error:
        raise InputError(
            f"{source_path} cannot be read as a workbook: {error}. Check that the file is complete."
        ) from error


def _format_workbook_value(value: object) -> object:
    if isinstance(value, float):
        if value.is_integer():
            return int(value)
        # Appending a fourth decimal prevents the point in 1.234 from being read as a thousands separator.
        return re.sub(r"\.\d{3}$", r"\g<0>0", repr(value))
    if isinstance(value, dt.timedelta):
        total_minutes, seconds = divmod(round(value.total_seconds()), MINUTE_S)
        hours, minutes = divmod(total_minutes, HOUR_MIN)
        return f"{hours}:{minutes:02}:{seconds:02}"
    return value


def _convert_json_lines(path: Path, output_path: Path, source_path: Path) -> Path:
    absolute_path = str(path.absolute())
    try:
        with connect_duckdb() as connection:
            records = connection.sql(_JSON_QUERY, params={"path": glob.escape(absolute_path)})
            records.write_csv(str(output_path), header=True)
    except duckdb.Error as error:
        cause = str(error).partition("\n")[0].replace(absolute_path, source_path.name)
        raise InputError(
            f"{source_path} cannot be read as JSON lines, one object per row: {cause}"
        ) from error
    return output_path
