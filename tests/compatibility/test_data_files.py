"""Orders, values, checkpoints and scenarios that earlier releases wrote load without loss."""

import tomllib

import pandas as pd
import pytest

import dispatch
from learning import Values
from tests.compatibility.releases import FIXTURE_ROOT, VERSIONS, flatten_dict, read_expected

SCENARIO_PATHS = sorted(path.relative_to(FIXTURE_ROOT).as_posix() for path in FIXTURE_ROOT.rglob("*.toml"))


@pytest.mark.parametrize("version", VERSIONS)
def test_open_orders_reads_every_row_of_imported_orders(version, release_directory):
    path = release_directory / "orders.parquet"

    orders = dispatch.open_orders(path)

    pd.testing.assert_frame_equal(orders.to_frame(), pd.read_parquet(path))
    assert len(orders.dates) == 4
    assert orders.to_frame()["fare"].sum() == pytest.approx(read_expected(version)["fares"])


def test_open_orders_reads_generated_directory_with_manifest(version, release_directory):
    expected = read_expected(version)["generated"]

    actual = dispatch.open_orders(release_directory / "generated").to_frame()

    assert len(actual) == expected["orders"]
    assert actual["fare"].sum() == pytest.approx(expected["fares"])


@pytest.mark.parametrize("version", VERSIONS)
def test_values_load_returns_stored_table_and_visits(version, release_directory):
    expected = read_expected(version)

    values = Values.load(release_directory / "values.parquet")

    assert values.table.sum() == pytest.approx(expected["values_sum"])
    assert values.visits.sum() == expected["values_visits"]


@pytest.mark.parametrize("period", ["source", "target"])
def test_values_load_returns_stored_table_of_study(version, release_directory, period):
    values = Values.load(release_directory / "study" / f"values-{period}.parquet")

    assert values.table.sum() == pytest.approx(read_expected(version)["study_values_sums"][period])


@pytest.mark.parametrize("version", VERSIONS)
def test_simulate_accepts_stored_values(release_directory):
    values = Values.load(release_directory / "values.parquet")

    run = dispatch.simulate(
        orders=release_directory / "orders.parquet", policy="mdp", values=values, drivers=8
    )

    assert run.income > 0


@pytest.mark.parametrize("version", VERSIONS)
def test_learn_resumes_from_stored_network_checkpoint(version, release_directory):
    # The orders have a `driver_id`, so the transitions come from the log and do not depend on the matcher.
    fit = dispatch.learn(
        orders=release_directory / "orders.parquet",
        neural=True,
        checkpoint=release_directory / "checkpoint",
        settings={"learning.neural.width": 2, "learning.neural.epochs": 2},
    )

    assert "2 of them from the checkpoint" in fit.to_dict()["notes"][-1]
    assert fit.values.table.sum() == pytest.approx(read_expected(version)["network_sum"], rel=1e-4)


@pytest.mark.parametrize("relative_path", SCENARIO_PATHS)
def test_load_scenario_keeps_every_stored_setting(relative_path):
    path = FIXTURE_ROOT / relative_path
    expected = flatten_dict(tomllib.loads(path.read_text(encoding="utf-8")))

    scenario = dispatch.load_scenario(path)

    actual = flatten_dict(tomllib.loads(scenario.to_toml(path.parent)))
    assert {key: actual.get(key) for key in expected} == expected


def test_simulate_accepts_calibrated_scenario(release_directory):
    scenario_path = release_directory / "calibrated.toml"

    run = dispatch.simulate(scenario_path, orders=release_directory / "orders.parquet", drivers=8)

    assert run.income > 0
