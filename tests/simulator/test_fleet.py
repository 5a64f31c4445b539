import numpy as np
import pandas as pd
import pytest

import dispatch
from hexcommon.units import DAY_S, HOUR_S
from simulator.city import City
from simulator.config import FleetConfig, RulesConfig
from simulator.day import Day
from simulator.reference_days import SLOT_S, SLOTS_PER_DAY, ReferenceDays
from simulator.synthetic.generator import SyntheticCity, SyntheticCityConfig
from tests.factories import (
    DATE,
    STATIC_FLEET_SETTINGS,
    make_collinear_orders,
    make_drivers,
    make_random_days,
    make_random_orders,
)

ALL_DAY_ORDERS = make_collinear_orders(*[(f"{hour:02}:00:00", 100, 100, 300, 1) for hour in (1, 7, 12, 23)])


def find_matched_orders(fleet):
    """Return whether `fleet` matches each of ALL_DAY_ORDERS."""
    run = dispatch.simulate(orders=ALL_DAY_ORDERS, fleet=fleet, settings=STATIC_FLEET_SETTINGS)
    return run.orders["driver_id"].notna().tolist()


def compute_min_hourly_answer_rate(*runs):
    totals = pd.concat(run.by_hour for run in runs).groupby("hour")[["orders", "matched"]].sum()
    totals = totals.query("orders > 0")
    return (totals["matched"] / totals["orders"]).min()


def test_table_fleet_repeats_times_of_day_across_midnight():
    assert find_matched_orders(make_drivers(0, start="06:00", end="12:00")) == [False, True, False, False]
    assert find_matched_orders(make_drivers(0, start="22:00", end="06:00")) == [True, False, False, True]


def test_orders_expire_after_last_shift():
    assert find_matched_orders(make_drivers(0, start="00:10", end="00:50")) == [False] * 4


def test_table_fleet_applies_timestamps_only_on_their_date():
    fleet = make_drivers(
        0, 0, start=[f"{DATE} 11:00", "2024-03-05 00:00"], end=[f"{DATE} 13:00", "2024-03-05 23:59"]
    )
    assert find_matched_orders(fleet) == [False, False, True, False]
    with pytest.raises(dispatch.InputError, match="no shift"):
        find_matched_orders(fleet[1:])


def test_distant_second_shift_starts_after_travel_time():
    fleet = make_drivers(40_000, 0, start=["00:00", "06:30"], end=["06:30", "20:00"]).assign(driver_id="a")
    assert find_matched_orders(fleet) == [False, False, True, False]


def test_automatic_fleet_follows_reference_demand():
    source = SyntheticCity(SyntheticCityConfig(orders_per_day=20_000))
    reference_day, day = (Day(date, source.day(date)) for date in source.dates[:2])
    reference = ReferenceDays.from_days([reference_day])
    fleet = City.from_reference_days(reference, RulesConfig(), FleetConfig(sizing="rides")).fleet
    shifts = fleet.build_shifts(day, 0)
    midpoints_s = np.arange(SLOTS_PER_DAY)[:, None] * SLOT_S + SLOT_S / 2
    is_on_duty = (shifts["start_s"].to_numpy() <= midpoints_s) & (midpoints_s < shifts["end_s"].to_numpy())
    driver_counts = is_on_duty.sum(axis=1)

    assert driver_counts.tolist() == np.ceil(fleet.sizing.compute_driver_counts()).tolist()
    assert driver_counts.mean() == pytest.approx(1.25 * reference_day["duration_s"].sum() / DAY_S, rel=0.03)
    assert driver_counts[14 * 6] > 8 * driver_counts[4 * 6]
    assert shifts["lat"].isin(reference_day["dest_lat"]).all()


