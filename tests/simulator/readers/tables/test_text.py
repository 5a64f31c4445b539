"""Conversion of columns to ids and labels."""

import numpy as np
import pandas as pd
import pytest

from dispatch.panels import read_panel
from simulator.readers import to_ids
from tests.simulator.readers.factories import CASES_DIRECTORY


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1", "9007199254740993"], [1, 9007199254740993]),
        ([1.0, 2.0], [1, 2]),
        (["007", "7"], ["007", "7"]),
        (["9999999999999999999"], ["9999999999999999999"]),
        (["1e5", "NA"], ["1e5", "NA"]),
    ],
)
def test_to_ids_preserves_digits_and_leading_zeros(cells, expected):
    assert to_ids(pd.Series(cells)).tolist() == expected


def test_labels_match_with_composed_and_decomposed_accents():
    panel = read_panel(CASES_DIRECTORY / "panel-nfd-once.csv").panel
    assert len(np.unique(panel.actions[panel.observed])) == 2
    assert to_ids(pd.Series(["Jos\u00e9", "Jose\u0301"])).nunique() == 1
