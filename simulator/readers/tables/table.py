"""One interface for reading a table from a file in any supported format, or from a DataFrame."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from hexcommon.errors import InputError
from simulator.readers.tables.delimited import DelimitedFile
from simulator.readers.tables.formats import convert_to_native_format, is_parquet
from simulator.readers.tables.header import detect_header
from simulator.readers.tables.limits import check_byte_count, check_cell_count, check_row_count
from simulator.readers.tables.synonyms import get_aliases, normalize_name
from simulator.readers.tables.temporary_directory import LazyTemporaryDirectory
from simulator.readers.tables.text import as_text

type TableSource = str | Path | pd.DataFrame

BATCH_ROWS = 250_000
# This is both the label of a mask in each batch of a text file, and the reason for dropping the masked rows.
EXCESS_FIELDS = "more fields than the header"
_SAMPLE_ROWS = 100
# Matches the first field of a totals row, or a closing Markdown code fence.
_FOOTER_PATTERN = re.compile(r"(?i)(grand )?(totals?|sum):?|```")


@contextmanager
def wrap_parquet_errors(path: Path) -> Iterator[None]:
    """Re-raise Arrow and I/O errors as an InputError that names the Parquet file `path`."""
    try:
        yield
    except (pa.ArrowException, OSError) as error:
        cause = str(error).partition("\n")[0]
        raise InputError(f"{path} is corrupt or truncated ({cause}). Download or write it again.") from error


def get_declared_row_count(source: Path | pd.DataFrame) -> int:
    """Return the row count of `source` if it is a DataFrame or a Parquet file, and otherwise 0. No row is read."""
    if isinstance(source, pd.DataFrame):
        return len(source)
    with wrap_parquet_errors(source):
        if source.is_file() and source.stat().st_size and is_parquet(source):
            return pq.read_metadata(source).num_rows
    return 0


class Table:
    """An open table whose rows are read on demand.

    Attributes
    ----------
    path : pathlib.Path or None
        The source file, or None for a DataFrame.
    name : str
        The name of the source in error messages.
    columns : list of str
        The column names. For a text file, they are set by `locate_header`, and are "1", "2", "3" and so on
        if it has no header.
    has_header : bool
        False if `locate_header` has found no header.
    head : list of list of str
        The first rows of a text file. After `locate_header`, they start at the first data row.
    parquet : pyarrow.parquet.ParquetFile or None
        The open file, if the source is Parquet.
    """

    def __init__(self, source: TableSource) -> None:
        self.path = None if isinstance(source, pd.DataFrame) else Path(source).expanduser()
        self.name = str(self.path or "the DataFrame")
        self.columns: list[str] = []
        self.has_header = True
        self.head: list[list[str]] = []
        self.parquet: pq.ParquetFile | None = None
        self._text_file: DelimitedFile | None = None
        self._first_data_row = 0
        self._temporary_directory = LazyTemporaryDirectory()
        if isinstance(source, pd.DataFrame):
            # A named index becomes a column, unless a column already has its name.
            self._frame = source.reset_index(drop=source.index.name in (None, *source.columns))
            self.columns = [str(name).strip() for name in self._frame.columns]
        elif self.path:
            self._open_file(self.path)

    def _open_file(self, path: Path) -> None:
        if not path.is_file():
            raise InputError(f"{path} is not a file." if path.exists() else f"{path} does not exist.")
        if not path.stat().st_size:
            raise InputError(f"{path} is empty.")
        check_byte_count(path.stat().st_size, path)
        native_path = convert_to_native_format(path, self._temporary_directory)
        if is_parquet(native_path):
            with wrap_parquet_errors(path):
                self.parquet = pq.ParquetFile(native_path)
            check_row_count(self.parquet.metadata.num_rows, self.name)
            self.columns = self.parquet.schema_arrow.names
            return
        self._text_file = DelimitedFile(native_path, self.name)
        self.head = self._text_file.head
        if not any(map(any, self.head)):
            raise InputError(f"{path} is empty.")

    @property
    def estimated_row_count(self) -> int:
        """The number of rows. For a text file it is a line count, which includes empty lines."""
        if self._text_file:
            return self._text_file.line_count - self._first_data_row
        return self.parquet.metadata.num_rows if self.parquet else len(self._frame)

    def locate_header(self, expected_names: Iterable[str]) -> None:
        """Set `columns` and `has_header` of a text file, from the row that best matches `expected_names`."""
        if self._text_file is None:
            return
        detection = detect_header(self.head, expected_names)
        self.has_header = detection.has_header
        self.columns = detection.column_names
        self._first_data_row = detection.first_data_row
        self.head = self.head[self._first_data_row :]

    def assign_column_names(self, names: Sequence[str]) -> None:
        """Give the leading columns the `names`, in order. Surplus names are ignored."""
        self.columns[: len(names)] = names[: len(self.columns)]

    def find_column(self, name: str) -> int | None:
        """Return the index of the column `name`, or None. Raise InputError if several columns match equally.

        An exact match has precedence, then one that ignores case and punctuation, and then one that also
        ignores a `table.` prefix.
        """
        indices = [index for index, column in enumerate(self.columns) if column == name]
        normalized_name = normalize_name(name)
        if not indices:
            indices = [
                index
                for index, column in enumerate(self.columns)
                if normalize_name(column) == normalized_name
            ]
        if not indices:
            indices = [
                index
                for index, column in enumerate(self.columns)
                if normalize_name(column.rpartition(".")[2]) == normalized_name
            ]
        if len(indices) > 1:
            raise InputError(f"{self.name} has {len(indices)} columns named '{name}'. Rename all but one.")
        return indices[0] if indices else None

    def read_sample(self) -> pd.DataFrame:
        """Return the first rows, with column indices as the column labels."""
        column_indices = list(range(len(self.columns)))
        if self._text_file:
            rows = [row[: len(self.columns)] for row in self.head]
            return pd.DataFrame(rows, columns=column_indices, dtype="str")
        return next(
            self._iter_raw_batches(column_indices, _SAMPLE_ROWS), pd.DataFrame(columns=column_indices)
        )

    def close(self) -> None:
        """Release the file descriptor, because one import may read thousands of files."""
        if self.parquet:
            self.parquet.close()

    def describe_row(self, row_index: int) -> str:
        """Return "line N" for a text file, or else "row N", for the row with the index label `row_index`."""
        if self._text_file:
            return f"line {self._text_file.find_line_number(row_index)}"
        return f"row {row_index + 1}"

    def iter_batches(self, column_indices: Iterable[int]) -> Iterator[pd.DataFrame]:
        """Yield the columns at `column_indices`, labelled by those indices, without the empty rows.

        Batches of a text file also have the boolean column EXCESS_FIELDS. It marks the rows that are longer
        than the header, whose values may be in the wrong columns.
        """
        column_indices = sorted(set(column_indices))
        row_count = 0
        for batch in self._iter_raw_batches(column_indices, BATCH_ROWS):
            batch.index = pd.RangeIndex(row_count, row_count + len(batch))
            row_count += len(batch)
            check_row_count(row_count - self._first_data_row, self.name)
            if self._text_file:
                batch = batch.loc[self._first_data_row :]
                excess_indices = range(len(self.columns), self._text_file.field_count)
                excess_columns = [batch.pop(index) for index in excess_indices]
                batch[EXCESS_FIELDS] = ~_find_empty_rows(excess_columns, len(batch))
            is_empty = _find_empty_rows([batch[index] for index in column_indices], len(batch))
            if not is_empty.all():
                yield batch[~is_empty] if is_empty.any() else batch

    def _iter_raw_batches(self, column_indices: list[int], max_rows: int) -> Iterator[pd.DataFrame]:
        """Yield every row. For a text file, this includes titles, the header and the fields beyond the header."""
        if self._text_file:
            field_indices = [*column_indices, *range(len(self.columns), self._text_file.field_count)]
            for batch in self._text_file.iter_batches(field_indices, max_rows):
                yield batch.to_pandas().set_axis(field_indices, axis=1)
        elif self.parquet and self.path:
            names = {index: self.parquet.schema_arrow.names[index] for index in column_indices}
            with wrap_parquet_errors(self.path):
                for batch in self.parquet.iter_batches(max_rows, columns=list(names.values())):
                    columns = {index: _to_series(batch[name]) for index, name in names.items()}
                    yield pd.DataFrame(columns, copy=False)
        else:
            for start in range(0, len(self._frame), max_rows):
                yield self._frame.iloc[start : start + max_rows, column_indices].set_axis(
                    column_indices, axis=1
                )

    def read_all_rows(
        self, optional_names: Sequence[str], headerless_names: Sequence[str], required_names: Sequence[str]
    ) -> pd.DataFrame:
        """Load the table into memory, with index labels that `describe_row` accepts.

        `optional_names`, `headerless_names` and `required_names` correspond to the parameters `expect`,
        `names` and `require` of `read_table`.
        """
        canonical_names = list(dict.fromkeys([*optional_names, *headerless_names, *required_names]))
        self.locate_header(canonical_names)
        if not self.has_header:
            self.assign_column_names(headerless_names)
        self._rename_to_canonical(canonical_names)
        self._check_required_columns(required_names)
        if self.path:
            check_cell_count(self.estimated_row_count * len(self.columns), self.name)
        batches = list(self.iter_batches(range(len(self.columns))))
        if not batches:
            raise InputError(f"{self.name} has no rows.")
        frame = pd.concat(batches)
        if self._text_file:
            frame = self._clean_text_rows(frame)
        return frame.set_axis(self.columns, axis=1)

    def _rename_to_canonical(self, canonical_names: list[str]) -> None:
        """Rename the columns that match `canonical_names`. Direct matches have precedence over aliases."""
        name_by_index = {}
        for name in canonical_names:
            index = self.find_column(name)
            if index is not None:
                name_by_index[index] = name
        for name in canonical_names:
            if name in name_by_index.values():
                continue
            for alias in get_aliases(name):
                index = self.find_column(alias)
                if index is not None and index not in name_by_index:
                    name_by_index[index] = name
                    break
        self.columns = [name_by_index.get(index, name) for index, name in enumerate(self.columns)]

    def _check_required_columns(self, required_names: Sequence[str]) -> None:
        missing_names = [name for name in required_names if name not in self.columns]
        if missing_names:
            detail = f"Its columns are: {', '.join(self.columns)}" if self.has_header else "It has no header"
            raise InputError(f"{self.name} needs the columns {', '.join(missing_names)}. {detail}.")

    def _clean_text_rows(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Strip the values of `frame` and remove a footer row. Raise InputError if a row has excess fields."""
        has_excess_fields = frame.pop(EXCESS_FIELDS)
        if has_excess_fields.any():
            raise InputError(
                f"{self.name}, {self.describe_row(has_excess_fields.idxmax())}, has {EXCESS_FIELDS}. "
                "Quote any value that contains the separator."
            )
        frame = frame.apply(lambda column: as_text(column).replace("", None))
        if len(frame) > 1 and _FOOTER_PATTERN.fullmatch(frame.iloc[-1].dropna().iloc[0]):
            return frame.iloc[:-1]
        return frame


