"""The `greedy` policy."""

from dispatch.planning.compiled_weights import CompiledPolicy, WeightFunction, WeightType


class Greedy(CompiledPolicy):
    """Maximises the total fare of each round."""

    remembers = False
    _weight_function = WeightFunction.from_parameters(WeightType.MAX_FARE)
