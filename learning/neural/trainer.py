"""Runs Lightning reproducibly and without output, and restores the process-wide state that this changes."""

import logging
import signal
import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import torch
from pytorch_lightning import Trainer
from pytorch_lightning.plugins.environments import LightningEnvironment

from learning.neural.learner import ValueLearner
from learning.values import Values

# All threads of a process share the state that `_override_global_state` changes, and a Dask worker has several.
_GLOBAL_STATE_LOCK = threading.Lock()


def run_training(learner: ValueLearner) -> tuple[Values, str]:
    """Train `learner` until it is finished. Return its values, and the type of device that was used."""
    device = "cuda" if learner.config.device == "auto" and torch.cuda.is_available() else "cpu"
    with _override_global_state():
        if not learner.is_finished:
            _run_trainer(learner, device)
        return learner.compute_values(), device


def _run_trainer(learner: ValueLearner, device: str) -> None:
    trainer = Trainer(
        accelerator=device,
        devices=1,
        max_epochs=learner.config.epochs - learner.completed_epochs,
        barebones=True,
        # Without this plugin, Lightning treats a job under SLURM as distributed.
        plugins=[LightningEnvironment()],
    )
    try:
        trainer.fit(learner, range(learner.config.steps))
    except SystemExit:
        # Lightning converts Ctrl-C to an exit, and SIGTERM to an exit that reports success.
        if trainer.received_sigterm:
            raise SystemExit(128 + signal.SIGTERM) from None
        raise KeyboardInterrupt from None


@contextmanager
def _override_global_state() -> Iterator[None]:
    """Silence Lightning and limit PyTorch to one thread, for the duration of the block."""
    with _GLOBAL_STATE_LOCK, warnings.catch_warnings(), ExitStack() as cleanup:
        warnings.filterwarnings("ignore", module="pytorch_lightning|lightning_fabric")
        for logger in map(logging.getLogger, ("pytorch_lightning", "lightning_fabric")):
            cleanup.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.ERROR)
        # The order of summation, and therefore the rounding, would depend on the number of threads.
        cleanup.callback(torch.set_num_threads, torch.get_num_threads())
        torch.set_num_threads(1)
        yield
