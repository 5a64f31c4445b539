"""Neighbour queries and sparse spatial kernels on the centres of H3 cells."""

import h3.api.basic_int as h3
import numpy as np
from scipy.sparse import coo_array, csr_array
from scipy.spatial import KDTree

from hexcommon.jit.array_struct import ArrayStruct
from hexcommon.units import EARTH_RADIUS_M
from learning.cells import get_resolution

# Radii, in units of the spacing between centres, that include the first ring of cells and the first two rings.
ONE_RING_SPACINGS = 1.35
TWO_RING_SPACINGS = 2.3
# The typical distance between two locations in the same cell, in the same unit.
WITHIN_CELL_SPACINGS = 0.45


class CsrMatrix(ArrayStruct):
    """A matrix in compressed sparse row format, for compiled code."""

    starts: np.ndarray  # The index of each row's first entry, followed by the number of entries.
    cells: np.ndarray  # The column of each entry.
    weights: np.ndarray

    @classmethod
    def from_scipy(cls, matrix: csr_array) -> CsrMatrix:
        return cls(matrix.indptr.astype(np.uint32), matrix.indices.astype(np.uint32), matrix.data.copy())


class Neighbourhoods:
    """A spatial index of the H3 ids `cells`. Its matrices have one row and one column per cell."""

    def __init__(self, cells: np.ndarray) -> None:
        self._tree = KDTree(_compute_centre_points(cells))
        self.spacing_m = 3**0.5 * h3.average_hexagon_edge_length(get_resolution(cells), "m")
        self.adjacent_radius_m = ONE_RING_SPACINGS * self.spacing_m

    def __len__(self) -> int:
        return int(self._tree.n)

    def find_nearest(self, other_cells: np.ndarray) -> np.ndarray:
        """Return the index of the nearest indexed cell for each of `other_cells`."""
        _, indices = self.query_nearest(other_cells)
        return indices

    def query_nearest(self, other_cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the distance in metres to the nearest indexed cell, and its index, for each of `other_cells`."""
        distance_m, indices = self._tree.query(_compute_centre_points(other_cells))
        return distance_m, indices

    def compute_typical_distances(self, radius_m: float) -> csr_array:
        """Return the typical distance between locations in two cells that are within `radius_m` and two rings."""
        distances = self.compute_centre_distances(min(radius_m, TWO_RING_SPACINGS * self.spacing_m))
        distances.data = np.minimum(np.hypot(distances.data, WITHIN_CELL_SPACINGS * self.spacing_m), radius_m)
        return distances

    def build_neighbour_kernel(self, neighbour_weight: float) -> csr_array:
        """Return a matrix with 1 for each cell itself, and `neighbour_weight` for each adjacent cell."""
        kernel = self.compute_centre_distances(self.adjacent_radius_m)
        kernel.data = np.where(kernel.data > 0, neighbour_weight, 1.0)
        return kernel

    def compute_centre_distances(self, radius_m: float) -> csr_array:
        """Return the distances between centres that are within `radius_m`, with explicit zeros on the diagonal."""
        pairs = self._tree.sparse_distance_matrix(self._tree, radius_m, output_type="ndarray")
        return coo_array((pairs["v"], (pairs["i"], pairs["j"]))).tocsr()


def _compute_centre_points(cells: np.ndarray) -> np.ndarray:
    """Return the Earth-centred coordinates of the centres of `cells`, in metres."""
    lat, lng = np.radians([h3.cell_to_latlng(cell) for cell in cells.tolist()]).T
    return EARTH_RADIUS_M * np.column_stack(
        [np.cos(lat) * np.cos(lng), np.cos(lat) * np.sin(lng), np.sin(lat)]
    )
