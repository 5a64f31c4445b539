"""Heuristic column mappings, from the words in column names and from sample values.

The result is only shown to the user. No column is read on the basis of a suggestion.
"""

import re
from contextlib import suppress
from enum import Enum, auto
from typing import NamedTuple

import numpy as np
import pandas as pd

from hexcommon.errors import InputError
from hexcommon.units import KMH_PER_MPS
from simulator.geo.sphere import compute_distance_m
from simulator.readers.columns import (
    COORDINATE_COLUMNS,
    MAX_LNG,
    METRES_PER_UNIT,
    SECONDS_PER_UNIT,
    ZONE_COLUMNS,
)
from simulator.readers.tables.numbers import to_degrees, to_numbers
from simulator.readers.tables.text import as_text, is_blank
from simulator.readers.tables.times import HAS_TIME_OF_DAY_PATTERN, parse_times_of_day, parse_timestamps


class _ValueType(Enum):
    ANY = auto()
    ID = auto()
    DEGREES = auto()
    TIMESTAMP = auto()
    DURATION = auto()
    NUMBER = auto()


# A name pattern is a tuple of space-separated word lists. A column name matches if it has a word from each list.
type _NamePattern = tuple[str, ...]


class _ColumnRule(NamedTuple):
    value_type: _ValueType
    name_patterns: list[_NamePattern]  # In descending order of reliability.


class _Candidate(NamedTuple):
    name_words: set[str]
    values: pd.Series  # The non-blank sample values.


_ORIGIN = "origin orig pickup pick start starting started from begin source pu o departure"
_DESTINATION = "dest destination dropoff drop end ending ended finish finished stop to do d completed"
_LAT = "lat latitude"
_LNG = "lng lon long longitude"
_ZONE = "zone area location tract station"
_REQUEST = "request requested order ordered call called created booking booked placement placed"
_TIMESTAMP = "time date datetime timestamp at ts when"
_TRIP = "trip ride travel total"
_DURATION = f"duration time {_TRIP}"
_DISTANCE = f"distance dist length road {_TRIP}"
_SECONDS = "s sec secs second seconds"
_MINUTES = "min mins minute minutes"
_KILOMETRES = "km kms kilometers kilometres"
_MILES = "mi mile miles mileage"
_METRES = "m meters metres"
# A column whose name has one of these words is never suggested.
_EXCLUDED = (
    "wait waiting eta delay idle tip tips toll tolls tax extra surcharge discount per cancel cancellation"
)

# This pattern matches only a name that has no other word.
_BARE_ID_PATTERN = ("id",)
# A column that matches only this pattern is suggested as a duration only if its unit can be inferred.
_BARE_TIME_PATTERN = ("time",)

# The rules are applied in this order, and each source column is suggested at most once.
_RULES = {
    "origin_lat": _ColumnRule(_ValueType.DEGREES, [(_ORIGIN, _LAT)]),
    "origin_lng": _ColumnRule(_ValueType.DEGREES, [(_ORIGIN, _LNG)]),
    "dest_lat": _ColumnRule(_ValueType.DEGREES, [(_DESTINATION, _LAT)]),
    "dest_lng": _ColumnRule(_ValueType.DEGREES, [(_DESTINATION, _LNG)]),
    "dropoff_time": _ColumnRule(_ValueType.TIMESTAMP, [(_DESTINATION,)]),
    "request_time": _ColumnRule(_ValueType.TIMESTAMP, [(_REQUEST,), (_ORIGIN,), (_TIMESTAMP,)]),
    "origin_zone": _ColumnRule(_ValueType.ANY, [(_ORIGIN, _ZONE, "id"), (_ORIGIN, _ZONE)]),
    "dest_zone": _ColumnRule(_ValueType.ANY, [(_DESTINATION, _ZONE, "id"), (_DESTINATION, _ZONE)]),
    "order_id": _ColumnRule(
        _ValueType.ID, [("order trip ride booking request", "id no number ref"), _BARE_ID_PATTERN]
    ),
    "duration_min": _ColumnRule(_ValueType.DURATION, [(_DURATION, _MINUTES), ("mins minutes",)]),
    "duration_s": _ColumnRule(
        _ValueType.DURATION, [(_DURATION, _SECONDS), ("secs seconds",), ("duration",), _BARE_TIME_PATTERN]
    ),
    "fare": _ColumnRule(
        _ValueType.NUMBER, [("fare",), ("price cost",), ("revenue reward fee",), ("amount",)]
    ),
    "distance_km": _ColumnRule(_ValueType.NUMBER, [(_DISTANCE, _KILOMETRES), (_KILOMETRES,)]),
    "distance_mi": _ColumnRule(_ValueType.NUMBER, [(_DISTANCE, _MILES), ("miles mileage",)]),
    "distance_m": _ColumnRule(_ValueType.NUMBER, [(_DISTANCE, _METRES)]),
}

