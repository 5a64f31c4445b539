"""Benchmark environments with a known ground truth. Each function returns a `World`, whose `sample` is a panel.

They come from Li, Shi, Wu and Fryzlewicz (arXiv 2203.01707) and Hu, Li, Shi, Wu and Fryzlewicz (arXiv
2211.03983), except `three_actions` and `tied_actions`. Where a paper and its authors' code differ, they
follow the code, which produced the published results. All are synthetic.
"""

from collections.abc import Sequence

import numpy as np
from numpy.random import Generator

from stationarity.environments.environment import World, build_regime_weights
from stationarity.validation import check_choice, check_integer

type _NextStatesAndRewards = tuple[np.ndarray, np.ndarray]

RAMP_STEPS = 10
TWO_GROUP_RAMP_STEPS = 3
IHS_BURN_IN_STEPS = 60
IHS_ACTION_PROBABILITY = 0.25
SEMI_SYNTHETIC_CHANGE_STEP = 50

# For each of two groups, its regimes before and after the change, as indices into `BLOCK_SLOPES`.
BLOCKS = {
    "merge": ((1, 0), (0, 0)),
    "split": ((0, 1), (0, 0)),
    "promotion": ((0, 1), (1, 2)),
    "switch": ((0, 1), (1, 0)),
    "evolution": ((0, 1), (2, 3)),
    "asynchronous evolution": ((0, 1), (2, 3)),
    "evolution and constancy": ((0, 1), (2, 2)),
    "merge and evolution": ((0, 2), (1, 2)),
    "split and evolution": ((0, 1), (0, 2)),
    "constancy": ((0, 0), (0, 0)),
}
# The coefficients of a S and of S in each regime.
BLOCK_SLOPES = np.array([(0.6, 0.0), (-0.6, 0.0), (0.0, 0.6), (0.0, -0.6)])

# The coefficient matrices of `semi_synthetic`. The columns are 1, A, s1, s2, s3, A s1, A s2 and A s3.
_BASE_COEFFICIENTS = [
    [0.107, 0.005, 0.372, 0.025, -0.002, -0.005, 0.013, 0.028],
    [-0.099, -0.014, 0.038, 0.100, 0.005, -0.006, -0.007, 0.008],
    [0.005, -0.007, 0.002, -0.015, 0.475, -0.002, 0.005, -0.002],
]
_REGIME_OFFSETS = [
    [[0.0] * 8] * 3,
    [
        [0.048, 0.015, 0.053, 0.037, 0.000, -0.036, -0.048, -0.013],
        [-0.127, 0.030, 0.085, -0.039, 0.016, 0.024, 0.024, 0.018],
        [-0.033, 0.021, 0.037, -0.004, -0.012, -0.038, 0.000, 0.041],
    ],
    [
        [-0.234, -0.010, -0.094, -0.011, 0.002, 0.021, -0.044, -0.038],
        [0.198, 0.010, -0.026, -0.001, 0.019, -0.005, 0.037, -0.023],
        [-0.011, 0.006, 0.000, -0.001, 0.053, -0.016, 0.006, 0.008],
    ],
    [
        [-0.358, -0.092, -0.187, 0.012, 0.003, 0.020, 0.112, -0.042],
        [0.427, 0.058, 0.018, -0.035, -0.004, 0.007, -0.143, -0.006],
        [0.044, -0.022, -0.006, -0.023, 0.035, 0.007, 0.040, 0.017],
    ],
]


