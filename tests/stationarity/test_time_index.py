import pandas as pd
import pytest

from stationarity import InputError, SyntheticStudy, cusum_test


@pytest.mark.parametrize(
    "window",
    [28, "28", "28d", "4 weeks", "672h", "2025-02-03", pd.Timestamp("2025-02-03"), pd.Timedelta(days=28)],
)
def test_count_window_steps_accepts_steps_durations_and_dates(window):
    panel = SyntheticStudy(subjects=30, steps=56).sample(0)
    assert panel.time_index.count_window_steps(window) == 28


@pytest.mark.parametrize(
    ("dated", "window", "expected_message"),
    [(False, "28d", "not dates"), (True, "9w", "must start from"), (True, "2025-13-01", "Windows are")],
)
def test_cusum_test_rejects_invalid_window(dated, window, expected_message):
    panel = SyntheticStudy(subjects=30, steps=56, dated=dated).sample(0)
    with pytest.raises(InputError, match=expected_message):
        cusum_test(panel, window)
