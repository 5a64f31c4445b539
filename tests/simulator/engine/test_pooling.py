"""Shared rides: agreement with the brute-force reference, invariants of whole days, examples and settings."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse import coo_array
from scipy.sparse.csgraph import shortest_path

import dispatch
from dispatch.policies.closest import Closest
from hexcommon.units import HOUR_S, HOURS_PER_DAY
from simulator.city import City
from simulator.config import FleetConfig, PoolingConfig, RulesConfig
from simulator.day import Day
from simulator.engine.engine import Engine
from simulator.geo.sphere import compute_distance_m
from simulator.reference_days import ReferenceDays
from tests.factories import (
    DATE,
    STATIC_FLEET_SETTINGS,
    make_collinear_orders,
    make_drivers,
    make_random_days,
    make_random_orders,
    run_policy,
    sample_coordinates,
)
from tests.reference.shared_rides import ReferencePoolingRun
from tests.simulator.engine.helpers import (
    compute_decline_draws,
    compute_empty_drive_s,
    draw_day_passengers,
    draw_settings,
)

TWO_SEAT_SETTINGS = STATIC_FLEET_SETTINGS | {"fleet.seats": 2}
SECOND = pd.Timedelta("1s")

# The test road network is a square lattice.
NODES_PER_SIDE = 14
SOUTH_LAT = 48.84
WEST_LNG = 2.33
LAT_STEP = 0.002
LNG_STEP = 0.003


@st.composite
def draw_pooling_engine(draw):
    """Return a small engine with random pooling settings, whose orders span a change of hour, and its shifts."""
    seed = draw(st.integers(0, 10**6))
    driver_count = draw(st.sampled_from([1, 4]))
    day = Day(DATE, make_random_orders(seed, 36, span_m=2500, start_s=9 * HOUR_S - 400, length_s=800))
    rng = np.random.default_rng(seed + 1)
    lat, lng = sample_coordinates(rng, driver_count, span_m=2500)
    shifts = pd.DataFrame({"lat": lat, "lng": lng, "driver_id": range(driver_count), "start_s": 0.0})
    shifts["end_s"] = day.start_s + rng.uniform(500, 1200, driver_count)

    rule_settings = draw_settings(
        draw, round_s=[7, 20], radius_m=[900, 3000], boarding_s=[0, 20], empty_speed=[1, 2]
    )
    fleet_settings = draw_settings(draw, seats=[2, 3, 6], decline_chance=[0, 0.3], decline_s=[15, 70])
    pooling_settings = draw_settings(
        draw,
        max_wait_s=[150, 400],
        wait_share=[None, 1.5],
        detour_share=[None, 0.6],
        stop_s=[0, 15],
        willing=[1, 0.7],
        party_sizes=[[1], [6, 3, 1]],
    )
    city = City.from_reference_days(
        ReferenceDays.from_days([day]),
        RulesConfig(**rule_settings),
        FleetConfig(idle="stay", **fleet_settings),
    )
    travel_times = city.times._replace(speed_mps=city.times.speed_mps * rng.uniform(3, 6, HOURS_PER_DAY))
    city = replace(city, pooling=PoolingConfig(**pooling_settings), times=travel_times)
    return Engine(city, day, shifts, seed), shifts


class DelayRecordingPolicy(Closest):
    """`closest`, which also records the added delay of each match."""

    def start(self, briefing):
        self.added_delays_s = []

    def matched(self, pairs, chosen):
        self.added_delays_s += pairs.added_delay_s[chosen].tolist()


def assert_time_windows_are_met(run):
    pooling = run.scenario.pooling
    rides = run.orders.query("status == 'completed'")
    wait_s = (rides["pickup_time"] - rides["request_time"]) / SECOND
    total_s = (rides["dropoff_time"] - rides["request_time"]) / SECOND
    assert wait_s.between(0, pooling.max_wait_s + 1e-5).all()
    assert (total_s - rides["direct_s"] <= pooling.delay_s + 1e-5).all()
    assert (total_s >= wait_s).all()


def assert_load_fits_seats(run):
    rides = run.orders.query("status == 'completed'")
    legs = run.activity
    dropoffs = rides.assign(time=rides["dropoff_time"], load_change=-rides["party_size"])
    pickups = rides.assign(time=rides["pickup_time"], load_change=rides["party_size"])
    stops = pd.concat([dropoffs, pickups]).sort_values(["time", "load_change"])
    load = stops.groupby("driver_id")["load_change"].cumsum()
    assert load.max() == legs["load"].max() <= run.scenario.fleet.seats
    assert (legs["load"] > 0).equals(legs["activity"] == "carry")


def assert_legs_are_continuous(run, max_speed_mps):
    """Assert that legs do not overlap, that each starts where the last ended, and that none is too fast."""
    legs = run.activity
    is_same_driver = legs["driver_id"] == legs["driver_id"].shift()
    assert (legs["start_time"][is_same_driver] >= legs["end_time"].shift()[is_same_driver]).all()
    is_same_shift = is_same_driver & (legs["start_time"] == legs["end_time"].shift())
    previous_ends = legs[["end_lat", "end_lng"]].shift()[is_same_shift].to_numpy().T
    gap_m = compute_distance_m(
        *previous_ends, legs["start_lat"][is_same_shift], legs["start_lng"][is_same_shift]
    )
    assert (gap_m < 0.01).all()
    moved_m = compute_distance_m(legs["start_lat"], legs["start_lng"], legs["end_lat"], legs["end_lng"])
    assert (moved_m <= (legs["end_time"] - legs["start_time"]) / SECOND * max_speed_mps + 0.1).all()


def assert_legs_end_at_stops(run):
    """Assert that one leg ends at the location and time of each pickup, and one at those of each drop-off."""
    rides = run.orders.query("status == 'completed'")
    stops = run.activity.dropna(subset="order_id").merge(rides, on=["order_id", "driver_id"])
    assert len(stops) == 2 * len(rides)
    is_dropoff = stops["order_id"].duplicated()
    for legs, endpoint, time_column, expected_lag_s in (
        (stops[~is_dropoff], "origin", "pickup_time", 0),
        (stops[is_dropoff], "dest", "dropoff_time", run.scenario.pooling.stop_s),
    ):
        gap_m = compute_distance_m(
            legs["end_lat"], legs["end_lng"], legs[f"{endpoint}_lat"], legs[f"{endpoint}_lng"]
        )
        assert (gap_m < 0.01).all()
        np.testing.assert_allclose((legs["end_time"] - legs[time_column]) / SECOND, expected_lag_s, atol=1e-5)


def assert_pooling_invariants(run, max_speed_mps):
    """Assert the invariants of shared rides from the public tables of `run` alone."""
    assert_time_windows_are_met(run)
    assert_load_fits_seats(run)
    assert_legs_are_continuous(run, max_speed_mps)
    assert_legs_end_at_stops(run)


def make_lattice_network(rng):
    """Return the nodes and the two-way edges, with random times, of a square lattice."""
    node_count = NODES_PER_SIDE**2
    row, column = np.divmod(np.arange(node_count), NODES_PER_SIDE)
    nodes = pd.DataFrame(
        {"node_id": range(node_count), "lat": SOUTH_LAT + row * LAT_STEP, "lng": WEST_LNG + column * LNG_STEP}
    )
    links = []
    for node in range(node_count):
        if column[node] < NODES_PER_SIDE - 1:
            links.append((node, node + 1))
        if row[node] < NODES_PER_SIDE - 1:
            links.append((node, node + NODES_PER_SIDE))
    reverse_links = [(end, start) for start, end in links]
    edges = pd.DataFrame(links + reverse_links, columns=["from", "to"])
    return nodes, edges.assign(time_s=rng.uniform(20, 90, len(edges)))


def find_lattice_nodes(table, endpoint):
    """Return the node at the coordinates `endpoint`_lat and `endpoint`_lng of each row of `table`."""
    row = (table[f"{endpoint}_lat"] - SOUTH_LAT) / LAT_STEP
    column = (table[f"{endpoint}_lng"] - WEST_LNG) / LNG_STEP
    return np.rint(row * NODES_PER_SIDE + column).astype(int)


def simulate_nested_rides(extra_settings, **extra_columns):
    """Simulate one two-seat vehicle and two orders, the second of which lies within the route of the first."""
    orders = make_collinear_orders(("08:00:00", 0, 4000, 999, 10), ("08:00:10", 1000, 3000, 999, 6))
    return dispatch.simulate(
        orders=orders.assign(**extra_columns),
        fleet=make_drivers(0),
        settings=TWO_SEAT_SETTINGS | extra_settings,
    )


@settings(max_examples=25)
@given(draw_pooling_engine())
def test_engine_matches_brute_force_reference_with_shared_rides(engine_and_shifts):
    engine, shifts = engine_and_shifts
    city = engine.city
    riders = engine.state.schedules.riders

    def compute_leg_s(length_m, hour):
        return compute_empty_drive_s(city, length_m, hour) * city.rules.empty_speed

    reference = ReferencePoolingRun(
        engine.day.orders,
        shifts,
        city,
        draw_day_passengers(engine.day, city.rules, engine.seed),
        party_size=riders["party_size"],
        is_willing=riders["required_seats"] == riders["party_size"],
        decline_draws=compute_decline_draws(engine),
        compute_leg_s=compute_leg_s,
    )
    expected = reference.simulate_day().sort_values(["time_s", "order"])
    policy = DelayRecordingPolicy()
    log = run_policy(policy, engine)
    actual = pd.DataFrame(log.offer_records).assign(
        answer=log.offers["answer"].astype(str), added_delay_s=policy.added_delays_s
    )
    actual = actual.sort_values(["time_s", "order"])

    exact_columns = ["time_s", "order", "driver", "answer"]
    assert actual[exact_columns].to_numpy().tolist() == expected[exact_columns].to_numpy().tolist()
    np.testing.assert_allclose(actual["added_delay_s"], expected["added_delay_s"].astype(float), atol=1e-3)
    np.testing.assert_allclose(log.riders["pickup_s"], reference.pickup_s, atol=1e-3, rtol=0)
    np.testing.assert_allclose(log.riders["dropoff_s"], reference.dropoff_s, atol=1e-3, rtol=0)


@pytest.mark.parametrize("policy", ["closest+unserved", "mdp+surge", "marginal", "online", "greedy+demand"])
def test_pooling_keeps_invariants_over_full_day(policy):
    scenario_settings = {
        "city.orders_per_day": 4000,
        "rules.pickup_speed_mps": 7,
        "pooling": {"stop_s": 20, "willing": 0.8, "party_sizes": "7,2,1,0,0.2", "discount": 0.25},
        "fleet": {"seats": 4, "decline_chance": 0.1, "supply": 1.0},
    }
    run = dispatch.simulate(policy=policy, settings=scenario_settings)
    assert_pooling_invariants(run, max_speed_mps=7)
    assert run.shared_rate > 0.1
    assert run.answer_rate > 0.2
    assert run.party_too_large == (run.orders["party_size"] > 4).sum() > 0
    assert run.income == pytest.approx(run.orders.query("status == 'completed'")["price"].sum())


def test_legs_take_shortest_path_time_on_road_network(tmp_path):
    rng = np.random.default_rng(0)
    nodes, edges = make_lattice_network(rng)
    nodes.to_csv(tmp_path / "nodes.csv", index=False)
    edges.to_csv(tmp_path / "edges.csv", index=False)
    orders = make_random_orders(0, 400)
    for endpoint in ("origin", "dest"):
        sampled_nodes = nodes[["lat", "lng"]].sample(len(orders), replace=True, random_state=rng)
        orders[[f"{endpoint}_lat", f"{endpoint}_lng"]] = sampled_nodes.to_numpy()
    scenario_settings = {
        "roads.network": tmp_path,
        "fleet.seats": 4,
        "fleet.idle": "stay",
        "rules.pickup_speed_mps": 5,
        "reading.keep_outliers": True,
    }
    run = dispatch.simulate(orders=orders, drivers=25, settings=scenario_settings)
    assert_pooling_invariants(run, max_speed_mps=25)

    shortest_s = shortest_path(coo_array((edges["time_s"], (edges["from"], edges["to"]))).tocsr())
    trips = run.orders[run.orders["direct_s"] > 1]
    trip_shortest_s = shortest_s[find_lattice_nodes(trips, "origin"), find_lattice_nodes(trips, "dest")]
    road_scale = np.median(trips["direct_s"] / trip_shortest_s)
    legs = run.activity.query("activity == 'carry'")
    actual_s = (legs["end_time"] - legs["start_time"]) / SECOND
    expected_s = road_scale * shortest_s[find_lattice_nodes(legs, "start"), find_lattice_nodes(legs, "end")]
    np.testing.assert_allclose(actual_s, expected_s, rtol=0.02, atol=0.1)
    assert legs["order_id"].isna().sum() > 10  # Some vehicles diverted between two stops.


def test_nested_rides_match_hand_calculation():
    run = simulate_nested_rides({"pooling.stop_s": 10, "pooling.discount": 0.25})
    assert [f"{time:%M:%S}" for time in run.orders["pickup_time"]] == ["00:10", "02:00"]
    assert [f"{time:%M:%S}" for time in run.orders["dropoff_time"]] == ["07:10", "05:20"]
    assert run.orders["direct_s"].tolist() == pytest.approx([400, 200])
    expected = {
        "income": 12,
        "shared_rate": 1,
        "detour_s": 10,
        "delay_s": 70,
        "vehicle_km": 4,
        "saved_km": 2,
        "load": 620 / 440,
    }
    assert {name: getattr(run, name) for name in expected} == pytest.approx(expected)


@pytest.mark.parametrize(
    ("extra_settings", "extra_columns", "expected_status"),
    [
        ({"pooling.willing": 0}, {}, "expired"),
        ({"pooling.max_wait_s": 89}, {}, "expired"),
        ({"pooling.max_wait_s": 91}, {}, "completed"),
        ({}, {"party_size": [2, 1]}, "expired"),
        ({}, {"party_size": [0, None]}, "completed"),
        ({}, {"party_size": [1, 3]}, "party too large"),
    ],
)
def test_second_order_shares_only_if_willing_in_time_and_within_seats(
    extra_settings, extra_columns, expected_status
):
    run = simulate_nested_rides(extra_settings, **extra_columns)
    assert run.orders["status"].tolist() == ["completed", expected_status]


def test_direct_times_ignore_empty_speed():
    run = simulate_nested_rides({"rules.empty_speed": 0.5})
    assert run.orders["direct_s"].tolist() == pytest.approx([400, 200])


@pytest.mark.parametrize(
    "unshared_settings", [{"fleet.seats": 3, "pooling.willing": 0}, {"pooling.one_seat_too": True}]
)
def test_unshared_rides_with_time_windows_save_no_distance_after_warmup(unshared_settings):
    scenario_settings = unshared_settings | {"rules.warmup_s": 900}
    run = dispatch.simulate(orders=make_random_orders(0), drivers=60, settings=scenario_settings)
    assert run.completed > 10
    assert run.shared_rate == pytest.approx(0, abs=0.01)
    assert run.saved_km == pytest.approx(0, abs=0.01)


@pytest.mark.parametrize(("policy", "seat_count"), [("mdp(delay_charge=2)", 1), ("marginal(hold_s=9)", 2)])
def test_simulate_rejects_policy_parameter_unused_with_seat_count(policy, seat_count):
    with pytest.raises(dispatch.InputError, match="would do nothing"):
        dispatch.simulate(policy=policy, settings={"fleet.seats": seat_count})


def test_open_orders_counts_rows_dropped_for_invalid_party_size():
    orders = make_random_orders(0, 50).assign(party_size=["-1", "1.5", "two", *["2"] * 47])
    expected = {"impossible party_size": 2, "unreadable party_size": 1}
    assert dispatch.open_orders(orders).summary.dropped == expected


@pytest.mark.parametrize(("policy", "expected_completed"), [("closest", 0), ("closest+unserved", 1)])
def test_unserved_repositioner_sends_idle_vehicle_to_expired_order(policy, expected_completed):
    orders = make_collinear_orders(("08:00:00", 5000, 0, 500, 5), ("08:15:00", 5000, 0, 500, 5))
    run = dispatch.simulate(orders=orders, fleet=make_drivers(0), policy=policy, settings=TWO_SEAT_SETTINGS)
    assert run.completed == expected_completed


@pytest.mark.parametrize(
    ("invalid_settings", "expected_message"),
    [
        ({"fleet.seats": 0}, "fleet.seats = 0 is invalid"),
        ({"fleet.seats": 2, "pooling.max_delay_s": 100}, "The delay includes the wait"),
        ({"fleet.seats": 2, "pooling.party_sizes": [0, 0]}, "some odds above 0"),
        ({"fleet.seats": 2, "pooling.stop_s": 400}, "nobody could ride"),
        ({"fleet.seats": 2, "ceiling": True}, "one ride at a time"),
        ({"pooling.discount": 0.2}, "would do nothing: fleet.seats is 1"),
    ],
)
def test_simulate_rejects_invalid_pooling_settings(invalid_settings, expected_message):
    with pytest.raises(dispatch.InputError, match=expected_message):
        dispatch.simulate(orders=make_random_orders(0), settings=invalid_settings)


def test_sweep_requires_smaller_fleet_with_more_seats():
    sweep = dispatch.sweep(
        orders=make_random_days(0, 3, order_count=400, span_m=3000),
        grid={"fleet.seats": [1, 6]},
        policies="closest",
        target=0.9,
        settings={"rules.pickup_speed_mps": 3},
        jobs=1,
    )
    one_seat_fleet, six_seat_fleet = sweep.needed["fleet"]
    assert sweep.needed["bound"].tolist() == ["=", "="]
    assert six_seat_fleet < one_seat_fleet


def test_report_shows_pooling_metrics_with_shared_rides(tmp_path):
    orders = make_random_days(0, 3, order_count=400, span_m=3000)
    dispatch.simulate(
        orders=orders, settings={"rules.pickup_speed_mps": 3, "fleet.seats": 3}, out=tmp_path / "run"
    )
    page = (tmp_path / "run" / "report.html").read_text()
    assert "km saved" in page
    assert '"shared":true' in page.replace(" ", "")
