"""The `calibrate` command: fit driver and passenger behaviour to part of a log, and validate it on the rest."""

import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Any

import pandas as pd
import tomli_w

from dispatch.calibration.estimation import ParameterEstimate, SettingEstimator, get_fitted_values
from dispatch.calibration.log_replay import open_fleet_log, resolve_centre
from dispatch.calibration.validate import Validation, validate_days
from dispatch.results.metric_formatting import format_metric, format_relative_error, get_metric_label
from dispatch.runs.progress import ProgressCallback
from dispatch.scenario.day_selection import select_dates
from dispatch.scenario.inputs import ScenarioInputs
from dispatch.scenario.paths import make_portable_path
from dispatch.scenario.run_spec import RunSpec
from dispatch.scenario.schema import Scenario, ScenarioLike
from hexcommon.errors import InputError
from hexcommon.files import check_not_input, check_output_path, write_atomically

# The approximate limit on the orders of the days that are replayed for the fit. At least one day is replayed.
MAX_FIT_ORDER_COUNT = 90_000
_EXPORTED_GROUPS = ("rules", "fleet", "roads")
# These identify the fleet of one log, and the calibrated scenario has to work with other fleets.
_FLEET_IDENTITY_KEYS = ("fleet.drivers", "fleet.file")
# The last messages in `Calibration.notes` name the days of the fit and of the check. They head the TOML file.
_HEADER_MESSAGE_COUNT = 2
_COMMENT_WIDTH = 110


@dataclass(frozen=True)
class Calibration:
    """The result of `calibrate`. Pass its `settings` to any other function, or `write` them as a scenario.

    Attributes
    ----------
    parameters : dict of str to ParameterEstimate
        For each calibrated key: its `value`, whether it was `fitted`, and the `reason`.
    fitted_on : list of date
        The days that were replayed for the fit.
    before : Validation
        The validation on the held-out days, with the initial settings.
    after : Validation
        The validation on the held-out days, with the fitted settings.
    notes : list of str
        Messages about the inputs, and about the days of the fit and of the validation.
    """

    parameters: dict[str, ParameterEstimate]
    fitted_on: list[date]
    before: Validation
    after: Validation
    notes: list[str]

    @property
    def settings(self) -> dict[str, Any]:
        """The fitted settings, and the non-default `rules`, `fleet` and `roads` settings that the fit assumed."""
        initial_settings = self.before.scenario.model_dump(mode="json")
        defaults = Scenario().model_dump(mode="json")
        assumed_settings = {}
        for group in _EXPORTED_GROUPS:
            for name, value in initial_settings[group].items():
                key = f"{group}.{name}"
                if value != defaults[group][name] and key not in _FLEET_IDENTITY_KEYS:
                    assumed_settings[key] = value
        return assumed_settings | get_fitted_values(self.parameters)

    @property
    def table(self) -> pd.DataFrame:
        """One row per metric of the held-out days: `real`, `before`, `before_error`, `after` and `after_error`."""
        before = self.before.table
        after = self.after.table
        return before[["real"]].assign(
            before=before["simulated"],
            before_error=before["error"],
            after=after["simulated"],
            after_error=after["error"],
        )

    def to_toml(self, folder: Path = Path()) -> str:
        """Serialize `settings` as a commented scenario, which names neither the orders nor the fleet.

        Parameters
        ----------
        folder : Path, optional
            The directory in which the file will be saved. The path of a road network is written relative to it.
            The default is the working directory.

        Returns
        -------
        str
            The TOML document.
        """
        settings = self.settings
        if "roads.network" in settings:
            settings["roads.network"] = make_portable_path(settings["roads.network"], folder)
        lines = self._format_header()
        all_keys = list(self.parameters | settings)
        for group in _EXPORTED_GROUPS:
            keys = [key for key in all_keys if key.startswith(f"{group}.")]
            if keys:
                lines += ["", f"[{group}]", *(self._format_setting(key, settings) for key in keys)]
        return "\n".join(lines) + "\n"

    def write(self, file: str | Path, overwrite: bool = False) -> None:
        """Write `to_toml` to a file.

        Parameters
        ----------
        file : str or Path
            The path of the scenario file.
        overwrite : bool, default False
            Whether to replace an existing `file`.

        Raises
        ------
        InputError
            If `file` is an input, or it exists and `overwrite` is false.
        """
        check_not_input(Path(file), self.before.input_paths)
        with write_atomically(file, overwrite) as temporary_path:
            temporary_path.write_text(self.to_toml(Path(file).parent), encoding="utf-8")

    def to_dict(self) -> dict[str, Any]:
        """Return the object that `--json` prints."""
        parameters = {
            key: {"value": estimate.value, "fitted": estimate.fitted, "why": estimate.reason}
            for key, estimate in self.parameters.items()
        }
        return {
            "settings": self.settings,
            "parameters": parameters,
            "fitted_on": list(map(str, self.fitted_on)),
            "checked_on": list(map(str, self.after.dates)),
            "figures": self.table.to_dict("index"),
            "findings": self.after.findings,
            "notes": self.notes,
        }

    def _format_header(self) -> list[str]:
        """Return comment lines with the days of the fit and the errors after it."""
        lines = []
        for message in self.notes[-_HEADER_MESSAGE_COUNT:]:
            lines += [f"# {line}" for line in textwrap.wrap(message, _COMMENT_WIDTH)]
        lines += ["#", "# Metric: real, simulated (error)"]
        for row in self.table.itertuples():
            metric = row.Index
            values = f"{format_metric(metric, row.real)}, {format_metric(metric, row.after)}"
            lines.append(
                f"#   {get_metric_label(metric)}: {values} ({format_relative_error(row.after_error)})"
            )
        return lines

    def _format_setting(self, key: str, settings: dict[str, Any]) -> str:
        """Return the assignment of `key` with its reason, or only a comment if `key` is not in `settings`."""
        name = key.partition(".")[2]
        reason = self.parameters[key].reason if key in self.parameters else "as it was set for the fit"
        if key not in settings:
            return f"# {name} is not fitted: {reason}"
        assignment = tomli_w.dumps({name: settings[key]}).strip()
        return f"{assignment} # {reason}"

    def __repr__(self) -> str:
        return self.to_toml()


