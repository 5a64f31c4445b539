"""The observed transitions of a panel, in long format."""

from dataclasses import dataclass, replace

import numpy as np

from stationarity.errors import UntestableWindow

# The column of the reward in `Observations.outcomes`. The next-state columns follow it.
REWARD_COLUMN = 0
MIN_SUBJECTS_PER_FOLD = 2
TIME_BLOCKS_PER_FOLD = 4


@dataclass(frozen=True)
class Observations:
    """Observed transitions, one per row, sorted by time.

    Attributes
    ----------
    subject, time : numpy.ndarray
        The subject index and the step of each transition.
    state, next_state : numpy.ndarray
        The encoded states before and after each transition, with shape (rows, state columns).
    action, reward : numpy.ndarray
        The action code and the reward of each transition.
    """

    subject: np.ndarray
    time: np.ndarray
    state: np.ndarray
    action: np.ndarray
    reward: np.ndarray
    next_state: np.ndarray

    def __len__(self) -> int:
        return len(self.time)

    @property
    def state_dimension(self) -> int:
        """The number of state columns."""
        return self.state.shape[1]

    @property
    def outcomes(self) -> np.ndarray:
        """The reward followed by the next state, with shape (rows, 1 + state columns)."""
        return np.column_stack([self.reward, self.next_state])

    def select_rows(self, rows: np.ndarray | slice) -> Observations:
        """Return the transitions that `rows` indexes."""
        return Observations(**{name: column[rows] for name, column in vars(self).items()})

    def subtract_effects(self, effects: np.ndarray) -> Observations:
        """Subtract `effects`, shaped like `outcomes`, from the reward and the next state. `state` is unchanged."""
        reward = self.reward - effects[:, REWARD_COLUMN]
        next_state = self.next_state - effects[:, REWARD_COLUMN + 1 :]
        return replace(self, reward=reward, next_state=next_state)

    def assign_folds(self, fold_count: int) -> np.ndarray:
        """Assign each row to one of `fold_count` folds: by subject if there are enough, otherwise by time block."""
        subjects, subject_ranks = np.unique(self.subject, return_inverse=True)
        if len(subjects) >= MIN_SUBJECTS_PER_FOLD * fold_count:
            return subject_ranks % fold_count
        # Each fold has several blocks, so that every training set covers every part of the history.
        block_count = TIME_BLOCKS_PER_FOLD * fold_count
        return (np.arange(len(self)) * block_count // len(self)) % fold_count


def drop_constant_states(
    observations: Observations, state_names: list[str], scope: str
) -> tuple[Observations, list[str]]:
    """Remove the constant state columns from `observations`, and return the result with a warning naming them.

    `scope` describes the data in messages, such as "the panel". Raises `UntestableWindow` if no column varies.
    """
    is_varying = np.ptp(observations.state, axis=0) > 0
    if is_varying.all():
        return observations, []
    constant_names = ", ".join(repr(state_names[column]) for column in np.flatnonzero(~is_varying))
    if not is_varying.any():
        raise UntestableWindow(
            f"The state is constant in {scope} ({constant_names}). Give a state that varies."
        )
    reduced = replace(
        observations,
        state=observations.state[:, is_varying],
        next_state=observations.next_state[:, is_varying],
    )
    return reduced, [f"{constant_names} is constant in {scope}, and was left out of the state."]
