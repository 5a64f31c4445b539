"""Time `dispatch import`, as a process, on a generated month in the NYC TLC layout.

    python benchmarks/importing.py [--rows N] [--kinds parquet csv zones]

The rows are not sorted by time, and one in fifty has a missing GPS fix. The CSV needs 2 GB of temporary space.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from hexcommon.units import DAY_S, KILOMETRE_M
from simulator.geo.sphere import compute_distance_m
from simulator.readers import open_orders

INPUT_TYPES = ("parquet", "csv", "zones")
BATCH_ROW_COUNT = 250_000
MONTH_START = np.datetime64("2015-03-01")
MONTH_S = 31 * DAY_S
MISSING_FIX_PROBABILITY = 0.02
# The zones are the squares of a grid. The id of a zone is ZONE_ID_STRIDE times its row, plus its column.
ZONE_DEGREES = 0.01
ZONES_PER_SIDE = 50
ZONE_ID_STRIDE = 100
GRID_MIN_LAT = 40.5
GRID_MIN_LNG = -74.2
MAX_RSS_UNIT_BYTES = 1 if sys.platform == "darwin" else 1024


def compute_zone_ids(lat: np.ndarray, lng: np.ndarray) -> np.ndarray:
    row_indices = (lat - GRID_MIN_LAT) // ZONE_DEGREES
    column_indices = (lng - GRID_MIN_LNG) // ZONE_DEGREES
    return (ZONE_ID_STRIDE * row_indices + column_indices).astype(int)


def generate_batch(rng: np.random.Generator, row_count: int, uses_zones: bool) -> pa.Table:
    """Return `row_count` trips, located by zone ids if `uses_zones` and otherwise by coordinates."""
    pickup_lat, dropoff_lat = rng.normal(40.75, 0.025, (2, row_count)).round(6)
    pickup_lng, dropoff_lng = rng.normal(-73.97, 0.02, (2, row_count)).round(6)
    distance_km = compute_distance_m(pickup_lat, pickup_lng, dropoff_lat, dropoff_lng) / KILOMETRE_M
    pickup_time = MONTH_START + rng.integers(0, MONTH_S, row_count).astype("m8[s]")
    is_fix_missing = rng.random(row_count) < MISSING_FIX_PROBABILITY
    vendor_ids = rng.integers(1, 3, row_count)
    duration_s = 120 + distance_km * rng.uniform(120, 300, row_count)
    fare = (2.5 + 2.1 * distance_km).round(1)
    surcharge = np.full(row_count, 0.5)
    if uses_zones:
        location_columns = {
            "PULocationID": compute_zone_ids(pickup_lat, pickup_lng),
            "DOLocationID": compute_zone_ids(dropoff_lat, dropoff_lng),
        }
    else:
        location_columns = {
            "pickup_longitude": pickup_lng,
            "pickup_latitude": np.where(is_fix_missing, 0, pickup_lat),
            "dropoff_longitude": dropoff_lng,
            "dropoff_latitude": dropoff_lat,
        }
    return pa.table(
        {
            "VendorID": vendor_ids,
            "tpep_pickup_datetime": pickup_time,
            "tpep_dropoff_datetime": pickup_time + duration_s.astype("m8[s]"),
            "passenger_count": rng.integers(1, 6, row_count),
            "trip_distance": (0.8 * distance_km).round(2),
            **location_columns,
            "fare_amount": fare,
            "extra": surcharge,
            "mta_tax": surcharge,
            "tolls_amount": surcharge,
            "tip_amount": (0.15 * fare).round(2),
            "total_amount": (1.15 * fare + 1.5).round(2),
        }
    )


def write_trips(output_path: Path, row_count: int, uses_zones: bool) -> None:
    """Write `row_count` trips in batches, as CSV or Parquet according to the suffix of `output_path`."""
    rng = np.random.default_rng(0)
    batches = (
        generate_batch(rng, min(BATCH_ROW_COUNT, row_count - first_row), uses_zones)
        for first_row in range(0, row_count, BATCH_ROW_COUNT)
    )
    first_batch = next(batches)
    writer_class = pyarrow.csv.CSVWriter if output_path.suffix == ".csv" else pyarrow.parquet.ParquetWriter
    with writer_class(output_path, first_batch.schema) as writer:
        writer.write(first_batch)
        for batch in batches:
            writer.write(batch)


def write_zone_centres(output_path: Path) -> None:
    row_indices, column_indices = np.mgrid[:ZONES_PER_SIDE, :ZONES_PER_SIDE].reshape(2, -1)
    columns = {
        "zone_id": ZONE_ID_STRIDE * row_indices + column_indices,
        "lat": GRID_MIN_LAT + (row_indices + 0.5) * ZONE_DEGREES,
        "lng": GRID_MIN_LNG + (column_indices + 0.5) * ZONE_DEGREES,
    }
    pyarrow.csv.write_csv(pa.table(columns), output_path)


def write_input(output_directory: Path, input_type: str, row_count: int) -> list[str]:
    """Write the files of `input_type`, and return the arguments with which `dispatch import` reads them."""
    trips_path = output_directory / ("trips.csv" if input_type == "csv" else "trips.parquet")
    uses_zones = input_type == "zones"
    write_trips(trips_path, row_count, uses_zones)
    if not uses_zones:
        return [str(trips_path)]
    zones_path = output_directory / "zones.csv"
    write_zone_centres(zones_path)
    return [str(trips_path), "--zones", str(zones_path)]


def measure_import(input_arguments: list[str], output_path: Path) -> str:
    """Import a file to `output_path`, and return a description of the time and memory that it took."""
    command = [sys.executable, "-c", "from dispatch.cli import main; main()", "import", *input_arguments]
    command += ["--out", str(output_path), "--json"]
    start_s = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        assert process.stdout
        stdout = process.stdout.read()
        _, _, usage = os.wait4(process.pid, 0)
    wall_s = time.perf_counter() - start_s
    summary = json.loads(stdout)
    return (
        f"{summary['kept']:,} of {summary['rows']:,} rows kept in {wall_s:.1f} s "
        f"({usage.ru_utime + usage.ru_stime:.1f} CPU s), peak {usage.ru_maxrss * MAX_RSS_UNIT_BYTES / 1e6:,.0f} MB"
    )


def measure_day_loading(orders_path: Path) -> str:
    """Load the middle day of `orders_path`, and return a description of the time that it took."""
    start_s = time.perf_counter()
    orders = open_orders(orders_path)
    day = orders.day(orders.dates[len(orders.dates) // 2])
    return f"one day of {len(day):,} orders in {time.perf_counter() - start_s:.2f} s"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", dest="row_count", type=int, default=15_000_000)
    parser.add_argument("--kinds", dest="input_types", nargs="+", choices=INPUT_TYPES, default=INPUT_TYPES)
    arguments = parser.parse_args()
    for input_type in arguments.input_types:
        with tempfile.TemporaryDirectory() as directory:
            orders_path = Path(directory, "orders.parquet")
            input_arguments = write_input(Path(directory), input_type, arguments.row_count)
            import_result = measure_import(input_arguments, orders_path)
            print(f"{input_type:8} {import_result}; then {measure_day_loading(orders_path)}", flush=True)


if __name__ == "__main__":
    main()
