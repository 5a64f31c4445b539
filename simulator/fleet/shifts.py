"""The `Fleet` protocol, and the fleets whose shifts the simulator generates."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
import pandas as pd

from hexcommon.errors import InputError
from hexcommon.units import DAY_S, HOUR_S
from simulator.config import MAX_DRIVERS, FleetConfig
from simulator.day import Day
from simulator.fleet.sizing import FleetSizing
from simulator.random_streams import StreamId, compute_day_key, compute_keys, derive_key, draw_uniform
from simulator.reference_days import SLOT_S, SLOTS_PER_DAY, ReferenceDays

# At most this fraction of a fleet starts the day on a ride.
MAX_OCCUPIED_FRACTION = 0.7
# An older drop-off does not predict where its driver is at the start of the day.
MAX_DROPOFF_AGE_S = HOUR_S
MIN_START_CANDIDATES = 100


class Fleet(Protocol):
    """A source of shifts."""

    @property
    def description(self) -> str:
        """How the fleet was derived, as a sentence for the user."""

    @property
    def has_fixed_hours(self) -> bool:
        """Whether the hours of the shifts come from the user's data."""

    def build_shifts(self, day: Day, seed: int, factor: float = 1.0) -> pd.DataFrame:
        """Return the shifts of `day`, with the columns `driver_id`, `lat`, `lng`, `start_s` and `end_s`.

        A driver's shifts are in adjacent rows, sorted by time. A shift without a location starts wherever the
        driver is. `factor` scales a fleet whose size the user did not specify.
        """


@dataclass(frozen=True)
class InitialLocations:
    """The drop-offs of the reference days, sorted by time of day, from which starting locations are drawn."""

    dropoff_s: np.ndarray
    lat: np.ndarray
    lng: np.ndarray
    description: str  # Which days these are, for messages.

    @classmethod
    def from_reference_days(cls, reference: ReferenceDays) -> InitialLocations:
        trips = reference.trips
        dropoff_s = (trips.request_s + trips["duration_s"]) % DAY_S
        by_time = np.argsort(dropoff_s, kind="stable")
        lat = trips["dest_lat"][by_time].astype(float)
        lng = trips["dest_lng"][by_time].astype(float)
        return cls(dropoff_s[by_time], lat, lng, reference.description)

    def locate_shifts(self, start_s: np.ndarray, end_s: np.ndarray, day: Day, seed: int) -> pd.DataFrame:
        """Return a shift table with one driver for each of `start_s`.

        Each driver starts at a drop-off drawn from the quarter of all drop-offs that precede that time of day.
        """
        driver_ids = np.arange(len(start_s))
        dropoff_count = len(self.dropoff_s)
        candidate_count = max(dropoff_count / 4, min(dropoff_count, MIN_START_CANDIDATES))
        offsets = draw_uniform(compute_keys(driver_ids, seed, day.date), StreamId.START) * candidate_count
        rows = (
            np.searchsorted(self.dropoff_s, start_s % DAY_S) - 1 - offsets.astype(np.intp)
        ) % dropoff_count
        shifts = pd.DataFrame(
            {
                "driver_id": driver_ids,
                "lat": self.lat[rows],
                "lng": self.lng[rows],
                "start_s": start_s,
                "end_s": end_s,
            }
        )
        return _apply_warm_start(shifts, day, seed)


def _apply_warm_start(shifts: pd.DataFrame, day: Day, seed: int) -> pd.DataFrame:
    """Start the first of `shifts` at the locations and times of the previous day's last drop-offs."""
    previous_day = day.previous_day
    if previous_day is None:
        return shifts
    initial_shifts = np.flatnonzero(shifts["start_s"] <= day.start_s)
    dropoff_s = previous_day.request_s + previous_day["duration_s"] - DAY_S
    recent_rides = np.flatnonzero(dropoff_s > day.start_s - MAX_DROPOFF_AGE_S)
    candidate_count = max(len(initial_shifts), round((dropoff_s > day.start_s).sum() / MAX_OCCUPIED_FRACTION))
    candidates = recent_rides[np.argsort(-dropoff_s[recent_rides], kind="stable")[:candidate_count]]
    keys = compute_keys(previous_day["order_id"][candidates], seed, day.date)
    shuffled = candidates[np.argsort(draw_uniform(keys, StreamId.WARM_START))]

    rides = shuffled[: len(initial_shifts)]
    rows = initial_shifts[: len(shuffled)]
    shifts.loc[rows, "lat"] = previous_day["dest_lat"][rides]
    shifts.loc[rows, "lng"] = previous_day["dest_lng"][rides]
    shifts.loc[rows, "start_s"] = np.maximum(dropoff_s[rides], day.start_s)
    return shifts


