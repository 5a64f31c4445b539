"""The counterparts of `learning.evaluate` and `learning.transfer` that fit a network instead of a table."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import Path

import learning
from hexcommon.errors import InputError
from learning.neural.checkpoint import Checkpoint, compute_fingerprint
from learning.settings import LearningRules
from learning.transitions import Transitions
from learning.values import Values
lazy from learning.neural.learner import ValueLearner
lazy from learning.neural.trainer import run_training


@dataclass(frozen=True)
class TrainingResult:
    """The values of a trained network, and a summary of its training.

    Attributes
    ----------
    values : Values
        The network's output for every state.
    epochs : int
        The total number of epochs.
    resumed_epochs : int
        The number of those epochs that were loaded from a checkpoint.
    device : str
        "cpu" or "cuda".
    """

    values: Values
    epochs: int
    resumed_epochs: int
    device: str


def evaluate(
    days: Sequence[Transitions],
    rules: LearningRules,
    checkpoint: str | Path | None = None,
    overwrite: bool = False,
) -> TrainingResult:
    """Train a value network on the squared TD error, as CVNet does (Tang et al. 2019, arXiv 2106.04493).

    The error of a transition is (R_gamma + gamma^k V_target(s') - V(s))^2.

    Parameters
    ----------
    days : sequence of Transitions
        The days to learn from.
    rules : LearningRules
        The settings. `rules.neural` configures the network, and `rules.smoothing` is ignored.
    checkpoint : str or Path, optional
        A directory in which the state is saved after each epoch, and from which training resumes.
    overwrite : bool, default False
        Whether to replace a checkpoint that is damaged or was made from other inputs.

    Returns
    -------
    TrainingResult
        The tabulated `values`, and a summary of the training.

    Raises
    ------
    InputError
        If the extra `neural` is not installed, `days` is empty or does not match `rules`, the checkpoint cannot
        be resumed, or training diverges.
    """
    require_extra()
    checkpoint_file = None
    if checkpoint:
        checkpoint_file = Checkpoint(
            Path(checkpoint, "plain.npz"), compute_fingerprint(days, rules), overwrite
        )
    pilot = learning.evaluate(days, _make_pilot_rules(rules))
    return _train_network(days, pilot, None, checkpoint_file)


def transfer(
    days: Sequence[Transitions],
    source: Values,
    rules: LearningRules,
    checkpoint: str | Path | None = None,
    overwrite: bool = False,
) -> TrainingResult:
    """Train a value network as `evaluate` does, with the concordance penalty of `learning.transfer`.

    Parameters
    ----------
    days : sequence of Transitions
        The target days.
    source : Values
        The values of an earlier period.
    rules : LearningRules
        The settings. The penalty weight is `rules.weight`, or else the one that cross-validation chooses for
        the table.
    checkpoint : str or Path, optional
        A directory in which the state is saved after each epoch, and from which training resumes.
    overwrite : bool, default False
        Whether to replace a checkpoint that is damaged or was made from other inputs.

    Returns
    -------
    TrainingResult
        The tabulated `values`, and a summary of the training.

    Raises
    ------
    InputError
        If `rules.epsilon` is set, or `source` has another bucket length, and in the cases that `evaluate` lists.
    """
    require_extra()
    if rules.epsilon is not None:
        raise InputError(
            f"A network cannot guarantee the bound learning.epsilon = {rules.epsilon:g}. "
            "Unset it, or set learning.weight instead."
        )
    checkpoint_file = None
    if checkpoint:
        checkpoint_file = Checkpoint(
            Path(checkpoint, "transfer.npz"), compute_fingerprint(days, rules, source), overwrite
        )
    pilot = learning.transfer(days, source, _make_pilot_rules(rules))
    return _train_network(days, pilot, learning.rescaled(source, pilot), checkpoint_file)


def require_extra() -> None:
    """Raise InputError unless PyTorch and Lightning are installed. Neither is imported."""
    if not all(map(find_spec, ("torch", "pytorch_lightning"))):
        raise InputError('Training a network needs the extra `neural`: pip install ".[neural]"')


def _make_pilot_rules(rules: LearningRules) -> LearningRules:
    """Restore the default smoothing, because an unsmoothed table has 0 in unvisited states and starts far too low."""
    return rules.model_copy(update={"smoothing": LearningRules().smoothing})


def _train_network(
    days: Sequence[Transitions], pilot: Values, source: Values | None, checkpoint: Checkpoint | None
) -> TrainingResult:
    has_income = (pilot.table * pilot.visits).sum() > 0
    if not has_income:
        return TrainingResult(replace(pilot, table=0 * pilot.table), epochs=0, resumed_epochs=0, device="cpu")

    learner = ValueLearner(days, pilot, source, checkpoint)
    resumed_epochs = learner.completed_epochs
    values, device = run_training(learner)
    return TrainingResult(values, learner.completed_epochs, resumed_epochs, device)
