"""Every setting changes a result, and is rejected where it cannot."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any, NamedTuple

import pandas as pd
import pytest

import dispatch
from dispatch.scenario.schema import Scenario, get_setting_fields
from hexcommon.units import DAY_S
from tests.factories import DATE, make_drivers, make_random_days

ORDERS = make_random_days(0, 4, order_count=250, length_s=7200)
# Orders at all hours. The last day is partial.
FULL_DAY_ORDERS = make_random_days(0, 4, order_count=400, start_s=0, length_s=DAY_S - 1)
FULL_DAY_ORDERS = FULL_DAY_ORDERS[FULL_DAY_ORDERS["request_time"] < "2024-03-07 08:00"]
# One order just after each midnight leaves a gap of hours before the others.
MIDNIGHT_ORDERS = make_random_days(1, 4, order_count=1, start_s=5, length_s=1).assign(
    order_id=[-1, -2, -3, -4]
)
ORDERS_WITH_GAP = pd.concat([ORDERS, MIDNIGHT_ORDERS])
SMALL_CITY_SETTINGS = {"city.orders_per_day": 150, "city.days": 4}
SMALL_FLEET_SETTINGS = {"fleet.drivers": 20}


def run_simulation(settings, orders=ORDERS):
    run = dispatch.simulate(orders=orders, day="2024-03-06", settings=settings)
    return run.metrics, run.by_cell.shape


def run_comparison(settings, orders=ORDERS):
    return dispatch.compare(orders=orders, settings={"policies": "closest"} | settings, jobs=1).runs.to_csv()


def generate_orders(settings):
    return dispatch.generate(settings=SMALL_CITY_SETTINGS | settings).to_json(date_format="iso")


def run_synthetic_city(settings):
    return dispatch.simulate(day="2016-11-04", settings=SMALL_CITY_SETTINGS | settings).metrics


@cache
def fit_source_values():
    return dispatch.learn(orders=ORDERS, days="2024-03-04", drivers=20).values


def fit_transfer(settings):
    fit = dispatch.learn(
        orders=ORDERS,
        days="2024-03-06",
        drivers=20,
        earlier=fit_source_values(),
        penalise=True,
        settings=settings,
    )
    return fit.values.table.tolist()


def fit_values(settings):
    return dispatch.learn(
        orders=ORDERS, days="2024-03-06", drivers=20, settings=settings
    ).values.table.tolist()


def train_network(settings):
    settings = {"learning.neural.epochs": 6, "learning.neural.steps": 3} | settings
    fit = dispatch.learn(orders=ORDERS, days="2024-03-06", drivers=20, neural=True, settings=settings)
    return fit.values.table.tolist(), fit.notes[-1]


class SettingCase(NamedTuple):
    """A non-default `value` of a key, which changes `compute_result` when it is added to `base_settings`."""

    value: Any
    compute_result: Callable
    base_settings: dict | None = None


SETTING_CASES = {
    "days": SettingCase("2024-03-04..2024-03-06", run_comparison),
    "day_starts_h": SettingCase(9, run_simulation),
    "irregular_days": SettingCase(
        "keep", partial(run_comparison, orders=FULL_DAY_ORDERS), {"source_days": 1}
    ),
    "split_day": SettingCase(4, run_comparison, {"days": str(DATE), "split_day": 3}),
    "source_days": SettingCase(1, run_comparison),
    "policies": SettingCase("greedy", run_comparison),
    "seed": SettingCase(1, run_simulation),
    "seeds": SettingCase(2, run_comparison),
    "ceiling": SettingCase(True, run_simulation, SMALL_FLEET_SETTINGS),
    "rules.round_s": SettingCase(10, run_simulation),
    "rules.radius_m": SettingCase(500, run_simulation),
    "rules.patience_s": SettingCase(0, run_simulation, SMALL_FLEET_SETTINGS),
    "rules.mean_patience_s": SettingCase(600, run_simulation, SMALL_FLEET_SETTINGS),
    "rules.pickup_speed_mps": SettingCase(9, run_simulation),
    "rules.speed_by": SettingCase("hour", run_simulation),
    "rules.empty_speed": SettingCase(2, run_simulation),
    "rules.boarding_s": SettingCase(30, run_simulation),
    "rules.cancellation": SettingCase("none", run_simulation),
    "rules.cancel_scale": SettingCase(3, run_simulation),
    "rules.cost_per_km": SettingCase(1, run_simulation),
    "rules.resolution": SettingCase(7, run_simulation),
    "rules.warmup_s": SettingCase(600, run_simulation),
    "fleet.drivers": SettingCase(7, run_simulation),
    "fleet.sizing": SettingCase("rides", run_simulation),
    "fleet.supply": SettingCase(2, run_simulation),
    "fleet.shift_h": SettingCase(1, run_simulation),
    "fleet.duty": SettingCase("throughout", partial(run_simulation, orders=ORDERS_WITH_GAP)),
    "fleet.warm_start": SettingCase(False, partial(run_simulation, orders=FULL_DAY_ORDERS)),
    "fleet.idle": SettingCase("stay", run_simulation),
    "fleet.dwell_s": SettingCase(900, run_simulation),
    "fleet.seek_m": SettingCase(200, run_simulation),
    "fleet.far_m": SettingCase(500, run_simulation),
    "fleet.decline_chance": SettingCase(0.3, run_simulation),
    "fleet.decline_per_min": SettingCase(1, run_simulation, {"fleet.decline_chance": 0.3}),
    "fleet.decline_s": SettingCase(90, run_simulation, {"fleet.decline_chance": 0.3}),
    "fleet.queue_s": SettingCase(120, run_simulation),
    "fleet.work_h": SettingCase(1, run_simulation),
    "whatif.demand": SettingCase(1.5, run_simulation),
    "whatif.speed": SettingCase(0.5, run_simulation),
    "whatif.fares": SettingCase(2, run_simulation),
    "whatif.hours": SettingCase("8", run_simulation, {"whatif.fares": 2}),
    "whatif.zone": SettingCase("48.85,2.35,900", run_simulation, {"whatif.fares": 2}),
    "learning.gamma": SettingCase(0.5, fit_values),
    "learning.bucket_s": SettingCase(1200, fit_values),
    "learning.smoothing": SettingCase(0, fit_values),
    "learning.weight": SettingCase(7, fit_transfer),
    "learning.epsilon": SettingCase(0.07, fit_transfer),
    "learning.margin": SettingCase(1, fit_transfer, {"learning.weight": 7}),
    "learning.neural.width": SettingCase(3, train_network),
    "learning.neural.shrinkage": SettingCase(0, train_network),
    "learning.neural.learning_rate": SettingCase(0.01, train_network),
    "learning.neural.steps": SettingCase(5, train_network),
    "learning.neural.epochs": SettingCase(1, train_network),
    "learning.neural.patience": SettingCase(1, train_network, {"learning.neural.epochs": 30}),
    "learning.neural.seed": SettingCase(1, train_network),
    "city.days": SettingCase(5, generate_orders),
    "city.start": SettingCase("2020-01-01", generate_orders),
    "city.orders_per_day": SettingCase(90, generate_orders),
    "city.layout": SettingCase(1, generate_orders),
    "city.day_shocks": SettingCase(0.2, generate_orders),
    "city.shift.day": SettingCase(1, generate_orders, {"city.shift.fares": 2}),
    "city.shift.demand": SettingCase(2, generate_orders),
    "city.shift.fares": SettingCase(2, generate_orders),
    "city.shift.fleet": SettingCase(2, run_synthetic_city),
    "city.shift.hot_spots": SettingCase(3, generate_orders),
    "city.shift.hot_spot_km": SettingCase(1, generate_orders, {"city.shift.hot_spots": 3}),
    "kdd.scores": SettingCase(True, run_simulation),
    "kdd.steered": SettingCase(30, run_simulation, {"kdd.scores": True}),
}
# These are tested with the readers, districts, roads, pooling, pricing, KDD agents and policy parameters. The last
# two have no second value: the device on a machine without a GPU, and the name of the only built-in city.
PREFIXES_TESTED_ELSEWHERE = (
    "orders",
    "policy",
    "fleet.file",
    "fleet.seats",
    "pooling.",
    "pricing.",
    "reading.",
    "districts.",
    "roads.",
    "kdd.",
    "learning.neural.device",
    "city.name",
)


def test_setting_cases_cover_every_key():
    untested_keys = [
        key
        for key in get_setting_fields(Scenario)
        if key not in SETTING_CASES and not key.startswith(PREFIXES_TESTED_ELSEWHERE)
    ]
    assert untested_keys == []


@pytest.mark.parametrize("key", SETTING_CASES)
def test_setting_changes_result_with_non_default_value(key):
    case = SETTING_CASES[key]
    base_settings = case.base_settings or {}
    changed_result = case.compute_result(base_settings | {key: case.value})
    base_result = case.compute_result(base_settings)
    assert str(changed_result) != str(base_result)


@pytest.mark.parametrize(
    ("command", "expected_message"),
    [
        ("simulate --orders orders.parquet --set city.orders_per_day=500", "whatif.demand"),
        ("compare demo --orders orders.parquet", "whatif.demand"),
        ("simulate --timezone UTC", "reading.timezone"),
        ("simulate --drivers 9 --set fleet.supply=2", "fleet.supply"),
        ("simulate --set fleet.idle=drift --set fleet.seek_m=500", "fleet.seek_m"),
        ("simulate --set fleet.decline_s=5", "fleet.decline_chance is 0"),
        ("simulate --set rules.patience_s=9 --set rules.mean_patience_s=9", "rules.mean_patience_s"),
        ("simulate --set roads.reach_m=99", "--roads"),
        ("simulate --set whatif.hours=7-9", "whatif.hours"),
        ("simulate --set seeds=4", "seeds"),
        ("simulate --set learning.gamma=0.5", "no policy here learns"),
        ("simulate --set kdd.idle_s=9", "KDD agent"),
        ("simulate stationary.toml", "fleet.far_m"),
        ("compare --policies mdp --set learning.weight=3", "penalty"),
        ("compare --set learning.neural.width=3", "network"),
        ("compare --jobs 2 --scheduler tcp://127.0.0.1:1", "--jobs"),
        ("sweep --orders orders.parquet --grid city.layout=1,2", "whatif.demand"),
        ("learn --orders orders.parquet --set rules.radius_m=900", "--replay"),
        ("learn --ceiling", "ceiling"),
        ("validate --orders orders.parquet --set policies=mdp", "policies"),
        ("generate --out g.csv --set rules.radius_m=900", "rules.radius_m"),
        ("stationarity segment --orders orders.parquet --statistic max", "--statistic is for panels"),
        ("stationarity cluster --orders orders.parquet --state x", "--state is for panels"),
        ("stationarity segment orders.parquet --drivers 9", "--drivers is for cities"),
    ],
)
def test_command_rejects_setting_without_effect(command, expected_message, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ORDERS.assign(driver_id=1).to_parquet("orders.parquet")
    (tmp_path / "stationary.toml").write_text('[fleet]\nidle = "stay"\nfar_m = 900')
    result = cli(*command.split())
    assert result.code == 2
    assert "would do nothing" in result.err
    assert expected_message in result.err


def test_simulate_accepts_file_keys_that_are_overridden_or_for_another_command(tmp_path):
    path = tmp_path / "fitted.toml"
    path.write_text("seeds = 5\n[fleet]\nseek_m = 600\nsupply = 2")
    run = dispatch.simulate(path, orders=ORDERS, drivers=9, settings={"fleet.idle": "stay"})
    assert run.drivers == 9


def test_compare_names_days_without_shifts_in_fleet_table():
    fleet = make_drivers(0, start="2024-03-04 00:00", end="2024-03-06 02:00").assign(lat=48.85, lng=2.35)
    with pytest.raises(dispatch.InputError, match="no shift on 2024-03-06, 2024-03-07"):
        dispatch.compare(orders=ORDERS, fleet=fleet, jobs=1)
    with pytest.raises(dispatch.InputError, match="no shift on 2024-03-07"):
        dispatch.compare(orders=ORDERS, fleet=fleet.assign(start="01:00", end="02:00"), jobs=1)
