"""Every type of table in every supported file format, and the size limits."""

import bz2
import gzip
import io
import lzma
import zipfile
from compression import zstd

import numpy as np
import pandas as pd
import pytest

from dispatch.panels import read_panel
from hexcommon.errors import InputError
from simulator.readers import read_fleet, read_table
from simulator.readers.roads import read_network
from simulator.readers.tables import formats, limits
from simulator.readers.zones import Zones
from tests.simulator.readers.factories import import_orders, make_orders, write_file


def encode_csv(frame, encoding="utf-8", **options):
    return frame.to_csv(index=False, **options).encode(encoding)


def encode_json_lines(frame):
    return frame.to_json(orient="records", lines=True, date_format="iso", force_ascii=False).encode()


def encode_zip(**files):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return content.getvalue()


def encode_workbook(**sheets):
    content = io.BytesIO()
    with pd.ExcelWriter(content, engine="openpyxl") as writer:
        for name, frame in sheets.items():
            frame.to_excel(writer, sheet_name=name, index=False)
    return content.getvalue()


ENCODERS = {
    "csv.bz2": lambda frame: bz2.compress(encode_csv(frame)),
    "csv.xz": lambda frame: lzma.compress(encode_csv(frame)),
    "csv.zst": lambda frame: zstd.compress(encode_csv(frame)),
    "zip": lambda frame: encode_zip(
        **{"a/t.csv": encode_csv(frame), "__MACOSX/a/._t.csv": "x", "README.txt": "x"}
    ),
    "xlsx": lambda frame: encode_workbook(About=pd.DataFrame({"Exported": ["today"]}), Data=frame),
    "jsonl": encode_json_lines,
    "jsonl.gz": lambda frame: gzip.compress(encode_json_lines(frame)),
    "txt": lambda frame: encode_csv(frame, "utf-16", sep="\t", lineterminator="\r\n"),
    "csv": lambda frame: encode_csv(frame, "cp1252", sep=";", decimal=","),
    "csv.gz": lambda frame: gzip.compress(encode_csv(frame, "cp1252")),
}


@pytest.mark.parametrize("extension", ENCODERS)
def test_readers_accept_each_table_type_in_each_format(extension, tmp_path):
    def write_table(name, frame):
        return write_file(tmp_path, ENCODERS[extension](pd.DataFrame(frame)), f"{name}.{extension}")

    trips = make_orders(40).assign(driver_id="José")
    pd.testing.assert_frame_equal(import_orders(write_table("orders/a", trips).parent).to_frame(), trips)
    locations = {"id": ["Zoë", "€1"], "lat": [52.0, 52.012], "lon": [4.36, 4.37]}
    fleet = read_fleet(write_table("fleet", locations | {"start": ["06:00", None]}))
    assert fleet.iloc[0, :4].tolist() == ["Zoë", 52, 4.36, pd.Timedelta("6h")]
    assert pd.isna(fleet["start"][1])
    assert Zones(str(write_table("zones", locations))).merge_shapes(["€1"]).centroid.y == pytest.approx(
        52.012
    )
    write_table("roads/nodes", locations)
    roads = read_network(write_table("roads/edges", {"u": ["Zoë"], "v": ["€1"], "seconds": [1.25]}).parent)
    assert list(roads.edges(data="time_s")) == [("Zoë", "€1", 1.25)]
    panel_columns = {
        "subject": "Zoë",
        "time": [1, 2, 3],
        "mood": [0.5, 1.5, 2],
        "action": [0, 1, 0],
        "reward": [4, 5, 6],
    }
    panel_data = read_panel(write_table("panel", panel_columns))
    assert panel_data.subjects == ["Zoë"]
    np.testing.assert_array_equal(panel_data.panel.rewards, [[4, 5]])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp1252"])
@pytest.mark.parametrize("name", ["é", "São João", "Œuvre \u2013 £5", "Müller-Straße"])
def test_read_table_detects_encoding_with_any_sample_size(encoding, name, tmp_path, monkeypatch):
    for size in (101, 102, 103, 104, 10_000):
        monkeypatch.setattr(formats, "_ENCODING_SAMPLE_BYTES", size)
        path = write_file(tmp_path, ("n,name\n" + f"1,{name}\n" * 50).encode(encoding))
        assert set(read_table(path)["name"]) == {name}


def test_read_table_keeps_long_ids_and_late_keys_in_json_lines(tmp_path):
    text = '{"id": 9007199254740993, "at": "2024-03-04T08:00+01:00"}\n{"id": null, "at": "x", "more": 1.5}\n'
    table = read_table(write_file(tmp_path, text, "a.jsonl")).fillna("")
    assert table.to_numpy().tolist() == [["9007199254740993", "2024-03-04T08:00+01:00", ""], ["", "x", "1.5"]]


@pytest.mark.parametrize("extension", ["csv.bz2", "csv.xz", "csv.zst", "zip", "xlsx", "jsonl"])
def test_import_rejects_truncated_file(extension, tmp_path):
    with pytest.raises(InputError, match=f"a.{extension} cannot be read"):
        import_orders(write_file(tmp_path, ENCODERS[extension](make_orders())[:-30], f"a.{extension}"))


def test_import_rejects_workbook_or_archive_with_several_tables(tmp_path):
    path = write_file(tmp_path, encode_workbook(March=make_orders(3), April=make_orders(4)), "a.xlsx")
    with pytest.raises(InputError, match="March, April"):
        import_orders(path)
    with pytest.raises(InputError, match="contains 2 tables"):
        import_orders(write_file(tmp_path, encode_zip(**{"a.csv": "x", "b.csv": "y"}), "a.zip"))


@pytest.mark.parametrize("extension", ENCODERS)
@pytest.mark.parametrize("limit", ["MAX_ROWS", "MAX_BYTES"])
def test_import_checks_uncompressed_size_before_parsing(extension, limit, tmp_path, monkeypatch):
    path = write_file(tmp_path, ENCODERS[extension](pd.concat([make_orders(1)] * 500)), f"a.{extension}")
    monkeypatch.setattr(limits, limit, 499 if limit == "MAX_ROWS" else 20_000)
    # Any attempt to parse a row now raises TypeError.
    monkeypatch.setattr("simulator.readers.layouts.parsing.OrderTableParser.iter_batches", None)
    with pytest.raises(InputError, match="exceeds the limit"):
        import_orders(path)


def test_import_accepts_table_at_row_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_ROWS", 200)
    assert import_orders(write_file(tmp_path, encode_csv(make_orders(200)))).summary.kept == 200


@pytest.mark.parametrize("compressor", [gzip, zstd])
def test_import_rejects_line_above_length_limit(compressor, tmp_path):
    path = write_file(
        tmp_path,
        compressor.compress(b"1," * 5_000_000),
        "a.csv.gz" if compressor is gzip else "a.csv.zst",
    )
    with pytest.raises(InputError, match="limit of 2,000,000 bytes"):
        import_orders(path)
