import json

import numpy as np
import pytest
from scipy.stats import ks_2samp

import dispatch
from hexcommon.units import HOUR_S
from simulator.geo.sphere import compute_distance_m
from tests.factories import make_random_orders

ORDERS = make_random_orders(0, 1500, length_s=3 * HOUR_S)


def simulate_what_if(**settings):
    return dispatch.simulate(
        orders=ORDERS, settings={f"whatif.{key}": value for key, value in settings.items()}
    )


def compute_short_pickup_s_per_m(run):
    offers = run.offers[run.offers["pickup_m"] < 200]
    return (offers["pickup_s"] / offers["pickup_m"]).median()


def test_lower_speed_lowers_answer_rate_with_fixed_fleet():
    baseline = simulate_what_if()
    slow = simulate_what_if(speed=0.6)
    assert slow.answer_rate < baseline.answer_rate - 0.1
    assert slow.drivers == baseline.drivers
    np.testing.assert_allclose(slow.orders["duration_s"], baseline.orders["duration_s"] / 0.6)
    assert compute_short_pickup_s_per_m(slow) == pytest.approx(
        compute_short_pickup_s_per_m(baseline) / 0.6, rel=0.1
    )


def test_demand_multiplier_preserves_distribution_without_duplicates():
    increased = simulate_what_if(demand=1.3)
    doubled = simulate_what_if(demand=2)
    assert len(increased.orders) == pytest.approx(1950, rel=0.03)
    assert len(doubled.orders) == 3000
    assert doubled.drivers == simulate_what_if().drivers
    assert set(increased.orders["order_id"]) < set(doubled.orders["order_id"])
    for column in ("order_id", "origin_lat", "dest_lng"):
        assert doubled.orders[column].is_unique

    added = doubled.orders[doubled.orders["order_id"].str.contains("+", regex=False)]
    for column in ("origin_lat", "dest_lng"):
        assert ks_2samp(added[column], ORDERS[column]).statistic < 0.06
    assert added["fare"].mean() == pytest.approx(ORDERS["fare"].mean(), rel=0.05)
    assert len(simulate_what_if(demand=0.5).orders) == pytest.approx(750, rel=0.07)


def test_multiplier_applies_only_within_hours_and_zone(tmp_path):
    is_in_circle = compute_distance_m(ORDERS["origin_lat"], ORDERS["origin_lng"], 48.85, 2.35) <= 1500
    is_affected = is_in_circle & (ORDERS["request_time"].dt.hour == 9)
    actual = simulate_what_if(fares=2, hours="9-10", zone="48.85,2.35,1500").orders["fare"]
    np.testing.assert_allclose(actual, ORDERS["fare"] * np.where(is_affected, 2, 1))

    polygon = {"type": "Polygon", "coordinates": [[[2, 48], [2.35, 48], [2.35, 49], [2, 49], [2, 48]]]}
    (tmp_path / "west.geojson").write_text(json.dumps(polygon))
    actual = simulate_what_if(fares=2, zone=str(tmp_path / "west.geojson")).orders["fare"]
    np.testing.assert_allclose(actual, ORDERS["fare"] * np.where(ORDERS["origin_lng"] < 2.35, 2, 1))


@pytest.mark.parametrize(
    ("settings", "expected_message"),
    [
        ({"hours": "9:30-10"}, "whole hours"),
        ({"zone": "2.35,48.85,500"}, "not in this city"),
        ({"zone": "docks"}, "LAT,LNG"),
    ],
)
def test_simulate_rejects_invalid_hours_or_zone(settings, expected_message):
    with pytest.raises(dispatch.InputError, match=expected_message):
        simulate_what_if(demand=2, **settings)
