"""The matcher's working memory, which is reused from round to round.

A round is a bipartite graph. Its nodes are orders and drivers, and its edges are the candidate pairs. Each edge
is owned by one of its two nodes, the *owner*; the other node is its *target*.
"""

from enum import IntEnum

import numpy as np

from hexcommon.jit.array_struct import ArrayStruct
from hexcommon.jit.decorators import jit_inline, make_record_dtype

NO_INDEX = -1


class MatchStatus(IntEnum):
    """The result of one call of `advance_matching`."""

    SOLVED = 0
    NEEDS_EXPANSION = 1  # The engine must list more pairs for the truncations in `expansion_requests`.
    NEEDS_SOLVER = 2  # OR-Tools must solve the assignment problem in the workspace.
    NON_FINITE_WEIGHT = 3
    BOUND_EXCEEDED = 4


MATCH_STATE = make_record_dtype(
    driver_count="i8",
    refuse_negative="?",
    is_transposed="?",  # Ownership has been moved to the smaller side, which happens at most once per round.
    node_count="i8",
    queue_length="i8",
    listed_edge_count="i8",
    list_limit="i8",  # The maximum number of edges in an owner's shortlist.
    max_magnitude="f8",  # Of the weights.
    next_root="i8",  # The node at which the search for unsolved components continues.
    expansion_count="i8",
    match_count="i8",
    invalid_pair="i8",  # The pair that caused an error status.
    exceeded_bound="f8",
)

NODE = make_record_dtype(
    key="i4",  # A driver's index, or `driver_count` plus an order's index.
    # As an owner.
    heap_root="i4",  # The best edge that is not in the shortlist.
    last_listed="i4",  # The worst edge in the shortlist, which is linked through `EDGE.sibling`.
    listed_count="i4",
    chosen_edge="i4",
    truncation="i4",  # The index of the engine's truncation, while the engine withholds some of the pairs.
    weight_bound="f8",  # The maximum weight of a withheld pair.
    withheld_from_m="f8",  # The minimum pickup distance of a withheld pair.
    # As a target.
    lister_count="i4",  # The number of shortlists that contain this node.
    first_lister="i4",
    # As a member of a connected component.
    parent="i4",  # In the union-find forest.
    next_member="i4",  # In the component's circular list.
    problem_index="i4",  # Among the nodes of its side in the assignment problem.
    is_owner="?",
    is_queued="?",
    is_unsolved="?",  # Valid for a component's root only.
    is_marked="?",  # Scratch space, which is false between uses.
)

EDGE = make_record_dtype(weight="f8", pickup_m="f8", target_key="i4", child="i4", sibling="i4")

PROBLEM_STATE = make_record_dtype(
    root="i8",  # The component that the problem was built from.
    order_count="i8",
    driver_count="i8",
    weight_offset="f8",
    cost_per_m="f8",  # Of pickup distance, which breaks ties.
    match_bonus="f8",  # With `refuse_negative`, it makes a pair of zero weight better than no match.
    resolution="f8",  # The cost unit at which the solution counts as exact.
    cost_unit="f8",  # The cost unit of the current stage.
    is_final_stage="?",
)

# The exact cost of an arc. The terms are separate, because a sum could round the smaller ones away.
ARC_COST = make_record_dtype(weight="f8", tie_break="f8", lost_matches="i8")

# Python reads this record as a tuple before each call of the solver.
PROBLEM_SIZE = make_record_dtype(arc_count="i8", mate_count="i8")


class MatchWorkspace(ArrayStruct):
    """The graph of a round, the assignment problem of one of its components, and the result."""

    state: np.ndarray  # One MATCH_STATE.
    node_by_key: np.ndarray
    nodes: np.ndarray
    edges: np.ndarray  # Indexed like the round's pairs.
    queue: np.ndarray  # Owners whose shortlists may have to be extended.
    expansion_requests: np.ndarray  # Indices of truncations.
    chosen_pairs: np.ndarray
    problem: np.ndarray  # One PROBLEM_STATE.
    problem_size: np.ndarray  # One PROBLEM_SIZE.
    arc_left: np.ndarray
    arc_right: np.ndarray
    arc_integer_cost: np.ndarray
    arc_exact_cost: np.ndarray
    right_mates: np.ndarray  # The solver's answer, by left node.
    matched_costs: np.ndarray  # By left node.
    potentials: np.ndarray  # By right node.
    sorted_weights: np.ndarray

    @classmethod
    def allocate(
        cls, driver_count: int, order_capacity: int, pair_capacity: int, refuse_negative: bool
    ) -> MatchWorkspace:
        """Return a workspace for order indices below `order_capacity` and up to `pair_capacity` pairs."""
        state = np.zeros(1, MATCH_STATE)
        state["driver_count"] = driver_count
        state["refuse_negative"] = refuse_negative
        node_capacity = min(2 * pair_capacity, driver_count + order_capacity)
        arc_capacity = 2 * pair_capacity + node_capacity
        return cls(
            state=state,
            node_by_key=np.zeros(driver_count + order_capacity, np.int32),
            nodes=np.empty(node_capacity, NODE),
            edges=np.empty(pair_capacity, EDGE),
            queue=np.empty(node_capacity, np.int32),
            expansion_requests=np.empty(node_capacity, np.intp),
            chosen_pairs=np.empty(min(driver_count, pair_capacity), np.intp),
            problem=np.zeros(1, PROBLEM_STATE),
            problem_size=np.zeros(1, PROBLEM_SIZE),
            arc_left=np.empty(arc_capacity, np.int32),
            arc_right=np.empty(arc_capacity, np.int32),
            arc_integer_cost=np.empty(arc_capacity, np.int64),
            arc_exact_cost=np.empty(arc_capacity, ARC_COST),
            right_mates=np.empty(node_capacity, np.int64),
            matched_costs=np.empty(node_capacity, np.int64),
            potentials=np.empty(node_capacity, np.int64),
            sorted_weights=np.empty(pair_capacity + 1),
        )


@jit_inline
def find_node(workspace: MatchWorkspace, key: int) -> int:
    """Return the index of the node with `key`, or NO_INDEX.

    An entry of `node_by_key` left by an earlier round is out of range or points to a node with another key,
    so the table is never cleared.
    """
    index = workspace.node_by_key[key]
    if index < workspace.state[0].node_count and workspace.nodes[index].key == key:
        return index
    return NO_INDEX


@jit_inline
def get_or_add_node(workspace: MatchWorkspace, key: int) -> int:
    """Return the index of the node with `key`, adding the node if this round does not have it yet."""
    index = find_node(workspace, key)
    if index != NO_INDEX:
        return index
    state = workspace.state[0]
    index = state.node_count
    state.node_count += 1
    workspace.node_by_key[key] = index
    node = workspace.nodes[index]
    node.key = key
    node.heap_root = node.last_listed = node.chosen_edge = node.truncation = NO_INDEX
    node.listed_count = node.lister_count = 0
    node.parent = node.next_member = index
    node.is_owner = node.is_queued = node.is_unsolved = node.is_marked = False
    return index
