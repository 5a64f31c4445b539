"""Pytest fixtures of the compatibility tests."""

import shutil

import pytest

from tests.compatibility.releases import FIXTURE_ROOT


@pytest.fixture
def version():
    """The release under test. Tests of other releases override it with `pytest.mark.parametrize`."""
    return "0.3.0"


@pytest.fixture
def release_directory(version, tmp_path):
    """A temporary copy of the fixtures of release `version`, which the test may modify."""
    return shutil.copytree(FIXTURE_ROOT / version, tmp_path / version)
