import pandas as pd
import pytest

import dispatch
from hexcommon.units import DAY_S, HOUR_S
from learning import Values
from tests.factories import make_random_days

NIGHT_ORDERS = make_random_days(0, 5, order_count=600, start_s=22 * HOUR_S, length_s=4 * HOUR_S)
FULL_DAY_ORDERS = make_random_days(0, 6, order_count=900, start_s=0, length_s=DAY_S - 1)


def test_night_across_midnight_is_one_service_day():
    run = dispatch.simulate(orders=NIGHT_ORDERS, drivers=50)
    assert str(run.date) == "2024-03-04"
    assert run.metrics["orders"] == 600
    assert run.by_hour.query("orders > 0")["hour"].tolist() == [22, 23, 24, 25]
    assert run.driver_hours == pytest.approx(50 * 4, rel=0.05)
    assert "day_starts_h" in " ".join(run.notes)
    assert dispatch.simulate(orders=NIGHT_ORDERS).by_hour.query("orders > 0")["answer_rate"].min() > 0.9
    calendar_day = dispatch.simulate(
        orders=NIGHT_ORDERS, drivers=50, day="2024-03-04", settings={"day_starts_h": 0}
    )
    assert calendar_day.metrics["orders"] < 400


def test_values_and_learning_policies_continue_past_midnight(tmp_path):
    dispatch.learn(orders=NIGHT_ORDERS, drivers=50, jobs=1, out=tmp_path / "values.parquet")
    values = Values.load(tmp_path / "values.parquet")
    assert values.visits[25 * 6].sum() > 20
    assert values.table[25 * 6].max() > 0.5 * values.table[23 * 6].max()
    policies = "transfer,adaptive,marginal+value,closest+demand"
    study = dispatch.compare(
        orders=NIGHT_ORDERS, drivers=50, policies=policies, jobs=1, out=tmp_path / "study"
    )
    assert (study.runs["orders"] == 600).all()
    assert (study.hours.query("hour == 25")["answer_rate"] > 0.5).all()


def test_24_hours_from_morning_are_one_service_day():
    orders = make_random_days(0, 1, order_count=900, start_s=9 * HOUR_S, length_s=DAY_S - 1)
    assert dispatch.simulate(orders=orders, drivers=10).metrics["orders"] == 900


def test_compare_skips_and_reports_partial_days():
    truncated = FULL_DAY_ORDERS[
        FULL_DAY_ORDERS["request_time"].between("2024-03-04 15:00", "2024-03-09 11:00")
    ]
    arguments = {"policies": "greedy", "drivers": 10, "jobs": 1}
    settings = {"fleet.warm_start": False}
    actual = dispatch.compare(orders=truncated, settings=settings, **arguments)
    expected = dispatch.compare(
        orders=FULL_DAY_ORDERS, days="2024-03-05..2024-03-08", settings=settings, **arguments
    )
    pd.testing.assert_frame_equal(actual.runs, expected.runs)
    assert "2024-03-04 (partial), 2024-03-09 (partial)" in " ".join(actual.notes)
    assert str(dispatch.simulate(orders=truncated, drivers=10).date) == "2024-03-05"
    with_partial_days = dispatch.compare(orders=truncated, settings={"irregular_days": "keep"}, **arguments)
    assert with_partial_days.runs["day"].max().day == 9


def test_compare_skips_and_reports_day_with_clock_change():
    orders = FULL_DAY_ORDERS.assign(request_time=FULL_DAY_ORDERS["request_time"] + pd.Timedelta(days=2))
    study = dispatch.compare(
        orders=orders,
        policies="greedy",
        drivers=10,
        jobs=1,
        settings={"reading.timezone": "America/New_York"},
    )
    assert study.runs["day"].dt.day.unique().tolist() == [9, 11]
    assert "the clocks change" in " ".join(study.notes)


def test_compare_detects_partial_day_with_few_orders():
    orders = make_random_days(0, 6, order_count=100, start_s=0, length_s=DAY_S - 1)
    study = dispatch.compare(
        orders=orders[orders["request_time"] < "2024-03-09 06:00"], policies="greedy", jobs=1
    )
    assert "Left out: 2024-03-09 (partial)." in " ".join(study.notes)


@pytest.mark.parametrize(
    ("bound", "expected_hours"), [({"end": "01:00"}, [22, 23, 24]), ({"start": "01:00"}, [25])]
)
def test_single_shift_bound_after_midnight_belongs_to_service_day(bound, expected_hours):
    fleet = pd.DataFrame({"driver_id": range(30), "lat": 48.85, "lng": 2.35} | bound)
    run = dispatch.simulate(orders=NIGHT_ORDERS, fleet=fleet)
    assert run.by_hour.query("matched > 15")["hour"].tolist() == expected_hours


def test_few_orders_past_midnight_are_not_dropped_as_outlier_date():
    orders = make_random_days(1, 1, order_count=5000, start_s=20 * HOUR_S, length_s=4 * HOUR_S + 240)
    assert dispatch.simulate(orders=orders, drivers=5).metrics["orders"] == 5000