def one_dimensional(
    setting: int,
    subjects: int = 100,
    steps: int = 100,
    changes: Sequence[int] = (50,),
    *,
    effect: float = 1.0,
    later_reward: float = 1.0,
    sharpness: float = 0.01,
) -> World:
    """Build an environment with one state variable, in which the reward or the transition changes.

    With a = 2A - 1, z ~ N(0, 0.25^2), and w toggling between 0 and 1 at each change:

        Settings 1 and 2:  S' = 0.5 a S + z,        R = ((1 - w)(-1.5) + w later_reward) a S
        Settings 3 and 4:  S' = (w - 0.5) a S + z,  R = 0.25 a S^2 + 4 S

    Parameters
    ----------
    setting : {1, 2, 3, 4}
        Settings 1 and 3 change abruptly, and settings 2 and 4 over 10 steps.
    subjects, steps : int
        The numbers of subjects and of steps.
    changes : sequence of int, default (50,)
        The steps at which w reaches its new value.
    effect : float, default 1.0
        A factor that multiplies a.
    later_reward : float, default 1.0
        The reward's coefficient when w is 1, in settings 1 and 2.
    sharpness : float, default 0.01
        The shape of a gradual change. 1 gives the paper's ramp, and 0.01 gives two half steps.

    Returns
    -------
    World
        The environment.

    Raises
    ------
    InputError
        If `setting` is out of range.
    """
    check_integer("setting", setting, 1, 4)

    def simulate_step(
        states: np.ndarray, actions: np.ndarray, weights: np.ndarray, rng: Generator
    ) -> _NextStatesAndRewards:
        signs = effect * (2 * actions - 1)
        if setting in (3, 4):
            return _simulate_scalar_step(states, signs, (weights - 0.5) * signs, rng)
        next_states, _ = _simulate_scalar_step(states, signs, 0.5 * signs, rng)
        return next_states, (-1.5 + (1.5 + later_reward) * weights) * signs * states[:, 0]

    ramp_steps = RAMP_STEPS if setting in (2, 4) else 0
    weights = build_regime_weights(steps, changes, ramp_steps, sharpness)
    return World(simulate_step, np.tile(weights, (subjects, 1)), _draw_scalar_states)


def ihs_like(subjects: int = 100, steps: int = 50, changes: Sequence[int] = (25,)) -> World:
    """Build a synthetic imitation of the Intern Health Study, whose data are not public.

    The state is the steps walked, sleep, mood and the previous steps walked. The reward is the steps walked.

    Parameters
    ----------
    subjects, steps : int
        The numbers of subjects and of steps.
    changes : sequence of int, default (25,)
        The steps at which the regime toggles.

    Returns
    -------
    World
        The environment.
    """

    def simulate_step(
        states: np.ndarray, actions: np.ndarray, weights: np.ndarray, rng: Generator
    ) -> _NextStatesAndRewards:
        activity, sleep, mood, previous_activity = states.T
        regime_signs = 1 - 2 * weights
        signs = regime_signs * (2 * actions - 1)
        mean_activity = (
            10
            + 0.6 * signs
            + (0.4 + 0.3 * signs) * activity
            - 0.04 * sleep
            + 0.1 * regime_signs * mood
            + (0.1 - 0.1 * signs) * previous_activity
        )
        mean_sleep = 11 - 0.4 * signs + 0.05 * activity + 0.4 * sleep
        mean_mood = 1.2 - 0.5 * signs - 0.02 * activity + (0.03 + 0.03 * signs) * sleep + 0.8 * mood
        means = np.column_stack([mean_activity, mean_sleep, mean_mood])
        noise = rng.normal(0, np.sqrt([1, 1, 0.2]), means.shape)
        return np.column_stack([means + noise, activity]), activity

    def draw_initial_states(subject_count: int, rng: Generator) -> np.ndarray:
        states = rng.normal([20, 20, 7, 20], [3, 2, 1, 3], (subject_count, 4))
        for _ in range(IHS_BURN_IN_STEPS):
            actions = rng.random(subject_count) < IHS_ACTION_PROBABILITY
            states, _ = simulate_step(states, actions, np.zeros(subject_count), rng)
        return states

    regimes = np.tile(build_regime_weights(steps, changes), (subjects, 1))
    return World(
        simulate_step, regimes, draw_initial_states, (1 - IHS_ACTION_PROBABILITY, IHS_ACTION_PROBABILITY)
    )


