"""The `marginal` policy, and its training on simulations of past days."""

import copy
import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from dispatch.planning.planner import Planner
from dispatch.planning.policy import NamedArrays, Policy
from dispatch.planning.policy_history import History, select_recent_days
from dispatch.planning.resolved_policy import ResolvedPolicy
from dispatch.policies.marginal.sample_buffer import TrainingSampleBuffer, record_drivers, record_matches
from dispatch.policies.marginal.value_state import ARRIVING_DRIVER, build_value_state, update_supply
from dispatch.policies.marginal.weights import ORDER_ALTERNATIVES, compute_surplus_weights
from dispatch.policies.service import ServiceTerms
from dispatch.policies.service_shortfall import TIME_COST_FRACTION
from dispatch.scenario.capabilities import Capability
from dispatch.scenario.run_spec import RunSpec
from hexcommon.errors import InputError
from hexcommon.units import MINUTE_S
from learning.marginal.fit import apply_concordance_penalty, refit_value_function
from learning.marginal.samples import TrainingSamples
from learning.marginal.value_function import MarginalValueFunction
from learning.transitions import Transitions
from simulator.observation.briefing import Briefing
from simulator.observation.pairs import Pairs

SUPPLY_UPDATE_INTERVAL_S = 20.0
# `revisit_s` is capped, so that a refused pair is offered at least this many times within a typical order timeout.
MIN_OFFERS_PER_TIMEOUT = 3

SOURCE_TRAINING_PASSES = 2
TARGET_TRAINING_PASSES = 3
# The n-th fit moves the value function 1 / n of the way to the new estimate, but at least this fraction.
MIN_STEP_SIZE = 0.3
DEMAND_FORECAST_DAYS = 5
# The weight of the concordance penalty if `learning.weight` is not set.
DEFAULT_PENALTY_WEIGHT = 30.0

# One unit of a floor's bonus, in mean fares.
BONUS_UNIT_FARES = 0.25


