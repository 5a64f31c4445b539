"""The projection of a city onto the map."""

import h3
import pandas as pd
import pytest

from dispatch.report.charts.projection import MAX_HEXAGON_COUNT, MapProjection
from hexcommon.units import KILOMETRE_M
from simulator.geo.sphere import compute_distance_m
from tests.dispatch.report.factories import list_cells_around, make_projection


@pytest.mark.parametrize(("lat", "lng"), [(0, 0), (69.6, 19), (-16.8, 180)])
def test_projection_preserves_distances_and_north(lat, lng):
    projection = make_projection(lat, lng)
    north_lat = lat + 0.03
    east_lng = lng + 0.05
    positions = projection.project_lat_lng([lat, north_lat, lat], [lng, lng, east_lng])
    center_m, north_m, east_m = positions * projection.half_width_m
    assert north_m - center_m == pytest.approx([0, compute_distance_m(lat, lng, north_lat, lng)], abs=5)
    assert east_m - center_m == pytest.approx([compute_distance_m(lat, lng, lat, east_lng), 0], abs=5)
    scale_bar = projection.scale_bar
    assert scale_bar.text == f"{scale_bar.length * projection.half_width_m / KILOMETRE_M:g} km"
    assert projection.hexagon_ids == sorted(list_cells_around(lat, lng))


def test_projection_excludes_outlier_and_coarsens_large_city():
    orders_by_cell = pd.Series(1.0, h3.grid_disk(h3.latlng_to_cell(50, 8, 9), 40))
    outlier_cell = h3.latlng_to_cell(53, 8, 9)
    orders_by_cell[outlier_cell] = 1
    projection = MapProjection(orders_by_cell)
    assert projection.resolution == 8
    assert len(projection.hexagon_ids) <= MAX_HEXAGON_COUNT
    assert projection.half_width_m < 20_000
    expected_total = len(orders_by_cell) * (1 - projection.outside_fraction)
    assert projection.sum_by_hexagon(orders_by_cell).sum() == pytest.approx(expected_total)
