"""Imputed durations and fares, and the jitter of rounded times."""

import numpy as np
import pandas as pd
import pytest

from simulator.readers.orders import external_sort
from simulator.trip_time import DEFAULT_TRIP_TIME
from tests.simulator.readers.factories import (
    CASES_DIRECTORY,
    import_orders,
    make_orders,
    to_custom_layout,
    to_tlc_layout,
    write_file,
)

TIME_MAPPING = {"request_time": "at"}


def test_import_imputes_absent_columns_with_documented_models():
    trip = make_orders(1).assign(distance_km=3.0).drop(columns=["fare", "duration_s"])
    assert import_orders(trip).to_frame()["duration_s"][0] == pytest.approx(
        DEFAULT_TRIP_TIME(3000 / 1.3), abs=0.01
    )
    order_set = import_orders(trip, speed_kmh=20)
    assert order_set.to_frame().loc[0, ["duration_s", "fare"]].tolist() == pytest.approx(
        [120 + 3 * 180, 2.5 + 3 * 1.6]
    )
    assert [note.split()[0] for note in order_set.summary.notes] == ["duration_s", "fare"]


def test_import_scales_imputed_fares_to_recorded_ones():
    frame = make_orders().assign(fare=lambda rows: rows["fare"] * 1000)
    order_set = import_orders(frame.assign(fare=frame["fare"].mask(frame.index < 5)))
    np.testing.assert_allclose(order_set.to_frame()["fare"][:5], frame["fare"][:5], rtol=0.15)
    assert import_orders(make_orders(3).assign(fare=[5, None, 6])).summary.dropped == {"missing fare": 1}


@pytest.mark.parametrize("speed_kmh", [None, 5])
def test_import_keeps_rows_with_extreme_imputed_duration(speed_kmh):
    order_set = import_orders(CASES_DIRECTORY / "long-trip-no-duration.csv", speed_kmh=speed_kmh)
    assert order_set.summary.kept == 34


def test_jitter_depends_on_seed_and_not_on_row_order():
    frame = make_orders(400).assign(request_time=lambda rows: rows["request_time"].dt.floor("15min"))
    pd.testing.assert_frame_equal(import_orders(frame).to_frame(), frame)
    source_frame = frame.rename(columns={"request_time": "at"})
    jittered = import_orders(source_frame, columns=TIME_MAPPING).to_frame()
    delay_s = (
        jittered.sort_values("order_id", ignore_index=True)["request_time"] - source_frame["at"]
    ).dt.total_seconds()
    assert delay_s.between(0, 899).all()
    assert delay_s.mean() == pytest.approx(450, abs=40)
    assert jittered.equals(import_orders(source_frame[::-1], columns=TIME_MAPPING).to_frame())
    assert not jittered.equals(import_orders(source_frame, columns=TIME_MAPPING, seed=1).to_frame())


@pytest.mark.parametrize("minutes", [5, 10, 15, 30, 60])
def test_jitter_covers_inferred_rounding_step(minutes):
    times = make_orders(600)["request_time"].dt.floor(f"{minutes}min")
    order_set = import_orders(to_custom_layout(make_orders(600), times), columns=TIME_MAPPING)
    actual = order_set.to_frame().sort_values("order_id", ignore_index=True)
    step_fraction = (actual["request_time"] - times) / pd.Timedelta(minutes=minutes)
    assert 0 <= step_fraction.min() < 0.05
    assert 0.95 < step_fraction.max() < 1


def test_jitter_for_nearest_rounding_is_symmetric_sorted_and_adds_no_day(tmp_path, monkeypatch):
    frame = make_orders(3000, days=2)
    times = frame["request_time"].dt.floor("15min")
    preset = str(write_file(tmp_path, 'rounded_times = "nearest"\n[columns]\nrequest_time = "at"', "a.toml"))
    order_set = import_orders(to_custom_layout(frame, times), format=preset)
    delay_s = (
        order_set.to_frame().sort_values("order_id", ignore_index=True)["request_time"] - times
    ).dt.total_seconds()
    assert delay_s.between(-450, 450).all()
    assert abs(delay_s.mean()) < 20
    assert len(order_set.dates) == 2
    exact = make_orders(1000, days=2).assign(order_id=lambda rows: rows["order_id"] + 5000, taxi=1)
    sources = [to_custom_layout(frame, times), to_custom_layout(exact, exact["request_time"])]
    expected = import_orders(sources, format=preset).to_frame()
    monkeypatch.setattr(external_sort, "CHUNK_ROWS", 500)
    pd.testing.assert_frame_equal(import_orders(sources, format=preset).to_frame(), expected)


def test_import_imputes_duration_when_both_times_are_rounded_to_hours():
    frame = to_tlc_layout(make_orders(300))
    for name in ("tpep_pickup_datetime", "tpep_dropoff_datetime"):
        frame[name] = frame[name].dt.floor("h")
    assert import_orders(frame).to_frame()["duration_s"].between(60, 3000).all()
