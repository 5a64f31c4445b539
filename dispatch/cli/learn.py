"""The `dispatch learn` command."""

from pathlib import Path
from typing import Annotated, Any

import typer

from dispatch.cli.console import print_json, print_message, print_messages
from dispatch.cli.options.groups import add_option_group
from dispatch.cli.options.output import JsonFlag, OverwriteFlag
from dispatch.cli.options.scenario import JobsOption, SeedOption, parse_scenario_options
from dispatch.cli.progress import show_progress
from hexcommon.text import format_count
lazy import dispatch
lazy from learning.tabular.concordance import Concordance


@add_option_group(parse_scenario_options)
def run_learn(
    scenario_arguments: dict[str, Any],
    policy: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Fit this built-in policy, for use with dispatch.Dispatcher."),
    ] = None,
    earlier_values_path: Annotated[
        Path | None,
        typer.Option("--earlier", metavar="FILE", help="Earlier values, to measure concordance with."),
    ] = None,
    with_transfer: Annotated[
        bool, typer.Option("--transfer", help="Penalise discordance with the values of --earlier.")
    ] = False,
    neural: Annotated[
        bool, typer.Option("--neural", help="Train a neural network, and tabulate its values.")
    ] = False,
    checkpoint: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR", help="Save training checkpoints in this directory, and resume from them."
        ),
    ] = None,
    replay: Annotated[
        bool, typer.Option("--replay", help="Simulate the days even if the orders have driver ids.")
    ] = False,
    seed: SeedOption = None,
    jobs: JobsOption = None,
    output_path: Annotated[
        Path | None,
        typer.Option(
            "--out", metavar="FILE", help="Write the values (as Parquet) or the policy to this file."
        ),
    ] = None,
    overwrite: OverwriteFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Fit a value function or a policy.

    The training data are simulated days, or logged trips that have a driver_id.
    """
    with show_progress("days") as progress:
        fit = dispatch.learn(
            **scenario_arguments,
            policy=policy,
            earlier=earlier_values_path,
            penalise=with_transfer,
            neural=neural,
            checkpoint=checkpoint,
            replay=replay,
            seed=seed,
            jobs=jobs,
            out=output_path,
            overwrite=overwrite,
            progress=progress,
        )
    print_messages(fit.notes)
    if as_json:
        print_json(fit.to_dict())
    elif isinstance(fit, dispatch.FittedPolicy):
        _print_fitted_policy(fit)
    else:
        _print_fitted_values(fit)
    if output_path:
        print_message(f"Wrote {output_path}.")
    else:
        print_message("Nothing was written. Pass --out FILE to save the result.")


def _print_fitted_policy(policy: dispatch.FittedPolicy) -> None:
    source_suffix = f", after {format_count(len(policy.source), 'source day')}" if policy.source else ""
    print(f"Fitted {policy.name} to {policy.target[0]}..{policy.target[-1]}{source_suffix}.")


def _print_fitted_values(fit: dispatch.Fit) -> None:
    print(
        f"Fitted the values of {format_count(len(fit.values.cells), 'cell')} to "
        f"{format_count(fit.transition_count, 'transition')} from {format_count(fit.day_count, 'day')}."
    )
    if fit.concordance:
        _print_concordance("Concordance with the earlier values", fit.concordance)
    if fit.concordance_after_transfer:
        penalty_weight = fit.values.rules.weight or 0
        _print_concordance(f"After transfer at weight {penalty_weight:.3g}", fit.concordance_after_transfer)


def _print_concordance(title: str, concordance: Concordance) -> None:
    untied_count = concordance.pairs - concordance.tied
    print(
        f"{title}: {concordance.share:.1%} of {untied_count:,} untied pairs are concordant; "
        f"{concordance.tied:,} more are tied; c = {concordance.c:.4f}."
    )
