"""The synthetic city's `day_shocks`, which give experiment plans realistic variation between days."""

import hashlib

import numpy as np
import pytest

from simulator.synthetic.generator import SyntheticCity, SyntheticCityConfig


def test_synthetic_city_matches_reference_digest_without_day_shocks():
    city = SyntheticCity(SyntheticCityConfig(orders_per_day=2000), 3)
    orders_csv = city.day(city.dates[4]).to_csv(lineterminator="\n")
    assert hashlib.sha256(orders_csv.encode()).hexdigest()[:12] == "b64af40c0535"


def test_day_shocks_scale_demand_ride_times_and_fleet_independently():
    unshocked_city = SyntheticCity(SyntheticCityConfig(orders_per_day=2000, days=40, day_shocks=0))
    shocked_city = SyntheticCity(SyntheticCityConfig(orders_per_day=2000, days=40, day_shocks=0.3))
    log_ratios = []
    for day in unshocked_city.dates:
        unshocked_orders = unshocked_city.day(day)
        shocked_orders = shocked_city.day(day)
        demand_ratio = len(shocked_orders) / len(unshocked_orders)
        duration_ratio = shocked_orders["duration_s"].mean() / unshocked_orders["duration_s"].mean()
        log_ratios.append(
            np.log([demand_ratio, duration_ratio, shocked_city.compute_distribution_shift(day).fleet])
        )
    assert np.std(log_ratios, axis=0) == pytest.approx([0.3, 0.15, 0.15], rel=0.3)
    assert np.abs(np.corrcoef(np.transpose(log_ratios)) - np.eye(3)).max() < 0.45
