"""The fleet size that `sweep` finds for a target answer rate."""

import numpy as np
import pytest

import dispatch
from tests.factories import make_random_days

STUDY_ARGUMENTS = {"orders": make_random_days(0, 8), "policies": "closest", "jobs": 1}


def test_sweep_interpolates_fleet_size_for_target_answer_rate():
    grid = {"fleet.drivers": np.array([20, 35, 50, 65, 200])}
    [row] = dispatch.sweep(**STUDY_ARGUMENTS, grid=grid, target=0.8).needed.to_dict("records")
    study = dispatch.compare(**STUDY_ARGUMENTS, drivers=round(row["fleet"]))
    assert row["bound"] == "="
    assert study.table["answer_rate"]["closest"] == pytest.approx(0.8, abs=0.04)


def test_sweep_reports_lower_bound_when_no_fleet_reaches_target():
    sweep = dispatch.sweep(**STUDY_ARGUMENTS, grid={"fleet.drivers": [2, 4]})
    assert sweep.needed[["bound", "fleet"]].values.tolist() == [[">", 4]]
