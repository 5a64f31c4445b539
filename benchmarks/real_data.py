"""The datasets that the benchmarks share. Paths are relative to the data directory, which the docs call DATA."""

from pathlib import Path
from typing import Any

import dispatch
from dispatch.scenario.inputs import ScenarioInputs
from simulator.readers import ImportOptions, OrderSet

type Settings = dict[str, Any]

NYC_DAY_FILE = "nyc-2015-12-01.parquet"
MANHATTAN_ROADS = "roads-manhattan"
TAXI_ZONES_FILE = "tlc/taxi_zones.zip"
SF_TRIPS_FILE = "fleets/sf-2008-05-trips.parquet"
AUSTIN_TRIPS_FILE = "fleets/austin-2017-03-15-trips.parquet"

# San Francisco's days are split, so that no result is reported on a day that was used for tuning.
TUNING_DAYS = "2008-05-18..2008-05-24"
REPORTED_DAYS = "2008-05-27..2008-05-30"
SF_CENTRE = (37.786, -122.414)

_COORDINATE_COLUMNS = {
    "origin_lat": "pickup_lat",
    "origin_lng": "pickup_lon",
    "dest_lat": "dropoff_lat",
    "dest_lng": "dropoff_lon",
}
_SF_COLUMNS = _COORDINATE_COLUMNS | {"request_time": "pickup_time", "driver_id": "vehicle"}
_AUSTIN_COLUMNS = _COORDINATE_COLUMNS | {
    "request_time": "dispatch_time",
    "match_time": "accept_time",
    "arrival_time": "arrive_time",
}
_EVENING_COLUMNS = {
    "request_time": "called_at",
    "origin_zone": "from_zone",
    "dest_zone": "to_zone",
    "distance_m": "road_metres",
    "fare": "price",
}


def build_dataset_settings(data_directory: Path) -> dict[str, Settings]:
    """Return the scenario settings of each dataset of docs/results.md, by its name."""
    return {
        "synthetic": {"city.orders_per_day": 100_000, "city.days": 9, "days": "weekdays", "seeds": 3},
        "day": {"orders": str(data_directory / NYC_DAY_FILE), "split_day": 8},
        "evenings": {
            "orders": str(data_directory / "nyc-2019-06-evenings.parquet"),
            "reading": {"columns": _EVENING_COLUMNS, "zones": str(data_directory / TAXI_ZONES_FILE)},
        },
        "sparse": {"orders": str(data_directory / "nyc-green-2013-09.csv.gz")},
        "sf": {
            "orders": str(data_directory / SF_TRIPS_FILE),
            "reading": {"columns": _SF_COLUMNS},
            "days": "2008-05-18..2008-05-30",
            "source_days": 8,
        },
    }


def select_datasets(data_directory: Path, names: tuple[str, ...]) -> dict[str, Settings]:
    """Return the settings of the datasets in `names`, or of all datasets if `names` is empty."""
    datasets = build_dataset_settings(data_directory)
    return {name: settings for name, settings in datasets.items() if not names or name in names}


def open_dataset(data_directory: Path, name: str) -> OrderSet:
    """Open the orders of the real dataset `name`, which is a key of `build_dataset_settings`."""
    order_set = ScenarioInputs(settings=build_dataset_settings(data_directory)[name]).order_set
    assert order_set is not None, f"The dataset {name!r} has no order file."
    return order_set


def open_san_francisco(data_directory: Path) -> OrderSet:
    return dispatch.open_orders(data_directory / SF_TRIPS_FILE, ImportOptions(columns=_SF_COLUMNS))


def open_austin(data_directory: Path) -> OrderSet:
    return dispatch.open_orders(data_directory / AUSTIN_TRIPS_FILE, ImportOptions(columns=_AUSTIN_COLUMNS))
