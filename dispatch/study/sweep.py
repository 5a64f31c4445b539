"""The `sweep` command: a comparison at each point of a grid of settings."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from dispatch.policies.loader import PolicyLike
from dispatch.results.intervals import compute_mean_half_width
from dispatch.results.output_directory import check_output_directory, open_output_directory, write_table
from dispatch.results.record import write_record
from dispatch.runs.progress import ProgressCallback
from dispatch.scenario.description import describe_inputs
from dispatch.scenario.inputs import ScenarioInputs
from dispatch.scenario.schema import FLEET_SIZE_KEYS, Scenario, ScenarioLike
from dispatch.scenario.unused_settings import reject_unused_settings
from dispatch.study.arguments import (
    as_policy_list,
    collect_study_features,
    get_policy_names,
    resolve_default_scenario,
)
from dispatch.study.comparison import PolicyComparison
from dispatch.study.evaluation_split import EvaluationSplit
from dispatch.study.parameter_grid import ParameterGrid, delete_point_results
from dispatch.study.results import Study
from dispatch.study.run_cache import check_resumable, open_run_cache
from dispatch.study.workers import open_workers
from hexcommon.errors import InputError
from simulator.fleet.sizing import ServiceLevelSizing
from simulator.reference_days import ReferenceDays
lazy from dispatch.report import write_report

MAX_POINTS = 1000
# The default fleet sizes, in drivers per ride in progress at the peak.
PEAK_MULTIPLES = (0.5, 0.75, 1.0, 1.25, 1.5, 2.0)
# Shared rides need fewer vehicles, so they add a fleet of this fraction of the smallest default size.
POOLING_FLEET_FRACTION = 0.7
_ONE_SEAT_MESSAGE = (
    "Vehicles with one seat have the same time-window constraints as those with more. "
    "--set pooling.one_seat_too=false simulates them without."
)


@dataclass(frozen=True)
class Sweep:
    """The result of `sweep`.

    Attributes
    ----------
    scenario : Scenario
        The settings that the points override.
    grid : dict of str to list
        The values of each swept key, including any default fleet sizes.
    table : pandas.DataFrame
        One row per point and policy: the swept keys, the columns of `Study.table`, and 95% confidence limits of
        `answer_rate`, `completion_rate` and `income`.
    target : float
        The answer rate for which `needed` finds a fleet size.
    notes : list of str
        Messages about the inputs, the confidence intervals and any failed policies.
    input_paths : list of str
        The files that were read. `write` never replaces them.
    """

    scenario: Scenario
    grid: dict[str, list[Any]]
    table: pd.DataFrame
    target: float
    notes: list[str]
    input_paths: list[str]

    @property
    def needed(self) -> pd.DataFrame:
        """The fleet size at which each policy first reaches the answer rate `target`, by linear interpolation.

        The column `key` names the setting that sizes the fleet, and `fleet` is its value. `bound` is "=" for an
        interpolated size, "<=" if the smallest fleet already reached `target`, and ">" if none did. The table is
        empty if `grid` has no fleet size.
        """
        size_key = next((key for key in FLEET_SIZE_KEYS if key in self.grid), None)
        if size_key is None:
            return pd.DataFrame(columns=["policy", "key", "bound", "fleet"])
        group_columns = [*(key for key in self.grid if key != size_key), "policy"]
        curves = self.table.sort_values(size_key, kind="stable").groupby(
            group_columns, sort=False, dropna=False
        )
        rows = []
        for group_values, curve in curves:
            sizes = curve[size_key].to_numpy(float)
            bound, size = _interpolate_fleet_size(sizes, curve["answer_rate"].to_numpy(), self.target)
            rows.append((*group_values, size_key, bound, size))
        return pd.DataFrame(rows, columns=[*group_columns, "key", "bound", "fleet"])

    def to_dict(self) -> dict[str, Any]:
        """Return the object that `--json` prints."""
        return {
            "grid": self.grid,
            "target": self.target,
            "points": self.table.to_dict("records"),
            "needed": self.needed.to_dict("records"),
            "notes": self.notes,
        }

    def write(self, folder: str | Path, overwrite: bool = False) -> None:
        """Write the table as Parquet and CSV, the scenario and the report.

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
        options = []
        for key, values in self.grid.items():
            options += ["--grid", f"{key}={','.join(map(str, values))}"]
        options += ["--target", str(self.target)]
        with open_output_directory(folder, overwrite, self.input_paths) as temporary_directory:
            write_table(self.table, temporary_directory, "sweep")
            write_record(temporary_directory, folder, "sweep", options, self.scenario, self.to_dict())
            write_report(temporary_directory)


