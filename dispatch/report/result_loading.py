"""Validated access to results, whether stored in a directory or held by a `Run`, `Study` or `Sweep`."""

import re
import tomllib
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from datetime import date, timedelta
from functools import cached_property, wraps
from pathlib import Path
from typing import Any, Protocol
from weakref import WeakKeyDictionary

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from pydantic import ValidationError

from dispatch.report.schemas import ResultKind, ResultsRecord, StoredScenario
from dispatch.report.table_checks import has_expected_type, make_corrupt_file_error
from dispatch.results.baseline import BASELINE_POLICY
from dispatch.results.day_labels import ISO_DATE_PATTERN, DayLabeler
from dispatch.results.record import RECORD_FILE, read_record
from dispatch.scenario.paths import DATAFRAME_PLACEHOLDER
from hexcommon.errors import InputError
lazy from learning.values import Values

# Matches the message in results.json that reports how `split_day` partitioned one day, after that day's date.
PARTITION_MESSAGE_PATTERN = r" was [a-z ]+ into \d+ parts"

_VALUE_PERIODS = ("source", "target")
# The tables that define the list of policies. Other tables are checked against that list.
_POLICY_TABLE_BY_KIND = {"compare": "summary", "sweep": "sweep"}
# The result classes are in higher layers and cannot be imported here, so they are recognised by name.
_KIND_BY_CLASS_NAME: dict[str, ResultKind] = {"Run": "simulate", "Study": "compare", "Sweep": "sweep"}
# The attribute that holds a table in memory, where it differs from the table's file name.
_RUN_TABLE_ATTRIBUTES = {"hours": "by_hour", "cells": "by_cell", "drivers": "by_driver"}
_STUDY_TABLE_ATTRIBUTES = {"summary": "table", "sweep": "table"}


class Reportable(Protocol):
    """A `Run`, `Study` or `Sweep`."""

    def to_dict(self) -> dict[str, Any]: ...


type ResultSource = Reportable | str | Path


