"""Compiled operations on LOCATION records: distance, interpolation, and the nearest cell and access node."""

import math
from typing import Any

from hexcommon.jit.decorators import jit_inline, jit_internal
from simulator.engine.spatial_hash import find_neighbours
from simulator.engine.state import SimulationState
from simulator.geo.sphere import EARTH_RADIUS_M
from simulator.observation.buffer import NO_INDEX

NEIGHBOURS_PER_CELL = 6


@jit_inline
def compute_squared_chord(first: Any, second: Any) -> float:
    """Return the squared straight-line distance between two locations, in square metres."""
    return (first.x - second.x) ** 2 + (first.y - second.y) ** 2 + (first.z - second.z) ** 2


@jit_internal
def snap_to_network(state: SimulationState, location: Any) -> None:
    """Set the `access_node` of `location` to the nearest one within the snap distance, or to NO_INDEX."""
    location.access_node = NO_INDEX
    location.access_m = math.inf
    nodes = state.neighbour_indices
    distances_m = state.neighbour_distances_m
    snap_distance_m = state.parameters[0].snap_distance_m
    node_count = find_neighbours(state.access_nodes, location, snap_distance_m, nodes, distances_m)
    for neighbour in range(node_count):
        if distances_m[neighbour] < location.access_m:
            location.access_node = nodes[neighbour]
            location.access_m = distances_m[neighbour]


@jit_inline
def project_to_sphere(state: SimulationState, location: Any, x: float, y: float, z: float) -> None:
    """Set `location` to the radial projection of (`x`, `y`, `z`) on the Earth's surface. Its cell is unchanged."""
    scale = EARTH_RADIUS_M / math.sqrt(x * x + y * y + z * z)
    location.x = x * scale
    location.y = y * scale
    location.z = z * scale
    if len(state.route_s):
        snap_to_network(state, location)


@jit_inline
def interpolate_location(
    state: SimulationState, location: Any, origin: Any, destination: Any, fraction: float
) -> None:
    """Set `location`, including its cell, to the point at `fraction` of the way from `origin` to `destination`."""
    x = origin.x + (destination.x - origin.x) * fraction
    y = origin.y + (destination.y - origin.y) * fraction
    z = origin.z + (destination.z - origin.z) * fraction
    project_to_sphere(state, location, x, y, z)
    location.cell = find_nearest_cell(state, location, destination.cell)


@jit_inline
def find_nearest_cell(state: SimulationState, location: Any, hint_cell: int) -> int:
    """Return the cell whose centre is nearest to `location`, by a greedy walk from `location.cell`.

    Each step also tries `hint_cell`, unless it is NO_INDEX, so that the walk can cross a gap in the grid.
    """
    nearest_cell = location.cell
    min_squared_chord = compute_squared_chord(location, state.cell_centres[nearest_cell])
    current_cell = NO_INDEX
    while current_cell != nearest_cell and min_squared_chord > state.parameters[0].cell_inradius_m2:
        current_cell = nearest_cell
        for direction in range(NEIGHBOURS_PER_CELL + 1):
            is_neighbour = direction < NEIGHBOURS_PER_CELL
            cell = state.cell_neighbours[current_cell, direction] if is_neighbour else hint_cell
            if cell < 0:
                continue
            squared_chord = compute_squared_chord(location, state.cell_centres[cell])
            if squared_chord < min_squared_chord:
                min_squared_chord = squared_chord
                nearest_cell = cell
    return nearest_cell
