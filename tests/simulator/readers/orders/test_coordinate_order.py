"""Detection of swapped latitude and longitude."""

import pandas as pd
import pytest

from hexcommon.errors import InputError
from tests.simulator.readers.factories import import_orders, make_orders


@pytest.mark.parametrize(
    ("centre", "order_count"),
    [((40.75, -73.98), 3), ((30.66, 104.07), 3), ((51.5, -0.12), 50), ((19.07, 72.87), 50)],
)
def test_import_requires_lat_lng_option_for_swapped_columns(centre, order_count):
    frame = make_orders(order_count, centre=centre)
    swapped = frame.rename(
        columns={
            "origin_lat": "origin_lng",
            "origin_lng": "origin_lat",
            "dest_lat": "dest_lng",
            "dest_lng": "dest_lat",
        }
    )
    with pytest.raises(InputError, match="--lat-lng swapped"):
        import_orders(swapped)
    actual = import_orders(swapped, lat_lng="swapped").to_frame()
    expected = import_orders(frame).to_frame()
    pd.testing.assert_frame_equal(actual, expected)


@pytest.mark.parametrize(
    "centre",
    [
        (41.89, 12.49),
        (55.75, 37.62),
        (52.52, 13.4),
        (-23.55, -46.63),
        (6.52, 3.38),
        (41.15, -8.61),
        (45.46, 9.19),
    ],
)
def test_import_detects_swap_when_only_swapped_location_is_populated(centre):
    assert import_orders(make_orders(40, centre=centre)).summary.kept == 40
    with pytest.raises(InputError, match="--lat-lng swapped"):
        import_orders(make_orders(40, centre=centre[::-1]))
