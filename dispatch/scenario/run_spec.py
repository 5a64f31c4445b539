"""The inputs of one run, other than its policy."""

from dataclasses import dataclass
from datetime import date

from dispatch.scenario.schema import Scenario
from simulator.city import City
from simulator.day import Day
from simulator.engine.engine import Engine
from simulator.synthetic.generator import SyntheticCity
from simulator.whatif import WhatIf


@dataclass(frozen=True)
class RunSpec:
    """The picklable inputs of one run, other than its policy.

    Attributes
    ----------
    scenario : Scenario
        The settings.
    city : City
        Everything that is known before the day begins.
    what_if : WhatIf
        The changes to demand, speed and fares that `build_engine` applies.
    orders : Day or SyntheticCity
        The day's orders, or their generator, so that a worker generates them and does not have to receive them.
    date : date
        The day to simulate.
    seed : int
        The seed of the run's random draws.
    """

    scenario: Scenario
    city: City
    what_if: WhatIf
    orders: Day | SyntheticCity
    date: date
    seed: int

    def load_day(self) -> Day:
        """Return the day's orders, without the changes of `what_if`."""
        if isinstance(self.orders, Day):
            return self.orders
        return Day(self.date, self.orders.day(self.date), self.city.rules.resolution, self.orders.timezone)

    def build_engine(self) -> Engine:
        """Return a new engine at the start of the day, with `what_if` applied."""
        day = self.load_day()
        fleet_factor = (
            self.orders.compute_distribution_shift(self.date).fleet
            if isinstance(self.orders, SyntheticCity)
            else 1.0
        )
        shifts = self.city.build_shifts(day, self.seed, fleet_factor)
        return Engine(
            self.what_if.apply_to_city(self.city),
            self.what_if.apply_to_day(day, self.seed),
            shifts,
            self.seed,
        )
