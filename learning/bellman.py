"""The formulas of Xu et al. (KDD 2018), compiled: transitions, their TD targets, and the advantage of a pair.

Times are in buckets. A `position` is a fractional row index into a table of values, and a `span` is a duration.
"""

import math

import numpy as np

from hexcommon.jit.decorators import jit_allocating, jit_inline, make_record_dtype

# The values of `Stretches.state`.
FREE = 0
BUSY = 1
OFF = 2

# `Transitions` documents the fields.
TRANSITION = make_record_dtype(
    bucket="i4", cell="i4", next_cell="i4", driver="i4", span="f4", reward="f4", discount="f4"
)

# The rows of a table of TD targets by cell: the sum of the targets, and their count.
SUM_ROW = 0
VISITS_ROW = 1


@jit_inline
def _compute_discounted_reward(fare: float, span: float, discount: float, gamma: float) -> float:
    """Compute `spread_reward` from a precomputed `discount` of gamma^span."""
    if gamma == 1:
        return fare
    return fare * (1 - discount) / (span * (1 - gamma)) if span > 1 else fare


@jit_allocating
def spread_reward(fare: float, span: float, gamma: float) -> float:
    """Return the discounted value of a fare that is paid evenly over a ride (Xu et al., KDD 2018).

    Parameters
    ----------
    fare : float
        The fare R.
    span : float
        The duration k of the ride, in buckets.
    gamma : float
        The discount factor per bucket.

    Returns
    -------
    float
        R_gamma = (R / k) (1 - gamma^k) / (1 - gamma), or R if k <= 1 or gamma = 1.
    """
    return _compute_discounted_reward(fare, span, gamma**span, gamma)


@jit_inline
def interpolate_value(table: np.ndarray, position: float, cell: int) -> float:
    """Interpolate column `cell` of `table` linearly at `position`, which is clamped to the table's rows."""
    position = min(max(position, 0.0), len(table) - 1.0)
    row = min(int(position), len(table) - 2)
    earlier_value = table[np.uint64(row), np.uint64(cell)]
    later_value = table[np.uint64(row + 1), np.uint64(cell)]
    return earlier_value + (later_value - earlier_value) * (position - row)


@jit_inline
def compute_advantage(
    table: np.ndarray,
    gamma: float,
    log_gamma: float,
    position: float,
    fare: float,
    span: float,
    start_cell: int,
    end_cell: int,
) -> float:
    """Return A = R_gamma + gamma^k V(end_cell, t + k) - V(start_cell, t), with t = `position` and k = `span`."""
    discount = math.exp(span * log_gamma)
    end_value = discount * interpolate_value(table, position + span, end_cell)
    reward = _compute_discounted_reward(fare, span, discount, gamma)
    return reward + end_value - interpolate_value(table, position, start_cell)


def compute_discounted_maxima(table: np.ndarray, gamma: float) -> np.ndarray:
    """Return, for each row t and cell of `table`, a non-negative upper bound on gamma^k V(t + k) over all k >= 0."""
    maxima = np.maximum(table, 0)
    is_rising = np.diff(table, axis=0) + math.log(gamma) * table[:-1] > 0
    for row in reversed(range(len(table) - 1)):
        before_next_row = np.where(is_rising[row], table[row + 1], 0.0)
        maxima[row] = np.maximum(maxima[row], np.maximum(before_next_row, gamma * maxima[row + 1]))
    return maxima


