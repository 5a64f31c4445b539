"""Progress reporting on standard error."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

lazy from rich.console import Console
lazy from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeRemainingColumn

from dispatch.cli.console import print_message
from hexcommon.units import MINUTE_S

INITIAL_DELAY_S = 2.0  # Work that finishes sooner reports no progress.
# The interval between progress lines is this fraction of the elapsed time, and at least MIN_LINE_INTERVAL_S.
LINE_INTERVAL_FRACTION = 0.25
MIN_LINE_INTERVAL_S = 5.0
MINUTES_FORMAT_THRESHOLD_S = 100  # Shorter durations are printed in seconds.


@contextmanager
def show_progress(unit: str = "runs") -> Iterator[Callable[[int, int], None]]:
    """Yield a callback that takes the completed and total counts of `unit`, and displays the time remaining.

    The display is a progress bar if standard error is a terminal, and occasional lines otherwise.
    """
    with ExitStack() as exit_stack:
        yield _ProgressReporter(unit, exit_stack).update


class _ProgressReporter:
    """The state of one progress display. `exit_stack` closes the bar, if one is created."""

    def __init__(self, unit: str, exit_stack: ExitStack) -> None:
        self._unit = unit
        self._exit_stack = exit_stack
        self._bar: Progress | None = None
        self._start_s = time.monotonic()
        self._next_output_s = self._start_s + INITIAL_DELAY_S
        # The rate is measured from the first completed task, whose own duration may include compilation.
        self._baseline_s = self._start_s
        self._baseline_count = 0

    def update(self, completed_count: int, total_count: int) -> None:
        """Record that `completed_count` of `total_count` tasks are complete, and refresh the display if due."""
        now_s = time.monotonic()
        if self._baseline_count == 0 or completed_count < self._baseline_count:
            self._baseline_s = now_s
            self._baseline_count = completed_count
        if now_s < self._next_output_s or completed_count == total_count:
            return
        if sys.stderr.isatty():
            self._update_bar(completed_count, total_count)
        elif completed_count > self._baseline_count:
            self._print_line(completed_count, total_count, now_s)

    def _update_bar(self, completed_count: int, total_count: int) -> None:
        if self._bar is None:
            columns = (BarColumn(), MofNCompleteColumn(), self._unit, TimeRemainingColumn())
            bar = Progress(*columns, console=Console(stderr=True), transient=True)
            self._bar = self._exit_stack.enter_context(bar)
            self._bar.add_task(self._unit)
        self._bar.update(self._bar.task_ids[0], completed=completed_count, total=total_count)

    def _print_line(self, completed_count: int, total_count: int, now_s: float) -> None:
        task_duration_s = (now_s - self._baseline_s) / (completed_count - self._baseline_count)
        remaining_time = _format_duration(task_duration_s * (total_count - completed_count))
        print_message(f"{completed_count:,} of {total_count:,} {self._unit}; about {remaining_time} left")
        elapsed_s = now_s - self._start_s
        self._next_output_s = now_s + max(MIN_LINE_INTERVAL_S, LINE_INTERVAL_FRACTION * elapsed_s)


def _format_duration(duration_s: float) -> str:
    if duration_s < MINUTES_FORMAT_THRESHOLD_S:
        return f"{max(duration_s, 1):.0f} s"
    return f"{duration_s / MINUTE_S:,.0f} min"
