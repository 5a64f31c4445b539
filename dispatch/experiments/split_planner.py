"""The planner of a split design, in which two policies contribute weights to one matching."""

import math

import numpy as np

from dispatch.experiments.designs import SplitDesign
from dispatch.matching.matcher import Matcher
from dispatch.planning.planner import Planner
from dispatch.planning.round_loop import CompiledRoundLoop
from simulator.engine.engine import DUE_TOLERANCE_S
from simulator.observation.free_drivers import FreeDrivers, Moves
from simulator.observation.pairs import Pairs


class SplitPlanner:
    """Weighs each pair by the policy of its order's or driver's arm, and matches all pairs together.

    It implements the same protocol for the engine as `Planner`.

    Parameters
    ----------
    design
        The unit of randomisation, and whether weights are standardised.
    planners
        The planners of the control and the treatment.
    is_treated
        The arm of each order or driver, by its index.
    driver_count
        The number of drivers.
    """

    def __init__(
        self,
        design: SplitDesign,
        planners: list[Planner],
        is_treated: np.ndarray,
        driver_count: int,
    ) -> None:
        self._design = design
        self._planners = planners
        self._is_treated = is_treated
        # For each arm, the index of the last repositioning interval in which its repositioner was called.
        self._last_move_interval = [0.0, 0.0]
        all_reject_negative = all(planner.policy.instance.refuse_negative for planner in planners)
        # After standardisation, a negative weight no longer means that the policy rejects the pair.
        rejects_negative = all_reject_negative and not design.is_standardised
        self._matcher = Matcher(driver_count, rejects_negative)

        retry_intervals_s = [planner.revisit_s for planner in planners if planner.revisit_s is not None]
        self.revisit_s = min(retry_intervals_s, default=None)
        self.move_interval_s = min(planner.move_interval_s for planner in planners)
        self.price_interval_s = math.inf
        self.compute_multipliers = planners[0].compute_multipliers
        self.controlled_drivers = np.empty(0, np.intp)
        self.min_pairs = (0, 0)  # Candidate lists are never truncated.
        self.advance_rounds = CompiledRoundLoop(self._matcher)

    def assign_pairs(self, pairs: Pairs) -> np.ndarray:
        """Return the indices of the matched `pairs`. A pair that its own arm's policy rejects is excluded."""
        order, driver, pickup_m = pairs.edges()
        is_treated = self._is_treated[order if self._design.unit == "order" else driver]
        weights = np.empty(len(order))
        is_allowed = np.ones(len(order), bool)
        for planner, is_in_arm in zip(self._planners, (~is_treated, is_treated), strict=True):
            policy_weights = planner.compute_weights(pairs)
            if planner.policy.instance.refuse_negative:
                is_allowed &= ~is_in_arm | (policy_weights >= 0)
            if self._design.is_standardised:
                policy_weights = _standardise_weights(policy_weights)
            np.copyto(weights, policy_weights, where=is_in_arm)

        allowed = np.flatnonzero(is_allowed)
        if len(allowed):
            selected = self._matcher(
                order[allowed], driver[allowed], pickup_m[allowed], weights[allowed], pairs.order_count
            )
            matched_pairs = allowed[selected]
        else:
            matched_pairs = allowed
        for planner in self._planners:
            planner.notify_matches(pairs, matched_pairs)
        return matched_pairs

    def move_drivers(self, drivers: FreeDrivers) -> Moves:
        """Call each repositioner that is due with all `drivers`, and return the moves of its own arm's drivers."""
        no_moves = [np.empty(0, np.intp)] * len(Moves._fields)
        columns_by_arm = [no_moves]
        for arm, planner in enumerate(self._planners):
            interval_index = (drivers.time_s + DUE_TOLERANCE_S) // planner.move_interval_s
            if interval_index > self._last_move_interval[arm]:
                self._last_move_interval[arm] = interval_index
                moves = planner.move_drivers(drivers)
                is_in_arm = self._is_treated[moves.driver] == arm
                columns_by_arm.append([np.asarray(column)[is_in_arm] for column in moves])
        return Moves(*map(np.concatenate, zip(*columns_by_arm, strict=True)))


def _standardise_weights(weights: np.ndarray) -> np.ndarray:
    """Return `weights` with mean 0 and, unless they are all equal, standard deviation 1."""
    centred = weights - weights.sum() / len(weights)
    centred /= math.sqrt(centred @ centred / len(centred)) or 1
    return centred
