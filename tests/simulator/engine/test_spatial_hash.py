"""The spatial hash, compared with SciPy's k-d tree."""

import numpy as np
import pytest
from numba import njit
from scipy.spatial import KDTree

from simulator.engine.initialization import make_locations
from simulator.engine.spatial_hash import (
    BLOCK_SIZE,
    find_neighbours,
    make_spatial_hash,
    put_item,
    remove_item,
)
from simulator.geo.plane import Plane

ITEM_COUNT = 10 * BLOCK_SIZE + 3
UPDATE_COUNT = 3000
QUERY_COUNT = 50
RADIUS_M = 2000.0
# In the k-d tree, a removed item has this coordinate on every axis, which no query reaches.
REMOVED_COORDINATE_M = 1e9


@njit(boundscheck=True)
def apply_updates(table, item_indices, locations, is_removal):
    for update in range(len(item_indices)):
        if is_removal[update]:
            remove_item(table, item_indices[update])
        else:
            put_item(table, item_indices[update], locations[update])


@njit(boundscheck=True)
def query_table(table, locations, location_index, neighbours, distances_m):
    return find_neighbours(table, locations[location_index], RADIUS_M, neighbours, distances_m)


# The spreads range from a single deep bin to coordinates that wrap around the table.
@pytest.mark.parametrize("spread_degrees", [0.0, 0.01, 0.05, 3.0])
def test_find_neighbours_matches_kd_tree_after_random_updates(spread_degrees):
    rng = np.random.default_rng(0)
    table = make_spatial_hash(ITEM_COUNT, 1000)
    item_points = np.full((ITEM_COUNT, 3), REMOVED_COORDINATE_M)
    neighbours = np.empty(ITEM_COUNT + 1, np.int32)
    distances_m = np.empty(ITEM_COUNT + 1)
    for removal_probability in (0.1, 0.9, 0.5, 0.0):
        lat, lng = rng.normal([[40], [10]], spread_degrees, (2, UPDATE_COUNT))
        locations = make_locations(Plane(40, 10), lat, lng, 0)
        item_indices = rng.integers(0, ITEM_COUNT, UPDATE_COUNT)
        is_removal = rng.random(UPDATE_COUNT) < removal_probability
        apply_updates(table, item_indices, locations, is_removal)

        points = np.column_stack([locations[axis] for axis in "xyz"])
        for update, item_index in enumerate(item_indices):
            item_points[item_index] = REMOVED_COORDINATE_M if is_removal[update] else points[update]
        tree = KDTree(item_points)
        for location_index in range(UPDATE_COUNT - QUERY_COUNT, UPDATE_COUNT):
            expected = tree.query_ball_point(points[location_index], RADIUS_M)
            neighbour_count = query_table(table, locations, location_index, neighbours, distances_m)
            assert sorted(neighbours[:neighbour_count]) == sorted(expected)
