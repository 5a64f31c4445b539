"""Export of cell tables as GeoJSON (RFC 7946), for GIS tools."""

import json
from pathlib import Path
from typing import Any

import h3
import pandas as pd
lazy import shapely
lazy from shapely.affinity import translate

from dispatch.report.result_loading import ResultSource, open_results
from dispatch.report.table_checks import are_valid_cell_ids
from dispatch.results.baseline import BASELINE_POLICY
from dispatch.results.output_directory import load_manifest
from hexcommon.errors import InputError
from hexcommon.files import check_not_input, write_atomically

_COORDINATE_DECIMALS = 7


def to_geojson(source: ResultSource | pd.DataFrame) -> dict[str, Any]:
    """Convert the cell table of a run or a study, or any data frame with H3 cell IDs, to GeoJSON.

    Parameters
    ----------
    source : Run, Study, str, Path or pandas.DataFrame
        A run or a study, its results directory, or a data frame with H3 cell IDs as strings in the column `cell`.

    Returns
    -------
    dict
        A FeatureCollection with one feature per row. Its geometry is the cell's boundary, split in two if it
        crosses the antimeridian, and its properties are the row's columns. A run or a study adds the property
        `unserved`, and a study also adds `income_over_closest`.

    Raises
    ------
    InputError
        If `source` has no valid `cell` column, or holds the results of another command.
    """
    table = source if isinstance(source, pd.DataFrame) else _read_cell_properties(source)
    if "cell" not in table or not are_valid_cell_ids(table["cell"]):
        raise InputError("source must have a column `cell` that holds H3 cell IDs as strings.")
    geometries = {cell: _build_cell_geometry(cell) for cell in table["cell"].unique()}
    rows = json.loads(table.to_json(orient="records", date_format="iso"))
    features = [{"type": "Feature", "geometry": geometries[row["cell"]], "properties": row} for row in rows]
    return {"type": "FeatureCollection", "features": features}


def write_geojson(source: ResultSource | pd.DataFrame, file: str | Path, overwrite: bool = False) -> None:
    """Write the result of `to_geojson` to a file.

    Parameters
    ----------
    source : Run, Study, str, Path or pandas.DataFrame
        The cells to export, as for `to_geojson`.
    file : str or Path
        The output path.
    overwrite : bool, default False
        Whether to replace an existing `file`.

    Raises
    ------
    InputError
        If `source` is invalid, or if `file` is a directory, is one of the result files of `source`, or exists and
        `overwrite` is false.
    """
    if Path(file).is_dir():
        raise InputError(f"{file} is a directory. Pass a file path, such as cells.geojson.")
    if isinstance(source, str | Path):
        result_paths = [Path(source, file_name) for file_name in load_manifest(Path(source)).files]
        check_not_input(Path(file), result_paths)
    text = json.dumps(to_geojson(source))
    with write_atomically(file, overwrite) as temporary_path:
        temporary_path.write_text(text, encoding="utf-8")


def _read_cell_properties(source: ResultSource) -> pd.DataFrame:
    """Read the cell table of `source`, and add the derived columns."""
    results = open_results(source)
    results.require_kind("simulate", "compare")
    cells = results.read_policy_table("cells", ["cell", "orders", "matched", "income"], all_columns=True)
    cells["unserved"] = cells["orders"] - cells["matched"]
    if results.record.kind == "compare":
        baseline_income = cells[cells["policy"] == BASELINE_POLICY].set_index("cell")["income"]
        cells["income_over_closest"] = cells["income"] - cells["cell"].map(baseline_income).fillna(0)
    return cells


def _build_cell_geometry(cell: str) -> dict[str, Any]:
    """Return the boundary of `cell` as a Polygon, or as a MultiPolygon if it crosses the antimeridian."""
    vertices = [
        [round(lng, _COORDINATE_DECIMALS), round(lat, _COORDINATE_DECIMALS)]
        for lat, lng in h3.cell_to_boundary(cell)
    ]
    lngs = [lng for lng, _ in vertices]
    if max(lngs) - min(lngs) <= 180:
        return {"type": "Polygon", "coordinates": [[*vertices, vertices[0]]]}

    # RFC 7946 splits a geometry at the antimeridian. With longitudes in [0, 360), the cell is contiguous.
    polygon = shapely.Polygon([(lng % 360, lat) for lng, lat in vertices]).buffer(0)
    eastern_part = polygon & shapely.box(0, -90, 180, 90)
    western_part = translate(polygon & shapely.box(180, -90, 360, 90), -360)
    parts = [part for part in shapely.get_parts([eastern_part, western_part]) if part.area]
    return json.loads(shapely.to_geojson(shapely.orient_polygons(shapely.MultiPolygon(parts))))
