"""The bundled gazetteer."""

import pytest

from simulator.readers.gazetteer import load_settlements


def test_load_settlements_returns_complete_gazetteer():
    settlements = load_settlements()
    assert len(settlements) > 200_000
    assert settlements[settlements["name"] == "São Paulo"]["lat"].iloc[0] == pytest.approx(-23.55, abs=0.1)
