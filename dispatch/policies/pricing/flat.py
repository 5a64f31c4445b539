"""The `+flat` pricer."""

from dispatch.planning.policy import Pricer
from hexcommon.units import DAY_S
from simulator.observation.conditions import Conditions


class FlatPricer(Pricer):
    """Applies the same `multiplier` in every cell for the whole day."""

    remembers = False

    interval_s = float(DAY_S)
    multiplier = 1.0

    def price(self, conditions: Conditions) -> float:
        return self.multiplier
