"""No command replaces or deletes an input or a user's file, and no output reveals a user's paths or trips."""

import base64
import json
import re
import shutil
from pathlib import Path

import h3
import numpy as np
import pandas as pd
import pytest

import dispatch
from dispatch.report.charts.projection import get_projection
from dispatch.report.charts.replay import POSITION_SCALE
from dispatch.report.result_loading import open_results
from simulator.geo.sphere import to_points
from tests.compatibility.releases import FIXTURE_ROOT
from tests.factories import make_random_days

ORDERS = make_random_days(0, 8, order_count=25, span_m=2000)
ORDERS["driver_id"] = np.arange(len(ORDERS)) % 9
POLICY_SOURCE = (
    "import dispatch\nclass Mine(dispatch.Policy):\n    def weigh(self, pairs): return pairs.fare\n"
)
# Most of these are also the names of results.
USER_FILE_NAMES = [
    "windows.csv",
    "districts.parquet",
    "zones.csv",
    "notes.txt",
    "hours.csv",
    "report.html",
    "scenario.toml",
    "results.json",
    "point-1/notes.txt",
    "point-2/notes.txt",
    "point-2/runs.csv",
    ".work/runs/mine.txt",
    "values-target.parquet",
    "sweep.csv",
]
COMMAND_TEMPLATES = [
    "simulate --drivers 5 --out {directory}",
    "compare --jobs 1 --drivers 5 --policies mdp --source-days 6 --out {directory}",
    "compare --jobs 1 --drivers 5 --policies greedy --source-days 6 --out {directory}",
    "sweep --jobs 1 --policies closest --source-days 6 --grid fleet.drivers=3,4 --out {directory}",
    "sweep --jobs 1 --policies closest --source-days 6 --grid fleet.drivers=3 --out {directory}",
    "validate --days 2024-03-05 --out {directory}",
    "stationarity segment --drivers 5 --out {directory}",
    "learn --out {orders}",
    "learn --out {directory}/values.parquet",
]


def read_all_files(directory):
    return {file: file.read_bytes() for file in directory.rglob("*") if file.is_file()}


@pytest.mark.parametrize("seed", range(12))
def test_random_commands_preserve_inputs_and_user_files(seed, cli, tmp_path, monkeypatch):
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")
    rng = np.random.default_rng(seed)
    directory = tmp_path / "out"
    directory.mkdir()
    orders_path = directory / rng.choice(["trips.parquet", "trips.parquet", "orders.parquet", "runs.parquet"])
    ORDERS.to_parquet(orders_path)
    expected = {orders_path: orders_path.read_bytes()}
    for _ in range(4):
        # If an earlier command wrote this file, this is a user's edit of a result.
        user_file = directory / rng.choice(USER_FILE_NAMES)
        user_file.parent.mkdir(parents=True, exist_ok=True)
        expected[user_file] = rng.bytes(20)
        user_file.write_bytes(expected[user_file])

        arguments = rng.choice(COMMAND_TEMPLATES).format(directory=directory, orders=orders_path).split()
        arguments += ["--orders", orders_path]
        if rng.random() < 0.8:
            arguments.append("--overwrite")
        assert cli(*arguments).code in (0, 2)
        actual = {file: file.read_bytes() for file in expected}
        assert actual == expected


def test_overwrite_replaces_results_and_deletes_stale_ones(tmp_path):
    arguments = {
        "orders": ORDERS,
        "policies": "closest",
        "settings": {"source_days": 6},
        "jobs": 1,
        "out": tmp_path,
    }
    dispatch.sweep(**arguments, grid={"fleet.drivers": [3, 4, 5]})
    (tmp_path / "point-2" / "notes.txt").write_text("user content")
    dispatch.sweep(**arguments, grid={"fleet.drivers": [3]}, overwrite=True)
    assert [file.name for file in (tmp_path / "point-2").iterdir()] == ["notes.txt"]
    assert not (tmp_path / "point-3").exists()
    dispatch.simulate(orders=ORDERS, out=tmp_path, overwrite=True)
    assert not (tmp_path / "sweep.csv").exists()


def test_overwrite_replaces_only_results_in_directory_of_first_release(tmp_path):
    directory = shutil.copytree(FIXTURE_ROOT / "0.1.0" / "study", tmp_path / "study")
    (directory / "windows.csv").write_text("user content")
    dispatch.simulate(orders=ORDERS, out=directory, overwrite=True)
    assert (directory / "windows.csv").read_text() == "user content"
    assert not (directory / "summary.csv").exists()


