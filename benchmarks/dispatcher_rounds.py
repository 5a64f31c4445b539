"""Time rounds of `Dispatcher.assign` under one policy, and print the medians in milliseconds as JSON.

    PYTHON -P benchmarks/dispatcher_rounds.py POLICY '[[ORDER_COUNT, DRIVER_COUNT], ...]'

benchmarks.side_by_side runs this file in another install, so it uses only the documented API and no other benchmark.
"""

import json
import sys
import tempfile
import time
from collections.abc import Iterable
from pathlib import Path
from statistics import median
from typing import NamedTuple

import pandas as pd

import dispatch


class RoundSize(NamedTuple):
    order_count: int
    driver_count: int

    @property
    def label(self) -> str:
        return f"{self.order_count:,} by {self.driver_count:,}"


POLICIES = ("closest", "mdp", "online", "marginal")
ROUND_SIZES = (RoundSize(10, 100), RoundSize(200, 2000), RoundSize(2000, 20_000))
CITY_SETTINGS = {"city.orders_per_day": 30_000, "city.days": 3}
TRIP_SEED = 9
ROUND_COUNT = 15
FIRST_ROUND_TIME = pd.Timestamp("2016-11-10 18:00")
ROUND_INTERVAL = pd.Timedelta(seconds=2)
SECOND_MS = 1000


def time_rounds_ms(dispatcher: dispatch.Dispatcher, trips: pd.DataFrame, size: RoundSize) -> float:
    """Return the median time of a round. Each round samples new orders and free drivers from `trips`."""
    times_s = []
    for round_index in range(ROUND_COUNT):
        now = FIRST_ROUND_TIME + round_index * ROUND_INTERVAL
        orders = trips.sample(size.order_count, random_state=ROUND_COUNT + round_index).assign(
            request_time=now
        )
        last_trips = trips.sample(size.driver_count, random_state=round_index)
        drivers = pd.DataFrame(
            {
                "driver_id": range(size.driver_count),
                "lat": last_trips["dest_lat"],
                "lng": last_trips["dest_lng"],
            }
        )
        start_s = time.perf_counter()
        dispatcher.assign(now, orders, drivers)
        times_s.append(time.perf_counter() - start_s)
    return SECOND_MS * median(times_s)


def time_policy_ms(policy: str, sizes: Iterable[RoundSize]) -> list[float]:
    """Fit `policy`, and return the median time of a round of each of `sizes`, each in a new dispatcher."""
    trips = dispatch.generate(settings=CITY_SETTINGS | {"seed": TRIP_SEED})
    with tempfile.TemporaryDirectory() as directory:
        policy_path = Path(directory, "policy")
        dispatch.learn(settings=CITY_SETTINGS, policy=policy, jobs=1, out=policy_path)
        return [time_rounds_ms(dispatch.Dispatcher.load(policy_path), trips, size) for size in sizes]


def main(policy: str, sizes_json: str) -> None:
    sizes = [RoundSize(*counts) for counts in json.loads(sizes_json)]
    print(json.dumps(time_policy_ms(policy, sizes)))


if __name__ == "__main__":
    main(*sys.argv[1:])
