"""Time every policy and every command, on a small and a large input.

    python -m benchmarks.everything [DATA]

With DATA, the directory of the real datasets, it also times a day on a road network.
"""

import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import pandas as pd

import dispatch
from benchmarks.markdown_table import print_header, print_row
from benchmarks.real_data import MANHATTAN_ROADS, NYC_DAY_FILE
from benchmarks.timing import DISPATCH_EXECUTABLE, describe_machine, time_call, time_process
from benchmarks.workloads import SEED, read_kdd_agent_time_s, write_kdd_agent
from dispatch.gym import DispatchEnv
from dispatch.policies.loader import make_policy
from dispatch.policies.registry import BUILTIN_POLICIES
from dispatch.runs.history import build_history
from dispatch.runs.run_day import call_learn, run_day
from dispatch.scenario.inputs import ScenarioInputs
from dispatch.study.tasks import run_unscored_day
from learning import evaluate


class InputSize(NamedTuple):
    orders_per_day: int
    driver_count: int


SMALL_SIZE = InputSize(2000, 50)
LARGE_SIZE = InputSize(200_000, 5000)
WARM_UP_SIZE = InputSize(300, 10)
SOURCE_DAY_COUNT = 2
TARGET_DAY_COUNT = 1
GYM_STEP_COUNT = 1000
NYC_DRIVER_COUNT = 6000
COMPOSITE_POLICIES = ("closest+demand", "closest+value", "marginal+value", "closest+surge")
KDD_AGENT_LABEL = "a KDD agent"
USER_POLICY_SOURCE = """
import dispatch


class FareRate(dispatch.Policy):
    def weigh(self, pairs):
        return pairs.fare / (pairs.pickup_s + pairs.duration_s)
"""


def write_policies(output_directory: Path) -> dict[str, str]:
    """Write the user-defined policies to `output_directory`, and return the name of every policy by its label."""
    user_policy_path = output_directory / "user_policy.py"
    user_policy_path.write_text(USER_POLICY_SOURCE)
    policy_names = {name: name for name in (*BUILTIN_POLICIES, *COMPOSITE_POLICIES)}
    policy_names["a user-defined policy"] = str(user_policy_path)
    policy_names[KDD_AGENT_LABEL] = write_kdd_agent(output_directory)
    return policy_names


def time_policies(directory: Path, size: InputSize) -> dict[str, str]:
    """Return each policy's times, in this process, to fit to the source and target days and to simulate the next."""
    settings = {"city.orders_per_day": size.orders_per_day}
    inputs = ScenarioInputs(settings=settings, drivers=size.driver_count, seed=SEED)
    city = inputs.cities.build_city(SEED, inputs.days.dates[:1], reference_label="")
    dates = inputs.days.dates[: SOURCE_DAY_COUNT + TARGET_DAY_COUNT + 1]
    *past_specs, scored_spec = (inputs.runs.build_spec(day, SEED, city) for day in dates)
    spec_by_date = {spec.date: spec for spec in past_specs}
    past_days = [run_unscored_day(spec) for spec in past_specs]
    source_days = past_days[:SOURCE_DAY_COUNT]
    target_days = past_days[SOURCE_DAY_COUNT:]
    rules = inputs.scenario.learning
    source_values = evaluate(source_days, rules)

    times = {}
    for label, policy_name in write_policies(directory).items():
        policy = make_policy(policy_name, inputs.scenario)
        start_s = time.perf_counter()
        history = build_history(
            policy, source_days, target_days, source_values, rules, past_days, spec_by_date.__getitem__
        )
        call_learn(policy, history)
        fit_s = time.perf_counter() - start_s
        simulation_s = time_call(partial(run_day, scored_spec, policy))
        times[label] = f"{fit_s:.2f} + {simulation_s:.2f} s"
    times[KDD_AGENT_LABEL] += f", of which {read_kdd_agent_time_s(directory)} s in the agent's code"
    times[f"{GYM_STEP_COUNT:,} Gymnasium steps"] = f"{time_gym_steps(size):.2f} s"
    return times


def time_gym_steps(size: InputSize) -> float:
    """Return the wall time in seconds of GYM_STEP_COUNT steps with random actions."""
    settings = {"city.orders_per_day": size.orders_per_day, "city.days": 3}
    env = DispatchEnv(interval_s=60, drivers=size.driver_count, settings=settings)
    env.reset(seed=SEED)
    start_s = time.perf_counter()
    for _ in range(GYM_STEP_COUNT):
        env.step(env.action_space.sample())
    return time.perf_counter() - start_s


def write_trip_log(output_path: Path, size: InputSize) -> None:
    """Write the orders of three simulated days, as the input of `validate` and `calibrate`."""
    settings = {"city.orders_per_day": size.orders_per_day, "rules.boarding_s": 45}
    daily_orders = [
        dispatch.simulate(day=day, drivers=size.driver_count, settings=settings).orders
        for day in ("2016-11-01", "2016-11-02", "2016-11-03")
    ]
    pd.concat(daily_orders).to_parquet(output_path)


