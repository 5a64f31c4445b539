"""The features of policies that decide which settings take effect."""

from collections.abc import Set
from dataclasses import dataclass
from enum import Enum, auto


class Capability(Enum):
    """A feature of a policy component that makes a group of settings take effect.

    A setting is rejected as unused if no component of a run has the capability that it configures.
    """

    VALUE_LEARNING = auto()  # learning.*
    TRANSFER_PENALTY = auto()  # learning.weight and learning.margin
    CONCORDANCE_CONSTRAINT = auto()  # learning.epsilon
    NEURAL_NETWORK = auto()  # learning.neural.*
    SOURCE_PERIOD = auto()  # source_days, which TRANSFER_PENALTY also uses
    PRICING = auto()  # pricing.*
    KDD_AGENT = auto()  # kdd.*


@dataclass(frozen=True)
class PolicyFeatures:
    """The `capabilities` of all policies of a command, and the `parameter_names` that `policy.*` can set."""

    capabilities: Set[Capability] = frozenset()
    parameter_names: Set[str] = frozenset()

    @property
    def uses_source_period(self) -> bool:
        """Whether source days are treated differently from target days."""
        return not self.capabilities.isdisjoint({Capability.SOURCE_PERIOD, Capability.TRANSFER_PENALTY})