class Marginal(Policy):
    """Weighs a pair by its surplus over what the driver and the order can each expect by waiting.

    The weight is (1 - c) (R + M(destination) - M(driver)) - H, and a negative one is refused. Here c is the
    cancellation probability, R is the fare, M is the marginal value of a driver, and H is the expected gain of
    holding the order for a driver who is about to become free. M is fitted to the policy's own rounds: first in
    training simulations of past days, and then after each day that it runs.

    Attributes
    ----------
    hold_s : float
        An order may be held for a driver whose ride ends within this time.
    hold_share : float
        The fraction of the gain with that driver that counts toward H.
    slack : float
        How fast all values fall as the city's free drivers exceed their baseline number.
    pickup_charge : float
        The cost of each second of pickup beyond that of the order's nearest driver, as a multiple of the mean fare
        per second. It keeps noise in M from selecting a distant driver.
    value_function
        The fitted M, or None before the first call of `learn`.
    """

    needs_history = True
    needs_run_specs = True
    refuse_negative = True
    revisit_s = SUPPLY_UPDATE_INTERVAL_S
    _learning_capabilities = frozenset({Capability.TRANSFER_PENALTY})

    # These were tuned with benchmarks/tune_policies.py.
    hold_s = 140.0
    hold_share = 0.9
    slack = 0.1
    pickup_charge = 0.4

    _solo_only_parameters = ("hold_s", "hold_share")

    def __init__(self) -> None:
        self.value_function: MarginalValueFunction | None = None
        self._source_value_function: MarginalValueFunction | None = None
        # The latest samples of each recent day, by the ordinal of its date.
        self._samples_by_day: dict[int, TrainingSamples] = {}
        self._has_new_samples = False
        self._fit_count = 0

    def learn(self, history: History) -> None:
        recent_days = select_recent_days(history.source + history.target)
        forecast_days = max(recent_days, history.target[-DEMAND_FORECAST_DAYS:], key=len)
        if self.value_function is None:
            self._train_from_scratch(history, forecast_days, recent_days)
        else:
            self.value_function = self.value_function.estimate_demand(forecast_days)
            if self._has_new_samples:
                self._refit_value_function(history, recent_days)
        # The `+value` repositioner imports this module, so it is recognised by its method and not by its class.
        use_value_function = getattr(self.repositioner, "use_value_function", None)
        if use_value_function:
            use_value_function(self.value_function)

    def start(self, briefing: Briefing) -> None:
        if self.value_function is None:
            raise InputError("The policy has no values yet. Let it learn from earlier days.")
        wait_price = self.service_terms.wait_price if self.service_terms else 0.0
        self._state = build_value_state(
            self.value_function,
            briefing,
            wait_cost_per_s=wait_price / MINUTE_S,
            extra_pickup_cost_per_s=self.pickup_charge
            * self.value_function.mean_fare
            / self.value_function.mean_ride_s,
            # With shared rides, a vehicle is already a candidate before its rides end, so no order is held.
            max_hold_s=0.0 if briefing.is_pooling else self.hold_s,
            hold_discount=self.hold_share,
            supply_sensitivity=self.slack,
        )
        self._sample_buffer: TrainingSampleBuffer | None = None
        if not self._learning_disabled:
            self._sample_buffer = TrainingSampleBuffer.from_driver_count(len(briefing.driver_ids))
        self._date = briefing.date
        self._next_supply_update_s = -math.inf
        self._alternatives_by_order = np.empty(0, ORDER_ALTERNATIVES)
        self._max_revisit_s = briefing.rules.mean_timeout_s / MIN_OFFERS_PER_TIMEOUT

    def weigh(self, pairs: Pairs) -> np.ndarray:
        now_s = pairs.time_s
        # `matched` samples the drivers only in a round that has updated the supply.
        self._round_supply: np.ndarray | None = None
        if now_s >= self._next_supply_update_s:
            self._round_supply = self._refresh_supply(pairs)
        if pairs.order_count > len(self._alternatives_by_order):
            self._alternatives_by_order = np.zeros(2 * pairs.order_count, ORDER_ALTERNATIVES)
        order_indices, _, pickup_m = pairs.edges()
        self._weights = np.empty(len(order_indices))
        compute_surplus_weights(
            self._state,
            now_s,
            pairs.requests(),
            order_indices,
            pickup_m,
            pairs.pickup_s,
            pairs.driver_cell,
            pairs.insertions(),
            self._weights,
            self._alternatives_by_order,
        )
        return self._weights

    def matched(self, pairs: Pairs, chosen: np.ndarray) -> None:
        if self._sample_buffer is None:
            return
        self._sample_buffer = self._sample_buffer.ensure_capacity()
        if len(chosen):
            order_indices, driver_indices, pickup_m = pairs.edges()
            record_matches(
                self._state,
                self._sample_buffer,
                pairs.time_s,
                pairs.requests(),
                order_indices,
                driver_indices,
                pickup_m,
                pairs.pickup_s,
                pairs.driver_cell,
                pairs.insertions(),
                self._weights,
                self._alternatives_by_order,
                chosen,
            )
        if self._round_supply is not None:
            record_drivers(self._state, self._sample_buffer, pairs.time_s, self._round_supply)

    def finish(self) -> dict[str, float]:
        # The day's buffers are released, because the policy may be copied or sent to another process.
        self._alternatives_by_order = np.empty(0, ORDER_ALTERNATIVES)
        if self._sample_buffer is not None:
            self._samples_by_day[self._date.toordinal()] = self._sample_buffer.to_samples(self._state)
            self._has_new_samples = True
            self._sample_buffer = None
        return {}

    def _export_arrays(self) -> NamedArrays:
        assert self.value_function
        return self.value_function.to_arrays()

    def _restore_arrays(self, arrays: NamedArrays) -> None:
        self.value_function = MarginalValueFunction.from_arrays(arrays)

    def _refresh_supply(self, pairs: Pairs) -> np.ndarray:
        """Update the state from all drivers on duty in the round of `pairs`, and return their records."""
        self._next_supply_update_s = (pairs.time_s // SUPPLY_UPDATE_INTERVAL_S + 1) * SUPPLY_UPDATE_INTERVAL_S
        supply = pairs.supply(math.inf)
        if len(supply) > len(self._state.arriving_drivers):
            self._state = replace(self._state, arriving_drivers=np.zeros(2 * len(supply), ARRIVING_DRIVER))
        update_supply(self._state, pairs.time_s, pairs.order_count, supply)
        self._apply_service_bonuses()
        return supply

    def _apply_service_bonuses(self) -> None:
        """Copy the bonuses of `service_terms` into the state, and raise `value_scale` with the mean bonus.

        A bonus then counts as part of the fare, also when an order is held. Drivers are worth more when rides pay more.
        """
        if not self.service_terms:
            return
        bonuses = self.service_terms.get_bonuses()
        if bonuses is None:
            return
        self.service_terms.bonus_applied = True
        bonus_unit = BONUS_UNIT_FARES * self._state.parameters[0]["mean_fare"]
        self._state.service_bonus[:] = bonus_unit * bonuses.by_cell
        self._state.statistics[0]["value_scale"] *= 1 + TIME_COST_FRACTION * BONUS_UNIT_FARES * bonuses.mean

    def _train_from_scratch(
        self, history: History, forecast_days: Sequence[Transitions], recent_days: Sequence[Transitions]
    ) -> None:
        """Initialise the value function, and train it on the source days, if they are used, and on `recent_days`."""
        if not history.run_specs:
            raise InputError("There are no past days to train on: history.run_specs is empty.")
        radius_m = history.run_specs[0].scenario.rules.radius_m
        self.value_function = MarginalValueFunction.from_transitions(
            history.source + history.target, radius_m
        )
        if history.source and history.rules.weight != 0:
            source_forecast_days = history.source[-DEMAND_FORECAST_DAYS:]
            recent_source_days = select_recent_days(history.source)
            self._run_training_passes(
                history, source_forecast_days, recent_source_days, SOURCE_TRAINING_PASSES
            )
            self._source_value_function = self.value_function
            pass_count = TARGET_TRAINING_PASSES
        else:
            pass_count = SOURCE_TRAINING_PASSES + TARGET_TRAINING_PASSES
        self._run_training_passes(history, forecast_days, recent_days, pass_count)

    def _run_training_passes(
        self,
        history: History,
        forecast_days: Sequence[Transitions],
        training_days: Sequence[Transitions],
        pass_count: int,
    ) -> None:
        """Forecast demand from `forecast_days`, and then simulate `training_days` and refit, `pass_count` times."""
        assert self.value_function
        self.value_function = self.value_function.estimate_demand(forecast_days)
        ordinals = {day.record.ordinal for day in training_days}
        run_specs = [run_spec for run_spec in history.run_specs if run_spec.date.toordinal() in ordinals]
        for _ in range(pass_count):
            for run_spec in run_specs:
                self._simulate_training_day(run_spec)
            self._refit_value_function(history, training_days)

    def _simulate_training_day(self, run_spec: RunSpec) -> None:
        """Simulate `run_spec` to collect its samples, without the repositioner and floor, which are not fitted yet."""
        # The shallow copy shares `_samples_by_day`, so its `finish` stores the samples for this policy.
        training_policy = copy.copy(self)
        training_policy.repositioner = None
        training_policy.pricer = copy.deepcopy(self.pricer)
        if self.service_terms:
            training_policy.service_terms = ServiceTerms(wait_price=self.service_terms.wait_price)
        engine = run_spec.build_engine()
        planner = Planner(ResolvedPolicy.from_policy(training_policy), engine.make_briefing())
        engine.run_rounds(planner)
        planner.finish_day()

    def _refit_value_function(self, history: History, days: Sequence[Transitions]) -> None:
        """Move the value function toward its fit to the samples of `days`, and discard all other samples."""
        assert self.value_function
        self._fit_count += 1
        self._has_new_samples = False
        ordinals = {day.record.ordinal for day in days}
        self._samples_by_day = {
            ordinal: samples for ordinal, samples in self._samples_by_day.items() if ordinal in ordinals
        }
        daily_samples = list(self._samples_by_day.values())
        if not daily_samples:
            return
        step_size = max(1 / self._fit_count, MIN_STEP_SIZE)
        self.value_function = refit_value_function(self.value_function, daily_samples, step_size)
        if self._source_value_function:
            penalty_weight = DEFAULT_PENALTY_WEIGHT if history.rules.weight is None else history.rules.weight
            self.value_function = apply_concordance_penalty(
                self.value_function,
                self._source_value_function,
                daily_samples,
                penalty_weight,
                history.rules.margin,
            )
