"""Value functions learnt from drivers' transitions: policy evaluation, concordance, and transfer."""

lazy from hexcommon.errors import InputError
lazy from learning.bellman import spread_reward
lazy from learning.settings import LearningRules
lazy from learning.tabular.concordance import Concordance, concordance, concordance_by_bucket
lazy from learning.tabular.evaluation import evaluate
lazy from learning.tabular.hinge import solve_hinge
lazy from learning.tabular.transfer import rescaled, transfer
lazy from learning.transitions import Stretches, Transitions
lazy from learning.values import Values

__all__ = [
    "Concordance",
    "InputError",
    "LearningRules",
    "Stretches",
    "Transitions",
    "Values",
    "concordance",
    "concordance_by_bucket",
    "evaluate",
    "rescaled",
    "solve_hinge",
    "spread_reward",
    "transfer",
]
