"""Dispatch policies and panel policies that earlier releases saved make the same decisions."""

import json

import pytest

import dispatch
from stationarity import Recommendation
from tests.compatibility.releases import (
    DETERMINISTIC_SETTINGS,
    FIXTURE_ROOT,
    flatten_dict,
    read_expected,
    read_json,
)

RELEASE_DIRECTORY = FIXTURE_ROOT / "0.3.0"
EXPECTED = read_expected("0.3.0")
POLICY_NAMES = sorted(path.stem for path in (RELEASE_DIRECTORY / "policies").glob("*.npz"))
# A repositioner sends several drivers to the same cell center, where they tie exactly. The metrics of such a
# policy depend on the matcher's tie-breaking, so none are stored.
REPOSITIONING_POLICY_NAMES = [name for name in POLICY_NAMES if EXPECTED["policies"][name]["repositions"]]
TIE_FREE_POLICY_NAMES = [name for name in POLICY_NAMES if name not in REPOSITIONING_POLICY_NAMES]
PANEL_NAMES = list(EXPECTED["panel_policy_values"])


def get_policy_path(policy_name):
    return RELEASE_DIRECTORY / "policies" / f"{policy_name}.npz"


def simulate_saved_policy(policy_name):
    """Simulate the last day of the stored orders, with every driver starting at a distinct location."""
    return dispatch.simulate(
        orders=RELEASE_DIRECTORY / "orders.parquet",
        day="2024-03-07",
        fleet=RELEASE_DIRECTORY / "fleet.csv",
        policy=f"saved:{get_policy_path(policy_name)}",
        settings=DETERMINISTIC_SETTINGS,
    )


@pytest.mark.parametrize("policy_name", EXPECTED["policies"])
def test_dispatcher_returns_stored_matches(policy_name):
    expected = EXPECTED["policies"][policy_name]
    dispatcher = dispatch.Dispatcher.load(get_policy_path(policy_name))

    actual = dispatcher.assign(
        EXPECTED["round_time"], RELEASE_DIRECTORY / "round-orders.csv", RELEASE_DIRECTORY / "fleet.csv"
    )

    assert actual[["order_id", "driver_id"]].astype(int).to_numpy().tolist() == expected["matches"]
    assert actual["pickup_m"].sum() == pytest.approx(expected["pickup_m"])
    assert actual["pickup_s"].sum() == pytest.approx(expected["pickup_s"])


@pytest.mark.parametrize("policy_name", TIE_FREE_POLICY_NAMES)
def test_simulate_returns_stored_metrics_with_saved_policy(policy_name):
    expected = EXPECTED["policies"][policy_name]["metrics"]

    run = simulate_saved_policy(policy_name)

    actual = {name: run.metrics[name] for name in expected}
    assert actual == pytest.approx(expected)


@pytest.mark.parametrize("policy_name", REPOSITIONING_POLICY_NAMES)
def test_simulate_moves_drivers_with_saved_repositioner(policy_name):
    run = simulate_saved_policy(policy_name)

    assert run.metrics["reposition_km"] > 0
    assert run.income > 0


@pytest.mark.parametrize("panel_name", PANEL_NAMES)
def test_recommendation_round_trip_keeps_every_stored_field(panel_name, tmp_path):
    stored_path = RELEASE_DIRECTORY / f"{panel_name}-policy.json"
    output_path = tmp_path / "policy.json"

    Recommendation.load(stored_path).save(output_path)

    assert read_json(output_path) == read_json(stored_path)


@pytest.mark.parametrize("panel_name", PANEL_NAMES)
def test_stationarity_evaluate_returns_stored_policy_values(panel_name, cli):
    expected = flatten_dict(EXPECTED["panel_policy_values"][panel_name])
    panel_path = RELEASE_DIRECTORY / f"{panel_name}.csv"
    policy_path = RELEASE_DIRECTORY / f"{panel_name}-policy.json"

    result = cli("stationarity", "evaluate", panel_path, "--policy", policy_path, "--json")

    assert result.code == 0, result.err
    actual = flatten_dict(json.loads(result.out)["values"])
    for key, expected_value in expected.items():
        assert actual[key] == pytest.approx(expected_value), key
