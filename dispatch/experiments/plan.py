"""`plan_experiment`, which finds the experimental design that measures a policy's gain most accurately."""

import copy
from calendar import SATURDAY
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from functools import partial
from itertools import count, islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from dispatch.experiments.design_outcomes import DesignOutcomes, simulate_designs
from dispatch.experiments.designs import (
    DEFAULT_BLOCKS_MIN,
    Design,
    SplitDesign,
    SwitchbackDesign,
    list_designs,
)
from dispatch.experiments.estimators import EffectInterval
from dispatch.experiments.resampling import ResamplingPool
from dispatch.experiments.scoring import (
    ESTIMATOR_OPTIONS,
    MIN_COVERAGE,
    MIN_EXPERIMENT_DAYS,
    recommend_design,
    score_design,
)
from dispatch.planning.policy_snapshot import copy_restored_policy
from dispatch.planning.resolved_policy import ResolvedPolicy
from dispatch.policies.features import collect_features
from dispatch.policies.loader import PolicyLike, make_policy
from dispatch.results.baseline import BASELINE_POLICY
from dispatch.results.metric_formatting import format_gain
from dispatch.results.output_directory import check_output_directory, open_output_directory, write_table
from dispatch.results.record import write_record
from dispatch.runs.preparation import prepare_run
from dispatch.runs.progress import ProgressCallback, ProgressCounter
from dispatch.scenario.day_selection import parse_date
from dispatch.scenario.description import describe_inputs
from dispatch.scenario.inputs import ScenarioInputs
from dispatch.scenario.schema import Scenario, ScenarioLike
from dispatch.scenario.unused_settings import reject_unused_settings
from dispatch.study.arguments import PoliciesArgument, as_policy_list, get_policy_names, list_policy_specs
from dispatch.study.workers import WorkerPool, open_workers
from hexcommon.errors import InputError
from hexcommon.files import check_output_path
from hexcommon.text import format_count

COMMAND = "experiment plan"
DEFAULT_LENGTH_DAYS = 28
MAX_LENGTH_DAYS = 365
DEFAULT_REPEATS = 200
MIN_REPEATS = 20
MAX_REPEATS = 10_000
MIN_SIMULATED_DAYS = 5
MAX_START_YEAR = 9000


