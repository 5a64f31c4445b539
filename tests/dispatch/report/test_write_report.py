"""The files that `write_report` and `dispatch report` read and write."""

import json

import pandas as pd
import pytest

from dispatch.report import write_report
from tests.dispatch.report.factories import MARKUP
from tests.dispatch.report.page_reading import read_page_html, read_page_text

INPUT_ERROR_EXIT_CODE = 2
NOT_A_RESULTS_DIRECTORY_MESSAGE = "is not the --out"


def make_table_editor(transform):
    """Return a function that applies `transform` to the Parquet file at a path."""
    return lambda path: transform(pd.read_parquet(path)).to_parquet(path)


def make_record_editor(**fields):
    """Return a function that sets `fields` in the JSON file at a path."""
    return lambda path: path.write_text(json.dumps(json.loads(path.read_text()) | fields))


@pytest.mark.parametrize("fixture_name", ["run", "study", "sweep"])
def test_write_report_gives_identical_bytes_in_another_directory(copy_results, results_root, fixture_name):
    directory = copy_results(fixture_name)
    (directory / "report.html").unlink()
    expected = (results_root / fixture_name / "report.html").read_bytes()
    assert write_report(directory).read_bytes() == expected
    assert ".draft" not in read_page_text(directory)
    assert MARKUP not in read_page_html(directory)
    assert MARKUP in read_page_text(directory)


def test_report_command_rebuilds_page_and_exports_cells(cli, copy_results, tmp_path):
    directory = copy_results("run")
    geojson_path = tmp_path / "cells.geojson"
    (directory / "report.html").unlink()
    output = json.loads(cli("report", directory, "--geojson", geojson_path, "--json").out)
    assert output["bytes"] == (directory / "report.html").stat().st_size
    features = json.loads(geojson_path.read_text())["features"]
    assert len(features) == len(pd.read_parquet(directory / "cells.parquet"))


@pytest.mark.parametrize(("file_name", "is_replaceable"), [("report.html", False), ("cells.geojson", True)])
def test_report_command_replaces_user_file_only_if_named_with_overwrite(
    cli, copy_results, file_name, is_replaceable
):
    directory = copy_results("run")
    user_file = directory / file_name
    user_file.write_text("user content")
    command = ("report", directory, "--geojson", directory / "cells.geojson")
    assert cli(*command).code == INPUT_ERROR_EXIT_CODE
    assert user_file.read_text() == "user content"

    expected_code = 0 if is_replaceable else INPUT_ERROR_EXIT_CODE
    assert cli(*command, "--overwrite").code == expected_code
    was_replaced = user_file.read_text(encoding="utf-8") != "user content"
    assert was_replaced == is_replaceable


@pytest.mark.parametrize(
    ("fixture_name", "file_name", "corrupt_file"),
    [
        ("run", "results.json", lambda path: path.write_text("[]")),
        ("run", "results.json", make_record_editor(kind="learn")),
        ("run", "results.json", make_record_editor(orders="many")),
        ("run", "scenario.toml", lambda path: path.write_text("orders = [")),
        ("run", "scenario.toml", lambda path: path.write_text("orders = 3")),
        ("run", "orders.parquet", lambda path: path.write_bytes(path.read_bytes()[:500])),
        ("run", "orders.parquet", make_table_editor(lambda table: table[:0])),
        ("run", "activity.parquet", lambda path: path.unlink()),
        ("run", "cells.parquet", make_table_editor(lambda table: table.assign(cell="here"))),
        ("run", "cells.parquet", make_table_editor(lambda table: table.assign(orders=0))),
        ("study", "hours.parquet", make_table_editor(lambda table: table.drop(columns="orders"))),
        ("study", "hours.parquet", make_table_editor(lambda table: table.assign(orders=0))),
        ("study", "runs.parquet", make_table_editor(lambda table: table.assign(income="much"))),
        ("study", "runs.parquet", make_table_editor(lambda table: table[1:])),
        ("study", "cells.parquet", make_table_editor(lambda table: table[table["policy"] == "mdp"])),
        ("study", "by_district.parquet", make_table_editor(lambda table: table.drop(columns="matched"))),
        ("demo", "worlds.parquet", make_table_editor(lambda table: table[::-1])),
        ("study", "values-target.parquet", lambda path: path.write_text("values")),
        ("sweep", "results.json", make_record_editor(needed=[{"policy": "closest"}])),
        ("sweep", "sweep.parquet", make_table_editor(lambda table: table.drop(columns="fleet.drivers"))),
    ],
)
def test_report_command_names_corrupt_file_and_keeps_page(
    cli, copy_results, fixture_name, file_name, corrupt_file
):
    directory = copy_results(fixture_name)
    original_html = read_page_html(directory)
    corrupt_file(directory / file_name)
    result = cli("report", directory)
    assert result.code == INPUT_ERROR_EXIT_CODE
    assert file_name in result.err or NOT_A_RESULTS_DIRECTORY_MESSAGE in result.err
    assert read_page_html(directory) == original_html


def test_report_command_rejects_directory_without_results(cli, tmp_path):
    result = cli("report", tmp_path)
    assert result.code == INPUT_ERROR_EXIT_CODE
    assert NOT_A_RESULTS_DIRECTORY_MESSAGE in result.err
    assert not list(tmp_path.iterdir())
