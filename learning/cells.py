"""Operations on arrays of H3 ids. All ids in one array have the same resolution."""

import h3.api.basic_int as h3
import numpy as np


def get_resolution(cells: np.ndarray) -> int:
    """Return the H3 resolution of `cells`."""
    return int(h3.get_resolution(int(cells[0])))


def compute_parents(cells: np.ndarray, resolution: int) -> np.ndarray:
    """Return the ancestor of each of `cells` at `resolution`."""
    return np.array([h3.cell_to_parent(cell, resolution) for cell in cells.tolist()], np.uint64)


def is_in_area(cells: np.ndarray, area_cells: np.ndarray) -> np.ndarray:
    """Return a mask of the `cells` that overlap `area_cells`, at the coarser of the two resolutions."""
    resolution = min(get_resolution(cells), get_resolution(area_cells))
    return np.isin(compute_parents(cells, resolution), compute_parents(area_cells, resolution))


def has_overlap(cells: np.ndarray, other_cells: np.ndarray) -> bool:
    """Return whether any of `cells` overlaps `other_cells`."""
    return bool(is_in_area(cells, other_cells).any())
