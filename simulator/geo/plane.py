"""A city's local Cartesian coordinates."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hexcommon.jit.decorators import jit_entry_point
from simulator.geo.sphere import EARTH_RADIUS_M, to_lat_lng, to_points


@dataclass(frozen=True)
class Plane:
    """Earth-centred axes, rotated so that z points at the city. Then x and y are metres east and north.

    Attributes
    ----------
    lat, lng : float
        The location at which z points, in degrees.
    """

    lat: float
    lng: float

    @classmethod
    def from_location(cls, lat: float, lng: float) -> Plane:
        """Round `lat` and `lng` to whole degrees, so that most locations in a city give the same plane."""
        return cls(float(round(lat)), float(round(lng)))

    def fill_coordinates(self, records: np.ndarray, points: np.ndarray) -> None:
        """Convert the unit vectors `points` to these axes, and write them to `x`, `y` and `z` of `records`."""
        _rotate_points(points, self._axes * EARTH_RADIUS_M, records)

    def to_lat_lng(self, records: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the latitude and longitude of `records`, which have the fields `x`, `y` and `z`."""
        east, north, up = self._axes
        return to_lat_lng(
            records["x"][:, None] * east + records["y"][:, None] * north + records["z"][:, None] * up
        )

    @cached_property
    def _axes(self) -> np.ndarray:
        """The unit vectors east, north and up, as rows."""
        return to_points([0.0, self.lat + 90, self.lat], [self.lng + 90, self.lng, self.lng])


@jit_entry_point
def _rotate_points(points: np.ndarray, axes: np.ndarray, records: np.ndarray) -> None:
    """Multiply in an explicit loop, because the rounding of a matrix product can depend on the thread count."""
    for i in range(len(points)):
        record = records[i]
        x = points[i, 0]
        y = points[i, 1]
        z = points[i, 2]
        record.x = x * axes[0, 0] + y * axes[0, 1] + z * axes[0, 2]
        record.y = x * axes[1, 0] + y * axes[1, 1] + z * axes[1, 2]
        record.z = x * axes[2, 0] + y * axes[2, 1] + z * axes[2, 2]
