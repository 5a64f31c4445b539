"""The `dispatch import` command."""

from pathlib import Path
from typing import Annotated, Any

import typer
lazy from pydantic import ValidationError

from dispatch.cli.console import print_json, print_message
from dispatch.cli.options.groups import add_option_group
from dispatch.cli.options.output import JsonFlag, OverwriteFlag
from dispatch.cli.options.reading import parse_reading_options
from hexcommon.errors import InputError
from hexcommon.files import check_not_input, check_output_path
lazy from dispatch.results.output_directory import register_standalone_output
lazy from simulator.readers import ImportOptions, open_orders
lazy from simulator.readers.orders.order_set import is_csv_output
lazy from simulator.readers.orders.sources import list_sources


@add_option_group(parse_reading_options)
def run_import(
    reading_arguments: dict[str, Any],
    sources: Annotated[
        list[str], typer.Argument(metavar="FILE...", help="Order files, directories or glob patterns.")
    ],
    seed: Annotated[
        int, typer.Option(help="The seed for sampling locations in zones and jittering rounded timestamps.")
    ] = 0,
    output_path: Annotated[
        Path | None, typer.Option("--out", help="Write the cleaned orders to this .parquet or .csv file.")
    ] = None,
    overwrite: OverwriteFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Summarise, clean and convert order files."""
    options = _build_import_options(reading_arguments, seed)
    if output_path:
        _check_output(output_path, overwrite, sources, options)
    orders = open_orders(sources, options)
    if output_path:
        orders.write(output_path, overwrite)
        register_standalone_output(output_path, sources)

    if as_json:
        print_json(orders.summary.to_dict())
        return
    print("\n".join(orders.summary.format_lines()))
    if output_path:
        print_message(f"Wrote {output_path}.")
    else:
        print_message("Nothing was written. Pass --out FILE.parquet to save the cleaned orders.")


def _build_import_options(reading_arguments: dict[str, Any], seed: int) -> ImportOptions:
    """Validate the options, and report the first invalid one by its flag."""
    try:
        return ImportOptions(**reading_arguments, seed=seed)
    except ValidationError as error:
        first_error = error.errors()[0]
        flag_name = str(first_error["loc"][0]).replace("_", "-")
        raise InputError(f"--{flag_name}: {first_error['msg']}; got {first_error['input']!r}.") from None


def _check_output(output_path: Path, overwrite: bool, sources: list[str], options: ImportOptions) -> None:
    """Reject an unusable `output_path` before the orders are read."""
    is_csv_output(output_path)  # Raises InputError for an unsupported file extension.
    check_output_path(output_path, overwrite)
    order_paths = [source for source in list_sources(sources) if isinstance(source, Path)]
    option_paths = [path for path in (options.zones, options.format) if path]
    check_not_input(output_path, [*order_paths, *option_paths])
