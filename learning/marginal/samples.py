"""The training samples that a policy records during a day, and their TD errors.

Without a matched driver, the round would have given the order to the runner-up, deferred it for a driver who is
about to become free, or lost it. The difference in surplus is the driver's dual price in that round's matching. A
driver's marginal value is the expected sum of future dual prices. Money is in units of the mean fare.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from hexcommon.jit.decorators import jit_allocating, jit_inline, make_record_dtype
from learning.bellman import interpolate_value

STEP_S = 600.0
FEATURE_COUNT = 10

# The status of a driver in a sample: free, about to become free, or just matched to a ride that ends in the cell.
IDLE = 0
ARRIVING = 1
ASSIGNED = 2
DRIVER_STATUSES = (IDLE, ARRIVING, ASSIGNED)

# The rows of the `step_totals` of `compute_td_errors`.
ERROR_ROW = 0
SLOPE_ROW = 1

# `features` describe the supply and demand around `cell` at the time of the sample.
STATE = make_record_dtype(time_s="f4", cell="i4", features=("f4", FEATURE_COUNT))
# Each driver's nodes form a linked list through `next`. `match` is -1 unless the driver was matched in this state.
NODE = make_record_dtype(state=STATE, status="i4", next="i4", match="i4")
# One way to serve an order. A `probability` of 0 means that the option did not exist.
OPTION = make_record_dtype(driver=STATE, end_s="f4", probability="f4", cost="f4")
MATCH = make_record_dtype(fare="f4", dest=STATE, chosen=OPTION, runner_up=OPTION, deferred=OPTION)


class TrainingSamples(NamedTuple):
    """The samples of one day."""

    nodes: np.ndarray  # NODE records.
    matches: np.ndarray  # MATCH records.
    # For each step, the sum of the measured counts of free drivers, and the number of counts.
    free_totals: np.ndarray


@jit_allocating
def compute_td_errors(
    table: np.ndarray,
    feature_weights: np.ndarray,
    samples: TrainingSamples,
    trace_decay_s: float,
    step_totals: np.ndarray,
) -> np.ndarray:
    """Return each node's TD(lambda) error. The trace has the time constant `trace_decay_s`, and ends at a match.

    The one-step errors of each step are added to `step_totals[ERROR_ROW]`. Their decrease per unit of the time price
    is added to `step_totals[SLOPE_ROW]`.
    """
    nodes = samples.nodes
    last_step = step_totals.shape[1] - 1
    values = np.empty(len(nodes))
    errors = np.zeros(len(nodes))
    for k in range(len(nodes) - 1, -1, -1):
        node = nodes[k]
        now_s = node.state.time_s
        values[k] = _compute_value(table, feature_weights, node.state, now_s, node.status)
        if node.match >= 0:
            match = samples.matches[node.match]
            surplus, duration_s = _compute_surplus(table, feature_weights, match, match.chosen, IDLE)
            alternative_surplus, alternative_s = _compute_surplus(
                table, feature_weights, match, match.runner_up, IDLE
            )
            deferred_surplus, deferred_s = _compute_surplus(
                table, feature_weights, match, match.deferred, ARRIVING
            )
            if deferred_surplus > alternative_surplus:
                alternative_surplus = deferred_surplus
                alternative_s = deferred_s
            if surplus > alternative_surplus:
                errors[k] = surplus - alternative_surplus
                step = min(int((now_s + match.chosen.end_s) / 2 / STEP_S), last_step)
                step_totals[ERROR_ROW, step] += errors[k]
                step_totals[SLOPE_ROW, step] += duration_s - alternative_s
        elif node.next >= 0:
            gap_s = nodes[node.next].state.time_s - now_s
            value_change = values[node.next] - values[k]
            trace = 1.0 if nodes[node.next].match >= 0 else math.exp(-gap_s / trace_decay_s)
            errors[k] = value_change + trace * errors[node.next]
            step = min(int(now_s / STEP_S), last_step)
            step_totals[ERROR_ROW, step] += value_change
            step_totals[SLOPE_ROW, step] += gap_s
    return errors


@jit_inline
def _compute_value(
    table: np.ndarray, feature_weights: np.ndarray, state: Any, time_s: float, status: int
) -> float:
    """Return the marginal value at `time_s` of a driver with `status`, in the cell and with the features of `state`."""
    value = interpolate_value(table, time_s / STEP_S - 0.5, state.cell)
    for k in range(FEATURE_COUNT):
        value += feature_weights[status, k] * state.features[k]
    return value


@jit_inline
def _compute_surplus(
    table: np.ndarray, feature_weights: np.ndarray, match: Any, option: Any, status: int
) -> tuple[float, float]:
    """Return the expected surplus of `option` and its expected driver time, or zeros if rejecting it is better."""
    if option.probability <= 0:
        return 0.0, 0.0
    end_value = _compute_value(table, feature_weights, match.dest, option.end_s, ASSIGNED)
    start_value = _compute_value(table, feature_weights, option.driver, option.driver.time_s, status)
    surplus = match.fare - option.cost + end_value - start_value
    if surplus <= 0:
        return 0.0, 0.0
    return option.probability * surplus, option.probability * (option.end_s - option.driver.time_s)
