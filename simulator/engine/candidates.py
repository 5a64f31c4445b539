"""The search for a round's candidate pairs.

After a round is matched, few waiting orders have a matchable driver within the pickup radius. The next round's
candidates are therefore found from what changed: the newly active orders, and the dirty drivers. A driver is
dirty after moving, after becoming free, or when a pair that the policy rejected is due to be listed again.

For a planner that can bound the weight of distant pairs, each candidate list is truncated at a small radius, and
is expanded on request. Hot loops index with `np.uint64`, because Numba tests every signed index for a negative
value.
"""

import math
from typing import Any

import numpy as np

from hexcommon.jit.decorators import jit_inline, jit_internal, jit_merged
from simulator.engine.activities import Activity, OrderStatus, Side
from simulator.engine.coverage_grid import is_covered
from simulator.engine.orders import is_active, remove_waiting_order, was_declined
from simulator.engine.pooling.insertion import find_best_insertion
from simulator.engine.spatial_hash import find_neighbours
from simulator.engine.state import SimulationState, VehicleSchedules
from simulator.engine.travel_time import (
    compute_equivalent_distance_m,
    compute_travel_s,
    get_hour_of_day,
    get_speed_factor,
)
from simulator.observation.buffer import NO_INDEX

# These constants affect only the running time, and which of two equally good pairs is listed first.
RADIUS_GROWTH_FACTOR = 2.0
MIN_SEARCH_RADIUS_M = 10.0
# A cell's initial radius shrinks by this factor after a search that exceeds the minimum by over MAX_SURPLUS_PAIRS.
RADIUS_SHRINK_FACTOR = 0.9
MAX_SURPLUS_PAIRS = 2
# A search beyond this fraction of the pickup radius covers the whole radius instead.
FULL_SEARCH_FRACTION = 0.7
# A search that finds over MAX_OVERSHOOT_FACTOR times its target keeps only the nearest neighbours. The target is
# at least TARGET_PAIRS_FACTOR times the planner's minimum.
TARGET_PAIRS_FACTOR = 5
MAX_OVERSHOOT_FACTOR = 6

# The inner radius of a first search. It is negative so that a neighbour at distance 0 is included.
_NO_INNER_RADIUS_M = -1.0


@jit_merged
def find_round_candidates(state: SimulationState) -> None:
    """List the candidate pairs of the current round, and record which lists are truncated."""
    counters = state.counters[0]
    counters.pair_count = 0
    counters.truncation_count = 0

    for order_index in range(counters.first_new_order, counters.order_count):
        if state.orders[order_index].status == OrderStatus.WAITING:
            find_candidates(state, Side.ORDER, order_index)

    # Every decline causes the same delay, so declined orders become active again in the order of their offers.
    while counters.retry_end < counters.offer_count:
        if state.orders[state.offers[counters.retry_end].order].first_round > counters.round_index:
            break
        counters.retry_end += 1
    for offer_index in range(counters.retry_start, counters.retry_end):
        if is_active(state, state.offers[offer_index].order):
            find_candidates(state, Side.ORDER, state.offers[offer_index].order)

    for dirty_index in range(counters.dirty_count):
        driver_index = state.dirty_drivers[dirty_index]
        driver = state.drivers[np.uint64(driver_index)]
        if driver.is_matchable and is_covered(state, driver.location):
            find_candidates(state, Side.DRIVER, driver_index)


@jit_internal
def find_candidates(state: SimulationState, side: Side, owner_index: int) -> None:
    """List the pairs of the order or driver `owner_index`: all of them, or the nearest and a truncation record."""
    counters = state.counters[0]
    parameters = state.parameters[0]
    cell = _get_location(state, side, owner_index).cell
    min_pairs = parameters.min_pairs_per_order if side == Side.ORDER else parameters.min_pairs_per_driver
    first_pair = counters.pair_count

    radius_m = state.initial_radius_m[side.value, cell] if min_pairs else math.inf
    listed_radius_m = _append_pairs(state, side, owner_index, _NO_INNER_RADIUS_M, radius_m)
    while listed_radius_m < math.inf and counters.pair_count - first_pair < min_pairs:
        radius_m = RADIUS_GROWTH_FACTOR * listed_radius_m + MIN_SEARCH_RADIUS_M
        listed_radius_m = _append_pairs(state, side, owner_index, listed_radius_m, radius_m)

    if min_pairs:
        next_radius_m = min(radius_m, listed_radius_m, parameters.radius_m)
        if counters.pair_count - first_pair > min_pairs + MAX_SURPLUS_PAIRS:
            next_radius_m *= RADIUS_SHRINK_FACTOR
        state.initial_radius_m[side.value, cell] = max(next_radius_m, MIN_SEARCH_RADIUS_M)

    # A truncated list has at least one pair, so the records fit whenever the pairs do.
    if listed_radius_m < math.inf and counters.pair_count <= len(state.truncations):
        truncation = state.truncations[counters.truncation_count]
        counters.truncation_count += 1
        truncation.order = owner_index if side == Side.ORDER else NO_INDEX
        truncation.driver = owner_index if side == Side.DRIVER else NO_INDEX
        _set_truncation_radius(state, truncation, listed_radius_m)


