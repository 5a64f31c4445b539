"""Error messages for unknown keys and invalid values in a scenario."""

from typing import Any, get_args
lazy from difflib import SequenceMatcher

from dispatch.scenario.schema import Scenario, get_setting_fields
from hexcommon.errors import format_suggestion


def format_unknown_key(key: str) -> str:
    """Return the message for the unknown `key`, which suggests the most similar key or group."""
    valid_keys = get_setting_fields(Scenario)
    groups = [valid_key.rpartition(".")[0] for valid_key in valid_keys if "." in valid_key]
    suggestion = max(
        [*valid_keys, *groups], key=lambda candidate: _compute_similarity(key.lower(), candidate)
    )
    return f"Unknown key '{key}'. Did you mean '{suggestion}'?"


def format_validation_error(error: Any) -> str:
    """Return the message for `error`, which is one element of pydantic's `ValidationError.errors()`."""
    key = ".".join(map(str, error["loc"]))
    if error["type"] == "extra_forbidden":
        return format_unknown_key(key)
    subject = f"{key} = {error['input']!r} is invalid"
    if error["type"] == "literal_error":
        return f"{subject}. {format_suggestion(str(error['input']), _list_choices(key))}"

    message = f"{subject}: {error['msg'][0].lower()}{error['msg'][1:]}."
    limits = error.get("ctx", {})
    bound = limits.get("ge", limits.get("le"))
    if bound is None:
        return message
    formatted_bound = f"{bound:g}" if isinstance(bound, float) else str(bound)
    return f"{message} The nearest valid value is {formatted_bound}."


def _compute_similarity(key: str, candidate: str) -> float:
    """Add the similarity of the last components to that of the dotted keys, so that a missing group is found."""
    key_similarity = SequenceMatcher(None, key, candidate).ratio()
    name_similarity = SequenceMatcher(None, key.rpartition(".")[2], candidate.rpartition(".")[2]).ratio()
    return key_similarity + name_similarity


def _list_choices(key: str) -> list[str]:
    """Return the valid values of `key`, whose annotation is `Literal[...]` or `Literal[...] | None`."""
    choices: list[str] = []
    for argument in get_args(get_setting_fields(Scenario)[key].annotation):
        choices += [argument] if isinstance(argument, str) else get_args(argument)
    return choices
