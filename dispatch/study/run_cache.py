"""The on-disk cache of a study's finished runs, from which it resumes after an interruption."""

import hashlib
import json
import re
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd
from filelock import FileLock, Timeout

from dispatch.results.record import RECORD_FILE, read_record
from dispatch.study.fingerprint import CODE_KEY, VERSION_KEY, Fingerprint, compute_release_fingerprint
from hexcommon.errors import InputError
from hexcommon.files import write_atomically
from learning.settings import LearningRules
from learning.transitions import DayRecord, Transitions

type RunTables = dict[str, pd.DataFrame]

# Paths relative to a study's output directory.
_WORK_DIRECTORY = Path(".work")
_CACHE_DIRECTORY = _WORK_DIRECTORY / "runs"
_LOCK_FILE = _WORK_DIRECTORY / "lock"
_FINGERPRINT_FILE_NAME = "inputs.json"
# The names of the files that a cache writes. No other file is ever deleted.
_CACHE_FILE_NAME = re.compile(
    r"\d+-[-\d]{10}-[\da-f]{16}\..+|(\d+-(source|target)|windows|districts)\.parquet|inputs\.json"
)


def make_run_key(seed: int, policy_name: str, day: date) -> str:
    """Return the cache key of a run, which is a valid file name for any `policy_name`."""
    return f"{seed}-{day}-{hashlib.sha256(policy_name.encode()).hexdigest()[:16]}"


@dataclass(frozen=True)
class RunCache:
    """The tables and transitions of finished runs in `directory`. Files are written atomically, without pickles."""

    directory: Path

    def has_run(self, key: str) -> bool:
        return (self.directory / f"{key}.npz").exists()

    def save_run(self, key: str, tables: RunTables) -> None:
        records: dict[str, Any] = {name: table.to_records(index=False) for name, table in tables.items()}
        self.write_file(f"{key}.npz", lambda file: np.savez(file, **records))

    def load_run(self, key: str) -> RunTables:
        with np.load(self.directory / f"{key}.npz") as records:
            return {name: pd.DataFrame(records[name]) for name in records}

    def has_transitions(self, key: str) -> bool:
        return (self.directory / f"{key}.rows.npy").exists()

    def save_transitions(self, key: str, transitions: Transitions) -> None:
        orders, shifts, ordinal = transitions.record
        metadata: dict[str, Any] = {
            "cells": transitions.cells,
            "covered_s": transitions.covered_s,
            "shifts": shifts,
            "ordinal": ordinal,
        }
        self.write_file(f"{key}.about.npz", lambda file: np.savez(file, **metadata))
        self.write_file(f"{key}.orders.npy", lambda file: np.save(file, orders))
        # The rows are written last, because `has_transitions` checks only for them.
        self.write_file(f"{key}.rows.npy", lambda file: np.save(file, transitions.rows))

    def load_transitions(self, key: str, rules: LearningRules) -> Transitions:
        """Return the transitions of `key`, with their rows and orders memory-mapped."""
        rows = np.load(self.directory / f"{key}.rows.npy", mmap_mode="r")
        orders = np.load(self.directory / f"{key}.orders.npy", mmap_mode="r")
        with np.load(self.directory / f"{key}.about.npz") as metadata:
            record = DayRecord(orders, metadata["shifts"], int(metadata["ordinal"]))
            covered_s = tuple(metadata["covered_s"])
            return Transitions(rows, metadata["cells"], covered_s, rules.gamma, rules.bucket_s, record)

    def delete_transitions(self, key: str) -> None:
        """Delete the transitions of `key`, which this process must no longer have memory-mapped.

        On Windows the deletion fails silently while a worker still maps them, and a later call can complete it.
        """
        with suppress(PermissionError):
            for suffix in ("rows.npy", "orders.npy", "about.npz"):
                (self.directory / f"{key}.{suffix}").unlink(missing_ok=True)

    def delete_files(self) -> None:
        """Delete the cache's files, and the temporary directories of interrupted writes."""
        for path in self.directory.glob("*"):
            if path.name.startswith(".draft-"):
                shutil.rmtree(path)
            elif _CACHE_FILE_NAME.fullmatch(path.name):
                path.unlink()

    def write_file(self, name: str, write_contents: Callable[[IO[bytes]], object]) -> None:
        """Atomically create or replace the file `name`, by passing a binary stream to `write_contents`."""
        with (
            write_atomically(self.directory / name, overwrite=True) as temporary_path,
            temporary_path.open("wb") as file,
        ):
            write_contents(file)