def sweep(
    scenario: ScenarioLike = None,
    *,
    grid: Mapping[str, Sequence[Any]] | None = None,
    target: float = 0.9,
    orders: Any = None,
    policies: Sequence[PolicyLike] | str | None = None,
    drivers: int | None = None,
    fleet: Any = None,
    seeds: int | None = None,
    settings: Mapping[str, Any] | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    out: str | Path | None = None,
    overwrite: bool = False,
    progress: ProgressCallback | None = None,
) -> Sweep:
    """Run `compare` for every combination of the values in a grid of settings.

    Parameters
    ----------
    scenario : Scenario, str or Path, optional
        A TOML file, the name of a built-in scenario, or a loaded scenario. The default is `demo` if no other
        argument describes the grid, orders, fleet or settings, and `chengdu` otherwise.
    grid : mapping, optional
        The values of each key, such as `{"fleet.drivers": [800, 1000]}`. If it is omitted, or has only
        `fleet.seats`, fleet sizes around the peak demand of the source days are added.
    target : float, default 0.9
        The answer rate for which `Sweep.needed` finds a fleet size.
    orders, policies, drivers, fleet, seeds, settings, jobs, scheduler
        As for `compare`.
    out : str or Path, optional
        The directory to which the results and the report are written. Each point is a resumable comparison in its
        own subdirectory.
    overwrite : bool, default False
        Whether to discard an earlier sweep in `out` and start again.
    progress : callable, optional
        Called with the number of finished runs and the total number.

    Returns
    -------
    Sweep
        The metrics of each policy at each point.

    Raises
    ------
    InputError
        If `target` is outside (0, 1], `grid` is invalid or has over 1,000 points, or `compare` would raise it at
        any point. If a policy fails, the other results are written first.
    """
    output_directory = Path(out) if out else None
    if output_directory:
        check_resumable(output_directory, overwrite)
    if not 0 < target <= 1:
        raise InputError(f"--target must be an answer rate in (0, 1], such as 0.9, got {target:g}.")
    policies = as_policy_list(policies)
    scenario = resolve_default_scenario(scenario, settings, orders, drivers, fleet, grid or None)
    inputs = ScenarioInputs(
        scenario, settings, orders, drivers, fleet, policies=get_policy_names(policies), seeds=seeds
    )
    axes = _build_axes(inputs, grid or {})
    seat_counts = _list_seat_counts(axes)
    if (
        seat_counts
        and min(seat_counts) == 1 < max(seat_counts)
        and inputs.scenario.pooling.one_seat_too is None
    ):
        inputs = inputs.override_settings({"pooling.one_seat_too": True})

    points = {f"point-{number}": point for number, point in enumerate(_expand_axes(axes), 1)}
    parameter_grid = ParameterGrid(inputs, points, output_directory)
    overrides = {**(settings or {}), **{key: values[0] for key, values in axes.items()}}
    features = collect_study_features(inputs.scenario, policies)
    reject_unused_settings("compare", scenario, overrides, parameter_grid.scenarios, features)
    if output_directory:
        check_output_directory(output_directory, "sweep", parameter_grid.input_paths, inputs.scenario)

    tables = []
    failures = []
    # The sweep's own cache holds no runs. It locks the directory, and detects a changed grid.
    with (
        open_run_cache(output_directory, lambda: {"the grid": str(axes)}, overwrite),
        open_workers(jobs, scheduler) as workers,
    ):
        studies = parameter_grid.run_points(
            PolicyComparison(policies, workers, overwrite).run_study, progress
        )
        for point, study in zip(points.values(), studies, strict=True):
            failures += [f"At {point}: {message}" for message in study.failures.values()]
            tables.append(_summarize_point(study, point))
        messages = describe_inputs(inputs)
        if inputs.scenario.pooling.one_seat_too:
            messages.append(_ONE_SEAT_MESSAGE)
        messages += [study.interval_note, *failures]
        table = pd.concat(tables, ignore_index=True)
        result = Sweep(inputs.scenario, axes, table, target, messages, parameter_grid.input_paths)
        if output_directory:
            result.write(output_directory, overwrite=True)
            obsolete_directories = [
                path for path in output_directory.glob("point-*/") if path.name not in points
            ]
            delete_point_results(obsolete_directories, parameter_grid.input_paths)
    if failures:
        raise InputError("\n".join(failures))
    return result