@dataclass(frozen=True)
class Plan:
    """The result of `plan_experiment`. Effects and errors are fractions of the control's income.

    Attributes
    ----------
    scenario : Scenario
        The scenario that was simulated. Its `policies` are the control and the treatment.
    truth : tuple of float
        The global treatment effect in the simulator, as a named tuple of `effect` and its 95% confidence limits
        `low` and `high`.
    table : DataFrame
        A row for each `design` and `estimator`. It has the mean `estimate`, its `bias` with the standard error
        `bias_se`, its `sd` and `rmse`, the `coverage` and `power` of the 95% interval, the `days_needed` for 80%
        power, and the fraction of experiments that were `refused` because they could not identify the effect.
    design : str
        The recommended design.
    estimator : str
        The recommended estimator.
    schedule : DataFrame
        The `start`, `end` and `arm` of each block of the recommended design, in local time.
    length_days : int
        The length of the experiment.
    notes : list of str
        A description of the inputs, and any warnings.
    options : list of str
        The command-line options that reproduce this plan from `scenario`.
    inputs : list of str
        The paths of the input files, which `write` never replaces.
    """

    scenario: Scenario
    truth: EffectInterval
    table: pd.DataFrame
    design: str
    estimator: str
    schedule: pd.DataFrame
    length_days: int
    notes: list[str]
    options: list[str]
    inputs: list[str]

    @property
    def recommended(self) -> pd.Series:
        """The row of `table` for the recommended design and estimator."""
        return self.table.set_index(["design", "estimator"], drop=False).loc[self.design, self.estimator]

    @property
    def analyse_with(self) -> str:
        """The command that analyses the experiment's log with the recommended estimator."""
        return f"dispatch experiment analyse LOG {ESTIMATOR_OPTIONS[self.estimator]}"

    def to_dict(self) -> dict[str, Any]:
        """Return the result as `--json` prints it."""
        control, treatment = self.scenario.policies
        return {
            "control": control,
            "treatment": treatment,
            "truth": self.truth.effect,
            "truth_ci": (self.truth.low, self.truth.high),
            "length_days": self.length_days,
            "designs": self.table.to_dict("records"),
            "recommended": self.recommended.to_dict() | {"analyse_with": self.analyse_with},
            "schedule": self.schedule.to_dict("records"),
            "notes": self.notes,
        }

    def write(self, folder: str | Path, overwrite: bool = False) -> None:
        """Write the `designs` and `schedule` tables as Parquet and CSV, with `scenario.toml` and `results.json`.

        Parameters
        ----------
        folder : path
            The output directory.
        overwrite : bool, default False
            Whether to replace earlier results in `folder`.

        Raises
        ------
        InputError
            If `folder` is not empty and `overwrite` is false, or if a result would replace an input or a file
            that Hexdispatch did not write.
        """
        results = self.to_dict()
        for arm in ("control", "treatment"):
            # A policy's name may be a path, and the record must not contain absolute paths.
            results[arm] = Path(results[arm]).name
        with open_output_directory(folder, overwrite, self.inputs) as temporary_directory:
            write_table(self.table, temporary_directory, "designs")
            write_table(self.schedule, temporary_directory, "schedule")
            write_record(temporary_directory, folder, COMMAND, self.options, self.scenario, results)

    def __repr__(self) -> str:
        return (
            f"{self.table.round(4).to_string(index=False)}\n"
            f"The true effect is {format_gain(*self.truth)}. Recommended: {self.design}, {self.estimator}."
        )


class _PlanDates(NamedTuple):
    """The `source` days that train the policies, the `simulated` days, and the dates of the `experiment`."""

    source: list[date]
    simulated: list[date]
    experiment: list[date]