class ResultReader(ABC):
    """Reads and validates the results of one command. A table is named by the stem of its Parquet file.

    Attributes
    ----------
    record : ResultsRecord
        The contents of results.json.
    scenario_toml : str
        The text of scenario.toml.
    """

    record: ResultsRecord
    scenario_toml: str

    @abstractmethod
    def has_table(self, table_name: str) -> bool:
        """Return whether the table `table_name` exists and has rows."""

    @abstractmethod
    def _load_table(
        self, table_name: str, columns: Sequence[str] | None = None, driver_ids: pd.Series | None = None
    ) -> pd.DataFrame:
        """Load those of `columns` that exist, and the rows of `driver_ids`, unvalidated. None selects all."""

    @abstractmethod
    def _load_value_function(self, period: str) -> Values | None:
        """Load the value function of `period` ("source" or "target"), or return None if there is none."""

    def has_column(self, table_name: str, column: str) -> bool:
        """Return whether the table `table_name` has `column`. Results of earlier releases lack some columns."""
        return column in self._load_table(table_name, [column])

    def read_table(
        self,
        table_name: str,
        columns: Sequence[str],
        *,
        all_columns: bool = False,
        driver_ids: pd.Series | None = None,
    ) -> pd.DataFrame:
        """Read `columns` of the table `table_name`, and raise InputError if one is missing or has the wrong type.

        With `all_columns`, also return the other columns, unvalidated. With `driver_ids`, return only the rows of
        those drivers.
        """
        table = self._load_table(table_name, None if all_columns else columns, driver_ids)
        for column in columns:
            is_grid_key = column in self.record.grid  # A setting in a sweep's grid can have any type.
            if column not in table or not (is_grid_key or has_expected_type(table[column])):
                raise make_corrupt_file_error(
                    f"{table_name}.parquet", f"column {column} is missing or has the wrong type"
                )
        return table

    def read_policy_table(
        self, table_name: str, columns: Sequence[str], *, all_columns: bool = False
    ) -> pd.DataFrame:
        """Return `read_table(table_name, columns)` with a `policy` column, which is added for a single run.

        Raise InputError if the table has no orders, or if its policies differ from `policies`.
        """
        if self.record.kind == "simulate":
            table = self.read_table(table_name, columns, all_columns=all_columns)
            table = table.assign(policy=self.record.policy)
        else:
            table = self.read_table(table_name, ["policy", *columns], all_columns=all_columns)

        file_name = f"{table_name}.parquet"
        if table.empty or ("orders" in columns and not table["orders"].sum() > 0):
            raise make_corrupt_file_error(file_name, "it has no orders")
        defines_policies = table_name in _POLICY_TABLE_BY_KIND.values()
        if not defines_policies and set(table["policy"]) != set(self.policies):
            raise make_corrupt_file_error(file_name, "its policies differ from those of summary.parquet")
        return table

    def require_kind(self, *kinds: ResultKind) -> None:
        """Raise InputError unless the command that produced the results is one of `kinds`."""
        if self.record.kind not in kinds:
            raise InputError(
                f"source must hold the results of {' or '.join(kinds)}, got the results of {self.record.kind}."
            )

    @cached_property
    def policies(self) -> list[str]:
        """The policy names. A validation has no policies, so its two data sources take their role in charts."""
        if self.record.kind == "simulate":
            return [self.record.policy]
        if self.record.kind == "validate":
            return ["real", "simulated"]
        table_name = _POLICY_TABLE_BY_KIND[self.record.kind]
        policies = self.read_policy_table(table_name, [])["policy"].unique().tolist()
        if BASELINE_POLICY not in policies or not all(isinstance(policy, str) for policy in policies):
            raise make_corrupt_file_error(
                f"{table_name}.parquet", f"column policy must hold strings and include {BASELINE_POLICY}"
            )
        return policies

    @cached_property
    def runs_per_policy(self) -> int:
        """The number of runs of each policy: the number of seeds times the number of scored days."""
        if self.record.kind == "simulate":
            return 1
        runs = self.read_policy_table("runs", ["seed", "day"])
        if runs.duplicated().any() or len(runs) != runs.nunique().prod():
            raise make_corrupt_file_error(
                "runs.parquet", "it must have one row for each policy, seed and day"
            )
        return len(runs) // len(self.policies)

    @cached_property
    def value_functions(self) -> dict[str, Values]:
        """The value functions that the results include, keyed by period, with "source" before "target"."""
        value_functions = {}
        for period in _VALUE_PERIODS:
            value_function = self._load_value_function(period)
            if value_function is not None:
                value_functions[period] = value_function
        return value_functions

    @cached_property
    def scenario(self) -> StoredScenario:
        """The settings parsed from `scenario_toml`."""
        try:
            return StoredScenario.model_validate(tomllib.loads(self.scenario_toml))
        except ValueError as error:
            raise make_corrupt_file_error("scenario.toml", error) from None

    @cached_property
    def day_labeler(self) -> DayLabeler:
        """The formatter of day labels. With `split_day`, it labels the placeholder dates as numbered parts."""
        part_count = self.scenario.split_day
        if not part_count:
            return DayLabeler()
        if self.record.kind == "compare":
            # The parts have consecutive dates, and a comparison always scores the last part.
            last_date = self.read_table("runs", ["day"])["day"].max().date()
            return DayLabeler(part_count, last_date - timedelta(days=part_count - 1))
        iso_date = self._find_partitioned_date()
        try:
            return DayLabeler(part_count, date.fromisoformat(iso_date) if iso_date else None)
        except ValueError as error:
            raise make_corrupt_file_error(RECORD_FILE, error) from None

    @property
    def is_synthetic(self) -> bool:
        """Whether the orders were generated by the synthetic city."""
        return not self.scenario.orders

    @property
    def dataset_label(self) -> str:
        """A short description of where the orders came from, such as `Orders from trips.csv`."""
        if self.is_synthetic:
            return f"Synthetic city {self.scenario.city_name}".strip()
        first_path, *other_paths = self.scenario.orders
        if first_path == DATAFRAME_PLACEHOLDER:
            return "Orders passed in Python"
        description = f"Orders from {Path(first_path).name}"
        if other_paths:
            description += f" and {len(other_paths)} more"
        return description

    def _find_partitioned_date(self) -> str | None:
        """Return the ISO date of the day that `split_day` partitioned, if a message or the scenario names it."""
        # The date starts either the partition message or the order reader's summary of a one-day input.
        pattern = rf"(?:Days +1: )?({ISO_DATE_PATTERN})(?:{PARTITION_MESSAGE_PATTERN}| \()"
        for message in self.record.notes:
            date_match = re.match(pattern, message)
            if date_match:
                return date_match[1]
        selected_days = self.scenario.days
        if len(selected_days) == 1 and re.fullmatch(ISO_DATE_PATTERN, selected_days[0]):
            return selected_days[0]
        return None


