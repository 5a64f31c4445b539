"""Dropping of invalid rows, outliers and stray dates."""

import datetime as dt

import numpy as np
import pandas as pd
import pytest

from hexcommon.errors import InputError
from tests.simulator.readers.factories import COORDINATE_COLUMNS, import_orders, make_orders, to_tlc_layout

STATIONARY_TRIP = dict(zip(COORDINATE_COLUMNS, [40.75, -73.98] * 2, strict=True))
INVALID_ROW_CASES = [
    ("zero coordinate", {"dest_lat": 0, "dest_lng": 0}),
    ("coordinate out of range", {"origin_lat": 404}),
    ("missing origin_lng", {"origin_lng": np.nan}),
    ("far from the city", dict(zip(COORDINATE_COLUMNS, [42.36, -71.06] * 2, strict=True))),
    ("far from the city", dict(zip(COORDINATE_COLUMNS, [-73.98, 40.75] * 2, strict=True))),
    ("duration not positive", {"duration_s": 0}),
    ("too short a ride", {**STATIONARY_TRIP, "duration_s": 4}),
    ("too long a ride", {"duration_s": 80_000}),
    ("impossible speed", {"dest_lat": 41.0, "duration_s": 120}),
    ("negative fare", {"fare": -5}),
    ("zero fare", {"fare": 0}),
    ("impossible fare", {"fare": 3000}),
    ("impossible fare", {**STATIONARY_TRIP, "duration_s": 30, "fare": 20}),
    ("stray date", {"request_time": pd.Timestamp("2009-01-01 00:00:12")}),
    ("missing request_time", {"request_time": pd.NaT}),
]


@pytest.mark.parametrize("to_layout", [to_tlc_layout, pd.DataFrame])
@pytest.mark.parametrize(("reason", "overrides"), INVALID_ROW_CASES)
def test_import_counts_invalid_row_under_its_reason(reason, overrides, to_layout):
    frame = make_orders()
    frame.loc[7, list(overrides)] = list(overrides.values())
    summary = import_orders(to_layout(frame)).summary
    assert summary.rows == 200
    assert summary.kept == 199
    assert summary.dropped == {reason: 1}


@pytest.mark.parametrize("exchange_rate", [0.01, 1, 25_000])
def test_import_keeps_airport_trips_in_any_currency(exchange_rate):
    frame = make_orders()
    frame.loc[3, ["dest_lat", "dest_lng", "duration_s", "fare"]] = 40.64, -73.78, 1500, 70
    frame.loc[4, ["dest_lat", "dest_lng", "duration_s", "fare"]] = 41.07, -73.71, 2700, 250
    assert import_orders(frame.assign(fare=frame["fare"] * exchange_rate)).summary.dropped == {}


@pytest.mark.parametrize(("lat", "lng"), [(0, 0), (0, 32.5), (51.5, 0), (-17, 179.995), (78.2, 15.6)])
def test_import_keeps_outliers_in_small_native_table(lat, lng):
    east = (lng + 0.01 + 180) % 360 - 180
    times = pd.to_datetime(["2024-01-01 08:00", "2024-01-01 08:15", "2024-01-01 08:15", "2025-06-01 00:00"])
    frame = pd.DataFrame(
        {"request_time": times, "origin_lat": lat, "origin_lng": [lng, east, lng, lng]}
        | {"dest_lat": [lat, lat, lat + 1.5, lat], "dest_lng": [lng, lng, lng, east]}
        | {"duration_s": [600, 1, 30, 600], "fare": [1, 1000, 100, 0]}
    )
    order_set = import_orders(frame)
    assert order_set.to_frame()["request_time"].tolist() == times.tolist()
    assert order_set.to_frame()["order_id"].tolist() == [1, 2, 3, 4]
    assert (order_set.summary.area.west, order_set.summary.area.east) == pytest.approx((lng, east))


def test_keep_outliers_drops_only_invalid_rows():
    frame = make_orders()
    frame.loc[[1, 2], "fare"] = 3000, -1
    assert import_orders(frame, keep_outliers=True).summary.dropped == {"negative fare": 1}


def test_import_drops_sparse_days_only_outside_covered_month():
    month = make_orders(6000, days=29, start="2024-03-03")
    sparse_days = [
        make_orders(2, start=day) for day in ("2024-03-01", "2024-02-29", "2024-04-01", "2031-03-10")
    ]
    order_set = import_orders(to_tlc_layout(pd.concat([month, *sparse_days])))
    assert order_set.dates[0] == dt.date(2024, 3, 1)
    assert order_set.dates[-1] == dt.date(2024, 3, 31)
    assert order_set.summary.dropped == {"stray date": 6}


def test_import_keeps_all_days_of_sparse_table():
    assert import_orders(to_tlc_layout(make_orders(40, days=1500))).summary.kept == 40
    order_set = import_orders(
        [to_tlc_layout(make_orders(5000)), to_tlc_layout(make_orders(20, start="2019-01-01"))]
    )
    assert order_set.summary.kept == 5020


def test_import_names_cause_when_most_rows_are_unusable():
    frame = make_orders()
    with pytest.raises(InputError, match=r"loses 200 of its 200 rows.*duration_min"):
        import_orders(frame.assign(duration_s=frame["duration_s"] / 600))
    with pytest.raises(InputError, match=r"unreadable fare \(first at row 1: 'cash'\)"):
        import_orders(frame.assign(fare="cash"))
    with pytest.raises(InputError, match="DATE\\+TIME"):
        import_orders(to_tlc_layout(frame.assign(request_time=frame["request_time"].dt.floor("D"))))