def _build_axes(inputs: ScenarioInputs, grid: Mapping[str, Sequence[Any]]) -> dict[str, list[Any]]:
    """Return `grid` with NumPy scalars converted to Python values, and with default fleet sizes if it needs them."""
    axes = {
        key: [value.item() if isinstance(value, np.generic) else value for value in values]
        for key, values in grid.items()
    }
    fleet_config = inputs.scenario.fleet
    is_fleet_fixed = fleet_config.drivers is not None or bool(fleet_config.file)
    if is_fleet_fixed and not axes:
        raise InputError("With --drivers or --fleet there is nothing to sweep. Add --grid KEY=A,B,C.")
    if not is_fleet_fixed and set(axes) <= {"fleet.seats"}:
        is_pooling = max([fleet_config.seats, *_list_seat_counts(axes)]) > 1
        axes["fleet.drivers"] = _choose_fleet_sizes(inputs, is_pooling)
    return axes


def _expand_axes(axes: dict[str, list[Any]]) -> list[dict[str, Any]]:
    """Validate `axes`, and return the overrides of each point in their Cartesian product."""
    point_count = math.prod(len(values) for values in axes.values())
    if not 0 < point_count <= MAX_POINTS:
        raise InputError(f"The grid must have from 1 to {MAX_POINTS:,} points, got {point_count:,}.")
    if "policies" in axes:
        raise InputError("Every point runs all the policies. Name them in --policies, not in the grid.")
    for key in FLEET_SIZE_KEYS:
        if not all(isinstance(size, int | float) for size in axes.get(key, ())):
            raise InputError(f"{key} in a grid must be numbers, such as 800,1000,1200, got {axes[key]}.")
    return [dict(zip(axes, values, strict=True)) for values in product(*axes.values())]


def _list_seat_counts(axes: dict[str, list[Any]]) -> list[int]:
    """Return the integers among the swept values of `fleet.seats`. Other values are rejected later."""
    return [int(seats) for seats in axes.get("fleet.seats", ()) if isinstance(seats, Integral)]


def _choose_fleet_sizes(inputs: ScenarioInputs, is_pooling: bool) -> list[int]:
    """Return fleet sizes around the source days' peak number of rides in progress, to two significant digits."""
    source_dates = EvaluationSplit(inputs).source_dates
    reference = ReferenceDays.from_days(
        inputs.days.load_day(day, inputs.scenario.seed) for day in source_dates
    )
    peak_rides = reference.concurrent_rides.max()
    sizes = [peak_rides * multiple for multiple in PEAK_MULTIPLES]
    # Where orders are sparse, covering the area takes more drivers than serving the peak.
    coverage_size = ServiceLevelSizing.from_reference_days(reference, 1).coverage_drivers + peak_rides
    if coverage_size > sizes[-1]:
        sizes = np.geomspace(peak_rides, coverage_size, len(sizes)).tolist()
    if is_pooling:
        sizes.append(sizes[0] * POOLING_FLEET_FRACTION)
    return sorted({int(float(f"{max(size, 1):.2g}")) for size in sizes})


def _summarize_point(study: Study, point: dict[str, Any]) -> pd.DataFrame:
    """Return the rows of `point` in `Sweep.table`."""
    table = study.table
    for metric in ("answer_rate", "completion_rate", "income"):
        unit_means = study.runs.groupby(["policy", study.unit])[metric].mean()
        half_widths = [compute_mean_half_width(unit_means[policy].to_numpy()) for policy in table.index]
        table[f"{metric}_low"] = table[metric] - half_widths
        table[f"{metric}_high"] = table[metric] + half_widths
    key_columns = {
        key: value if isinstance(value, int | float) else str(value) for key, value in point.items()
    }
    return pd.DataFrame(key_columns, range(len(table))).join(table.reset_index())


def _interpolate_fleet_size(sizes: np.ndarray, answer_rates: np.ndarray, target: float) -> tuple[str, float]:
    """Return the `bound` and `fleet` of `Sweep.needed`, for `sizes` in ascending order."""
    reaches_target = answer_rates >= target
    if not reaches_target.any():
        return ">", sizes[-1]
    first_index = int(np.argmax(reaches_target))
    if first_index == 0:
        return "<=", sizes[0]
    segment = slice(first_index - 1, first_index + 1)
    return "=", float(np.interp(target, answer_rates[segment], sizes[segment]))
