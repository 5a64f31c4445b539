import numpy as np
import pandas as pd
import pytest

from dispatch.results.service_metrics import classify_change, compute_worst_answer_rate


def test_worst_answer_rate_averages_worst_served_tenth_of_orders():
    districts = pd.DataFrame({"orders": [900, 40, 60, 0], "matched": [720, 10, 60, 0]})
    assert compute_worst_answer_rate(districts) == pytest.approx((10 + 60 * 0.8) / 100)
    assert compute_worst_answer_rate(districts[:1]) == pytest.approx(0.8)


@pytest.mark.parametrize(
    ("metric", "low", "high", "expected"),
    [
        ("wait_s", 1, 2, "worse"),
        ("answer_rate", 1, 2, "better"),
        ("wait_s", -1, 2, "within noise"),
        ("wait_s", np.nan, np.nan, ""),
    ],
)
def test_classify_change_uses_interval_and_direction_of_metric(metric, low, high, expected):
    assert classify_change(metric, low, high) == expected
