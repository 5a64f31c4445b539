"""Detection of orders whose latitude and longitude are swapped."""

import numpy as np

from hexcommon.errors import InputError
from simulator.geo.sphere import compute_distance_m
from simulator.readers.columns import MAX_LAT, MAX_LNG
from simulator.readers.orders.cleaning import OutlierThresholds
lazy from simulator.readers.gazetteer import count_town_population

_SAME_CITY_RADIUS_M = 300_000.0
# No city lies outside these latitudes.
_MIN_INHABITED_LAT = -60
_MAX_INHABITED_LAT = 72
# A swap is suspected if the swapped location has the minimum population within this radius, and more than
# _MIN_POPULATION_RATIO times that of the original location.
_POPULATION_RADIUS_M = 30_000.0
_MIN_POPULATION = 50_000
_MIN_POPULATION_RATIO = 20
# A few hand-written orders can be anywhere, so a small sample requires stronger evidence.
_MIN_POPULATION_FOR_SMALL_SAMPLE = 500_000


def check_coordinate_order(thresholds: OutlierThresholds, preset_centres: list[tuple[float, float]]) -> None:
    """Raise InputError if the sample of `thresholds` is plausible only with latitude and longitude swapped.

    `preset_centres` are the latitudes and longitudes of the cities that the tables' presets expect.
    """
    if not thresholds.has_endpoints:
        return
    lat, lng = (float(np.quantile(degrees, 0.5, method="lower")) for degrees in thresholds.endpoints)
    if _is_likely_swapped(lat, lng, preset_centres, thresholds.has_sufficient_sample):
        raise InputError(
            f"Latitude and longitude seem to be swapped: the orders are around latitude {lat:.2f}, longitude "
            f"{lng:.2f}. Pass --lat-lng swapped to exchange them, or --lat-lng as-named if they are correct."
        )


def _is_likely_swapped(
    lat: float, lng: float, preset_centres: list[tuple[float, float]], has_sufficient_sample: bool
) -> bool:
    """Return whether the median location (`lat`, `lng`) is less plausible than (`lng`, `lat`)."""
    if abs(lng) > MAX_LAT or abs(lat) > MAX_LNG or is_near_city(lat, lng, preset_centres):
        return False
    if is_near_city(lng, lat, preset_centres):
        return True
    if not _MIN_INHABITED_LAT < lng < _MAX_INHABITED_LAT:
        return False
    max_plausible_lat = _MAX_INHABITED_LAT if has_sufficient_sample else MAX_LAT
    if lat < _MIN_INHABITED_LAT or lat > max_plausible_lat:
        return True
    swapped_population = count_town_population(lng, lat, _POPULATION_RADIUS_M)
    min_population = _MIN_POPULATION if has_sufficient_sample else _MIN_POPULATION_FOR_SMALL_SAMPLE
    if swapped_population < min_population:
        return False
    return swapped_population > _MIN_POPULATION_RATIO * count_town_population(lat, lng, _POPULATION_RADIUS_M)


def is_near_city(lat: float, lng: float, city_centres: list[tuple[float, float]]) -> bool:
    """Return whether (`lat`, `lng`) is a valid location in the region of any of `city_centres`."""
    return abs(lat) <= MAX_LAT and any(
        compute_distance_m(lat, lng, *centre) < _SAME_CITY_RADIUS_M for centre in city_centres
    )
