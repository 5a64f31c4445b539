"""Transitions with known values, for the tests of `learning`."""

import h3.api.basic_int as h3
import numpy as np

from hexcommon.units import HOUR_S
from learning import LearningRules, Stretches, Transitions

CELLS = np.array(sorted(h3.grid_disk(h3.latlng_to_cell(48.85, 2.35, 8), 4)), np.uint64)
UNSMOOTHED_RULES = LearningRules(smoothing=0)
RIDE_S = 600.0


def make_busy_day(seed, mean_fares, rules=UNSMOOTHED_RULES, driver_count=150, hours=(0, 24)):
    """Return the transitions of drivers who ride continuously between random cells, with `mean_fares` by origin."""
    rng = np.random.default_rng(seed)
    first_hour, end_hour = hours
    ride_starts_s = np.arange(first_hour * HOUR_S, end_hour * HOUR_S, RIDE_S)
    paths = rng.integers(0, len(CELLS), (driver_count, len(ride_starts_s) + 1))
    origins = paths[:, :-1].ravel()
    start_s = np.tile(ride_starts_s, driver_count)
    stretches = Stretches.from_trips(
        driver=np.repeat(np.arange(driver_count), len(ride_starts_s)),
        start_s=start_s,
        end_s=start_s + RIDE_S,
        origin=origins,
        dest=paths[:, 1:].ravel(),
        fare=mean_fares[origins] + rng.normal(0, 4, len(origins)),
    )
    return Transitions.from_stretches(
        stretches, CELLS, (ride_starts_s[0], ride_starts_s[-1] + RIDE_S - 1), rules
    )
