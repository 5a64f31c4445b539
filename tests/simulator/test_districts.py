import json
import pickle

import h3.api.basic_int as h3
import numpy as np
import pytest
import shapely

from dispatch.scenario.inputs import ScenarioInputs
from hexcommon.errors import InputError
from simulator.districts import OUTSIDE_ID, DistrictConfig, Districts
from simulator.readers import ImportOptions


def make_cells(*locations, resolution=8):
    return np.array([h3.latlng_to_cell(lat, lng, resolution) for lat, lng in locations], np.uint64)


def load_districts(path, **settings):
    return Districts.from_config(DistrictConfig(zones=path, **settings), ImportOptions())


def get_district_names(districts, cells):
    return districts.get_names(districts.compute_ids(cells)).tolist()


@pytest.fixture
def zones_path(tmp_path):
    """A GeoJSON file of three adjacent rectangles in two boroughs."""
    rows = [(1, "Docks", "West", 4.0, 4.1), (2, "Old Town", "West", 4.1, 4.2), (3, "", "East", 4.2, 4.3)]
    features = [
        {
            "type": "Feature",
            "properties": {"zone_id": zone_id, "name": name, "borough": borough},
            "geometry": shapely.box(west, 52.0, east, 52.1).__geo_interface__,
        }
        for zone_id, name, borough, west, east in rows
    ]
    path = tmp_path / "zones.geojson"
    path.write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    return path


def test_district_id_is_parent_cell_unless_cell_is_coarser():
    districts = Districts()
    cells = np.array(h3.grid_disk(h3.latlng_to_cell(30.66, 104.07, 8), 9), np.uint64)
    assert districts.compute_ids(cells).tolist() == [h3.cell_to_parent(cell, 6) for cell in cells.tolist()]
    assert (districts.compute_indices(cells)[:50] == districts.compute_indices(cells[:50])).all()
    coarse_cells = make_cells((30.66, 104.07), resolution=5)
    assert districts.compute_ids(coarse_cells).tolist() == coarse_cells.tolist()


def test_h3_districts_take_names_from_gazetteer():
    cells = make_cells((48.8534, 2.3488), (64.25, -22.0), (-40.0, -120.0), resolution=6)
    paris, bay, ocean = get_district_names(Districts(), cells)
    assert paris == "Paris centre"
    assert " km N" in bay
    assert "°S 1" in ocean


def test_zones_define_districts_by_id_or_field(zones_path):
    cells = make_cells((52.05, 4.05), (52.05, 4.15), (52.05, 4.25), (52.5, 4.05))
    districts = load_districts(zones_path)
    assert districts.compute_ids(cells).tolist() == [0, 1, 2, OUTSIDE_ID]
    assert get_district_names(districts, cells) == ["Docks", "Old Town", "Zone 3", "Outside the zones"]
    assert get_district_names(load_districts(zones_path, field="borough"), cells[:3]) == [
        "West",
        "West",
        "East",
    ]
    with pytest.raises(InputError, match=r"districts\.field"):
        load_districts(zones_path, field="ward")


def test_compute_ids_assigns_zone_to_cells_on_its_boundary(zones_path):
    boundary_cells = make_cells(*((52.0999, lng) for lng in np.linspace(4.01, 4.29, 60)))
    assert (load_districts(zones_path).compute_ids(boundary_cells) != OUTSIDE_ID).all()


def test_compute_ids_uses_nearest_zone_with_table_of_centres(tmp_path):
    path = tmp_path / "centres.csv"
    path.write_text("name,lat,lng\nNorth,52.1,4\nSouth,52.0,4\n")
    assert get_district_names(load_districts(path), make_cells((52.07, 4.05), (52.03, 3.9))) == [
        "North",
        "South",
    ]


def test_districts_from_order_zones_unpickle_without_their_file(zones_path):
    pickled = pickle.dumps(Districts.from_config(DistrictConfig(), ImportOptions(zones=str(zones_path))))
    zones_path.unlink()
    assert pickle.loads(pickled).compute_ids(make_cells((52.05, 4.15))).tolist() == [1]


def test_briefing_uses_district_resolution_of_scenario():
    market = ScenarioInputs(settings={"city.orders_per_day": 500, "districts.resolution": 7})
    briefing = market.runs.build_standalone_spec(market.days.dates[0], 0)[0].build_engine().make_briefing()
    parents = [h3.cell_to_parent(cell, 7) for cell in briefing.grid.cells.tolist()]
    pairs = set(zip(parents, briefing.cell_district.tolist(), strict=True))
    assert len(pairs) == len(set(parents)) == briefing.cell_district.max() + 1


def test_from_config_rejects_zone_without_location(tmp_path):
    path = tmp_path / "centres.csv"
    path.write_text("name,lat,lng\nNorth,n/a,4\nSouth,52.0,4\nEast,52,5\n")
    with pytest.raises(InputError, match=r"Zone 'North' .* has no shape or centre"):
        load_districts(path)
