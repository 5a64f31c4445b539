import gc
import os
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import settings

from dispatch.cli import main

# Directories of tests that do not need the compiled engine.
ENGINE_FREE_DIRECTORIES = {"readers", "stationarity"}

# pytest-xdist already uses both cores. Tests of worker processes set the worker count explicitly.
os.environ.setdefault("LOKY_MAX_CPU_COUNT", "1")
# The command line uses the same threshold.
gc.set_threshold(2_000_000)
settings.register_profile("quick", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def real_data():
    """The directory of real order files, which the repository does not include."""
    directory = os.environ.get("DISPATCH_TEST_DATA")
    if not directory or not Path(directory).is_dir():
        pytest.skip("DISPATCH_TEST_DATA does not name a directory")
    return Path(directory).resolve()


@pytest.fixture
def cli(monkeypatch, capsys):
    """A function that runs `dispatch ARGUMENTS...` in this process. Its result has `code`, `out` and `err`."""

    def run_command(*arguments):
        monkeypatch.setattr(sys, "argv", ["dispatch", *map(str, arguments)])
        with pytest.raises(SystemExit) as exit_info:
            main()
        captured = capsys.readouterr()
        return SimpleNamespace(code=exit_info.value.code, out=captured.out, err=captured.err)

    return run_command


def pytest_collection_modifyitems(items):
    """Start the second of two workers on tests that need no engine, while the first worker compiles it."""
    engine_free_items = [item for item in items if ENGINE_FREE_DIRECTORIES.intersection(item.path.parts)]
    other_items = [item for item in items if ENGINE_FREE_DIRECTORIES.isdisjoint(item.path.parts)]
    midpoint = len(items) // 2
    items[:] = [*other_items[:midpoint], *engine_free_items, *other_items[midpoint:]]
