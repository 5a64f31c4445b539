"""Unmodified KDD Cup 2020 agents, run as policies."""

import ast
import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import dispatch
from simulator.geo.sphere import compute_distance_m
from tests.factories import make_random_orders

CHENGDU = (30.66, 104.06)
SOUTH_CELL_ID = "a" * 16
NORTH_CELL_ID = "b" * 16
CONTEST_SPEED_MPS = 3

# The agent logs its inputs to files beside it, prints to standard output, and imports a sibling module.
AGENT_SOURCE = """
import json, os
from helper import select_pairs

class Agent:
    def log_input(self, filename, observation):
        with open(os.path.join(os.path.dirname(__file__), filename), "a") as file:
            print(json.dumps(observation), file=file)

    def dispatch(self, pairs):
        print("debug output")
        self.log_input("pairs", pairs)
        return select_pairs(pairs)

    def reposition(self, observation):
        self.log_input("moves", observation)
        return [
            {"driver_id": driver["driver_id"], "destination": DESTINATION or driver["grid_id"]}
            for driver in observation["driver_info"]
        ]
"""
SELECT_NEAREST_SOURCE = """
def select_pairs(pairs):
    nearest = min(pairs, key=lambda pair: pair["order_driver_distance"])
    return [{"order_id": nearest["order_id"], "driver_id": nearest["driver_id"]}, *EXTRA_PAIRS]
"""


def write_agent(directory, extra_pairs=(), destination=None, helper_source=SELECT_NEAREST_SOURCE):
    """Write an agent to `directory`, and return its policy name."""
    (directory / "agent.py").write_text(f"DESTINATION = {destination!r}\n{AGENT_SOURCE}")
    (directory / "helper.py").write_text(f"EXTRA_PAIRS = {extra_pairs!r}\n{helper_source}")
    return f"kdd:{directory / 'agent.py'}"