def three_actions(subjects: int = 100, steps: int = 100, changes: Sequence[int] = ()) -> World:
    """Build an environment with three coupled states, three unequally likely actions and heavy-tailed noise.

    The state noise is t(4) and the reward noise is t(3). Rewards are nonlinear and in the hundreds.

    Parameters
    ----------
    subjects, steps : int
        The numbers of subjects and of steps.
    changes : sequence of int, default ()
        The steps at which the actions' effect on the reward reverses.

    Returns
    -------
    World
        The environment.
    """
    coupling = np.array([[0.5, 0.2, 0.0], [-0.2, 0.4, 0.1], [0.0, 0.3, 0.6]])

    def simulate_step(
        states: np.ndarray, actions: np.ndarray, weights: np.ndarray, rng: Generator
    ) -> _NextStatesAndRewards:
        signs = actions - 1.0
        next_states = (
            states @ coupling.T + np.outer(signs, [0.3, 0, -0.2]) + 0.5 * rng.standard_t(4, states.shape)
        )
        means = np.tanh(states[:, 0]) + 0.3 * np.abs(states[:, 2]) + (0.5 - weights) * signs * states[:, 1]
        return next_states, 500 + 100 * (means + rng.standard_t(3, len(states)))

    regimes = np.tile(build_regime_weights(steps, changes), (subjects, 1))
    return World(simulate_step, regimes, lambda count, rng: rng.normal(size=(count, 3)), (0.5, 0.3, 0.2))


def tied_actions(subjects: int = 100, steps: int = 100, changes: Sequence[int] = ()) -> World:
    """Build an environment with two persistent states and three actions that have no effect.

    The optimal action is therefore never unique. The reward noise is skewed, and grows with the state.

    Parameters
    ----------
    subjects, steps : int
        The numbers of subjects and of steps.
    changes : sequence of int, default ()
        The steps at which a shift of 0.5 in the reward toggles.

    Returns
    -------
    World
        The environment.
    """

    def simulate_step(
        states: np.ndarray, actions: np.ndarray, weights: np.ndarray, rng: Generator
    ) -> _NextStatesAndRewards:
        reward_noise = (1 + np.abs(states[:, 1])) * (rng.exponential(size=len(states)) - 1)
        next_states = states * [0.8, 0.5] + 0.5 * rng.standard_t(5, states.shape)
        return next_states, 0.5 * states[:, 0] + 0.5 * weights + reward_noise

    regimes = np.tile(build_regime_weights(steps, changes), (subjects, 1))
    return World(simulate_step, regimes, lambda count, rng: rng.normal(size=(count, 2)), (1 / 3,) * 3)


def two_groups(
    subjects: int = 50,
    steps: int = 49,
    changes: tuple[Sequence[int], Sequence[int]] = ((34,), (14,)),
    *,
    smooth: bool = False,
    slopes: tuple[float, float] = (-0.5, 0.5),
) -> World:
    """Build two equal groups with S' = theta a S + z, whose slopes theta change in opposite directions.

    Parameters
    ----------
    subjects, steps : int
        The numbers of subjects and of steps.
    changes : pair of sequences of int, default ((34,), (14,))
        The change points of each group.
    smooth : bool, default False
        Whether each change is spread over 3 steps.
    slopes : pair of float, default (-0.5, 0.5)
        The first group's theta goes from the first slope to the second, and the second group's goes back. The
        same-sign design has the slopes 0.5 - e and 0.5 + e.

    Returns
    -------
    World
        The environment.
    """
    ramp_steps = TWO_GROUP_RAMP_STEPS if smooth else 0
    first_weights, second_weights = (build_regime_weights(steps, times, ramp_steps) for times in changes)
    theta = slopes[0] + (slopes[1] - slopes[0]) * np.stack([first_weights, 1 - second_weights])
    return _build_scalar_groups(np.stack([theta, np.zeros_like(theta)], axis=2), subjects)


def building_block(name: str, subjects: int = 50, steps: int = 60) -> World:
    """Build two equal groups that merge, split, switch or otherwise change halfway through.

    Parameters
    ----------
    name : str
        A key of `BLOCKS`. In "asynchronous evolution", the second group changes after a quarter of the steps.
    subjects, steps : int
        The numbers of subjects and of steps.

    Returns
    -------
    World
        The environment.

    Raises
    ------
    InputError
        If `name` is not a key of `BLOCKS`.
    """
    check_choice("name", name, tuple(BLOCKS))
    first_change = steps // 2
    second_change = steps // 4 if name == "asynchronous evolution" else first_change
    regime_indices = [
        np.where(np.arange(steps) < change, before, after)
        for change, (before, after) in zip((first_change, second_change), BLOCKS[name], strict=True)
    ]
    return _build_scalar_groups(BLOCK_SLOPES[np.array(regime_indices)], subjects)