@contextmanager
def open_temporary_cache() -> Iterator[RunCache]:
    """Yield a cache that is deleted when the block ends."""
    with tempfile.TemporaryDirectory(prefix="hexdispatch-", ignore_cleanup_errors=True) as directory:
        yield RunCache(Path(directory))


@contextmanager
def open_run_cache(
    output_directory: Path | None, compute_fingerprint: Callable[[], Fingerprint], overwrite: bool
) -> Iterator[RunCache]:
    """Lock and yield the cache in `output_directory`, or a temporary cache if that is None.

    `overwrite` empties an existing cache. Otherwise its fingerprint must equal that of `compute_fingerprint`.
    """
    if output_directory is None:
        with open_temporary_cache() as cache:
            yield cache
        return

    check_resumable(output_directory, overwrite)
    (output_directory / _WORK_DIRECTORY).mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(output_directory / _LOCK_FILE).acquire(blocking=False)
    except Timeout:
        raise InputError(
            f"Another study is writing {output_directory}. Wait for it, or choose another --out."
        ) from None
    with lock:
        cache = RunCache(output_directory / _CACHE_DIRECTORY)
        fingerprint = compute_release_fingerprint() | compute_fingerprint()
        fingerprint_path = cache.directory / _FINGERPRINT_FILE_NAME
        stored_fingerprint = json.loads(fingerprint_path.read_bytes()) if fingerprint_path.exists() else None
        if stored_fingerprint is None or overwrite:
            # The fingerprint is deleted first, so that an interrupted deletion leaves no cache that looks valid.
            fingerprint_path.unlink(missing_ok=True)
            cache.delete_files()
            cache.directory.mkdir(exist_ok=True)
            cache.write_file(
                _FINGERPRINT_FILE_NAME, lambda file: file.write(json.dumps(fingerprint).encode())
            )
        elif stored_fingerprint != fingerprint:
            raise _make_mismatch_error(output_directory, stored_fingerprint, fingerprint)
        yield cache


def _make_mismatch_error(output_directory: Path, stored: Fingerprint, current: Fingerprint) -> InputError:
    changed_keys = [key for key in current | stored if current.get(key) != stored.get(key)]
    if VERSION_KEY in changed_keys or CODE_KEY in changed_keys:
        # Release 0.1.0 did not store its version.
        stored_version = stored.get(VERSION_KEY, "0.1.0")
        return InputError(
            f"{output_directory} holds a study begun by another release of Hexdispatch ({stored_version}), "
            f"whose simulation may differ from this one's ({current[VERSION_KEY]}). It cannot be resumed. "
            "Choose another --out, or pass --overwrite to start it again."
        )
    return InputError(
        f"{output_directory} holds a study that differs from this one in: {', '.join(changed_keys)}. "
        "Choose another --out, or pass --overwrite to replace it."
    )


def delete_run_cache(output_directory: Path) -> bool:
    """Delete the cache in `output_directory`, and return whether there was one."""
    if not (output_directory / _WORK_DIRECTORY).is_dir():
        return False
    RunCache(output_directory / _CACHE_DIRECTORY).delete_files()
    (output_directory / _LOCK_FILE).unlink(missing_ok=True)
    # The directories remain if they contain a user's files.
    with suppress(OSError):
        (output_directory / _CACHE_DIRECTORY).rmdir()
        (output_directory / _WORK_DIRECTORY).rmdir()
    return True


def check_resumable(output_directory: Path, overwrite: bool) -> None:
    """Raise InputError if `output_directory` is a file, or holds anything but a study and `overwrite` is false."""
    is_occupied = (
        not overwrite and not _is_study_directory(output_directory) and _has_entries(output_directory)
    )
    if output_directory.is_file() or is_occupied:
        raise InputError(
            f"{output_directory} already exists. Choose another --out, or pass --overwrite to replace it."
        )


def _has_entries(directory: Path) -> bool:
    return directory.is_dir() and any(directory.iterdir())


def _is_study_directory(directory: Path) -> bool:
    if not (directory / RECORD_FILE).exists():
        return (directory / _WORK_DIRECTORY).exists()
    has_fingerprint = (directory / _CACHE_DIRECTORY / _FINGERPRINT_FILE_NAME).exists()
    return has_fingerprint and read_record(directory).get("kind") != "simulate"
