"""The complete analysis of a panel: whether, when and for whom it changed, what changed, and the new policy."""

from dataclasses import dataclass
from typing import Any

from hexcommon.errors import InputError
from stationarity.data_selection import Choice, choose_data
from stationarity.differences import Difference, what_changed
from stationarity.evaluation import Evaluation, evaluate_recommendation
from stationarity.panel import Panel
from stationarity.policies.policy_tree import DEFAULT_RULE_DEPTH
from stationarity.recommendation import DEFAULT_HOLDOUT, Recommendation, check_learning_options, recommend


@dataclass(frozen=True)
class Diagnosis:
    """The result of `diagnose`.

    Attributes
    ----------
    panel : Panel
        The data.
    choice : Choice
        The selected data, with the segment scan and the clustering.
    differences : tuple of list of Difference
        What changed, for each rectangle of `choice`.
    recommendation : Recommendation
        The learned rules.
    evaluation : Evaluation or None
        The values of the rules, or None if there are too few subjects to hold any out.
    notes : tuple of str
        Warnings from all of the analyses.
    """

    panel: Panel
    choice: Choice
    differences: tuple[list[Difference], ...]
    recommendation: Recommendation
    evaluation: Evaluation | None
    notes: tuple[str, ...]

    @property
    def adjusted_for(self) -> tuple[str, ...]:
        """The nuisance effects that the analyses adjusted for."""
        return self.recommendation.adjusted_for

    def to_dict(self) -> dict[str, Any]:
        """Return the main results, for JSON output."""
        groups = [
            {
                "start": rectangle.start,
                "differences": [difference.to_dict() for difference in differences],
                **group.to_dict(),
            }
            for rectangle, differences, group in zip(
                self.choice.rectangles, self.differences, self.recommendation.groups, strict=True
            )
        ]
        segment = self.choice.segment
        return {
            "changed": self.choice.changed,
            "groups": groups,
            "windows": segment.windows if segment else None,
            "p_values": segment.p_values if segment else None,
            "evaluation": self.evaluation.to_dict() if self.evaluation else None,
        }


def diagnose(
    panel: Panel,
    *,
    holdout: float = DEFAULT_HOLDOUT,
    gamma: float = 0.9,
    alpha: float = 0.01,
    depth: int = DEFAULT_RULE_DEPTH,
    adjust: bool = True,
    seed: int = 0,
) -> Diagnosis:
    """Run `choose_data`, `what_changed`, `recommend` and `evaluate_recommendation`, in that order.

    Parameters
    ----------
    panel, gamma, alpha, adjust, seed
        As in `choose_data`.
    holdout, depth
        As in `recommend`.

    Returns
    -------
    Diagnosis
        The results of all four functions.

    Raises
    ------
    InputError
        If an argument is invalid, or if no window of `panel` can be tested.
    """
    check_learning_options(holdout, depth, seed)
    choice = choose_data(panel, gamma=gamma, alpha=alpha, adjust=adjust, seed=seed)
    differences = tuple(what_changed(panel, rectangle, adjust, at_least=1) for rectangle in choice.rectangles)
    recommendation = recommend(
        panel, choice, holdout=holdout, gamma=gamma, depth=depth, adjust=adjust, seed=seed
    )
    try:
        evaluation = evaluate_recommendation(panel, recommendation)
        evaluation_notes = evaluation.notes
    except InputError as error:
        evaluation = None
        evaluation_notes = (str(error),)
    return Diagnosis(
        panel, choice, differences, recommendation, evaluation, recommendation.notes + evaluation_notes
    )
