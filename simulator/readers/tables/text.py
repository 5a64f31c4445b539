"""Conversion of table columns to text, labels and ids."""

import unicodedata
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

_BLANK_PATTERN = r"(?i)|na|n/a|nan|nat|null|none|\\N|-"
_MAX_INT64 = 2**63 - 1
_TRIAL_CAST_ROWS = 20


def as_text(column: pd.Series) -> pd.Series:
    """Return `column` as stripped strings, with '' for missing values."""
    return column.astype("str").fillna("").str.strip()


def as_labels(column: pd.Series) -> pd.Series:
    """Return `as_text(column)` in Unicode form NFC, so that composed and decomposed accents compare equal."""
    text = as_text(column)
    is_ascii = pc.all(pc.string_is_ascii(pa.array(text, pa.large_string())), min_count=0).as_py()
    if is_ascii:
        return text
    return text.map(partial(unicodedata.normalize, "NFC")).astype("str")


def is_blank(column: pd.Series) -> np.ndarray:
    """Return a mask of the values in `column` that are empty, or a null marker such as `NA`, `null` or `-`."""
    return as_text(column).str.fullmatch(_BLANK_PATTERN).to_numpy(bool)


def to_ids(cells: pd.Series) -> pd.Series:
    """Convert a column to ids without losing digits or leading zeros.

    Parameters
    ----------
    cells : pandas.Series
        A column of any dtype.

    Returns
    -------
    pandas.Series
        int64 if every value is an integer without leading zeros that fits that type. Otherwise strings,
        with '' for an empty value. The leading quote that `write_csv` adds to a formula is removed.
    """
    if cells.dtype.kind in "iu" and not cells.hasnans and (cells.empty or int(cells.max()) <= _MAX_INT64):
        return cells.astype("int64")
    text = as_labels(cells)
    # Integers that were stored in a float column end in ".0".
    if text.str.fullmatch(r"|\d+\.0+").all():
        text = text.str.replace(r"\.0+$", "", regex=True)
    if text.str.fullmatch(r"0|-?[1-9][0-9]{0,18}").all():
        integers = try_arrow_cast(text, pa.int64())
        return text if integers is None else pd.Series(integers, cells.index)
    if text.str.startswith("'").any():
        text = text.str.replace(r"^'('*[=+@-])", r"\1", regex=True)
    return text


def try_arrow_cast(column: pd.Series, arrow_type: pa.DataType) -> np.ndarray | None:
    """Cast the text of `column` to `arrow_type`, or return None if any value is not in Arrow's standard format.

    This is the fast path of the id, number and timestamp parsers.
    """
    text = pa.array(column.astype("str"))
    try:
        # Arrow is slow to fail on a long column, so try a few rows first.
        text[:_TRIAL_CAST_ROWS].cast(arrow_type)
        return np.asarray(text.cast(arrow_type))
    except pa.ArrowInvalid:
        return None
