"""The `dispatch simulate` command."""

from pathlib import Path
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
from dispatch.cli.options.output import JsonFlag, OutputDirectoryOption, OverwriteFlag
from dispatch.cli.options.scenario import SeedOption, parse_scenario_options
from dispatch.cli.progress import show_progress
from dispatch.results.metric_formatting import format_metric, get_metric_label
lazy import dispatch


@add_option_group(parse_scenario_options)
def run_simulate(
    scenario_arguments: dict[str, Any],
    policy: Annotated[
        str, typer.Option(help="The name of a built-in policy, FILE.py:Name or kdd:agent.py.")
    ] = "closest",
    values_path: Annotated[
        Path | None, typer.Option("--values", metavar="FILE", help="A file written by `dispatch learn`.")
    ] = None,
    day: Annotated[
        str | None, typer.Option(metavar="DATE", help="The day to simulate. Default: the first.")
    ] = None,
    seed: SeedOption = None,
    output_directory: OutputDirectoryOption = None,
    overwrite: OverwriteFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Simulate one day under one policy."""
    with redirect_stdout_to_stderr(), show_progress("hours") as progress:
        run = dispatch.simulate(
            **scenario_arguments,
            policy=policy,
            values=values_path,
            day=day,
            seed=seed,
            out=output_directory,
            overwrite=overwrite,
            progress=progress,
        )
    print_messages(run.notes)
    if as_json:
        print_json(run.to_dict())
    else:
        city_suffix = "" if run.scenario.orders else " in the synthetic city"
        rows = [
            (get_metric_label(metric), format_metric(metric, value)) for metric, value in run.metrics.items()
        ]
        print_table(f"\n{run.date}{city_suffix}", ("", run.policy), rows)
    print_report_path(output_directory)