def time_commands(directory: Path, size: InputSize) -> dict[str, str]:
    """Return the wall time of each command as a process. Later commands read the output of earlier ones."""
    output_directory = directory / str(size.orders_per_day)
    output_directory.mkdir()
    csv_path = output_directory / "orders.csv"
    orders_path = output_directory / "orders.parquet"
    log_path = output_directory / "log.parquet"
    study_directory = output_directory / "study"
    write_trip_log(log_path, size)

    demand = ("--set", f"city.orders_per_day={size.orders_per_day}")
    inputs = ("--orders", orders_path, "--drivers", size.driver_count)
    three_days = ("--days", "2016-11-01..2016-11-03")
    commands = {
        "generate, 8 days of CSV": ("generate", "--days", 8, *demand, "--out", csv_path),
        "import": ("import", csv_path, "--out", orders_path),
        "simulate": ("simulate", *inputs),
        "simulate --out": ("simulate", *inputs, "--out", output_directory / "run"),
        "simulate --ceiling": ("simulate", *inputs, "--ceiling"),
        "simulate, 60 s rounds": ("simulate", *inputs, "--set", "rules.round_s=60"),
        "simulate, 4 seats": ("simulate", *inputs, "--set", "fleet.seats=4", "--policy", "closest+unserved"),
        "simulate, with surge": ("simulate", *inputs, "--policy", "closest+surge"),
        "learn": ("learn", *inputs),
        "compare --jobs 1": ("compare", *inputs, "--seeds", 2, "--jobs", 1),
        "compare --jobs 2": ("compare", *inputs, "--seeds", 2, "--jobs", 2),
        "compare --out": ("compare", *inputs, "--out", study_directory),
        "report": ("report", study_directory, "--overwrite"),
        "sweep, 2 points": ("sweep", *inputs, "--policies", "greedy", "--grid", "rules.radius_m=1500,2500"),
        "stationarity segment": ("stationarity", "segment", *inputs),
        "compare --robust, 3 days": ("compare", *inputs, *three_days, "--policies", "mdp", "--robust"),
        "experiment plan": ("experiment", "plan", *inputs, "--policies", "mdp"),
        "validate, 3 days": ("validate", "--orders", log_path),
        "calibrate, 3 days": ("calibrate", "--orders", log_path, "--out", output_directory / "fitted.toml"),
    }
    return {
        label: f"{time_process(DISPATCH_EXECUTABLE, *arguments).wall_s:.1f} s"
        for label, arguments in commands.items()
    }


def load_kernels(directory: Path) -> None:
    """Run the code of every policy once, so that no later time includes compilation or imports."""
    dispatch.check_policy("marginal+value")
    time_policies(directory, WARM_UP_SIZE)
    pooling_settings = {"city.orders_per_day": WARM_UP_SIZE.orders_per_day, "fleet.seats": 2}
    dispatch.simulate(settings=pooling_settings, policy="closest+surge")


def print_times_by_size(title: str, measure_times: Callable[[InputSize], dict[str, str]]) -> None:
    small_times = measure_times(SMALL_SIZE)
    large_times = measure_times(LARGE_SIZE)
    print_header(title, f"{SMALL_SIZE.orders_per_day:,} orders a day", f"{LARGE_SIZE.orders_per_day:,}")
    for label, small_time in small_times.items():
        print_row(label, small_time, large_times[label])


def print_startup_times(empty_cache_directory: Path) -> None:
    environment = {"NUMBA_CACHE_DIR": str(empty_cache_directory)}
    first_run = time_process(DISPATCH_EXECUTABLE, "simulate", environment=environment)
    help_run = time_process(DISPATCH_EXECUTABLE, "--help", repeat_count=5)
    print(f"\n--help: {help_run.wall_s:.2f} s. The first simulate: {first_run.wall_s:.0f} s.")


def print_road_network_times(data_directory: Path) -> None:
    orders_path = data_directory / NYC_DAY_FILE
    command = (DISPATCH_EXECUTABLE, "simulate", "--orders", orders_path, "--drivers", NYC_DRIVER_COUNT)
    straight_line_s = time_process(*command, repeat_count=3).wall_s
    road_s = time_process(*command, "--roads", data_directory / MANHATTAN_ROADS, repeat_count=3).wall_s
    print(f"The NYC day: {straight_line_s:.1f} s in straight lines, and {road_s:.1f} s on roads.", flush=True)


def main(data_directory: str | None = None) -> None:
    print(describe_machine())
    with tempfile.TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        load_kernels(directory)
        print_times_by_size("Policy", partial(time_policies, directory))
        print_times_by_size("Command", partial(time_commands, directory))
        print_startup_times(directory / "cache")
    if data_directory:
        print_road_network_times(Path(data_directory))


if __name__ == "__main__":
    main(*sys.argv[1:])
