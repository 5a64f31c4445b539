"""`ResolvedPolicy`, which describes what a policy and its components declare and override."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from dispatch.planning.policy import BOUND_HOOKS, Policy, PolicyComponent, WeightAdjuster
from dispatch.scenario.capabilities import Capability
lazy from learning.values import Values

# A user-defined `learn` may read any of the `learning.*` settings from `history.rules`.
_USER_LEARNING_CAPABILITIES = frozenset(
    {Capability.TRANSFER_PENALTY, Capability.CONCORDANCE_CONSTRAINT, Capability.NEURAL_NETWORK}
)


@dataclass(frozen=True, eq=False)
class ResolvedPolicy:
    """A policy object, with everything that runs and studies need to know about its structure.

    The loader builds one, and other code reads its fields instead of inspecting the policy. A user's hook may
    attach hooks or components to `instance`. Functions that call `observe` or `learn` therefore return a refreshed
    description, and `Planner` refreshes its own after `start`. A deep or unpickled copy describes its own copy of
    `instance`.

    Attributes
    ----------
    instance : Policy
        The policy object. It may be the user's own, so resolving neither copies nor modifies it.
    name : str
        The policy's name in results.
    components : tuple of PolicyComponent
        `instance` and then its repositioner, service terms and pricer, if it has them. A policy that is its own
        repositioner or pricer is listed once. Saved policy files depend on this order.
    learners : tuple of PolicyComponent
        The components that override `learn`, and for which learning is not disabled.
    observers : tuple of PolicyComponent
        The components that override `observe`.
    trainable_components : tuple of PolicyComponent
        The learners and observers that have no value function in `values`.
    match_listeners : tuple
        Those of `instance` and its service terms that override `matched`.
    bound_hooks : frozenset of str
        The names in BOUND_HOOKS that `instance` overrides.
    needs_history : bool
        Whether a trainable component cannot simulate a day before it has learnt.
    needs_replays : bool
        Whether a learner reads `History.replays`.
    needs_run_specs : bool
        Whether a learner reads `History.run_specs`.
    is_stateful : bool
        Whether the policy carries state from one day to the next, other than through `History`.
    capabilities : frozenset of Capability
        The capabilities of all components, if each learner fits its own values.
    """

    instance: Policy
    name: str
    components: tuple[PolicyComponent, ...]
    learners: tuple[PolicyComponent, ...]
    observers: tuple[PolicyComponent, ...]
    trainable_components: tuple[PolicyComponent, ...]
    match_listeners: tuple[Policy | WeightAdjuster, ...]
    bound_hooks: frozenset[str]
    needs_history: bool
    needs_replays: bool
    needs_run_specs: bool
    is_stateful: bool
    capabilities: frozenset[Capability]

    @classmethod
    def from_policy(cls, policy: Policy) -> ResolvedPolicy:
        """Describe `policy` in its present state."""
        components = _list_components(policy)
        learners = tuple(filter(_is_learner, components))
        observers = tuple(filter(_is_observer, components))
        trainable_components = tuple(filter(_is_trainable, components))
        match_listeners = tuple(
            component
            for component in (policy, policy.service_terms)
            if component is not None and _overrides_hook(component, "matched")
        )
        return cls(
            instance=policy,
            name=get_policy_name(policy),
            components=components,
            learners=learners,
            observers=observers,
            trainable_components=trainable_components,
            match_listeners=match_listeners,
            bound_hooks=frozenset(hook for hook in BOUND_HOOKS if _overrides_hook(policy, hook)),
            needs_history=any(component.needs_history for component in trainable_components),
            needs_replays=any(learner.needs_replays for learner in learners),
            needs_run_specs=any(learner.needs_run_specs for learner in learners),
            is_stateful=bool(observers) or any(component.remembers for component in components),
            capabilities=_merge_capabilities(components, learners),
        )

    def refresh(self) -> ResolvedPolicy:
        """Return a new description of `instance`, after code that may have changed it has run."""
        return ResolvedPolicy.from_policy(self.instance)

    def __reduce__(self) -> tuple[Callable[[Policy], ResolvedPolicy], tuple[Policy]]:
        # The fields are not copied, because a user's `__deepcopy__` or `__setstate__` may build new components.
        return ResolvedPolicy.from_policy, (self.instance,)

    @property
    def capabilities_with_user_values(self) -> frozenset[Capability]:
        """The capabilities if the user supplies a value function, so that a learner with `values` fits none."""
        fitting_learners = [learner for learner in self.learners if not hasattr(learner, "values")]
        return _merge_capabilities(self.components, fitting_learners)

    def is_learner(self, component: PolicyComponent) -> bool:
        """Return whether `component` is in `learners`, by identity because a user's class may define `==`."""
        return any(component is learner for learner in self.learners)

    def is_observer(self, component: PolicyComponent) -> bool:
        """Return whether `component` is in `observers`, by identity."""
        return any(component is observer for observer in self.observers)


def get_policy_name(policy: Policy) -> str:
    """Return the name of `policy` in results: its `name`, or its class name if that is empty."""
    return policy.name or type(policy).__name__


def get_component_values(component: PolicyComponent) -> Values | None:
    """Return the attribute `values` of `component` if it is a value function, and otherwise None."""
    values = getattr(component, "values", None)
    return values if values is not None and isinstance(values, Values) else None


def is_builtin_component(component: PolicyComponent) -> bool:
    """Return whether the class of `component` is defined by Hexdispatch, and not by the user."""
    return type(component).__module__.startswith("dispatch.")


def _list_components(policy: Policy) -> tuple[PolicyComponent, ...]:
    components: list[PolicyComponent] = [policy]
    for component in (policy.repositioner, policy.service_terms, policy.pricer):
        if component is not None and component is not policy:
            components.append(component)
    return tuple(components)


def _overrides_hook(component: PolicyComponent, hook_name: str) -> bool:
    """Return whether `component` or its class overrides the method `hook_name`."""
    is_class_override = getattr(type(component), hook_name) is not getattr(Policy, hook_name)
    return is_class_override or hook_name in vars(component)


def _is_learner(component: PolicyComponent) -> bool:
    return not component._learning_disabled and _overrides_hook(component, "learn")


def _is_observer(component: PolicyComponent) -> bool:
    return _overrides_hook(component, "observe")


def _is_trainable(component: PolicyComponent) -> bool:
    return (_is_learner(component) or _is_observer(component)) and not get_component_values(component)


def _merge_capabilities(
    components: Iterable[PolicyComponent], fitting_learners: Iterable[PolicyComponent]
) -> frozenset[Capability]:
    """Return the capabilities that `components` always have, and those of the learners that fit their own values."""
    capabilities: set[Capability] = set()
    for component in components:
        capabilities |= component._capabilities
    for learner in fitting_learners:
        capabilities.add(Capability.VALUE_LEARNING)
        if is_builtin_component(learner):
            capabilities |= learner._learning_capabilities
        else:
            capabilities |= _USER_LEARNING_CAPABILITIES
    return frozenset(capabilities)
