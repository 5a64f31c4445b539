"""Reading and validating a user's table as an `ExperimentLog`."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from dispatch.experiments.log import ExperimentLog
from hexcommon.errors import InputError, format_suggestion
from simulator.readers.layouts.options import find_timezone
from simulator.readers.tables.numbers import to_numbers
from simulator.readers.tables.synonyms import normalize_name
from simulator.readers.tables.table import Table, TableSource
from simulator.readers.tables.text import as_text, is_blank
from simulator.readers.tables.times import SECOND, infer_date_order, parse_times_of_day, parse_timestamps

REQUIRED_COLUMNS = ("time", "arm", "outcome")
STANDARD_COLUMNS = (*REQUIRED_COLUMNS, "region")
MAX_CATEGORIES = 12  # The limit for a categorical covariate.

_DATE_ORDERS = ("day-first", "month-first", "year-first")
_DECIMAL_MARKS = ("point", "comma")
_CONTROL_LABELS = ("control", "ctrl", "c", "baseline", "a", "0", "0.0", "false", "no", "off")
_TREATMENT_LABELS = ("treatment", "treated", "test", "t", "b", "1", "1.0", "true", "yes", "on")
_IS_TREATED_BY_LABEL = {label: label in _TREATMENT_LABELS for label in _CONTROL_LABELS + _TREATMENT_LABELS}
_BOOLEAN_VALUES = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}
_TYPE_DETECTION_ROWS = 100
_MAX_LABELS_IN_MESSAGE = 8
# These column names indicate a value that is determined before dispatch, so that the policy cannot affect it.
_COVARIATE_NAME = re.compile(
    r"(?i)(cov(ariates?)?|x|pre_?period|baseline|forecast|requested|weather|rain(fall)?|temperature|holiday)"
    r"([\W\d_].*)?|.*[\W_]forecast|requests|demand"
)


class ParsedLog(NamedTuple):
    """The `log`, the number of rows that were `dropped` for each reason, and `notes` for the user."""

    log: ExperimentLog
    dropped: dict[str, int]
    notes: list[str]


def read_log(
    source: TableSource,
    columns: Mapping[str, str],
    covariates: Sequence[str] | None,
    control: str | None,
    timezone: str | None,
    date_order: str | None,
    decimal: str | None,
) -> ParsedLog:
    """Read the log in `source`. The other arguments are those of `analyse_experiment`.

    A row with a blank time, arm or outcome is dropped. Any other value that cannot be parsed raises InputError.
    """
    _check_choice("date_order", date_order, _DATE_ORDERS)
    _check_choice("decimal", decimal, _DECIMAL_MARKS)
    table = Table(source)
    rows, dropped = _drop_incomplete_rows(_read_columns(table, columns, covariates or ()))
    if rows.empty:
        raise InputError(f"{table.name} has no row with all of time, arm and outcome.")

    parser = _ColumnParser(table, rows, decimal)
    time_s, clock_s = parser.parse_times(timezone, date_order)
    log = ExperimentLog(
        time_s=time_s,
        clock_s=clock_s,
        is_treated=parser.parse_arms(control),
        outcome=parser.parse_outcomes(),
        region=parser.parse_regions(),
        covariates=parser.parse_covariates(covariates),
    )
    return ParsedLog(log.sort_by_time(), dropped, parser.notes)


class _ColumnParser:
    """Parses the columns of `rows`, which were read from `table`, and collects `notes` for the user."""

    def __init__(self, table: Table, rows: pd.DataFrame, decimal: str | None) -> None:
        self._table = table
        self._rows = rows
        self._decimal = decimal
        self.notes: list[str] = []

    def parse_times(self, timezone: str | None, date_order: str | None) -> tuple[np.ndarray, np.ndarray]:
        """Return the `time_s` and `clock_s` of `ExperimentLog`."""
        times = _join_dates_and_times(self._rows)
        timestamps = parse_timestamps(times, date_order or infer_date_order([times]))
        self._reject_invalid_rows(
            np.isnat(timestamps.wall_clock), "time", "is not a date and time. Write it like 2024-03-04 08:30"
        )
        if timezone and timestamps.utc is None:
            raise InputError(
                f"--timezone {timezone} would do nothing: the times have no UTC offset, and are read as local."
            )
        if timestamps.needs_timezone and not timezone:
            self.notes.append("Times and day boundaries are in UTC. --timezone converts them to local time.")
        local_times = timestamps.to_local_time(timezone and find_timezone(timezone))
        clock_s = (local_times - np.datetime64(0, "us")) / SECOND
        if timestamps.utc is None or np.isnat(timestamps.utc).any():
            return clock_s, clock_s
        first_row = timestamps.utc.argmin()
        time_s = clock_s[first_row] + (timestamps.utc - timestamps.utc[first_row]) / SECOND
        return time_s, clock_s

    def parse_arms(self, control: str | None) -> np.ndarray:
        """Return whether each row is treated. `control` is the control's label, or None for the standard labels."""
        labels = _normalise_labels(self._rows["arm"])
        distinct_labels = sorted(labels.unique())
        label_list = ", ".join(distinct_labels[:_MAX_LABELS_IN_MESSAGE])
        if control is not None:
            control_label = _normalise_labels(pd.Series([control]))[0]
            if control_label not in distinct_labels or len(distinct_labels) > 2:
                raise InputError(
                    f"--control {control} needs that arm and one other. {self._table.name} has: {label_list}."
                )
            return (labels != control_label).to_numpy(bool)
        # Two labels for the same arm are ambiguous: among A, B and C, `c` is not the control, and beside
        # `control`, `a` is a treatment.
        arms = [_IS_TREATED_BY_LABEL[label] for label in distinct_labels if label in _IS_TREATED_BY_LABEL]
        if len(set(arms)) < len(arms):
            raise InputError(
                f"{self._table.name} has the arms {label_list}. Keep two, and call them control and treatment."
            )
        is_treated = labels.map(_IS_TREATED_BY_LABEL)
        self._reject_invalid_rows(
            is_treated.isna(), "arm", "is neither control nor treatment. --control names the control's label"
        )
        return is_treated.to_numpy(bool)

    def parse_outcomes(self) -> np.ndarray:
        """Return each row's outcome as a float."""
        outcomes = self._parse_numbers("outcome")
        self._reject_invalid_rows(outcomes.isna(), "outcome", "is not a number")
        return outcomes.to_numpy()

    def parse_regions(self) -> np.ndarray:
        """Return each row's region index, which is 0 if there is no `region` column."""
        if "region" not in self._rows:
            return np.zeros(len(self._rows), np.intp)
        region_indices, _ = pd.factorize(_normalise_labels(self._rows["region"]), sort=True)
        return region_indices

    def parse_covariates(self, requested: Sequence[str] | None) -> dict[str, np.ndarray]:
        """Parse the `requested` columns or, if that is None, those whose names indicate a covariate."""
        extra_columns = [name for name in self._rows if name not in (*STANDARD_COLUMNS, "date")]
        detected = [name for name in extra_columns if _COVARIATE_NAME.fullmatch(name)]
        covariates = {}
        for name in detected if requested is None else requested:
            values = self._parse_covariate(name)
            if values is not None:
                covariates[name] = values
            elif requested is not None:
                raise InputError(f"The covariate {name} needs numbers, or from 1 to {MAX_CATEGORIES} labels.")
        unused_columns = [name for name in extra_columns if name not in covariates]
        if requested is None and unused_columns:
            self.notes.append(
                f"Not used: {', '.join(unused_columns)}. "
                "Name a column in --covariates only if the policy cannot affect it."
            )
        return covariates

    def _parse_covariate(self, column: str) -> np.ndarray | None:
        """Return `column` as numbers if most values are, or else as dummy variables, or else return None."""
        values = self._parse_numbers(column)
        is_missing = is_blank(self._rows[column])
        if values.notna().sum() > (~is_missing).sum() / 2:
            self._reject_invalid_rows(values.isna() & ~is_missing, column, "is not a number")
            return values.to_numpy()[:, None]
        labels = _normalise_labels(self._rows[column]).mask(is_missing)
        if 0 < labels.nunique() <= MAX_CATEGORIES:
            return pd.get_dummies(labels, drop_first=True, dtype=float).to_numpy()
        return None

    def _parse_numbers(self, column: str) -> pd.Series:
        """Return the numbers or booleans in `column` as floats, with NaN where parsing fails."""
        values = self._rows[column]
        if values.dtype.kind in "iuf":
            return to_numbers(values)
        if as_text(values[:_TYPE_DETECTION_ROWS]).str.casefold().isin(_BOOLEAN_VALUES).any():
            return as_text(values).str.casefold().map(_BOOLEAN_VALUES).astype(float)
        # The other columns help to detect the decimal mark.
        other_columns = [self._rows[name] for name in self._rows if name not in (column, "time")]
        return to_numbers(values, self._decimal, other_columns)

    def _reject_invalid_rows(self, is_invalid: np.ndarray | pd.Series, column: str, problem: str) -> None:
        """Raise InputError with the location and value of the first invalid row, if there is one."""
        if is_invalid.any():
            row = self._rows.index[np.argmax(is_invalid)]
            value = as_text(self._rows[column])[row]
            raise InputError(
                f"{self._table.name}, {self._table.describe_row(row)}: {column} '{value}' {problem}."
            )