def plan_experiment(
    scenario: ScenarioLike = None,
    *,
    orders: Any = None,
    policies: Sequence[PolicyLike] | str | None = None,
    drivers: int | None = None,
    fleet: Any = None,
    days: Any = None,
    source_days: int | None = None,
    seeds: int | None = None,
    seed: int | None = None,
    settings: Mapping[str, Any] | None = None,
    length_days: int = DEFAULT_LENGTH_DAYS,
    blocks_min: Sequence[int] | str = DEFAULT_BLOCKS_MIN,
    repeats: int = DEFAULT_REPEATS,
    start: str | date | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    out: str | Path | None = None,
    overwrite: bool = False,
    progress: ProgressCallback | None = None,
) -> Plan:
    """Simulate two policies under each experimental design, and recommend a design and an estimator.

    The policies learn from the source days, and are then held fixed. Each later day is simulated under each
    design. Experiments are resampled from those days, and each estimator is scored against the simulator's
    global treatment effect.

    Parameters
    ----------
    scenario : path, str or Scenario, optional
        A scenario file, or the name of a built-in scenario.
    orders : path or DataFrame, optional
        The orders. By default they are the scenario's, or else those of the synthetic city.
    policies : sequence or str, optional
        The control and the treatment. A single policy is tested against `closest`. By default they are the
        scenario's first two policies.
    drivers : int, optional
        The number of drivers.
    fleet : path or DataFrame, optional
        A table of the drivers' shifts.
    days : optional
        The days to use, as in the scenario key `days`.
    source_days : int, optional
        The number of initial days that the policies learn from. By default it is a third of the days.
    seeds : int, optional
        The number of seeds with which each day is simulated. By default it is the scenario's, or else 1.
    seed : int, optional
        The first seed. With `start`, it also determines the arms of the schedule.
    settings : mapping, optional
        Scenario keys to override, such as `{"rules.radius_m": 3000}`.
    length_days : int, default 28
        The length of the experiment, from 7 to 365 days.
    blocks_min : sequence of int or str, default (30, 60, 120, 240, 360)
        The lengths of the random blocks to score, in minutes. Each is a multiple of 15 that divides a day.
    repeats : int, default 200
        The number of experiments that score each design, from 20 to 10,000.
    start : str or date, optional
        The first date of the schedule. By default it is the day after the last simulated day.
    jobs : int, optional
        The number of worker processes.
    scheduler : str, optional
        The address of a Dask scheduler to run on.
    out : path, optional
        A directory in which to write the results, as `Plan.write` does.
    overwrite : bool, default False
        Whether to replace earlier results in `out`.
    progress : callable, optional
        Called with the finished and total numbers of steps. A step simulates a day or scores a design.

    Returns
    -------
    Plan
        The scores of all designs, the recommendation, and its schedule.

    Raises
    ------
    InputError
        If an argument is invalid, if fewer than five days follow the source days, if a policy sets prices or
        controls drivers all day, or if no design identifies the effect in `length_days`.
    """
    _check_range("--length", length_days, MIN_EXPERIMENT_DAYS, MAX_LENGTH_DAYS)
    _check_range("--repeats", repeats, MIN_REPEATS, MAX_REPEATS)
    designs = list_designs(blocks_min)
    requested_policies = as_policy_list(policies)
    scenario_keys = {"days": days, "source_days": source_days, "seeds": seeds, "seed": seed}
    inputs = ScenarioInputs(
        scenario,
        settings,
        orders,
        drivers,
        fleet,
        policies=get_policy_names(requested_policies),
        **scenario_keys,
    )
    is_explicit = requested_policies is not None or "policies" in (settings or {})
    policy_specs = _select_policy_pair(inputs.scenario, requested_policies, is_explicit)
    inputs.scenario = inputs.scenario.model_copy(update={"policies": get_policy_names(policy_specs)})
    arm_policies = _create_policies(policy_specs, inputs.scenario)
    reject_unused_settings("plan", scenario, settings, [inputs.scenario], collect_features(arm_policies))
    if out:
        check_output_path(Path(out), overwrite)
        check_output_directory(Path(out), COMMAND, inputs.file_paths, inputs.scenario)
    dates = _select_dates(inputs, start, length_days)

    design_notes = []
    if any(policy.instance.repositioner for policy in arm_policies):
        designs = [design for design in designs if not _is_order_split(design)]
        design_notes.append("Order splits are omitted: a repositioner moves drivers, whom both arms share.")

    first_seed = inputs.scenario.seed
    seed_range = range(first_seed, first_seed + (inputs.scenario.seeds or 1))
    counter = ProgressCounter(progress, len(seed_range) * len(dates.simulated) + len(designs))
    with open_workers(jobs, scheduler) as workers:
        pool = _build_pool(inputs, arm_policies, designs, dates, seed_range, workers, counter)
        table = _score_designs(pool, designs, repeats, first_seed, workers, counter)

    recommended = recommend_design(table)
    switchbacks = {design.name: design for design in designs if isinstance(design, SwitchbackDesign)}
    schedule_rng = np.random.default_rng([first_seed, dates.experiment[0].toordinal()])
    schedule = switchbacks[recommended["design"]].draw_schedule(
        schedule_rng, dates.experiment, pool.day_start_s
    )
    random_blocks_min = [design.block_min for design in switchbacks.values() if not design.is_alternating]
    plan = Plan(
        scenario=inputs.scenario,
        truth=pool.global_effect,
        table=table,
        design=recommended["design"],
        estimator=recommended["estimator"],
        schedule=schedule,
        length_days=length_days,
        notes=[
            *describe_inputs(inputs),
            _describe_sample(dates, len(seed_range), repeats),
            *design_notes,
            *_list_warnings(inputs, pool, recommended),
        ],
        options=[
            f"--length={length_days}",
            f"--blocks={','.join(map(str, random_blocks_min))}",
            f"--repeats={repeats}",
            f"--start={dates.experiment[0]}",
        ],
        inputs=inputs.file_paths,
    )
    if out:
        plan.write(out, overwrite)
    return plan