@jit_inline
def bound_advantage(
    table: np.ndarray,
    maxima: np.ndarray,
    gamma: float,
    position: float,
    fare: float,
    span: float,
    end_cell: int,
) -> float:
    """Return an upper bound on `compute_advantage` without its start value, for `span` and any longer duration.

    `maxima` is the result of `compute_discounted_maxima`.
    """
    end_position = position + span
    discount = gamma**span
    next_row = min(max(math.floor(end_position) + 1, 0), len(table) - 1)
    end_value = interpolate_value(table, end_position, end_cell)
    slope = table[next_row, end_cell] - table[max(next_row - 1, 0), end_cell]
    # Until the next row, a discounted value that starts by falling keeps falling, or stays negative.
    is_rising = slope + math.log(gamma) * end_value > 0
    before_next_row = max(end_value, table[next_row, end_cell]) if is_rising else end_value
    after_next_row = gamma ** max(next_row - end_position, 0.0) * maxima[next_row, end_cell]
    return _compute_discounted_reward(fare, span, discount, gamma) + discount * max(
        before_next_row, after_next_row
    )


@jit_allocating
def accumulate_targets(
    transitions: np.ndarray, columns: np.ndarray, table: np.ndarray, totals: np.ndarray
) -> None:
    """Add each transition's R_gamma + gamma^k V(s') to `totals[fold, SUM_ROW, cell]`, and count it in VISITS_ROW.

    `columns` maps the transitions' cells to those of `table`, and the folds partition the drivers. V(s') is read
    at least one bucket later, so that one backward pass is exact.
    """
    for transition in transitions:
        next_position = transition.bucket + max(float(transition.span), 1.0)
        next_value = interpolate_value(table, next_position, columns[transition.next_cell])
        fold = transition.driver % len(totals)
        cell = columns[transition.cell]
        totals[fold, SUM_ROW, cell] += transition.reward + transition.discount * next_value
        totals[fold, VISITS_ROW, cell] += 1


@jit_allocating
def build_transitions(
    driver: np.ndarray,
    state: np.ndarray,
    start_s: np.ndarray,
    end_s: np.ndarray,
    start_cell: np.ndarray,
    end_cell: np.ndarray,
    fare: np.ndarray,
    last_request_s: float,
    bucket_s: float,
    gamma: float,
    transitions: np.ndarray,
) -> int:
    """Convert the columns of `Stretches` to records in the buffer `transitions`, and return their count.

    A free driver makes one transition per bucket. A ride's transition starts where the previous transition ended,
    so it includes the wait for the match. Waiting stops at `last_request_s`, after which the data have no demand.
    """
    driver_count = driver.max() + 1
    # The start of each driver's next transition. The time is NaN while the driver is off duty.
    since_s = np.full(driver_count, np.nan)
    since_cell = np.zeros(driver_count, np.int32)
    count = 0
    for i in range(len(driver)):
        driver_index = driver[i]
        if np.isnan(since_s[driver_index]):
            since_s[driver_index] = start_s[i]
            since_cell[driver_index] = start_cell[i]
        while since_s[driver_index] < last_request_s:
            from_s = since_s[driver_index]
            if state[i] == FREE:
                until_s = min(from_s + bucket_s, last_request_s)
                if until_s > end_s[i]:
                    break
                is_nearer_start = until_s - start_s[i] < end_s[i] - until_s
                next_cell = start_cell[i] if is_nearer_start else end_cell[i]
            elif state[i] == BUSY:
                until_s = end_s[i]
                next_cell = end_cell[i]
            else:
                until_s = start_s[i]
                next_cell = start_cell[i]

            if until_s > from_s >= 0:
                span = (until_s - from_s) / bucket_s
                transition = transitions[count]
                transition.bucket = from_s // bucket_s
                transition.cell = since_cell[driver_index]
                transition.next_cell = next_cell
                transition.driver = driver_index
                transition.span = span
                transition.discount = gamma**span
                transition.reward = 0
                if state[i] == BUSY:
                    wait_span = (start_s[i] - from_s) / bucket_s
                    ride_span = span - wait_span
                    ride_reward = _compute_discounted_reward(fare[i], ride_span, gamma**ride_span, gamma)
                    transition.reward = gamma**wait_span * ride_reward
                count += 1
            since_s[driver_index] = until_s
            since_cell[driver_index] = next_cell
            if state[i] != FREE:
                break
        if state[i] == OFF:
            since_s[driver_index] = np.nan
    return count