@dataclass(frozen=True)
class ConstantFleet:
    """A `Fleet` of `driver_count` drivers who are on duty throughout."""

    driver_count: int
    locations: InitialLocations
    has_fixed_hours = False

    @property
    def description(self) -> str:
        return (
            f"A fleet of {self.driver_count:,}, on duty throughout, "
            f"starting where trips end on {self.locations.description}."
        )

    def build_shifts(self, day: Day, seed: int, factor: float = 1.0) -> pd.DataFrame:
        """See `Fleet.build_shifts`."""
        start_s = np.full(self.driver_count, day.start_s)
        end_s = np.full(self.driver_count, np.inf)
        return self.locations.locate_shifts(start_s, end_s, day, seed)


@dataclass(frozen=True)
class AutomaticFleet:
    """A `Fleet` that starts and ends shifts in each slot to follow the driver count that `sizing` requires."""

    config: FleetConfig
    sizing: FleetSizing
    locations: InitialLocations
    has_fixed_hours = False

    @property
    def description(self) -> str:
        return (
            f"Fleet sized from {self.locations.description}: {self.sizing.description}, "
            f"in shifts of about {self.config.shift_h:g} h."
        )

    def build_shifts(self, day: Day, seed: int, factor: float = 1.0) -> pd.DataFrame:
        """See `Fleet.build_shifts`."""
        start_s = np.empty(0)
        end_s = np.empty(0)
        day_end_s = day.opens_s + DAY_S
        required_counts = np.maximum(np.ceil(self.sizing.compute_driver_counts(day) * factor), 1).astype(
            np.intp
        )
        for slot in range(int(day.start_s // SLOT_S), int(day_end_s // SLOT_S)):
            now_s = max(slot * SLOT_S, day.start_s)
            active_shifts = np.flatnonzero(end_s > now_s)
            required_count = required_counts[slot % SLOTS_PER_DAY]
            excess_count = len(active_shifts) - required_count
            if excess_count >= 0:
                leaving_count = max(excess_count - int(self.sizing.excess_tolerance * required_count), 0)
                by_end = np.argsort(end_s[active_shifts], kind="stable")
                end_s[active_shifts[by_end[:leaving_count]]] = now_s
            else:
                new_end_s = self._draw_shift_ends(
                    len(start_s), -excess_count, now_s, compute_day_key(seed, day.date)
                )
                start_s = np.append(start_s, np.full(len(new_end_s), now_s))
                end_s = np.append(end_s, new_end_s)
        # The last shifts stay open, because no new driver starts for the orders that still wait at the day's end.
        end_s[end_s == day_end_s] = np.inf
        return self.locations.locate_shifts(start_s, end_s, day, seed)

    def _draw_shift_ends(self, first_driver: int, count: int, now_s: float, day_key: np.uint64) -> np.ndarray:
        """Return the end times of `count` shifts that start at `now_s`, for the drivers from `first_driver` on."""
        if first_driver + count > MAX_DRIVERS:
            raise InputError(
                f"The fleet needs over {MAX_DRIVERS:,} drivers a day. Lower fleet.supply from {self.config.supply:g}."
            )
        keys = derive_key(np.arange(first_driver, first_driver + count, dtype=np.uint64) + day_key, 0)
        length_s = self.config.shift_h * HOUR_S * (0.5 + draw_uniform(keys, StreamId.SHIFT))
        if first_driver == 0:
            # The first drivers of the day are already partway through their shifts.
            length_s *= draw_uniform(keys, StreamId.START)
        # A shift ends at a slot boundary, when a replacement can start.
        return (np.floor((now_s + length_s) / SLOT_S) + 1) * SLOT_S
