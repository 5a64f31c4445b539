"""The tasks that workers execute. The result of each depends only on its arguments."""

import copy
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from dispatch.planning.policy_history import History
from dispatch.planning.resolved_policy import ResolvedPolicy
from dispatch.policies.mdp import Mdp
from dispatch.results.baseline import BASELINE_POLICY
from dispatch.runs.run_day import DayResult, call_learn, call_observe, run_day
from dispatch.runs.transitions import extract_run_transitions
from dispatch.scenario.run_spec import RunSpec
from dispatch.study.run_cache import RunTables
from learning.transitions import Transitions
from learning.values import Values

QUANTILE_LEVELS = np.linspace(0.01, 0.99, 99)


@dataclass(frozen=True)
class ScoredDay:
    """The `tables` of a scored day.

    `transitions` is set if a later task learns from the day. `values` is set on the last day of the study for a
    policy that has a value function, and is the one that the policy used on that day.
    """

    tables: RunTables
    transitions: Transitions | None
    values: Values | None


def run_unscored_day(spec: RunSpec) -> Transitions:
    """Simulate `spec` under `closest`, and return its transitions."""
    return extract_run_transitions(run_day(spec).log, spec.scenario.learning)


def run_scored_days(
    specs: list[RunSpec],
    policy: ResolvedPolicy,
    history: History | None,
    unscored_specs: list[RunSpec],
    has_later_days: bool,
    with_welfare: bool = False,
) -> list[ScoredDay]:
    """Simulate the consecutive target days `specs` with a copy of `policy`, which learns before each of them.

    `history` is None for a policy that does not learn. `unscored_specs` are simulated again if the policy observes
    logs. `has_later_days` is whether another task continues after the last of `specs`.
    """
    policy = copy.deepcopy(policy)
    policy = call_observe(policy, (run_day(spec).log for spec in unscored_specs))
    scored_days = []
    for spec in specs:
        is_last_in_task = spec is specs[-1]
        is_last_in_study = is_last_in_task and not has_later_days
        if history:
            # `history.replays` covers the whole study, and the policy may see only the past days.
            past_day_count = len(history.source) + len(history.target)
            policy = call_learn(policy, replace(history, replays=history.replays[:past_day_count]))
        with_upper_bound = spec.scenario.ceiling and policy.name == BASELINE_POLICY
        result = run_day(spec, policy, with_upper_bound, with_welfare)
        policy = policy.refresh()

        transitions = None
        if history and not is_last_in_study:
            transitions = extract_run_transitions(result.log, history.rules)
            history = replace(history, target=(*history.target, transitions))
        values = None
        if is_last_in_study and isinstance(policy.instance, Mdp):
            values = policy.instance.active_values
        scored_days.append(
            ScoredDay(_build_run_tables(result), transitions if has_later_days else None, values)
        )
        if not is_last_in_task:
            # The policy gets the log after the tables are built, so that it cannot alter its own metrics.
            policy = call_observe(policy, [result.log])
    return scored_days


def _build_run_tables(result: DayResult) -> RunTables:
    metrics = result.metrics
    summary = {**result.summary, "wait_p90_s": _compute_quantiles(metrics.waits_s, 0.9)}
    quantiles = {
        "quantile": QUANTILE_LEVELS.round(2),
        "wait_s": _compute_quantiles(metrics.waits_s, QUANTILE_LEVELS),
        "income_per_driver_hour": _compute_quantiles(metrics.hourly_incomes, QUANTILE_LEVELS),
    }
    return {
        "runs": pd.DataFrame([summary]),
        "hours": metrics.by_hour,
        "cells": metrics.cell_totals,
        "by_length": metrics.by_length,
        "quantiles": pd.DataFrame(quantiles),
    }


def _compute_quantiles(sample: np.ndarray, levels: float | np.ndarray) -> float | np.ndarray:
    return np.quantile(sample, levels) if len(sample) else np.nan
