import numpy as np
from scipy.signal import lfilter

from stationarity.nuisance.level_shift import TimeEffectSeries


def test_find_level_shift_controls_type_i_error_with_autocorrelated_shocks():
    innovations, noise = np.random.default_rng(0).normal(size=(2, 200, 90))
    replications = lfilter([0.3], [1, -0.6], innovations)[:, 30:] + 0.1 * noise[:, 30:]
    shifts = [TimeEffectSeries(values, np.full(60, 0.01)).find_level_shift(6, 54) for values in replications]
    assert 2 <= sum(shift.p_value <= 0.05 for shift in shifts) <= 18
