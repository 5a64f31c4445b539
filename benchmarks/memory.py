"""Measure the peak memory of a study as a function of its number of days.

    python -m benchmarks.memory

A child process inherits the peak of its parent, so this module must import nothing large.
"""

from benchmarks.timing import DISPATCH_EXECUTABLE, time_process

DAY_COUNTS = (6, 20, 60)
ORDERS_PER_DAY = 50_000
STUDY_ARGUMENTS = ("compare", "--policies", "mdp,transfer,marginal", "--seeds", 1, "--jobs", 1)


def main() -> None:
    for day_count in DAY_COUNTS:
        settings = ("--set", f"city.days={day_count}", "--set", f"city.orders_per_day={ORDERS_PER_DAY}")
        timing = time_process(DISPATCH_EXECUTABLE, *STUDY_ARGUMENTS, *settings)
        print(f"{day_count} days: {timing.peak_mb:.0f} MB", flush=True)


if __name__ == "__main__":
    main()
