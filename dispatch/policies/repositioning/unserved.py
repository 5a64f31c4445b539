"""The `+unserved` repositioner, after Alonso-Mora et al. (PNAS 2017)."""

import numpy as np
from scipy.spatial import KDTree

from dispatch.matching.matcher import match
from dispatch.planning.policy import Repositioner
from simulator.observation.free_drivers import FreeDrivers, Moves

MIN_CANDIDATES = 8
MAX_CANDIDATES = 64


class UnservedOrderRepositioner(Repositioner):
    """Sends a free driver to the origin of each unserved order, minimising the total distance.

    An order that is still waiting attracts another driver at each call.
    """

    remembers = False

    interval_s = 30.0  # Tuned with benchmarks/manhattan.py.

    def move(self, drivers: FreeDrivers) -> Moves:
        order_indices = drivers.unserved_orders
        available_rows = np.flatnonzero(~drivers.is_repositioning)
        if len(order_indices) == 0 or len(available_rows) == 0:
            order_matches = np.empty(0, np.intp)
            driver_matches = np.empty(0, np.intp)
        else:
            order_points = _stack_coordinates(drivers.requests[order_indices])
            driver_points = _stack_coordinates(drivers.positions[available_rows])
            if len(order_points) <= len(driver_points):
                order_matches, driver_matches = _match_points(order_points, driver_points)
            else:
                driver_matches, order_matches = _match_points(driver_points, order_points)
        orders = drivers.requests[order_indices[order_matches]]
        driver_indices = drivers.driver[available_rows[driver_matches]]
        return Moves(driver_indices, orders["origin_lat"], orders["origin_lng"], orders["origin_cell"])


def _stack_coordinates(records: np.ndarray) -> np.ndarray:
    return np.column_stack([records["x"], records["y"]])


def _match_points(smaller_set: np.ndarray, larger_set: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices in each set of a minimum-distance matching.

    The candidates of each point of `smaller_set` are its nearest neighbours in `larger_set`.
    """
    candidate_count = min(np.clip(len(smaller_set), MIN_CANDIDATES, MAX_CANDIDATES), len(larger_set))
    distance_m, neighbours = KDTree(larger_set).query(smaller_set, range(1, candidate_count + 1))
    smaller_indices = np.repeat(np.arange(len(smaller_set)), candidate_count)
    larger_indices = neighbours.ravel()
    matched_pairs = match(smaller_indices, larger_indices, -distance_m.ravel())
    return smaller_indices[matched_pairs], larger_indices[matched_pairs]
