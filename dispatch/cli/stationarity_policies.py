"""The `dispatch stationarity report`, `learn` and `evaluate` commands."""

import shlex
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer

from dispatch.cli.console import print_message, print_table
from dispatch.cli.options.groups import add_option_group, format_flag, select_non_defaults
from dispatch.cli.options.output import JsonFlag, OverwriteFlag
from dispatch.cli.options.panel import PanelFileArgument, parse_column_options, parse_learning_options
from dispatch.cli.options.reading import DateOrderOption
from dispatch.cli.panel_console import (
    check_html_output,
    load_panel,
    print_panel_result,
    suppress_data_warnings,
)
from hexcommon.errors import InputError
lazy from dispatch.panels import PanelFile
lazy from dispatch.report.pages import panel_summary
lazy from dispatch.report.pages.page_model import PageTable
lazy from dispatch.report.pages.panel_page import check_panel_report_path, write_panel_report
lazy from hexcommon.files import check_not_input, check_output_path
lazy from stationarity import Recommendation, choose_data, diagnose, evaluate_recommendation, recommend
lazy from stationarity.recommendation import check_learning_options, check_replaceable

DEFAULT_ALPHA = 0.01

AlphaOption = Annotated[
    float, typer.Option(help="The significance level, in the scan of windows and in each cluster.")
]

app = typer.Typer()


