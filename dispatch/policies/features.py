"""Collection of the features of a command's policies, by which settings without an effect are rejected."""

from collections.abc import Iterable

from dispatch.planning.resolved_policy import ResolvedPolicy
from dispatch.policies.parameters import get_parameters, list_parameterized_components
from dispatch.scenario.capabilities import Capability, PolicyFeatures


def collect_features(policies: Iterable[ResolvedPolicy], has_user_values: bool = False) -> PolicyFeatures:
    """Return the features of all `policies`. `has_user_values` means that the user supplied a value function."""
    capabilities: set[Capability] = set()
    parameter_names: set[str] = set()
    for policy in policies:
        capabilities |= policy.capabilities_with_user_values if has_user_values else policy.capabilities
        for component in list_parameterized_components(policy.instance):
            parameter_names.update(get_parameters(component))
    return PolicyFeatures(capabilities, parameter_names)
