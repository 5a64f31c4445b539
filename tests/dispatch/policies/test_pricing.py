"""Pricers, the passengers' response to prices, and the welfare metrics."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pytest

import dispatch
from dispatch.reproduce import wild_goose_chase
from tests.factories import (
    STATIC_FLEET_SETTINGS,
    make_collinear_orders,
    make_drivers,
    make_random_days,
    make_random_orders,
)

ORDER_COUNT = 6000
FARE = 10.0
# With these settings, every passenger who accepts the price is served.
INSTANT_PICKUP_SETTINGS = {
    "rules.cancellation": "none",
    "rules.pickup_speed_mps": 1000,
    "rules.radius_m": 9000,
    "fleet.idle": "stay",
}
USER_PRICER_SOURCE = """
import dispatch

class Mine(dispatch.Pricer):
    multiplier = 2

    def price(self, conditions):
        return self.multiplier
"""


class MarketTotals(NamedTuple):
    free: int
    en_route: int
    waiting: int
    requests: int


class RecordingPricer(dispatch.Pricer):
    """Records the city's totals at each call, by the seconds since 08:00."""

    def start(self, briefing):
        self.totals_by_time = {}

    def price(self, conditions):
        self.totals_by_time[conditions.time_s - 8 * 3600] = MarketTotals(
            free=conditions.free.sum(),
            en_route=conditions.fetching.sum(),
            waiting=conditions.waiting.sum(),
            requests=conditions.requests.sum(),
        )
        return 1


def simulate_flat_price(multiplier, settings=None):
    orders = make_random_orders(0, ORDER_COUNT, length_s=40_000).assign(fare=FARE)
    policy = f"closest+flat(multiplier={multiplier})"
    return dispatch.simulate(
        orders=orders, drivers=300, policy=policy, settings=INSTANT_PICKUP_SETTINGS | (settings or {})
    )


def make_constant_pricer(multiplier):
    """Return a pricer class whose `price` returns `multiplier`."""

    class ConstantPricer(dispatch.Pricer):
        def price(self, conditions):
            return multiplier

    return ConstantPricer


def test_demand_follows_elasticity_and_same_passengers_drop_out_first():
    runs = {multiplier: simulate_flat_price(multiplier) for multiplier in (0.8, 1.2, 2, 3)}
    completion_rates = [run.completed / ORDER_COUNT for run in runs.values()]
    assert completion_rates == pytest.approx([1, 0.905, 0.683, 0.546], abs=0.015)

    completed_masks = [run.orders["status"] == "completed" for run in runs.values()]
    for at_lower_price, at_higher_price in pairwise(completed_masks):
        assert (at_higher_price <= at_lower_price).all()

    doubled_run = runs[2]
    assert doubled_run.priced_out == (doubled_run.orders["status"] == "priced out").sum()
    assert doubled_run.priced_out == ORDER_COUNT - doubled_run.completed

    elastic_run = simulate_flat_price(2, {"pricing.elasticity": 2})
    assert elastic_run.completed / ORDER_COUNT == pytest.approx(0.25, abs=0.015)
    assert simulate_flat_price(2, {"pricing.elasticity": 0}).priced_out == 0


def test_welfare_metrics_are_consistent_and_rider_surplus_matches_cohen_et_al():
    base_run = simulate_flat_price(1)
    assert base_run.rider_surplus / base_run.income == pytest.approx(1.60, abs=0.03)
    assert simulate_flat_price(1, {"pricing.surplus_cap": 1}).rider_surplus == 0

    doubled_run = simulate_flat_price(2, {"pricing.commission": 0.2})
    assert doubled_run.income == pytest.approx(2 * FARE * doubled_run.completed)
    assert doubled_run.multiplier == pytest.approx(2)
    assert doubled_run.platform_income == pytest.approx(0.2 * doubled_run.income)
    assert doubled_run.welfare == pytest.approx(
        doubled_run.rider_surplus + doubled_run.driver_income + doubled_run.platform_income
    )
    # The integral of the demand curve m^-0.55, from the multiplier to the default surplus cap of 3.35.
    expected_surplus = ORDER_COUNT * FARE * (3.35**0.45 - 2**0.45) / 0.45
    assert doubled_run.rider_surplus == pytest.approx(expected_surplus, rel=0.04)


def test_price_above_surplus_cap_gives_zero_rider_surplus_and_lower_welfare():
    high_price_run = simulate_flat_price(3)
    extreme_price_run = simulate_flat_price(50)
    assert extreme_price_run.rider_surplus == 0
    assert extreme_price_run.income > high_price_run.income
    assert extreme_price_run.welfare < high_price_run.welfare


def test_surge_adjustment_speed_is_independent_of_interval():
    actual = dispatch.simulate(
        orders=make_random_orders(0), drivers=9, policy="closest+surge(interval_s=0.1)"
    )
    expected = dispatch.simulate(
        orders=make_random_orders(0), drivers=9, policy="closest+surge(interval_s=2)"
    )
    assert actual.income == expected.income


