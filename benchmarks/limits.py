"""Run the simulation just below and just above each of its size limits, with 8 GB of address space.

python -m benchmarks.limits [NAME...]
"""

import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import h3
import numpy as np
import pandas as pd

from benchmarks.markdown_table import print_header, print_row
from benchmarks.timing import DISPATCH_EXECUTABLE, describe_machine, time_process
from hexcommon.units import HOUR_S, HOURS_PER_DAY
from simulator.config import MAX_DRIVERS
from simulator.day import MAX_ORDERS_PER_DAY
from simulator.engine.buffers import MAX_PAIRS
from simulator.engine.engine import MAX_DRIVER_HOURS
from simulator.geo.grid import MAX_CELLS

MEMORY_LIMIT_COMMAND = ("prlimit", f"--as={8 * 2**30}")
INPUT_ERROR_EXIT_CODE = 2
MIN_LAT = 40.0
MIN_LNG = -100.0
# The grid has the cell of each order and its six neighbours.
CELLS_PER_ISOLATED_ORDER = 7
ISOLATING_RESOLUTION = 7


class LimitInput(NamedTuple):
    orders: pd.DataFrame
    driver_count: int


def generate_uniform_orders(
    order_count: int, hours: float = HOURS_PER_DAY, degrees: float = 1
) -> pd.DataFrame:
    """Return short trips that start uniformly over `hours`, in a square whose side is `degrees`."""
    rng = np.random.default_rng(0)
    origins = rng.uniform(0, degrees, (2, order_count)) + np.array([[MIN_LAT], [MIN_LNG]])
    origin_lat, origin_lng = origins
    dest_lat, dest_lng = origins + rng.normal(0, 0.01, (2, order_count))
    time_of_day = np.sort(rng.uniform(0, hours * HOUR_S, order_count)).astype("timedelta64[s]")
    return pd.DataFrame(
        {
            "request_time": np.datetime64("2024-03-04") + time_of_day,
            "origin_lat": origin_lat,
            "origin_lng": origin_lng,
            "dest_lat": dest_lat,
            "dest_lng": dest_lng,
            "duration_s": 600,
            "fare": 10,
        }
    )


def build_orders_input(fraction: float) -> LimitInput:
    return LimitInput(generate_uniform_orders(int(fraction * MAX_ORDERS_PER_DAY)), 20_000)


def build_drivers_input(fraction: float) -> LimitInput:
    return LimitInput(generate_uniform_orders(2000, hours=1), int(fraction * MAX_DRIVERS))


def build_driver_hours_input(fraction: float) -> LimitInput:
    driver_count = int(fraction * MAX_DRIVER_HOURS / HOURS_PER_DAY)
    return LimitInput(generate_uniform_orders(20_000, degrees=0.05), driver_count)


def build_orders_and_driver_hours_input(fraction: float) -> LimitInput:
    return LimitInput(build_orders_input(fraction).orders, build_driver_hours_input(fraction).driver_count)


def build_pairs_input(fraction: float) -> LimitInput:
    """Return one round in which every driver is a candidate for every order."""
    driver_count = 5000
    orders = generate_uniform_orders(int(fraction * MAX_PAIRS / driver_count), hours=0, degrees=0.005)
    return LimitInput(orders.assign(dest_lat=MIN_LAT, dest_lng=MIN_LNG), driver_count)


def build_cells_input(fraction: float) -> LimitInput:
    """Return orders at the centres of coarse cells, so far apart that their grid cells share no neighbour."""
    order_count = int(fraction * MAX_CELLS / CELLS_PER_ISOLATED_ORDER)
    centre_cell = h3.latlng_to_cell(MIN_LAT, MIN_LNG, ISOLATING_RESOLUTION)
    # A disk of k rings has more than 3 * k**2 cells.
    ring_count = int((order_count / 3) ** 0.5) + 1
    coarse_cells = h3.grid_disk(centre_cell, ring_count)[:order_count]
    lat, lng = np.array([h3.cell_to_latlng(cell) for cell in coarse_cells]).T
    orders = generate_uniform_orders(order_count)
    return LimitInput(orders.assign(origin_lat=lat, origin_lng=lng, dest_lat=lat, dest_lng=lng), 1000)


# Each function builds an input whose size is the given fraction of the limit.
INPUT_BUILDERS: dict[str, Callable[[float], LimitInput]] = {
    "orders": build_orders_input,
    "drivers": build_drivers_input,
    "driver-hours": build_driver_hours_input,
    "both": build_orders_and_driver_hours_input,
    "pairs": build_pairs_input,
    "cells": build_cells_input,
}


def prepare_command(output_directory: Path, limit_name: str, fraction: float) -> list[str]:
    """Write the input at `fraction` of a limit to `output_directory`, and return the command that simulates it."""
    orders, driver_count = INPUT_BUILDERS[limit_name](fraction)
    orders_path = output_directory / f"{fraction}.parquet"
    orders.to_parquet(orders_path)
    command = [*MEMORY_LIMIT_COMMAND, str(DISPATCH_EXECUTABLE), "simulate", "--orders", str(orders_path)]
    command += ["--drivers", str(driver_count), "--keep-outliers", "--lat-lng", "as-named"]
    command += ["--out", str(output_directory / str(fraction))]
    return command


def measure_rejection(command: list[str]) -> str:
    """Return the time that `command` takes to reject its input, or its exit code if it does not reject it."""
    start_s = time.perf_counter()
    exit_code = subprocess.run(command, capture_output=True, check=False).returncode
    if exit_code != INPUT_ERROR_EXIT_CODE:
        return f"not rejected: exit code {exit_code}"
    return f"{time.perf_counter() - start_s:.0f} s"


def main(*limit_names: str) -> None:
    print(describe_machine())
    print_header("Limit", "At 99%, with `--out`", "Memory", "Rejected at 101% in")
    for limit_name in limit_names or INPUT_BUILDERS:
        with tempfile.TemporaryDirectory() as directory:
            timing = time_process(*prepare_command(Path(directory), limit_name, 0.99))
            rejection = measure_rejection(prepare_command(Path(directory), limit_name, 1.01))
        print_row(limit_name, f"{timing.wall_s:.0f} s", f"{timing.peak_gb:.1f} GB", rejection)


if __name__ == "__main__":
    main(*sys.argv[1:])
