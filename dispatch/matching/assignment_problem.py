"""The conversion of a component into a perfect assignment problem, and of its solution into matches.

With a orders and b drivers, the left nodes are the orders and then a dummy for each driver, and the right nodes
are the drivers and then a dummy for each order. Each shortlisted edge gives one arc, and a mirror arc between
the two dummies. The mirror arc has the same cost: at zero cost, its ties make the solver four times slower on
large components. Each node also has an arc to its own dummy, which stands for its *fallback*:

- the edge to its private target, if it has one;
- its best unlisted edge, if it is limited. This relaxes the problem, since that edge's target may be taken.
  So a solution is optimal for the whole round if it uses no such fallback;
- otherwise, staying unmatched.
"""

from typing import Any

from dispatch.matching.shortlists import has_private_target
from dispatch.matching.tolerance import compute_tie_tolerance
from dispatch.matching.workspace import NO_INDEX, MatchWorkspace
from hexcommon.jit.decorators import jit_inline, jit_internal

# Weights are multiplied by this power of two, so that their sums and differences cannot overflow.
WEIGHT_SCALE = 1 / 16
# The final cost unit, as a fraction of the tie tolerance. The first resolves 2 cm in a pickup of 2 km. The second
# applies where distance cannot break a tie, and lets larger components be solved in one stage.
TIE_BREAK_RESOLUTION = 1e-5
WEIGHT_RESOLUTION = 1e-2
MIN_RESOLUTION = 1e-300


@jit_internal
def build_problem(workspace: MatchWorkspace, root_index: int) -> None:
    """Write the arcs of the component `root_index`, with their exact costs."""
    problem = workspace.problem[0]
    problem.root = root_index
    _measure_component(workspace)
    workspace.problem_size[0].arc_count = 0
    driver_count = workspace.state[0].driver_count
    index = root_index
    while True:
        node = workspace.nodes[index]
        is_order = node.key >= driver_count
        fallback = _get_fallback_edge(workspace, node)
        left = node.problem_index if is_order else problem.order_count + node.problem_index
        right = problem.driver_count + node.problem_index if is_order else node.problem_index
        cost = _add_arc(workspace, left, right, fallback, 0)
        if fallback != NO_INDEX and not has_private_target(workspace, node):
            cost.tie_break += 2 * problem.resolution  # Prefer a listed edge that is equally good.
        # A node without a match uses one arc for both copies of the graph.
        cost.weight *= 2
        cost.tie_break *= 2
        edge_index = int(node.last_listed)
        while edge_index != NO_INDEX:
            if edge_index != fallback:
                target = workspace.nodes[workspace.node_by_key[workspace.edges[edge_index].target_key]]
                order = node.problem_index if is_order else target.problem_index
                driver = target.problem_index if is_order else node.problem_index
                # The edge makes one match, and replaces the fallbacks of both its nodes.
                target_fallback = _get_fallback_edge(workspace, target)
                lost_matches = int(fallback != NO_INDEX) + int(target_fallback != NO_INDEX) - 1
                _add_arc(workspace, order, driver, edge_index, lost_matches)
                _add_arc(
                    workspace,
                    problem.order_count + driver,
                    problem.driver_count + order,
                    edge_index,
                    lost_matches,
                )
            edge_index = int(workspace.edges[edge_index].sibling)
        index = int(node.next_member)
        if index == root_index:
            break


@jit_inline
def _get_fallback_edge(workspace: MatchWorkspace, node: Any) -> int:
    """Return the edge that `node` takes if the solver leaves it unmatched, or NO_INDEX."""
    return int(node.last_listed if has_private_target(workspace, node) else node.heap_root)


