"""Expansion of files, directories, glob patterns and DataFrames into a list of order tables."""

import glob
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from hexcommon.errors import InputError
from hexcommon.manifest import Manifest
from simulator.readers.kdd import AUXILIARY_FILE_PATTERN
from simulator.readers.tables.formats import is_table_name, is_zipped_shapefile
from simulator.readers.tables.table import TableSource

type OrderSources = TableSource | Sequence[TableSource]


def list_sources(sources: OrderSources, zones_file: str | None = None) -> list[Path | pd.DataFrame]:
    """Return each table in `sources` once, excluding `zones_file` and the KDD Cup's auxiliary files."""
    if isinstance(sources, str | Path | pd.DataFrame):
        sources = [sources]
    tables_by_identity: dict[object, Path | pd.DataFrame] = {}
    for source in sources:
        if isinstance(source, pd.DataFrame):
            tables_by_identity[id(source)] = source
            continue
        for path in _expand_path(source):
            if not AUXILIARY_FILE_PATTERN.search(path.name):
                tables_by_identity[path.resolve()] = path
    if zones_file:
        tables_by_identity.pop(Path(zones_file).expanduser().resolve(), None)
    if not tables_by_identity:
        raise InputError("No order file was given. Cancellation, grid and zone files are not order files.")
    return list(tables_by_identity.values())


def _expand_path(source: str | Path) -> list[Path]:
    """Return the files that `source` denotes: a file, the tables below a directory, or the matches of a glob."""
    path = Path(source).expanduser()
    if path.is_dir():
        files = _exclude_results(_list_tables(path))
        if not files:
            raise InputError(
                f"The directory {source} contains no table, such as a CSV, Parquet or Excel file."
            )
        return files
    if path.exists():
        return [path]
    matches = _exclude_results(_expand_glob(path))
    if not matches:
        raise InputError(
            f"No file matches {source}." if glob.has_magic(str(path)) else f"{source} does not exist."
        )
    return [file for match in matches for file in _expand_path(match)]


def _list_tables(directory: Path) -> list[Path]:
    return [
        path
        for path in sorted(directory.rglob("*"))
        if path.is_file() and is_table_name(path.relative_to(directory)) and not is_zipped_shapefile(path)
    ]


def _exclude_results(paths: list[Path]) -> list[Path]:
    """Remove the `paths` that a manifest lists as results. Such a file is read only if it is named explicitly."""
    manifests = {
        directory: Manifest.from_directory(directory) for directory in {path.parent for path in paths}
    }
    return [
        path
        for path in paths
        if not manifests[path.parent].is_result_file(path.name) and not _is_results_directory(path)
    ]


def _is_results_directory(path: Path) -> bool:
    if not path.is_dir():
        return False
    manifest = Manifest.from_directory(path)
    return bool(manifest.files) and not manifest.contains_orders


def _expand_glob(pattern: Path) -> list[Path]:
    """Return the matches of `pattern`.

    Brackets are literal if a name with them exists, as in `dir [1]/*.csv`, and otherwise a character class.
    """
    root = next((parent for parent in pattern.parents if parent.is_dir()), Path())
    relative_pattern = str(pattern.relative_to(root))
    for candidate in (relative_pattern.replace("[", "[[]"), relative_pattern):
        # Path.glob is not used because it also matches hidden files.
        names = glob.glob(candidate, root_dir=root, recursive=True)  # noqa: PTH207
        if names:
            return sorted((root / name for name in names), key=str)
    return []
