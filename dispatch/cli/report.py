"""The `dispatch report` command."""

from pathlib import Path
from typing import Annotated

import typer

from dispatch.cli.console import print_json, print_message
from dispatch.cli.options.output import JsonFlag
from hexcommon.errors import InputError
lazy from dispatch.report import write_geojson, write_report


def run_report(
    results_directory: Annotated[
        Path,
        typer.Argument(metavar="DIR", help="The --out directory of simulate, compare, sweep or validate."),
    ],
    geojson_path: Annotated[
        Path | None,
        typer.Option("--geojson", metavar="FILE", help="Also write the table of cells to this GeoJSON file."),
    ] = None,
    with_exact_locations: Annotated[
        bool,
        typer.Option(
            "--exact-places", help="Show individual trips to within metres, instead of at cell resolution."
        ),
    ] = False,
    with_street_map: Annotated[
        bool, typer.Option("--street-map", help="Add a checkbox that loads map tiles from OpenStreetMap.")
    ] = False,
    tile_url: Annotated[
        str | None,
        typer.Option(
            "--tiles",
            metavar="URL",
            help="Like --street-map, with another tile server: https://HOST/{z}/{x}/{y}.png.",
        ),
    ] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace an existing GeoJSON file.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Rebuild the report of a results directory."""
    if geojson_path and geojson_path.exists() and not overwrite:
        raise InputError(f"{geojson_path} already exists. Choose another --geojson, or pass --overwrite.")
    street_map = with_street_map if tile_url is None else tile_url
    report_path = write_report(results_directory, exact_places=with_exact_locations, street_map=street_map)
    if geojson_path:
        write_geojson(results_directory, geojson_path, overwrite)

    if as_json:
        print_json({"report": report_path, "bytes": report_path.stat().st_size, "geojson": geojson_path})
    elif geojson_path:
        print_message(f"Wrote {report_path} and {geojson_path}.")
    else:
        print_message(f"Wrote {report_path}.")
