"""The detection of change points in a city's value function, from its orders."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from dispatch.policies.change_points import DEFAULT_ALPHA, MIN_WINDOW_DAYS, Changes, detect_changes
from dispatch.results.output_directory import check_output_directory, open_output_directory, write_table
from dispatch.runs.progress import ProgressCallback
from dispatch.scenario.capabilities import Capability, PolicyFeatures
from dispatch.scenario.description import describe_inputs
from dispatch.scenario.inputs import ScenarioInputs
from dispatch.scenario.schema import ScenarioLike
from dispatch.scenario.unused_settings import reject_unused_settings
from dispatch.study.replays import replay_days
from hexcommon.errors import InputError
from hexcommon.files import check_output_path
from simulator.city import City
from simulator.fleet.shifts import AutomaticFleet
from simulator.fleet.sizing import ServiceLevelSizing

MIN_ALPHA = 0.001


def find_changes(
    scenario: ScenarioLike = None,
    *,
    orders: Any = None,
    drivers: int | None = None,
    fleet: Any = None,
    days: Any = None,
    alpha: float = DEFAULT_ALPHA,
    seed: int | None = None,
    settings: Mapping[str, Any] | None = None,
    jobs: int | None = None,
    out: str | Path | None = None,
    overwrite: bool = False,
    progress: ProgressCallback | None = None,
) -> Changes:
    """Simulate every day under `closest` with the same fleet, and test whether and where the values changed.

    Parameters
    ----------
    scenario, orders, drivers, fleet, seed, settings
        As for `simulate`.
    days : str, date or list, optional
        The days to use: `all`, `weekdays`, `weekends`, dates, or ranges `FIRST..LAST`.
    alpha : float, default 0.02
        The significance level, which is the probability of a type I error. It must be in [0.001, 1).
    jobs : int, optional
        The number of worker processes. The default is one per core.
    out : str or Path, optional
        The directory to which the tables `windows` and `districts` are written.
    overwrite : bool, default False
        Whether to replace earlier results in `out`.
    progress : callable, optional
        Called with the number of simulated days and the total number.

    Returns
    -------
    Changes
        The test results for each window of days and each district.

    Raises
    ------
    InputError
        If an input or a setting is invalid, a setting has no effect, there are too few days, or `out` cannot be used.
    """
    if not MIN_ALPHA <= alpha < 1:
        raise InputError(
            f"alpha is the probability of a type I error, and must be in [{MIN_ALPHA}, 1), got {alpha:g}."
        )
    inputs = ScenarioInputs(scenario, settings, orders, drivers, fleet, days=days, seed=seed)
    features = PolicyFeatures({Capability.VALUE_LEARNING})
    reject_unused_settings("changes", scenario, settings, [inputs.scenario], features)
    if out:
        check_output_path(Path(out), overwrite)
        check_output_directory(Path(out), "changes", inputs.file_paths)
    inputs.days.exclude_irregular_days()
    dates = inputs.days.dates
    min_day_count = 2 * MIN_WINDOW_DAYS
    if len(dates) < min_day_count:
        raise InputError(
            f"A change cannot be distinguished from noise in {len(dates)} days. Give {min_day_count} or more."
        )
    inputs.fleet.check_coverage(dates)

    city = _freeze_fleet_size(inputs.cities.build_city(inputs.scenario.seed, dates, "all the days"))
    with replay_days(inputs, city, jobs, progress) as transitions:
        changes = detect_changes(transitions, alpha, inputs.scenario.seed)
    if out:
        with open_output_directory(out, overwrite, inputs.file_paths) as temporary_directory:
            write_table(changes.windows, temporary_directory, "windows")
            write_table(changes.districts, temporary_directory, "districts")
    return replace(changes, notes=(*describe_inputs(inputs), city.fleet.description))


def _freeze_fleet_size(city: City) -> City:
    """Stop an automatic fleet from following each day's demand, which would hide a change in demand."""
    fleet = city.fleet
    if isinstance(fleet, AutomaticFleet) and isinstance(fleet.sizing, ServiceLevelSizing):
        return replace(city, fleet=replace(fleet, sizing=replace(fleet.sizing, responds=False)))
    return city
