"""The matcher's compiled state machine. It reduces a round, and leaves every conflict to OR-Tools."""

import math

import numpy as np

from dispatch.matching.assignment_problem import build_problem, read_solution
from dispatch.matching.cost_scaling import compute_integer_costs, reduce_costs
from dispatch.matching.graph import INITIAL_LIST_LIMIT, Ownership, add_pairs, has_fewer_targets
from dispatch.matching.shortlists import enqueue_limited_owners, extend_shortlists
from dispatch.matching.workspace import NO_INDEX, MatchStatus, MatchWorkspace
from hexcommon.jit.decorators import jit_inline, jit_internal, jit_merged

# A round with about as many orders as drivers needs long shortlists, and each failed attempt costs a solve.
# So the first step is large. Later steps are small, because the solver's time grows with the lists.
FIRST_GROWTH_FACTOR = 8
LATER_GROWTH_FACTOR = 2
# With fewer shortlisted edges than this, solving costs less than rebuilding the graph with other owners.
MIN_EDGES_TO_TRANSPOSE = 200


@jit_internal
def advance_matching(
    workspace: MatchWorkspace,
    order: np.ndarray,
    driver: np.ndarray,
    pickup_m: np.ndarray,
    weight: np.ndarray,
    truncations: np.ndarray,
    bounds: np.ndarray,
    known_pair_count: int,
    has_solution: bool,
) -> MatchStatus:
    """Work on a round until it is solved, or needs the engine or the solver.

    `order`, `driver`, `pickup_m` and `weight` have one entry per pair. `bounds` has the maximum weight of the
    pairs that each of `truncations` withholds. Start a round with a `known_pair_count` of 0. After
    NEEDS_EXPANSION, call again with the new pairs appended, and the previous length as `known_pair_count`.
    After NEEDS_SOLVER, fill `right_mates` and call again with `has_solution`. After SOLVED, the matches are the
    first `match_count` entries of `chosen_pairs`.
    """
    state = workspace.state[0]
    if has_solution:
        if not workspace.problem[0].is_final_stage:
            reduce_costs(workspace)
            compute_integer_costs(workspace, workspace.problem[0].cost_unit)
            return MatchStatus.NEEDS_SOLVER
        if not read_solution(workspace):
            enqueue_limited_owners(workspace, workspace.problem[0].root, False)
    elif known_pair_count == 0:
        state.is_transposed = False
    has_new_pairs = not has_solution
    ownership = Ownership.DRIVERS if known_pair_count else Ownership.RUNS
    while True:
        if has_new_pairs:
            status = add_pairs(
                workspace, order, driver, pickup_m, weight, truncations, bounds, known_pair_count, ownership
            )
            if status != MatchStatus.SOLVED:
                return status
            has_new_pairs = False
        elif _build_next_problem(workspace):
            return MatchStatus.NEEDS_SOLVER
        elif state.queue_length:
            is_first_growth = state.list_limit == INITIAL_LIST_LIMIT
            state.list_limit *= FIRST_GROWTH_FACTOR if is_first_growth else LATER_GROWTH_FACTOR
        else:
            _collect_matches(workspace)
            return MatchStatus.SOLVED
        extend_shortlists(workspace)
        if state.expansion_count:
            return MatchStatus.NEEDS_EXPANSION
        ownership = _choose_smaller_side(workspace, order, driver)
        if ownership != Ownership.RUNS:
            state.is_transposed = has_new_pairs = True
            known_pair_count = 0
        else:
            _plan_solver_pass(workspace)


@jit_inline
def _choose_smaller_side(workspace: MatchWorkspace, order: np.ndarray, driver: np.ndarray) -> Ownership:
    """Return the side that should own the edges of a large round, or RUNS to keep the present owners.

    Where owners outnumber their targets some stay unmatched, and only complete shortlists could prove that.
    """
    state = workspace.state[0]
    if state.is_transposed or state.listed_edge_count < MIN_EDGES_TO_TRANSPOSE:
        return Ownership.RUNS
    if has_fewer_targets(workspace, order, driver, True):
        return Ownership.DRIVERS
    if has_fewer_targets(workspace, driver, order, False):
        return Ownership.ORDERS
    return Ownership.RUNS


@jit_inline
def _plan_solver_pass(workspace: MatchWorkspace) -> None:
    """Start a pass over the unsolved components, or skip it if some shortlists are certainly too short."""
    state = workspace.state[0]
    for index in range(state.node_count):
        if workspace.nodes[index].is_unsolved:
            enqueue_limited_owners(workspace, index, True)
    state.next_root = state.node_count if state.queue_length else 0


@jit_merged
def _build_next_problem(workspace: MatchWorkspace) -> bool:
    """Build the assignment problem of the pass's next unsolved component. Return False if there is none."""
    state = workspace.state[0]
    while state.next_root < state.node_count:
        root = workspace.nodes[state.next_root]
        if root.is_unsolved:
            root.is_unsolved = False
            build_problem(workspace, state.next_root)
            compute_integer_costs(workspace, math.inf)
            return True
        state.next_root += 1
    return False


@jit_inline
def _collect_matches(workspace: MatchWorkspace) -> None:
    """Copy the owners' chosen edges to `chosen_pairs`."""
    state = workspace.state[0]
    state.match_count = 0
    for index in range(state.node_count):
        if workspace.nodes[index].chosen_edge != NO_INDEX:
            workspace.chosen_pairs[state.match_count] = workspace.nodes[index].chosen_edge
            state.match_count += 1