def test_overwrite_preserves_result_that_is_used_as_input(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ORDERS.to_parquet("trips.parquet")
    assert cli("simulate", "--orders", "trips.parquet", "--out", "run").code == 0
    assert cli("learn", "--orders", "trips.parquet", "--out", "values.parquet").code == 0
    assert cli("simulate", "run/scenario.toml", "--out", "run", "--overwrite").code == 0
    expected = read_all_files(tmp_path)
    for command in (
        "simulate --orders run/orders.parquet --out run",
        "simulate run/scenario.toml --drivers 3 --out run",
        "learn --orders trips.parquet --earlier values.parquet --out ./values.parquet",
        "learn --orders t*.parquet --out trips.parquet",
        "import trips.parquet --out run/../trips.parquet",
        "report run --geojson run/cells.parquet",
    ):
        result = cli(*command.split(), "--overwrite")
        assert result.code == 2, command
        assert "is an input" in result.err, command
    assert read_all_files(tmp_path) == expected


def test_results_contain_no_absolute_path_and_run_after_move(cli, tmp_path):
    home = tmp_path / "some user"
    (home / "data").mkdir(parents=True)
    ORDERS.to_parquet(home / "data" / "trips.parquet")
    (home / "mine.py").write_text(POLICY_SOURCE)
    pd.DataFrame({"driver_id": [1], "lat": 48.85, "lng": 2.35}).to_csv(home / "fleet.csv", index=False)
    arguments = {"orders": home / "data", "fleet": home / "fleet.csv"}
    run = dispatch.simulate(**arguments, policy=f"{home}/mine.py:Mine", out=home / "run")
    dispatch.compare(**arguments, policies=f"{home}/mine.py", jobs=1, out=home / "study")
    for file_name in ("run/report.html", "run/scenario.toml", "study/report.html", "study/scenario.toml"):
        text = (home / file_name).read_text(encoding="utf-8")
        assert "some user" not in text, file_name
        assert str(tmp_path) not in text, file_name

    moved_home = home.rename(tmp_path / "elsewhere")
    result = cli(
        "simulate", moved_home / "run" / "scenario.toml", "--policy", moved_home / "mine.py", "--json"
    )
    assert json.loads(result.out)["income"] == run.income
    assert cli("compare", moved_home / "study" / "scenario.toml", "--jobs", 1).code == 0


def test_saved_scenario_uses_tilde_when_output_is_outside_home(tmp_path, monkeypatch):
    home = tmp_path / "user"
    home.mkdir()
    monkeypatch.setenv("HOME", str(home))
    ORDERS.to_parquet(home / "trips.parquet")
    dispatch.simulate(orders="~/trips.parquet", out=tmp_path / "run")
    scenario_path = tmp_path / "run" / "scenario.toml"
    assert '"~/trips.parquet"' in scenario_path.read_text()
    assert dispatch.simulate(scenario_path).metrics["orders"] == 25


@pytest.mark.parametrize("exact_locations", [False, True])
def test_report_snaps_trips_to_cell_centres_unless_exact_locations_are_requested(
    exact_locations, cli, tmp_path
):
    run = dispatch.simulate(orders=ORDERS, drivers=2, out=tmp_path, settings={"rules.resolution": 10})
    if exact_locations:
        cli("report", tmp_path, "--exact-places")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    replay_data = json.loads(re.search(r'id="replay">(.*?)</script>', page)[1])

    projection = get_projection(open_results(tmp_path))
    cells = h3.grid_disk(h3.latlng_to_cell(48.85, 2.35, 8), 4)
    lat, lng = np.array([h3.cell_to_latlng(cell) for cell in cells]).T
    cell_centres = (projection.project_vectors(to_points(lat, lng)) * POSITION_SCALE).round()
    for key in ("positions", "unservedPositions"):
        locations = np.frombuffer(base64.b64decode(replay_data[key]), "<i2").reshape(-1, 2)
        is_snapped = set(map(tuple, locations)) <= set(map(tuple, cell_centres))
        assert len(locations) > 5
        assert is_snapped != exact_locations
    assert run.answer_rate < 1


def test_studies_delete_no_file_while_it_is_memory_mapped(tmp_path, monkeypatch):
    memory_maps = Path("/proc/self/maps")
    if not memory_maps.exists():
        pytest.skip("only Linux lists memory-mapped files")
    was_mapped = []

    def wrap_deletion(delete):
        def record_and_delete(path, *args, **kwargs):
            if Path(path).exists():
                was_mapped.append(str(path) in memory_maps.read_text())
            return delete(path, *args, **kwargs)

        return record_and_delete

    monkeypatch.setattr(Path, "unlink", wrap_deletion(Path.unlink))
    monkeypatch.setattr(shutil, "rmtree", wrap_deletion(shutil.rmtree))
    dispatch.compare(orders=ORDERS, policies="adaptive,marginal", source_days=5, jobs=1)
    dispatch.learn(orders=ORDERS, replay=True, jobs=1)
    dispatch.find_changes(orders=ORDERS, jobs=1)
    assert len(was_mapped) > 30
    assert not any(was_mapped)


@pytest.mark.parametrize("orders", ["trips", "trips/*", "trips/**/*.parquet"])
def test_open_orders_skips_results_written_among_order_files(orders, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("trips").mkdir()
    ORDERS.to_parquet("trips/march.parquet")
    for command in (
        f"simulate --orders {orders} --out trips/run",
        f"learn --orders {orders} --out trips/values.parquet",
        f"import {orders} --out trips/clean.parquet",
        f"simulate --orders {orders} --out trips --overwrite",
    ):
        assert cli(*command.split()).code == 0
        assert [Path(file).name for file in dispatch.open_orders(orders).summary.files] == ["march.parquet"]
