"""Type checks for the columns of result tables, and the error for a result file that cannot be used."""

from pathlib import Path

import h3
import pandas as pd
from pydantic import ValidationError

from hexcommon.errors import InputError

# Columns whose dtype is not checked. Every other column must be a timestamp column or numeric.
_LABEL_COLUMNS = {
    "policy",
    "driver_id",
    "order_id",
    "status",
    "activity",
    "since",
    "source",
    "figure",
    "distance",
    "off",
    "district",
    "length",
    "world",
    "assumption",
    "settings",
}
_TIMESTAMP_COLUMNS = {"day", "request_time", "pickup_time", "start_time", "end_time"}


def make_corrupt_file_error(path: str | Path, reason: str | Exception) -> InputError:
    """Return the error for the unusable result file `path`. Of a pydantic `reason`, report the first error only."""
    if isinstance(reason, ValidationError):
        first_error = reason.errors()[0]
        key = ".".join(map(str, first_error["loc"]))
        reason = f"{key}: {first_error['msg']}"
    return InputError(f"{path} is missing or corrupt ({reason}). Rerun the command that wrote it.")


def are_valid_cell_ids(values: pd.Series) -> bool:
    """Return whether every element of `values` is an H3 cell ID in string form."""
    return all(isinstance(value, str) and h3.is_valid_cell(value) for value in values.unique().tolist())


def has_expected_type(column: pd.Series) -> bool:
    """Return whether the values of `column` have the type that its name implies."""
    if column.name == "cell":
        return are_valid_cell_ids(column)
    if column.name in _LABEL_COLUMNS or column.isna().all():
        return True
    if column.name in _TIMESTAMP_COLUMNS:
        return column.dtype.kind == "M"
    return column.dtype.kind in "iuf"
