"""The settings of value learning. The field descriptions generate docs/scenarios.md."""

import math
from typing import Annotated, Literal

from pydantic import Field

from hexcommon.settings import Settings
from hexcommon.units import DAY_S


class NeuralConfig(Settings):
    """The value network and its training."""

    width: int = Field(default=16, ge=1, le=512, description="The dimension of the cell and time embeddings.")
    shrinkage: float = Field(
        default=400.0,
        ge=0,
        le=1e6,
        description="The weight of the ridge penalty on the network, per unit of TD error variance.",
    )
    learning_rate: float = Field(default=0.02, gt=0, le=1, description="The peak learning rate of Adam.")
    steps: int = Field(
        default=20,
        ge=1,
        le=10_000,
        description="The number of gradient steps per epoch. The target network is updated after each epoch.",
    )
    epochs: int = Field(default=20, ge=1, le=10_000, description="The maximum number of epochs.")
    patience: int = Field(
        default=3,
        ge=1,
        description="Training stops after this many consecutive epochs that do not lower the held-out drivers' error.",
    )
    device: Literal["auto", "cpu"] = Field(
        default="auto",
        description="With `auto`, training uses a CUDA GPU if there is one. With `cpu`, it never does.",
    )
    seed: int = Field(
        default=0,
        ge=0,
        lt=2**63,
        description="The seed of the initial weights and of the pairs that the penalty samples.",
    )


class LearningRules(Settings):
    """The settings of value learning: discounting, time buckets, smoothing, and the transfer penalty.

    Attributes
    ----------
    gamma : float
        The discount factor per time bucket.
    bucket_s : float
        The length of a time bucket, in seconds.
    smoothing : float
        The prior weight, in visits, of the neighbouring cells' mean in a cell's value. 0 disables smoothing.
    weight : float or None
        The weight of the concordance penalty. If None, cross-validation chooses it.
    epsilon : float or None
        An alternative to `weight`: use the smallest weight for which c(V_old, V_new) <= epsilon.
    margin : float
        The penalty on a pair of cells starts when their difference is below this fraction of the source's.
    neural : NeuralConfig
        The settings of the value network.
    """

    gamma: float = Field(default=0.9, gt=0, le=1, description="The discount factor per time bucket.")
    bucket_s: float = Field(
        default=600.0, ge=30, le=DAY_S, description="The length of a time bucket, in seconds."
    )
    smoothing: float = Field(
        default=10.0,
        ge=0,
        description="The prior weight, in visits, of the neighbouring cells' mean in a cell's value. 0 disables "
        "smoothing.",
    )
    weight: Annotated[float, Field(ge=0, le=1e9)] | None = Field(
        default=None, description="The weight of the concordance penalty. Unset: cross-validation chooses it."
    )
    epsilon: Annotated[float, Field(ge=0, le=0.5)] | None = Field(
        default=None,
        description="An alternative to `weight`: use the smallest weight for which c(V_old, V_new) <= epsilon.",
    )
    margin: float = Field(
        default=0.25,
        ge=0,
        le=1,
        description="The penalty on a pair of cells starts when their difference in value is below this fraction of "
        "their difference in the source values.",
    )
    neural: NeuralConfig = Field(default_factory=NeuralConfig)

    def count_buckets(self, covered_s: tuple[float, float]) -> int:
        """Return the number of buckets until midnight, or until the end of `covered_s` if that is later."""
        _, end_s = covered_s
        return math.ceil(max(DAY_S, end_s) / self.bucket_s)
