"""Tests of the `dispatch stationarity` commands on panels, and of the stationarity papers' studies."""

import json
from pathlib import Path

import pandas as pd
import pytest

from dispatch.panels import panel_frame
from stationarity import SyntheticStudy, cusum_test, designs
from tests.dispatch.cli.factories import PANEL, make_long_table

WEEKEND_PANEL_PATH = Path(__file__).parents[2] / "stationarity" / "data" / "weekend-panel.csv.gz"


@pytest.fixture
def panel_path(tmp_path):
    """A CSV file of `PANEL`."""
    path = tmp_path / "panel.csv"
    make_long_table(PANEL).to_csv(path, index=False)
    return path


def test_test_command_matches_cusum_test(cli, panel_path):
    actual = json.loads(cli("stationarity", "test", panel_path, "--window", 75, "--json").out)
    expected = cusum_test(PANEL, 75)
    assert actual["statistic"] == pytest.approx(expected.statistic)
    assert actual["p_value"] == expected.p_value
    assert actual["changed"] is True
    assert actual["dropped"] == {}

    stationary_result = cli("stationarity", "test", panel_path, "--window", 50)
    assert stationary_result.out.startswith("There is no evidence of a change")


def test_segment_reads_spreadsheet_with_custom_columns_and_dates(cli, tmp_path):
    table = make_long_table(PANEL).sample(frac=1, random_state=0)
    table["time"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(table["time"], unit="D")
    table["action"] = table["action"].map({0: "None", 1: "Text"})
    table.columns = ["Patient", "Day", "Mood", "Nudge", "Steps"]
    table_path = tmp_path / "study.csv"
    table.assign(Remarks="checked").to_csv(table_path, sep=";", decimal=",")
    column_arguments = ("--subject", "patient", "--time", "day", "--action", "nudge", "--reward", "steps")
    plot_path = tmp_path / "plot.html"

    result = cli(
        "stationarity", "segment", table_path, *column_arguments, "--windows", "40:60:10", "--out", plot_path
    )

    assert "Use the last 50 of 100 days, from 2024-02-20 on." in result.out
    assert "State: Mood. Actions: None, Text." in result.err
    assert "non-numeric columns: Remarks" in result.err
    assert "stationary from 2024-02-20" in plot_path.read_text(encoding="utf-8")


def test_cluster_reports_subject_ids_and_escapes_them_in_plot(cli, tmp_path):
    table = make_long_table(designs.two_groups().sample(0))
    table["subject"] = table["subject"].map("<b>{:02}".format)
    table.to_parquet(tmp_path / "groups.parquet")
    plot_path = tmp_path / "plot.html"
    command = ("stationarity", "cluster", tmp_path / "groups.parquet", "--json", "--out", plot_path)

    record = json.loads(cli(*command).out)

    assert [rectangle["start"] for rectangle in record["rectangles"]] == [34, 14]
    assert record["subjects"][0] == "<b>00"
    assert "&lt;b&gt;00" in plot_path.read_text(encoding="utf-8")
    assert "already exists" in cli(*command).err


@pytest.mark.parametrize(
    ("command", "arguments", "expected_message"),
    [
        ("test", ["--window", 5], "too short"),
        ("test", ["--reward", "gain"], "needs the columns gain"),
        ("test", ["--group", "action"], "2 groups"),
        ("segment", ["--windows", "a,b"], "--windows takes integers"),
        ("test", ["--window", "4w"], "not dates"),
        ("learn", ["--holdout", 1], "holdout must be"),
        ("learn", ["--window", 20, "--by", "cluster"], "one or the other"),
        ("learn", ["--window", 20, "--alpha", 0.1], "would do nothing"),
        ("cluster", ["--clusters", "2w"], "clusters must be"),
        ("cluster", ["--clusters", 99], "clusters must be"),
    ],
)
def test_command_exits_2_with_cause_on_invalid_option(cli, panel_path, command, arguments, expected_message):
    result = cli("stationarity", command, panel_path, *arguments)
    assert result.code == 2
    assert result.out == ""
    assert expected_message in result.err


def test_reproduce_prints_published_and_computed_results(cli):
    rows = json.loads(cli("reproduce", "dirl-clustering", "--replications", 1, "--json").out)["rows"]
    assert rows[0]["published error / ARI"] == "0.038 / 0.803"
    assert rows[0]["ARI"] > 0.6
    assert "about 0.9" in cli("reproduce", "cusum-ihs", "--replications", 1).out


def test_cluster_and_test_find_no_change_with_only_weekly_seasonality(cli):
    column_options = "--subject pid --time date --action msg --reward steps --state mood --state sleep"
    arguments = (WEEKEND_PANEL_PATH, *column_options.split(), "--json")

    clustering = json.loads(cli("stationarity", "cluster", *arguments).out)
    assert clustering["labels"] == [0] * 80
    assert clustering["change_points"] == [0] * 80
    assert clustering["adjusted_for"] == ["a weekly cycle"]
    assert not json.loads(cli("stationarity", "test", *arguments).out)["changed"]


def test_report_learn_and_evaluate_agree_on_policy_value(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    study = SyntheticStudy(30, 56, "effect", 2.5, 28, share=0.5, levels=1, weekends=0.8, category=True)
    table = panel_frame(study.sample(0)).replace({"action": {"text": "<i>Text"}})
    table.rename(columns={"subject": "pid"}).to_csv("study.csv", index=False)
    panel_arguments = ("study.csv", "--subject", "pid")

    diagnosis = json.loads(
        cli("stationarity", "report", *panel_arguments, "--out", "page.html", "--json").out
    )
    assert [group["since"] for group in diagnosis["groups"]] == ["2025-02-03", "2025-01-06"]
    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    assert "The reward changed under action &lt;i&gt;Text." in page
    assert "<i>Text" not in page
    assert page.count('class="chart"') == 3
    assert "P000" in page
    assert str(tmp_path) not in page

    learn_result = cli("stationarity", "learn", *panel_arguments, "--by", "cluster", "--out", "policy.json")
    assert "Policy for cluster 1" in learn_result.out
    assert "sleep (fair, good, poor)" in learn_result.err

    evaluation = json.loads(
        cli("stationarity", "evaluate", "study.csv", "--policy", "policy.json", "--json").out
    )
    assert evaluation["values"] == diagnosis["evaluation"]["values"]
    assert list(evaluation["values"]) == ["recommended", "all-data", "logged"]
    assert evaluation["gains"]["logged"]["value"] > 0
    training_subjects = json.loads((tmp_path / "policy.json").read_text())["fitted"]
    assert set(evaluation["scored_on"]).isdisjoint(training_subjects)


@pytest.mark.parametrize(("command", "file_name"), [("report", "user.html"), ("learn", "user.json")])
def test_command_keeps_unrelated_file_despite_overwrite(cli, panel_path, command, file_name):
    user_path = panel_path.parent / file_name
    user_path.write_text("user content")
    assert cli("stationarity", command, panel_path, "--out", user_path, "--overwrite").code == 2
    assert user_path.read_text() == "user content"


def test_window_options_accept_durations_and_dates(cli, tmp_path):
    path = tmp_path / "study.csv"
    panel_frame(SyntheticStudy(20, 56).sample(0)).to_csv(path, index=False)
    assert "last 28 days, 2025-02-03 to 2025-03-03" in cli("stationarity", "test", path, "--window", "4w").out
    for windows in ("3w:5w", "21d,2025-02-03,35"):
        result = cli("stationarity", "segment", path, "--windows", windows, "--draws", 299, "--json")
        assert json.loads(result.out)["window_starts"] == ["2025-02-10", "2025-02-03", "2025-01-27"]
