"""A Dask cluster as a `concurrent.futures` executor. Its workers need no shared file system."""

import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Executor, Future, ThreadPoolExecutor
from contextlib import contextmanager
from importlib.util import find_spec
from typing import Any

import cloudpickle
lazy from distributed import Client, KilledWorker

from hexcommon.errors import InputError

CONNECT_TIMEOUT_S = 10
# How long a study waits while no worker is connected.
WORKER_TIMEOUT_S = 30.0
POLL_INTERVAL_S = 2.0
_MIN_SLOT_COUNT = 2
_THREADS_PER_SLOT = 3


class ClusterLostError(RuntimeError):
    """The cluster cannot run tasks. It is not an InputError, which a study would attribute to one policy."""


class DaskExecutor(Executor):
    """Runs tasks through `client`, which is connected to `address`. The constructor waits for a first worker."""

    def __init__(self, client: Client, address: str) -> None:
        self._client = client
        self._address = address
        self._no_workers_since_s: float | None = None
        while not self._poll_workers():
            time.sleep(POLL_INTERVAL_S / 4)
        self.slot_count = max(sum(client.nthreads().values()), _MIN_SLOT_COUNT)
        self._waiting_threads = ThreadPoolExecutor(_THREADS_PER_SLOT * self.slot_count)

    def submit[T](self, function: Callable[..., T], /, *args: Any, **kwargs: Any) -> Future[T]:
        # Dask would send a user-defined policy by module name, whereas cloudpickle sends its code.
        pickled_call = cloudpickle.dumps((function, args, kwargs))
        return self._waiting_threads.submit(self._run_remotely, pickled_call)

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        self._waiting_threads.shutdown(wait, cancel_futures=cancel_futures)

    def _run_remotely(self, pickled_call: bytes) -> Any:
        future = self._client.submit(_run_pickled_call, pickled_call, pure=False)
        while True:
            try:
                return future.result(POLL_INTERVAL_S)
            except TimeoutError:
                self._poll_workers()
            except KilledWorker as error:
                raise ClusterLostError(
                    "A run killed every Dask worker that attempted it. Check that the workers have enough memory."
                ) from error
            except CancelledError as error:
                raise self._make_disconnection_error() from error

    def _poll_workers(self) -> bool:
        """Return whether a worker is connected. Raise ClusterLostError after WORKER_TIMEOUT_S without one."""
        try:
            if self._client.nthreads():
                self._no_workers_since_s = None
                return True
        except (OSError, AttributeError) as error:
            # A client that has lost its connection sets its `scheduler` to None, hence AttributeError.
            raise self._make_disconnection_error() from error

        since_s = self._no_workers_since_s
        if since_s is None:
            since_s = time.monotonic()
            self._no_workers_since_s = since_s
            print(
                f"No worker is connected to {self._address}. Waiting up to {WORKER_TIMEOUT_S:g} s.",
                file=sys.stderr,
            )
        if time.monotonic() - since_s > WORKER_TIMEOUT_S:
            raise ClusterLostError(
                f"No worker connected within {WORKER_TIMEOUT_S:g} s. "
                f"Start one with `dask worker {self._address} --nthreads 1`."
            )
        return False

    def _make_disconnection_error(self) -> ClusterLostError:
        return ClusterLostError(f"The connection to the Dask scheduler at {self._address} was lost.")


@contextmanager
def open_cluster(address: str) -> Iterator[DaskExecutor]:
    """Connect to the Dask scheduler at `address`, and convert a ClusterLostError in the block to InputError."""
    if not find_spec("distributed"):
        raise InputError('--scheduler needs the extra `cluster`: pip install ".[cluster]"')
    try:
        client = Client(address, timeout=CONNECT_TIMEOUT_S, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot connect to a Dask scheduler at {address}: {error}") from None
    executor = None
    try:
        with client:
            executor = DaskExecutor(client, address)
            yield executor
    except ClusterLostError as error:
        raise InputError(f"{error} With --out, the same command resumes from the finished runs.") from error
    finally:
        if executor:
            executor.shutdown(wait=False, cancel_futures=True)


def _run_pickled_call(pickled_call: bytes) -> Any:
    function, args, kwargs = cloudpickle.loads(pickled_call)
    return function(*args, **kwargs)
