"""The Parquet order file: cleaned orders in time order, with the import summary in the footer."""

import datetime as dt
import json
from collections.abc import Callable, Iterable
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from hexcommon.errors import InputError
from simulator.readers.stored.summary import BoundingBox, Summary
from simulator.readers.tables.table import Table, wrap_parquet_errors

FORMAT_VERSION = 1
_METADATA_KEY = b"hexdispatch.orders"
_ROW_GROUP_ROWS = 100_000
# A Parquet file ends with the length of its footer and the magic number, of 4 bytes each.
_TRAILER_BYTES = 8


def write_orders(path: Path, chunks: Iterable[pd.DataFrame], get_summary: Callable[[], Summary]) -> None:
    """Write the time-ordered `chunks` to `path`. `get_summary` is called after the last chunk is consumed."""
    with pa.OSFile(str(path), "wb") as sink:
        writer = None
        for chunk in chunks:
            table = pa.Table.from_pandas(chunk, preserve_index=False).replace_schema_metadata()
            if writer is None:
                writer = pq.ParquetWriter(sink, table.schema, use_dictionary=False)
            writer.write_table(table, _ROW_GROUP_ROWS)
        # The source paths are omitted because they would reveal the user's directories. `data_bytes` lets
        # `read_stored_summary` detect a rewritten file.
        footer = get_summary().to_dict() | {"files": [], "version": FORMAT_VERSION, "data_bytes": sink.tell()}
        assert writer is not None, "get_summary raises InputError for an import without orders"
        writer.add_key_value_metadata({_METADATA_KEY: json.dumps(footer)})
        writer.close()


def read_stored_summary(table: Table) -> Summary | None:
    """Return the summary that `write_orders` stored in `table`, or None if it has none or was rewritten since."""
    if table.parquet is None or table.path is None:
        return None
    file_metadata = table.parquet.metadata
    if _METADATA_KEY not in (file_metadata.metadata or {}):
        return None
    try:
        footer = json.loads(file_metadata.metadata[_METADATA_KEY])
        version = footer.pop("version")
        if version > FORMAT_VERSION:
            raise InputError(
                f"{table.name} was written by a newer Hexdispatch (format version {version}; this release reads "
                f"up to {FORMAT_VERSION}). Upgrade, or import the orders again."
            )
        data_bytes = table.path.stat().st_size - file_metadata.serialized_size - _TRAILER_BYTES
        if footer.pop("data_bytes") != data_bytes or footer["kept"] != file_metadata.num_rows:
            return None
        footer["days"] = {dt.date.fromisoformat(day): count for day, count in footer["days"].items()}
        footer["area"] = BoundingBox(**footer["area"])
        return Summary(**footer)
    except json.JSONDecodeError, KeyError, TypeError:
        return None


def read_row_range(path: Path, start: int, stop: int, columns: list[str] | None = None) -> pd.DataFrame:
    """Return `columns` (by default, all) of the rows [`start`, `stop`), reading only the row groups needed."""
    with wrap_parquet_errors(path), pq.ParquetFile(path) as file:
        group_indices = []
        skipped_rows = 0
        group_start = 0
        for group_index in range(file.num_row_groups):
            group_stop = group_start + file.metadata.row_group(group_index).num_rows
            if group_stop <= start:
                skipped_rows = group_stop
            elif group_start < stop:
                group_indices.append(group_index)
            group_start = group_stop
        return (
            file.read_row_groups(group_indices, columns).slice(start - skipped_rows, stop - start).to_pandas()
        )
