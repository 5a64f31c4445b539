"""Fitting a built-in policy to the selected days, in a form that can be saved."""

from dataclasses import dataclass
from datetime import date
from functools import partial
from typing import Any

from dispatch.planning.resolved_policy import ResolvedPolicy
from dispatch.policies.features import collect_features
from dispatch.policies.loader import list_policy_files, make_policy
from dispatch.policies.saved import SavedPolicy
from dispatch.runs.history import build_history
from dispatch.runs.progress import ProgressCallback
from dispatch.runs.run_day import call_learn
from dispatch.scenario.description import describe_inputs
from dispatch.scenario.inputs import ScenarioInputs
from dispatch.scenario.schema import Scenario
from dispatch.study.replays import build_training_city, open_training_days, requires_simulation
from hexcommon.errors import InputError
from learning import Values, evaluate


@dataclass(frozen=True)
class FittedPolicy:
    """The result of `learn` with a `policy`.

    Attributes
    ----------
    saved : SavedPolicy
        The fitted policy and its city, as `learn` writes them to `out`.
    name : str
        The policy's name.
    source : list of date
        The days of the source period. It is empty for a policy that does not use one.
    target : list of date
        The other days.
    notes : list of str
        Messages about the inputs and the training data.
    """

    saved: SavedPolicy
    name: str
    source: list[date]
    target: list[date]
    notes: list[str]

    def to_dict(self) -> dict[str, Any]:
        """Return the object that `--json` prints."""
        return {
            "policy": self.name,
            "days": len(self.source) + len(self.target),
            "source": list(map(str, self.source)),
            "target": list(map(str, self.target)),
            "cells": len(self.saved.grid.cells),
            "notes": self.notes,
        }


def make_savable_policy(spec: str, scenario: Scenario) -> ResolvedPolicy:
    """Return the policy of `spec`, or raise InputError if it cannot be saved."""
    if not isinstance(spec, str) or list_policy_files(spec):
        raise InputError(
            f"policy must be the name of a built-in policy, because a saved policy holds no code; got {spec!r}."
        )
    if scenario.has_plans:
        raise InputError("A saved policy dispatches one ride per vehicle at a time. Remove fleet.seats.")
    return make_policy(spec, scenario)


def fit_policy(
    spec: str,
    inputs: ScenarioInputs,
    source_values: Values | None,
    force_replay: bool,
    jobs: int | None,
    progress: ProgressCallback | None,
) -> FittedPolicy:
    """Fit the policy `spec` to the days of `inputs`. `source_values`, if provided, replace a fit to source days."""
    scenario = inputs.scenario
    dates = inputs.days.dates
    policy = make_savable_policy(spec, scenario)
    uses_source_period = collect_features([policy]).uses_source_period
    accepts_source_values = (
        hasattr(policy.instance, "values") and uses_source_period and not policy.needs_replays
    )
    if source_values and not accepts_source_values:
        raise InputError(f"--earlier provides source values, which {policy.name} does not use.")
    default_source_count = len(dates) // 2 if uses_source_period and not source_values else 0
    source_count = scenario.source_days or default_source_count
    if source_count >= len(dates):
        raise InputError(
            f"source_days must be at most {len(dates) - 1} with {len(dates)} days, got {source_count}."
        )

    city = build_training_city(inputs)
    messages = describe_inputs(inputs)
    if policy.learners:
        is_simulated = requires_simulation(inputs, force_replay or not _can_learn_from_trips(policy))
        with open_training_days(inputs, is_simulated, jobs, progress, city) as (days, message):
            # The slices and the history are not stored in variables, so their memory maps close with the block.
            policy = call_learn(
                policy,
                build_history(
                    policy,
                    source=days[:source_count],
                    target=days[source_count:],
                    source_values=source_values or evaluate(days[:source_count] or days, scenario.learning),
                    rules=scenario.learning,
                    replays=days,
                    build_spec=partial(inputs.runs.build_spec, seed=scenario.seed, city=city),
                ),
            )
            messages.append(message)
    saved = SavedPolicy.from_policy(
        spec, policy, inputs.what_if.apply_to_city(city), inputs.days.timezone, inputs.days.day_start_s
    )
    return FittedPolicy(saved, policy.name, dates[:source_count], dates[source_count:], messages)


def _can_learn_from_trips(policy: ResolvedPolicy) -> bool:
    """Return whether `policy` learns only values. Trips show neither unserved orders nor what `closest` would do."""
    return not policy.needs_replays and all(hasattr(learner, "values") for learner in policy.learners)
