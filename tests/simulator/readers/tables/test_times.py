"""Parsing of dates and times."""

import pandas as pd
import pytest

from hexcommon.errors import InputError
from simulator.readers import to_times
from simulator.readers.tables import table as table_module
from tests.simulator.readers.factories import import_orders, make_orders, write_file


@pytest.mark.parametrize(
    "text",
    [
        "2024-01-31T20:05:00",
        " 2024/1/31 20:05",
        "31/01/2024 20:05:00",
        "1/31/24 8:05 pm",
        "01/31/2024 08:05:00 PM",
        "31.01.2024, 20:05",
        "31 Jan 2024 20:05",
        "January 31, 2024 8:05 PM",
        "2024-01-31 20:05:00.000+05:30",
        "1706731500",
        "1706731500000",
    ],
)
def test_to_times_parses_each_timestamp_format(text):
    assert to_times(pd.Series([text])).tolist() == [pd.Timestamp("2024-01-31 20:05")]


def test_to_times_distinguishes_noon_from_midnight_on_12_hour_clock():
    times = to_times(pd.Series(["04/18/2015 12:00:00 AM", "04/18/2015 12:15:00 PM"]))
    assert times.dt.hour.tolist() == [0, 12]


@pytest.mark.parametrize("text", ["2024-02-30 08:00", "08:00", "45355.3", "now", "", "March"])
def test_to_times_returns_nat_for_invalid_timestamp(text):
    assert to_times(pd.Series([text, "2024-01-01 08:00"])).isna().tolist() == [True, False]


def test_to_times_rejects_ambiguous_or_inconsistent_date_order():
    with pytest.raises(InputError, match="01/02/2024"):
        to_times(pd.Series(["01/02/2024 08:00"]))
    assert to_times(pd.Series(["01/02/2024 08:00", "13/02/2024 08:00"]))[0].month == 2
    with pytest.raises(InputError, match="in one format"):
        to_times(pd.Series(["13/02/2024 08:00", "02/14/2024 08:00"]))


@pytest.mark.parametrize(
    ("date_order", "template"),
    [("day-first", "%d-%m-%y"), ("month-first", "%m-%d-%y"), ("year-first", "%y-%m-%d")],
)
def test_import_requires_date_order_for_two_digit_years(date_order, template):
    frame = make_orders()
    formatted = frame.assign(request_time=frame["request_time"].dt.strftime(f"{template} %H:%M:%S"))
    with pytest.raises(InputError, match="--date-order"):
        import_orders(formatted)
    pd.testing.assert_frame_equal(import_orders(formatted, date_order=date_order).to_frame(), frame)


def test_import_infers_date_order_from_later_batch(tmp_path, monkeypatch):
    monkeypatch.setattr(table_module, "BATCH_ROWS", 100)
    frame = make_orders(600, days=14, start="2024-03-01")
    path = write_file(tmp_path, frame.to_csv(index=False, date_format="%d/%m/%Y %H:%M:%S"))
    pd.testing.assert_frame_equal(import_orders(path).to_frame(), frame)
