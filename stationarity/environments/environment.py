"""A simulated environment whose transition model changes over time, for generating panels and running policies."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from stationarity.panel import Panel
from stationarity.validation import check_integer, check_seed

# Maps states (N, p), actions (N,), regimes (N, ...) and a generator to the next states and the rewards.
TransitionModel = Callable[
    [np.ndarray, np.ndarray, np.ndarray, np.random.Generator], tuple[np.ndarray, np.ndarray]
]
# Maps states (N, p) to action codes (N,).
PolicyFunction = Callable[[np.ndarray], np.ndarray]


class Trajectories(NamedTuple):
    """Simulated steps. The first axis of each array is the subject, and the second is the step."""

    next_states: np.ndarray
    actions: np.ndarray
    rewards: np.ndarray


@dataclass(frozen=True)
class World:
    """A simulated environment: a transition model, and its parameters for each subject at each step.

    Attributes
    ----------
    law : callable
        The transition model. It maps states (N, p), actions (N,), regimes (N, ...) and a random generator to the
        next states and the rewards.
    regimes : numpy.ndarray
        The parameters of `law`, with shape (N, T, ...).
    initial : callable
        Maps a number of subjects and a random generator to their initial states.
    behaviour : tuple of float
        The probability of each action under the behaviour policy, which generates the logged data.
    """

    law: TransitionModel
    regimes: np.ndarray
    initial: Callable[[int, np.random.Generator], np.ndarray]
    behaviour: tuple[float, ...] = (0.5, 0.5)

    @property
    def labels(self) -> np.ndarray:
        """The true cluster of each subject. Subjects with the same final regime share a cluster."""
        final_regimes = self.regimes[:, -1].reshape(len(self.regimes), -1)
        _, labels = np.unique(final_regimes, axis=0, return_inverse=True)
        return labels.ravel()

    @property
    def change_points(self) -> np.ndarray:
        """For each subject, the first step since which its whole cluster has been in the final regime."""
        subject_count, step_count = self.regimes.shape[:2]
        differs_from_final = (
            (self.regimes != self.regimes[:, -1:]).reshape(subject_count, step_count, -1).any(axis=2)
        )
        subject_changes = np.where(differs_from_final, np.arange(1, step_count + 1), 0).max(axis=1)
        labels = self.labels
        cluster_changes = np.array(
            [subject_changes[labels == label].max() for label in range(labels.max() + 1)]
        )
        return cluster_changes[labels]

    def sample(self, seed: int = 0, steps: int | None = None) -> Panel:
        """Simulate a panel under the behaviour policy.

        Parameters
        ----------
        seed : int, default 0
            The seed of the simulation.
        steps : int, optional
            The number of steps to simulate. The default is all of them.

        Returns
        -------
        Panel
            The simulated data.

        Raises
        ------
        InputError
            If `seed` or `steps` is out of range.
        """
        check_seed(seed)
        subject_count, step_count = self.regimes.shape[:2]
        if steps is None:
            steps = step_count
        check_integer("steps", steps, 1, step_count)
        rng = np.random.default_rng(seed)
        initial_states = self.initial(subject_count, rng)
        cumulative_probabilities = np.cumsum(self.behaviour)[:-1]

        def draw_actions(states: np.ndarray) -> np.ndarray:
            return np.digitize(rng.random((subject_count,)), cumulative_probabilities)

        trajectories = self.simulate_steps(initial_states, range(steps), draw_actions, rng)
        states = np.concatenate([initial_states[:, None], trajectories.next_states], axis=1)
        return Panel(states, trajectories.actions, trajectories.rewards, n_actions=len(self.behaviour))

    def simulate_steps(
        self, states: np.ndarray, steps: range, policy: PolicyFunction, rng: np.random.Generator
    ) -> Trajectories:
        """Simulate `steps` under `policy`, starting from `states`."""
        history = []
        for step in steps:
            actions = policy(states)
            states, rewards = self.law(states, actions, self.regimes[:, step], rng)
            history.append((states, actions, rewards))
        return Trajectories(*(np.stack(arrays, axis=1) for arrays in zip(*history, strict=True)))

    def estimate_value(
        self, policy: PolicyFunction, gamma: float = 0.9, steps: int = 100, subjects: int = 300, seed: int = 0
    ) -> float:
        """Return the mean discounted return of `policy` for new `subjects`, in the first subject's final regime."""
        rng = np.random.default_rng(seed)
        final_regime = self.regimes[0, -1]
        stationary = replace(
            self, regimes=np.broadcast_to(final_regime, (subjects, steps, *final_regime.shape))
        )
        rewards = stationary.simulate_steps(self.initial(subjects, rng), range(steps), policy, rng).rewards
        return float(rewards.mean(axis=0) @ gamma ** np.arange(steps))

    def truncate_at(self, step: int) -> World:
        """Return the same environment, ending at `step`."""
        return replace(self, regimes=self.regimes[:, :step])


def build_regime_weights(
    step_count: int, changes: Sequence[int], ramp_steps: int = 0, sharpness: float = 0.01
) -> np.ndarray:
    """Return a weight per step that starts at 0 and toggles between 0 and 1, completing each of `changes` on time.

    Over the `ramp_steps` before a change, the progress is psi(x) / (psi(x) + psi(1 - x)), with
    psi(x) = exp(-`sharpness` / x). A `sharpness` of 1 gives the paper's ramp. Its published results used 0.01,
    which gives two half steps.
    """
    steps = np.arange(step_count)
    weights = np.zeros(step_count)
    for index, change in enumerate(changes):
        progress = (steps >= change).astype(float)
        is_in_ramp = (steps > change - ramp_steps) & (steps < change)
        ramp_fractions = (steps[is_in_ramp] - change + ramp_steps) / max(ramp_steps, 1)
        progress[is_in_ramp] = 1 / (1 + np.exp(sharpness / ramp_fractions - sharpness / (1 - ramp_fractions)))
        weights += progress if index % 2 == 0 else -progress
    return weights


def draw_poisson_changes(start: int, stop: int, mean_gap: float, seed: int = 0) -> list[int]:
    """Draw change points in (`start`, `stop`), with Poisson gaps of mean `mean_gap` and at least one step."""
    rng = np.random.default_rng(seed)
    changes = start + np.maximum(rng.poisson(mean_gap, stop - start), 1).cumsum()
    return changes[changes < stop].tolist()
