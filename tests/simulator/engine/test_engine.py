"""Examples of unshared rides whose results are known, and the engine's limits."""

import h3
import numpy as np
import pandas as pd
import pytest

import dispatch
from dispatch.policies.closest import Closest
from hexcommon.units import HOUR_S
from simulator.cancellation import MEAN_CURVE
from simulator.config import RulesConfig
from simulator.day import Day
from simulator.geo.grid import compute_cell_ids
from tests.factories import (
    BASE_LAT,
    DATE,
    STATIC_FLEET_SETTINGS,
    make_collinear_orders,
    make_drivers,
    make_engine,
    make_random_orders,
    run_policy,
    sample_coordinates,
)
from tests.simulator.engine.helpers import CITY_CENTRES, draw_day_passengers


def test_single_ride_matches_hand_calculation():
    orders = make_collinear_orders(("08:00:01", 500, 3500, 600, 12.5))
    run = dispatch.simulate(orders=orders, fleet=make_drivers(0), settings=STATIC_FLEET_SETTINGS)
    ride = run.orders.iloc[0]
    assert ride["driver_id"] == "a"
    assert ride["pickup_m"] == pytest.approx(500)
    assert f"{ride['match_time']:%H:%M:%S}" == "08:00:02"
    assert f"{ride['pickup_time']:%H:%M:%S}" == "08:00:52"
    assert f"{ride['dropoff_time']:%H:%M:%S}" == "08:10:52"
    assert run.income == 12.5
    assert run.wait_s == pytest.approx(51)
    assert run.rounds == 2
    assert run.utilisation == pytest.approx(600 / 652)
    assert run.income_per_driver_hour == pytest.approx(12.5 / (652 / HOUR_S))


@pytest.mark.parametrize(("timeout_s", "expected_status"), [(99, "expired"), (100, "completed")])
def test_order_stays_active_until_its_timeout(timeout_s, expected_status):
    orders = make_collinear_orders(("08:00:00", 0, 1000, 300, 5), ("08:03:20", 1000, 0, 300, 5))
    settings = STATIC_FLEET_SETTINGS | {"rules.patience_s": timeout_s}
    run = dispatch.simulate(orders=orders, fleet=make_drivers(0), settings=settings)
    assert run.orders["status"][1] == expected_status


def test_greedy_prefers_higher_fare_then_nearer_driver():
    orders = make_collinear_orders(("08:00:00", 0, 1000, 300, 5), ("08:00:00", 900, 0, 300, 9))
    options = {"policy": "greedy", "settings": STATIC_FLEET_SETTINGS}
    assert dispatch.simulate(orders=orders, fleet=make_drivers(0), **options).income == 9
    run = dispatch.simulate(orders=orders[:1], fleet=make_drivers(900, 30, 400), **options)
    assert run.orders["driver_id"][0] == "b"


@pytest.mark.parametrize(
    ("pickup_m", "expected_rate"), [(100, MEAN_CURVE[0]), (1900, np.mean(MEAN_CURVE[-2:]))]
)
def test_cancellation_rate_follows_mean_curve(pickup_m, expected_rate):
    order_count = 6000
    orders = make_collinear_orders(*[("08:00:00", pickup_m, 5000, 600, 5)] * order_count)
    orders["request_time"] += pd.to_timedelta(np.arange(order_count) * 2, "s")
    # Each ride returns its driver to the start, so every pickup has the same distance.
    orders["dest_lat"] = float(BASE_LAT)
    orders["duration_s"] = 1.0
    rules = RulesConfig(pickup_speed_mps=1000, patience_s=9000)
    shifts = make_drivers(0, 0, 0, 0, start_s=0.0, end_s=np.inf)
    log = run_policy(Closest(), make_engine(Day(DATE, orders), shifts, rules, idle="stay"))
    assert (log.orders["status"] == "cancelled").mean() == pytest.approx(expected_rate, abs=0.01)


def test_cancellation_uses_per_order_curve_when_present():
    always_cancels = {f"cancel_{pickup_m}": 1.0 for pickup_m in range(200, 2001, 200)}
    orders = make_collinear_orders(("08:00:00", 300, 3000, 600, 5)).assign(**always_cancels)
    assert dispatch.simulate(orders=orders, fleet=make_drivers(0)).orders["status"][0] == "cancelled"


def test_passenger_draws_depend_on_order_id_not_row():
    orders = make_random_orders(0)
    all_draws = draw_day_passengers(Day(DATE, orders), RulesConfig(), 3)
    subset_draws = draw_day_passengers(Day(DATE, orders[::3].astype({"order_id": str})), RulesConfig(), 3)
    np.testing.assert_array_equal(np.array(all_draws)[:, ::3], subset_draws)


def test_passenger_timeouts_have_configured_mean():
    passengers = draw_day_passengers(Day(DATE, make_random_orders(0, 20_000)), RulesConfig(), 0)
    assert passengers.timeout_s.mean() == pytest.approx(120, rel=0.02)


def test_run_answers_no_orders_without_drivers():
    run = dispatch.simulate(orders=make_random_orders(2), drivers=0)
    assert run.answer_rate == 0
    assert run.income == 0
    assert np.isnan(run.pickup_m)


def test_breakdown_tables_sum_to_totals_after_warmup():
    orders = make_random_orders(3, 600, length_s=15_000)
    run = dispatch.simulate(orders=orders, settings={"rules.warmup_s": HOUR_S})
    assert run.metrics["orders"] == (run.orders["request_time"] >= f"{DATE} 09:00").sum()
    for table in (run.by_hour, run.by_cell, run.by_driver):
        actual = table[["income", "driver_hours"]].sum().tolist()
        assert actual == pytest.approx([run.income, run.driver_hours])


@pytest.mark.parametrize("centre", CITY_CENTRES)
@pytest.mark.parametrize("resolution", [6, 8])
def test_cell_ids_equal_those_of_h3(centre, resolution):
    lat, lng = sample_coordinates(np.random.default_rng(0), 30_000, centre, 8000)
    expected = [h3.str_to_int(h3.latlng_to_cell(*point, resolution)) for point in zip(lat, lng, strict=True)]
    assert compute_cell_ids(lat, lng, resolution).tolist() == expected


@pytest.mark.parametrize(
    ("driver_count", "settings", "expected_message"),
    [(60_000, {}, "on duty for 1,4"), (6000, {"fleet.dwell_s": 10}, "with fleet.dwell_s=10")],
)
def test_engine_rejects_fleet_with_too_many_driver_hours(driver_count, settings, expected_message):
    orders = make_random_orders(0, start_s=0, length_s=86_000)
    with pytest.raises(dispatch.InputError, match=expected_message):
        dispatch.simulate(orders=orders, drivers=driver_count, settings=settings)


def test_activity_table_is_unchanged_when_written_in_chunks(tmp_path, monkeypatch):
    expected = dispatch.simulate(orders=make_random_orders(0), drivers=20).activity
    monkeypatch.setattr("simulator.metrics.run_log.ACTIVITY_CHUNK_ROWS", 30)
    dispatch.simulate(orders=make_random_orders(0), drivers=20, out=tmp_path / "run")
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "run" / "activity.parquet"), expected)
