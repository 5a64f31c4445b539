"""Parsing of policy specifications.

A specification is `mdp`, `mine.py:Name`, `kdd:agent.py` or `saved:FILE`, optionally followed by `(key=value)`, and
then by add-ons. An add-on is a repositioner or a pricer, such as `+surge(most=2)` or `+mine.py:Name`.
"""

import re
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

_PARAMETERS_PATTERN = r"(?:\s*\((?P<parameters>[^()]*=[^()]*|)\))?"
_COMPONENT = re.compile(rf"(?P<name>.*?){_PARAMETERS_PATTERN}", re.DOTALL)
_LAST_ADD_ON = re.compile(
    rf"(?P<head>.+)\+(?P<name>\w+|[^+()]+\.py(?::\w+)?){_PARAMETERS_PATTERN}", re.DOTALL
)
_SAVED_FILE = re.compile(r"(?P<prefix>saved:)(?P<path>.+)(?P<suffix>)", re.DOTALL)
_PYTHON_FILE = re.compile(r"(?P<prefix>kdd:|)(?P<path>.*\.py)(?P<suffix>.*)", re.DOTALL)
_TOP_LEVEL_COMMA = re.compile(r",(?![^()]*\))")


class ComponentSpec(NamedTuple):
    """The `name` of a policy or an add-on, and the unparsed `parameters` between its parentheses."""

    name: str
    parameters: str

    def __str__(self) -> str:
        return f"{self.name}({self.parameters})" if self.parameters else self.name


def parse_policy_spec(spec: str) -> list[ComponentSpec]:
    """Split `spec` into the policy and its add-ons. A `+` in the path of an existing file does not split it."""
    add_ons: list[ComponentSpec] = []
    while True:
        component = _COMPONENT.fullmatch(spec)
        assert component
        add_on = _LAST_ADD_ON.fullmatch(spec)
        if not add_on or (".py" in add_on["name"] and _is_existing_python_file(component["name"])):
            return [ComponentSpec(component["name"], component["parameters"] or ""), *add_ons]
        add_ons.insert(0, ComponentSpec(add_on["name"], add_on["parameters"] or ""))
        spec = add_on["head"]


def split_comma_list(text: str) -> list[str]:
    """Split `text` at the commas that are outside parentheses, and drop empty items."""
    return [item.strip() for item in _TOP_LEVEL_COMMA.split(text) if item.strip()]


def transform_policy_paths(spec: str, transform: Callable[[str], str]) -> str:
    """Return `spec` with `transform` applied to the path of each file that it names."""
    components = parse_policy_spec(spec)
    if not any(_match_file(component.name) for component in components):
        return spec
    return "+".join(str(_transform_component_path(component, transform)) for component in components)


def list_policy_paths(spec: str) -> list[str]:
    """Return the path of each file that `spec` names, as it is written."""
    matches = (_match_file(component.name) for component in parse_policy_spec(spec))
    return [match["path"] for match in matches if match]


def _transform_component_path(component: ComponentSpec, transform: Callable[[str], str]) -> ComponentSpec:
    match = _match_file(component.name)
    if not match:
        return component
    return component._replace(name=match["prefix"] + transform(match["path"]) + match["suffix"])


def _match_file(name: str) -> re.Match[str] | None:
    return _SAVED_FILE.fullmatch(name) or _PYTHON_FILE.fullmatch(name)


def _is_existing_python_file(name: str) -> bool:
    match = _match_file(name)
    return match is not None and match.re is _PYTHON_FILE and Path(match["path"]).expanduser().is_file()
