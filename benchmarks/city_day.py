"""Time a day of 200,000 orders, 5,000 drivers and 43,200 rounds in the engine and in the reference loop.

    python -m benchmarks.city_day

Each run is timed as a process with a warm compilation cache, and as a call in a warm process that has already read
the orders. The runs are interleaved, so that a temporary load on the machine affects all of them equally.
"""

import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from statistics import median

import pandas as pd

import dispatch
from benchmarks.markdown_table import print_header, print_row
from benchmarks.reference_loop import REFERENCE_LOOP_COMMAND, simulate_reference_day
from benchmarks.timing import DISPATCH_EXECUTABLE, describe_machine, time_call, time_process
from benchmarks.workloads import CLOSEST_CONFIGS, RunConfig, fit_saved_policy, write_city_day

REPEAT_COUNT = 5


@dataclass
class TimedRun:
    """One simulation, as a command and as a function, with the wall times measured so far."""

    label: str
    command: list[object]
    function: Callable[[], object]
    process_times_s: list[float] = field(default_factory=list)
    call_times_s: list[float] = field(default_factory=list)

    def record_times(self) -> None:
        self.process_times_s.append(time_process(*self.command).wall_s)
        self.call_times_s.append(time_call(self.function))


def prepare_runs(directory: Path) -> list[TimedRun]:
    """Write the inputs to `directory`, and return the reference loop's run followed by the engine's runs."""
    files = write_city_day(directory)
    fleet = pd.read_parquet(files.fleet)
    simulate_reference = partial(simulate_reference_day, pd.read_parquet(files.orders), fleet)
    runs = [TimedRun("The reference loop", [*REFERENCE_LOOP_COMMAND, *files], simulate_reference)]

    configs = dict(CLOSEST_CONFIGS)
    for policy in ("mdp", "marginal"):
        configs[f"`{policy}`"] = RunConfig(fit_saved_policy(directory, policy), {})
    orders = dispatch.open_orders(files.orders)
    for label, config in configs.items():
        simulate = partial(
            dispatch.simulate, orders=orders, fleet=fleet, policy=config.policy, settings=config.settings
        )
        simulate()  # The first call compiles or loads the kernels.
        runs.append(
            TimedRun(label, [DISPATCH_EXECUTABLE, *files.simulate_arguments, *config.arguments], simulate)
        )
    return runs


def main() -> None:
    with tempfile.TemporaryDirectory() as directory:
        runs = prepare_runs(Path(directory))
        for _ in range(REPEAT_COUNT):
            for run in runs:
                run.record_times()

    print(f"{describe_machine()}; the median of {REPEAT_COUNT} runs")
    print_header("Run", "Process", "Speedup", "Warm", "Speedup")
    reference_run = runs[0]
    for run in runs:
        process_s = median(run.process_times_s)
        call_s = median(run.call_times_s)
        print_row(
            run.label,
            f"{process_s:.2f} s",
            f"{median(reference_run.process_times_s) / process_s:.1f}",
            f"{call_s:.2f} s",
            f"{median(reference_run.call_times_s) / call_s:.1f}",
        )


if __name__ == "__main__":
    main()
