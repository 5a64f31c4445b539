"""The `dispatch validate` command."""

from typing import Annotated, Any

import typer

import dispatch
from dispatch.cli.console import print_json, print_messages, print_report_path, print_table
from dispatch.cli.options.groups import add_option_group
from dispatch.cli.options.output import JsonFlag, OutputDirectoryOption, OverwriteFlag
from dispatch.cli.options.scenario import SeedOption, parse_scenario_options
from dispatch.cli.progress import show_progress
from dispatch.results.metric_formatting import format_metric, format_relative_error, get_metric_label

CentreOption = Annotated[
    str | None,
    typer.Option(
        metavar="LAT,LNG", help="The point to measure distances from. Default: the median request location."
    ),
]

# The metrics that are printed for each distance band, and their column headings.
_DISTANCE_BAND_HEADINGS = {
    "linked": "linked",
    "gap_s": "gap",
    "next_pickup_m": "to next pickup",
    "answered": "answered",
}


@add_option_group(parse_scenario_options)
def run_validate(
    scenario_arguments: dict[str, Any],
    centre: CentreOption = None,
    seed: SeedOption = None,
    output_directory: OutputDirectoryOption = None,
    overwrite: OverwriteFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Compare a fleet's log with its simulated replay."""
    with show_progress("days") as progress:
        validation = dispatch.validate(
            **scenario_arguments,
            centre=centre,
            seed=seed,
            out=output_directory,
            overwrite=overwrite,
            progress=progress,
        )
    print_messages(validation.notes)
    if as_json:
        print_json(validation.to_dict())
    else:
        _print_overall_metrics(validation)
        _print_metrics_by_distance(validation)
        print_verdict(validation)
    print_report_path(output_directory)


def print_verdict(validation: dispatch.Validation) -> None:
    """Print the verdict of `validation`, and one line for each error that exceeds its tolerance."""
    print(f"\n{validation.verdict}.", *validation.findings, sep="\n")


def _print_overall_metrics(validation: dispatch.Validation) -> None:
    rows = [
        (
            get_metric_label(metric),
            format_metric(metric, real),
            format_metric(metric, simulated),
            format_relative_error(error),
            "off" if exceeds_tolerance else "",
        )
        for metric, real, simulated, error, exceeds_tolerance in validation.table.itertuples()
    ]
    print_table("\nMetrics of the log and of its replay", ("", "real", "simulated", "error", ""), rows)


def _print_metrics_by_distance(validation: dispatch.Validation) -> None:
    rows = []
    # Each distance band has two rows: the real metrics, then the simulated ones.
    for band_name, band_metrics in validation.by_distance.groupby("distance", sort=False):
        value_pairs = [
            " / ".join(format_metric(metric, value) for value in band_metrics[metric])
            for metric in _DISTANCE_BAND_HEADINGS
        ]
        rows.append((band_name, *value_pairs))
    header = ("", *_DISTANCE_BAND_HEADINGS.values())
    print_table("\nBy distance from the centre, real / simulated", header, rows)
