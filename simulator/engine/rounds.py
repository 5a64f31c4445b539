"""One step of the round loop: apply the matches of the open round, and open the next round."""

import numpy as np

from hexcommon.jit.decorators import jit_inline, jit_merged
from simulator.engine.activities import OrderStatus, RoundStatus
from simulator.engine.candidates import find_round_candidates
from simulator.engine.drivers import mark_dirty
from simulator.engine.events import process_events
from simulator.engine.orders import (
    add_waiting_order,
    is_still_waiting,
    make_offer,
    publish_order,
    remove_waiting_order,
)
from simulator.engine.state import SimulationState
from simulator.engine.travel_time import get_hour_of_day


@jit_merged
def advance_round(state: SimulationState, matched_pairs: np.ndarray, pause_round: int) -> RoundStatus:
    """Apply the pair indices `matched_pairs` to the open round, if there is one, and open the next round.

    Return CONTINUE if a round is now open, FINISHED if every order is settled, and PAUSED if the round that was
    closed is `pause_round` or later. After BUFFER_FULL, the next call resumes the opening of the same round.
    """
    counters = state.counters[0]
    parameters = state.parameters[0]
    if counters.is_open:
        # A round without pairs is not matched, so `matched_pairs` may remain from an earlier round.
        _close_round(state, matched_pairs if counters.pair_count else matched_pairs[:0])
        if counters.first_unsettled_order == len(state.orders):
            return RoundStatus.FINISHED
        if counters.round_index >= pause_round:
            return RoundStatus.PAUSED

    if counters.is_closed:
        counters.is_closed = False
        counters.round_index += 1
        previous_s = state.now_s[0]
        state.now_s[0] = counters.round_index * parameters.round_s
        if parameters.seat_count and get_hour_of_day(previous_s) != get_hour_of_day(state.now_s[0]):
            # The speeds of the new hour may make new insertions feasible.
            for driver_index in range(len(state.drivers)):
                mark_dirty(state, driver_index)

    if not process_events(state) or not _publish_new_orders(state):
        return RoundStatus.BUFFER_FULL
    find_round_candidates(state)
    has_pair_capacity = counters.pair_count <= len(state.pair_order)
    has_offer_capacity = counters.offer_count + len(state.drivers) <= len(state.offers)
    counters.is_open = has_pair_capacity and has_offer_capacity
    return RoundStatus.CONTINUE if counters.is_open else RoundStatus.BUFFER_FULL


@jit_inline
def _publish_new_orders(state: SimulationState) -> bool:
    """Publish this round's new orders. Return False if `state.requests` fills first; the next call resumes."""
    counters = state.counters[0]
    while (
        counters.order_count < len(state.orders)
        and state.orders[counters.order_count].first_round <= counters.round_index
    ):
        if counters.order_count == len(state.requests):
            return False
        publish_order(state, counters.order_count)
        counters.order_count += 1
    return True


@jit_merged
def _close_round(state: SimulationState, matched_pairs: np.ndarray) -> None:
    """Make an offer for each of `matched_pairs`, and update the indexes for the next round."""
    counters = state.counters[0]
    for dirty_index in range(counters.dirty_count):
        state.drivers[state.dirty_drivers[dirty_index]].is_dirty = False
    counters.dirty_count = 0

    for match_index in range(len(matched_pairs)):
        make_offer(state, matched_pairs[match_index])
    if state.parameters[0].revisit_rounds:
        _track_rejected_drivers(state)

    for order_index in range(counters.first_new_order, counters.order_count):
        add_waiting_order(state, order_index)
    for offer_index in range(counters.retry_start, counters.retry_end):
        add_waiting_order(state, state.offers[offer_index].order)
    while counters.first_unsettled_order < counters.order_count:
        if is_still_waiting(state, counters.first_unsettled_order):
            break
        remove_waiting_order(state, counters.first_unsettled_order)
        counters.first_unsettled_order += 1

    counters.first_new_order = counters.order_count
    counters.retry_start = counters.retry_end
    counters.pair_count = 0
    counters.is_open = False
    counters.is_closed = True


@jit_inline
def _track_rejected_drivers(state: SimulationState) -> None:
    """Record the drivers of the pairs that the policy rejected, and mark them dirty every `revisit_rounds`."""
    counters = state.counters[0]
    for pair_index in range(counters.pair_count):
        if state.orders[state.pair_order[pair_index]].status == OrderStatus.WAITING:
            driver = state.drivers[state.pair_driver[pair_index]]
            if driver.is_matchable and not driver.is_rejected:
                driver.is_rejected = True
                state.rejected_drivers[counters.rejected_count] = state.pair_driver[pair_index]
                counters.rejected_count += 1
    if counters.rejected_count and (counters.round_index + 1) % state.parameters[0].revisit_rounds == 0:
        for rejected_index in range(counters.rejected_count):
            driver_index = state.rejected_drivers[rejected_index]
            state.drivers[driver_index].is_rejected = False
            mark_dirty(state, driver_index)
        counters.rejected_count = 0
