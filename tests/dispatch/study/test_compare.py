"""The evaluation protocol and the confidence intervals of `compare`."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import dispatch
from dispatch.results.intervals import paired_gain
from tests.factories import V0_1_SETTINGS, make_random_days

ORDERS = make_random_days(0, 8)
STUDY_ARGUMENTS = {"orders": ORDERS, "drivers": 25, "jobs": 1}
FAILING_POLICY_SOURCE = """\
import dispatch

class Bad(dispatch.Policy):
    def weigh(self, pairs):
        return pairs.tip
"""


class RecordingPolicy(dispatch.Policy):
    """Matches as `closest` does. Its hook calls are recorded on the class, because `compare` copies instances."""

    calls = None

    def observe(self, log):
        RecordingPolicy.calls.append(("observe", log.day.date.day))

    def learn(self, history):
        RecordingPolicy.calls.append(("learn", len(history.source), len(history.target)))

    def start(self, briefing):
        RecordingPolicy.calls.append(("start", briefing.date.day))

    def weigh(self, pairs):
        return -pairs.pickup_m


def test_compare_shows_policy_only_past_days_and_uses_common_random_numbers():
    RecordingPolicy.calls = []
    study = dispatch.compare(**STUDY_ARGUMENTS, policies=[RecordingPolicy()], source_days=5)
    assert RecordingPolicy.calls == [
        *(("observe", day) for day in range(4, 10)),
        ("learn", 5, 1),
        ("start", 10),
        ("observe", 10),
        ("learn", 5, 2),
        ("start", 11),
    ]
    assert study.gain("RecordingPolicy")[0] == 0
    assert study.to_dict()["policies"]["RecordingPolicy"]["income_gain_ci"] is None
    assert "No intervals" in study.interval_note


def test_compare_keeps_earlier_results_when_later_days_are_added():
    arguments = {"policies": "mdp,transfer,mdp-pooled", "source_days": 3, "jobs": 1}
    all_runs = dispatch.compare(orders=ORDERS, **arguments).runs
    actual = all_runs[all_runs["day"] < "2024-03-10"].reset_index(drop=True)
    expected = dispatch.compare(orders=ORDERS[ORDERS["request_time"] < "2024-03-10"], **arguments).runs
    pd.testing.assert_frame_equal(actual, expected)


def test_gain_interval_equals_scipy_paired_t_over_days_for_order_files():
    study = dispatch.compare(**STUDY_ARGUMENTS, policies="greedy", seeds=2)
    daily_means = study.runs.pivot_table("answer_rate", "day", "policy")
    expected = stats.ttest_rel(daily_means["greedy"], daily_means["closest"]).confidence_interval()
    assert study.unit == "day"
    assert study.unit_count == 3
    assert study.gain("greedy", figure="answer_rate")[1:] == pytest.approx(tuple(expected))


def test_relative_gain_interval_has_95_percent_coverage():
    rng = np.random.default_rng(0)
    is_covered = []
    for baseline in rng.uniform(80, 120, (2000, 5)):
        _, low, high = paired_gain(1.05 * baseline + rng.normal(0, 2, 5), baseline, relative=True)
        is_covered.append(low < 0.05 < high)
    assert np.mean(is_covered) == pytest.approx(0.95, abs=0.015)


def test_compare_writes_identical_files_with_one_or_two_workers(tmp_path):
    serial_directory = tmp_path / "serial"
    parallel_directory = tmp_path / "parallel"
    arguments = {
        "policies": "transfer",
        "seeds": 1,
        "settings": {"city.days": 3, "city.orders_per_day": 30_000},
    }
    dispatch.compare(**arguments, jobs=1, out=serial_directory)
    dispatch.compare(**arguments, jobs=2, out=parallel_directory)

    file_names = [file.name for file in serial_directory.iterdir() if file.is_file()]
    assert pd.read_csv(serial_directory / "runs.csv")["orders"].min() > 25_000
    assert "report.html" in file_names
    differing_names = [
        name
        for name in file_names
        if (serial_directory / name).read_bytes() != (parallel_directory / name).read_bytes()
    ]
    assert differing_names == []


def test_compare_writes_other_results_when_one_policy_fails(tmp_path, cli):
    orders_path = tmp_path / "orders.csv"
    ORDERS.to_csv(orders_path, index=False)
    (tmp_path / "mine.py").write_text(FAILING_POLICY_SOURCE)
    policies = f"{tmp_path}/mine.py:Bad,greedy"
    result = cli(
        "compare", "--orders", orders_path, "--policies", policies, "--jobs", 2, "--out", tmp_path / "out"
    )
    assert result.code == 2
    assert "AttributeError" in result.err
    assert "line 5" in result.err
    assert "Traceback" not in result.err
    assert "greedy" in result.out
    record = json.loads((tmp_path / "out" / "results.json").read_text())
    assert list(record["policies"]) == ["closest", "greedy"]


@pytest.mark.long
def test_value_policies_beat_closest_on_real_day_with_v0_1_settings(real_data):
    """Much of the gain comes from the random walk of idle drivers, and disappears when they seek demand."""
    arguments = {"orders": real_data / "nyc-2015-12-01.parquet", "split_day": 6, "drivers": 1000, "jobs": 1}
    assert abs(dispatch.compare(**arguments, policies="mdp").gain("mdp")[0]) < 0.03
    study = dispatch.compare(**arguments, settings=V0_1_SETTINGS)
    assert (study.table["income_gain"][["mdp", "transfer"]] > 0.08).all()


def test_policy_failure_keeps_message_and_study_when_pickled():
    class FailingPolicy(dispatch.Policy):
        def weigh(self, pairs):
            raise RuntimeError("no weights")

    with pytest.raises(dispatch.InputError, match="no weights") as raised:
        dispatch.compare(
            orders=make_random_days(0, 4), drivers=10, policies=["greedy", FailingPolicy], jobs=1
        )
    expected = raised.value
    actual = pickle.loads(pickle.dumps(expected))
    assert type(actual) is type(expected)
    assert str(actual) == str(expected)
    assert actual.study.runs.equals(expected.study.runs)
