"""Property tests of unshared rides: agreement with the reference implementation, and invariants of the log."""

from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import dispatch
from dispatch.planning.planner import Planner
from dispatch.planning.resolved_policy import ResolvedPolicy
from dispatch.policies.closest import Closest
from hexcommon.units import DAY_S, HOUR_S
from simulator.config import RulesConfig
from simulator.day import Day
from simulator.engine.initialization import draw_work_durations_s
from simulator.geo.sphere import compute_distance_m
from simulator.metrics.run_log import RunLog
from simulator.metrics.upper_bound import compute_income_upper_bound
from tests.factories import DATE, make_engine, make_random_orders, run_policy, sample_coordinates
from tests.reference.private_rides import find_best_matching, simulate_day, simulate_offers
from tests.simulator.engine.helpers import (
    CITY_CENTRES,
    compute_decline_draws,
    compute_empty_drive_s,
    draw_day_passengers,
    draw_settings,
)


class EngineInputs(NamedTuple):
    day: Day
    shifts: pd.DataFrame
    rules: RulesConfig
    seed: int


class OptionalBehaviour(NamedTuple):
    rule_settings: dict
    fleet_settings: dict


@st.composite
def draw_engine_inputs(draw):
    seed = draw(st.integers(0, 10**6))
    centre = draw(st.sampled_from(CITY_CENTRES))
    start_s = draw(st.sampled_from([0, 12 * HOUR_S, DAY_S - 2401]))
    order_count = draw(st.sampled_from([1, 40, 300]))
    driver_count = draw(st.sampled_from([1, 12, 90]))
    day = Day(DATE, make_random_orders(seed, order_count, centre, start_s=start_s))
    rng = np.random.default_rng(seed + 1)
    lat, lng = sample_coordinates(rng, driver_count, centre)
    shift_start_s = start_s + rng.uniform(-1200, 1200, driver_count)
    shifts = pd.DataFrame(
        {"driver_id": np.arange(driver_count), "lat": lat, "lng": lng, "start_s": shift_start_s}
    )
    shifts["end_s"] = np.maximum(shift_start_s, day.start_s) + rng.uniform(100, 4000, driver_count)
    rules = RulesConfig(
        **draw_settings(draw, round_s=[0.5, 2, 7, 60], radius_m=[600, 2000], patience_s=[None, 0, 300])
    )
    return EngineInputs(day, shifts, rules, seed)


@st.composite
def draw_optional_behaviour(draw):
    rule_settings = draw_settings(draw, boarding_s=[0, 45], cancel_scale=[1, 4], empty_speed=[1, 3])
    fleet_settings = draw_settings(
        draw, decline_chance=[0, 0.4], decline_s=[0, 15, 100], queue_s=[0, 90, 2000], work_h=[None, 0.4]
    )
    return OptionalBehaviour(rule_settings, fleet_settings)


class FareMinusDistance(dispatch.Policy):
    def weigh(self, pairs):
        return pairs.fare - pairs.pickup_m / 100


class VerifyingPlanner(Planner):
    """Checks each round's candidates against an exhaustive search, and its matching against SciPy."""

    def __init__(self, policy, engine):
        super().__init__(ResolvedPolicy.from_policy(policy), engine.make_briefing())
        self._verified_policy = policy
        self._engine = engine

    def assign_pairs(self, pairs):
        engine = self._engine
        orders = engine.state.orders
        rules = engine.city.rules
        round_index = round(pairs.time_s / rules.round_s)
        is_active = (orders["first_round"] <= round_index) & (orders["last_round"] >= round_index)
        waiting_orders = np.flatnonzero((orders["last_offer"] < 0) & is_active)
        free_drivers = engine.observe_free_drivers().driver
        origin_lat = engine.day["origin_lat"][waiting_orders, None]
        origin_lng = engine.day["origin_lng"][waiting_orders, None]
        driver_lat, driver_lng = engine.city.plane.to_lat_lng(engine.state.drivers["location"][free_drivers])
        is_candidate = compute_distance_m(origin_lat, origin_lng, driver_lat, driver_lng) <= rules.radius_m
        expected_pairs = {
            (waiting_orders[row], free_drivers[column]) for row, column in np.argwhere(is_candidate)
        }
        assert sorted(zip(pairs.order, pairs.driver, strict=True)) == sorted(expected_pairs)

        matched_pairs = super().assign_pairs(pairs)
        if not self._verified_policy.refuse_negative:
            weights = self._verified_policy.weigh(pairs)
            rows = np.searchsorted(waiting_orders, pairs.order)
            columns = np.searchsorted(free_drivers, pairs.driver)
            weight_matrix = np.zeros(is_candidate.shape)
            weight_matrix[rows, columns] = weights
            expected_weights = weight_matrix[find_best_matching(is_candidate, weight_matrix)]
            assert len(matched_pairs) == len(expected_weights)
            assert weights[matched_pairs].sum() == pytest.approx(expected_weights.sum())
        return matched_pairs


