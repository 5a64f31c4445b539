"""The weight of a pair: its surplus over what its driver and its order can each expect by waiting."""

import math
from typing import Any

import numpy as np

from dispatch.planning.policy import RELOCATION_BONUS_FACTOR
from dispatch.policies.marginal.value_state import (
    NO_INDEX,
    MarginalValueState,
    compute_marginal_value,
    get_value_cell,
    interpolate_base_value,
)
from hexcommon.jit.decorators import (
    cache_signature,
    jit_entry_point,
    jit_inline,
    jit_internal,
    make_record_dtype,
)
from learning.marginal.samples import ARRIVING, ASSIGNED, IDLE
from simulator.cancellation import compute_completion_probability

# The other ways to serve one order in the current round. To hold an order is to keep it for an arriving driver.
ORDER_ALTERNATIVES = make_record_dtype(
    computed_in_round="i8",
    min_delay_s="f8",  # the lowest `_get_delay_s` of the order's pairs
    runner_up_pair="i4",  # the best pair whose driver stayed unmatched, or NO_INDEX; set by `record_matches`
    hold_value="f8",  # the expected gain of holding the order, or NOT_COMPUTED
    hold_driver="i4",  # the index in `arriving_drivers` of the best driver to hold it for, or NO_INDEX
    hold_probability="f8",  # that the ride with that driver takes place, times `hold_discount`
    hold_delay_s="f8",  # from now until that ride starts
    hold_cost="f8",  # of that pickup and of the passenger's wait
)
NOT_COMPUTED = -1.0

# The decay per round of `recent_pickup_s` and `recent_pickup_m`.
PICKUP_STATISTICS_DECAY = 0.999


@cache_signature
@jit_entry_point
def compute_surplus_weights(
    state: MarginalValueState,
    now_s: float,
    orders: np.ndarray,
    order_indices: np.ndarray,
    pickup_m: np.ndarray,
    pickup_s: np.ndarray,
    driver_cells: np.ndarray,
    insertions: np.ndarray,
    weights: np.ndarray,
    alternatives_by_order: np.ndarray,
) -> None:
    """Fill in `weights` for each pair, and `alternatives_by_order` for each order that has a pair.

    The weights omit the cost of the passenger's wait, which the service terms subtract afterwards.
    """
    parameters = state.parameters[0]
    statistics = state.statistics[0]
    pair_count = len(order_indices)
    statistics.round_count += 1

    total_pickup_s = 0.0
    total_pickup_m = 0.0
    for pair_index in range(pair_count):
        total_pickup_s += pickup_s[pair_index]
        total_pickup_m += pickup_m[pair_index]
        # An unsigned index spares Numba's check for negative indices.
        alternatives = alternatives_by_order[np.uint64(order_indices[pair_index])]
        if alternatives.computed_in_round != statistics.round_count:
            alternatives.computed_in_round = statistics.round_count
            alternatives.min_delay_s = math.inf
            alternatives.runner_up_pair = NO_INDEX
            alternatives.hold_value = NOT_COMPUTED
            alternatives.hold_driver = NO_INDEX
        alternatives.min_delay_s = min(
            alternatives.min_delay_s, _get_delay_s(pickup_s, insertions, pair_index)
        )
    mean_pickup_s = total_pickup_s / pair_count
    mean_pickup_m = total_pickup_m / pair_count
    statistics.recent_pickup_s = PICKUP_STATISTICS_DECAY * statistics.recent_pickup_s + mean_pickup_s
    # The extra metre keeps this divisor positive.
    statistics.recent_pickup_m = PICKUP_STATISTICS_DECAY * statistics.recent_pickup_m + mean_pickup_m + 1

    value_scale = statistics.value_scale
    cost_per_m = parameters.cost_per_m
    extra_pickup_cost_per_s = parameters.extra_pickup_cost_per_s
    # Consecutive pairs with the same order and end cell share `end_value_cell` and `fixed_gain`.
    previous_order_index = NO_INDEX
    previous_end_cell = NO_INDEX
    end_value_cell = 0
    fixed_gain = 0.0
    for pair_index in range(pair_count):
        order_index = order_indices[pair_index]
        order = orders[np.uint64(order_index)]
        alternatives = alternatives_by_order[np.uint64(order_index)]
        start_s, end_s, end_cell = compute_busy_interval(now_s, order, pickup_s, insertions, pair_index)
        if order_index != previous_order_index or end_cell != previous_end_cell:
            previous_order_index = order_index
            previous_end_cell = end_cell
            end_value_cell = state.value_cell_by_cell[end_cell]
            fixed_gain = _compute_fixed_gain(state, order, end_cell)
        extra_delay_s = _get_delay_s(pickup_s, insertions, pair_index) - alternatives.min_delay_s
        gain = fixed_gain + value_scale * interpolate_base_value(state, end_s, end_value_cell)
        gain -= cost_per_m * pickup_m[pair_index]
        gain -= _compute_driver_value(state, now_s, start_s, driver_cells[pair_index])
        gain -= extra_pickup_cost_per_s * extra_delay_s
        # A pair without a gain is refused anyway, so the search for a hold can be skipped.
        if alternatives.hold_value < 0 and gain > 0:
            _find_best_hold(state, now_s, order, alternatives)
        completion_probability = compute_completion_probability(
            state.cancellation_curve, pickup_m[pair_index]
        )
        weights[pair_index] = gain * completion_probability - max(alternatives.hold_value, 0.0)


