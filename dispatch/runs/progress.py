"""Progress reporting for long commands."""

from collections.abc import Callable

# It is called with the number of completed steps and the total number of steps.
ProgressCallback = Callable[[int, int], None]


class ProgressCounter:
    """Counts completed steps out of `total`, and reports them to `callback` if it is not None."""

    def __init__(self, callback: ProgressCallback | None, total: int) -> None:
        self._callback = callback
        self._total = total
        # Appending to a list is thread-safe, whereas `+=` on an integer is not.
        self._increments: list[int] = []

    def add_steps(self, step_count: int = 1) -> None:
        """Record `step_count` completed steps. Any thread may call this."""
        self._increments.append(step_count)
        if self._callback:
            self._callback(sum(self._increments), self._total)
