"""Construction of the `History` that a policy's `learn` hook receives."""

from collections.abc import Callable, Sequence
from datetime import date

from dispatch.planning.policy_history import History, select_recent_days
from dispatch.planning.resolved_policy import ResolvedPolicy
from dispatch.scenario.run_spec import RunSpec
from learning.settings import LearningRules
from learning.transitions import Transitions
from learning.values import Values


def build_history(
    policy: ResolvedPolicy,
    source: Sequence[Transitions],
    target: Sequence[Transitions],
    source_values: Values,
    rules: LearningRules,
    replays: Sequence[Transitions],
    build_spec: Callable[[date], RunSpec],
) -> History:
    """Return the history for `policy`. `build_spec` is called for the latest days only if `policy` needs them."""
    run_specs = []
    if policy.needs_run_specs:
        latest_days = [*select_recent_days(source), *select_recent_days([*source, *target])]
        ordinals = sorted({day.record.ordinal for day in latest_days})
        run_specs = [build_spec(date.fromordinal(ordinal)) for ordinal in ordinals]
    return History(tuple(source), tuple(target), source_values, rules, tuple(replays), tuple(run_specs))
