"""Run another simulator on a window of orders, and print its CPU seconds and the number of orders served.

    PYTHON benchmarks/peer_runs.py PEER ORDERS FLEET

PEER is `ridepy` or `ride-gym:ROUND_S`, and PYTHON is the interpreter of its environment, so this file must be valid
Python 3.9. Coordinates are in metres on a plane, and times in seconds. The CPU time excludes the set-up.
"""

from __future__ import annotations

import sys
import time
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

SPEED_MPS = 4.6
RADIUS_M = 2000
TIMEOUT_S = 120
# The cost in the assignment problem of a pair beyond RADIUS_M.
INFEASIBLE_COST_M = 1e7


class PeerResult(NamedTuple):
    cpu_s: float
    served_count: int


def run_ride_gym(
    orders: pd.DataFrame, driver_locations: list[tuple[float, float]], round_s: float
) -> PeerResult:
    """Simulate `orders` in ride-gym, with a minimum-distance assignment in each round."""
    from ride_gym import DataFrameOrderGenerator, EuclideanNetwork, RidePoolEnv
    from scipy.optimize import linear_sum_assignment
    from scipy.spatial.distance import cdist

    def select_actions(observations: dict[int, Any]) -> dict[int, Any]:
        waiting_orders = observations[0]["pending_orders"]
        free_driver_ids = [
            driver_id
            for driver_id, observation in observations.items()
            if observation["self"]["status"] == "idle"
        ]
        if not waiting_orders or not free_driver_ids:
            return {}
        pickup_m = cdist(
            [order["origin"] for order in waiting_orders],
            [observations[driver_id]["self"]["location"] for driver_id in free_driver_ids],
        )
        costs = np.where(pickup_m <= RADIUS_M, pickup_m, INFEASIBLE_COST_M)
        return {
            free_driver_ids[driver_index]: {"orders": [waiting_orders[order_index]["order_id"]]}
            for order_index, driver_index in zip(*linear_sum_assignment(costs))
            if pickup_m[order_index, driver_index] <= RADIUS_M
        }

    env = RidePoolEnv(
        area=(-1e5, -1e5, 1e5, 1e5),
        num_drivers=len(driver_locations),
        driver_capacity=1,
        dt=round_s,
        horizon=orders["request_time"].max() + round_s,
        order_timeout=TIMEOUT_S,
        order_generator=DataFrameOrderGenerator(orders),
        road_network=EuclideanNetwork(SPEED_MPS),
        relocation_grid=(1, 1),
    )
    env.reset(seed=0)
    for driver, location in zip(env.drivers.values(), driver_locations):
        driver.location = location

    start_s = time.process_time()
    served_count = 0
    actions: dict[int, Any] = {}
    is_done = False
    while not is_done:
        observations, _, _, step_info = env.step(actions)
        is_done = step_info["done"]
        actions = select_actions(observations)
        served_count += len(actions)
    return PeerResult(time.process_time() - start_s, served_count)


def run_ridepy(orders: pd.DataFrame, driver_locations: list[tuple[float, float]]) -> PeerResult:
    """Simulate `orders` in RidePy, with its Cython insertion dispatcher and one seat per vehicle."""
    from ridepy.data_structures_cython import LocType, TransportationRequest
    from ridepy.fleet_state import SlowSimpleFleetState
    from ridepy.util.dispatchers_cython import BruteForceTotalTravelTimeMinimizingDispatcher
    from ridepy.util.spaces_cython import Euclidean2D
    from ridepy.vehicle_state_cython import VehicleState

    fleet_state = SlowSimpleFleetState(
        initial_locations=dict(enumerate(driver_locations)),
        vehicle_state_class=VehicleState,
        space=Euclidean2D(velocity=SPEED_MPS),
        dispatcher=BruteForceTotalTravelTimeMinimizingDispatcher(LocType.R2LOC),
        seat_capacities=1,
    )
    max_wait_s = TIMEOUT_S + RADIUS_M / SPEED_MPS
    earliest_pickup_s = 0
    requests = []
    for order_index, order in enumerate(orders.itertuples()):
        origin = (order.origin_x, order.origin_y)
        destination = (order.dest_x, order.dest_y)
        latest_pickup_s = order.request_time + max_wait_s
        requests.append(
            TransportationRequest(
                order_index, order.request_time, origin, destination, earliest_pickup_s, latest_pickup_s
            )
        )

    start_s = time.process_time()
    events = fleet_state.simulate(iter(requests))
    served_count = sum(event["event_type"] == "RequestAcceptanceEvent" for event in events)
    return PeerResult(time.process_time() - start_s, served_count)


def main(peer: str, orders_path: str, fleet_path: str) -> None:
    orders = pd.read_csv(orders_path)
    driver_locations = [(x, y) for x, y in pd.read_csv(fleet_path).to_numpy().tolist()]
    if peer == "ridepy":
        result = run_ridepy(orders, driver_locations)
    else:
        result = run_ride_gym(orders, driver_locations, round_s=float(peer.removeprefix("ride-gym:")))
    print(result.cpu_s, result.served_count)


if __name__ == "__main__":
    main(*sys.argv[1:])
