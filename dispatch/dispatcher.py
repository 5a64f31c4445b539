"""Assignment of a real platform's orders to its drivers by a saved policy."""

from datetime import date
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from dispatch.planning.planner import Planner
from dispatch.planning.resolved_policy import ResolvedPolicy
from dispatch.policies.loader import restore_saved_policy
from dispatch.policies.saved import SavedPolicy
from hexcommon.errors import InputError
from hexcommon.units import HOURS_PER_DAY
from simulator.city import City
from simulator.config import MAX_DRIVERS, FleetConfig
from simulator.engine.live_round import LiveRoundBuilder
from simulator.fleet.cruising_model import CruisingModel
from simulator.fleet.fleet_sources import LoggedFleet
from simulator.observation.briefing import Briefing
from simulator.readers.rounds import parse_round_time, read_drivers, read_waiting_orders

_ONE_SECOND = np.timedelta64(1, "s")


class Dispatcher:
    """Matches a real platform's rounds with a saved policy, through the same code that the simulator runs.

    Create one with `Dispatcher.load`. Call `assign` once per round, in time order, from one thread. The dispatcher
    keeps the policy's running state for the current day, and resets it on a new day or when the time decreases.
    It assigns one ride at a time, and does not use a saved repositioner or pricer.

    Parameters
    ----------
    saved_policy : SavedPolicy
        The contents of a policy file.
    """

    def __init__(self, saved_policy: SavedPolicy) -> None:
        self._saved_policy = saved_policy
        policy = restore_saved_policy(saved_policy)
        policy.repositioner = None
        policy.pricer = None
        self._policy = ResolvedPolicy.from_policy(policy)
        # The caller supplies the drivers of each round, so the fleet arguments are placeholders.
        self._city = City(
            saved_policy.rules,
            FleetConfig(idle="stay"),
            saved_policy.plane,
            saved_policy.grid,
            saved_policy.travel_times,
            CruisingModel(),
            LoggedFleet(),
            np.ones(HOURS_PER_DAY),
        )
        self._day: date | None = None
        self._last_round_s = 0.0

    @classmethod
    def load(cls, path: str | Path) -> Dispatcher:
        """Load a dispatcher from a policy file.

        Parameters
        ----------
        path : str or pathlib.Path
            A file written by `dispatch learn --policy NAME --out PATH`.

        Returns
        -------
        Dispatcher
            A dispatcher that has not assigned a round yet.

        Raises
        ------
        InputError
            If the file is missing or damaged, or has another format or a later format version.
        """
        return cls(SavedPolicy.from_file(Path(path).expanduser()))

    def assign(self, time: Any, orders: Any, drivers: Any) -> pd.DataFrame:
        """Match the waiting orders of one round to drivers.

        Parameters
        ----------
        time : str, datetime or pandas.Timestamp
            The time of the round, on the city's clock. A time with a time zone is converted if the policy was
            fitted to orders with a time zone.
        orders : pandas.DataFrame, list of dict, or path
            All waiting orders, with `order_id`, `origin_lat`, `origin_lng`, `dest_lat`, `dest_lng`, `duration_s`
            and `fare`. The optional `request_time` defaults to `time`.
        drivers : pandas.DataFrame, list of dict, or path
            The drivers, with `driver_id`, `lat` and `lng`. A driver whose optional `free_time` is after `time` is
            on a ride that ends at that time and location, and is not matched.

        Returns
        -------
        pandas.DataFrame
            One row per match, with `order_id`, `driver_id`, `pickup_m` and `pickup_s`, in the row order of
            `orders`. Pass an unmatched order again in the next round.

        Raises
        ------
        InputError
            If `time` is invalid, if a row is blank, impossible or repeated, or if there are too many drivers.
        """
        timezone = self._saved_policy.timezone
        round_time = parse_round_time(time, timezone)
        order_columns = read_waiting_orders(orders, timezone)
        driver_columns = read_drivers(drivers, timezone)
        driver_count = len(driver_columns["lat"])
        if driver_count > MAX_DRIVERS:
            raise InputError(f"drivers must have at most {MAX_DRIVERS:,} rows, got {driver_count:,}.")

        day = (round_time - int(self._saved_policy.day_start_s) * _ONE_SECOND).astype("datetime64[D]")
        now_s = float((round_time - day) / _ONE_SECOND)
        if day.item() != self._day or now_s < self._last_round_s:
            self._start_day(day.item())
        self._last_round_s = now_s

        # `fmin` also replaces a missing request time with the time of the round.
        order_columns["request_s"] = np.fmin((order_columns["request_time"] - day) / _ONE_SECOND, now_s)
        driver_columns["free_s"] = (driver_columns["free_time"] - day) / _ONE_SECOND
        return self._match_round(now_s, order_columns, driver_columns)

    def _match_round(
        self, now_s: float, order_columns: dict[str, np.ndarray], driver_columns: dict[str, np.ndarray]
    ) -> pd.DataFrame:
        """Find and match the candidate pairs at `now_s`, and return the table that `assign` describes."""
        pairs, order_row_by_pair = self._round_builder.build_pairs(now_s, order_columns, driver_columns)
        pair_indices = self._planner.assign_pairs(pairs) if len(pairs) else np.empty(0, np.intp)
        assert isinstance(pair_indices, np.ndarray), "the candidate lists of a live round are never truncated"
        pair_indices = pair_indices[np.argsort(order_row_by_pair[pair_indices])]
        return pd.DataFrame(
            {
                "order_id": order_columns["order_id"][order_row_by_pair[pair_indices]],
                "driver_id": driver_columns["driver_id"][pairs.driver[pair_indices]],
                "pickup_m": pairs.pickup_m[pair_indices],
                "pickup_s": pairs.pickup_s[pair_indices],
            }
        )

    def _start_day(self, day: date) -> None:
        """Reset the running state of the policy and of the round builder for `day`."""
        saved = self._saved_policy
        seed = 0
        # Built-in policies use only the number of driver ids, so a placeholder without memory is enough.
        driver_ids = np.broadcast_to(0, MAX_DRIVERS)
        briefing = Briefing(day, saved.grid, saved.plane, saved.rules, seed, saved.timezone, driver_ids)
        # Prefill the cached property, because the file stores only each cell's district index.
        vars(briefing)["cell_district"] = saved.cell_district
        self._planner = Planner(self._policy, briefing)
        self._round_builder = LiveRoundBuilder(self._city, briefing)
        self._day = day
