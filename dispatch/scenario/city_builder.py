"""Construction of a scenario's `City` from reference days."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import date

from dispatch.scenario.day_selection import DaySelection
from dispatch.scenario.fleet_input import FleetInput
from dispatch.scenario.schema import Scenario
from simulator.city import City
from simulator.day import Day
from simulator.districts import Districts
from simulator.fleet.drift import DriftModel
from simulator.reference_days import ReferenceDays
from simulator.travel.times import TravelModel


@dataclass(frozen=True)
class CityBuilder:
    """The opened inputs that all cities of one scenario share."""

    scenario: Scenario
    days: DaySelection
    fleet: FleetInput
    travel: TravelModel
    drift: DriftModel
    districts: Districts

    def build_city(
        self,
        seed: int,
        reference_days: Iterable[date | Day],
        reference_label: str,
        grid_reference_day: Day | None = None,
    ) -> City:
        """Build a city from `reference_days`, which messages call `reference_label`.

        Cities with the same `grid_reference_day` share their plane, and the indices of that day's cells.
        """
        days = (day if isinstance(day, Day) else self.days.load_day(day, seed) for day in reference_days)
        default_sizing = "service" if self.days.has_order_files else "rides"
        fleet_config = self.scenario.fleet.model_copy(
            update={"sizing": self.scenario.fleet.sizing or default_sizing}
        )
        city = City.from_reference_days(
            ReferenceDays.from_days(days, reference_label),
            self.scenario.rules,
            fleet_config,
            self.travel,
            self.drift,
            self.fleet.make_fleet(),
            grid_reference_day,
        )
        return replace(
            city, districts=self.districts, pooling=self.scenario.pooling, pricing=self.scenario.pricing
        )
