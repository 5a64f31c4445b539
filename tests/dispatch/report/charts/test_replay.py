"""The sampling and encoding of a run for the replay."""

from base64 import b64decode

import numpy as np
import pytest

from dispatch import report
from dispatch.report.charts import replay
from dispatch.report.charts.projection import get_projection
from dispatch.report.charts.replay import KeyframeState, build_replay_data
from dispatch.report.result_loading import open_results
from tests.dispatch.report.factories import MARKUP


def decode_array(text, dtype):
    return np.frombuffer(b64decode(text), dtype)


def test_replay_data_carries_each_passenger_from_origin_to_destination(run):
    results = open_results(run)
    data = build_replay_data(results, exact_locations=True)
    times_s = decode_array(data["times"], "<f4")
    states = decode_array(data["states"], "u1")
    positions = decode_array(data["positions"], "<i2").reshape(-1, 2) / data["positionScale"]

    driver_end_indices = np.array(data["driverOffsets"][1:])
    for driver_times_s in np.split(times_s, driver_end_indices[:-1]):
        assert (np.diff(driver_times_s) >= 0).all()
    assert (states[driver_end_indices - 1] == KeyframeState.OFF_DUTY).all()

    pickup_indices = np.flatnonzero(states == KeyframeState.OCCUPIED)
    pickup_indices = pickup_indices[times_s[pickup_indices].argsort()]
    dropoff_indices = pickup_indices + 1
    rides = run.orders.dropna().sort_values("pickup_time")
    durations_s = times_s[dropoff_indices] - times_s[pickup_indices]
    assert durations_s == pytest.approx(rides["duration_s"].to_numpy(), abs=0.1)
    for keyframe_indices, prefix in ((pickup_indices, "origin"), (dropoff_indices, "dest")):
        expected = get_projection(results).project_lat_lng(rides[f"{prefix}_lat"], rides[f"{prefix}_lng"])
        assert positions[keyframe_indices] == pytest.approx(expected, abs=1e-3)


def test_replay_iframe_contains_no_unescaped_markup(run):
    assert MARKUP not in report.replay(run)._repr_html_()


@pytest.mark.parametrize(("limit_name", "limit"), [("MAX_DRIVER_HOURS", 12), ("MAX_KEYFRAME_COUNT", 150)])
def test_replay_data_samples_drivers_but_counts_all_orders_above_limit(run, monkeypatch, limit_name, limit):
    monkeypatch.setattr(replay, limit_name, limit)
    data = build_replay_data(open_results(run))
    driver_count = len(data["driverOffsets"]) - 1
    assert 0 < driver_count < 8
    assert f"{driver_count} of the 15 drivers" in data["sampleDescription"]
    assert sum(data["requestsPerMinute"]) - sum(data["unservedPerMinute"]) == run.matched
