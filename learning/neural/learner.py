"""TD learning of the value network, as a Lightning module."""

from collections.abc import Sequence
from typing import override

import numpy as np
import torch
from pytorch_lightning import LightningModule
from torch import Tensor

from hexcommon.errors import InputError
from learning.neural.checkpoint import Checkpoint, TrainingState
from learning.neural.network import ValueNetwork
from learning.neural.penalty import ConcordancePenalty
from learning.neural.targets import TargetBuilder
from learning.transitions import Transitions
from learning.values import Values

LEARNING_RATE_DECAY_PER_EPOCH = 0.9
# An epoch counts as an improvement if it lowers the held-out error by more than this fraction.
MIN_IMPROVEMENT = 0.002
# Training has diverged if the mean squared error exceeds that of one value per bucket by this much. A network that
# outputs 0 exceeds it by 1.
MAX_EXCESS_ERROR = 0.5


class ValueLearner(LightningModule):
    """Minimises sum (R_gamma + gamma^k V_target(s') - V(s))^2, plus a ridge penalty and the concordance penalty.

    The target network is the network at the start of the epoch. In the first epoch the `pilot` table replaces it,
    which saves the many epochs that rewards would need to propagate back through the day. Values are in units of
    the pilot's mean, so that the settings suit any currency.
    """

    def __init__(
        self, days: Sequence[Transitions], pilot: Values, source: Values | None, checkpoint: Checkpoint | None
    ) -> None:
        super().__init__()
        self.config = pilot.rules.neural
        self.completed_epochs = 0
        self._epochs_without_improvement = 0
        self._checkpoint = checkpoint
        self._target_builder = TargetBuilder(days, pilot)

        buckets = self._target_builder.buckets
        visits = pilot.visits[buckets]
        self._pilot_rows = pilot.table[buckets]
        self._value_unit = np.average(self._pilot_rows, weights=visits)
        bucket_means = np.average(self._pilot_rows, axis=1, weights=visits + 1e-9) / self._value_unit
        self.network = ValueNetwork(pilot.cells, buckets, bucket_means, pilot.rules)

        self._penalty_weight = pilot.rules.weight or 0.0
        self._penalty = None
        if source and self._penalty_weight:
            is_visited = source.visits[buckets] > 0
            if is_visited.any():
                self._penalty = ConcordancePenalty(
                    source.table[buckets] / self._value_unit, is_visited, pilot.rules.margin
                )

        self._adam = torch.optim.Adam(self.network.parameters(), betas=(0.9, 0.99), fused=True)
        for parameter in self.network.parameters():
            # Adam would create this state at its first step. It is created here so that a checkpoint can fill it.
            self._adam.state[parameter] = {
                "step": torch.zeros(()),
                "exp_avg": torch.zeros_like(parameter),
                "exp_avg_sq": torch.zeros_like(parameter),
            }
        if checkpoint:
            self._restore_checkpoint(checkpoint)

    @property
    def is_finished(self) -> bool:
        """Whether training has reached the epoch limit, or has stopped early."""
        return (
            self.completed_epochs >= self.config.epochs
            or self._epochs_without_improvement >= self.config.patience
        )

    def compute_values(self) -> Values:
        """Return the network's current values as a table for the whole day."""
        return self._target_builder.build_values(self._tabulate_network())

    @override
    def configure_optimizers(self) -> torch.optim.Optimizer:
        return self._adam

    @override
    def on_train_start(self) -> None:
        # Lightning leaves the step counts on the CPU, but fused Adam requires them on the parameters' device.
        for state in self._adam.state.values():
            state["step"] = state["step"].to(self.device)

    @override
    def on_train_epoch_start(self) -> None:
        rows = self._tabulate_network()
        target_rows = rows if self.completed_epochs else self._pilot_rows
        training, self._held_out = self._target_builder.compute_targets(target_rows)
        self._initial_error = self._compute_held_out_error(rows)
        # As in Bayesian ridge regression, the prior has more weight when the targets are noisier.
        noise_variance = self._initial_error / np.count_nonzero(self._held_out.visits) / self._value_unit**2
        self._ridge_weight = self.config.shrinkage * noise_variance
        mean_targets = training.sums / np.maximum(training.visits, 1) / self._value_unit
        self._mean_targets = torch.tensor(mean_targets, dtype=torch.float32, device=self.device)
        self._visits = torch.tensor(training.visits, dtype=torch.float32, device=self.device)
        self._transition_count = max(training.visits.sum(), 1)
        # Seeding by epoch makes a resumed run identical to an uninterrupted one.
        self._rng = np.random.default_rng([self.config.seed, self.completed_epochs])

    def training_step(self, step: int) -> Tensor:
        if self.completed_epochs:
            rate_factor = LEARNING_RATE_DECAY_PER_EPOCH**self.completed_epochs
        else:
            # Adam's first steps move every parameter by the full learning rate, so the first epoch is a warm-up.
            rate_factor = (step + 1) / self.config.steps
        self._adam.param_groups[0]["lr"] = self.config.learning_rate * rate_factor
        values = self.network()
        loss = (
            self._compute_training_error(values) + self._ridge_weight * self.network.compute_ridge_penalty()
        )
        if self._penalty:
            loss = loss + self._penalty_weight * self._penalty(values, self._rng)
        return loss / self._transition_count

    @override
    def on_train_epoch_end(self) -> None:
        self._check_convergence()
        # Errors against different targets are not comparable, so both errors use the targets of this epoch.
        final_error = self._compute_held_out_error(self._tabulate_network())
        if final_error < (1 - MIN_IMPROVEMENT) * self._initial_error:
            self._epochs_without_improvement = 0
        else:
            self._epochs_without_improvement += 1
        self.completed_epochs += 1
        if self._checkpoint:
            self._checkpoint.save_state(self._export_state())
        self.trainer.should_stop = self.is_finished

    def _compute_training_error(self, values: Tensor) -> Tensor:
        return (self._visits * (values - self._mean_targets).square()).sum()

    def _compute_held_out_error(self, rows: np.ndarray) -> float:
        sums, visits = self._held_out
        return float(((sums - visits * rows) ** 2 / np.maximum(visits, 1)).sum())

    @torch.no_grad()
    def _check_convergence(self) -> None:
        baseline_error = self._compute_training_error(self.network.bucket_means[:, None])
        excess_error = self._compute_training_error(self.network()) - baseline_error
        # The negation also catches NaN.
        if not excess_error / self._transition_count < MAX_EXCESS_ERROR:
            settings = f"learning.neural.learning_rate (now {self.config.learning_rate:g})"
            if self._penalty:
                settings += f" or learning.weight (now {self._penalty_weight:g})"
            raise InputError(f"The network's training diverged. Lower {settings}.")

    @torch.no_grad()
    def _tabulate_network(self) -> np.ndarray:
        """Return the values of the covered buckets, in the currency of the fares."""
        return self.network().cpu().numpy().astype(float) * self._value_unit

    def _get_state_tensors(self) -> dict[str, Tensor]:
        """Return the parameters and their Adam state under their checkpoint keys, without copying them."""
        return {
            f"{name}.{part}": tensor.detach()
            for name, parameter in self.network.named_parameters()
            for part, tensor in {"weights": parameter, **self._adam.state[parameter]}.items()
        }

    def _export_state(self) -> TrainingState:
        arrays = {name: tensor.cpu().numpy() for name, tensor in self._get_state_tensors().items()}
        return arrays | {"progress": np.array([self.completed_epochs, self._epochs_without_improvement])}

    def _restore_checkpoint(self, checkpoint: Checkpoint) -> None:
        state = checkpoint.load_state(self._export_state())
        if state is None:
            return
        self.completed_epochs, self._epochs_without_improvement = state["progress"].tolist()
        for name, tensor in self._get_state_tensors().items():
            tensor.copy_(torch.from_numpy(state[name]))
