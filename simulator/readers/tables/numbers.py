"""Parsing of numbers with currency symbols, thousands separators, and a decimal point or comma."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from hexcommon.errors import InputError
from simulator.readers.tables.text import as_text, try_arrow_cast

_CURRENCY_CODES = (
    "AED ARS AUD BDT BRL CAD CHF CLP CNY COP CZK DKK EGP EUR GBP GHS HKD HUF IDR ILS INR JPY KES KRW KWD MAD MXN "
    "MYR NGN NOK NZD PEN PHP PKR PLN QAR RMB RON RUB SAR SEK SGD THB TRY TWD TZS UAH UGX USD VND ZAR "
    "Rp Rs RM R KSh Ksh kr Kr zł Kč Ft lei Fr TL Tk S/ \u0440\u0443\u0431 грн đ"
)
_CURRENCY_CODE_PATTERN = "|".join(sorted(_CURRENCY_CODES.split(), key=len, reverse=True))
_CURRENCY_PATTERN = rf"(?:[A-Z]{{0,3}}\$|[¢-¥₠-₿฿元円원]|(?:{_CURRENCY_CODE_PATTERN})\.?)"
_CURRENCY_AFFIX_PATTERN = rf"^{_CURRENCY_PATTERN}|{_CURRENCY_PATTERN}$"
# In a number such as 1.234 or 1,234, the separator can be a decimal or a thousands separator.
_AMBIGUOUS_PATTERN = r"[-+]?[1-9]\d{0,2}[.,]\d{3}"
_SAMPLE_ROWS = 1000
# This many amounts of money that all have three digits after the separator suggest thousands.
_MIN_AMBIGUOUS_AMOUNTS = 20


class _NumberFormat(NamedTuple):
    decimal_separator: str
    thousands_separator: str

    @property
    def pattern(self) -> str:
        """A regular expression for numbers in this format. Inner groups may have two digits, as in 1,00,000."""
        decimal = f"[{self.decimal_separator}]"
        thousands = f"[{self.thousands_separator}]"
        integer_part = rf"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:{thousands}[0-9]{{2,3}})*{thousands}[0-9]{{3}})"
        return rf"[-+]?(?:{integer_part}(?:{decimal}[0-9]*)?|{decimal}[0-9]+)(?:[eE][-+]?[0-9]+)?"


# The keys are the values of the `decimal` option.
_NUMBER_FORMATS = {
    "point": _NumberFormat(decimal_separator=".", thousands_separator=","),
    "comma": _NumberFormat(decimal_separator=",", thousands_separator="."),
}


def to_numbers(
    cells: pd.Series, decimal: str | None = None, beside: Iterable[pd.Series] = (), money: bool = False
) -> pd.Series:
    """Convert a column to float64, accepting currency symbols, thousands separators and decimal commas.

    A value such as 1,234 is ambiguous. Its format is taken from `decimal`, otherwise from the other values
    of the column, and otherwise from the columns in `beside`.

    Parameters
    ----------
    cells : pandas.Series
        A column of text or numbers.
    decimal : {"point", "comma"}, optional
        The decimal separator of ambiguous values.
    beside : iterable of pandas.Series, optional
        Other columns of the same table, from which the decimal separator can be inferred.
    money : bool, default False
        Whether the values are amounts of money. These rarely have three decimals, so the columns in
        `beside` are not sufficient evidence that they do.

    Returns
    -------
    pandas.Series
        float64 values with the index of `cells`; NaN where a value is empty, invalid or infinite.

    Raises
    ------
    InputError
        If a value is ambiguous and its decimal separator cannot be inferred.
    """
    values = _try_float_cast(cells)
    # The cast accepts 1.234, but in a table with decimal commas that value means 1234.
    if values is None or _may_have_thousands_points(cells, values):
        values = _parse_formatted_numbers(cells, decimal, beside, money)
    is_finite = np.isfinite(values)
    if not is_finite.all():
        values = np.where(is_finite, values, np.nan)
    return pd.Series(values, cells.index, copy=False)


def to_degrees(cells: pd.Series) -> pd.Series:
    """Convert a column of latitudes or longitudes to float64.

    Coordinates are below 1,000, so both a point and a comma are read as the decimal separator.

    Parameters
    ----------
    cells : pandas.Series
        A column of text or numbers. Text may end in a degree sign.

    Returns
    -------
    pandas.Series
        float64 values with the index of `cells`; NaN where a value is empty, invalid or infinite.
    """
    values = _try_float_cast(cells)
    if values is None:
        return to_numbers(as_text(cells).str.replace(",", ".").str.removesuffix("°"), "point")
    return to_numbers(pd.Series(values, cells.index, copy=False))


def _try_float_cast(column: pd.Series) -> np.ndarray | None:
    """Return `column` as floats, or None if it contains text that is not in the standard format."""
    if column.dtype.kind in "iuf":
        return column.to_numpy(float, na_value=np.nan)
    return try_arrow_cast(column, pa.float64())


def _may_have_thousands_points(column: pd.Series, values: np.ndarray) -> bool:
    """Return whether all sampled text in `column` with a point is ambiguous. `values` is its cast to float."""
    if column.dtype.kind in "iuf":
        return False
    fractional_indices = np.flatnonzero(np.abs(values) > np.abs(np.trunc(values)))[:_SAMPLE_ROWS]
    sample = as_text(column.iloc[fractional_indices] if len(fractional_indices) else column[:_SAMPLE_ROWS])
    with_point = sample[sample.str.contains(".", regex=False)]
    return len(with_point) > 0 and bool(with_point.str.fullmatch(_AMBIGUOUS_PATTERN).all())


def _normalize_number_text(column: pd.Series) -> pd.Series:
    """Remove currencies and grouping spaces from `column`, and write negative values with a leading `-`."""
    text = as_text(column).str.normalize("NFKC").str.replace("[\u2212\u2013]", "-", regex=True)
    # "28,-" is an amount without cents, whereas "(28)" and "28-" are negative.
    text = text.str.replace(r"(\d)[.,]-$", r"\1", regex=True)
    text = text.str.replace(r"^\((.+)\)$|^(.+)-$", r"-\1\2", regex=True)
    is_negative = text.str.startswith("-")
    text = text.str.removeprefix("-").str.replace(_CURRENCY_AFFIX_PATTERN, "", regex=True).str.strip()
    text = text.str.replace(r"[ '](\d{3})\b", r"\1", regex=True)
    return text.mask(is_negative, "-" + text)


def _detect_formats(text: pd.Series) -> set[str]:
    """Return the names of the formats for which `text` has a value that is valid in that format only."""
    matches_point = text.str.fullmatch(_NUMBER_FORMATS["point"].pattern)
    matches_comma = text.str.fullmatch(_NUMBER_FORMATS["comma"].pattern)
    formats = set()
    if (matches_point & ~matches_comma).any():
        formats.add("point")
    if (matches_comma & ~matches_point).any():
        formats.add("comma")
    return formats


def _detect_formats_in_columns(columns: Iterable[pd.Series]) -> set[str]:
    formats: set[str] = set()
    for column in columns:
        if column.dtype.kind == "O":
            formats |= _detect_formats(_normalize_number_text(column[:_SAMPLE_ROWS]))
    return formats


def _are_likely_thousands(text: pd.Series, ambiguous: pd.Series, is_money: bool) -> bool:
    """Return whether the `ambiguous` values of the column `text` are more likely thousands than decimals."""
    # Next to values in the hundreds, such as 840, 1.260 is more likely 1260 than 1.26.
    small_integers = text[text.str.fullmatch(r"\d{1,3}")].astype(float)
    integer_parts = ambiguous.str[: -len(".000")].astype(float)
    if small_integers.median() >= 100 > integer_parts.median():
        return True
    return is_money and (len(ambiguous) >= _MIN_AMBIGUOUS_AMOUNTS or ambiguous.str.endswith("0").any())


def _infer_format(
    text: pd.Series, other_columns: Iterable[pd.Series], is_money: bool, column_name: object
) -> str:
    """Return the name of the format for the ambiguous values in `text`, or raise InputError if it is uncertain."""
    ambiguous = text[text.str.fullmatch(_AMBIGUOUS_PATTERN)]
    if ambiguous.empty:
        return "point"
    column_formats = _detect_formats(text)
    formats = column_formats or _detect_formats_in_columns(other_columns)
    format_name = "comma" if formats == {"comma"} else "point"
    lacks_evidence = len(formats) > 1 or (not formats and ambiguous.str.contains(",").any())
    # Other columns can mislead: coordinates often keep a decimal point where amounts use the local format.
    is_read_as_decimal = ambiguous.str.contains(_NUMBER_FORMATS[format_name].decimal_separator, regex=False)
    is_implausible = (
        not column_formats and is_read_as_decimal.any() and _are_likely_thousands(text, ambiguous, is_money)
    )
    if lacks_evidence or is_implausible:
        raise InputError(
            f"'{ambiguous.iloc[0]}' in column '{column_name}' may have a decimal separator or a thousands "
            "separator. Write it with a decimal point and without thousands separators; for orders, "
            "pass --decimal point or --decimal comma."
        )
    return format_name


def _parse_formatted_numbers(
    column: pd.Series, decimal: str | None, other_columns: Iterable[pd.Series], is_money: bool
) -> np.ndarray:
    """Parse each distinct value of `column` once. This is the slow path of `to_numbers`."""
    codes, distinct_values = pd.factorize(as_text(column))
    text = _normalize_number_text(pd.Series(distinct_values))
    if decimal is None:
        decimal = _infer_format(text, other_columns, is_money, column.name)
    preferred_format = decimal or "point"
    values = np.full(len(text), np.nan)
    # A value that is valid in one format only is parsed in that format. The preferred format is applied
    # last, so that it overwrites the ambiguous values.
    for format_name in sorted(_NUMBER_FORMATS, key=lambda name: name == preferred_format):
        number_format = _NUMBER_FORMATS[format_name]
        is_valid = text.str.fullmatch(number_format.pattern).to_numpy(bool)
        ungrouped = text[is_valid].str.replace(number_format.thousands_separator, "")
        values[is_valid] = _try_float_cast(ungrouped.str.replace(number_format.decimal_separator, "."))
    return values[codes]
