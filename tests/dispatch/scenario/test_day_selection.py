"""Selecting and partitioning days."""

import pandas as pd

from dispatch.scenario.inputs import ScenarioInputs
from tests.factories import make_random_days


def test_split_day_gives_disjoint_complete_parts_of_equal_size():
    days = ScenarioInputs(orders=make_random_days(0, 8), days="2024-03-05", split_day=4).days
    parts = [days.load_day(day, seed=0).orders for day in days.dates]
    assert sorted(pd.concat(parts)["order_id"]) == list(range(150, 300))
    actual_dates = [part["request_time"].dt.date.unique().tolist() for part in parts]
    assert actual_dates == [[day] for day in days.dates]
    assert {len(part) for part in parts} == {37, 38}
