"""The `simulate` command: one day under one policy."""

from collections.abc import Mapping
from contextlib import nullcontext
from datetime import date
from pathlib import Path
from typing import Any

from dispatch.planning.policy import Policy
from dispatch.planning.policy_snapshot import restore_policy_state, track_policy_state
from dispatch.planning.resolved_policy import ResolvedPolicy, get_policy_name
from dispatch.policies.features import collect_features
from dispatch.policies.loader import PolicyLike, list_policy_files, make_policy
from dispatch.runs.preparation import MAX_TRAINING_DAYS, attach_values, prepare_run
from dispatch.runs.progress import ProgressCallback, ProgressCounter
from dispatch.runs.run import Run
from dispatch.runs.run_day import run_day
from dispatch.scenario.day_selection import DaySelection
from dispatch.scenario.description import describe_inputs
from dispatch.scenario.inputs import ScenarioInputs
from dispatch.scenario.paths import make_absolute_path
from dispatch.scenario.policy_names import transform_policy_paths
from dispatch.scenario.schema import ScenarioLike
from dispatch.scenario.unused_settings import reject_unused_settings
from hexcommon.files import check_output_path
from hexcommon.units import HOURS_PER_DAY
lazy from dispatch.results.output_directory import check_output_directory
lazy from learning import Values


def simulate(
    scenario: ScenarioLike = None,
    *,
    orders: Any = None,
    policy: PolicyLike = "closest",
    values: str | Path | Values | None = None,
    day: str | date | None = None,
    drivers: int | None = None,
    fleet: Any = None,
    seed: int | None = None,
    settings: Mapping[str, Any] | None = None,
    out: str | Path | None = None,
    overwrite: bool = False,
    progress: ProgressCallback | None = None,
) -> Run:
    """Simulate one day under one policy.

    A policy that learns and has no `values` is first trained on up to four earlier days, which are simulated
    under `closest`.

    Parameters
    ----------
    scenario : Scenario, str or Path, optional
        A TOML file, the name of a built-in scenario, or a loaded scenario. The default is `chengdu`.
    orders : str, Path, DataFrame, OrderSet or list, optional
        Order files, directories, globs or tables. Without orders, the synthetic city is simulated.
    policy : str, Policy or type, default "closest"
        A specification such as `"mdp+surge"` or `"mine.py:Mine"`, an instance or a class.
    values : str, Path or Values, optional
        A value function from `learn`, for a policy that uses one.
    day : str or date, optional
        The day to simulate. The default is the first selected day that is not partial.
    drivers : int, optional
        The number of drivers, who are on duty throughout. By default the fleet follows demand.
    fleet : str, Path or DataFrame, optional
        A fleet table, or `"from-orders"` for the drivers in `orders`. It cannot be combined with `drivers`.
    seed : int, optional
        The random seed. It overrides the scenario's `seed`.
    settings : mapping, optional
        Scenario overrides by dotted key, such as `{"rules.radius_m": 3000}`.
    out : str or Path, optional
        The directory to which the results and the report are written.
    overwrite : bool, default False
        Whether to replace earlier results in `out`.
    progress : callable, optional
        Called with the number of simulated hours and the total number, including those of the training days.

    Returns
    -------
    Run
        The log and the metrics of the day.

    Raises
    ------
    InputError
        If an input or a setting is invalid, a setting has no effect, `out` cannot be used, or a user-defined
        policy fails.
    """
    if out:
        check_output_path(Path(out), overwrite)
    inputs = ScenarioInputs(scenario, settings, orders, drivers, fleet, seed=seed)
    resolved_policy = make_policy(policy, inputs.scenario)
    features = collect_features([resolved_policy], has_user_values=values is not None)
    reject_unused_settings("simulate", scenario, settings, [inputs.scenario], features)

    if isinstance(policy, str):
        policy_spec = transform_policy_paths(policy, make_absolute_path)
    else:
        policy_spec = resolved_policy.name
    values_path = make_absolute_path(str(values)) if isinstance(values, str | Path) else None
    input_paths = [*inputs.file_paths, *map(str, list_policy_files(policy_spec))]
    if values_path:
        input_paths.append(values_path)
    if out:
        check_output_directory(Path(out), "simulate", input_paths, inputs.scenario)

    messages = describe_inputs(inputs)
    run_date = inputs.days.resolve_date(day) if day else inputs.days.find_first_complete_date()
    if day is None and len(inputs.days.dates) > 1:
        messages.append(_describe_default_date(inputs.days, run_date))
    resolved_policy, restoration_warnings = restore_policy_state(resolved_policy, run_date)
    messages += restoration_warnings
    if values is not None:
        resolved_policy = attach_values(resolved_policy, values)

    with track_policy_state(resolved_policy, run_date) if isinstance(policy, Policy) else nullcontext():
        on_hour = None
        if progress:
            hour_count = HOURS_PER_DAY * _count_simulated_days(inputs.days, resolved_policy, run_date)
            on_hour = ProgressCounter(progress, hour_count).add_steps
        prepared_run = prepare_run(inputs, resolved_policy, run_date, inputs.scenario.seed, on_hour=on_hour)
        day_result = run_day(
            prepared_run.spec, prepared_run.policy, with_upper_bound=inputs.scenario.ceiling, on_hour=on_hour
        )

    run = Run(
        scenario=inputs.scenario,
        policy=get_policy_name(resolved_policy.instance),
        day_result=day_result,
        notes=messages + prepared_run.messages,
        policy_spec=policy_spec,
        values_path=values_path,
        input_paths=input_paths,
    )
    if out:
        run.write(out, overwrite)
    return run


def _describe_default_date(days: DaySelection, run_date: date) -> str:
    position = "first" if run_date == days.dates[0] else "first complete day"
    return f"Simulated the {position} of {len(days.dates)} days; --day selects another."


def _count_simulated_days(days: DaySelection, policy: ResolvedPolicy, run_date: date) -> int:
    """Count `run_date` and the earlier days on which `policy` is trained."""
    if not policy.trainable_components:
        return 1
    return 1 + len(days.list_earlier_dates(run_date, MAX_TRAINING_DAYS))
