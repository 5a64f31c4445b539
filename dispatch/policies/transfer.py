"""The `transfer` policy."""

import learning
from dispatch.planning.policy_history import History
from dispatch.policies.mdp import Mdp
from dispatch.scenario.capabilities import Capability
from learning.values import Values


class Transfer(Mdp):
    """`mdp` with a value function fitted to the target days, under a concordance penalty against the source values.

    It reports the weight of the penalty as the metric `transfer_weight`.
    """

    remembers = False
    _learning_capabilities = frozenset({Capability.TRANSFER_PENALTY, Capability.CONCORDANCE_CONSTRAINT})

    def fit_values(self, history: History) -> Values:
        return learning.transfer(history.target, history.source_values, history.rules)

    def finish(self) -> dict[str, float]:
        values = self.active_values
        if values is None or values.rules.weight is None:
            return {}
        return {"transfer_weight": values.rules.weight}
