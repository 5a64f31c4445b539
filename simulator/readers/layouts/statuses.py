"""Normalisation of the order statuses that platforms record."""

import pandas as pd

from hexcommon.errors import InputError
from simulator.readers.tables.synonyms import normalize_name
from simulator.readers.tables.text import as_text, is_blank

COMPLETED = "completed"
CANCELLED = "cancelled"
UNANSWERED = "unanswered"
UNSERVED_STATUSES = (CANCELLED, UNANSWERED)

# The patterns are tried in this order, on each value after `normalize_name`.
_STATUS_PATTERNS = {
    UNANSWERED: r"(un|not)(answer|match|serv|fulfil|assign|accept)|expire|timed?out|no(driver|car|cab|taxi)|notfound"
    r"|reject|declin",
    CANCELLED: r"cancel|noshow|abort|abandon",
    COMPLETED: r"^(order|trip|ride)?(complete|finish|done|served|ended|fulfilled|success|ok$|paid|droppedoff)",
}
_MAX_QUOTED_LENGTH = 40


def parse_statuses(column: pd.Series) -> pd.Series:
    """Map `column` to COMPLETED, CANCELLED or UNANSWERED, or null where blank. Other values raise InputError."""
    text = as_text(column).mask(is_blank(column))
    distinct_values = text.dropna().unique()
    normalized_values = pd.Series(list(map(normalize_name, distinct_values)), distinct_values, dtype="str")
    status_by_value = pd.Series(None, distinct_values, dtype="str")
    for status, pattern in _STATUS_PATTERNS.items():
        is_match = normalized_values.str.count(pattern) > 0
        status_by_value = status_by_value.mask(status_by_value.isna() & is_match, status)
    unknown_values = status_by_value.index[status_by_value.isna()]
    if len(unknown_values):
        raise InputError(
            f"column '{column.name}' contains '{unknown_values[0][:_MAX_QUOTED_LENGTH]}', which is not a known "
            f"status. Write {COMPLETED}, {CANCELLED} or {UNANSWERED}; or pass --column status= to ignore the column."
        )
    return text.map(status_by_value).astype("str")
