"""The rows of a switchback experiment's log, as arrays."""

from dataclasses import dataclass, field, replace

import numpy as np

from hexcommon.units import DAY_S

ARMS = ("control", "treatment")


@dataclass(frozen=True)
class ExperimentLog:
    """A log in order of time. Each array has an entry for each row.

    Attributes
    ----------
    time_s
        The elapsed time, which has no jump at a daylight saving change.
    clock_s
        The local wall-clock time, in seconds since 1970-01-01 00:00.
    is_treated
        Whether the row is in the treatment arm.
    outcome
        The value on which the effect is estimated.
    region
        The region's index, from 0.
    covariates
        An array of shape (rows, columns) for each covariate. A numeric covariate has one column, with NaN
        for a missing value. A categorical one has a dummy column for each category but the first.
    """

    time_s: np.ndarray
    clock_s: np.ndarray
    is_treated: np.ndarray
    outcome: np.ndarray
    region: np.ndarray
    covariates: dict[str, np.ndarray] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.time_s)

    @property
    def day_count(self) -> int:
        """The number of local dates that have a row."""
        return len(np.unique(self.clock_s // DAY_S))

    def select_rows(self, row_indices: np.ndarray) -> ExperimentLog:
        """Return the rows at `row_indices`, in that order."""
        return ExperimentLog(
            time_s=self.time_s[row_indices],
            clock_s=self.clock_s[row_indices],
            is_treated=self.is_treated[row_indices],
            outcome=self.outcome[row_indices],
            region=self.region[row_indices],
            covariates={name: values[row_indices] for name, values in self.covariates.items()},
        )

    def sort_by_time(self) -> ExperimentLog:
        """Return the rows stably sorted by `time_s`."""
        return self.select_rows(np.argsort(self.time_s, kind="stable"))

    def split_by_region(self) -> list[ExperimentLog]:
        """Return a log for each region, in order of region index."""
        row_indices = np.argsort(self.region, kind="stable")
        boundaries = np.flatnonzero(np.diff(self.region[row_indices])) + 1
        return [self.select_rows(region_rows) for region_rows in np.split(row_indices, boundaries)]

    def merge_regions(self) -> ExperimentLog:
        """Return the same rows, all in region 0."""
        return replace(self, region=np.zeros_like(self.region))
