"""Interpretable policies for the data that still apply, and their JSON file format."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from hexcommon.errors import InputError
from hexcommon.files import write_atomically
from stationarity.data_selection import Choice, choose_data
from stationarity.nuisance.structure import detect_nuisance
from stationarity.panel import Panel
from stationarity.policies.decision_tree import Rule
from stationarity.policies.policy_tree import DEFAULT_RULE_DEPTH, MAX_RULE_DEPTH, learn_rule
from stationarity.policies.values import MIN_SCORED_SUBJECTS
from stationarity.validation import check_fraction, check_integer, check_seed

FILE_FORMAT = "hexdispatch panel policy"
FILE_VERSION = 1
MAX_FILE_BYTES = 100_000_000
DEFAULT_HOLDOUT = 0.4
HOLDOUT_STREAM = 2


@dataclass(frozen=True)
class GroupPolicy:
    """The policy of one group of subjects.

    Attributes
    ----------
    subjects : list
        The names of the subjects.
    since : number or str
        The time from which the data were used.
    rule : Rule
        The policy.
    """

    subjects: list[Any]
    since: Any
    rule: Rule

    def to_dict(self) -> dict[str, Any]:
        """Return the group in the format of a policy file."""
        return {"since": self.since, "rule": self.rule.to_dict(), "subjects": self.subjects}

    @classmethod
    def from_dict(cls, table: dict[str, Any]) -> GroupPolicy:
        """Build a group from `table`, which is in the format of `to_dict`."""
        return cls(list(table["subjects"]), table["since"], Rule.from_dict(table["rule"]))


@dataclass(frozen=True)
class Recommendation:
    """A rule for each group of subjects, and for comparison a rule learned from all the data.

    Attributes
    ----------
    groups : tuple of GroupPolicy
        The policy of each group.
    all_data : Rule
        The rule learned without regard to change points or clusters.
    fitted : list
        The names of the subjects that any rule was fitted to.
    gamma : float
        The discount factor per step.
    adjust : bool
        Whether adjustment for nuisance effects was enabled.
    adjusted_for : tuple of str
        The nuisance effects that were detected.
    notes : tuple of str
        Warnings about data that were not used.
    columns : dict
        The options with which the panel's file was read, if it came from a file.
    """

    groups: tuple[GroupPolicy, ...]
    all_data: Rule
    fitted: list[Any]
    gamma: float
    adjust: bool
    adjusted_for: tuple[str, ...]
    notes: tuple[str, ...] = ()
    columns: dict[str, Any] = field(default_factory=dict)

    def to_dict(self) -> dict[str, Any]:
        """Return the contents of the policy file."""
        return {
            "format": FILE_FORMAT,
            "version": FILE_VERSION,
            "groups": [group.to_dict() for group in self.groups],
            "all_data": self.all_data.to_dict(),
            "fitted": self.fitted,
            "gamma": self.gamma,
            "adjust": self.adjust,
            "adjusted_for": self.adjusted_for,
            "notes": self.notes,
            "columns": self.columns,
        }

    def save(self, path: str | Path, overwrite: bool = False) -> None:
        """Write the recommendation as JSON.

        Parameters
        ----------
        path : str or Path
            The file to write.
        overwrite : bool, default False
            Whether to replace an existing policy file. No other type of file is ever replaced.

        Raises
        ------
        InputError
            If `path` exists and may not be replaced.
        """
        check_replaceable(Path(path), overwrite)
        with write_atomically(path, overwrite) as temporary_path:
            text = json.dumps(self.to_dict(), indent=1, ensure_ascii=False, default=str)
            temporary_path.write_text(text, encoding="utf-8")

    @classmethod
    def load(cls, path: str | Path) -> Recommendation:
        """Read a file that `save` wrote.

        Parameters
        ----------
        path : str or Path
            The file to read.

        Returns
        -------
        Recommendation
            The saved recommendation.

        Raises
        ------
        InputError
            If `path` is not a policy file, or has a later version of the format.
        """
        try:
            table = _read_policy_file(Path(path))
            if table["version"] <= FILE_VERSION:
                return cls(
                    groups=tuple(GroupPolicy.from_dict(group) for group in table["groups"]),
                    all_data=Rule.from_dict(table["all_data"]),
                    fitted=list(table["fitted"]),
                    gamma=float(table["gamma"]),
                    adjust=bool(table["adjust"]),
                    adjusted_for=tuple(table["adjusted_for"]),
                    notes=tuple(table["notes"]),
                    columns=dict(table["columns"]),
                )
        except ValueError, LookupError, TypeError, RecursionError:
            raise InputError(f"{path} is not a policy that `dispatch stationarity learn` wrote.") from None
        raise InputError(f"{path} was written by a later Hexdispatch. Upgrade to use it.")


def recommend(
    panel: Panel,
    choice: Choice | None = None,
    *,
    holdout: float = DEFAULT_HOLDOUT,
    gamma: float = 0.9,
    depth: int = DEFAULT_RULE_DEPTH,
    adjust: bool = True,
    seed: int = 0,
) -> Recommendation:
    """Learn a rule for each selected rectangle, holding out some subjects for evaluation.

    Parameters
    ----------
    panel : Panel
        The data.
    choice : Choice, optional
        The rectangles. The default is the result of `choose_data`.
    holdout : float, default 0.4
        The fraction of each rectangle's subjects to hold out. A group of fewer than 6 holds out none.
    gamma, depth, adjust
        As in `learn_rule`.
    seed : int, default 0
        The seed of the holdout, and of `choose_data`.

    Returns
    -------
    Recommendation
        The rule of each group, and the rule learned from all the data.

    Raises
    ------
    InputError
        If an argument is invalid, or if the data cannot be analyzed.
    """
    check_learning_options(holdout, depth, seed)
    if choice is None:
        choice = choose_data(panel, gamma=gamma, adjust=adjust, seed=seed)
    is_training, holdout_notes = _draw_training_subjects(panel, choice, holdout, seed)

    def learn_from_mask(mask: np.ndarray) -> Rule:
        return learn_rule(panel, weights=mask, gamma=gamma, depth=depth, adjust=adjust)

    groups = tuple(
        GroupPolicy(
            subjects=[panel.subjects[index] for index in rectangle.subjects],
            since=panel.times[rectangle.start],
            rule=learn_from_mask(rectangle.mask(panel) & is_training[:, None]),
        )
        for rectangle in choice.rectangles
    )
    return Recommendation(
        groups=groups,
        all_data=learn_from_mask(is_training[:, None])
        if choice.changed or len(groups) > 1
        else groups[0].rule,
        fitted=[panel.subjects[index] for index in np.flatnonzero(is_training)],
        gamma=gamma,
        adjust=adjust,
        adjusted_for=detect_nuisance(panel.get_observations(), panel.time_index, adjust).labels,
        notes=(*choice.notes, *holdout_notes),
    )


def check_learning_options(holdout: float, depth: int, seed: int) -> None:
    """Validate `holdout`, `depth` and `seed`, so that an error is raised before the slow selection of data."""
    check_fraction("holdout", holdout, allow_zero=True)
    check_integer("depth", depth, 0, MAX_RULE_DEPTH)
    check_seed(seed)


def check_replaceable(path: Path, overwrite: bool) -> None:
    """Raise `InputError` if `path` is a directory, or if `overwrite` would replace a file that is not a policy."""
    if path.is_dir():
        raise InputError(f"{path} is a directory. Name the policy's file.")
    if overwrite and path.exists():
        Recommendation.load(path)


def _read_policy_file(path: Path) -> dict[str, Any]:
    """Parse the JSON at `path`. Raises `ValueError` if it is too large or is in another format."""
    if path.stat().st_size > MAX_FILE_BYTES:
        raise ValueError(f"{path} is larger than {MAX_FILE_BYTES:,} bytes.")
    table = json.loads(path.read_bytes())
    if table["format"] != FILE_FORMAT:
        raise ValueError(f"format must be {FILE_FORMAT!r}; got {table['format']!r}.")
    return table


def _draw_training_subjects(
    panel: Panel, choice: Choice, holdout: float, seed: int
) -> tuple[np.ndarray, list[str]]:
    """Return whether each subject is used for training, and a warning for each group too small for `holdout`."""
    is_training = np.ones(panel.n_subjects, bool)
    if not holdout:
        return is_training, []
    rng = np.random.default_rng([seed, HOLDOUT_STREAM])
    notes = []
    for label, rectangle in enumerate(choice.rectangles):
        members = np.flatnonzero((panel.observed & rectangle.mask(panel)).any(axis=1))
        if len(members) < 2 * MIN_SCORED_SUBJECTS:
            group_name = f"Cluster {label}" if len(choice.rectangles) > 1 else "The segment"
            notes.append(
                f"{group_name} has too few subjects to keep any aside, so its policy needs new ones to be scored."
            )
            continue
        holdout_count = np.clip(
            round(holdout * len(members)), MIN_SCORED_SUBJECTS, len(members) - MIN_SCORED_SUBJECTS
        )
        is_training[rng.choice(members, holdout_count, replace=False)] = False
    return is_training, notes
