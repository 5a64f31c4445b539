"""Clusters of subjects with the same current dynamics, and the latest change point of each.

Hu, Li, Shi, Wu and Fryzlewicz, "Doubly inhomogeneous reinforcement learning", arXiv 2211.03983. The method
alternates between detecting each cluster's latest change and assigning each subject to the cluster that fits it
best. The paper models only transitions. Rewards are modelled here too, because a policy is learned from both.
"""

import warnings
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from hexcommon.errors import InputError
from stationarity.clustering.dynamics import LinearDynamics
from stationarity.clustering.results import NO_CLUSTER, Clustering, Rectangle
from stationarity.clustering.search import ClusterCandidate, ClusterSearch
from stationarity.errors import DataWarning
from stationarity.nuisance.adjustment import NuisanceAdjustment
from stationarity.nuisance.fixed_effects import DETERMINISTIC_VARIANCE, TwoWayFixedEffects
from stationarity.nuisance.structure import NuisanceStructure, detect_nuisance
from stationarity.observations import REWARD_COLUMN, Observations, drop_constant_states
from stationarity.panel import Panel
from stationarity.time_index import WindowSpec
from stationarity.validation import check_choice, check_fraction, check_integer, check_seed

MAX_CLUSTERS = 50
MAX_RESTARTS = 1000
MIN_STEPS = 4
MIN_WINDOW_LENGTH = 2
DEFAULT_WINDOW_COUNT = 76
# The most clusters that an automatic search tries as an alternative to subject effects.
MAX_INTERCEPT_CLUSTERS = 10
# In fewer steps, a subject effect cannot be distinguished from a persistent state.
MIN_STEPS_FOR_SUBJECT_EFFECTS = 10


class _SearchOutcome(NamedTuple):
    """A completed `search` on outcomes adjusted for `nuisance`, and its `best` clustering."""

    search: ClusterSearch
    best: ClusterCandidate
    nuisance: NuisanceStructure


def cluster_subjects(
    panel: Panel,
    clusters: int | Iterable[int] | None = None,
    *,
    windows: Iterable[WindowSpec] | None = None,
    starts: Sequence[ArrayLike] | None = None,
    restarts: int = 8,
    alpha: float = 0.01,
    method: str = "refined",
    detect: bool = True,
    adjust: bool | None = None,
    rewards: bool | None = None,
    seed: int = 0,
) -> Clustering:
    """Cluster the subjects by their current dynamics, and find the latest change point of each cluster.

    Parameters
    ----------
    panel : Panel
        The data.
    clusters : int or iterable of int, optional
        The number of clusters, or candidates for it. By default it grows from 1 until the fit stops improving.
    windows : iterable, optional
        The windows scanned for a change, each as in `cusum_test`. The default lengths run from T/4 to T.
    starts : sequence, optional
        Initial guesses of the change points. Each is one step for all subjects, or one step per subject.
    restarts : int, default 8
        The number of random initial labellings for each of `starts`.
    alpha : float, default 0.01
        The probability of a false change point in a cluster.
    method : {"refined", "paper"}, default "refined"
        "paper" uses the paper's threshold, assignment and criterion.
    detect : bool, default True
        Whether to detect change points. If false, the whole history is clustered.
    adjust : bool, optional
        Whether to adjust for subject fixed effects, seasonality and common shocks. The default is true unless
        `method` is "paper".
    rewards : bool, optional
        Whether to model rewards as well as transitions. The default is true unless `method` is "paper".
    seed : int, default 0
        The seed of the initial labellings.

    Returns
    -------
    Clustering
        The label and the change point of each subject.

    Raises
    ------
    InputError
        If an argument is invalid, or if the panel is too short, too wide or deterministic.
    """
    check_choice("method", method, ("refined", "paper"))
    check_integer("restarts", restarts, 1, MAX_RESTARTS)
    check_fraction("alpha", alpha)
    check_seed(seed)
    if panel.n_steps < MIN_STEPS:
        raise InputError(
            f"A history of {panel.n_steps} steps is too short to cluster. It needs at least {MIN_STEPS}."
        )
    is_paper_method = method == "paper"
    if adjust is None:
        adjust = not is_paper_method
    if rewards is None:
        rewards = not is_paper_method
    window_lengths = _resolve_window_lengths(windows, panel)
    if starts is None:
        starts = _list_default_starts(panel.n_steps, window_lengths[0], is_paper_method) if detect else [0]
    initial_changes = [_broadcast_start(start, panel) for start in starts]
    cluster_counts = _resolve_cluster_counts(clusters, panel.n_subjects)
    scanned_lengths = window_lengths if detect else np.zeros(0, dtype=int)
    observations, state_notes = drop_constant_states(
        panel.get_observations(standardize=True), panel.state_names, "the panel"
    )
    nuisance = detect_nuisance(observations, panel.time_index, adjust)
    outcome_columns = _select_outcome_columns(observations, rewards)

    def run_search(nuisance: NuisanceStructure, cluster_counts: list[int]) -> _SearchOutcome:
        outcomes = observations.next_state
        dispersion = 1.0
        if rewards or nuisance.labels:
            outcomes, dispersion = _adjust_outcomes(observations, nuisance, outcome_columns, alpha)
        dynamics = LinearDynamics(panel, observations, outcomes, is_paper_method, dispersion)
        search = ClusterSearch(dynamics, scanned_lengths, alpha, restarts, seed)
        best = search.find_best(cluster_counts, initial_changes, stop_early=clusters is None)
        return _SearchOutcome(search, best, nuisance)

    outcome = run_search(nuisance, cluster_counts)
    if nuisance.has_subject_effects[~nuisance.reward_mask].any() and not is_paper_method:
        # Apparent subject effects in the states may instead be a few clusters, or one cluster's past.
        alternative_counts = cluster_counts[:MAX_INTERCEPT_CLUSTERS] if clusters is None else cluster_counts
        alternative = run_search(nuisance.drop_state_subject_effects(), alternative_counts)
        if _are_clusters_better_than_random_effects(alternative, outcome):
            outcome = alternative
    clustering = _build_clustering(panel, outcome, state_notes)
    for message in clustering.notes:
        warnings.warn(message, DataWarning, stacklevel=2)
    return clustering


