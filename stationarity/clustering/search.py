"""Alternation between detecting each cluster's latest change and assigning each subject to its best cluster."""

from operator import attrgetter
from typing import NamedTuple

import numpy as np

from stationarity.clustering.dynamics import RSS_OFFSET, LinearDynamics

MAX_ALTERNATIONS = 10
MAX_KMEANS_ITERATIONS = 100
# Twice the log odds, 20 to 1, that a subject shares its cluster's earlier model.
DIFFERENT_PAST_PENALTY = 6.0
# An automatic search tries at least this many clusters, and `EXTRA_CLUSTER_COUNT` more than the best number.
MIN_SEARCHED_CLUSTER_COUNT = 4
EXTRA_CLUSTER_COUNT = 2


class ClusterCandidate(NamedTuple):
    """A clustering, with one of `labels` per subject and one of `change_points` per cluster."""

    criterion: float
    labels: np.ndarray
    change_points: np.ndarray

    @property
    def cluster_count(self) -> int:
        return len(self.change_points)

    @property
    def latest_change(self) -> int:
        return self.change_points.max()


class _KMeansResult(NamedTuple):
    cost: float
    labels: np.ndarray


class ClusterSearch:
    """The search for clusters under `dynamics`. `candidates` accumulates every clustering that was evaluated."""

    def __init__(
        self, dynamics: LinearDynamics, windows: np.ndarray, alpha: float, restart_count: int, seed: int
    ) -> None:
        self.dynamics = dynamics
        self.candidates: list[ClusterCandidate] = []
        self._windows = windows
        self._alpha = alpha
        self._restart_count = restart_count
        self._rng = np.random.default_rng(seed)
        self._change_point_cache: dict[bytes, int] = {}

    def find_best(
        self, cluster_counts: list[int], initial_changes: list[np.ndarray], stop_early: bool
    ) -> ClusterCandidate:
        """Return the best clustering over `cluster_counts` and `initial_changes`.

        With `stop_early`, the search ends once more clusters stop improving the criterion.
        """
        if self.dynamics.is_paper_method:
            if stop_early:
                cluster_counts = cluster_counts[:MIN_SEARCHED_CLUSTER_COUNT]
            self.candidates = [
                self._run_paper_alternation(cluster_counts, changes) for changes in initial_changes
            ]
            return max(self.candidates, key=attrgetter("criterion"))
        for cluster_count in cluster_counts:
            self.candidates += [self._run_alternation(cluster_count, changes) for changes in initial_changes]
            best = self._select_candidate()
            required_count = max(MIN_SEARCHED_CLUSTER_COUNT, best.cluster_count + EXTRA_CLUSTER_COUNT)
            if stop_early and cluster_count >= required_count:
                break
        return best

    def compute_criterion(self, labels: np.ndarray, change_points: np.ndarray) -> float:
        """Return the log-likelihood gain over one cluster, minus the description length of `labels` and models.

        It uses only the steps after all `change_points`, so subjects with different pasts and the same current
        model form one cluster.
        """
        cluster_count = len(change_points)
        if cluster_count == 1:
            return 0.0
        start = change_points.max()
        observed = self.dynamics.observed[:, start:]
        sizes = np.bincount(labels[observed.any(axis=1)], minlength=cluster_count)
        if not sizes.all():
            return -np.inf
        label_cost = -(sizes * np.log(sizes / sizes.sum())).sum()
        model_cost = (cluster_count - 1) * self.dynamics.coefficient_count / 2 * np.log(observed.sum())
        return float(self._compute_likelihood_gain(labels, start) - label_cost - model_cost)

    def _run_alternation(self, cluster_count: int, subject_changes: np.ndarray) -> ClusterCandidate:
        """Alternate with `cluster_count` clusters, from the initial change points `subject_changes`."""
        labels = self._run_kmeans_restarts(self._compute_mean_moments(subject_changes), cluster_count).labels
        change_points = self._detect_changes(labels, cluster_count)
        if cluster_count > 1:
            for _ in range(MAX_ALTERNATIONS):
                new_labels = _assign_clusters(self._compute_assignment_costs(labels, change_points))
                if (new_labels == labels).all():
                    break
                labels = new_labels
                change_points = self._detect_changes(labels, cluster_count)
        return ClusterCandidate(self.compute_criterion(labels, change_points), labels, change_points)

    def _run_paper_alternation(
        self, cluster_counts: list[int], subject_changes: np.ndarray
    ) -> ClusterCandidate:
        """Alternate as in the paper, choosing K each time to maximize -sum_i RSS_i / tau_i - K N log(N T) / T."""
        subject_count = len(subject_changes)
        time_count = self.dynamics.step_count + 1
        penalty = subject_count * float(np.log(subject_count * time_count)) / time_count
        for _ in range(MAX_ALTERNATIONS):
            moments = self._compute_mean_moments(subject_changes)
            results = {count: self._run_kmeans_restarts(moments, count) for count in cluster_counts}
            cluster_count = min(cluster_counts, key=lambda count: results[count].cost + count * penalty)
            labels = results[cluster_count].labels
            change_points = self._detect_changes(labels, cluster_count)
            if (change_points[labels] == subject_changes).all():
                break
            subject_changes = change_points[labels]
        cluster_moments = _sum_by_cluster(self._compute_mean_moments(subject_changes), labels, cluster_count)
        criterion = -self.dynamics.compute_rss(cluster_moments) - cluster_count * penalty
        return ClusterCandidate(criterion, labels, change_points)

    def _select_candidate(self) -> ClusterCandidate:
        """Return the candidate with the largest criterion, among those that recent data do not refute."""
        ranked = sorted(self.candidates, key=attrgetter("criterion"), reverse=True)
        return next(candidate for candidate in ranked if not self._is_refuted(candidate))

    def _is_refuted(self, candidate: ClusterCandidate) -> bool:
        """Return whether a clustering with a later change beats `candidate` on the steps after that change.

        Grouping subjects by a long past can score well, and hide that they have regrouped since. The other
        clustering's penalized gain is compared with the unpenalized gain of `candidate`.
        """
        return any(
            other.criterion > self._compute_likelihood_gain(candidate.labels, other.latest_change)
            for other in self.candidates
            if other.criterion > 0 and other.latest_change > candidate.latest_change
        )

    def _detect_changes(self, labels: np.ndarray, cluster_count: int) -> np.ndarray:
        """Return the latest change point of each cluster in `labels`."""
        change_points = []
        for cluster in range(cluster_count):
            is_member = labels == cluster
            key = is_member.tobytes()
            if key not in self._change_point_cache:
                self._change_point_cache[key] = self.dynamics.find_latest_change(
                    is_member, self._windows, self._alpha
                )
            change_points.append(self._change_point_cache[key])
        return np.array(change_points)

    def _compute_mean_moments(self, subject_changes: np.ndarray) -> np.ndarray:
        """Return each subject's mean of z z' since its entry of `subject_changes`."""
        start = subject_changes.min()
        is_current = np.arange(start, self.dynamics.step_count) >= subject_changes[:, None]
        rows = self.dynamics.augmented_design[:, start:] * is_current[:, :, None]
        return rows.transpose(0, 2, 1) @ rows / is_current.sum(axis=1)[:, None, None]

    def _run_kmeans_restarts(self, moments: np.ndarray, cluster_count: int) -> _KMeansResult:
        """Return the best result of `_run_kmeans` from random initial labels."""
        restart_count = self._restart_count if cluster_count > 1 else 1
        results = []
        for _ in range(restart_count):
            initial_labels = self._rng.permutation(len(moments)) % cluster_count
            results.append(self._run_kmeans(moments, initial_labels, cluster_count))
        return min(results, key=attrgetter("cost"))

    def _run_kmeans(self, moments: np.ndarray, labels: np.ndarray, cluster_count: int) -> _KMeansResult:
        """Run k-means for regressions: refit each cluster and reassign each subject until `labels` is stable."""
        for _ in range(MAX_KMEANS_ITERATIONS):
            costs = self._compute_subject_rss(moments, _sum_by_cluster(moments, labels, cluster_count))
            new_labels = _assign_clusters(costs)
            if (new_labels == labels).all():
                break
            labels = new_labels
        return _KMeansResult(float(costs[np.arange(len(labels)), labels].sum()), labels)

    def _compute_subject_rss(self, subject_moments: np.ndarray, cluster_moments: np.ndarray) -> np.ndarray:
        """Return each subject's RSS under the fit to each of `cluster_moments`, with shape (subjects, clusters)."""
        forms = self.dynamics.fit_residual_forms(cluster_moments)
        return subject_moments.reshape(len(subject_moments), -1) @ forms.reshape(len(forms), -1).T

    def _compute_assignment_costs(self, labels: np.ndarray, change_points: np.ndarray) -> np.ndarray:
        """Return the cost of each subject in each cluster, computed over the same steps for all clusters.

        The paper scores a subject only since its current cluster's change, which can keep it in the wrong cluster.
        Here a subject follows cluster k's current model since k's change. Before that, it follows k's earlier model
        or, at a fixed penalty, any other. A shared past therefore breaks a near tie, but never outweighs clear
        recent evidence.
        """
        cluster_count = len(change_points)
        starts = np.unique([0, *change_points])
        subject_moments = [
            self.dynamics.compute_subject_moments(start, stop)
            for start, stop in zip(starts, [*starts[1:], None], strict=True)
        ]
        cluster_moments = np.array(
            [_sum_by_cluster(moments, labels, cluster_count) for moments in subject_moments]
        )
        is_current = starts[:, None] >= change_points
        current_moments = (cluster_moments * is_current[:, :, None, None]).sum(axis=0)
        costs = np.zeros((len(labels), cluster_count))
        for interval, moments in enumerate(subject_moments):
            model_moments = np.where(
                is_current[interval, :, None, None], current_moments, cluster_moments[interval]
            )
            rss = self._compute_subject_rss(moments, model_moments)
            capped_rss = rss.clip(max=rss.min(axis=1, keepdims=True) + DIFFERENT_PAST_PENALTY)
            costs += np.where(is_current[interval], rss, capped_rss)
        return costs

    def _compute_likelihood_gain(self, labels: np.ndarray, start: int) -> float:
        """Return the log-likelihood gain of one model per cluster in `labels` over one model, from `start` on."""
        dynamics = self.dynamics
        cluster_count = labels.max() + 1
        moments = _sum_by_cluster(dynamics.compute_subject_moments(start), labels, cluster_count)
        value_count = dynamics.observed[:, start:].sum() * dynamics.output_count
        degrees_of_freedom = max(0, value_count - cluster_count * dynamics.coefficient_count)
        pooled_rss = dynamics.compute_rss(moments.sum(axis=0)) + RSS_OFFSET
        clustered_rss = max(dynamics.compute_rss(moments), 0) + RSS_OFFSET
        return float(
            degrees_of_freedom / 2 * np.log(pooled_rss / clustered_rss) / dynamics.likelihood_inflation
        )


def _sum_by_cluster(moments: np.ndarray, labels: np.ndarray, cluster_count: int) -> np.ndarray:
    membership = (labels == np.arange(cluster_count)[:, None]).astype(float)
    return (membership @ moments.reshape(len(moments), -1)).reshape(cluster_count, *moments.shape[1:])


def _assign_clusters(costs: np.ndarray) -> np.ndarray:
    """Assign each subject to the cluster with the lowest of its `costs`.

    An empty cluster receives the subject whose cost rises least, unless that would empty another cluster.
    """
    labels = costs.argmin(axis=1)
    for empty_cluster in np.flatnonzero(np.bincount(labels, minlength=costs.shape[1]) == 0):
        is_singleton = np.bincount(labels)[labels] == 1
        cost_increases = costs[:, empty_cluster] - costs.min(axis=1)
        labels[np.where(is_singleton, np.inf, cost_increases).argmin()] = empty_cluster
    return labels
