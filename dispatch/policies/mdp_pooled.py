"""The `mdp-pooled` policy."""

import learning
from dispatch.planning.policy_history import History
from dispatch.policies.mdp import Mdp
from learning.values import Values


class MdpPooled(Mdp):
    """`mdp` with a value function fitted to all source and target days so far."""

    remembers = False

    def fit_values(self, history: History) -> Values:
        return learning.evaluate(history.source + history.target, history.rules)
