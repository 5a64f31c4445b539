"""The H3 cells of a city: their adjacency, and the cell of each location."""

from dataclasses import dataclass
from functools import lru_cache
from itertools import chain, repeat
from typing import NamedTuple

import h3.api.basic_int as h3
import numpy as np
import pandas as pd

from hexcommon.errors import InputError
from hexcommon.jit.decorators import jit_allocating
from simulator.geo.sphere import compute_distance_m, to_points

MAX_CELLS = 300_000
SIDE_COUNT = 6
# For fewer locations, calling H3 on each is faster than computing a cell's edges.
MIN_LOCATIONS_PER_SQUARE = 12
_APPROXIMATE_KM_PER_DEGREE = 111
_NULL_CELL = 0
# A point that is not inside every edge by this margin is left to H3.
_EDGE_MARGIN = 1e-14


@dataclass(frozen=True)
class Grid:
    """The cells that contain an origin or a destination, and the ring around them.

    The engine, the log and policies refer to a cell by its index in `cells`.

    Attributes
    ----------
    cells : numpy.ndarray
        The H3 id of each cell, as uint64.
    neighbours : numpy.ndarray
        The indices of the adjacent cells, with shape (cells, 6). An entry is -1 for a neighbour outside the
        grid, and for the sixth neighbour of a pentagon.
    lat, lng : numpy.ndarray
        The centre of each cell, in degrees.
    """

    cells: np.ndarray
    neighbours: np.ndarray
    lat: np.ndarray
    lng: np.ndarray

    @classmethod
    def from_visited_cells(cls, *cells_by_day: np.ndarray) -> Grid:
        """Build the grid of the H3 ids in `cells_by_day` and their neighbours. A later day only appends cells."""
        ordered_ids: dict[int, None] = {}
        for cells in cells_by_day:
            visited_ids = pd.unique(cells).tolist()
            _check_cell_count(len(visited_ids))
            rings = (_get_cell_geometry(cell).neighbours for cell in visited_ids)
            ordered_ids |= dict.fromkeys(sorted(set(visited_ids).union(*rings) - {_NULL_CELL}))
            _check_cell_count(len(ordered_ids))
        return cls.from_cell_ids(list(ordered_ids))

    @classmethod
    def from_cell_ids(cls, ids: list[int]) -> Grid:
        """Build the grid of exactly the H3 cells `ids`, in that order."""
        rings, centres = zip(*map(_get_cell_geometry, ids), strict=True)
        cells = np.array(ids, np.uint64)
        lat, lng = np.fromiter(chain(*centres), float).reshape(-1, 2).T
        neighbours = pd.Index(cells).get_indexer(np.fromiter(chain(*rings), np.uint64))
        return cls(cells, neighbours.astype(np.int32).reshape(-1, SIDE_COUNT), lat, lng)

    def get_indices(self, cells: np.ndarray) -> np.ndarray:
        """Return the index of each H3 id in `cells`, or -1 for an id outside the grid."""
        return pd.Index(self.cells).get_indexer(cells).astype(np.int32)

    def find_nearest(self, cells: np.ndarray) -> np.ndarray:
        """Return the index of each H3 id in `cells`, or that of the nearest cell for an id outside the grid."""
        indices = self.get_indices(cells)
        outside = np.flatnonzero(indices < 0)
        if len(outside):
            unique_cells, inverse = np.unique(cells[outside], return_inverse=True)
            points = to_points(*get_cell_centres(unique_cells))
            indices[outside] = _find_nearest_centres(points, to_points(self.lat, self.lng))[inverse]
        return indices

    @property
    def min_spacing_m(self) -> float:
        """The minimum distance between the centres of two adjacent cells."""
        cell, side = np.nonzero(self.neighbours >= 0)
        neighbour = self.neighbours[cell, side]
        return float(
            compute_distance_m(self.lat[cell], self.lng[cell], self.lat[neighbour], self.lng[neighbour]).min()
        )

    @property
    def names(self) -> np.ndarray:
        """The H3 id of each cell, as a hexadecimal string."""
        return format_cell_ids(self.cells)


def format_cell_ids(cells: np.ndarray) -> np.ndarray:
    """Return the H3 ids `cells` as hexadecimal strings."""
    return np.array([h3.int_to_str(cell) for cell in cells.tolist()], dtype=object)


