import numpy as np
import pytest

from stationarity.multiple_testing import adjust_for_scan


@pytest.mark.parametrize("stationary_count", [1, 5, 11])
def test_adjust_for_scan_controls_familywise_error(stationary_count):
    p_values = np.random.default_rng(0).random((3000, 11))
    p_values[:, stationary_count:] = 0
    error_rate = np.mean([adjust_for_scan(row)[:stationary_count].min() <= 0.05 for row in p_values])
    assert 0.035 < error_rate < 0.06
