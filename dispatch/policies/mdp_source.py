"""The `mdp-source` policy."""

from dispatch.planning.policy_history import History
from dispatch.policies.mdp import Mdp
from dispatch.scenario.capabilities import Capability
from learning.values import Values


class MdpSource(Mdp):
    """`mdp` with a value function fitted to the source days only."""

    remembers = False
    _learning_capabilities = frozenset({Capability.SOURCE_PERIOD})

    def fit_values(self, history: History) -> Values:
        return history.source_values
