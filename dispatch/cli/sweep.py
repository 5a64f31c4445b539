"""The `dispatch sweep` command."""

from typing import Annotated, Any

import typer

from dispatch.cli.console import (
    print_json,
    print_messages,
    print_report_path,
    print_table,
    redirect_stdout_to_stderr,
)
from dispatch.cli.options.groups import add_option_group
from dispatch.cli.options.output import JsonFlag
from dispatch.cli.options.study import parse_axes, parse_study_options
from dispatch.cli.progress import show_progress
from dispatch.results.metric_formatting import (
    format_gain,
    format_metric,
    format_required_fleet,
    get_gain_columns,
    get_metric_label,
    select_primary_metric,
)
lazy import dispatch

_MAIN_METRICS = ("answer_rate", "completion_rate", "income")
# These are printed only if the sweep has them.
_OPTIONAL_METRICS = ("shared_rate", "delay_s")
# The columns of `Sweep.needed` that describe the required fleet. The other columns identify the row.
_REQUIRED_FLEET_COLUMNS = ("key", "bound", "fleet")


@add_option_group(parse_study_options)
def run_sweep(
    study_arguments: dict[str, Any],
    axis_specs: Annotated[
        list[str] | None,
        typer.Option(
            "--grid",
            metavar="KEY=A,B,C",
            help="A scenario setting and its values. Repeatable. Default: a range of fleet sizes.",
        ),
    ] = None,
    target_answer_rate: Annotated[
        float, typer.Option("--target", help="The answer rate for which to find the required fleet size.")
    ] = 0.9,
    as_json: JsonFlag = False,
) -> None:
    """Compare policies over a grid of settings.

    Also find the fleet size at which each policy reaches the answer rate --target.
    """
    grid = parse_axes(axis_specs or [], "--grid")
    with redirect_stdout_to_stderr(), show_progress() as progress:
        sweep = dispatch.sweep(**study_arguments, grid=grid, target=target_answer_rate, progress=progress)
    print_messages(sweep.notes)
    if as_json:
        print_json(sweep.to_dict())
    else:
        _print_metrics(sweep)
        _print_required_fleets(sweep)
    print_report_path(study_arguments["out"])


def _print_metrics(sweep: dispatch.Sweep) -> None:
    key_columns = [*sweep.grid, "policy"]
    primary_metric = select_primary_metric(sweep.table)
    metrics = list(_MAIN_METRICS)
    if primary_metric not in metrics:
        metrics.append(primary_metric)
    metrics += [metric for metric in _OPTIONAL_METRICS if metric in sweep.table]

    rows = []
    for record in sweep.table.to_dict("records"):
        keys = [str(record[column]) for column in key_columns]
        values = [format_metric(metric, record[metric]) for metric in metrics]
        gain = format_gain(*(record[column] for column in get_gain_columns(primary_metric)))
        rows.append((*keys, *values, gain))
    header = (*key_columns, *map(get_metric_label, metrics), "gain over closest")
    city_suffix = "" if sweep.scenario.orders else " in the synthetic city"
    print_table(f"\nMeans over the scored days{city_suffix}", header, rows)


def _print_required_fleets(sweep: dispatch.Sweep) -> None:
    required_fleets = sweep.needed
    if required_fleets.empty:
        return
    key_columns = [column for column in required_fleets if column not in _REQUIRED_FLEET_COLUMNS]
    rows = []
    for record in required_fleets.to_dict("records"):
        keys = [str(record[column]) for column in key_columns]
        rows.append((*keys, format_required_fleet(record["key"], record["bound"], record["fleet"])))
    fleet_size_key = required_fleets["key"][0]
    title = f"\nFleet size required to answer {sweep.target:.0%} of orders"
    print_table(title, (*key_columns, fleet_size_key), rows)
