"""Text helpers for chart titles and page text."""

from collections.abc import Sequence


def capitalize_first(text: str) -> str:
    """Return `text` with its first character in upper case. Unlike `str.capitalize`, keep the case of the rest."""
    return text[:1].upper() + text[1:]


def join_with_and(items: Sequence[str]) -> str:
    """Join the non-empty sequence `items` as an English list, such as `a, b and c`."""
    leading_items = ", ".join(items[:-1])
    return " and ".join(part for part in (leading_items, items[-1]) if part)


def format_target_rate(target_rate: float) -> str:
    """Format the fraction `target_rate` as a percentage without trailing zeros, such as `90%` or `92.5%`."""
    return f"{target_rate * 100:g}%"
