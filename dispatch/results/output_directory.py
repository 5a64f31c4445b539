"""Output directories: the files that each command writes, and their safe replacement."""

import json
from collections.abc import Collection, Iterable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from dispatch.results.record import RECORD_FILE, SCENARIO_FILE
from dispatch.scenario.paths import is_among_orders
from dispatch.scenario.schema import Scenario
from hexcommon.manifest import Manifest
from simulator.readers import write_csv


class _CommandOutputs(NamedTuple):
    """The `tables` that a command writes as both Parquet and CSV, and the names of its `other_files`."""

    tables: tuple[str, ...]
    other_files: tuple[str, ...] = ()


_REPORT_FILES = (SCENARIO_FILE, RECORD_FILE, "report.html")
_OUTPUTS_BY_COMMAND = {
    "simulate": _CommandOutputs(
        ("hours", "cells", "drivers"),
        ("orders.parquet", "offers.parquet", "activity.parquet", *_REPORT_FILES),
    ),
    "compare": _CommandOutputs(
        ("summary", "runs", "hours", "cells", "quantiles", "by_district", "by_length", "breakdown", "costs"),
        ("values-source.parquet", "values-target.parquet", *_REPORT_FILES),
    ),
    "sweep": _CommandOutputs(("sweep",), _REPORT_FILES),
    "validate": _CommandOutputs(("figures", "hours", "distances"), _REPORT_FILES),
    "changes": _CommandOutputs(("windows", "districts")),
    "experiment plan": _CommandOutputs(("designs", "schedule"), (SCENARIO_FILE, RECORD_FILE)),
    "experiment analyse": _CommandOutputs(("horizons",), (RECORD_FILE,)),
    "transfer": _CommandOutputs(("runs", "value-errors"), ("figure.html",)),
}
_PREFIXES_ADDED_AFTER_0_1_0 = ("offers.", "by_district.", "by_length.", "breakdown.", "costs.")


def check_output_directory(
    directory: Path, command: str, inputs: Collection[str | Path], scenario: Scenario | None = None
) -> None:
    """Raise InputError if `command` would replace one of `inputs`, or a file that Hexdispatch does not own.

    Call it before long work, so that the command fails early. A scenario file in `directory` is accepted if
    `scenario` would rewrite it unchanged.
    """
    names = _list_output_files(command, scenario.policies if scenario else [])
    scenario_path = directory / SCENARIO_FILE
    if (
        scenario
        and scenario_path.is_file()
        and scenario_path.read_bytes() == scenario.to_toml(directory).encode()
    ):
        names.remove(SCENARIO_FILE)
    load_manifest(directory).check_replaceable(names, inputs)


def open_output_directory(
    directory: str | Path, overwrite: bool, inputs: Collection[str | Path]
) -> AbstractContextManager[Path]:
    """Return a context manager that yields a temporary directory to write results in.

    On success, its files replace the earlier results in `directory`. No other file is changed.
    """
    manifest = load_manifest(Path(directory))
    manifest.contains_orders = False
    return manifest.replace_files(overwrite, inputs)


def write_table(table: pd.DataFrame, directory: Path, name: str) -> None:
    """Write `table` in `directory` as `name`.parquet and `name`.csv."""
    table.to_parquet(directory / f"{name}.parquet", index=False)
    write_csv(table, directory / f"{name}.csv")


def load_manifest(directory: Path) -> Manifest:
    """Return the manifest of `directory`. Release 0.1.0 wrote none, so its files are inferred from the record."""
    return Manifest.from_directory(directory, _list_release_0_1_0_files(directory))


def register_standalone_output(path: str | Path, order_sources: list[str]) -> None:
    """If `order_sources` match the output file `path`, list it in the manifest so that it is not read as orders."""
    output_path = Path(path)
    if is_among_orders(order_sources, output_path):
        load_manifest(output_path.parent).add_standalone_output(output_path.name)


def _list_release_0_1_0_files(directory: Path) -> list[str]:
    """Return the names that release 0.1.0 wrote in `directory`, or none if the record is not from that release."""
    try:
        record = json.loads((directory / RECORD_FILE).read_bytes())
        if record["hexdispatch"] != "0.1.0":
            return []
        names = _list_output_files(record["kind"], record.get("policies", []))
    except OSError, ValueError, LookupError, TypeError:
        return []
    return [name for name in names if not name.startswith(_PREFIXES_ADDED_AFTER_0_1_0)]


def _list_output_files(command: str, policies: Iterable[str]) -> list[str]:
    outputs = _OUTPUTS_BY_COMMAND[command]
    tables = outputs.tables
    if command == "compare" and any(policy.startswith("adaptive") for policy in policies):
        tables += _OUTPUTS_BY_COMMAND["changes"].tables
    table_files = [f"{table}.{suffix}" for table in tables for suffix in ("parquet", "csv")]
    return [*table_files, *outputs.other_files]
