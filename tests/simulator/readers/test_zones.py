"""Orders whose locations are zone ids."""

import json

import pandas as pd
import pytest
import shapely

from hexcommon.errors import InputError
from simulator.geo.sphere import compute_distance_m
from tests.simulator.readers.factories import CASES_DIRECTORY, import_orders, make_orders, write_file

RING = shapely.box(-74.0, 40.7, -73.98, 40.72) - shapely.box(-73.995, 40.705, -73.985, 40.715)
ISLANDS = shapely.box(-73.97, 40.7, -73.96, 40.71) | shapely.box(-73.95, 40.7, -73.92, 40.71)


def make_for_hire_trips(order_count=1000):
    request_time = make_orders(order_count)["request_time"]
    return pd.DataFrame(
        {"request_datetime": request_time, "pickup_datetime": request_time + pd.Timedelta("4min")}
        | {"dropoff_datetime": request_time + pd.Timedelta("24min"), "PULocationID": 1, "DOLocationID": 2}
        | {"base_passenger_fare": 20.0}
    )


def test_import_samples_points_uniformly_in_polygons(tmp_path):
    features = [
        {"type": "Feature", "properties": {"code": code}, "geometry": shape.__geo_interface__}
        for code, shape in (("01", RING), ("02", ISLANDS))
    ]
    zones = str(
        write_file(tmp_path, json.dumps({"type": "FeatureCollection", "features": features}), "z.geojson")
    )
    trips = make_for_hire_trips()
    trips.loc[0, "DOLocationID"] = 265
    trips.loc[2] = trips.loc[1]
    with pytest.raises(InputError, match="--zones"):
        import_orders(trips)
    with pytest.raises(InputError, match="--zone-id"):
        import_orders(trips, zones=zones)
    order_set = import_orders(trips, zones=zones, zone_id="code")
    frame = order_set.to_frame()
    assert order_set.summary.format == "nyc-for-hire"
    assert order_set.summary.dropped == {"zone without a shape": 1}
    assert (frame["duration_s"] == 1200).all()
    assert shapely.contains_xy(RING, frame["origin_lng"], frame["origin_lat"]).all()
    assert shapely.contains_xy(ISLANDS, frame["dest_lng"], frame["dest_lat"]).all()
    assert (frame["dest_lng"] < -73.955).mean() == pytest.approx(0.25, abs=0.04)
    assert frame["origin_lat"].is_unique
    assert frame.equals(import_orders(trips[::-1], zones=zones, zone_id="code").to_frame())
    assert not frame.equals(import_orders(trips, zones=zones, zone_id="code", seed=1).to_frame())


def test_import_samples_points_in_discs_around_centres(tmp_path):
    zones = write_file(tmp_path, "Zone ID;Latitude;Longitude\n1;40,75;-73,98\n2;40,70;-73,90\n", "zones.csv")
    frame = import_orders(make_for_hire_trips(100), zones=str(zones)).to_frame()
    offset_m = compute_distance_m(frame["dest_lat"], frame["dest_lng"], 40.7, -73.9)
    assert 400 < offset_m.max() < 501


def test_import_requires_lat_lng_option_for_swapped_centres(tmp_path):
    zones = str(write_file(tmp_path, "id,lat,lng\n1,-73.98,40.75\n2,-73.90,40.70\n", "zones.csv"))
    with pytest.raises(InputError, match="swapped"):
        import_orders(make_for_hire_trips(5), zones=zones)
    order_set = import_orders(make_for_hire_trips(5), zones=zones, lat_lng="swapped")
    assert order_set.summary.area.north == pytest.approx(40.75, abs=0.01)


def test_zone_id_without_trailing_zeros_matches_only_if_unique(tmp_path):
    order_set = import_orders(
        CASES_DIRECTORY / "station-trips.csv", zones=str(CASES_DIRECTORY / "stations.csv")
    )
    assert order_set.summary.kept == 12
    zones = write_file(tmp_path, (CASES_DIRECTORY / "stations.csv").read_text() + "6140.500,40.7,-74.0\n")
    order_set = import_orders(CASES_DIRECTORY / "station-trips.csv", zones=str(zones))
    assert "zone without a shape" in order_set.summary.dropped