def calibrate(
    scenario: ScenarioLike = None,
    *,
    orders: Any = None,
    days: Any = None,
    check_days: str | None = None,
    drivers: int | None = None,
    fleet: Any = None,
    centre: Sequence[float] | str | None = None,
    seed: int | None = None,
    settings: Mapping[str, Any] | None = None,
    jobs: int | None = None,
    out: str | Path | None = None,
    overwrite: bool = False,
    progress: ProgressCallback | None = None,
) -> Calibration:
    """Fit the settings that a fleet's log identifies, and report the simulator's errors on held-out days.

    Times that the log records are estimated directly. The other settings are fitted by the simulated method of
    moments. A setting that the log does not identify keeps its value.

    Parameters
    ----------
    scenario, orders, days, drivers, fleet, centre, seed, settings
        As for `validate`.
    check_days : str, optional
        The days to hold out, in the syntax of `days` and separated by commas. The default is the last third. A log
        of one day is fitted and validated on that day.
    jobs : int, optional
        The number of worker processes. The default is one per core.
    out : str or Path, optional
        The `.toml` file to which the calibrated scenario is written.
    overwrite : bool, default False
        Whether to replace an existing `out`.
    progress : callable, optional
        Called with the number of finished replays and the maximum number.

    Returns
    -------
    Calibration
        The fitted settings, and the validation before and after the fit.

    Raises
    ------
    InputError
        If `check_days` leaves no day for the fit, `out` is not a `.toml` file that can be written, or `validate`
        would raise it.
    """
    if out:
        if Path(out).suffix.lower() != ".toml" or Path(out).is_dir():
            raise InputError(f"--out must be a scenario file, such as city.toml, got {out}.")
        check_output_path(Path(out), overwrite)
    inputs = open_fleet_log(scenario, settings, orders, drivers, fleet, days, seed)
    if out:
        check_not_input(Path(out), inputs.file_paths)
    resolved_centre = resolve_centre(inputs, centre)
    training_dates, held_out_dates = _split_dates(inputs.days.dates, check_days)

    specs = _sample_training_days(inputs, training_dates, held_out_dates)
    estimator = SettingEstimator(inputs.scenario, specs, resolved_centre)
    estimates = estimator.estimate_settings(jobs, progress)
    fitted_inputs = inputs.override_settings(get_fitted_values(estimates))
    before = validate_days(inputs, held_out_dates, resolved_centre)
    after = validate_days(fitted_inputs, held_out_dates, resolved_centre)

    fitted_dates = [spec.date for spec in specs]
    if held_out_dates == training_dates:
        held_out_clause = "on which it was fitted: one day leaves none to hold out"
    else:
        held_out_clause = "which were held out"
    messages = [
        *after.notes,
        f"Fitted by dispatch calibrate to {len(estimator.real.orders):,} orders of "
        f"{', '.join(map(str, fitted_dates))}.",
        f"The errors are those on {len(after.real.orders):,} orders of "
        f"{held_out_dates[0]} to {held_out_dates[-1]}, {held_out_clause}.",
    ]
    calibration = Calibration(estimates, fitted_dates, before, after, messages)
    if out:
        calibration.write(out, overwrite)
    return calibration


def _split_dates(dates: list[date], check_days: str | None) -> tuple[list[date], list[date]]:
    """Return the training dates and the held-out dates. By default, a single date is both."""
    if check_days is None and len(dates) == 1:
        return dates, dates
    if check_days:
        held_out_dates = select_dates(dates, check_days.split(","))
    else:
        held_out_count = max(len(dates) // 3, 1)
        held_out_dates = dates[-held_out_count:]
    if len(held_out_dates) == len(dates):
        raise InputError(
            f"--check-days {check_days} leaves no day for the fit. Name fewer days, or widen --days."
        )
    return [day for day in dates if day not in held_out_dates], held_out_dates


def _sample_training_days(
    inputs: ScenarioInputs, dates: list[date], held_out_dates: list[date]
) -> list[RunSpec]:
    """Return the runs of evenly spaced `dates`, as many as fit in MAX_FIT_ORDER_COUNT."""
    seed = inputs.scenario.seed
    orders_per_day = len(inputs.days.load_day(dates[len(dates) // 2], seed).orders)
    day_count = min(max(MAX_FIT_ORDER_COUNT // orders_per_day, 1), len(dates))
    specs = []
    for index in range(day_count):
        day = dates[int((index + 0.5) * len(dates) / day_count)]
        spec, _ = inputs.runs.build_standalone_spec(day, seed, held_out_dates)
        specs.append(spec)
    return specs
