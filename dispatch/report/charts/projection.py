"""The projection of a city onto the square map, and the hexagons that represent its cells there."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any, NamedTuple

import h3
import numpy as np
import pandas as pd

from dispatch.report.result_loading import ResultReader, cache_per_reader
from hexcommon.units import EARTH_RADIUS_M, KILOMETRE_M
from simulator.geo.sphere import to_lat_lng, to_points

# More hexagons than this are too small to distinguish, and slow to render.
MAX_HEXAGON_COUNT = 3000
# The fraction of orders that may lie beyond each side of the map, so that a few outliers do not determine its scale.
_OUTLIER_FRACTION = 0.002
# The margin around the orders, and the minimum distance from a drawn cell's centre to the border, in cell edges.
_MARGIN_EDGES = 3
_MIN_BORDER_DISTANCE_EDGES = 1.2
MAP_COORDINATE_DECIMALS = 4


class ScaleBar(NamedTuple):
    """A scale bar of `length` map units, and its `text`, such as `2 km`."""

    length: float
    text: str


class MapProjection:
    """An orthographic projection onto the plane that is tangent to the Earth at the city, with north up.

    It preserves shapes at any latitude and longitude. Map coordinates range from -1 to 1 on both axes.

    Parameters
    ----------
    orders_by_cell : pandas.Series
        Order counts, indexed by H3 cell ID. They determine the centre and the extent of the map.

    Attributes
    ----------
    half_width_m : float
        The length of one map unit, which is half of the map's side.
    outside_fraction : float
        The fraction of the orders in cells that are not drawn.
    is_coarsened : bool
        Whether the cells were merged into their H3 ancestors to stay within MAX_HEXAGON_COUNT.
    resolution : int
        The H3 resolution of the hexagons.
    hexagon_ids : list of str
        The sorted H3 IDs of the hexagons. Every per-hexagon array has this order.
    """

    def __init__(self, orders_by_cell: pd.Series) -> None:
        cell_vectors = _compute_center_vectors(orders_by_cell.index.tolist())
        order_counts = orders_by_cell.to_numpy(float)
        lat, lng = to_lat_lng(order_counts @ cell_vectors)
        # The two columns are the directions east and north at the tangent point.
        self._basis_m = to_points([0, lat + 90], [lng + 90, lng]).T * EARTH_RADIUS_M
        self._normal = to_points(lat, lng)

        self.resolution = h3.get_resolution(orders_by_cell.index[0])
        edge_m = h3.average_hexagon_edge_length(self.resolution, "m")
        low_m, high_m = np.quantile(
            cell_vectors @ self._basis_m,
            [_OUTLIER_FRACTION, 1 - _OUTLIER_FRACTION],
            axis=0,
            weights=order_counts,
            method="inverted_cdf",
        )
        self._center_m = (low_m + high_m) / 2
        self.half_width_m = float((high_m - low_m).max() / 2 + _MARGIN_EDGES * edge_m)

        max_coordinate = 1 - _MIN_BORDER_DISTANCE_EDGES * edge_m / self.half_width_m
        is_visible = np.abs(self.project_vectors(cell_vectors)).max(axis=1) <= max_coordinate
        self.outside_fraction = float(order_counts[~is_visible].sum() / order_counts.sum())
        self._visible_cells = orders_by_cell.index[is_visible]

        # Each visible cell is drawn as itself or, in a large city, as one of its ancestors.
        hexagon_by_cell = self._visible_cells.tolist()
        self.is_coarsened = len(hexagon_by_cell) > MAX_HEXAGON_COUNT
        while len(set(hexagon_by_cell)) > MAX_HEXAGON_COUNT:
            self.resolution -= 1
            hexagon_by_cell = [h3.cell_to_parent(cell, self.resolution) for cell in hexagon_by_cell]
        hexagon_ids, self._hexagon_index_by_cell = np.unique(hexagon_by_cell, return_inverse=True)
        self.hexagon_ids: list[str] = hexagon_ids.tolist()

    def project_vectors(self, unit_vectors: np.ndarray) -> np.ndarray:
        """Convert `unit_vectors` of shape (..., 3) to map coordinates of shape (..., 2)."""
        return (unit_vectors @ self._basis_m - self._center_m) / self.half_width_m

    def project_lat_lng(self, lat: Any, lng: Any) -> np.ndarray:
        """Convert `lat` and `lng`, which are scalars or arrays in degrees, to map coordinates of shape (..., 2)."""
        return self.project_vectors(to_points(lat, lng))

    def to_lat_lng(self, positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Convert the map coordinates `positions` of shape (n, 2) to latitudes and longitudes."""
        tangential = (positions * self.half_width_m + self._center_m) @ self._basis_m.T / EARTH_RADIUS_M**2
        normal_length = np.sqrt(np.maximum(1 - (tangential**2).sum(axis=1), 0))
        return to_lat_lng(tangential + normal_length[:, None] * self._normal)

    def project_boundaries(self, cells: Iterable[str]) -> list[np.ndarray]:
        """Return the boundary of each of `cells` in map coordinates, closed and clockwise as Plotly requires."""
        rings = [(*boundary[::-1], boundary[-1]) for boundary in map(h3.cell_to_boundary, cells)]
        if not rings:
            return []
        lats, lngs = np.concatenate(rings).T
        vertices = self.project_lat_lng(lats, lngs).round(MAP_COORDINATE_DECIMALS)
        return np.split(vertices, np.cumsum([len(ring) for ring in rings])[:-1])

    def select_first_by_hexagon(self, values_by_cell: pd.Series) -> np.ndarray:
        """Return, for each hexagon, the first element of `values_by_cell` whose cell is in that hexagon."""
        hexagon_indices = pd.Series(self._hexagon_index_by_cell, self._visible_cells)
        return values_by_cell.groupby(hexagon_indices.reindex(values_by_cell.index)).first().to_numpy(object)

    def sum_by_hexagon(self, values_by_cell: pd.Series) -> np.ndarray:
        """Return the sum of `values_by_cell` over the cells of each hexagon."""
        visible_values = values_by_cell.reindex(self._visible_cells, fill_value=0)
        return np.bincount(self._hexagon_index_by_cell, visible_values, len(self.hexagon_ids))

    @cached_property
    def hexagon_centers(self) -> np.ndarray:
        """The map coordinates of each hexagon's centre."""
        return self.project_vectors(_compute_center_vectors(self.hexagon_ids)).round(MAP_COORDINATE_DECIMALS)

    @cached_property
    def hexagon_rings(self) -> list[list[list[float]]]:
        """The closed boundary of each hexagon, as a list of [x, y] vertices."""
        return [ring.tolist() for ring in self.project_boundaries(self.hexagon_ids)]

    @cached_property
    def hexagon_geojson(self) -> dict[str, Any]:
        """The hexagons as a GeoJSON FeatureCollection in map coordinates."""
        geometries = {
            hexagon_id: {"type": "Polygon", "coordinates": [ring]}
            for hexagon_id, ring in zip(self.hexagon_ids, self.hexagon_rings, strict=True)
        }
        return make_feature_collection(geometries)

    @property
    def scale_bar(self) -> ScaleBar:
        """The longest bar of 1, 2 or 5 times a power of ten metres that fits in a quarter of the map's side."""
        max_length_m = self.half_width_m / 2
        power_of_ten = 10 ** np.floor(np.log10(max_length_m))
        candidates_m = [factor * power_of_ten for factor in (1, 2, 5)]
        length_m = float(max(candidate_m for candidate_m in candidates_m if candidate_m <= max_length_m))
        text = f"{length_m / KILOMETRE_M:g} km" if length_m >= KILOMETRE_M else f"{length_m:g} m"
        return ScaleBar(length_m / self.half_width_m, text)


