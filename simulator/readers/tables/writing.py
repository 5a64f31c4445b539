"""CSV output that is safe against formula injection in spreadsheets."""

from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

_FORMULA_PREFIX_PATTERN = r"'*[=+@\t\r-]"
_NEGATIVE_NUMBER_PATTERN = r"-\d+(\.\d+)?([eE][-+]?\d+)?"


def write_csv(frame: pd.DataFrame, path: str | Path, *, append: bool = False) -> None:
    """Write a table as CSV, with a leading quote on text that a spreadsheet would evaluate as a formula.

    Parameters
    ----------
    frame : pandas.DataFrame
        The table. Its index is not written.
    path : str or pathlib.Path
        The output file, which is compressed with gzip if its name ends in `.gz`.
    append : bool, default False
        Append the rows without a header, instead of replacing the file.
    """
    path = Path(path)
    header = list(_escape_formulas(pd.Series(frame.columns, dtype="str")))
    table = pa.table([_to_arrow_array(column) for _, column in frame.items()], header)
    text_columns = [column for column in table.columns if pa.types.is_large_string(column.type)]
    options = csv.WriteOptions(
        include_header=not append,
        quoting_header=_choose_quoting_style([pa.array(header, pa.string())]),
        quoting_style=_choose_quoting_style(text_columns),
    )
    compression = "gzip" if path.suffix.lower() == ".gz" else None
    with path.open("ab" if append else "wb") as file, pa.output_stream(file, compression) as stream:
        csv.write_csv(table, stream, options)


def _choose_quoting_style(text_columns: list[pa.Array]) -> str:
    """Enable quoting only if a value in `text_columns` requires it, because Arrow then quotes every string."""
    for column in text_columns:
        if pc.any(pc.match_substring_regex(column, '[,"\r\n]')).as_py():
            return "needed"
    return "none"


def _to_arrow_array(column: pd.Series) -> pa.Array:
    if column.dtype.kind == "M" and column.dt.tz is None:
        return _cast_to_coarsest_unit(column)
    if column.dtype.kind in "iuf":
        return pa.array(column)
    return pa.array(_escape_formulas(column))


def _cast_to_coarsest_unit(timestamps: pd.Series) -> pa.Array:
    """Cast `timestamps` to dates or seconds if that is lossless, so that no redundant digits are written."""
    non_null = timestamps.dropna()
    for unit, arrow_type in (("D", pa.date32()), ("s", pa.timestamp("s"))):
        if non_null.dt.floor(unit).equals(non_null):
            return pa.array(timestamps).cast(arrow_type)
    return pa.array(timestamps)


def _escape_formulas(column: pd.Series) -> pd.Series:
    text = column.astype("str")
    is_formula = text.str.match(_FORMULA_PREFIX_PATTERN) & ~text.str.fullmatch(_NEGATIVE_NUMBER_PATTERN)
    return text.mask(is_formula, "'" + text)