def assert_intervals_are_consecutive(activity):
    """Assert that each interval of a driver starts when the previous one ends."""
    is_same_driver = activity["driver_id"].diff() == 0
    assert (activity["start_time"][is_same_driver] == activity["end_time"].shift()[is_same_driver]).all()


def assert_tables_are_consistent(log, day, shifts):
    """Assert that the orders, offers and activity of `log` agree, and that every match is within a shift."""
    orders = log.orders
    is_matched = orders["status"] != "expired"
    is_completed = orders["status"] == "completed"
    assert orders["status"].isin(["completed", "cancelled", "expired"]).all()
    assert len(orders) == len(day.orders)
    assert orders["driver_id"].notna().equals(is_matched)
    assert orders["dropoff_time"].notna().equals(is_completed)
    assert sorted(log.activity["order_id"].dropna()) == orders["order_id"][is_completed].tolist()

    offers = log.offers.set_index("order_id")
    assert offers.index.sort_values().tolist() == orders["order_id"][is_matched].tolist()
    assert offers["time"].is_monotonic_increasing
    assert (offers["answer"] == "accepted").sum() == is_completed.sum()

    match_s = log.final_offers["time_s"][is_matched]
    matched_shifts = shifts.iloc[log.final_offers["driver"][is_matched]]
    assert ((matched_shifts["start_s"] <= match_s) & (match_s < matched_shifts["end_s"])).all()
    assert (match_s >= day.request_s[is_matched]).all()


def assert_movement_is_continuous(log, max_speed_mps):
    """Assert that each interval starts where the previous one ends, and that no drive exceeds `max_speed_mps`."""
    activity = log.activity
    is_same_driver = activity["driver_id"].diff() == 0
    previous_ends = activity[["end_lat", "end_lng"]].shift()[is_same_driver].to_numpy().T
    gap_m = compute_distance_m(
        *previous_ends, activity["start_lat"][is_same_driver], activity["start_lng"][is_same_driver]
    )
    assert (gap_m < 0.01).all()

    empty = activity[activity["activity"] != "serve"]
    moved_m = compute_distance_m(empty["start_lat"], empty["start_lng"], empty["end_lat"], empty["end_lng"])
    moving_s = (empty["end_time"] - empty["start_time"]).dt.total_seconds()
    assert (moved_m <= moving_s * max_speed_mps + 0.01).all()

    rides = log.orders.query("status == 'completed'")
    approach_s = (rides["pickup_time"] - rides["match_time"]).dt.total_seconds()
    assert (rides["pickup_m"] <= approach_s * max_speed_mps + 0.01).all()


