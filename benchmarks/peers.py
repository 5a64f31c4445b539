"""Measure the orders per CPU second of Hexdispatch and of two simulators from PyPI.

    python -m benchmarks.peers GYM_PYTHON RIDEPY_PYTHON

Each peer has its own environment: `ride-gym` with SciPy and pandas, and `ridepy` under Python 3.9. Hexdispatch
simulates the whole city-day, and is timed as a process. The peers simulate five minutes of its peak, where a step
has the most orders, and their start-up is not timed.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.timing import DISPATCH_EXECUTABLE, describe_machine, time_process
from benchmarks.workloads import CITY_DAY_DRIVER_COUNT, generate_orders, write_day
from hexcommon.units import HOUR_S

PEER_SCRIPT = Path(__file__).with_name("peer_runs.py")
WINDOW_START_S = 14 * HOUR_S
WINDOW_LAST_S = 299
CENTRE_LAT = 30.6574
CENTRE_LNG = 104.0657
LAT_DEGREE_M = 111_195
LNG_SCALE = np.cos(np.radians(30.66))


def project_to_plane(lat: pd.Series, lng: pd.Series, prefix: str) -> dict[str, pd.Series]:
    """Return the columns `prefix`_x and `prefix`_y, in metres east and north of the city's centre."""
    return {
        f"{prefix}_x": (lng - CENTRE_LNG) * LAT_DEGREE_M * LNG_SCALE,
        f"{prefix}_y": (lat - CENTRE_LAT) * LAT_DEGREE_M,
    }


def select_peak_window(orders: pd.DataFrame) -> pd.DataFrame:
    """Return the peak of `orders` in the format of peer_runs.py, with times from the start of the window."""
    time_of_day = orders["request_time"] - orders["request_time"].dt.normalize()
    request_s = time_of_day.dt.total_seconds() - WINDOW_START_S
    projected_orders = pd.DataFrame(
        {
            "request_time": request_s,
            **project_to_plane(orders["origin_lat"], orders["origin_lng"], "origin"),
            **project_to_plane(orders["dest_lat"], orders["dest_lng"], "dest"),
        }
    )
    return projected_orders[request_s.between(0, WINDOW_LAST_S)]


def main(gym_python: str, ridepy_python: str) -> None:
    interpreters = {"ride-gym:2": gym_python, "ride-gym:60": gym_python, "ridepy": ridepy_python}
    orders = generate_orders()
    window = select_peak_window(orders)
    with tempfile.TemporaryDirectory() as directory:
        files = write_day(Path(directory), orders, CITY_DAY_DRIVER_COUNT)
        window_path = Path(directory, "window.csv")
        window.to_csv(window_path, index=False)
        fleet = pd.read_parquet(files.fleet)
        fleet_path = Path(directory, "fleet.csv")
        pd.DataFrame(project_to_plane(fleet["lat"], fleet["lng"], "start")).to_csv(fleet_path, index=False)

        timing = time_process(DISPATCH_EXECUTABLE, *files.simulate_arguments, repeat_count=3)
        throughput = len(orders) / timing.cpu_s
        print(describe_machine())
        print(f"Hexdispatch: {throughput:,.0f} orders per CPU second")
        for peer, interpreter in interpreters.items():
            stdout = time_process(interpreter, PEER_SCRIPT, peer, window_path, fleet_path).stdout
            cpu_s, served_count = stdout.split()
            peer_throughput = len(window) / float(cpu_s)
            print(
                f"{peer}: {peer_throughput:,.0f}, serving {served_count} of {len(window)}; "
                f"ratio {throughput / peer_throughput:,.0f}"
            )


if __name__ == "__main__":
    main(*sys.argv[1:])
