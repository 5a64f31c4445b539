"""The `mdp` policy: dispatch by the advantage function of Xu et al. (KDD 2018).

Its subclasses differ only in how `fit_values` estimates the value function.
"""

import numpy as np

import learning
from dispatch.planning.compiled_weights import CompiledPolicy, WeightFunction, WeightType
from dispatch.planning.policy import NamedArrays
from dispatch.planning.policy_history import History
from hexcommon.errors import InputError
from learning.values import Values
from simulator import cancellation
from simulator.observation.briefing import Briefing


class Mdp(CompiledPolicy):
    """Weighs a pair by its expected advantage, minus the cost of the pickup.

    The weight is (1 - c) A - `pickup_charge` p t, with the advantage A = R_gamma + gamma^k V(destination) - V(driver).
    Here R_gamma is the fare discounted over the k time buckets of the pickup and ride, c is the cancellation
    probability, t is the pickup time, and p is the fare per second of the day's orders so far.

    Parameters
    ----------
    values : learning.Values, optional
        A value function V to use on every day. By default, V is fitted to the target days so far.

    Attributes
    ----------
    values : learning.Values or None
        The value function that was passed in.
    pickup_charge : float, default 1
        The cost of one second of pickup, as a multiple of p.
    delay_charge : float, default 0.5
        With shared rides, the cost of one second of added delay, as a multiple of p. It replaces `pickup_charge`.
    paper : bool, default False
        Whether to weigh by A alone, as the paper does, ignoring cancellations and the cost of the pickup.
    """

    remembers = False
    needs_history = True

    pickup_charge = 1.0  # Tuned with benchmarks/tune_policies.py.
    delay_charge = 0.5  # Tuned with benchmarks/pooling.py.
    paper = False

    _solo_only_parameters = ("pickup_charge",)
    _pooling_only_parameters = ("delay_charge",)

    def __init__(self, values: Values | None = None) -> None:
        self.values = values
        self._fitted_values: Values | None = None

    @property
    def active_values(self) -> Values | None:
        """The value function in use: `values` if it was passed, and otherwise the last one fitted."""
        return self.values or self._fitted_values

    def fit_values(self, history: History) -> Values:
        """Return the value function for the next day, fitted to the target days of `history`."""
        return learning.evaluate(history.target, history.rules)

    def learn(self, history: History) -> None:
        self._fitted_values = None if self.values else self.fit_values(history)

    def start(self, briefing: Briefing) -> None:
        values = self.active_values
        if values is None:
            raise InputError("The policy has no values yet. Pass `values`, or let it learn in a comparison.")
        cancellation_curve = cancellation.build_mean_curve(briefing.rules)
        if self.paper:
            cancellation_curve = np.zeros_like(cancellation_curve)
        self._weight_function = WeightFunction.from_parameters(
            WeightType.ADVANTAGE,
            values.reindex_cells(briefing.grid.cells).table,
            cancellation_curve,
            values.rules.gamma,
            bucket_s=values.rules.bucket_s,
            pickup_cost_weight=0.0 if self.paper else self.pickup_charge,
            delay_cost_weight=0.0 if self.paper else self.delay_charge,
        )

    def _export_arrays(self) -> NamedArrays:
        assert self.active_values
        return {"values": np.frombuffer(self.active_values.to_bytes(), np.uint8)}

    def _restore_arrays(self, arrays: NamedArrays) -> None:
        self._fitted_values = Values.from_bytes(arrays["values"].tobytes())
