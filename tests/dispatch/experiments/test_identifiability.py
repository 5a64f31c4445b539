import numpy as np
import pytest

from dispatch import InputError, analyse_experiment
from tests.dispatch.experiments.synthetic_logs import generate_log


def make_log(**options):
    log, _ = generate_log(11, **options)
    return log


def get_hour(log):
    return log["time"].dt.hour


def assert_not_identifiable(log, expected_reason):
    with pytest.raises(InputError, match=f"cannot identify the effect: .*{expected_reason}"):
        analyse_experiment(log)


@pytest.mark.parametrize(
    ("is_treated", "options", "expected_reason"),
    [
        (lambda log: get_hour(log) < 0, {}, "every row is control"),
        (lambda log: get_hour(log) % 2, {}, "confounded with the hour"),
        (lambda log: get_hour(log).between(7, 12), {"missing": 0.1}, "confounded with the hour"),
        (lambda log: get_hour(log) % 2, {"orders_per_day": 400}, "confounded with the hour"),
        (lambda log: log["time"].dt.minute.between(12, 41), {"orders_per_day": 2000}, "with the hour"),
        (lambda log: log["time"].dt.day_of_week % 2, {}, "day of the week"),
        (lambda log: log["time"].dt.day_of_week > 4, {"days": 28}, "day of the week"),
        (lambda log: log.index > 300, {}, "changes 1 time"),
        (lambda log: log["region"] == "r0", {"regions": 2}, "each region keeps one arm"),
        (lambda log: log["outcome"] * 1e6 % 2 > 1, {"orders_per_day": 2000}, "at the same time"),
    ],
)
def test_analyse_rejects_confounded_assignment(is_treated, options, expected_reason):
    log = make_log(**options)
    log["arm"] = np.where(is_treated(log), "treatment", "control")
    assert_not_identifiable(log, expected_reason)


@pytest.mark.parametrize(
    ("options", "expected_reason"),
    [
        ({"days": 1}, "one day"),
        ({"kind": "alternating", "block_min": 25, "period_min": 5}, "--carry-over"),
        ({"kind": "flipped daily", "open_h": (6, 22)}, "alternate so regularly"),
    ],
)
def test_analyse_rejects_short_or_rapidly_alternating_schedule(options, expected_reason):
    assert_not_identifiable(make_log(**options), expected_reason)


def test_analyse_rejects_regional_schedules_without_region_column():
    assert_not_identifiable(make_log(regions=3).drop(columns="region"), "--column region=NAME")


def test_analyse_rejects_constant_outcome():
    assert_not_identifiable(make_log().assign(outcome=3), "every outcome is 3")


def test_analyse_rejects_control_mean_near_zero():
    centred_log = make_log().eval("outcome = outcome - outcome.mean()")
    assert_not_identifiable(centred_log, "indistinguishable from 0")


def test_analyse_rejects_log_with_one_row_per_arm():
    assert_not_identifiable(make_log().groupby("arm").head(1), "changes 1 time")


def test_analyse_accepts_fast_alternation_when_carry_over_is_specified():
    log, _ = generate_log(12, 0.1, "at once", kind="alternating", block_min=25, period_min=5, days=7)
    assert analyse_experiment(log, carry_over_h=0).effect == pytest.approx(0.1, abs=0.01)
