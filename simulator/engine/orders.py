"""The life cycle of an order: it is quoted, waits, is offered to drivers, and is served, cancelled or expires."""

import math
from typing import Any

from numba.extending import register_jitable

from hexcommon.jit.decorators import jit_inline
from simulator import cancellation
from simulator.engine.activities import OrderStatus
from simulator.engine.coverage_grid import update_coverage
from simulator.engine.drivers import assign_ride, enqueue_next_event, release_driver
from simulator.engine.event_queue import ROUND_TOLERANCE
from simulator.engine.pooling.movement import assign_shared_ride
from simulator.engine.spatial_hash import put_item, remove_item
from simulator.engine.state import SimulationState, VehicleSchedules
from simulator.random_streams import StreamId, derive_key, draw_uniform

_PRICE_STREAM = int(StreamId.PRICE)


@jit_inline
def publish_order(state: SimulationState, order_index: int) -> None:
    """Write a new order to `state.requests`. If prices are set, quote its fare, which the passenger may reject."""
    order = state.orders[order_index]
    attributes = state.order_attributes[order_index]
    request = state.requests[order_index]
    request.request_s = attributes.request_s
    request.fare = attributes.fare
    request.duration_s = order.duration_s
    request.x = order.origin.x
    request.y = order.origin.y
    request.origin_cell = order.origin.cell
    request.dest_cell = order.dest.cell
    request.origin_lat = attributes.origin_lat
    request.origin_lng = attributes.origin_lng
    request.dest_lat = attributes.dest_lat
    request.dest_lng = attributes.dest_lng
    if len(state.cell_multipliers) == 0:
        return

    multiplier = state.cell_multipliers[order.origin.cell]
    state.quoted_multipliers[order_index] = multiplier
    request.fare *= multiplier
    if order.status == OrderStatus.WAITING:
        acceptance_probability = max(multiplier, 1.0) ** -state.parameters[0].elasticity
        if draw_price_threshold(order.key) > acceptance_probability:
            order.status = OrderStatus.PRICED_OUT


@register_jitable
def draw_price_threshold(key: Any) -> Any:
    """Return a uniform draw u in (0, 1] for the order with `key`, which pays up to fare * u^(-1 / elasticity)."""
    return 1 - draw_uniform(derive_key(key, _PRICE_STREAM), 0)


@jit_inline
def make_offer(state: SimulationState, pair_index: int) -> None:
    """Offer the matched pair `pair_index` to its driver and its passenger, and apply and log their answer."""
    counters = state.counters[0]
    parameters = state.parameters[0]
    now_s = state.now_s[0]
    order_index = state.pair_order[pair_index]
    driver_index = state.pair_driver[pair_index]
    order = state.orders[order_index]

    offer = state.offers[counters.offer_count]
    offer.order = order_index
    offer.driver = driver_index
    offer.time_s = now_s
    offer.pickup_m = state.pair_pickup_m[pair_index]
    offer.pickup_s = state.pair_pickup_s[pair_index]
    offer.previous_offer = order.last_offer
    order.last_offer = counters.offer_count
    counters.offer_count += 1
    remove_waiting_order(state, order_index)

    curve_row = order_index % len(state.cancel_curves)  # A single row applies to every order.
    if _is_offer_declined(state, order, state.drivers[driver_index], offer.pickup_s):
        retry_s = now_s + parameters.decline_s
        retry_round = math.ceil(retry_s / parameters.round_s - ROUND_TOLERANCE)
        order.first_round = max(retry_round, counters.round_index + 1)
        release_driver(state, driver_index, now_s, retry_s)
    elif order.cancel_draw < cancellation.compute_cancel_probability(
        state.cancel_curves, curve_row, offer.pickup_m
    ):
        order.status = OrderStatus.CANCELLED
        release_driver(state, driver_index, now_s, now_s)
    else:
        order.status = OrderStatus.COMPLETED
        _accept_offer(state.schedules, state, order_index, driver_index, pair_index)
    offer.status = order.status
    enqueue_next_event(state, driver_index)


@jit_inline
def _accept_offer(
    schedules: VehicleSchedules | None,
    state: SimulationState,
    order_index: int,
    driver_index: int,
    pair_index: int,
) -> None:
    """Assign the order to the driver. `schedules` is an argument so that Numba prunes the unused branch."""
    if schedules is None:
        now_s = state.now_s[0]
        pickup_s = now_s + state.pair_pickup_s[pair_index]
        dropoff_s = pickup_s + state.orders[order_index].duration_s
        assign_ride(state, driver_index, order_index, now_s, pickup_s, dropoff_s)
    else:
        assign_shared_ride(schedules, state, order_index, driver_index, pair_index)


@jit_inline
def _is_offer_declined(state: SimulationState, order: Any, driver: Any, pickup_s: float) -> bool:
    """Draw whether `driver` declines `order`. The log odds are linear in `pickup_s` less the boarding time."""
    parameters = state.parameters[0]
    if parameters.decline_odds == 0:
        return False
    approach_s = pickup_s - parameters.boarding_s
    acceptance_odds = math.exp(-parameters.decline_log_odds_per_s * approach_s) / parameters.decline_odds
    return draw_uniform(order.key, driver.key) * (1 + acceptance_odds) < 1


@jit_inline
def was_declined(state: SimulationState, order_index: int, driver_index: int) -> bool:
    """Return whether the driver has already declined the order. Such a pair is never offered again."""
    offer_index = state.orders[order_index].last_offer
    while offer_index >= 0 and state.offers[offer_index].driver != driver_index:
        offer_index = state.offers[offer_index].previous_offer
    return offer_index >= 0


@jit_inline
def is_active(state: SimulationState, order_index: int) -> bool:
    """Return whether the order can be matched in this round: it is not settled, expired or delayed by a decline."""
    order = state.orders[order_index]
    round_index = state.counters[0].round_index
    return order.status == OrderStatus.WAITING and order.first_round <= round_index <= order.last_round


@jit_inline
def is_still_waiting(state: SimulationState, order_index: int) -> bool:
    """Return whether the order is unsettled, and does not expire with this round."""
    order = state.orders[order_index]
    return order.status == OrderStatus.WAITING and order.last_round > state.counters[0].round_index


@jit_inline
def add_waiting_order(state: SimulationState, order_index: int) -> None:
    """Index the order if it is still waiting after its first round, or its first round since a decline."""
    if is_active(state, order_index) and is_still_waiting(state, order_index):
        put_item(state.waiting_orders, order_index, state.orders[order_index].origin)
        update_coverage(state, state.orders[order_index].origin, 1)


@jit_inline
def remove_waiting_order(state: SimulationState, order_index: int) -> None:
    """Remove the order from the index of waiting orders, if it is there."""
    if state.waiting_orders.entry_by_item[order_index] >= 0:
        remove_item(state.waiting_orders, order_index)
        update_coverage(state, state.orders[order_index].origin, -1)
