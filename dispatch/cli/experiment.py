"""The `dispatch experiment plan` and `dispatch experiment analyse` commands."""

import math
from pathlib import Path
from typing import Annotated, Any

import typer

import dispatch
from dispatch.cli.console import (
    print_json,
    print_message,
    print_messages,
    print_table,
    redirect_stdout_to_stderr,
)
from dispatch.cli.options.groups import add_option_group
from dispatch.cli.options.output import JsonFlag, OverwriteFlag
from dispatch.cli.options.reading import (
    ColumnMappingOption,
    DateOrderOption,
    DecimalOption,
    TimezoneOption,
    parse_reading_options,
)
from dispatch.cli.options.study import parse_study_options
from dispatch.cli.progress import show_progress
from dispatch.results.metric_formatting import format_gain
from hexcommon.text import format_count

MAX_PRINTED_DAY_COUNT = 9999

TablesDirectoryOption = Annotated[
    Path | None, typer.Option("--out", metavar="DIR", help="Write the results to this directory.")
]

app = typer.Typer(
    no_args_is_help=True,
    rich_markup_mode=None,
    help="Plan a live experiment on two policies, or analyse its log.",
)


@app.command("plan")
@add_option_group(
    parse_study_options,
    policies=Annotated[
        str | None,
        typer.Option(metavar="CONTROL,TREATMENT", help="The policies of the two arms. Default: closest,mdp."),
    ],
    source_days=Annotated[
        int | None,
        typer.Option(help="The number of days that the policies learn from. Default: a third of the days."),
    ],
    output_directory=TablesDirectoryOption,
)
def run_plan(
    study_arguments: dict[str, Any],
    length_days: Annotated[
        int, typer.Option("--length", metavar="DAYS", help="The duration of the live experiment.")
    ] = 28,
    blocks_min: Annotated[
        str, typer.Option("--blocks", metavar="MINUTES", help="The switchback block lengths to evaluate.")
    ] = "30,60,120,240,360",
    repeats: Annotated[int, typer.Option(help="The number of simulated experiments per design.")] = 200,
    start: Annotated[
        str | None,
        typer.Option(metavar="DATE", help="The first day of the schedule. Default: after the last order."),
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Evaluate experiment designs by simulation, and write a schedule.

    Splits, switchbacks and alternating days are scored against the simulated global treatment effect.
    """
    with redirect_stdout_to_stderr(), show_progress("days and designs") as progress:
        plan = dispatch.plan_experiment(
            **study_arguments,
            length_days=length_days,
            blocks_min=blocks_min,
            repeats=repeats,
            start=start,
            progress=progress,
        )
    print_messages(plan.notes)
    if as_json:
        print_json(plan.to_dict())
    else:
        _print_plan(plan)

    output_directory = study_arguments["out"]
    schedule_size = format_count(len(plan.schedule), "block")
    if output_directory:
        print_message(f"Wrote {output_directory / 'schedule.csv'} ({schedule_size}).")
    else:
        print_message(f"Pass --out DIR to write the schedule of {schedule_size}.")


@app.command("analyse")
def run_analyse(
    log_path: Annotated[
        Path,
        typer.Argument(
            metavar="FILE", help="A table with the columns time, arm, outcome and optionally region."
        ),
    ],
    covariates: Annotated[
        str | None,
        typer.Option(
            metavar="A,B|none",
            help="Columns to adjust for, which the policy must not affect. Default: detected by name.",
        ),
    ] = None,
    carry_over_h: Annotated[
        float | None,
        typer.Option(
            "--carry-over",
            metavar="HOURS",
            help="How long an arm's effect can persist after a switch. Default: estimated from the log.",
        ),
    ] = None,
    control: Annotated[
        str | None,
        typer.Option(metavar="LABEL", help="The label of the control arm, if it is not 'control'."),
    ] = None,
    column_mappings: ColumnMappingOption = None,
    timezone: TimezoneOption = None,
    date_order: DateOrderOption = None,
    decimal: DecimalOption = None,
    output_directory: TablesDirectoryOption = None,
    overwrite: OverwriteFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Estimate the treatment effect from a switchback log.

    The estimate accounts for the time of day, carry-over and dependence between rows.
    """
    reading_arguments = parse_reading_options(
        column_mappings=column_mappings, timezone=timezone, date_order=date_order, decimal=decimal
    )
    analysis = dispatch.analyse_experiment(
        log_path,
        covariates=covariates,
        carry_over_h=carry_over_h,
        control=control,
        out=output_directory,
        overwrite=overwrite,
        **reading_arguments,
    )
    print_messages(analysis.notes)
    if as_json:
        print_json(analysis.to_dict())
    else:
        _print_analysis(analysis)
    if output_directory:
        print_message(f"Wrote {output_directory / 'results.json'} and the table in the same directory.")


def _print_plan(plan: dispatch.Plan) -> None:
    control, treatment = plan.scenario.policies
    print(f"\nTrue effect in the simulator: {treatment} earns {format_gain(*plan.truth)} over {control}.")
    header = ("design: estimator", "estimate", "bias (se)", "RMSE", "coverage", "power", "days needed")
    rows = [
        (
            f"{row.design}: {row.estimator}",
            f"{row.estimate:+.1%}",
            f"{row.bias:+.1%} ({row.bias_se:.1%})",
            f"{row.rmse:.2%}",
            f"{row.coverage:.0%}",
            f"{row.power:.0%}",
            _format_required_days(row.days_needed),
        )
        for row in plan.table.itertuples()
    ]
    print_table(f"\nExperiments of {plan.length_days} days, relative to the control's income", header, rows)
    print(
        "Coverage is the fraction of 95% confidence intervals that contain the true effect. The days needed give "
        "80% power. CUPED adjusts for the fares requested."
    )
    print(
        f"\nRecommended: {plan.design}, with {plan.estimator}. Its RMSE is {plan.recommended['rmse']:.2%}, "
        f"and its power is {plan.recommended['power']:.0%}."
    )
    print(f"Log the fares earned by time of request, and run: {plan.analyse_with}")


def _format_required_days(day_count: float) -> str:
    if math.isnan(day_count):
        return "never"
    if day_count > MAX_PRINTED_DAY_COUNT:
        return f"over {MAX_PRINTED_DAY_COUNT:,}"
    return f"{day_count:,.0f}"


def _print_analysis(analysis: dispatch.Analysis) -> None:
    effect = format_gain(analysis.effect, *analysis.effect_ci)
    if analysis.total_effect:
        rows = [
            ("effect on the mean row", effect),
            ("effect on the total", format_gain(*analysis.total_effect)),
        ]
    else:
        rows = [("effect", effect)]
    rows.append(("unadjusted difference in means", format_gain(*analysis.difference_in_means)))
    print_table("\nTreatment relative to control", ("", "estimate [95% confidence interval]"), rows)
    print(f"p = {analysis.p_value:.2g}. The estimate accounts for {analysis.carry_over_h:g} h of carry-over.")

    whole_hour_rows = [
        (f"{row.carry_over_h:g} h", format_gain(row.effect, row.effect_low, row.effect_high))
        for row in analysis.horizons.itertuples()
        if row.carry_over_h % 1 == 0
    ]
    print_table("\nEstimates by assumed carry-over duration", ("up to", "effect"), whole_hour_rows)
