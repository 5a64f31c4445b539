"""Holdout evaluation: a policy is fitted once, to past days under `closest`, and scored on the days after them."""

import copy
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from dispatch.planning.resolved_policy import ResolvedPolicy
from dispatch.policies.loader import make_policy
from dispatch.results.intervals import compute_mean_half_width
from dispatch.runs.history import build_history
from dispatch.runs.run_day import call_learn, run_day
from dispatch.runs.transitions import extract_run_transitions
from dispatch.scenario.inputs import ScenarioInputs
from dispatch.scenario.run_spec import RunSpec
from learning import Transitions, evaluate


@dataclass(frozen=True)
class HoldoutEvaluation:
    """The days on which policies are fitted and scored.

    Attributes
    ----------
    past_specs
        The runs of the source days, followed by those of the target days.
    past_transitions
        The transitions of `past_specs` under `closest`.
    source_day_count
        The number of source days.
    scored_specs
        The runs of the held-out days.
    baseline_income
        The income of `scored_specs` under `closest`.
    """

    past_specs: list[RunSpec]
    past_transitions: list[Transitions]
    source_day_count: int
    scored_specs: list[RunSpec]
    baseline_income: float

    @classmethod
    def from_inputs(
        cls,
        inputs: ScenarioInputs,
        source_day_count: int,
        scored_day_count: int,
        reference_day_count: int | None = None,
    ) -> HoldoutEvaluation:
        """Simulate the days of `inputs` under `closest`, and hold out the last `scored_day_count`.

        The city is built from the first `reference_day_count` days, by default from all that are not held out.
        """
        seed = inputs.scenario.seed
        dates = inputs.days.dates
        past_day_count = len(dates) - scored_day_count
        city = inputs.cities.build_city(
            seed, dates[: reference_day_count or past_day_count], reference_label=""
        )
        specs = [inputs.runs.build_spec(day, seed, city) for day in dates]
        past_specs = specs[:past_day_count]
        scored_specs = specs[past_day_count:]
        rules = inputs.scenario.learning
        past_transitions = [extract_run_transitions(run_day(spec).log, rules) for spec in past_specs]
        return cls(past_specs, past_transitions, source_day_count, scored_specs, compute_income(scored_specs))

    def compute_gain_percent(self, policy_name: str) -> float:
        """Fit the policy `policy_name`, and return its gain in income over `closest` on the held-out days."""
        policy = make_policy(policy_name, self.past_specs[0].scenario)
        if policy.learners:
            self._fit_policy(policy)
        return 100 * (compute_income(self.scored_specs, policy) / self.baseline_income - 1)

    def _fit_policy(self, policy: ResolvedPolicy) -> None:
        rules = self.past_specs[0].scenario.learning
        spec_by_date = {spec.date: spec for spec in self.past_specs}
        source_days = self.past_transitions[: self.source_day_count]
        target_days = self.past_transitions[self.source_day_count :]
        source_values = evaluate(source_days, rules)
        history = build_history(
            policy,
            source_days,
            target_days,
            source_values,
            rules,
            self.past_transitions,
            spec_by_date.__getitem__,
        )
        call_learn(policy, history)


def compute_income(specs: Iterable[RunSpec], policy: ResolvedPolicy | None = None) -> float:
    """Return the total income of `specs`, each under a new copy of `policy`. The default is `closest`."""
    return sum(run_day(spec, copy.deepcopy(policy)).summary["income"] for spec in specs)


def format_mean_interval(values: pd.Series) -> str:
    """Return the mean of `values` with the half-width of its 95% confidence interval."""
    return f"{values.mean():+.2f} ± {compute_mean_half_width(np.asarray(values)):.2f}"