def _build_clustering(panel: Panel, outcome: _SearchOutcome, state_notes: list[str]) -> Clustering:
    """Convert the best clustering of `outcome` to the public result."""
    best = outcome.best
    is_current = np.arange(panel.n_steps) >= best.change_points[best.labels][:, None]
    has_current_data = (panel.observed & is_current).any(axis=1)
    labels = np.full(panel.n_subjects, NO_CLUSTER)
    change_points = np.full(panel.n_subjects, panel.n_steps)
    rectangles = []
    # Clusters are numbered by their first member, so that different seeds give the same labels.
    for label, cluster in enumerate(dict.fromkeys(best.labels[has_current_data])):
        members = np.flatnonzero(has_current_data & (best.labels == cluster))
        rectangle = Rectangle(members, int(best.change_points[cluster]), panel.n_steps)
        rectangles.append(rectangle)
        labels[members] = label
        change_points[members] = rectangle.start

    # Among the candidates with one number of clusters, the best sorts last and overwrites the others.
    candidates = sorted(
        outcome.search.candidates, key=lambda candidate: (candidate.cluster_count, candidate.criterion)
    )
    notes = panel.list_action_warnings() + state_notes + outcome.search.dynamics.notes
    if not has_current_data.all():
        notes.append(
            f"{(~has_current_data).sum()} subjects have no transition since the latest change, and no cluster."
        )
    return Clustering(
        labels=labels,
        change_points=change_points,
        rectangles=tuple(rectangles),
        criterion={candidate.cluster_count: candidate.criterion for candidate in candidates},
        notes=tuple(notes),
        adjusted_for=outcome.nuisance.labels,
        subjects=panel.subjects,
        times=panel.times,
    )


def _are_clusters_better_than_random_effects(unadjusted: _SearchOutcome, adjusted: _SearchOutcome) -> bool:
    """Return whether the `unadjusted` clusters beat a random intercept per subject plus the `adjusted` clusters.

    `unadjusted` is the search with the states' subject effects left in, and `adjusted` that with them subtracted.
    """
    dynamics = unadjusted.search.dynamics
    start = unadjusted.best.latest_change
    observed = dynamics.observed[:, start:]
    if observed.shape[1] < MIN_STEPS_FOR_SUBJECT_EFFECTS or not observed.any():
        return False
    adjusted_changes = np.maximum(adjusted.best.change_points, start)
    adjusted_gain = max(0, adjusted.search.compute_criterion(adjusted.best.labels, adjusted_changes))
    # Random effects are penalized only for intercepts, so the clusters' penalty for slopes is refunded, except
    # for the expected gain of 1/2 from each redundant slope.
    slope_count = (unadjusted.best.cluster_count - 1) * (dynamics.coefficient_count - dynamics.output_count)
    slope_refund = slope_count * (np.log(observed.sum()) - 1) / 2
    cluster_gain = unadjusted.best.criterion + slope_refund + np.log(len(observed))
    return bool(cluster_gain >= dynamics.compute_random_effects_gain(start) + adjusted_gain)


