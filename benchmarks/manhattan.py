"""Simulate shared rides in Manhattan on the evening of 1 December 2015, under the rules of Cheng Li's AMoD2.

    python -m benchmarks.manhattan DATA [tune]

Trips with both ends within 150 m of a road node are snapped to the nodes, and edge times are multiplied by 1.82.
The run is from 18:30 to 20:39, and the hour from 19:00 is scored. `tune` varies the interval of the `unserved`
repositioner in the morning and at night instead.
"""

import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
from scipy.sparse.csgraph import dijkstra
from scipy.spatial import KDTree

import dispatch
from benchmarks.markdown_table import print_header, print_row
from benchmarks.real_data import MANHATTAN_ROADS, NYC_DAY_FILE, Settings
from benchmarks.reference_loop import REFERENCE_LOOP_COMMAND
from benchmarks.timing import describe_machine, time_process
from benchmarks.workloads import write_city_day
from hexcommon.units import HOUR_S
from simulator.geo.sphere import EARTH_RADIUS_M, to_points
from simulator.readers import OrderSet
from simulator.readers.roads import read_network

AMOD2_SETTINGS: Settings = {
    "pooling": {"max_wait_s": 300, "max_delay_s": 600, "wait_share": 0.7, "detour_share": 0.3},
    "rules": {"patience_s": 300, "cancellation": "none"},
    "fleet.idle": "stay",
    "reading.keep_outliers": True,
}
POLICY = "closest+unserved"
MIDNIGHT = pd.Timestamp("2015-12-01")
REPORTED_HOUR = 19
TUNING_HOURS = (8, 22)
# The requests of a run, in hours from the start of the scored hour.
RUN_START_H = -0.5
RUN_END_H = 1.65
EDGE_TIME_FACTOR = 1.82
MAX_SNAP_DISTANCE_M = 150
START_NODE_COUNT = 101
METRIC_NAMES = (
    "Served",
    "Wait",
    "Delay",
    "Load",
    "Orders per CPU second",
    "Scored orders",
    "Direct time",
    "AMoD2's direct time",
)


def get_timestamp(hour: float) -> pd.Timestamp:
    return MIDNIGHT + pd.Timedelta(hours=hour)


