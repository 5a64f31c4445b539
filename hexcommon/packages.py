"""The project's top-level packages. In an installed copy they share their directory with other libraries."""

from pathlib import Path

PROJECT_ROOT = Path(__file__).parents[1]
PROJECT_PACKAGES = ("dispatch", "hexcommon", "learning", "simulator", "stationarity")
