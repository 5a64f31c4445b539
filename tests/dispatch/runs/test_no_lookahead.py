"""No event depends on later data, and no policy can read later data or corrupt a run."""

import contextlib
import gc
from types import FunctionType, ModuleType

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import dispatch
import learning
import stationarity
from dispatch.gym import DispatchEnv
from dispatch.matching import matcher
from dispatch.policies import closest
from dispatch.policies.registry import BUILTIN_ADD_ONS, BUILTIN_POLICIES
from hexcommon.units import HOUR_S, KILOMETRE_M
from simulator.engine.engine import Engine
from tests.factories import make_random_days, make_random_orders

POLICY_SPECS = [
    *BUILTIN_POLICIES,
    *(f"closest+{add_on}" for add_on in BUILTIN_ADD_ONS),
    "marginal+value+surge",
]
SIMULATED_DAY = pd.Timestamp("2024-03-06")
RUN_ARGUMENTS = {"orders": make_random_days(0, 6, order_count=400), "drivers": 25}
LANDMARK_LAT = 48.86
LANDMARK_LNG = 2.36


class CoordinateRecordingPolicy(dispatch.Policy):
    """Records the coordinates and cell of each order from the landmark on the class, which copies share."""

    coordinates = None

    def start(self, briefing):
        self.cells = briefing.grid.cells

    def weigh(self, pairs):
        for row in pairs.requests()[pairs.order[pairs.origin_lat == LANDMARK_LAT]]:
            cell_index = row["origin_cell"]
            CoordinateRecordingPolicy.coordinates.add(
                (row["x"], row["y"], cell_index, self.cells[cell_index])
            )
        return -pairs.pickup_m


class ValueLearningPolicy(dispatch.Policy):
    """Has a `values` attribute, as `Mdp` does, and sets it in `learn`."""

    # The time bucket in which the test orders begin.
    BUCKET_INDEX = 49
    values = None

    def learn(self, history):
        self.values = history.source_values

    def start(self, briefing):
        if self.values:
            self.cell_values = self.values.reindex_cells(briefing.grid.cells).table[self.BUCKET_INDEX]
        else:
            self.cell_values = np.zeros(len(briefing.grid.cells))

    def weigh(self, pairs):
        return self.cell_values[pairs.dest_cell] - pairs.pickup_m / KILOMETRE_M


class OnlineLearningPolicy(dispatch.Policy):
    """Accumulates the fares from each cell during its runs."""

    def __init__(self):
        self.fares_by_cell = np.zeros(1000)
        self.cost_per_km = 1.0

    def weigh(self, pairs):
        return self.fares_by_cell[pairs.dest_cell] - self.cost_per_km * pairs.pickup_m / KILOMETRE_M

    def matched(self, pairs, chosen):
        self.fares_by_cell[pairs.origin_cell[chosen]] += pairs.fare[chosen]


def select_rows_before(table, time_column, cutoff):
    return table[table[time_column] < cutoff].reset_index(drop=True)


def list_reachable_objects(root):
    """Return every object that is reachable from `root` through attributes, containers and array bases."""
    objects_by_id = {}
    stack = [root]
    while stack:
        item = stack.pop()
        if id(item) not in objects_by_id and not isinstance(item, type | ModuleType | FunctionType):
            objects_by_id[id(item)] = item
            stack += [*gc.get_referents(item), getattr(item, "base", None)]
    return list(objects_by_id.values())


