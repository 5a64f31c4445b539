"""The matcher reaches SciPy's optimum, through OR-Tools, on complete and on truncated candidate lists."""

from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from ortools.graph.python.linear_sum_assignment import SimpleLinearSumAssignment
from scipy.optimize import linear_sum_assignment

import dispatch
from dispatch.matching import linear_assignment
from dispatch.matching.cost_scaling import MAX_COST_TIMES_SQUARED_NODES
from dispatch.matching.matcher import Matcher
from simulator.observation.buffer import TRUNCATION

MAX_PICKUP_M = 2000
MAX_WEIGHT_RANGE = 1000


class IntegerRound(NamedTuple):
    """Integer weights and distances let SciPy rank count, weight and distance exactly in one score."""

    order: np.ndarray
    driver: np.ndarray
    weight: np.ndarray
    pickup_m: np.ndarray

    def select_pairs(self, indices):
        return IntegerRound(*(column[indices] for column in self))


def make_round(seed, order_count, driver_count, density, weight_type, layout="by order"):
    rng = np.random.default_rng(seed)
    order, driver = np.nonzero(rng.random((order_count, driver_count)) < density)
    fare = rng.integers(-5, 20, order_count)
    driver_value = rng.integers(0, 20, driver_count)
    pickup_m = rng.integers(0, MAX_PICKUP_M, len(order))
    weight = {
        "random": rng.integers(-500, 500, len(order)),
        "by order": fare[order],
        "separable": fare[order] - driver_value[driver],
        "equal": np.ones(len(order), int),
        "by distance": -(pickup_m // 3),
    }[weight_type]
    permutation = {
        "by order": np.arange(len(order)),
        "by driver": np.argsort(driver, kind="stable"),
        "shuffled": rng.permutation(len(order)),
    }[layout]
    return IntegerRound(order, driver, weight, pickup_m).select_pairs(permutation)


def solve_with_scipy(pairs, refuse_negative=False):
    max_matches = min(pairs.order.max(), pairs.driver.max()) + 2
    weight_unit = 2 * (MAX_PICKUP_M + 1) * max_matches
    match_bonus = MAX_PICKUP_M + 1 if refuse_negative else (MAX_WEIGHT_RANGE + 1) * max_matches * weight_unit
    scores = np.zeros((pairs.order.max() + 1, pairs.driver.max() + 1), np.int64)
    pair_indices = np.zeros_like(scores)
    scores[pairs.order, pairs.driver] = np.maximum(
        pairs.weight * weight_unit - pairs.pickup_m + match_bonus, 0
    )
    pair_indices[pairs.order, pairs.driver] = np.arange(len(pairs.order))
    solution = linear_sum_assignment(scores, maximize=True)
    return pair_indices[solution][scores[solution] > 0]


def compute_objective(pairs, chosen, refuse_negative=False):
    matches = pairs.select_pairs(chosen)
    assert len(set(matches.order)) == len(set(matches.driver)) == len(chosen)
    if refuse_negative:
        assert (matches.weight >= 0).all()
        return matches.weight.sum()
    return len(chosen), matches.weight.sum(), matches.pickup_m.sum()


def assert_optimal(pairs, chosen, refuse_negative=False):
    expected = compute_objective(pairs, solve_with_scipy(pairs, refuse_negative), refuse_negative)
    assert compute_objective(pairs, chosen, refuse_negative) == expected


ROUNDS = st.builds(
    make_round,
    st.integers(0, 10**6),
    st.sampled_from([1, 2, 3, 6, 15, 70]),
    st.sampled_from([1, 2, 3, 6, 15, 70]),
    st.sampled_from([0.04, 0.15, 0.5, 1.0]),
    st.sampled_from(["random", "by order", "separable", "equal", "by distance"]),
    st.sampled_from(["by order", "by driver", "shuffled"]),
).filter(lambda pairs: len(pairs.order))


@settings(max_examples=800)
@given(ROUNDS, st.booleans(), st.sampled_from([1.0, 0.1, 1e-9, 1e15, 1e-250, 2e305]))
def test_match_equals_scipy_at_any_scale(pairs, refuse_negative, scale):
    chosen = dispatch.match(pairs.order, pairs.driver, pairs.weight * scale, pairs.pickup_m, refuse_negative)
    assert_optimal(pairs, chosen, refuse_negative)


@given(ROUNDS, st.sampled_from([1e6, -1e12]))
def test_match_equals_scipy_with_large_common_offset(pairs, offset):
    assert_optimal(pairs, dispatch.match(pairs.order, pairs.driver, pairs.weight + offset, pairs.pickup_m))


@settings(max_examples=300)
@given(ROUNDS, st.sampled_from([-1e10, -1e18, -1e300, 1e12]), st.sampled_from([0.05, 0.3, 0.9]))
def test_match_keeps_precision_with_huge_weight_on_some_pairs(pairs, huge_weight, fraction):
    """Any sufficiently large weight gives the same optimum, so SciPy gets one that it can represent exactly."""
    is_huge = np.random.default_rng(0).random(len(pairs.order)) < fraction
    chosen = dispatch.match(
        pairs.order, pairs.driver, np.where(is_huge, huge_weight, pairs.weight), pairs.pickup_m
    )
    weight = np.where(is_huge, np.sign(huge_weight) * 1e6, pairs.weight)
    scores = np.zeros((pairs.order.max() + 1, pairs.driver.max() + 1))
    scores[pairs.order, pairs.driver] = weight + 1e9
    expected = scores[linear_sum_assignment(scores, maximize=True)].sum()
    assert (weight[chosen] + 1e9).sum() == expected


@settings(max_examples=300)
@given(ROUNDS, st.integers(0, 10**6), st.sampled_from([0, 3, np.inf]))
def test_match_truncated_equals_scipy_on_complete_round(pairs, seed, bound_slack):
    """As in the engine, new orders list their drivers, and drivers list the earlier orders."""
    rng = np.random.default_rng(seed)
    order_count = pairs.order.max() + 1
    is_new = (rng.random(order_count) < rng.choice([0, 0.5, 1]))[pairs.order]
    owners, owner_of_pair = np.unique(np.where(is_new, pairs.order, -1 - pairs.driver), return_inverse=True)
    truncations = np.zeros(len(owners), TRUNCATION)
    truncations["order"] = np.maximum(owners, -1)
    truncations["driver"] = np.maximum(-1 - owners, -1)
    truncations["radius_m"] = -1
    bounds = np.empty(len(owners))
    listed = []

    def expand_list(index):
        withheld = np.flatnonzero(
            (owner_of_pair == index) & (pairs.pickup_m > truncations["radius_m"][index])
        )
        reach_m = pairs.pickup_m[withheld].min() + 100
        is_listed = pairs.pickup_m[withheld] <= reach_m
        listed.extend(withheld[is_listed])
        truncations["radius_m"][index] = np.inf if is_listed.all() else reach_m
        bounds[index] = pairs.weight[withheld[~is_listed]].max(initial=-MAX_WEIGHT_RANGE) + bound_slack

    matcher = Matcher(pairs.driver.max() + 1)
    requests = range(len(owners))
    while True:
        known_pair_count = len(listed)
        for index in requests:
            expand_list(index)
        order, driver, weight, pickup_m = pairs.select_pairs(listed)
        answer = matcher.match_truncated(
            order, driver, pickup_m * 1.0, weight * 1.0, order_count, truncations, bounds, known_pair_count
        )
        if isinstance(answer, np.ndarray):
            break
        [requests] = answer
    assert_optimal(pairs, np.array(listed)[answer])


@pytest.mark.parametrize("refuse_negative", [False, True])
def test_match_equals_scipy_on_small_rounds_of_nearly_separable_weights(refuse_negative):
    """These need two stages, whose reduced costs have both signs. OR-Tools can take such costs for infeasible."""
    rng = np.random.default_rng(0)
    matcher = Matcher(4, refuse_negative)
    for _ in range(3000):
        shape = rng.integers(2, 5, 2)
        weights = rng.uniform(1, 20, (shape[0], 1)) + rng.uniform(0, 10.0 ** rng.integers(-5, 1), shape)
        order, driver = np.indices(shape).reshape(2, -1)
        chosen = matcher(order, driver, rng.uniform(0, MAX_PICKUP_M, len(order)), weights.ravel(), 4)
        expected = weights[linear_sum_assignment(weights, maximize=True)].sum()
        assert weights.ravel()[chosen].sum() == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize("weight_type", ["by order", "separable", "random"])
def test_match_equals_scipy_when_costs_need_several_stages(weight_type, solver_calls):
    pairs = make_round(1, 300, 310, 0.03, weight_type)
    assert_optimal(pairs, dispatch.match(*pairs))
    *_, coarse_stage, final_stage = [call for call in solver_calls if call.node_count > 400]
    assert (
        final_stage.node_count == coarse_stage.node_count and final_stage.arc_count < coarse_stage.arc_count
    )


def test_match_minimises_distance_in_large_round_of_ties():
    pairs = make_round(1, 300, 400, 0.5, "by order")
    assert_optimal(pairs, dispatch.match(*pairs))


@pytest.mark.parametrize("length", [200, 5000])
def test_match_prefers_one_more_match_to_any_weight(length):
    order = np.r_[0:length, 0 : length - 1]
    driver = np.r_[0:length, 1:length]
    assert len(dispatch.match(order, driver, np.where(order == driver, -1e6, 1e6))) == length


@pytest.mark.parametrize("shape", [(200, 2000), (2000, 200)])
def test_match_truncates_large_round_before_solver(shape, solver_calls):
    pairs = make_round(3, *shape, 0.5, "random")
    assert_optimal(pairs, dispatch.match(*pairs))
    assert 0 < sum(call.arc_count for call in solver_calls) < len(pairs.order) / 100


@pytest.mark.parametrize("node_count", [3, 50, 3000])
def test_solver_accepts_largest_scaled_cost_and_overflows_far_above_it(node_count):
    def solve_with_cost(cost):
        solver = SimpleLinearSumAssignment()
        nodes = np.arange(node_count, dtype=np.int32)
        solver.add_arcs_with_cost(nodes, nodes, cost)
        solver.add_arcs_with_cost(nodes, np.roll(nodes, 1), 0)
        return solver.solve()

    max_cost = int(MAX_COST_TIMES_SQUARED_NODES / node_count**2)
    assert solve_with_cost(max_cost) == SimpleLinearSumAssignment.OPTIMAL
    assert solve_with_cost(20 * max_cost) == SimpleLinearSumAssignment.POSSIBLE_OVERFLOW


def test_match_raises_when_solver_reports_overflow(monkeypatch):
    class OverflowingSolver(SimpleLinearSumAssignment):
        def solve(self):
            return self.POSSIBLE_OVERFLOW

    monkeypatch.setattr(linear_assignment, "SimpleLinearSumAssignment", OverflowingSolver)
    with pytest.raises(RuntimeError, match="POSSIBLE_OVERFLOW"):
        dispatch.match([0, 0, 1, 1], [0, 1, 0, 1], [2, 1, 2, 0])


def test_match_returns_nothing_for_empty_round():
    assert len(dispatch.match([], [], [])) == 0


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        (([0, 1], [0, 0], [1.0, np.nan]), "weight must be finite, got nan"),
        (([0, 1], [0, 0], [1.0, np.inf]), "weight must be finite, got inf"),
        (([0, 1], [0, 0], [1, 1], [5, np.nan]), "pickup_m must be finite, got nan"),
        (([0, 1], [0, 0], [1.0]), "one entry per pair"),
        ((["a", "a"], [7, 7], [1, 2]), "Order a and driver 7 are paired twice"),
    ],
)
def test_match_rejects_invalid_input(arguments, expected_message):
    with pytest.raises(dispatch.InputError, match=expected_message):
        dispatch.match(*arguments)
