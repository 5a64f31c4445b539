"""Test data and helpers for the readers' tests."""

from pathlib import Path

import numpy as np
import pandas as pd

from hexcommon.units import DAY_S, KILOMETRE_M
from simulator.geo.sphere import compute_distance_m
from simulator.readers import ImportOptions, open_orders

CASES_DIRECTORY = Path(__file__).parent / "cases"
COORDINATE_COLUMNS = ["origin_lat", "origin_lng", "dest_lat", "dest_lng"]
TLC_COLUMN_NAMES = {
    "request_time": "tpep_pickup_datetime",
    "origin_lat": "pickup_latitude",
    "origin_lng": "pickup_longitude",
    "dest_lat": "dropoff_latitude",
    "dest_lng": "dropoff_longitude",
    "fare": "fare_amount",
}


def make_orders(order_count=200, days=1, centre=(40.75, -73.98), start="2024-03-14"):
    """Return `order_count` valid orders around `centre`, in the native layout and in time order."""
    rng = np.random.default_rng(order_count)
    coordinates = rng.normal([*centre, *centre], 0.015, (order_count, 4)).round(5)
    length_km = compute_distance_m(*coordinates.T) / KILOMETRE_M
    offsets = np.sort(rng.integers(0, days * DAY_S, order_count)).astype("m8[s]")
    frame = pd.DataFrame(
        {"order_id": np.arange(1, order_count + 1), "request_time": np.datetime64(start, "us") + offsets}
    )
    frame[COORDINATE_COLUMNS] = coordinates
    return frame.assign(duration_s=(180 + 240 * length_km).round(), fare=(3 + 2 * length_km).round(2))


def to_tlc_layout(frame):
    """Convert the orders in `frame` to the layout of NYC yellow cab files."""
    dropoff_time = frame["request_time"] + pd.to_timedelta(frame["duration_s"], "s")
    renamed = frame.drop(columns=["order_id", "duration_s"]).rename(columns=TLC_COLUMN_NAMES)
    return renamed.assign(tpep_dropoff_datetime=dropoff_time)


def to_custom_layout(frame, times):
    """Replace the `request_time` column of `frame` by `times`, in a column named `at`."""
    return frame.drop(columns="request_time").assign(at=times)


def import_orders(source, **options):
    return open_orders(source, ImportOptions(**options))


def write_file(directory, content, name="orders.csv"):
    """Write the text or bytes `content` to `directory / name`, and return that path."""
    path = directory / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path
