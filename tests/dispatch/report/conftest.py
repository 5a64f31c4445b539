"""Results that the report tests share. Each fixture writes to the subdirectory of `results_root` with its name."""

import shutil

import h3
import pandas as pd
import pytest

import dispatch
from dispatch.report import write_report
from tests.dispatch.report.factories import LONG_POLICY_NAME, MARKUP, NamedFarePolicy, make_orders


@pytest.fixture(scope="session")
def results_root(tmp_path_factory):
    return tmp_path_factory.mktemp("reports")


@pytest.fixture(scope="session")
def run(results_root):
    """A run across the antimeridian, from a file with markup in its name and three invalid rows."""
    orders_path = results_root / "<i onclick=alert(1)>.parquet"
    orders = make_orders(lat=-16.8, lng=180)
    orders.loc[:2, "fare"] = -1
    orders.to_parquet(orders_path)
    return dispatch.simulate(
        orders=orders_path, policy=NamedFarePolicy(MARKUP), drivers=15, out=results_root / "run"
    )


@pytest.fixture(scope="session")
def study(results_root):
    """A comparison in the synthetic city. Its directory also has tables of stationarity tests."""
    directory = results_root / "study"
    study = dispatch.compare(
        settings={"city.orders_per_day": 1500, "city.days": 5, "rules.resolution": 7, "seeds": 3},
        policies=["mdp", NamedFarePolicy(MARKUP, fare_weight=-1)],
        drivers=30,
        jobs=1,
        out=directory,
    )
    write_stationarity_tables(directory, study.cells["cell"].unique())
    write_report(directory)
    return study


@pytest.fixture(scope="session")
def demo(results_root):
    """The demo comparison with few orders and days, a policy with a long name, and one scenario variant."""
    settings = {
        "city.orders_per_day": 1500,
        "city.days": 3,
        "city.shift.day": 1,
        "rules.resolution": 7,
        "rules.round_s": 60,
        "fleet.supply": 0.8,
    }
    return dispatch.compare(
        "demo",
        settings=settings,
        policies=["mdp", NamedFarePolicy(LONG_POLICY_NAME)],
        robust={"fleet.supply": [0.6]},
        jobs=1,
        out=results_root / "demo",
    )


@pytest.fixture(scope="session")
def sweep(results_root):
    """A sweep over three fleet sizes, with a target answer rate of 70%."""
    return dispatch.sweep(
        orders=make_orders(100, day_count=4),
        grid={"fleet.drivers": [4, 12, 40]},
        target=0.7,
        policies=[NamedFarePolicy(MARKUP)],
        jobs=1,
        out=results_root / "sweep",
    )


@pytest.fixture
def copy_results(request, results_root, tmp_path):
    """A function that takes the name of one of the fixtures above, and returns a modifiable copy of its directory."""

    def copy_directory(fixture_name):
        request.getfixturevalue(fixture_name)
        return shutil.copytree(
            results_root / fixture_name,
            tmp_path / fixture_name,
            ignore=shutil.ignore_patterns(".*", "point-*"),
        )

    return copy_directory


def write_stationarity_tables(directory, cells):
    """Write test results to `directory` in which every second district of `cells` changed on 2016-11-03."""
    first_days = pd.to_datetime(["2016-11-04", "2016-11-03", "2016-11-02"])
    windows = pd.DataFrame(
        {"days": [2, 3, 4], "since": first_days, "p_value": [0.6, 0.01, 0.0], "alpha": 0.05}
    )
    windows.to_parquet(directory / "windows.parquet")

    districts = pd.DataFrame({"cell": cells})
    districts["district"], _ = pd.factorize(districts["cell"].map(lambda cell: h3.cell_to_parent(cell, 5)))
    districts["cluster"] = districts["district"] % 2
    districts["since"] = pd.Series(first_days[1], districts.index).where(districts["cluster"] == 1)
    districts.to_parquet(directory / "districts.parquet")
