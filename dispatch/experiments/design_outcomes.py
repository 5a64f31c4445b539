"""Simulation of one day under each experimental design."""

import copy
from dataclasses import dataclass

import numpy as np

from dispatch.experiments.designs import ALTERNATING_DAYS, TIME_BIN_MIN, Design, SplitDesign, SwitchbackDesign
from dispatch.experiments.log import ARMS
from dispatch.experiments.split_planner import SplitPlanner
from dispatch.planning.planner import Planner
from dispatch.planning.resolved_policy import ResolvedPolicy
from dispatch.scenario.run_spec import RunSpec
from hexcommon.errors import InputError
from hexcommon.units import DAY_MIN, DAY_S, MINUTE_S
from simulator.engine.activities import OrderStatus
from simulator.engine.engine import Engine
from simulator.metrics.run_log import RunLog
from simulator.metrics.run_metrics import Metrics

TIME_BIN_S = MINUTE_S * TIME_BIN_MIN
TIME_BINS_PER_DAY = DAY_MIN // TIME_BIN_MIN
_MIN_ARM_SIZE = 1e-9  # It avoids division by zero if an arm has no orders or driver-hours.


@dataclass(frozen=True)
class DesignOutcomes:
    """The outcomes of one day under each design. A fare counts in the 15-minute time bin of its request.

    Each switchback is simulated twice: run 0 starts with the control, and run 1 has the arms exchanged. Over all
    days, both arms therefore face exactly the same demand, and the mean error of an estimator is its bias.

    Attributes
    ----------
    requested_fares
        The fares of all orders, served or not, by time bin.
    is_treated
        For each switchback, the arm by run and time bin.
    income
        For each switchback, the income by run and time bin.
    split_incomes
        For each split design, the incomes of the control and the treatment, extrapolated to the whole city.
    """

    requested_fares: np.ndarray
    is_treated: dict[SwitchbackDesign, np.ndarray]
    income: dict[SwitchbackDesign, np.ndarray]
    split_incomes: dict[SplitDesign, np.ndarray]

    @property
    def global_incomes(self) -> np.ndarray:
        """The day's income with the control throughout, and with the treatment throughout."""
        return self.income[ALTERNATING_DAYS].sum(axis=1)


def simulate_designs(
    run_spec: RunSpec, policies: list[ResolvedPolicy], designs: list[Design]
) -> DesignOutcomes:
    """Simulate the day of `run_spec` under each of `designs`, which must include a switchback.

    `policies` are the trained control and treatment. Each run uses copies of them.
    """
    is_treated: dict[SwitchbackDesign, np.ndarray] = {}
    income: dict[SwitchbackDesign, np.ndarray] = {}
    split_incomes: dict[SplitDesign, np.ndarray] = {}
    # The split designs run last, because the standard planner gives better error messages for a faulty policy.
    for design in reversed(designs):
        # Seeding by name makes a design's draws independent of which other designs are simulated.
        rng = np.random.default_rng([run_spec.seed, run_spec.date.toordinal(), *design.name.encode()])
        if isinstance(design, SplitDesign):
            split_incomes[design] = simulate_split(run_spec, policies, design, rng)
            continue
        [arms] = design.draw_arms(rng, day_count=1)
        control_first_arms = arms != arms[0]
        schedules = [control_first_arms, ~control_first_arms]
        logs = [simulate_switchback(run_spec, policies, schedule) for schedule in schedules]
        is_treated[design] = np.repeat(schedules, TIME_BINS_PER_DAY // len(arms), axis=1)
        income[design] = np.array([_sum_by_time_bin(log, _compute_order_incomes(log)) for log in logs])
    # Every run has the same orders.
    requested_fares = _sum_by_time_bin(logs[0], logs[0].day["fare"])
    return DesignOutcomes(requested_fares, is_treated, income, split_incomes)


def simulate_switchback(run_spec: RunSpec, policies: list[ResolvedPolicy], is_treated: np.ndarray) -> RunLog:
    """Simulate a day of equal blocks, whose arms are `is_treated`. Each round uses the policy of its block."""
    engine = run_spec.build_engine()
    planners = _create_planners(engine, policies)
    block_s = DAY_S / len(is_treated)
    round_s = run_spec.scenario.rules.round_s
    for block_index in np.flatnonzero(np.diff(is_treated)):
        switch_s = engine.day.opens_s + (block_index + 1) * block_s
        engine.run_rounds(planners[int(is_treated[block_index])], switch_s - round_s)
        if engine.is_finished:
            return RunLog.from_engine(engine)
    engine.run_rounds(planners[int(is_treated[-1])])
    return RunLog.from_engine(engine)


def simulate_split(
    run_spec: RunSpec, policies: list[ResolvedPolicy], design: SplitDesign, rng: np.random.Generator
) -> np.ndarray:
    """Simulate a day with a random half of the units treated, and return the control's and treatment's incomes.

    Each is the arm's income per order or driver-hour, multiplied by the whole day's orders or driver-hours.
    """
    engine = run_spec.build_engine()
    planners = _create_planners(engine, policies)
    driver_count = len(engine.driver_ids)
    unit_count = len(engine.day.orders) if design.unit == "order" else driver_count
    is_treated = rng.permutation(unit_count) % 2 == 1
    engine.run_rounds(SplitPlanner(design, planners, is_treated, driver_count))

    log = RunLog.from_engine(engine)
    if design.unit == "order":
        unit_incomes = _compute_order_incomes(log)
        unit_sizes = np.ones(unit_count)
    else:
        drivers = Metrics(log).by_driver.set_index("driver_id").reindex(log.driver_ids, fill_value=0)
        unit_incomes = drivers["income"].to_numpy()
        unit_sizes = drivers["driver_hours"].to_numpy()
    arm_incomes = np.bincount(is_treated, unit_incomes, len(ARMS))
    arm_sizes = np.bincount(is_treated, unit_sizes, len(ARMS))
    return unit_sizes.sum() * arm_incomes / np.maximum(arm_sizes, _MIN_ARM_SIZE)


def _create_planners(engine: Engine, policies: list[ResolvedPolicy]) -> list[Planner]:
    """Return a planner for a copy of each of `policies`, so that the arms share no state with each other."""
    planners = [Planner(copy.deepcopy(policy), engine.make_briefing()) for policy in policies]
    for planner in planners:
        if len(planner.controlled_drivers):
            raise InputError(
                f"Policy {planner.policy.name} controls some drivers all day (its repositioner's `steered` is not "
                "empty), so it cannot be switched off for a block."
            )
    return planners


def _compute_order_incomes(log: RunLog) -> np.ndarray:
    """Return each order's fare if it was completed, and otherwise 0."""
    return np.where(log.final_offers["status"] == OrderStatus.COMPLETED, log.fares, 0.0)


def _sum_by_time_bin(log: RunLog, order_values: np.ndarray) -> np.ndarray:
    time_bin = ((log.day.request_s - log.day.opens_s) // TIME_BIN_S).astype(np.intp)
    return np.bincount(np.clip(time_bin, 0, TIME_BINS_PER_DAY - 1), order_values, TIME_BINS_PER_DAY)
