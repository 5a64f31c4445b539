"""The flow relaxation of the income upper bound: a min-cost flow of drivers through zones and time buckets."""

from typing import NamedTuple

import h3.api.basic_int as h3
import numpy as np
lazy from ortools.graph.python.min_cost_flow import SimpleMinCostFlow

from hexcommon.jit.decorators import jit_allocating
from simulator.engine.engine import Engine
from simulator.geo.grid import compute_cell_ids
from simulator.geo.sphere import compute_distance_m

MAX_TRAVEL_ARCS = 500_000
TARGET_BUCKET_COUNT = 288
MAX_ZONE_RESOLUTION = 8
# The flow is not solved if it cannot lower the bound by this fraction.
MIN_IMPROVEMENT = 0.002
# The solver takes integer costs. The highest fare is scaled to this value.
MAX_SCALED_FARE = 1e6


class Rides(NamedTuple):
    """The orders that a bound counts, with one array entry per order."""

    earliest_s: np.ndarray  # The earliest possible match time.
    latest_s: np.ndarray  # The latest possible match time.
    duration_s: np.ndarray
    fare: np.ndarray


class _FlowNetwork(NamedTuple):
    """A time-expanded network, in which a node's index is zone * bucket count + bucket."""

    travel_buckets: np.ndarray  # The duration of an empty trip in buckets, with shape (zones, zones).
    initial_drivers: np.ndarray  # The number of drivers that start at each node, with shape (zones, buckets).
    departure_node: np.ndarray  # This and the following fields have one entry per order.
    arrival_node: np.ndarray
    fare: np.ndarray


def compute_flow_bound(engine: Engine, order_mask: np.ndarray, rides: Rides, current_bound: float) -> float:
    """Return the minimum of `current_bound` and the optimal flow's income from `rides`, the orders in `order_mask`.

    Solving the flow takes many seconds, and in a busy city it seldom gives the lower bound. It is therefore solved
    only if a greedy flow, which cannot exceed the optimum, earns less than `current_bound`.
    """
    network = _build_network(engine, order_mask, rides)
    bucket_count = network.initial_drivers.shape[1]
    fare_per_s = rides.fare / np.maximum(rides.duration_s, 1)
    order_sequence = np.lexsort((-fare_per_s, network.departure_node % bucket_count))
    nearest_zones = np.argsort(network.travel_buckets.T, kind="stable")
    if _compute_greedy_income(network, order_sequence, nearest_zones) >= current_bound * (
        1 - MIN_IMPROVEMENT
    ):
        return current_bound
    return min(current_bound, _compute_optimal_income(network))


