"""Construction of a `RunSpec` for one day and seed."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from datetime import date, timedelta

from dispatch.scenario.city_builder import CityBuilder
from dispatch.scenario.day_selection import REFERENCE_DAY_COUNT, DaySelection
from dispatch.scenario.fleet_input import FleetInput
from dispatch.scenario.run_spec import RunSpec
from dispatch.scenario.schema import Scenario
from hexcommon.units import DAY_S
from simulator.city import City
from simulator.day import DATA_GAP_S, Day
from simulator.synthetic.generator import SyntheticCity
from simulator.whatif import WhatIf

# More candidates are examined than are needed, because some may be irregular.
_CANDIDATE_DAY_COUNT = REFERENCE_DAY_COUNT + 2
_SINGLE_DAY_WARNING = (
    "There is no other day, so the city's grid, speeds and cruising model are estimated from the simulated day "
    "itself, and information leaks from its evening to its morning. Add an earlier day to avoid that."
)


@dataclass(frozen=True)
class RunSpecBuilder:
    """The opened inputs that all runs of one scenario share."""

    scenario: Scenario
    days: DaySelection
    fleet: FleetInput
    cities: CityBuilder
    what_if: WhatIf

    def build_spec(self, day: date, seed: int, city: City) -> RunSpec:
        """Return the run of `day` in an existing `city`."""
        orders: Day | SyntheticCity
        if self.days.is_generated:
            orders = SyntheticCity(self.scenario.city, seed)
        else:
            orders = self._add_previous_evening(self.days.load_day(day, seed), seed)
        return RunSpec(self.scenario, city, self.what_if, orders, day, seed)

    def build_standalone_spec(
        self, day: date, seed: int, held_out: Collection[date] = ()
    ) -> tuple[RunSpec, list[str]]:
        """Return the run of a `day` that is not part of a study, and messages that describe its city.

        The city is built from up to three earlier days, selected or not, or from later days if there are no
        earlier ones. The dates in `held_out` are never used.
        """
        self.fleet.check_coverage([day])
        other_dates = [other for other in self.days.available_dates if other != day and other not in held_out]
        reference_dates = self._select_reference_dates(day, other_dates, held_out)
        if not reference_dates:
            orders = self.days.load_day(day, seed)
            city = self.cities.build_city(seed, [orders], "the day itself")
            spec = RunSpec(self.scenario, city, self.what_if, orders, day, seed)
            return spec, [_SINGLE_DAY_WARNING, city.fleet.description]

        # The grid starts from the earliest day, so that a cell has the same index on every day.
        if self.days.is_generated:
            earliest_date = self.days.list_earlier_dates(self.days.dates[0], REFERENCE_DAY_COUNT)[0]
        else:
            earliest_date = other_dates[0]
        grid_reference_day = None
        if earliest_date != reference_dates[0]:
            grid_reference_day = self.days.load_day(earliest_date, seed)
        reference_label = ", ".join(map(str, reference_dates))
        city = self.cities.build_city(seed, reference_dates, reference_label, grid_reference_day)
        return self.build_spec(day, seed, city), [city.fleet.description]

    def _select_reference_dates(
        self, day: date, other_dates: list[date], held_out: Collection[date]
    ) -> list[date]:
        """Prefer selected dates before `day`, then any of `other_dates` before it, then later ones."""
        selected_dates = self.days.list_earlier_dates(day, _CANDIDATE_DAY_COUNT)
        earlier_dates = [other for other in selected_dates if other not in held_out]
        if not earlier_dates:
            earlier_dates = [other for other in other_dates if other < day][-_CANDIDATE_DAY_COUNT:]
        if earlier_dates:
            return self.days.filter_regular_dates(earlier_dates)[-REFERENCE_DAY_COUNT:]
        return self.days.filter_regular_dates(other_dates[:_CANDIDATE_DAY_COUNT])[:REFERENCE_DAY_COUNT]

    def _add_previous_evening(self, day: Day, seed: int) -> Day:
        """Attach the last orders of the previous day to `day`, if `fleet.warm_start` applies."""
        previous_date = day.date - timedelta(days=1)
        uses_warm_start = (
            self.days.has_order_files and self.fleet.table is None and self.scenario.fleet.warm_start
        )
        if not uses_warm_start or previous_date not in self.days.get_order_source(seed).dates:
            return day
        previous_day = self.days.load_day(previous_date, seed)
        cutoff_s = min(previous_day.request_s[-1], DAY_S + day.start_s - DATA_GAP_S)
        late_orders = previous_day.orders[previous_day.request_s >= cutoff_s].reset_index(drop=True)
        return replace(day, previous_day=replace(previous_day, orders=late_orders))
