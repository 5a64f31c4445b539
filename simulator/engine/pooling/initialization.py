"""The initial state of pooling: each order's time windows, party size and discount, and the empty schedules."""

from dataclasses import replace

import numpy as np

from hexcommon.errors import InputError
from simulator.city import City
from simulator.config import PoolingConfig
from simulator.day import Day
from simulator.engine.activities import OrderStatus
from simulator.engine.event_queue import ROUND_TOLERANCE
from simulator.engine.pooling.kernels import compute_direct_times
from simulator.engine.records import RIDER, STOP, VEHICLE
from simulator.engine.state import SimulationState, VehicleSchedules
from simulator.observation.buffer import INSERTION
from simulator.random_streams import StreamId, derive_key, draw_uniform

# A schedule has capacity for STOPS_PER_SEAT stops per seat, plus EXTRA_STOPS.
STOPS_PER_SEAT = 2
EXTRA_STOPS = 11
MAX_FLEET_STOPS = 10_000_000
# Larger values in the `party_size` column are clipped, so that they fit in a 32-bit field.
MAX_PARTY_SIZE = 2**30


def enable_pooling(state: SimulationState, city: City, day: Day) -> SimulationState:
    """Return `state`, which must be before its first round, with schedules. Its arrays are modified in place."""
    pooling = city.pooling
    seat_count = city.fleet_config.seats
    orders = state.orders
    driver_count = len(state.drivers)
    stop_capacity = STOPS_PER_SEAT * seat_count + EXTRA_STOPS
    if driver_count * stop_capacity > MAX_FLEET_STOPS:
        raise InputError(
            f"The fleet has {driver_count:,} drivers; with fleet.seats={seat_count} the limit is "
            f"{MAX_FLEET_STOPS // stop_capacity:,}. Use fewer drivers, or lower fleet.seats."
        )
    state.parameters["seat_count"] = seat_count
    state.parameters["stop_s"] = pooling.stop_s
    state.parameters["empty_speed"] = city.rules.empty_speed

    direct_s = np.empty(len(orders))
    compute_direct_times(state, direct_s)
    orders["duration_s"] = direct_s
    riders = _make_riders(day.request_s, direct_s, pooling)
    # An order also expires at the end of its pickup window.
    last_round = np.floor(riders["latest_pickup_s"] / city.rules.round_s + ROUND_TOLERANCE)
    orders["last_round"] = np.clip(last_round, orders["first_round"], orders["last_round"])

    party_size = _draw_party_sizes(orders["key"], day, pooling)
    willing_probability = pooling.willing if seat_count > 1 else 0.0
    is_willing = draw_uniform(derive_key(orders["key"], StreamId.SHARING), 0) < willing_probability
    riders["party_size"] = party_size
    riders["required_seats"] = np.where(is_willing, party_size, seat_count)
    if seat_count > 1:  # With one seat, any party fits.
        orders["status"][party_size > seat_count] = OrderStatus.PARTY_TOO_LARGE
    state.order_attributes["fare"][is_willing] *= 1 - pooling.discount

    schedules = VehicleSchedules(
        riders=riders,
        vehicles=np.zeros(driver_count, VEHICLE),
        stops=np.zeros((driver_count, stop_capacity), STOP),
    )
    return replace(state, schedules=schedules, insertions=np.zeros(1, INSERTION))


def _make_riders(request_s: np.ndarray, direct_s: np.ndarray, pooling: PoolingConfig) -> np.ndarray:
    """Return a RIDER record for each order, with its time windows set."""
    max_wait_s = np.full(len(direct_s), pooling.max_wait_s)
    if pooling.wait_share is not None:
        max_wait_s = np.minimum(max_wait_s, pooling.wait_share * direct_s)
    max_delay_s = np.full(len(direct_s), pooling.delay_s)
    if pooling.detour_share is not None:
        max_delay_s = np.fmin(max_delay_s, max_wait_s + pooling.detour_share * direct_s)
    riders = np.zeros(len(direct_s), RIDER)
    riders["direct_s"] = direct_s
    riders["latest_pickup_s"] = request_s + max_wait_s
    riders["latest_dropoff_s"] = request_s + direct_s + max_delay_s
    riders["pickup_s"] = np.nan
    riders["dropoff_s"] = np.nan
    return riders


def _draw_party_sizes(order_keys: np.ndarray, day: Day, pooling: PoolingConfig) -> np.ndarray:
    """Return each order's `party_size`, drawn with the weights `pooling.party_sizes` where `day` has none."""
    cumulative_weights = np.cumsum(pooling.party_sizes)
    draws = cumulative_weights[-1] * draw_uniform(derive_key(order_keys, StreamId.PARTY), 0)
    drawn_sizes = 1 + np.searchsorted(cumulative_weights, draws, "right")
    if "party_size" not in day.orders:
        return drawn_sizes
    return np.where(np.isnan(day["party_size"]), drawn_sizes, np.minimum(day["party_size"], MAX_PARTY_SIZE))
