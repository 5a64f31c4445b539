"""The synthetic city against statistics of the KDD Cup 2020 release (Didi Chuxing; Chengdu, November 2016).

Counts are from the whole month. Distributions are from a sample of REFERENCE_SAMPLE_SIZE of its orders.
"""

import numpy as np
import pandas as pd
import pytest

from hexcommon.units import HOUR_MIN, KILOMETRE_M, MINUTE_S
from simulator.geo.grid import compute_cell_ids
from simulator.geo.sphere import compute_distance_m
from simulator.synthetic.generator import DistributionShift, SyntheticCity, SyntheticCityConfig

REFERENCE_SAMPLE_SIZE = 6103
QUANTILES = [0.05, 0.25, 0.5, 0.75, 0.95, 0.99]
HOURLY_PERCENTAGES = [2.01, 1.33, 0.88, 0.56, 0.53, 0.48, 0.88, 3.56, 5.19, 6.09, 5.69, 5.57]
HOURLY_PERCENTAGES += [5.61, 6.72, 6.71, 6.18, 6.03, 6.33, 6.07, 5.72, 5.37, 5.13, 4.37, 2.99]


def compute_km_from_centre(orders, end):
    return compute_distance_m(orders[f"{end}_lat"], orders[f"{end}_lng"], 30.6574, 104.0657) / KILOMETRE_M


@pytest.fixture(scope="module")
def month():
    city = SyntheticCity(SyntheticCityConfig(orders_per_day=10_000), seed=5)
    orders = pd.concat(map(city.day, city.dates))
    trip_m = compute_distance_m(
        orders["origin_lat"], orders["origin_lng"], orders["dest_lat"], orders["dest_lng"]
    )
    return orders.assign(
        km=trip_m / KILOMETRE_M, minutes=orders["duration_s"] / MINUTE_S, hour=orders["request_time"].dt.hour
    )


def test_order_counts_match_reference_by_day_and_hour(month):
    city = SyntheticCity(SyntheticCityConfig())
    assert len(city.day(city.dates[0])) == pytest.approx(198_401, rel=0.08)
    assert len(month) / 30 == pytest.approx(10_000, rel=0.02)
    assert (100 * np.bincount(month["hour"]) / len(month)).tolist() == pytest.approx(
        HOURLY_PERCENTAGES, abs=0.2
    )
    weekday = month["request_time"].dt.day_of_week
    assert (month["hour"][weekday >= 5] == 7).mean() == pytest.approx(0.0263, abs=0.002)
    per_day = month.groupby(weekday).size() / month["request_time"].dt.date.groupby(weekday).nunique()
    assert per_day[[4, 5]].mean() / per_day[[0, 1, 2, 3]].mean() == pytest.approx(1.08, abs=0.04)


@pytest.mark.parametrize(
    ("column", "expected_quantiles", "expected_mean"),
    [
        ("minutes", [7.0, 13.0, 19.4, 28.1, 47.3, 65.1], 22.2),
        ("km", [1.57, 3.27, 5.34, 8.30, 15.3, 21.9], 6.49),
        ("fare", [1.81, 2.18, 3.45, 5.09, 9.80, 14.1], 4.20),
    ],
)
def test_trip_distributions_match_reference(month, column, expected_quantiles, expected_mean):
    actual = month[column].quantile(QUANTILES).tolist()
    assert actual[:-1] == pytest.approx(expected_quantiles[:-1], rel=0.08)
    assert actual[-1] == pytest.approx(expected_quantiles[-1], rel=0.13)
    assert month[column].mean() == pytest.approx(expected_mean, rel=0.02)


def test_speeds_and_distance_correlations_match_reference(month):
    speeds_kmh = (HOUR_MIN * month["km"] / month["minutes"]).groupby(month["hour"] // 3).median()
    assert speeds_kmh.tolist() == pytest.approx([22.9, 25.1, 16.8, 15.9, 16.2, 14.3, 15.5, 19.7], rel=0.04)
    assert month["km"].corr(month["minutes"]) == pytest.approx(0.70, abs=0.02)
    assert month["km"].corr(month["fare"]) ** 2 == pytest.approx(0.88, abs=0.07)


@pytest.mark.parametrize(
    ("end", "expected_percentages", "expected_cell_count"),
    [("origin", [31.5, 70.4, 91.0, 98.2], 361), ("dest", [32.6, 70.7, 89.6, 97.5], 379)],
)
def test_spatial_concentration_matches_reference(month, end, expected_percentages, expected_cell_count):
    distance_km = compute_km_from_centre(month, end)
    actual_percentages = [100 * (distance_km < radius_km).mean() for radius_km in (3, 6, 10, 15)]
    assert actual_percentages == pytest.approx(expected_percentages, abs=2)
    sample = month.sample(REFERENCE_SAMPLE_SIZE, random_state=0)
    cells = compute_cell_ids(sample[f"{end}_lat"].to_numpy(), sample[f"{end}_lng"].to_numpy(), 8)
    cell_count = (pd.Series(cells).value_counts().cumsum() < 0.95 * REFERENCE_SAMPLE_SIZE).sum()
    assert cell_count == pytest.approx(expected_cell_count, rel=0.08)


def test_trips_flow_inward_in_morning_and_outward_at_night(month):
    inward_km = pd.Series(compute_km_from_centre(month, "origin") - compute_km_from_centre(month, "dest"))
    by_hour = inward_km.groupby(month["hour"].to_numpy()).mean()
    assert by_hour[8] > 0.3
    assert by_hour[22] < -0.3


def test_distribution_shift_changes_only_later_days():
    config = SyntheticCityConfig(orders_per_day=20_000, days=4)
    baseline = SyntheticCity(config)
    scaled = SyntheticCity(config.model_copy(update={"shift": DistributionShift(demand=1.5, fares=2)}))
    moved = SyntheticCity(config.model_copy(update={"shift": DistributionShift(hot_spots=1)}))
    before = baseline.dates[1]
    after = baseline.dates[2]

    pd.testing.assert_frame_equal(baseline.day(before), scaled.day(before))
    assert len(scaled.day(after)) / len(baseline.day(after)) == pytest.approx(1.5, rel=0.04)
    assert scaled.day(after)["fare"].mean() / baseline.day(after)["fare"].mean() == pytest.approx(2, rel=0.04)
    baseline_central_fraction = (compute_km_from_centre(baseline.day(after), "origin") < 2).mean()
    moved_central_fraction = (compute_km_from_centre(moved.day(after), "origin") < 2).mean()
    assert moved_central_fraction < baseline_central_fraction - 0.05
    assert not baseline.day(before).equals(SyntheticCity(config, seed=1).day(before))