@pytest.mark.parametrize("policy", POLICY_SPECS)
@settings(max_examples=2)
@given(st.integers(0, 1000), st.integers(600, 6000), st.sampled_from([None, 25]))
def test_simulate_keeps_events_before_cutoff_when_later_orders_change(policy, seed, offset_s, drivers):
    cutoff = SIMULATED_DAY + pd.Timedelta(seconds=8 * HOUR_S + offset_s)
    orders = make_random_days(seed, 4, order_count=300, length_s=7200)
    # The replacement differs in the number of orders, their period, area, centre, fares and durations.
    replacement = make_random_days(
        seed + 1, 4, order_count=700, length_s=20_000, centre=(48.88, 2.4), span_m=12_000
    )
    replacement["order_id"] += 10**6
    replacement["fare"] *= 2
    replacement["duration_s"] *= 2
    changed_orders = pd.concat(
        [orders[orders["request_time"] <= cutoff], replacement[replacement["request_time"] > cutoff]]
    )
    overrides = {"reading.keep_outliers": True}
    if "neural" in policy:
        overrides["learning.neural.epochs"] = 2

    arguments = {"day": SIMULATED_DAY.date(), "policy": policy, "drivers": drivers, "settings": overrides}
    original_run = dispatch.simulate(orders=orders, **arguments)
    changed_run = dispatch.simulate(orders=changed_orders, **arguments)
    assert (original_run.offers["time"] <= cutoff).sum() > 5
    assert original_run.income != changed_run.income
    for table_name, time_column in (("offers", "time"), ("activity", "end_time")):
        actual = select_rows_before(getattr(changed_run, table_name), time_column, cutoff)
        expected = select_rows_before(getattr(original_run, table_name), time_column, cutoff)
        pd.testing.assert_frame_equal(actual, expected, check_exact=True)


def test_location_has_same_coordinates_and_cell_index_on_every_day():
    CoordinateRecordingPolicy.coordinates = set()
    orders = make_random_days(0, 8)
    orders.loc[::10, ["origin_lat", "origin_lng"]] = [LANDMARK_LAT, LANDMARK_LNG]
    # The area grows southwards from day to day.
    orders["dest_lat"] -= 0.01 * (orders["request_time"].dt.day - 4)
    dispatch.compare(orders=orders, drivers=30, policies=[CoordinateRecordingPolicy()], jobs=1)
    for day in ("2024-03-05", "2024-03-07", "2024-03-11"):
        dispatch.simulate(orders=orders, drivers=30, policy=CoordinateRecordingPolicy(), day=day)
    assert len(CoordinateRecordingPolicy.coordinates) == 1


def test_order_outside_grid_is_served_and_counted_in_its_cell():
    orders = make_random_days(0, 2)
    orders.loc[len(orders) - 1, ["origin_lat", "dest_lat"]] = 48.95
    fleet = pd.DataFrame({"driver_id": [1], "lat": 48.95, "lng": orders["origin_lng"].iloc[-1]})
    run = dispatch.simulate(orders=orders, fleet=fleet, day="2024-03-05", settings={"fleet.idle": "stay"})
    [lat] = run.by_cell.query("matched > 0")["lat"]
    assert lat == pytest.approx(48.95, abs=0.005)


def test_simulate_warns_of_lookahead_only_with_single_day():
    assert "no other day" in " ".join(dispatch.simulate(orders=make_random_days(0, 1), drivers=5).notes)
    assert "no other day" not in " ".join(dispatch.simulate(orders=make_random_days(0, 2), drivers=5).notes)


def test_policy_arguments_reference_no_engine_and_no_future_order():
    orders = make_random_orders(0, 300)
    first_order_visibility = []

    def check_reachable_data(root, time_s):
        now = pd.Timestamp("2024-03-04") + pd.Timedelta(seconds=time_s)
        future_fares = orders[orders["request_time"] > now]["fare"].to_numpy()[:20]
        objects = list_reachable_objects(root)
        assert not any(isinstance(item, Engine | pd.DataFrame) for item in objects)
        array_bytes = b"".join(item.tobytes() for item in objects if isinstance(item, np.ndarray))
        assert not any(fare.tobytes() in array_bytes for fare in future_fares)
        first_order_visibility.append(orders["fare"].to_numpy()[0].tobytes() in array_bytes)

    class InspectingPolicy(dispatch.Policy, dispatch.Repositioner):
        def weigh(self, pairs):
            check_reachable_data([pairs, pairs.requests(), pairs.supply(600)], pairs.time_s)
            return -pairs.pickup_m

        def move(self, drivers):
            check_reachable_data(drivers, drivers.time_s)
            return super().move(drivers)

    policy = InspectingPolicy()
    policy.repositioner = policy
    dispatch.simulate(orders=orders, drivers=20, policy=policy)
    # This is the positive control: the search finds a fare, but not in every call.
    assert any(first_order_visibility)
    assert not all(first_order_visibility)


