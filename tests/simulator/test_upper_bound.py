import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import linprog

import dispatch
from dispatch.policies.closest import Closest
from dispatch.policies.greedy import Greedy
from hexcommon.units import MINUTE_S
from simulator.metrics.flow_bound import Rides, compute_flow_bound
from simulator.metrics.run_metrics import Metrics
from simulator.metrics.upper_bound import compute_income_upper_bound
from tests.factories import (
    STATIC_FLEET_SETTINGS,
    make_collinear_orders,
    make_drivers,
    make_engine,
    make_random_days,
    make_random_orders,
    run_policy,
)
from tests.simulator.engine.test_engine_properties import draw_engine_inputs

BOUND_SETTINGS = STATIC_FLEET_SETTINGS | {"ceiling": True}


class ProfitablePairsPolicy(dispatch.Policy):
    refuse_negative = True

    def weigh(self, pairs):
        return pairs.fare - (pairs.pickup_s + pairs.duration_s) / MINUTE_S


class RandomRepositioner(dispatch.Repositioner):
    def start(self, briefing):
        self.rng = np.random.default_rng(0)
        self.cell_count = len(briefing.grid.cells)

    def move(self, drivers):
        return np.where(drivers.is_repositioning, -1, self.rng.integers(0, self.cell_count, len(drivers)))


def compute_bound(orders, fleet):
    return dispatch.simulate(orders=orders, fleet=fleet, settings=BOUND_SETTINGS).ceiling


@settings(max_examples=12)
@given(draw_engine_inputs(), st.sampled_from([0.5, 30.0]))
def test_upper_bound_holds_for_every_policy(inputs, speed_mps):
    day, shifts, rules, seed = inputs
    rules = rules.model_copy(update={"pickup_speed_mps": speed_mps})
    bound = compute_income_upper_bound(make_engine(day, shifts, rules, seed))
    repositioning_policy = ProfitablePairsPolicy()
    repositioning_policy.repositioner = RandomRepositioner()
    for policy in (Closest(), Greedy(), ProfitablePairsPolicy(), repositioning_policy):
        log = run_policy(policy, make_engine(day, shifts, rules, seed))
        assert Metrics(log).overall["income"] <= bound * (1 + 1e-9) <= day["fare"].sum() * 1.001


@settings(max_examples=6)
@given(draw_engine_inputs())
def test_flow_bound_is_solved_when_it_lowers_current_bound(inputs):
    day, shifts, rules, seed = inputs
    engine = make_engine(day, shifts[:3], rules, seed)
    rides = Rides(day.request_s, day.request_s + 60, day["duration_s"], day["fare"])
    order_mask = np.full(len(rides.fare), True)
    expected = compute_flow_bound(engine, order_mask, rides, np.inf)
    assert compute_flow_bound(engine, order_mask, rides, expected * 1.003) == expected


def test_upper_bound_excludes_overlapping_and_unreachable_orders():
    overlapping = make_collinear_orders(("08:00:00", 0, 3000, 1800, 10), ("08:05:00", 0, 3000, 1800, 25))
    assert compute_bound(overlapping, make_drivers(0)) == pytest.approx(25, rel=0.001)
    distant = make_collinear_orders(("08:00:00", 0, 3000, 300, 10), ("08:20:00", 90_000, 93_000, 300, 25))
    assert compute_bound(distant, make_drivers(0)) == pytest.approx(10, rel=0.001)


def test_upper_bound_is_tighter_than_scipy_flow_with_ten_minute_buckets():
    """In a small city, empty trips between adjacent zones round down to no time, so the flow has one zone."""
    orders = make_random_orders(0, 400, length_s=10_000)
    request_s = (orders["request_time"] - orders["request_time"].dt.normalize()).dt.total_seconds().to_numpy()
    departure_bucket = (request_s + 60 + 200) // 600
    arrival_bucket = (request_s + orders["duration_s"].to_numpy()) // 600
    buckets = np.arange(144)[:, None]
    is_occupied = (departure_bucket <= buckets) & (buckets < arrival_bucket)
    flow_income = -linprog(-orders["fare"], is_occupied, np.full(144, 6), bounds=(0, 1)).fun
    run = dispatch.simulate(orders=orders, drivers=6, settings=BOUND_SETTINGS)
    assert run.income < run.ceiling < 0.8 * flow_income


def test_compare_reports_income_as_fraction_of_upper_bound():
    runs = dispatch.compare(
        orders=make_random_days(0, 4, order_count=40),
        drivers=5,
        policies="greedy",
        settings={"ceiling": True},
        jobs=1,
    ).runs
    assert runs["ceiling"].nunique() == 1
    assert (runs["ceiling_share"] == runs["income"] / runs["ceiling"]).all()
