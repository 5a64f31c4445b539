"""Off-policy evaluation of a recommendation on held-out subjects."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from hexcommon.errors import InputError
from stationarity.nuisance.structure import detect_nuisance
from stationarity.panel import Panel
from stationarity.policies.values import LOGGED, MIN_SCORED_SUBJECTS, Value, Values, policy_values
from stationarity.recommendation import GroupPolicy, Recommendation

RECOMMENDED = "recommended"
ALL_DATA = "all-data"


@dataclass(frozen=True)
class Evaluation:
    """The values of the "recommended", "all-data" and "logged" policies, and the gains of the first.

    Attributes
    ----------
    overall : Values
        The mean over the groups that could be evaluated, weighted by their sizes.
    groups : tuple of Values or None
        The values in each group, or None for a group with too few held-out subjects.
    subjects : list
        The names of the subjects that were used.
    adjusted_for : tuple of str
        The nuisance effects that the evaluation adjusted for.
    notes : tuple of str
        Warnings about the groups and policies that have no value.
    """

    overall: Values
    groups: tuple[Values | None, ...]
    subjects: list[Any]
    adjusted_for: tuple[str, ...]
    notes: tuple[str, ...]

    def to_dict(self) -> dict[str, Any]:
        """Return the values and gains, for JSON output."""
        groups = [_serialize_values(values) if values else None for values in self.groups]
        return {**_serialize_values(self.overall), "groups": groups, "scored_on": self.subjects}


def evaluate_recommendation(panel: Panel, recommendation: Recommendation) -> Evaluation:
    """Evaluate each group's rule since its start time, on the subjects that no rule was fitted to.

    Subjects are matched by name. A single rule is also evaluated on new subjects, whereas a cluster's rule is
    evaluated only on that cluster's members.

    Parameters
    ----------
    panel : Panel
        The data. It need not be the panel from which `recommendation` was learned.
    recommendation : Recommendation
        The rules to evaluate.

    Returns
    -------
    Evaluation
        The values and gains, with 95% confidence intervals.

    Raises
    ------
    InputError
        If no group has enough held-out subjects, or if `panel` lacks the times or states that the rules need.
    """
    group_values: list[Values | None] = []
    notes = []
    is_used = np.zeros(panel.n_subjects, bool)
    for label, group in enumerate(recommendation.groups):
        mask = _build_evaluation_mask(panel, recommendation, group)
        has_data = mask.any(axis=1)
        prefix = f"Cluster {label}: " if len(recommendation.groups) > 1 else ""
        if has_data.sum() < MIN_SCORED_SUBJECTS:
            group_values.append(None)
            notes.append(
                f"{prefix}The policy is scored on subjects that it was not fitted to. The panel has {has_data.sum()} "
                f"with data since {group.since}, and {MIN_SCORED_SUBJECTS} are needed. Learn with a holdout, or give "
                "new subjects."
            )
            continue
        policies = {
            RECOMMENDED: partial(group.rule.predict_codes, panel),
            ALL_DATA: partial(recommendation.all_data.predict_codes, panel),
        }
        values = policy_values(
            panel, policies, mask, gamma=recommendation.gamma, adjust=recommendation.adjust
        )
        group_values.append(values)
        is_used |= has_data
        notes.extend(prefix + note for note in values.notes)

    evaluated = [values for values in group_values if values]
    if not evaluated:
        raise InputError(notes[0] if notes else "The policy has no group.")
    sizes = [
        len(group.subjects)
        for group, values in zip(recommendation.groups, group_values, strict=True)
        if values
    ]
    overall = Values(
        values=_average_groups([values.values for values in evaluated], sizes),
        gains=_average_groups([values.gains for values in evaluated], sizes),
        notes=(),
    )
    nuisance = detect_nuisance(panel.get_observations(), panel.time_index, recommendation.adjust)
    return Evaluation(
        overall=overall,
        groups=tuple(group_values),
        subjects=[panel.subjects[index] for index in np.flatnonzero(is_used)],
        adjusted_for=nuisance.labels,
        notes=tuple(notes),
    )


def _build_evaluation_mask(panel: Panel, recommendation: Recommendation, group: GroupPolicy) -> np.ndarray:
    """Return the transitions of `panel` on which the rule of `group` is evaluated, with shape (N, T)."""
    if isinstance(group.since, str) != panel.time_index.has_dates:
        raise InputError(
            f"The policy applies since {group.since}, which is not comparable with the panel's times, "
            f"such as {panel.times[0]}."
        )
    names = np.array([str(name) for name in panel.subjects])
    is_eligible = ~np.isin(names, [str(name) for name in recommendation.fitted])
    if len(recommendation.groups) > 1:
        is_eligible &= np.isin(names, [str(name) for name in group.subjects])
    is_current = np.arange(panel.n_steps) >= panel.time_index.find_step(group.since)
    return panel.observed & is_eligible[:, None] & is_current


def _average_groups(group_values: list[dict[str, Value]], sizes: Sequence[int]) -> dict[str, Value]:
    """Average each policy that is in all of `group_values`, weighted by `sizes`."""
    return {
        name: Value.from_weighted_mean([values[name] for values in group_values], sizes)
        for name in (RECOMMENDED, ALL_DATA, LOGGED)
        if all(name in values for values in group_values)
    }


def _serialize_values(values: Values) -> dict[str, Any]:
    return {
        "values": {name: value.to_dict() for name, value in values.values.items()},
        "gains": {name: gain.to_dict() for name, gain in values.gains.items()},
    }
