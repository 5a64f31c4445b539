"""The `compare` command: a paired comparison of policies with common random numbers."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from dispatch.policies.loader import PolicyLike
from dispatch.runs.progress import ProgressCallback
from dispatch.scenario.inputs import ScenarioInputs
from dispatch.scenario.schema import ScenarioLike
from dispatch.scenario.unused_settings import reject_unused_settings
from dispatch.study.arguments import (
    as_policy_list,
    collect_study_features,
    get_policy_names,
    resolve_default_scenario,
)
from dispatch.study.comparison import PolicyComparison
from dispatch.study.results import Study
from dispatch.study.run_cache import check_resumable
from dispatch.study.sensitivity import run_sensitivity_analysis
from dispatch.study.workers import open_workers


def compare(
    scenario: ScenarioLike = None,
    *,
    orders: Any = None,
    policies: Sequence[PolicyLike] | str | None = None,
    drivers: int | None = None,
    fleet: Any = None,
    days: Any = None,
    split_day: int | None = None,
    source_days: int | None = None,
    seeds: int | None = None,
    settings: Mapping[str, Any] | None = None,
    robust: bool | Mapping[str, Sequence[Any]] = False,
    jobs: int | None = None,
    scheduler: str | None = None,
    out: str | Path | None = None,
    overwrite: bool = False,
    progress: ProgressCallback | None = None,
) -> Study:
    """Simulate each policy and `closest` on the same target days, and estimate their paired differences.

    The source days and the first target day are simulated under `closest`, and are not scored. Before each later
    day, a policy that learns is refitted on the days before it.

    Parameters
    ----------
    scenario : Scenario, str or Path, optional
        A TOML file, the name of a built-in scenario, or a loaded scenario. The default is `demo` if no other
        argument describes the orders, fleet, days or settings, and `chengdu` otherwise.
    orders : str, Path, DataFrame, OrderSet or list, optional
        Order files, directories, globs or tables. Without orders, the synthetic city is simulated.
    policies : str or sequence of str, Policy or type, optional
        The policies, as a sequence or separated by commas. The default is the scenario's `policies`.
    drivers : int, optional
        The number of drivers, who are on duty throughout. By default the fleet follows demand.
    fleet : str, Path or DataFrame, optional
        A fleet table, or `"from-orders"` for the drivers in `orders`. It cannot be combined with `drivers`.
    days : str, date or list, optional
        The days to use: `all`, `weekdays`, `weekends`, dates, or ranges `FIRST..LAST`.
    split_day : int, optional
        The number of days into which the orders of a single day are randomly partitioned.
    source_days : int, optional
        The number of days in the source period. The default is half of the days.
    seeds : int, optional
        The number of seeds. The default is 3 for the synthetic city, and 1 for order files.
    settings : mapping, optional
        Scenario overrides by dotted key, such as `{"rules.radius_m": 3000}`.
    robust : bool or mapping, default False
        Whether to add a sensitivity analysis, for `Study.robustness`. True repeats the comparison in eight default
        scenario variants. A mapping such as `{"rules.radius_m": [1000, 3000]}` repeats it for one value at a time.
    jobs : int, optional
        The number of worker processes. The default is one per core.
    scheduler : str, optional
        The address of a Dask scheduler, whose workers replace local processes.
    out : str or Path, optional
        The directory to which the results and the report are written. An interrupted study in it is resumed from
        its finished runs.
    overwrite : bool, default False
        Whether to discard an earlier study in `out` and start again.
    progress : callable, optional
        Called with the number of finished runs and the total number.

    Returns
    -------
    Study
        The metrics of every run, and each policy's gains with confidence intervals.

    Raises
    ------
    InputError
        If an input or a setting is invalid, a setting has no effect, there are fewer than three days, or `out`
        cannot be used. If a policy fails, the others finish, and the error's `study` attribute holds their results.
    """
    output_directory = Path(out) if out else None
    if output_directory:
        check_resumable(output_directory, overwrite)
    policies = as_policy_list(policies)
    scenario = resolve_default_scenario(
        scenario, settings, orders, drivers, fleet, days, split_day, source_days
    )
    inputs = ScenarioInputs(
        scenario,
        settings,
        orders,
        drivers,
        fleet,
        policies=get_policy_names(policies),
        days=days,
        split_day=split_day,
        source_days=source_days,
        seeds=seeds,
    )
    features = collect_study_features(inputs.scenario, policies)
    reject_unused_settings("compare", scenario, settings, [inputs.scenario], features)

    values_by_key = robust if isinstance(robust, Mapping) else None
    with open_workers(jobs, scheduler) as workers:
        run_study = PolicyComparison(policies, workers, overwrite).run_study
        if robust or values_by_key is not None:
            return run_sensitivity_analysis(
                inputs, run_study, features, values_by_key, output_directory, progress
            )
        return run_study(inputs, output_directory, progress)
