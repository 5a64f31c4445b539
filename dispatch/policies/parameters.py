"""Discovery, validation and assignment of the parameters of policy components.

A component's parameters are its public attributes that hold a number, a boolean or a string. Every policy also
accepts the parameters of `ServiceTerms`.
"""

import math
from collections.abc import Mapping
from typing import Any

from dispatch.planning.policy import Policy, PolicyComponent, Repositioner
from dispatch.planning.resolved_policy import is_builtin_component
from dispatch.scenario.loading import parse_settings
from dispatch.scenario.policy_names import split_comma_list
from hexcommon.errors import InputError, format_suggestion
lazy from dispatch.policies.service import ServiceTerms

_SERVICE_PARAMETERS = ("floor", "wait_price")
# The attributes of the base classes, such as `name`, are not parameters, except for the two intervals.
_RESERVED_ATTRIBUTES = {*dir(Policy), *dir(Repositioner)} - {"revisit_s", "interval_s"}


def parse_parameters(text: str) -> dict[str, Any]:
    """Parse the `key=value` pairs between the parentheses of a policy name, such as `paper=true,floor=0.8`."""
    return parse_settings(split_comma_list(text))


def list_parameterized_components(policy: Policy) -> list[PolicyComponent]:
    """Return `policy` and then its repositioner and pricer, if it has them.

    The service terms are omitted, because their parameters count as the policy's. Saved policy files depend on
    this order.
    """
    return [component for component in (policy, policy.repositioner, policy.pricer) if component]


def get_parameters(component: PolicyComponent) -> dict[str, Any]:
    """Return the current value of each parameter of `component`.

    If a policy has an attribute with the name of a service parameter, the attribute takes precedence.
    """
    attributes: dict[str, Any] = {}
    for base_class in reversed(type(component).__mro__):
        attributes |= vars(base_class)
    attributes |= vars(component)
    parameters = {name: value for name, value in attributes.items() if _is_parameter(name, value)}
    if not isinstance(component, Policy):
        return parameters
    if not component.refuse_negative:
        parameters.pop("revisit_s", None)
    return _get_service_parameters(component) | parameters


def set_parameters(component: PolicyComponent, new_values: Mapping[str, Any], policy_name: str) -> None:
    """Validate `new_values` and assign them to `component`. Error messages begin with `policy_name`."""
    current_values = get_parameters(component)
    service_values = {}
    for name, value in new_values.items():
        if name not in current_values:
            suggestion = format_suggestion(name, current_values)
            raise InputError(f"{policy_name} has no parameter '{name}'. {suggestion}")
        if name in _SERVICE_PARAMETERS and not hasattr(component, name):
            service_values[name] = value
        else:
            label = f"{policy_name}: {name}"
            _validate_value(label, value, current_values[name], not is_builtin_component(component))
            setattr(component, name, value)
    if service_values and isinstance(component, Policy):
        service_values = _get_service_parameters(component) | service_values
        component.service_terms = ServiceTerms(
            floor=service_values["floor"] or None, wait_price=service_values["wait_price"] or 0.0
        )


def _is_parameter(name: str, value: Any) -> bool:
    is_public = not name.startswith("_") and name not in _RESERVED_ATTRIBUTES
    return is_public and isinstance(value, int | float | str)


def _get_service_parameters(policy: Policy) -> dict[str, Any]:
    """Return the value of each service parameter, which is None if `policy` has no service terms."""
    return {name: getattr(policy.service_terms, name, None) for name in _SERVICE_PARAMETERS}


def _validate_value(label: str, value: Any, current_value: Any, allow_negative: bool) -> None:
    """Raise InputError unless `value` is of the same category as `current_value`: boolean, string or number."""
    if isinstance(current_value, bool | str):
        expected = "true or false" if isinstance(current_value, bool) else "a string"
        is_valid = type(value) is type(current_value)
    else:
        expected = "a finite number" if allow_negative else "a finite number >= 0"
        is_valid = type(value) in (int, float) and math.isfinite(value) and (allow_negative or value >= 0)
    if not is_valid:
        raise InputError(f"{label} must be {expected}, got {value!r}.")
