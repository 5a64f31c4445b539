"""Detection of the header of a text table, which may be preceded by title rows or be absent."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from simulator.readers.tables.synonyms import get_accepted_names, normalize_name

# Matches numbers, dates and times, which occur in data rows but not in a header.
_VALUE_PATTERN = re.compile(r"[-+\u2212($]*[\d.,][-+\d.,:/ eET)Z]*")


class HeaderDetection(NamedTuple):
    """The result of `detect_header`. A column without a name is named by its 1-based number."""

    has_header: bool
    column_names: list[str]
    first_data_row: int


def detect_header(rows: list[list[str]], expected_names: Iterable[str]) -> HeaderDetection:
    """Find the header among the first `rows` of a file.

    The header is the row with the most `expected_names` or their aliases, and then with the most non-empty
    fields. A row below the first data row qualifies only if it has at least two expected names.
    """
    accepted_names = {
        normalize_name(name)
        for expected_name in expected_names
        for name in get_accepted_names(expected_name)
        if not name.isdigit()
    }
    accepted_names.discard("")
    field_counts = [sum(map(bool, row)) for row in rows]
    name_counts = [sum(normalize_name(field) in accepted_names for field in row) for row in rows]

    # Title rows have at most half as many fields as the widest row.
    table_rows = [
        index
        for index in range(len(rows))
        if field_counts[index] > max(field_counts) / 2 or name_counts[index] > 1
    ]
    data_rows = [
        index
        for index in table_rows
        if not name_counts[index] and any(map(_VALUE_PATTERN.fullmatch, rows[index]))
    ]
    first_data_row = min(data_rows, default=len(rows))
    candidates = [index for index in table_rows if index < first_data_row or name_counts[index] > 1]
    if not candidates:
        column_count = max(map(_count_columns, rows[first_data_row:]))
        column_names = [str(index + 1) for index in range(column_count)]
        return HeaderDetection(has_header=False, column_names=column_names, first_data_row=first_data_row)

    header_row = max(candidates, key=lambda index: (name_counts[index], field_counts[index]))
    header = rows[header_row]
    column_names = [header[index] or str(index + 1) for index in range(_count_columns(header))]
    return HeaderDetection(has_header=True, column_names=column_names, first_data_row=header_row + 1)


def _count_columns(row: list[str]) -> int:
    """Return the length of `row` without its trailing empty fields."""
    return max((index + 1 for index, field in enumerate(row) if field), default=0)
