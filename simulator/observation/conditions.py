"""The input of a pricer."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Conditions:
    """Supply and demand by cell, which is passed to `Pricer.price`.

    Each array has one element for each cell of `briefing.grid.cells`. An order counts in the cell of its origin.

    Attributes
    ----------
    time_s : float
        The current time, in seconds from local midnight.
    multiplier : numpy.ndarray
        The fare multiplier that has applied until now.
    free : numpy.ndarray
        The number of free drivers.
    fetching : numpy.ndarray
        The number of orders whose driver is en route to the pickup.
    waiting : numpy.ndarray
        The number of orders that have no driver yet.
    requests : numpy.ndarray
        The number of fares quoted since the previous call of `price`.
    priced_out : numpy.ndarray
        The number of those quotes that the passenger rejected.
    """

    time_s: float
    multiplier: np.ndarray
    free: np.ndarray
    fetching: np.ndarray
    waiting: np.ndarray
    requests: np.ndarray
    priced_out: np.ndarray
