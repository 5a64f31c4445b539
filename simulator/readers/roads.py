"""Reading of a road network from OSMnx GraphML, or from a node table and an edge table."""

from pathlib import Path
from xml.etree.ElementTree import ParseError

import numpy as np
import pandas as pd
lazy import networkx as nx
lazy import pyproj

from hexcommon.errors import InputError
from hexcommon.units import KMH_PER_MPS, MILE_KM
from simulator.geo.sphere import compute_distance_m
from simulator.readers.columns import MAX_LAT, MAX_LNG
from simulator.readers.tables.formats import decompress_file
from simulator.readers.tables.numbers import to_degrees, to_numbers
from simulator.readers.tables.synonyms import get_accepted_names
from simulator.readers.tables.table import get_first_matching_column, read_table
from simulator.readers.tables.temporary_directory import LazyTemporaryDirectory
from simulator.readers.tables.text import as_text, to_ids

# Only the ratios between edge speeds matter, because travel times are later scaled to those of the orders.
_DEFAULT_SPEED_KMH = 30.0
# These speeds, by OpenStreetMap `highway` tag, apply to a road class in which no edge has a speed limit.
_SPEED_KMH_BY_ROAD_CLASS = {
    "motorway": 100.0,
    "motorway_link": 60.0,
    "trunk": 80.0,
    "trunk_link": 50.0,
    "primary": 60.0,
    "primary_link": 45.0,
    "secondary": 50.0,
    "secondary_link": 40.0,
    "tertiary": 40.0,
    "tertiary_link": 35.0,
    "unclassified": 35.0,
    "residential": 30.0,
    "service": 20.0,
    "track": 15.0,
    "living_street": 10.0,
    "pedestrian": 10.0,
}
_FALSE_VALUES = ("false", "f", "no", "n", "0", "0.0")

_NODE_COLUMNS = ("node_id", "lat", "lng")
_REQUIRED_EDGE_COLUMNS = ("from", "to")
_HEADERLESS_EDGE_COLUMNS = (*_REQUIRED_EDGE_COLUMNS, "time_s")
_EDGE_COLUMNS = (*_HEADERLESS_EDGE_COLUMNS, "length_m", "speed_kmh", "highway", "oneway")


def list_network_files(path: Path) -> list[Path]:
    """Return `[path]` for a GraphML file, or the node table and the edge table in the directory `path`."""
    if path.is_file():
        return [path]
    if not path.is_dir():
        raise InputError(f"There is no road network at {path}.")
    node_files = _find_table_files(path, "node")
    edge_files = _find_table_files(path, "edge")
    if len(node_files) != 1 or len(edge_files) != 1:
        raise InputError(
            f"{path} must contain one file named nodes.* and one named edges.*, "
            f"got {len(node_files)} and {len(edge_files)}."
        )
    return [*node_files, *edge_files]


def _find_table_files(directory: Path, prefix: str) -> list[Path]:
    """Return the files in `directory` named `{prefix}s.*`, or else all whose names start with `prefix`."""
    candidates = [file for file in directory.iterdir() if file.name.lower().startswith(prefix)]
    # Exact names have precedence, because FleetPy stores edges_all_infos.geojson next to edges.csv.
    return [file for file in candidates if file.name.lower().startswith(f"{prefix}s.")] or candidates


def read_network(path: Path) -> nx.DiGraph:
    """Read the road network at `path`, which is a GraphML file or a directory with node and edge tables.

    Nodes have the attributes `lat` and `lng`, and edges have `time_s`. Of parallel edges, the fastest is kept.
    """
    files = list_network_files(path)
    nodes, edges = _read_graphml(path) if len(files) == 1 else _read_tables(*files)
    coordinates = _parse_node_coordinates(nodes, path)
    arcs = _build_arcs(edges, coordinates, path)
    graph = nx.DiGraph()
    graph.add_nodes_from(coordinates.to_dict("index").items())
    # A later edge overwrites an earlier parallel one, so the fastest is added last.
    graph.add_weighted_edges_from(
        arcs.sort_values("time_s", ascending=False).itertuples(index=False), "time_s"
    )
    return graph


