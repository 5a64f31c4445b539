"""Time the slowest commands in this checkout and in another install, once each.

python -m benchmarks.corners OTHER_DISPATCH
"""

import sys
import tempfile
from pathlib import Path

from benchmarks.installs import (
    LONG_ROUND_ARGUMENTS,
    SMALL_DAY_ARGUMENTS,
    InstallPair,
    print_comparison_header,
)
from benchmarks.workloads import read_kdd_agent_time_s, write_city_day, write_kdd_agent

SMALL_STUDY_ARGUMENTS = ("compare", "demo", "--set", "city.orders_per_day=500", "--seeds", 1, "--jobs", 1)


def compare_slow_commands(pair: InstallPair, directory: Path) -> None:
    """Print a row for each command. The inputs are written to `directory`."""
    day_arguments = write_city_day(directory).simulate_arguments
    for install in pair.installs:
        install.environment["NUMBA_CACHE_DIR"] = str(install.working_directory / "cache")
    pair.compare_command("The first run, with compilation", *SMALL_DAY_ARGUMENTS)

    # These runs compile the kernels that the small day does not reach, such as those for large rounds.
    for install in pair.installs:
        install.time_dispatch(*SMALL_STUDY_ARGUMENTS, "--ceiling")
        install.time_dispatch(*day_arguments, *LONG_ROUND_ARGUMENTS)

    pair.compare_command("60 s rounds", *day_arguments, *LONG_ROUND_ARGUMENTS)
    pair.compare_command("The ceiling, with 5,000 drivers", *day_arguments, "--ceiling")
    pair.compare_command("Eight days of CSV", "generate", "--days", 8, "--out", "days.csv", "--overwrite")
    pair.compare_command("`compare demo`", "compare", "demo")
    pair.compare_command("A KDD agent", *day_arguments, "--policy", write_kdd_agent(directory))
    print(f"\nThe KDD agent's own code took {read_kdd_agent_time_s(directory)} s.")


def main(other_dispatch: str) -> None:
    with tempfile.TemporaryDirectory() as directory:
        pair = InstallPair.from_executable(Path(other_dispatch), Path(directory))
        print_comparison_header()
        compare_slow_commands(pair, Path(directory))


if __name__ == "__main__":
    main(*sys.argv[1:])