@jit_inline
def _measure_component(workspace: MatchWorkspace) -> None:
    """Number the component's nodes, and set the parameters that convert its edges into costs."""
    state = workspace.state[0]
    problem = workspace.problem[0]
    problem.order_count = problem.driver_count = 0
    weights = workspace.sorted_weights
    weights[0] = 0.0  # With `refuse_negative`, the weight of staying unmatched.
    weight_count = int(state.refuse_negative)
    max_pickup_m = 0.0
    is_weight_distance = True
    index = problem.root
    while True:
        node = workspace.nodes[index]
        if node.key >= state.driver_count:
            node.problem_index = problem.order_count
            problem.order_count += 1
        else:
            node.problem_index = problem.driver_count
            problem.driver_count += 1
        edge_index = int(node.last_listed)
        while edge_index != NO_INDEX:
            edge = workspace.edges[edge_index]
            weights[weight_count] = WEIGHT_SCALE * edge.weight
            weight_count += 1
            max_pickup_m = max(max_pickup_m, abs(edge.pickup_m))
            is_weight_distance &= edge.weight == -edge.pickup_m
            edge_index = int(edge.sibling)
        index = int(node.next_member)
        if index == problem.root:
            break
    # Subtracting the weight of least magnitude removes a common offset, and costs no other weight any precision.
    problem.weight_offset = weights[0]
    for weight_index in range(weight_count):
        if abs(weights[weight_index]) < abs(problem.weight_offset):
            problem.weight_offset = weights[weight_index]
    tolerance = compute_tie_tolerance(weights[:weight_count])
    has_tie_break = max_pickup_m > 0 and not is_weight_distance
    problem.cost_per_m = tolerance / max_pickup_m if has_tie_break else 0.0
    problem.match_bonus = 2 * tolerance if state.refuse_negative else 0.0
    relative_resolution = TIE_BREAK_RESOLUTION if has_tie_break else WEIGHT_RESOLUTION
    problem.resolution = max(tolerance * relative_resolution, MIN_RESOLUTION)


@jit_inline
def _add_arc(workspace: MatchWorkspace, left: int, right: int, edge_index: int, lost_matches: int) -> Any:
    """Append an arc with the cost of `edge_index`, or no cost for NO_INDEX, and return its ARC_COST record."""
    problem = workspace.problem[0]
    size = workspace.problem_size[0]
    workspace.arc_left[size.arc_count] = left
    workspace.arc_right[size.arc_count] = right
    cost = workspace.arc_exact_cost[size.arc_count]
    size.arc_count += 1
    cost.weight = cost.tie_break = 0.0
    cost.lost_matches = 0 if workspace.state[0].refuse_negative else lost_matches
    if edge_index != NO_INDEX:
        edge = workspace.edges[edge_index]
        cost.weight = problem.weight_offset - WEIGHT_SCALE * edge.weight
        cost.tie_break = problem.cost_per_m * edge.pickup_m - problem.match_bonus
    return cost


@jit_internal
def read_solution(workspace: MatchWorkspace) -> bool:
    """Set the component's chosen edges from `right_mates`. Return False if an unlisted edge was used."""
    problem = workspace.problem[0]
    driver_count = workspace.state[0].driver_count
    index = problem.root
    while True:
        node = workspace.nodes[index]
        node.chosen_edge = NO_INDEX
        edge_index = int(node.last_listed)
        if has_private_target(workspace, node):
            edge_index = int(workspace.edges[edge_index].sibling)
        while edge_index != NO_INDEX:
            target = workspace.nodes[workspace.node_by_key[workspace.edges[edge_index].target_key]]
            order = node.problem_index if node.key >= driver_count else target.problem_index
            driver = target.problem_index if node.key >= driver_count else node.problem_index
            if workspace.right_mates[order] == driver:
                node.chosen_edge = edge_index
                node.is_marked = target.is_marked = True
            edge_index = int(workspace.edges[edge_index].sibling)
        index = int(node.next_member)
        if index == problem.root:
            break
    is_optimal = True
    while True:
        node = workspace.nodes[index]
        if not node.is_marked:
            node.chosen_edge = _get_fallback_edge(workspace, node)
            is_optimal &= node.chosen_edge == NO_INDEX or node.chosen_edge == node.last_listed
        node.is_marked = False
        index = int(node.next_member)
        if index == problem.root:
            return is_optimal
