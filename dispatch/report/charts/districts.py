"""The assignment of cells and map hexagons to named districts."""

import numpy as np
import pandas as pd

from dispatch.report.charts.projection import (
    get_cell_table,
    get_projection,
    sum_orders_by_cell,
    to_integer_cell_ids,
)
from dispatch.report.result_loading import ResultReader, cache_per_reader
from simulator.districts import Districts

# Added to each hexagon's order count, so that a district without orders still has a centroid.
_MIN_HEXAGON_WEIGHT = 1e-9


def has_user_zones(results: ResultReader) -> bool:
    """Return whether the districts of `results` are zones that the user supplied."""
    scenario = results.scenario
    has_zone_file = bool(scenario.district_zones_path or scenario.order_zones_path)
    return has_zone_file and results.has_column("cells", "district")


@cache_per_reader
def get_cell_districts(results: ResultReader) -> pd.Series:
    """Return the district name of each cell of `results`, indexed by cell."""
    if results.has_column("cells", "district"):
        table = results.read_table("cells", ["cell", "district"]).drop_duplicates("cell")
        return table.set_index("cell")["district"].astype(str)

    # Earlier releases stored no districts, so their cells get the default districts.
    cells = get_cell_table(results).index.unique()
    districts = Districts()
    district_ids = districts.compute_ids(to_integer_cell_ids(cells))
    return pd.Series(districts.get_names(district_ids), cells)


@cache_per_reader
def get_hexagon_districts(results: ResultReader) -> np.ndarray:
    """Return the district name of each map hexagon of `results`: that of its cell with the most orders."""
    ranked_cells = sum_orders_by_cell(results).sort_values(ascending=False, kind="stable").index
    return get_projection(results).select_first_by_hexagon(get_cell_districts(results)[ranked_cells])


@cache_per_reader
def get_district_centers(results: ResultReader) -> pd.DataFrame:
    """Return the map coordinates `x` and `y` of each district of `results`, in descending order of demand.

    A district's centre is the centre of its hexagon that is nearest to the order-weighted centroid.
    """
    projection = get_projection(results)
    hexagons = pd.DataFrame(projection.hexagon_centers, columns=["x", "y"]).assign(
        district=get_hexagon_districts(results),
        orders=projection.sum_by_hexagon(sum_orders_by_cell(results)) + _MIN_HEXAGON_WEIGHT,
    )
    positions = hexagons[["x", "y"]]
    district_orders = hexagons.groupby("district")["orders"].transform("sum")
    weighted_positions = positions.mul(hexagons["orders"] / district_orders, axis=0)
    centroids = weighted_positions.groupby(hexagons["district"]).transform("sum")
    hexagons = hexagons.assign(
        district_orders=district_orders, squared_distance=((positions - centroids) ** 2).sum(axis=1)
    )
    ranked = hexagons.sort_values(["district_orders", "squared_distance"], ascending=[False, True])
    return ranked.drop_duplicates("district").set_index("district")[["x", "y"]]
