"""Saved policies, in `Dispatcher` and in the simulator."""

import json
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest

import dispatch
from dispatch.planning.compiled_weights import CompiledPolicy
from dispatch.planning.planner import Planner
from dispatch.policies.registry import BUILTIN_POLICIES
from simulator.day import to_timestamps
from tests.factories import make_random_days, make_random_orders, sample_coordinates

ORDERS = make_random_days(0, 4, order_count=170, length_s=1000)
TRAINING_INPUTS = {"orders": ORDERS, "days": "2024-03-04..2024-03-06", "drivers": 70, "jobs": 1}
ROUND_TIME = pd.Timestamp("2024-03-07 08:10")
PARIS = (48.85, 2.35)
SYDNEY = (-33.9, 151.2)


class RecordedRound(NamedTuple):
    time: pd.Timestamp
    offered_order_ids: set
    drivers: pd.DataFrame


@pytest.fixture(scope="module")
def policy_path(tmp_path_factory):
    path = tmp_path_factory.mktemp("policy") / "policy.npz"
    dispatch.learn(**TRAINING_INPUTS, policy="marginal", out=path)
    return path


def make_waiting_orders(centre=PARIS):
    return make_random_orders(1, 5, centre).assign(request_time=ROUND_TIME)


def make_free_drivers(driver_count=20, centre=PARIS):
    lat, lng = sample_coordinates(np.random.default_rng(0), driver_count, centre)
    return pd.DataFrame({"driver_id": [f"d{index}" for index in range(driver_count)], "lat": lat, "lng": lng})


def simulate_and_record_rounds(path, monkeypatch):
    """Simulate the day of ROUND_TIME under the saved policy `path`, and return the run and its rounds."""
    rounds = []
    original_assign = Planner.assign_pairs

    def record_and_assign(planner, pairs):
        supply = pairs.supply(np.inf)
        lat, lng = planner._briefing.plane.to_lat_lng(pairs.positions()[supply["driver"]])
        free_time = to_timestamps(ROUND_TIME.date(), supply["free_s"])
        drivers = pd.DataFrame(
            {"driver_id": supply["driver"], "lat": lat, "lng": lng, "free_time": free_time}
        )
        rounds.append(RecordedRound(pd.Timestamp(pairs.time), set(pairs.order_id), drivers))
        return original_assign(planner, pairs)

    # No two of these drivers share a location, because such a tie could be broken either way.
    fleet = make_free_drivers(70).assign(driver_id=range(70))
    with monkeypatch.context() as patch:
        patch.setattr(Planner, "assign_pairs", record_and_assign)
        # This disables the compiled loop, so that every round calls `Planner.assign_pairs`.
        patch.setattr(CompiledPolicy, "has_compiled_weights", False)
        run = dispatch.simulate(orders=ORDERS, day=ROUND_TIME.date(), fleet=fleet, policy=f"saved:{path}")
    return run, rounds


@pytest.mark.parametrize("name", ["closest", "transfer", "online", "marginal(revisit_s=0,wait_price=0.2)"])
def test_assign_reproduces_simulator_matches_for_replayed_day(name, tmp_path, monkeypatch):
    path = tmp_path / "policy"
    dispatch.learn(**TRAINING_INPUTS, policy=name, out=path)
    run, rounds = simulate_and_record_rounds(path, monkeypatch)

    dispatcher = dispatch.Dispatcher.load(path)
    previous_time = ROUND_TIME.normalize()
    matches_by_round = []
    for time, offered_order_ids, drivers in rounds:
        # New orders are passed even if no driver was in range, because the simulator's policy saw them too.
        is_new = run.orders["request_time"].between(previous_time, time, "right")
        waiting_orders = run.orders[run.orders["order_id"].isin(offered_order_ids) | is_new]
        matches_by_round.append(dispatcher.assign(time, waiting_orders, drivers).assign(time=time))
        previous_time = time

    columns = ["order_id", "driver_id", "time", "pickup_m", "pickup_s"]
    actual = pd.concat(matches_by_round)[columns].sort_values("order_id", ignore_index=True)
    expected = run.offers[columns].sort_values("order_id", ignore_index=True)
    assert len(expected) > 100
    pd.testing.assert_frame_equal(actual, expected, check_dtype=False)


