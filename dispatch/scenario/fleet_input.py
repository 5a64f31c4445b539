"""The fleet that the `fleet.file` setting names: a fleet table, or the drivers in the orders."""

from dataclasses import dataclass
from datetime import date
from typing import Any

import pandas as pd

from dispatch.scenario.day_selection import DaySelection
from dispatch.scenario.schema import Scenario
from hexcommon.errors import InputError
from simulator.config import FROM_ORDERS, MAX_DRIVERS
from simulator.fleet.fleet_sources import LoggedFleet, TableFleet
from simulator.fleet.shifts import Fleet
from simulator.readers import read_fleet


@dataclass(frozen=True)
class FleetInput:
    """The user's fleet. If `table` is None and `is_from_orders` is false, the city sizes its own fleet."""

    table: pd.DataFrame | None = None
    is_from_orders: bool = False
    day_start_h: int = 0

    @classmethod
    def from_scenario(cls, scenario: Scenario, days: DaySelection, source: Any = None) -> FleetInput:
        """Read `scenario.fleet.file`, or `source` (a path or a DataFrame) if it is not None."""
        if not scenario.fleet.file:
            return cls()
        if str(scenario.fleet.file) == FROM_ORDERS:
            if not days.has_order_files or scenario.split_day:
                raise InputError(
                    "--fleet from-orders needs --orders with a driver_id, and cannot be used with --split-day."
                )
            return cls(is_from_orders=True)
        table = read_fleet(scenario.fleet.file if source is None else source, days.timezone)
        if len(table) > MAX_DRIVERS:
            raise InputError(f"The fleet table has {len(table):,} rows; the limit is {MAX_DRIVERS:,}.")
        return cls(table, day_start_h=days.day_start_h)

    def make_fleet(self) -> Fleet | None:
        """Return the simulator's fleet, or None if the city has to size one."""
        if self.is_from_orders:
            return LoggedFleet()
        return None if self.table is None else TableFleet(self.table)

    def check_coverage(self, dates: list[date]) -> None:
        """Raise InputError if `table` has dated shifts, and none of them covers one of `dates`.

        A shift that began on an earlier day counts only if it lasts beyond the middle of the day.
        """
        if self.table is None or self.table["start"].dtype.kind != "M":
            return
        shift_starts = self.table["start"].fillna(pd.Timestamp.min)
        shift_ends = self.table["end"].fillna(pd.Timestamp.max)
        uncovered_dates = []
        for day in dates:
            day_start = pd.Timestamp(day) + pd.Timedelta(hours=self.day_start_h)
            day_middle = day_start + pd.Timedelta(days=0.5)
            day_end = day_start + pd.Timedelta(days=1)
            covers_day = (shift_starts < day_end) & ((shift_starts >= day_start) | (shift_ends > day_middle))
            if not covers_day.any():
                uncovered_dates.append(day)
        if uncovered_dates:
            raise make_missing_shifts_error(uncovered_dates)


def make_missing_shifts_error(dates: list[date]) -> InputError:
    """Return the error for `dates` on which the fleet table has no driver on duty."""
    return InputError(
        f"The fleet table has no shift on {', '.join(map(str, dates))}, so no driver would be on duty. Add "
        "shifts, or exclude those days with --days. Shifts written as times of day repeat daily."
    )
