"""The `neural` policy."""

from dispatch.planning.policy_history import History
from dispatch.policies.mdp import Mdp
from dispatch.scenario.capabilities import Capability
from learning import Values, neural


class Neural(Mdp):
    """`mdp` with a neural network as the value function.

    The network is tabulated after training, so only `learn` needs PyTorch.
    """

    remembers = False
    _learning_capabilities = frozenset({Capability.NEURAL_NETWORK})

    def fit_values(self, history: History) -> Values:
        return neural.evaluate(history.target, history.rules).values
