"""The summary of an import. Its field names are the keys in order files and in `--json` output."""

import datetime as dt
from dataclasses import asdict, dataclass
from typing import Any

from hexcommon.text import format_count

_MAX_LISTED_DAYS = 6


@dataclass(frozen=True)
class BoundingBox:
    """The extent of the orders' origins.

    Attributes
    ----------
    south, north : float
        The minimum and maximum latitude, in degrees.
    west, east : float
        The longitudes of the edges, in degrees. `west` exceeds `east` if the box crosses the antimeridian.
    """

    south: float
    west: float
    north: float
    east: float

    def __str__(self) -> str:
        lat_range = f"{_format_lat(self.south)} to {_format_lat(self.north)}"
        lng_range = f"{_format_lng(self.west)} to {_format_lng(self.east)}"
        return f"{lat_range}, {lng_range}"


def _format_lat(lat: float) -> str:
    return f"{abs(lat):.3f} {'S' if lat < 0 else 'N'}"


def _format_lng(lng: float) -> str:
    return f"{abs(lng):.3f} {'W' if lng < 0 else 'E'}"


@dataclass(frozen=True)
class Summary:
    """What an import read, kept and dropped. Every row is counted: `rows == kept + sum(dropped.values())`.

    Attributes
    ----------
    format : str
        The names of the sources' layouts, separated by commas: a preset's name, "hexdispatch" or "custom".
    files : list of str
        The name of each source.
    rows : int
        The number of non-empty rows that were read.
    kept : int
        The number of orders in the result.
    dropped : dict of str to int
        The number of dropped rows for each reason, in descending order.
    notes : list of str
        Messages about conversions, imputed values and limitations of the dataset.
    days : dict of datetime.date to int
        The number of orders on each date, in date order.
    area : BoundingBox
        The extent of the origins, as `south`, `west`, `north` and `east` in degrees.
    timezone : str or None
        The city's IANA time zone, or None if it is unknown and the times are as written.
    """

    format: str
    files: list[str]
    rows: int
    kept: int
    dropped: dict[str, int]
    notes: list[str]
    days: dict[dt.date, int]
    area: BoundingBox
    timezone: str | None

    def to_dict(self) -> dict[str, Any]:
        """Convert the summary to JSON-serialisable values.

        Returns
        -------
        dict
            An entry for each attribute, with dates in ISO format. `dispatch import --json` prints it.
        """
        return asdict(self) | {"days": {day.isoformat(): count for day, count in self.days.items()}}

    def format_lines(self) -> list[str]:
        """Format the summary for a terminal.

        Returns
        -------
        list of str
            The lines that `dispatch import` prints.
        """
        sources = self.files[0] if len(self.files) == 1 else format_count(len(self.files), "file")
        return [
            f"Format   {self.format} ({sources})",
            f"Kept     {self.kept:,} of {self.rows:,} rows",
            *(f"Dropped  {count:,}: {reason}" for reason, count in self.dropped.items()),
            f"Days     {len(self.days):,}: {self._format_days()}",
            f"Clock    {self.timezone or 'local time, as written'}",
            f"Area     {self.area}",
            *(f"Note     {note}" for note in self.notes),
        ]

    def _format_days(self) -> str:
        if len(self.days) <= _MAX_LISTED_DAYS:
            return ", ".join(f"{day} ({count:,})" for day, count in self.days.items())
        counts = self.days.values()
        return f"{min(self.days)} to {max(self.days)}, {min(counts):,} to {max(counts):,} orders a day"
