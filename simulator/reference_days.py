"""A compact summary of the days from which a city is built. Each day is read once and then released."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from hexcommon.units import DAY_S, HOURS_PER_DAY
from simulator.day import DATA_GAP_S, DEST_ROW, Day, to_timestamps

# A slot is the interval of the day at which the fleet is sized.
SLOT_S = 600
SLOTS_PER_DAY = DAY_S // SLOT_S
SMOOTHING_SLOTS = 7
# An hour is active if it has at least this fraction of the orders of the busiest hour.
MIN_ACTIVE_HOUR_FRACTION = 0.01
MAX_SAMPLED_TRIPS_PER_DAY = 10_000
_SAMPLED_COLUMNS = ["origin_lat", "origin_lng", "dest_lat", "dest_lng", "duration_s"]


@dataclass(frozen=True)
class ReferenceDays:
    """The statistics and samples that `City.from_reference_days` needs."""

    trips: Day  # A sample of every day's orders, moved to the first date.
    cells: list[np.ndarray]  # For each day, the H3 ids of its origins and destinations.
    arrival_counts: pd.Series  # The number of trips that end in each cell, indexed by H3 id.
    concurrent_rides: np.ndarray  # The rides in progress in each slot, if every order were served.
    active_hours: np.ndarray  # For each hour of the day, whether it has more than a few orders.
    description: str  # Which days these are, for messages.

    @classmethod
    def from_days(cls, days: Iterable[Day], description: str = "") -> ReferenceDays:
        """Summarise `days`, which must not be empty."""
        ride_totals = np.zeros(SLOTS_PER_DAY)
        covering_day_counts = np.zeros(SLOTS_PER_DAY)
        hourly_counts = np.zeros(HOURS_PER_DAY)
        samples = []
        cells = []
        arrival_counts = []
        first_day: Day | None = None
        for day in days:
            first_day = first_day or day
            ride_totals += compute_concurrent_rides(day)
            covering_day_counts += _find_covered_slots(day)
            hourly_counts += np.bincount(day.hour % HOURS_PER_DAY, minlength=HOURS_PER_DAY)
            sample = slice(None, None, len(day.hour) // MAX_SAMPLED_TRIPS_PER_DAY + 1)
            request_time = to_timestamps(first_day.date, day.request_s[sample] % DAY_S)
            samples.append(day.orders[_SAMPLED_COLUMNS].iloc[sample].assign(request_time=request_time))
            cells.append(pd.unique(day.cells.ravel()))
            arrival_counts.append(pd.Series(day.cells[DEST_ROW]).value_counts(sort=False))
        assert first_day, "days must contain at least one day"

        trips = pd.concat(samples).sort_values("request_time", kind="stable", ignore_index=True)
        return cls(
            trips=Day(first_day.date, trips, first_day.resolution),
            cells=cells,
            arrival_counts=pd.concat(arrival_counts).groupby(level=0).sum(),
            concurrent_rides=_compute_smoothed_mean(ride_totals, covering_day_counts),
            active_hours=hourly_counts >= MIN_ACTIVE_HOUR_FRACTION * hourly_counts.max(),
            description=description,
        )


def compute_concurrent_rides(day: Day) -> np.ndarray:
    """Return, for each slot, the mean number of rides in progress if its orders' arrival rate were sustained."""
    return np.bincount(_compute_slots(day) % SLOTS_PER_DAY, day["duration_s"], SLOTS_PER_DAY) / SLOT_S


def _compute_smoothed_mean(totals: np.ndarray, day_counts: np.ndarray) -> np.ndarray:
    """Return `totals / day_counts` over a moving window, interpolated across the slots that no day covers."""
    window = np.ones(SMOOTHING_SLOTS)
    totals = np.convolve(totals, window, "same")
    day_counts = np.convolve(day_counts, window, "same")
    covered_slots = np.flatnonzero(day_counts)
    return np.interp(
        np.arange(SLOTS_PER_DAY), covered_slots, totals[covered_slots] / day_counts[covered_slots]
    )


def _compute_slots(day: Day) -> np.ndarray:
    return (day.request_s / SLOT_S).astype(np.intp)


def _find_covered_slots(day: Day) -> np.ndarray:
    """Return a mask of the slots from the first to the last order of `day`, except those within data gaps."""
    is_covered = np.zeros(SLOTS_PER_DAY, bool)
    after_gap = np.flatnonzero(np.diff(day.request_s) > DATA_GAP_S) + 1
    for slots in np.split(_compute_slots(day), after_gap):
        is_covered[np.arange(slots[0], slots[-1] + 1) % SLOTS_PER_DAY] = True
    return is_covered
