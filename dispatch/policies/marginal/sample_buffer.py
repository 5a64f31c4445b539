"""Recording of a day's training samples: each match with its alternatives, and a sample of the drivers' states."""

from dataclasses import replace
from typing import Any

import numpy as np

from dispatch.policies.marginal.value_state import NO_INDEX, MarginalValueState, get_value_cell
from dispatch.policies.marginal.weights import compute_busy_interval
from hexcommon.arrays import resize_array
from hexcommon.jit.array_struct import ArrayStruct
from hexcommon.jit.decorators import cache_signature, jit_entry_point, jit_inline, make_record_dtype
from learning.marginal.samples import ARRIVING, ASSIGNED, FEATURE_COUNT, IDLE, MATCH, NODE, TrainingSamples
from simulator.cancellation import compute_completion_probability

# The time between two samples of a free driver.
SAMPLE_INTERVAL_S = 240.0
# A driver on a ride is sampled once, within this time of the drop-off.
ARRIVAL_SAMPLE_HORIZON_S = 60.0
# Fares are capped at this many mean fares, so that one outlier cannot determine the values of its district.
MAX_RELATIVE_FARE = 10.0
# A round adds at most this many nodes per driver: one each for the start and the end of a ride.
MAX_NODES_PER_DRIVER = 2
# A node may precede its driver's previous node by this much and still be linked to it.
LINK_TOLERANCE_S = 1

NEVER_MATCHED = -1.0
ON_RIDE = -1.0

SAMPLE_COUNTS = make_record_dtype(node_count="i8", match_count="i8")
DRIVER_SAMPLING_STATE = make_record_dtype(
    last_match_s="f8",  # or NEVER_MATCHED
    next_sample_s="f8",  # or ON_RIDE
    last_on_duty_s="f8",
    last_node="i8",  # or NO_INDEX
)


class TrainingSampleBuffer(ArrayStruct):
    """Growable arrays of one day's samples. A node is one sampled state of a driver, linked to the driver's next."""

    counts: np.ndarray  # one SAMPLE_COUNTS record, with the used lengths of `nodes` and `matches`
    nodes: np.ndarray
    matches: np.ndarray
    drivers: np.ndarray  # one DRIVER_SAMPLING_STATE record per driver

    @classmethod
    def from_driver_count(cls, driver_count: int) -> TrainingSampleBuffer:
        """Return an empty buffer for a day with `driver_count` drivers."""
        drivers = np.zeros(driver_count, DRIVER_SAMPLING_STATE)
        drivers["last_match_s"] = NEVER_MATCHED
        drivers["last_node"] = NO_INDEX
        return cls(np.zeros(1, SAMPLE_COUNTS), np.empty(0, NODE), np.empty(0, MATCH), drivers)

    def ensure_capacity(self) -> TrainingSampleBuffer:
        """Return this buffer if it has the capacity for one more round, and otherwise a larger one."""
        node_count, match_count = self.counts.item()
        required_nodes = node_count + MAX_NODES_PER_DRIVER * len(self.drivers)
        required_matches = match_count + len(self.drivers)
        if required_nodes <= len(self.nodes) and required_matches <= len(self.matches):
            return self
        return replace(
            self,
            nodes=resize_array(self.nodes[:node_count], 2 * required_nodes),
            matches=resize_array(self.matches[:match_count], 2 * required_matches),
        )

    def to_samples(self, state: MarginalValueState) -> TrainingSamples:
        """Return the day's samples. They are copied, so that the buffer's spare capacity can be freed."""
        node_count, match_count = self.counts.item()
        return TrainingSamples(
            self.nodes[:node_count].copy(), self.matches[:match_count].copy(), state.free_driver_totals
        )