def _build_network(engine: Engine, order_mask: np.ndarray, rides: Rides) -> _FlowNetwork:
    """Round times in the drivers' favour: a ride departs at its latest pickup and arrives at its earliest end."""
    state = engine.state
    day = engine.day
    rules = engine.city.rules
    min_speed_mps, max_speed_mps = engine.city.times.speed_range_mps
    latest_pickup_s = rides.latest_s + (rules.radius_m + 1) / min_speed_mps + rules.boarding_s
    horizon_s = latest_pickup_s.max() - day.start_s
    bucket_s = max(horizon_s / TARGET_BUCKET_COUNT, 1.0)
    # No order departs in the last bucket.
    bucket_count = int(horizon_s / bucket_s) + 2

    driver_lat, driver_lng = engine.city.plane.to_lat_lng(state.drivers["location"])
    lat = np.concatenate([day["origin_lat"][order_mask], day["dest_lat"][order_mask], driver_lat])
    lng = np.concatenate([day["origin_lng"][order_mask], day["dest_lng"][order_mask], driver_lng])
    zones, zone_distance_m = _assign_zones(lat, lng, int((MAX_TRAVEL_ARCS / bucket_count) ** 0.5))
    zone_count = len(zone_distance_m)
    order_count = len(rides.fare)
    origin_zones, dest_zones, driver_zones = np.split(zones, [order_count, 2 * order_count])

    def compute_nodes(zone: np.ndarray, time_s: np.ndarray) -> np.ndarray:
        return zone * bucket_count + np.minimum((time_s - day.start_s) // bucket_s, bucket_count - 1).astype(
            int
        )

    driver_start_s = np.maximum(state.shifts["start_s"][state.drivers["shift"]], day.start_s)
    initial_drivers = np.bincount(
        compute_nodes(driver_zones, driver_start_s), minlength=zone_count * bucket_count
    )
    return _FlowNetwork(
        travel_buckets=(zone_distance_m / max_speed_mps // bucket_s).astype(int),
        initial_drivers=initial_drivers.reshape(zone_count, bucket_count),
        departure_node=compute_nodes(origin_zones, latest_pickup_s),
        arrival_node=compute_nodes(dest_zones, rides.earliest_s + rides.duration_s),
        fare=rides.fare,
    )


@jit_allocating
def _compute_greedy_income(
    network: _FlowNetwork, order_sequence: np.ndarray, nearest_zones: np.ndarray
) -> float:
    """Return the income if each order in `order_sequence` takes a driver from the nearest zone with one in time."""
    free_drivers = network.initial_drivers.copy()
    bucket_count = network.initial_drivers.shape[1]
    # A zone has no free driver before its entry of `first_bucket`.
    first_bucket = np.zeros(len(free_drivers), np.int64)
    income = 0.0
    for j in order_sequence:
        origin_zone, departure_bucket = divmod(network.departure_node[j], bucket_count)
        for zone in nearest_zones[origin_zone]:
            latest_bucket = departure_bucket - network.travel_buckets[zone, origin_zone]
            while first_bucket[zone] <= latest_bucket and free_drivers[zone, first_bucket[zone]] == 0:
                first_bucket[zone] += 1
            if first_bucket[zone] <= latest_bucket:
                dest_zone, arrival_bucket = divmod(network.arrival_node[j], bucket_count)
                free_drivers[zone, first_bucket[zone]] -= 1
                free_drivers[dest_zone, arrival_bucket] += 1
                first_bucket[dest_zone] = min(first_bucket[dest_zone], arrival_bucket)
                income += network.fare[j]
                break
    return income


def _compute_optimal_income(network: _FlowNetwork) -> float:
    """Solve the flow. Each node is split into an arrival and a departure node, so empty trips cannot be chained."""
    zone_count, bucket_count = network.initial_drivers.shape
    driver_count = network.initial_drivers.sum()
    node_count = zone_count * bucket_count
    departure_offset = node_count
    sink = 2 * node_count
    solver = SimpleMinCostFlow()

    def add_arcs(tails: np.ndarray, heads: np.ndarray, capacity: int, cost: np.ndarray | int) -> None:
        solver.add_arcs_with_capacity_and_unit_cost(*np.broadcast_arrays(tails, heads, capacity, cost))

    # Empty trips.
    from_zone, to_zone, bucket = np.indices((zone_count, zone_count, bucket_count)).reshape(3, -1)
    end_bucket = np.minimum(bucket + network.travel_buckets[from_zone, to_zone], bucket_count - 1)
    add_arcs(
        from_zone * bucket_count + bucket,
        departure_offset + to_zone * bucket_count + end_bucket,
        driver_count,
        0,
    )
    # Waits for the next bucket. Those of the last bucket lead to the sink.
    waiting_nodes = departure_offset + np.arange(node_count)
    add_arcs(
        waiting_nodes, np.where((waiting_nodes + 1) % bucket_count, waiting_nodes + 1, sink), driver_count, 0
    )
    # Rides.
    fare_scale = MAX_SCALED_FARE / network.fare.max()
    ride_costs = -np.ceil(network.fare * fare_scale).astype(int)
    add_arcs(departure_offset + network.departure_node, network.arrival_node, 1, ride_costs)

    solver.set_nodes_supplies(np.arange(node_count), network.initial_drivers.ravel())
    solver.set_node_supply(sink, -driver_count)
    status = solver.solve()
    if status != solver.OPTIMAL:
        raise RuntimeError(
            f"OR-Tools returned the status {status} for the flow relaxation of the income bound."
        )
    return float(-solver.optimal_cost() / fare_scale)


def _assign_zones(lat: np.ndarray, lng: np.ndarray, max_zone_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return each location's zone, and a lower bound on the distance between each pair of zones.

    Zones are H3 cells of the finest resolution that gives at most `max_zone_count` of them.
    """
    fine_cells, fine_indices = np.unique(compute_cell_ids(lat, lng, MAX_ZONE_RESOLUTION), return_inverse=True)
    for resolution in range(MAX_ZONE_RESOLUTION, -1, -1):
        parents = [h3.cell_to_parent(cell, resolution) for cell in fine_cells.tolist()]
        zone_cells, zone_by_fine_cell = np.unique(parents, return_inverse=True)
        if len(zone_cells) <= max_zone_count:
            break
    zones = zone_by_fine_cell[fine_indices]
    centre_lat, centre_lng = np.array([h3.cell_to_latlng(cell) for cell in zone_cells.tolist()]).T
    radius_m = np.zeros(len(zone_cells))
    np.maximum.at(radius_m, zones, compute_distance_m(lat, lng, centre_lat[zones], centre_lng[zones]))
    centre_distance_m = compute_distance_m(centre_lat[:, None], centre_lng[:, None], centre_lat, centre_lng)
    return zones, np.maximum(centre_distance_m - radius_m[:, None] - radius_m, 0)