@dataclass(frozen=True)
class ManhattanPeriod:
    """The orders around `scored_hour`, and the (lat, lng) of each node of the road network at `roads_path`."""

    scored_hour: int
    orders: OrderSet
    roads_path: Path
    node_locations: np.ndarray

    @classmethod
    def from_files(cls, data_directory: Path, scored_hour: int) -> ManhattanPeriod:
        """Load the orders, snap them to the nodes, and set their durations to the shortest-path times."""
        roads_path = data_directory / MANHATTAN_ROADS
        graph = read_network(roads_path)
        node_locations = np.array([(node["lat"], node["lng"]) for node in graph.nodes.values()])
        edge_times_s = nx.to_scipy_sparse_array(graph, weight="time_s", dtype=float, format="csr")
        edge_times_s.data = np.maximum(np.rint(EDGE_TIME_FACTOR * edge_times_s.data), 1)

        orders = dispatch.open_orders(data_directory / NYC_DAY_FILE).to_frame()
        start_time = get_timestamp(scored_hour + RUN_START_H)
        end_time = get_timestamp(scored_hour + RUN_END_H)
        orders = orders[orders["request_time"].between(start_time, end_time, inclusive="left")]

        node_tree = KDTree(to_points(*node_locations.T) * EARTH_RADIUS_M)
        is_retained = np.ones(len(orders), bool)
        node_indices = {}
        for endpoint in ("origin", "dest"):
            points = to_points(orders[f"{endpoint}_lat"], orders[f"{endpoint}_lng"]) * EARTH_RADIUS_M
            snap_distance_m, node_indices[endpoint] = node_tree.query(points)
            orders[[f"{endpoint}_lat", f"{endpoint}_lng"]] = node_locations[node_indices[endpoint]]
            is_retained &= snap_distance_m <= MAX_SNAP_DISTANCE_M
        orders["duration_s"] = dijkstra(edge_times_s)[node_indices["origin"], node_indices["dest"]]
        is_retained &= node_indices["origin"] != node_indices["dest"]
        is_retained &= np.isfinite(orders["duration_s"].to_numpy())
        import_options = dispatch.load_scenario(None, AMOD2_SETTINGS).reading
        order_set = dispatch.open_orders(orders[is_retained], import_options)
        return cls(scored_hour, order_set, roads_path, node_locations)

    def build_fleet(self, vehicle_count: int) -> pd.DataFrame:
        """Return a fleet that is spread evenly over START_NODE_COUNT random nodes."""
        start_locations = np.random.default_rng(0).choice(
            self.node_locations, START_NODE_COUNT, replace=False
        )
        lat, lng = start_locations[np.arange(vehicle_count) % START_NODE_COUNT].T
        return pd.DataFrame({"driver_id": range(vehicle_count), "lat": lat, "lng": lng})

    def measure_fleet(
        self, vehicle_count: int, seat_count: int, policy: str = POLICY, overrides: Settings | None = None
    ) -> list[str]:
        """Simulate the period, and return the formatted values of METRIC_NAMES."""
        settings = AMOD2_SETTINGS | {"roads.network": self.roads_path, "fleet.seats": seat_count}
        if seat_count == 1:
            # The time windows apply only to shared rides, so one seat is two seats that no rider shares.
            settings |= {"fleet.seats": 2, "pooling.willing": 0}
        settings |= overrides or {}
        fleet = self.build_fleet(vehicle_count)
        start_s = time.process_time()
        orders = dispatch.simulate(orders=self.orders, fleet=fleet, policy=policy, settings=settings).orders
        return self._format_metrics(orders, vehicle_count, time.process_time() - start_s)

    def _format_metrics(self, orders: pd.DataFrame, vehicle_count: int, cpu_s: float) -> list[str]:
        start_time = get_timestamp(self.scored_hour)
        end_time = get_timestamp(self.scored_hour + 1)
        scored_orders = orders[orders["request_time"].between(start_time, end_time, inclusive="left")]
        rides = scored_orders.query("status == 'completed'")
        wait_s = (rides["pickup_time"] - rides["request_time"]).dt.total_seconds()
        delay_s = (rides["dropoff_time"] - rides["request_time"]).dt.total_seconds() - rides["direct_s"]
        pickup_time = orders["pickup_time"].clip(start_time, end_time)
        dropoff_time = orders["dropoff_time"].clip(start_time, end_time)
        rider_hours = (dropoff_time - pickup_time).sum().total_seconds() / HOUR_S
        return [
            f"{len(rides) / len(scored_orders):.1%}",
            f"{wait_s.mean():.0f} s",
            f"{delay_s.mean():.0f} s",
            f"{rider_hours / vehicle_count:.2f}",
            f"{len(orders) / cpu_s:,.0f}",
            f"{len(scored_orders):,}",
            f"{scored_orders['direct_s'].mean():.0f} s",
            f"{scored_orders['duration_s'].mean():.0f} s",
        ]


def tune_repositioning_interval(data_directory: Path) -> None:
    print_header("Hour", "`interval_s`", *METRIC_NAMES)
    for hour in TUNING_HOURS:
        period = ManhattanPeriod.from_files(data_directory, hour)
        for interval_s in (10, 30, 60):
            policy = f"{POLICY}(interval_s={interval_s})"
            print_row(
                hour, interval_s, *period.measure_fleet(vehicle_count=2000, seat_count=4, policy=policy)
            )


def compare_fleets(data_directory: Path) -> None:
    period = ManhattanPeriod.from_files(data_directory, REPORTED_HOUR)
    period.measure_fleet(vehicle_count=10, seat_count=4)  # The first run compiles or loads the kernels.
    print(f"{describe_machine()}; {period.orders.summary.kept:,} requests under {POLICY}")
    print_header("Vehicles", "Seats", "Settings", *METRIC_NAMES)

    def print_fleet_row(vehicle_count: int, seat_count: int, overrides: Settings | None = None) -> None:
        metrics = period.measure_fleet(vehicle_count, seat_count, overrides=overrides)
        print_row(f"{vehicle_count:,}", seat_count, overrides or "", *metrics)

    for vehicle_count, seat_count in ((2000, 1), (2000, 2), (1500, 4), (2000, 4), (3000, 4)):
        print_fleet_row(vehicle_count, seat_count)
    for overrides in ({"rules.round_s": 30}, {"pooling.stop_s": 30}):
        print_fleet_row(2000, 4, overrides)
    with tempfile.TemporaryDirectory() as directory:
        timing = time_process(*REFERENCE_LOOP_COMMAND, *write_city_day(Path(directory)))
    print(f"\nOn this machine the reference loop's city-day takes {timing.cpu_s:.1f} CPU seconds.")


def main(data_directory: str, mode: str | None = None) -> None:
    if mode == "tune":
        tune_repositioning_interval(Path(data_directory))
    else:
        compare_fleets(Path(data_directory))


if __name__ == "__main__":
    main(*sys.argv[1:])