def semi_synthetic(
    subjects: int = 60,
    steps: int = 100,
    *,
    signal: float = 1.0,
    smooth: bool = False,
    later_changes: tuple[Sequence[int], Sequence[int]] = ((), ()),
) -> World:
    """Build an environment with three states and four linear regimes, P1 to P4. Actions enter as -1 and 1.

    At step 50, a third of the subjects go from P1 to P2, and a third from P3 to P4. The rest stay in P4.

    Parameters
    ----------
    subjects, steps : int
        The numbers of subjects and of steps.
    signal : float, default 1.0
        A factor that multiplies each regime's offset from the base coefficients.
    smooth : bool, default False
        Whether each change is spread over 10 steps.
    later_changes : pair of sequences of int
        The steps at which the first and the second third of the subjects toggle between P2 and P4.

    Returns
    -------
    World
        The environment.
    """
    coefficients = np.array(_BASE_COEFFICIENTS) + signal * np.array(_REGIME_OFFSETS)

    def simulate_step(
        states: np.ndarray, actions: np.ndarray, mixture_weights: np.ndarray, rng: Generator
    ) -> _NextStatesAndRewards:
        signs = (2.0 * actions - 1)[:, None]
        inputs = np.hstack([np.ones_like(signs), signs, states, signs * states])
        next_states = np.einsum("nk,kni->ni", mixture_weights, inputs @ coefficients.transpose(0, 2, 1))
        next_states += rng.normal(0, 0.5, states.shape)
        return next_states, next_states[:, 0]

    ramp_steps = RAMP_STEPS if smooth else 0
    change_weights = build_regime_weights(steps, [SEMI_SYNTHETIC_CHANGE_STEP], ramp_steps)[:, None]
    # A regime is a vector of mixture weights over P1 to P4.
    p1, p2, p3, p4 = np.eye(4)
    group_regimes = []
    for (before, after, alternate), times in zip([(p1, p2, p4), (p3, p4, p2)], later_changes, strict=True):
        toggle_weights = build_regime_weights(steps, times, ramp_steps)[:, None]
        mixture = (1 - change_weights) * before + change_weights * after
        group_regimes.append(mixture + toggle_weights * (alternate - after))
    group_regimes.append(np.tile(p4, (steps, 1)))
    regimes = np.array(group_regimes)[np.arange(subjects) * len(group_regimes) // subjects]
    return World(simulate_step, regimes, lambda count, rng: rng.normal(size=(count, 3)))


def _draw_scalar_states(subject_count: int, rng: Generator) -> np.ndarray:
    return rng.normal(0, 0.5, (subject_count, 1))


def _simulate_scalar_step(
    states: np.ndarray, signs: np.ndarray, slopes: np.ndarray, rng: Generator
) -> _NextStatesAndRewards:
    """Return S' = `slopes` S + z, and R = 0.25 `signs` S^2 + 4 S."""
    values = states[:, 0]
    next_values = slopes * values + rng.normal(0, 0.25, len(values))
    return next_values[:, None], 0.25 * signs * values**2 + 4 * values


def _build_scalar_groups(group_slopes: np.ndarray, subject_count: int) -> World:
    """Build two equal groups with S' = (slope_0 a + slope_1) S + z, from `group_slopes` of shape (2, T, 2)."""

    def simulate_step(
        states: np.ndarray, actions: np.ndarray, slopes: np.ndarray, rng: Generator
    ) -> _NextStatesAndRewards:
        signs = 2 * actions - 1
        return _simulate_scalar_step(states, signs, slopes[:, 0] * signs + slopes[:, 1], rng)

    return World(
        simulate_step, group_slopes[np.arange(subject_count) * 2 // subject_count], _draw_scalar_states
    )
