import numpy as np
import pandas as pd
import pytest

import dispatch
from dispatch.experiments.design_outcomes import simulate_designs, simulate_split, simulate_switchback
from dispatch.experiments.designs import ALTERNATING_DAYS, SplitDesign, SwitchbackDesign
from dispatch.planning.policy import WeightAdjuster
from dispatch.planning.resolved_policy import ResolvedPolicy
from dispatch.policies.closest import Closest
from dispatch.policies.greedy import Greedy
from dispatch.runs.run_day import run_day
from dispatch.scenario.inputs import ScenarioInputs
from tests.factories import make_random_days


class RejectAllPolicy(dispatch.Policy):
    refuse_negative = True
    revisit_s = 60

    def weigh(self, pairs):
        return -np.ones(len(pairs))


class FirstCellRepositioner(dispatch.Repositioner):
    """Sends every idle driver to cell 0, which is far from all orders."""

    interval_s = 900

    def move(self, drivers):
        return np.zeros(len(drivers), int)


class BonusAdjuster(WeightAdjuster):
    """Adds a large constant to every weight."""

    def get_bonuses(self):
        return None

    def adjust_weights(self, pairs, weights):
        return weights + 1e6


def make_repositioning_policy():
    policy = Closest()
    policy.repositioner = FirstCellRepositioner()
    return policy


def resolve_arms(control, treatment):
    return [ResolvedPolicy.from_policy(control), ResolvedPolicy.from_policy(treatment)]


def make_alternating_arms(block_count):
    return np.arange(block_count) % 2 == 1


def simulate_driver_split(run_spec, treatment):
    """Return the incomes of `closest` and `treatment`, in a driver split with raw weights."""
    return simulate_split(
        run_spec, resolve_arms(Closest(), treatment), SplitDesign("driver"), np.random.default_rng(0)
    )


@pytest.fixture(scope="module")
def run_spec():
    inputs = ScenarioInputs(settings={"city.orders_per_day": 1000}, drivers=60)
    return inputs.runs.build_standalone_spec(inputs.days.dates[0], 0)[0]


def test_simulate_designs_matches_single_policy_runs_and_treats_each_bin_once(run_spec):
    random_hours = SwitchbackDesign(60)
    outcomes = simulate_designs(
        run_spec, resolve_arms(Greedy(), make_repositioning_policy()), [random_hours, ALTERNATING_DAYS]
    )
    expected_incomes = [
        run_day(run_spec, policy).summary["income"]
        for policy in resolve_arms(Greedy(), make_repositioning_policy())
    ]
    assert outcomes.global_incomes == pytest.approx(expected_incomes)
    assert (outcomes.is_treated[random_hours].sum(axis=0) == 1).all()
    assert outcomes.requested_fares.sum() == pytest.approx(run_spec.load_day()["fare"].sum())


def test_simulate_designs_names_policy_that_returns_wrong_shape(run_spec):
    faulty_policy = Closest()
    faulty_policy.name = "faulty"
    faulty_policy.weigh = lambda pairs: np.ones(len(pairs) + 1)
    with pytest.raises(dispatch.InputError, match=r"Policy faulty, in the round at .* shape"):
        simulate_designs(
            run_spec, resolve_arms(Closest(), faulty_policy), [SplitDesign("order"), ALTERNATING_DAYS]
        )


def test_simulate_switchback_equals_single_policy_run_with_identical_arms(run_spec):
    policies = resolve_arms(make_repositioning_policy(), make_repositioning_policy())
    actual = simulate_switchback(run_spec, policies, make_alternating_arms(48))
    expected = run_day(run_spec, ResolvedPolicy.from_policy(make_repositioning_policy())).log
    pd.testing.assert_frame_equal(actual.orders, expected.orders)


def test_simulate_switchback_uses_policy_of_current_block(run_spec):
    log = simulate_switchback(run_spec, resolve_arms(Closest(), RejectAllPolicy()), make_alternating_arms(24))
    offer_hours = log.offers["time"].dt.hour
    assert (offer_hours % 2 == 0).all()
    assert offer_hours.nunique() >= 10
    # Rejected orders that are still waiting are served when the block ends.
    matched_request_hours = log.orders["request_time"].dt.hour[log.orders["match_time"].notna()]
    assert (matched_request_hours % 2 == 1).any()


def test_simulate_switchback_repositions_only_in_treated_blocks(run_spec):
    is_treated = np.array([False, True, False])
    activity = simulate_switchback(
        run_spec, resolve_arms(Closest(), make_repositioning_policy()), is_treated
    ).activity
    reposition_hours = activity["start_time"][activity["activity"] == "reposition"].dt.hour
    assert reposition_hours.min() == 8
    assert reposition_hours.max() == 15


@pytest.mark.parametrize("design", [SplitDesign("order"), SplitDesign("driver", is_standardised=True)])
def test_simulate_split_applies_each_policy_to_its_own_arm(run_spec, design):
    rng = np.random.default_rng(0)
    control_income, treatment_income = simulate_split(
        run_spec, resolve_arms(Closest(), RejectAllPolicy()), design, rng
    )
    assert control_income > 0
    assert treatment_income == 0
    identical_arm_incomes = simulate_split(run_spec, resolve_arms(Closest(), Closest()), design, rng)
    assert identical_arm_incomes.mean() == pytest.approx(run_day(run_spec).summary["income"], rel=0.02)


def test_simulate_split_applies_service_terms(run_spec, monkeypatch):
    matched_pairs = []
    monkeypatch.setattr(BonusAdjuster, "matched", lambda self, pairs, chosen: matched_pairs.extend(chosen))
    treatment = Closest()
    treatment.service_terms = BonusAdjuster()
    control_income, treatment_income = simulate_driver_split(run_spec, treatment)
    assert treatment_income > 1.3 * control_income
    assert len(matched_pairs) > 100


def test_simulate_split_favours_arm_with_larger_raw_weights(run_spec):
    control_income, treatment_income = simulate_driver_split(run_spec, Greedy())
    assert treatment_income > 1.3 * control_income


def test_simulate_split_repositions_only_drivers_of_own_arm(run_spec):
    control_income, treatment_income = simulate_driver_split(run_spec, make_repositioning_policy())
    assert treatment_income < 0.7 * control_income


def test_simulate_split_runs_when_no_repositioner_is_due_at_midnight():
    inputs = ScenarioInputs(orders=make_random_days(0, day_count=1, start_s=0, order_count=400), drivers=20)
    midnight_run_spec = inputs.runs.build_standalone_spec(inputs.days.dates[0], 0)[0]
    assert simulate_driver_split(midnight_run_spec, make_repositioning_policy()).all()