@jit_internal
def expand_candidates(state: SimulationState, truncation_indices: np.ndarray) -> bool:
    """Append more distant pairs to the truncated lists `truncation_indices`.

    Return False if the pair buffers overflow. The round is then no longer open, and is listed again from the start.
    """
    counters = state.counters[0]
    for truncation_index in truncation_indices:
        truncation = state.truncations[truncation_index]
        side = Side.DRIVER if truncation.order < 0 else Side.ORDER
        owner_index = truncation.order if side == Side.ORDER else truncation.driver
        radius_m = RADIUS_GROWTH_FACTOR * truncation.radius_m + MIN_SEARCH_RADIUS_M
        listed_radius_m = _append_pairs(state, side, owner_index, truncation.radius_m, radius_m)
        cell = _get_location(state, side, owner_index).cell
        state.initial_radius_m[side.value, cell] = min(listed_radius_m, state.parameters[0].radius_m)
        _set_truncation_radius(state, truncation, listed_radius_m)
    counters.is_open = counters.pair_count <= len(state.pair_order)
    return counters.is_open


@jit_inline
def compute_min_pickup_s(state: SimulationState, order_index: int, pickup_m: float) -> float:
    """Return a lower bound on the pickup time of `order_index` by any driver at `pickup_m` or beyond.

    If `order_index` is NO_INDEX, the bound holds for every order.
    """
    boarding_s = state.parameters[0].boarding_s
    hour = get_hour_of_day(state.now_s[0])
    # The distance gives no bound on a road network, or for an unknown order if speeds differ by cell.
    if len(state.route_s) or (order_index < 0 and state.speed_factor.shape[1] > 1):
        return boarding_s
    if order_index < 0:
        speed_factor = state.speed_factor[hour, 0]
    else:
        speed_factor = get_speed_factor(state, state.orders[order_index].origin, hour)
    approach_s = compute_equivalent_distance_m(state, pickup_m) / (state.speed_mps[hour] * speed_factor)
    return approach_s + boarding_s


@jit_inline
def _set_truncation_radius(state: SimulationState, truncation: Any, radius_m: float) -> None:
    """Record that the list of `truncation` is complete up to `radius_m`."""
    truncation.radius_m = radius_m
    pickup_m = min(radius_m, state.parameters[0].radius_m)
    truncation.min_pickup_s = compute_min_pickup_s(state, truncation.order, pickup_m)


@jit_inline
def _get_location(state: SimulationState, side: Side, owner_index: int) -> Any:
    """Return the origin of the order `owner_index`, or the location of the driver `owner_index`."""
    return state.orders[owner_index].origin if side == Side.ORDER else state.drivers[owner_index].location


@jit_internal
def _append_pairs(
    state: SimulationState, side: Side, owner_index: int, inner_radius_m: float, outer_radius_m: float
) -> float:
    """Append the pairs of `owner_index` beyond `inner_radius_m`, up to about `outer_radius_m`.

    Return the radius up to which the list is now complete, or infinity if it omits no pair.
    """
    parameters = state.parameters[0]
    neighbours = state.neighbour_indices
    distances_m = state.neighbour_distances_m
    hour = get_hour_of_day(state.now_s[0])
    is_full_search = outer_radius_m > FULL_SEARCH_FRACTION * parameters.radius_m
    search_radius_m = parameters.radius_m if is_full_search else outer_radius_m
    listed_radius_m = math.inf if is_full_search else outer_radius_m
    opposite_side = state.matchable_drivers if side == Side.ORDER else state.waiting_orders
    location = _get_location(state, side, owner_index)
    neighbour_count = find_neighbours(opposite_side, location, search_radius_m, neighbours, distances_m)

    min_pairs = parameters.min_pairs_per_order if side == Side.ORDER else parameters.min_pairs_per_driver
    if min_pairs:
        unfiltered_count = neighbour_count
        neighbour_count = _filter_by_distance(state, neighbour_count, inner_radius_m, listed_radius_m)
        # The target is at least the number already listed, so that each expansion doubles the list.
        target_count = max(TARGET_PAIRS_FACTOR * min_pairs, unfiltered_count - neighbour_count)
        if neighbour_count > MAX_OVERSHOOT_FACTOR * target_count:
            listed_radius_m = _estimate_enclosing_radius_m(distances_m, neighbour_count, target_count)
            neighbour_count = _filter_by_distance(state, neighbour_count, inner_radius_m, listed_radius_m)

    if side == Side.ORDER and _can_append_in_bulk(state, owner_index, neighbour_count):
        _append_in_bulk(state, owner_index, neighbour_count, hour)
        return listed_radius_m
    for neighbour in range(neighbour_count):
        order_index = owner_index if side == Side.ORDER else np.intp(neighbours[neighbour])
        driver_index = np.intp(neighbours[neighbour]) if side == Side.ORDER else owner_index
        if state.orders[order_index].last_round >= state.counters[0].round_index:
            _append_pair(state.schedules, state, order_index, driver_index, distances_m[neighbour], hour)
        else:  # An expired order may stay in the index until a search finds it.
            remove_waiting_order(state, order_index)
    return listed_radius_m


