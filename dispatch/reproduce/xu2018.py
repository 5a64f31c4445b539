"""The 9 x 9 toy example of Xu et al. (KDD 2018), in the version of Chengchun Shi's MDPOD notebook.

Only the toy environment is implemented here. The matcher, the advantage function and the backward pass are
the ones that the simulator's policies use.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from dispatch.matching.matcher import Matcher
from hexcommon.jit.decorators import jit_allocating
from hexcommon.units import DAY_S
from learning import LearningRules, Stretches, Transitions, evaluate
from learning.bellman import BUSY, FREE, compute_advantage

GRID_SIDE = 9
CELL_COUNT = GRID_SIDE**2
STEP_COUNT = 20
ORDER_COUNT = 100
MAX_PICKUP_DISTANCE = 2
# The steps fill exactly one day, so that the value function is 0 after the last step.
LEARNING_CONFIG = LearningRules(gamma=0.9, bucket_s=DAY_S / STEP_COUNT, smoothing=0)

# An order's (x, y, request step) is drawn from a mixture of two truncated normal distributions.
EARLY_PEAK_PROBABILITY = 1 / 3
EARLY_PEAK_MEAN = (3, 3, 5)
LATE_PEAK_MEAN = (6, 6, 15)
PEAK_SD = (2, 2, 3)
# The number of steps for which an order waits is also truncated normal.
TIMEOUT_MEAN = 2.5
TIMEOUT_SD = 2
MAX_TIMEOUT = 5

TRAINING_STREAM = 0
EVALUATION_STREAM = 1

# The fraction of orders served and the mean pickup distance, by fleet size and policy. They are read from the
# plot that is stored in the notebook (March 2024).
PUBLISHED = {
    25: {"distance": (0.473, 1.23), "myopic": (0.476, 1.61), "mdp": (0.510, 1.47)},
    50: {"distance": (0.742, 1.11), "myopic": (0.784, 1.67), "mdp": (0.795, 1.48)},
    75: {"distance": (0.886, 0.95), "myopic": (0.945, 1.73), "mdp": (0.951, 1.49)},
}
TOLERANCE = {"served": 0.015, "pickup": 0.03}

_CELL_COORDINATES = np.indices((GRID_SIDE, GRID_SIDE)).reshape(2, -1)
_MANHATTAN_DISTANCE = (
    np.abs(_CELL_COORDINATES[:, :, None] - _CELL_COORDINATES[:, None, :]).sum(axis=0).astype(float)
)


class _CandidatePairs(NamedTuple):
    """The feasible pairs of an order and a driver at one `step`. Each array has an entry for each pair."""

    step: int
    driver_cell: np.ndarray
    destination_cell: np.ndarray
    pickup_distance: np.ndarray
    duration_steps: np.ndarray


class _DriverActions(NamedTuple):
    """The actions of available drivers, each of which serves an order or idles for one step."""

    driver: np.ndarray
    step: np.ndarray
    cell: np.ndarray
    next_cell: np.ndarray
    duration_steps: np.ndarray
    pickup_distance: np.ndarray  # It is NaN if the driver idles.


type _WeightFunction = Callable[[_CandidatePairs], np.ndarray]


def run_toy_study(
    day_count: int = 500, fleet_sizes: tuple[int, ...] = (25, 50, 75), seed: int = 0
) -> pd.DataFrame:
    """Train each policy on `day_count` days, and evaluate it on as many other days.

    The result has a row for each of `fleet_sizes` and each policy, with the fraction of orders `served`, the
    mean `pickup` distance, their published values, and whether both agree to within `TOLERANCE`.
    """
    rows = []
    for driver_count in fleet_sizes:
        for policy, weigh_pairs in _train_policies(day_count, driver_count, seed).items():
            daily_metrics = [
                _compute_metrics(
                    _simulate_day([seed, driver_count, EVALUATION_STREAM, day], driver_count, weigh_pairs)
                )
                for day in range(day_count)
            ]
            served, pickup = np.mean(daily_metrics, axis=0)
            published_served, published_pickup = PUBLISHED[driver_count][policy]
            is_within_tolerance = (
                abs(served - published_served) <= TOLERANCE["served"]
                and abs(pickup - published_pickup) <= TOLERANCE["pickup"]
            )
            rows.append(
                {
                    "drivers": driver_count,
                    "policy": policy,
                    "served": served,
                    "pickup": pickup,
                    "published_served": published_served,
                    "published_pickup": published_pickup,
                    "within_tolerance": is_within_tolerance,
                }
            )
    return pd.DataFrame(rows)


def _train_policies(day_count: int, driver_count: int, seed: int) -> dict[str, _WeightFunction]:
    """Return each policy's weight function, with values learnt from days under the distance policy."""

    def weigh_by_distance(pairs: _CandidatePairs) -> np.ndarray:
        return -pairs.pickup_distance

    daily_transitions = [
        _build_transitions(
            _simulate_day([seed, driver_count, TRAINING_STREAM, day], driver_count, weigh_by_distance)
        )
        for day in range(day_count)
    ]
    discounted_reward_values = evaluate(daily_transitions, LEARNING_CONFIG).table
    # The myopic policy's values count a whole reward of 1 at the match, without discounting it over the ride.
    for transitions in daily_transitions:
        transitions.rows["reward"] = transitions.rows["reward"] > 0
    immediate_reward_values = evaluate(daily_transitions, LEARNING_CONFIG).table

    def weigh_myopically(pairs: _CandidatePairs) -> np.ndarray:
        return 1 - immediate_reward_values[pairs.step, pairs.driver_cell]

    def weigh_by_advantage(pairs: _CandidatePairs) -> np.ndarray:
        return _compute_advantages(
            discounted_reward_values,
            LEARNING_CONFIG.gamma,
            float(pairs.step),
            pairs.duration_steps,
            pairs.driver_cell,
            pairs.destination_cell,
        )

    return {"distance": weigh_by_distance, "myopic": weigh_myopically, "mdp": weigh_by_advantage}


