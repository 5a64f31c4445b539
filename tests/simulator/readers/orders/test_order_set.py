"""Writing, reopening, spilling and pickling of imported orders."""

import pickle

import pandas as pd
import pyarrow.parquet as pq
import pytest

from hexcommon.errors import InputError
from simulator.readers.orders import external_sort
from simulator.readers.stored import order_file
from simulator.readers.tables import table as table_module
from tests.simulator.readers.factories import import_orders, make_orders, to_tlc_layout, write_file

VALID_ORDERS = make_orders(150)


@pytest.mark.parametrize("name", ["out.parquet", "out.csv", "out.csv.gz"])
def test_written_orders_reopen_unchanged(name, tmp_path):
    frame = make_orders(days=3).assign(
        order_id=lambda rows: "=A" + rows["order_id"].astype(str), driver_id=7, cancel_200=0.1
    )
    frame.loc[0, "fare"] = -1
    original = import_orders(frame, timezone="America/New_York")
    original.write(tmp_path / name)
    reopened = import_orders(tmp_path / name)
    pd.testing.assert_frame_equal(reopened.to_frame(), original.to_frame())
    assert reopened.summary.dropped == {}
    with pytest.raises(InputError, match="already exists"):
        original.write(tmp_path / name)
    if name == "out.parquet":
        assert reopened.timezone == "America/New_York"
        assert "199 of 200" in reopened.summary.notes[0]
    else:
        assert pd.read_csv(tmp_path / name)["order_id"].str.startswith("'=").all()


def test_import_cleans_order_file_again_after_rewrite(tmp_path):
    import_orders(VALID_ORDERS).write(tmp_path / "a.parquet")
    table = pq.read_table(tmp_path / "a.parquet")
    footer = pq.read_metadata(tmp_path / "a.parquet").metadata
    edited = table.take(list(range(149, -1, -1))).replace_schema_metadata(footer)
    pq.write_table(edited, tmp_path / "b.parquet")
    pd.testing.assert_frame_equal(import_orders(tmp_path / "b.parquet").to_frame(), VALID_ORDERS)


def test_import_rejects_order_file_of_newer_version(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(order_file, "FORMAT_VERSION", order_file.FORMAT_VERSION + 1)
        import_orders(VALID_ORDERS).write(tmp_path / "a.parquet")
    with pytest.raises(InputError, match="newer"):
        import_orders(tmp_path / "a.parquet")


def test_day_reads_only_its_row_groups(tmp_path, monkeypatch):
    monkeypatch.setattr(order_file, "_ROW_GROUP_ROWS", 50)
    frame = make_orders(600, days=6)
    path = tmp_path / "a.parquet"
    import_orders(frame).write(path)
    # Corrupt the first row group only.
    path.write_bytes(b"PAR1" + bytes(500) + path.read_bytes()[504:])
    order_set = import_orders(path)
    expected = frame[frame["request_time"].dt.date == order_set.dates[3]].reset_index(drop=True)
    pd.testing.assert_frame_equal(order_set.day(order_set.dates[3]), expected)
    with pytest.raises(InputError, match="corrupt"):
        order_set.day(order_set.dates[0])


@pytest.mark.parametrize("with_ids", [False, True])
def test_import_gives_same_result_with_small_batches_and_spilling(with_ids, tmp_path, monkeypatch):
    frame = make_orders(900, days=3)
    if with_ids:
        frame = pd.concat(
            [frame, frame[:50], frame[-1:].assign(order_id="x"), frame[5:6].assign(order_id=800)]
        )
    path = write_file(tmp_path, (frame if with_ids else to_tlc_layout(frame)).to_csv(index=False))
    expected = import_orders(path)
    monkeypatch.setattr(table_module, "BATCH_ROWS", 200)
    monkeypatch.setattr(external_sort, "CHUNK_ROWS", 250)
    spilled = import_orders(path)
    pd.testing.assert_frame_equal(spilled.to_frame(), expected.to_frame())
    assert spilled.summary == expected.summary
    spilled.write(tmp_path / "out.parquet")
    pd.testing.assert_frame_equal(import_orders(tmp_path / "out.parquet").to_frame(), expected.to_frame())


def test_large_order_set_pickles_as_temporary_file(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    order_set = import_orders(make_orders(20_000))
    pickled = pickle.dumps(order_set)
    assert len(pickled) < 2000
    for _ in range(2):
        pd.testing.assert_frame_equal(pickle.loads(pickled).day(order_set.dates[0]), make_orders(20_000))
    del order_set
    assert list(tmp_path.iterdir()) == []
