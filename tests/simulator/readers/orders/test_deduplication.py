"""Duplicate rows and conflicting order ids."""

import pandas as pd

from tests.simulator.readers.factories import (
    CASES_DIRECTORY,
    import_orders,
    make_orders,
    to_tlc_layout,
    write_file,
)


def test_import_drops_duplicates_and_renames_conflicting_ids():
    frame = make_orders(10)
    order_set = import_orders(pd.concat([frame, frame[:3]]))
    pd.testing.assert_frame_equal(order_set.to_frame(), frame)
    assert order_set.summary.dropped == {"repeated row": 3}
    ids = import_orders(frame.assign(order_id=[1, 2, 3, 4, 5, 6, 7, 8, None, 1])).to_frame()["order_id"]
    assert ids.tolist() == ["1#1", *"2345678", "#9", "1#10"]


def test_import_drops_rows_repeated_in_another_table(tmp_path):
    summary = import_orders(CASES_DIRECTORY / "same-file-twice").summary
    assert summary.kept == 18
    assert summary.dropped == {"repeated row": 18}
    frame = to_tlc_layout(make_orders(40))
    with_duplicate = pd.concat([frame, frame[:1]])
    path = write_file(tmp_path, with_duplicate.to_csv(index=False))
    order_set = import_orders([path, with_duplicate[:30], with_duplicate[::-1]])
    pd.testing.assert_frame_equal(order_set.to_frame(), import_orders(with_duplicate).to_frame())
    assert order_set.summary.kept == 41
    assert order_set.summary.dropped == {"repeated row": 71}
