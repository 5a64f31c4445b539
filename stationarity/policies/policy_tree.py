"""Policy-tree learning (Athey and Wager 2021): greedy growth on doubly robust scores from fitted-Q iteration."""

from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from stationarity.numerics import TINY, sum_by_group
from stationarity.panel import Panel
from stationarity.policies.decision_tree import Rule
from stationarity.policies.fitted_q import TreePolicy, fit_tree_policy
from stationarity.policies.q_iteration import FittedQProblem
from stationarity.validation import check_integer

DEFAULT_RULE_DEPTH = 3
MAX_RULE_DEPTH = 6
MIN_LEAF_ROWS = 20
# A split must beat the best single action by `MIN_GAIN_Z` standard errors. If an action's effect differs between
# the branches by more than `HETEROGENEITY_Z` standard errors, `MIN_HETEROGENEOUS_GAIN_Z` is enough.
MIN_GAIN_Z = 2.5
MIN_HETEROGENEOUS_GAIN_Z = 1.0
HETEROGENEITY_Z = 4.0


class _SplitColumn(NamedTuple):
    """The increasing `thresholds` of one state column. `ranks` is the number of them that each row exceeds."""

    state: str
    thresholds: list[Any]
    ranks: np.ndarray


class _SplitCandidate(NamedTuple):
    best_action_score: float
    explained_variance: float
    column_index: int
    threshold_index: int


class _Subtree(NamedTuple):
    """A `rule`, and the score of its action on each of the rows that it was grown on."""

    rule: Rule
    row_scores: np.ndarray


def learn_rule(
    panel: Panel,
    start: int = 0,
    weights: ArrayLike = 1.0,
    *,
    gamma: float = 0.9,
    depth: int = DEFAULT_RULE_DEPTH,
    adjust: bool = True,
) -> Rule:
    """Learn a policy as `learn_policy` does, and express it as a small decision tree.

    Parameters
    ----------
    panel, start, weights, gamma, adjust
        As in `learn_policy`.
    depth : int, default 3
        The maximum depth of the tree. A split is kept only if its gain is statistically significant.

    Returns
    -------
    Rule
        The root of the tree.

    Raises
    ------
    InputError
        If an argument is invalid, or if no observed transition is selected.
    """
    check_integer("depth", depth, 0, MAX_RULE_DEPTH)
    problem = FittedQProblem(panel, start, weights, gamma, adjust)
    policy = fit_tree_policy(problem, panel)
    scores = _compute_doubly_robust_scores(problem, policy, gamma)
    columns = _build_split_columns(panel, problem.observations.state, policy.bins.edges)
    action_names = [panel.action_names[action] for action in problem.rows_by_action]
    return _grow_subtree(scores, columns, np.arange(len(scores)), depth, action_names).rule


def _compute_doubly_robust_scores(problem: FittedQProblem, policy: TreePolicy, gamma: float) -> np.ndarray:
    """Return the weighted score of each observed action on each row of `problem`, centered and scaled to [-1, 1]."""
    observations = problem.observations
    weights = problem.weights
    scores = policy.predict_q_values(observations.state)[:, list(problem.rows_by_action)]
    targets = observations.reward + gamma * policy.predict_q_values(observations.next_state).max(axis=1)
    for column, rows in enumerate(problem.rows_by_action.values()):
        # The residual is divided by the action's propensity, which is its fraction of the total weight.
        scores[rows, column] += (targets[rows] - scores[rows, column]) * weights.sum() / weights[rows].sum()
    scores = (scores - scores.mean(axis=1, keepdims=True)) * weights[:, None]
    return scores / (np.abs(scores).max() or 1)


def _build_split_columns(
    panel: Panel, states: np.ndarray, edges: tuple[np.ndarray, ...]
) -> list[_SplitColumn]:
    """Return the candidate splits of each column of `states`: its category, or its rounded bin `edges`."""
    descriptions = [
        (variable.name, category)
        for variable in panel.variables
        for category in variable.indicator_categories or [None]
    ]
    columns = []
    for (name, category), values, column_edges in zip(descriptions, states.T, edges, strict=True):
        if category is not None:
            columns.append(_SplitColumn(name, [category], values.astype(int)))
        elif len(column_edges):
            # For readability, thresholds are rounded to the second significant digit of the standard deviation.
            decimals = 1 - int(np.floor(np.log10(values.std())))
            # Adding 0.0 turns -0.0 into 0.0.
            thresholds = np.unique(column_edges.round(decimals)) + 0.0
            columns.append(_SplitColumn(name, thresholds.tolist(), np.searchsorted(thresholds, values)))
    return columns