@pytest.mark.parametrize(
    "name", [*BUILTIN_POLICIES, "mdp(floor=closest)+demand", "marginal(floor=0.5)+value(per_km=1)"]
)
def test_builtin_policy_is_saved_without_pickle_and_assigns_after_loading(name, tmp_path):
    settings = {}
    if "neural" in name:
        pytest.importorskip("pytorch_lightning")
        settings["learning.neural.epochs"] = 1
    path = tmp_path / "policy"
    dispatch.learn(**TRAINING_INPUTS, policy=name, settings=settings, out=path)
    with np.load(path, allow_pickle=False) as arrays:
        assert not any(array.dtype.hasobject for array in arrays.values())

    matches = dispatch.Dispatcher.load(path).assign(ROUND_TIME, make_waiting_orders(), make_free_drivers())
    assert len(matches) >= 3
    assert matches["driver_id"].is_unique
    assert matches["pickup_m"].max() <= 2000

    has_repositioner = "+" in name
    if has_repositioner:
        run = dispatch.simulate(orders=ORDERS, day=ROUND_TIME.date(), drivers=70, policy=f"saved:{path}")
        assert run.reposition_km > 0
        training_message = "The policy learnt from"
        assert training_message not in " ".join(run.notes)
        unsaved_run = dispatch.simulate(orders=ORDERS, day=ROUND_TIME.date(), drivers=70, policy=name)
        assert training_message in " ".join(unsaved_run.notes)


def test_assign_returns_empty_table_without_orders_or_free_drivers(policy_path):
    dispatcher = dispatch.Dispatcher.load(policy_path)
    orders = make_waiting_orders()
    drivers = make_free_drivers()
    expected_columns = list(dispatcher.assign(ROUND_TIME, orders, drivers))
    for round_orders, round_drivers in ((orders[:0], drivers), (orders, drivers[:0]), ([], pd.DataFrame())):
        actual = dispatcher.assign(ROUND_TIME, round_orders, round_drivers)
        assert actual.empty
        assert list(actual) == expected_columns
    assert dispatcher.assign(ROUND_TIME, orders, drivers.assign(free_time="2024-03-07 08:20")).empty


@pytest.mark.parametrize(
    ("name", "order_count", "driver_count", "max_arc_fraction"),
    [
        ("closest", 200, 2000, 0.01),
        ("closest", 2000, 200, 0.01),
        ("mdp", 200, 2000, 0.01),
        # Nearby drivers prefer the same valuable orders, so their lists have to be longer.
        ("mdp", 2000, 200, 0.25),
    ],
)
def test_assign_truncates_large_round_before_solver(
    name, order_count, driver_count, max_arc_fraction, solver_calls, tmp_path, monkeypatch
):
    path = tmp_path / "policy"
    dispatch.learn(**TRAINING_INPUTS, policy=name, out=path)
    pair_counts = []
    original_assign = Planner.assign_pairs

    def count_and_assign(planner, pairs):
        pair_counts.append(len(pairs))
        return original_assign(planner, pairs)

    monkeypatch.setattr(Planner, "assign_pairs", count_and_assign)
    solver_calls.clear()
    orders = make_random_orders(1, order_count, PARIS).assign(request_time=ROUND_TIME)
    matches = dispatch.Dispatcher.load(path).assign(ROUND_TIME, orders, make_free_drivers(driver_count))

    [pair_count] = pair_counts
    arc_count = sum(call.arc_count for call in solver_calls)
    assert len(matches) == min(order_count, driver_count)
    assert pair_count > 50_000
    assert 0 < arc_count < max_arc_fraction * pair_count