def _parse_node_coordinates(nodes: pd.DataFrame, path: Path) -> pd.DataFrame:
    """Return the validated `lat` and `lng` of `nodes`, indexed by node id."""
    coordinates = pd.DataFrame(
        {"lat": np.asarray(to_degrees(nodes["lat"])), "lng": np.asarray(to_degrees(nodes["lng"]))},
        index=_to_node_ids(nodes["node_id"]),
    )
    node_ids = coordinates.index
    is_valid = (coordinates["lat"].abs() <= MAX_LAT) & (coordinates["lng"].abs() <= MAX_LNG)
    if not is_valid.all():
        raise InputError(
            f"{path}: node {node_ids[~is_valid][0]} has no valid latitude and longitude. "
            "Give degrees, or a GraphML file with a crs attribute."
        )
    if node_ids.has_duplicates:
        raise InputError(f"{path}: node {node_ids[node_ids.duplicated()][0]} is listed twice.")
    return coordinates


def _build_arcs(edges: pd.DataFrame, coordinates: pd.DataFrame, path: Path) -> pd.DataFrame:
    """Return `from`, `to` and `time_s` for each direction in which one of `edges` can be driven."""
    from_node_ids = _to_node_ids(edges["from"])
    to_node_ids = _to_node_ids(edges["to"])
    unknown_ids = from_node_ids.union(to_node_ids).difference(coordinates.index)
    if len(unknown_ids):
        raise InputError(f"{path}: an edge ends at {unknown_ids[0]}, which is not among the nodes.")
    from_lat, from_lng = coordinates.loc[from_node_ids].to_numpy().T
    to_lat, to_lng = coordinates.loc[to_node_ids].to_numpy().T
    time_s = _compute_edge_times_s(edges, compute_distance_m(from_lat, from_lng, to_lat, to_lng), path)
    arcs = pd.DataFrame({"from": from_node_ids, "to": to_node_ids, "time_s": time_s})
    if "oneway" not in edges:
        return arcs
    is_two_way = as_text(edges["oneway"]).str.lower().isin(_FALSE_VALUES).to_numpy()
    return pd.concat([arcs, arcs[is_two_way].rename(columns={"from": "to", "to": "from"})])


def _read_graphml(path: Path) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the nodes and the edges of the GraphML file `path`, which may be compressed."""
    temporary_directory = LazyTemporaryDirectory()
    graphml_path = decompress_file(path, temporary_directory, _is_graphml_name)
    try:
        graph = nx.read_graphml(graphml_path, force_multigraph=True)
    except (ParseError, nx.NetworkXError, ValueError, KeyError) as error:
        raise InputError(
            f"{path} is not GraphML ({error}). For node and edge tables, pass their directory."
        ) from None
    nodes = pd.DataFrame([{**attributes, "node_id": node_id} for node_id, attributes in graph.nodes.items()])
    edges = pd.DataFrame(
        [
            {**attributes, "from": from_id, "to": to_id}
            for from_id, to_id, attributes in graph.edges(data=True)
        ]
    )
    # OSMnx's directed graphs already contain both directions of a two-way street.
    edges["oneway"] = graph.is_directed()
    nodes = _project_to_wgs84(nodes, graph.graph.get("crs"), path)
    nodes = _select_columns(nodes, _NODE_COLUMNS, _NODE_COLUMNS, path)
    edges = _select_columns(edges, _EDGE_COLUMNS, _REQUIRED_EDGE_COLUMNS, path)
    return nodes, edges


def _is_graphml_name(path: Path) -> bool:
    return path.suffix == ".graphml" and not path.name.startswith(".")


def _project_to_wgs84(nodes: pd.DataFrame, crs: str | None, path: Path) -> pd.DataFrame:
    """Add `lat` and `lng` to `nodes`, if they have `x` and `y` in the coordinate reference system `crs`."""
    if not crs or "x" not in nodes or "y" not in nodes:
        return nodes
    try:
        transformer = pyproj.Transformer.from_crs(crs, "EPSG:4326", always_xy=True)
    except pyproj.exceptions.ProjError:
        raise InputError(
            f"{path}: the graph's crs, '{crs}', is unknown. Save the graph in EPSG:4326."
        ) from None
    x = to_numbers(nodes["x"], "point").to_numpy()
    y = to_numbers(nodes["y"], "point").to_numpy()
    lng, lat = transformer.transform(x, y)
    return nodes.assign(lat=lat, lng=lng)


def _read_tables(nodes_path: Path, edges_path: Path) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the nodes in `nodes_path` and the edges in `edges_path`."""
    raw_edges = read_table(edges_path, _EDGE_COLUMNS, names=_HEADERLESS_EDGE_COLUMNS)
    edges = _select_columns(raw_edges, _EDGE_COLUMNS, _REQUIRED_EDGE_COLUMNS, edges_path)
    has_unrecognized_column = len(raw_edges.columns) > len(edges.columns)
    if has_unrecognized_column and "time_s" not in edges and "length_m" not in edges:
        raise InputError(
            f"{edges_path}: cannot determine which of the columns {', '.join(raw_edges)} is the time. "
            "Name a travel time column time_s, or a length column length_m."
        )
    raw_nodes = read_table(nodes_path, names=_NODE_COLUMNS)
    return _select_columns(raw_nodes, _NODE_COLUMNS, _NODE_COLUMNS, nodes_path), edges


