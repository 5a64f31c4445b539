"""Console output. Results go to standard output, and all other messages to standard error."""

import sys
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, redirect_stdout
from pathlib import Path
from typing import Any

from dispatch.results.strict_json import to_json

COLUMN_SEPARATOR = "  "


def print_message(text: str) -> None:
    """Print `text`, which is not part of the result, to standard error."""
    print(text, file=sys.stderr)


def print_messages(lines: Iterable[str]) -> None:
    """Print `lines` to standard error, one per line."""
    print_message("\n".join(lines))


def print_report_path(output_directory: Path | None) -> None:
    """Print where the report was written, unless `output_directory` is None."""
    if output_directory:
        print_message(f"Wrote {output_directory / 'report.html'} and the tables in the same directory.")


def print_json(result: Mapping[str, Any]) -> None:
    """Print `result` as one JSON object."""
    print(to_json(result))


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Print a plain-text table without truncation. The first column is left-aligned, the others right-aligned."""
    body = list(rows)
    widths = [max(map(len, column)) for column in zip(header, *body, strict=True)]
    underlines = ["-" * width for width in widths]
    print(title)
    for row in (header, underlines, *body):
        fields = [row[0].ljust(widths[0])]
        fields += [text.rjust(width) for text, width in zip(row[1:], widths[1:], strict=True)]
        print(COLUMN_SEPARATOR.join(fields).rstrip())


def format_truncated_list(items: Sequence[object], max_count: int) -> str:
    """Join the first `max_count` of `items` with commas, and append an ellipsis if there are more."""
    texts = [str(item) for item in items[:max_count]]
    if len(items) > max_count:
        texts.append("...")
    return ", ".join(texts)


def redirect_stdout_to_stderr() -> AbstractContextManager[object]:
    """Return a context that keeps the output of a user-defined policy out of the command's result."""
    return redirect_stdout(sys.stderr)
