"""A scenario together with the orders, fleet, roads and zones that it names."""

import glob
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from dispatch.scenario.city_builder import CityBuilder
from dispatch.scenario.day_selection import DaySelection
from dispatch.scenario.fleet_input import FleetInput
from dispatch.scenario.loading import is_scenario_file, load_scenario
from dispatch.scenario.paths import DATAFRAME_PLACEHOLDER
from dispatch.scenario.run_builder import RunSpecBuilder
from dispatch.scenario.schema import Scenario, ScenarioLike
from hexcommon.errors import InputError
from simulator.districts import Districts
from simulator.fleet.drift import DriftModel, NeighbourDrift
from simulator.readers import OrderSet, open_orders
from simulator.travel.times import StraightLineModel, TravelModel
from simulator.whatif import WhatIf
lazy from simulator.kdd_cup import TransitionDrift
lazy from simulator.travel.roads import RoadModel


class ScenarioInputs:
    """Load a scenario, and open the inputs that it names.

    Parameters
    ----------
    scenario, settings
        As for `load_scenario`.
    orders : path, DataFrame, OrderSet or list, optional
        Replaces the scenario's `orders`.
    drivers : int, optional
        Replaces `fleet.drivers`.
    fleet : path or DataFrame, optional
        Replaces `fleet.file`.
    **top_level_settings
        Top-level scenario keys. A value of None leaves its key unchanged.

    Attributes
    ----------
    scenario : Scenario
        The scenario with all overrides applied.
    order_set : OrderSet or None
        The user's orders, or None for the synthetic city.
    days : DaySelection
        The selected days and their orders.
    fleet : FleetInput
        The user's fleet, if any.
    travel, drift, what_if, districts
        The simulator's objects for the `roads`, `kdd`, `whatif` and `districts` settings.
    """

    def __init__(
        self,
        scenario: ScenarioLike = None,
        settings: Mapping[str, Any] | None = None,
        orders: Any = None,
        drivers: int | None = None,
        fleet: Any = None,
        **top_level_settings: Any,
    ) -> None:
        self._order_sources = _list_order_sources(orders)
        self._fleet_source = fleet
        self._scenario_path = str(scenario) if is_scenario_file(scenario) else None

        overrides = dict(settings or {})
        overrides |= {key: value for key, value in top_level_settings.items() if value is not None}
        if self._order_sources:
            overrides["orders"] = [name for source in self._order_sources for name in _get_file_names(source)]
        if drivers is not None or fleet is not None:
            overrides["fleet.drivers"] = drivers
            overrides["fleet.file"] = None if fleet is None else _get_file_names(fleet)[0]
        self.scenario = load_scenario(scenario, overrides)

        self.order_set = _open_order_set(self.scenario, self._order_sources)
        self.days = DaySelection(self.scenario, self.order_set)
        self.fleet = FleetInput.from_scenario(self.scenario, self.days, fleet)
        self.travel = _open_travel_model(self.scenario)
        self.drift = _open_drift_model(self.scenario)
        self.what_if = WhatIf.from_config(self.scenario.whatif, self.scenario.reading)
        self.districts = Districts.from_config(self.scenario.districts, self.scenario.reading)

    @property
    def cities(self) -> CityBuilder:
        """The builder of this scenario's cities."""
        return CityBuilder(self.scenario, self.days, self.fleet, self.travel, self.drift, self.districts)

    @property
    def runs(self) -> RunSpecBuilder:
        """The builder of this scenario's runs."""
        return RunSpecBuilder(self.scenario, self.days, self.fleet, self.cities, self.what_if)

    @property
    def file_paths(self) -> list[str]:
        """Every file that is read, so that no output replaces one."""
        paths = [self._scenario_path] if self._scenario_path else []
        named_paths = self.scenario.files
        paths += named_paths
        for name in named_paths:
            if name not in self.scenario.orders:
                paths += map(str, _list_component_files(Path(name)))
        if self.order_set is not None:
            paths += self.order_set.summary.files
        return paths

    def override_settings(self, settings: Mapping[str, Any]) -> ScenarioInputs:
        """Return new inputs with `settings` applied. The orders are read again only if `settings` affect them."""
        groups = {key.partition(".")[0] for key in settings}
        orders: Any = self.order_set
        if "orders" in groups:
            orders = None
        elif "reading" in groups:
            orders = self._order_sources or None
        fleet = None if "fleet.file" in settings else self._fleet_source
        inputs = ScenarioInputs(self.scenario, settings, orders, fleet=fleet)
        inputs._scenario_path = self._scenario_path
        return inputs


def _list_order_sources(orders: Any) -> list[Any]:
    if orders is None:
        return []
    if not isinstance(orders, list | tuple):
        return [orders]
    if not orders:
        raise InputError("`orders` is an empty list. Name some files, or omit it to use the synthetic city.")
    return list(orders)


def _get_file_names(source: Any) -> list[str]:
    """Return the names under which the resolved scenario records `source`."""
    if isinstance(source, OrderSet):
        return source.summary.files
    return [DATAFRAME_PLACEHOLDER if isinstance(source, pd.DataFrame) else os.fspath(source)]


def _open_order_set(scenario: Scenario, sources: list[Any]) -> OrderSet | None:
    if len(sources) == 1 and isinstance(sources[0], OrderSet):
        return sources[0]
    if not scenario.orders:
        return None
    return open_orders(sources or scenario.orders, scenario.reading)


def _open_travel_model(scenario: Scenario) -> TravelModel:
    if not scenario.roads.network:
        return StraightLineModel()
    return RoadModel.from_network(scenario.roads.network, scenario.roads.reach_m, scenario.has_plans)


def _open_drift_model(scenario: Scenario) -> DriftModel:
    if not scenario.kdd.idle_transitions:
        return NeighbourDrift()
    if scenario.fleet.idle != "drift":
        raise InputError(
            "kdd.idle_transitions defines the random walk of idle drivers, so it needs fleet.idle=drift, "
            f"got fleet.idle={scenario.fleet.idle}."
        )
    if not scenario.kdd.grid:
        raise InputError("kdd.idle_transitions refers to Didi's cells, so it needs their table in kdd.grid.")
    return TransitionDrift.from_files(scenario.kdd.idle_transitions, scenario.kdd.grid)


def _list_component_files(path: Path) -> list[Path]:
    """Return the files of `path` if it is a road network's directory or a shapefile."""
    if path.is_dir():
        return list(path.glob("*"))
    if path.suffix == ".shp":
        return list(path.parent.glob(f"{glob.escape(path.stem)}.*"))
    return []
