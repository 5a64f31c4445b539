"""Unshared rides as a NumPy and SciPy loop: the engine's reference implementation, and its speed baseline.

It shares no code with the engine. Free drivers stay where they are, and each driver has one shift.
"""

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment

from hexcommon.units import HOUR_S, HOURS_PER_DAY, MINUTE_S

EARTH_RADIUS_M = 6_371_008.8
# The probability that a passenger cancels, by pickup distance.
CANCEL_DISTANCES_M = np.arange(200, 2001, 200)
CANCEL_PROBABILITIES = [0.0349, 0.0387, 0.0418, 0.0501, 0.0592, 0.0746, 0.0857, 0.0985, 0.1123, 0.1272]


def to_unit_vectors(lat, lng):
    """Return the points (`lat`, `lng`) as rows of coordinates on the unit sphere."""
    lat = np.radians(np.asarray(lat))
    lng = np.radians(np.asarray(lng))
    return np.column_stack([np.cos(lat) * np.cos(lng), np.cos(lat) * np.sin(lng), np.sin(lat)])


def compute_distance_m(first, second):
    """Return the great-circle distances between the unit vectors along the last axis of `first` and `second`."""
    return 2 * EARTH_RADIUS_M * np.arcsin(np.linalg.norm(first - second, axis=-1) / 2)


def compute_cancel_probability(pickup_m):
    return np.interp(pickup_m, CANCEL_DISTANCES_M, CANCEL_PROBABILITIES)


def compute_decline_probability(fleet_config, approach_s):
    """Return the probability that a driver who is `approach_s` away from the passenger declines."""
    odds = fleet_config.decline_chance / (1 - fleet_config.decline_chance)
    odds *= np.exp(fleet_config.decline_per_min * approach_s / MINUTE_S)
    return odds / (1 + odds)


def compute_request_s(orders):
    """Return each order's request time, in seconds from the midnight before the first order."""
    request_times = orders["request_time"]
    return (request_times - request_times.iloc[0].normalize()).dt.total_seconds().to_numpy()


def compute_expiry_s(request_s, timeout_s, round_s):
    """Return the last time at which each order can be matched. Every order is active in at least one round."""
    return np.maximum(request_s + timeout_s, np.ceil(request_s / round_s) * round_s)


