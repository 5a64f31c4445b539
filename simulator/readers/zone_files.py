"""Reading of zone geometries and their attributes from GIS files and tables."""

import zipfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import shapely
lazy import pyogrio
lazy from pyproj import Transformer

from hexcommon.errors import InputError
from simulator.readers.tables.formats import is_zipped_shapefile
from simulator.readers.tables.numbers import to_degrees
from simulator.readers.tables.table import read_table
from simulator.readers.tables.text import as_text

_GIS_SUFFIXES = (".shp", ".geojson", ".json", ".gpkg")


class ZoneFeatures(NamedTuple):
    """A row of `attributes` and an element of `shapes` per feature. A shape is in (lng, lat) order, or is None."""

    attributes: pd.DataFrame
    shapes: np.ndarray


def read_zone_features(path: Path, id_field: str | None) -> ZoneFeatures:
    """Read the GIS file or table `path`. `id_field` is the name of its id column, if the user has given one."""
    if path.is_dir() or path.suffix.lower() in _GIS_SUFFIXES or is_zipped_shapefile(path):
        return _read_gis_file(path)
    return _read_zone_table(path, id_field)


def read_polygon_union(path: Path) -> shapely.Geometry:
    """Return the union of all polygons in the GIS file `path`."""
    union = shapely.union_all(shapely.make_valid(_read_gis_file(path).shapes))
    if not union.area:
        raise InputError(f"{path} contains no polygons.")
    return union


def _read_gis_file(path: Path) -> ZoneFeatures:
    """Read `path` with GDAL, and project its shapes to WGS-84 if it declares a coordinate reference system."""
    try:
        metadata, _, wkb_shapes, field_values = pyogrio.raw.read(_resolve_gdal_path(path), force_2d=True)
    except (RuntimeError, zipfile.BadZipFile) as error:
        raise InputError(
            f"{path} cannot be read as a shapefile or GeoJSON. Check that it is complete: "
            "a .shp file needs its .shx, .dbf and .prj files in the same directory."
        ) from error
    if wkb_shapes is None:
        raise InputError(f"{path} contains no shapes.")
    shapes = shapely.from_wkb(wkb_shapes, on_invalid="fix")
    if metadata["crs"]:
        transformer = Transformer.from_crs(metadata["crs"], "EPSG:4326", always_xy=True)
        shapes = shapely.transform(shapes, transformer.transform, interleaved=False)
    attributes = pd.DataFrame(dict(zip(metadata["fields"], field_values, strict=True)))
    return ZoneFeatures(attributes, shapes)


def _resolve_gdal_path(path: Path) -> str:
    """Return the absolute `path`, or for a zip archive, GDAL's virtual path of the one shapefile in it."""
    if path.suffix.lower() != ".zip":
        return str(path.absolute())
    with zipfile.ZipFile(path) as archive:
        members = [
            name for name in archive.namelist() if name.lower().endswith(".shp") and "__MACOSX" not in name
        ]
    if len(members) != 1:
        raise InputError(f"{path} contains {len(members)} shapefiles. Extract it, and pass the one to use.")
    return f"/vsizip/{path.absolute()}/{members[0]}"


def _read_zone_table(path: Path, id_field: str | None) -> ZoneFeatures:
    """Read a table that has a WKT `geometry` column, or the `lat` and `lng` of each zone's centre."""
    # The id column is not renamed to zone_id, because `id_field` refers to it by its name in the file.
    optional_names = ["lat", "lng", "geometry"]
    if id_field:
        optional_names.append(id_field)
    attributes = read_table(path, optional_names)
    if "geometry" in attributes:
        wkt_shapes = as_text(attributes["geometry"]).to_numpy(object)
        return ZoneFeatures(attributes, shapely.from_wkt(wkt_shapes, on_invalid="ignore"))
    if "lat" not in attributes or "lng" not in attributes:
        raise InputError(
            f"{path} has no geometry or coordinates; its columns are: {', '.join(attributes.columns)}. "
            "Pass a shapefile, GeoJSON, or a table of zone_id, lat and lng."
        )
    coordinates = np.column_stack([to_degrees(attributes["lng"]), to_degrees(attributes["lat"])])
    is_missing = np.isnan(coordinates).any(axis=1)
    return ZoneFeatures(attributes, np.where(is_missing, np.array(None), shapely.points(coordinates)))