def _check_choice(parameter: str, value: str | None, choices: Sequence[str]) -> None:
    if value is not None and value not in choices:
        raise InputError(f"Invalid {parameter} '{value}'. {format_suggestion(str(value), choices)}")


def _read_columns(table: Table, columns: Mapping[str, str], covariates: Sequence[str]) -> pd.DataFrame:
    """Read `table`, and rename its columns by `columns`, which maps standard names to the table's names."""
    for standard_name in columns:
        if standard_name not in STANDARD_COLUMNS:
            suggestion = format_suggestion(standard_name, STANDARD_COLUMNS)
            raise InputError(f"A log has no column '{standard_name}' to map. {suggestion}")
    reserved_names = {*STANDARD_COLUMNS, *map(normalize_name, columns.values())}
    conflicts = set(map(normalize_name, covariates)) & reserved_names
    if conflicts:
        raise InputError(
            f"The column {conflicts.pop()} is the time, arm, outcome or region, so it cannot be a covariate too."
        )
    required_names = [*(columns.get(name, name) for name in REQUIRED_COLUMNS), *columns.values(), *covariates]
    optional_names = [] if "region" in columns else ["region"]
    rows = table.read_all_rows(optional_names, REQUIRED_COLUMNS, list(dict.fromkeys(required_names)))

    shadowed_names = [name for name in columns if name in rows and name not in columns.values()]
    rows = rows.drop(columns=shadowed_names)
    rows = rows.rename(columns={table_name: standard_name for standard_name, table_name in columns.items()})
    date_names = [name for name in rows if normalize_name(name) == "date" and name not in covariates]
    rows = rows.rename(columns=dict.fromkeys(date_names, "date"))
    return rows.loc[:, ~rows.columns.duplicated()]