def read_table(
    source: TableSource, expect: Sequence[str] = (), *, names: Sequence[str] = (), require: Sequence[str] = ()
) -> pd.DataFrame:
    """Load a table of any supported format into memory.

    Title rows, empty rows and a totals row of a text file are skipped. A column that matches a name in
    `expect`, `names` or `require`, or one of its aliases, is renamed to that name.

    Parameters
    ----------
    source : str, pathlib.Path or pandas.DataFrame
        The table.
    expect : sequence of str, optional
        The names of optional columns.
    names : sequence of str, optional
        The column names, in order, for a file without a header. A file with a header keeps its own order.
    require : sequence of str, optional
        The names of the columns that must be present.

    Returns
    -------
    pandas.DataFrame
        All columns. The values of a text file remain strings, with NaN where empty; convert them with
        `to_numbers`, `to_degrees`, `to_times` or `to_ids`.

    Raises
    ------
    InputError
        If the source cannot be read, has no rows, exceeds a size limit, lacks a required column, or has a row
        with more fields than its header.
    """
    return Table(source).read_all_rows(expect, names, require).reset_index(drop=True)


def get_first_matching_column(frame: pd.DataFrame, names: Iterable[str]) -> pd.Series | None:
    """Return the column of `frame` for the first of `names` that matches, ignoring case and punctuation."""
    label_by_normalized_name = {normalize_name(label): label for label in frame}
    for name in map(normalize_name, names):
        if name in label_by_normalized_name:
            return frame[label_by_normalized_name[name]]
    return None


def _to_series(column: pa.Array) -> pd.Series:
    # pandas converts integers with nulls to floats by default, which would drop digits of long ids.
    is_nullable_integer = pa.types.is_integer(column.type) and column.null_count
    return column.to_pandas(types_mapper=pd.ArrowDtype if is_nullable_integer else None)


def _find_empty_rows(columns: Sequence[pd.Series], row_count: int) -> np.ndarray:
    """Return a mask of the rows in which all `columns` are null or whitespace."""
    is_empty = np.ones(row_count, bool)
    for column in columns:
        if not is_empty.any():
            break
        is_null = column.isna().to_numpy()
        if column.dtype.kind != "O" or is_null.all():
            is_empty &= is_null
        else:
            is_empty &= (as_text(column) == "").to_numpy()
    return is_empty
