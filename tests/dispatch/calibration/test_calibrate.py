"""Fitting settings to a fleet's log."""

import tomllib

import numpy as np
import pytest

import dispatch
from tests.factories import make_random_days


@pytest.mark.long
def test_calibrate_recovers_true_settings_and_skips_unidentifiable_ones(
    fleet_log, true_settings, cli, tmp_path
):
    fleet_log.to_parquet(tmp_path / "log.parquet")
    scenario_path = tmp_path / "city.toml"
    result = cli("calibrate", "--orders", tmp_path / "log.parquet", "--jobs", 1, "--out", scenario_path)
    assert "held out" in result.err
    assert "replays" in result.err

    text = scenario_path.read_text(encoding="utf-8")
    fitted_settings = {
        f"{group}.{name}": value
        for group, table in tomllib.loads(text).items()
        for name, value in table.items()
    }
    assert {key: fitted_settings[key] for key in true_settings} == pytest.approx(true_settings, rel=0.2)
    assert "# seek_m is not fitted: shifts inferred from a log" in text
    assert "# decline_chance is not fitted" in text
    assert "fleet.file" not in fitted_settings
    run = dispatch.simulate(scenario_path, orders=make_random_days(9, 1), drivers=20)
    assert run.scenario.rules.boarding_s == 40


def test_calibrate_keeps_defaults_when_log_is_too_small():
    orders = make_random_days(0, 2, order_count=20).assign(driver_id=np.arange(40) % 7)
    calibration = dispatch.calibrate(orders=orders, jobs=1)
    assert calibration.settings == {}
    assert all("log" in estimate.reason for estimate in calibration.parameters.values())


def test_calibrate_gives_same_settings_when_held_out_day_changes(fleet_log):
    orders = fleet_log[fleet_log["request_time"].dt.hour < 9]
    is_held_out = orders["request_time"].dt.day == 6
    changed_orders = orders.assign(duration_s=orders["duration_s"] * np.where(is_held_out, 2, 1))
    expected = dispatch.calibrate(orders=orders, days="2024-03-04,2024-03-06", jobs=1).settings
    actual = dispatch.calibrate(orders=changed_orders, days="2024-03-04,2024-03-06", jobs=1).settings
    assert actual == expected
    assert "rules.empty_speed" in expected
