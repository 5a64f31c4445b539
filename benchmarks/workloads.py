"""The inputs that the speed benchmarks share. A city-day is one synthetic day of 200,000 orders and 5,000 drivers."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

import dispatch

SEED = 2027
CITY_DAY_ORDER_COUNT = 200_000
CITY_DAY_DRIVER_COUNT = 5000
# The days to which a saved policy is fitted. They follow the city-day.
TRAINING_DAYS = "2016-11-02..2016-11-04"
# The settings under which the engine follows the rules of the reference loop.
REFERENCE_LOOP_SETTINGS = {"fleet.idle": "stay", "rules.speed_by": "hour"}

# A greedy agent with the KDD Cup interface. It records the time in its own code in a file beside its source.
_KDD_AGENT_SOURCE = """
import time
from pathlib import Path


class Agent:
    elapsed_s = 0.0
    recorded_text = ""

    def dispatch(self, pairs):
        start_s = time.perf_counter()
        order_ids = set()
        driver_ids = set()
        matches = []
        for pair in sorted(pairs, key=lambda pair: -pair["reward_units"]):
            if pair["order_id"] not in order_ids and pair["driver_id"] not in driver_ids:
                order_ids.add(pair["order_id"])
                driver_ids.add(pair["driver_id"])
                matches.append(pair)
        self.elapsed_s += time.perf_counter() - start_s
        elapsed_text = f"{self.elapsed_s:.1f}"
        if elapsed_text != self.recorded_text:
            self.recorded_text = elapsed_text
            Path(__file__).with_name("elapsed_s.txt").write_text(elapsed_text)
        return matches
"""


class DayFiles(NamedTuple):
    """The Parquet files of one day."""

    orders: Path
    fleet: Path

    @property
    def simulate_arguments(self) -> list[object]:
        """The arguments with which `dispatch` simulates the day."""
        return ["simulate", "--orders", self.orders, "--fleet", self.fleet]


class RunConfig(NamedTuple):
    """A policy and the settings under which it runs."""

    policy: str
    settings: Mapping[str, Any]

    @property
    def arguments(self) -> list[str]:
        """The equivalent options of `dispatch simulate`."""
        arguments = ["--policy", self.policy]
        for key, value in self.settings.items():
            arguments += ["--set", f"{key}={value}"]
        return arguments


CLOSEST_CONFIGS = {
    "`closest`, under the reference loop's rules": RunConfig("closest", REFERENCE_LOOP_SETTINGS),
    "`closest`": RunConfig("closest", {}),
}


def generate_orders(order_count: int = CITY_DAY_ORDER_COUNT, seed: int = SEED) -> pd.DataFrame:
    """Return one day of the synthetic city with exactly `order_count` orders."""
    # The generated count is random, so a larger day is sampled.
    settings = {"city.orders_per_day": int(order_count * 1.2) + 100}
    orders = dispatch.generate(days=1, seed=seed, settings=settings)
    return orders.sample(order_count, random_state=0).sort_index().reset_index(drop=True)


def write_day(output_directory: Path, orders: pd.DataFrame, driver_count: int) -> DayFiles:
    """Write `orders`, and a fleet of `driver_count` drivers who start at a sample of their destinations."""
    sampled_orders = orders.sample(driver_count, replace=True, random_state=0)
    fleet = pd.DataFrame(
        {
            "driver_id": range(driver_count),
            "lat": sampled_orders["dest_lat"],
            "lng": sampled_orders["dest_lng"],
        }
    )
    files = DayFiles(output_directory / "orders.parquet", output_directory / "fleet.parquet")
    orders.to_parquet(files.orders, index=False)
    fleet.to_parquet(files.fleet, index=False)
    return files


def write_city_day(output_directory: Path) -> DayFiles:
    return write_day(output_directory, generate_orders(), CITY_DAY_DRIVER_COUNT)


def fit_saved_policy(output_directory: Path, policy: str) -> str:
    """Fit `policy` to TRAINING_DAYS, save it in `output_directory`, and return the policy name that loads it."""
    output_path = output_directory / policy
    dispatch.learn(
        days=TRAINING_DAYS, drivers=CITY_DAY_DRIVER_COUNT, seed=SEED, policy=policy, out=output_path, jobs=1
    )
    return f"saved:{output_path}"


def write_kdd_agent(output_directory: Path) -> str:
    """Write a greedy KDD Cup agent to `output_directory`, and return the policy name that loads it."""
    output_path = output_directory / "agent.py"
    output_path.write_text(_KDD_AGENT_SOURCE)
    return f"kdd:{output_path}"


def read_kdd_agent_time_s(agent_directory: Path) -> float:
    """Return the time that the agent in `agent_directory` spent in its own code during its last run."""
    return float((agent_directory / "elapsed_s.txt").read_text())
