"""The result of clustering, and its error against known change points."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from stationarity.panel import Panel

NO_CLUSTER = -1


@dataclass(frozen=True)
class Rectangle:
    """The data from which one policy can be learned: some subjects over the steps [`start`, `stop`).

    Attributes
    ----------
    subjects : numpy.ndarray
        The indices of the subjects.
    start : int
        The first step.
    stop : int
        The step after the last.
    """

    subjects: np.ndarray
    start: int
    stop: int

    def mask(self, panel: Panel) -> np.ndarray:
        """Return a Boolean array with the shape (N, T) of `panel` that is true inside the rectangle."""
        is_inside = np.zeros(panel.actions.shape, dtype=bool)
        is_inside[self.subjects, self.start : self.stop] = True
        return is_inside


@dataclass(frozen=True)
class Clustering:
    """A cluster label and a change point for each subject.

    Attributes
    ----------
    labels : numpy.ndarray
        The cluster of each subject. It is -1 for a subject with no transition since its cluster's change.
    change_points : numpy.ndarray
        The latest change point of each subject. It is 0 if none was detected, and T if the label is -1.
    rectangles : tuple of Rectangle
        The subjects of each cluster, over the steps since its change point.
    criterion : dict of int to float
        The best information criterion for each number of clusters that was tried.
    notes : tuple of str
        Warnings about data that were not used.
    adjusted_for : tuple of str
        The nuisance effects that the clustering adjusted for.
    subjects, times : sequence
        The panel's subject names and time labels.
    """

    labels: np.ndarray
    change_points: np.ndarray
    rectangles: tuple[Rectangle, ...]
    criterion: dict[int, float]
    notes: tuple[str, ...]
    adjusted_for: tuple[str, ...] = ()
    subjects: Sequence[Any] = field(default=(), repr=False)
    times: Sequence[Any] = field(default=(), repr=False)

    @property
    def n_clusters(self) -> int:
        """The number of clusters."""
        return len(self.rectangles)


def change_point_error(found: ArrayLike, true: ArrayLike, n_steps: int) -> float:
    """Return the mean over subjects of |`found` - `true`| / (`n_steps` + 1).

    Parameters
    ----------
    found, true : array_like
        The estimated and the true change point of each subject.
    n_steps : int
        The number of steps, T.

    Returns
    -------
    float
        The mean absolute error, as a fraction of the history.
    """
    return float(np.abs(np.subtract(found, true)).mean() / (n_steps + 1))
