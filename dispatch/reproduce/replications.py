"""Monte Carlo replications of the stationarity studies."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from dispatch.study.workers import WorkerPool
from stationarity import DataWarning

SEEDS_PER_CONFIGURATION = 10**6


@dataclass(frozen=True)
class Replications:
    """The settings with which each configuration of a study is replicated.

    Attributes
    ----------
    count
        The number of replications.
    seed
        The seed of the first replication.
    workers
        The workers that run the replications.
    progress
        Called with a message before each configuration.
    """

    count: int
    seed: int = 0
    workers: WorkerPool = field(default_factory=WorkerPool)
    progress: Callable[[str], None] = lambda message: None

    def run_configuration(
        self, label: str, run_replication: Callable[[int], Any], configuration_index: int = 0
    ) -> np.ndarray:
        """Call `run_replication` with each seed, and stack the results along the first axis.

        `label` names the configuration in the progress message. Each `configuration_index` has its own range
        of seeds, and therefore its own data.
        """
        self.progress(f"{label}: {self.count} replications")
        first_seed = self.seed + configuration_index * SEEDS_PER_CONFIGURATION
        seeds = range(first_seed, first_seed + self.count)
        results = self.workers.map_tasks(partial(_run_without_data_warnings, run_replication), seeds)
        return np.array(results, dtype=float)


def compute_standard_error(values: np.ndarray) -> float:
    """Return the standard error of the mean of `values`, or NaN if there is only one."""
    return float(values.std(ddof=1) / np.sqrt(len(values))) if len(values) > 1 else np.nan


def _run_without_data_warnings(run_replication: Callable[[int], Any], seed: int) -> Any:
    # Otherwise each of thousands of replications would warn about the occasional split that it skipped.
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DataWarning)
        return run_replication(seed)