@given(draw_engine_inputs(), st.booleans())
def test_engine_matches_reference_with_stationary_drivers(inputs, uses_fare):
    day, shifts, rules, seed = inputs
    engine = make_engine(day, shifts, rules.model_copy(update={"speed_by": "hour"}), seed, idle="stay")
    actual = run_policy(FareMinusDistance() if uses_fare else Closest(), engine)

    def weigh_by_fare(order_indices, pickup_m):
        return day["fare"][order_indices] - pickup_m / 100

    passengers = draw_day_passengers(day, rules, seed)
    expected = simulate_day(
        day.orders,
        shifts,
        passengers.timeout_s,
        passengers.cancel_draw,
        engine.city.times.speed_mps,
        rules.round_s,
        rules.radius_m,
        weigh_by_fare if uses_fare else None,
    )
    assert actual.orders["status"].tolist() == expected["status"].tolist()
    assert actual.final_offers["driver"].tolist() == expected["driver"].tolist()
    np.testing.assert_allclose(actual.final_offers["time_s"], expected["match_s"])
    np.testing.assert_allclose(actual.final_offers["pickup_m"], expected["pickup_m"], atol=1e-5)


@given(draw_engine_inputs(), draw_optional_behaviour())
def test_engine_matches_reference_with_optional_behaviour(inputs, behaviour):
    day, shifts, rules, seed = inputs
    rules = rules.model_copy(update=behaviour.rule_settings)
    engine = make_engine(day, shifts, rules, seed, idle="stay", **behaviour.fleet_settings)
    city = engine.city
    expected = simulate_offers(
        day.orders,
        shifts,
        draw_day_passengers(day, rules, seed),
        partial(compute_empty_drive_s, city),
        city.rules,
        city.fleet_config,
        compute_decline_draws(engine),
        draw_work_durations_s(engine.state.drivers["key"], city.fleet_config),
    )
    log = run_policy(Closest(), engine)
    actual = pd.DataFrame(log.offer_records).assign(answer=log.offers["answer"].astype(str))

    actual = actual.sort_values(["time_s", "order"], ignore_index=True)
    expected = expected.sort_values(["time_s", "order"], ignore_index=True)
    exact_columns = ["order", "driver", "answer"]
    assert actual[exact_columns].to_numpy().tolist() == expected[exact_columns].to_numpy().tolist()
    float_columns = ["time_s", "pickup_m", "pickup_s"]
    np.testing.assert_allclose(
        actual[float_columns].astype(float), expected[float_columns].astype(float), atol=1e-4
    )


@settings(max_examples=25)
@given(draw_engine_inputs(), draw_optional_behaviour())
def test_log_is_consistent_with_seeking_drivers_and_optional_behaviour(inputs, behaviour):
    day, shifts, rules, seed = inputs
    rules = rules.model_copy(update=behaviour.rule_settings)
    engine = make_engine(day, shifts, rules, seed, **behaviour.fleet_settings)
    income_bound = compute_income_upper_bound(engine)
    log = run_policy(Closest(), engine)
    assert_intervals_are_consecutive(log.activity)

    rides = log.orders.query("status == 'completed'")
    serving = log.activity.dropna(subset="order_id").merge(rides, on="order_id")
    assert len(serving) == len(rides)
    assert (serving["start_time"] <= serving["arrival_time"]).all()
    assert ((serving["end_time"] - serving["dropoff_time"]).abs() < pd.Timedelta("1ms")).all()
    moved_m = compute_distance_m(
        serving["start_lat"], serving["start_lng"], serving["origin_lat"], serving["origin_lng"]
    )
    np.testing.assert_allclose(moved_m, serving["pickup_m"], atol=0.01)
    assert not log.offers.duplicated(["order_id", "driver_id"]).any()
    assert rides["fare"].sum() <= income_bound * (1 + 1e-9)


@settings(max_examples=30)
@given(draw_engine_inputs(), st.booleans(), st.sampled_from(["seek", "drift"]))
def test_rounds_list_every_candidate_and_keep_invariants_with_cruising_drivers(inputs, refuse_negative, idle):
    day, shifts, rules, seed = inputs
    policy = FareMinusDistance()
    policy.refuse_negative = refuse_negative
    engine = make_engine(day, shifts, rules, seed, dwell_s=60, idle=idle)
    engine.run_rounds(VerifyingPlanner(policy, engine))
    log = RunLog.from_engine(engine)
    assert_tables_are_consistent(log, day, shifts)
    assert_intervals_are_consecutive(log.activity)
    _, max_speed_mps = engine.city.times.speed_range_mps
    assert_movement_is_continuous(log, max_speed_mps)
