"""Checks that reject a whole order table, after its rows have been parsed or cleaned."""

from collections import Counter

from hexcommon.errors import InputError
from simulator.readers.layouts.options import ImportOptions
from simulator.readers.layouts.parsing import OrderTableParser
from simulator.readers.orders.timestamp_checks import TimestampProfile

DUPLICATE_REASON = "repeated row"
_MAX_QUOTED_LENGTH = 60
_MINUTES_ADVICE = "If durations are in minutes, map them with --column duration_min=COLUMN."
_ADVICE_BY_REASON = {
    "impossible speed": _MINUTES_ADVICE,
    "too short a ride": _MINUTES_ADVICE,
    "too long a ride": "Check that durations are in seconds.",
    "far from the city": "Check that latitude and longitude are not swapped at one end, and import one city.",
    "coordinate out of range": "Coordinates must be in degrees, with latitude and longitude not swapped.",
    "zone without a shape": "Check that --zones and --zone-id match the file's zone ids.",
    "unreadable request_time": "Write times as 2024-03-04 08:30, not as spreadsheet serial numbers or hours only.",
    "unreadable duration_s": "Write numbers without units.",
}
_DEFAULT_ADVICE = "Check the columns and their units."


def check_dropped_fraction(parser: OrderTableParser, dropped_counts: Counter[str]) -> None:
    """Raise InputError if `dropped_counts` exceed half of the rows that `parser` read, excluding duplicates."""
    invalid_counts = dropped_counts.copy()
    duplicate_count = invalid_counts.pop(DUPLICATE_REASON, 0)
    row_count = parser.row_count - duplicate_count
    if invalid_counts.total() <= row_count / 2:
        return
    causes = []
    for reason, count in invalid_counts.most_common():
        cause = f"{count:,} for {reason}"
        example = parser.dropped_examples.get(reason)
        if example:
            location = parser.table.describe_row(example.row_index)
            cause += f" (first at {location}: '{example.value[:_MAX_QUOTED_LENGTH]}')"
        causes.append(cause)
    [(main_reason, _)] = invalid_counts.most_common(1)
    raise InputError(
        f"{parser.table.name} loses {invalid_counts.total():,} of its {row_count:,} rows: {'; '.join(causes)}. "
        f"{_ADVICE_BY_REASON.get(main_reason, _DEFAULT_ADVICE)}"
    )


def check_times_of_day(parser: OrderTableParser, profile: TimestampProfile, options: ImportOptions) -> None:
    """Raise InputError if the request times in `profile`, read by `parser`, lack times of day or AM and PM."""
    if parser.stored_summary or not profile.row_count_by_hour:
        return
    if parser.has_dates_only or profile.is_midnight_only(parser.layout.is_native):
        raise InputError(
            f"{parser.table.name} has dates without times of day. If the times are in a separate column, "
            "join the two with --column request_time=DATE+TIME."
        )
    if not (options.clock == "local" or parser.has_utc_offsets or parser.has_am_pm):
        profile.check_24_hour_clock(parser.table.name)
