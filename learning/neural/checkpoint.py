"""Training checkpoints: NumPy arrays without pickles, stored with a fingerprint of the inputs."""

import hashlib
import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from hexcommon.errors import InputError
from hexcommon.files import write_atomically
from learning.settings import LearningRules
from learning.transitions import Transitions
from learning.values import Values

FORMAT_VERSION = 1
TrainingState = dict[str, np.ndarray]


@dataclass(frozen=True)
class Checkpoint:
    """The checkpoint file of one training run."""

    path: Path
    fingerprint: dict[str, str]  # The result of `compute_fingerprint`.
    overwrite: bool  # Whether a file that cannot be resumed may be replaced.

    def load_state(self, template: TrainingState) -> TrainingState | None:
        """Return the saved state, with the keys, dtypes and shapes of `template`, or None to start from scratch."""
        if not self.path.exists():
            return None
        try:
            with self.path.open("rb") as file, np.load(file, allow_pickle=False) as saved:
                reason = self._describe_mismatch(json.loads(str(saved["about"])))
                if reason is None:
                    return {
                        name: saved[name].astype(array.dtype).reshape(array.shape)
                        for name, array in template.items()
                    }
        except OSError, EOFError, ValueError, LookupError, TypeError, BadZipFile:
            reason = "is damaged, or not a checkpoint"
        if self.overwrite:
            return None
        raise InputError(
            f"{self.path} {reason}. Choose another --checkpoint, or pass --overwrite to replace it."
        )

    def save_state(self, state: TrainingState) -> None:
        """Replace the file atomically with `state`."""
        metadata = json.dumps({"version": FORMAT_VERSION, "inputs": self.fingerprint})
        with write_atomically(self.path, overwrite=True) as temporary_path, temporary_path.open("wb") as file:
            np.savez(file, about=metadata, **state)  # type: ignore[arg-type]

    def _describe_mismatch(self, metadata: dict) -> str | None:
        """Return why a file with `metadata` cannot be resumed, or None if it can."""
        if metadata["version"] != FORMAT_VERSION:
            return "was written by another version of Hexdispatch"
        changed_inputs = [
            name for name, value in self.fingerprint.items() if metadata["inputs"][name] != value
        ]
        if changed_inputs:
            return f"contains a training run that differs from this one in: {', '.join(changed_inputs)}"
        return None


def compute_fingerprint(
    days: Sequence[Transitions], rules: LearningRules, source: Values | None = None
) -> dict[str, str]:
    """Return a value or hash for each input of a training run. The keys are stored, and name the inputs in messages."""
    used_keys = {"gamma", "bucket_s"}
    if source:
        used_keys |= {"weight", "margin"}
    fingerprint = {f"learning.{key}": str(value) for key, value in rules if key in used_keys}
    fingerprint |= {f"learning.neural.{key}": str(value) for key, value in rules.neural if key != "device"}
    fingerprint["the days' transitions"] = _hash_arrays(
        array for day in days for array in (day.rows, day.cells, np.array(day.covered_s))
    )
    if source:
        fingerprint["the earlier values"] = _hash_arrays([source.table, source.visits, source.cells])
    return fingerprint


def _hash_arrays(arrays: Iterable[np.ndarray]) -> str:
    digest = hashlib.sha256()
    for array in arrays:
        digest.update(array.tobytes())
    return digest.hexdigest()
