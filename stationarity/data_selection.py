"""Selection of the data that still apply: the latest stationary segment, or a rectangle for each cluster."""

import warnings
from dataclasses import dataclass, replace

import numpy as np

from hexcommon.errors import InputError
from stationarity.clustering.clusters import cluster_subjects
from stationarity.clustering.results import Clustering, Rectangle
from stationarity.errors import DataWarning
from stationarity.hypothesis_tests.segments import Segment, select_segment
from stationarity.panel import Panel
from stationarity.time_index import WindowSpec
from stationarity.validation import check_choice, check_integer


@dataclass(frozen=True)
class Choice:
    """The data selected for each policy, and the analyses that selected them.

    Attributes
    ----------
    rectangles : tuple of Rectangle
        The subjects and steps of each policy.
    segment : Segment or None
        The result of the segment scan, if it ran.
    clustering : Clustering or None
        The result of clustering, if it ran.
    notes : tuple of str
        Warnings from the analyses.
    """

    rectangles: tuple[Rectangle, ...]
    segment: Segment | None = None
    clustering: Clustering | None = None
    notes: tuple[str, ...] = ()

    @property
    def changed(self) -> bool:
        """Whether any rectangle starts after step 0."""
        return any(rectangle.start for rectangle in self.rectangles)


def choose_data(
    panel: Panel,
    by: str = "auto",
    last: WindowSpec | None = None,
    *,
    gamma: float = 0.9,
    alpha: float = 0.01,
    adjust: bool = True,
    seed: int = 0,
) -> Choice:
    """Select the data for each policy by a segment scan, by clustering, or by both.

    With both, the clusters are kept. A change that the scan detects applies to all of them if there is only one
    cluster, or if no cluster has a change point.

    Parameters
    ----------
    panel : Panel
        The data.
    by : {"auto", "segment", "cluster"}, default "auto"
        The analysis to run. "auto" runs both.
    last : int, str, date or timedelta, optional
        A window, as in `cusum_test`, to select without any test.
    gamma : float, default 0.9
        The discount factor per step.
    alpha : float, default 0.01
        The significance level of the scan, and of the change in each cluster.
    adjust : bool, default True
        Whether to adjust for subject fixed effects, seasonality and common shocks.
    seed : int, default 0
        The seed of both analyses.

    Returns
    -------
    Choice
        One rectangle for each policy.

    Raises
    ------
    InputError
        If an argument is invalid, if `last` is combined with `by`, or if a required analysis cannot run.
    """
    check_choice("by", by, ("auto", "segment", "cluster"))
    if last is not None:
        if by != "auto":
            raise InputError(f"A window of {last} leaves nothing to select by {by}. Give one or the other.")
        length = panel.time_index.count_window_steps(last)
        check_integer("window", length, 1, panel.n_steps)
        return Choice((Rectangle(np.arange(panel.n_subjects), panel.n_steps - length, panel.n_steps),))

    notes: list[str] = []
    segment = None
    if by != "cluster":
        segment = select_segment(panel, seed=seed, gamma=gamma, alpha=alpha, adjust=adjust)
        notes.extend(segment.notes)
    clustering = None
    if by != "segment":
        try:
            clustering = cluster_subjects(panel, alpha=alpha, seed=seed, adjust=adjust)
        except InputError as error:
            if by == "cluster":
                raise
            message = f"The subjects were not clustered. {error}"
            notes.append(message)
            warnings.warn(message, DataWarning, stacklevel=2)
    if clustering and clustering.n_clusters != 1:
        notes.extend(clustering.notes)
    return Choice(
        _merge_selections(panel, segment, clustering), segment, clustering, tuple(dict.fromkeys(notes))
    )


def _merge_selections(
    panel: Panel, segment: Segment | None, clustering: Clustering | None
) -> tuple[Rectangle, ...]:
    """Combine `segment` and `clustering` into rectangles. A single rectangle includes every subject."""
    all_subjects = np.arange(panel.n_subjects)
    rectangles = clustering.rectangles if clustering else (Rectangle(all_subjects, 0, panel.n_steps),)
    if len(rectangles) == 1:
        rectangles = (replace(rectangles[0], subjects=all_subjects),)
    if segment and (len(rectangles) == 1 or not any(rectangle.start for rectangle in rectangles)):
        return tuple(
            replace(rectangle, start=max(rectangle.start, segment.start)) for rectangle in rectangles
        )
    return rectangles
