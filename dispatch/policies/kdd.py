"""An adapter that runs an unmodified KDD Cup 2020 agent as a policy and as its own repositioner."""

from datetime import datetime, time, timedelta
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np

from dispatch.planning.policy import NamedArrays, Policy, Repositioner
from dispatch.policies.kdd_process import KddAgentProcess
from dispatch.scenario.capabilities import Capability
from hexcommon.errors import InputError
from simulator.config import KddConfig
from simulator.kdd_cup import MAX_CENTRE_DISTANCE_M, NamedLocations, select_controlled_drivers
from simulator.observation.briefing import Briefing
from simulator.observation.free_drivers import FreeDrivers, Moves
from simulator.observation.pairs import Pairs
from simulator.readers import wgs84_to_gcj02

CONTEST_TIMEZONE = "Asia/Shanghai"

SELECTED_WEIGHT = 1.0
REFUSED_WEIGHT = -1.0

# The cell of a move that keeps the driver in place and restarts the idle time.
_STAY_CELL = -1
_INVALID_ID = -1.0


class KddAgent(Policy, Repositioner):
    """Runs the agent in the file `agent_path`, with the `kdd.*` settings `config`.

    The pairs that the agent selects get a positive weight and all others a negative one, so the matcher makes
    exactly the agent's matches. Invalid selections and moves are counted in the metrics `ignored_pairs` and
    `ignored_moves`.
    """

    refuse_negative = True
    interval_s = 20.0
    _capabilities = frozenset({Capability.KDD_AGENT})

    def __init__(self, agent_path: Path, config: KddConfig) -> None:
        self._agent_path = agent_path
        self._config = config
        self._contest_cells = NamedLocations.from_kdd_grid(config.grid) if config.grid else None
        self._process: KddAgentProcess | None = None
        self.repositioner = self

    def start(self, briefing: Briefing) -> None:
        self._briefing = briefing
        self._grid_cells = NamedLocations.from_grid(briefing.grid)
        # The cells by whose names the agent refers to locations.
        self._agent_cells: NamedLocations = self._contest_cells or self._grid_cells
        self._ignored_counts = {"ignored_pairs": 0.0, "ignored_moves": 0.0}
        self.steered = select_controlled_drivers(briefing, self._config.steered)
        if (
            self._agent_cells.find_nearest(briefing.grid.lat, briefing.grid.lng, MAX_CENTRE_DISTANCE_M) < 0
        ).all():
            raise InputError(
                f"the hexagons of kdd.grid={self._config.grid} are not in this city. Unset kdd.grid."
            )
        if self._process is None:
            self._process = KddAgentProcess(self._agent_path, self._config.python)
            self._process.call_method("load")

    def weigh(self, pairs: Pairs) -> np.ndarray:
        assert self._process
        time_fields = self._build_time_fields(pairs.time_s)
        columns = self._build_columns(pairs, time_fields["timestamp"])
        selections = self._process.call_method("dispatch", time_fields, columns)

        # Complex numbers sort lexicographically, so order + i * driver is a key for binary search.
        order_indices, driver_indices, _ = pairs.edges()
        pair_keys = order_indices + 1j * driver_indices
        sorted_pairs = np.argsort(pair_keys, kind="stable")
        weights = np.full(len(pairs), REFUSED_WEIGHT)
        used_orders = set()
        used_drivers = set()
        for order_id, driver_id in selections:
            order_index = _parse_id(order_id)
            driver_index = _parse_id(driver_id)
            key = complex(order_index, driver_index)
            rank = int(np.searchsorted(pair_keys, key, sorter=sorted_pairs))
            pair_index = sorted_pairs[min(rank, len(pair_keys) - 1)]
            was_offered = pair_keys[pair_index] == key
            if was_offered and order_index not in used_orders and driver_index not in used_drivers:
                weights[pair_index] = SELECTED_WEIGHT
                used_orders.add(order_index)
                used_drivers.add(driver_index)
            else:
                self._ignored_counts["ignored_pairs"] += 1
        return weights

    def move(self, drivers: FreeDrivers) -> Moves:
        is_due = np.isin(drivers.driver, self.steered) & (drivers.idle_s >= self._config.idle_s)
        driver_indices = drivers.driver[is_due]
        if len(driver_indices) == 0:
            return Moves.from_cells(self._briefing.grid, driver_indices, np.empty(0, np.intp))
        origins = self._agent_cells.find_nearest(*self._briefing.plane.to_lat_lng(drivers.positions[is_due]))
        destinations = self._query_destinations(drivers.time_s, driver_indices, origins)
        lat = self._agent_cells.lat[destinations]
        lng = self._agent_cells.lng[destinations]
        grid_cells = np.where(destinations == origins, _STAY_CELL, self._grid_cells.find_nearest(lat, lng))
        return Moves(driver_indices, lat, lng, grid_cells)

    def finish(self) -> dict[str, float]:
        return self._ignored_counts

    def _build_time_fields(self, time_s: float) -> dict[str, int]:
        """Return the contest's `timestamp` and `day_of_week` at `time_s` seconds after the day's midnight."""
        timezone = ZoneInfo(self._briefing.timezone or CONTEST_TIMEZONE)
        now = datetime.combine(self._briefing.date, time(), timezone) + timedelta(seconds=time_s)
        return {"timestamp": int(now.timestamp()), "day_of_week": now.weekday()}

    def _build_columns(self, pairs: Pairs, timestamp: int) -> NamedArrays:
        """Return the columns of a `dispatch` request, which has each order and each driver only once."""
        order_indices, driver_indices, pickup_m = pairs.edges()
        unique_orders, order_rows = np.unique(order_indices, return_inverse=True)
        unique_drivers, driver_rows = np.unique(driver_indices, return_inverse=True)
        orders = pairs.requests().take(unique_orders)
        driver_lat, driver_lng = self._briefing.plane.to_lat_lng(pairs.positions().take(unique_drivers))
        # All coordinates are converted in one call, for speed. Outside China they are unchanged.
        lat, lng = wgs84_to_gcj02(
            np.concatenate([orders["origin_lat"], orders["dest_lat"], driver_lat]),
            np.concatenate([orders["origin_lng"], orders["dest_lng"], driver_lng]),
        )
        order_count = len(orders)
        return {
            # One element per order.
            "order_id": unique_orders,
            "fare": orders["fare"],
            "finish_timestamp": timestamp + np.rint(orders["duration_s"]).astype(np.int64),
            "origin_lat": lat[:order_count],
            "origin_lng": lng[:order_count],
            "dest_lat": lat[order_count : 2 * order_count],
            "dest_lng": lng[order_count : 2 * order_count],
            # One element per driver.
            "driver_id": unique_drivers,
            "driver_lat": lat[2 * order_count :],
            "driver_lng": lng[2 * order_count :],
            # One element per pair.
            "order_row": order_rows,
            "driver_row": driver_rows,
            "pickup_m": pickup_m,
            "pickup_s": pairs.pickup_s,
        }

    def _query_destinations(
        self, time_s: float, driver_indices: np.ndarray, origins: np.ndarray
    ) -> np.ndarray:
        """Return each driver's destination among the agent's cells, which is the origin unless the agent sets one."""
        assert self._process
        cell_names = self._agent_cells.names
        cell_by_driver = dict(zip(driver_indices.tolist(), origins.tolist(), strict=True))
        driver_info = [
            {"driver_id": driver_index, "grid_id": cell_names[cell]}
            for driver_index, cell in cell_by_driver.items()
        ]
        payload = {**self._build_time_fields(time_s), "driver_info": driver_info}
        for driver_id, cell_name in self._process.call_method("reposition", payload):
            driver_index = _parse_id(driver_id)
            if driver_index in cell_by_driver and str(cell_name) in cell_names:
                cell_by_driver[driver_index] = cell_names.get_loc(str(cell_name))
            else:
                self._ignored_counts["ignored_moves"] += 1
        return np.array(list(cell_by_driver.values()))


def _parse_id(returned_id: Any) -> float:
    """Convert an id that the agent returned as an integer, a float or a string, or return _INVALID_ID."""
    try:
        return float(returned_id)
    except TypeError, ValueError:
        return _INVALID_ID