@jit_allocating
def _compute_advantages(
    value_table: np.ndarray,
    gamma: float,
    step: float,
    duration_steps: np.ndarray,
    driver_cell: np.ndarray,
    destination_cell: np.ndarray,
) -> np.ndarray:
    fare = 1.0
    advantages = np.empty(len(duration_steps))
    for pair_index in range(len(duration_steps)):
        advantages[pair_index] = compute_advantage(
            value_table,
            gamma,
            np.log(gamma),
            step,
            fare,
            duration_steps[pair_index],
            driver_cell[pair_index],
            destination_cell[pair_index],
        )
    return advantages


def _simulate_day(seed: list[int], driver_count: int, weigh_pairs: _WeightFunction) -> _DriverActions:
    """Simulate one day under `weigh_pairs`, and return the drivers' actions in order of step."""
    rng = np.random.default_rng(seed)
    means = np.where(rng.random((ORDER_COUNT, 1)) < EARLY_PEAK_PROBABILITY, EARLY_PEAK_MEAN, LATE_PEAK_MEAN)
    upper_bounds = (GRID_SIDE - 1, GRID_SIDE - 1, STEP_COUNT - 1)
    x, y, request_step = _draw_truncated_normal(rng, means, PEAK_SD, upper_bounds).T
    timeout_steps = _draw_truncated_normal(rng, np.full(ORDER_COUNT, TIMEOUT_MEAN), TIMEOUT_SD, MAX_TIMEOUT)
    deadline_step = request_step + timeout_steps
    origin_cell = x * GRID_SIDE + y
    destination_cell = rng.integers(0, CELL_COUNT, ORDER_COUNT)
    driver_cell = rng.integers(0, CELL_COUNT, driver_count)

    is_served = np.zeros(ORDER_COUNT, bool)
    available_step = np.zeros(driver_count)
    matcher = Matcher(driver_count)
    actions_by_step = []
    for step in range(STEP_COUNT):
        waiting_orders = np.flatnonzero(~is_served & (request_step <= step) & (step <= deadline_step))
        available_drivers = np.flatnonzero(available_step <= step)
        distances = _MANHATTAN_DISTANCE[np.ix_(origin_cell[waiting_orders], driver_cell[available_drivers])]
        order_rows, driver_columns = np.nonzero(distances <= MAX_PICKUP_DISTANCE)
        order = waiting_orders[order_rows]
        driver = available_drivers[driver_columns]
        pickup_distance = distances[order_rows, driver_columns]
        ride_distance = _MANHATTAN_DISTANCE[origin_cell[order], destination_cell[order]]
        pairs = _CandidatePairs(
            step=step,
            driver_cell=driver_cell[driver],
            destination_cell=destination_cell[order],
            pickup_distance=pickup_distance,
            duration_steps=1 + pickup_distance + ride_distance,
        )
        # The notebook does not break ties by distance, so the matcher receives distances of 0.
        matched_pairs = matcher(order, driver, np.zeros(len(order)), weigh_pairs(pairs), ORDER_COUNT)

        actions = _make_idle_actions(available_drivers, driver_cell[available_drivers], step)
        matched_rows = driver_columns[matched_pairs]
        actions.next_cell[matched_rows] = pairs.destination_cell[matched_pairs]
        actions.duration_steps[matched_rows] = pairs.duration_steps[matched_pairs]
        actions.pickup_distance[matched_rows] = pairs.pickup_distance[matched_pairs]
        actions_by_step.append(actions)

        driver_cell[available_drivers] = actions.next_cell
        available_step[available_drivers] = step + actions.duration_steps
        is_served[order[matched_pairs]] = True
    return _DriverActions(*(np.concatenate(column) for column in zip(*actions_by_step, strict=True)))


