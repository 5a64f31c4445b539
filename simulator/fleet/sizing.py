"""The number of drivers that an automatic fleet has on duty in each slot."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from hexcommon.units import DAY_S, HOUR_S
from simulator.config import DEFAULT_SUPPLY
from simulator.day import Day
from simulator.geo.grid import compute_cell_ids
from simulator.geo.sphere import EARTH_RADIUS_M
from simulator.reference_days import SLOT_S, SLOTS_PER_DAY, ReferenceDays, compute_concurrent_rides

# `ProportionalSizing` covers the cells, of 5 km² each, in which AREA_TRIP_FRACTION of the trips end.
AREA_RESOLUTION = 7
AREA_TRIP_FRACTION = 0.9
DRIVERS_PER_AREA_CELL = 2

# These three were chosen by benchmarks/tune_fleet.py.
DRIVERS_PER_RIDE = 1.25
SAFETY_FACTOR = 4.0
MAX_UNCOVERED_FRACTION = 0.035

MIN_UNCOVERED_FRACTION = 0.012
# It is independent of rules.radius_m, because a fleet that grew as the radius shrank would hide the radius's effect.
COVERAGE_RADIUS_M = 2000.0
MAX_SAMPLED_PICKUPS = 1000
RECENT_SLOT_COUNT = 3
# This pseudocount damps the response to recent demand, which predicts little when there are few rides.
PRIOR_RIDES = 3.0


class FleetSizing(Protocol):
    """A rule for the number of drivers on duty."""

    @property
    def excess_tolerance(self) -> float:
        """The fraction by which the fleet may exceed the required count before shifts are ended early."""

    @property
    def description(self) -> str:
        """The rule, as a phrase for the user."""

    def compute_driver_counts(self, day: Day) -> np.ndarray:
        """Return the required number of drivers in each slot of `day`, indexed by time of day."""


@dataclass(frozen=True)
class ProportionalSizing:
    """A `FleetSizing` with `supply` drivers per ride in progress on the reference days."""

    supply: float
    concurrent_rides: np.ndarray
    # The shortfall where demand is so sparse that even the peak fleet cannot cover the area.
    coverage_drivers: float
    excess_tolerance: float = 0.0

    @classmethod
    def from_reference_days(cls, reference: ReferenceDays, supply: float) -> ProportionalSizing:
        trips = reference.trips
        cells = compute_cell_ids(trips["dest_lat"], trips["dest_lng"], AREA_RESOLUTION)
        _, trip_counts = np.unique(cells, return_counts=True)
        cumulative_counts = np.cumsum(np.sort(trip_counts)[::-1])
        area_cell_count = int(np.searchsorted(cumulative_counts, AREA_TRIP_FRACTION * len(cells))) + 1
        shortfall = DRIVERS_PER_AREA_CELL * area_cell_count - float(reference.concurrent_rides.max())
        return cls(supply, reference.concurrent_rides, max(shortfall, 0.0))

    @property
    def description(self) -> str:
        text = f"{self.supply:g} drivers on duty per ride in progress (fleet.supply)"
        extra_count = round(self.coverage_drivers * self.supply)
        if extra_count:
            text += f" and {extra_count:,} to cover the area"
        return f"{text}, {_format_range(self.compute_driver_counts())}"

    def compute_driver_counts(self, day: Day | None = None) -> np.ndarray:
        """Return the required number of drivers in each slot. It does not depend on `day`."""
        return (self.concurrent_rides + self.coverage_drivers) * self.supply


@dataclass(frozen=True)
class ServiceLevelSizing:
    """A `FleetSizing` that serves 90% of the orders in every hour, since the real fleet behind a file served all.

    With r rides in progress, it requires DRIVERS_PER_RIDE * r drivers for rides and pickups, plus a reserve. The
    reserve combines SAFETY_FACTOR * sqrt(r) for random variation (square-root staffing) with `coverage_drivers`,
    the number of free drivers that puts one within COVERAGE_RADIUS_M of nearly every order.
    """

    supply: float
    concurrent_rides: np.ndarray
    coverage_drivers: float
    responds: bool = (
        True  # Whether the count follows the day's last half hour, as drivers log on when it is busy.
    )
    excess_tolerance: float = 0.1

    @classmethod
    def from_reference_days(cls, reference: ReferenceDays, supply: float) -> ServiceLevelSizing:
        trips = reference.trips
        pickups = trips.origin_points[:: len(trips.orders) // MAX_SAMPLED_PICKUPS + 1]
        is_within_radius = pickups @ pickups.T > np.cos(COVERAGE_RADIUS_M / EARTH_RADIUS_M)
        nearby_fraction = (is_within_radius.sum(axis=1) - 0.5) / len(pickups)
        # With n free drivers distributed as the pickups are, a pickup is uncovered with probability
        # exp(-n * nearby_fraction).
        driver_counts = np.geomspace(1, 10 * MAX_SAMPLED_PICKUPS, 200)
        uncovered_fraction = np.exp(-driver_counts[:, None] * nearby_fraction).mean(axis=1)
        # In an hour with few orders, random variation alone loses some, so fewer may be uncovered.
        orders_per_hour = max(reference.concurrent_rides.mean() * HOUR_S / trips["duration_s"].mean(), 1e-9)
        allowed_fraction = MAX_UNCOVERED_FRACTION - 2 * np.sqrt(MAX_UNCOVERED_FRACTION / orders_per_hour)
        is_sufficient = uncovered_fraction <= max(allowed_fraction, MIN_UNCOVERED_FRACTION)
        return cls(supply, reference.concurrent_rides, float(driver_counts[is_sufficient.argmax()]))

    @property
    def description(self) -> str:
        driver_counts = self._compute_staffing(self.concurrent_rides)
        text = "enough to serve nine orders in ten"
        if self.coverage_drivers > driver_counts.mean() / 2:
            text += " (most drivers only keep sparse demand within the pickup radius, so utilisation is low)"
        text += f", {_format_range(driver_counts)}"
        if self.responds:
            text += ", and following each day's last half hour"
        return text

    def compute_driver_counts(self, day: Day) -> np.ndarray:
        """See `FleetSizing.compute_driver_counts`."""
        return self._compute_staffing(self._predict_rides(day) if self.responds else self.concurrent_rides)

    def _predict_rides(self, day: Day) -> np.ndarray:
        """Scale the reference rides of each slot by the demand of `day` in the preceding RECENT_SLOT_COUNT slots."""
        first_slot = int(day.start_s // SLOT_S)
        actual_rides = compute_concurrent_rides(day)
        predicted = self.concurrent_rides.copy()
        observed: list[float] = []
        if day.previous_day and day.previous_day.request_s[-1] > DAY_S + day.start_s - SLOT_S:
            # The previous day's data continue into this day without a gap.
            previous_slots = range(first_slot - RECENT_SLOT_COUNT, first_slot)
            observed += compute_concurrent_rides(day.previous_day).take(previous_slots, mode="wrap").tolist()
        for slot in range(first_slot, first_slot + SLOTS_PER_DAY):
            index = slot % SLOTS_PER_DAY
            recent = observed[-RECENT_SLOT_COUNT:]
            if recent:
                baseline = self.concurrent_rides.take(range(slot - len(recent), slot), mode="wrap").mean()
                level = (max(np.mean(recent), recent[-1]) + PRIOR_RIDES) / (baseline + PRIOR_RIDES)
                predicted[index] = max((predicted[index] + PRIOR_RIDES) * level - PRIOR_RIDES, 0)
            observed.append(actual_rides[index])
            if not any(observed[-RECENT_SLOT_COUNT:]):
                # A gap in the data does not predict low demand after it.
                observed.clear()
        return predicted

    def _compute_staffing(self, rides: np.ndarray) -> np.ndarray:
        reserve = np.hypot(SAFETY_FACTOR * np.sqrt(rides), self.coverage_drivers)
        return (DRIVERS_PER_RIDE * rides + reserve) * self.supply / DEFAULT_SUPPLY


def _format_range(driver_counts: np.ndarray) -> str:
    return f"from {max(np.ceil(driver_counts.min()), 1):,.0f} to {np.ceil(driver_counts.max()):,.0f} by time of day"
