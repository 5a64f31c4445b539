"""The call of OR-Tools' linear assignment solver, which is the only solver of a round."""

lazy from ortools.graph.python.linear_sum_assignment import SimpleLinearSumAssignment

from dispatch.matching.workspace import MatchWorkspace


def solve_assignment(workspace: MatchWorkspace) -> None:
    """Solve the assignment problem in `workspace`, and write the solution to its `right_mates`."""
    arc_count, mate_count = workspace.problem_size.item()
    solver = SimpleLinearSumAssignment()
    solver.add_arcs_with_cost(
        workspace.arc_left[:arc_count],
        workspace.arc_right[:arc_count],
        workspace.arc_integer_cost[:arc_count],
    )
    status = solver.solve()
    if status != solver.OPTIMAL:
        raise RuntimeError(f"OR-Tools returned {status} for {solver.num_nodes()} nodes and {arc_count} arcs.")
    workspace.right_mates[:mate_count] = list(map(solver.right_mate, range(mate_count)))
