"""The input and the output of a repositioner."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from simulator.geo.grid import Grid
from simulator.observation.buffer import FREE_NOW, ObservationBuffer


@dataclass(frozen=True)
class FreeDrivers:
    """The free drivers on duty, which are passed to `Repositioner.move`.

    Each array except `requests` and `unserved_orders` has one element per driver. `len` gives their number.

    Attributes
    ----------
    time_s : float
        The current time, in seconds from local midnight.
    driver : numpy.ndarray
        The driver's index in the day, as in `Pairs.driver`.
    cell : numpy.ndarray
        The driver's cell, as an index into `briefing.grid.cells`.
    destination_cell : numpy.ndarray
        The cell to which a repositioning driver is heading; for any other driver, `cell`.
    is_repositioning : numpy.ndarray
        Whether the driver is on a move that a repositioner requested.
    idle_s : numpy.ndarray
        The time since the driver's shift began, or since the last ride, repositioning move or instruction to
        stand still ended. It is 0 while the driver is repositioning.
    speed_mps : float
        The straight-line speed of empty vehicles in the current hour, over a distance of one kilometre.
    positions : numpy.ndarray
        The driver's record, as in `Pairs.positions`. `briefing.plane.to_lat_lng` converts it to degrees.
    requests : numpy.ndarray
        A read-only record of each order requested so far, as in `Pairs.requests`.
    unserved_orders : numpy.ndarray
        The indices into `requests` of the orders that are waiting, or that expired since the previous call.
    """

    time_s: float
    driver: np.ndarray
    cell: np.ndarray
    destination_cell: np.ndarray
    is_repositioning: np.ndarray
    idle_s: np.ndarray
    speed_mps: float
    positions: np.ndarray
    requests: np.ndarray
    unserved_orders: np.ndarray

    @classmethod
    def from_buffer(
        cls, buffer: ObservationBuffer, speed_mps: float, order_count: int, unserved_orders: np.ndarray
    ) -> FreeDrivers:
        """Collect the free drivers from `buffer`, in which `order_count` orders have been published."""
        now_s = buffer.now_s.item(0)
        driver_indices = np.flatnonzero(buffer.positions["free_s"] == FREE_NOW)
        positions = buffer.positions.take(driver_indices)
        is_repositioning = positions["destination_cell"] >= 0
        cell = positions["cell"].copy()
        return cls(
            time_s=now_s,
            driver=driver_indices,
            cell=cell,
            destination_cell=np.where(is_repositioning, positions["destination_cell"], cell),
            is_repositioning=is_repositioning,
            idle_s=np.where(is_repositioning, 0, now_s - positions["idle_since_s"]),
            speed_mps=speed_mps,
            positions=positions,
            requests=buffer.requests[:order_count],
            unserved_orders=unserved_orders,
        )

    def __len__(self) -> int:
        return len(self.driver)


class Moves(NamedTuple):
    """The destinations to which free drivers are sent, with one array element per driver.

    Attributes
    ----------
    driver : numpy.ndarray
        The driver's index in the day.
    lat, lng : numpy.ndarray
        The destination, in degrees.
    cell : numpy.ndarray
        The destination's index into `briefing.grid.cells`. With -1 the driver stands still, and the idle time
        restarts from 0.
    """

    driver: np.ndarray
    lat: np.ndarray
    lng: np.ndarray
    cell: np.ndarray

    @classmethod
    def from_cells(cls, grid: Grid, drivers: np.ndarray, cells: np.ndarray) -> Moves:
        """Send `drivers` to the centres of `cells` of `grid`, omitting each driver whose cell is -1."""
        has_destination = cells >= 0
        destinations = cells[has_destination]
        return cls(drivers[has_destination], grid.lat[destinations], grid.lng[destinations], destinations)
