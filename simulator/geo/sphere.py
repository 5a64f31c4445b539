"""Coordinates and distances on a spherical Earth."""

import numpy as np
from numpy.typing import ArrayLike

from hexcommon.units import EARTH_RADIUS_M

M_PER_DEGREE = EARTH_RADIUS_M * np.pi / 180


def to_points(lat: ArrayLike, lng: ArrayLike) -> np.ndarray:
    """Convert degrees to unit vectors along a new last axis. They are continuous at the antimeridian and the poles."""
    lat_radians = _to_radians(lat)
    lng_radians = _to_radians(lng)
    cos_lat = np.cos(lat_radians)
    return np.stack(
        [cos_lat * np.cos(lng_radians), cos_lat * np.sin(lng_radians), np.sin(lat_radians)], axis=-1
    )


def to_lat_lng(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Convert the vectors `points` to latitudes and longitudes. This inverts `to_points`."""
    x = points[..., 0]
    y = points[..., 1]
    z = points[..., 2]
    return np.degrees(np.arctan2(z, np.sqrt(x * x + y * y))), np.degrees(np.arctan2(y, x))


def compute_distance_m(lat_a: ArrayLike, lng_a: ArrayLike, lat_b: ArrayLike, lng_b: ArrayLike) -> np.ndarray:
    """Return the great-circle distance between locations a and b, by the haversine formula."""
    lat_a_radians = _to_radians(lat_a)
    lat_b_radians = _to_radians(lat_b)
    lat_term = np.sin((lat_b_radians - lat_a_radians) / 2) ** 2
    lng_term = np.sin((_to_radians(lng_b) - _to_radians(lng_a)) / 2) ** 2
    haversine = lat_term + np.cos(lat_a_radians) * np.cos(lat_b_radians) * lng_term
    return 2 * EARTH_RADIUS_M * np.arcsin(np.sqrt(np.minimum(haversine, 1.0)))


def wrap_longitude[Degrees: (float, np.ndarray)](lng: Degrees) -> Degrees:
    """Return `lng` in the range [-180, 180)."""
    return (lng + 180) % 360 - 180


def _to_radians(degrees: ArrayLike) -> np.ndarray:
    return np.radians(np.asarray(degrees, float))