def test_flat_multiplier_of_one_leaves_run_unchanged():
    expected = dispatch.simulate(orders=make_random_orders(1), policy="closest")
    actual = dispatch.simulate(orders=make_random_orders(1), policy="closest+flat")
    assert actual.orders[expected.orders.columns].equals(expected.orders)
    assert actual.activity.equals(expected.activity)
    assert "welfare" not in expected.metrics
    assert expected.metrics.items() <= actual.metrics.items()


@pytest.mark.parametrize("seats", [1, 2])
def test_pricer_receives_current_market_counts(seats):
    orders = make_collinear_orders(
        ("08:00:01", 500, 3500, 300, 9), ("08:00:20", 9000, 0, 300, 9), ("08:02:00", 9000, 0, 300, 9)
    )
    pricer = RecordingPricer()
    settings = STATIC_FLEET_SETTINGS | {"fleet.seats": seats}
    dispatch.simulate(orders=orders, fleet=make_drivers(0, -5000), policy=pricer, settings=settings)
    assert pricer.totals_by_time[30] == MarketTotals(free=1, en_route=1, waiting=1, requests=2)
    assert pricer.totals_by_time[60] == MarketTotals(free=1, en_route=0, waiting=1, requests=0)
    assert pricer.totals_by_time[90] == MarketTotals(free=1, en_route=0, waiting=0, requests=0)


def test_compare_and_sweep_rank_by_welfare_when_higher_price_raises_income(tmp_path):
    inputs = {
        "orders": make_random_days(0, 7),
        "policies": "closest+flat(multiplier=2)",
        "drivers": 150,
        "jobs": 1,
    }
    study = dispatch.compare(**inputs, robust={"rules.radius_m": [3000]}, out=tmp_path / "study")
    priced_row = study.table.iloc[1]
    assert priced_row["income_gain"] > 0.2
    assert priced_row["welfare_gain_high"] < 0
    assert study.to_dict()["winner"] == study.robustness.winner == "closest"
    assert "No policy gives more welfare than closest" in (tmp_path / "study" / "report.html").read_text()

    dispatch.sweep(**inputs, grid={"rules.radius_m": [2000]}, out=tmp_path / "sweep")
    assert "No policy beats closest" in (tmp_path / "sweep" / "report.html").read_text()


def test_user_pricer_file_works_alone_or_as_add_on(tmp_path):
    path_with_plus = tmp_path / "a+b" / "mine.py"
    path_with_plus.parent.mkdir()
    path_with_plus.write_text(USER_PRICER_SOURCE)
    (tmp_path / "mine.py").write_text(USER_PRICER_SOURCE)
    expected_multiplier_by_name = {
        str(path_with_plus): 2,
        f"{path_with_plus}:Mine(multiplier=3)": 3,
        f"greedy+{tmp_path}/mine.py(multiplier=4)+unserved": 4,
    }
    for name, expected in expected_multiplier_by_name.items():
        assert dispatch.simulate(orders=make_random_orders(0), policy=name).multiplier == pytest.approx(
            expected
        )


@pytest.mark.parametrize(
    ("policy", "settings", "expected_message"),
    [
        (make_constant_pricer(-1), {}, "a multiplier of -1"),
        (make_constant_pricer(np.nan), {}, "a multiplier of nan"),
        (make_constant_pricer([1, 2]), {}, "shape"),
        ("closest+flat(multiplier=-1)", {}, "multiplier must be a finite number >= 0, got -1"),
        ("closest+surge(most=0.5)", {}, "most must be >= 1, got 0.5"),
        ("surge", {}, "as in closest.surge"),
        ("closest+surge+flat", {}, "one pricer"),
        ("closest+surge", {"ceiling": True}, "fixed fares"),
        ("closest", {"pricing.elasticity": 1}, "no policy here has a pricer"),
    ],
)
def test_simulate_rejects_invalid_pricing(policy, settings, expected_message):
    with pytest.raises(dispatch.InputError, match=expected_message):
        dispatch.simulate(orders=make_random_orders(0), policy=policy, settings=settings)


def test_surge_removes_most_of_ride_loss_beyond_peak_demand():
    model_rides = wild_goose_chase.compute_model_ride_rate(np.array([0.25, 1, 3.04, 10]))
    assert model_rides == pytest.approx([0.985, 1.283, 1.393, 1.149], abs=1e-3)

    table = wild_goose_chase.run_demand_sweep([7], [0.8, 1.5])
    loss_by_policy = wild_goose_chase.compute_throughput_losses(table)
    assert table["rides"][0] == pytest.approx(0.8 * wild_goose_chase.PEAK_RIDE_RATE, rel=0.05)
    assert loss_by_policy["closest"] > 0.3
    assert loss_by_policy["closest+surge"] < loss_by_policy["closest"] / 4
