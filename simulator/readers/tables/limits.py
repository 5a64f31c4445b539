"""Size limits for input tables. Byte limits apply to the uncompressed content."""

from pathlib import Path

from hexcommon.errors import InputError

_GIGABYTE = 10**9

MAX_ROWS = 100_000_000
MAX_BYTES = 50 * _GIGABYTE
MAX_FIELDS = 2000
# This is DuckDB's limit too. A line that contains a zone's polygon or a GPS track can be long.
MAX_LINE_BYTES = 2_000_000
# Workbooks have a lower limit because each sheet is loaded into memory.
MAX_WORKBOOK_BYTES = _GIGABYTE
# This applies to tables that are loaded into memory, which are all except order tables.
MAX_IN_MEMORY_CELLS = 100_000_000


def check_row_count(row_count: int, source_name: str | Path) -> None:
    """Raise InputError if `row_count` exceeds MAX_ROWS."""
    if row_count > MAX_ROWS:
        raise InputError(f"{source_name} exceeds the limit of {MAX_ROWS:,} rows. Import the files in parts.")


def check_byte_count(byte_count: int, source_name: str | Path, max_bytes: int | None = None) -> None:
    """Raise InputError if the uncompressed `byte_count` exceeds `max_bytes`, which defaults to MAX_BYTES."""
    max_bytes = max_bytes or MAX_BYTES
    if byte_count > max_bytes:
        raise InputError(
            f"{source_name} exceeds the limit of {max_bytes / _GIGABYTE:g} GB, uncompressed. Split it by month."
        )


def check_cell_count(cell_count: int, source_name: str | Path) -> None:
    """Raise InputError if `cell_count` (rows times columns) exceeds MAX_IN_MEMORY_CELLS."""
    if cell_count > MAX_IN_MEMORY_CELLS:
        raise InputError(
            f"{source_name} exceeds the limit of {MAX_IN_MEMORY_CELLS:,} cells, with {cell_count:,}. "
            "Remove the columns that are not needed."
        )
