"""Normalization of the arguments that `compare`, `sweep` and `plan_experiment` share."""

from collections.abc import Mapping, Sequence
from typing import Any

from dispatch.planning.policy import Policy, Pricer
from dispatch.policies.features import collect_features
from dispatch.policies.loader import PolicyLike, make_policy
from dispatch.scenario.capabilities import PolicyFeatures
from dispatch.scenario.schema import Scenario, ScenarioLike

# A sequence of policies, comma-separated specifications, or None for the scenario's `policies`.
type PoliciesArgument = Sequence[PolicyLike] | str | None


def resolve_default_scenario(
    scenario: ScenarioLike, settings: Mapping[str, Any] | None, *scenario_arguments: object
) -> ScenarioLike:
    """Return `scenario`, or `demo` if it and all `scenario_arguments` are None and `settings` sets only seeds.

    A study without arguments would otherwise simulate a month at full size.
    """
    has_arguments = scenario is not None or any(argument is not None for argument in scenario_arguments)
    has_settings = bool(set(settings or ()) - {"seed", "seeds"})
    return scenario if has_arguments or has_settings else "demo"


def as_policy_list(policies: Any) -> PoliciesArgument:
    """Wrap `policies` in a list if it is a single instance or class."""
    return [policies] if isinstance(policies, Policy | Pricer | type) else policies


def get_policy_names(policies: PoliciesArgument) -> list[str] | str | None:
    """Return the value of the scenario's `policies` key that represents `policies`."""
    if policies is None or isinstance(policies, str):
        return policies
    return [spec if isinstance(spec, str) else make_policy(spec, Scenario()).name for spec in policies]


def list_policy_specs(scenario: Scenario, policies: PoliciesArgument) -> list[PolicyLike]:
    """Return `policies` as a list. If it is None or a string, `scenario.policies` already holds the list."""
    if policies is None or isinstance(policies, str):
        return list(scenario.policies)
    return list(policies)


def collect_study_features(scenario: Scenario, policies: PoliciesArgument) -> PolicyFeatures:
    """Return the features of `policies`, for `reject_unused_settings`."""
    return collect_features(make_policy(spec, scenario) for spec in list_policy_specs(scenario, policies))
