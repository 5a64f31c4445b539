"""The text of the pages of runs, comparisons and sweeps."""

import json
import math
import re
import shlex
from dataclasses import replace

import pandas as pd
import pytest

import dispatch
from dispatch import report
from dispatch.results.metric_formatting import format_gain
from dispatch.study.results import PolicyFailure
from tests.dispatch.report.factories import MARKUP, FailingPolicy, NamedFarePolicy, make_orders
from tests.dispatch.report.page_reading import read_embedded_json, read_page_html, read_page_text


def test_study_page_starts_with_gain_and_ends_with_command(study, results_root):
    text = read_page_text(results_root / "study")
    best_policy = study.table.drop("closest")["income"].idxmax()
    gain, low, high = study.gain(best_policy)
    assert f"{gain:.1%}" in text[:400]
    assert f"over 3 seeds, is {low:+.1%} to {high:+.1%}" in text
    assert "Synthetic city" in text[:300]
    assert text.index("Value by cell") < text.index("dispatch compare scenario.toml")
    assert "orders_per_day = 1500" in text
    assert "the first day of the new period is Thu 3 Nov 2016" in text


@pytest.mark.parametrize(
    ("income_factors", "expected"),
    [
        ([1.1, 1.1, 1.1], "mdp earns 10.0% more than closest Beyond noise"),
        ([0.9, 1.0, 1.3], "more than closest, but that may be sampling error Within noise"),
        ([0.90, 0.91, 0.92], "No policy earns more than closest Beyond noise The best of the others is mdp"),
    ],
)
def test_study_page_verdict_follows_confidence_interval(study, tmp_path, income_factors, expected):
    baseline_runs = study.runs[study.runs["policy"] == "closest"]
    factor_by_seed = dict(enumerate(income_factors))
    scaled_income = baseline_runs["income"] * baseline_runs["seed"].map(factor_by_seed)
    runs = pd.concat(
        [
            baseline_runs,
            baseline_runs.assign(policy="mdp", income=scaled_income),
            baseline_runs.assign(policy=MARKUP, income=0.0),
        ]
    )
    replace(study, runs=runs, values={}).write(tmp_path)
    assert expected in read_page_text(tmp_path)


def test_study_page_reports_close_runner_up_as_within_noise(study, tmp_path):
    baseline_runs = study.runs[study.runs["policy"] == "closest"]
    runner_up_factors = baseline_runs["seed"].map({0: 1.05, 1: 1.09, 2: 1.13})
    runs = pd.concat(
        [
            baseline_runs,
            baseline_runs.assign(policy="mdp", income=baseline_runs["income"] * 1.1),
            baseline_runs.assign(policy=MARKUP, income=baseline_runs["income"] * runner_up_factors),
        ]
    )
    replace(study, runs=runs, values={}).write(tmp_path)
    assert re.search(r"Beyond noise .* more than the runner-up, .*, within noise\.", read_page_text(tmp_path))


def test_study_page_shows_additional_metrics_when_present(copy_results):
    directory = copy_results("study")
    summary = pd.read_parquet(directory / "summary.parquet")
    summary.assign(off_network_share=0.123, net_income=4321.0).to_parquet(directory / "summary.parquet")
    report.write_report(directory)
    text = read_page_text(directory)
    for expected in ("off the roads", "12.3%", "net income", "4,321"):
        assert expected in text


def test_study_page_shows_only_baseline_when_other_policy_fails(tmp_path):
    with pytest.raises(PolicyFailure):
        dispatch.compare(
            orders=make_orders(1, day_count=4), policies=[FailingPolicy()], drivers=2, jobs=1, out=tmp_path
        )
    text = read_page_text(tmp_path)
    assert "There is no other policy" in text
    assert "FailingPolicy did not finish" in text
    assert MARKUP in text


def test_study_page_handles_twelve_policies_on_one_scored_day(tmp_path):
    long_directory = "/home/" + "long/" * 20
    user_policies = [
        NamedFarePolicy(f"{long_directory}{index}/mine.py:Mine", fare_weight=index - 4.5)
        for index in range(8)
    ]
    study = dispatch.compare(
        orders=make_orders(100, day_count=4),
        policies=["greedy", "mdp", "transfer", *user_policies],
        drivers=5,
        jobs=1,
        out=tmp_path,
    )
    text = read_page_text(tmp_path)
    assert "Noise unknown" in text
    assert "mine.py:Mine (8)" in text
    assert format_gain(*study.gain("greedy")) in text
    assert "Day by day" not in text
    incomes = [trace["y"][0] for trace in report.by_day(tmp_path).data]
    assert incomes == pytest.approx(study.table["income"].tolist(), rel=1e-5)


def test_study_page_dates_change_by_first_day_of_new_period(copy_results):
    directory = copy_results("study")
    windows = pd.read_parquet(directory / "windows.parquet")
    windows.assign(latest=[True, False, False]).to_parquet(directory / "windows.parquet")
    report.write_report(directory)
    expected = "new period is Fri 4 Nov 2016, and the last day of the previous period is Thu 3 Nov 2016"
    assert expected in read_page_text(directory)


def test_study_page_defines_each_term_once_at_first_use(study, results_root):
    text = read_page_text(results_root / "study")
    value_section_text = text[text.index("What was learnt") : text.index("Value by cell")]
    for term in ("Source days:", "Concordance:"):
        assert term in value_section_text
        assert text.count(term) == 1
    for term in ("Paired interval:", "Gini:", "Seed:"):
        assert text.index(term) < text.index("All policies")


