"""The compiled state of an answer-rate floor: each district's shortfall, and the bonus that results from it."""

import math
from typing import NamedTuple

import numpy as np

from dispatch.planning.policy import RELOCATION_BONUS_FACTOR
from hexcommon.jit.decorators import cache_signature, jit_allocating, make_record_dtype
from hexcommon.units import HOUR_S

# Hourly tables cover two calendar days, because a service day may run past midnight.
HOUR_COUNT = 48

# This is added to both terms of a ratio of order counts, so that small counts have little effect.
ORDER_PSEUDOCOUNT = 10.0

# A district's bonus rises by one unit for each SHORTFALL_PER_UNIT + SHORTFALL_FRACTION_PER_UNIT * order_count
# orders of shortfall. It starts to rise SHORTFALL_MARGIN orders early, because a small district cannot catch up.
SHORTFALL_PER_UNIT = 0.5
SHORTFALL_FRACTION_PER_UNIT = 0.01
SHORTFALL_MARGIN = 1.0
MAX_BONUS_UNITS = 20.0

# A ride of mean duration is charged this fraction of the mean bonus, because other orders lose the driver's time.
TIME_COST_FRACTION = 0.5

# With `floor="closest"`, the target is this much below the answer rate of `closest`.
ANSWER_RATE_TOLERANCE = 0.01

# Under `closest`, the log of the answer rate is roughly proportional to this power of the orders per driver.
LOAD_EXPONENT = 1.5

# The decay per round of the moving mean and variance of the weights.
WEIGHT_STATISTICS_DECAY = 0.999

DISTRICT_SHORTFALL = make_record_dtype(
    order_count="f8",  # the district's size, which scales its bonus and weighs it in the mean bonus
    shortfall="f8",  # the orders that the floor requires, minus those that were matched
    bonus="f8",
)
SHORTFALL_TOTALS = make_record_dtype(
    counting_delay_s="f8",  # An order adds to the shortfall only this long after its request.
    counted_orders="i8",
    last_request_s="f8",  # of the counted orders
    total_duration_s="f8",  # of the counted orders
    recent_orders="f8",  # a sum that decays with a time constant of one hour
    expected_recent_orders="f8",  # the same sum at the baseline load
    effective_round_count="f8",  # the denominator of the two moving averages
    weight_mean="f8",
    weight_variance="f8",
    mean_bonus="f8",
)


class ShortfallState(NamedTuple):
    """The state of a floor during one day."""

    totals: np.ndarray  # one SHORTFALL_TOTALS record
    districts: np.ndarray  # one DISTRICT_SHORTFALL record per district
    district_by_cell: np.ndarray
    target_rates: np.ndarray  # answer rates, by hour and district
    baseline_load: np.ndarray  # orders per second and driver on duty, by hour; empty for a fixed floor


@cache_signature
@jit_allocating
def update_shortfalls(state: ShortfallState, now_s: float, on_duty_count: int, orders: np.ndarray) -> None:
    """Add each order's target rate to its district's shortfall once it is old enough, and update the bonuses."""
    totals = state.totals[0]
    is_fixed_floor = len(state.baseline_load) == 0
    cutoff_s = now_s - totals.counting_delay_s
    while totals.counted_orders < len(orders) and orders[totals.counted_orders].request_s <= cutoff_s:
        order = orders[totals.counted_orders]
        hour = min(max(int(order.request_s / HOUR_S), 0), HOUR_COUNT - 1)
        district_index = state.district_by_cell[order.origin_cell]
        district = state.districts[district_index]
        target_rate = state.target_rates[hour, district_index]
        if is_fixed_floor:
            district.shortfall += target_rate
            district.order_count += 1
        else:
            if totals.counted_orders > 0:
                # Predict the rate of `closest` at today's load from its rate at the baseline load.
                elapsed_s = min(max(order.request_s - totals.last_request_s, 0.0), HOUR_S)
                decay = math.exp(-elapsed_s / HOUR_S)
                expected_orders = state.baseline_load[hour] * on_duty_count * elapsed_s
                totals.recent_orders = decay * totals.recent_orders + 1
                totals.expected_recent_orders = decay * totals.expected_recent_orders + expected_orders
                relative_load = (totals.recent_orders + ORDER_PSEUDOCOUNT) / (
                    totals.expected_recent_orders + ORDER_PSEUDOCOUNT
                )
                target_rate **= relative_load**LOAD_EXPONENT
            district.shortfall += target_rate - ANSWER_RATE_TOLERANCE
        totals.total_duration_s += order.duration_s
        totals.last_request_s = order.request_s
        totals.counted_orders += 1

    weighted_bonus_sum = 0.0
    total_order_count = 0.0
    for district in state.districts:
        shortfall_per_unit = SHORTFALL_PER_UNIT + SHORTFALL_FRACTION_PER_UNIT * district.order_count
        bonus = max(district.shortfall + SHORTFALL_MARGIN, 0.0) / shortfall_per_unit
        district.bonus = min(bonus, MAX_BONUS_UNITS)
        weighted_bonus_sum += district.bonus * district.order_count
        total_order_count += district.order_count
    totals.mean_bonus = weighted_bonus_sum / max(total_order_count, 1.0)


@cache_signature
@jit_allocating
def add_bonuses(
    state: ShortfallState,
    orders: np.ndarray,
    order_indices: np.ndarray,
    pickup_s: np.ndarray,
    driver_cells: np.ndarray,
    weights: np.ndarray,
) -> None:
    """Add the bonuses to `weights` in place. One bonus unit is the standard deviation of the recent weights."""
    totals = state.totals[0]
    totals.effective_round_count = WEIGHT_STATISTICS_DECAY * totals.effective_round_count + 1
    totals.weight_mean += (weights.mean() - totals.weight_mean) / totals.effective_round_count
    round_variance = ((weights - totals.weight_mean) ** 2).mean()
    totals.weight_variance += (round_variance - totals.weight_variance) / totals.effective_round_count
    bonus_unit = math.sqrt(totals.weight_variance) or 1.0

    cost_per_ride = TIME_COST_FRACTION * bonus_unit * totals.mean_bonus
    cost_per_s = cost_per_ride * totals.counted_orders / max(totals.total_duration_s, 1.0)
    for pair_index in range(len(order_indices)):
        order = orders[order_indices[pair_index]]
        origin_bonus = state.districts[state.district_by_cell[order.origin_cell]].bonus
        destination_bonus = state.districts[state.district_by_cell[order.dest_cell]].bonus
        driver_bonus = state.districts[state.district_by_cell[driver_cells[pair_index]]].bonus
        weights[pair_index] -= cost_per_s * (pickup_s[pair_index] + order.duration_s)
        weights[pair_index] += bonus_unit * origin_bonus
        weights[pair_index] += RELOCATION_BONUS_FACTOR * bonus_unit * destination_bonus
        weights[pair_index] -= RELOCATION_BONUS_FACTOR * bonus_unit * driver_bonus


@cache_signature
@jit_allocating
def subtract_matches(
    state: ShortfallState, orders: np.ndarray, order_indices: np.ndarray, matched_pairs: np.ndarray
) -> None:
    """Subtract the order of each of `matched_pairs` from the shortfall of its origin's district."""
    for pair_index in matched_pairs:
        order = orders[order_indices[pair_index]]
        state.districts[state.district_by_cell[order.origin_cell]].shortfall -= 1
