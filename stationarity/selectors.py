"""Strategies that select the training data in `run_online`: this package's methods, and the papers' baselines.

A selector is called with the history so far and with its previous selection, which is None at first. It returns
a `Selection`, from which one policy is learned for each label.
"""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from hexcommon.errors import InputError
from stationarity.clustering.clusters import cluster_subjects
from stationarity.environments.environment import PolicyFunction, World
from stationarity.errors import DataWarning, UntestableWindow
from stationarity.hypothesis_tests.segments import select_segment
from stationarity.hypothesis_tests.window import DEFAULT_EPSILON
from stationarity.panel import Panel
from stationarity.policies.fitted_q import learn_policy

# The windows of a scan are this many steps apart for each full 100 steps of history, and at least this many.
WINDOW_SPACING = 5
# As in the papers, splits stay close to the ends of a window, because a change may be only a few steps old.
MAX_SPLIT_MARGIN = 3
# Online, a missed change degrades every later batch, whereas a type I error only discards some data.
ONLINE_ALPHA = 0.1
MIN_CLUSTER_WINDOW = 5


@dataclass(frozen=True)
class Selection:
    """The training data of each policy.

    Attributes
    ----------
    labels : numpy.ndarray
        The policy of each subject, or -1 for none.
    starts : numpy.ndarray
        The first step to use for each subject.
    weights : numpy.ndarray or float
        The weight of each step.
    """

    labels: np.ndarray
    starts: np.ndarray
    weights: np.ndarray | float = 1.0

    @classmethod
    def from_start(cls, panel: Panel, start: int, weights: np.ndarray | float = 1.0) -> Selection:
        """Select all subjects of `panel` for one policy, from step `start` on."""
        return cls(np.zeros(panel.n_subjects, dtype=int), np.full(panel.n_subjects, start), weights)

    def learn_policy(self, panel: Panel, **options: Any) -> PolicyFunction:
        """Learn a policy for each label, passing `options` to `stationarity.learn_policy`.

        The result maps the states of all subjects, with shape (N, p), to their actions. With one label, it accepts
        any number of states. Subjects without a label follow the largest cluster's policy.
        """
        weights = self.weights * (np.arange(panel.n_steps) >= self.starts[:, None])
        has_label = self.labels >= 0
        labels, sizes = np.unique(self.labels[has_label], return_counts=True)
        policies = [
            learn_policy(panel, 0, weights * (self.labels == label)[:, None], **options) for label in labels
        ]
        if len(policies) == 1:
            return policies[0]
        policy_indices = np.where(has_label, np.searchsorted(labels, self.labels), sizes.argmax())

        def choose_actions(states: np.ndarray) -> np.ndarray:
            actions_by_policy = np.array([policy(states) for policy in policies])
            return actions_by_policy[policy_indices, np.arange(len(states))]

        return choose_actions


Selector = Callable[[Panel, Selection | None], Selection]


def latest_segment(**options: Any) -> Selector:
    """Return a selector that runs `select_segment` on the steps since its previous start.

    Parameters
    ----------
    **options
        Keyword arguments of `select_segment`. By default `alpha` is 0.1, and the windows are five steps apart, or
        more in a long history.

    Returns
    -------
    callable
        The selector.
    """

    def select_data(panel: Panel, previous: Selection | None) -> Selection:
        start = _get_latest_start(previous)
        recent = panel.slice_from(start)
        spacing = WINDOW_SPACING * max(1, recent.n_steps // 100)
        defaults: dict[str, Any] = {
            "windows": [*range(2 * spacing, recent.n_steps, spacing), recent.n_steps],
            "epsilon": min(DEFAULT_EPSILON, MAX_SPLIT_MARGIN / recent.n_steps),
            "alpha": ONLINE_ALPHA,
        }
        try:
            segment = select_segment(recent, **defaults | options)
        except UntestableWindow as error:
            if previous is None:
                raise
            # A greedy policy may almost never take some action, and the loop must still continue.
            warnings.warn(f"The previous start is kept. {error}", DataWarning, stacklevel=2)
            return previous
        return Selection.from_start(panel, start + segment.start)

    return select_data


def rectangles(**options: Any) -> Selector:
    """Return a selector that runs `cluster_subjects` on the steps since its latest previous change point.

    Parameters
    ----------
    **options
        Keyword arguments of `cluster_subjects`. By default, every window of at least five steps is scanned.

    Returns
    -------
    callable
        The selector.
    """

    def select_data(panel: Panel, previous: Selection | None) -> Selection:
        start = _get_latest_start(previous)
        recent = panel.slice_from(start)
        defaults: dict[str, Any] = {
            "windows": range(min(MIN_CLUSTER_WINDOW, recent.n_steps), recent.n_steps + 1)
        }
        clustering = cluster_subjects(recent, **defaults | options)
        return Selection(clustering.labels, start + clustering.change_points)

    return select_data


def homogeneous(**options: Any) -> Selector:
    """Return the `rectangles` selector with `options`, restricted to one cluster."""
    return rectangles(clusters=1, **options)


def stationary(**options: Any) -> Selector:
    """Return the `rectangles` selector with `options`, clustering the whole history without change detection."""
    return rectangles(detect=False, **options)


def overall() -> Selector:
    """Return a selector of all the data for one policy, which the clustering paper calls doubly homogeneous."""
    return lambda panel, previous: Selection.from_start(panel, 0)


def oracle(world: World) -> Selector:
    """Return a selector of the true clusters of `world`, each since its true latest change."""

    def select_data(panel: Panel, previous: Selection | None) -> Selection:
        history = world.truncate_at(panel.n_steps)
        return Selection(history.labels, history.change_points)

    return select_data


def random_start(seed: int = 0) -> Selector:
    """Return a selector whose start is drawn with `seed`, uniformly from its previous start to the last step."""

    def select_data(panel: Panel, previous: Selection | None) -> Selection:
        rng = np.random.default_rng([seed, panel.n_steps])
        return Selection.from_start(panel, int(rng.integers(_get_latest_start(previous), panel.n_steps)))

    return select_data


def kernel(bandwidth: float) -> Selector:
    """Return a selector of all the data, with step t weighted by exp(-((T - t) / (T h))^2).

    Parameters
    ----------
    bandwidth : float
        The bandwidth h. With 0, only the last step is selected.

    Returns
    -------
    callable
        The selector.

    Raises
    ------
    InputError
        If `bandwidth` is negative or NaN.
    """
    if not bandwidth >= 0:
        raise InputError(f"bandwidth must be >= 0; got {bandwidth}.")

    def select_data(panel: Panel, previous: Selection | None) -> Selection:
        if bandwidth == 0:
            return Selection.from_start(panel, panel.n_steps - 1)
        exponents = (np.arange(panel.n_steps, 0, -1) / (panel.n_steps * bandwidth)) ** 2
        return Selection.from_start(panel, 0, np.exp(exponents.min() - exponents))

    return select_data


def _get_latest_start(previous: Selection | None) -> int:
    """Return the latest start of any labelled subject in `previous`, or 0 if there is no previous selection."""
    return 0 if previous is None else int(previous.starts[previous.labels >= 0].max())
