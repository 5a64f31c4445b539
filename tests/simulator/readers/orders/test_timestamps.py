"""Time zones, daylight-saving changes, and checks on the times of a table."""

import pandas as pd
import pytest

from hexcommon.errors import InputError
from tests.simulator.readers.factories import (
    CASES_DIRECTORY,
    import_orders,
    make_orders,
    to_custom_layout,
    to_tlc_layout,
)


@pytest.mark.parametrize(
    ("start", "end", "minutes"),
    [
        ("2025-11-02 01:58", "2025-11-02 01:09", 11),
        ("2025-11-02 00:50", "2025-11-02 01:10", 20),
        ("2025-11-02 01:50", "2025-11-02 02:05", 15),
        ("2025-03-09 01:55", "2025-03-09 03:10", 15),
    ],
)
def test_import_computes_duration_across_daylight_saving_change(start, end, minutes):
    trip = to_tlc_layout(make_orders(1)).assign(tpep_pickup_datetime=start, tpep_dropoff_datetime=end)
    order_set = import_orders(trip)
    assert order_set.to_frame().loc[0, ["request_time", "duration_s"]].tolist() == [
        pd.Timestamp(start),
        60 * minutes,
    ]


def test_import_converts_zoned_times_to_local_time():
    frame = make_orders(2).assign(request_time=["2024-01-15T13:00:00Z", "2024-07-15T12:00:00Z"])
    with pytest.raises(InputError, match="--timezone"):
        import_orders(frame)
    assert import_orders(frame, timezone="new york").to_frame()["request_time"].dt.hour.tolist() == [8, 8]
    zoned_orders = import_orders(
        frame.assign(request_time=pd.to_datetime(frame["request_time"]).dt.tz_convert("America/Toronto"))
    )
    assert zoned_orders.timezone == "America/Toronto"
    assert zoned_orders.to_frame()["request_time"].dt.hour.tolist() == [8, 8]
    offsets = frame.assign(request_time=["2024-01-15T08:00-05:00", "2024-07-15T08:00-04:00"])
    assert import_orders(offsets).to_frame()["request_time"].dt.hour.tolist() == [8, 8]


def test_import_rejects_missing_am_pm_but_accepts_mornings():
    with pytest.raises(InputError, match=r"AM and PM.*--clock local"):
        import_orders(CASES_DIRECTORY / "twelve-hour-no-am-pm.csv")
    order_set = import_orders(CASES_DIRECTORY / "twelve-hour-no-am-pm.csv", clock="local")
    assert order_set.to_frame()["request_time"].dt.hour[0] == 2
    frame = make_orders(600, days=3)
    assert import_orders(frame[frame["request_time"].dt.hour.between(5, 12)]).summary.dropped == {}
    times = frame["request_time"].dt
    split = to_custom_layout(frame, times.strftime("%Y-%m-%d %I:%M:%S")).assign(half=times.strftime("%p"))
    pd.testing.assert_frame_equal(import_orders(split, columns={"request_time": "at+half"}).to_frame(), frame)


@pytest.mark.parametrize("order_count", [3, 50])
def test_import_rejects_dates_without_times(order_count):
    frame = make_orders(order_count, days=3)
    frame["request_time"] = frame["request_time"].dt.strftime("%Y-%m-%d")
    with pytest.raises(InputError, match="without times of day"):
        import_orders(frame)


@pytest.mark.parametrize(
    ("file", "options", "shift_h", "hour"),
    [
        ("local-labelled-utc.csv", {}, "-5", 17),
        ("local-as-unix.csv", {"timezone": "America/Chicago"}, "-6", 2),
    ],
)
def test_summary_reports_clock_shift(file, options, shift_h, hour):
    order_set = import_orders(CASES_DIRECTORY / file, **options)
    assert any(f"moved by {shift_h} hours" in note for note in order_set.summary.notes)
    order_set = import_orders(CASES_DIRECTORY / file, clock="local", **options)
    assert order_set.to_frame()["request_time"][0].hour == hour


@pytest.mark.parametrize("timezone", ["America/New_York", "America/Los_Angeles", "Asia/Kolkata"])
def test_import_detects_local_times_labelled_utc_from_quiet_hours(timezone):
    frame = make_orders(1000, days=2)
    frame = frame[~frame["request_time"].dt.hour.between(2, 5) | (frame.index % 8 == 0)]
    mislabelled = frame.assign(request_time=frame["request_time"].dt.tz_localize("UTC"))
    with pytest.raises(InputError, match=r"quietest hours.*as written.*--clock local.*--clock utc"):
        import_orders(mislabelled, timezone=timezone)
    assert import_orders(mislabelled, timezone=timezone, clock="utc").summary.kept == len(frame)
    correctly_labelled = frame.assign(
        request_time=frame["request_time"].dt.tz_localize(timezone).dt.tz_convert("UTC")
    )
    for order_set in (
        import_orders(correctly_labelled, timezone=timezone),
        import_orders(mislabelled, clock="local"),
    ):
        assert order_set.to_frame()["request_time"].tolist() == frame["request_time"].tolist()