def _make_idle_actions(drivers: np.ndarray, cells: np.ndarray, step: int) -> _DriverActions:
    return _DriverActions(
        driver=drivers,
        step=np.full(len(drivers), step),
        cell=cells,
        next_cell=cells.copy(),
        duration_steps=np.ones(len(drivers)),
        pickup_distance=np.full(len(drivers), np.nan),
    )


def _draw_truncated_normal(
    rng: np.random.Generator, means: np.ndarray, sd: ArrayLike, upper_bound: ArrayLike
) -> np.ndarray:
    """Draw normal values in [0, `upper_bound`] by rejection sampling, and round them to integers."""
    draws = np.zeros(means.shape)
    is_rejected = np.ones(means.shape, bool)
    while is_rejected.any():
        draws = np.where(is_rejected, rng.normal(means, np.asarray(sd)), draws)
        is_rejected = (draws < 0) | (draws > np.asarray(upper_bound))
    return np.rint(draws).astype(int)


def _compute_metrics(actions: _DriverActions) -> tuple[float, float]:
    """Return the fraction of the day's orders that were served, and their mean pickup distance."""
    served_count = np.isfinite(actions.pickup_distance).sum()
    return served_count / ORDER_COUNT, np.nanmean(actions.pickup_distance)


def _build_transitions(actions: _DriverActions) -> Transitions:
    is_serving = np.isfinite(actions.pickup_distance)
    activity = np.where(is_serving, BUSY, FREE)
    fare = is_serving.astype(float)
    start_s = actions.step * LEARNING_CONFIG.bucket_s
    end_s = start_s + actions.duration_steps * LEARNING_CONFIG.bucket_s
    intervals = Stretches(actions.driver, activity, start_s, end_s, actions.cell, actions.next_cell, fare)
    return Transitions.from_stretches(
        intervals, np.arange(CELL_COUNT, dtype=np.uint64), (0, DAY_S), LEARNING_CONFIG
    )
