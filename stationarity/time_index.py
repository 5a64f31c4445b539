"""The time axis of a panel, and the conversion of windows from durations or dates to step counts."""

import re
import warnings
from dataclasses import dataclass
from datetime import date, timedelta
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hexcommon.errors import InputError
from hexcommon.text import format_count
from hexcommon.units import DAYS_PER_WEEK, HOURS_PER_DAY

# A window: a step count, a duration such as "28d", "4 weeks" or "36h", or the date on which it starts.
type WindowSpec = int | str | date | timedelta | np.datetime64 | np.timedelta64

HOUR = np.timedelta64(1, "h").astype("timedelta64[us]")
DAY = HOURS_PER_DAY * HOUR
WEEK = DAYS_PER_WEEK * DAY
# A duration counts as an integer number of steps if it is within this many steps of one.
STEP_COUNT_TOLERANCE = 0.01

_DURATION_UNITS = {"hour": HOUR, "day": DAY, "week": WEEK}
_DURATION_PATTERN = re.compile(
    r"(?P<count>\d{1,6}) ?(?:(?P<hour>h)(?:ours?)?|(?P<day>d)(?:ays?)?|(?P<week>w)(?:eeks?)?)", re.IGNORECASE
)
_DATE_PATTERN = re.compile(r"\d{4}-\d\d-\d\d([ T][\d:.]+)?")


@dataclass(frozen=True)
class TimeIndex:
    """T + 1 strictly increasing numbers or dates. Step t runs from `times[t]` to `times[t + 1]`."""

    times: np.ndarray

    @classmethod
    def from_times(cls, times: ArrayLike | None, step_count: int) -> TimeIndex:
        """Validate `times` for a panel of `step_count` steps. None stands for 0, 1, ..., `step_count`."""
        values = np.arange(step_count + 1) if times is None else np.asarray(times)
        if values.dtype.kind not in "iuf":
            try:
                values = _to_datetimes(values)
            except (TypeError, ValueError) as error:
                raise InputError(f"times must be numbers, or dates such as 2025-01-31: {error}") from None
        requirement = f"times must be {step_count + 1} increasing numbers or dates, one for each state"
        if values.shape != (step_count + 1,):
            raise InputError(f"{requirement}; got shape {values.shape}.")
        is_increasing = values[1:] > values[:-1]
        if not is_increasing.all():
            index = is_increasing.argmin()
            raise InputError(f"{requirement}; got {values[index]} followed by {values[index + 1]}.")
        return cls(values)

    @property
    def has_dates(self) -> bool:
        """Whether the times are dates rather than numbers."""
        return self.times.dtype.kind == "M"

    @cached_property
    def labels(self) -> list[Any]:
        """Each time as a number, or as a date string in the coarsest unit that represents all times exactly."""
        if not self.has_dates:
            return self.times.tolist()
        for unit in ("D", "s", "us"):
            truncated = self.times.astype(f"datetime64[{unit}]")
            if (truncated == self.times).all():
                break
        return [text.replace("T", " ") for text in truncated.astype(str).tolist()]

    def count_steps_per(self, duration: np.timedelta64) -> int:
        """Return the number of steps in `duration`, or 0 if it is not an integer or the times are not dates."""
        if not self.has_dates:
            return 0
        step_count = float(duration / np.median(np.diff(self.times)))
        return round(step_count) if abs(step_count - round(step_count)) < STEP_COUNT_TOLERANCE else 0

    def format_duration(self, step_count: int) -> str:
        """Format `step_count` in hours, days or weeks if a step is one of those, and otherwise in steps."""
        for unit_name, duration in _DURATION_UNITS.items():
            if self.count_steps_per(duration) == 1:
                return format_count(step_count, unit_name)
        return format_count(step_count, "step")

    def format_time(self, step: int) -> str:
        """Format the start of `step` for use in a sentence, such as "2025-01-31" or "time 12"."""
        return self.labels[step] if self.has_dates else f"time {self.labels[step]}"

    def find_step(self, time: Any) -> int:
        """Return the first step that starts at or after `time`, which is a date if the index has dates."""
        return int(np.searchsorted(self.times, _to_datetimes(time) if self.has_dates else time))

    def count_window_steps(self, window: WindowSpec) -> int:
        """Return how many of the last steps `window` covers. The caller validates a `window` that is a number."""
        if isinstance(window, str):
            window = _parse_window(window.strip())
        if not isinstance(window, date | timedelta | np.datetime64 | np.timedelta64):
            return window
        if not self.has_dates:
            raise InputError(
                "The panel's times are not dates, so window must be a number of steps; got a duration or a date."
            )
        if isinstance(window, timedelta | np.timedelta64):
            start_time = self.times[-1] - np.asarray(window, "timedelta64[us]")
        else:
            start_time = _to_datetimes(window)
        if not self.times[0].astype("datetime64[D]") <= start_time <= self.times[-2]:
            raise InputError(
                f"window must start from {self.labels[0]} to {self.labels[-2]}; "
                f"got a window that starts on {start_time.astype('datetime64[D]')}."
            )
        return len(self.times) - 1 - self.find_step(start_time)


def _parse_window(text: str) -> int | np.datetime64 | np.timedelta64:
    """Parse `text` as a duration, a date or a step count."""
    try:
        duration_match = _DURATION_PATTERN.fullmatch(text)
        if duration_match:
            unit = next(duration for name, duration in _DURATION_UNITS.items() if duration_match[name])
            return int(duration_match["count"]) * unit
        return np.datetime64(text) if _DATE_PATTERN.fullmatch(text) else int(text)
    except ValueError:
        raise InputError(
            "Windows are whole numbers of steps, durations such as 36h, 28d or 4w, or dates such as 2025-01-31; "
            f"got {text!r}."
        ) from None


def _to_datetimes(values: Any) -> np.ndarray:
    # NumPy warns when it converts a time with a time zone to UTC. UTC keeps the steps regular, so that is safe.
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        return np.asarray(values).astype("datetime64[us]")
