"""Integer costs for OR-Tools, in several stages where one integer cannot hold them precisely enough.

With n nodes a side, the solver overflows on costs above about 3e18 / n**2. If match count, weight and distance
do not fit in that together, a stage is solved with a coarser cost unit. Its solution gives dual potentials.
An arc whose reduced cost exceeds the total rounding error is in no optimum and is dropped. The reduced costs
of the others are small, so the next stage can use a finer unit.
"""

import math
from typing import Any

import numpy as np

from dispatch.matching.workspace import MatchWorkspace
from hexcommon.jit.decorators import jit_inline, jit_internal

MAX_COST_TIMES_SQUARED_NODES = 1e18
MAX_EXACT_UNITS = 2.0**50  # Up to this many units, conversion between float64 and int64 is exact.


@jit_internal
def compute_integer_costs(workspace: MatchWorkspace, previous_unit: float) -> None:
    """Round the arcs' exact costs at the finest unit that fits. `previous_unit` is infinite in the first stage."""
    problem = workspace.problem[0]
    size = workspace.problem_size[0]
    min_cost = max_cost = 0.0
    has_count_term = False
    for arc in range(size.arc_count):
        cost = workspace.arc_exact_cost[arc]
        min_cost = min(min_cost, cost.weight + cost.tie_break)
        max_cost = max(max_cost, cost.weight + cost.tie_break)
        has_count_term |= cost.lost_matches != 0
    cost_range = max_cost - min_cost
    # An augmenting path changes at most this many costs, so one match outweighs as many times the range.
    path_length = min(problem.order_count, problem.driver_count) + 2 if has_count_term else 0
    node_count = problem.order_count + problem.driver_count
    max_units = MAX_COST_TIMES_SQUARED_NODES / (float(node_count) * node_count * (2 * path_length + 1))
    unit = cost_range / min(max_units, MAX_EXACT_UNITS)
    if unit <= problem.resolution:
        problem.is_final_stage = True
        unit = problem.resolution
    else:
        unit = 2.0 ** np.ceil(math.log2(unit))  # Multiples of a power of two are exact.
        # The unit stops shrinking only in a component of about a million nodes.
        problem.is_final_stage = unit >= previous_unit
    problem.cost_unit = unit
    match_cost = path_length * (int(cost_range / unit) + 2)
    min_integer_cost = 0
    for arc in range(size.arc_count):
        cost = workspace.arc_exact_cost[arc]
        workspace.arc_integer_cost[arc] = _round_cost(cost, unit) + cost.lost_matches * match_cost
        min_integer_cost = min(min_integer_cost, workspace.arc_integer_cost[arc])
    # With costs of both signs, OR-Tools sometimes reports a feasible problem as infeasible. Every perfect
    # assignment has the same number of arcs, so a common shift does not change the optimum.
    for arc in range(size.arc_count):
        workspace.arc_integer_cost[arc] -= min_integer_cost
    size.mate_count = problem.order_count if problem.is_final_stage else node_count


@jit_inline
def _round_cost(cost: Any, unit: float) -> int:
    """Return the weight and tie-break terms of the ARC_COST record `cost`, as the nearest multiple of `unit`."""
    return math.floor((cost.weight + cost.tie_break) / unit + 0.5)


@jit_internal
def reduce_costs(workspace: MatchWorkspace) -> None:
    """Replace the exact costs by reduced costs, and drop the arcs that the stage's solution rules out."""
    problem = workspace.problem[0]
    size = workspace.problem_size[0]
    _compute_potentials(workspace)
    # Rounding moved each arc of an assignment by half a unit at most.
    max_reduced_cost = problem.order_count + problem.driver_count
    retained_count = 0
    for arc in range(size.arc_count):
        reduced_cost = _compute_reduced_cost(workspace, arc)
        if reduced_cost <= max_reduced_cost:
            cost = workspace.arc_exact_cost[arc]
            rounded_cost = _round_cost(cost, problem.cost_unit)
            retained = workspace.arc_exact_cost[retained_count]
            retained.weight = cost.weight + (reduced_cost - rounded_cost) * problem.cost_unit
            retained.tie_break = cost.tie_break
            retained.lost_matches = 0
            workspace.arc_left[retained_count] = workspace.arc_left[arc]
            workspace.arc_right[retained_count] = workspace.arc_right[arc]
            retained_count += 1
    size.arc_count = retained_count


@jit_inline
def _compute_potentials(workspace: MatchWorkspace) -> None:
    """Find potentials under which no reduced cost is negative, by Bellman-Ford. OR-Tools does not expose its own."""
    arc_count = workspace.problem_size[0].arc_count
    for arc in range(arc_count):
        if workspace.right_mates[workspace.arc_left[arc]] == workspace.arc_right[arc]:
            workspace.matched_costs[workspace.arc_left[arc]] = workspace.arc_integer_cost[arc]
            workspace.potentials[workspace.arc_right[arc]] = 0
    has_changed = True
    is_forward = True
    while has_changed:
        has_changed = False
        for step in range(arc_count):
            arc = step if is_forward else arc_count - 1 - step
            reduced_cost = _compute_reduced_cost(workspace, arc)
            if reduced_cost < 0:
                workspace.potentials[workspace.arc_right[arc]] += reduced_cost
                has_changed = True
        is_forward = not is_forward  # Alternating directions settles a long chain in a few passes.


@jit_inline
def _compute_reduced_cost(workspace: MatchWorkspace, arc: int) -> int:
    """Return the reduced cost of `arc`, which is 0 if the arc is in the solution."""
    left = workspace.arc_left[arc]
    left_potential = workspace.matched_costs[left] - workspace.potentials[workspace.right_mates[left]]
    return workspace.arc_integer_cost[arc] - left_potential - workspace.potentials[workspace.arc_right[arc]]
