"""Conversion between a `stationarity.Panel` and a long-format table, with one row per subject and time."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from hexcommon.errors import InputError
from simulator.readers import read_table, to_ids, to_numbers, to_times
from simulator.readers.tables.text import as_labels, as_text, is_blank
from stationarity import Panel
from stationarity.states import MAX_CATEGORIES, decode_states, format_category

# The limit on subjects x time steps x values per step.
MAX_PANEL_SIZE = 200_000_000
# The limit on the number of time steps per distinct time in the table.
MAX_STEPS_PER_OBSERVED_TIME = 100
# A text column is detected as a state only within these limits.
MAX_DETECTED_CATEGORIES = 12
MAX_MISSING_LABEL_FRACTION = 0.1
# A column is text if less than this fraction of its values is numeric.
MIN_NUMERIC_FRACTION = 0.5
# If more than this fraction of the actions is numeric, the others are errors rather than labels.
MAX_NUMERIC_LABEL_FRACTION = 0.9
# Numeric times in this range may be dates in the format YYYYMMDD.
MIN_COMPACT_DATE = 1900_01_01
MAX_COMPACT_DATE = 2100_12_31
DECIMAL_MARKS = ("point", "comma")
# The `np.pad` widths that extend a (subject, step) array by one step, to the length of the states.
_FINAL_STEP_PADDING = ((0, 0), (0, 1))


@dataclass(frozen=True)
class PanelFile:
    """A panel of N subjects and T time steps, with a record of how its table was read.

    Attributes
    ----------
    panel : stationarity.Panel
        The states, actions and rewards.
    subjects : list
        The N subject ids, as in the table.
    times : list
        The T + 1 times of the states.
    groups : ndarray of shape (N, T), or None
        The code of each transition's value in the `group` column, or NaN if it is missing. None without `group`.
    ignored_columns : list of str
        The non-numeric columns that were not used as states.
    row_count : int
        The number of rows in the table.
    dropped : dict of str to int
        The number of rows that start no transition, by reason. A subject's final state does not count as dropped.
    """

    panel: Panel
    subjects: list[Any]
    times: list[Any]
    groups: np.ndarray | None
    ignored_columns: list[str]
    row_count: int
    dropped: dict[str, int]

    def format_summary(self) -> list[str]:
        """Return lines that describe the panel, the ignored columns and the dropped rows."""
        panel = self.panel
        state_descriptions = [
            f"{variable.name} ({', '.join(variable.categories)})" if variable.categories else variable.name
            for variable in panel.variables
        ]
        lines = [
            f"Read {panel.observed.sum():,} transitions of {panel.n_subjects:,} subjects over "
            f"{panel.time_index.format_duration(panel.n_steps)}. State: {', '.join(state_descriptions)}. "
            f"Actions: {', '.join(map(str, panel.action_names))}."
        ]
        if self.ignored_columns:
            lines.append(
                f"Ignored non-numeric columns: {', '.join(self.ignored_columns)}. "
                "To use a text column as a state, name it with --state."
            )
        for reason, count in self.dropped.items():
            lines.append(f"Dropped {count:,} of {self.row_count:,} rows: {reason}.")
        return lines


class _RoleColumns(NamedTuple):
    """The names of the columns that every panel table has."""

    subject: str
    time: str
    action: str
    reward: str


class _ParsedRows(NamedTuple):
    """The distinct rows of a panel table, with subjects, times and categorical states replaced by indices."""

    table: pd.DataFrame
    subjects: list[Any]
    times: np.ndarray
    category_labels: dict[str, list[str]]


def read_panel(
    source: str | Path | pd.DataFrame,
    *,
    subject: str = "subject",
    time: str = "time",
    action: str = "action",
    reward: str = "reward",
    states: Sequence[str] = (),
    categories: Sequence[str] = (),
    group: str | None = None,
    date_order: str | None = None,
) -> PanelFile:
    """Read a panel from a long-format table.

    Each row contains the state at its time, the action taken in that state, and the reward that followed. The rows
    may be in any order.

    Parameters
    ----------
    source : str, Path or DataFrame
        The table, or the path of its file.
    subject, time, action, reward : str
        The names of these columns. Times are numbers or dates at regular steps.
    states : sequence of str, optional
        The state columns. A text column is categorical. The default is every other numeric column, and every text
        column with a few labels that vary over both subjects and time.
    categories : sequence of str, optional
        Numeric state columns to treat as categorical. They are added to `states`.
    group : str, optional
        A column whose equal values mark dependent rows. It supplies `PanelFile.groups`.
    date_order : {"day-first", "month-first"}, optional
        How to parse ambiguous dates.

    Returns
    -------
    PanelFile
        The panel, with its subject ids, its times and the counts of dropped rows.

    Raises
    ------
    InputError
        If a column is missing, empty or named twice; a value cannot be parsed; a subject has two different rows at
        one time; or the times do not lie on a common regular grid.
    """
    roles = _RoleColumns(subject, time, action, reward)
    _check_distinct_columns(roles, states, categories)
    group_columns = [group] if group else []
    named_columns = list(dict.fromkeys([*roles, *states, *categories, *group_columns]))
    frame = read_table(source, require=named_columns)
    row_count = len(frame)

    ignored_columns: list[str] = []
    if not states:
        states, ignored_columns = _detect_state_columns(frame, named_columns, roles)
    state_columns = [*states, *(name for name in dict.fromkeys(categories) if name not in states)]
    if not state_columns:
        raise InputError(
            f"There is no state column: no column other than {', '.join(named_columns)} is numeric. "
            "Name one with --state."
        )

    has_key = (as_text(frame[subject]) != "").to_numpy() & ~is_blank(frame[time])
    frame = frame[has_key]
    if frame.empty:
        raise InputError(f"No row has values in both the columns '{subject}' and '{time}'.")
    rows = _parse_rows(frame, roles, state_columns, categories, date_order)
    panel = _build_panel(rows, roles, state_columns)

    dropped_counts = {
        "no subject or time": row_count - len(frame),
        "repeated": len(frame) - len(rows.table),
        **_count_unused_rows(panel, rows.table, roles, state_columns),
    }
    if dropped_counts["no next state"] > panel.observed.sum() + len(rows.subjects):
        raise InputError(
            f"Most rows have no row of the same subject at the next '{time}'. All subjects must share one regular "
            "time grid: round the times, or number the steps."
        )
    return PanelFile(
        panel=panel,
        subjects=panel.subjects,
        times=panel.times,
        groups=_encode_groups(frame.loc[rows.table.index, group], rows, roles) if group else None,
        ignored_columns=ignored_columns,
        row_count=row_count,
        dropped={reason: count for reason, count in dropped_counts.items() if count},
    )


def panel_frame(panel: Panel) -> pd.DataFrame:
    """Convert a panel to the long-format table that `read_panel` reads by default.

    Parameters
    ----------
    panel : stationarity.Panel
        The panel to convert.

    Returns
    -------
    DataFrame
        One row per observed state, with the columns `subject`, `time`, one per state variable, `action` and
        `reward`. The action and the reward are missing at the final time.
    """
    subject_indices, step_indices = np.nonzero(~np.isnan(panel.states).any(axis=2))
    # The action code -1 selects the final None.
    action_labels = np.array([*panel.action_names, None])
    action_codes = np.pad(panel.actions, _FINAL_STEP_PADDING, constant_values=-1)
    rewards = np.pad(panel.rewards, _FINAL_STEP_PADDING, constant_values=np.nan)
    return pd.DataFrame(
        {
            "subject": np.array(panel.subjects)[subject_indices],
            "time": panel.time_index.times[step_indices],
            **decode_states(panel.states[subject_indices, step_indices], panel.variables),
            "action": action_labels[action_codes[subject_indices, step_indices]],
            "reward": rewards[subject_indices, step_indices],
        }
    )


def _check_distinct_columns(roles: _RoleColumns, states: Sequence[str], categories: Sequence[str]) -> None:
    names = [*roles, *states]
    duplicates = [name for name in names if names.count(name) > 1]
    duplicates += [name for name in categories if name in roles]
    if duplicates:
        raise InputError(
            f"Column '{duplicates[0]}' is named twice. The subject, time, action, reward and states must be "
            "different columns."
        )


def _detect_state_columns(
    frame: pd.DataFrame, named_columns: list[str], roles: _RoleColumns
) -> tuple[list[str], list[str]]:
    """Split the columns outside `named_columns` into states and ignored columns.

    The unnamed index column that pandas and R write is in neither list.
    """
    candidates = [
        name
        for column_number, name in enumerate(frame.columns, start=1)
        if name not in (*named_columns, str(column_number), "Unnamed: 0")
    ]
    if len(set(candidates)) < len(candidates):
        raise InputError(f"Two state columns have the same name: {', '.join(candidates)}. Rename one.")
    state_columns = [
        name for name in candidates if _has_numbers(frame[name]) or _is_categorical_state(frame, name, roles)
    ]
    ignored_columns = [name for name in candidates if name not in state_columns]
    return state_columns, ignored_columns


def _is_categorical_state(frame: pd.DataFrame, column: str, roles: _RoleColumns) -> bool:
    """Return whether `column` has a few labels, is rarely missing, and is more than a subject, time or action."""
    labels = _normalize_labels(frame[column])
    if not 1 < labels.nunique() <= MAX_DETECTED_CATEGORIES:
        return False
    if labels.isna().mean() > MAX_MISSING_LABEL_FRACTION:
        return False
    varies_within_subject = labels.groupby(frame[roles.subject].to_numpy()).nunique().max() > 1
    varies_within_time = labels.groupby(frame[roles.time].to_numpy()).nunique().max() > 1
    has_one_subject = frame[roles.subject].nunique() == 1
    has_several_actions = _normalize_labels(frame[roles.action]).groupby(labels).nunique().max() > 1
    return bool(varies_within_subject and (varies_within_time or has_one_subject) and has_several_actions)


def _has_numbers(values: pd.Series) -> bool:
    if values.dtype.kind == "M":
        return False
    return any(to_numbers(values, mark).notna().any() for mark in DECIMAL_MARKS)


def _is_text(values: pd.Series) -> bool:
    """Return whether most non-blank `values` are non-numeric. A few words among numbers are errors instead."""
    if values.dtype.kind in "iuf":
        return False
    non_blank_values = values[~is_blank(values)]
    if non_blank_values.empty:
        return False
    numeric_fraction = max(to_numbers(non_blank_values, mark).notna().mean() for mark in DECIMAL_MARKS)
    return numeric_fraction < MIN_NUMERIC_FRACTION


def _parse_rows(
    frame: pd.DataFrame,
    roles: _RoleColumns,
    state_columns: list[str],
    categories: Sequence[str],
    date_order: str | None,
) -> _ParsedRows:
    """Parse the columns of `frame`, and drop repeated rows. Raise InputError if two rows conflict."""
    category_codes = {}
    category_labels = {}
    for name in state_columns:
        if name in categories or _is_text(frame[name]):
            category_codes[name], category_labels[name] = _encode_categories(frame[name])
    numeric_columns = [name for name in (*state_columns, roles.reward) if name not in category_codes]

    table = pd.DataFrame(
        {name: _parse_numbers(frame, name, numeric_columns, roles) for name in numeric_columns}
    )
    table = table.assign(**category_codes)
    table[roles.action] = _parse_actions(frame[roles.action])
    table[roles.subject], subjects = pd.factorize(to_ids(frame[roles.subject]), sort=True)

    # A time step stores the numeric columns, the action and an indicator for each category.
    indicator_count = sum(min(len(labels), MAX_CATEGORIES) for labels in category_labels.values())
    values_per_step = len(numeric_columns) + 1 + indicator_count
    max_step_count = MAX_PANEL_SIZE // (len(subjects) * values_per_step)
    table[roles.time], times = _assign_steps(_parse_times(frame[roles.time], date_order), max_step_count)

    table = table.drop_duplicates()
    is_conflict = table.duplicated([roles.subject, roles.time])
    if is_conflict.any():
        row = frame.loc[is_conflict.idxmax()]
        raise InputError(
            f"Subject {row[roles.subject]} has two different rows at time {row[roles.time]}. Remove one of them."
        )
    return _ParsedRows(table, subjects.tolist(), times, category_labels)


def _encode_categories(values: pd.Series) -> tuple[np.ndarray, list[str]]:
    """Return the code of each of `values`, which is NaN for a blank, and the label of each code."""
    numbers = None if _is_text(values) else to_numbers(values)
    is_numeric = numbers is not None and is_blank(values[numbers.isna()]).all()
    codes, labels = pd.factorize(numbers if is_numeric else _normalize_labels(values), sort=True)
    if len(labels) == 0:
        raise InputError(f"Column '{values.name}' is empty.")
    return np.where(codes < 0, np.nan, codes), [format_category(label) for label in labels.tolist()]


def _normalize_labels(values: pd.Series) -> pd.Series:
    """Replace each of `values` by the most frequent spelling of its label.

    Spellings may differ in case, character width, spacing and a final full stop. A blank value is missing, but
    "none" is a label.
    """
    text = as_labels(values).str.replace("[\\s\u00a0]+", " ", regex=True)
    # The spellings are in ascending order of frequency, so the most frequent one is the last stored for its key.
    spellings = text.value_counts().sort_index().sort_values(kind="stable").index
    keys = spellings.str.normalize("NFKC").str.casefold().str.rstrip(".")
    label_by_key = dict(zip(keys, spellings, strict=True))
    label_by_spelling = {spelling: label_by_key[key] for spelling, key in zip(spellings, keys, strict=True)}
    labels = text.map(label_by_spelling).astype(object)
    return labels.mask(is_blank(values) & (text.str.lower() != "none"))


def _parse_numbers(
    frame: pd.DataFrame, column: str, numeric_columns: list[str], roles: _RoleColumns
) -> pd.Series:
    """Parse `column` as numbers. The other `numeric_columns` help to detect the decimal mark."""
    numbers = to_numbers(frame[column], beside=[frame[name] for name in numeric_columns if name != column])
    unparsed_rows = frame[numbers.isna()]
    is_blank_row = is_blank(unparsed_rows[column])
    if is_blank_row.sum() == len(frame):
        raise InputError(f"Column '{column}' is empty.")
    invalid_rows = unparsed_rows[~is_blank_row]
    if not invalid_rows.empty:
        row = invalid_rows.iloc[0]
        raise InputError(
            f"Column '{column}' contains {row[column]!r} for subject {row[roles.subject]} at time {row[roles.time]}, "
            "which is not a finite number. Correct or delete the value, name the state columns with --state, "
            "or name a categorical column with --category."
        )
    return numbers


def _parse_actions(values: pd.Series) -> pd.Series:
    """Parse `values` as numbers if all non-blank ones are numeric, and otherwise as normalized labels."""
    numbers = to_numbers(values)
    if numbers.notna().any() and is_blank(values[numbers.isna()]).all():
        return numbers
    if numbers.notna().mean() > MAX_NUMERIC_LABEL_FRACTION:
        invalid_value = values[numbers.isna() & ~is_blank(values)].iloc[0]
        raise InputError(
            f"The actions in column '{values.name}' are numbers, except for {invalid_value!r}. "
            "Correct or delete that value."
        )
    return _normalize_labels(values)


def _parse_times(values: pd.Series, date_order: str | None) -> pd.Series:
    """Parse `values` as numbers or as dates."""
    times = to_numbers(values)
    if values.dtype.kind == "M" or times.notna().mean() < MIN_NUMERIC_FRACTION:
        times = to_times(values, date_order)
    elif times.between(MIN_COMPACT_DATE, MAX_COMPACT_DATE).all():
        # As numbers, the consecutive days 20240131 and 20240201 would be 70 steps apart.
        dates = pd.to_datetime(times.astype(int).astype(str), format="%Y%m%d", errors="coerce")
        if dates.notna().all():
            times = dates
    if times.isna().any():
        invalid_value = values[times.isna()].iloc[0]
        raise InputError(
            f"The time {invalid_value!r} in column '{values.name}' is neither a number nor a date."
        )
    return times


def _assign_steps(row_times: pd.Series, max_step_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the step index of each of `row_times`, and the time of each step, including steps without rows.

    The length of a step is the median gap between consecutive distinct times.
    """
    time_codes, observed_times = pd.factorize(row_times, sort=True)
    if len(observed_times) < 2:
        raise InputError(f"All rows have the same time, {observed_times[0]}, so there is no transition.")
    gaps = np.diff(observed_times.to_numpy()).astype(float)
    step_length = np.quantile(gaps, 0.5, method="lower")
    steps_per_gap = np.maximum(1, np.round(gaps / step_length))
    step_count = steps_per_gap.sum()
    if step_count >= min(max_step_count, MAX_STEPS_PER_OBSERVED_TIME * len(observed_times)):
        raise InputError(
            f"The times from {observed_times[0]} to {observed_times[-1]} span {step_count:,.0f} steps, which is too "
            "many for these data. Look for a mistyped time, or round the times to a coarser step."
        )

    observed_steps = np.r_[0, steps_per_gap.cumsum()].astype(int)
    step_times = (
        pd.Series(observed_times, observed_steps).reindex(range(observed_steps[-1] + 1)).interpolate()
    )
    if step_times.dtype.kind != "M" and (step_times % 1 == 0).all():
        step_times = step_times.astype(int)
    return observed_steps[time_codes], step_times.to_numpy()


