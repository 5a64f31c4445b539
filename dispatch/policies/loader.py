"""Construction of a configured policy from a name, a class, an instance or a saved file."""

import copy
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from dispatch.planning.policy import Policy, PolicyComponent, Pricer, Repositioner
from dispatch.planning.resolved_policy import ResolvedPolicy, get_policy_name
from dispatch.policies.parameters import (
    get_parameters,
    list_parameterized_components,
    parse_parameters,
    set_parameters,
)
from dispatch.policies.registry import make_builtin_add_on, make_builtin_policy
from dispatch.policies.user_files import ensure_instance, load_component, resolve_policy_path
from dispatch.scenario.policy_names import ComponentSpec, list_policy_paths, parse_policy_spec
from dispatch.scenario.schema import Scenario
from hexcommon.errors import InputError
lazy from dispatch.policies.kdd import KddAgent
lazy from dispatch.policies.saved import SavedPolicy

PolicyLike = str | Policy | Pricer | type[Policy | Pricer]

_BASELINE_NAME = "closest"
_SAVED_PREFIX = "saved:"
_KDD_PREFIX = "kdd:"


def make_policy(spec: PolicyLike, scenario: Scenario) -> ResolvedPolicy:
    """Return the policy that `spec` specifies, with those of the `policy.*` settings of `scenario` that it accepts.

    `spec` is a name such as `mdp(paper=true)+surge`, or a policy or pricer, as a class or an instance. An instance
    is copied if `scenario` has any `policy.*` setting, so that the caller's object keeps its parameters.
    """
    if isinstance(spec, str):
        return ResolvedPolicy.from_policy(_make_named_policy(spec, scenario))
    policy = _convert_to_policy(ensure_instance(spec, repr(spec), (Policy, Pricer)))
    if scenario.policy:
        policy = copy.deepcopy(policy)
    _apply_parameters(policy, scenario.policy, {})
    return ResolvedPolicy.from_policy(policy)


def make_policies(specs: list[PolicyLike], scenario: Scenario) -> dict[str, ResolvedPolicy]:
    """Return the policies of `specs` by name, preceded by the baseline `closest` with its default parameters."""
    policies: dict[str, ResolvedPolicy] = {}
    for spec in specs:
        policy = make_policy(spec, scenario)
        name = policy.name
        shadows_baseline = name == _BASELINE_NAME and str(spec).lower() != _BASELINE_NAME
        if name in policies or shadows_baseline:
            raise InputError(f"Two policies are named {name}. Remove one, or give it another `name`.")
        policies[name] = policy
    policies.pop(_BASELINE_NAME, None)
    if scenario.policy and not policies:
        raise InputError(
            f"policy.{next(iter(scenario.policy))} does not apply to the baseline, and there is no other policy. "
            "Add one."
        )
    return {_BASELINE_NAME: make_policy(_BASELINE_NAME, Scenario())} | policies


def restore_saved_policy(saved_policy: SavedPolicy) -> Policy:
    """Return the policy that `saved_policy` stores, with learning disabled for all of its components."""
    # Only the registry is consulted, so that a file cannot cause any other code to run.
    base_spec, *add_on_specs = parse_policy_spec(saved_policy.name)
    policy = make_builtin_policy(base_spec.name)
    policy.name = saved_policy.name
    policy._training_cells = saved_policy.grid.cells
    _attach_add_ons(policy, [make_builtin_add_on(spec.name) for spec in add_on_specs], add_on_specs)
    try:
        for component, stored_values in zip(
            list_parameterized_components(policy), saved_policy.parameters, strict=True
        ):
            # Service parameters that were not set are stored as None.
            values = {name: value for name, value in stored_values.items() if value is not None}
            set_parameters(component, values, policy.name)
        components = ResolvedPolicy.from_policy(policy).components
        for component, arrays in zip(components, saved_policy.fitted_arrays, strict=True):
            component._learning_disabled = True
            component.remembers = False
            component._restore_arrays(arrays)
    except (ValueError, LookupError, TypeError) as error:
        raise InputError(f"The file of policy {saved_policy.name} is damaged ({error}).") from error
    return policy


def list_policy_files(spec: str) -> list[Path]:
    """Return the paths of the files that the policy name `spec` refers to."""
    return [Path(path).expanduser() for path in list_policy_paths(spec)]


