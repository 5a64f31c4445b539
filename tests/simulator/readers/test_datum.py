"""Conversion between WGS-84 and GCJ-02."""

import numpy as np
import pytest

from simulator.readers import gcj02_to_wgs84, wgs84_to_gcj02


def test_gcj02_conversion_matches_reference_and_round_trips():
    assert wgs84_to_gcj02(39.915, 116.404) == pytest.approx((39.916404, 116.410244), abs=2e-6)
    assert wgs84_to_gcj02(40.75, -73.98) == (40.75, -73.98)
    lat, lng = np.random.default_rng(0).uniform([20, 100], [45, 125], (100, 2)).T
    np.testing.assert_allclose(gcj02_to_wgs84(*wgs84_to_gcj02(lat, lng)), (lat, lng), rtol=0, atol=1e-8)
