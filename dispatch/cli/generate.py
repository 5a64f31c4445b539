"""The `dispatch generate` command."""

from pathlib import Path
from typing import Annotated

import typer

from dispatch.cli.console import print_json
from dispatch.cli.options.output import JsonFlag, OverwriteFlag
from dispatch.cli.options.scenario import ScenarioArgument, SeedOption, SettingOverridesOption
lazy import dispatch
lazy from dispatch.scenario.loading import parse_settings


def run_generate(
    output_path: Annotated[
        Path, typer.Option("--out", help="The .parquet file, .csv file or directory to write.")
    ],
    scenario: ScenarioArgument = None,
    day_count: Annotated[int | None, typer.Option("--days", help="The number of days to generate.")] = None,
    layout: Annotated[
        str,
        typer.Option(
            "--layout", "--format", help="own for the native layout, or kdd for the KDD Cup layout."
        ),
    ] = "own",
    seed: SeedOption = None,
    setting_overrides: SettingOverridesOption = None,
    overwrite: OverwriteFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Generate the orders of the synthetic city."""
    order_counts_by_day = dispatch.write_generated(
        output_path,
        scenario,
        layout=layout,
        days=day_count,
        seed=seed,
        settings=parse_settings(setting_overrides or ()),
        overwrite=overwrite,
    )
    order_count = sum(order_counts_by_day.values())
    if as_json:
        print_json(
            {"synthetic": True, "orders": order_count, "days": order_counts_by_day, "out": str(output_path)}
        )
    else:
        date_range = f"{min(order_counts_by_day)} to {max(order_counts_by_day)}"
        print(f"Wrote {order_count:,} synthetic orders, {date_range}, to {output_path}.")
