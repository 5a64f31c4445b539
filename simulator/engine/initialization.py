"""The construction of the engine's initial state from a city, a day and its shifts."""

import math
from typing import NamedTuple

import h3
import numpy as np
import pandas as pd

from hexcommon.units import HOUR_S, MINUTE_S
from simulator import cancellation
from simulator.city import City
from simulator.config import FleetConfig, RulesConfig
from simulator.day import Day
from simulator.engine import kernels
from simulator.engine.activities import Side
from simulator.engine.coverage_grid import make_coverage_grid
from simulator.engine.event_queue import ROUND_TOLERANCE, make_calendar_queue
from simulator.engine.pooling.initialization import enable_pooling
from simulator.engine.records import (
    ACTIVITY_INTERVAL,
    DRIVER,
    ENGINE_PARAMETERS,
    LOCATION,
    OFFER,
    ORDER,
    ORDER_ATTRIBUTES,
    ROUND_COUNTERS,
    SHIFT,
)
from simulator.engine.spatial_hash import make_spatial_hash
from simulator.engine.state import SimulationState
from simulator.geo.grid import compute_cell_ids
from simulator.geo.plane import Plane
from simulator.geo.sphere import to_points
from simulator.observation.buffer import INSERTION, NO_INDEX, POSITION, REQUEST, TRUNCATION
from simulator.random_streams import StreamId, compute_keys, derive_key, draw_uniform
from simulator.readers.columns import COORDINATE_COLUMNS

MAX_MOVE_STEP_S = 30
# The jitter of a cruising destination: a distance when seeking, and a fraction of a cell's edge when drifting.
SEEK_JITTER_M = 200.0
DRIFT_JITTER_FRACTION = 0.4
# The resolution of the two spatial hashes, in bins per pickup radius, for searches of the whole radius.
DRIVER_BINS_PER_RADIUS = 2.0
ORDER_BINS_PER_RADIUS = 0.5
# The first truncated search in a cell covers this fraction of the pickup radius.
INITIAL_RADIUS_FRACTION = 0.25
# The initial capacity of the activity log, per order and per driver.
INITIAL_INTERVALS_PER_ITEM = 6


class PassengerDraws(NamedTuple):
    """The random behaviour of each order's passenger."""

    timeout_s: np.ndarray  # how long the passenger waits for a match
    cancel_draw: np.ndarray  # The passenger cancels if the cancellation probability exceeds this draw.


def build_initial_state(city: City, day: Day, shifts: pd.DataFrame, seed: int) -> SimulationState:
    """Return the state just before the first round of `day`. Each driver's rows of `shifts` are consecutive."""
    rules = city.rules
    grid = city.grid
    travel_times = city.times
    cruising_model = city.cruising_model
    orders = _make_orders(city, day, seed)
    shift_records = _make_shifts(city, shifts)
    drivers = _make_drivers(city, day, shifts["driver_id"], shift_records, seed)
    counters = _make_counters(day, rules)
    node_count = len(travel_times.access_nodes)
    search_capacity = max(len(orders), len(drivers), node_count) + 1

    state = SimulationState(
        counters=counters,
        parameters=_make_parameters(city),
        orders=orders,
        order_attributes=make_order_attributes(day.request_s, day),
        drivers=drivers,
        shifts=shift_records,
        cancel_curves=cancellation.build_order_curves(day, rules),
        cell_multipliers=np.empty(0),
        quoted_multipliers=np.empty(0),
        schedules=None,
        cell_centres=make_locations(city.plane, grid.lat, grid.lng, np.arange(len(grid.cells))),
        cell_neighbours=grid.neighbours,
        drift_destinations=cruising_model.drift_destinations,
        drift_cumulative_probabilities=cruising_model.drift_probabilities,
        demand_samples=cruising_model.demand_samples,
        demand_sample_ranges=cruising_model.sample_ranges,
        speed_mps=travel_times.speed_mps,
        equivalent_distance_m=travel_times.equivalent_distance_m,
        speed_factor=travel_times.speed_factor,
        road_scale=travel_times.road_scale,
        route_s=np.asarray(travel_times.route_s),
        access_nodes=make_spatial_hash(node_count, travel_times.snap_distance_m),
        matchable_drivers=make_spatial_hash(len(drivers), rules.radius_m / DRIVER_BINS_PER_RADIUS),
        waiting_orders=make_spatial_hash(len(orders), rules.radius_m / ORDER_BINS_PER_RADIUS),
        coverage_grid=make_coverage_grid(),
        event_queue=make_calendar_queue(len(drivers)),
        initial_radius_m=np.full((len(Side), len(grid.cells)), rules.radius_m * INITIAL_RADIUS_FRACTION),
        dirty_drivers=np.empty(len(drivers), np.int32),
        rejected_drivers=np.empty(len(drivers), np.int32),
        neighbour_indices=np.empty(search_capacity, np.int32),
        neighbour_distances_m=np.empty(search_capacity),
        now_s=counters["round_index"] * rules.round_s,
        requests=np.zeros(0, REQUEST),
        positions=np.zeros(len(drivers), POSITION),
        pair_order=np.empty(0, np.intp),
        pair_driver=np.empty(0, np.intp),
        pair_pickup_m=np.empty(0),
        pair_pickup_s=np.empty(0),
        insertions=np.empty(0, INSERTION),
        truncations=np.empty(0, TRUNCATION),
        offers=np.empty(len(orders) + len(drivers), OFFER),
        intervals=np.empty(INITIAL_INTERVALS_PER_ITEM * (len(orders) + len(drivers)), ACTIVITY_INTERVAL),
    )
    if node_count:
        _connect_to_network(state, city)
    kernels.schedule_first_shifts(state)
    return enable_pooling(state, city, day) if city.is_pooling else state


