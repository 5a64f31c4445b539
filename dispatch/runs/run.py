"""The result of `simulate`."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
lazy import pyarrow as pa
lazy import pyarrow.parquet as pq

from dispatch.runs.run_day import DayResult
from dispatch.scenario.paths import make_portable_path
from dispatch.scenario.policy_names import transform_policy_paths
from dispatch.scenario.schema import Scenario
lazy from dispatch.report import write_report
lazy from dispatch.results.output_directory import open_output_directory, write_table
lazy from dispatch.results.record import write_record


@dataclass(frozen=True)
class Run:
    """The result of `simulate`. Each key of `metrics` is also an attribute, such as `run.answer_rate`.

    Attributes
    ----------
    scenario : Scenario
        The settings of the run.
    policy : str
        The policy's name.
    day_result : DayResult
        The log and the metrics, which the properties expose as tables.
    notes : list of str
        Messages about the inputs, the city and the days that the policy learnt from.
    policy_spec : str
        The `--policy` argument that reproduces the run.
    values_path : str or None
        The `--values` argument that reproduces the run.
    input_paths : list of str
        The files that were read. `write` never replaces them.
    """

    scenario: Scenario
    policy: str
    day_result: DayResult
    notes: list[str]
    policy_spec: str
    values_path: str | None
    input_paths: list[str]

    def __getattr__(self, name: str) -> float:
        # `day_result` is missing during copying and unpickling, and looking it up here would recurse.
        if name == "day_result" or name not in self.day_result.summary:
            raise AttributeError(name)
        return self.day_result.summary[name]

    @property
    def date(self) -> date:
        """The simulated day."""
        return self.day_result.log.day.date

    @property
    def metrics(self) -> dict[str, float]:
        """The overall metrics by name, including those that the policy's `finish` returned."""
        return self.day_result.summary

    @property
    def orders(self) -> pd.DataFrame:
        """One row per order, with its status, driver and times."""
        return self.day_result.log.orders

    @property
    def offers(self) -> pd.DataFrame:
        """One row per match that was offered to a driver, with the response."""
        return self.day_result.log.offers

    @property
    def activity(self) -> pd.DataFrame:
        """One row per activity interval of each driver's time on duty."""
        return self.day_result.log.activity

    @property
    def by_hour(self) -> pd.DataFrame:
        """The metrics of each hour."""
        return self.day_result.metrics.by_hour

    @property
    def by_cell(self) -> pd.DataFrame:
        """The metrics of each cell."""
        return self.day_result.metrics.by_cell

    @property
    def by_driver(self) -> pd.DataFrame:
        """The metrics of each driver."""
        return self.day_result.metrics.by_driver

    def to_dict(self) -> dict[str, Any]:
        """Return the object that `--json` prints."""
        return {
            "policy": self.policy,
            "day": str(self.date),
            "seed": self.scenario.seed,
            **self.metrics,
            "notes": self.notes,
        }

    def write(self, folder: str | Path, overwrite: bool = False) -> None:
        """Write the log, the metrics, the scenario and the report.

        Parameters
        ----------
        folder : str or Path
            The output directory.
        overwrite : bool, default False
            Whether to replace earlier results in `folder`.

        Raises
        ------
        InputError
            If `folder` is not empty and `overwrite` is false, or a result would replace an input or a user's file.
        """
        to_portable_path = partial(make_portable_path, directory=Path(folder))
        options = [
            "--policy",
            transform_policy_paths(self.policy_spec, to_portable_path),
            "--day",
            str(self.date),
        ]
        if self.values_path:
            options += ["--values", to_portable_path(self.values_path)]
        with open_output_directory(folder, overwrite, self.input_paths) as temporary_directory:
            self.orders.to_parquet(temporary_directory / "orders.parquet", index=False)
            self.offers.to_parquet(temporary_directory / "offers.parquet", index=False)
            _write_chunks(
                self.day_result.log.iter_activity_chunks(), temporary_directory / "activity.parquet"
            )
            write_table(self.by_hour, temporary_directory, "hours")
            write_table(self.by_cell, temporary_directory, "cells")
            write_table(self.by_driver, temporary_directory, "drivers")
            write_record(temporary_directory, folder, "simulate", options, self.scenario, self.to_dict())
            write_report(temporary_directory)

    def __repr__(self) -> str:
        return f"Run({self.policy} on {self.date}: answer rate {self.answer_rate:.3f}, income {self.income:,.2f})"


def _write_chunks(chunks: Iterator[pd.DataFrame], path: Path) -> None:
    """Write `chunks` to one Parquet file, with the schema of the first."""
    first_table = pa.Table.from_pandas(next(chunks), preserve_index=False)
    with pq.ParquetWriter(path, first_table.schema) as writer:
        writer.write_table(first_table)
        for chunk in chunks:
            writer.write_table(pa.Table.from_pandas(chunk, first_table.schema, preserve_index=False))
