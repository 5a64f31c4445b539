"""The information that a policy receives before a day starts."""

from dataclasses import dataclass, field
from datetime import date
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from simulator import cancellation
from simulator.config import RulesConfig
from simulator.districts import Districts
from simulator.geo.grid import Grid
from simulator.geo.plane import Plane


@dataclass(frozen=True)
class Briefing:
    """The context of one run, which is passed to `start` before the day begins.

    Attributes
    ----------
    date : datetime.date
        The date of the simulated day.
    grid : Grid
        The city's H3 cells. Every cell index refers to `grid.cells` (H3 ids), `grid.names` (the ids as text),
        and `grid.lat` and `grid.lng` (the centres).
    plane : Plane
        The local coordinate system of the `x` and `y` fields of records, in metres east and north.
        `plane.to_lat_lng(records)` converts driver positions to degrees.
    rules : Rules
        The scenario's `rules.*` settings.
    seed : int
        The seed of the run.
    timezone : str or None
        The time zone of the orders, if it is known.
    driver_ids : numpy.ndarray
        The id of each driver, by driver index.
    districts : Districts
        The partition of the city into districts. `cell_district` applies it to `grid`.
    seats : int
        The number of seats in each vehicle.
    is_pooling : bool
        Whether rides are shared, so that each pair is an insertion into a vehicle's schedule.
    """

    date: date
    grid: Grid
    plane: Plane
    rules: RulesConfig
    seed: int
    timezone: str | None
    driver_ids: np.ndarray
    districts: Districts = field(default_factory=Districts)
    seats: int = 1
    is_pooling: bool = False

    @cached_property
    def cell_district(self) -> np.ndarray:
        """The district index of each cell of `grid`, from 0. It is the same on every day of a city."""
        return self.districts.compute_indices(self.grid.cells)

    def cancel_chance(self, pickup_m: ArrayLike) -> np.ndarray:
        """Return the city's mean probability that a passenger cancels, by pickup distance.

        Parameters
        ----------
        pickup_m : array_like
            Great-circle distances from driver to order, in metres.

        Returns
        -------
        numpy.ndarray
            The probabilities, with the shape of `pickup_m`.
        """
        distances_m = np.array(pickup_m, float)
        mean_curve = cancellation.build_mean_curve(self.rules)
        return cancellation.compute_cancel_probabilities(mean_curve, distances_m.ravel()).reshape(
            distances_m.shape
        )
