"""The user's options for importing orders."""

from typing import Annotated, Literal
from zoneinfo import ZoneInfo, available_timezones

from pydantic import Field

from hexcommon.errors import InputError
from hexcommon.settings import Settings

DateOrder = Literal["day-first", "month-first", "year-first"]
Datum = Literal["wgs84", "gcj02"]


class ImportOptions(Settings):
    """Options for reading order files. They are also the keys of a scenario's `[reading]` table.

    Attributes
    ----------
    format : str or None
        The name or path of a preset. By default it is detected from the columns.
    columns : dict of str to str
        The source column for each canonical column name. An empty string leaves that column unread.
    zones : str or None
        A shapefile, GeoJSON file or table of centres. It is required if locations are zone ids.
    zone_id : str or None
        The field of the `zones` file that contains the ids. By default it is found by its name.
    timezone : str or None
        The city's IANA time zone. By default it is that of the preset or the source.
    clock : {"local", "utc"} or None
        "local" reads times as written, ignoring any UTC label. "utc" confirms that the label is correct.
    date_order : {"day-first", "month-first", "year-first"} or None
        How to read a date such as 01/02/2024. By default it is inferred from the unambiguous dates.
    decimal : {"point", "comma"} or None
        The decimal separator of ambiguous numbers such as 1,234.
    lat_lng : {"as-named", "swapped"} or None
        Whether the latitude and longitude columns are swapped. By default a suspected swap is an error.
    datum : {"wgs84", "gcj02"} or None
        The geodetic datum of the coordinates. By default it is the preset's, or WGS-84.
    keep_outliers : bool
        Whether to keep implausible trips and stray dates, provided that they can be simulated.
    seed : int
        The seed for imputed locations and for the jitter of rounded times.
    speed_kmh : float or None
        A constant road speed for imputing durations. By default the speed increases with distance.
    base_fare : float
        The intercept of the model for imputing fares.
    fare_per_km : float
        The slope of the model for imputing fares, per road kilometre.
    """

    format: str | None = Field(
        default=None, description="The name or path of a preset. By default, detected from the columns."
    )
    columns: dict[str, str] = Field(
        default_factory=dict, description="The file's column name for each canonical column name."
    )
    zones: str | None = Field(
        default=None, description="A shapefile, GeoJSON file or table of centres that defines the zone ids."
    )
    zone_id: str | None = Field(
        default=None, description="The field of the zones file that contains the ids."
    )
    timezone: str | None = Field(default=None, description="The city's time zone, such as Europe/Lisbon.")
    clock: Literal["local", "utc"] | None = Field(
        default=None,
        description="local: read times as written, ignoring any UTC label. utc: the label is correct.",
    )
    date_order: DateOrder | None = Field(default=None, description="How to read a date such as 01/02/2024.")
    decimal: Literal["point", "comma"] | None = Field(
        default=None, description="The decimal separator, for numbers such as 1,234."
    )
    lat_lng: Literal["as-named", "swapped"] | None = Field(
        default=None, description="Whether the latitude and longitude columns are correctly named or swapped."
    )
    datum: Datum | None = Field(
        default=None, description="The datum of the coordinates. By default the preset's, or wgs84."
    )
    keep_outliers: bool = Field(
        default=False, description="Keep implausible trips and stray dates, if they can be simulated."
    )
    seed: int = Field(
        default=0,
        ge=0,
        description="The seed for points sampled in zones and for the jitter of rounded times.",
    )
    speed_kmh: Annotated[float, Field(gt=0, le=100)] | None = Field(
        default=None,
        description="A constant road speed for missing durations. Unset: the speed increases with distance.",
    )
    base_fare: float = Field(default=2.5, gt=0, description="The fixed part of the model of missing fares.")
    fare_per_km: float = Field(
        default=1.6, ge=0, description="The price per road kilometre in the model of missing fares."
    )


def find_timezone(name: str) -> str:
    """Return the IANA key of the time zone `name`, which may differ in case or be only a city, as in "new york"."""
    try:
        return ZoneInfo(name).key
    except KeyError, ValueError, OSError:
        normalized_name = name.strip().lower().replace(" ", "_")
    for key in sorted(available_timezones()):
        city = key.rpartition("/")[2]
        if normalized_name in (key.lower(), city.lower()):
            return key
    raise InputError(f"'{name}' is not a time zone. Pass an IANA name, such as America/New_York or UTC.")
