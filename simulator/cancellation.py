"""The probability that a matched passenger cancels, as a function of the pickup distance.

A curve is a row of probabilities, one at each multiple of CANCEL_STEP_M from CANCEL_STEP_M up.
"""

import numpy as np

from hexcommon.jit.decorators import jit_allocating, jit_inline
from simulator.config import CANCEL_COLUMNS, CANCEL_STEP_M, RulesConfig
from simulator.day import Day

# The mean curve over all orders of the KDD Cup 2020 release (Didi, Chengdu).
MEAN_CURVE = (0.0349, 0.0387, 0.0418, 0.0501, 0.0592, 0.0746, 0.0857, 0.0985, 0.1123, 0.1272)


def build_mean_curve(rules: RulesConfig) -> np.ndarray:
    """Return MEAN_CURVE, scaled as `rules` specify, as an array with one row."""
    return np.array([MEAN_CURVE]) * _get_cancel_scale(rules)


def build_order_curves(day: Day, rules: RulesConfig) -> np.ndarray:
    """Return one curve per order if `day` has CANCEL_COLUMNS, and otherwise the single mean curve."""
    if not set(CANCEL_COLUMNS) <= set(day.orders):
        return build_mean_curve(rules)
    curves = day.orders[list(CANCEL_COLUMNS)].to_numpy(float)
    filled_curves = np.where(np.isnan(curves), MEAN_CURVE, curves)
    return np.ascontiguousarray(filled_curves * _get_cancel_scale(rules))


@jit_inline
def compute_cancel_probability(curves: np.ndarray, row: int, pickup_m: float) -> float:
    """Interpolate `curves[row]` linearly at `pickup_m`.

    The curve is constant before its first point. After its last point it is extrapolated, but never decreases.
    """
    position = max(pickup_m * (1 / CANCEL_STEP_M) - 1, 0.0)
    left_index = min(int(position), curves.shape[1] - 2)
    left_value = curves[row, np.uint64(left_index)]
    right_value = curves[row, np.uint64(left_index + 1)]
    offset = position - left_index
    if offset > 1 and right_value < left_value:
        return min(right_value, 1.0)
    return min(left_value + (right_value - left_value) * offset, 1.0)


@jit_inline
def compute_completion_probability(mean_curve: np.ndarray, pickup_m: float) -> float:
    """Return the probability that a passenger matched at `pickup_m` does not cancel, under `mean_curve`."""
    return 1 - compute_cancel_probability(mean_curve, 0, pickup_m)


@jit_allocating
def compute_cancel_probabilities(mean_curve: np.ndarray, pickup_m: np.ndarray) -> np.ndarray:
    """Return the cancellation probability under `mean_curve` at each distance in `pickup_m`."""
    probabilities = np.empty(len(pickup_m))
    for i in range(len(probabilities)):
        probabilities[i] = compute_cancel_probability(mean_curve, 0, pickup_m[i])
    return probabilities


def _get_cancel_scale(rules: RulesConfig) -> float:
    return 0.0 if rules.cancellation == "none" else rules.cancel_scale
