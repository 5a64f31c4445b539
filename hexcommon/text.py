"""English plurals for messages and pages."""


def pluralize(noun: str, count: int) -> str:
    """Return `noun` if `count` is 1, and otherwise its regular plural."""
    return noun if count == 1 else f"{noun}s"


def format_count(count: int, noun: str) -> str:
    """Return `count` followed by `noun` in the matching number, such as `1 day` or `3,000 drivers`."""
    return f"{count:,} {pluralize(noun, count)}"
