"""An external sort by request time, so that memory use depends on the chunk size and not on the input size."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from hexcommon.units import MINUTE_S, SECOND_US
from simulator.readers.tables.temporary_directory import LazyTemporaryDirectory

CHUNK_ROWS = 500_000
_TIME_BIN_US = 15 * MINUTE_S * SECOND_US


def get_request_time_us(rows: pd.DataFrame) -> np.ndarray:
    """Return the `request_time` of `rows` as integer microseconds since 1970."""
    return rows["request_time"].to_numpy().view("i8")


def sort_by_request_time(rows: pd.DataFrame, tie_breaker: str) -> pd.DataFrame:
    """Sort `rows` in memory by request time and then by the column `tie_breaker`, and reset the index."""
    time_us = get_request_time_us(rows)
    gap_us = np.diff(time_us)
    tie_values = rows[tie_breaker].array
    # The rows are often sorted already, and checking is much faster than sorting.
    is_in_order = (gap_us > 0) | ((gap_us == 0) & np.asarray(tie_values[1:] >= tie_values[:-1]))
    if not is_in_order.all():
        sort_keys = pa.table({"time": time_us, "tie_breaker": rows[tie_breaker]})
        indices = pc.sort_indices(sort_keys, [("time", "ascending"), ("tie_breaker", "ascending")])
        rows = rows.take(indices.to_numpy())
    return rows.reset_index(drop=True)


class _SpillFile(NamedTuple):
    """An Arrow file of rows that are sorted by time bin."""

    path: Path
    row_count_by_bin: pd.Series


class ExternalSorter:
    """Accepts rows in any order, and yields them in chunks that cover consecutive ranges of request time."""

    def __init__(self, temporary_directory: LazyTemporaryDirectory) -> None:
        self._temporary_directory = temporary_directory
        self._buffered_batches: list[pd.DataFrame] = []
        self._spill_files: list[_SpillFile] = []

    @property
    def has_spilled(self) -> bool:
        """Whether the rows exceeded CHUNK_ROWS, and were written to temporary files."""
        return bool(self._spill_files)

    def add_batch(self, rows: pd.DataFrame) -> None:
        """Buffer `rows`, and spill the buffer to disk if it exceeds CHUNK_ROWS."""
        self._buffered_batches.append(rows)
        if sum(map(len, self._buffered_batches)) > CHUNK_ROWS:
            self._spill_buffer()

    def iter_chunks(self) -> Iterator[list[pd.DataFrame]]:
        """Yield each chunk as a list of unsorted parts. No 15-minute bin is split between chunks."""
        if not self.has_spilled:
            parts = self._buffered_batches
            self._buffered_batches = []
            yield parts
            return
        self._spill_buffer()
        row_count_by_bin = (
            pd.concat([file.row_count_by_bin for file in self._spill_files]).groupby(level=0).sum()
        )
        chunk_index_by_bin = (row_count_by_bin.cumsum() - 1) // CHUNK_ROWS
        for _, chunk_bins in row_count_by_bin.groupby(chunk_index_by_bin):
            yield self._read_bins(chunk_bins.index[0], chunk_bins.index[-1])
        for file in self._spill_files:
            file.path.unlink()

    def _spill_buffer(self) -> None:
        while self._buffered_batches:
            rows = self._buffered_batches.pop()
            time_bins = get_request_time_us(rows) // _TIME_BIN_US
            table = pa.Table.from_pandas(rows, preserve_index=False).take(np.argsort(time_bins))
            path = self._temporary_directory.path / f"{len(self._spill_files)}.arrow"
            with pa.ipc.new_file(path, table.schema) as writer:
                writer.write(table)
            self._spill_files.append(_SpillFile(path, pd.Series(time_bins).value_counts().sort_index()))

    def _read_bins(self, first_bin: int, last_bin: int) -> list[pd.DataFrame]:
        """Return the rows from `first_bin` to `last_bin` inclusive, as one part per spill file that has any."""
        parts = []
        for file in self._spill_files:
            start = file.row_count_by_bin.loc[: first_bin - 1].sum()
            row_count = file.row_count_by_bin.loc[first_bin:last_bin].sum()
            if row_count:
                with pa.memory_map(str(file.path)) as stream:
                    parts.append(pa.ipc.open_file(stream).read_all().slice(start, row_count).to_pandas())
        return parts
