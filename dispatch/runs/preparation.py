"""Preparation of a run that is not part of a study: its city, and what its policy learns beforehand."""

import copy
from collections.abc import Callable
from datetime import date
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from dispatch.planning.resolved_policy import (
    ResolvedPolicy,
    get_component_values,
)
from dispatch.results.metric_formatting import format_clock_time
from dispatch.runs.run_day import call_learn, call_observe, run_day
from dispatch.scenario.inputs import ScenarioInputs
from dispatch.scenario.run_spec import RunSpec
from hexcommon.errors import InputError
from hexcommon.units import HOUR_S
from simulator.day import Day
from simulator.geo.grid import compute_cell_ids
lazy from dispatch.runs.history import build_history
lazy from dispatch.runs.transitions import extract_run_transitions
lazy from learning import Values, evaluate

MAX_TRAINING_DAYS = 4
# Values are rejected unless they cover this fraction of the orders, both by origin and by time of day.
MIN_VALUE_COVERAGE = 0.5
_MAX_SAMPLED_ORIGINS = 2000
_TIME_COVERAGE_MARGIN_S = HOUR_S


class PreparedRun(NamedTuple):
    """The `spec` of a run, its trained `policy`, and `messages` that describe its city and the training."""

    spec: RunSpec
    policy: ResolvedPolicy
    messages: list[str]


def prepare_run(
    inputs: ScenarioInputs,
    policy: ResolvedPolicy,
    day: date,
    seed: int,
    max_training_days: int = MAX_TRAINING_DAYS,
    spec: RunSpec | None = None,
    on_hour: Callable[[], object] | None = None,
) -> PreparedRun:
    """Build the run of `day` unless `spec` is provided, and train `policy` in place on earlier days if it learns."""
    messages: list[str] = []
    if spec is None:
        spec, messages = inputs.runs.build_standalone_spec(day, seed)
    values = get_component_values(policy.instance)
    if values:
        _check_value_coverage(values, spec.load_day())
    if not policy.trainable_components:
        return PreparedRun(spec, policy, messages)

    dates = inputs.days.list_earlier_dates(spec.date, max_training_days)
    if dates:
        policy, message = _train_on_earlier_days(policy, inputs, spec, dates, on_hour)
    elif policy.needs_history:
        raise _make_missing_history_error(policy, spec.date)
    else:
        message = "There are no earlier days for the policy to learn from."
    return PreparedRun(spec, policy, [*messages, message])


def attach_values(policy: ResolvedPolicy, values: str | Path | Values) -> ResolvedPolicy:
    """Return a shallow copy of `policy` that uses `values`, which may be the path of a values file."""
    if not hasattr(policy.instance, "values"):
        raise InputError(f"Policy {policy.name} takes no values file. Add --policy mdp, or remove --values.")
    instance = copy.copy(policy.instance)
    vars(instance)["values"] = values if isinstance(values, Values) else Values.load(values)
    return ResolvedPolicy.from_policy(instance)


def _check_value_coverage(values: Values, day: Day) -> None:
    """Raise InputError if `values` were learnt in another area or at another time of day than `day`."""
    sample = slice(None, None, len(day.orders) // _MAX_SAMPLED_ORIGINS + 1)
    origin_cells = compute_cell_ids(day["origin_lat"][sample], day["origin_lng"][sample], day.resolution)
    cells, origin_counts = np.unique(origin_cells, return_counts=True)
    origin_coverage = np.average(values.covers_cells(cells), weights=origin_counts)
    if origin_coverage < MIN_VALUE_COVERAGE:
        raise InputError(
            f"The values cover {origin_coverage:.0%} of these orders' origins. Learn values for this city."
        )

    start_s, end_s = values.covered_s
    is_after_start = day.request_s >= start_s - _TIME_COVERAGE_MARGIN_S
    is_before_end = day.request_s <= end_s + _TIME_COVERAGE_MARGIN_S
    if np.mean(is_after_start & is_before_end) < MIN_VALUE_COVERAGE:
        raise InputError(
            f"The values were learnt between {format_clock_time(start_s / HOUR_S)} "
            f"and {format_clock_time(end_s / HOUR_S)}, "
            "and most of these orders fall outside that period. Learn values for this time of day."
        )


def _make_missing_history_error(policy: ResolvedPolicy, day: date) -> InputError:
    accepts_values = hasattr(policy.trainable_components[-1], "values")
    fix = "Pass --values (from `dispatch learn`), or select" if accepts_values else "Select"
    return InputError(
        f"Policy {policy.name} learns from earlier days, and there are none before {day}. "
        f"{fix} a later --day; --split-day partitions one day into several."
    )


def _train_on_earlier_days(
    policy: ResolvedPolicy,
    inputs: ScenarioInputs,
    spec: RunSpec,
    dates: list[date],
    on_hour: Callable[[], object] | None,
) -> tuple[ResolvedPolicy, str]:
    """Simulate `dates` under `closest`, and train `policy` on them. Return its new description and a message."""
    # This is read first, because a component that sets its `values` in `observe` must still learn.
    trainable_components = policy.trainable_components
    rules = inputs.scenario.learning
    build_spec = partial(inputs.runs.build_spec, seed=spec.seed, city=spec.city)
    days = []
    for earlier_date in dates:
        log = run_day(build_spec(earlier_date), on_hour=on_hour).log
        policy = call_observe(policy, [log])
        days.append(extract_run_transitions(log, rules))

    source_count = len(days) // 2
    source = days[:source_count]
    target = days[source_count:]
    source_values = evaluate(source or days, rules)
    history = build_history(policy, source, target, source_values, rules, days, build_spec)
    policy = call_learn(policy, history, trainable_components)
    message = (
        "The policy learnt from days simulated under closest. "
        f"Source: {_format_dates(dates[:source_count])}. Target: {_format_dates(dates[source_count:])}."
    )
    return policy, message


def _format_dates(dates: list[date]) -> str:
    return ", ".join(map(str, dates)) or "none"
