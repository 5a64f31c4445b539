"""Fitted-Q iteration (Ernst, Geurts and Wehenkel 2005) and evaluation (Le, Voloshin and Yue 2019), with trees."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hexcommon.errors import InputError
from stationarity.errors import DataWarning
from stationarity.panel import Panel
from stationarity.policies.q_iteration import FittedQProblem, TreeShape
from stationarity.policies.trees import RegressionTree, StateBins
from stationarity.validation import MAX_INTEGER, check_integer

DEFAULT_DEPTHS = (3, 5, 6)
DEFAULT_LEAF_SIZES = (50, 60, 80)
MAX_TREE_DEPTH = 12
# The factors by which discounting must shrink the initial error: before and after the tree shape is selected,
# and in policy evaluation.
PILOT_TOLERANCE = 1e-2
FINAL_TOLERANCE = 1e-1
EVALUATION_TOLERANCE = 1e-5


@dataclass(frozen=True)
class TreePolicy:
    """The greedy policy of a Q-function with one tree per action. Calling it maps states (n, p) to action codes.

    Attributes
    ----------
    bins : StateBins
        The bins of each state column.
    trees : dict of int to RegressionTree
        The tree of each action that occurs in the training data.
    action_names : list
        The action that each code represents.
    depth, leaf : int
        The selected depth and minimum leaf size of the trees.
    adjusted_for : tuple of str
        The nuisance effects that were subtracted from the training data.
    """

    bins: StateBins
    trees: dict[int, RegressionTree]
    action_names: list[Any]
    depth: int
    leaf: int
    adjusted_for: tuple[str, ...] = ()

    def predict_q_values(self, states: ArrayLike) -> np.ndarray:
        """Return Q at `states`, with shape (n, actions). It is minus infinity for an action without a tree."""
        state_array = np.asarray(states, dtype=float)
        column_count = len(self.bins.edges)
        if state_array.ndim != 2 or state_array.shape[1] != column_count or np.isnan(state_array).any():
            raise InputError(
                f"states must have shape (n, {column_count}), and no NaN; got {state_array.shape}."
            )
        binned = self.bins.bin_states(state_array)
        q_values = np.full((len(state_array), len(self.action_names)), -np.inf)
        for action, tree in self.trees.items():
            q_values[:, action] = tree.predict_values(binned)
        return q_values

    def __call__(self, states: ArrayLike) -> np.ndarray:
        return self.predict_q_values(states).argmax(axis=1)


def learn_policy(
    panel: Panel,
    start: int = 0,
    weights: ArrayLike = 1.0,
    *,
    gamma: float = 0.9,
    depths: Sequence[int] = DEFAULT_DEPTHS,
    leaves: Sequence[int] = DEFAULT_LEAF_SIZES,
    adjust: bool = True,
) -> TreePolicy:
    """Learn a policy by fitted-Q iteration: repeatedly regress R + gamma max_a Q(a, S') on S, for each action.

    Parameters
    ----------
    panel : Panel
        The data.
    start : int, default 0
        The first step to use.
    weights : array_like, default 1.0
        The weight of each transition, broadcast to (N, T). It may be the mask of a `Rectangle`.
    gamma : float, default 0.9
        The discount factor per step.
    depths, leaves : sequence of int
        The candidate tree depths and minimum leaf sizes, which are compared by five-fold cross-validation.
    adjust : bool, default True
        Whether to subtract subject fixed effects, seasonality and common shocks, which would otherwise be
        attributed to the state or the action.

    Returns
    -------
    TreePolicy
        The greedy policy.

    Raises
    ------
    InputError
        If an argument is invalid, or if no observed transition is selected.
    """
    return fit_tree_policy(FittedQProblem(panel, start, weights, gamma, adjust), panel, depths, leaves)


def fit_tree_policy(
    problem: FittedQProblem,
    panel: Panel,
    depths: Sequence[int] = DEFAULT_DEPTHS,
    leaf_sizes: Sequence[int] = DEFAULT_LEAF_SIZES,
) -> TreePolicy:
    """Run fitted-Q iteration on `problem`, with the tree shape cross-validated over `depths` and `leaf_sizes`."""
    for action in sorted(set(range(panel.n_actions)) - set(problem.rows_by_action)):
        message = f"Action {panel.action_names[action]} is never taken in these data, so it is never chosen."
        warnings.warn(message, DataWarning, stacklevel=3)
    shapes = [TreeShape(depth, leaf_size) for depth in depths for leaf_size in leaf_sizes]
    if not shapes:
        raise InputError(f"depths and leaves must not be empty; got {depths} and {leaf_sizes}.")
    for shape in shapes:
        check_integer("Each depth", shape.depth, 1, MAX_TREE_DEPTH)
        check_integer("Each leaf size", shape.min_leaf_weight, 1, MAX_INTEGER)
    best_shape = shapes[len(shapes) // 2]
    _, targets = problem.run_iterations(
        problem.observations.reward, best_shape, _select_greedy, PILOT_TOLERANCE
    )
    if len(shapes) > 1:
        # All shapes share one target, because a shape's own Q in the target would reward it for being flat.
        best_shape = min(shapes, key=lambda shape: problem.compute_validation_error(targets, shape))
    trees, _ = problem.run_iterations(targets, best_shape, _select_greedy, FINAL_TOLERANCE)
    return TreePolicy(
        problem.bins,
        trees,
        panel.action_names,
        best_shape.depth,
        best_shape.min_leaf_weight,
        problem.adjusted_for,
    )


def evaluate_policy(
    panel: Panel,
    policy: Callable[[np.ndarray], ArrayLike],
    start: int = 0,
    weights: ArrayLike = 1.0,
    *,
    gamma: float = 0.9,
    depth: int = 6,
    leaf: int = 30,
    adjust: bool = True,
) -> float:
    """Estimate the value of a policy by fitted-Q evaluation, as reward per step.

    Q is the fixed point of regressing R + gamma Q(policy(S'), S') on S. For a confidence interval, use
    `policy_values`.

    Parameters
    ----------
    panel, start, weights, gamma
        As in `learn_policy`.
    policy : callable
        Maps states with shape (n, p) to action codes.
    depth : int, default 6
        The depth of the trees.
    leaf : int, default 30
        The minimum leaf size.
    adjust : bool, default True
        Whether to subtract subject fixed effects, seasonality and common shocks from the rewards.

    Returns
    -------
    float
        (1 - gamma) times the mean of Q(policy(S'), S').

    Raises
    ------
    InputError
        If an argument is invalid, or if `policy` takes an action that does not occur in the data.
    """
    check_integer("depth", depth, 1, MAX_TREE_DEPTH)
    check_integer("leaf", leaf, 1, MAX_INTEGER)
    problem = FittedQProblem(panel, start, weights, gamma, adjust, adjust_states=False)
    rewards = problem.observations.reward
    next_actions = np.asarray(policy(problem.observations.next_state))
    observed_actions = list(problem.rows_by_action)
    if next_actions.shape != rewards.shape:
        raise InputError(
            f"policy must return one action for each of {len(rewards)} states; got shape {next_actions.shape}."
        )
    if not np.isin(next_actions, observed_actions).all():
        unobserved_action = np.setdiff1d(next_actions, observed_actions)[0]
        raise InputError(
            f"policy takes action {unobserved_action}, which does not occur in the selected data."
        )
    tree_indices = np.searchsorted(observed_actions, next_actions)
    row_indices = np.arange(len(next_actions))

    def select_policy_values(q_values: np.ndarray) -> np.ndarray:
        return q_values[tree_indices, row_indices]

    shape = TreeShape(depth, leaf)
    _, targets = problem.run_iterations(rewards, shape, select_policy_values, EVALUATION_TOLERANCE)
    if gamma == 0:
        trees = problem.fit_trees(targets, shape, problem.weights)
        return float(
            np.average(select_policy_values(problem.predict_next_q_values(trees)), weights=problem.weights)
        )
    return float((1 - gamma) * np.average(targets - rewards, weights=problem.weights) / gamma)


def _select_greedy(q_values: np.ndarray) -> np.ndarray:
    return q_values.max(axis=0)
