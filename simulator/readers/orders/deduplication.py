"""Detection of duplicate rows, and assignment of a unique id to every order.

The importer adds these columns to each parsed row:

- `id_hash`: the hash of `order_id`, or 0 if it is blank. It is omitted if no row has an id.
- `trip_hash`: the hash of the id, the request time and the origin. It is omitted with `id_hash`.
- `row_hash`: the hash of those values, the destination, the duration, the fare and the distance.
- `table_index`: the index of the row's source table.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

from simulator.readers.columns import DESTINATION_COLUMNS, ID_COLUMNS, ORIGIN_COLUMNS
from simulator.readers.orders.hashing import combine_hashes, hash_ids

BLANK_ID_HASH = 0
_OTHER_HASHED_COLUMNS = ("dest_zone", *DESTINATION_COLUMNS, "duration_s", "fare", "distance_m")


def add_hash_columns(rows: pd.DataFrame) -> pd.DataFrame:
    """Return `rows` with `row_hash`, and with `id_hash` and `trip_hash` if any row has an id."""
    id_hashes = hash_ids(rows["order_id"]) if "order_id" in rows else np.zeros(len(rows), np.uint64)
    origin_columns = ("origin_zone",) if "origin_zone" in rows else ORIGIN_COLUMNS
    trip_hashes = combine_hashes(
        id_hashes, *(rows[name].to_numpy() for name in ("request_time", *origin_columns))
    )
    other_values = [rows[name].to_numpy() for name in _OTHER_HASHED_COLUMNS if name in rows]
    rows = rows.assign(row_hash=combine_hashes(trip_hashes, *other_values))
    if id_hashes.any():
        return rows.assign(id_hash=id_hashes, trip_hash=trip_hashes)
    return rows


def hash_occurrences(rows: pd.DataFrame) -> np.ndarray:
    """Combine the `row_hash` of `rows` with the number of identical rows that precede each in its own table."""
    occurrence_indices = np.zeros(len(rows), np.int64)
    has_duplicate = rows["row_hash"].duplicated(keep=False).to_numpy()
    group_columns = ["row_hash", "table_index"]
    occurrence_indices[has_duplicate] = (
        rows.loc[has_duplicate, group_columns].groupby(group_columns).cumcount()
    )
    return combine_hashes(rows["row_hash"].to_numpy(), occurrence_indices)


def find_cross_table_duplicates(rows: pd.DataFrame) -> np.ndarray:
    """Return a mask of the `rows` that repeat a row of another table. Identical rows of one table are distinct."""
    return pd.Index(hash_occurrences(rows)).duplicated()


class _BatchHashes(NamedTuple):
    id_hashes: np.ndarray
    trip_hashes: np.ndarray


class OrderIdRegistry:
    """Collects the order ids of all batches, and then assigns unique ones.

    Attributes
    ----------
    has_blank_ids : bool
        Whether any row has no order id.
    has_duplicate_ids : bool
        Whether any order id occurs more than once. It is set by `find_duplicate_ids`.
    text_id_columns : set of str
        Those of ID_COLUMNS that are absent or not integers in some batch, and so must be stored as text.
    renamed_count : int
        The number of ids to which `assign_ids` has appended a sequence number.
    """

    def __init__(self) -> None:
        self.has_blank_ids = False
        self.has_duplicate_ids = False
        self.text_id_columns: set[str] = set()
        self.renamed_count = 0
        self._has_ids = False
        self._batches: list[_BatchHashes] = []
        self._conflicting_id_hashes = np.zeros(0, np.uint64)

    @property
    def needs_sequence_numbers(self) -> bool:
        """Whether any order's id is derived from its position in time order."""
        return self.has_blank_ids or len(self._conflicting_id_hashes) > 0

    def add_batch(self, rows: pd.DataFrame) -> None:
        """Record the ids of `rows`, which have the columns from `add_hash_columns`."""
        self.text_id_columns |= {
            name for name in ID_COLUMNS if name not in rows or rows[name].dtype.kind != "i"
        }
        if "id_hash" not in rows:
            self.has_blank_ids = True
            return
        id_hashes = rows["id_hash"].to_numpy()
        has_id = id_hashes != BLANK_ID_HASH
        self.has_blank_ids |= not has_id.all()
        self._has_ids = True
        self._batches.append(_BatchHashes(id_hashes[has_id], rows["trip_hash"].to_numpy()[has_id]))

    def find_duplicate_ids(self) -> None:
        """Find the ids that occur more than once, and those that distinct trips share, after the last batch."""
        if self._has_ids:
            duplicates = _find_duplicate_values(np.concatenate([batch.id_hashes for batch in self._batches]))
            self.has_duplicate_ids = len(duplicates) > 0
            if self.has_duplicate_ids:
                self._conflicting_id_hashes = self._find_conflicting_ids(pd.Index(duplicates))
        self._batches = []

    def _find_conflicting_ids(self, duplicate_id_hashes: pd.Index) -> np.ndarray:
        """Return those of `duplicate_id_hashes` that belong to more than one distinct trip."""
        id_parts = []
        trip_parts = []
        for batch in self._batches:
            is_duplicate = duplicate_id_hashes.get_indexer(batch.id_hashes) >= 0
            id_parts.append(batch.id_hashes[is_duplicate])
            trip_parts.append(batch.trip_hashes[is_duplicate])
        _, distinct_trip_indices = np.unique(np.concatenate(trip_parts), return_index=True)
        return _find_duplicate_values(np.concatenate(id_parts)[distinct_trip_indices])

    def assign_ids(self, rows: pd.DataFrame, preceding_count: int) -> pd.Series:
        """Return unique ids for the time-ordered `rows`, which follow `preceding_count` earlier orders.

        If no source has ids, they are sequence numbers. Otherwise a blank or conflicting id gets `#NUMBER` appended.
        """
        first_number = preceding_count + 1
        sequence_numbers = pd.Series(np.arange(first_number, first_number + len(rows)), rows.index)
        if not self._has_ids:
            return sequence_numbers
        if not self.needs_sequence_numbers:
            return rows["order_id"]
        ids = rows["order_id"].astype("str").fillna("")
        needs_suffix = (rows["id_hash"] == BLANK_ID_HASH) | rows["id_hash"].isin(self._conflicting_id_hashes)
        self.renamed_count += int(needs_suffix.sum())
        return ids.mask(needs_suffix, ids + "#" + sequence_numbers.astype("str"))


def _find_duplicate_values(values: np.ndarray) -> np.ndarray:
    """Return the distinct elements that occur more than once in `values`, which is sorted in place."""
    values.sort()
    return np.unique(values[1:][values[1:] == values[:-1]])
