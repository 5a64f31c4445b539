"""Reading and validation of fleet tables."""

import pandas as pd
import pytest

from hexcommon.errors import InputError
from simulator.readers import read_fleet
from tests.simulator.readers.factories import write_file

HEADER = "driver_id,lat,lng,start,end\n"


def test_read_fleet_parses_daily_shifts(tmp_path):
    text = "Roster\nAs of;2024-03-01;8:00\n\nDriver ID;Latitude;Lon;Start;End\n"
    text += "07;40,7;-73,9;8:00;24:00\n07;40,7;-73,9;2 am;4:30\n8;1;2;;\n"
    fleet = read_fleet(write_file(tmp_path, text))
    assert fleet.iloc[0].tolist() == ["07", 40.7, -73.9, pd.Timedelta("8h"), pd.Timedelta("24h")]
    assert fleet.loc[1, "start"] == pd.Timedelta("2h")
    assert fleet.loc[2, ["start", "end"]].isna().all()
    pd.testing.assert_frame_equal(read_fleet(fleet), fleet)
    pd.testing.assert_frame_equal(read_fleet(write_file(tmp_path, fleet.to_csv())), fleet)


def test_read_fleet_parses_dated_shifts(tmp_path):
    fleet = read_fleet(
        write_file(tmp_path, HEADER + "1,40.7,-73.9,12/03/2024 22:00,13/03/2024 06:00\n2,1,2,,\n")
    )
    assert fleet.loc[0, ["start", "end"]].tolist() == [
        pd.Timestamp("2024-03-12 22:00"),
        pd.Timestamp("2024-03-13 06:00"),
    ]
    assert fleet["driver_id"].tolist() == [1, 2]
    pd.testing.assert_frame_equal(read_fleet(fleet), fleet)


def test_read_fleet_returns_nat_without_shift_columns():
    fleet = read_fleet(pd.DataFrame({"driver_id": [1], "lat": [0], "lng": [0]}))
    assert fleet["start"].dtype == fleet["end"].dtype == "m8[us]"
    assert fleet[["start", "end"]].isna().all(axis=None)


def test_read_fleet_requires_timezone_for_utc_shifts(tmp_path):
    path = write_file(tmp_path, HEADER + "1,40.7,-73.9,2024-01-05T13:00Z,2024-01-05T20:00Z\n")
    assert read_fleet(path, "America/New_York").loc[0, "start"].hour == 8
    with pytest.raises(InputError, match="UTC"):
        read_fleet(path)


@pytest.mark.parametrize(
    ("row", "expected_message"),
    [
        ("2,north,-73.9,8:00,9:00", "lat 'north'"),
        ("2,104.1,30.6,8:00,9:00", "swapped"),
        (",40.7,-73.9,8:00,9:00", "driver_id"),
        ("2,40.7,-73.9,25:00,9:00", "start '25:00'"),
        ("2,40.7,-73.9,8:00,2024-03-04 09:00", "times of day"),
        ("1,40.8,-73.9,8:00,9:00", "two rows"),
        ("2,40,7,-73,9,8:00,9:00", "more fields"),
    ],
)
def test_read_fleet_reports_line_of_invalid_row(row, expected_message, tmp_path):
    with pytest.raises(InputError, match=f"line 4.*{expected_message}"):
        read_fleet(write_file(tmp_path, f"{HEADER}1,40.7,-73.9,8:00,9:00\n\n{row}\n"))


@pytest.mark.parametrize("names", ["start,stop", "login,logout", "Clock In,Clock Out", "from,to"])
def test_read_fleet_accepts_shift_column_aliases(names, tmp_path):
    fleet = read_fleet(write_file(tmp_path, f"vehicle_id,lat,lon,{names}\nv1,52,4,06:00,08:00\n"))
    assert fleet.iloc[0].tolist() == ["v1", 52, 4, pd.Timedelta("6h"), pd.Timedelta("8h")]


@pytest.mark.parametrize(
    ("names", "values"),
    [
        ("von,bis", "6:00,8:00"),
        ("shift", "06:00-08:00"),
        ("start_hour", "6"),
        ("day,start", "2024-03-04,6:00"),
    ],
)
def test_read_fleet_rejects_unrecognized_time_column(names, values, tmp_path):
    with pytest.raises(InputError, match=f"times in column '{names.split(',')[0]}'"):
        read_fleet(write_file(tmp_path, f"driver_id,lat,lng,{names}\n1,52,4,{values}\n"))
