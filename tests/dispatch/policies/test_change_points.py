"""Change-point detection on a city's days, and the `adaptive` policy that uses it."""

import h3
import numpy as np
import pandas as pd
import pytest

import dispatch
from stationarity.hypothesis_tests.periods import run_period_test
from tests.factories import make_random_days

WEEKDAYS = np.arange(30) % 7


def make_noisy_features(rng):
    """Return 30 days of 12 features, with a heavy-tailed common shock per day and a strong weekend effect."""
    day_shocks = rng.standard_t(4, (30, 1))
    noise = rng.normal(0, 0.5, (30, 12))
    weekend_effect = np.where(WEEKDAYS[:, None] >= 5, 5, 0)
    return day_shocks + noise + weekend_effect


@pytest.fixture(scope="module")
def two_town_orders():
    """Orders of two towns 30 km apart. From the fifteenth day, the northern town's fares are 50% higher."""
    south = make_random_days(0, 22, order_count=300, centre=(48.6, 2.35), span_m=3000)
    north = make_random_days(1, 22, order_count=300, centre=(48.87, 2.35), span_m=3000)
    north.loc[north["request_time"] >= "2024-03-18", "fare"] *= 1.5
    return pd.concat([south, north.assign(order_id=north["order_id"] + 10**6)])


def test_period_test_controls_type_i_error_and_detects_shift_in_one_feature():
    rng = np.random.default_rng(0)
    p_values = np.array([run_period_test(make_noisy_features(rng), WEEKDAYS).p_value for _ in range(200)])
    assert np.mean(p_values <= 0.05) <= 0.08
    assert 0.4 < p_values.mean() < 0.6

    shifted_features = make_noisy_features(rng)
    shifted_features[19:, 3] -= 12
    result = run_period_test(shifted_features, WEEKDAYS)
    assert result.change == 19
    assert result.p_value == 0.001
    assert result.get_shift_signs(0.001).tolist() == [0, 0, 0, -1, 0, 0, 0, 0, 0, 0, 0, 0]


def test_find_changes_reports_date_and_districts_of_fare_increase(two_town_orders):
    changes = dispatch.find_changes(orders=two_town_orders, drivers=160, jobs=1)
    assert str(changes.since) == "2024-03-18"
    assert changes.windows.query("latest")["since"].dt.date.tolist() == [changes.since]

    is_north = np.array([h3.cell_to_latlng(cell)[0] > 48.75 for cell in changes.districts["cell"]])
    assert changes.districts.loc[is_north, "direction"].mean() > 0.7
    assert changes.districts.loc[~is_north, "since"].isna().mean() > 0.7


def test_find_changes_reports_no_change_in_stationary_days(two_town_orders):
    changes = dispatch.find_changes(
        orders=two_town_orders, days="2024-03-04..2024-03-17", drivers=160, jobs=1
    )
    assert changes.since is None


def test_adaptive_excludes_days_before_change(two_town_orders, tmp_path):
    study = dispatch.compare(
        orders=two_town_orders, drivers=160, policies="adaptive", source_days=19, jobs=1, out=tmp_path
    )
    assert study.runs.query("policy == 'adaptive'")["stationary_days"].tolist() == [6, 7]
    assert pd.read_parquet(tmp_path / "windows.parquet")["p_value"].iloc[-1] <= 0.02


@pytest.mark.parametrize("command", ["segment", "cluster"])
def test_stationarity_command_reports_change_from_orders(
    two_town_orders, cli, tmp_path, monkeypatch, command
):
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")
    two_town_orders.to_parquet(tmp_path / "orders.parquet")
    result = cli("stationarity", command, "--orders", tmp_path / "orders.parquet", "--drivers", 160)
    assert "stationary since 2024-03-18" in result.out
    assert "Values rose on 2024-03-18 in" in result.out
