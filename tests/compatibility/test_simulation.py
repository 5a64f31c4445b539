"""A deterministic day gives the metrics that the first release computed."""

import pytest

import dispatch
from tests.compatibility.releases import DETERMINISTIC_SETTINGS, read_expected
from tests.factories import make_random_days


def test_simulate_returns_stored_metrics_with_closest_policy():
    expected = read_expected("0.1.0")["still_day"]
    settings = DETERMINISTIC_SETTINGS | {"rules.pickup_speed_mps": 5, "rules.patience_s": 120}

    run = dispatch.simulate(orders=make_random_days(0, 1, order_count=600), drivers=60, settings=settings)

    actual = {name: run.metrics[name] for name in expected}
    assert actual == pytest.approx(expected)