def get_cell_centres(cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the latitude and longitude of the centre of each H3 id in `cells`."""
    lat, lng = np.array([_get_cell_geometry(cell).centre for cell in cells.tolist()]).reshape(-1, 2).T
    return lat, lng


def compute_cell_ids(
    lat: np.ndarray, lng: np.ndarray, resolution: int, points: np.ndarray | None = None
) -> np.ndarray:
    """Return the H3 id of each location, exactly as `h3.latlng_to_cell` does.

    H3 takes one location per call, which is slow. The locations are therefore grouped in small squares, and H3
    is called for one location of each dense square. The others are tested against the edges of that cell and
    its neighbours, and only the undecided ones are passed to H3. `points` may supply the locations' unit vectors.
    """
    side_degrees = h3.average_hexagon_edge_length(resolution, "km") / _APPROXIMATE_KM_PER_DEGREE
    square_row = np.floor(lat / side_degrees).astype(np.int64)
    square_column = (lng / side_degrees + 2**30).astype(int)
    square_indices, squares = pd.factorize(square_row << 32 | square_column)
    dense_squares = np.flatnonzero(np.bincount(square_indices) >= MIN_LOCATIONS_PER_SQUARE)
    if not len(dense_squares):
        return _query_h3(lat, lng, resolution)

    sample_by_square = np.empty(len(squares), np.intp)
    sample_by_square[square_indices] = np.arange(len(lat))
    samples = sample_by_square[dense_squares]
    sample_cells = _query_h3(lat[samples], lng[samples], resolution)
    grid = Grid.from_visited_cells(sample_cells)
    candidate_by_square = np.full(len(squares), -1, np.int32)
    candidate_by_square[dense_squares] = grid.get_indices(sample_cells)

    if points is None:
        points = to_points(lat, lng)
    indices = _find_containing_cells(
        points, candidate_by_square[square_indices], _compute_edge_normals(grid), grid.neighbours
    )
    cells = grid.cells[indices]
    is_undecided = indices < 0
    cells[is_undecided] = _query_h3(lat[is_undecided], lng[is_undecided], resolution)
    return cells


def _check_cell_count(cell_count: int) -> None:
    if cell_count > MAX_CELLS:
        raise InputError(
            f"The orders' cells and their neighbours number {cell_count:,} or more; the limit is {MAX_CELLS:,}. "
            "Lower rules.resolution, or run one city at a time."
        )


class _CellGeometry(NamedTuple):
    neighbours: list[int]  # Six H3 ids. A pentagon's last is _NULL_CELL.
    centre: tuple[float, float]


@lru_cache(maxsize=50_000)
def _get_cell_geometry(cell: int) -> _CellGeometry:
    return _CellGeometry([*h3.grid_ring(cell), _NULL_CELL][:SIDE_COUNT], h3.cell_to_latlng(cell))


def _query_h3(lat: np.ndarray, lng: np.ndarray, resolution: int) -> np.ndarray:
    return np.fromiter(map(h3.latlng_to_cell, lat.tolist(), lng.tolist(), repeat(resolution)), np.uint64)


def _compute_edge_normals(grid: Grid) -> np.ndarray:
    """Return the inward normals of each cell's edges. They are zero, and contain no point, unless it has six edges."""
    degenerate_boundary = [(0.0, 0.0)] * SIDE_COUNT
    boundaries = (h3.cell_to_boundary(cell) for cell in grid.cells.tolist())
    hexagons = (boundary if len(boundary) == SIDE_COUNT else degenerate_boundary for boundary in boundaries)
    corners = np.fromiter(chain.from_iterable(chain.from_iterable(hexagons)), float).reshape(
        -1, SIDE_COUNT, 2
    )
    points = to_points(corners[..., 0], corners[..., 1])
    return np.cross(points, np.roll(points, -1, axis=1) - points)


@jit_allocating
def _find_containing_cells(
    points: np.ndarray, candidates: np.ndarray, edge_normals: np.ndarray, neighbours: np.ndarray
) -> np.ndarray:
    """Return the cell that contains each point, among its entry of `candidates` and that cell's neighbours, or -1."""
    indices = np.empty(len(points), np.int32)
    for i in range(len(points)):
        indices[i] = -1
        if candidates[i] < 0:
            continue
        for attempt in range(SIDE_COUNT + 1):
            cell = candidates[i] if attempt == 0 else neighbours[candidates[i], attempt - 1]
            margin = np.inf
            for side in range(SIDE_COUNT):
                normal = edge_normals[cell, side]
                margin = min(
                    margin, normal[0] * points[i, 0] + normal[1] * points[i, 1] + normal[2] * points[i, 2]
                )
            if cell >= 0 and margin > _EDGE_MARGIN:
                indices[i] = cell
                break
    return indices


@jit_allocating
def _find_nearest_centres(points: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """Return the index of the nearest of `centres` for each of `points`. Both are unit vectors."""
    nearest = np.zeros(len(points), np.int32)
    for i in range(len(points)):
        x = points[i, 0]
        y = points[i, 1]
        z = points[i, 2]
        max_cosine = -np.inf
        for k in range(len(centres)):
            cosine = x * centres[k, 0] + y * centres[k, 1] + z * centres[k, 2]
            if cosine > max_cosine:
                nearest[i] = k
                max_cosine = cosine
    return nearest
