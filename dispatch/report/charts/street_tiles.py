"""The URLs and map positions of street map tiles. Only the reader's browser fetches the tiles."""

import re
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np

from dispatch.report.charts.projection import MapProjection
from hexcommon.errors import InputError
from hexcommon.units import EARTH_RADIUS_M
from simulator.geo.sphere import wrap_longitude

OPENSTREETMAP_URL_TEMPLATE = "https://tile.openstreetmap.org/{z}/{x}/{y}.png"

_MAX_ZOOM = 18
_MAX_WEB_MERCATOR_LAT = 85.05
# The origin is inserted into the page's content security policy, so only a plain host and port are accepted.
_URL_PATTERN = re.compile(r"(?P<origin>https?://(?P<host>[a-z\d.-]+)(?::\d+)?)/\S*", re.IGNORECASE | re.ASCII)


@dataclass(frozen=True)
class TileServer:
    """A server of Web Mercator tiles. `url_template` has the placeholders {z}, {x} and {y}."""

    url_template: str
    origin: str
    host: str

    @classmethod
    def from_url_template(cls, url_template: str) -> TileServer:
        """Parse `url_template`. Raise InputError unless it is an HTTP(S) URL with each placeholder once."""
        url_match = _URL_PATTERN.fullmatch(url_template)
        placeholders = sorted(re.findall(r"\{.*?\}", url_template))
        if not url_match or placeholders != ["{x}", "{y}", "{z}"]:
            raise InputError(
                f"--tiles must be a URL with {{z}}, {{x}} and {{y}}, such as {OPENSTREETMAP_URL_TEMPLATE}; "
                f"got '{url_template}'."
            )
        return cls(url_template, url_match["origin"], url_match["host"])

    @property
    def attribution(self) -> str:
        """The credit that the page shows with the street map."""
        if self.url_template == OPENSTREETMAP_URL_TEMPLATE:
            return "© OpenStreetMap contributors, openstreetmap.org/copyright"
        return f"from {self.host}"

    def list_tiles(self, projection: MapProjection) -> list[dict[str, Any]]:
        """Return the `url` and the SVG transform `matrix` of each tile that overlaps the map of `projection`."""
        center_and_corners = np.array([(0, 0), *product((-1, 1), repeat=2)])
        lats, lngs = projection.to_lat_lng(center_and_corners)
        lats = lats.clip(-_MAX_WEB_MERCATOR_LAT, _MAX_WEB_MERCATOR_LAT)
        center_lat = lats[0]
        center_lng = lngs[0]
        # Unwrap the longitudes, so that they are continuous across the antimeridian.
        lngs = center_lng + wrap_longitude(lngs - center_lng)

        # At this zoom level, one tile is about half as wide as the map.
        parallel_length_m = 2 * np.pi * EARTH_RADIUS_M * np.cos(np.radians(center_lat))
        zoom = int(np.clip(np.round(np.log2(parallel_length_m / projection.half_width_m)), 0, _MAX_ZOOM))
        tiles_per_axis = 2**zoom
        tile_xs = (lngs + 180) / 360 * tiles_per_axis
        tile_ys = (1 - np.arcsinh(np.tan(np.radians(lats))) / np.pi) / 2 * tiles_per_axis
        return [
            {
                "url": self._format_url(zoom, x % tiles_per_axis, y),
                "matrix": _compute_tile_matrix(projection, x, y, tiles_per_axis),
            }
            for x, y in product(_list_tile_indices(tile_xs), _list_tile_indices(tile_ys))
        ]

    def _format_url(self, zoom: int, x: int, y: int) -> str:
        """Return the URL of the tile in column `x` and row `y` at `zoom`."""
        return self.url_template.replace("{z}", str(zoom)).replace("{x}", str(x)).replace("{y}", str(y))


def _list_tile_indices(tile_coordinates: np.ndarray) -> range:
    """Return the tile indices that span the fractional `tile_coordinates` along one axis."""
    return range(int(np.floor(tile_coordinates.min())), int(np.floor(tile_coordinates.max())) + 1)


def _compute_tile_matrix(projection: MapProjection, x: int, y: int, tiles_per_axis: int) -> list[float]:
    """Return the SVG matrix that maps the unit square onto the tile in column `x` and row `y`."""
    mercator_xs = np.array([x, x + 1, x]) / tiles_per_axis
    mercator_ys = np.array([y, y, y + 1]) / tiles_per_axis
    lats = np.degrees(np.arctan(np.sinh(np.pi * (1 - 2 * mercator_ys))))
    lngs = mercator_xs * 360 - 180
    # The y axis of SVG points down, and that of the map points up.
    top_left, top_right, bottom_left = projection.project_lat_lng(lats, lngs) * (1, -1)
    return np.ravel([top_right - top_left, bottom_left - top_left, top_left]).round(5).tolist()
