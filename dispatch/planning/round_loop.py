"""The compiled loop of rounds. It returns to Python only for OR-Tools, or for a policy that is written in Python."""

import math

import numpy as np

from dispatch.matching.linear_assignment import solve_assignment
from dispatch.matching.matcher import Matcher
from dispatch.matching.presolve import advance_matching
from dispatch.matching.workspace import MatchStatus, MatchWorkspace
from dispatch.planning.compiled_weights import WeightFunction, WeightType, compute_weights
from dispatch.planning.weight_bounds import MinValueGrid, compute_weight_bound, update_min_values
from hexcommon.jit.array_struct import ArrayStruct
from hexcommon.jit.decorators import cache_signature, jit_entry_point, jit_merged
from simulator.engine.activities import RoundStatus
from simulator.engine.candidates import expand_candidates
from simulator.engine.rounds import advance_round
from simulator.engine.state import SimulationState

# A result of `_run_rounds` that is neither a pair count nor a RoundStatus.
_NEEDS_SOLVER = min(RoundStatus) - 1

# The minimum length of a truncated candidate list, of an order and of a driver. 0 turns truncation off.
NO_TRUNCATION = (0, 0)
_MIN_PAIRS_BY_DISTANCE = (1, 1)
_MIN_PAIRS_BY_FARE = (3, 0)  # A far order may pay any fare, so a driver's list has no bound.


class _LoopBuffers(ArrayStruct):
    """Everything that `_run_rounds` needs besides the engine's state."""

    function: WeightFunction
    min_values: MinValueGrid
    workspace: MatchWorkspace
    weights: np.ndarray  # By pair.
    bounds: np.ndarray  # By truncation.


class CompiledRoundLoop:
    """The `advance_rounds` of a planner. Without a `function`, it stops at every round that has pairs.

    It keeps no reference to the engine's state, so that a policy cannot reach the state through its planner.
    """

    def __init__(self, matcher: Matcher, function: WeightFunction | None = None) -> None:
        self._matcher = matcher
        self._has_function = function is not None
        self._function = function or WeightFunction.from_parameters(WeightType.CALLBACK)
        self._min_values = MinValueGrid.from_weight_function(self._function)
        self._buffers = self._allocate_buffers(order_count=0, pair_count=0)

    @property
    def min_pairs(self) -> tuple[int, int]:
        """The truncation of candidate lists that the weight function's bounds allow."""
        parameters = self._function.parameters[0]
        if parameters["weight_type"] == WeightType.MIN_DISTANCE:
            return _MIN_PAIRS_BY_DISTANCE
        # With a negative cost weight, a longer pickup weighs more, so there is no bound.
        return NO_TRUNCATION if parameters["pickup_cost_weight"] < 0 else _MIN_PAIRS_BY_FARE

    def __call__(self, state: SimulationState, matched_pairs: np.ndarray, pause_round: int) -> int:
        if self._has_function:
            self._buffers = self._allocate_buffers(len(state.requests), len(state.pair_order))
            self._min_values.state["valid_until_s"] = -math.inf
        buffers = self._buffers
        run_rounds = _run_pooled_rounds if state.schedules else _run_private_rounds
        result = run_rounds(state, matched_pairs, pause_round, buffers, False)
        while result == _NEEDS_SOLVER:
            solve_assignment(buffers.workspace)
            result = run_rounds(state, matched_pairs, pause_round, buffers, True)
        return result

    def _allocate_buffers(self, order_count: int, pair_count: int) -> _LoopBuffers:
        workspace = self._matcher.ensure_capacity(order_count, pair_count)
        return _LoopBuffers(
            self._function, self._min_values, workspace, np.empty(pair_count), np.empty(pair_count)
        )


@jit_entry_point
def _run_rounds(
    state: SimulationState,
    matched_pairs: np.ndarray,
    pause_round: int,
    buffers: _LoopBuffers,
    has_solution: bool,
) -> int:
    """Run rounds as `PlannerProtocol.advance_rounds` specifies, or return _NEEDS_SOLVER.

    After _NEEDS_SOLVER, solve the workspace's problem and call again with `has_solution`.
    """
    counters = state.counters[0]
    while True:
        if not has_solution:
            round_status = advance_round(state, matched_pairs, pause_round)
            if round_status != RoundStatus.CONTINUE:
                return round_status.value
            if counters.pair_count and buffers.function.parameters[0].weight_type == WeightType.CALLBACK:
                return counters.pair_count
            if state.parameters[0].min_pairs_per_order:
                update_min_values(buffers.min_values, buffers.function, state)
            if not counters.pair_count:
                continue
        match_status = _match_round(state, buffers, has_solution)
        has_solution = False
        if match_status == MatchStatus.NEEDS_SOLVER:
            return _NEEDS_SOLVER
        if match_status == MatchStatus.NEEDS_EXPANSION:
            return RoundStatus.BUFFER_FULL.value
        if match_status != MatchStatus.SOLVED:
            return counters.pair_count  # The planner weighs the round again, and reports the invalid weight.
        matched_pairs = buffers.workspace.chosen_pairs[: buffers.workspace.state[0].match_count]


# The state has a different Numba type when rides are shared.
_run_private_rounds = cache_signature(_run_rounds)
_run_pooled_rounds = cache_signature(_run_rounds)


@jit_merged
def _match_round(state: SimulationState, buffers: _LoopBuffers, has_solution: bool) -> MatchStatus:
    """Weigh and match the open round, expanding its candidate lists on request.

    NEEDS_EXPANSION is returned only if the engine's buffers are too small for the expansion.
    """
    counters = state.counters[0]
    workspace = buffers.workspace
    known_pair_count = 0
    while True:
        pair_count = counters.pair_count
        if not has_solution:
            _weigh_new_pairs(state, buffers, known_pair_count)
        status = advance_matching(
            workspace,
            state.pair_order[:pair_count],
            state.pair_driver[:pair_count],
            state.pair_pickup_m[:pair_count],
            buffers.weights[:pair_count],
            state.truncations[: counters.truncation_count],
            buffers.bounds,
            known_pair_count,
            has_solution,
        )
        if status != MatchStatus.NEEDS_EXPANSION:
            return status
        if not expand_candidates(state, workspace.expansion_requests[: workspace.state[0].expansion_count]):
            return status
        has_solution = False
        known_pair_count = pair_count


@jit_merged
def _weigh_new_pairs(state: SimulationState, buffers: _LoopBuffers, first_pair: int) -> None:
    """Compute the weights of the pairs from `first_pair` on, and the bounds of the lists that they extend."""
    counters = state.counters[0]
    end = counters.pair_count
    compute_weights(
        buffers.function,
        state.now_s[0],
        state.requests[: counters.order_count],
        state.positions,
        state.pair_order[first_pair:end],
        state.pair_driver[first_pair:end],
        state.pair_pickup_m[first_pair:end],
        state.pair_pickup_s[first_pair:end],
        state.insertions[first_pair:end],
        buffers.weights[first_pair:end],
    )
    workspace = buffers.workspace
    for request in range(workspace.state[0].expansion_count if first_pair else counters.truncation_count):
        index = workspace.expansion_requests[request] if first_pair else request
        buffers.bounds[index] = compute_weight_bound(
            buffers.min_values, buffers.function, state, state.truncations[index]
        )