def test_assign_accepts_text_values_and_column_aliases(policy_path):
    orders = make_waiting_orders()
    drivers = make_free_drivers()
    expected = dispatch.Dispatcher.load(policy_path).assign(ROUND_TIME, orders, drivers)
    text_records = (
        drivers.astype(str).set_axis(["Driver ID", "Latitude", "Longitude"], axis=1).to_dict("records")
    )
    actual = dispatch.Dispatcher.load(policy_path).assign(
        "7 March 2024 08:10", orders.drop(columns="request_time"), text_records
    )
    pd.testing.assert_frame_equal(actual, expected)


def test_assign_respects_pickup_radius_outside_training_city_and_hours(policy_path):
    dispatcher = dispatch.Dispatcher.load(policy_path)
    dispatcher.assign(ROUND_TIME, make_waiting_orders(), make_free_drivers())
    distant_drivers = make_free_drivers(centre=SYDNEY)
    for time in (ROUND_TIME - pd.Timedelta(hours=8), ROUND_TIME + pd.Timedelta(days=400, hours=15)):
        matches = dispatcher.assign(time, make_waiting_orders(SYDNEY), distant_drivers)
        assert len(matches) >= 3
        assert matches["pickup_m"].max() <= 2000
    assert dispatcher.assign(ROUND_TIME, make_waiting_orders(), distant_drivers).empty


@pytest.mark.parametrize(
    ("table_name", "column", "value", "expected_message"),
    [
        ("orders", "fare", np.nan, "orders, row 2: fare is nan"),
        ("orders", "origin_lat", 104.0, "row 2: origin_lat is 104"),
        ("orders", "duration_s", -5.0, "row 2: duration_s"),
        ("orders", "order_id", 0, "earlier row"),
        ("drivers", "driver_id", None, "drivers, row 2: driver_id"),
        ("drivers", "lng", np.inf, "row 2: lng"),
        ("drivers", "free_time", "soon", "free_time"),
    ],
)
def test_assign_rejects_invalid_row(policy_path, table_name, column, value, expected_message):
    tables = {"orders": make_waiting_orders(), "drivers": make_free_drivers()}
    tables[table_name].loc[1, column] = value
    with pytest.raises(dispatch.InputError, match=expected_message):
        dispatch.Dispatcher.load(policy_path).assign(ROUND_TIME, **tables)


def test_assign_rejects_time_zone_if_training_orders_had_none(policy_path):
    dispatcher = dispatch.Dispatcher.load(policy_path)
    with pytest.raises(dispatch.InputError, match="UTC"):
        dispatcher.assign(ROUND_TIME.tz_localize("UTC"), make_waiting_orders(), make_free_drivers())


def test_load_rejects_corrupted_file_or_unknown_format(policy_path, tmp_path):
    with np.load(policy_path) as archive:
        arrays = dict(archive)
    metadata = json.loads(str(arrays["about"]))
    corruptions_by_message = {
        "later Hexdispatch": {"about": json.dumps(metadata | {"version": 2})},
        "has the format 'other', not 'hexdispatch.policy'": {
            "about": json.dumps(metadata | {"format": "other"})
        },
        "no policy": {"about": json.dumps(metadata | {"name": "evil.py"})},
        "damaged": {"0.lead": arrays["0.lead"][:, :3]},
        "damaged, or not": {"cells": np.array([object()])},
    }
    for expected_message, corrupted_arrays in corruptions_by_message.items():
        np.savez(tmp_path / "corrupted.npz", **arrays | corrupted_arrays)
        with pytest.raises(dispatch.InputError, match=expected_message):
            dispatch.Dispatcher.load(tmp_path / "corrupted.npz")


def test_simulate_rejects_saved_policy_from_another_city(policy_path):
    with pytest.raises(dispatch.InputError, match="another city"):
        dispatch.simulate(
            orders=make_random_orders(0, centre=(10, 10)), drivers=5, policy=f"saved:{policy_path}"
        )


def test_learn_rejects_user_defined_policy():
    with pytest.raises(dispatch.InputError, match="built-in"):
        dispatch.learn(**TRAINING_INPUTS, policy="mine.py:Mine")


def test_learn_rejects_existing_output_file(policy_path):
    with pytest.raises(dispatch.InputError, match="exists"):
        dispatch.learn(**TRAINING_INPUTS, policy="mdp", out=policy_path)
