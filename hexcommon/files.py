"""Atomic writes that never overwrite existing output unless the caller asks."""

import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from hexcommon.errors import InputError


def check_output_path(path: Path, overwrite: bool = False) -> None:
    """Raise InputError if `path` is a file or a non-empty directory, unless `overwrite` is set.

    Call it before long work, so that the command fails early.
    """
    is_occupied = any(path.iterdir()) if path.is_dir() else path.exists()
    if is_occupied and not overwrite:
        raise InputError(f"{path} already exists. Choose another --out, or pass --overwrite to replace it.")


def check_not_input(path: Path, inputs: Iterable[str | Path]) -> None:
    """Raise InputError if the output `path` is the same file as one of `inputs`, including through a link."""
    if path.is_file() and any(Path(name).is_file() and path.samefile(name) for name in inputs):
        raise InputError(f"{path} is an input, and a result would replace it. Choose another --out.")


@contextmanager
def write_atomically(path: str | Path, overwrite: bool = False) -> Iterator[Path]:
    """Yield a temporary path for a file or directory, and move it to `path` if the block succeeds.

    If `path` is an existing directory and `overwrite` is set, only files of the same names are replaced.
    """
    path = Path(path).absolute()
    check_output_path(path, overwrite)
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_directory = Path(tempfile.mkdtemp(prefix=".draft-", dir=path if path.is_dir() else path.parent))
    try:
        temporary_path = temporary_directory / (path.name or "output")
        yield temporary_path
        for file in temporary_path.iterdir() if temporary_path.is_dir() else [temporary_path]:
            with file.open("ab") as stream:
                # Flush before the rename, or a crash could leave an incomplete file under the final name.
                os.fsync(stream.fileno())
        if temporary_path.is_dir() and path.is_dir():
            for file in temporary_path.iterdir():
                file.replace(path / file.name)
        else:
            check_output_path(path, overwrite)
            temporary_path.replace(path)
    finally:
        shutil.rmtree(temporary_directory)
