"""Encoding of numeric and categorical state variables as numeric columns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from hexcommon.errors import InputError

MAX_CATEGORIES = 30
MISSING_LABELS = ("", "nan", "None", "<NA>")
# An undeclared variable with a smaller fraction of non-numeric values is rejected as a malformed numeric one.
MIN_TEXT_FRACTION = 0.1


@dataclass(frozen=True)
class StateVariable:
    """A numeric state variable, or a categorical one if it has `categories`.

    A categorical variable has one indicator column for each category, or a single column if it has two.
    """

    name: str
    categories: tuple[str, ...] = ()

    @property
    def is_binary(self) -> bool:
        """Whether the variable has exactly two categories."""
        return len(self.categories) == 2

    @property
    def indicator_categories(self) -> tuple[str, ...]:
        """The category that each indicator column represents. It is empty for a numeric variable."""
        return self.categories[1:] if self.is_binary else self.categories

    @property
    def column_names(self) -> list[str]:
        """The names of the variable's encoded columns."""
        if not self.categories:
            return [self.name]
        return [f"{self.name} = {category}" for category in self.indicator_categories]


def encode_states(
    states: ArrayLike, names: Sequence[str] | None, categories: Sequence[str] | Mapping[str, Sequence[str]]
) -> tuple[np.ndarray, list[StateVariable]]:
    """Encode `states`, of shape (N, T+1, p), as numeric columns, and return them with their variables.

    `categories` names the categorical variables. If it is a mapping, those variables hold the codes 0, 1, ...,
    and the mapping provides their labels.
    """
    raw_states = _to_state_array(states)
    names = _resolve_state_names(names, raw_states.shape[2], categories)
    columns = []
    variables = []
    for name, raw_values in zip(names, np.moveaxis(raw_states, 2, 0), strict=True):
        if isinstance(categories, Mapping) and name in categories:
            values = to_float_array("states", raw_values)
            labels = tuple(categories[name])
        else:
            values, labels = _encode_variable(name, raw_values, is_declared_categorical=name in categories)
        if len(labels) > MAX_CATEGORIES:
            raise InputError(
                f"The state {name!r} has {len(labels):,} categories, and the limit is {MAX_CATEGORIES}. "
                "Group them into fewer."
            )
        variable = StateVariable(name, labels)
        variables.append(variable)
        if not labels:
            columns.append(values)
        for category in variable.indicator_categories:
            columns.append(np.where(np.isnan(values), np.nan, values == labels.index(category)))
    return np.stack(columns, axis=2), variables


def decode_states(states: np.ndarray, variables: Sequence[StateVariable]) -> dict[str, np.ndarray]:
    """Convert rows of encoded `states` to the numbers or labels of each of `variables`, keyed by name."""
    boundaries = np.cumsum([len(variable.column_names) for variable in variables])[:-1]
    decoded = {}
    for variable, columns in zip(variables, np.split(states, boundaries, axis=1), strict=True):
        if not variable.categories:
            decoded[variable.name] = columns[:, 0]
            continue
        codes = (columns[:, 0] != 0).astype(int) if variable.is_binary else columns.argmax(axis=1)
        decoded[variable.name] = np.array(variable.categories)[codes]
    return decoded


def to_float_array(name: str, values: ArrayLike) -> np.ndarray:
    """Convert `values` to an array of finite numbers and NaNs. Error messages refer to the array as `name`."""
    try:
        array = np.array(values, dtype=float)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be a rectangular array of numbers, NaN if missing: {error}") from None
    if np.isinf(array).any():
        index = tuple(np.argwhere(np.isinf(array))[0].tolist())
        raise InputError(f"{name} has an infinite value at index {index}. Use NaN for missing values.")
    return array


def format_category(value: object) -> str:
    """Return the category label of `value`. The integer 2 and the float 2.0 have the same label."""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return str(value)


def _to_state_array(states: ArrayLike) -> np.ndarray:
    """Convert `states` to shape (N, T+1, p), adding the last axis if it is absent."""
    try:
        array = np.asarray(states)
    except ValueError as error:
        raise InputError(f"states must be a rectangular array, NaN if missing: {error}") from None
    if array.ndim == 2:
        array = array[:, :, None]
    if array.ndim != 3 or not array.size:
        raise InputError(f"states must have shape (N, T+1, p); got {array.shape}.")
    return array


def _resolve_state_names(
    names: Sequence[str] | None, variable_count: int, categories: Sequence[str] | Mapping[str, Sequence[str]]
) -> list[str]:
    """Return `names` or the default names, after checking that they include every name in `categories`."""
    if names is None:
        names = [f"state {index}" for index in range(variable_count)]
    names = list(names)
    if len(names) != variable_count:
        raise InputError(
            f"state_names must have one name for each of {variable_count} variables; got {names}."
        )
    unknown_names = set(categories) - set(names)
    if unknown_names:
        raise InputError(
            f"categories names {min(unknown_names)!r}, which is not one of the states: {', '.join(names)}."
        )
    return names


def _encode_variable(
    name: str, values: np.ndarray, is_declared_categorical: bool
) -> tuple[np.ndarray, tuple[str, ...]]:
    """Return numeric `values` with no labels, or the codes of categorical `values` with their labels."""
    if not is_declared_categorical and (values.dtype.kind not in "OUS" or _is_numeric(values)):
        return to_float_array("states", values), ()
    value_labels = [format_category(value) for value in values.ravel().tolist()]
    labels, label_indices = np.unique(value_labels, return_inverse=True)
    is_present = ~np.isin(labels, MISSING_LABELS)
    if not is_declared_categorical:
        text_labels = [label for label in labels[is_present] if not _is_numeric(label)]
        text_count = np.isin(labels, text_labels)[label_indices].sum()
        if text_count < MIN_TEXT_FRACTION * is_present[label_indices].sum():
            raise InputError(
                f"The state {name!r} holds numbers, except for {str(text_labels[0])!r}. Use NaN if missing."
            )
    label_codes = np.where(is_present, is_present.cumsum() - 1, np.nan)
    return label_codes[label_indices].reshape(values.shape), tuple(labels[is_present].tolist())


def _is_numeric(values: ArrayLike) -> bool:
    try:
        np.asarray(values).astype(float)
    except TypeError, ValueError:
        return False
    return True
