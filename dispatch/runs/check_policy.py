"""Contract checks that every policy should pass, whether built-in or user-defined."""

import copy

import cloudpickle
import numpy as np
import pandas as pd

from dispatch.planning.policy import BOUND_HOOKS
from dispatch.planning.policy_errors import summarize_exception
from dispatch.planning.resolved_policy import ResolvedPolicy
from dispatch.policies.loader import PolicyLike, make_policy
from dispatch.runs.generate import generate
from dispatch.runs.run import Run
from dispatch.runs.simulate import simulate
from dispatch.scenario.schema import Scenario
from hexcommon.errors import InputError

DRIVER_COUNT = 60
# Bounds matter only where each order has many candidate drivers.
DENSE_DRIVER_COUNT = 20 * DRIVER_COUNT
COMPARED_ORDER_COUNT = 100


def check_policy(policy: PolicyLike) -> None:
    """Simulate a policy on a small synthetic city, and check that it follows the `Policy` contract.

    The policy must be picklable, return one finite weight per pair, serve some orders, give the same result for
    the same seed, and handle a day with one order and a day with no drivers. If it defines bounds, they must not
    change any match.

    Parameters
    ----------
    policy : str, Policy or type
        A policy specification such as `"mine.py:Mine"`, an instance or a class.

    Raises
    ------
    InputError
        If a check fails. The message names the check.
    """
    resolved_policy = make_policy(policy, Scenario())
    name = resolved_policy.name
    orders = generate(days=3, settings={"city.orders_per_day": 3000})
    try:
        unpickled_policy = cloudpickle.loads(cloudpickle.dumps(resolved_policy))
    except Exception as error:
        raise InputError(
            f"Policy {name} cannot be pickled for a worker; open files in `start`. {summarize_exception(error)}"
        ) from error

    first_run = _simulate_last_day(resolved_policy, orders, DRIVER_COUNT)
    second_run = _simulate_last_day(unpickled_policy, orders, DRIVER_COUNT)
    if not first_run.matched:
        raise InputError(f"Policy {name} served no order. With refuse_negative, some weights must be >= 0.")
    if not first_run.orders.equals(second_run.orders):
        raise InputError(
            f"Policy {name} gave two results for one seed. Seed any randomness with briefing.seed."
        )
    if resolved_policy.bound_hooks:
        _check_bounds(resolved_policy, orders)

    earlier_orders = orders[orders["request_time"].dt.date < first_run.date]
    _simulate_last_day(resolved_policy, pd.concat([earlier_orders, orders.tail(1)]), DRIVER_COUNT)
    _simulate_last_day(resolved_policy, orders, driver_count=0)


def _check_bounds(policy: ResolvedPolicy, orders: pd.DataFrame) -> None:
    """Raise InputError if `policy` matches the first orders differently when its bounds are infinite."""
    unbounded_instance = copy.deepcopy(policy.instance)
    for hook in BOUND_HOOKS:
        vars(unbounded_instance)[hook] = lambda pairs: np.full(len(pairs), np.inf)
    unbounded_policy = ResolvedPolicy.from_policy(unbounded_instance)
    actual_m = _simulate_last_day(policy, orders, DENSE_DRIVER_COUNT).orders["pickup_m"]
    expected_m = _simulate_last_day(unbounded_policy, orders, DENSE_DRIVER_COUNT).orders["pickup_m"]
    if not np.allclose(actual_m[:COMPARED_ORDER_COUNT], expected_m[:COMPARED_ORDER_COUNT], equal_nan=True):
        raise InputError(
            f"Policy {policy.name} makes other matches without its bounds, so they are too low. "
            f"Raise {' or '.join(BOUND_HOOKS)}."
        )


def _simulate_last_day(policy: ResolvedPolicy, orders: pd.DataFrame, driver_count: int) -> Run:
    return simulate(
        orders=orders,
        policy=copy.deepcopy(policy.instance),
        day=orders["request_time"].max().date(),
        drivers=driver_count,
        settings={"reading.keep_outliers": True},
    )
