"""Rendering of an observation as an RGB image."""

import numpy as np
from scipy.spatial import KDTree

from simulator.geo.grid import Grid

IMAGE_SIZE_PX = 256
BACKGROUND_BRIGHTNESS = 255
EMPTY_CELL_BRIGHTNESS = 235
# The fraction by which the highest count darkens a colour channel.
MAX_DARKENING = 0.8
# A pixel belongs to the nearest cell if it is within this fraction of the distance between cell centres.
CELL_RADIUS_FRACTION = 0.6


def render_map(grid: Grid, demand: np.ndarray, supply: np.ndarray) -> np.ndarray:
    """Return a square image of `grid` with north at the top, each cell's `demand` in red and its `supply` in blue."""
    centres = np.column_stack([-grid.lat, grid.lng * np.cos(np.radians(grid.lat.mean()))])
    centres_px = (centres - centres.min(axis=0)) * (IMAGE_SIZE_PX - 1) / np.ptp(centres, axis=0).max()
    tree = KDTree(centres_px)
    pixels = np.indices((IMAGE_SIZE_PX, IMAGE_SIZE_PX)).transpose(1, 2, 0)
    distance_px, nearest_cell = tree.query(pixels)

    # Each colour is produced by darkening the other two channels.
    red_intensity = _compute_intensity(demand)[nearest_cell]
    blue_intensity = _compute_intensity(supply)[nearest_cell]
    darkening = np.stack([blue_intensity, np.maximum(red_intensity, blue_intensity), red_intensity], axis=2)
    cell_colours = EMPTY_CELL_BRIGHTNESS * (1 - darkening * MAX_DARKENING)

    # The nearest centre to each centre is itself, so the second nearest gives the spacing.
    neighbour_distance_px, _ = tree.query(centres_px, k=[2])
    is_in_cell = distance_px < CELL_RADIUS_FRACTION * np.median(neighbour_distance_px)
    return np.where(is_in_cell[..., None], cell_colours, BACKGROUND_BRIGHTNESS).astype(np.uint8)


def _compute_intensity(counts: np.ndarray) -> np.ndarray:
    """Map `counts` to [0, 1] on a square-root scale."""
    return np.sqrt(counts / max(counts.max(), 1))
