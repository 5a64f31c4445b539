import json
import shlex
from calendar import FRIDAY

import pandas as pd
import pytest

from hexcommon.units import HOUR_S
from tests.factories import make_random_days


def test_plan_command_writes_reproducible_weekday_schedule_from_partial_days(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    make_random_days(0, day_count=9, order_count=200, length_s=5 * HOUR_S).to_parquet("orders.parquet")
    options = (
        "--orders orders.parquet --days weekdays --drivers 8 --policies greedy --blocks 60 --length 8 "
        "--repeats 20 --start 2025-01-06 --jobs 1 --out plan"
    )
    result = cli("experiment", "plan", *options.split())
    assert result.code == 0, result.err

    record = json.loads((tmp_path / "plan/results.json").read_text())
    assert record["control"] == "closest"
    assert record["treatment"] == "greedy"
    assert str(tmp_path) not in json.dumps(record)
    assert f"Recommended: {record['recommended']['design']}" in result.out
    assert pd.read_csv("plan/designs.csv")["design"].nunique() == 7

    schedule = pd.read_csv("plan/schedule.csv", parse_dates=["start", "end"])
    assert (schedule["end"] - schedule["start"]).sum() == pd.Timedelta(days=8)
    assert schedule["start"][0] == pd.Timestamp("2025-01-06")
    assert schedule["start"].dt.day_of_week.max() == FRIDAY
    assert set(schedule["arm"]) == {"control", "treatment"}

    monkeypatch.chdir("plan")
    _, *recorded_arguments = shlex.split(record["command"])
    reproduced = json.loads(cli(*recorded_arguments, "--jobs", 1, "--json").out)
    assert reproduced["designs"] == record["designs"]
    assert reproduced["schedule"] == record["schedule"]


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        ("--policies closest,greedy,mdp", "two policies, got 3"),
        ("--blocks 50", "minutes from among 15, 30"),
        ("--length 3", "from 7 to 365"),
        ("--repeats 1", "from 20"),
        ("--set city.days=5", "needs 5 days after"),
        ("--start soon", "not a date"),
        ("--ceiling", "would do nothing"),
        ("--policies greedy --set learning.gamma=0.5", "would do nothing"),
    ],
)
def test_plan_command_rejects_invalid_options(options, expected_message, cli):
    result = cli("experiment", "plan", *options.split())
    assert result.code == 2
    assert expected_message in result.err
