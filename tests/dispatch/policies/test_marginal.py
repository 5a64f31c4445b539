"""The `marginal` policy, and the parts of the policy contract that it relies on."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import linear_sum_assignment, linprog

import dispatch
from dispatch.planning.planner import Planner
from dispatch.planning.resolved_policy import ResolvedPolicy
from dispatch.policies.marginal.policy import Marginal
from dispatch.scenario.inputs import ScenarioInputs
from learning import concordance
from learning.marginal.fit import apply_concordance_penalty
from learning.marginal.samples import compute_td_errors
from learning.marginal.value_function import MarginalValueFunction
from tests.factories import (
    STATIC_FLEET_SETTINGS,
    make_collinear_orders,
    make_drivers,
    make_random_days,
    make_random_orders,
)

CITY_SETTINGS = {"city.orders_per_day": 8000, "city.layout": 7, "seed": 11}


def compute_optimal_total(weights):
    return weights[linear_sum_assignment(weights, maximize=True)].sum()


class DualRecordingPolicy(Marginal):
    """Records each matched driver's dual price: the loss in SciPy's optimum without that driver.

    The price is NaN in a round with several orders, where the policy's samples give it only approximately.
    """

    def start(self, briefing):
        super().start(briefing)
        self.dual_prices = []

    def matched(self, pairs, chosen):
        super().matched(pairs, chosen)
        weights = np.zeros((pairs.order.max() + 1, pairs.driver.max() + 1))
        weights[pairs.order, pairs.driver] = self._weights.clip(0)
        has_one_order = len(set(pairs.order)) == 1
        for driver_index in pairs.driver[chosen]:
            loss = compute_optimal_total(weights) - compute_optimal_total(np.delete(weights, driver_index, 1))
            self.dual_prices.append(loss if has_one_order else np.nan)


class UntrainedMarginal(Marginal):
    def learn(self, history):
        self.value_function = MarginalValueFunction.from_transitions(history.target, 2000).estimate_demand(
            history.target
        )


class SupplyRecordingPolicy(dispatch.Policy):
    """Checks `requests` and `supply` in every round, and records each announced drop-off."""

    def start(self, briefing):
        self.announced_dropoffs = []

    def weigh(self, pairs):
        requests = pairs.requests()
        supply = pairs.supply(600)
        assert requests["request_s"].max() <= pairs.time_s
        assert requests["fare"][pairs.order].tolist() == pairs.fare.tolist()
        assert set(pairs.driver) <= set(supply["driver"][supply["free_s"] == pairs.time_s])
        assert supply["free_s"].max() <= pairs.time_s + 600
        self.announced_dropoffs += supply[supply["free_s"] > pairs.time_s][["driver", "free_s"]].tolist()
        return -pairs.pickup_m


class MinimumWaitPolicy(dispatch.Policy):
    """Refuses each order until it has waited for 25 s."""

    refuse_negative = True

    def weigh(self, pairs):
        return pairs.wait_s - 25


@pytest.fixture(scope="module")
def dual_recording_policy():
    """A `DualRecordingPolicy` after one day, without the terms of the weight that its samples omit."""
    policy = DualRecordingPolicy()
    policy.slack = 0
    policy.pickup_charge = 0
    policy.hold_s = 0
    dispatch.simulate(orders=make_random_days(0, 3), day="2024-03-06", drivers=40, policy=policy)
    return policy


def get_last_day_samples(policy):
    return policy._samples_by_day[max(policy._samples_by_day)]


def test_marginal_time_price_equals_linear_programme_dual_with_single_location():
    """With one location and one ride duration, the fleet can serve only the more expensive half of the orders."""
    order_count = 6000
    driver_count = 80
    period_s = 6 * 3600
    ride_s = 600.0
    orders = make_random_days(0, 3, order_count=order_count, span_m=1, length_s=period_s).assign(
        duration_s=ride_s
    )
    policy = Marginal()
    settings = STATIC_FLEET_SETTINGS | {"reading.keep_outliers": True, "rules.patience_s": 10}
    dispatch.simulate(orders=orders, day="2024-03-06", drivers=driver_count, policy=policy, settings=settings)

    fares = orders["fare"].to_numpy()[:order_count]
    solution = linprog(-fares, np.full((1, order_count), ride_s), [driver_count * period_s], bounds=(0, 1))
    expected_price = -solution.ineqlin.marginals[0]
    steps_from_9_to_13_h = slice(54, 78)
    actual_price = (
        policy.value_function.mean_fare * policy.value_function.time_price[steps_from_9_to_13_h].mean()
    )
    assert actual_price == pytest.approx(expected_price, rel=0.15)

    # The tolerance is tight enough to distinguish the marginal price from the mean earnings.
    mean_earnings_per_s = fares[fares > expected_price * ride_s].mean() / ride_s
    assert expected_price < 0.85 * mean_earnings_per_s


def test_recorded_match_gives_driver_dual_price_in_single_order_round(dual_recording_policy):
    value_function = dual_recording_policy.value_function
    samples = get_last_day_samples(dual_recording_policy)
    totals_by_step = np.zeros((2, len(value_function.time_price)))
    td_errors = compute_td_errors(
        value_function.table, value_function.feature_weights, samples, 1.0, totals_by_step
    )
    actual = value_function.mean_fare * td_errors[samples.nodes["match"] >= 0]
    expected = np.array(dual_recording_policy.dual_prices)
    is_single_order_round = np.isfinite(expected)
    assert is_single_order_round.sum() > 50
    np.testing.assert_allclose(actual[is_single_order_round], expected[is_single_order_round], atol=0.03)


def test_concordance_penalty_restores_source_order_as_weight_increases(dual_recording_policy):
    source = dual_recording_policy.value_function
    samples = get_last_day_samples(dual_recording_policy)
    noise = np.random.default_rng(0).normal(0, source.cell_advantage.std(), source.cell_advantage.shape)
    noisy = replace(source, cell_advantage=source.cell_advantage + noise)
    time_step = 50
    has_demand = source.demand[time_step] > 0

    def compute_concordance(penalty_weight):
        penalised = apply_concordance_penalty(noisy, source, [samples], penalty_weight, 0.25)
        return concordance(
            source.cell_advantage[time_step, has_demand], penalised.cell_advantage[time_step, has_demand]
        ).share

    strong_penalty_concordance = compute_concordance(3000)
    assert compute_concordance(0) < compute_concordance(30) < strong_penalty_concordance
    assert strong_penalty_concordance > 0.99


def test_marginal_holds_order_for_arriving_driver_only_within_timeout():
    orders = make_collinear_orders(("08:00:00", 0, 5000, 300, 10), ("08:04:30", 5000, 0, 300, 10))
    previous_day_orders = orders.assign(
        order_id=[8, 9], request_time=orders["request_time"] - pd.Timedelta(days=1)
    )

    def simulate_with_timeout(timeout_s):
        return dispatch.simulate(
            orders=pd.concat([previous_day_orders, orders]),
            day=orders["request_time"].max().date(),
            fleet=make_drivers(0, 6900),
            policy=UntrainedMarginal,
            settings=STATIC_FLEET_SETTINGS | {"rules.patience_s": timeout_s},
        )

    long_timeout_orders = simulate_with_timeout(120).orders
    assert long_timeout_orders["driver_id"].tolist() == ["a", "a"]
    assert long_timeout_orders["pickup_m"].max() < 1
    assert simulate_with_timeout(10).orders["driver_id"].tolist() == ["a", "b"]


@pytest.mark.parametrize(
    "rules", [{"rules.resolution": 9, "rules.round_s": 60}, {"rules.patience_s": 0}], ids=str
)
@pytest.mark.long
def test_marginal_outperforms_closest_under_untuned_rules(rules):
    closest_run = dispatch.simulate(policy="closest", drivers=130, settings=CITY_SETTINGS | rules)
    marginal_run = dispatch.simulate(policy="marginal", drivers=130, settings=CITY_SETTINGS | rules)
    assert marginal_run.income > 1.01 * closest_run.income


def test_pairs_expose_true_dropoff_times_and_no_future_orders():
    policy = SupplyRecordingPolicy()
    rides = dispatch.simulate(orders=make_random_orders(0), drivers=20, policy=policy).orders.dropna()
    dropoff_s = (rides["dropoff_time"] - rides["request_time"].dt.normalize()).dt.total_seconds()
    assert len(policy.announced_dropoffs) > 100
    for driver_index, free_s in set(policy.announced_dropoffs):
        assert (abs(dropoff_s[rides["driver_id"] == driver_index] - free_s) < 1e-3).any()


@pytest.mark.parametrize(("revisit_s", "expected_match_second"), [(0, 26), (20, 40)])
def test_refused_pair_is_offered_again_after_revisit_interval(revisit_s, expected_match_second):
    policy = MinimumWaitPolicy()
    policy.revisit_s = revisit_s
    orders = make_collinear_orders(("08:00:00", 0, 5000, 300, 10))
    run = dispatch.simulate(
        orders=orders, fleet=make_drivers(100), policy=policy, settings=STATIC_FLEET_SETTINGS
    )
    assert run.orders["match_time"].dt.second.tolist() == [expected_match_second]


def test_start_caps_revisit_interval_without_changing_parameter():
    policy = Marginal()
    orders = make_random_days(0, 3)
    dispatch.simulate(orders=orders, day="2024-03-06", drivers=10, policy=policy)
    for timeout_s, expected_interval_s in ((30, 10), (300, 20)):
        inputs = ScenarioInputs(orders=orders, drivers=10, settings={"rules.patience_s": timeout_s})
        spec, _ = inputs.runs.build_standalone_spec(inputs.days.dates[-1], 0)
        planner = Planner(ResolvedPolicy.from_policy(policy), spec.build_engine().make_briefing())
        assert planner.revisit_s == expected_interval_s
        assert policy.revisit_s == 20
