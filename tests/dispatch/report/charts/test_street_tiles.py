"""The placement of street map tiles, and the options that enable them. No test requests a tile."""

import numpy as np
import pytest
from pyproj import Transformer

from dispatch.report.charts.street_tiles import OPENSTREETMAP_URL_TEMPLATE, TileServer
from tests.dispatch.report.factories import CITY_CENTERS, make_projection
from tests.dispatch.report.page_reading import read_page_html, read_page_text

WGS84_EPSG = 4326
WEB_MERCATOR_EPSG = 3857
EQUATOR_LENGTH_M = 40_075_016.686


@pytest.mark.parametrize(("lat", "lng"), CITY_CENTERS)
def test_list_tiles_agrees_with_pyproj_web_mercator(lat, lng):
    projection = make_projection(lat, lng)
    tiles = TileServer.from_url_template("https://tiles.invalid/{z}/{x}/{y}").list_tiles(projection)
    matrix_by_url = {tile["url"]: tile["matrix"] for tile in tiles}
    zoom = int(tiles[0]["url"].split("/")[-3])
    assert len(matrix_by_url) <= 16

    transformer = Transformer.from_crs(WGS84_EPSG, WEB_MERCATOR_EPSG)
    for expected in ([0.1, 0.2], [-0.99, 0.99], [0.99, -0.99]):
        [point_lat], [point_lng] = projection.to_lat_lng(np.array([expected]))
        east_m, north_m = transformer.transform(point_lat, point_lng)
        tile_x, x_fraction = divmod((0.5 + east_m / EQUATOR_LENGTH_M) * 2**zoom, 1)
        tile_y, y_fraction = divmod((0.5 - north_m / EQUATOR_LENGTH_M) * 2**zoom, 1)
        matrix = np.reshape(matrix_by_url[f"https://tiles.invalid/{zoom}/{tile_x:.0f}/{tile_y:.0f}"], (3, 2))
        actual = [x_fraction, y_fraction, 1] @ matrix * (1, -1)
        assert actual == pytest.approx(expected, abs=0.01)


def test_page_allows_tile_origin_only_with_street_map(cli, copy_results):
    directory = copy_results("run")
    assert 'img-src data: blob:">' in read_page_html(directory)
    assert 'id="tiles"' not in read_page_html(directory)

    assert cli("report", directory, "--street-map").code == 0
    origin = TileServer.from_url_template(OPENSTREETMAP_URL_TEMPLATE).origin
    assert f'blob: {origin}">' in read_page_html(directory)
    assert "© OpenStreetMap contributors" in read_page_text(directory)


def test_report_command_rejects_invalid_tile_url(cli, copy_results):
    directory = copy_results("run")
    invalid_urls = [
        "",
        "https://tiles.invalid/{z}/{x}",
        "https://a;b/{z}/{x}/{y}",
        "https://{s}.invalid/{z}/{x}/{y}",
    ]
    for url in invalid_urls:
        assert "--tiles must be a URL" in cli("report", directory, "--tiles", url).err


def test_report_command_rejects_street_map_for_page_without_maps(cli, copy_results):
    assert "has no maps" in cli("report", copy_results("sweep"), "--street-map").err