@jit_inline
def compute_busy_interval(
    now_s: float, order: Any, pickup_s: np.ndarray, insertions: np.ndarray, pair_index: int
) -> tuple[float, float, int]:
    """Return the start and end of the time for which a pair occupies its driver, and the cell at the end.

    With shared rides, this is the time that the order appends to the vehicle's schedule.
    """
    if len(insertions):
        insertion = insertions[pair_index]
        start_s = now_s + insertion.busy_s
        return start_s, start_s + insertion.added_s, insertion.end_cell
    return now_s, now_s + pickup_s[pair_index] + order.duration_s, order.dest_cell


@jit_inline
def _get_delay_s(pickup_s: np.ndarray, insertions: np.ndarray, pair_index: int) -> float:
    """Return a pair's pickup time, or with shared rides the delay that it adds for all passengers."""
    return insertions[pair_index].added_delay_s if len(insertions) else pickup_s[pair_index]


@jit_inline
def _compute_fixed_gain(state: MarginalValueState, order: Any, end_cell: int) -> float:
    """Return the part of a ride's gain that is independent of time: fare, bonus, and feature effect at `end_cell`."""
    bonus = state.service_bonus[order.origin_cell] + RELOCATION_BONUS_FACTOR * state.service_bonus[end_cell]
    feature_effect = get_value_cell(state, state.value_cell_by_cell[end_cell]).feature_effects[ASSIGNED]
    return order.fare + bonus + state.statistics[0].value_scale * feature_effect


@jit_inline
def _compute_driver_value(state: MarginalValueState, now_s: float, free_s: float, cell: int) -> float:
    """Return the value of a driver who is free in `cell` at `free_s`. For `now_s`, it is cached for the round."""
    if free_s > now_s:
        value = compute_marginal_value(state, free_s, state.value_cell_by_cell[cell], ASSIGNED)
        return value + RELOCATION_BONUS_FACTOR * state.service_bonus[cell]
    cached = state.free_driver_values[np.uint64(cell)]
    round_count = state.statistics[0].round_count
    if cached.computed_in_round != round_count:
        value = compute_marginal_value(state, now_s, state.value_cell_by_cell[cell], IDLE)
        cached.value = value + RELOCATION_BONUS_FACTOR * state.service_bonus[cell]
        cached.computed_in_round = round_count
    return cached.value


@jit_internal
def _find_best_hold(state: MarginalValueState, now_s: float, order: Any, alternatives: Any) -> None:
    """Set the `hold_*` fields of `alternatives` from the arriving driver with the highest expected gain."""
    parameters = state.parameters[0]
    statistics = state.statistics[0]
    origin = state.value_cell_by_cell[order.origin_cell]
    destination = state.value_cell_by_cell[order.dest_cell]
    fixed_gain = _compute_fixed_gain(state, order, order.dest_cell)
    alternatives.hold_value = 0.0
    for link in range(state.reachable_cells.starts[origin], state.reachable_cells.starts[origin + 1]):
        next_index = state.value_cells[state.reachable_cells.cells[link]].first_arriving_driver
        while next_index != NO_INDEX:
            arriving_index = next_index
            driver = state.arriving_drivers[arriving_index]
            next_index = driver.next_index
            pickup_m = math.sqrt((driver.x - order.x) ** 2 + (driver.y - order.y) ** 2)
            if driver.free_s <= now_s or pickup_m >= parameters.radius_m:
                continue
            pickup_s = pickup_m * statistics.recent_pickup_s / statistics.recent_pickup_m
            wait_until_match_s = driver.free_s - order.request_s
            delay_s = driver.free_s - now_s + pickup_s
            end_s = now_s + delay_s + order.duration_s
            cost = parameters.cost_per_m * pickup_m + parameters.wait_cost_per_s * (
                wait_until_match_s + pickup_s
            )
            gain = (
                fixed_gain + statistics.value_scale * interpolate_base_value(state, end_s, destination) - cost
            )
            gain -= compute_marginal_value(state, driver.free_s, driver.value_cell, ARRIVING)
            gain -= RELOCATION_BONUS_FACTOR * state.service_bonus[driver.cell]
            if gain > alternatives.hold_value:
                probability = _compute_survival_probability(
                    parameters, now_s - order.request_s, wait_until_match_s
                )
                probability *= parameters.hold_discount
                probability *= compute_completion_probability(state.cancellation_curve, pickup_m)
                if gain * probability > alternatives.hold_value:
                    alternatives.hold_value = gain * probability
                    alternatives.hold_driver = arriving_index
                    alternatives.hold_probability = probability
                    alternatives.hold_delay_s = delay_s
                    alternatives.hold_cost = cost


@jit_inline
def _compute_survival_probability(parameters: Any, waited_s: float, required_wait_s: float) -> float:
    """Return the probability that a passenger who has waited for `waited_s` waits for `required_wait_s` in total."""
    if parameters.timeout_s >= 0:
        return 1.0 if required_wait_s <= parameters.timeout_s else 0.0
    # A random timeout has the Rayleigh survival function exp(-pi / 4 * (t / mean)^2).
    return math.exp(math.pi / 4 * (waited_s**2 - required_wait_s**2) / parameters.mean_timeout_s**2)
