"""The location names, coordinates and colour bar labels on maps."""

import numpy as np
import pandas as pd
import pytest
import shapely

import dispatch
from dispatch import report
from dispatch.report.charts.map_labels import make_coordinate_labels
from dispatch.report.charts.map_layers import ColorRange, make_colorbar_ticks
from tests.dispatch.report.factories import CITY_CENTERS, make_orders, make_projection


def list_map_texts(run):
    """Return the text of every label on the demand map of `run`."""
    annotation_traces = report.demand_map(run).data[:-1]
    return [text for trace in annotation_traces for text in trace.text or ()]


def compute_label_error(text, actual_degrees):
    """Return the angle from the coordinate in `text`, such as `34.6°S`, to `actual_degrees`, in [-180, 180)."""
    magnitude, hemisphere = text.split("°")
    labelled_degrees = -float(magnitude) if hemisphere in "SW" else float(magnitude)
    return (actual_degrees - labelled_degrees + 180) % 360 - 180


def test_map_shows_city_name_without_zones():
    run = dispatch.simulate(orders=make_orders(), drivers=5)
    assert "Berlin" in list_map_texts(run)


def test_map_shows_escaped_zone_names_with_zones(tmp_path):
    zones = {"<b>West": shapely.box(13, 52, 13.4, 53), "East": shapely.box(13.4, 52, 14, 53)}
    zones_path = tmp_path / "zones.csv"
    pd.DataFrame({"name": list(zones), "wkt": [box.wkt for box in zones.values()]}).to_csv(
        zones_path, index=False
    )
    run = dispatch.simulate(orders=make_orders(), drivers=5, settings={"districts.zones": zones_path})
    texts = list_map_texts(run)
    assert {"&lt;b&gt;West", "East"} <= set(texts)
    assert "Berlin" not in texts
    assert ((run.by_cell["district"] == "East") == (run.by_cell["lng"] > 13.4)).all()


@pytest.mark.parametrize(("lat", "lng"), CITY_CENTERS)
def test_coordinate_labels_are_at_their_coordinates(lat, lng):
    projection = make_projection(lat, lng)
    labels = make_coordinate_labels(projection)
    assert labels.latitudes
    assert labels.longitudes
    for map_label in labels.latitudes:
        [actual_lat], _ = projection.to_lat_lng(np.array([[-1, map_label.y]]))
        assert compute_label_error(map_label.text, actual_lat) == pytest.approx(0, abs=1e-3)
    for map_label in labels.longitudes:
        _, [actual_lng] = projection.to_lat_lng(np.array([[map_label.x, map_label.y]]))
        assert compute_label_error(map_label.text, actual_lng) == pytest.approx(0, abs=1e-3)
    round_trip_lats, _ = projection.to_lat_lng(projection.project_lat_lng([lat], [lng]))
    assert round_trip_lats == pytest.approx([lat])


def test_colorbar_ticks_mark_end_that_clips_values(study):
    assert make_colorbar_ticks(ColorRange(-2, 2), [-1, 3, np.nan])["ticktext"] == ["-2", "0", "2 or more"]
    assert make_colorbar_ticks(ColorRange(0, 5), [0, 5])["ticktext"] == ["0", "2.5", "5"]
    _, layout_update, _ = report.value_maps(study).layout.sliders[0].steps[36].args
    assert layout_update["coloraxis.colorbar.ticktext"][0].endswith("or less")
