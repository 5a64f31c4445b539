import h3
import numpy as np
import pandas as pd
import pytest

from dispatch.results.breakdown import RankedSegments, breakdown_of
from simulator.geo.sphere import compute_distance_m

SCORED_DAY_COUNT = 3


def test_breakdown_sums_to_totals_in_each_dimension(study):
    sums = study.breakdown.groupby("by")[["income_change", "orders"]].sum()
    expected_gain = study.table["income"]["greedy"] - study.table["income"]["closest"]
    assert expected_gain != 0
    assert sums["income_change"].tolist() == pytest.approx([expected_gain] * 3)
    assert sums["orders"].tolist() == pytest.approx([150] * 3)


def test_breakdown_counts_orders_by_district_and_trip_length(study, orders):
    scored_orders = orders[orders["request_time"] >= study.runs["day"].min()]
    actual = study.breakdown.set_index(["by", "part"])["orders"]

    origins = scored_orders[["origin_lat", "origin_lng"]].to_numpy()
    districts = [h3.cell_to_parent(h3.latlng_to_cell(lat, lng, 8), 7) for lat, lng in origins]
    expected_by_district = pd.Series(districts).value_counts() / SCORED_DAY_COUNT
    assert sorted(actual["district"]) == pytest.approx(sorted(expected_by_district))

    length_m = compute_distance_m(
        *scored_orders[["origin_lat", "origin_lng", "dest_lat", "dest_lng"]].to_numpy().T
    )
    expected_in_band = ((length_m >= 1000) & (length_m < 2000)).sum() / SCORED_DAY_COUNT
    assert actual["length", "1 to 2 km"] == pytest.approx(expected_in_band)


def test_breakdown_counts_missing_segment_as_zero_and_omits_interval_with_few_orders():
    runs = pd.DataFrame(
        [(policy, day) for policy in ("closest", "new") for day in range(3)], columns=["policy", "day"]
    )
    first_day_only = runs[runs["day"] == 0].assign(
        district="rare", orders=1, matched=[0, 1], completed=[0, 1], income=[0, 9]
    )
    [row] = breakdown_of(first_day_only, "district", "day", runs).to_dict("records")
    assert row["income_change"] == pytest.approx(3)
    assert row["answer_rate_change"] == pytest.approx(1)
    assert np.isnan(row["income_gain"])
    assert np.isnan(row["answer_rate_change_low"])


@pytest.mark.parametrize("changed_count", [1, 2, 5, 9])
def test_ranked_segments_keeps_best_and_worst_disjoint(changed_count):
    breakdown = pd.DataFrame({"income_change": [*range(1, changed_count + 1), 0]})
    ranked = RankedSegments.from_breakdown(breakdown)
    assert ranked.best.index[0] == changed_count - 1
    assert set(ranked.best.index).isdisjoint(ranked.worst.index)
    assert len(ranked.best) + len(ranked.worst) == min(changed_count, 6)
