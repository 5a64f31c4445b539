"""Snapshots of a policy object's attributes, which stop information from leaking into an earlier day.

`simulate` runs the user's own object, so that the user can inspect it afterwards. The attributes that a run changes
are therefore recorded on the object, and restored before it simulates the same day or an earlier one.
"""

import copy
import hashlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import date
from typing import Any, NamedTuple

lazy import cloudpickle

from dispatch.planning.policy import PolicyComponent
from dispatch.planning.resolved_policy import ResolvedPolicy

_CHANGE_LOG_ATTRIBUTE = "_hexdispatch_change_log"
# Attached components are tracked separately.
_UNTRACKED_ATTRIBUTES = (_CHANGE_LOG_ATTRIBUTE, "repositioner", "service_terms", "pricer")


class _AttributeSnapshot(NamedTuple):
    """A digest and a deep copy of each attribute of `component` before a run."""

    component: PolicyComponent
    digests: dict[str, bytes]
    values: dict[str, Any]


@dataclass
class _AttributeChangeLog:
    """The changes that runs have made to the attributes of one component."""

    latest_day: date
    # The value of each changed attribute before the runs. Attributes that a run created have no entry.
    original_values: dict[str, Any] = field(default_factory=dict)
    # The digest of each changed attribute after the last run that changed it.
    final_digests: dict[str, bytes] = field(default_factory=dict)


class RestoredPolicy(NamedTuple):
    """The description of a policy after its attributes were restored, and any warning for the user."""

    policy: ResolvedPolicy
    warnings: list[str]


@contextmanager
def track_policy_state(policy: ResolvedPolicy, day: date) -> Iterator[None]:
    """Record on each component of `policy` the attributes that change while the block simulates `day`."""
    snapshots = [
        _AttributeSnapshot(component, _compute_digests(component), _map_attributes(component, copy.deepcopy))
        for component in policy.components
    ]
    try:
        yield
    finally:
        for snapshot in snapshots:
            _record_changes(snapshot, day)


def restore_policy_state(policy: ResolvedPolicy, day: date) -> RestoredPolicy:
    """Undo the changes of earlier runs to `policy` where they must not affect `day`.

    A component is restored if it has simulated `day` or a later day, or if `learn` or `observe` will pass it the
    past days again. An attribute that the user has changed since the last run keeps its value.
    """
    warnings = []
    for component in policy.components:
        change_log = vars(component).get(_CHANGE_LOG_ATTRIBUTE)
        if change_log is None:
            continue
        receives_past_days = policy.is_learner(component) or policy.is_observer(component)
        if change_log.latest_day >= day or receives_past_days:
            restored_names = _restore_attributes(component)
            if restored_names and component.remembers:
                warnings = [
                    f"The policy had already simulated {change_log.latest_day}, so the attributes that its "
                    "earlier runs changed were restored."
                ]
    # The restored attributes may include hooks that an earlier run attached.
    return RestoredPolicy(policy.refresh(), warnings)


def copy_restored_policy(policy: ResolvedPolicy, day: date) -> ResolvedPolicy:
    """Return a deep copy of `policy` to which `restore_policy_state` has been applied for `day`."""
    return restore_policy_state(copy.deepcopy(policy), day).policy


def _record_changes(snapshot: _AttributeSnapshot, day: date) -> None:
    """Add the attributes that differ from `snapshot` to the change log of its component."""
    change_log = vars(snapshot.component).setdefault(_CHANGE_LOG_ATTRIBUTE, _AttributeChangeLog(day))
    change_log.latest_day = max(change_log.latest_day, day)
    for name, digest in _compute_digests(snapshot.component).items():
        initial_digest = snapshot.digests.get(name)
        if digest == initial_digest:
            continue
        # A value that an earlier run left behind must not replace the original value.
        is_from_earlier_run = change_log.final_digests.get(name) == initial_digest
        if name in snapshot.values and not is_from_earlier_run:
            change_log.original_values[name] = snapshot.values[name]
        change_log.final_digests[name] = digest


def _restore_attributes(component: PolicyComponent) -> list[str]:
    """Restore the attributes that are still as a run left them, remove the change log, and return their names."""
    attributes = vars(component)
    change_log = attributes.pop(_CHANGE_LOG_ATTRIBUTE)
    digests = _compute_digests(component)
    names = [name for name, digest in digests.items() if change_log.final_digests.get(name) == digest]
    for name in names:
        del attributes[name]
        if name in change_log.original_values:
            attributes[name] = change_log.original_values[name]
    return names


def _compute_digests(component: PolicyComponent) -> dict[str, bytes]:
    return _map_attributes(component, lambda value: hashlib.sha256(cloudpickle.dumps(value)).digest())


def _map_attributes[T](component: PolicyComponent, function: Callable[[Any], T]) -> dict[str, T]:
    """Apply `function` to each tracked instance attribute of `component`, omitting those for which it raises."""
    results = {}
    for name, value in vars(component).items():
        if name in _UNTRACKED_ATTRIBUTES:
            continue
        # An open file or a connection cannot be copied or pickled, so it is not tracked.
        with suppress(Exception):
            results[name] = function(value)
    return results
