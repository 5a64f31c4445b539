import numpy as np
import pytest

from stationarity import InputError, Panel


def test_panel_encodes_string_state_as_indicators():
    states = np.array([[[1.5, "rain"], [2, "sun"], [3, None], [4, "fog"]]], object)
    panel = Panel(states, [[0, 1, 0]], [[1, 2, 3]], state_names=["x", "sky"])
    assert panel.state_names == ["x", "sky = fog", "sky = rain", "sky = sun"]
    assert panel.states[0, 1].tolist() == [2, 0, 0, 1]
    assert panel.observed.tolist() == [[True, False, False]]


def test_panel_encodes_declared_binary_category_as_one_column():
    panel = Panel([[3, 7, 3]], [[0, 1]], [[1, 2]], categories=["state 0"])
    assert panel.state_names == ["state 0 = 7"]


@pytest.mark.parametrize(
    ("states", "actions", "rewards", "expected_message"),
    [
        (np.ones((2, 3)), np.ones((2, 3)), np.ones((2, 3)), "shape"),
        (np.ones((2, 4)), np.ones((2, 3)), np.full((2, 3), np.inf), "infinite"),
        (np.full((2, 4), np.nan), np.ones((2, 3)), np.ones((2, 3)), "no complete transition"),
        (np.ones((1, 201)), np.linspace(0, 1, 200)[None], np.ones((1, 200)), "must be discrete"),
        ([[0, 1]], [[0]], [["a"]], "numbers"),
        ([[*range(30), "n/k"]], [[0] * 30], [[0] * 30], "except for 'n/k'"),
    ],
)
def test_panel_rejects_invalid_arrays(states, actions, rewards, expected_message):
    with pytest.raises(InputError, match=expected_message):
        Panel(states, actions, rewards)
