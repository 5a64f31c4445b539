"""In a simulated day, OR-Tools solves every conflict, and truncating the candidate lists changes no match."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import dispatch
import learning
from dispatch.planning.planner import Planner
from dispatch.planning.resolved_policy import ResolvedPolicy
from dispatch.planning.round_loop import CompiledRoundLoop
from dispatch.policies.closest import Closest
from dispatch.policies.greedy import Greedy
from dispatch.policies.mdp import Mdp
from dispatch.runs.transitions import extract_run_transitions
from simulator.config import RulesConfig
from simulator.day import Day
from simulator.metrics.run_log import RunLog
from tests.factories import DATE, make_engine, make_random_orders, run_policy, sample_coordinates


class FarePerSecond(dispatch.Policy):
    weighed_count = 0

    def weigh(self, pairs):
        self.weighed_count += len(pairs) - pairs.previous_pair_count
        return pairs.fare / (pairs.pickup_s + pairs.duration_s)

    def bound_for_order(self, pairs):
        return pairs.fare / (pairs.pickup_s + pairs.duration_s)

    def bound_for_driver(self, pairs):
        return 30 / (pairs.pickup_s + 240)


def make_busy_engine(seed, driver_count, round_s, **fleet_settings):
    day = Day(DATE, make_random_orders(seed, 900, span_m=5000, length_s=1500))
    lat, lng = sample_coordinates(np.random.default_rng(seed), driver_count, span_m=9000)
    shifts = pd.DataFrame(
        {"driver_id": range(driver_count), "lat": lat, "lng": lng, "start_s": 0.0, "end_s": np.inf}
    )
    return make_engine(day, shifts, RulesConfig(round_s=round_s, boarding_s=10), seed, **fleet_settings)


def make_random_values(seed, gamma):
    """Return values that are far from smooth in time and space, and negative in some cells."""
    rules = learning.LearningRules(gamma=gamma)
    log = run_policy(Closest(), make_busy_engine(0, 100, 10))
    values = learning.evaluate([extract_run_transitions(log, rules)], rules)
    values.table[:] = np.random.default_rng(seed).normal(5, 6, values.table.shape)
    return values


def has_conflict(chooser, target, weights, pickup_m):
    """Return whether two choosers that have alternatives both prefer the same target."""
    table = pd.DataFrame({"chooser": chooser, "target": target, "cost": -weights, "pickup_m": pickup_m})
    with_alternatives = table[table.duplicated("chooser", keep=False)]
    return (
        not with_alternatives.sort_values(["cost", "pickup_m"]).drop_duplicates("chooser")["target"].is_unique
    )


@pytest.mark.parametrize("driver_count", [100, 1000])
@pytest.mark.parametrize("policy_name", ["closest", "greedy", "mdp"])
def test_or_tools_solves_every_round_with_conflict(policy_name, driver_count, solver_calls):
    """A Python policy finds the rounds with a conflict. The compiled loop must call the solver in the same rounds."""
    policy = {"closest": Closest, "greedy": Greedy, "mdp": lambda: Mdp(make_random_values(0, 0.9))}[
        policy_name
    ]()
    round_s = 10
    conflict_times = set()

    class ConflictRecorder(dispatch.Policy):
        def start(self, briefing):
            policy.start(briefing)

        def weigh(self, pairs):
            weights = policy.weigh(pairs)
            # New orders choose among drivers, and drivers choose among the orders that already waited.
            is_new = pairs.wait_s < round_s
            chooser = np.where(is_new, pairs.order, -1 - pairs.driver)
            target = np.where(is_new, -1 - pairs.driver, pairs.order)
            if has_conflict(chooser, target, weights, pairs.pickup_m):
                conflict_times.add(pairs.time_s)
            return weights

    for simulated_policy in (ConflictRecorder(), policy):
        engine = make_busy_engine(0, driver_count, round_s)
        planner = Planner(ResolvedPolicy.from_policy(simulated_policy), engine.make_briefing())
        solver_times = set()
        while not engine.is_finished:
            solver_calls.clear()
            engine.run_rounds(planner, engine.time_s + round_s)
            if solver_calls:
                solver_times.add(engine.time_s)
        assert conflict_times and conflict_times <= solver_times


@settings(max_examples=30)
@given(
    st.integers(0, 10**6),
    st.sampled_from([60, 400, 1500]),
    st.sampled_from([2, 30]),
    st.sampled_from([{}, {"idle": "stay"}, {"queue_s": 120, "decline_chance": 0.3}]),
    st.sampled_from(["closest", "greedy", "user-defined", 0.5, 0.9, 1.0]),
)
def test_truncated_lists_give_same_day_as_complete_lists(
    seed, driver_count, round_s, fleet_settings, name_or_gamma
):
    policy_class = {"closest": Closest, "greedy": Greedy, "user-defined": FarePerSecond}.get(name_or_gamma)
    policy = policy_class() if policy_class else Mdp(make_random_values(seed, name_or_gamma))
    order_tables = []
    for is_truncated in (True, False):
        engine = make_busy_engine(seed, driver_count, round_s, **fleet_settings)
        planner = Planner(ResolvedPolicy.from_policy(policy), engine.make_briefing())
        assert planner.min_pairs[0]
        if not is_truncated:
            planner.min_pairs = (0, 0)
            planner.advance_rounds = CompiledRoundLoop(planner._matcher)
        engine.run_rounds(planner)
        order_tables.append(RunLog.from_engine(engine).orders)
    assert order_tables[0].equals(order_tables[1])


def test_bound_avoids_weighing_most_pairs():
    bounded = FarePerSecond()
    unbounded = FarePerSecond()
    unbounded.refuse_negative = True
    for policy in (bounded, unbounded):
        run_policy(policy, make_busy_engine(0, 4000, 2))
    assert bounded.weighed_count < unbounded.weighed_count / 5


@pytest.mark.parametrize(
    ("bound", "expected_message"),
    [
        (lambda pairs: pairs.driver_cell, "cannot read the driver's"),
        (lambda pairs: 0 * pairs.fare, r"above the 0 that bound_for_order\(\).*Raise the bound"),
    ],
)
def test_invalid_bound_raises_input_error(bound, expected_message):
    policy = FarePerSecond()
    policy.bound_for_order = bound
    with pytest.raises(dispatch.InputError, match=expected_message):
        run_policy(policy, make_busy_engine(0, 400, 120))


def test_round_is_exact_when_every_order_prefers_same_drivers():
    class Product(dispatch.Policy):
        def weigh(self, pairs):
            return -(pairs.order + 1.0) * (pairs.driver + 1.0)

        def bound_for_order(self, pairs):
            return 0 * pairs.fare

    orders = make_random_orders(0, 400, span_m=1000, length_s=0)
    run = dispatch.simulate(orders=orders, drivers=400, policy=Product(), settings={"rules.patience_s": 0})
    assert run.orders["driver_id"].diff().dropna().eq(-1).all()


class Unbounded(dispatch.Policy):
    def weigh(self, pairs):
        return pairs.fare - pairs.pickup_s / 60


@pytest.mark.parametrize("policy", ["closest", Unbounded()], ids=["closest", "unbounded"])
@pytest.mark.parametrize(("order_count", "driver_count"), [(200, 2000), (2000, 100)])
def test_large_simulated_round_reaches_solver_truncated(policy, order_count, driver_count, solver_calls):
    """Every driver is in reach of every order."""
    orders = make_random_orders(0, order_count, span_m=1000, length_s=0)
    lat, lng = sample_coordinates(np.random.default_rng(1), driver_count, span_m=1000)
    fleet = pd.DataFrame({"driver_id": range(driver_count), "lat": lat, "lng": lng})
    dispatch.simulate(orders=orders, fleet=fleet, policy=policy, settings={"rules.patience_s": 0})
    assert 0 < max(call.arc_count for call in solver_calls) < order_count * driver_count / 5


def test_check_policy_detects_bound_that_is_too_low():
    class Farthest(dispatch.Policy):
        def weigh(self, pairs):
            return pairs.pickup_m

        def bound_for_order(self, pairs):
            return 0 * pairs.pickup_m

    with pytest.raises(dispatch.InputError, match="bound"):
        dispatch.check_policy(Farthest)