def make_locations(plane: Plane, lat: np.ndarray, lng: np.ndarray, cell: np.ndarray | int) -> np.ndarray:
    """Return LOCATION records for the points (`lat`, `lng`) in `cell`, without access nodes."""
    locations = np.zeros(len(lat), LOCATION)
    _fill_locations(locations, plane, to_points(lat, lng), cell)
    return locations


def locate_in_city(city: City, lat: np.ndarray, lng: np.ndarray) -> np.ndarray:
    """Return LOCATION records for the points (`lat`, `lng`), each in its own or else the nearest cell of `city`."""
    cell = city.grid.find_nearest(compute_cell_ids(lat, lng, city.rules.resolution))
    return make_locations(city.plane, lat, lng, cell)


def make_order_attributes(request_s: np.ndarray, columns: Day | dict[str, np.ndarray]) -> np.ndarray:
    """Return ORDER_ATTRIBUTES records from `request_s`, and from the fare and the coordinates in `columns`."""
    attributes = np.empty(len(request_s), ORDER_ATTRIBUTES)
    attributes["request_s"] = request_s
    for name in ("fare", *COORDINATE_COLUMNS):
        attributes[name] = columns[name]
    return attributes


def draw_passengers(order_keys: np.ndarray, rules: RulesConfig) -> PassengerDraws:
    """Draw the timeout and the cancellation threshold of the orders with `order_keys`."""
    if rules.patience_s is None:
        # A Weibull distribution with shape 2: the hazard of giving up grows with the time already waited.
        draws = draw_uniform(order_keys, StreamId.ORDER_TIMEOUT)
        timeout_s = rules.mean_patience_s * np.sqrt(-4 / np.pi * np.log1p(-draws))
    else:
        timeout_s = np.full(len(order_keys), rules.patience_s)
    return PassengerDraws(timeout_s, draw_uniform(order_keys, StreamId.CANCEL))


def draw_work_durations_s(driver_keys: np.ndarray, fleet_config: FleetConfig) -> np.ndarray:
    """Draw the total time on duty of the drivers with `driver_keys`, with the mean `fleet_config.work_h`."""
    if fleet_config.work_h is None:
        return np.full(len(driver_keys), np.inf)
    # A Weibull distribution with shape 3: the hazard of stopping grows as the square of the time worked.
    scale_s = fleet_config.work_h * HOUR_S / math.gamma(4 / 3)
    return scale_s * np.cbrt(-np.log1p(-draw_uniform(derive_key(driver_keys, StreamId.WORK), 0)))


def _make_counters(day: Day, rules: RulesConfig) -> np.ndarray:
    """Return the counters as if the round before the start of `day` had just closed."""
    counters = np.zeros(1, ROUND_COUNTERS)
    counters["round_index"] = math.ceil(day.start_s / rules.round_s - ROUND_TOLERANCE) - 1
    counters["is_closed"] = True
    return counters


