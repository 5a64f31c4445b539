import pytest
from scipy import stats


def compute_scipy_interval(table, metric):
    """Return SciPy's paired interval for the difference in the daily means of `metric`."""
    daily_means = table.pivot_table(metric, "day", "policy")
    return list(stats.ttest_rel(daily_means["greedy"], daily_means["closest"]).confidence_interval())


def test_service_change_intervals_equal_scipy_paired_by_day(study):
    actual = study.costs.set_index("figure")[["low", "high"]]
    runs = study.runs.eval("cancel_rate = (matched - completed) / matched")
    assert len(actual) == 6
    for metric in actual.index:
        assert actual.loc[metric].tolist() == pytest.approx(compute_scipy_interval(runs, metric))


def test_breakdown_interval_equals_scipy_paired_by_day(study):
    busiest = study.breakdown.query("by == 'district'").nlargest(1, "orders").iloc[0]
    district_runs = study.by_district[study.by_district["district"] == busiest["part"]]
    actual = [busiest["income_change_low"], busiest["income_change_high"]]
    assert actual == pytest.approx(compute_scipy_interval(district_runs, "income"))
