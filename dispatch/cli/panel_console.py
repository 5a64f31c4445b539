"""Input and output that the commands on panels share."""

import warnings
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

from dispatch.cli.console import print_json, print_message, print_messages
from hexcommon.errors import InputError
lazy from dispatch.panels import PanelFile, read_panel
lazy from dispatch.report.pages.panel_summary import describe_adjustments
lazy from hexcommon.files import check_not_input, check_output_path
lazy from stationarity import DataWarning
lazy from stationarity.validation import check_choice


def check_html_output(output_path: Path | None, overwrite: bool, panel_path: Path) -> None:
    """Raise InputError unless `output_path` is None, or an HTML file other than `panel_path` that may be written."""
    if not output_path:
        return
    if output_path.suffix.lower() not in (".html", ".htm") or output_path.is_dir():
        raise InputError(f"--out must be a file whose name ends in .html; got {output_path}.")
    check_output_path(output_path, overwrite)
    check_not_input(output_path, [panel_path])


def load_panel(
    panel_path: Path,
    column_arguments: dict[str, Any],
    date_order: str | None,
    group_column: str | None = None,
) -> PanelFile:
    """Read the panel at `panel_path`, and print a summary of its contents to standard error."""
    if date_order:
        check_choice("--date-order", date_order, ("day-first", "month-first"))
    panel_file = read_panel(panel_path, **column_arguments, group=group_column, date_order=date_order)
    print_messages(panel_file.format_summary())
    return panel_file


def suppress_data_warnings() -> AbstractContextManager[object]:
    """Return a context that ignores `DataWarning`, which repeats the notes that `print_panel_result` prints."""
    return warnings.catch_warnings(action="ignore", category=DataWarning)


def print_panel_result(
    result: Any, panel_file: PanelFile, summary: str, json_fields: dict[str, Any], as_json: bool
) -> None:
    """Print the notes of `result`, then `summary`: as text, or with `json_fields` as one JSON object.

    `result` is any object with the attributes `notes` and `adjusted_for`.
    """
    for note in result.notes:
        print_message(f"Note: {note}")
    if as_json:
        print_json(
            {
                "summary": summary,
                **json_fields,
                "adjusted_for": result.adjusted_for,
                "notes": result.notes,
                "rows": panel_file.row_count,
                "dropped": panel_file.dropped,
            }
        )
    else:
        print(summary)
        print(describe_adjustments(result.adjusted_for))
