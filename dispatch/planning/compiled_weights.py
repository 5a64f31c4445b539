"""The weights of the built-in policies that depend on the pair alone, which the compiled round loop can evaluate."""

import math
from enum import IntEnum

import numpy as np
from numpy.typing import ArrayLike

from dispatch.planning.policy import Policy
from hexcommon.jit.array_struct import ArrayStruct
from hexcommon.jit.decorators import (
    cache_signature,
    jit_entry_point,
    jit_inline,
    jit_internal,
    make_record_dtype,
)
from learning.bellman import compute_advantage
from simulator.cancellation import compute_completion_probability
from simulator.observation.pairs import Pairs


class WeightType(IntEnum):
    """The formula of a pair's weight."""

    MIN_DISTANCE = 0  # Minus the pickup distance or, with shared rides, minus the added delay.
    MAX_FARE = 1
    ADVANTAGE = 2  # The expected advantage under a value function, less a cost for the pickup or the delay.
    CALLBACK = 3  # The policy's `weigh` method, in Python.


WEIGHT_PARAMETERS = make_record_dtype(
    weight_type="i8",
    gamma="f8",
    log_gamma="f8",
    bucket_s="f8",
    pickup_cost_weight="f8",
    delay_cost_weight="f8",
)

# Running totals of the day's orders so far. They give the price of a second of pickup or delay.
FARE_RATE = make_record_dtype(order_count="i8", total_fare="f8", total_duration_s="f8", fare_per_s="f8")


class WeightFunction(ArrayStruct):
    """A weight formula with its parameters and its state for one day."""

    parameters: np.ndarray  # One WEIGHT_PARAMETERS.
    fare_rate: np.ndarray  # One FARE_RATE.
    values: np.ndarray  # By time bucket and cell.
    cancel_curve: np.ndarray

    @classmethod
    def from_parameters(
        cls,
        weight_type: WeightType,
        values: ArrayLike = (),
        cancel_curve: ArrayLike = (),
        gamma: float = 1.0,
        bucket_s: float = 0.0,
        pickup_cost_weight: float = 0.0,
        delay_cost_weight: float = 0.0,
    ) -> WeightFunction:
        """Return the function of `weight_type`. The other arguments apply to ADVANTAGE only."""
        parameters = (weight_type, gamma, math.log(gamma), bucket_s, pickup_cost_weight, delay_cost_weight)
        return cls(
            parameters=np.array([parameters], WEIGHT_PARAMETERS),
            fare_rate=np.zeros(1, FARE_RATE),
            values=np.array(values, float, order="C", ndmin=2),
            cancel_curve=np.array(cancel_curve, float, order="C", ndmin=2),
        )


class CompiledPolicy(Policy):
    """A policy whose weights are its `_weight_function`, which must be set by the time that `start` returns."""

    remembers = False
    _weight_function: WeightFunction

    @property
    def has_compiled_weights(self) -> bool:
        """Whether `weigh` is not overridden, so that the compiled loop can use the weight function directly."""
        is_overridden = type(self).weigh is not CompiledPolicy.weigh or "weigh" in vars(self)
        return not is_overridden and hasattr(self, "_weight_function")

    def weigh(self, pairs: Pairs) -> np.ndarray:
        weights = np.empty(len(pairs))
        arrays = (
            pairs.requests(),
            pairs.positions(),
            *pairs.edges(),
            pairs.pickup_s,
            pairs.insertions(),
            weights,
        )
        _compute_weights_from_python(self._weight_function, pairs.time_s, arrays)
        return weights


@cache_signature
@jit_entry_point
def _compute_weights_from_python(
    function: WeightFunction, now_s: float, arrays: tuple[np.ndarray, ...]
) -> None:
    compute_weights(function, now_s, *arrays)


@jit_internal
def compute_weights(
    function: WeightFunction,
    now_s: float,
    requests: np.ndarray,
    positions: np.ndarray,
    order: np.ndarray,
    driver: np.ndarray,
    pickup_m: np.ndarray,
    pickup_s: np.ndarray,
    insertions: np.ndarray,
    weights: np.ndarray,
) -> None:
    """Write the weight of each pair to `weights`. `insertions` is empty unless rides are shared."""
    parameters = function.parameters[0]
    is_pooling = len(insertions) > 0
    if parameters.weight_type == WeightType.ADVANTAGE:
        _update_fare_rate(function, requests)
    for pair in range(len(weights)):
        # Unsigned indices skip Numba's handling of negative ones.
        request = requests[np.uint64(order[pair])]
        if parameters.weight_type == WeightType.MIN_DISTANCE:
            weights[pair] = -insertions[pair].added_delay_s if is_pooling else -pickup_m[pair]
            continue
        if parameters.weight_type == WeightType.MAX_FARE:
            weights[pair] = request.fare
            continue
        if is_pooling:
            # An insertion counts as a ride from where and when the schedule would have ended to where it now ends.
            insertion = insertions[pair]
            start_s = now_s + insertion.busy_s
            duration_s = insertion.added_s
            end_cell = insertion.end_cell
            time_cost = compute_time_cost(function, parameters.delay_cost_weight, insertion.added_delay_s)
        else:
            start_s = now_s
            duration_s = pickup_s[pair] + request.duration_s
            end_cell = request.dest_cell
            time_cost = compute_time_cost(function, parameters.pickup_cost_weight, pickup_s[pair])
        advantage = compute_advantage(
            function.values,
            parameters.gamma,
            parameters.log_gamma,
            to_table_position(function, start_s),
            request.fare,
            duration_s * (1 / parameters.bucket_s),
            positions[np.uint64(driver[pair])].cell,
            end_cell,
        )
        weights[pair] = compute_expected_gain(function, advantage, pickup_m[pair], time_cost)


@jit_inline
def _update_fare_rate(function: WeightFunction, requests: np.ndarray) -> None:
    """Add the `requests` that earlier rounds have not counted to the running totals."""
    rate = function.fare_rate[0]
    for index in range(rate.order_count, len(requests)):
        rate.total_fare += requests[index].fare
        rate.total_duration_s += requests[index].duration_s
    rate.order_count = len(requests)
    rate.fare_per_s = rate.total_fare / max(rate.total_duration_s, 1.0)


@jit_inline
def to_table_position(function: WeightFunction, time_s: float) -> float:
    """Return `time_s` as a fractional row of `function.values`, whose rows hold at the middle of their buckets."""
    return time_s / function.parameters[0].bucket_s - 0.5


@jit_inline
def compute_time_cost(function: WeightFunction, cost_weight: float, duration_s: float) -> float:
    """Return `cost_weight` times what `duration_s` of an average ride has paid so far today."""
    return cost_weight * function.fare_rate[0].fare_per_s * duration_s


@jit_inline
def compute_expected_gain(
    function: WeightFunction, advantage: float, pickup_m: float, time_cost: float
) -> float:
    """Return the ADVANTAGE weight: `advantage` times the completion probability at `pickup_m`, less `time_cost`."""
    return advantage * compute_completion_probability(function.cancel_curve, pickup_m) - time_cost
