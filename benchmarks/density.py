"""Time the city-day, and a day with ten times its orders and drivers in the same area.

    python -m benchmarks.density

A whole day is timed as a process. The busy hours, from 08:00 to 14:00, are timed within a run, without its set-up.
"""

import tempfile
from pathlib import Path
from statistics import median

import dispatch
from benchmarks.markdown_table import print_header, print_row
from benchmarks.timing import DISPATCH_EXECUTABLE, describe_machine, time_call, time_process
from benchmarks.workloads import (
    CITY_DAY_DRIVER_COUNT,
    CITY_DAY_ORDER_COUNT,
    CLOSEST_CONFIGS,
    DayFiles,
    RunConfig,
    fit_saved_policy,
    generate_orders,
    write_city_day,
    write_day,
)
from dispatch.planning.planner import Planner
from dispatch.policies.loader import make_policy
from dispatch.scenario.inputs import ScenarioInputs
from hexcommon.units import HOUR_S

DENSITY_FACTOR = 10
BUSY_START_S = 8 * HOUR_S
BUSY_END_S = 14 * HOUR_S
# The dense day runs once.
BASE_REPEAT_COUNT = 5


def time_busy_hours(files: DayFiles, config: RunConfig) -> float:
    """Return the wall time in seconds of the rounds from BUSY_START_S to BUSY_END_S."""
    inputs = ScenarioInputs(settings=config.settings, orders=files.orders, fleet=files.fleet)
    spec, _ = inputs.runs.build_standalone_spec(inputs.days.dates[0], seed=0)
    engine = spec.build_engine()
    planner = Planner(make_policy(config.policy, inputs.scenario), engine.make_briefing())
    engine.run_rounds(planner, BUSY_START_S)
    return time_call(lambda: engine.run_rounds(planner, BUSY_END_S))


def compare_densities(label: str, config: RunConfig, base_files: DayFiles, dense_files: DayFiles) -> None:
    # This run compiles or loads the kernels.
    dispatch.simulate(
        orders=base_files.orders, fleet=base_files.fleet, policy=config.policy, settings=config.settings
    )
    base = time_process(
        DISPATCH_EXECUTABLE, *base_files.simulate_arguments, *config.arguments, repeat_count=BASE_REPEAT_COUNT
    )
    dense = time_process(DISPATCH_EXECUTABLE, *dense_files.simulate_arguments, *config.arguments)
    base_busy_s = median(time_busy_hours(base_files, config) for _ in range(BASE_REPEAT_COUNT))
    dense_busy_s = time_busy_hours(dense_files, config)
    print_row(
        label,
        f"{base.wall_s:.1f} s",
        f"{dense.wall_s:.1f} s",
        f"{dense.wall_s / base.wall_s:.0f}",
        f"{dense.peak_gb:.1f} GB",
        f"{base_busy_s:.2f} s",
        f"{dense_busy_s:.1f} s",
        f"{dense_busy_s / base_busy_s:.0f}",
    )


def main() -> None:
    print(describe_machine())
    print_header("Run", "A day", "Ten times denser", "Ratio", "Memory", "Busy hours", "Denser", "Ratio")
    with tempfile.TemporaryDirectory() as base_directory, tempfile.TemporaryDirectory() as dense_directory:
        base_files = write_city_day(Path(base_directory))
        dense_files = write_day(
            Path(dense_directory),
            generate_orders(DENSITY_FACTOR * CITY_DAY_ORDER_COUNT),
            DENSITY_FACTOR * CITY_DAY_DRIVER_COUNT,
        )
        mdp_config = RunConfig(fit_saved_policy(Path(base_directory), "mdp"), {})
        for label, config in (CLOSEST_CONFIGS | {"`mdp`": mdp_config}).items():
            compare_densities(label, config, base_files, dense_files)


if __name__ == "__main__":
    main()