def test_automatic_fleet_sizing_ignores_simulated_day():
    orders = make_random_days(0, 3)
    last_day = orders[orders["request_time"].dt.day == 6]
    doubled = pd.concat([orders, last_day.assign(order_id=last_day["order_id"] + 1000)])
    expected = dispatch.simulate(orders=orders, day="2024-03-06").notes[-1]
    actual = dispatch.simulate(orders=doubled, day="2024-03-06").notes[-1]
    assert actual == expected
    assert "sized from 2024-03-04, 2024-03-05" in expected


def test_automatic_fleet_covers_area_of_sparse_city():
    run = dispatch.simulate(settings={"city.orders_per_day": 300, "city.layout": 2})
    assert run.answer_rate > 0.7
    assert "to cover the area" in run.notes[-1]


def test_automatic_fleet_serves_night_and_peak_of_small_city():
    night = make_random_orders(0, 12, start_s=0, length_s=6 * HOUR_S)
    peak = make_random_orders(1, 200, length_s=HOUR_S)
    run = dispatch.simulate(orders=pd.concat([night, peak.assign(order_id=peak["order_id"] + 100)]))
    assert compute_min_hourly_answer_rate(run) >= 0.9


def test_automatic_fleet_responds_to_tripled_demand():
    baseline = make_random_days(0, 2, order_count=800, length_s=4 * HOUR_S)
    tripled = make_random_orders(1, 2400, length_s=4 * HOUR_S, day=pd.Timestamp("2024-03-06"))
    run = dispatch.simulate(
        orders=[baseline, tripled.assign(order_id=tripled["order_id"] + 10**6)], day="2024-03-06"
    )
    assert run.by_hour.query("9 <= hour < 12")["answer_rate"].min() > 0.9


def test_automatic_fleet_serves_every_hour_of_real_files(real_data):
    sparse_orders = dispatch.open_orders(real_data / "nyc-green-2013-09.csv.gz")
    sparse_runs = [dispatch.simulate(orders=sparse_orders, day=f"2013-09-{day}") for day in range(23, 30)]
    assert compute_min_hourly_answer_rate(*sparse_runs) >= 0.9
    dense_run = dispatch.simulate(orders=real_data / "nyc-2015-12-01.parquet")
    assert compute_min_hourly_answer_rate(dense_run) >= 0.9
    assert 0.5 < dense_run.utilisation < 0.75


def test_warm_start_uses_rides_and_locations_of_previous_day():
    evening = make_collinear_orders(("23:30:00", 0, 9000, 600, 5), ("23:55:00", 0, 5000, 900, 5))
    morning = make_collinear_orders(
        ("00:00:10", 9000, 0, 300, 5), ("00:01:00", 5000, 0, 300, 5), ("00:11:00", 5000, 0, 300, 5)
    )
    morning = morning.assign(order_id=[7, 8, 9], request_time=morning["request_time"] + pd.Timedelta(days=1))
    run = dispatch.simulate(
        orders=[evening, morning],
        day="2024-03-05",
        drivers=2,
        settings=STATIC_FLEET_SETTINGS | {"day_starts_h": 0},
    )
    assert run.orders["status"].tolist() == ["completed", "expired", "completed"]
    assert run.orders["pickup_m"].dropna().tolist() == pytest.approx([0, 0], abs=0.01)


@pytest.mark.parametrize("drivers", [None, 260])
def test_fleet_is_off_duty_in_data_gap_after_outlier_order(drivers):
    evening = make_random_orders(0, 2000, start_s=19 * HOUR_S, length_s=2 * HOUR_S)
    with_outlier = pd.concat([evening, make_random_orders(1, 1, start_s=5, length_s=1).assign(order_id=-1)])
    expected = dispatch.simulate(orders=evening, drivers=drivers)
    actual = dispatch.simulate(orders=with_outlier, drivers=drivers)
    assert actual.utilisation == pytest.approx(expected.utilisation, abs=0.025)
    assert actual.orders["status"][0] != "expired"
    always_on_duty = dispatch.simulate(
        orders=with_outlier, drivers=260, settings={"fleet.duty": "throughout"}
    )
    assert always_on_duty.utilisation < 0.2 * expected.utilisation
