"""The text on a map: location names, latitude and longitude labels, and hover texts."""

from collections.abc import Sequence
from typing import NamedTuple

import h3
import numpy as np

from dispatch.report.charts.chart import escape_label
from dispatch.report.charts.districts import get_district_centers, get_hexagon_districts, has_user_zones
from dispatch.report.charts.projection import MAP_COORDINATE_DECIMALS, MapProjection, get_projection
from dispatch.report.result_loading import ResultReader, cache_per_reader
from simulator.districts import OUTSIDE_NAME
from simulator.geo.sphere import wrap_longitude
from simulator.readers.gazetteer import find_settlements_near, format_coordinates

_MAX_LABEL_COUNT = 9
_MAX_CANDIDATE_COUNT = 300
_MAX_LABEL_LENGTH = 22
_MAX_TICK_COUNT = 3
# The size of text in map units, on a map that is as wide as a phone screen.
_CHARACTER_WIDTH = 0.04
_LINE_HEIGHT = 0.11
# The vertical range of location names, which excludes the scale bar and the longitude labels.
_MIN_LABEL_Y = -0.86
_MAX_LABEL_Y = 0.94


class MapLabel(NamedTuple):
    """The plain `text` of a label, centred at the map coordinates `x` and `y`."""

    x: float
    y: float
    text: str


class CoordinateLabels(NamedTuple):
    """The `latitudes` along the left edge of a map, and the `longitudes` along its top edge."""

    latitudes: list[MapLabel]
    longitudes: list[MapLabel]


@cache_per_reader
def get_hover_texts(results: ResultReader) -> list[str]:
    """Return the tooltip of each map hexagon of `results`: its district, its coordinates and its H3 ID."""
    hexagon_ids = get_projection(results).hexagon_ids
    return [
        f"<b>{escape_label(district)}</b><br>{format_coordinates(*h3.cell_to_latlng(cell))}<br>cell {cell}"
        for district, cell in zip(get_hexagon_districts(results), hexagon_ids, strict=True)
    ]


def select_location_labels(
    results: ResultReader, map_scale: float = 1, obstacles: Sequence[MapLabel] = ()
) -> list[MapLabel]:
    """Greedily select the most important location names that overlap neither each other nor `obstacles`.

    `map_scale` is the width of the map relative to the width of a phone screen.
    """
    coordinate_labels = make_coordinate_labels(get_projection(results))
    fixed_labels = [*obstacles, *coordinate_labels.latitudes, *coordinate_labels.longitudes]
    selected: list[MapLabel] = []
    for candidate in _get_label_candidates(results):
        fits_horizontally = abs(candidate.x) + _compute_half_width(candidate, map_scale) < 1
        fits_vertically = _MIN_LABEL_Y < candidate.y < _MAX_LABEL_Y
        if not (fits_horizontally and fits_vertically):
            continue
        if all(_are_disjoint(candidate, other, map_scale) for other in (*fixed_labels, *selected)):
            selected.append(candidate)
    return selected[: round(_MAX_LABEL_COUNT * map_scale)]


def make_coordinate_labels(projection: MapProjection) -> CoordinateLabels:
    """Return labels for round latitudes and longitudes along the edges of the map of `projection`."""
    # The labelled segments of the two edges stop short of the corners.
    left_lats, left_lngs = projection.to_lat_lng(np.array([[-1, -0.85], [-1, 0.85]]))
    top_lats, top_lngs = projection.to_lat_lng(np.array([[-0.75, 1], [0.75, 1]]))

    latitude_labels = []
    tick_lats, decimals = _choose_round_ticks(left_lats.min(), left_lats.max())
    for lat in tick_lats:
        _, y = projection.project_lat_lng(lat, left_lngs[0]).round(MAP_COORDINATE_DECIMALS).tolist()
        text, _ = format_coordinates(lat, 0, decimals).split()
        latitude_labels.append(MapLabel(-1 + len(text) * _CHARACTER_WIDTH / 2, y, text))

    longitude_labels = []
    west_lng = top_lngs[0]
    east_lng = west_lng + (top_lngs[1] - west_lng) % 360  # Exceeds 180 if the map spans the antimeridian.
    tick_lngs, decimals = _choose_round_ticks(west_lng, east_lng)
    for lng in tick_lngs:
        x, _ = projection.project_lat_lng(top_lats[0], lng).round(MAP_COORDINATE_DECIMALS).tolist()
        _, text = format_coordinates(0, wrap_longitude(lng), decimals).split()
        longitude_labels.append(MapLabel(x, 1, text))
    return CoordinateLabels(latitude_labels, longitude_labels)


def _compute_half_width(map_label: MapLabel, map_scale: float) -> float:
    """Return half of the width of `map_label` in map units, including one character of padding."""
    return (len(map_label.text) + 1) * _CHARACTER_WIDTH / map_scale / 2


def _are_disjoint(first: MapLabel, second: MapLabel, map_scale: float) -> bool:
    """Return whether the bounding boxes of the labels `first` and `second` do not overlap."""
    min_x_distance = _compute_half_width(first, map_scale) + _compute_half_width(second, map_scale)
    return abs(first.x - second.x) > min_x_distance or abs(first.y - second.y) > _LINE_HEIGHT / map_scale


def _choose_round_ticks(low: float, high: float) -> tuple[list[float], int]:
    """Return up to _MAX_TICK_COUNT round values from `low` to `high`, and the decimals needed to print them."""
    min_step = max(high - low, 1e-6) / _MAX_TICK_COUNT
    power_of_ten = 10 ** np.floor(np.log10(min_step))
    step = min(factor * power_of_ten for factor in (1, 2, 5, 10) if factor * power_of_ten >= min_step)
    decimals = max(-int(np.floor(np.log10(step) + 1e-9)), 0)
    multiples = range(int(np.ceil(low / step)), int(np.floor(high / step)) + 1)
    return [multiple * step for multiple in multiples], decimals


@cache_per_reader
def _get_label_candidates(results: ResultReader) -> list[MapLabel]:
    """Return the user's zones by descending demand or, without zones, nearby GeoNames entries by descending size."""
    projection = get_projection(results)
    if has_user_zones(results):
        zone_centers = get_district_centers(results).drop(OUTSIDE_NAME, errors="ignore")
        names = zone_centers.index
        positions = zone_centers.to_numpy()
    else:
        [center_lat], [center_lng] = projection.to_lat_lng(np.zeros((1, 2)))
        half_diagonal_m = projection.half_width_m * 2**0.5
        locations = find_settlements_near(center_lat, center_lng, half_diagonal_m)
        names = locations["name"]
        positions = projection.project_lat_lng(locations["lat"], locations["lng"])
    candidates = [
        MapLabel(x, y, _truncate_name(name))
        for (x, y), name in zip(positions.round(MAP_COORDINATE_DECIMALS).tolist(), names, strict=True)
    ]
    return candidates[:_MAX_CANDIDATE_COUNT]


def _truncate_name(name: str) -> str:
    """Truncate `name` to _MAX_LABEL_LENGTH characters, including an ellipsis."""
    return name if len(name) <= _MAX_LABEL_LENGTH else f"{name[: _MAX_LABEL_LENGTH - 1]}…"
