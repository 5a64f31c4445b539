"""The matcher's Python interface."""

import numpy as np
from numpy.typing import ArrayLike

from dispatch.matching.linear_assignment import solve_assignment
from dispatch.matching.presolve import advance_matching
from dispatch.matching.workspace import MatchStatus, MatchWorkspace
from hexcommon.errors import InputError
from hexcommon.jit.decorators import cache_signature, jit_entry_point
from simulator.observation.buffer import TRUNCATION
from simulator.observation.pairs import ExpansionRequest

_NO_TRUNCATIONS = np.empty(0, TRUNCATION)
_NO_BOUNDS = np.empty(0)


class InvalidWeightError(InputError):
    """A weight that is not finite, or that exceeds the policy's bound."""


class Matcher:
    """Maximises the number of matches, then the total weight, and then minimises the total pickup distance.

    With `refuse_negative`, pairs of negative weight are dropped and the total weight comes first. Driver indices
    must be below `driver_count`. An instance holds only working memory, which it reuses from round to round.
    """

    def __init__(self, driver_count: int, refuse_negative: bool = False) -> None:
        self.refuse_negative = refuse_negative
        self._driver_count = driver_count
        self._order_capacity = 0
        self._pair_capacity = 0
        self._workspace = MatchWorkspace.allocate(0, 0, 0, refuse_negative)

    def __reduce__(self) -> tuple[type, tuple[int, bool]]:
        return Matcher, (self._driver_count, self.refuse_negative)

    def ensure_capacity(self, order_count: int, pair_count: int) -> MatchWorkspace:
        """Return a workspace for order indices below `order_count` and `pair_count` pairs."""
        if order_count > self._order_capacity or pair_count > self._pair_capacity:
            self._order_capacity = max(self._order_capacity, 2 * order_count)
            self._pair_capacity = max(self._pair_capacity, pair_count + pair_count // 2)
            self._workspace = MatchWorkspace.allocate(
                self._driver_count, self._order_capacity, self._pair_capacity, self.refuse_negative
            )
        return self._workspace

    def __call__(
        self,
        order: np.ndarray,
        driver: np.ndarray,
        pickup_m: np.ndarray,
        weight: np.ndarray,
        order_count: int,
    ) -> np.ndarray:
        """Return the indices of the pairs to match. The array is valid until the next call.

        The arrays are contiguous, of intp or float64, and every `order` is below `order_count`.
        """
        chosen = self.match_truncated(
            order, driver, pickup_m, weight, order_count, _NO_TRUNCATIONS, _NO_BOUNDS, 0
        )
        assert not isinstance(chosen, ExpansionRequest)
        return chosen

    def match_truncated(
        self,
        order: np.ndarray,
        driver: np.ndarray,
        pickup_m: np.ndarray,
        weight: np.ndarray,
        order_count: int,
        truncations: np.ndarray,
        bounds: np.ndarray,
        known_pair_count: int,
    ) -> np.ndarray | ExpansionRequest:
        """Match a round whose candidate lists are truncated, or request more pairs. See `advance_matching`."""
        previous_workspace = self._workspace
        workspace = self.ensure_capacity(order_count, len(order))
        if workspace is not previous_workspace:
            known_pair_count = 0
        arguments = (workspace, order, driver, pickup_m, weight, truncations, bounds, known_pair_count)
        status, count = _advance_from_python(*arguments, False)
        while status == MatchStatus.NEEDS_SOLVER:
            solve_assignment(workspace)
            status, count = _advance_from_python(*arguments, True)
        if status == MatchStatus.SOLVED:
            return workspace.chosen_pairs[:count]
        if status == MatchStatus.NEEDS_EXPANSION:
            return ExpansionRequest(workspace.expansion_requests[:count])
        state = workspace.state[0]
        pair = state["invalid_pair"]
        description = f"The weight of order {order[pair]} and driver {driver[pair]} is {weight[pair]:g}"
        if status == MatchStatus.NON_FINITE_WEIGHT:
            raise InvalidWeightError(f"{description}; every weight must be finite.")
        raise InvalidWeightError(
            f"{description}, above the {state['exceeded_bound']:g} that bound_for_order() or bound_for_driver() "
            "returned for it. Raise the bound."
        )


@cache_signature
@jit_entry_point
def _advance_from_python(
    workspace: MatchWorkspace,
    order: np.ndarray,
    driver: np.ndarray,
    pickup_m: np.ndarray,
    weight: np.ndarray,
    truncations: np.ndarray,
    bounds: np.ndarray,
    known_pair_count: int,
    has_solution: bool,
) -> tuple[int, int]:
    """Call `advance_matching`. Return its status, and the number of matches or of expansion requests."""
    status = advance_matching(
        workspace, order, driver, pickup_m, weight, truncations, bounds, known_pair_count, has_solution
    )
    state = workspace.state[0]
    return status.value, state.match_count if status == MatchStatus.SOLVED else state.expansion_count


def match(
    order: ArrayLike,
    driver: ArrayLike,
    weight: ArrayLike,
    pickup_m: ArrayLike | None = None,
    refuse_negative: bool = False,
) -> np.ndarray:
    """Solve one round exactly, as the simulator does.

    The matching has as many pairs as possible, then the highest total weight, then the least total distance.

    Parameters
    ----------
    order, driver : array_like
        The order id and the driver id of each candidate pair.
    weight : array_like
        The finite weight of each pair. Higher is better.
    pickup_m : array_like, optional
        The pickup distance of each pair, which breaks ties.
    refuse_negative : bool, default False
        Leave pairs of negative weight unmatched, and put total weight before the number of matches.

    Returns
    -------
    numpy.ndarray
        The indices of the matched pairs, in ascending order.

    Raises
    ------
    InputError
        If the lengths differ, a pair occurs twice, or a weight or distance is not finite.
    """
    order_ids, order_indices = np.unique(order, return_inverse=True)
    driver_ids, driver_indices = np.unique(driver, return_inverse=True)
    weights = np.array(weight, float)
    distances_m = np.zeros(weights.shape) if pickup_m is None else np.array(pickup_m, float)
    shapes = [array.shape for array in (order_indices, driver_indices, weights, distances_m)]
    if len(set(shapes)) > 1 or weights.ndim != 1:
        raise InputError(f"order, driver, weight and pickup_m need one entry per pair, got shapes {shapes}.")
    if not np.isfinite(distances_m).all():
        raise InputError(f"pickup_m must be finite, got {distances_m[~np.isfinite(distances_m)][0]}.")
    if not np.isfinite(weights).all():
        raise InputError(f"weight must be finite, got {weights[~np.isfinite(weights)][0]}.")
    pair_keys, counts = np.unique(order_indices * len(driver_ids) + driver_indices, return_counts=True)
    if len(pair_keys) < len(weights):
        order_index, driver_index = divmod(pair_keys[counts.argmax()], len(driver_ids))
        raise InputError(
            f"Order {order_ids[order_index]} and driver {driver_ids[driver_index]} are paired twice. "
            "List each pair once."
        )
    matcher = Matcher(len(driver_ids), refuse_negative)
    return np.sort(matcher(order_indices, driver_indices, distances_m, weights, len(order_ids)))