@cache_signature
@jit_entry_point
def record_matches(
    state: MarginalValueState,
    buffer: TrainingSampleBuffer,
    now_s: float,
    orders: np.ndarray,
    order_indices: np.ndarray,
    driver_indices: np.ndarray,
    pickup_m: np.ndarray,
    pickup_s: np.ndarray,
    driver_cells: np.ndarray,
    insertions: np.ndarray,
    weights: np.ndarray,
    alternatives_by_order: np.ndarray,
    matched_pairs: np.ndarray,
) -> None:
    """Record each of `matched_pairs`, with its order's runner-up and hold options, and its driver's two nodes."""
    parameters = state.parameters[0]
    counts = buffer.counts[0]
    for pair_index in matched_pairs:
        driver = buffer.drivers[driver_indices[pair_index]]
        driver.last_match_s = now_s
        driver.next_sample_s = ON_RIDE

    for pair_index in range(len(order_indices)):
        alternatives = alternatives_by_order[order_indices[pair_index]]
        runner_up = alternatives.runner_up_pair
        is_driver_unmatched = buffer.drivers[driver_indices[pair_index]].last_match_s != now_s
        if is_driver_unmatched and (runner_up == NO_INDEX or weights[pair_index] > weights[runner_up]):
            alternatives.runner_up_pair = pair_index

    for pair_index in matched_pairs:
        order = orders[order_indices[pair_index]]
        alternatives = alternatives_by_order[order_indices[pair_index]]
        start_s, end_s, end_cell = compute_busy_interval(now_s, order, pickup_s, insertions, pair_index)
        end_value_cell = state.value_cell_by_cell[end_cell]
        undelayed_end_s = now_s + order.duration_s
        match = buffer.matches[counts.match_count]
        match.fare = min(order.fare / parameters.mean_fare, MAX_RELATIVE_FARE)
        _write_state(state, match.dest, undelayed_end_s, end_value_cell)

        # Numba can iterate over a tuple only if its elements have one type, hence the cast.
        runner_up_pair = np.intp(alternatives.runner_up_pair)
        for option_pair, option in ((pair_index, match.chosen), (runner_up_pair, match.runner_up)):
            if option_pair == NO_INDEX:
                continue
            option_start_s, option_end_s, _ = compute_busy_interval(
                now_s, order, pickup_s, insertions, option_pair
            )
            _write_state(
                state, option.driver, option_start_s, state.value_cell_by_cell[driver_cells[option_pair]]
            )
            wait_s = now_s + pickup_s[option_pair] - order.request_s
            cost = parameters.cost_per_m * pickup_m[option_pair] + parameters.wait_cost_per_s * wait_s
            option.end_s = option_end_s
            option.probability = compute_completion_probability(
                state.cancellation_curve, pickup_m[option_pair]
            )
            option.cost = cost / parameters.mean_fare

        if alternatives.hold_driver != NO_INDEX:
            arriving = state.arriving_drivers[alternatives.hold_driver]
            _write_state(state, match.deferred.driver, arriving.free_s, arriving.value_cell)
            match.deferred.end_s = undelayed_end_s + alternatives.hold_delay_s
            match.deferred.probability = alternatives.hold_probability
            match.deferred.cost = alternatives.hold_cost / parameters.mean_fare

        driver_index = driver_indices[pair_index]
        start_value_cell = state.value_cell_by_cell[driver_cells[pair_index]]
        start_node = _append_node(state, buffer, driver_index, start_s, start_value_cell, IDLE)
        start_node.match = counts.match_count
        _append_node(state, buffer, driver_index, end_s, end_value_cell, ASSIGNED)
        counts.match_count += 1


@cache_signature
@jit_entry_point
def record_drivers(
    state: MarginalValueState, buffer: TrainingSampleBuffer, now_s: float, supply: np.ndarray
) -> None:
    """Sample the drivers in `supply` who are due. Call it after `record_matches`, in a round with a supply update."""
    for supply_row in supply:
        driver = buffer.drivers[supply_row.driver]
        driver.last_on_duty_s = now_s
        if driver.last_match_s == now_s:
            continue
        value_cell_index = state.value_cell_by_cell[supply_row.cell]
        is_on_ride = driver.next_sample_s < 0
        # A free driver's `free_s` is `now_s`.
        if driver.next_sample_s <= supply_row.free_s <= now_s:
            _append_node(state, buffer, supply_row.driver, now_s, value_cell_index, IDLE)
            driver.next_sample_s = now_s + SAMPLE_INTERVAL_S
        elif is_on_ride and supply_row.free_s < now_s + ARRIVAL_SAMPLE_HORIZON_S:
            _append_node(state, buffer, supply_row.driver, supply_row.free_s, value_cell_index, ARRIVING)
            driver.next_sample_s = 0.0
    # A driver's chain of nodes ends when the driver goes off duty.
    for driver in buffer.drivers:
        if driver.last_on_duty_s != now_s:
            driver.last_node = NO_INDEX


@jit_inline
def _append_node(
    state: MarginalValueState,
    buffer: TrainingSampleBuffer,
    driver_index: int,
    time_s: float,
    value_cell_index: int,
    driver_status: int,
) -> Any:
    """Append a node to `buffer`, link the driver's previous node to it, and return it."""
    counts = buffer.counts[0]
    driver = buffer.drivers[driver_index]
    node = buffer.nodes[counts.node_count]
    _write_state(state, node.state, time_s, value_cell_index)
    node.status = driver_status
    node.next = NO_INDEX
    node.match = NO_INDEX
    # A previous node in the future is the end of a ride that was cancelled, so it is not linked.
    if (
        driver.last_node != NO_INDEX
        and buffer.nodes[driver.last_node].state.time_s <= time_s + LINK_TOLERANCE_S
    ):
        buffer.nodes[driver.last_node].next = counts.node_count
    driver.last_node = counts.node_count
    counts.node_count += 1
    return node


@jit_inline
def _write_state(state: MarginalValueState, sampled_state: Any, time_s: float, value_cell_index: int) -> None:
    """Set the record `sampled_state` to `time_s`, `value_cell_index`, and the current features of that cell."""
    sampled_state.time_s = time_s
    sampled_state.cell = value_cell_index
    features = get_value_cell(state, value_cell_index).features
    for feature in range(FEATURE_COUNT):
        sampled_state.features[feature] = features[feature]
