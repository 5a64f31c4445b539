"""The `+value` repositioner."""

import numpy as np

from dispatch.planning.policy_history import History
from dispatch.policies.marginal.policy import Marginal
from dispatch.policies.repositioning.demand import DemandRepositioner
from dispatch.scenario.capabilities import Capability
from learning.marginal.value_function import MarginalValueFunction
from simulator.observation.briefing import Briefing


class ValueRepositioner(DemandRepositioner):
    """`+demand`, with each cell's marginal value added to its score, and the cost of driving added to each move.

    With the `marginal` policy, it uses that policy's value function. With any other, it trains its own `Marginal`
    on past days.

    Attributes
    ----------
    value_weight : float
        The score of one mean fare of marginal value.
    """

    needs_run_specs = True
    _learning_capabilities = frozenset({Capability.TRANSFER_PENALTY})

    per_km = 0.3
    demand_weight = 0.7
    value_weight = 2.0

    def __init__(self) -> None:
        self._value_learner: Marginal | None = Marginal()

    def use_value_function(self, value_function: MarginalValueFunction) -> None:
        """Use the `value_function` of the policy, and stop training a separate one."""
        self.value_function = value_function
        self._value_learner = None

    def learn(self, history: History) -> None:
        if self._value_learner:
            self._value_learner.learn(history)
            assert self._value_learner.value_function
            self.value_function = self._value_learner.value_function

    def _compute_base_scores(self) -> np.ndarray:
        return super()._compute_base_scores() + self.value_weight * self.value_function.cell_advantage

    def _compute_cost_per_km(self, briefing: Briefing) -> float:
        return self.per_km + self.value_weight * briefing.rules.cost_per_km / self.value_function.mean_fare
