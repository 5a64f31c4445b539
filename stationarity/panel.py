"""Panel data: the states, actions and rewards of several subjects on a common time index."""

import copy
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hexcommon.errors import InputError
from stationarity.observations import Observations
from stationarity.states import encode_states, to_float_array
from stationarity.time_index import TimeIndex
from stationarity.validation import check_integer

MAX_ACTIONS = 100
MISSING_ACTION = -1
# Integer actions from 0 up to this value are assumed to be consecutive codes, so a skipped code is reported.
MAX_IMPLIED_ACTION_CODE = 9


class Panel:
    """The states, actions and rewards of N subjects over T steps.

    Transition t leads from state t to state t + 1. It is observed if its state, action, reward and next state
    are all present, so a subject may join late, drop out or have gaps.

    Parameters
    ----------
    states : array_like
        The states, with shape (N, T+1, p), or (N, T+1) for one variable. NaN marks a missing value. A variable
        of strings is categorical.
    actions : array_like
        The actions, as numbers or strings, with shape (N, T). NaN or None marks a missing action.
    rewards : array_like
        The rewards, with shape (N, T). NaN marks a missing reward.
    n_actions : int, optional
        Declares that the actions are 0, ..., `n_actions` - 1, whether or not each one was taken.
    state_names : sequence of str, optional
        The names of the p state variables.
    categories : sequence of str or mapping, optional
        The names of the categorical variables. A mapping also provides the labels of the codes 0, 1, ...
    subjects : sequence, optional
        N distinct subject names. The default is 0, ..., N - 1.
    times : array_like, optional
        T + 1 increasing numbers or dates. The default is 0, ..., T.
    reward_name : str, default "reward"
        The name of the reward in results and plots.

    Attributes
    ----------
    states : numpy.ndarray
        The encoded states. A categorical variable has an indicator column for each category, or a single
        column if it has two.
    state_names : list of str
        The name of each column of `states`.
    variables : list of StateVariable
        The state variables before encoding.
    actions : numpy.ndarray
        The action codes, which index `action_names`. A missing action is -1.
    action_names : list
        The action that each code represents.
    rewards : numpy.ndarray
        The rewards, with shape (N, T).
    reward_name : str
        The name of the reward.
    observed : numpy.ndarray
        Whether each transition is observed, with shape (N, T).
    subjects : list
        The subject names.
    time_index : TimeIndex
        The T + 1 times.

    Raises
    ------
    InputError
        If the shapes disagree, a value is invalid, a size limit is exceeded, or no transition is observed.
    """

    def __init__(
        self,
        states: ArrayLike,
        actions: ArrayLike,
        rewards: ArrayLike,
        *,
        n_actions: int | None = None,
        state_names: Sequence[str] | None = None,
        categories: Sequence[str] | Mapping[str, Sequence[str]] = (),
        subjects: Sequence[Any] | None = None,
        times: ArrayLike | None = None,
        reward_name: str = "reward",
    ) -> None:
        self.states, self.variables = encode_states(states, state_names, categories)
        self.state_names = [name for variable in self.variables for name in variable.column_names]
        self.rewards = to_float_array("rewards", rewards)
        self.reward_name = reward_name
        self.actions, self.action_names = _encode_actions(np.asarray(actions), n_actions)
        self._has_declared_actions = n_actions is not None
        self._check_shapes()
        self.subjects = _resolve_subject_names(subjects, self.n_subjects)
        self.time_index = TimeIndex.from_times(times, self.n_steps)
        has_state = ~np.isnan(self.states).any(axis=2)
        has_action = self.actions != MISSING_ACTION
        self.observed = has_state[:, :-1] & has_state[:, 1:] & ~np.isnan(self.rewards) & has_action
        if not self.observed.any():
            raise InputError("The panel has no complete transition: a state, action, reward and next state.")

    def __repr__(self) -> str:
        return f"Panel({self.n_subjects} subjects, {self.n_steps} steps, {self.n_actions} actions)"

    @property
    def n_subjects(self) -> int:
        """The number of subjects, N."""
        return self.actions.shape[0]

    @property
    def n_steps(self) -> int:
        """The number of steps, T."""
        return self.actions.shape[1]

    @property
    def n_actions(self) -> int:
        """The number of distinct actions."""
        return len(self.action_names)

    @property
    def times(self) -> list[Any]:
        """The label of each of the T + 1 times: a number, or a date as a string."""
        return self.time_index.labels

    @cached_property
    def standardized_states(self) -> np.ndarray:
        """`states` scaled to mean 0 and standard deviation 1 over the panel. A constant column becomes 0."""
        minimum = np.nanmin(self.states, axis=(0, 1))
        maximum = np.nanmax(self.states, axis=(0, 1))
        is_varying = maximum > minimum
        scaled = (self.states - minimum) / np.where(is_varying, maximum - minimum, 1)
        scaled_std = np.where(is_varying, np.nanstd(scaled, axis=(0, 1)), 1)
        return (scaled - np.nanmean(scaled, axis=(0, 1))) / scaled_std

    def slice_from(self, start: int) -> Panel:
        """Return the panel of the steps from `start` on, with the same action codes."""
        check_integer("start", start, 0, self.n_steps - 1)
        sliced = copy.copy(self)
        # The cached standardization describes the full panel, so the slice must compute its own.
        vars(sliced).pop("standardized_states", None)
        sliced.states = self.states[:, start:]
        sliced.actions = self.actions[:, start:]
        sliced.rewards = self.rewards[:, start:]
        sliced.observed = self.observed[:, start:]
        sliced.time_index = TimeIndex(self.time_index.times[start:])
        return sliced

    def get_observations(self, mask: ArrayLike = True, standardize: bool = False) -> Observations:
        """Return the observed transitions where `mask`, broadcast to (N, T), is true.

        With `standardize`, the states come from `standardized_states`.
        """
        time, subject = np.nonzero((self.observed & np.asarray(mask)).T)
        states = self.standardized_states if standardize else self.states
        return Observations(
            subject=subject,
            time=time,
            state=states[subject, time],
            action=self.actions[subject, time],
            reward=self.rewards[subject, time],
            next_state=states[subject, time + 1],
        )

    def list_action_warnings(self) -> list[str]:
        """Return warnings about actions that the action values imply but that no subject took."""
        names = self.action_names
        if self._has_declared_actions:
            return []
        if len(names) == 1:
            return [f"Only action {names[0]} is ever taken, so the result says nothing of any other action."]
        are_codes = all(isinstance(name, int) for name in names) and names[0] == 0
        if are_codes and len(names) <= names[-1] <= MAX_IMPLIED_ACTION_CODE:
            skipped_codes = ", ".join(str(code) for code in range(names[-1]) if code not in names)
            return [f"Action {skipped_codes} is never taken, so the result says nothing of it."]
        return []

    def _check_shapes(self) -> None:
        shape = self.actions.shape
        if (
            len(shape) != 2
            or self.rewards.shape != shape
            or self.states.shape[:-1] != (shape[0], shape[1] + 1)
            or not self.states.size
        ):
            raise InputError(
                "states must have shape (N, T+1, p), and actions and rewards shape (N, T); got "
                f"{self.states.shape}, {shape} and {self.rewards.shape}."
            )


