"""Tests of `dispatch import`."""

import json

import pandas as pd
import pytest

from tests.simulator.readers.factories import make_orders, to_tlc_layout


@pytest.fixture
def trips_path(tmp_path):
    """A file of 200 trips in the NYC TLC layout. The first has a negative fare."""
    orders = make_orders()
    orders.loc[0, "fare"] = -4
    path = tmp_path / "trips.csv"
    to_tlc_layout(orders).to_csv(path, index=False)
    return path


def test_import_writes_clean_orders_and_counts_dropped_rows(cli, trips_path, tmp_path):
    output_path = tmp_path / "out.parquet"
    summary = json.loads(cli("import", trips_path, "--out", output_path, "--json").out)
    assert summary["format"] == "nyc-yellow"
    assert summary["rows"] == 200
    assert summary["kept"] == 199
    assert summary["dropped"] == {"negative fare": 1}
    assert pd.read_parquet(output_path)["fare"].tolist() == make_orders()["fare"][1:].tolist()


def test_import_prints_text_summary_without_json_flag(cli, trips_path):
    output = cli("import", trips_path).out
    for expected in (
        "nyc-yellow",
        "199 of 200",
        "1: negative fare",
        "2024-03-14",
        "America/New_York",
        " N, 74.",
    ):
        assert expected in output


def test_import_column_mapping_overrides_preset(cli, trips_path, tmp_path):
    pd.read_csv(trips_path).assign(**{"Net pay": 9.0}).to_csv(trips_path, index=False)
    cli("import", trips_path, "--column", "fare=net pay", "--out", tmp_path / "out.csv")
    assert pd.read_csv(tmp_path / "out.csv")["fare"].tolist() == [9.0] * 200


def test_import_replaces_output_only_with_overwrite_and_never_an_input(cli, trips_path, tmp_path):
    original_bytes = trips_path.read_bytes()
    output_path = tmp_path / "out.csv"
    output_path.write_text("user content")

    assert cli("import", trips_path, "--out", output_path).code == 2
    assert output_path.read_text() == "user content"
    assert cli("import", trips_path, "--out", output_path, "--overwrite").code == 0
    assert cli("import", tmp_path, "--out", trips_path, "--overwrite").code == 2
    assert trips_path.read_bytes() == original_bytes


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        (["--column", "fare"], "NAME=SOURCE"),
        (["--column", "fair=fare_amount"], "Did you mean 'fare'"),
        (["--column", "fare=price"], "no column 'price'"),
        (["--format", "nyc-yelow"], "Did you mean 'nyc-yellow'"),
        (["--timezone", "Mars/Olympus"], "IANA"),
        (["--date-order", "dmy"], "--date-order"),
        (["--zones", "nowhere.shp"], "does not exist"),
        (["--out", "orders.xlsx"], "*.parquet"),
    ],
)
def test_import_exits_2_with_cause_on_invalid_option(cli, trips_path, arguments, expected_message):
    result = cli("import", trips_path, *arguments)
    assert result.code == 2
    assert result.out == ""
    assert expected_message in result.err
