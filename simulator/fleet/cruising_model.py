"""The arrays from which the engine draws the destinations of free drivers."""

from typing import NamedTuple

import numpy as np

from hexcommon.jit.decorators import make_record_dtype
from hexcommon.units import DAY_S, HOUR_S, HOURS_PER_DAY
from simulator.day import ORIGIN_ROW, Day
from simulator.geo.grid import Grid
from simulator.geo.plane import Plane

DEMAND_SAMPLE = make_record_dtype(x="f4", y="f4", z="f4", cell="i4")
MAX_DEMAND_SAMPLES = 40_000
# An hour uses the pickups from HOUR_MARGIN_S before it to HOUR_MARGIN_S after it. If those are too few, it uses
# the MIN_SAMPLES_PER_HOUR that are nearest in time.
HOUR_MARGIN_S = 1800
MIN_SAMPLES_PER_HOUR = 200


class CruisingModel(NamedTuple):
    """Free drivers seek demand if there are `demand_samples`, and otherwise drift."""

    drift_destinations: np.ndarray = np.empty((0, 0), np.int32)  # See `DriftModel.build_table`.
    drift_probabilities: np.ndarray = np.empty((0, 0, 0))
    demand_samples: np.ndarray = np.empty(0, DEMAND_SAMPLE)  # Past pickups, sorted by time of day.
    sample_ranges: np.ndarray = np.empty((0, 2), np.intp)  # Each hour's first index and count of samples.

    @classmethod
    def from_pickups(cls, trips: Day, plane: Plane, grid: Grid) -> CruisingModel:
        """Build the demand-seeking model from a sample of the origins of `trips`."""
        rows = slice(None, None, len(trips.orders) // MAX_DEMAND_SAMPLES + 1)
        time_s = trips.request_s[rows]
        samples = np.empty(len(time_s), DEMAND_SAMPLE)
        plane.fill_coordinates(samples, np.ascontiguousarray(trips.origin_points[rows]))
        samples["cell"] = grid.find_nearest(trips.cells[ORIGIN_ROW][rows])

        # The day is repeated three times, so that every hour's range is contiguous.
        repeated_s = np.concatenate([time_s - DAY_S, time_s, time_s + DAY_S])
        min_count = min(MIN_SAMPLES_PER_HOUR, len(samples))
        sample_ranges = np.empty((HOURS_PER_DAY, 2), np.intp)
        for hour in range(HOURS_PER_DAY):
            offset_s = np.abs(repeated_s - (hour + 0.5) * HOUR_S)
            indices = np.flatnonzero(offset_s <= HOUR_S / 2 + HOUR_MARGIN_S)
            if len(indices) < min_count:
                indices = np.argpartition(offset_s, min_count)[:min_count]
            sample_ranges[hour] = indices.min(), len(indices)
        return cls(demand_samples=np.tile(samples, 3).view(DEMAND_SAMPLE), sample_ranges=sample_ranges)
