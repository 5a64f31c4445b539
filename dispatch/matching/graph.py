"""The conversion of a round's pairs into the graph, and the choice of each edge's owner.

Any choice of owners gives the same optimum, but fewer owners give fewer conflicts. The engine lists pairs in
runs, one for each new order and one for each driver who became available, so the runs are the default owners.
"""

import math
from enum import IntEnum
from typing import Any

import numpy as np

from dispatch.matching.edge_heap import merge_heaps
from dispatch.matching.shortlists import enqueue_owner
from dispatch.matching.workspace import NO_INDEX, MatchStatus, MatchWorkspace, find_node, get_or_add_node
from hexcommon.jit.decorators import jit_inline, jit_internal

INITIAL_LIST_LIMIT = 6
# Relative to the largest weight. A policy may compute a weight and its bound with different rounding.
BOUND_TOLERANCE = 1e-6


class Ownership(IntEnum):
    """The rule that gives each pair its owner. A truncated node on the other side keeps its own pairs."""

    RUNS = 0
    ORDERS = 1
    DRIVERS = 2


@jit_internal
def add_pairs(
    workspace: MatchWorkspace,
    order: np.ndarray,
    driver: np.ndarray,
    pickup_m: np.ndarray,
    weight: np.ndarray,
    truncations: np.ndarray,
    bounds: np.ndarray,
    first_pair: int,
    ownership: Ownership,
) -> MatchStatus:
    """Add the pairs from `first_pair` on, and queue their owners. Return SOLVED unless a weight is invalid.

    A `first_pair` of 0 starts a new graph. Otherwise the pairs are the answer to `expansion_requests`.
    """
    state = workspace.state[0]
    if first_pair == 0:
        state.node_count = state.queue_length = state.listed_edge_count = state.expansion_count = 0
        state.list_limit = INITIAL_LIST_LIMIT
        state.max_magnitude = 0.0
        for index in range(len(truncations)):
            if truncations[index].radius_m < math.inf:
                _set_truncation(workspace, truncations[index], index, bounds[index])
    owner_key = owner_index = NO_INDEX
    for pair in range(first_pair, len(weight)):
        if not abs(weight[pair]) < math.inf:
            state.invalid_pair = pair
            return MatchStatus.NON_FINITE_WEIGHT
        state.max_magnitude = max(state.max_magnitude, abs(weight[pair]))
        if weight[pair] < 0 and state.refuse_negative:
            continue
        order_key = state.driver_count + order[pair]
        if ownership == Ownership.ORDERS:
            is_owned_by_order = not _is_truncated(workspace, driver[pair])
        elif ownership == Ownership.RUNS and (
            order_key == owner_key or (pair + 1 < len(order) and order[pair + 1] == order[pair])
        ):
            is_owned_by_order = True
        else:
            is_owned_by_order = _is_truncated(workspace, order_key)
        key = order_key if is_owned_by_order else driver[pair]
        if key != owner_key:
            owner_key = key
            owner_index = get_or_add_node(workspace, key)
            workspace.nodes[owner_index].is_owner = True
            enqueue_owner(workspace, owner_index)
        owner = workspace.nodes[owner_index]
        if first_pair and weight[pair] > owner.weight_bound + BOUND_TOLERANCE * state.max_magnitude:
            state.invalid_pair = pair
            state.exceeded_bound = owner.weight_bound
            return MatchStatus.BOUND_EXCEEDED
        edge = workspace.edges[pair]
        edge.weight = weight[pair]
        edge.pickup_m = pickup_m[pair]
        edge.target_key = driver[pair] if is_owned_by_order else order_key
        edge.child = NO_INDEX
        owner.heap_root = merge_heaps(workspace, int(owner.heap_root), pair)
    for request in range(state.expansion_count):
        index = workspace.expansion_requests[request]
        _set_truncation(workspace, truncations[index], index, bounds[index])
    state.expansion_count = 0
    return MatchStatus.SOLVED


@jit_inline
def _is_truncated(workspace: MatchWorkspace, key: int) -> bool:
    """Return whether the engine withholds some pairs of the node with `key`."""
    index = find_node(workspace, key)
    return index != NO_INDEX and workspace.nodes[index].truncation != NO_INDEX


@jit_inline
def _set_truncation(workspace: MatchWorkspace, truncation: Any, index: int, bound: float) -> None:
    """Record on its owner that `truncation` withholds pairs of weight up to `bound`, and queue the owner."""
    is_order = truncation.order >= 0
    key = workspace.state[0].driver_count + truncation.order if is_order else truncation.driver
    owner_index = get_or_add_node(workspace, key)
    owner = workspace.nodes[owner_index]
    # An earlier bound of this round still holds, because the withheld pairs only become fewer.
    owner.weight_bound = bound if owner.truncation == NO_INDEX else min(owner.weight_bound, bound)
    owner.withheld_from_m = truncation.radius_m
    owner.truncation = index if truncation.radius_m < math.inf else NO_INDEX
    owner.is_owner = True
    owner.is_queued = False
    enqueue_owner(workspace, owner_index)


@jit_internal
def has_fewer_targets(
    workspace: MatchWorkspace, owner_side: np.ndarray, target_side: np.ndarray, are_orders: bool
) -> bool:
    """Return whether the untruncated owners of one side outnumber their targets, who should then own the edges.

    `owner_side` and `target_side` are the two sides' indices by pair, and `are_orders` says which side the owners are.
    """
    state = workspace.state[0]
    owner_count = listed_edge_count = 0
    for index in range(state.node_count):
        node = workspace.nodes[index]
        if node.is_owner and node.truncation == NO_INDEX and (node.key >= state.driver_count) == are_orders:
            owner_count += 1
            listed_edge_count += node.listed_count
    if 2 * listed_edge_count < state.listed_edge_count:
        return False  # These owners are too small a part of the round to justify rebuilding it.
    owner_offset = state.driver_count if are_orders else 0
    target_offset = state.driver_count - owner_offset
    target_count = 0
    for pair in range(len(owner_side)):
        if target_count >= owner_count:
            break
        index = find_node(workspace, owner_offset + owner_side[pair])
        if (
            index != NO_INDEX
            and workspace.nodes[index].is_owner
            and workspace.nodes[index].truncation == NO_INDEX
        ):
            target = workspace.nodes[get_or_add_node(workspace, target_offset + target_side[pair])]
            target_count += not target.is_marked
            target.is_marked = True
    for index in range(state.node_count):
        workspace.nodes[index].is_marked = False
    return target_count < owner_count
