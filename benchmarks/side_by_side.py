"""Time this checkout and another install on the same inputs, with their runs interleaved.

    python -m benchmarks.side_by_side OTHER_PYTHON [SECTION...] [--repeats N] [--compile-repeats N]

The `dispatch` command of the other install must be beside OTHER_PYTHON. The sections are:

    day          the city-day as a process, under `closest` and under a saved `mdp`
    long-rounds  the same with 60 s rounds
    compile      a small day with an empty compilation cache
    dispatcher   the rounds of benchmarks.dispatcher, and a balanced round

Each time is a median: of the processes or, for `dispatcher`, of the 15 rounds in one process. Except in `compile`, an
install uses its default compilation cache, and the median discards a first run that has to fill it.
"""

import argparse
import json
import tempfile
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from benchmarks import dispatcher_rounds
from benchmarks.dispatcher_rounds import POLICIES, ROUND_SIZES, RoundSize
from benchmarks.installs import (
    LONG_ROUND_ARGUMENTS,
    SMALL_DAY_ARGUMENTS,
    Install,
    InstallPair,
    print_comparison_header,
    print_comparison_row,
)
from benchmarks.workloads import CITY_DAY_DRIVER_COUNT, SEED, TRAINING_DAYS, DayFiles, write_city_day

SECTIONS = ("day", "long-rounds", "compile", "dispatcher")
BALANCED_ROUND_SIZE = RoundSize(order_count=1000, driver_count=1200)
# The path is relative to an install's working directory, so each install loads the policy that it saved.
SAVED_POLICY_PATH = "mdp.npz"


@dataclass
class CityDayComparison:
    """The sections that simulate the city-day. They share its files, in `directory`, and the saved policies."""

    pair: InstallPair
    directory: Path
    repeat_count: int

    @cached_property
    def day_files(self) -> DayFiles:
        return write_city_day(self.directory)

    def save_policies(self) -> None:
        """Fit and save `mdp` in each install that has not yet done so."""
        arguments = ["learn", "--policy", "mdp", "--days", TRAINING_DAYS, "--drivers", CITY_DAY_DRIVER_COUNT]
        arguments += ["--seed", SEED, "--jobs", 1, "--out", SAVED_POLICY_PATH]
        for install in self.pair.installs:
            if not (install.working_directory / SAVED_POLICY_PATH).exists():
                install.time_dispatch(*arguments)

    def compare_policies(self, label: str, *extra_arguments: str) -> None:
        self.save_policies()
        arguments = [*self.day_files.simulate_arguments, *extra_arguments]
        for name, policy in {"closest": "closest", "mdp": f"saved:{SAVED_POLICY_PATH}"}.items():
            self.pair.compare_command(
                f"{label}, `{name}`", *arguments, "--policy", policy, repeat_count=self.repeat_count
            )


def time_first_run(install: Install) -> float:
    """Return the wall time in seconds of a small day in `install`, with an empty compilation cache."""
    with tempfile.TemporaryDirectory() as cache_directory:
        return install.time_dispatch(*SMALL_DAY_ARGUMENTS, environment={"NUMBA_CACHE_DIR": cache_directory})


def time_dispatcher_rounds(install: Install, policy: str, sizes: list[RoundSize]) -> list[float]:
    """Return the median time in milliseconds of a round of each of `sizes`, under `policy` in `install`."""
    # With -P, the directory of the script is not on the import path.
    timing = install.time_program("python", "-P", dispatcher_rounds.__file__, policy, json.dumps(sizes))
    return json.loads(timing.stdout)


def compare_dispatchers(pair: InstallPair) -> None:
    sizes = [*ROUND_SIZES, BALANCED_ROUND_SIZE]
    for policy in POLICIES:
        other_times_ms = time_dispatcher_rounds(pair.other, policy, sizes)
        current_times_ms = time_dispatcher_rounds(pair.current, policy, sizes)
        for size, other_ms, current_ms in zip(sizes, other_times_ms, current_times_ms, strict=True):
            print_comparison_row(f"`assign`, `{policy}`, {size.label}", other_ms, current_ms, "ms")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("other_python", type=Path, metavar="OTHER_PYTHON")
    parser.add_argument(
        "sections", nargs="*", choices=SECTIONS, metavar="SECTION", help="The default is all."
    )
    parser.add_argument("--repeats", type=int, default=3, help="Runs of a city-day per install (default 3).")
    parser.add_argument(
        "--compile-repeats", type=int, default=1, help="Compilations per install (default 1)."
    )
    arguments = parser.parse_args()
    for option, count in (("--repeats", arguments.repeats), ("--compile-repeats", arguments.compile_repeats)):
        if count < 1:
            parser.error(f"{option} must be >= 1, got {count}")
    return arguments


def main() -> None:
    arguments = parse_arguments()
    with tempfile.TemporaryDirectory() as directory:
        pair = InstallPair.from_executable(arguments.other_python, Path(directory))
        city_day = CityDayComparison(pair, Path(directory), arguments.repeats)
        print_comparison_header()
        for section in arguments.sections or SECTIONS:
            match section:
                case "day":
                    city_day.compare_policies("A city-day")
                case "long-rounds":
                    city_day.compare_policies("A city-day with 60 s rounds", *LONG_ROUND_ARGUMENTS)
                case "compile":
                    pair.compare_times(
                        "The first run, with compilation", time_first_run, arguments.compile_repeats
                    )
                case "dispatcher":
                    compare_dispatchers(pair)


if __name__ == "__main__":
    main()
