"""The exception for invalid input."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """Invalid input. The message names the cause and the fix."""


def format_suggestion(value: str, choices: Iterable[str]) -> str:
    """Return a sentence that suggests the element of `choices` most similar to `value`, and lists them all."""
    valid_values = list(choices)
    closest_value = get_close_matches(value.lower(), valid_values, n=1, cutoff=0.0)[0]
    return f"Did you mean '{closest_value}'? Valid: {', '.join(valid_values)}."
