import numpy as np
import pytest

from stationarity import Rectangle, SyntheticStudy, what_changed


@pytest.mark.parametrize(
    ("change", "expected_terms", "expected_shift"),
    [
        ("effect", {("activity", "text", "slope on mood")}, 1),
        ("transition", {("next mood", "text", "mean"), ("next mood", "text", "lead over other actions")}, -1),
        ("step", {("activity", "none", "mean"), ("activity", "text", "mean")}, 1),
        ("none", set(), 0),
    ],
)
def test_what_changed_identifies_changed_terms(change, expected_terms, expected_shift):
    study = SyntheticStudy(
        subjects=40, steps=56, change=change, size=1, at=28, levels=2, weekends=0.8, shocks=0.4
    )
    differences = what_changed(study.sample(0), Rectangle(np.arange(40), 28, 56))
    assert {
        (difference.outcome, difference.action, difference.term) for difference in differences
    } == expected_terms
    for difference in differences:
        assert difference.after - difference.before == pytest.approx(expected_shift, abs=0.3)
