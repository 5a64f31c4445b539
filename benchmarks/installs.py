"""The comparison of this checkout with another install, which benchmarks.side_by_side and corners share."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median

from benchmarks.markdown_table import print_header, print_row
from benchmarks.timing import DISPATCH_EXECUTABLE, ProcessTiming, describe_machine, time_process

# A day so small that its first run consists almost entirely of compilation.
SMALL_DAY_ARGUMENTS = ("simulate", "--set", "city.orders_per_day=2000")
LONG_ROUND_ARGUMENTS = ("--set", "rules.round_s=60")


@dataclass(frozen=True)
class Install:
    """The environment of `executable`, whose processes run in a `working_directory` outside the checkout."""

    executable: Path
    working_directory: Path
    environment: dict[str, str] = field(default_factory=dict)

    def time_program(
        self, name: str, *arguments: object, environment: Mapping[str, str] | None = None
    ) -> ProcessTiming:
        """Time the program `name` that is beside `executable`."""
        # An inherited PYTHONPATH could make the install import this checkout.
        variables = {"PYTHONPATH": "", **self.environment, **(environment or {})}
        return time_process(
            self.executable.with_name(name),
            *arguments,
            environment=variables,
            working_directory=self.working_directory,
        )

    def time_dispatch(self, *arguments: object, environment: Mapping[str, str] | None = None) -> float:
        """Return the wall time in seconds of this install's `dispatch` command."""
        return self.time_program("dispatch", *arguments, environment=environment).wall_s


@dataclass(frozen=True)
class InstallPair:
    """Another install and this checkout."""

    other: Install
    current: Install

    @classmethod
    def from_executable(cls, other_executable: Path, directory: Path) -> InstallPair:
        """Pair the install of `other_executable` with this one, each with a subdirectory of `directory`."""
        # The path is not resolved, because a virtual environment's Python is a link to another directory.
        other = Install(other_executable.absolute(), directory / "other")
        current = Install(DISPATCH_EXECUTABLE, directory / "current")
        other_dispatch = other.executable.with_name("dispatch")
        if not other_dispatch.is_file():
            raise SystemExit(f"{other_executable} is not in an install: {other_dispatch} does not exist.")
        other.working_directory.mkdir()
        current.working_directory.mkdir()
        return cls(other, current)

    @property
    def installs(self) -> tuple[Install, Install]:
        return self.other, self.current

    def compare_times(self, label: str, measure_s: Callable[[Install], float], repeat_count: int = 1) -> None:
        """Call `measure_s` on each install in turn, `repeat_count` times, and print a row with the medians."""
        other_times_s = []
        current_times_s = []
        for _ in range(repeat_count):
            other_times_s.append(measure_s(self.other))
            current_times_s.append(measure_s(self.current))
        print_comparison_row(label, median(other_times_s), median(current_times_s), "s")

    def compare_command(self, label: str, *arguments: object, repeat_count: int = 1) -> None:
        """Print a row with the median wall times of `dispatch` with `arguments`."""
        self.compare_times(label, lambda install: install.time_dispatch(*arguments), repeat_count)


def print_comparison_header() -> None:
    print(describe_machine())
    print_header("Benchmark", "Other install", "This checkout", "Speedup")


def print_comparison_row(label: str, other_time: float, current_time: float, unit: str) -> None:
    print_row(
        label, f"{other_time:.2f} {unit}", f"{current_time:.2f} {unit}", f"{other_time / current_time:.2f}"
    )
