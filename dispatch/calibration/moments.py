"""The moments of a fleet's behaviour that calibration matches."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from simulator.metrics.fleet_metrics import BAND_NAMES, DROPOFF_AGGREGATIONS, ORDER_AGGREGATIONS, FleetMetrics

MIN_SAMPLE_SIZE = 30
# For normal data, the standard error of the median is this factor times IQR / sqrt(n).
_MEDIAN_ERROR_PER_IQR = 0.93


class MomentEstimate(NamedTuple):
    """The logarithm of a moment, and the standard error of that logarithm."""

    log_value: float
    standard_error: float


@dataclass(frozen=True)
class Moment:
    """The mean or median of `metric`, in the distance band with index `band` or overall.

    `model_error` is the relative error that no choice of settings is expected to remove.
    """

    metric: str
    model_error: float
    band: int | None = None

    def estimate_log(self, fleet_metrics: FleetMetrics) -> MomentEstimate:
        """Estimate the moment from `fleet_metrics`. Both fields are NaN with under MIN_SAMPLE_SIZE observations."""
        sample = fleet_metrics.get_observations(self.metric, self.band)
        if len(sample) < MIN_SAMPLE_SIZE:
            return MomentEstimate(np.nan, np.nan)
        if self.metric == "answered":
            # Most orders are answered, so the information is in the fraction that is not.
            sample = 1 - sample
        statistic = (ORDER_AGGREGATIONS | DROPOFF_AGGREGATIONS).get(self.metric, "median")
        if statistic == "median":
            lower_quartile, median, upper_quartile = np.log1p(
                np.quantile(np.maximum(sample, 0), [0.25, 0.5, 0.75])
            )
            standard_error = _MEDIAN_ERROR_PER_IQR * (upper_quartile - lower_quartile) / np.sqrt(len(sample))
            return MomentEstimate(median, standard_error)
        # The floor of half an event keeps the logarithm finite.
        mean = max(sample.mean(), 0.5 / len(sample))
        return MomentEstimate(np.log(mean), sample.std() / mean / np.sqrt(len(sample)))


# The gaps and distances between a driver's trips, overall and in each distance band.
CRUISING_MOMENTS = [
    *(Moment(metric, 0.02) for metric in ("gap_s", "next_pickup_m", "far_linked")),
    *(Moment(metric, 0.15, band) for metric in ("gap_s", "next_pickup_m") for band in range(len(BAND_NAMES))),
]
# The moments that every calibration matches. Others are added if the log has the data for them.
BASE_MOMENTS = [
    *CRUISING_MOMENTS,
    *(Moment(metric, 0.05) for metric in ("inward", "after_short_m", "after_long_m")),
]