def _drop_incomplete_rows(rows: pd.DataFrame) -> tuple[pd.DataFrame, dict[str, int]]:
    """Return the rows that have all of `REQUIRED_COLUMNS`, and the number of other rows by reason."""
    dropped = {}
    for column in REQUIRED_COLUMNS:
        is_missing = is_blank(rows[column])
        if is_missing.any():
            dropped[f"no {column}"] = int(is_missing.sum())
            rows = rows[~is_missing]
    return rows, dropped


def _join_dates_and_times(rows: pd.DataFrame) -> pd.Series:
    """Return the `time` column, prefixed with the `date` column if it holds only times of day."""
    times = rows["time"]
    if "date" not in rows or times.dtype.kind != "O":
        return times
    if np.isnat(parse_times_of_day(times[:_TYPE_DETECTION_ROWS])).all():
        return times
    dates = as_text(rows["date"]).str.removesuffix(" 00:00:00")
    return (dates + " " + as_text(times)).rename("time")


def _normalise_labels(values: pd.Series) -> pd.Series:
    """Return `values` as text with normalised case, whitespace and Unicode form."""
    # A long column has few distinct labels, so each is normalised only once.
    codes, labels = pd.factorize(as_text(values))
    normalised = labels.str.normalize("NFKC").str.casefold().str.replace(r"\s+", " ", regex=True).str.strip()
    return pd.Series(normalised.take(codes), values.index)
