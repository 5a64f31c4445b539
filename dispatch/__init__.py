"""Hexdispatch: replay a city's ride orders, and compare dispatch policies."""

lazy from dispatch.calibration.calibrate import Calibration, calibrate
lazy from dispatch.calibration.validate import Validation, validate
lazy from dispatch.dispatcher import Dispatcher
lazy from dispatch.experiments.analysis import Analysis, analyse_experiment
lazy from dispatch.experiments.plan import Plan, plan_experiment
lazy from dispatch.matching.matcher import match
lazy from dispatch.planning.policy import Policy, Pricer, Repositioner
lazy from dispatch.planning.policy_history import History
lazy from dispatch.policies.change_points import Changes
lazy from dispatch.policies.service import ServiceTerms
lazy from dispatch.runs.check_policy import check_policy
lazy from dispatch.runs.generate import generate, write_generated
lazy from dispatch.runs.run import Run
lazy from dispatch.runs.simulate import simulate
lazy from dispatch.scenario.loading import load_scenario
lazy from dispatch.scenario.schema import Scenario
lazy from dispatch.study.compare import compare
lazy from dispatch.study.find_changes import find_changes
lazy from dispatch.study.learn import learn
lazy from dispatch.study.learn_policy import FittedPolicy
lazy from dispatch.study.learn_values import Fit
lazy from dispatch.study.results import Study
lazy from dispatch.study.sweep import Sweep, sweep
lazy from hexcommon.errors import InputError
lazy from simulator.observation.briefing import Briefing
lazy from simulator.observation.conditions import Conditions
lazy from simulator.observation.free_drivers import FreeDrivers
lazy from simulator.observation.pairs import Pairs
lazy from simulator.readers import open_orders

__all__ = [
    "Analysis",
    "Briefing",
    "Calibration",
    "Changes",
    "Conditions",
    "Dispatcher",
    "Fit",
    "FittedPolicy",
    "FreeDrivers",
    "History",
    "InputError",
    "Pairs",
    "Plan",
    "Policy",
    "Pricer",
    "Repositioner",
    "Run",
    "Scenario",
    "ServiceTerms",
    "Study",
    "Sweep",
    "Validation",
    "analyse_experiment",
    "calibrate",
    "check_policy",
    "compare",
    "find_changes",
    "generate",
    "learn",
    "load_scenario",
    "match",
    "open_orders",
    "plan_experiment",
    "simulate",
    "sweep",
    "validate",
    "write_generated",
]