def _make_parameters(city: City) -> np.ndarray:
    """Return the engine's parameters, except those that the planner or pooling sets later."""
    rules = city.rules
    fleet_config = city.fleet_config
    drift_jitter_m = DRIFT_JITTER_FRACTION * h3.average_hexagon_edge_length(rules.resolution, "m")
    parameters = np.zeros(1, ENGINE_PARAMETERS)
    parameters["round_s"] = rules.round_s
    parameters["radius_m"] = rules.radius_m
    parameters["boarding_s"] = rules.boarding_s
    parameters["queue_s"] = 0 if city.is_pooling else fleet_config.queue_s
    parameters["elasticity"] = city.pricing.elasticity
    parameters["move_step_s"] = max(MAX_MOVE_STEP_S // rules.round_s, 1) * rules.round_s
    parameters["snap_distance_m"] = city.times.snap_distance_m
    parameters["cell_inradius_m2"] = (city.grid.min_spacing_m / 2) ** 2
    parameters["mean_dwell_s"] = fleet_config.mean_dwell_s
    parameters["jitter_m"] = SEEK_JITTER_M if fleet_config.idle == "seek" else drift_jitter_m
    parameters["seek_m"] = fleet_config.seek_m
    parameters["far_m"] = fleet_config.far_m
    parameters["decline_odds"] = fleet_config.decline_chance / (1 - fleet_config.decline_chance)
    parameters["decline_log_odds_per_s"] = fleet_config.decline_per_min / MINUTE_S
    parameters["decline_s"] = fleet_config.decline_s
    return parameters


def _make_orders(city: City, day: Day, seed: int) -> np.ndarray:
    """Return the ORDER records of `day`. Each order is active in at least one round."""
    round_s = city.rules.round_s
    order_keys = compute_keys(day.orders["order_id"], seed, day.date)
    passengers = draw_passengers(order_keys, city.rules)
    first_round = np.ceil(day.request_s / round_s - ROUND_TOLERANCE)
    last_round = np.floor((day.request_s + passengers.timeout_s) / round_s + ROUND_TOLERANCE)
    orders = np.zeros(len(day.orders), ORDER)
    orders["first_round"] = first_round
    orders["last_round"] = np.maximum(last_round, first_round)
    orders["last_offer"] = NO_INDEX
    orders["duration_s"] = day["duration_s"]
    orders["cancel_draw"] = passengers.cancel_draw
    orders["key"] = derive_key(order_keys, StreamId.DECLINE)
    for endpoint, points, cells in zip(("origin", "dest"), day.points, day.cells, strict=True):
        _fill_locations(orders[endpoint], city.plane, points, city.grid.find_nearest(cells))
    return orders


def _make_shifts(city: City, shifts: pd.DataFrame) -> np.ndarray:
    """Return a SHIFT record for each row of `shifts`. A row without coordinates starts wherever the driver is."""
    has_location = shifts["lat"].notna().to_numpy()
    lat = shifts["lat"].to_numpy()[has_location]
    lng = shifts["lng"].to_numpy()[has_location]
    shift_records = np.zeros(len(shifts), SHIFT)
    shift_records["start_s"] = shifts["start_s"]
    shift_records["end_s"] = shifts["end_s"]
    shift_records["location"]["cell"] = NO_INDEX
    shift_records["location"][has_location] = locate_in_city(city, lat, lng)
    return shift_records


def _make_drivers(
    city: City, day: Day, shift_driver_ids: pd.Series, shift_records: np.ndarray, seed: int
) -> np.ndarray:
    """Return the DRIVER records, off duty at the location of each first shift, and clear that shift's cell."""
    first_shifts = np.flatnonzero(~shift_driver_ids.duplicated())
    drivers = np.zeros(len(first_shifts), DRIVER)
    drivers["shift"] = first_shifts
    drivers["last_shift"] = np.flatnonzero(~shift_driver_ids.duplicated(keep="last"))
    drivers["key"] = derive_key(
        compute_keys(shift_driver_ids.iloc[first_shifts], seed, day.date), StreamId.DRIFT
    )
    drivers["remaining_work_s"] = draw_work_durations_s(drivers["key"], city.fleet_config)
    drivers["location"] = shift_records["location"][first_shifts]
    drivers["activity_start_s"] = day.start_s
    drivers["activity_start_cell"] = drivers["location"]["cell"]
    drivers["order"] = NO_INDEX
    drivers["next_order"] = NO_INDEX
    drivers["destination"]["access_node"] = NO_INDEX
    # The drivers are already there, so they need not travel to their first shifts.
    shift_records["location"]["cell"][first_shifts] = NO_INDEX
    return drivers


def _fill_locations(locations: np.ndarray, plane: Plane, points: np.ndarray, cell: np.ndarray | int) -> None:
    """Set `locations` to `points` on the axes of `plane`, in `cell` and without access nodes."""
    plane.fill_coordinates(locations, points)
    locations["cell"] = cell
    locations["access_node"] = NO_INDEX


def _connect_to_network(state: SimulationState, city: City) -> None:
    """Index the access nodes of `city`, and snap the locations of the orders, shifts and drivers to them."""
    node_lat, node_lng = city.times.access_nodes.T
    kernels.index_access_nodes(state, make_locations(city.plane, node_lat, node_lng, NO_INDEX))
    kernels.snap_locations(state, state.orders["origin"])
    kernels.snap_locations(state, state.orders["dest"])
    kernels.snap_locations(state, state.shifts["location"])
    kernels.snap_locations(state, state.drivers["location"])
