"""A gazetteer of settlements with at least 500 inhabitants, from GeoNames (CC BY 4.0), and names for H3 cells."""

from functools import cache
from importlib.resources import files

import h3.api.basic_int as h3
import numpy as np
import pandas as pd
import pyarrow.parquet as pq

from hexcommon.units import KILOMETRE_M
from simulator.geo.sphere import compute_distance_m, wrap_longitude

# scripts/make_places.py stores coordinates as integers, in units of 1 / COORDINATE_SCALE degrees.
COORDINATE_SCALE = 1000
# The coverage of smaller settlements differs greatly between countries.
_MIN_TOWN_POPULATION = 15_000
# A settlement of this size extends well beyond one cell, so its cell is named as its centre.
_MIN_CITY_POPULATION = 500_000
# A cell is only named after a settlement within this distance.
_MAX_LANDMARK_DISTANCE_M = 100_000
# Landmarks are ranked by distance / population ** exponent, because large settlements are better known.
# One with 100 times the population is preferred from about 3 times the distance.
_PROMINENCE_EXPONENT = 0.25
_MIN_PROMINENCE_POPULATION = 1000
# Distances below this, which would round to less than 1 km, are shown with one decimal.
_MAX_FRACTIONAL_DISTANCE_M = 950
# This is slightly less than a degree of latitude, so that the prefilter excludes no match.
_MIN_DEGREE_M = 111_000
# Only settlements within this many edge lengths of a cell's centre are tested for containment.
_CELL_SEARCH_EDGE_LENGTHS = 1.5
_COMPASS_POINTS = ("N", "NE", "E", "SE", "S", "SW", "W", "NW")


@cache
def load_settlements() -> pd.DataFrame:
    """Return the `name`, `lat`, `lng` and `population` of every settlement, by descending population."""
    with (files("simulator.data") / "places.parquet").open("rb") as file:
        settlements = pq.ParquetFile(file).read(use_threads=False).to_pandas(use_threads=False)
    settlements[["lat", "lng"]] /= COORDINATE_SCALE
    return settlements.sort_values("population", ascending=False, kind="stable", ignore_index=True)


def find_settlements_near(lat: float, lng: float, radius_m: float) -> pd.DataFrame:
    """Return the rows of `load_settlements` within `radius_m` of (`lat`, `lng`), by descending population."""
    settlements = load_settlements()
    candidates = settlements[np.abs(settlements["lat"].to_numpy() - lat) < radius_m / _MIN_DEGREE_M]
    return candidates[compute_distance_m(lat, lng, candidates["lat"], candidates["lng"]) < radius_m]


def count_town_population(lat: float, lng: float, radius_m: float) -> int:
    """Return the total population of the towns of 15,000 or more within `radius_m` of (`lat`, `lng`)."""
    population = find_settlements_near(lat, lng, radius_m)["population"]
    return int(population[population >= _MIN_TOWN_POPULATION].sum())


def name_h3_cells(cell_ids: list[int]) -> list[str]:
    """Return a name for each of `cell_ids`.

    It is that of the largest settlement in the cell; otherwise a description such as `6 km NE of Delft`;
    otherwise the coordinates of the cell's centre.
    """
    # The complete gazetteer is searched only once per square degree.
    settlements_by_square: dict[tuple[int, int], pd.DataFrame] = {}
    names = []
    for cell_id in cell_ids:
        lat, lng = h3.cell_to_latlng(cell_id)
        square = (round(lat), round(lng))
        if square not in settlements_by_square:
            settlements_by_square[square] = find_settlements_near(*square, 2 * _MAX_LANDMARK_DISTANCE_M)
        names.append(_name_cell(cell_id, lat, lng, settlements_by_square[square]))
    return names


def _name_cell(cell_id: int, lat: float, lng: float, settlements: pd.DataFrame) -> str:
    """Name the cell `cell_id`, centred at (`lat`, `lng`), after one of the nearby `settlements`."""
    lats = settlements["lat"].to_numpy()
    lngs = settlements["lng"].to_numpy()
    populations = settlements["population"].to_numpy()
    distances_m = compute_distance_m(lat, lng, lats, lngs)

    resolution = h3.get_resolution(cell_id)
    search_radius_m = _CELL_SEARCH_EDGE_LENGTHS * h3.average_hexagon_edge_length(resolution, "m")
    for index in np.flatnonzero(distances_m < search_radius_m):
        if h3.latlng_to_cell(lats[index], lngs[index], resolution) == cell_id:
            name = settlements["name"].iloc[index]
            return f"{name} centre" if populations[index] >= _MIN_CITY_POPULATION else name

    is_in_range = distances_m < _MAX_LANDMARK_DISTANCE_M
    if not is_in_range.any():
        return format_coordinates(lat, lng, decimals=2)
    prominence = np.maximum(populations, _MIN_PROMINENCE_POPULATION) ** _PROMINENCE_EXPONENT
    index = np.where(is_in_range, distances_m / prominence, np.inf).argmin()
    direction = _compute_compass_point(lats[index], lngs[index], lat, lng)
    decimals = 1 if distances_m[index] < _MAX_FRACTIONAL_DISTANCE_M else 0
    return (
        f"{distances_m[index] / KILOMETRE_M:.{decimals}f} km {direction} of {settlements['name'].iloc[index]}"
    )


def _compute_compass_point(from_lat: float, from_lng: float, to_lat: float, to_lng: float) -> str:
    lng_difference = wrap_longitude(to_lng - from_lng)
    bearing = np.degrees(np.arctan2(lng_difference * np.cos(np.radians(to_lat)), to_lat - from_lat))
    sector_degrees = 360 / len(_COMPASS_POINTS)
    return _COMPASS_POINTS[round(bearing / sector_degrees) % len(_COMPASS_POINTS)]


def format_coordinates(lat: float, lng: float, decimals: int = 3) -> str:
    """Format `lat` and `lng` with hemisphere letters, as in `30.657°N 104.066°E`."""
    lat_hemisphere = "S" if lat < 0 else "N"
    lng_hemisphere = "W" if lng < 0 else "E"
    return f"{abs(lat):.{decimals}f}°{lat_hemisphere} {abs(lng):.{decimals}f}°{lng_hemisphere}"
