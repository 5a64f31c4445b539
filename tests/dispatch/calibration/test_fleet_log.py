"""Reading a platform's log, and inferring its fleet."""

import pandas as pd
import pytest

import dispatch
from hexcommon.units import HOUR_MIN
from tests.factories import DATE, STATIC_FLEET_SETTINGS, make_collinear_orders, make_random_days


def test_open_orders_imputes_durations_and_fares_of_unserved_requests(fleet_log, tmp_path):
    is_served = fleet_log["status"] == "completed"
    platform_statuses = {"completed": "Finished", "cancelled": "RIDER_CANCELED", "expired": "No driver found"}
    export = fleet_log.drop(columns="duration_s").assign(
        status=fleet_log["status"].map(platform_statuses), fare=fleet_log["fare"].where(is_served, 0.5)
    )
    export.to_csv(tmp_path / "log.csv", index=False)
    orders = dispatch.open_orders(tmp_path / "log.csv").to_frame()

    expected_counts = fleet_log["status"].replace("expired", "unanswered").value_counts().to_dict()
    assert orders["status"].value_counts().to_dict() == expected_counts
    unserved_orders = orders[orders["status"] != "completed"]
    assert len(unserved_orders) > 100
    for column in ("duration_s", "fare"):
        assert unserved_orders[column].mean() == pytest.approx(fleet_log[column].mean(), rel=0.2)


def test_open_orders_rejects_unknown_status(fleet_log):
    with pytest.raises(dispatch.InputError, match="'pending', which is not a known status"):
        dispatch.open_orders(fleet_log.assign(status="pending"))


def test_open_orders_keeps_unserved_requests_without_destination_or_status(fleet_log, true_settings):
    is_served = fleet_log["status"] == "completed"
    export = fleet_log.drop(columns="duration_s").assign(fare=fleet_log["fare"].where(is_served, 0.0))
    without_destinations = export.assign(
        dest_lat=fleet_log["dest_lat"].where(is_served), dest_lng=fleet_log["dest_lng"].where(is_served)
    )
    for table in (without_destinations, export.drop(columns="status")):
        orders = dispatch.open_orders(table).to_frame()
        assert len(orders) == len(fleet_log)
        assert orders[["dest_lat", "duration_s", "fare"]].gt(0).all(axis=None)

    # Without `pickup_time`, a ride starts when the vehicle arrives, so its duration includes boarding.
    actual_s = (
        dispatch.open_orders(export[is_served].drop(columns="pickup_time")).to_frame()["duration_s"].mean()
    )
    expected_s = fleet_log["duration_s"][is_served].mean() + true_settings["rules.boarding_s"]
    assert actual_s == pytest.approx(expected_s)


def test_fleet_from_orders_infers_shifts_from_driver_ids():
    orders = make_collinear_orders(
        ("08:00:00", 0, 1000, 600, 5),
        ("08:30:00", 1000, 0, 600, 5),
        ("11:00:00", 9000, 0, 600, 5),
        ("09:30:00", 0, 1000, 600, 5),
    ).assign(driver_id=["a", "a", "a", None])
    run = dispatch.simulate(orders=orders, fleet="from-orders", settings=STATIC_FLEET_SETTINGS)
    assert run.orders["driver_id"].notna().tolist() == [True, True, False, True]
    assert run.activity["start_time"].iloc[-1] == pd.Timestamp(f"{DATE} 11:00")
    assert "reflect when and where" in run.notes[-1]
    assert run.driver_hours == pytest.approx((40 + 11) / HOUR_MIN)
    with pytest.raises(dispatch.InputError, match="driver_id"):
        dispatch.simulate(orders=orders.drop(columns="driver_id"), fleet="from-orders")


@pytest.mark.parametrize("command", ["validate", "calibrate"])
def test_command_rejects_orders_without_driver_id(command, cli, tmp_path):
    make_random_days(0, 2).to_parquet(tmp_path / "orders.parquet")
    result = cli(command, "--orders", tmp_path / "orders.parquet")
    assert result.code == 2
    assert "--column driver_id=" in result.err
