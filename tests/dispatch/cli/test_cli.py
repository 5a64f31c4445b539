"""Tests of the entry point, and of the commands that generate orders, simulate, learn and reproduce studies."""

import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import dispatch
from tests.factories import make_random_days, make_random_orders

REPOSITORY_ROOT = Path(__file__).parents[3]
SMALL_CITY_ARGUMENTS = ("--set", "city.orders_per_day=2000")

COUNT_COMPILE_EVENTS_SCRIPT = """
import dispatch
from numba.core import event
with event.install_recorder("numba:compile") as recorder:
    dispatch.simulate(settings={"city.orders_per_day": 2000})
print(len(recorder.buffer))
"""
PRINT_INCOME_SCRIPT = """
import dispatch
from tests.factories import make_random_days
orders = make_random_days(0, 2, order_count=25, span_m=2000, start_s=85_000, length_s=600)
for policy in ("mdp+demand", "online"):
    print(dispatch.simulate(orders=orders, day="2024-03-05", drivers=6, policy=policy).income)
"""
PRINTING_POLICY_SOURCE = """
import dispatch
print(1)
class PrintingPolicy(dispatch.Policy):
    def weigh(self, pairs):
        print(2)
        return pairs.fare
"""
NAMED_POLICY_SOURCE = """
import dispatch
class NamedPolicy(dispatch.Policy):
    name = "max-fare"
    def weigh(self, pairs):
        return pairs.fare
"""


def run_script(script, **environment_overrides):
    """Run `script` in a new Python process, and return the completed process."""
    return subprocess.run(
        [sys.executable, "-c", script],
        capture_output=True,
        check=True,
        cwd=REPOSITORY_ROOT,
        env=os.environ | environment_overrides,
    )


def test_simulate_writes_reproducible_log_and_rejects_existing_output(cli, tmp_path):
    output_directory = tmp_path / "run"
    result = cli("simulate", *SMALL_CITY_ARGUMENTS, "--drivers", 60, "--out", output_directory, "--json")
    metrics = json.loads(result.out)
    orders = pd.read_parquet(output_directory / "orders.parquet")
    assert "synthetic" in result.err
    assert metrics["orders"] == len(orders)
    assert metrics["income"] == pytest.approx(orders.query("status == 'completed'")["fare"].sum())
    assert metrics["answer_rate"] == pytest.approx(orders["driver_id"].notna().mean())
    assert metrics["pickup_m"] == pytest.approx(orders["pickup_m"].mean())

    rejected = cli("simulate", *SMALL_CITY_ARGUMENTS, "--out", output_directory)
    assert rejected.code == 2
    assert "--overwrite" in rejected.err

    rerun = cli("simulate", output_directory / "scenario.toml", "--json")
    assert json.loads(rerun.out) == metrics


def test_simulate_compiles_nothing_with_warm_cache():
    run_script(COUNT_COMPILE_EVENTS_SCRIPT)  # Fills the cache.
    warm_process = run_script(COUNT_COMPILE_EVENTS_SCRIPT)
    assert not warm_process.stderr
    assert int(warm_process.stdout) == 0


def test_simulate_gives_same_income_with_jit_disabled():
    actual = run_script(PRINT_INCOME_SCRIPT, NUMBA_DISABLE_JIT="1")
    expected = run_script(PRINT_INCOME_SCRIPT, NUMBA_DISABLE_JIT="0")
    assert actual.stdout == expected.stdout
    assert not actual.stderr


@pytest.mark.parametrize(
    ("layout", "output_name"),
    [("own", "a.parquet"), ("own", "a.csv"), ("own", "directory"), ("kdd", "directory")],
)
def test_generate_output_round_trips_in_each_layout(cli, tmp_path, layout, output_name):
    output_path = tmp_path / output_name
    result = cli("generate", *SMALL_CITY_ARGUMENTS, "--days", 2, "--layout", layout, "--out", output_path)
    assert result.code == 0
    actual = dispatch.open_orders(output_path).to_frame()
    expected = dispatch.generate(days=2, settings={"city.orders_per_day": 2000})
    pd.testing.assert_frame_equal(actual.iloc[:, 1:], expected.iloc[:, 1:], rtol=0, atol=2e-6)


def test_learn_with_transfer_writes_values_usable_only_in_same_city(cli, tmp_path):
    source_path = tmp_path / "source.parquet"
    target_path = tmp_path / "target.parquet"
    learn_command = ("learn", *SMALL_CITY_ARGUMENTS)
    assert (
        cli(*learn_command, "--days", "2016-11-01..2016-11-04", "--jobs", 1, "--out", source_path).code == 0
    )

    transfer_arguments = ("--earlier", source_path, "--transfer", "--set", "learning.epsilon=0.02")
    result = cli(*learn_command, "--days", "2016-11-07", *transfer_arguments, "--out", target_path, "--json")
    record = json.loads(result.out)
    before = record["concordance"]
    after = record["concordance_after_transfer"]
    assert after["c"] <= 0.02 < before["c"]
    assert before["pairs"] == before["concordant"] + before["discordant"] + before["tied"]

    simulate_command = ("simulate", "--policy", "mdp", "--values", target_path)
    assert cli(*simulate_command, *SMALL_CITY_ARGUMENTS, "--set", "rules.resolution=7").code == 0
    make_random_orders(0).to_csv(tmp_path / "paris.csv", index=False)
    other_city_result = cli(*simulate_command, "--orders", tmp_path / "paris.csv")
    assert other_city_result.code == 2
    assert "values cover 0%" in other_city_result.err


