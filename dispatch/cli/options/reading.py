"""The options that control how order files are parsed, for every command that reads orders."""

from pathlib import Path
from typing import Annotated, Any

import typer

from hexcommon.errors import InputError


def _make_option(flag: str, metavar: str, help_text: str) -> Any:
    return typer.Option(flag, metavar=metavar, help=help_text, show_default=False)


FormatOption = Annotated[
    str | None, _make_option("--format", "NAME", "The name or file of a format preset. Default: detected.")
]
ColumnMappingOption = Annotated[
    list[str] | None,
    _make_option(
        "--column", "NAME=SOURCE", "Read the column NAME from the file's column SOURCE. Repeatable."
    ),
]
ZonesOption = Annotated[
    Path | None,
    _make_option("--zones", "FILE", "A shapefile, GeoJSON file or table of centres that locates zone ids."),
]
ZoneIdOption = Annotated[
    str | None, _make_option("--zone-id", "FIELD", "The field of --zones that contains the zone ids.")
]
TimezoneOption = Annotated[
    str | None, _make_option("--timezone", "TZ", "The city's time zone, such as Europe/Lisbon.")
]
ClockOption = Annotated[
    str | None, _make_option("--clock", "local|utc", "Whether timestamps labelled UTC are local time or UTC.")
]
DateOrderOption = Annotated[
    str | None,
    _make_option("--date-order", "ORDER", "How to parse 01/02/24: day-first, month-first or year-first."),
]
DecimalOption = Annotated[
    str | None, _make_option("--decimal", "point|comma", "The decimal separator, for numbers such as 1,234.")
]
LatLngOption = Annotated[
    str | None,
    _make_option("--lat-lng", "as-named|swapped", "Whether the latitude and longitude columns are swapped."),
]
DatumOption = Annotated[
    str | None, _make_option("--datum", "wgs84|gcj02", "The geodetic datum of the file's coordinates.")
]
KeepOutliersFlag = Annotated[
    bool, typer.Option("--keep-outliers", help="Keep implausible trips and outlying dates.")
]


def parse_reading_options(
    file_format: FormatOption = None,
    column_mappings: ColumnMappingOption = None,
    zones: ZonesOption = None,
    zone_id: ZoneIdOption = None,
    timezone: TimezoneOption = None,
    clock: ClockOption = None,
    date_order: DateOrderOption = None,
    decimal: DecimalOption = None,
    lat_lng: LatLngOption = None,
    datum: DatumOption = None,
    keep_outliers: KeepOutliersFlag = False,
) -> dict[str, Any]:
    """Return the fields of `ImportOptions` that the user set."""
    fields = {
        "format": file_format,
        "zones": str(zones) if zones else None,
        "zone_id": zone_id,
        "timezone": timezone,
        "clock": clock,
        "date_order": date_order,
        "decimal": decimal,
        "lat_lng": lat_lng,
        "datum": datum,
        "keep_outliers": keep_outliers,
        "columns": _parse_column_mappings(column_mappings or []),
    }
    return {name: value for name, value in fields.items() if value}


def _parse_column_mappings(mappings: list[str]) -> dict[str, str]:
    """Parse NAME=SOURCE strings into the source column of each lower-case name."""
    source_columns: dict[str, str] = {}
    for mapping in mappings:
        name, separator, source = (part.strip() for part in mapping.partition("="))
        if not separator:
            raise InputError(f"--column takes NAME=SOURCE, such as fare=price; got '{mapping}'.")
        first_source = source_columns.setdefault(name.lower(), source)
        if first_source != source:
            raise InputError(f"--column maps {name} twice, to '{first_source}' and '{source}'. Remove one.")
    return source_columns
