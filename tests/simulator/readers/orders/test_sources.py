"""Expansion of directories, glob patterns and lists of sources."""

import pandas as pd
import pytest

from hexcommon.errors import InputError
from tests.simulator.readers.factories import import_orders, make_orders, write_file

VALID_ORDERS = make_orders(150)


def test_import_accepts_directory_glob_and_list(tmp_path):
    csv_path = write_file(tmp_path, VALID_ORDERS[:70].to_csv(index=False), "a.csv")
    write_file(tmp_path, VALID_ORDERS[70:].to_parquet(), "more/b.parquet")
    for name in ("README.txt", "_SUCCESS", ".hidden.csv", "map.png"):
        write_file(tmp_path, "not orders", name)
    for source in (tmp_path, f"{tmp_path}/**/[ab].*", [csv_path, csv_path, VALID_ORDERS[70:]]):
        pd.testing.assert_frame_equal(import_orders(source).to_frame(), VALID_ORDERS)
    with pytest.raises(InputError, match="No file matches"):
        import_orders(f"{tmp_path}/*.tsv")


@pytest.mark.parametrize("pattern", ["dir [1]/*.csv", "*/a [2]*", "**/dir [1]/*", "dir [1]/[ab]*.csv"])
def test_glob_treats_brackets_as_literal_when_name_exists(pattern, tmp_path):
    write_file(tmp_path, make_orders(5).to_csv(index=False), "dir [1]/a [2].csv")
    write_file(tmp_path, make_orders(7).to_csv(index=False), "dir 1/a 2.csv")
    assert import_orders(f"{tmp_path}/{pattern}").summary.kept == 5
