"""The options of the commands that run a study: several policies over many days and seeds."""

from typing import Annotated, Any

import typer

from dispatch.cli.options.groups import add_option_group, drop_none_values
from dispatch.cli.options.output import OutputDirectoryOption, OverwriteFlag
from dispatch.cli.options.scenario import JobsOption, SeedOption, parse_scenario_options
from hexcommon.errors import InputError
lazy from dispatch.scenario.loading import parse_value

SeedCountOption = Annotated[int | None, typer.Option("--seeds", help="The number of seeds.")]


@add_option_group(parse_scenario_options)
def parse_study_options(
    scenario_arguments: dict[str, Any],
    policies: Annotated[
        str | None,
        typer.Option(metavar="A,B,C", help="The policies to compare. Default: closest, mdp and transfer."),
    ] = None,
    source_days: Annotated[
        int | None, typer.Option(help="The number of days in the source period. Default: half of the days.")
    ] = None,
    seed_count: SeedCountOption = None,
    seed: SeedOption = None,
    jobs: JobsOption = None,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Run the simulations on this Dask scheduler.")
    ] = None,
    output_directory: OutputDirectoryOption = None,
    overwrite: OverwriteFlag = False,
) -> dict[str, Any]:
    """Return the keyword arguments that `compare`, `sweep` and `plan_experiment` share."""
    flag_settings = drop_none_values({"source_days": source_days, "seeds": seed_count, "seed": seed})
    return scenario_arguments | {
        "settings": scenario_arguments["settings"] | flag_settings,
        "policies": policies,
        "jobs": jobs,
        "scheduler": scheduler,
        "out": output_directory,
        "overwrite": overwrite,
    }


def parse_axes(axis_specs: list[str], flag: str) -> dict[str, list[Any]]:
    """Parse the KEY=A,B,C arguments of `flag` into each key's values. A repeated key accumulates its values."""
    axes: dict[str, list[Any]] = {}
    for axis_spec in axis_specs:
        key, separator, values_text = axis_spec.partition("=")
        if not separator:
            raise InputError(
                f"{flag} takes KEY=A,B,C, such as fleet.drivers=800,1000,1200; got '{axis_spec}'."
            )
        values = [parse_value(text) for text in values_text.strip("[] ").split(",")]
        axes.setdefault(key.strip(), []).extend(values)
    return axes