def _check_range(option: str, value: int, minimum: int, maximum: int) -> None:
    if not minimum <= value <= maximum:
        raise InputError(f"{option} must be from {minimum} to {maximum:,}, got {value}.")


def _is_order_split(design: Design) -> bool:
    return isinstance(design, SplitDesign) and design.unit == "order"


def _select_policy_pair(
    scenario: Scenario, requested: PoliciesArgument, is_explicit: bool
) -> list[PolicyLike]:
    """Return the control and the treatment.

    More than two policies are an error only if `is_explicit`, because a scenario's list also serves `compare`.
    """
    specs = list_policy_specs(scenario, requested)
    if is_explicit and len(specs) > 2:
        raise InputError(
            f"An experiment needs two policies, got {len(specs)}. Use --policies CONTROL,TREATMENT."
        )
    return specs[:2] if len(specs) > 1 else [BASELINE_POLICY, *specs]


def _create_policies(specs: list[PolicyLike], scenario: Scenario) -> list[ResolvedPolicy]:
    """Return an independent policy for each of `specs`. Raise InputError if one has a pricer."""
    policies = [copy.deepcopy(make_policy(spec, scenario)) for spec in specs]
    for policy in policies:
        if policy.instance.pricer:
            raise InputError(
                f"Policy {policy.name} has a pricer. Designs are scored on income, which cannot evaluate "
                "prices. Plan with policies that set none."
            )
    return policies


