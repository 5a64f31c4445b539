"""Everything that is known about a city before a day begins."""

from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from simulator.config import FleetConfig, PoolingConfig, PricingConfig, RulesConfig
from simulator.day import Day
from simulator.districts import Districts
from simulator.fleet.cruising_model import CruisingModel
from simulator.fleet.data_gaps import remove_data_gaps
from simulator.fleet.drift import DriftModel, NeighbourDrift
from simulator.fleet.shifts import AutomaticFleet, ConstantFleet, Fleet, InitialLocations
from simulator.fleet.sizing import ProportionalSizing, ServiceLevelSizing
from simulator.geo.grid import Grid
from simulator.geo.plane import Plane
from simulator.reference_days import ReferenceDays
from simulator.travel.times import StraightLineModel, TravelModel, TravelTimes


@dataclass(frozen=True)
class City:
    """The inputs that all simulated days of a city share.

    A city is built from reference days other than the simulated ones, so no decision depends on later orders
    of the same day. Cell indices and plane coordinates have the same meaning on every day of a city.
    """

    rules: RulesConfig
    fleet_config: FleetConfig
    plane: Plane
    grid: Grid
    times: TravelTimes
    cruising_model: CruisingModel
    fleet: Fleet
    active_hours: np.ndarray  # See `ReferenceDays.active_hours`.
    districts: Districts = field(default_factory=Districts)
    pooling: PoolingConfig = field(default_factory=PoolingConfig)
    pricing: PricingConfig = field(default_factory=PricingConfig)

    @classmethod
    def from_reference_days(
        cls,
        reference: ReferenceDays,
        rules: RulesConfig,
        fleet_config: FleetConfig,
        travel: TravelModel | None = None,
        drift: DriftModel | None = None,
        fleet: Fleet | None = None,
        grid_reference_day: Day | None = None,
    ) -> City:
        """Build a city from `reference`. `travel`, `drift` and `fleet` replace the default models.

        Cities with the same `grid_reference_day` have the same plane, and the same indices for that day's cells.
        """
        if grid_reference_day:
            grid = Grid.from_visited_cells(grid_reference_day.cells.ravel(), *reference.cells)
        else:
            grid = Grid.from_visited_cells(*reference.cells)
        plane = _build_plane(grid_reference_day or reference.trips)

        if fleet_config.idle == "drift":
            arrival_counts = reference.arrival_counts.reindex(grid.cells, fill_value=0).to_numpy()
            cruising_model = CruisingModel(*(drift or NeighbourDrift()).build_table(grid, arrival_counts))
        elif fleet_config.idle == "seek":
            cruising_model = CruisingModel.from_pickups(reference.trips, plane, grid)
        else:
            cruising_model = CruisingModel()

        times = (
            (travel or StraightLineModel()).fit_times(reference.trips, rules).scale_speed(rules.empty_speed)
        )
        fleet = fleet or _build_fleet(fleet_config, reference)
        return cls(rules, fleet_config, plane, grid, times, cruising_model, fleet, reference.active_hours)

    @property
    def is_pooling(self) -> bool:
        """Whether vehicles follow pooling plans."""
        return self.pooling.is_enabled(self.fleet_config.seats)

    def replace_config(self, rules: RulesConfig, fleet_config: FleetConfig) -> City:
        """Return a copy with new values of the settings that `calibrate` fits. The city is not rebuilt."""
        times = self.times.scale_speed(rules.empty_speed / self.rules.empty_speed)
        return replace(self, rules=rules, fleet_config=fleet_config, times=times)

    def build_shifts(self, day: Day, seed: int, factor: float = 1.0) -> pd.DataFrame:
        """Return `Fleet.build_shifts` for `day`, without the data gaps where `fleet.duty` excludes them."""
        shifts = self.fleet.build_shifts(day, seed, factor)
        if self.fleet.has_fixed_hours or self.fleet_config.duty == "throughout":
            return shifts
        grace_s = max(self.rules.mean_timeout_s, 2 * self.rules.round_s)
        return remove_data_gaps(shifts, day, self.active_hours, grace_s)


def _build_plane(trips: Day) -> Plane:
    """Return the plane near the origin in `trips` that is closest to the mean origin."""
    origins = trips.origin_points
    central_index = np.argmax(origins @ origins.mean(axis=0))
    return Plane.from_location(trips["origin_lat"][central_index], trips["origin_lng"][central_index])


def _build_fleet(config: FleetConfig, reference: ReferenceDays) -> Fleet:
    locations = InitialLocations.from_reference_days(reference)
    if config.drivers is not None:
        return ConstantFleet(config.drivers, locations)
    if config.sizing == "rides":
        return AutomaticFleet(
            config, ProportionalSizing.from_reference_days(reference, config.supply), locations
        )
    return AutomaticFleet(config, ServiceLevelSizing.from_reference_days(reference, config.supply), locations)