def _select_outcome_columns(observations: Observations, include_reward: bool) -> np.ndarray:
    """Return the outcome columns to model: the next states, then the reward if `include_reward`.

    A column that the earlier ones determine is omitted, because adjustment would make it appear informative.
    """
    columns = np.arange(1, observations.state_dimension + 1)
    if include_reward:
        columns = np.append(columns, REWARD_COLUMN)
    unexplained = TwoWayFixedEffects(observations, has_subject_effects=False).unexplained
    pivots = np.linalg.qr(unexplained[:, columns], mode="r").diagonal()
    partial_variances = np.zeros(len(columns))
    partial_variances[: len(pivots)] = pivots**2 / len(observations)
    return columns[partial_variances > DETERMINISTIC_VARIANCE]


def _adjust_outcomes(
    observations: Observations, nuisance: NuisanceStructure, columns: np.ndarray, alpha: float
) -> tuple[np.ndarray, float]:
    """Return the outcome `columns` without `nuisance` but with their level shifts, and their dispersion."""
    adjustment = NuisanceAdjustment(observations, nuisance)
    model = adjustment.model
    outcomes = adjustment.adjust_observations(adjustment.fit_piecewise_trend(alpha)).outcomes
    # The quadratic fit is subtracted, because a linear model's error would dominate the noise of a precise reward.
    reward = outcomes[:, REWARD_COLUMN]
    standardized_reward = (reward - reward.mean()) / model.outcome_scale[REWARD_COLUMN]
    outcomes[:, REWARD_COLUMN] = standardized_reward - model.fitted[:, REWARD_COLUMN]
    # Only the reward's noise can be autocorrelated, because the state is an input of the model.
    variance_inflation = 1.0
    if REWARD_COLUMN in columns:
        variance_inflation = 1 + (model.variance_inflation[REWARD_COLUMN] - 1) / len(columns)
    return outcomes[:, columns], max(nuisance.dispersion, variance_inflation)


def _resolve_window_lengths(windows: Iterable[WindowSpec] | None, panel: Panel) -> np.ndarray:
    """Return the distinct lengths of `windows`, or the default lengths, in increasing order."""
    if windows is None:
        min_length = max(MIN_WINDOW_LENGTH, panel.n_steps // 4)
        return np.unique(np.linspace(min_length, panel.n_steps, DEFAULT_WINDOW_COUNT).astype(int))
    lengths = sorted(set(map(panel.time_index.count_window_steps, windows)))
    if not lengths:
        raise InputError("windows must not be empty.")
    for length in lengths:
        check_integer("Each window", length, MIN_WINDOW_LENGTH, panel.n_steps)
    return np.array(lengths, dtype=int)


def _list_default_starts(step_count: int, min_window_length: int, is_paper_method: bool) -> list[int]:
    """Return the default initial change points. The paper uses only the start of the shortest window."""
    lengths = [min_window_length]
    if not is_paper_method:
        lengths += [step_count // 2, step_count // 8 + 2, step_count]
    return list(dict.fromkeys(step_count - length for length in lengths))


def _broadcast_start(start: ArrayLike, panel: Panel) -> np.ndarray:
    """Validate `start`, and return it as one change point per subject."""
    steps = np.asarray(start)
    if steps.shape not in ((), (panel.n_subjects,)) or not np.isin(steps, np.arange(panel.n_steps)).all():
        raise InputError(
            f"Each of starts must be a step from 0 to {panel.n_steps - 1}, or one such step for each subject; "
            f"got {steps}."
        )
    return np.broadcast_to(steps.astype(int), panel.n_subjects)


def _resolve_cluster_counts(clusters: int | Iterable[int] | None, subject_count: int) -> list[int]:
    """Return the candidate numbers of `clusters`, in increasing order."""
    max_count = min(subject_count, MAX_CLUSTERS)
    if clusters is None:
        return list(range(1, max_count + 1))
    counts = list(clusters) if isinstance(clusters, Iterable) else [clusters]
    if not counts:
        raise InputError("clusters must be a number or at least one candidate; got no candidates.")
    for count in counts:
        check_integer("clusters", count, 1, max_count)
    return sorted(set(counts))