def test_study_page_shows_gain_range_and_command_of_sensitivity_analysis(demo, results_root):
    directory = results_root / "demo"
    text = read_page_text(directory)
    assert f"runs from {demo.robustness.ranges['least'].iloc[0]:+.1%} to" in text
    assert "compare scenario.toml --robust --vary fleet.supply=0.6 --out" in text
    assert report.gain_by_world(demo).to_json() == report.gain_by_world(directory).to_json()


def test_study_page_escapes_district_names(copy_results):
    directory = copy_results("study")
    for file_name in ("cells.parquet", "by_district.parquet"):
        table = pd.read_parquet(directory / file_name)
        table.assign(district=MARKUP + table["district"]).to_parquet(directory / file_name)
    report.write_report(directory)
    assert MARKUP not in read_page_html(directory)
    assert f"Best districts {MARKUP}" in read_page_text(directory)
    assert "<img" not in str(report.district_gain_map(directory).data)
    assert "<img" not in str(report.gain_by_district(directory).layout)


def test_run_page_shows_metrics_and_dropped_rows(run, results_root):
    text = read_page_text(results_root / "run")
    assert f"answers {run.answer_rate:.1%} of 297 orders" in text
    assert "Dropped 3: negative fare" in text
    assert "synthetic" not in text.lower()


def test_run_page_uses_singular_for_one_order(tmp_path):
    dispatch.simulate(orders=make_orders(1), drivers=1, out=tmp_path)
    assert "of 1 order " in read_page_text(tmp_path)


@pytest.mark.parametrize(
    ("shift_start", "shift_end"), [("07:00", "11:00"), ("20:00", "21:00")], ids=["out of range", "off duty"]
)
def test_pages_render_when_no_order_is_matched(tmp_path, shift_start, shift_end):
    fleet = pd.DataFrame(
        {"driver_id": [MARKUP], "lat": 52.8, "lng": 13.4, "start": shift_start, "end": shift_end}
    )
    arguments = {"orders": make_orders(20, day_count=4), "settings": {"fleet.idle": "stay"}}
    dispatch.simulate(**arguments, fleet=fleet, out=tmp_path / "run")
    # A comparison rejects days on which no driver is on duty.
    on_duty_fleet = fleet.assign(start="07:00", end="11:00")
    dispatch.compare(**arguments, fleet=on_duty_fleet, jobs=1, out=tmp_path / "study")
    assert "answers 0.0% of 20 orders" in read_page_text(tmp_path / "run")
    assert "There is nothing to show" in read_page_text(tmp_path / "run")
    assert "No policy earns anything" in read_page_text(tmp_path / "study")


def test_sweep_page_starts_with_required_fleet(sweep, results_root):
    driver_count = math.ceil(sweep.needed["fleet"].min())
    assert (
        f"answers 70% of orders with {driver_count} drivers" in read_page_text(results_root / "sweep")[:400]
    )


def test_sweep_page_handles_categorical_key_and_second_key(tmp_path):
    grid = {"fleet.idle": ["stay", "drift"], "rules.radius_m": [1500]}
    dispatch.sweep(
        orders=make_orders(30, day_count=4), grid=grid, policies="greedy", drivers=3, jobs=1, out=tmp_path
    )
    text = read_page_text(tmp_path)
    assert "of 2 points" in text
    assert "rules.radius_m = 1500" in text
    first_figure = read_embedded_json(tmp_path, "chart-data")["figures"][0]
    assert first_figure["data"][0]["x"] == ["stay", "drift"]


def test_pages_label_split_days_as_parts_and_show_reproducing_command(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_directory = tmp_path / "run"
    study_directory = tmp_path / "study"
    make_orders(200).to_csv("orders.csv", index=False)
    arguments = {"orders": "orders.csv", "drivers": 5, "settings": {"split_day": 5}}
    dispatch.simulate(**arguments, day="2024-03-06", out="run")
    study = dispatch.compare(**arguments, policies="greedy", jobs=1, out="study")
    assert "part 3 of 2024-03-04 partitioned into 5 parts" in read_page_text(run_directory)
    assert "Source: part 1 to part 2. Scored: part 4 to part 5" in read_page_text(study_directory)
    assert report.by_day(study).data[0].x == ("part 4", "part 5")

    placeholder_date_pattern = r"(?<!--day )2024-03-0[5-8]|\d Mar\b"
    for directory, extra_arguments in ((run_directory, []), (study_directory, ["--jobs", 1])):
        assert not re.search(placeholder_date_pattern, read_page_text(directory))
        monkeypatch.chdir(directory)
        command = re.search(r'class="command">(.*?)<', read_page_html(directory))[1]
        assert cli(*shlex.split(command)[1:], *extra_arguments).code == 0
        assert read_page_text(directory / "reproduced") == read_page_text(directory)

    # An earlier release wrote the placeholder dates into its messages.
    record_path = study_directory / "results.json"
    record = json.loads(record_path.read_bytes())
    record_path.write_text(json.dumps(record | {"notes": ["Source: 2024-03-04 to 2024-03-05."]}))
    report.write_report(study_directory)
    assert "Source: part 1 to part 2." in read_page_text(study_directory)
