"""Time days that stress the engine, in the engine and in the reference loop, and a city of ten times the area.

python -m benchmarks.hard_days [NAME...]
"""

import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from benchmarks.markdown_table import print_header, print_row
from benchmarks.reference_loop import REFERENCE_LOOP_COMMAND
from benchmarks.timing import DISPATCH_EXECUTABLE, describe_machine, time_process
from benchmarks.workloads import CITY_DAY_DRIVER_COUNT, generate_orders, write_day

# About 2 km, as in Chicago's trip data.
CENTROID_SPACING_DEGREES = 0.02
# The wide city is a grid of synthetic cities.
TILE_COUNT = 10
TILES_PER_ROW = 5
TILE_LAT_DEGREES = 0.3
TILE_LNG_DEGREES = 0.35


class StressCase(NamedTuple):
    """A day to time. With `runs_reference_loop`, the reference loop is timed on it too."""

    generate_orders: Callable[[], pd.DataFrame]
    driver_count: int = CITY_DAY_DRIVER_COUNT
    round_s: int = 2
    radius_m: int = 2000
    runs_reference_loop: bool = True


def generate_hours(first_hour: int, last_hour: int) -> pd.DataFrame:
    """Return the orders of the city-day from `first_hour` to `last_hour`, inclusive."""
    orders = generate_orders()
    return orders[orders["request_time"].dt.hour.between(first_hour, last_hour)]


def generate_stadium_orders() -> pd.DataFrame:
    """Return two hours of orders that all have the same origin."""
    return generate_hours(21, 22).assign(origin_lat=30.66, origin_lng=104.07)


def generate_centroid_orders() -> pd.DataFrame:
    """Return six hours of orders whose coordinates are rounded to CENTROID_SPACING_DEGREES."""
    orders = generate_hours(8, 13)
    coordinates = orders.filter(regex="_lat|_lng")
    rounded_coordinates = (coordinates / CENTROID_SPACING_DEGREES).round() * CENTROID_SPACING_DEGREES
    return orders.assign(**rounded_coordinates)


def generate_wide_city_orders() -> pd.DataFrame:
    """Return the orders of TILE_COUNT adjacent city-days."""
    tiles = []
    for tile_index in range(TILE_COUNT):
        row_index, column_index = divmod(tile_index, TILES_PER_ROW)
        tile = generate_orders(seed=tile_index)
        tile[["origin_lat", "dest_lat"]] += TILE_LAT_DEGREES * row_index
        tile[["origin_lng", "dest_lng"]] += TILE_LNG_DEGREES * column_index
        tiles.append(tile)
    orders = pd.concat(tiles).sort_values("request_time")
    return orders.assign(order_id=range(len(orders)))


CASES = {
    "undersupply": StressCase(partial(generate_hours, 8, 13), driver_count=300),
    "oversupply": StressCase(partial(generate_hours, 8, 9), driver_count=20_000),
    "stadium": StressCase(generate_stadium_orders),
    "centroids": StressCase(generate_centroid_orders),
    "5-km-radius": StressCase(partial(generate_hours, 6, 9), radius_m=5000),
    "60-s-rounds": StressCase(generate_orders, round_s=60),
    "sparse": StressCase(partial(generate_orders, 1500), driver_count=60),
    "base": StressCase(generate_orders, runs_reference_loop=False),
    "ten-times-wider": StressCase(generate_wide_city_orders, driver_count=50_000, runs_reference_loop=False),
}


def print_case_row(name: str, case: StressCase) -> None:
    orders = case.generate_orders()
    rules = ("--set", f"rules.round_s={case.round_s}", "--set", f"rules.radius_m={case.radius_m}")
    reference_time = ""
    with tempfile.TemporaryDirectory() as directory:
        files = write_day(Path(directory), orders, case.driver_count)
        timing = time_process(DISPATCH_EXECUTABLE, *files.simulate_arguments, "--keep-outliers", *rules)
        if case.runs_reference_loop:
            reference_timing = time_process(*REFERENCE_LOOP_COMMAND, *files, case.round_s, case.radius_m)
            reference_time = f"{reference_timing.wall_s:.1f} s"
    print_row(
        name,
        f"{len(orders):,}",
        f"{case.driver_count:,}",
        f"{timing.wall_s:.1f} s",
        f"{timing.peak_mb:.0f} MB",
        reference_time,
    )


def main(*names: str) -> None:
    print(f"{describe_machine()}; whole processes")
    print_header("Day", "Orders", "Drivers", "Hexdispatch", "Memory", "Reference loop")
    for name in names or CASES:
        print_case_row(name, CASES[name])


if __name__ == "__main__":
    main(*sys.argv[1:])