def test_learn_from_logged_trips_agrees_with_learning_from_simulation():
    city_arguments = {
        "settings": {"city.orders_per_day": 20_000, "rules.cancellation": "none"},
        "drivers": 250,
    }
    trips = dispatch.simulate(**city_arguments).orders.query("status == 'completed'")
    simulated_values = dispatch.learn(**city_arguments, days="2016-11-01").values
    fit = dispatch.learn(orders=trips, earlier=simulated_values)
    assert "own trips" in fit.notes[-1]
    assert fit.concordance.share > 0.7


def test_learn_ignores_cancelled_orders_in_log():
    log = dispatch.simulate(orders=make_random_orders(0, 600), drivers=300).orders
    assert (log["status"] == "cancelled").any()
    actual = dispatch.learn(orders=log)
    expected = dispatch.learn(orders=log.query("status == 'completed'"))
    assert actual.transition_count == expected.transition_count


@pytest.mark.parametrize(
    ("command", "expected_message"),
    [
        ("simulate --policy mpd", "Did you mean 'mdp'"),
        ("simulate --policy nowhere.py:Mine", "no policy file"),
        ("simulate chengu", "Did you mean 'chengdu'"),
        ("simulate --day 2020-01-01", "no orders on 2020-01-01"),
        ("simulate --day 1/2/2016", "YYYY-MM-DD"),
        ("simulate --drivers 5 --fleet fleet.csv", "not both"),
        ("simulate --orders orders.csv --fleet fleet.csv", "km from"),
        ("simulate --orders orders.csv --policy mdp", "--values"),
        ("simulate --orders orders.csv --values orders.csv", "--policy mdp"),
        ("simulate --orders orders.csv --policy mdp --values orders.csv", "not a file of"),
        ("compare --orders orders.csv", "--split-day"),
        ("compare --source-days 29", "at most 28"),
        ("compare --jobs 0", "at least 1"),
        ("compare --out .", "already exists"),
        ("sweep --grid rules.radius=1,2", "rules.radius_m"),
    ],
)
def test_command_exits_2_with_cause_on_invalid_input(cli, tmp_path, monkeypatch, command, expected_message):
    monkeypatch.chdir(tmp_path)
    make_random_days(0, 2).to_csv("orders.csv", index=False)
    (tmp_path / "fleet.csv").write_text("driver_id,lat,lng\n1,2.35,48.85\n")
    result = cli(*command.split())
    assert result.code == 2
    assert result.out == ""
    assert expected_message in result.err


def test_cli_module_imports_no_heavy_libraries():
    script = "import sys, dispatch.cli; print({'numpy', 'pandas', 'numba', 'pydantic'} & set(sys.modules))"
    assert run_script(script).stdout.strip() == b"set()"


@pytest.mark.long
def test_reproduce_xu2018_matches_published_results(cli):
    table = pd.DataFrame(json.loads(cli("reproduce", "xu2018", "--json").out)["rows"])
    served = table.pivot_table("served", "drivers", "policy")
    assert len(table) == 9
    assert table["within_tolerance"].all()
    assert (served["mdp"] > served["distance"]).all()


@pytest.mark.long
def test_reproduce_transfer_writes_plot_and_reduces_value_error(cli, tmp_path):
    study_arguments = (*SMALL_CITY_ARGUMENTS, "--set", "city.days=8", "--seeds", 1, "--jobs", 1)
    record = json.loads(cli("reproduce", "transfer", *study_arguments, "--out", tmp_path, "--json").out)
    assert list(record["gamma"]) == ["0.9", "0.95"]
    assert "gamma 0.95" in (tmp_path / "figure.html").read_text()
    assert [day["target days"] for day in record["raw"]["gains_by_day"]] == [1, 2]
    assert record["value_errors"][0]["transfer"] < record["value_errors"][0]["raw"]


def test_simulate_gives_plausible_rates_on_nyc_day(cli, real_data):
    result = cli("simulate", "--orders", real_data / "nyc-2015-12-01.parquet", "--drivers", 6000, "--json")
    metrics = json.loads(result.out)
    assert metrics["orders"] > 400_000
    assert 0.5 < metrics["completion_rate"] < metrics["answer_rate"] < 0.9


@pytest.mark.parametrize("command_prefix", ["simulate --policy", "compare --jobs 2 --policies"])
def test_json_output_stays_valid_when_policy_prints(tmp_path, command_prefix):
    make_random_days(0, 3).to_csv(tmp_path / "orders.csv", index=False)
    (tmp_path / "user_policy.py").write_text(PRINTING_POLICY_SOURCE)
    executable = Path(sys.executable).with_name("dispatch")
    command = [executable, *command_prefix.split(), "user_policy.py", "--orders", "orders.csv", "--json"]
    output = subprocess.check_output(command, cwd=tmp_path, stderr=subprocess.DEVNULL)
    assert "notes" in json.loads(output)


def test_recorded_command_reproduces_run_of_named_user_policy(cli, tmp_path, monkeypatch):
    policy_path = tmp_path / "user_policy.py"
    policy_path.write_text(NAMED_POLICY_SOURCE)
    assert (
        cli("simulate", *SMALL_CITY_ARGUMENTS, "--policy", policy_path, "--out", tmp_path / "run").code == 0
    )

    monkeypatch.chdir(tmp_path / "run")
    expected = json.loads(Path("results.json").read_text())
    _, *arguments = shlex.split(expected["command"])
    actual = json.loads(cli(*arguments, "--json").out)
    assert actual["policy"] == "max-fare"
    assert actual["income"] == expected["income"]


def test_simulate_keeps_input_file_in_output_directory(cli, tmp_path):
    orders_path = tmp_path / "orders.parquet"
    make_random_days(0, 2).to_parquet(orders_path)
    result = cli("simulate", "--orders", orders_path, "--out", tmp_path, "--overwrite")
    assert result.code == 2
    assert len(pd.read_parquet(orders_path)) == 300
