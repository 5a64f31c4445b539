"""The record of an output directory: `results.json`, with the results and the command that reproduces them."""

import json
import re
import shlex
from importlib.metadata import version
from pathlib import Path
from typing import Any

from dispatch.results.strict_json import to_json
from dispatch.scenario.schema import Scenario
from hexcommon.errors import InputError

RECORD_FILE = "results.json"
SCENARIO_FILE = "scenario.toml"
FORMAT_VERSION = 1

_DIRECTORY_PREFIX = re.compile(
    r"""
    (?<![^\s"'(:=,\[])                     # A path starts the text, or follows a space or a delimiter.
    (?:[A-Za-z]:|~|\.\.)?                  # It may begin with a drive, the home directory or a parent.
    [/\\](?=\S)                            # This is its first separator.
    (?:[^/\\\n"',:]*[^/\\\s"',:][/\\]+)*   # Directory names may contain a space, but not end in one.
    """,
    re.VERBOSE,
)


def write_record(
    temporary_directory: Path,
    output_directory: str | Path,
    command: str,
    options: list[str],
    scenario: Scenario | None,
    results: dict[str, Any],
) -> None:
    """Write the record and the scenario file, neither of which contains an absolute path.

    Parameters
    ----------
    temporary_directory
        The directory to write in, from `open_output_directory`.
    output_directory
        The final location of the files. Paths in the scenario file are relative to it.
    command, options
        The subcommand, such as `experiment plan`, and the arguments that reproduce the results.
    scenario
        The scenario to save, or None if the command has none.
    results
        The other entries of the record, which must include `notes`.
    """
    scenario_arguments = [SCENARIO_FILE] if scenario else []
    record = {
        "format": FORMAT_VERSION,
        "hexdispatch": version("hexdispatch"),
        "kind": command,
        "command": shlex.join(["dispatch", *command.split(), *scenario_arguments, *options]),
        **results,
        "notes": [strip_directories(note) for note in results["notes"]],
    }
    if scenario:
        scenario_path = temporary_directory / SCENARIO_FILE
        scenario_path.write_text(scenario.to_toml(output_directory), encoding="utf-8", newline="\n")
    (temporary_directory / RECORD_FILE).write_text(to_json(record), encoding="utf-8")


def read_record(directory: Path) -> dict[str, Any]:
    """Return the record of `directory`. Raise InputError if it is missing, corrupt or of a later format."""
    try:
        record = json.loads((directory / RECORD_FILE).read_bytes())
        is_later_format = record["format"] > FORMAT_VERSION
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise InputError(
            f"{directory} is not the --out of a finished simulate, compare, sweep or validate ({error})."
        ) from None
    if is_later_format:
        raise InputError(
            f"{directory} was written by a later Hexdispatch (format {record['format']}; this release reads "
            f"up to {FORMAT_VERSION}). Upgrade to read it."
        )
    return record


def strip_directories(text: str) -> str:
    """Shorten each path in `text` that is absolute, or starts with `~` or `..`, to its last component."""
    return _DIRECTORY_PREFIX.sub("", text)