def _make_named_policy(name: str, scenario: Scenario) -> Policy:
    """Build the policy of a name of the form `BASE(key=value)+ADD_ON(key=value)`."""
    base_spec, *add_on_specs = parse_policy_spec(name)
    base_component, default_name = _make_base_component(base_spec.name, scenario)
    policy = _convert_to_policy(base_component)
    policy.name = _format_label(policy.name or default_name, base_spec.parameters)
    base_values = parse_parameters(base_spec.parameters)
    values_by_component_id = {id(base_component): base_values}

    add_ons = [_make_add_on(spec.name) for spec in add_on_specs]
    _attach_add_ons(policy, add_ons, add_on_specs)
    for spec, add_on in zip(add_on_specs, add_ons, strict=True):
        add_on_name = spec.name if _is_python_file(spec.name) else spec.name.lower()
        policy.name += "+" + _format_label(add_on_name, spec.parameters)
        values_by_component_id[id(add_on)] = parse_parameters(spec.parameters)

    _apply_parameters(policy, scenario.policy, values_by_component_id)
    _reject_unused_parameters(base_component, base_values, scenario, policy.name)
    return policy


def _make_base_component(name: str, scenario: Scenario) -> tuple[Policy | Pricer, str]:
    """Return the component for the first part of a policy name, and its name in results unless it has its own."""
    if name.startswith(_SAVED_PREFIX):
        path = Path(name.removeprefix(_SAVED_PREFIX)).expanduser()
        policy = restore_saved_policy(SavedPolicy.from_file(path))
        policy.name = name
        return policy, name
    if name.startswith(_KDD_PREFIX):
        return KddAgent(resolve_policy_path(name.removeprefix(_KDD_PREFIX)), scenario.kdd), name
    if _is_python_file(name):
        return load_component(name, (Policy, Pricer)), name
    return make_builtin_policy(name), name.lower()


def _make_add_on(name: str) -> Repositioner | Pricer:
    if _is_python_file(name):
        return load_component(name, (Repositioner, Pricer))
    return make_builtin_add_on(name)


def _is_python_file(name: str) -> bool:
    return ".py" in name


def _convert_to_policy(component: Policy | Pricer) -> Policy:
    """Return `component` if it is a policy, and otherwise `closest` with `component` as its pricer."""
    if isinstance(component, Policy):
        return component
    policy = make_builtin_policy(_BASELINE_NAME)
    policy.name = f"{_BASELINE_NAME}+{type(component).__name__}"
    policy.pricer = component
    return policy


def _attach_add_ons(policy: Policy, add_ons: Sequence[PolicyComponent], specs: list[ComponentSpec]) -> None:
    """Set the repositioner and the pricer of `policy` from `add_ons`, which were built from `specs`."""
    for attribute, base_class in (("repositioner", Repositioner), ("pricer", Pricer)):
        candidates = [add_on for add_on in add_ons if isinstance(add_on, base_class)]
        if len(candidates) > 1:
            suffix = "".join(f"+{spec}" for spec in specs)
            raise InputError(f"A policy can have only one {attribute}, got {len(candidates)} in {suffix}.")
        if candidates:
            setattr(policy, attribute, candidates[0])


def _apply_parameters(
    policy: Policy, scenario_values: Mapping[str, Any], values_by_component_id: dict[int, dict[str, Any]]
) -> None:
    """Give each component those of `scenario_values` that it accepts, overridden by its own values."""
    for component in list_parameterized_components(policy):
        component_values = values_by_component_id.get(id(component), {})
        if component_values or scenario_values:
            parameters = get_parameters(component)
            accepted_values = {name: value for name, value in scenario_values.items() if name in parameters}
            set_parameters(component, accepted_values | component_values, get_policy_name(policy))


def _reject_unused_parameters(
    component: PolicyComponent, explicit_names: Iterable[str], scenario: Scenario, policy_name: str
) -> None:
    """Raise InputError for a parameter that `component` ignores with, or without, the shared rides of `scenario`.

    `explicit_names` are the parameters in the policy's name. The `policy.*` settings are checked only for
    parameters that need shared rides.
    """
    if scenario.has_plans:
        unused_names = set(explicit_names).intersection(component._solo_only_parameters)
        condition = "with shared rides"
    else:
        unused_names = {*explicit_names, *scenario.policy}.intersection(component._pooling_only_parameters)
        condition = "without shared rides"
    if unused_names:
        raise InputError(f"{policy_name}: {min(unused_names)} would do nothing {condition}.")


def _format_label(name: str, parameter_text: str) -> str:
    """Return `name`, followed by any `parameter_text` in parentheses and without whitespace."""
    return str(ComponentSpec(name, "".join(parameter_text.split())))