def _scatter_to_grid(values: np.ndarray, rows: _ParsedRows, roles: _RoleColumns) -> np.ndarray:
    """Arrange `values`, which has one entry per row, by subject and step. Entries without a row are NaN."""
    shape = (len(rows.subjects), len(rows.times), *values.shape[1:])
    grid = np.full(shape, np.nan, dtype=values.dtype)
    grid[rows.table[roles.subject].to_numpy(), rows.table[roles.time].to_numpy()] = values
    return grid


def _build_panel(rows: _ParsedRows, roles: _RoleColumns, state_columns: list[str]) -> Panel:
    states = _scatter_to_grid(rows.table[state_columns].to_numpy(), rows, roles)
    actions = _scatter_to_grid(rows.table[roles.action].to_numpy(), rows, roles)
    rewards = _scatter_to_grid(rows.table[roles.reward].to_numpy(), rows, roles)
    # No transition starts at the final time, so its actions and rewards are omitted.
    return Panel(
        states,
        actions[:, :-1],
        rewards[:, :-1],
        state_names=state_columns,
        categories=rows.category_labels,
        subjects=rows.subjects,
        times=rows.times,
        reward_name=roles.reward,
    )


def _encode_groups(values: pd.Series, rows: _ParsedRows, roles: _RoleColumns) -> np.ndarray:
    """Return the group code of each transition, by subject and step. It is NaN where `values` is empty."""
    codes, _ = pd.factorize(as_labels(values).replace("", None), sort=True)
    return _scatter_to_grid(np.where(codes < 0, np.nan, codes), rows, roles)[:, :-1]


def _count_unused_rows(
    panel: Panel, table: pd.DataFrame, roles: _RoleColumns, state_columns: list[str]
) -> dict[str, int]:
    """Count the rows of `table` that start no transition of `panel`, by the first reason that applies."""
    subject_indices = table[roles.subject].to_numpy()
    step_indices = table[roles.time].to_numpy()
    missing_masks = {
        "no state": table[state_columns].isna().any(axis=1).to_numpy(),
        "no action": table[roles.action].isna().to_numpy(),
        "no reward": table[roles.reward].isna().to_numpy(),
    }
    starts_transition = np.pad(panel.observed, _FINAL_STEP_PADDING)[subject_indices, step_indices]
    last_steps = pd.Series(step_indices).groupby(subject_indices).transform("max").to_numpy()
    is_final_state = (step_indices == last_steps) & missing_masks["no action"] & missing_masks["no reward"]

    is_uncounted = ~starts_transition & ~is_final_state
    counts = {}
    for reason, is_missing in missing_masks.items():
        counts[reason] = int((is_uncounted & is_missing).sum())
        is_uncounted &= ~is_missing
    counts["no next state"] = int(is_uncounted.sum())
    return counts