@app.command("report")
@add_option_group(parse_learning_options)
@add_option_group(parse_column_options)
def run_report(
    column_arguments: dict[str, Any],
    learning_arguments: dict[str, Any],
    panel_path: PanelFileArgument,
    alpha: AlphaOption = DEFAULT_ALPHA,
    date_order: DateOrderOption = None,
    output_path: Annotated[
        Path | None, typer.Option("--out", help="Write the report to this HTML file.")
    ] = None,
    overwrite: OverwriteFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Report what changed, when and for which subjects, and recommend a policy."""
    check_html_output(output_path, overwrite, panel_path)
    if output_path:
        check_panel_report_path(output_path, overwrite)
    panel_file = load_panel(panel_path, column_arguments, date_order)
    with suppress_data_warnings():
        diagnosis = diagnose(panel_file.panel, alpha=alpha, **learning_arguments)

    if output_path:
        arguments = column_arguments | learning_arguments | {"alpha": alpha, "date_order": date_order}
        command = _format_report_command(panel_path, arguments)
        write_panel_report(
            diagnosis, output_path, panel_path.name, panel_file.format_summary(), command, overwrite
        )
        print_message(f"Wrote {output_path}")
    if not as_json:
        _print_tables(panel_summary.build_difference_tables(diagnosis))
        _print_tables(panel_summary.build_rule_tables(diagnosis.recommendation))
        if diagnosis.evaluation:
            _print_tables(panel_summary.build_value_tables(diagnosis.evaluation))
    page_summary = panel_summary.summarize_diagnosis(diagnosis)
    summary = f"{page_summary.headline}. {page_summary.text}"
    print_panel_result(diagnosis, panel_file, summary, diagnosis.to_dict(), as_json)


@app.command("learn")
@add_option_group(parse_learning_options)
@add_option_group(parse_column_options)
def run_learn(
    column_arguments: dict[str, Any],
    learning_arguments: dict[str, Any],
    panel_path: PanelFileArgument,
    selection_method: Annotated[
        str,
        typer.Option("--by", help="How to select the training data: segment, cluster, or auto to use both."),
    ] = "auto",
    window: Annotated[
        str | None,
        typer.Option(
            help="Learn from these most recent time steps instead: 40, 28d, 4w, or a start date such as 2025-01-31."
        ),
    ] = None,
    alpha: AlphaOption = DEFAULT_ALPHA,
    date_order: DateOrderOption = None,
    output_path: Annotated[
        Path | None, typer.Option("--out", help="Write the policy to this JSON file.")
    ] = None,
    overwrite: OverwriteFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Learn a decision-tree policy for the latest segment, or for each cluster."""
    check_learning_options(
        learning_arguments["holdout"], learning_arguments["depth"], learning_arguments["seed"]
    )
    if window is not None and alpha != DEFAULT_ALPHA:
        raise InputError(f"--alpha {alpha} would do nothing with --window, because no test is run.")
    if output_path:
        check_not_input(output_path, [panel_path])
        check_replaceable(output_path, overwrite)
        check_output_path(output_path, overwrite)

    panel_file = load_panel(panel_path, column_arguments, date_order)
    panel = panel_file.panel
    selection_arguments = {name: learning_arguments[name] for name in ("gamma", "adjust", "seed")}
    with suppress_data_warnings():
        selection = choose_data(panel, selection_method, window, alpha=alpha, **selection_arguments)
        recommendation = recommend(panel, selection, **learning_arguments)

    # The policy stores how its panel was read, so that `evaluate` can read another panel in the same way.
    stored_columns = column_arguments | {
        "states": [variable.name for variable in panel.variables],
        "categories": [variable.name for variable in panel.variables if variable.categories],
        "date_order": date_order,
    }
    recommendation = replace(recommendation, columns=stored_columns)
    if output_path:
        recommendation.save(output_path, overwrite)
        print_message(f"Wrote {output_path}")
    _print_recommendation(recommendation, panel_file, as_json)


@app.command("evaluate")
@add_option_group(parse_column_options)
def run_evaluate(
    column_arguments: dict[str, Any],
    panel_path: PanelFileArgument,
    policy_path: Annotated[
        Path,
        typer.Option(
            "--policy", help="A policy file written by learn. It supplies the default column names."
        ),
    ],
    date_order: DateOrderOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Estimate a policy's value on subjects that it was not fitted to."""
    recommendation = Recommendation.load(policy_path)
    defaults = parse_column_options()
    stored_arguments = {name: recommendation.columns.get(name, default) for name, default in defaults.items()}
    column_arguments = stored_arguments | select_non_defaults(column_arguments, defaults)
    date_order = date_order or recommendation.columns.get("date_order")
    panel_file = load_panel(panel_path, column_arguments, date_order)
    with suppress_data_warnings():
        evaluation = evaluate_recommendation(panel_file.panel, recommendation)

    if not as_json:
        _print_tables(panel_summary.build_value_tables(evaluation))
    summary = panel_summary.describe_policy_gain(evaluation, panel_file.panel)
    print_panel_result(evaluation, panel_file, summary, evaluation.to_dict(), as_json)


def _print_recommendation(recommendation: Recommendation, panel_file: PanelFile, as_json: bool) -> None:
    if not as_json:
        _print_tables(panel_summary.build_rule_tables(recommendation))
    training_count = len(recommendation.fitted)
    subject_count = panel_file.panel.n_subjects
    summary = f"Fitted to {training_count:,} of {subject_count:,} subjects."
    if training_count < subject_count:
        summary += " The others are held out for evaluation."
    record = recommendation.to_dict()
    json_fields = {key: record[key] for key in ("groups", "all_data", "fitted")}
    print_panel_result(recommendation, panel_file, summary, json_fields, as_json)


def _print_tables(tables: list[PageTable]) -> None:
    for table in tables:
        print_table(table.title, table.header, table.rows)
        print()


def _format_report_command(panel_path: Path, arguments: dict[str, Any]) -> str:
    """Return the command that regenerates the report. It omits default arguments and directory names."""
    defaults = (
        parse_column_options() | parse_learning_options() | {"alpha": DEFAULT_ALPHA, "date_order": None}
    )
    tokens = ["dispatch", "stationarity", "report", panel_path.name]
    for name, value in select_non_defaults(arguments, defaults).items():
        flag = format_flag(name, value)
        if value is False:
            tokens.append(flag)
        elif isinstance(value, list):
            for item in value:
                tokens += [flag, str(item)]
        else:
            tokens += [flag, str(value)]
    return shlex.join([*tokens, "--out", "report.html"])