_MIN_PLAUSIBLE_SPEED_KMH = 3
_MAX_PLAUSIBLE_SPEED_KMH = 120
# This bound excludes Unix times from the candidates for fares, durations and distances.
_MAX_QUANTITY = 1e8


def _build_vocabulary_pattern() -> str:
    """Return a regular expression for the words of the rules with at least two letters, longest first."""
    words = set(_EXCLUDED.split())
    for rule in _RULES.values():
        for pattern in rule.name_patterns:
            words.update(" ".join(pattern).split())
    return "|".join(sorted((word for word in words if len(word) > 1), key=lambda word: (-len(word), word)))


_VOCABULARY_PATTERN = _build_vocabulary_pattern()


def suggest_columns(
    sample: pd.DataFrame, mapped_samples: dict[str, pd.Series], allow_ambiguous: bool = False
) -> dict[str, str]:
    """Return a mapping from canonical names to the columns of `sample` that resemble them.

    `mapped_samples` has sample values of the columns that are already mapped, by canonical name. With
    `allow_ambiguous`, a column is suggested even if another matches equally well, or if its unit is unknown.
    """
    candidates = {
        name: _Candidate(_split_into_words(name), column[~is_blank(column)])
        for name, column in sample.items()
    }
    mapping: dict[str, str] = {}
    for canonical_name, rule in _RULES.items():
        if _is_redundant(canonical_name, {*mapping, *mapped_samples}):
            continue
        pattern, matches = _find_matches(rule, candidates)
        if not matches:
            continue
        source_name = matches[0]
        suggested_name: str | None = canonical_name
        if canonical_name == "duration_s" and candidates[source_name].name_words.isdisjoint(_SECONDS.split()):
            samples = mapped_samples | {name: sample[column] for name, column in mapping.items()}
            suggested_name = _infer_duration_column(sample[source_name], samples)
            if suggested_name is None and allow_ambiguous and pattern != _BARE_TIME_PATTERN:
                suggested_name = canonical_name
        if suggested_name and (len(matches) == 1 or allow_ambiguous):
            mapping[suggested_name] = source_name
            del candidates[source_name]
    _add_time_of_day_column(mapping, sample, candidates)
    return mapping


def _is_redundant(canonical_name: str, mapped_names: set[str]) -> bool:
    """Return whether `mapped_names` already provide the quantity of `canonical_name`, in any unit or form."""
    for alternatives in (SECONDS_PER_UNIT, METRES_PER_UNIT):
        if canonical_name in alternatives:
            return not mapped_names.isdisjoint(alternatives)
    return canonical_name in mapped_names or (canonical_name in ZONE_COLUMNS and "origin_lat" in mapped_names)


def _find_matches(rule: _ColumnRule, candidates: dict[str, _Candidate]) -> tuple[_NamePattern, list[str]]:
    """Return the first name pattern of `rule` that any of `candidates` matches, and the names of those that do."""
    for pattern in rule.name_patterns:
        matches = [
            name
            for name, candidate in candidates.items()
            if _matches_pattern(candidate.name_words, pattern)
            and _has_value_type(candidate.values, rule.value_type)
        ]
        if matches:
            return pattern, matches
    return (), []


