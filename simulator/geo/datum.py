"""Conversion between WGS-84 and GCJ-02, the offset datum of maps in mainland China."""

import numpy as np
from numpy.typing import ArrayLike

# The offset is defined on the Krasovsky ellipsoid.
_SEMI_MAJOR_AXIS_M = 6_378_245.0
_ECCENTRICITY_SQUARED = 0.006693421622965943
_INVERSION_ITERATIONS = 3


def wgs84_to_gcj02(lat: ArrayLike, lng: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """Convert WGS-84 coordinates to GCJ-02, which offsets them by several hundred metres.

    Parameters
    ----------
    lat, lng : array_like
        WGS-84 coordinates in degrees.

    Returns
    -------
    lat, lng : numpy.ndarray
        GCJ-02 coordinates in degrees. Locations outside China's bounding box are unchanged.
    """
    lat = np.asarray(lat, float)
    lng = np.asarray(lng, float)
    north_m, east_m = _compute_offset_m(lng - 105, lat - 35)
    lat_radians = np.radians(lat)
    curvature_term = 1 - _ECCENTRICITY_SQUARED * np.sin(lat_radians) ** 2
    prime_vertical_radius_m = _SEMI_MAJOR_AXIS_M / np.sqrt(curvature_term)
    meridian_radius_m = prime_vertical_radius_m * (1 - _ECCENTRICITY_SQUARED) / curvature_term
    is_in_china = (lat > 0.8) & (lat < 55.9) & (lng > 72) & (lng < 137.9)
    return (
        np.where(is_in_china, lat + np.degrees(north_m / meridian_radius_m), lat),
        np.where(
            is_in_china, lng + np.degrees(east_m / (prime_vertical_radius_m * np.cos(lat_radians))), lng
        ),
    )


def gcj02_to_wgs84(lat: ArrayLike, lng: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """Convert GCJ-02 coordinates to WGS-84 by fixed-point iteration, to within a millimetre.

    Parameters
    ----------
    lat, lng : array_like
        GCJ-02 coordinates in degrees.

    Returns
    -------
    lat, lng : numpy.ndarray
        WGS-84 coordinates in degrees. Locations outside China's bounding box are unchanged.
    """
    lat = np.asarray(lat, float)
    lng = np.asarray(lng, float)
    wgs84_lat = lat
    wgs84_lng = lng
    for _ in range(_INVERSION_ITERATIONS):
        gcj02_lat, gcj02_lng = wgs84_to_gcj02(wgs84_lat, wgs84_lng)
        wgs84_lat = wgs84_lat + (lat - gcj02_lat)
        wgs84_lng = wgs84_lng + (lng - gcj02_lng)
    return wgs84_lat, wgs84_lng


def _compute_offset_m(x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the GCJ-02 offset north and east, at `x` degrees east of 105°E and `y` degrees north of 35°N."""
    shared_sines = _sum_sines(x, (20, 6), (20, 2))
    root_x = np.sqrt(np.abs(x))
    north_m = -100 + 2 * x + 3 * y + 0.2 * y * y + 0.1 * x * y + 0.2 * root_x + shared_sines
    north_m += _sum_sines(y, (20, 1), (40, 1 / 3), (160, 1 / 12), (320, 1 / 30))
    east_m = 300 + x + 2 * y + 0.1 * x * x + 0.1 * x * y + 0.1 * root_x + shared_sines
    east_m += _sum_sines(x, (20, 1), (40, 1 / 3), (150, 1 / 12), (300, 1 / 30))
    return north_m, east_m


def _sum_sines(degrees: np.ndarray, *components: tuple[float, float]) -> np.ndarray:
    """Return two thirds of the sum of sines of `degrees`. Each of `components` is an amplitude and a frequency."""
    total = sum(amplitude * np.sin(np.pi * frequency * degrees) for amplitude, frequency in components)
    return np.asarray(total) * 2 / 3
