"""The online learning loop: select data, learn a policy, act for a batch of steps, and repeat."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from hexcommon.errors import InputError
from stationarity.environments.environment import PolicyFunction, Trajectories, World
from stationarity.panel import Panel
from stationarity.selectors import Selection, Selector
from stationarity.validation import MAX_INTEGER, check_integer

ONLINE_STREAM = 1


@dataclass(frozen=True)
class OnlineRun:
    """The result of `run_online`.

    Attributes
    ----------
    panel : Panel
        The whole history, including the logged steps.
    selections : tuple of Selection
        The data selected before each batch.
    mean_reward : float
        The mean reward per step after the logged steps.
    """

    panel: Panel
    selections: tuple[Selection, ...]
    mean_reward: float


def run_online(
    world: World,
    selector: Selector,
    logged: int,
    *,
    batch: int = 25,
    explore: float = 0.05,
    seed: int = 0,
    **learning: Any,
) -> OnlineRun:
    """Simulate `logged` steps under the behaviour policy, and the rest under epsilon-greedy learned policies.

    Parameters
    ----------
    world : World
        The environment.
    selector : callable
        Selects the training data before each batch. See `stationarity.selectors`.
    logged : int
        The number of steps before the first policy is learned.
    batch : int, default 25
        The number of steps between policy updates.
    explore : float, default 0.05
        The probability of a random action.
    seed : int, default 0
        The seed of the simulation. It gives every selector the same logged data and the same noise.
    **learning
        Keyword arguments of `learn_policy`.

    Returns
    -------
    OnlineRun
        The history, the selections and the mean reward.

    Raises
    ------
    InputError
        If an argument is out of range.
    """
    step_count = world.regimes.shape[1]
    check_integer("logged", logged, 1, step_count - 1)
    check_integer("batch", batch, 1, MAX_INTEGER)
    if not 0 <= explore <= 1:
        raise InputError(f"explore must be from 0 to 1; got {explore}.")
    panel = world.sample(seed, logged)
    rng = np.random.default_rng([seed, ONLINE_STREAM])
    selections = []
    selection = None
    for batch_start in range(logged, step_count, batch):
        selection = selector(panel, selection)
        selections.append(selection)
        greedy_policy = selection.learn_policy(panel, **learning)
        policy = partial(_choose_epsilon_greedy, greedy_policy, explore, panel.n_actions, rng)
        steps = range(batch_start, min(batch_start + batch, step_count))
        panel = _append_trajectories(panel, world.simulate_steps(panel.states[:, -1], steps, policy, rng))
    return OnlineRun(panel, tuple(selections), float(panel.rewards[:, logged:].mean()))


def _append_trajectories(panel: Panel, trajectories: Trajectories) -> Panel:
    return Panel(
        np.concatenate([panel.states, trajectories.next_states], axis=1),
        np.concatenate([panel.actions, trajectories.actions], axis=1),
        np.concatenate([panel.rewards, trajectories.rewards], axis=1),
        n_actions=panel.n_actions,
    )


def _choose_epsilon_greedy(
    greedy_policy: PolicyFunction,
    epsilon: float,
    action_count: int,
    rng: np.random.Generator,
    states: np.ndarray,
) -> np.ndarray:
    """Return a random action with probability `epsilon`, and otherwise that of `greedy_policy`."""
    is_exploring = rng.random(len(states)) < epsilon
    random_actions = rng.integers(action_count, size=len(states))
    return np.where(is_exploring, random_actions, greedy_policy(states))