def _select_columns(
    table: pd.DataFrame, names: tuple[str, ...], required_names: tuple[str, ...], path: Path
) -> pd.DataFrame:
    """Return the columns of `table` that match `names` or their aliases, under those names."""
    column_listing = f"Its columns are: {', '.join(map(str, table))}."
    if table.empty:
        raise InputError(f"{path} has no rows. {column_listing}")
    columns = {}
    for name in names:
        column = get_first_matching_column(table, get_accepted_names(name))
        if column is not None:
            columns[name] = column
        elif name in required_names:
            raise InputError(f"{path} has no column {name}. {column_listing}")
    return pd.DataFrame(columns)


def _to_node_ids(column: pd.Series) -> pd.Index:
    return pd.Index(to_ids(column).astype(str))


def _compute_edge_times_s(edges: pd.DataFrame, great_circle_m: np.ndarray, path: Path) -> np.ndarray:
    """Return each edge's `time_s`, or else its `length_m` (by default `great_circle_m`) divided by its speed."""
    all_missing = pd.Series(np.nan, edges.index)
    stated_time_s = to_numbers(edges["time_s"]) if "time_s" in edges else all_missing
    length_m = to_numbers(edges["length_m"]) if "length_m" in edges else all_missing
    if "time_s" in edges:
        unparsed_times = edges["time_s"][stated_time_s.isna() & edges["time_s"].notna()]
        if len(unparsed_times):
            raise InputError(
                f"{path}: an edge's time_s is '{unparsed_times.iloc[0]}', which is not a number."
            )
    length_m = length_m.fillna(pd.Series(great_circle_m, edges.index))
    speed_kmh = _estimate_speeds_kmh(edges.get("speed_kmh", all_missing), edges.get("highway", all_missing))
    time_s = stated_time_s.fillna(length_m / speed_kmh * KMH_PER_MPS).to_numpy(float)
    is_valid = time_s >= 0
    if not is_valid.all():
        from_id = edges["from"][~is_valid].iloc[0]
        raise InputError(f"{path}: the edge from {from_id} has a time_s or length_m below 0.")
    return time_s


def _estimate_speeds_kmh(speed_limits: pd.Series, highway_tags: pd.Series) -> pd.Series:
    """Parse `speed_limits`, and impute the missing ones by the road class in `highway_tags`."""
    # OpenStreetMap has limits such as "50", "25 mph" and "['30', '50']".
    text = speed_limits.astype(str)
    kmh_per_unit = np.where(text.str.contains("mph"), MILE_KM, 1)
    speed_kmh = text.str.extract(r"(\d+\.?\d*)")[0].astype(float) * kmh_per_unit
    speed_kmh = speed_kmh.where(speed_kmh > 0)

    road_class = as_text(highway_tags).str.lower().str.extract(r"([a-z_]+)")[0].fillna("")
    class_median_kmh = speed_kmh.groupby(road_class).transform("median").where(road_class != "")
    speed_kmh = speed_kmh.fillna(class_median_kmh)
    speed_kmh = speed_kmh.fillna(road_class.map(_SPEED_KMH_BY_ROAD_CLASS).astype(float))
    return speed_kmh.fillna(speed_kmh.median()).fillna(_DEFAULT_SPEED_KMH)
