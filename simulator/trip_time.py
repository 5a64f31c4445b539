"""The duration of a trip as a function of its great-circle length."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from hexcommon.units import KMH_PER_MPS

# Shorter lengths predict the duration poorly, because many such trips are round trips.
MIN_TRIP_M = 300.0
MIN_TRIPS_PER_KNOT = 30
BANDS_PER_DOUBLING = 2
# Toward short trips, the duration falls at least as fast as the length to this power. The two fleets behind
# DEFAULT_TRIP_TIME give 0.4 and 0.7; a flatter curve is an artefact of imprecise coordinates.
MIN_EXPONENT = 0.4


@dataclass(frozen=True)
class TripTime:
    """A non-decreasing, piecewise linear curve from (0, 0) through the knots. The last knot's speed holds beyond."""

    knot_m: np.ndarray
    knot_s: np.ndarray

    def __call__(self, length_m: Any) -> np.ndarray:
        """Return the duration in seconds of trips of `length_m`."""
        interpolated_s = np.interp(length_m, [0, *self.knot_m], [0, *self.knot_s])
        return interpolated_s * np.maximum(np.asarray(length_m) / self.knot_m[-1], 1)

    @classmethod
    def from_trips(cls, length_m: np.ndarray, duration_s: np.ndarray) -> TripTime:
        """Fit one knot to the medians of each band of `length_m`.

        If fewer than two bands have enough trips, scale DEFAULT_TRIP_TIME to `duration_s` instead.
        """
        is_usable = (length_m >= MIN_TRIP_M) & (duration_s > 0)
        length_m = length_m[is_usable]
        duration_s = duration_s[is_usable]
        band = (BANDS_PER_DOUBLING * np.log2(length_m / MIN_TRIP_M)).astype(int)
        band_masks = [band == index for index in np.flatnonzero(np.bincount(band) >= MIN_TRIPS_PER_KNOT)]
        if len(band_masks) < 2:
            scale = np.median(duration_s / DEFAULT_TRIP_TIME(length_m)) if len(band) else 1.0
            return cls(DEFAULT_TRIP_TIME.knot_m, scale * DEFAULT_TRIP_TIME.knot_s)

        knot_m = np.array([np.median(length_m[mask]) for mask in band_masks])
        knot_s = np.array([np.median(duration_s[mask]) for mask in band_masks])
        largest_band = int(np.argmax([mask.sum() for mask in band_masks]))
        for k in reversed(range(largest_band)):
            knot_s[k] = min(knot_s[k], knot_s[k + 1] * (knot_m[k] / knot_m[k + 1]) ** MIN_EXPONENT)
        return cls(knot_m, np.maximum.accumulate(knot_s))


# The mean of the median speeds of San Francisco's cabs in May 2008 and of RideAustin's cars in March 2017.
_DEFAULT_KNOT_M = np.array([700.0, 1500, 2800, 5500, 11_000, 22_000])
_DEFAULT_KNOT_KMH = np.array([9.5, 13.5, 17, 23, 37, 50.5])
DEFAULT_TRIP_TIME = TripTime(_DEFAULT_KNOT_M, _DEFAULT_KNOT_M / _DEFAULT_KNOT_KMH * KMH_PER_MPS)
