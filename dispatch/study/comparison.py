"""One comparison from start to finish: check the output directory, run, aggregate and write."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

from dispatch.planning.policy_snapshot import copy_restored_policy
from dispatch.policies.loader import make_policies
from dispatch.results.baseline import BASELINE_POLICY
from dispatch.results.day_labels import DayLabeler
from dispatch.results.output_directory import check_output_directory
from dispatch.results.record import RECORD_FILE
from dispatch.runs.progress import ProgressCallback
from dispatch.scenario.description import describe_inputs
from dispatch.scenario.fleet_input import make_missing_shifts_error
from dispatch.scenario.inputs import ScenarioInputs
from dispatch.study.arguments import PoliciesArgument, list_policy_specs
from dispatch.study.comparison_runner import ComparisonRunner
from dispatch.study.evaluation_split import EvaluationSplit
from dispatch.study.fingerprint import compute_input_fingerprint
from dispatch.study.parameter_grid import delete_point_results
from dispatch.study.results import PolicyFailure, Study
from dispatch.study.run_cache import open_run_cache
from dispatch.study.scenario_variants import VARIANT_DIRECTORY_PREFIX
from dispatch.study.workers import WorkerPool
from hexcommon.errors import InputError
from hexcommon.files import check_output_path
from hexcommon.text import format_count


@dataclass(frozen=True)
class PolicyComparison:
    """The arguments of `compare` that are the same at every point of a sweep or a sensitivity analysis."""

    policies: PoliciesArgument
    workers: WorkerPool
    overwrite: bool

    def run_study(
        self, inputs: ScenarioInputs, output_directory: Path | None, progress: ProgressCallback | None
    ) -> Study:
        """Compare the policies on `inputs`, and write the results to `output_directory` unless it is None.

        If a policy other than `closest` fails, the results of the others are written and PolicyFailure is raised.
        """
        specs = list_policy_specs(inputs.scenario, self.policies)
        policies = make_policies(specs, inputs.scenario)
        split = EvaluationSplit(inputs)
        policies = {
            name: copy_restored_policy(policy, split.scored_dates[0]) for name, policy in policies.items()
        }
        # A policy object has no fingerprint, so cached runs under its name may belong to another object.
        uncacheable_names = {
            name
            for name, spec in zip(inputs.scenario.policies, specs, strict=True)
            if not isinstance(spec, str)
        }
        if output_directory:
            self._check_output_directory(output_directory, inputs, is_resumable=not uncacheable_names)

        with open_run_cache(
            output_directory, partial(compute_input_fingerprint, inputs), self.overwrite
        ) as cache:
            if output_directory and self.overwrite:
                delete_point_results(
                    output_directory.glob(f"{VARIANT_DIRECTORY_PREFIX}*/"), inputs.file_paths
                )
            runner = ComparisonRunner(inputs, split, policies, uncacheable_names, cache, self.workers)
            runner.run_pending(progress)
            if BASELINE_POLICY in runner.failures:
                raise InputError(runner.failures[BASELINE_POLICY])
            study = _build_study(inputs, split, list(policies), runner)
            _check_drivers_on_duty(inputs, study)
            if output_directory:
                study.write(output_directory, overwrite=True)

        if study.failures:
            messages = list(study.failures.values())
            if output_directory:
                messages.append(f"The other policies' results are in {output_directory}.")
            raise PolicyFailure("\n".join(messages), study)
        return study

    def _check_output_directory(self, directory: Path, inputs: ScenarioInputs, is_resumable: bool) -> None:
        check_output_directory(directory, "compare", inputs.file_paths, inputs.scenario)
        if not is_resumable and (directory / RECORD_FILE).exists():
            check_output_path(directory, self.overwrite)


def _build_study(
    inputs: ScenarioInputs, split: EvaluationSplit, policy_names: list[str], runner: ComparisonRunner
) -> Study:
    fleet_description = runner.get_city(split.seeds[0]).fleet.description
    return Study.gather(
        runner.iter_scored_runs(),
        inputs.districts,
        scenario=inputs.scenario,
        unit="seed" if inputs.days.is_generated else "day",
        notes=[*describe_inputs(inputs), fleet_description, _describe_split(inputs, split)],
        values=runner.load_values(),
        # `runner.failures` is in order of completion, which depends on the workers.
        failures={name: runner.failures[name] for name in policy_names if name in runner.failures},
        input_paths=inputs.file_paths,
        reused_run_count=runner.reused_run_count,
        **runner.load_change_tables(),
    )


def _describe_split(inputs: ScenarioInputs, split: EvaluationSplit) -> str:
    part_count = inputs.scenario.split_day
    scored_count = format_count(len(split.scored_dates), "part" if part_count else "day")
    message = (
        f"Source: {split.source_dates[0]} to {split.source_dates[-1]}. "
        f"Scored: {split.scored_dates[0]} to {split.scored_dates[-1]} ({scored_count})."
    )
    return DayLabeler(part_count, inputs.days.dates[0]).replace_dates(message)


def _check_drivers_on_duty(inputs: ScenarioInputs, study: Study) -> None:
    """Raise InputError if the fleet table put no driver on duty during a scored day."""
    if inputs.fleet.table is None:
        return
    unstaffed_days = study.runs.query("driver_hours == 0")["day"].unique()
    if len(unstaffed_days):
        raise make_missing_shifts_error([day.date() for day in unstaffed_days])
