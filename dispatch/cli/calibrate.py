"""The `dispatch calibrate` command."""

from pathlib import Path
from typing import Annotated, Any

import typer

import dispatch
from dispatch.cli.console import print_json, print_message, print_messages, print_table
from dispatch.cli.options.groups import add_option_group
from dispatch.cli.options.output import JsonFlag, OverwriteFlag
from dispatch.cli.options.scenario import JobsOption, SeedOption, parse_scenario_options
from dispatch.cli.progress import show_progress
from dispatch.cli.validate import CentreOption, print_verdict
from dispatch.results.metric_formatting import format_metric, format_relative_error, get_metric_label


@add_option_group(parse_scenario_options)
def run_calibrate(
    scenario_arguments: dict[str, Any],
    held_out_days: Annotated[
        str | None,
        typer.Option(
            "--check-days",
            metavar="DAYS",
            help="The days to hold out and evaluate the fit on. Default: the last third.",
        ),
    ] = None,
    centre: CentreOption = None,
    seed: SeedOption = None,
    jobs: JobsOption = None,
    output_path: Annotated[
        Path | None,
        typer.Option("--out", metavar="FILE.toml", help="Write the fitted scenario to this file."),
    ] = None,
    overwrite: OverwriteFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Fit driver and passenger behaviour to a fleet's log."""
    with show_progress("replays") as progress:
        calibration = dispatch.calibrate(
            **scenario_arguments,
            check_days=held_out_days,
            centre=centre,
            seed=seed,
            jobs=jobs,
            out=output_path,
            overwrite=overwrite,
            progress=progress,
        )
    print_messages(calibration.notes)
    if as_json:
        print_json(calibration.to_dict())
    else:
        _print_parameters(calibration)
        _print_evaluation_metrics(calibration)
        print_verdict(calibration.after)
    if output_path:
        print_message(f"Wrote {output_path}.")
    else:
        print_message("Nothing was written. Pass --out city.toml to save the scenario.")


def _print_parameters(calibration: dispatch.Calibration) -> None:
    print()
    for key, estimate in calibration.parameters.items():
        if estimate.fitted:
            print(f"{key} = {estimate.value:g}: {estimate.reason}")
        else:
            print(f"{key} is not fitted: {estimate.reason}")


def _print_evaluation_metrics(calibration: dispatch.Calibration) -> None:
    rows = [
        (
            get_metric_label(metric),
            format_metric(metric, row["real"]),
            _format_with_error(metric, row["before"], row["before_error"]),
            _format_with_error(metric, row["after"], row["after_error"]),
        )
        for metric, row in calibration.table.iterrows()
    ]
    print_table("\nMetrics on the evaluation days", ("", "real", "before", "after"), rows)


def _format_with_error(metric: str, value: float, relative_error: float) -> str:
    return f"{format_metric(metric, value)} ({format_relative_error(relative_error)})"
