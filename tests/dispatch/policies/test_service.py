"""Service terms: the price on waiting, and the floor on each district's answer rate."""

import numpy as np
import pytest

import dispatch
from tests.factories import make_random_days


@pytest.mark.parametrize("name", ["greedy", "mdp", "marginal"])
def test_wait_price_reduces_mean_wait(name):
    inputs = {"orders": make_random_days(0, 4, order_count=400), "drivers": 50, "day": "2024-03-07"}
    unpriced_run = dispatch.simulate(**inputs, policy=f"{name}(wait_price=0)")
    priced_run = dispatch.simulate(**inputs, policy=f"{name}(wait_price=3)")
    assert priced_run.wait_s < 0.97 * unpriced_run.wait_s


def test_floor_maintains_answer_rate_in_low_fare_district():
    orders = make_random_days(0, 6, order_count=2500, length_s=14_400, span_m=5000)
    orders.loc[orders["origin_lat"] > 48.855, "fare"] /= 3

    def measure_northern_answer_rate(policy):
        run = dispatch.simulate(
            orders=orders, day="2024-03-09", drivers=95, policy=policy, settings={"districts.resolution": 7}
        )
        northern_orders = run.orders[run.orders["origin_lat"] > 48.862]
        return np.mean(northern_orders["status"] != "expired")

    closest_rate = measure_northern_answer_rate("closest")
    assert measure_northern_answer_rate("marginal") < closest_rate - 0.2
    assert measure_northern_answer_rate("marginal(floor=closest)") > closest_rate - 0.08
    assert measure_northern_answer_rate("greedy") < 0.45
    assert measure_northern_answer_rate("greedy(floor=0.55)") > 0.48
