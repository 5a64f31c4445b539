import lzma
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import dispatch
from hexcommon.units import HOUR_S
from simulator.readers.roads import read_network
from simulator.travel.roads import RoadModel
from tests.factories import M_PER_DEGREE, STATIC_FLEET_SETTINGS, make_collinear_orders, make_drivers

CASES = Path(__file__).parent / "readers" / "cases"


@pytest.fixture(autouse=True)
def cache_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def street(tmp_path):
    """A one-way street going north, with nodes every 500 m. The second edge takes three times as long as the others."""
    directory = tmp_path / "street"
    directory.mkdir()
    nodes = pd.DataFrame({"osmid": range(5), "y": 48 + np.arange(5) * 500 / M_PER_DEGREE, "x": 2.0})
    nodes.to_csv(directory / "nodes.csv", index=False)
    (directory / "edges.csv").write_text("u,v,travel_time\n0,1,10\n1,2,30\n1,2,99\n2,3,10\n3,4,10\n")
    return directory


def simulate_pickup(network, origin_m, driver_m):
    """Simulate an order at `origin_m`, after one that sets the road scale: 50 s for an edge of 10 free-flow seconds."""
    orders = make_collinear_orders(("07:00:00", 0, 500, 50, 5), ("08:00:00", origin_m, 9000, 600, 5))
    fleet = make_drivers(driver_m, start="07:30", end="09:00")
    return dispatch.simulate(
        orders=orders, fleet=fleet, settings=STATIC_FLEET_SETTINGS | {"roads.network": network}
    )


def get_pickup_s(run):
    order = run.orders.iloc[1]
    return (order["pickup_time"] - order["match_time"]).total_seconds()


def test_pickup_time_is_scaled_route_plus_both_legs(street):
    assert get_pickup_s(simulate_pickup(street, 1000, 0)) == pytest.approx(200)
    assert get_pickup_s(simulate_pickup(street, 1100, -50)) == pytest.approx(215)
    assert get_pickup_s(simulate_pickup(street, 40, -30)) == pytest.approx(7)


def test_order_expires_when_route_is_against_one_way_street(street):
    assert simulate_pickup(street, 0, 1000).orders["status"][1] == "expired"


def test_pickup_follows_straight_line_off_network(street):
    run = simulate_pickup(street, 1000, -900)
    assert get_pickup_s(run) == pytest.approx(190)
    assert run.off_network_share == 0.5


def test_graphml_gives_same_pickup_time_as_tables(street, tmp_path):
    graph = nx.MultiDiGraph()
    graph.add_nodes_from((k, {"y": str(48 + k * 500 / M_PER_DEGREE), "x": "2.0"}) for k in range(5))
    for k, speed_limit in enumerate(["90", "['30', '50']", "55.9234 mph", "90"]):
        graph.add_edge(k, k + 1, length="500", maxspeed=speed_limit, oneway="False")
    nx.write_graphml(graph, tmp_path / "street.graphml")
    actual = get_pickup_s(simulate_pickup(tmp_path / "street.graphml", 1500, 0))
    expected = get_pickup_s(simulate_pickup(street, 1500, 0))
    assert actual == pytest.approx(expected, rel=1e-4)


def test_route_cache_is_reused_and_rebuilt_when_corrupt_or_stale(street, cache_directory):
    expected = RoadModel.from_network(street, 250).route_s
    assert isinstance(RoadModel.from_network(street, 250).route_s, np.memmap)
    next(cache_directory.rglob("times.npy")).write_bytes(b"")
    np.testing.assert_array_equal(RoadModel.from_network(street, 250).route_s, expected)
    (street / "edges.csv").write_text("0,1,77\n")
    assert RoadModel.from_network(street, 250).route_s[1, 0] == 77


@pytest.mark.parametrize(
    ("edges", "expected_message"),
    [
        ("0,9,1\n", "ends at 9"),
        ("0,1,-4\n", "below 0"),
        ("u,v,minutes\n0,1,2\n", "is the time"),
        ("0,1,5\n1,2,x\n2,3,4\n", "not a number"),
    ],
)
def test_read_network_rejects_invalid_edge(street, edges, expected_message):
    (street / "edges.csv").write_text(edges)
    with pytest.raises(dispatch.InputError, match=expected_message):
        read_network(street)


def test_route_times_match_networkx_on_manhattan(real_data):
    directory = real_data / "roads-manhattan"
    nodes = pd.read_csv(directory / "nodes.csv", header=None)
    graph = nx.MultiDiGraph()
    graph.add_weighted_edges_from(pd.read_csv(directory / "edges.csv", header=None).itertuples(index=False))
    model = RoadModel.from_network(directory, 250)
    node_by_location = {(lat, lng): node for node, lat, lng in nodes.itertuples(index=False)}
    access_nodes = [node_by_location[tuple(location)] for location in model.access_nodes]
    for start in np.random.default_rng(0).choice(len(access_nodes), 20):
        expected = nx.single_source_dijkstra_path_length(graph, access_nodes[start])
        assert model.route_s[:, start].tolist() == [expected.get(node, np.inf) for node in access_nodes]


@pytest.mark.parametrize("orders_file", ["dead-end-orders.csv", "island-orders.csv"])
def test_driver_serves_all_orders_near_dead_end_or_island(orders_file):
    settings = {"roads.network": CASES / "stub-roads", "fleet.idle": "stay", "rules.cancellation": "none"}
    run = dispatch.simulate(orders=CASES / orders_file, fleet=CASES / "one-driver.csv", settings=settings)
    assert run.answer_rate == 1


def test_read_network_uses_road_class_speed_without_limit():
    graph = read_network(CASES / "implicit-maxspeed.graphml")
    speeds_kmh = [
        HOUR_S / graph.edges[edge]["time_s"] for edge in [("2", "3"), ("3", "4"), ("4", "5"), ("5", "6")]
    ]
    assert speeds_kmh == pytest.approx([100, 50, 10, 30])


def test_read_network_converts_projected_graph_by_its_crs(tmp_path):
    path = tmp_path / "a.graphml.xz"
    path.write_bytes(lzma.compress((CASES / "projected.graphml").read_bytes()))
    assert read_network(path).nodes["0"] == pytest.approx({"lat": 52.0, "lng": 4.36})


def test_read_network_accepts_fleetpy_column_names():
    actual = sorted(read_network(CASES / "from-node-roads").edges(data="time_s"))
    assert actual == [("0", "1", 160), ("1", "0", 160)]
