"""File paths in a scenario: absolute while it is loaded, and relative when it is saved with results."""

import glob
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from simulator.config import FROM_ORDERS

# Recorded in a scenario instead of a path, for an input that was passed as a DataFrame.
DATAFRAME_PLACEHOLDER = "<DataFrame>"
_PATH_KEYS = (
    "fleet.file",
    "reading.zones",
    "districts.zones",
    "roads.network",
    "kdd.grid",
    "kdd.idle_transitions",
)
# These hold a path only if the value has a file extension: a format may be a preset, and a zone may be numbers.
_OPTIONAL_PATH_KEYS = ("reading.format", "whatif.zone")


def transform_paths(table: dict[str, Any], transform: Callable[[str], str]) -> None:
    """Apply `transform`, in place, to each path in the scenario `table` other than those in `policies`."""

    def transform_value(value: Any) -> Any:
        is_path = isinstance(value, str | Path) and str(value) not in (DATAFRAME_PLACEHOLDER, FROM_ORDERS)
        return transform(str(value)) if is_path else value

    for key in (*_PATH_KEYS, *_OPTIONAL_PATH_KEYS):
        group, _, field = key.partition(".")
        value = table[group].get(field) if isinstance(table.get(group), dict) else None
        if value and (key in _PATH_KEYS or _has_file_extension(str(value))):
            table[group][field] = transform_value(value)

    # An interpreter without a path separator is looked up on the PATH.
    kdd = table.get("kdd")
    if isinstance(kdd, dict) and re.search(r"[/\\]", str(kdd.get("python"))):
        kdd["python"] = transform_value(kdd["python"])

    orders = table.get("orders")
    if isinstance(orders, list):
        table["orders"] = [transform_value(source) for source in orders]
    elif orders:
        table["orders"] = transform_value(orders)


def _has_file_extension(value: str) -> bool:
    return Path(value).suffix.removeprefix(".").isalpha()


def make_absolute_path(path: str, directory: Path = Path()) -> str:
    """Return `path` as an absolute path, with `~` expanded. A relative `path` is taken from `directory`."""
    return str((directory / Path(path).expanduser()).absolute())


def make_portable_path(path: str, directory: Path) -> str:
    """Return `path` relative to `directory`, or starting with `~` where it would otherwise reveal a user name."""
    absolute_path = Path(make_absolute_path(path))
    resolved_path = absolute_path.parent.resolve() / absolute_path.name
    directory = directory.resolve()
    home = Path.home().resolve()
    if home.name and resolved_path.is_relative_to(home) and not directory.is_relative_to(home):
        return f"~/{resolved_path.relative_to(home).as_posix()}"
    if resolved_path.drive != directory.drive:
        return resolved_path.as_posix()
    return Path(os.path.relpath(resolved_path, directory)).as_posix()


def is_among_orders(order_sources: list[str], path: Path) -> bool:
    """Return whether a file at `path` would be read through one of the directories or globs in `order_sources`."""
    path = path.absolute()
    for source in map(make_absolute_path, order_sources):
        if Path(source).is_dir():
            if path.is_relative_to(source):
                return True
        elif glob.has_magic(source) and path.full_match(source):
            return True
    return False
