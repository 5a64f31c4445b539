"""The export of cell tables as GeoJSON."""

import pandas as pd
import pytest
import shapely

from dispatch import report


def test_to_geojson_returns_valid_geometries_across_antimeridian(run):
    features = report.to_geojson(run)["features"]
    geometries = [shapely.geometry.shape(feature["geometry"]) for feature in features]
    assert {geometry.geom_type for geometry in geometries} == {"Polygon", "MultiPolygon"}
    assert all(part.is_valid and part.exterior.is_ccw for part in shapely.get_parts(geometries))
    areas = shapely.area(geometries)
    assert areas.max() < 1.1 * areas.min()
    unserved_count = sum(feature["properties"]["unserved"] for feature in features)
    assert unserved_count == run.metrics["orders"] - run.matched


def test_to_geojson_includes_gain_of_each_policy_for_study(study):
    cells = pd.DataFrame(feature["properties"] for feature in report.to_geojson(study)["features"])
    actual = cells.groupby("policy")["income_over_closest"].sum()["mdp"]
    expected = study.table["income"]["mdp"] - study.table["income"]["closest"]
    assert actual == pytest.approx(expected)
