"""A temporary directory with the lifetime of the object that owns it."""

import os
import shutil
import tempfile
import weakref
from functools import cached_property
from pathlib import Path


class LazyTemporaryDirectory:
    """A directory that is created on first access to `path`, and removed when this object is garbage-collected."""

    @cached_property
    def path(self) -> Path:
        """The path of the directory."""
        path = Path(tempfile.mkdtemp(prefix="hexdispatch-"))
        weakref.finalize(self, _remove_directory, path, os.getpid())
        return path


def _remove_directory(path: Path, owner_pid: int) -> None:
    # A forked worker inherits the finalizer, but must not remove its parent's directory.
    if os.getpid() == owner_pid:
        shutil.rmtree(path, ignore_errors=True)
