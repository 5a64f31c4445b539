"""The comparison of a fleet's log with its replay."""

import json

import pytest

import dispatch
from benchmarks.real_data import REPORTED_DAYS, SF_CENTRE, open_san_francisco


def test_validate_reports_metrics_beyond_tolerance_in_json_and_report(
    fleet_log, true_settings, cli, tmp_path
):
    fleet_log.to_parquet(tmp_path / "log.parquet")
    result = cli("validate", "--orders", tmp_path / "log.parquet", "--out", tmp_path / "out", "--json")
    metrics = json.loads(result.out)["figures"]
    assert metrics["answered"]["real"] == pytest.approx((fleet_log["status"] != "expired").mean())
    assert metrics["boarding_s"]["real"] == pytest.approx(true_settings["rules.boarding_s"])
    assert metrics["boarding_s"]["off"]
    assert metrics["cancelled"]["off"]
    page = (tmp_path / "out" / "report.html").read_text(encoding="utf-8")
    assert "Mean boarding time is off: 0 s simulated, 40 s real." in page
    assert cli("validate", tmp_path / "out" / "scenario.toml").out.count(" is off") >= 3


def test_validate_is_within_tolerance_with_true_settings(fleet_log, true_settings):
    table = dispatch.validate(orders=fleet_log, drivers=130, settings=true_settings).table
    assert not table["off"].drop("answer_s").any()


def test_validate_matches_san_francisco_cabs_with_default_settings(real_data):
    table = dispatch.validate(
        orders=open_san_francisco(real_data), days=REPORTED_DAYS, centre=SF_CENTRE
    ).table
    assert table["real"][["occupancy", "trips_per_hour"]].tolist() == pytest.approx([0.525, 2.96], rel=0.05)
    assert table["simulated"]["answered"] >= 0.97
    assert (table["error"][["gap_s", "next_pickup_m", "far_linked"]].abs() < 0.25).all()


def test_validate_defines_pickup_time_consistently_without_match_times(fleet_log, true_settings):
    table = dispatch.validate(
        orders=fleet_log.drop(columns="match_time"), drivers=130, settings=true_settings
    ).table
    assert abs(table["error"]["pickup_s"]) < 0.1


def test_validate_rejects_day_without_driver_ids(fleet_log):
    orders = fleet_log.assign(driver_id=fleet_log["driver_id"].where(fleet_log["request_time"].dt.day < 6))
    with pytest.raises(dispatch.InputError, match="No order of 2024-03-06 has a driver_id"):
        dispatch.validate(orders=orders, drivers=100)
