"""The `dispatch reproduce` commands for the experiments of the dispatch papers."""

from pathlib import Path
from typing import Annotated

import typer
lazy import pandas as pd

from dispatch.cli import reproduce_stationarity
from dispatch.cli.compare import print_study
from dispatch.cli.console import print_json, print_message, print_table
from dispatch.cli.options.output import JsonFlag, OverwriteFlag
from dispatch.cli.options.scenario import JobsOption, ScenarioArgument, SettingOverridesOption
from dispatch.cli.options.study import SeedCountOption
from dispatch.cli.progress import show_progress
from hexcommon.files import check_output_path
from hexcommon.units import MINUTE_S
lazy from dispatch.reproduce import pattern_transfer, wild_goose_chase
lazy from dispatch.reproduce.xu2018 import TOLERANCE, run_toy_study
lazy from dispatch.results.output_directory import check_output_directory, open_output_directory, write_table
lazy from dispatch.scenario.loading import parse_settings
lazy from dispatch.study.results import Study

TRANSFER_PLOT_FILE_NAME = "figure.html"

app = typer.Typer(no_args_is_help=True, help="Reproduce the published results of the papers.")


@app.command("xu2018")
def reproduce_xu2018(
    day_count: Annotated[
        int, typer.Option("--days", min=1, help="The number of training days, and of evaluation days.")
    ] = 500,
    seed: Annotated[int, typer.Option(min=0, help="The seed of all random draws.")] = 0,
    as_json: JsonFlag = False,
) -> None:
    """Run the 9 x 9 toy example of Xu et al. (2018) with the Hexdispatch matcher and learner."""
    table = run_toy_study(day_count, seed=seed)
    if as_json:
        print_json({"rows": table.to_dict("records"), "tolerance": TOLERANCE})
        return
    header = ("drivers", "policy", "served", "published", "pickup", "published", "agrees")
    rows = [
        (
            str(row.drivers),
            row.policy,
            f"{row.served:.3f}",
            f"{row.published_served:.3f}",
            f"{row.pickup:.2f}",
            f"{row.published_pickup:.2f}",
            "yes" if row.within_tolerance else "NO",
        )
        for row in table.itertuples()
    ]
    print_table(f"MDPOD's version of the toy example of Xu et al., {day_count} days", header, rows)
    print(
        f"The tolerance is {TOLERANCE['served']} for the fraction of orders served, and {TOLERANCE['pickup']} for "
        "the pickup distance."
    )


@app.command("transfer")
def reproduce_transfer(
    scenario: ScenarioArgument = None,
    seed_count: SeedCountOption = None,
    setting_overrides: SettingOverridesOption = None,
    jobs: JobsOption = None,
    output_directory: Annotated[
        Path, typer.Option("--out", metavar="DIR", help="Write the plot and its tables to this directory.")
    ] = Path("results/transfer"),
    overwrite: OverwriteFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Compare pattern transfer with its baselines.

    The comparison covers consecutive target weekdays, at two discount factors and with raw value tables.
    """
    check_output_path(output_directory, overwrite)
    check_output_directory(output_directory, "transfer", [scenario or ""])
    scenario = scenario or "transfer"
    settings = parse_settings(setting_overrides or ())
    if seed_count:
        settings["seeds"] = seed_count

    with show_progress() as progress:
        studies = pattern_transfer.run_studies(scenario, settings, jobs, progress)
    print_message("Computing the errors of the value functions.")
    value_errors = pattern_transfer.compute_value_errors(scenario, settings)
    daily_gains = pattern_transfer.compute_daily_gains(studies[pattern_transfer.PAPER_VARIANT]).reset_index()

    with open_output_directory(output_directory, overwrite, [scenario]) as temporary_directory:
        _write_transfer_results(temporary_directory, studies, value_errors)
    if as_json:
        _print_transfer_json(studies, daily_gains, value_errors)
    else:
        _print_transfer_tables(studies, daily_gains, value_errors)
    print_message(f"Wrote {output_directory / TRANSFER_PLOT_FILE_NAME} and the tables in the same directory.")


@app.command("wild-goose-chase")
def reproduce_wild_goose_chase(
    seed_count: Annotated[int, typer.Option("--seeds", min=1, max=1000, help="The number of seeds.")] = 3,
    as_json: JsonFlag = False,
) -> None:
    """Show the wild goose chase, and that surge pricing prevents it.

    Without a limit on the pickup distance, the rate of rides falls as demand rises.
    """
    with show_progress() as progress:
        table = wild_goose_chase.run_demand_sweep(range(seed_count), progress=progress)
    peak_rate = wild_goose_chase.PEAK_RIDE_RATE
    throughput_losses = wild_goose_chase.compute_throughput_losses(table)
    if as_json:
        print_json({"rows": table.to_dict("records"), "model_peak": peak_rate, "fall": throughput_losses})
        return
    header = ("policy", "requests", "rides", "multiplier", "wait")
    rows = [
        (
            row.policy,
            f"{row.requests:.2f}",
            f"{row.rides:.2f}",
            f"{row.multiplier:.2f}",
            f"{row.wait_s / MINUTE_S:.1f} min",
        )
        for row in table.itertuples()
    ]
    title = f"Rates per minute and square kilometre; the model's peak is {peak_rate:.2f} rides"
    print_table(title, header, rows)
    for policy, loss in throughput_losses.items():
        direction = "below" if loss > 0 else "above"
        print(f"At the highest demand, {policy} is {abs(loss):.0%} {direction} the peak of closest.")


app.add_typer(reproduce_stationarity.app)


def _write_transfer_results(directory: Path, studies: dict[str, Study], value_errors: pd.DataFrame) -> None:
    pattern_transfer.plot_studies(studies).write_html(directory / TRANSFER_PLOT_FILE_NAME, div_id="figure")
    runs = pd.concat(
        study.runs.assign(gamma=study.scenario.learning.gamma, raw=variant == pattern_transfer.PAPER_VARIANT)
        for variant, study in studies.items()
    )
    write_table(runs, directory, "runs")
    write_table(value_errors, directory, "value-errors")


def _print_transfer_json(
    studies: dict[str, Study], daily_gains: pd.DataFrame, value_errors: pd.DataFrame
) -> None:
    records_by_gamma = {
        str(study.scenario.learning.gamma): study.to_dict()
        for variant, study in studies.items()
        if variant != pattern_transfer.PAPER_VARIANT
    }
    raw_record = studies[pattern_transfer.PAPER_VARIANT].to_dict()
    raw_record["gains_by_day"] = daily_gains.to_dict("records")
    print_json(
        {"gamma": records_by_gamma, "raw": raw_record, "value_errors": value_errors.to_dict("records")}
    )


def _print_transfer_tables(
    studies: dict[str, Study], daily_gains: pd.DataFrame, value_errors: pd.DataFrame
) -> None:
    for variant, study in studies.items():
        print_study(study, f", {variant}")

    gain_rows = [
        [str(target_day_count), *(f"{gain:+.1%}" for gain in gains)]
        for target_day_count, *gains in daily_gains.itertuples(index=False)
    ]
    gain_title = "\nIncome gain with raw value tables, by the number of target days used for training"
    print_table(gain_title, list(daily_gains), gain_rows)

    error_rows = [[f"{value:.3g}" for value in row] for row in value_errors.itertuples(index=False)]
    error_title = "\nError of the values after one target day, against a fit to the later days"
    print_table(error_title, list(value_errors), error_rows)
