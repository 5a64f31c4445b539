"""The result of a comparison: its tidy tables and paired confidence intervals."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from dispatch.results.breakdown import DIMENSIONS, breakdown_of
from dispatch.results.intervals import MIN_SAMPLE_SIZE, paired_gain
from dispatch.results.metric_formatting import get_gain_columns, select_primary_metric
from dispatch.results.output_directory import open_output_directory, write_table
from dispatch.results.record import write_record
from dispatch.results.robustness import Robustness
from dispatch.results.service_metrics import compute_service_changes
from dispatch.scenario.schema import Scenario
from dispatch.study.aggregation import aggregate_runs
from dispatch.study.run_cache import RunTables
from hexcommon.errors import InputError
from learning.values import Values
from simulator.districts import Districts
lazy from dispatch.report import write_report

_RUN_KEY_COLUMNS = ["policy", "seed", "day"]
# A gain in one of these metrics is relative. A gain in any other is a difference.
_MONETARY_METRICS = ("income", "welfare", "rider_surplus")
# The attributes of `Study` that `write` saves under their own names.
_STORED_TABLE_NAMES = (
    "runs",
    "hours",
    "cells",
    "quantiles",
    "by_district",
    "by_length",
    "breakdown",
    "costs",
    "windows",
    "districts",
    "worlds",
)


@dataclass(frozen=True)
class Study:
    """The result of `compare`.

    Attributes
    ----------
    scenario : Scenario
        The settings of the comparison.
    runs : pandas.DataFrame
        The metrics, with one row per policy, seed and scored day.
    hours : pandas.DataFrame
        One row per run and hour.
    cells : pandas.DataFrame
        One row per policy and cell, with the mean over its runs.
    quantiles : pandas.DataFrame
        Each policy's quantiles of the waiting time and of drivers' hourly income, averaged over its runs.
    by_district : pandas.DataFrame
        One row per run and district.
    by_length : pandas.DataFrame
        One row per run and band of trip length.
    unit : {"seed", "day"}
        The sampling unit of the confidence intervals.
    notes : list of str
        Messages about the inputs, the fleet and the split of the days.
    values : dict of str to Values
        The first seed's value functions for the `"source"` and `"target"` periods, where they were fitted.
    failures : dict of str to str
        The error message of each policy that did not finish.
    input_paths : list of str
        The files that were read. `write` never replaces them.
    reused_run_count : int
        The number of runs that an earlier invocation had finished.
    windows, districts : pandas.DataFrame or None
        With the `adaptive` policy, the tables of the same names in the first seed's `Changes`.
    worlds : pandas.DataFrame or None
        With `robust`, one row per scenario variant and policy.
    command_options : tuple of str
        The command-line options that, with the scenario, reproduce the study.
    """

    scenario: Scenario
    runs: pd.DataFrame
    hours: pd.DataFrame
    cells: pd.DataFrame
    quantiles: pd.DataFrame
    by_district: pd.DataFrame
    by_length: pd.DataFrame
    unit: str
    notes: list[str]
    values: dict[str, Values]
    failures: dict[str, str]
    input_paths: list[str]
    reused_run_count: int = 0
    windows: pd.DataFrame | None = None
    districts: pd.DataFrame | None = None
    worlds: pd.DataFrame | None = None
    command_options: tuple[str, ...] = ()

    @classmethod
    def gather(
        cls, runs: Iterable[tuple[str, int, date, RunTables]], areas: Districts, **fields: Any
    ) -> Study:
        """Build a study from the tables of its runs.

        Parameters
        ----------
        runs : iterable of tuple
            The policy name, seed, date and tables of each run. Tables by cell are summed as they are consumed, so
            their memory does not grow with the number of days.
        areas : Districts
            The assignment of cells to districts.
        **fields
            The attributes of `Study` that are not derived from `runs`.

        Returns
        -------
        Study
            The aggregated results.
        """
        attributes: dict[str, Any] = aggregate_runs(runs, areas)
        return cls(**attributes, **fields)

    @property
    def unit_count(self) -> int:
        """The number of seeds or days, according to `unit`, that the confidence intervals are based on."""
        return int(self.runs[self.unit].nunique())

    @property
    def merit(self) -> str:
        """The primary metric, which determines the winner: `income`, or `welfare` if any policy sets prices."""
        return select_primary_metric(self.runs)

    @property
    def table(self) -> pd.DataFrame:
        """One row per policy: its mean metrics, and its gains over `closest` with 95% confidence intervals."""
        metrics = self.runs.columns.difference(_RUN_KEY_COLUMNS, sort=False)
        table = self.runs.groupby("policy", sort=False)[metrics].mean()
        for metric in self._append_primary_metric(["income", "answer_rate", "completion_rate"]):
            table[get_gain_columns(metric)] = [self.gain(policy, figure=metric) for policy in table.index]
        return table

    def gain(self, policy: str, over: str = "closest", figure: str = "income") -> tuple[float, float, float]:
        """Estimate the paired gain of one policy over another.

        Parameters
        ----------
        policy : str
            The name of the policy.
        over : str, default "closest"
            The name of the baseline policy.
        figure : str, default "income"
            The metric, which is a column of `runs`.

        Returns
        -------
        gain, low, high : float
            The gain and its 95% confidence interval. The gain is a fraction of the baseline for `income`, `welfare`
            and `rider_surplus`, and a difference for other metrics. With fewer than three units, the limits are NaN.
        """
        means = self.runs.groupby(["policy", self.unit])[figure].mean()
        return paired_gain(
            means[policy].to_numpy(), means[over].to_numpy(), relative=figure in _MONETARY_METRICS
        )

    @cached_property
    def costs(self) -> pd.DataFrame:
        """Each policy's paired changes from `closest` in waiting times, cancellations and fairness."""
        return compute_service_changes(self.runs, self.unit)

    @cached_property
    def breakdown(self) -> pd.DataFrame:
        """Each policy's gain by `district`, `hour` and `length`. The column `by` names the dimension."""
        tables = (self.by_district, self.hours, self.by_length)
        breakdowns = [
            breakdown_of(table, dimension, self.unit, self.runs).astype({"part": str})
            for dimension, table in zip(DIMENSIONS, tables, strict=True)
        ]
        return pd.concat(breakdowns, ignore_index=True)

    @property
    def robustness(self) -> Robustness | None:
        """With `robust`: each policy's range of gains, any change of winner, and the most influential assumption."""
        return None if self.worlds is None else Robustness(self.worlds)

    @property
    def interval_note(self) -> str:
        """A sentence that states what the confidence intervals are based on, or why there are none."""
        if self.unit_count >= MIN_SAMPLE_SIZE:
            return f"Intervals are paired, at 95%, over {self.unit_count} {self.unit}s."
        fix = "Raise --seeds." if self.unit == "seed" else "Add days, or lower --source-days."
        return f"No intervals: they need at least {MIN_SAMPLE_SIZE} scored {self.unit}s, got {self.unit_count}. {fix}"

    def to_dict(self) -> dict[str, Any]:
        """Return the object that `--json` prints."""
        table = self.table
        result: dict[str, Any] = {
            "policies": {
                policy: _merge_interval_limits(row) for policy, row in table.to_dict("index").items()
            }
        }
        if self.merit != "income":
            result["winner"] = table["welfare"].idxmax()
            result["judged_by"] = "welfare"
        result["unit"] = self.unit
        result["units"] = self.unit_count
        result["days"] = [f"{day:%Y-%m-%d}" for day in self.runs["day"].unique()]
        result["seeds"] = self.runs["seed"].unique().tolist()
        result["costs"] = self.costs.to_dict("records")
        result["breakdown"] = self.breakdown.to_dict("records")
        if self.robustness:
            result["robust"] = self.robustness.to_dict()
        result["failures"] = self.failures
        result["notes"] = [*self.notes, self.interval_note]
        return result

    def write(self, folder: str | Path, overwrite: bool = False) -> None:
        """Write the tables as Parquet and CSV, the values, the scenario and the report.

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
        with open_output_directory(folder, overwrite, self.input_paths) as temporary_directory:
            write_table(self.table.reset_index(), temporary_directory, "summary")
            for name in _STORED_TABLE_NAMES:
                table = getattr(self, name)
                if table is not None:
                    write_table(table, temporary_directory, name)
            for period, values in self.values.items():
                values.to_parquet(temporary_directory / f"values-{period}.parquet")
            options = list(self.command_options)
            write_record(temporary_directory, folder, "compare", options, self.scenario, self.to_dict())
            write_report(temporary_directory)

    def _append_primary_metric(self, metrics: list[str]) -> list[str]:
        return metrics if self.merit in metrics else [*metrics, self.merit]

    def __repr__(self) -> str:
        metrics = self._append_primary_metric(["answer_rate", "completion_rate", "income"])
        columns = [*metrics, *get_gain_columns(self.merit)]
        return f"{self.table[columns].to_string()}\n{self.interval_note}"


def _merge_interval_limits(row: dict[str, Any]) -> dict[str, Any]:
    """Replace each `X_gain_low` and `X_gain_high` in `row` by `X_gain_ci`, which is None if there is no interval."""
    merged_row = dict(row)
    for key in row:
        if key.endswith("_gain"):
            interval = [merged_row.pop(f"{key}_low"), merged_row.pop(f"{key}_high")]
            merged_row[f"{key}_ci"] = None if np.isnan(interval).any() else interval
    return merged_row


class PolicyFailure(InputError):
    """Some policies of a comparison failed. `study` holds the results of the others."""

    def __init__(self, message: str, study: Study) -> None:
        super().__init__(message)
        self.study = study

    def __reduce__(self) -> tuple[type[PolicyFailure], tuple[str, Study], dict[str, Any]]:
        # By default an exception is rebuilt from `args`, which hold only the message.
        return type(self), (str(self), self.study), vars(self)
