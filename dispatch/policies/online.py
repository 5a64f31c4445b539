"""The `online` policy: location values learnt during the day, as by the winner of the KDD Cup 2020 dispatch track.

The source is the winning team's published code (Beihang University and 4Paradigm).
"""

import math
from typing import Any, NamedTuple

import numpy as np

from dispatch.planning.policy import Policy
from hexcommon.jit.decorators import cache_signature, jit_allocating, jit_inline, make_record_dtype
from learning.values import Values
from simulator.geo.grid import Grid
from simulator.geo.sphere import M_PER_DEGREE
from simulator.observation.briefing import Briefing
from simulator.observation.pairs import Pairs

GAMMA = 0.9
BUCKET_S = 600
CONTEST_ROUND_S = 2

# The winner's cancellation model: the probability is BASE_CANCELLATION_PROBABILITY at distance 0, and is
# multiplied by CANCELLATION_GROWTH with each CANCELLATION_SCALE_M.
BASE_CANCELLATION_PROBABILITY = 0.01
CANCELLATION_GROWTH = 20
CANCELLATION_SCALE_M = 2000

# The table of square tiles wraps around after TILES_PER_SIDE tiles, or about 5 degrees.
TILE_DEGREES = 0.01
TILES_PER_SIDE = 512
# A location is looked up in that table at each of these (lng, lat) offsets.
TILE_OFFSETS_DEGREES = 0.003 * np.array([(3, 1), (1, -3), (-3, -1), (-1, 3), (0, 0)])

# The weight of a pair whose driver is not among the nearest to its order.
REFUSED_WEIGHT = -1.0
# This keeps a weighted mean defined if no state was visited.
VISIT_PSEUDOCOUNT = 1e-9

DRIVER_LOCATION = make_record_dtype(lat="f8", lng="f8", cell="i8")


class _ValueTables(NamedTuple):
    by_cell: np.ndarray  # for each cell of the grid
    by_tile: np.ndarray  # indexed by the result of `_find_tile`


class Online(Policy):
    """Weighs a pair by w = (1 - c) (R + gamma^k V(destination) - V(driver)), and updates V after each round.

    R is the fare, k is the duration in whole buckets, and c = 0.01 * 20^(pickup_m / 2000). V is tile-coded: it is
    the mean of six table entries, one for the cell and five for square tiles around the location. After a round, a
    matched driver adds `step` * w to the six entries, and an unmatched candidate adds `idle_step` * (gamma - 1) V.

    Parameters
    ----------
    values : learning.Values, optional
        The entries start each day at the daily mean of this value function. By default they start at 0.

    Attributes
    ----------
    step : float
        The learning rate for matched drivers.
    idle_step : float
        The learning rate for unmatched drivers, per round of CONTEST_ROUND_S.
    nearest : int
        The number of nearest drivers that each order considers.
    """

    remembers = False
    refuse_negative = True

    step = 0.025
    idle_step = 0.1  # Tuned with benchmarks/tune_policies.py. The winner's value is 0.025.
    nearest = 11

    def __init__(self, values: Values | None = None) -> None:
        self.values = values

    def start(self, briefing: Briefing) -> None:
        self._tables = _initialize_tables(briefing.grid, self.values)
        self._matched_learning_rate = min(float(self.step), 1.0)
        self._idle_learning_rate = min(self.idle_step * briefing.rules.round_s / CONTEST_ROUND_S, 1.0)

    def weigh(self, pairs: Pairs) -> np.ndarray:
        order_indices, driver_indices, pickup_m = pairs.edges()
        self._weights, self._driver_locations = _compute_weights(
            self._tables,
            int(self.nearest),
            pairs.requests(),
            pairs.positions(),
            order_indices,
            driver_indices,
            pickup_m,
            pairs.pickup_s,
        )
        return self._weights

    def matched(self, pairs: Pairs, chosen: np.ndarray) -> None:
        _, driver_indices, _ = pairs.edges()
        _update_tables(
            self._tables,
            driver_indices,
            self._weights,
            self._driver_locations,
            chosen,
            self._matched_learning_rate,
            self._idle_learning_rate,
        )


def _initialize_tables(grid: Grid, values: Values | None) -> _ValueTables:
    """Return tables that hold the visit-weighted daily mean of `values`, or zeros if `values` is None."""
    tables = _ValueTables(np.zeros(len(grid.cells)), np.zeros((TILES_PER_SIDE, TILES_PER_SIDE)))
    if values is None:
        return tables
    grid_values = values.reindex_cells(grid.cells)
    bucket_weights = grid_values.visits.sum(axis=1) + VISIT_PSEUDOCOUNT
    tables.by_cell[:] = np.average(grid_values.table, axis=0, weights=bucket_weights)

    # Each tile gets the mean value of the cells whose centres look it up.
    lookup_points = np.column_stack([grid.lng, grid.lat]) + TILE_OFFSETS_DEGREES[:, None]
    tile_indices = tuple(np.floor(lookup_points / TILE_DEGREES).astype(int).T % TILES_PER_SIDE)
    lookup_counts = np.zeros_like(tables.by_tile)
    np.add.at(tables.by_tile, tile_indices, tables.by_cell[:, None])
    np.add.at(lookup_counts, tile_indices, 1)
    tables.by_tile[:] /= np.maximum(lookup_counts, 1)
    return tables


