"""The options that select the scenario and its input files, for every command that simulates days."""

from pathlib import Path
from typing import Annotated, Any

import typer

from dispatch.cli.options.groups import add_option_group, drop_none_values
from dispatch.cli.options.reading import parse_reading_options
lazy from dispatch.scenario.loading import parse_settings

ScenarioArgument = Annotated[
    str | None, typer.Argument(metavar="[SCENARIO]", help="A TOML file, or the name of a built-in scenario.")
]
SettingOverridesOption = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Override a scenario setting. Repeatable."),
]
SeedOption = Annotated[int | None, typer.Option(help="The seed of all random draws.")]
JobsOption = Annotated[
    int | None, typer.Option(help="The number of worker processes. Default: one per core.")
]


@add_option_group(parse_reading_options)
def parse_scenario_options(
    reading_arguments: dict[str, Any],
    scenario: ScenarioArgument = None,
    orders: Annotated[
        list[str] | None,
        typer.Option(metavar="FILE", help="An order file, a directory or a glob pattern. Repeatable."),
    ] = None,
    drivers: Annotated[int | None, typer.Option(help="A fixed number of drivers, on duty all day.")] = None,
    fleet: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="A table of drivers and shifts, or from-orders to infer it from the orders."
        ),
    ] = None,
    days: Annotated[
        str | None, typer.Option(help="The days to use: weekdays, weekends, a list of dates, or FIRST..LAST.")
    ] = None,
    split_day: Annotated[
        int | None, typer.Option(help="Randomly partition one day's orders into this many days.")
    ] = None,
    roads: Annotated[
        Path | None, typer.Option(help="A road network: a GraphML file, or a directory of nodes and edges.")
    ] = None,
    with_upper_bound: Annotated[
        bool, typer.Option("--ceiling", help="Report income as a fraction of its hindsight upper bound.")
    ] = False,
    setting_overrides: SettingOverridesOption = None,
) -> dict[str, Any]:
    """Return the keyword arguments that `simulate`, `compare` and the other public functions share."""
    flag_settings = {
        "days": days,
        "split_day": split_day,
        "roads.network": roads,
        "reading": reading_arguments or None,
        "ceiling": with_upper_bound or None,
    }
    return {
        "scenario": scenario,
        "orders": orders or None,
        "drivers": drivers,
        "fleet": fleet,
        "settings": parse_settings(setting_overrides or ()) | drop_none_values(flag_settings),
    }