def _grow_subtree(
    scores: np.ndarray, columns: list[_SplitColumn], rows: np.ndarray, depth: int, action_names: list[Any]
) -> _Subtree:
    """Grow a subtree of at most `depth` levels on `rows`."""
    node_scores = scores[rows]
    best_action = int(node_scores.sum(axis=0).argmax())
    leaf = _Subtree(Rule(action_names[best_action]), scores[rows, best_action])
    if not depth:
        return leaf
    for split in _propose_splits(node_scores, columns, rows):
        column = columns[split.column_index]
        is_true = column.ranks[rows] > split.threshold_index
        false_subtree = _grow_subtree(scores, columns, rows[~is_true], depth - 1, action_names)
        true_subtree = _grow_subtree(scores, columns, rows[is_true], depth - 1, action_names)
        row_scores = np.empty(len(rows))
        row_scores[~is_true] = false_subtree.row_scores
        row_scores[is_true] = true_subtree.row_scores
        gains = row_scores - leaf.row_scores
        is_heterogeneous = _compute_heterogeneity_z(node_scores, is_true) > HETEROGENEITY_Z
        required_z = MIN_HETEROGENEOUS_GAIN_Z if is_heterogeneous else MIN_GAIN_Z
        if gains.sum() > required_z * np.sqrt(((gains - gains.mean()) ** 2).sum()):
            threshold = column.thresholds[split.threshold_index]
            rule = Rule(state=column.state, cut=threshold, branches=(false_subtree.rule, true_subtree.rule))
            return _Subtree(rule, row_scores)
    return leaf


def _compute_heterogeneity_z(scores: np.ndarray, is_true: np.ndarray) -> float:
    """Return the largest z statistic of the difference in an action's mean `scores` between the two branches."""
    standard_errors = np.sqrt(scores.var(axis=0) * (1 / is_true.sum() + 1 / (~is_true).sum())) + TINY
    differences = scores[is_true].mean(axis=0) - scores[~is_true].mean(axis=0)
    return float(np.abs(differences / standard_errors).max())


def _propose_splits(
    scores: np.ndarray, columns: list[_SplitColumn], rows: np.ndarray
) -> list[_SplitCandidate]:
    """Return the split with the best single action on each side, then the one that explains most of `scores`.

    The second is proposed because two levels of splits may help where no single split does.
    """
    row_count = len(rows)
    total_scores = scores.sum(axis=0)
    candidates = []
    for column_index, column in enumerate(columns):
        ranks = column.ranks[rows]
        rank_count = len(column.thresholds) + 1
        left_counts = np.bincount(ranks, minlength=rank_count).cumsum()[:-1]
        left_sums = sum_by_group(ranks, scores, rank_count).cumsum(axis=0)[:-1]
        is_valid = (left_counts >= MIN_LEAF_ROWS) & (left_counts <= row_count - MIN_LEAF_ROWS)
        for threshold_index in np.flatnonzero(is_valid).tolist():
            left_count = left_counts[threshold_index]
            left_scores = left_sums[threshold_index]
            best_action_score = left_scores.max() + (total_scores - left_scores).max()
            deviations = left_scores - total_scores * left_count / row_count
            explained_variance = (deviations**2).sum() / (left_count * (row_count - left_count))
            candidates.append(
                _SplitCandidate(best_action_score, explained_variance, column_index, threshold_index)
            )
    if not candidates:
        return []
    best_by_score = max(candidates, key=attrgetter("best_action_score"))
    best_by_variance = max(candidates, key=attrgetter("explained_variance"))
    return [best_by_score] if best_by_score is best_by_variance else [best_by_score, best_by_variance]