def list_round_times_s(request_s, expiry_s, round_s):
    """Return the time of each round from the first request to the last expiry."""
    round_indices = range(int(request_s[0] // round_s), int(expiry_s.max() // round_s) + 1)
    return [round_index * round_s for round_index in round_indices]


def compute_hour(time_s):
    return int(time_s // HOUR_S) % HOURS_PER_DAY


def find_best_matching(is_allowed, weights):
    """Return the rows and columns of the matching with the most pairs and, among those, the largest weight."""
    min_weight = weights[is_allowed].min()
    max_weight = weights[is_allowed].max()
    # One more pair gains more than any rearrangement of the others can lose.
    pair_bonus = (max_weight - min_weight + 1) * (min(is_allowed.shape) + 1)
    rows, columns = linear_sum_assignment(
        np.where(is_allowed, weights - min_weight + pair_bonus, 0), maximize=True
    )
    is_match = is_allowed[rows, columns]
    return rows[is_match], columns[is_match]


def simulate_day(orders, shifts, timeout_s, cancel_draw, speed_mps, round_s=2.0, radius_m=2000.0, weigh=None):
    """Return each order's driver (a row of `shifts`, or -1), match time, pickup distance and status.

    `weigh(order_indices, pickup_m)` returns the weights of pairs. Without it, the total distance is minimised.
    """
    request_s = compute_request_s(orders)
    expiry_s = compute_expiry_s(request_s, timeout_s, round_s)
    origins = to_unit_vectors(orders["origin_lat"], orders["origin_lng"])
    destinations = to_unit_vectors(orders["dest_lat"], orders["dest_lng"])
    duration_s = orders["duration_s"].to_numpy()
    locations = to_unit_vectors(shifts["lat"], shifts["lng"])
    free_s = shifts["start_s"].to_numpy(copy=True)
    shift_end_s = shifts["end_s"].to_numpy()
    min_cosine = np.cos(radius_m / EARTH_RADIUS_M)

    assigned_driver = np.full(len(orders), -1)
    match_s = np.full(len(orders), np.nan)
    pickup_m = np.full(len(orders), np.nan)
    is_completed = np.zeros(len(orders), bool)
    waiting_orders = np.empty(0, int)
    first_new_order = 0
    for now_s in list_round_times_s(request_s, expiry_s, round_s):
        order_count = np.searchsorted(request_s, now_s, "right")
        waiting_orders = np.concatenate([waiting_orders, np.arange(first_new_order, order_count)])
        first_new_order = order_count
        waiting_orders = waiting_orders[
            (assigned_driver[waiting_orders] < 0) & (expiry_s[waiting_orders] >= now_s)
        ]
        if len(waiting_orders) == 0:
            continue

        # Restrict the matrix to the orders and drivers that have a candidate.
        free_drivers = np.flatnonzero((free_s <= now_s) & (now_s < shift_end_s))
        is_candidate = origins[waiting_orders] @ locations[free_drivers].T >= min_cosine
        rows = np.flatnonzero(is_candidate.any(axis=1))
        columns = np.flatnonzero(is_candidate.any(axis=0))
        if len(rows) == 0:
            continue
        is_candidate = is_candidate[np.ix_(rows, columns)]
        row_orders = waiting_orders[rows]
        column_drivers = free_drivers[columns]
        rows, columns = np.nonzero(is_candidate)
        distances_m = np.zeros(is_candidate.shape)
        distances_m[rows, columns] = compute_distance_m(
            origins[row_orders[rows]], locations[column_drivers[columns]]
        )
        weights = weigh(row_orders[:, None], distances_m) if weigh else -distances_m
        rows, columns = find_best_matching(is_candidate, weights)

        matched_orders = row_orders[rows]
        matched_drivers = column_drivers[columns]
        matched_m = distances_m[rows, columns]
        is_served = cancel_draw[matched_orders] >= compute_cancel_probability(matched_m)
        assigned_driver[matched_orders] = matched_drivers
        match_s[matched_orders] = now_s
        pickup_m[matched_orders] = matched_m
        is_completed[matched_orders] = is_served

        served_orders = matched_orders[is_served]
        busy_drivers = matched_drivers[is_served]
        approach_s = matched_m[is_served] / speed_mps[compute_hour(now_s)]
        free_s[busy_drivers] = now_s + approach_s + duration_s[served_orders]
        locations[busy_drivers] = destinations[served_orders]
    status = np.select([is_completed, assigned_driver < 0], ["completed", "expired"], "cancelled")
    return pd.DataFrame(
        {"driver": assigned_driver, "match_s": match_s, "pickup_m": pickup_m, "status": status}
    )


def simulate_offers(
    orders, shifts, passengers, compute_drive_s, rules, fleet_config, decline_draws, work_duration_s
):
    """Return the offers of a day with every optional behaviour. Unlike `simulate_day`, it is not optimised.

    `compute_drive_s(distance_m, hour)` is the time of an empty drive. `decline_draws` is indexed [order, driver].
    """
    request_s = compute_request_s(orders)
    expiry_s = compute_expiry_s(request_s, passengers.timeout_s, rules.round_s)
    origins = to_unit_vectors(orders["origin_lat"], orders["origin_lng"])
    destinations = to_unit_vectors(orders["dest_lat"], orders["dest_lng"])
    locations = to_unit_vectors(shifts["lat"], shifts["lng"])  # where each driver's latest ride ends
    shift_start_s = np.maximum(shifts["start_s"].to_numpy(), request_s[0] // MINUTE_S * MINUTE_S)
    shift_end_s = np.minimum(shifts["end_s"].to_numpy(), shift_start_s + work_duration_s)

    ready_s = shift_start_s.copy()  # when each driver can next be matched
    free_s = shift_start_s.copy()  # when each driver's latest ride ends
    active_from_s = request_s.copy()  # when each order can next be matched
    was_declined = np.zeros((len(orders), len(shifts)), bool)
    offers = []
    for now_s in list_round_times_s(request_s, expiry_s, rules.round_s):
        active_orders = np.flatnonzero((active_from_s <= now_s) & (now_s <= expiry_s))
        ready_drivers = np.flatnonzero((ready_s <= now_s) & (now_s < shift_end_s))
        distances_m = compute_distance_m(origins[active_orders, None], locations[ready_drivers])
        is_candidate = (distances_m <= rules.radius_m) & ~was_declined[np.ix_(active_orders, ready_drivers)]
        if not is_candidate.any():
            continue
        for row, column in zip(*find_best_matching(is_candidate, -distances_m), strict=True):
            order = active_orders[row]
            driver = ready_drivers[column]
            pickup_m = distances_m[row, column]
            approach_s = max(free_s[driver] - now_s, 0) + compute_drive_s(pickup_m, compute_hour(now_s))
            if decline_draws[order, driver] < compute_decline_probability(fleet_config, approach_s):
                answer = "declined"
                was_declined[order, driver] = True
                active_from_s[order] = now_s + fleet_config.decline_s
                ready_s[driver] = now_s + fleet_config.decline_s
            elif passengers.cancel_draw[order] < rules.cancel_scale * compute_cancel_probability(pickup_m):
                answer = "cancelled"
                active_from_s[order] = np.inf
            else:
                answer = "accepted"
                active_from_s[order] = np.inf
                ride_start_s = now_s + approach_s + rules.boarding_s
                free_s[driver] = ride_start_s + orders["duration_s"].iloc[order]
                ready_s[driver] = max(free_s[driver] - fleet_config.queue_s, ride_start_s)
                locations[driver] = destinations[order]
            offers.append((now_s, order, driver, answer, pickup_m, approach_s + rules.boarding_s))
    return pd.DataFrame(offers, columns=["time_s", "order", "driver", "answer", "pickup_m", "pickup_s"])
