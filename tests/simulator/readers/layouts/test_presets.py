"""Built-in and user-defined presets, on synthetic rows in the published layouts."""

import json

import numpy as np
import pandas as pd
import pytest

from hexcommon.errors import InputError
from simulator.readers import gcj02_to_wgs84, read_idle_transitions, read_kdd_grid
from tests.simulator.readers.factories import (
    COORDINATE_COLUMNS,
    import_orders,
    make_orders,
    to_tlc_layout,
    write_file,
)

KDD_ORDERS = "".join(
    f"{name},1477958400,1477959300,104.06,30.65,104.10,30.67,{reward}\n"
    for name, reward in [("0a", 3.5), ("0b", 4.5), ("0a", 3.5)]
)


def get_first_order(order_set):
    """Return the time, coordinates, duration and fare of the first order in `order_set`."""
    row = order_set.to_frame().iloc[0]
    return str(row["request_time"]), row[COORDINATE_COLUMNS].tolist(), row["duration_s"], row["fare"]


def test_kdd_preset_reads_download_directory(tmp_path):
    write_file(tmp_path, KDD_ORDERS, "total_ride_request/order_20161101.csv")
    curves = "".join(
        f"{name}{f',{probability}' * 10}\n" for name, probability in [("0b", 0.2), ("0a", 0.1), ("0a", 0.1)]
    )
    write_file(tmp_path, curves, "total_order_cancellation_probability/order_20161101_cancel_prob")
    corners = "104.05,30.65,104.06,30.64,104.07,30.65,104.07,30.66,104.06,30.67,104.05,30.66"
    grid = write_file(
        tmp_path, f"1e5,{corners}\nbad,-1,-1,1,-1,1,1,-1,1\nb2,{corners}\n", "hexagon_grid_table.csv"
    )
    idle = write_file(tmp_path, "7,1e5,b2,0.25\n7,1e5,1e5,0.75\n", "idle_transition_probability")

    order_set = import_orders(tmp_path)
    assert order_set.summary.format == "kdd"
    assert order_set.summary.dropped == {"repeated row": 1}
    coordinates = [*gcj02_to_wgs84(30.65, 104.06), *gcj02_to_wgs84(30.67, 104.10)]
    assert get_first_order(order_set) == ("2016-11-01 08:00:00", pytest.approx(coordinates), 900, 3.5)
    assert order_set.to_frame()["cancel_2000"].tolist() == [0.1, 0.2]
    grid_cells = read_kdd_grid(grid)
    assert grid_cells["grid_id"].tolist() == ["1e5", "b2"]
    assert grid_cells.loc[0, ["lat", "lng"]].tolist() == pytest.approx(gcj02_to_wgs84(30.655, 104.06))
    assert read_idle_transitions(idle).iloc[0].tolist() == [7, "1e5", "b2", 0.25]


def test_kdd_preset_imputes_fares_without_reward_column(tmp_path):
    order_set = import_orders(write_file(tmp_path, KDD_ORDERS.replace(",3.5", "").replace(",4.5", "")))
    assert order_set.summary.format == "kdd"
    assert "fare is modelled" in order_set.summary.notes[-1]


def test_haikou_preset_reads_prefixed_column_names(tmp_path):
    names = "order_id start_dest_distance arrive_time departure_time pre_total_fee normal_time"
    names += " dest_lng dest_lat starting_lng starting_lat"
    header = "\t".join(f"dwv_order_make_haikou_1.{name}" for name in names.split())
    row = "17\t4100\t2017-05-19 01:09:12\t2017-05-19 01:05:19\t13\t11\t110.36\t20.01\t110.33\t20.03"
    order_set = import_orders(write_file(tmp_path, f"{header}\n{row}\n", "haikou.txt"), datum="wgs84")
    assert order_set.summary.format == "haikou"
    assert get_first_order(order_set) == ("2017-05-19 01:05:19", [20.03, 110.33, 20.01, 110.36], 660, 13)


def test_porto_preset_derives_trips_from_tracks(tmp_path):
    track = json.dumps(
        np.linspace([-8.61, 41.14], [-8.63, 41.15], 21).round(6).tolist(), separators=(",", ":")
    )
    tracks = [track, track, "[]", "[[-8.61,41.14]]"]
    rows = [
        f'"137263685862000058{index}","20000589","1372636858","{line}"\n' for index, line in enumerate(tracks)
    ]
    path = write_file(tmp_path, '"TRIP_ID","TAXI_ID","TIMESTAMP","POLYLINE"\n' + "".join(rows))
    order_set = import_orders(path)
    assert get_first_order(order_set)[:3] == ("2013-07-01 01:00:58", [41.14, -8.61, 41.15, -8.63], 300)
    assert order_set.summary.dropped == {"empty or unreadable track": 1, "duration not positive": 1}
    assert order_set.to_frame()["order_id"].tolist() == [1372636858620000580, 1372636858620000581]


@pytest.mark.parametrize(
    ("extra_column", "name"), [("taxi_id", "chicago-taxi"), ("tip", "chicago-ride-hail")]
)
def test_chicago_presets_are_distinguished_by_taxi_id(extra_column, name, tmp_path):
    coordinates = [
        f"{end}_centroid_{axis}" for end in ("pickup", "dropoff") for axis in ("latitude", "longitude")
    ]
    header = ",".join(["trip_id", extra_column, "trip_start_timestamp", "trip_seconds", "fare", *coordinates])
    row = 'a,1,03/04/2024 01:15:00 PM,"1,080",$17.50,"41,9","-87,65","41,88","-87,63"'
    order_set = import_orders(write_file(tmp_path, f"{header}\n{row}\n"), decimal="point")
    time, *values = get_first_order(order_set)
    assert "2024-03-04 13:07:30" <= time < "2024-03-04 13:22:30"
    assert order_set.summary.format == name
    assert values == [[41.9, -87.65, 41.88, -87.63], 1080, 17.5]


def test_preset_timezone_is_ignored_in_another_city():
    assert import_orders(to_tlc_layout(make_orders())).timezone == "America/New_York"
    assert import_orders(to_tlc_layout(make_orders(centre=(4.6, -74.1)))).timezone is None


def test_user_preset_maps_columns_and_rejects_unknown_key(tmp_path):
    frame = make_orders()
    source_frame = frame.assign(day=frame["request_time"].dt.date, hour=frame["request_time"].dt.time)
    source_frame = source_frame.assign(mins=source_frame.pop("duration_s") / 60).drop(columns="request_time")
    text = (
        'timezone = "America/Toronto"\n[columns]\nrequest_time = "day+hour"\nduration_min = ["m", "mins"]\n'
    )
    order_set = import_orders(source_frame, format=str(write_file(tmp_path, text, "acme.toml")))
    assert order_set.summary.format == "acme"
    assert order_set.timezone == "America/Toronto"
    pd.testing.assert_frame_equal(order_set.to_frame(), frame)
    path = write_file(tmp_path, text.replace("timezone", "time_zone"), "acme.toml")
    with pytest.raises(InputError, match="Did you mean 'timezone'"):
        import_orders(source_frame, format=str(path))
