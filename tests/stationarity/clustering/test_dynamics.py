import numpy as np
import pytest

from stationarity import designs
from stationarity.clustering.dynamics import LinearDynamics, _compute_interval_rss, _simulate_threshold


@pytest.mark.parametrize(("window", "expected"), [(12, 17.9), (25, 19.0), (48, 19.9)])
def test_simulate_threshold_matches_reference_values(window, expected):
    # Both values are simulated, each with a standard error of 0.2 or more.
    assert _simulate_threshold(window, 4, 0.01) == pytest.approx(expected, abs=1.1)


@pytest.mark.parametrize("step_count", [1, 30], ids=["rank deficient", "full rank"])
def test_rss_from_moments_equals_least_squares(step_count):
    panel = designs.three_actions(8, 30).sample(0)
    observations = panel.get_observations(standardize=True)
    dynamics = LinearDynamics(panel, observations, observations.next_state)
    rows = dynamics.augmented_design[:, :step_count].reshape(-1, dynamics.input_count + dynamics.output_count)
    inputs, outputs = np.split(rows, [dynamics.input_count], axis=1)
    expected = ((outputs - inputs @ np.linalg.lstsq(inputs, outputs)[0]) ** 2).sum()
    moments = rows.T @ rows
    cumulative_moments = np.stack([np.zeros_like(moments), moments])
    actual = _compute_interval_rss(cumulative_moments, 0, 1, dynamics.input_count, np.zeros_like(moments))
    assert actual == pytest.approx(expected, abs=1e-3)
    assert dynamics.compute_rss(moments) == pytest.approx(expected, abs=1e-3)
