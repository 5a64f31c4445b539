"""A hindsight upper bound on a day's income under any policy: the minimum of two relaxations.

The time relaxation accounts for the duration of rides but ignores locations. The flow relaxation accounts for
locations coarsely. Both exclude the orders whose passengers would cancel at any pickup distance.
"""

import numpy as np

from hexcommon.jit.decorators import jit_allocating
from simulator.engine.engine import Engine
from simulator.metrics.flow_bound import Rides, compute_flow_bound

PRICE_SLOT_S = 300.0
MAX_ITERATIONS = 300
INITIAL_STEP_SIZE = 0.15
STEP_DECAY = 0.98
# The rows of the arrays of prices, capacity and usage: time on duty, and the right to work past a shift's end.
DUTY_ROW = 0
OVERTIME_ROW = 1


def compute_income_upper_bound(engine: Engine) -> float:
    """Return the upper bound for `engine`, which must not have started its run."""
    state = engine.state
    day = engine.day
    rules = engine.city.rules
    can_complete = state.orders["cancel_draw"] >= state.cancel_curves.min(axis=1)
    order_mask = can_complete & (day.request_s >= day.start_s + rules.warmup_s) & (day["fare"] > 0)
    if not order_mask.any() or len(state.drivers) == 0:
        return 0.0

    orders = state.orders[order_mask]
    # A queued ride begins up to `queue_s` after its match.
    queue_s = engine.city.fleet_config.queue_s
    rides = Rides(
        earliest_s=orders["first_round"] * rules.round_s,
        latest_s=orders["last_round"] * rules.round_s + queue_s,
        duration_s=orders["duration_s"].copy(),
        fare=day["fare"][order_mask],
    )
    shift_start_s = np.maximum(state.shifts["start_s"], day.start_s)
    time_bound = compute_time_bound(rides, shift_start_s, state.shifts["end_s"] + queue_s)
    if len(engine.city.times.route_s):
        # On roads a driver can exceed the straight-line speed, which the flow relaxation assumes is the maximum.
        return time_bound
    return compute_flow_bound(engine, order_mask, rides, time_bound)


def compute_time_bound(rides: Rides, start_s: np.ndarray, end_s: np.ndarray) -> float:
    """Bound the income from `rides`, for shifts from `start_s` to `end_s`, by pricing driver time in each slot.

    By Lagrangian duality, at any non-negative prices the income is at most

        (the price of all time on duty) + sum over orders of max(0, fare - the minimum price of the ride).

    A shift's last ride may run past the shift's end, and that right also has a price in each slot. The prices are
    optimised by Adam, and the lowest bound of all iterations is returned.
    """
    slot_count = int((rides.latest_s + rides.duration_s).max() // PRICE_SLOT_S) + 1
    capacity = _compute_capacity(start_s, end_s, slot_count)
    has_shift_end = capacity[OVERTIME_ROW] > 0
    rides_in_slots = Rides(
        rides.earliest_s / PRICE_SLOT_S,
        rides.latest_s / PRICE_SLOT_S,
        rides.duration_s / PRICE_SLOT_S,
        rides.fare,
    )
    fare_per_slot = rides.fare.sum() / max(rides_in_slots.duration_s.sum(), 1e-9)
    price_scale = np.array([[fare_per_slot], [rides.fare.mean()]])

    prices = np.zeros(capacity.shape)
    first_moment = np.zeros(capacity.shape)
    second_moment = np.zeros(capacity.shape)
    best_bound = np.inf
    for iteration in range(MAX_ITERATIONS):
        surplus, usage = _compute_surplus(rides_in_slots, prices, has_shift_end)
        best_bound = min(best_bound, surplus + (prices * capacity).sum())
        if not prices.any() and (usage <= capacity).all():
            # No capacity constraint binds, so zero prices are optimal.
            break
        excess_usage = usage - capacity
        first_moment = 0.7 * first_moment + 0.3 * excess_usage
        second_moment = 0.95 * second_moment + 0.05 * excess_usage**2
        step_size = price_scale * INITIAL_STEP_SIZE * STEP_DECAY**iteration
        prices = np.maximum(prices + step_size * first_moment / np.sqrt(second_moment + 1e-12), 0)
    return float(best_bound)


def _compute_capacity(start_s: np.ndarray, end_s: np.ndarray, slot_count: int) -> np.ndarray:
    """Return the driver time on duty in each slot (DUTY_ROW), and the shifts that end at its start (OVERTIME_ROW)."""
    start = np.minimum(start_s / PRICE_SLOT_S, slot_count)
    start_slot = start.astype(int)
    end_slot = np.minimum(np.ceil(end_s / PRICE_SLOT_S), slot_count).astype(int)
    end_counts = np.bincount(end_slot, minlength=slot_count + 1)
    driver_counts = np.cumsum(np.bincount(start_slot, minlength=slot_count + 1) - end_counts)
    time_before_start = np.bincount(start_slot, start % 1, slot_count + 1)
    return np.array([driver_counts - time_before_start, end_counts], float)


@jit_allocating
def _compute_surplus(rides: Rides, prices: np.ndarray, has_shift_end: np.ndarray) -> tuple[float, np.ndarray]:
    """Return the total surplus of `rides` at `prices`, and the capacity that they use. All times are in slots."""
    duty_prices = prices[DUTY_ROW]
    cumulative_prices = np.cumsum(duty_prices) - duty_prices
    usage = np.zeros(prices.shape)
    ride_count_changes = np.zeros(len(duty_prices))
    surplus = 0.0

    def integrate_price(time: float) -> float:
        return cumulative_prices[int(time)] + duty_prices[int(time)] * (time - int(time))

    for j in range(len(rides.fare)):
        earliest = rides.earliest_s[j]
        latest = rides.latest_s[j]
        duration = rides.duration_s[j]
        min_price = rides.fare[j]
        best_start = -1.0
        best_end = 0.0
        uses_overtime = False
        # The price is piecewise linear in the start time, so at its minimum one end of the ride is on a slot boundary.
        for offset in (0.0, duration):
            for boundary in range(int(earliest + offset), int(latest + offset) + 2):
                start = min(max(boundary - offset, earliest), latest)
                price = integrate_price(start + duration) - integrate_price(start)
                if price < min_price:
                    min_price = price
                    best_start = start
                    best_end = start + duration
        # Alternatively the ride is the last of a shift, and pays for time on duty only until that shift ends.
        for boundary in range(int(earliest) + 1, int(latest + duration) + 1):
            start = min(latest, boundary)
            price = cumulative_prices[boundary] - integrate_price(start) + prices[OVERTIME_ROW, boundary]
            if has_shift_end[boundary] and price < min_price:
                min_price = price
                best_start = start
                best_end = boundary
                uses_overtime = True
        if best_start >= 0:
            surplus += rides.fare[j] - min_price
            if uses_overtime:
                usage[OVERTIME_ROW, int(best_end)] += 1
            for time, sign in ((best_start, 1), (best_end, -1)):
                ride_count_changes[int(time)] += sign
                usage[DUTY_ROW, int(time)] -= sign * (time - int(time))
    usage[DUTY_ROW] += np.cumsum(ride_count_changes)
    return surplus, usage