@cache_per_reader
def get_cell_table(results: ResultReader) -> pd.DataFrame:
    """Return the daily means of `results`, with one row per policy and cell, indexed by cell."""
    results.require_kind("simulate", "compare")
    table = results.read_policy_table("cells", ["cell", "orders", "matched", "income", "driver_hours"])
    return table.set_index("cell")


def sum_orders_by_cell(results: ResultReader) -> pd.Series:
    """Return the daily orders of `results` by cell, summed over the policies."""
    return get_cell_table(results).groupby("cell")["orders"].sum()


@cache_per_reader
def get_projection(results: ResultReader) -> MapProjection:
    """Return the projection that all maps of `results` share."""
    return MapProjection(sum_orders_by_cell(results))


def make_feature_collection(geometries: dict[str, Any]) -> dict[str, Any]:
    """Return a GeoJSON FeatureCollection of `geometries`, whose keys become the feature IDs."""
    features = [
        {"type": "Feature", "id": feature_id, "geometry": geometry}
        for feature_id, geometry in geometries.items()
    ]
    return {"type": "FeatureCollection", "features": features}


def to_integer_cell_ids(cells: Iterable[str]) -> np.ndarray:
    """Convert the H3 IDs `cells` from strings to an array of uint64."""
    return np.array([h3.str_to_int(cell) for cell in cells], np.uint64)


def _compute_center_vectors(cells: Iterable[str]) -> np.ndarray:
    """Return the centres of `cells` as unit vectors."""
    lats, lngs = np.transpose([h3.cell_to_latlng(cell) for cell in cells])
    return to_points(lats, lngs)
