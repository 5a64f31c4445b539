"""The planner, which calls a policy's components for the engine and validates what they return."""

import math

import numpy as np
from numpy.typing import ArrayLike

from dispatch.matching.matcher import InvalidWeightError, Matcher
from dispatch.planning.compiled_weights import CompiledPolicy
from dispatch.planning.policy import BOUND_HOOKS
from dispatch.planning.policy_errors import raise_if_policy_error, wrap_policy_errors
from dispatch.planning.resolved_policy import ResolvedPolicy
from dispatch.planning.round_loop import NO_TRUNCATION, CompiledRoundLoop
from hexcommon.errors import InputError
from simulator.day import to_timestamps
from simulator.observation.briefing import Briefing
from simulator.observation.conditions import Conditions
from simulator.observation.free_drivers import FreeDrivers, Moves
from simulator.observation.pairs import ExpansionRequest, Pairs

MAX_MULTIPLIER = 1000
# The minimum length of a truncated list for a policy in Python, where each expansion costs a call of `weigh`.
MIN_PAIRS_IN_PYTHON = 8


class Planner:
    """The `PlannerProtocol` of one policy for one day. It reads plain data, from a simulation or a real platform.

    Attributes
    ----------
    policy : ResolvedPolicy
        The policy as it is after `start`, which may attach hooks or components.
    """

    def __init__(self, policy: ResolvedPolicy, briefing: Briefing) -> None:
        self._instance = policy.instance
        self._briefing = briefing
        context = f"before {briefing.date}"
        for component in policy.components:
            with wrap_policy_errors(policy, component, context):
                component.start(briefing)
        with wrap_policy_errors(policy, self._instance, context):
            self.policy = policy.refresh()
            self._read_schedule()
        self._matcher = Matcher(len(briefing.driver_ids), bool(self._instance.refuse_negative))
        self._choose_round_loop()

    def _read_schedule(self) -> None:
        """Read how often the engine calls each component. `start` may have set these attributes."""
        policy = self._instance
        repositioner = policy.repositioner
        if not policy.revisit_s >= 0:
            raise InputError(f"revisit_s must be >= 0, got {policy.revisit_s}.")
        for role, component in (("repositioner", repositioner), ("pricer", policy.pricer)):
            if component and not float(component.interval_s) > 0:
                raise InputError(f"The {role}'s interval_s must be > 0, got {component.interval_s}.")
        revisit_s = min(float(policy.revisit_s), policy._max_revisit_s)
        self.revisit_s = revisit_s if policy.refuse_negative else None
        self.move_interval_s = float(repositioner.interval_s) if repositioner else math.inf
        self.price_interval_s = float(policy.pricer.interval_s) if policy.pricer else math.inf
        self.controlled_drivers = self._validate_driver_indices(repositioner.steered if repositioner else ())

    def _choose_round_loop(self) -> None:
        """Set `advance_rounds`, which weighs in compiled code if it can, and `min_pairs`."""
        policy = self._instance
        needs_python = self.policy.match_listeners or policy.refuse_negative
        if isinstance(policy, CompiledPolicy) and policy.has_compiled_weights and not needs_python:
            self.advance_rounds = CompiledRoundLoop(self._matcher, policy._weight_function)
            self.min_pairs = self.advance_rounds.min_pairs
        else:
            self.advance_rounds = CompiledRoundLoop(self._matcher)
            per_order, per_driver = (
                MIN_PAIRS_IN_PYTHON if hook in self.policy.bound_hooks else 0 for hook in BOUND_HOOKS
            )
            self.min_pairs = (per_order, per_driver)
        # The engine must list every pair if a rejected one can return at any distance, if service terms change the
        # weights after they are bounded, or if a weight depends on a shared vehicle's schedule. The matcher then
        # truncates the lists by their computed weights.
        if policy.refuse_negative or policy.service_terms or self._briefing.is_pooling:
            self.min_pairs = NO_TRUNCATION

    def compute_weights(self, pairs: Pairs) -> np.ndarray:
        """Return the policy's weight for each of `pairs`, adjusted by its service terms."""
        policy = self._instance
        expected_shape = pairs.edges()[0].shape
        # `wrap_policy_errors` would cost every round a microsecond or two, so the per-round methods use `try`.
        try:
            weight = np.ascontiguousarray(policy.weigh(pairs), np.float64)
            if weight.shape != expected_shape:
                raise InputError(
                    f"weigh() returned an array of shape {weight.shape} for {expected_shape[0]} pairs."
                )
        except Exception as error:
            raise_if_policy_error(self.policy, policy, self._describe_round(pairs.time_s), error)
            raise
        if policy.service_terms and np.isfinite(weight).all():
            return policy.service_terms.adjust_weights(pairs, weight)
        return weight

    def notify_matches(self, pairs: Pairs, chosen: np.ndarray) -> None:
        """Pass the indices `chosen` of the matched `pairs` to each component that overrides `matched`."""
        for component in self.policy.match_listeners:
            try:
                component.matched(pairs, chosen.copy())
            except Exception as error:
                raise_if_policy_error(self.policy, component, self._describe_round(pairs.time_s), error)
                raise

    def assign_pairs(self, pairs: Pairs) -> np.ndarray | ExpansionRequest:
        """Return the indices of the `pairs` to match, or a request for more pairs."""
        order, driver, pickup_m = pairs.edges()
        weight = self.compute_weights(pairs)
        truncations = pairs.cuts()
        bounds = self._compute_bounds(pairs, truncations) if len(truncations) else weight[:0]
        try:
            chosen = self._matcher.match_truncated(
                order,
                driver,
                pickup_m,
                weight,
                pairs.order_count,
                truncations,
                bounds,
                pairs.previous_pair_count,
            )
        except InvalidWeightError as error:
            raise_if_policy_error(self.policy, self._instance, self._describe_round(pairs.time_s), error)
            raise
        if not isinstance(chosen, ExpansionRequest):
            self.notify_matches(pairs, chosen)
        return chosen

    def move_drivers(self, drivers: FreeDrivers) -> Moves:
        """Return the repositioner's moves for `drivers`."""
        repositioner = self._instance.repositioner
        assert repositioner
        grid = self._briefing.grid
        driver_indices = drivers.driver.copy()  # The repositioner may modify `drivers`.
        with wrap_policy_errors(self.policy, repositioner, self._describe_round(drivers.time_s)):
            moves = repositioner.move(drivers)
            if isinstance(moves, Moves):
                self._validate_cells(moves.cell, np.shape(moves.driver))
            else:
                moves = Moves.from_cells(
                    grid, driver_indices, self._validate_cells(moves, driver_indices.shape)
                )
            shapes = [np.shape(column) for column in (moves.driver, moves.lat, moves.lng)]
            if len(set(shapes)) > 1:
                raise InputError(f"Moves need a lat and a lng for each driver, got shapes {shapes}.")
            coordinates = np.array([moves.lat, moves.lng])
            if not np.isfinite(coordinates).all():
                invalid_value = coordinates[~np.isfinite(coordinates)][0]
                raise InputError(f"move() returned a lat or lng of {invalid_value}; both must be finite.")
            return moves._replace(driver=self._validate_driver_indices(moves.driver))

    def compute_multipliers(self, conditions: Conditions) -> np.ndarray:
        """Return the pricer's fare multipliers under `conditions`: one per cell, or one for all cells."""
        pricer = self._instance.pricer
        assert pricer
        cell_count = len(self._briefing.grid.cells)
        with wrap_policy_errors(self.policy, pricer, self._describe_round(conditions.time_s)):
            multipliers = np.asarray(pricer.price(conditions), float)
            if multipliers.shape not in ((), (cell_count,)):
                raise InputError(
                    f"price() returned an array of shape {multipliers.shape} for {cell_count} cells."
                )
            is_valid = (multipliers >= 0) & (multipliers <= MAX_MULTIPLIER)
            if not is_valid.all():
                raise InputError(
                    f"price() returned a multiplier of {multipliers[~is_valid][0]:g}; "
                    f"each must be from 0 to {MAX_MULTIPLIER:,}."
                )
            return multipliers

    def finish_day(self) -> dict[str, float]:
        """Call each component's `finish`, and return the metrics that they add to the run's."""
        metrics: dict[str, float] = {}
        # A hook may have replaced a component during the day.
        for component in self.policy.refresh().components:
            with wrap_policy_errors(self.policy, component, f"after {self._briefing.date}"):
                metrics |= {str(name): float(value) for name, value in (component.finish() or {}).items()}
        return metrics

    def _compute_bounds(self, pairs: Pairs, truncations: np.ndarray) -> np.ndarray:
        """Return the policy's weight bound for each of `truncations` that still withholds pairs."""
        policy = self._instance
        bounds = np.full(len(truncations), np.inf)
        for hook, side in zip(BOUND_HOOKS, ("order", "driver"), strict=True):
            indices = np.flatnonzero((truncations[side] >= 0) & (truncations["radius_m"] < np.inf))
            if len(indices):
                try:
                    bounds[indices] = getattr(policy, hook)(pairs.beyond(truncations.take(indices)))
                except Exception as error:
                    raise_if_policy_error(self.policy, policy, self._describe_round(pairs.time_s), error)
                    raise
        return bounds

    def _validate_cells(self, cells: ArrayLike, expected_shape: tuple[int, ...]) -> np.ndarray:
        """Return the destination `cells` of a repositioner as an intp array, or raise InputError."""
        cell_array = np.asarray(cells)
        cell_count = len(self._briefing.grid.cells)
        if cell_array.shape != expected_shape:
            problem = f"shape {cell_array.shape} instead of {expected_shape}"
        elif cell_array.size and cell_array.dtype.kind != "i":
            problem = f"dtype {cell_array.dtype}"
        elif cell_array.size and cell_array.max() >= cell_count:
            problem = f"{cell_array.max()} for {cell_count} cells"
        else:
            return cell_array.astype(np.intp)
        raise InputError(
            f"move() must give each driver an index into briefing.grid.cells, or -1; got {problem}."
        )

    def _validate_driver_indices(self, drivers: ArrayLike) -> np.ndarray:
        """Return `drivers` as an intp array, or raise InputError. Compiled code does not check its indices."""
        indices = np.array(drivers, np.intp)
        driver_count = len(self._briefing.driver_ids)
        distinct, counts = np.unique(indices, return_counts=True)
        invalid = distinct[(distinct < 0) | (distinct >= driver_count) | (counts > 1)]
        if len(invalid):
            raise InputError(
                f"Driver indices must be unique and in [0, {driver_count}); got {invalid[:5].tolist()}."
            )
        return indices

    def _describe_round(self, time_s: float) -> str:
        timestamp = to_timestamps(self._briefing.date, np.array([time_s]))[0]
        return f"in the round at {np.datetime_as_string(timestamp, unit='s')}"
