"""The message that explains why the first run on a machine is slow."""

import sys
import time
from pathlib import Path
from typing import Any, override

from numba.core import event

# Worker processes compile at the same time, so the time of the last message is shared through a file.
MIN_NOTICE_INTERVAL_S = 120


class _CompileListener(event.Listener):
    """Prints the message when one of `dispatchers` is compiled, which happens only after a cache miss."""

    def __init__(self) -> None:
        self.dispatchers: set[Any] = set()

    @override
    def on_start(self, compile_event: event.Event) -> None:
        dispatcher = compile_event.data["dispatcher"]
        if dispatcher not in self.dispatchers:
            return
        markers = [Path(each.stats.cache_path, "compile-notice") for each in self.dispatchers]
        latest_notice_s = max((marker.stat().st_mtime for marker in markers if marker.exists()), default=0)
        if time.time() - latest_notice_s > MIN_NOTICE_INTERVAL_S:
            print("Compiling for this machine; later runs start at once.", file=sys.stderr)
        Path(dispatcher.stats.cache_path, "compile-notice").touch()

    @override
    def on_end(self, compile_event: event.Event) -> None:
        pass


_LISTENER = _CompileListener()
event.register("numba:compile", _LISTENER)


def announce_compilation(dispatcher: Any) -> None:
    """Print a message if `dispatcher` has to be compiled."""
    _LISTENER.dispatchers.add(dispatcher)