def _matches_pattern(name_words: set[str], pattern: _NamePattern) -> bool:
    if not name_words.isdisjoint(_EXCLUDED.split()):
        return False
    if pattern == _BARE_ID_PATTERN and len(name_words) > 1:
        return False
    return all(not name_words.isdisjoint(word_list.split()) for word_list in pattern)


def _add_time_of_day_column(
    mapping: dict[str, str], sample: pd.DataFrame, candidates: dict[str, _Candidate]
) -> None:
    """If the `request_time` of `mapping` has only dates, join it to the one time-of-day column, or remove it."""
    if "request_time" not in mapping:
        return
    if as_text(sample[mapping["request_time"]]).str.contains(HAS_TIME_OF_DAY_PATTERN).any():
        return
    date_name = mapping.pop("request_time")
    time_names = [
        name
        for name, candidate in candidates.items()
        if _is_majority(~np.isnat(parse_times_of_day(candidate.values)))
    ]
    if len(time_names) == 1:
        mapping["request_time"] = f"{date_name}+{time_names[0]}"


def _split_into_words(column_name: str) -> set[str]:
    """Split `column_name` at punctuation and case changes, and split compounds that consist of vocabulary words.

    FAREAMOUNT becomes "fare" and "amount", but "millimeters" does not yield "meters".
    """
    words = set()
    for token in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", column_name):
        word = token.lower()
        parts = re.findall(_VOCABULARY_PATTERN, word)
        words.update(parts if "".join(parts) == word else [word])
    return words


def _is_majority(mask: np.ndarray | pd.Series) -> bool:
    return len(mask) > 0 and bool(mask.mean() > 0.5)


def _has_value_type(values: pd.Series, value_type: _ValueType) -> bool:
    """Return whether the majority of `values` can be of `value_type`."""
    if value_type is _ValueType.ANY:
        return True
    if value_type is _ValueType.ID:
        return values.nunique() > len(values) / 2
    if value_type is _ValueType.DEGREES:
        return _is_majority(to_degrees(values).abs() <= MAX_LNG)
    if values.dtype.kind == "M":
        return value_type is _ValueType.TIMESTAMP
    if values.dtype.kind == "m":
        return value_type is _ValueType.DURATION
    if value_type is _ValueType.TIMESTAMP:
        return _are_timestamps(values)
    if value_type is _ValueType.DURATION:
        is_clock_duration = as_text(values).str.fullmatch(r"(0 days 0)?0?[0-2]:\d\d:\d\d")
        if _is_majority(is_clock_duration):
            return True
    return _is_majority(to_numbers(values, "point").abs() < _MAX_QUANTITY)


def _are_timestamps(values: pd.Series) -> bool:
    for date_order in ("day-first", "month-first"):
        with suppress(InputError):
            return _is_majority(~np.isnat(parse_timestamps(values, date_order).wall_clock))
    return False


def _infer_duration_column(durations: pd.Series, mapped_samples: dict[str, pd.Series]) -> str | None:
    """Return "duration_s" or "duration_min", whichever unit of `durations` implies a plausible median speed."""
    if durations.dtype.kind == "m" or as_text(durations).str.contains(":").any():
        return "duration_s"
    if not all(name in mapped_samples for name in COORDINATE_COLUMNS):
        return None
    length_m = compute_distance_m(
        *(to_degrees(mapped_samples[name]).to_numpy() for name in COORDINATE_COLUMNS)
    )
    speed_if_seconds_kmh = (KMH_PER_MPS * length_m / to_numbers(durations, "point")).median()
    for name, unit_s in SECONDS_PER_UNIT.items():
        if _MIN_PLAUSIBLE_SPEED_KMH < speed_if_seconds_kmh / unit_s < _MAX_PLAUSIBLE_SPEED_KMH:
            return name
    return None
