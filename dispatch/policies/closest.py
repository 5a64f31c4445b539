"""The `closest` policy, the baseline of every comparison."""

from dispatch.planning.compiled_weights import CompiledPolicy, WeightFunction, WeightType


class Closest(CompiledPolicy):
    """Minimises the total pickup distance, or with shared rides the total added delay."""

    remembers = False
    _weight_function = WeightFunction.from_parameters(WeightType.MIN_DISTANCE)
