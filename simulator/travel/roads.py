"""Travel times on a road network.

Each small H3 cell that contains a node of the largest strongly connected component has one such node as its access
node. The times between all pairs of access nodes are computed once and cached on disk. A trip consists of a straight
leg to the nearest access node, a route, and a straight leg from the last access node.
"""

import hashlib
import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
lazy import networkx as nx
lazy from scipy.sparse.csgraph import connected_components, dijkstra
lazy from scipy.spatial import KDTree

from hexcommon.errors import InputError
from hexcommon.files import write_atomically
from simulator.config import RulesConfig
from simulator.day import Day
from simulator.geo.grid import compute_cell_ids
from simulator.geo.sphere import EARTH_RADIUS_M, to_points
from simulator.readers.roads import list_network_files, read_network
from simulator.travel.times import StraightLineModel, TravelTimes, compute_hourly_medians

CACHE_VERSION = 2
MAX_ACCESS_NODES = 8000
# The H3 resolutions at which access nodes are chosen, in order of preference.
RESOLUTIONS = (10, 9, 8)
FINE_RESOLUTIONS = (15, 11, *RESOLUTIONS)
MAX_SAMPLED_TRIPS = 20_000
# It limits the size of the distance matrix that one call of Dijkstra's algorithm returns.
MAX_BATCH_ELEMENTS = 10_000_000
_NODES_FILE = "anchors.npy"
_TIMES_FILE = "times.npy"


@dataclass(frozen=True)
class RoadModel:
    """A `TravelModel` that routes on a road network."""

    access_nodes: np.ndarray  # Rows of latitude and longitude.
    route_s: np.ndarray  # The free-flow times between access nodes, indexed [to, from].
    snap_distance_m: float
    digest: str = ""  # A hash of the network's files.

    @classmethod
    def from_network(cls, path: Path, snap_distance_m: float, fine: bool = False) -> RoadModel:
        """Load the GraphML file or directory of tables at `path`, through the disk cache.

        With `fine`, every node is an access node if MAX_ACCESS_NODES allows. Shared rides need that, because a
        vehicle would otherwise drive two straight legs at each stop.
        """
        digest = _hash_network(path, fine)
        cache_home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
        directory = cache_home / "hexdispatch" / f"roads-{digest[:32]}"
        try:
            access_nodes = np.load(directory / _NODES_FILE)
            route_s = np.load(directory / _TIMES_FILE, mmap_mode="r")
        except OSError, ValueError, EOFError:
            access_nodes, route_s = compute_route_times(read_network(path), fine)
            # The cache directory may be read-only.
            with suppress(OSError), write_atomically(directory, overwrite=True) as temporary_path:
                temporary_path.mkdir()
                np.save(temporary_path / _NODES_FILE, access_nodes)
                np.save(temporary_path / _TIMES_FILE, route_s)
        return cls(access_nodes, route_s, snap_distance_m, digest)

    def fit_times(self, trips: Day, rules: RulesConfig) -> TravelTimes:
        """Scale the free-flow times so that, in each hour, the median of `trips` takes its observed duration.

        With `rules.pickup_speed_mps`, the median trip takes as long as a straight line at that speed instead.
        """
        straight_times = StraightLineModel().fit_times(trips, rules)
        sample = slice(None, None, len(trips.hour) // MAX_SAMPLED_TRIPS + 1)
        hour = trips.hour[sample]
        tree = KDTree(to_points(*self.access_nodes.T) * EARTH_RADIUS_M)
        origins = to_points(trips["origin_lat"][sample], trips["origin_lng"][sample])
        destinations = to_points(trips["dest_lat"][sample], trips["dest_lng"][sample])
        first_leg_m, start_node = tree.query(origins * EARTH_RADIUS_M)
        last_leg_m, end_node = tree.query(destinations * EARTH_RADIUS_M)
        if not (np.minimum(first_leg_m, last_leg_m) <= self.snap_distance_m).any():
            raise InputError(
                f"No order is within roads.reach_m = {self.snap_distance_m:g} of the road network. "
                "Check that roads.network is for this city."
            )

        if rules.pickup_speed_mps is None:
            duration_s = trips["duration_s"][sample]
        else:
            duration_s = trips.trip_m[sample] / rules.pickup_speed_mps
        on_road_s = duration_s - (first_leg_m + last_leg_m) / straight_times.speed_mps[hour]
        free_flow_s = self.route_s[end_node, start_node]
        is_on_network = np.maximum(first_leg_m, last_leg_m) <= self.snap_distance_m
        is_usable = is_on_network & (free_flow_s > 0) & np.isfinite(free_flow_s) & (on_road_s > 0)
        return straight_times._replace(
            road_scale=compute_hourly_medians(
                on_road_s[is_usable] / free_flow_s[is_usable], hour[is_usable], 1.0
            ),
            access_nodes=self.access_nodes,
            route_s=self.route_s,
            snap_distance_m=self.snap_distance_m,
        )


def compute_route_times(graph: nx.DiGraph, fine: bool = False) -> tuple[np.ndarray, np.ndarray]:
    """Return `RoadModel.access_nodes` and `RoadModel.route_s` for `graph`."""
    lat = np.array([node["lat"] for node in graph.nodes.values()], float)
    lng = np.array([node["lng"] for node in graph.nodes.values()], float)
    adjacency = nx.to_scipy_sparse_array(graph, weight="time_s", dtype=float, format="csr")
    _, component = connected_components(adjacency, connection="strong")
    component_sizes = np.bincount(component)
    # A driver on a dead end or an island could never leave. An acyclic graph has no better component to prefer.
    has_cycle = component_sizes.max() > 1
    nodes = np.flatnonzero(component == component_sizes.argmax()) if has_cycle else np.arange(len(component))
    access_nodes = nodes[_select_access_nodes(lat[nodes], lng[nodes], fine)]

    route_s = np.empty((len(access_nodes), len(access_nodes)), np.float32)
    reversed_adjacency = adjacency.T.tocsr()
    batch_size = max(MAX_BATCH_ELEMENTS // len(lat), 1)
    for start in range(0, len(access_nodes), batch_size):
        batch = slice(start, start + batch_size)
        route_s[batch] = dijkstra(reversed_adjacency, indices=access_nodes[batch])[:, access_nodes]
    return np.column_stack([lat[access_nodes], lng[access_nodes]]), route_s


def _select_access_nodes(lat: np.ndarray, lng: np.ndarray, fine: bool) -> np.ndarray:
    """Return the sorted indices of one node per cell, at the finest resolution that MAX_ACCESS_NODES allows."""
    for resolution in FINE_RESOLUTIONS if fine else RESOLUTIONS:
        _, indices = np.unique(compute_cell_ids(lat, lng, resolution), return_index=True)
        if len(indices) <= MAX_ACCESS_NODES:
            return np.sort(indices)
    raise InputError(
        f"roads.network covers {len(indices):,} cells; the limit is {MAX_ACCESS_NODES:,}. Clip it to the city."
    )


def _hash_network(path: Path, fine: bool) -> str:
    prefix = f"{CACHE_VERSION}fine" if fine else str(CACHE_VERSION)
    digest = hashlib.sha256(prefix.encode())
    for file in list_network_files(path):
        with file.open("rb") as stream:
            digest.update(hashlib.file_digest(stream, "sha256").digest())
    return digest.hexdigest()
