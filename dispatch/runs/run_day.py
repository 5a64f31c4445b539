"""The simulation of one day, and the policy hooks that are called between days."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from dispatch.planning.planner import Planner
from dispatch.planning.policy import PolicyComponent
from dispatch.planning.policy_errors import wrap_policy_errors
from dispatch.planning.policy_history import History
from dispatch.planning.resolved_policy import ResolvedPolicy
from dispatch.policies.closest import Closest
from dispatch.scenario.run_spec import RunSpec
from hexcommon.errors import InputError
from hexcommon.units import HOUR_S, HOURS_PER_DAY
from simulator.metrics.run_log import RunLog
from simulator.metrics.run_metrics import Metrics
lazy from learning.cells import has_overlap
lazy from simulator.kdd_cup import compute_contest_scores
lazy from simulator.metrics.pooling_metrics import compute_pooling_metrics
lazy from simulator.metrics.upper_bound import compute_income_upper_bound
lazy from simulator.metrics.welfare_metrics import compute_welfare_metrics

# Keys of a run's results that a policy's `finish` may not return, even if this run does not have them.
_RESERVED_KEYS = frozenset({"policy", "seed", "day", "notes", "ceiling", "welfare"})


@dataclass(frozen=True)
class DayResult:
    """The result of `run_day`. `summary` has the overall metrics, and those that the policy and settings add."""

    log: RunLog
    metrics: Metrics
    summary: dict[str, float]


def run_day(
    spec: RunSpec,
    policy: ResolvedPolicy | None = None,
    with_upper_bound: bool = False,
    with_welfare: bool = False,
    on_hour: Callable[[], object] | None = None,
) -> DayResult:
    """Simulate `spec` under `policy`, by default `closest`.

    `with_upper_bound` adds the hindsight bound on income to the summary. `with_welfare` adds the welfare metrics,
    which a policy with a pricer always gets, so that other policies can be compared with it. `on_hour` is called
    after each of the 24 simulated hours. The day's hooks may change the policy, so refresh `policy` before reusing it.
    """
    policy = policy or ResolvedPolicy.from_policy(Closest())
    with_welfare = with_welfare or bool(policy.instance.pricer)
    if with_upper_bound and with_welfare:
        raise InputError("--ceiling bounds income at fixed fares. Remove --ceiling or the pricer.")
    training_cells = policy.instance._training_cells
    if training_cells is not None and not has_overlap(training_cells, spec.city.grid.cells):
        raise InputError(f"Policy {policy.name} was learnt in another city. Learn one for this city.")

    engine = spec.build_engine()
    upper_bound = compute_income_upper_bound(engine) if with_upper_bound else None
    planner = Planner(policy, engine.make_briefing())
    if on_hour:
        for hour in range(1, HOURS_PER_DAY + 1):
            engine.run_rounds(planner, engine.day.opens_s + hour * HOUR_S)
            on_hour()
    engine.run_rounds(planner)
    policy_metrics = planner.finish_day()

    log = RunLog.from_engine(engine)
    metrics = Metrics(log)
    summary = dict(metrics.overall)
    if engine.state.schedules:
        summary |= compute_pooling_metrics(metrics)
    if with_welfare:
        summary |= compute_welfare_metrics(metrics, spec.city.pricing, engine.base_fares)
    _check_metric_names(policy_metrics, summary)
    summary |= policy_metrics
    if upper_bound is not None:
        summary["ceiling"] = upper_bound
        summary["ceiling_share"] = summary["income"] / upper_bound if upper_bound else float("nan")
    if spec.scenario.roads.network:
        summary["off_network_share"] = metrics.off_network_share
    if spec.scenario.kdd.scores:
        summary |= compute_contest_scores(metrics, log, spec.scenario.kdd.steered)
    return DayResult(log, metrics, summary)


def _check_metric_names(policy_metrics: dict[str, float], summary: dict[str, float]) -> None:
    conflicts = policy_metrics.keys() & {*summary, *_RESERVED_KEYS}
    if conflicts:
        raise InputError(
            f"A policy's finish() returned '{conflicts.pop()}', which is one of the run's own metrics. Rename it."
        )


def call_observe(policy: ResolvedPolicy, logs: Iterable[RunLog]) -> ResolvedPolicy:
    """Pass each of `logs` to the observers of `policy`, and return its refreshed description.

    If it has no observer, `logs` is not consumed.
    """
    if not policy.observers:
        return policy
    for log in logs:
        for observer in policy.observers:
            with wrap_policy_errors(policy, observer, "while observing a past day"):
                observer.observe(log)
                policy = policy.refresh()
    return policy


def call_learn(
    policy: ResolvedPolicy, history: History, components: Sequence[PolicyComponent] | None = None
) -> ResolvedPolicy:
    """Pass `history` to the learners of `policy`, or to those among `components`. Return its refreshed description."""
    for component in components or policy.components:
        if policy.is_learner(component):
            with wrap_policy_errors(policy, component, "while learning"):
                component.learn(history)
                policy = policy.refresh()
    return policy