def read_agent_log(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


@pytest.fixture
def grid_path(tmp_path):
    """A grid file in Didi's layout, with two hexagons 2.2 km apart."""
    corner_offsets = np.exp(1j * np.pi / 3 * np.arange(6)) * 0.005
    rows = []
    for cell_id, lat in ((SOUTH_CELL_ID, 30.65), (NORTH_CELL_ID, 30.67)):
        corners = [f"{104.06 + offset.real:.6f},{lat + offset.imag:.6f}" for offset in corner_offsets]
        rows.append(",".join([cell_id, *corners]))
    path = tmp_path / "grid.csv"
    path.write_text("\n".join(rows))
    return path


def test_kdd_agent_receives_contest_fields_units_and_coordinates(tmp_path, cli):
    orders_path = tmp_path / "order_20161101"
    orders_path.write_text(f"{'f' * 32},1477987858,1477988458,104.10441,30.65178,104.12,30.64,3.25\n")
    fleet_path = tmp_path / "fleet.csv"
    fleet_path.write_text("driver_id,lat,lng\ncab,30.66,104.10\n")
    input_options = ("--orders", orders_path, "--fleet", fleet_path, "--policy", write_agent(tmp_path))
    setting_options = ("--set", "rules.cancellation=none", "--set", "fleet.idle=stay")
    result = cli("simulate", "kdd2020", *input_options, "--json", *setting_options)

    scores = json.loads(result.out)
    assert scores["dispatch_score"] == 3.25
    assert scores["reposition_score"] > 0

    [[pair]] = read_agent_log(tmp_path / "pairs")
    assert pair.pop("order_start_location") == pytest.approx([104.10441, 30.65178], abs=1e-7)
    assert pair.pop("order_finish_location") == pytest.approx([104.12, 30.64], abs=1e-7)
    driver_lng, driver_lat = pair.pop("driver_location")
    expected_pickup_m = compute_distance_m(driver_lat, driver_lng, 30.65178, 104.10441)
    assert pair == {
        "order_id": 0,
        "driver_id": 0,
        "order_driver_distance": pytest.approx(expected_pickup_m, rel=0.01),
        "pick_up_eta": pytest.approx(pair["order_driver_distance"] / CONTEST_SPEED_MPS),
        "timestamp": 1477987858,
        "order_finish_timestamp": 1477988458,
        "day_of_week": 1,
        "reward_units": 3.25,
    }


def test_kdd_agent_ignores_and_counts_pairs_that_were_not_offered(tmp_path):
    orders = make_random_orders(0, 60, CHENGDU)
    valid_run = dispatch.simulate(orders=orders, drivers=9, policy=write_agent(tmp_path))
    round_count = len(read_agent_log(tmp_path / "pairs"))
    invalid_policy = write_agent(tmp_path, extra_pairs=[{"order_id": 999, "driver_id": 0}])
    invalid_run = dispatch.simulate(orders=orders, drivers=9, policy=invalid_policy)
    assert valid_run.ignored_pairs == 0
    assert valid_run.matched == round_count
    assert invalid_run.ignored_pairs == round_count
    pd.testing.assert_frame_equal(valid_run.orders, invalid_run.orders)


def test_kdd_agent_repositions_five_drivers_by_didi_cell_ids(tmp_path, grid_path):
    policy = write_agent(tmp_path, destination=NORTH_CELL_ID)
    orders = make_random_orders(1, 20, CHENGDU, length_s=7200)
    run = dispatch.simulate(
        "kdd2020", orders=orders, drivers=30, policy=policy, settings={"kdd.grid": grid_path}
    )

    requests = pd.DataFrame(
        {"timestamp": call["timestamp"], **driver}
        for call in read_agent_log(tmp_path / "moves")
        for driver in call["driver_info"]
    )
    assert set(requests["grid_id"]) == {SOUTH_CELL_ID, NORTH_CELL_ID}
    timestamps_by_driver = requests.groupby("driver_id")["timestamp"]
    assert timestamps_by_driver.ngroups == 5
    assert timestamps_by_driver.diff().min() >= 300

    moves = run.activity.query("activity == 'reposition'")
    move_m = compute_distance_m(moves["start_lat"], moves["start_lng"], moves["end_lat"], moves["end_lng"])
    move_s = (moves["end_time"] - moves["start_time"]).dt.total_seconds()
    assert (move_m / move_s).median() == pytest.approx(CONTEST_SPEED_MPS, rel=0.01)


def test_idle_drivers_follow_didi_transition_table(tmp_path, grid_path):
    rows = [
        f"{hour},{origin},{NORTH_CELL_ID},1.0"
        for hour in range(24)
        for origin in (SOUTH_CELL_ID, NORTH_CELL_ID)
    ]
    transitions_path = tmp_path / "idle"
    transitions_path.write_text("\n".join(rows))
    fleet = pd.DataFrame({"driver_id": range(20), "lat": 30.652, "lng": 104.058})
    settings = {"kdd.grid": grid_path, "kdd.idle_transitions": transitions_path, "rules.radius_m": 1}
    run = dispatch.simulate(
        orders=make_random_orders(2, 300, CHENGDU, length_s=9000), fleet=fleet, settings=settings
    )
    last_activities = run.activity.groupby("driver_id").last()
    assert (
        compute_distance_m(last_activities["end_lat"], last_activities["end_lng"], 30.672, 104.058) < 900
    ).all()


@pytest.mark.parametrize(
    ("function_body", "expected_message"),
    [
        ("return 1 / 0", r"round at 2024-03-04T08:0.*ZeroDivisionError.*helper.py, line 3"),
        ("import os; os._exit(7)", "status 7"),
    ],
)
def test_kdd_agent_failure_raises_input_error_with_cause(tmp_path, function_body, expected_message):
    policy = write_agent(tmp_path, helper_source=f"def select_pairs(pairs):\n    {function_body}")
    with pytest.raises(dispatch.InputError, match=expected_message):
        dispatch.simulate(orders=make_random_orders(0, 60, CHENGDU), drivers=9, policy=policy)


def test_kdd_agent_runs_under_configured_interpreter(tmp_path):
    interpreter_path = tmp_path / "old python"
    interpreter_path.write_text(f'#!/bin/sh\necho used > "{tmp_path}/marker"\nexec "{sys.executable}" "$@"\n')
    interpreter_path.chmod(0o755)
    inputs = {"orders": make_random_orders(0, 30, CHENGDU), "drivers": 20, "policy": write_agent(tmp_path)}
    assert dispatch.simulate(**inputs, settings={"kdd.python": str(interpreter_path)}).matched > 5
    assert (tmp_path / "marker").exists()
    with pytest.raises(dispatch.InputError, match=r"kdd\.python"):
        dispatch.simulate(**inputs, settings={"kdd.python": "no-such-python"})


def test_kdd_host_parses_as_python_3_7():
    host_path = Path(dispatch.__file__).parent / "policies" / "kdd_host.py"
    ast.parse(host_path.read_text(), feature_version=(3, 7))
