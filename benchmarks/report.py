"""Measure the time and file size of the reports of a full-size day and a 30-day study of the synthetic city.

    python benchmarks/report.py [--seeds N] [DIR ...]

Simulating the study takes a few minutes. With results directories, it measures copies of those instead.
"""

import argparse
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import dispatch
from dispatch.report import write_report

REPEAT_COUNT = 3


class CommandTiming(NamedTuple):
    wall_s: float
    cpu_s: float


def get_children_cpu_s() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def time_report_command(results_directory: Path) -> CommandTiming:
    """Time `dispatch report` as a process."""
    executable = Path(sys.executable).with_name("dispatch")
    start_cpu_s = get_children_cpu_s()
    start_s = time.perf_counter()
    subprocess.run([executable, "report", results_directory], check=True, capture_output=True)
    return CommandTiming(time.perf_counter() - start_s, get_children_cpu_s() - start_cpu_s)


def time_write_report(results_directory: Path) -> float:
    """Return the CPU seconds of `write_report`, which is the time that the report adds to a run or a study."""
    start_s = time.process_time()
    write_report(results_directory)
    return time.process_time() - start_s


def copy_results(results_directories: list[Path], output_directory: Path) -> list[Path]:
    """Copy each of `results_directories` to its own subdirectory, because their names may be equal."""
    copies = []
    for index, results_directory in enumerate(results_directories):
        copy_path = output_directory / str(index) / results_directory.resolve().name
        shutil.copytree(results_directory, copy_path)
        copies.append(copy_path)
    return copies


def simulate_results(output_directory: Path, seed_count: int) -> list[Path]:
    day_directory = output_directory / "day"
    study_directory = output_directory / "study"
    dispatch.simulate("chengdu", out=day_directory)
    dispatch.compare("chengdu", seeds=seed_count, out=study_directory)
    return [day_directory, study_directory]


def print_report_cost(results_directory: Path) -> None:
    """Print the size of the report, and the shortest of REPEAT_COUNT times to write it."""
    command_timing = min(time_report_command(results_directory) for _ in range(REPEAT_COUNT))
    function_cpu_s = min(time_write_report(results_directory) for _ in range(REPEAT_COUNT))
    size_mb = (results_directory / "report.html").stat().st_size / 1e6
    print(
        f"{results_directory.name}: {size_mb:.1f} MB; "
        f"dispatch report {command_timing.wall_s:.1f} s ({command_timing.cpu_s:.1f} s of CPU); "
        f"write_report {function_cpu_s:.2f} s of CPU"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results_directories", nargs="*", type=Path, metavar="DIR")
    parser.add_argument("--seeds", dest="seed_count", type=int, default=1)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        if arguments.results_directories:
            results_directories = copy_results(arguments.results_directories, Path(directory))
        else:
            results_directories = simulate_results(Path(directory), arguments.seed_count)
        for results_directory in results_directories:
            print_report_cost(results_directory)


if __name__ == "__main__":
    main()
