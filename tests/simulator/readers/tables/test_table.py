"""Reading of text files and DataFrames, and CSV output."""

import gzip

import pandas as pd
import pytest

from hexcommon.errors import InputError
from simulator.readers import read_kdd_grid, read_table, write_csv
from simulator.readers.tables import limits
from tests.simulator.readers.factories import CASES_DIRECTORY, import_orders, make_orders, write_file

VALID_ORDERS = make_orders(150)
VALID_CSV = VALID_ORDERS.to_csv(index=False)
HEADER, BODY = VALID_CSV.split("\n", maxsplit=1)
CSV_VARIANTS = {
    "gzip": gzip.compress(VALID_CSV.encode()),
    "windows": "\ufeff" + VALID_CSV.replace("\n", "\r\n"),
    "tabs": VALID_CSV.replace(",", "\t"),
    "european": VALID_ORDERS.to_csv(index=False, sep=";", decimal=",", date_format="%d.%m.%Y %H:%M:%S"),
    "title": "Trips, March\n\nExported,2024-04-01\n" + VALID_CSV,
    "title case": HEADER.replace("_", " ").title() + "\n" + BODY,
    "empty rows": HEADER + "\n\r\n,,,,,,,\n   \n" + BODY + "\n\n",
    "rows longer than the header": HEADER + "\n" + BODY.replace("\n", ",,\r\n"),
    "spaces": VALID_CSV.replace(",", ", "),
    "shuffled": VALID_ORDERS.sample(frac=1, random_state=0).iloc[:, ::-1].to_csv(),
    "legacy text in an unused column": VALID_ORDERS.assign(street="Rue\n\nd'été")
    .to_csv(index=False)
    .encode("cp1252"),
}
CORRUPT_FILES = {
    "is empty": b"",
    "has no rows": HEADER,
    "corrupt or truncated": VALID_ORDERS.to_parquet()[:2000],
    "file is complete": gzip.compress(VALID_CSV.encode())[:-200],
    "151, is truncated": VALID_CSV[:-20],
    "not closed.* line 130": VALID_CSV.replace("\n129,", '\n"129,'),
    "not UTF-8": b"\0\1\2" * 50,
    "zip archive": b"PK\3\4 and so on",
    "2 columns named 'fare'": HEADER + ",fare\n" + BODY,
}


@pytest.mark.parametrize("variant", CSV_VARIANTS)
def test_import_gives_same_orders_for_each_csv_variant(variant, tmp_path):
    order_set = import_orders(write_file(tmp_path, CSV_VARIANTS[variant], "it's [1]/a=b/orders.csv"))
    pd.testing.assert_frame_equal(order_set.to_frame(), VALID_ORDERS)
    assert order_set.summary.rows == 150


@pytest.mark.parametrize("conversion_options", [{"dtype_backend": "pyarrow"}, {}])
def test_import_reads_nullable_dtypes_without_modifying_input(conversion_options):
    frame = VALID_ORDERS.convert_dtypes(**conversion_options).set_index("order_id")
    original = frame.copy()
    pd.testing.assert_frame_equal(import_orders(frame).to_frame(), VALID_ORDERS)
    pd.testing.assert_frame_equal(frame, original)


@pytest.mark.parametrize("expected_message", CORRUPT_FILES)
def test_import_names_cause_for_corrupt_file(expected_message, tmp_path):
    with pytest.raises(InputError, match=expected_message):
        import_orders(write_file(tmp_path, CORRUPT_FILES[expected_message]))


def test_import_drops_row_with_excess_fields(tmp_path):
    path = write_file(tmp_path, VALID_CSV + "999,2024-03-14 08:00:00,40.7,-73.9,40.8,-73.9,1,260,12.5\n")
    order_set = import_orders(path)
    assert order_set.summary.dropped == {"more fields than the header": 1}


def test_import_rejects_parquet_above_row_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_ROWS", 100)
    with pytest.raises(InputError, match="limit of 100 rows"):
        import_orders(write_file(tmp_path, VALID_ORDERS.to_parquet(), "orders.parquet"))


def test_read_table_names_columns_with_or_without_header(tmp_path):
    names = ["node", "lat", "lng"]
    for text in (
        "Nodes\n\nNODE ; Lat;LNG\n1;40,5;-73,5\n;;\n2;41;-74\nTotal;81,5;-147,5\n",
        "1;40,5;-73,5\n2;41;-74",
    ):
        table = read_table(write_file(tmp_path, text), names=names)
        assert table.to_dict("list") == {"node": ["1", "2"], "lat": ["40,5", "41"], "lng": ["-73,5", "-74"]}
    with pytest.raises(InputError, match="needs the columns lng"):
        read_table(write_file(tmp_path, "node,lat\n1,2\n"), require=names)


def test_readers_accept_longitude_aliases():
    assert len(read_kdd_grid(CASES_DIRECTORY / "grid-with-header.csv")) == 19
    source_frame = make_orders().rename(
        columns={"origin_lng": "origin_lon", "dest_lng": "Destination Longitude"}
    )
    pd.testing.assert_frame_equal(import_orders(source_frame).to_frame(), make_orders())


def test_write_csv_escapes_formulas(tmp_path):
    frame = pd.DataFrame({"=name": ["=1+1", "@x", "-2+3", "-4", "plain", None], "gain": -1.5})
    write_csv(frame, tmp_path / "a.csv")
    lines = (tmp_path / "a.csv").read_text().splitlines()
    assert [line.partition(",")[0] for line in lines] == [
        "'=name",
        "'=1+1",
        "'@x",
        "'-2+3",
        "-4",
        "plain",
        "",
    ]
    assert lines[1].endswith(",-1.5")
