"""Tests of `read_panel`, the reader behind the stationarity commands."""

import numpy as np
import pandas as pd
import pytest

from dispatch.panels import panel_frame, read_panel
from hexcommon.errors import InputError
from stationarity import SyntheticStudy
from tests.dispatch.cli.factories import PANEL, make_long_table


def test_read_panel_counts_dropped_rows_and_keeps_time_gaps():
    table = make_long_table(PANEL)
    table.loc[5, "reward"] = np.nan
    table.loc[7, "time"] = np.nan
    table = pd.concat([table, table[:3]], ignore_index=True).query("time != 60")

    actual = read_panel(table)

    assert actual.dropped == {"no subject or time": 1, "repeated": 3, "no reward": 1, "no next state": 26}
    assert actual.times == list(range(101))
    assert not actual.panel.observed[:, 59:61].any()


@pytest.mark.parametrize(
    ("column", "value", "expected_message"),
    [
        ("time", "4", "two different rows"),
        ("x", "high", "contains 'high'"),
        ("time", "9999999", "mistyped time"),
    ],
)
def test_read_panel_rejects_invalid_value(column, value, expected_message):
    table = make_long_table(PANEL).astype({column: str})
    table.loc[5, column] = value
    with pytest.raises(InputError, match=expected_message):
        read_panel(table)


def test_read_panel_normalizes_labels_and_detects_only_varying_categories():
    table = panel_frame(SyntheticStudy(6, 20, category=True).sample(0)).replace({"action": {"text": "Café"}})
    table.loc[(table["action"] == "Café").idxmax(), "action"] = "cafe\u0301 "
    table.loc[0, "sleep"] = table.loc[0, "sleep"].upper() + "."
    table["site"] = table["subject"].str[-1].map(lambda digit: "ab"[int(digit) % 2])
    table["code"] = table.index % 3

    # `site`, `day` and `sent` are functions of the subject, the time and the action, respectively.
    actual = read_panel(
        table.assign(day=table["time"].dt.day_name(), sent=table["action"]), categories=["code"]
    )

    assert actual.panel.action_names == ["Café", "none"]
    assert actual.ignored_columns == ["site", "day", "sent"]
    actual_categories = [variable.categories for variable in actual.panel.variables]
    assert actual_categories == [(), ("fair", "good", "poor"), ("0", "1", "2")]
    assert read_panel(table, states=["site"]).panel.state_names == ["site = b"]
