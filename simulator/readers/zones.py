"""Zones that are defined by polygons or centres: lookup by id or location, and uniform sampling of points."""

from pathlib import Path

import numpy as np
import pandas as pd
import shapely
lazy from scipy.spatial import KDTree

from hexcommon.errors import InputError
from simulator.geo.sphere import EARTH_RADIUS_M, to_points
from simulator.readers.columns import MAX_LAT, MAX_LNG
from simulator.readers.tables.synonyms import get_accepted_names
from simulator.readers.tables.table import get_first_matching_column
from simulator.readers.tables.text import as_labels
from simulator.readers.zone_files import ZoneFeatures, read_zone_features

NO_ZONE = -1
_MAX_DISC_RADIUS_M = 500.0
_DISC_VERTEX_COUNT = 16
_TRIANGLE_VERTEX_COUNT = 3
# `objectid` replaces the id column only if the two differ in less than this fraction of the features.
_MAX_MISLABELLED_FRACTION = 0.1
_NAME_FIELDS = (
    "name",
    "zone_name",
    "zone",
    "district",
    "neighborhood",
    "neighbourhood",
    "community",
    "label",
)


class Zones:
    """The zones of a file. A zone index is the zone's position in the sorted, normalised ids.

    Several features with the same id form one zone. A point is replaced by a disc around it.

    Parameters
    ----------
    file : str
        A shapefile, GeoJSON file, GeoPackage, or table of centres or WKT geometries.
    id_field : str, optional
        The field that contains the ids. By default it is found by its name.
    swap_lat_lng : bool, default False
        Whether the file has latitude and longitude in each other's position.
    id_option_name : str, default "--zone-id"
        The option by which the user sets `id_field`, for error messages.

    Attributes
    ----------
    names : numpy.ndarray
        The display name of each zone, by zone index.
    has_centres : bool
        Whether the file defines any zone by a point.
    ids_without_shape : list of str
        The ids, as written in the file, that have no usable geometry and therefore no zone index.
    """

    def __init__(
        self,
        file: str,
        id_field: str | None = None,
        swap_lat_lng: bool = False,
        id_option_name: str = "--zone-id",
    ) -> None:
        attributes, shapes = _load_features(file, id_field, swap_lat_lng)
        id_column = _select_id_column(attributes, id_field, file, id_option_name)
        ids = _normalize_ids(id_column)
        labels = as_labels(id_column)
        if not (np.abs(shapely.get_coordinates(shapes)) <= (MAX_LNG, MAX_LAT)).all():
            raise InputError(
                f"The zones in {file} are not in degrees of longitude and latitude. "
                "Check whether the two are swapped, or whether a shapefile's .prj file is missing."
            )

        is_point = shapely.get_type_id(shapes) == shapely.GeometryType.POINT
        self.has_centres = bool(is_point.any())
        if self.has_centres:
            shapes[is_point] = _build_discs(shapes[is_point])
        shapes = shapely.make_valid(shapes, method="structure", keep_collapsed=False)
        is_usable = (shapely.area(shapes) > 0) & (ids != "").to_numpy()
        if not is_usable.any():
            raise InputError(f"{file} contains no polygons or centres.")

        self.ids_without_shape = labels[(ids != "") & ~ids.isin(ids[is_usable])].tolist()
        self._shapes = shapes[is_usable]
        self._zone_by_shape, self._ids = pd.factorize(ids[is_usable], sort=True)
        self.names = _choose_display_names(attributes[is_usable], labels[is_usable], self._zone_by_shape)
        self._triangulate_shapes()

    def _triangulate_shapes(self) -> None:
        """Split the zones into triangles, grouped by zone index, so that sampling needs no rejection step."""
        shape_order = np.argsort(self._zone_by_shape, kind="stable")
        meshes = shapely.constrained_delaunay_triangles(self._shapes[shape_order])
        triangles, mesh_by_triangle = shapely.get_parts(meshes, return_index=True)
        # Each ring is closed by a repetition of its first vertex.
        rings = shapely.get_coordinates(triangles).reshape(-1, _TRIANGLE_VERTEX_COUNT + 1, 2)
        self._triangle_vertices = rings[:, :_TRIANGLE_VERTEX_COUNT]
        self._cumulative_area = np.concatenate([[0], shapely.area(triangles).cumsum()])
        zone_by_triangle = self._zone_by_shape[shape_order][mesh_by_triangle]
        self._triangle_offsets = np.searchsorted(zone_by_triangle, np.arange(len(self._ids) + 1))

    def get_zone_indices(self, ids: pd.Series) -> np.ndarray:
        """Return the zone index of each of `ids`, or NO_ZONE if it has no shape."""
        codes, distinct_ids = pd.factorize(ids, use_na_sentinel=False)
        normalized_ids = _normalize_ids(pd.Series(distinct_ids))
        zone_indices = self._ids.get_indexer(normalized_ids)
        if (zone_indices == NO_ZONE).any():
            # A spreadsheet converts 5379.10 to 5379.1, which still identifies a zone if the match is unique.
            numeric_ids = _strip_insignificant_zeros(pd.Series(self._ids)).drop_duplicates(keep=False)
            index_by_numeric_id = pd.Series(numeric_ids.index, numeric_ids.array)
            fallback = index_by_numeric_id.reindex(_strip_insignificant_zeros(normalized_ids)).fillna(NO_ZONE)
            zone_indices = np.where(zone_indices == NO_ZONE, fallback.to_numpy(int), zone_indices)
        return zone_indices[codes]

    def locate_points(self, lat: np.ndarray, lng: np.ndarray, max_distance_m: float) -> np.ndarray:
        """Return the index of the zone nearest to each point (`lat`, `lng`), or NO_ZONE beyond `max_distance_m`.

        Of overlapping zones, the smallest is chosen. If `has_centres`, each point gets the zone with the
        nearest centre, at any distance.
        """
        # This equirectangular projection makes distances along both axes comparable.
        mean_lat = shapely.get_coordinates(self._shapes)[:, 1].mean()
        axis_scales = np.array([np.cos(np.radians(mean_lat)), 1])
        shapes = shapely.centroid(self._shapes) if self.has_centres else self._shapes
        tree = shapely.STRtree(shapely.transform(shapes, lambda coordinates: coordinates * axis_scales))
        points = shapely.points(np.column_stack([lng, lat]) * axis_scales)
        max_distance_degrees = None if self.has_centres else np.degrees(max_distance_m / EARTH_RADIUS_M)
        point_indices, shape_indices = tree.query_nearest(points, max_distance_degrees)

        by_area = np.lexsort([shape_indices, shapely.area(self._shapes)[shape_indices]])
        matched_points, first_match = np.unique(point_indices[by_area], return_index=True)
        zone_indices = np.full(len(lat), NO_ZONE, np.int64)
        zone_indices[matched_points] = self._zone_by_shape[shape_indices[by_area][first_match]]
        return zone_indices

    def merge_shapes(self, ids: list[str]) -> shapely.Geometry:
        """Return the union of the zones with these `ids`."""
        zone_indices = self.get_zone_indices(pd.Series(ids))
        if (zone_indices == NO_ZONE).any():
            raise InputError(f"The zones have no id '{ids[zone_indices.argmin()]}'.")
        return shapely.union_all(self._shapes[np.isin(self._zone_by_shape, zone_indices)])

    def sample_points(
        self,
        zone_indices: np.ndarray,
        triangle_draw: np.ndarray,
        first_draw: np.ndarray,
        second_draw: np.ndarray,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the latitude and longitude of a uniformly distributed point in each of `zone_indices`.

        The draws are uniform on [0, 1). `triangle_draw` selects a triangle in proportion to its area, and
        `first_draw` and `second_draw` give barycentric coordinates in it.
        """
        start = self._triangle_offsets[zone_indices]
        stop = self._triangle_offsets[zone_indices + 1]
        zone_area = self._cumulative_area[stop] - self._cumulative_area[start]
        target_area = self._cumulative_area[start] + triangle_draw * zone_area
        triangle_indices = np.clip(np.searchsorted(self._cumulative_area, target_area) - 1, start, stop - 1)
        lower_draw = np.minimum(first_draw, second_draw)
        upper_draw = np.maximum(first_draw, second_draw)
        vertex_weights = [lower_draw, upper_draw - lower_draw, 1 - upper_draw]
        lng, lat = np.einsum("kn,nkd->dn", vertex_weights, self._triangle_vertices[triangle_indices])
        return lat, lng


def _load_features(file: str, id_field: str | None, swap_lat_lng: bool) -> ZoneFeatures:
    path = Path(file).expanduser()
    if not path.exists():
        raise InputError(f"The zones file {file} does not exist.")
    features = read_zone_features(path, id_field)
    if not len(features.shapes):
        raise InputError(f"{file} contains no zones.")
    if swap_lat_lng:
        return ZoneFeatures(features.attributes, shapely.transform(features.shapes, np.fliplr))
    return features


def _normalize_ids(ids: pd.Series) -> pd.Series:
    """Case-fold `ids`, and write integers such as 7, 7.0 and 007 identically."""
    return as_labels(ids).str.casefold().str.replace(r"^0*(\d+?)(?:\.0*)?$", r"\1", regex=True)


def _strip_insignificant_zeros(ids: pd.Series) -> pd.Series:
    """Write decimal `ids` as a spreadsheet would: 05379.10 becomes 5379.1."""
    return ids.str.replace(r"^0*(\d+)[.,](\d*?)0*$", r"\1.\2", regex=True)


def _select_id_column(
    attributes: pd.DataFrame, id_field: str | None, file: str, id_option_name: str
) -> pd.Series:
    """Return the column `id_field` of `attributes`, or by default the first with a known id or name field's name."""
    candidate_names = [id_field] if id_field else [*get_accepted_names("zone_id"), *_NAME_FIELDS]
    id_column = get_first_matching_column(attributes, candidate_names)
    if id_column is None:
        raise InputError(
            f"Set {id_option_name} to the field of {file} that contains the ids: {', '.join(attributes.columns)}."
        )
    # The TLC's shapefile labels zones 57, 104 and 105 with a neighbour's id, but its `objectid` is correct.
    object_ids = get_first_matching_column(attributes, ["objectid"])
    if object_ids is not None and id_field is None:
        ids = _normalize_ids(id_column)
        differs = ids != _normalize_ids(object_ids)
        if differs.mean() < _MAX_MISLABELLED_FRACTION and ids.duplicated(keep=False)[differs].all():
            return object_ids
    return id_column


def _choose_display_names(
    attributes: pd.DataFrame, labels: pd.Series, zone_by_shape: np.ndarray
) -> np.ndarray:
    """Name each zone by its id in `labels`, unless the ids are codes and `attributes` has one name per zone."""
    id_names = labels.groupby(zone_by_shape).first()
    id_names = id_names.mask(id_names.str.fullmatch(r"[\d.,]+"), "Zone " + id_names)
    if not labels.str.contains(r"\d").all():
        return id_names.to_numpy(object)
    for field in _NAME_FIELDS:
        column = get_first_matching_column(attributes, [field])
        if column is None:
            continue
        names_by_zone = as_labels(column).groupby(zone_by_shape)
        names = names_by_zone.first()
        if (names_by_zone.nunique() == 1).all() and names.str.contains(r"[^\d.,]").any():
            return names.where(names != "", id_names).to_numpy(object)
    return id_names.to_numpy(object)


def _build_discs(centres: np.ndarray) -> np.ndarray:
    """Return a disc around each of `centres`, with a radius of at most half the distance to the nearest other."""
    lng, lat = shapely.get_coordinates(centres).T
    unit_vectors = to_points(lat, lng)
    # The nearest neighbour of each centre is the centre itself, so the second nearest is used.
    distances, _ = KDTree(np.unique(unit_vectors, axis=0)).query(unit_vectors, k=2)
    radius_radians = np.minimum(distances[:, 1] / 2, _MAX_DISC_RADIUS_M / EARTH_RADIUS_M)
    radius_degrees = np.degrees(radius_radians)[:, None]
    angles = np.linspace(0, 2 * np.pi, _DISC_VERTEX_COUNT, endpoint=False)
    vertex_lng = lng[:, None] + radius_degrees * np.cos(angles) / np.cos(np.radians(lat))[:, None]
    vertex_lat = lat[:, None] + radius_degrees * np.sin(angles)
    return shapely.polygons(np.stack([vertex_lng, vertex_lat], axis=-1))
