import numpy as np
import pytest

from stationarity import designs
from stationarity.environments.environment import build_regime_weights


def test_build_regime_weights_gives_two_half_steps_with_default_sharpness():
    weights = build_regime_weights(100, [50], ramp_steps=10)
    assert not weights[:41].any()
    assert (weights[50:] == 1).all()
    assert weights[41:50] == pytest.approx(0.5, abs=0.023)


def test_one_dimensional_follows_formula_in_setting_1():
    panel = designs.one_dimensional(1, 200).sample(0)
    signed_states = (2 * panel.actions - 1) * panel.states[:, :-1, 0]
    assert panel.rewards == pytest.approx(np.where(np.arange(100) < 50, -1.5, 1) * signed_states)
    assert (panel.states[:, 1:, 0] - 0.5 * signed_states).std() == pytest.approx(0.25, abs=0.005)
    assert (panel.states == designs.one_dimensional(1, 200).sample(0).states).all()
