"""Parsing of formatted numbers."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hexcommon.errors import InputError
from simulator.readers import to_numbers
from tests.simulator.readers.factories import COORDINATE_COLUMNS, import_orders, make_orders

NAN = float("nan")


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1.5", ".92", "1e3", None], [1.5, 0.92, 1000, NAN]),
        (["$7.65", "-$2.50", "(3.00)", "4-", "\u22125", "12 €"], [7.65, -2.5, -3, -4, -5, 12]),
        (["1,234.5", "2,000", "1,00,000"], [1234.5, 2000, 100_000]),
        (["1.234,5", "2.000", "1\u00a0500,25"], [1234.5, 2000, 1500.25]),
        (["12,5", "1,234"], [12.5, 1.234]),
        (["1.234", "2.500"], [1.234, 2.5]),
        (["inf", "n/a", "#DIV/0!", "about 3", "1.2.3", "5 km", "0x10"], [NAN] * 7),
    ],
)
def test_to_numbers_parses_currencies_signs_and_separators(cells, expected):
    np.testing.assert_array_equal(to_numbers(pd.Series(cells)), expected)


def test_to_numbers_resolves_ambiguous_separator_from_other_columns_or_option():
    cells = pd.Series(["1,260", "420"], name="duration_s")
    with pytest.raises(InputError, match="'1,260' in column 'duration_s'"):
        to_numbers(cells)
    assert to_numbers(cells, beside=[pd.Series(["40.7512"])])[0] == 1260
    assert to_numbers(cells, "comma")[0] == 1.26
    assert to_numbers(pd.Series(["1.260", "420"]), beside=[pd.Series(["40,7512"])])[0] == 1260
    with pytest.raises(InputError, match="decimal separator"):
        to_numbers(pd.Series(["1.260"]), beside=[pd.Series(["40,7512"]), pd.Series(["$7.65"])])


@given(st.lists(st.integers(-(10**10), 10**10), min_size=1, max_size=8), st.booleans())
def test_to_numbers_round_trips_amounts_with_thousands_separators(cents, european):
    amounts = [f"{cent / 100:,.2f}" for cent in cents]
    if european:
        amounts = [text.translate(str.maketrans(",.", ".,")) for text in amounts]
    assert to_numbers(pd.Series(amounts)).tolist() == [cent / 100 for cent in cents]


def test_to_numbers_rejects_ambiguous_point_next_to_hundreds():
    with pytest.raises(InputError, match="thousands separator"):
        to_numbers(pd.Series(["840", "1.260"]), beside=[pd.Series(["40.7512"])])


@pytest.mark.parametrize(
    ("scale", "template"), [(150, "{}"), (10_000, "{}"), (10_000, "Rp {}"), (150, "CLP {},-")]
)
def test_import_requires_decimal_option_for_fares_with_thousands_points(scale, template):
    frame = make_orders().assign(fare=lambda rows: (rows["fare"] * scale).round(-1))
    formatted = frame.assign(
        fare=[template.format(f"{fare:,.0f}".replace(",", ".")) for fare in frame["fare"]]
    )
    formatted[COORDINATE_COLUMNS] = formatted[COORDINATE_COLUMNS].astype(str)
    with pytest.raises(InputError, match="--decimal"):
        import_orders(formatted)
    assert import_orders(formatted, decimal="comma").to_frame()["fare"].tolist() == frame["fare"].tolist()
