"""A tabular value function over (bucket, cell) states, and its file format."""

import io
import json
from contextlib import nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO

import h3.api.basic_int as h3
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from hexcommon.errors import InputError
from learning.cells import compute_parents, get_resolution, is_in_area
from learning.settings import LearningRules

FORMAT_KEY = b"hexdispatch.values"
FORMAT_VERSION = 2  # A table of version 1 always ends at midnight.


@dataclass(frozen=True)
class Values:
    """A state-value function: a free driver's expected discounted income, by time bucket and cell.

    Attributes
    ----------
    table : numpy.ndarray
        The values, with shape (buckets + 1, cells). Row b applies at the middle of bucket b. The last row is
        one past the end of the day, and applies at all later times.
    visits : numpy.ndarray
        The number of transitions that left each state, with the shape of `table`.
    cells : numpy.ndarray
        The H3 id of each column, as uint64.
    covered_s : tuple of float
        The start and end of the part of the day that the data covered, in seconds from midnight.
    rules : LearningRules
        The settings of the fit. For transferred values, `rules.weight` is the penalty weight that was used.
    """

    table: np.ndarray
    visits: np.ndarray
    cells: np.ndarray
    covered_s: tuple[float, float]
    rules: LearningRules

    @property
    def resolution(self) -> int:
        """The H3 resolution of `cells`."""
        return get_resolution(self.cells)

    def reindex_cells(self, cells: np.ndarray) -> Values:
        """Return these values on other cells, which may have another resolution.

        Parameters
        ----------
        cells : numpy.ndarray
            H3 ids of one resolution, as uint64.

        Returns
        -------
        Values
            One column for each of `cells`. A finer cell takes its parent's value, and a coarser cell the mean of
            its children, weighted by visits. A cell outside the area of these values has 0, and no visits.
        """
        resolution = min(self.resolution, get_resolution(cells))
        source = self if resolution == self.resolution else self._coarsen_cells(resolution)
        columns = pd.Index(source.cells).get_indexer(compute_parents(cells, resolution))
        table = np.where(columns >= 0, source.table.take(columns, axis=1), 0)
        visits = np.where(columns >= 0, source.visits.take(columns, axis=1), 0)
        return replace(self, table=table, visits=visits, cells=cells)

    def resize_rows(self, row_count: int) -> Values:
        """Return these values with another number of rows, to match values whose day ends at another time.

        Parameters
        ----------
        row_count : int
            The number of rows of the result.

        Returns
        -------
        Values
            The table, truncated or extended by repeating its last row.
        """
        if row_count == len(self.table):
            return self
        rows = np.minimum(np.arange(row_count), len(self.table) - 1)
        return replace(self, table=self.table[rows], visits=self.visits[rows])

    def covers_cells(self, cells: np.ndarray) -> np.ndarray:
        """Test which cells lie in the area of these values.

        Parameters
        ----------
        cells : numpy.ndarray
            H3 ids of one resolution, as uint64.

        Returns
        -------
        numpy.ndarray
            One boolean for each of `cells`.
        """
        return is_in_area(cells, self.cells)

    def to_frame(self) -> pd.DataFrame:
        """Convert these values to a long table.

        Returns
        -------
        pandas.DataFrame
            One row per state, with the columns `bucket`, `cell` (the H3 id as a string), `value` and `visits`.
        """
        buckets, columns = np.indices(self.table.shape, np.int32).reshape(2, -1)
        names = pd.Categorical.from_codes(columns, [h3.int_to_str(cell) for cell in self.cells.tolist()])
        return pd.DataFrame(
            {"bucket": buckets, "cell": names, "value": self.table.ravel(), "visits": self.visits.ravel()}
        )

    def to_parquet(self, file: str | Path | IO[bytes]) -> None:
        """Write `to_frame()` as Parquet, with `covered_s` and `rules` in its metadata.

        Parameters
        ----------
        file : str, Path or binary file
            The destination.

        Raises
        ------
        FileExistsError
            If `file` is a path that exists.
        """
        metadata = {"version": FORMAT_VERSION, "covered_s": self.covered_s, "rules": self.rules.model_dump()}
        table = pa.Table.from_pandas(self.to_frame(), preserve_index=False)
        with Path(file).open("xb") if isinstance(file, str | Path) else nullcontext(file) as sink:
            pq.write_table(table.replace_schema_metadata({FORMAT_KEY: json.dumps(metadata)}), sink)

    def to_bytes(self) -> bytes:
        """Return the content of the file that `to_parquet` writes."""
        buffer = io.BytesIO()
        self.to_parquet(buffer)
        return buffer.getvalue()

    @classmethod
    def from_bytes(cls, data: bytes) -> Values:
        """Read `data` that `to_bytes` returned. Invalid `data` raise InputError."""
        return cls._read_parquet(io.BytesIO(data), "A table of values")

    @classmethod
    def load(cls, path: str | Path) -> Values:
        """Read a file that `to_parquet` or `dispatch learn --out` wrote.

        Parameters
        ----------
        path : str or Path
            The Parquet file.

        Returns
        -------
        Values
            The stored values, with their settings.

        Raises
        ------
        InputError
            If the file is missing or damaged, or a later release wrote it.
        """
        if not Path(path).is_file():
            raise InputError(f"There is no values file {path}. `dispatch learn --out` writes one.")
        return cls._read_parquet(path, str(path))

    @classmethod
    def _read_parquet(cls, source: str | Path | IO[bytes], source_name: str) -> Values:
        try:
            with pq.ParquetFile(source) as file:
                metadata = json.loads(file.schema_arrow.metadata[FORMAT_KEY])
                rows = file.read().to_pandas()
            if metadata["version"] > FORMAT_VERSION:
                raise InputError(f"{source_name} was written by a later Hexdispatch. Upgrade to read it.")
            rules = LearningRules(**metadata["rules"])
            columns, names = pd.factorize(rows["cell"])
            table = np.full((rules.count_buckets(metadata["covered_s"]) + 1, len(names)), np.nan)
            table[rows["bucket"], columns] = rows["value"]
            visits = np.zeros(table.shape, np.int32)
            visits[rows["bucket"], columns] = rows["visits"]
            cells = np.array([h3.str_to_int(name) for name in names], np.uint64)
            return cls(np.asarray_chkfinite(table), visits, cells, tuple(metadata["covered_s"]), rules)
        except InputError:
            raise
        except (OSError, ValueError, LookupError, TypeError) as error:
            raise InputError(
                f"{source_name} is damaged, or not a file of `dispatch learn` ({error})."
            ) from error

    def _coarsen_cells(self, resolution: int) -> Values:
        parents, parent_indices = np.unique(compute_parents(self.cells, resolution), return_inverse=True)
        # The offset gives a parent without visits the unweighted mean of its children.
        weights = self.visits + 1e-9
        weighted_sums = np.array([np.bincount(parent_indices, row) for row in self.table * weights])
        visits = np.array([np.bincount(parent_indices, row) for row in weights])
        return replace(
            self, table=weighted_sums / visits, visits=np.round(visits).astype(np.int32), cells=parents
        )
