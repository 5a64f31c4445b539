"""Suggested column mappings for tables with unknown column names."""

import shlex

import pandas as pd
import pytest

from hexcommon.errors import InputError
from tests.simulator.readers.factories import CASES_DIRECTORY, COORDINATE_COLUMNS, import_orders, make_orders


def get_suggested_mapping(source):
    """Return the column mapping in the error that importing `source` raises."""
    with pytest.raises(InputError, match="Try:") as error_info:
        import_orders(source)
    return parse_suggested_mapping(error_info.value)


def parse_suggested_mapping(error):
    _, _, flags = str(error).partition("Try:")
    return dict(argument.split("=") for argument in shlex.split(flags) if argument != "--column")


def test_suggested_mapping_imports_unknown_layout():
    names = ["Ride ID", "pickup_time", "Start Lat", "Start Lon", "End Lat", "End Lon", "Seconds", "Cost"]
    source_frame = make_orders().set_axis(names, axis=1)
    with pytest.raises(InputError, match=", ".join(names)) as error_info:
        import_orders(source_frame)
    order_set = import_orders(source_frame, columns=parse_suggested_mapping(error_info.value))
    pd.testing.assert_frame_equal(order_set.to_frame().drop(columns="pickup_time"), make_orders())


def test_suggested_mapping_uses_whole_words_and_values():
    mapping = get_suggested_mapping(CASES_DIRECTORY / "rain-as-distance.csv")
    assert mapping["distance_km"] == "Distance (KM)"
    assert "distance_m" not in mapping
    assert mapping["duration_s"] == "Time from Pickup to Arrival"
    path = CASES_DIRECTORY / "hour-rounded.csv"
    actual = import_orders(path, columns=get_suggested_mapping(path)).to_frame()
    assert actual["request_time"].dt.minute.max() > 45
    assert 424 in actual["duration_s"].tolist()
    names = ["Trip No", "Booked", "StartLat", "StartLon", "EndLat", "EndLon", "Duration", "Price A"]
    source_frame = make_orders().set_axis(names, axis=1).assign(Duration=lambda rows: rows["Duration"] / 60)
    mapping = get_suggested_mapping(
        source_frame.assign(**{"Price B": 3.0, "Fare type": "flat", "Wait minutes": 2, "Platform": 1})
    )
    assert list(mapping) == ["order_id", "request_time", *COORDINATE_COLUMNS, "duration_min"]


def test_import_rejects_unmapped_fare_column_in_native_layout():
    frame = make_orders(3).rename(columns={"fare": "Price"})
    with pytest.raises(InputError, match="--column fare=Price"):
        import_orders(frame)
    assert "fare is modelled" in import_orders(frame, columns={"fare": ""}).summary.notes[0]
