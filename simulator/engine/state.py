"""The engine's state: arrays of the record types in records.py."""

import numpy as np

from hexcommon.jit.array_struct import ArrayStruct
from simulator.engine.event_queue import CalendarQueue
from simulator.engine.spatial_hash import SpatialHash


class VehicleSchedules(ArrayStruct):
    """The state of shared rides.

    While a vehicle follows a schedule, the `location` of its DRIVER record is the next point at which it can
    divert, and `activity_end_s` is the time at which it leaves that point.
    """

    riders: np.ndarray  # RIDER, by order
    vehicles: np.ndarray  # VEHICLE, by driver
    stops: np.ndarray  # STOP, with shape (drivers, capacity of a schedule)


class SimulationState(ArrayStruct):
    """Everything that compiled code reads and writes during one run."""

    counters: np.ndarray  # one ROUND_COUNTERS record
    parameters: np.ndarray  # one ENGINE_PARAMETERS record
    orders: np.ndarray  # ORDER, in order of request time
    order_attributes: np.ndarray  # ORDER_ATTRIBUTES, by order
    drivers: np.ndarray  # DRIVER
    shifts: np.ndarray  # SHIFT; each driver's are consecutive
    cancel_curves: np.ndarray  # one row for all orders, or one row per order
    cell_multipliers: np.ndarray  # the fare multiplier by cell; empty until a price is set
    quoted_multipliers: np.ndarray  # the fare multiplier by order; empty until a price is set
    schedules: VehicleSchedules | None  # With None, Numba compiles no pooling code.

    # The grid.
    cell_centres: np.ndarray  # LOCATION, by cell
    cell_neighbours: np.ndarray  # shape (cells, 6)

    # The cruising model. Drivers seek demand if there are demand samples, and otherwise drift.
    drift_destinations: np.ndarray  # shape (cells, choices); NO_INDEX means that the driver stays
    drift_cumulative_probabilities: np.ndarray  # shape (24 hours or 1, cells, choices)
    demand_samples: np.ndarray  # past pickup locations, sorted by time of day
    demand_sample_ranges: np.ndarray  # for each hour, the index of its first sample and its sample count

    # The travel model, as `TravelTimes` defines it.
    speed_mps: np.ndarray  # by hour
    equivalent_distance_m: np.ndarray  # by distance step; empty if time is proportional to distance
    speed_factor: np.ndarray  # shape (24 hours, destination cells or 1)
    road_scale: np.ndarray  # the multiplier of `route_s`, by hour
    route_s: np.ndarray  # the time between access nodes, indexed [to, from]; empty without a road network
    access_nodes: SpatialHash

    # Indexes, which change only on events.
    matchable_drivers: SpatialHash
    waiting_orders: SpatialHash  # the orders that remain from earlier rounds
    coverage_grid: np.ndarray  # see coverage_grid.py
    event_queue: CalendarQueue
    initial_radius_m: np.ndarray  # the radius at which a truncated search starts, indexed [Side, cell]
    dirty_drivers: np.ndarray  # the indices of the drivers with `is_dirty`
    rejected_drivers: np.ndarray  # the indices of the drivers with `is_rejected`

    # Scratch space for the result of one spatial search.
    neighbour_indices: np.ndarray
    neighbour_distances_m: np.ndarray

    # The arrays that a planner reads through `ObservationBuffer`. They grow on demand.
    now_s: np.ndarray  # one element
    requests: np.ndarray  # REQUEST, by order
    positions: np.ndarray  # POSITION, by driver
    pair_order: np.ndarray
    pair_driver: np.ndarray
    pair_pickup_m: np.ndarray
    pair_pickup_s: np.ndarray
    insertions: np.ndarray  # INSERTION, by pair, plus one spare element; empty unless rides are shared
    truncations: np.ndarray  # TRUNCATION

    # The run log, which also grows on demand.
    offers: np.ndarray  # OFFER
    intervals: np.ndarray  # ACTIVITY_INTERVAL
