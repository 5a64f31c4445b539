from typing import NamedTuple

import pytest
from ortools.graph.python.linear_sum_assignment import SimpleLinearSumAssignment

from dispatch.matching import linear_assignment


class SolverCall(NamedTuple):
    node_count: int
    arc_count: int


@pytest.fixture
def solver_calls(monkeypatch):
    """A list that receives the size of every problem that OR-Tools solves."""
    calls = []

    class RecordingSolver(SimpleLinearSumAssignment):
        def solve(self):
            calls.append(SolverCall(self.num_nodes(), self.num_arcs()))
            return super().solve()

    monkeypatch.setattr(linear_assignment, "SimpleLinearSumAssignment", RecordingSolver)
    return calls
