"""Simulate a day with the tests' NumPy and SciPy reference loop, which is the baseline for the engine's speed.

python -m benchmarks.reference_loop ORDERS FLEET [ROUND_S RADIUS_M]
"""

import json
import sys

import numpy as np
import pandas as pd

from tests.reference import private_rides

# The command that runs this module, to which a caller appends the arguments.
REFERENCE_LOOP_COMMAND = (sys.executable, "-m", "benchmarks.reference_loop")
HOURS = range(24)
MEAN_TIMEOUT_S = 120
# The scale at which a Weibull distribution of shape 2 has the mean MEAN_TIMEOUT_S.
TIMEOUT_SCALE_S = MEAN_TIMEOUT_S * np.sqrt(4 / np.pi)


def estimate_hourly_speed_mps(orders: pd.DataFrame) -> np.ndarray:
    """Return the median straight-line speed of `orders` by hour. An hour without orders gets the day's median."""
    origins = private_rides.to_unit_vectors(orders["origin_lat"], orders["origin_lng"])
    destinations = private_rides.to_unit_vectors(orders["dest_lat"], orders["dest_lng"])
    distance_m = private_rides.EARTH_RADIUS_M * np.linalg.norm(origins - destinations, axis=1)
    speed_mps = distance_m / orders["duration_s"]
    hourly_speed_mps = speed_mps.groupby(orders["request_time"].dt.hour).median()
    return hourly_speed_mps.reindex(HOURS, fill_value=speed_mps.median()).to_numpy()


def simulate_reference_day(
    orders: pd.DataFrame, fleet: pd.DataFrame, round_s: float = 2.0, radius_m: float = 2000.0
) -> dict[str, float]:
    """Return the answer rate and the income of `orders`, with every driver of `fleet` on duty all day."""
    shifts = fleet.assign(start_s=0.0, end_s=np.inf)
    rng = np.random.default_rng(0)
    timeout_s = TIMEOUT_SCALE_S * rng.weibull(2, len(orders))
    cancel_draws = rng.random(len(orders))
    speed_mps = estimate_hourly_speed_mps(orders)
    log = private_rides.simulate_day(orders, shifts, timeout_s, cancel_draws, speed_mps, round_s, radius_m)
    return {
        "answer_rate": (log["driver"] >= 0).mean(),
        "income": orders["fare"][log["status"] == "completed"].sum(),
    }


def main(orders_path: str, fleet_path: str, *round_s_and_radius_m: str) -> None:
    orders = pd.read_parquet(orders_path)
    fleet = pd.read_parquet(fleet_path)
    print(json.dumps(simulate_reference_day(orders, fleet, *map(float, round_s_and_radius_m))))


if __name__ == "__main__":
    main(*sys.argv[1:])
