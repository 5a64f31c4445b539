"""Fleets that come from the user's data: a table of shifts, or the drivers of a platform's log."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from hexcommon.errors import InputError
from hexcommon.units import DAY_S, KILOMETRE_M
from simulator.day import Day
from simulator.geo.sphere import compute_distance_m
from simulator.trip_log import MAX_TRIP_GAP_S, TripLog

# A fleet table is rejected if every driver is farther than this from a sample of the origins.
MAX_FLEET_DISTANCE_KM = 500
SAMPLED_ORIGIN_COUNT = 10


class LoggedFleet:
    """A `Fleet` of the shifts that are inferred from each day's trips."""

    has_fixed_hours = True
    description = (
        "The fleet's shifts are inferred from the drivers in the orders, so they reflect when and where drivers were "
        "needed. That suits validation, and is optimistic for every policy."
    )

    def build_shifts(self, day: Day, seed: int, factor: float = 1.0) -> pd.DataFrame:
        """See `Fleet.build_shifts`."""
        if "driver_id" not in day.orders:
            raise InputError(
                "--fleet from-orders needs a driver_id in the orders. Map it with --column driver_id=COLUMN."
            )
        shifts = TripLog(day).inferred_shifts
        if shifts.empty:
            raise InputError(f"No completed order of {day.date} has a driver_id, so that day has no fleet.")
        if day.previous_day is None or "driver_id" not in day.previous_day.orders:
            return shifts

        # A shift that continues from the previous day starts at the location and time of the last drop-off.
        last_trips = (
            TripLog(day.previous_day).trips.drop_duplicates("driver_id", keep="last").set_index("driver_id")
        )
        last_trips = last_trips.reindex(shifts["driver_id"]).reset_index(drop=True)
        free_s = last_trips["dropoff_s"] - DAY_S
        is_continued = ~shifts["driver_id"].duplicated() & (shifts["start_s"] - free_s <= MAX_TRIP_GAP_S)
        starts = np.column_stack([last_trips["dest_lat"], last_trips["dest_lng"], free_s])
        shifts.loc[is_continued, ["lat", "lng", "start_s"]] = starts[is_continued]
        return shifts


@dataclass(frozen=True)
class TableFleet:
    """A `Fleet` from a `table` that `read_fleet` returned."""

    table: pd.DataFrame

    @property
    def has_fixed_hours(self) -> bool:
        return bool(self.table[["start", "end"]].notna().any(axis=None))

    @property
    def description(self) -> str:
        return f"A fleet of {self.table['driver_id'].nunique():,}, from the fleet table."

    def build_shifts(self, day: Day, seed: int, factor: float = 1.0) -> pd.DataFrame:
        """See `Fleet.build_shifts`."""
        has_timestamps = self.table["start"].dtype.kind == "M"
        rows = self._convert_timestamps(day) if has_timestamps else self._repeat_daily_shifts(day)
        rows = rows.fillna({"start_s": -np.inf, "end_s": np.inf})
        rows = rows[(rows["end_s"] > day.start_s) & (rows["start_s"] < day.opens_s + 2 * DAY_S)]
        _check_distance_to_orders(rows, day)
        rows = rows.sort_values(["driver_id", "start_s"], kind="stable", ignore_index=True)
        # A shift that repeats the driver's previous starting location starts wherever the driver is.
        locations = rows[["driver_id", "lat", "lng"]]
        rows.loc[locations.eq(locations.shift()).all(axis=1), ["lat", "lng"]] = np.nan
        return rows[["driver_id", "lat", "lng", "start_s", "end_s"]]

    def _convert_timestamps(self, day: Day) -> pd.DataFrame:
        return self.table.assign(
            start_s=day.to_seconds(self.table["start"]), end_s=day.to_seconds(self.table["end"])
        )

    def _repeat_daily_shifts(self, day: Day) -> pd.DataFrame:
        """Convert times of day to seconds, and repeat each shift with both bounds on the two adjacent days."""
        start_s = self.table["start"].dt.total_seconds()
        end_s = self.table["end"].dt.total_seconds()
        # If a shift has only one bound, and it precedes the opening of the service day, it refers to the next date.
        start_s = start_s.mask(end_s.isna() & (start_s < day.opens_s), start_s + DAY_S)
        end_s = end_s.mask(start_s.isna() & (end_s < day.opens_s), end_s + DAY_S)
        end_s = end_s.mask(end_s <= start_s, end_s + DAY_S)
        shifts = self.table.assign(start_s=start_s, end_s=end_s)
        bounded = shifts.dropna(subset=["start_s", "end_s"])
        adjacent_days = [
            bounded.assign(start_s=bounded["start_s"] + offset_s, end_s=bounded["end_s"] + offset_s)
            for offset_s in (-DAY_S, DAY_S)
        ]
        return pd.concat([shifts, *adjacent_days])


def _check_distance_to_orders(shifts: pd.DataFrame, day: Day) -> None:
    sample = slice(None, None, len(day.orders) // SAMPLED_ORIGIN_COUNT + 1)
    lat = shifts["lat"].to_numpy()[:, None]
    lng = shifts["lng"].to_numpy()[:, None]
    distance_km = (
        compute_distance_m(lat, lng, day["origin_lat"][sample], day["origin_lng"][sample]) / KILOMETRE_M
    )
    if len(shifts) and distance_km.min() > MAX_FLEET_DISTANCE_KM:
        raise InputError(
            f"Every driver of the fleet table is {distance_km.min():,.0f} km from the orders or more. "
            "Check that its lat and lng are not exchanged, and that it is not for another city."
        )


@dataclass(frozen=True)
class CachedShifts:
    """A `Fleet` that returns one day's precomputed shifts, for repeated simulations of that day."""

    table: pd.DataFrame
    description: str
    has_fixed_hours: bool

    def build_shifts(self, day: Day, seed: int, factor: float = 1.0) -> pd.DataFrame:
        """Return a copy of `table`, whatever the arguments."""
        return self.table.copy()
