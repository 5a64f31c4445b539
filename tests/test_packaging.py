"""Tests of the wheel's configuration in pyproject.toml."""

import tomllib
from pathlib import Path

PROJECT_ROOT = Path(__file__).parents[1]


def find_packages(top_level_package):
    """Return the dotted name of every directory under `top_level_package` that contains a Python file."""
    source_paths = (PROJECT_ROOT / top_level_package).rglob("*.py")
    return {".".join(path.parent.relative_to(PROJECT_ROOT).parts) for path in source_paths}


def test_pyproject_lists_every_package():
    pyproject = tomllib.loads((PROJECT_ROOT / "pyproject.toml").read_text(encoding="utf-8"))
    setuptools_config = pyproject["tool"]["setuptools"]
    expected = set(setuptools_config["package-dir"])
    for package in setuptools_config["package-dir"]:
        # A dotted name maps a data directory, which has no subpackages.
        if "." not in package:
            expected |= find_packages(package)

    actual = set(setuptools_config["packages"])

    assert actual == expected
