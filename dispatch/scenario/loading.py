"""Loading a scenario from a TOML file or a built-in name, and applying overrides to it."""

import copy
import os
import tomllib
from collections.abc import Iterable, Mapping
from functools import partial
from importlib.resources import files
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from dispatch.scenario.paths import make_absolute_path, transform_paths
from dispatch.scenario.policy_names import transform_policy_paths
from dispatch.scenario.schema import (
    Scenario,
    ScenarioLike,
    convert_to_string_list,
    get_nested_value,
    get_setting_fields,
)
from dispatch.scenario.setting_errors import format_unknown_key, format_validation_error
from hexcommon.errors import InputError, format_suggestion

DEFAULT_SCENARIO = "chengdu"


def load_scenario(scenario: ScenarioLike = None, settings: Mapping[str, Any] | None = None) -> Scenario:
    """Load a scenario, override some of its settings, and validate the result.

    Parameters
    ----------
    scenario : Scenario, str or Path, optional
        A TOML file, the name of a built-in scenario, or a loaded scenario. The default is `chengdu`.
    settings : mapping, optional
        Overrides by dotted key, such as `{"rules.radius_m": 3000}`. A value of None clears an optional key.

    Returns
    -------
    Scenario
        The validated settings. The paths of its input files are absolute.

    Raises
    ------
    InputError
        If `scenario` cannot be read, a key is unknown, a value is invalid, or two settings conflict.
    """
    table = (
        scenario.model_dump() if isinstance(scenario, Scenario) else _read_table(scenario or DEFAULT_SCENARIO)
    )
    for key, value in (settings or {}).items():
        _set_nested_value(table, key, copy.deepcopy(value))
    if isinstance(table.get("policy"), dict):
        table["policy"] = {key: value for key, value in table["policy"].items() if value is not None}
    _resolve_paths(table, Path())
    if get_nested_value(table, "kdd.idle_transitions") and not get_nested_value(table, "fleet.idle"):
        _set_nested_value(table, "fleet.idle", "drift")

    try:
        validated = Scenario.model_validate(table)
    except ValidationError as error:
        raise InputError("\n".join(map(format_validation_error, error.errors()))) from None
    _reject_booleans_as_numbers(table)
    _check_exclusive_settings(validated)
    _check_pooling(validated)
    return validated


def is_scenario_file(scenario: ScenarioLike) -> bool:
    """Return whether `scenario` is the path of an existing file."""
    return isinstance(scenario, str | Path) and Path(scenario).is_file()


def read_builtin_scenarios() -> dict[str, str]:
    """Return the TOML text of each built-in scenario, by name."""
    toml_files = [file for file in files("dispatch.configs").iterdir() if file.name.endswith(".toml")]
    return {
        file.name.removesuffix(".toml"): file.read_text(encoding="utf-8")
        for file in sorted(toml_files, key=str)
    }


def parse_settings(assignments: Iterable[str]) -> dict[str, Any]:
    """Parse `assignments` of the form KEY=VALUE into the `settings` argument of `load_scenario`."""
    settings = {}
    for assignment in assignments:
        key, separator, text = assignment.partition("=")
        if not separator:
            raise InputError(f"A setting must be KEY=VALUE, such as rules.radius_m=3000, got '{assignment}'.")
        settings[key.strip()] = parse_value(text)
    return settings


def parse_value(text: str) -> Any:
    """Parse `text` as a TOML value, or else as a string. The string `unset` becomes None, which clears a key."""
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        return None if text.strip() == "unset" else text.strip()


def _read_table(name: str | Path) -> dict[str, Any]:
    """Read the file `name`, or else the built-in scenario of that name."""
    path = Path(name)
    if not path.is_file():
        builtin_scenarios = read_builtin_scenarios()
        if str(name) not in builtin_scenarios:
            suggestion = format_suggestion(str(name), builtin_scenarios)
            raise InputError(f"'{name}' is neither a scenario file nor a built-in scenario. {suggestion}")
        return tomllib.loads(builtin_scenarios[str(name)])
    try:
        table = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise InputError(
            f"{path} is not a scenario in UTF-8 TOML: {error}. Order files go after --orders."
        ) from None
    _resolve_paths(table, path.parent)
    return table


def _set_nested_value(table: dict[str, Any], key: str, value: Any) -> None:
    """Set the dotted `key` of `table`. A mapping `value` is merged into an existing group."""
    *groups, name = key.split(".")
    for group in groups:
        table = table.setdefault(group, {})
        if not isinstance(table, dict):
            raise InputError(format_unknown_key(key))
    if isinstance(value, Mapping) and isinstance(table.get(name), dict):
        for nested_key, nested_value in value.items():
            _set_nested_value(table[name], nested_key, nested_value)
    else:
        table[name] = value


def _resolve_paths(table: dict[str, Any], directory: Path) -> None:
    """Resolve the paths in `table` against `directory`, so that the scenario runs from any working directory."""

    def resolve_policy_path(path: str) -> str:
        # A policy's path is also its name in the results, so it is not made absolute.
        return os.path.normpath(directory / Path(path).expanduser())

    transform_paths(table, partial(make_absolute_path, directory=directory))
    policies = convert_to_string_list(table.get("policies"))
    if directory != Path() and isinstance(policies, list):
        table["policies"] = [transform_policy_paths(str(spec), resolve_policy_path) for spec in policies]


def _reject_booleans_as_numbers(table: dict[str, Any]) -> None:
    """Raise InputError for a boolean in a numeric setting, which pydantic would convert to 0 or 1."""
    for key, field in get_setting_fields(Scenario).items():
        value = get_nested_value(table, key)
        if isinstance(value, bool) and field.annotation not in (bool, bool | None):
            raise InputError(f"{key} = {value} is invalid: it must be a number.")


def _check_exclusive_settings(scenario: Scenario) -> None:
    if scenario.fleet.drivers is not None and scenario.fleet.file:
        raise InputError("Set --drivers (fleet.drivers) or --fleet (fleet.file), not both.")
    if scenario.learning.weight is not None and scenario.learning.epsilon is not None:
        raise InputError("Set learning.weight or learning.epsilon, not both.")


def _check_pooling(scenario: Scenario) -> None:
    pooling = scenario.pooling
    if pooling.delay_s < pooling.max_wait_s:
        raise InputError(
            f"pooling.max_delay_s must be >= pooling.max_wait_s = {pooling.max_wait_s:g}, got {pooling.delay_s:g}. "
            "The delay includes the wait."
        )
    pickup_overhead_s = pooling.stop_s + scenario.rules.boarding_s
    if scenario.has_plans and pickup_overhead_s >= pooling.max_wait_s:
        raise InputError(
            f"pooling.stop_s + rules.boarding_s must be < pooling.max_wait_s = {pooling.max_wait_s:g}, "
            f"got {pickup_overhead_s:g}, so nobody could ride."
        )
    if not any(pooling.party_sizes):
        raise InputError(
            f"pooling.party_sizes needs some odds above 0, such as [0.7, 0.2, 0.1], got {list(pooling.party_sizes)}."
        )
    if scenario.ceiling and scenario.has_plans:
        raise InputError(
            "--ceiling bounds the income of vehicles that serve one ride at a time. Remove --ceiling or fleet.seats."
        )
