"""The `mdp` policy and its values."""

import pandas as pd
import pytest

import dispatch
from dispatch.policies.mdp import Mdp
from learning.bellman import interpolate_value, spread_reward
from tests.factories import (
    STATIC_FLEET_SETTINGS,
    make_collinear_orders,
    make_drivers,
    make_random_days,
    make_random_orders,
)

GAMMA = 0.9
BUCKET_S = 600


class WeightCheckingMdp(Mdp):
    """Checks the weight of each round's first pair against the formula."""

    def weigh(self, pairs):
        weights = super().weigh(pairs)
        table = self._weight_function.values
        start_bucket = pairs.time_s / BUCKET_S - 0.5
        bucket_count = (pairs.pickup_s[0] + pairs.duration_s[0]) / BUCKET_S
        destination_value = interpolate_value(table, start_bucket + bucket_count, pairs.dest_cell[0])
        driver_value = interpolate_value(table, start_bucket, pairs.driver_cell[0])
        reward = spread_reward(pairs.fare[0], bucket_count, GAMMA)
        expected = reward + GAMMA**bucket_count * destination_value - driver_value
        if not self.paper:
            fare_per_s = pairs.requests()["fare"].sum() / pairs.requests()["duration_s"].sum()
            pickup_cost = self.pickup_charge * fare_per_s * pairs.pickup_s[0]
            expected = (1 - pairs.cancel_chance[0]) * expected - pickup_cost
        assert weights[0] == pytest.approx(expected)
        return weights


@pytest.mark.parametrize("paper", [True, False])
def test_mdp_weight_equals_advantage_formula(paper):
    run = dispatch.simulate(
        orders=make_random_days(0, 4, order_count=400),
        drivers=50,
        day="2024-03-07",
        policy=WeightCheckingMdp(),
        settings={"policy.paper": paper},
    )
    assert run.matched > 100


def test_mdp_serves_order_that_closest_misses():
    """Driver a is nearer to the first order, but is the only driver in range of the second."""
    orders = make_collinear_orders(("08:00:00", 0, -5000, 900, 10), ("08:02:00", 2500, 6000, 900, 10))
    inputs = {"orders": orders, "fleet": make_drivers(800, -1200), "settings": STATIC_FLEET_SETTINGS}
    assert dispatch.simulate(**inputs).orders["status"].tolist() == ["completed", "expired"]

    values = dispatch.learn(**inputs).values
    run = dispatch.simulate(**inputs, policy=Mdp(values))
    assert run.orders["driver_id"].tolist() == ["b", "a"]
    assert run.income == 20


def test_reused_mdp_keeps_no_values_from_later_day():
    inputs = {"orders": make_random_days(0, 6), "drivers": 30}
    reused_policy = Mdp()
    dispatch.simulate(**inputs, day="2024-03-09", policy=reused_policy)
    actual = dispatch.simulate(**inputs, day="2024-03-08", policy=reused_policy).income
    expected = dispatch.simulate(**inputs, day="2024-03-08", policy=Mdp()).income
    assert actual == expected


def test_learn_does_not_treat_evening_with_one_outlier_order_as_full_day():
    """Values fall to 0 at midnight only if the data cover whole days."""
    evening_orders = make_random_orders(0, 1500, start_s=20 * 3600, length_s=14_000)
    outlier_order = make_random_orders(1, 1, start_s=5, length_s=1).assign(order_id=-1)
    values = dispatch.learn(orders=pd.concat([evening_orders, outlier_order]), drivers=60).values
    bucket_at_21_h = 21 * 6
    assert values.table[-2].max() > 0.8 * values.table[bucket_at_21_h].max()
