"""The `neural-transfer` policy."""

from dispatch.planning.policy_history import History
from dispatch.policies.transfer import Transfer
from dispatch.scenario.capabilities import Capability
from learning import Values, neural


class NeuralTransfer(Transfer):
    """`transfer` with a neural network as the value function.

    The network is tabulated after training, so only `learn` needs PyTorch.
    """

    remembers = False
    _learning_capabilities = Transfer._learning_capabilities | {Capability.NEURAL_NETWORK}

    def fit_values(self, history: History) -> Values:
        return neural.transfer(history.target, history.source_values, history.rules).values