@jit_inline
def _filter_by_distance(
    state: SimulationState, neighbour_count: int, inner_radius_m: float, outer_radius_m: float
) -> int:
    """Keep the search results in (`inner_radius_m`, `outer_radius_m`], in their order, and return their number."""
    neighbours = state.neighbour_indices
    distances_m = state.neighbour_distances_m
    retained_count = 0
    for neighbour in range(neighbour_count):
        # Every result is copied, and counted only if it is retained, to avoid an unpredictable branch.
        distance_m = distances_m[neighbour]
        neighbours[np.uint64(retained_count)] = neighbours[neighbour]
        distances_m[np.uint64(retained_count)] = distance_m
        retained_count += (distance_m > inner_radius_m) & (distance_m <= outer_radius_m)
    return retained_count


@jit_inline
def _estimate_enclosing_radius_m(distances_m: np.ndarray, neighbour_count: int, target_count: int) -> float:
    """Return a radius that encloses at least `target_count` neighbours, without sorting `distances_m`.

    The neighbours are split into `target_count` interleaved groups, and the radius is the largest group minimum.
    """
    radius_m = 0.0
    for group in range(target_count):
        group_min_m = math.inf
        for neighbour in range(group, neighbour_count, target_count):
            group_min_m = min(group_min_m, distances_m[np.uint64(neighbour)])
        radius_m = max(radius_m, group_min_m)
    return radius_m


@jit_inline
def _can_append_in_bulk(state: SimulationState, order_index: int, neighbour_count: int) -> bool:
    """Return whether the order's pairs fit in the buffers and involve no road, decline, queued ride or pooling."""
    parameters = state.parameters[0]
    order = state.orders[order_index]
    if order.origin.access_node >= 0 or order.last_offer >= 0:
        return False
    if parameters.queue_s > 0 or parameters.seat_count > 0:
        return False
    return state.counters[0].pair_count + neighbour_count <= len(state.pair_order)


@jit_inline
def _append_in_bulk(state: SimulationState, order_index: int, neighbour_count: int, hour: int) -> None:
    """Pair the order with every search result. This fast path serves most scenarios, and tests no single pair."""
    counters = state.counters[0]
    first_pair = counters.pair_count
    counters.pair_count = first_pair + neighbour_count
    speed_mps = state.speed_mps[hour] * get_speed_factor(state, state.orders[order_index].origin, hour)
    boarding_s = state.parameters[0].boarding_s
    for neighbour in range(neighbour_count):
        pair_index = np.uint64(first_pair + neighbour)
        state.pair_order[pair_index] = order_index
        state.pair_driver[pair_index] = state.neighbour_indices[neighbour]
    for neighbour in range(neighbour_count):
        pair_index = np.uint64(first_pair + neighbour)
        pickup_m = state.neighbour_distances_m[neighbour]
        approach_s = compute_equivalent_distance_m(state, pickup_m) / speed_mps
        state.pair_pickup_m[pair_index] = pickup_m
        state.pair_pickup_s[pair_index] = approach_s + boarding_s


@jit_inline
def _append_pair(
    schedules: VehicleSchedules | None,
    state: SimulationState,
    order_index: int,
    driver_index: int,
    pickup_m: float,
    hour: int,
) -> None:
    """Append one pair, unless it was declined or is infeasible. If the buffers are full, only count it.

    `schedules` is an argument so that Numba prunes the unused branch.
    """
    counters = state.counters[0]
    if was_declined(state, order_index, driver_index):
        return
    if schedules is None:
        driver = state.drivers[driver_index]
        origin = state.orders[order_index].origin
        approach_s = compute_travel_s(state, driver.location, origin, pickup_m, hour)
        pickup_s = approach_s + state.parameters[0].boarding_s
        if driver.activity == Activity.SERVE:
            pickup_s += driver.activity_end_s - state.now_s[0]
    else:
        # Once the buffers are full, the spare last element receives the insertions.
        insertion = state.insertions[min(counters.pair_count, len(state.insertions) - 1)]
        ride_start_s = find_best_insertion(schedules, state, order_index, driver_index, hour, insertion)
        pickup_s = ride_start_s - state.now_s[0]
    if counters.pair_count < len(state.pair_order):
        pair_index = np.uint64(counters.pair_count)
        state.pair_order[pair_index] = order_index
        state.pair_driver[pair_index] = driver_index
        state.pair_pickup_m[pair_index] = pickup_m
        state.pair_pickup_s[pair_index] = pickup_s
    if pickup_s < math.inf:
        counters.pair_count += 1