class _DirectoryReader(ResultReader):
    """Reads the files of a results directory."""

    def __init__(self, directory: Path) -> None:
        self._directory = directory
        record = read_record(directory)
        if str(record.get("kind")).startswith("experiment"):
            raise InputError(
                f"{directory} holds the tables of `dispatch {record['kind']}`, which have no report page."
            )
        scenario_path = directory / "scenario.toml"
        try:
            self.record = ResultsRecord.model_validate(record)
            self.scenario_toml = scenario_path.read_text(encoding="utf-8")
        except ValidationError as error:
            raise make_corrupt_file_error(directory / RECORD_FILE, error) from None
        except (OSError, UnicodeError) as error:
            raise make_corrupt_file_error(scenario_path, error) from None

    def has_table(self, table_name: str) -> bool:
        path = self._directory / f"{table_name}.parquet"
        return path.exists() and not self._load_table(table_name).empty

    def _load_table(
        self, table_name: str, columns: Sequence[str] | None = None, driver_ids: pd.Series | None = None
    ) -> pd.DataFrame:
        path = self._directory / f"{table_name}.parquet"
        try:
            with pq.ParquetFile(path) as parquet_file:
                # Filtering batch by batch avoids holding the full log of a very large day in memory.
                batches = []
                for batch in parquet_file.iter_batches(columns=columns, use_threads=False):
                    if driver_ids is not None and "driver_id" in batch.schema.names:
                        batch = batch.filter(batch["driver_id"].to_pandas().isin(driver_ids).to_numpy())
                    batches.append(batch)
                table = pa.Table.from_batches(batches) if batches else parquet_file.read(columns)
                return table.to_pandas(use_threads=False)
        except (OSError, pa.ArrowException) as error:
            raise make_corrupt_file_error(path, error) from None

    def _load_value_function(self, period: str) -> Values | None:
        path = self._directory / f"values-{period}.parquet"
        return Values.load(path) if path.exists() else None


class _InMemoryReader(ResultReader):
    """Reads the attributes of a `Run`, `Study` or `Sweep`."""

    def __init__(self, result: Any, kind: ResultKind) -> None:
        self._result = result
        self._table_attributes = _RUN_TABLE_ATTRIBUTES if kind == "simulate" else _STUDY_TABLE_ATTRIBUTES
        self.record = ResultsRecord(kind=kind, **result.to_dict())
        self.scenario_toml = result.scenario.to_toml()

    def has_table(self, table_name: str) -> bool:
        table = getattr(self._result, self._table_attributes.get(table_name, table_name), None)
        return table is not None and not table.empty

    def _load_table(
        self, table_name: str, columns: Sequence[str] | None = None, driver_ids: pd.Series | None = None
    ) -> pd.DataFrame:
        table = getattr(self._result, self._table_attributes.get(table_name, table_name))
        # Only the summary has a meaningful index, `policy`, which is a column in the stored file.
        table = table.reset_index(drop=table_name != "summary")
        if columns is not None:
            table = table.filter(columns)
        if driver_ids is not None:
            table = table[table["driver_id"].isin(driver_ids)].reset_index(drop=True)
        return table

    def _load_value_function(self, period: str) -> Values | None:
        return self._result.values.get(period)


def open_results(source: ResultSource) -> ResultReader:
    """Return a reader for `source`, which is a `Run`, `Study` or `Sweep`, or the path of a results directory."""
    if isinstance(source, str | Path):
        return _DirectoryReader(Path(source))
    class_name = type(source).__name__
    if class_name not in _KIND_BY_CLASS_NAME:
        raise InputError(f"source must be a Run, a Study, a Sweep or a results directory, got {class_name}.")
    return _InMemoryReader(source, _KIND_BY_CLASS_NAME[class_name])


def cache_per_reader[T](function: Callable[[ResultReader], T]) -> Callable[[ResultReader], T]:
    """Cache the return value of `function` for the lifetime of its argument, so that charts can share it."""
    cache: WeakKeyDictionary[ResultReader, T] = WeakKeyDictionary()

    @wraps(function)
    def get_cached_value(results: ResultReader) -> T:
        if results not in cache:
            cache[results] = function(results)
        return cache[results]

    return get_cached_value
