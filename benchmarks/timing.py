"""Timers for processes and function calls. It imports only the standard library, as benchmarks.memory requires."""

import os
import platform
import shlex
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

REPOSITORY_ROOT = Path(__file__).parents[1]
DISPATCH_EXECUTABLE = Path(sys.executable).with_name("dispatch")
MB_KB = 1024
GB_MB = 1024


class ProcessTiming(NamedTuple):
    """The resource usage and the output of one process."""

    wall_s: float
    cpu_s: float
    peak_mb: float
    stdout: str

    @property
    def peak_gb(self) -> float:
        return self.peak_mb / GB_MB


def time_process(
    *command: object,
    repeat_count: int = 1,
    environment: Mapping[str, str] | None = None,
    working_directory: Path = REPOSITORY_ROOT,
) -> ProcessTiming:
    """Run `command` `repeat_count` times, and return the run with the median wall time.

    Each process gets one BLAS thread, and the variables in `environment` besides the inherited ones.
    """
    arguments = [str(argument) for argument in command]
    variables = {**os.environ, "OPENBLAS_NUM_THREADS": "1", **(environment or {})}
    timings = [_run_process(arguments, variables, working_directory) for _ in range(repeat_count)]
    timings.sort(key=lambda timing: timing.wall_s)
    return timings[repeat_count // 2]


def _run_process(arguments: list[str], variables: dict[str, str], working_directory: Path) -> ProcessTiming:
    start_s = time.perf_counter()
    with subprocess.Popen(
        arguments,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        text=True,
        cwd=working_directory,
        env=variables,
    ) as process:
        assert process.stdout
        stdout = process.stdout.read()
        _, wait_status, usage = os.wait4(process.pid, 0)
    wall_s = time.perf_counter() - start_s
    if wait_status:
        exit_code = os.waitstatus_to_exitcode(wait_status)
        raise SystemExit(f"The command exited with code {exit_code}: {shlex.join(arguments)}")
    return ProcessTiming(wall_s, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / MB_KB, stdout)


def time_call(function: Callable[[], object]) -> float:
    """Call `function`, and return its wall time in seconds."""
    start_s = time.perf_counter()
    function()
    return time.perf_counter() - start_s


def describe_machine() -> str:
    return f"{platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}"
