"""The checks that every policy must pass, and the ranking of the built-in policies."""

import random
import threading

import h3
import numpy as np
import pandas as pd
import pytest

import dispatch
from dispatch.policies.registry import BUILTIN_POLICIES
from simulator.geo.sphere import compute_distance_m
from tests.factories import make_random_orders


class NondeterministicPolicy(dispatch.Policy):
    def weigh(self, pairs):
        return [random.random() for _ in range(len(pairs))]


class RefuseAllPolicy(dispatch.Policy):
    refuse_negative = True

    def weigh(self, pairs):
        return -pairs.fare


class NanWeightPolicy(dispatch.Policy):
    def weigh(self, pairs):
        return pairs.fare * np.nan


class WrongShapePolicy(dispatch.Policy):
    def weigh(self, pairs):
        return np.ones(1)


class UnpicklablePolicy(RefuseAllPolicy):
    def __init__(self):
        self.lock = threading.Lock()


@pytest.mark.parametrize("name", [*BUILTIN_POLICIES, "closest+unserved+surge", "mdp+value"])
def test_check_policy_accepts_builtin_policy(name):
    if name.startswith("neural"):
        pytest.importorskip("pytorch_lightning")
    assert dispatch.check_policy(name) is None


@pytest.mark.parametrize(
    ("policy_class", "expected_message"),
    [
        (NondeterministicPolicy, "two results"),
        (RefuseAllPolicy, "no order"),
        (NanWeightPolicy, "round at .* finite"),
        (WrongShapePolicy, "shape"),
        (UnpicklablePolicy, "worker"),
    ],
)
def test_check_policy_reports_cause_for_faulty_policy(policy_class, expected_message):
    with pytest.raises(dispatch.InputError, match=expected_message):
        dispatch.check_policy(policy_class())


def test_pairs_fields_are_correct_and_overwriting_them_does_not_affect_run():
    orders = make_random_orders(4)

    class OverwritingPolicy(dispatch.Policy):
        def start(self, briefing):
            self.cell_names = briefing.grid.names

        def weigh(self, pairs):
            expected_pickup_m = compute_distance_m(
                pairs.driver_lat, pairs.driver_lng, pairs.origin_lat, pairs.origin_lng
            )
            np.testing.assert_allclose(expected_pickup_m, pairs.pickup_m, atol=1e-4)
            expected_cell = h3.latlng_to_cell(pairs.dest_lat[0], pairs.dest_lng[0], 8)
            assert self.cell_names[pairs.dest_cell[0]] == expected_cell
            request_times = orders.set_index("order_id").loc[pairs.order_id, "request_time"]
            expected_wait_s = (pairs.time - request_times).dt.total_seconds()
            np.testing.assert_allclose(expected_wait_s, pairs.wait_s, atol=1e-5)

            weights = -pairs.pickup_m
            for column in (pairs.pickup_m, pairs.pickup_s, pairs.fare):
                column[:] = 0
            return weights

    actual = dispatch.simulate(orders=orders, drivers=20, policy=OverwritingPolicy()).orders
    expected = dispatch.simulate(orders=orders, drivers=20, policy="closest").orders
    pd.testing.assert_frame_equal(actual, expected)


@pytest.mark.long
def test_compare_ranks_marginal_values_above_mean_values_in_synthetic_city():
    policies = "mdp,online,marginal,closest+demand,marginal+value"
    settings = {"city.orders_per_day": 20_000, "city.layout": 7, "city.days": 4, "seed": 11}
    table = dispatch.compare(policies=policies, drivers=380, seeds=1, settings=settings, jobs=1).table
    gain = table["income_gain"]
    assert 0.01 < gain["mdp"] < gain["marginal"] < gain["marginal+value"]
    assert gain["closest+demand"] < gain["marginal+value"]
    assert 0 < gain["online"] < gain["marginal"]
    assert (table["reposition_km"] > 0).tolist() == ["+" in name for name in table.index]