def test_run_is_unchanged_when_policy_writes_to_its_arguments():
    class MutatingPolicy(dispatch.Policy):
        def weigh(self, pairs):
            weights = -pairs.pickup_m
            for array in (*pairs.edges(), pairs.requests(), pairs.requests().base):
                with pytest.raises(ValueError):
                    array.flags.writeable = True
            for array in (*pairs.edges(), pairs.supply(600), pairs.order, pairs.driver, pairs.driver_cell):
                with contextlib.suppress(ValueError):
                    array[:] = 0
            return weights

        def start(self, briefing):
            for array in (briefing.grid.neighbours, briefing.grid.lat, briefing.driver_ids):
                array[:] = 0

    actual = dispatch.simulate(orders=make_random_orders(4), drivers=20, policy=MutatingPolicy())
    expected = dispatch.simulate(orders=make_random_orders(4), drivers=20, policy="closest")
    pd.testing.assert_frame_equal(actual.orders, expected.orders)
    pd.testing.assert_frame_equal(actual.by_cell, expected.by_cell)


@pytest.mark.parametrize("policy_class", [ValueLearningPolicy, OnlineLearningPolicy])
@pytest.mark.parametrize("day", ["2024-03-04", "2024-03-06", "2024-03-09"])
def test_reused_policy_keeps_no_state_from_same_or_later_day(policy_class, day):
    reused_policy = policy_class()
    for previous_day in ("2024-03-08", "2024-03-09"):
        dispatch.simulate(**RUN_ARGUMENTS, day=previous_day, policy=reused_policy)

    actual_study = dispatch.compare(**RUN_ARGUMENTS, policies=[reused_policy], jobs=1)
    expected_study = dispatch.compare(**RUN_ARGUMENTS, policies=[policy_class()], jobs=1)
    pd.testing.assert_frame_equal(actual_study.runs, expected_study.runs)
    actual_run = dispatch.simulate(**RUN_ARGUMENTS, day=day, policy=reused_policy)
    expected_run = dispatch.simulate(**RUN_ARGUMENTS, day=day, policy=policy_class())
    pd.testing.assert_frame_equal(actual_run.orders, expected_run.orders)


def test_reused_policy_keeps_state_from_earlier_days_and_user_changes():
    policy = OnlineLearningPolicy()
    total_income = sum(
        dispatch.simulate(**RUN_ARGUMENTS, day=day, policy=policy).income
        for day in ("2024-03-05", "2024-03-06")
    )
    assert policy.fares_by_cell.sum() >= total_income

    policy.cost_per_km = 7.0
    run = dispatch.simulate(**RUN_ARGUMENTS, day="2024-03-05", policy=policy)
    assert policy.cost_per_km == 7.0
    assert policy.fares_by_cell.sum() < total_income
    assert "were restored" in " ".join(run.notes)


def test_gym_environment_gives_same_reward_for_reused_and_new_policy():
    def compute_first_reward(policy):
        env = DispatchEnv(**RUN_ARGUMENTS, action="reposition", policy=policy, interval_s=1800)
        env.reset(seed=0, options={"day": "2024-03-05"})
        _, reward, *_ = env.step(np.zeros(len(env.cells), int))
        return reward

    reused_policy = OnlineLearningPolicy()
    dispatch.simulate(**RUN_ARGUMENTS, day="2024-03-09", policy=reused_policy)
    actual = compute_first_reward(reused_policy)
    expected = compute_first_reward(OnlineLearningPolicy())
    assert actual == expected
    assert expected > 0


def test_input_error_is_shared_by_all_packages(tmp_path):
    with pytest.raises(dispatch.InputError):
        dispatch.simulate(**RUN_ARGUMENTS, policy="mdp", values=tmp_path / "missing.parquet")
    assert dispatch.InputError is learning.InputError is stationarity.InputError


@pytest.mark.parametrize(
    ("owner", "method_name"), [(matcher.Matcher, "match_truncated"), (closest.Closest, "weigh")]
)
def test_internal_error_in_round_is_not_wrapped_as_policy_error(owner, method_name, monkeypatch):
    monkeypatch.setattr(owner, method_name, lambda *_: 1 / 0)
    policy = "closest" if method_name == "weigh" else OnlineLearningPolicy()
    with pytest.raises(ZeroDivisionError):
        dispatch.simulate(**RUN_ARGUMENTS, policy=policy)