@jit_inline
def _find_tile(lat: float, lng: float, offset_index: int) -> tuple[int, int]:
    """Return the east and north indices of the tile at one of TILE_OFFSETS_DEGREES from a location."""
    east = (lng + TILE_OFFSETS_DEGREES[offset_index, 0]) / TILE_DEGREES
    north = (lat + TILE_OFFSETS_DEGREES[offset_index, 1]) / TILE_DEGREES
    return math.floor(east) % TILES_PER_SIDE, math.floor(north) % TILES_PER_SIDE


@jit_inline
def _compute_value(tables: _ValueTables, lat: float, lng: float, cell: int) -> float:
    """Return V at a location: the mean of its cell's entry and its tiles' entries."""
    total = tables.by_cell[cell]
    for offset_index in range(len(TILE_OFFSETS_DEGREES)):
        total += tables.by_tile[_find_tile(lat, lng, offset_index)]
    return total / (len(TILE_OFFSETS_DEGREES) + 1)


@jit_inline
def _add_to_entries(tables: _ValueTables, location: Any, increment: float) -> None:
    """Add `increment` to each table entry of `location`."""
    tables.by_cell[location.cell] += increment
    for offset_index in range(len(TILE_OFFSETS_DEGREES)):
        tables.by_tile[_find_tile(location.lat, location.lng, offset_index)] += increment


@jit_inline
def _locate_driver(location: Any, driver: Any, order: Any) -> None:
    """Set `location` to that of `driver`, to within a few metres, from the coordinates of the nearby `order`."""
    m_per_degree_lng = M_PER_DEGREE * math.cos(math.radians(order.origin_lat))
    location.lat = order.origin_lat + (driver.y - order.y) / M_PER_DEGREE
    location.lng = order.origin_lng + (driver.x - order.x) / m_per_degree_lng
    location.cell = driver.cell


@cache_signature
@jit_allocating
def _compute_weights(
    tables: _ValueTables,
    max_drivers_per_order: int,
    orders: np.ndarray,
    drivers: np.ndarray,
    order_indices: np.ndarray,
    driver_indices: np.ndarray,
    pickup_m: np.ndarray,
    pickup_s: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the weight and the DRIVER_LOCATION of each pair."""
    pair_count = len(order_indices)
    weights = np.empty(pair_count)
    driver_locations = np.empty(pair_count, DRIVER_LOCATION)

    # The pairs need sorting by distance only if some order has too many drivers.
    first_order_index = order_indices.min()
    driver_counts = np.zeros(order_indices.max() - first_order_index + 1, np.int32)
    for order_index in order_indices:
        driver_counts[order_index - first_order_index] += 1
    needs_sorting = driver_counts.max() > max_drivers_per_order
    pair_indices = np.argsort(pickup_m, kind="mergesort") if needs_sorting else np.arange(pair_count)

    driver_counts[:] = 0
    for pair_index in pair_indices:
        order_index = order_indices[pair_index]
        order = orders[order_index]
        location = driver_locations[pair_index]
        _locate_driver(location, drivers[driver_indices[pair_index]], order)
        driver_counts[order_index - first_order_index] += 1
        if driver_counts[order_index - first_order_index] > max_drivers_per_order:
            weights[pair_index] = REFUSED_WEIGHT
            continue
        bucket_count = max(int((pickup_s[pair_index] + order.duration_s) / BUCKET_S), 1)
        destination_value = _compute_value(tables, order.dest_lat, order.dest_lng, order.dest_cell)
        driver_value = _compute_value(tables, location.lat, location.lng, location.cell)
        advantage = order.fare + GAMMA**bucket_count * destination_value - driver_value
        growth = CANCELLATION_GROWTH ** (pickup_m[pair_index] / CANCELLATION_SCALE_M)
        cancellation_probability = min(BASE_CANCELLATION_PROBABILITY * growth, 1.0)
        weights[pair_index] = advantage * (1 - cancellation_probability)
    return weights, driver_locations


@cache_signature
@jit_allocating
def _update_tables(
    tables: _ValueTables,
    driver_indices: np.ndarray,
    weights: np.ndarray,
    driver_locations: np.ndarray,
    matched_pairs: np.ndarray,
    matched_learning_rate: float,
    idle_learning_rate: float,
) -> None:
    """Apply one temporal-difference update per driver: first for the matched drivers, and then for the others."""
    is_updated = np.zeros(driver_indices.max() + 1, np.bool_)
    for pair_index in matched_pairs:
        if not is_updated[driver_indices[pair_index]]:
            is_updated[driver_indices[pair_index]] = True
            _add_to_entries(tables, driver_locations[pair_index], matched_learning_rate * weights[pair_index])
    for pair_index in range(len(driver_indices)):
        if not is_updated[driver_indices[pair_index]]:
            is_updated[driver_indices[pair_index]] = True
            location = driver_locations[pair_index]
            value = _compute_value(tables, location.lat, location.lng, location.cell)
            _add_to_entries(tables, location, idle_learning_rate * (GAMMA - 1) * value)