def _select_dates(inputs: ScenarioInputs, start: str | date | None, length_days: int) -> _PlanDates:
    """Split the days of `inputs` into source and simulated days, and choose the dates of the experiment."""
    inputs.days.exclude_irregular_days()
    dates = inputs.days.dates
    source_count = inputs.scenario.source_days or max(len(dates) // 3, 1)
    if len(dates) - source_count < MIN_SIMULATED_DAYS:
        raise InputError(
            f"A plan needs {MIN_SIMULATED_DAYS} days after the {format_count(source_count, 'source day')}, and "
            f"there are {len(dates)} in all. Add days, or partition one day into several with --split-day 12."
        )
    inputs.fleet.check_coverage(dates)
    simulated_dates = dates[source_count:]
    first_date = parse_date(start) if start else simulated_dates[-1] + timedelta(days=1)
    experiment_dates = _list_experiment_dates(simulated_dates, first_date, length_days)
    return _PlanDates(dates[:source_count], simulated_dates, experiment_dates)


def _list_experiment_dates(simulated_dates: list[date], first_date: date, length_days: int) -> list[date]:
    """Return `length_days` dates from `first_date`, skipping weekends or workdays if none was simulated."""
    if first_date.year > MAX_START_YEAR:
        raise InputError(f"--start must be in or before the year {MAX_START_YEAR}, got {first_date}.")
    simulated_day_types = {_is_weekend(day) for day in simulated_dates}
    all_dates = (first_date + timedelta(days=offset) for offset in count())
    eligible_dates = (day for day in all_dates if _is_weekend(day) in simulated_day_types)
    return list(islice(eligible_dates, length_days))


def _is_weekend(day: date) -> bool:
    return day.weekday() >= SATURDAY


def _build_pool(
    inputs: ScenarioInputs,
    policies: list[ResolvedPolicy],
    designs: list[Design],
    dates: _PlanDates,
    seeds: range,
    workers: WorkerPool,
    counter: ProgressCounter,
) -> ResamplingPool:
    """Simulate each day with each of `seeds`. Raise InputError if the control has no income on some day."""
    outcomes = []
    for seed in seeds:
        outcomes += _simulate_seed(inputs, policies, designs, dates, seed, workers, counter)
    day_start_s = inputs.days.load_day(dates.simulated[0], seeds[0]).opens_s
    control_incomes, _ = np.transpose([day.global_incomes for day in outcomes])
    if not (control_incomes > 0).all():
        raise InputError(
            f"The control, {policies[0].name}, has no income on some days, so a relative effect is undefined."
        )
    return ResamplingPool.from_days(outcomes, dates.simulated * len(seeds), dates.experiment, day_start_s)


def _simulate_seed(
    inputs: ScenarioInputs,
    policies: list[ResolvedPolicy],
    designs: list[Design],
    dates: _PlanDates,
    seed: int,
    workers: WorkerPool,
    counter: ProgressCounter,
) -> list[DesignOutcomes]:
    """Train copies of `policies` on the source days, and simulate each later day under each of `designs`."""
    first_date = dates.simulated[0]
    prepared_runs = [
        prepare_run(inputs, copy_restored_policy(policy, first_date), first_date, seed, len(dates.source))
        for policy in policies
    ]
    trained_policies = [prepared_run.policy for prepared_run in prepared_runs]
    city = prepared_runs[-1].spec.city
    simulate_run = partial(simulate_designs, policies=trained_policies, designs=designs)
    outcomes_by_date = {}

    def simulate_date(day: date) -> None:
        outcomes_by_date[day] = workers.run_task(simulate_run, inputs.runs.build_spec(day, seed, city))
        counter.add_steps()

    workers.run_in_threads(simulate_date, [(day,) for day in dates.simulated])
    return [outcomes_by_date[day] for day in dates.simulated]


def _score_designs(
    pool: ResamplingPool,
    designs: list[Design],
    repeats: int,
    seed: int,
    workers: WorkerPool,
    counter: ProgressCounter,
) -> pd.DataFrame:
    """Score `designs` in parallel, and return `Plan.table`."""
    rows_by_design: dict[Design, list[dict[str, object]]] = {}

    def collect_scores(design: Design) -> None:
        rows_by_design[design] = workers.run_task(score_design, pool, design, repeats, seed)
        counter.add_steps()

    workers.run_in_threads(collect_scores, [(design,) for design in designs])
    return pd.DataFrame([row for design in designs for row in rows_by_design[design]])


def _describe_sample(dates: _PlanDates, seed_count: int, repeats: int) -> str:
    return (
        f"Source: {dates.source[0]} to {dates.source[-1]}. "
        f"Simulated: {dates.simulated[0]} to {dates.simulated[-1]} "
        f"({format_count(len(dates.simulated), 'day')}, {format_count(seed_count, 'seed')}). "
        f"Each design is scored on {repeats:,} experiments resampled from those."
    )


def _list_warnings(inputs: ScenarioInputs, pool: ResamplingPool, recommended: pd.Series) -> list[str]:
    """Return the reasons for which the scores, or the `recommended` row, may be unreliable."""
    scenario = inputs.scenario
    warnings = []
    if scenario.split_day or (inputs.days.is_generated and not scenario.city.day_shocks):
        remedy = "real days" if scenario.split_day else "your own --orders, or --set city.day_shocks=0.1"
        warnings.append(f"These days vary less than real ones, which favours long blocks. Use {remedy}.")
    if len(pool.days) < len(pool.experiment_dates):
        warnings.append(
            f"With only {len(pool.days)} simulated days, the scores are imprecise, and similar designs may be "
            "ranked wrongly. Add days or --seeds."
        )
    true_effect = pool.global_effect
    if true_effect.low <= 0 <= true_effect.high:
        warnings.append(
            "The confidence interval of the simulated effect includes 0, so the power and the days needed are "
            "unreliable."
        )
    if recommended["coverage"] < MIN_COVERAGE:
        warnings.append(
            "No design's intervals have 90% coverage. The recommended one has the highest coverage."
        )
    return warnings
