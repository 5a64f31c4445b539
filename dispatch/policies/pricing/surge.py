"""The `+surge` pricer."""

import h3.api.basic_int as h3
import numpy as np

from dispatch.planning.policy import Pricer
from hexcommon.errors import InputError
from simulator.observation.briefing import Briefing
from simulator.observation.conditions import Conditions
lazy from learning.marginal.neighbourhoods import Neighbourhoods

# Prices are set for areas: the cells of the grid, or their H3 parents at this resolution if the grid is finer.
MAX_AREA_RESOLUTION = 8
MAX_SMOOTH_M = 10_000
KERNEL_RADIUS_SIGMAS = 3
# This many free drivers, and half as many required ones, are added to the counts. Small counts then have little
# effect, and the price falls in an area without drivers.
DRIVER_PSEUDOCOUNT = 0.5


class SurgePricer(Pricer):
    """Raises an area's price while it has too few free drivers per driver en route, and otherwise lowers it.

    If the pickup time is proportional to I^-alpha with I free drivers, the number of rides is highest with alpha
    free drivers for each driver en route to a pickup (Castillo, Knoepfle and Weyl 2017). With fewer, long pickups
    use up the fleet's time.

    Attributes
    ----------
    alpha : float
        The target ratio of free drivers to drivers en route. It is 0.5 on a uniform plane, and about 0.6 for Uber
        in San Francisco.
    most : float
        The maximum multiplier.
    smooth_m : float
        The standard deviation of the Gaussian kernel with which drivers are counted around an area.
    smooth_s : float
        The minimum time in which a price changes by a factor of e.
    """

    remembers = False

    # `alpha` and `smooth_s` were tuned with benchmarks/tune_surge.py.
    alpha = 0.6
    most = 3.0
    smooth_m = 1000.0
    smooth_s = 200.0

    def start(self, briefing: Briefing) -> None:
        self._validate_parameters()
        resolution = min(briefing.rules.resolution, MAX_AREA_RESOLUTION)
        parent_cells = [h3.cell_to_parent(cell, resolution) for cell in briefing.grid.cells.tolist()]
        areas, self._area_by_cell = np.unique(np.array(parent_cells, np.uint64), return_inverse=True)
        self._kernel = Neighbourhoods(areas).compute_centre_distances(KERNEL_RADIUS_SIGMAS * self.smooth_m)
        distance_m = self._kernel.data
        self._kernel.data = np.exp(-0.5 * (distance_m / self.smooth_m) ** 2)
        self._log_multiplier = np.zeros(len(areas))
        # This makes the step size of the first call 0.
        self._last_call_s = np.inf

    def price(self, conditions: Conditions) -> np.ndarray:
        free_count = self._smooth_counts(conditions.free)
        required_count = self.alpha * self._smooth_counts(conditions.fetching)
        shortage_ratio = (required_count + DRIVER_PSEUDOCOUNT / 2) / (free_count + DRIVER_PSEUDOCOUNT)
        log_shortage = np.log(shortage_ratio).clip(-1, 1)
        step_size = np.clip((conditions.time_s - self._last_call_s) / self.smooth_s, 0, 1)
        self._last_call_s = conditions.time_s
        self._log_multiplier = (self._log_multiplier + step_size * log_shortage).clip(0, np.log(self.most))
        return np.exp(self._log_multiplier)[self._area_by_cell]

    def _smooth_counts(self, counts_by_cell: np.ndarray) -> np.ndarray:
        """Return the kernel-weighted sum of `counts_by_cell` around each area."""
        return self._kernel @ np.bincount(self._area_by_cell, counts_by_cell)

    def _validate_parameters(self) -> None:
        if self.most < 1:
            raise InputError(f"surge: most must be >= 1, got {self.most}.")
        if not self.smooth_s > 0:
            raise InputError(f"surge: smooth_s must be > 0, got {self.smooth_s}.")
        if not 0 < self.smooth_m <= MAX_SMOOTH_M:
            raise InputError(f"surge: smooth_m must be > 0 and <= {MAX_SMOOTH_M:,}, got {self.smooth_m}.")
