"""Published files. Each expected row is read from the same file with an independent reader."""

import csv
import gzip

import pandas as pd
import pyogrio
import pytest
import shapely
from pyproj import Transformer

from hexcommon.units import HOUR_S
from simulator.geo.sphere import compute_distance_m
from tests.simulator.readers.factories import COORDINATE_COLUMNS, import_orders

EVENING_COLUMNS = {
    "request_time": "called_at",
    "origin_zone": "from_zone",
    "dest_zone": "to_zone",
    "distance_m": "road_metres",
    "fare": "price",
}


def read_raw_row(path, row_index=5):
    if path.suffix == ".parquet":
        return pd.read_parquet(path).iloc[row_index].tolist()
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt", newline="") as lines:
        return [row for row in csv.reader(lines) if row][row_index]


def select_matching_orders(order_set, time, **values):
    day = order_set.day(pd.Timestamp(time).date())
    return day[(day[["request_time", *values]] == [pd.Timestamp(time), *values.values()]).all(axis=1)]


def compute_seconds_between(start, end):
    return (pd.Timestamp(end) - pd.Timestamp(start)).total_seconds()


@pytest.mark.parametrize(
    ("file", "name", "days", "field_indices"),  # The fields are start, end, the four coordinates and fare.
    [
        ("nyc-2015-12-01.parquet", "nyc-yellow", 1, (1, 2, 4, 3, 6, 5, 8)),
        ("nyc-green-2013-09.csv.gz", "nyc-green", 30, (1, 2, 6, 5, 8, 7, 11)),
        ("tlc/green_tripdata_2013-09.csv", "nyc-green", 1, (1, 2, 6, 5, 8, 7, 11)),
        ("tlc/green_tripdata_2016-01.csv", "nyc-green", 1, (1, 2, 6, 5, 8, 7, 11)),
        ("tlc/yellow_tripdata_2009-01.csv", "nyc-yellow", 14, (1, 2, 6, 5, 10, 9, 12)),
        ("tlc/yellow_tripdata_2014-01.csv", "nyc-yellow", 1, (1, 2, 6, 5, 10, 9, 12)),
        ("tlc/yellow_tripdata_2015-01.csv", "nyc-yellow", 5, (1, 2, 6, 5, 10, 9, 12)),
    ],
)
def test_import_reads_tlc_file_with_coordinates(real_data, file, name, days, field_indices):
    order_set = import_orders(real_data / file)
    row = read_raw_row(real_data / file)
    start, end, *numbers = (row[index] for index in field_indices)
    values = dict(zip([*COORDINATE_COLUMNS, "fare"], map(float, numbers), strict=True))
    matches = select_matching_orders(
        order_set, start, duration_s=compute_seconds_between(start, end), **values
    )
    assert len(matches) == 1
    summary = order_set.summary
    assert summary.format == name
    assert len(order_set.dates) == days
    assert order_set.timezone == "America/New_York"
    assert summary.rows == summary.kept + sum(summary.dropped.values())
    assert summary.kept > 0.95 * summary.rows


@pytest.mark.parametrize(
    ("file", "days", "field_indices"),  # The fields are start, end, the two zones and fare.
    [
        ("tlc/green_tripdata_2023-01.parquet", 31, (1, 2, 5, 6, 9)),
        ("tlc/yellow_tripdata_2016-07.csv", 1, (1, 2, 7, 8, 10)),
        ("tlc/fhv_style_2021-06_head.csv", 1, (1, 2, 3, 4, None)),
        ("nyc-2019-06-evenings.parquet", 20, (0, None, 1, 2, 4)),
    ],
)
def test_import_reads_tlc_file_with_zones(real_data, file, days, field_indices):
    zones = real_data / "tlc/taxi_zones.zip"
    row = read_raw_row(real_data / file)
    order_set = import_orders(
        real_data / file, zones=str(zones), columns=EVENING_COLUMNS if "evenings" in file else {}
    )
    start, end, origin, dest, fare = (None if index is None else row[index] for index in field_indices)
    values = {}
    if end:
        values["duration_s"] = compute_seconds_between(start, end)
    if fare:
        values["fare"] = float(fare)
    trips = select_matching_orders(order_set, start, **values)
    shapes = shapely.from_wkb(pyogrio.raw.read(f"/vsizip/{zones}/taxi_zones/taxi_zones.shp")[2])
    to_feet = Transformer.from_crs(4326, 2263).transform
    origin_matches = shapely.contains_xy(
        shapes[int(origin) - 1], *to_feet(trips["origin_lat"], trips["origin_lng"])
    )
    destination_matches = shapely.contains_xy(
        shapes[int(dest) - 1], *to_feet(trips["dest_lat"], trips["dest_lng"])
    )
    assert (origin_matches & destination_matches).any()
    assert len(order_set.dates) == days
    assert order_set.summary.kept > 0.95 * order_set.summary.rows


def test_import_finds_zones_that_tlc_shapefile_mislabels(real_data):
    trips = pd.DataFrame(
        {"request_time": "2024-01-05 08:01", "origin_zone": [56, 57, 103, 104, 105], "dest_zone": 4}
    )
    assert import_orders(trips, zones=str(real_data / "tlc/taxi_zones.zip")).summary.kept == 5


def test_import_reads_chicago_taxi_file(real_data):
    order_set = import_orders(real_data / "chicago_taxi_trips.csv")
    row = read_raw_row(real_data / "chicago_taxi_trips.csv", 1)
    order = order_set.to_frame().set_index("order_id").loc[row[0]]
    assert -450 <= compute_seconds_between(row[2], order["request_time"]) < 450
    field_indices = {
        "origin_lat": 17,
        "origin_lng": 18,
        "dest_lat": 20,
        "dest_lng": 21,
        "duration_s": 4,
        "fare": 10,
    }
    expected = [float(row[index].strip("$")) for index in field_indices.values()]
    assert order[list(field_indices)].tolist() == expected
    assert order_set.summary.format == "chicago-taxi"
    assert order_set.summary.rows == 31
    assert order_set.summary.kept == 26


def test_import_reads_kdd_layout_with_cancellation_curves(real_data):
    order_set = import_orders(real_data / "kdd-layout")
    order_id, start_s, stop_s, lng, lat, _, _, reward = read_raw_row(real_data / "kdd-layout/order_20161101")
    curve = read_raw_row(real_data / "kdd-layout/order_20161101_cancel_prob")
    order = order_set.to_frame().set_index("order_id").loc[order_id]
    assert order_set.summary.kept == 399
    assert order_set.summary.dropped == {"repeated row": 60, "zero coordinate": 1}
    assert order["request_time"] == pd.Timestamp(int(start_s) + 8 * HOUR_S, unit="s")
    assert order[["duration_s", "fare"]].tolist() == [int(stop_s) - int(start_s), float(reward)]
    datum_shift_m = compute_distance_m(order["origin_lat"], order["origin_lng"], float(lat), float(lng))
    assert datum_shift_m == pytest.approx(360, abs=40)
    assert order["cancel_200":].tolist() == list(map(float, curve[1:]))


def test_import_drops_nothing_from_already_cleaned_orders(real_data):
    assert import_orders(import_orders(real_data / "nyc-2015-12-01.parquet").to_frame()).summary.dropped == {}
