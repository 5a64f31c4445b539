"""Execution of a study's tasks in this process, in local worker processes, or on a Dask cluster."""

import gc
import os
import signal
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, ThreadPoolExecutor, as_completed
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import import_module
from typing import Any

import numpy as np
lazy import loky

from hexcommon.errors import InputError
lazy from dispatch.study.cluster import open_cluster

_WORKER_ENVIRONMENT = {
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    # Otherwise loky would treat the memory of a large day as a leak.
    "LOKY_MAX_MEMORY_LEAK_SIZE": "1e15",
}
_THREADS_PER_WORKER = 3
_PARENT_POLL_INTERVAL_S = 0.2
_STDOUT_FD = 1
_STDERR_FD = 2


@dataclass(frozen=True)
class WorkerPool:
    """Runs tasks on `executor`, which has `worker_count` workers, or in this process if `executor` is None."""

    executor: Executor | None = None
    worker_count: int = 1

    def run_task[T](self, function: Callable[..., T], *args: Any) -> T:
        """Call `function(*args)` on a worker, and wait for the result."""
        if self.executor is None:
            return function(*args)
        return self.executor.submit(function, *args).result()

    def map_tasks[T](self, function: Callable[[Any], T], arguments: Iterable[Any]) -> list[T]:
        """Call `function` on the workers with each of `arguments`, and return the results in order."""
        if self.executor is None:
            return list(map(function, arguments))
        return list(self.executor.map(function, arguments))

    def run_in_threads(
        self, function: Callable[..., object], argument_tuples: Iterable[tuple[Any, ...]]
    ) -> None:
        """Call `function` concurrently in this process with each of `argument_tuples`.

        `function` is expected to spend most of its time waiting in `run_task`.
        """
        if self.executor is None:
            for arguments in argument_tuples:
                function(*arguments)
            return
        threads = ThreadPoolExecutor(_THREADS_PER_WORKER * self.worker_count)
        try:
            futures = [threads.submit(function, *arguments) for arguments in argument_tuples]
            for future in as_completed(futures):
                future.result()
        finally:
            threads.shutdown(wait=False, cancel_futures=True)


@contextmanager
def open_workers(jobs: int | None = None, scheduler: str | None = None) -> Iterator[WorkerPool]:
    """Yield the workers of the Dask `scheduler`, or else `jobs` local processes, by default one per core.

    Local processes are killed when the block ends.
    """
    if jobs is not None and jobs < 1:
        raise InputError(f"--jobs is the number of processes, and must be at least 1, got {jobs}.")
    if scheduler:
        if jobs is not None:
            raise InputError("--jobs counts local processes, and would do nothing with --scheduler.")
        with open_cluster(scheduler) as cluster:
            yield WorkerPool(cluster, cluster.slot_count)
        return

    process_count = jobs or loky.cpu_count()
    if process_count == 1:
        yield WorkerPool()
        return
    executor = loky.ProcessPoolExecutor(
        process_count,
        job_reducers={np.memmap: _reduce_memmap},
        result_reducers={},
        initializer=_initialize_worker,
        initargs=(os.getpid(),),
        env=dict(_WORKER_ENVIRONMENT),
    )
    try:
        yield WorkerPool(executor, process_count)
    except loky.BrokenProcessPool as error:
        raise InputError(
            f"A worker process died ({str(error).splitlines()[0]}) Fewer --jobs need less memory. "
            "With --out, the same command resumes from the finished runs."
        ) from error
    finally:
        executor.shutdown(kill_workers=True)


def _reduce_memmap(array: np.memmap) -> tuple[Any, ...]:
    """Pickle `array` by file name, so that a local worker maps past days and does not receive a copy per run."""
    return np.load, (array.filename, "r")


def _initialize_worker(parent_pid: int) -> None:
    """Set up a worker process, which leaves Ctrl-C to `parent_pid` and exits if that process is killed."""
    import_module("dispatch.study.tasks")
    # loky collects garbage after each task, and freezing excludes the imported libraries from that scan.
    gc.freeze()
    # What a policy prints must not be mixed into the output of --json.
    os.dup2(_STDERR_FD, _STDOUT_FD)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_exit_with_parent, args=(parent_pid,), daemon=True).start()


def _exit_with_parent(parent_pid: int) -> None:
    while os.getppid() == parent_pid:
        time.sleep(_PARENT_POLL_INTERVAL_S)
    os._exit(1)
