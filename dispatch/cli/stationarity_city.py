"""The `dispatch stationarity segment` and `cluster` commands when the input is a city instead of a panel."""

from pathlib import Path
from typing import Any

from dispatch.cli.console import format_truncated_list, print_json, print_message, print_messages, print_table
from dispatch.cli.progress import show_progress
from hexcommon.errors import InputError
from hexcommon.text import format_count
lazy from dispatch.policies.change_points import DEFAULT_ALPHA, Changes
lazy from dispatch.scenario.loading import read_builtin_scenarios
lazy from dispatch.study.find_changes import find_changes

MAX_PRINTED_DISTRICTS = 4


def is_city_input(scenario_arguments: dict[str, Any]) -> bool:
    """Return whether `scenario_arguments` names orders or a scenario, rather than a panel file."""
    source = scenario_arguments["scenario"]
    if scenario_arguments["orders"]:
        return True
    if not source:
        raise InputError("No input was specified. Pass a panel file, a scenario or --orders FILE.")
    if source.endswith(".toml"):
        return True
    return not Path(source).exists() and source in read_builtin_scenarios()


def report_city_changes(
    scenario_arguments: dict[str, Any],
    alpha: float | None,
    seed: int | None,
    output_directory: Path | None,
    overwrite: bool,
    as_json: bool,
) -> None:
    """Detect changes in the city that `scenario_arguments` describes, and print them."""
    with show_progress("days") as progress:
        changes = find_changes(
            **scenario_arguments,
            alpha=DEFAULT_ALPHA if alpha is None else alpha,
            seed=seed,
            out=output_directory,
            overwrite=overwrite,
            progress=progress,
        )
    print_messages(changes.notes)
    if output_directory:
        print_message(f"Wrote the tables of windows and districts to {output_directory}.")

    summary = _summarize_changes(changes)
    record = changes.to_dict()
    if as_json:
        print_json({"summary": summary, **record})
        return
    rows = [
        (str(window["days"]), str(window["since"]), f"{window['p_value']:.3f}")
        for window in record["windows"]
    ]
    print_table("Windows tested", ("days", "from", "p"), rows)
    print(summary)
    if changes.since:
        for cluster in record["clusters"]:
            print(_describe_district_cluster(cluster))


def _summarize_changes(changes: Changes) -> str:
    day_count = len(changes.dates)
    if not changes.since:
        return f"No change was found in these {day_count} days."
    stationary_day_count = day_count - changes.start
    return f"The city has been stationary since {changes.since}: the last {stationary_day_count} of {day_count} days."


def _describe_district_cluster(cluster: dict[str, Any]) -> str:
    if cluster["since"]:
        direction = "rose" if cluster["direction"] > 0 else "fell"
        change = f"Values {direction} on {cluster['since']}"
    else:
        change = "No change"
    districts = cluster["cells"]
    district_list = format_truncated_list(districts, MAX_PRINTED_DISTRICTS)
    return f"{change} in {format_count(len(districts), 'district')}: {district_list}"