def _resolve_subject_names(subjects: Sequence[Any] | None, subject_count: int) -> list[Any]:
    """Return `subjects` as a list of `subject_count` distinct names, or the default names if it is None."""
    if subjects is None:
        return list(range(subject_count))
    names = np.asarray(subjects, object).tolist()
    distinct_count = len(set(map(str, names)))
    if len(names) != subject_count or distinct_count < subject_count:
        raise InputError(
            f"subjects must be {subject_count} distinct names, one for each subject; "
            f"got {len(names)} names, of which {distinct_count} are distinct."
        )
    return names


def _encode_actions(actions: np.ndarray, declared_count: int | None) -> tuple[np.ndarray, list[Any]]:
    """Return `actions` as codes from 0, with `MISSING_ACTION` where missing, and the action of each code."""
    is_not_nan = actions == actions
    is_present = is_not_nan & np.not_equal(actions.astype(object, copy=False), np.array(None))
    try:
        distinct_actions, present_codes = np.unique(actions[is_present], return_inverse=True)
    except TypeError:
        raise InputError("actions mixes numbers and strings. Use one or the other.") from None
    if len(distinct_actions) > MAX_ACTIONS:
        raise InputError(
            f"actions has {len(distinct_actions):,} distinct values, and the limit is {MAX_ACTIONS}. "
            "Actions must be discrete: group them into a few levels."
        )
    names = [
        int(name) if isinstance(name, float) and name.is_integer() else name
        for name in distinct_actions.tolist()
    ]
    if declared_count is not None:
        check_integer("n_actions", declared_count, 1, MAX_ACTIONS)
        if not set(names) <= set(range(declared_count)):
            raise InputError(
                f"With n_actions={declared_count}, actions must be from 0 to {declared_count - 1}; got {names}."
            )
        present_codes = np.array(names, dtype=int)[present_codes]
        names = list(range(declared_count))
    codes = np.full(actions.shape, MISSING_ACTION)
    codes[is_present] = present_codes
    return codes, names
