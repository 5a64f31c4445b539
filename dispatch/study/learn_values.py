"""Fitting a value function to transitions, with or without transfer from earlier values."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hexcommon.errors import InputError
from learning import (
    Concordance,
    LearningRules,
    Transitions,
    Values,
    concordance_by_bucket,
    evaluate,
    transfer,
)
from learning import neural as neural_learning


@dataclass(frozen=True)
class Fit:
    """The result of `learn` without a `policy`.

    Attributes
    ----------
    values : Values
        The fitted value function.
    day_count : int
        The number of days in the training data.
    transition_count : int
        The number of transitions in the training data.
    concordance : Concordance or None
        With `earlier`, the concordance between those values and a fit without the transfer penalty.
    concordance_after_transfer : Concordance or None
        With `penalise`, the concordance between the earlier values and `values`.
    notes : list of str
        Messages about the inputs and the training.
    """

    values: Values
    day_count: int
    transition_count: int
    concordance: Concordance | None
    concordance_after_transfer: Concordance | None
    notes: list[str]

    def to_dict(self) -> dict[str, Any]:
        """Return the object that `--json` prints."""
        return {
            "days": self.day_count,
            "transitions": self.transition_count,
            "cells": len(self.values.cells),
            "visited_states": int((self.values.visits > 0).sum()),
            "weight": self.values.rules.weight if self.concordance_after_transfer else None,
            "concordance": _serialize_concordance(self.concordance),
            "concordance_after_transfer": _serialize_concordance(self.concordance_after_transfer),
            "notes": self.notes,
        }


def _serialize_concordance(concordance: Concordance | None) -> dict[str, Any] | None:
    if concordance is None:
        return None
    return {"share": concordance.share, "c": concordance.c, "pairs": concordance.pairs, **vars(concordance)}


def fit_values(
    days: list[Transitions],
    rules: LearningRules,
    *,
    earlier_values: Values | None,
    with_transfer: bool,
    is_neural: bool,
    checkpoint: str | Path | None,
    overwrite: bool,
    input_messages: list[str],
) -> Fit:
    """Fit values to `days`, and measure their concordance with `earlier_values` if those are provided.

    `with_transfer` then fits again with the transfer penalty. `checkpoint` and `overwrite` apply if `is_neural`.
    """
    messages = list(input_messages)
    if is_neural:
        training = neural_learning.evaluate(days, rules, checkpoint, overwrite)
        messages.append(_describe_training(training, "a network"))
        values = training.values
    else:
        values = evaluate(days, rules)
    if not values.visits.any():
        raise InputError("There is nothing to learn from: no driver was on duty while orders arrived.")

    concordance = None
    concordance_after_transfer = None
    if earlier_values:
        concordance = concordance_by_bucket(earlier_values, values)
        if concordance.pairs == 0:
            raise InputError(
                "The --earlier values share no visited states with these days. "
                "Check that they are for the same city and hours."
            )
        if with_transfer:
            if is_neural:
                training = neural_learning.transfer(days, earlier_values, rules, checkpoint, overwrite)
                messages.append(_describe_training(training, "a network with the penalty"))
                values = training.values
            else:
                values = transfer(days, earlier_values, rules)
            concordance_after_transfer = concordance_by_bucket(earlier_values, values)
    transition_count = sum(len(day.rows) for day in days)
    return Fit(values, len(days), transition_count, concordance, concordance_after_transfer, messages)


def _describe_training(training: neural_learning.TrainingResult, model_description: str) -> str:
    resumed_clause = (
        f", {training.resumed_epochs} of them from the checkpoint" if training.resumed_epochs else ""
    )
    return f"Trained {model_description} on {training.device} for {training.epochs} epochs{resumed_clause}."
