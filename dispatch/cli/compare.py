"""The `dispatch compare` command, and the console tables of a study."""

from collections.abc import Sequence
from typing import Annotated, Any

import typer

import dispatch
from dispatch.cli.console import (
    print_json,
    print_message,
    print_messages,
    print_report_path,
    print_table,
    redirect_stdout_to_stderr,
)
from dispatch.cli.options.groups import add_option_group
from dispatch.cli.options.output import JsonFlag
from dispatch.cli.options.study import parse_axes, parse_study_options
from dispatch.cli.progress import show_progress
from dispatch.results.baseline import BASELINE_POLICY
from dispatch.results.metric_formatting import (
    POOLING_METRICS,
    PRICING_METRICS,
    format_change,
    format_gain,
    format_metric,
    get_gain_columns,
    get_metric_label,
)
from hexcommon.text import format_count
lazy from dispatch.results.breakdown import DIMENSIONS, format_highlights
lazy from dispatch.results.robustness import Robustness
lazy from dispatch.study.results import PolicyFailure, Study

_MAIN_METRICS = ("answer_rate", "completion_rate", "pickup_m", "empty_km", "income")
# These are printed only if the study has them.
_OPTIONAL_METRICS = (
    "ceiling_share",
    "transfer_weight",
    "off_network_share",
    "dispatch_score",
    "reposition_score",
    "ignored_pairs",
)


@add_option_group(parse_study_options)
def run_compare(
    study_arguments: dict[str, Any],
    with_sensitivity: Annotated[
        bool,
        typer.Option(
            "--robust",
            help="Run a sensitivity analysis: repeat the comparison with different idle behaviour, order "
            "timeout, cancellation, speed, search radius and fleet size.",
        ),
    ] = False,
    variant_specs: Annotated[
        list[str] | None,
        typer.Option(
            "--vary",
            metavar="KEY=A,B",
            help="Run the sensitivity analysis on these values instead, one at a time. Repeatable.",
        ),
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Compare policies over many days.

    Gains have paired confidence intervals. To resume an interrupted study, run the command again with the same --out.
    """
    output_directory = study_arguments["out"]
    variants = parse_axes(variant_specs, "--vary") if variant_specs else with_sensitivity
    try:
        with redirect_stdout_to_stderr(), show_progress() as progress:
            study = dispatch.compare(**study_arguments, robust=variants, progress=progress)
    except PolicyFailure as failure:
        # The results of the other policies are still valid.
        if not as_json:
            print_study(failure.study)
        raise

    print_messages(study.notes)
    if study.reused_run_count:
        print_message(
            f"Reused {format_count(study.reused_run_count, 'run')} from the study in {output_directory}. "
            "Pass --overwrite to simulate all runs again."
        )
    if as_json:
        print_json(study.to_dict())
    else:
        print_study(study)
        _print_best_policy_details(study)
        if study.robustness:
            _print_sensitivity(study.robustness)
    print_report_path(output_directory)


def print_study(study: Study, title_suffix: str = "") -> None:
    """Print the mean metrics of each policy in `study`, with `title_suffix` appended to the first title."""
    _print_main_metrics(study, title_suffix)
    print(study.interval_note)
    _print_metrics_if_present(study, "Prices", PRICING_METRICS)
    _print_metrics_if_present(study, "Shared rides", POOLING_METRICS)
    if study.merit != "income":
        _print_winner(study)


def _print_main_metrics(study: Study, title_suffix: str) -> None:
    extra_metrics = [metric for metric in _OPTIONAL_METRICS if metric in study.table]
    if study.scenario.rules.cost_per_km:
        extra_metrics.append("net_income")

    rows = []
    for policy, means in study.table.iterrows():
        gain = "" if policy == BASELINE_POLICY else format_gain(*means[get_gain_columns(study.merit)])
        main_values = [format_metric(metric, means[metric]) for metric in _MAIN_METRICS]
        extra_values = [format_metric(metric, means[metric]) for metric in extra_metrics]
        rows.append((str(policy), *main_values, gain, *extra_values))

    gain_name = "gain" if study.merit == "income" else study.merit
    header = (
        "policy",
        *map(get_metric_label, _MAIN_METRICS),
        f"{gain_name} over {BASELINE_POLICY}",
        *map(get_metric_label, extra_metrics),
    )
    city_suffix = "" if study.scenario.orders else " in the synthetic city"
    print_table(f"\nMeans over the scored days{city_suffix}{title_suffix}", header, rows)


def _print_metrics_if_present(study: Study, title: str, metrics: Sequence[str]) -> None:
    """Print a table of `metrics` by policy, if `study` has all of them."""
    if not set(metrics) <= set(study.table):
        return
    rows = [
        (str(policy), *(format_metric(metric, means[metric]) for metric in metrics))
        for policy, means in study.table.iterrows()
    ]
    print_table(f"\n{title}", ("policy", *map(get_metric_label, metrics)), rows)


def _print_winner(study: Study) -> None:
    """Print the best policy of a study whose primary metric is not income."""
    scores = study.table[study.merit]
    winner = scores.idxmax()
    runner_up = scores.drop(winner).idxmax()
    _, gain_low, _ = study.gain(winner, runner_up, study.merit)
    caveat = "" if gain_low > 0 else ", but its lead is not statistically significant"
    print(f"A higher price nearly always raises income, so the winner is by {study.merit}: {winner}{caveat}.")


def _print_best_policy_details(study: Study) -> None:
    """Print the service metrics and the income breakdown of the best policy other than the baseline."""
    if study.costs.empty:
        return
    best_policy = study.table[study.merit].drop(BASELINE_POLICY).idxmax()
    rows = [
        (
            get_metric_label(row.figure),
            format_metric(row.figure, row.closest),
            format_metric(row.figure, row.value),
            format_change(row.figure, row.change, row.low, row.high),
        )
        for row in study.costs[study.costs["policy"] == best_policy].itertuples()
    ]
    print_table(f"\nService metrics under {best_policy}", ("", BASELINE_POLICY, best_policy, "change"), rows)
    if study.merit == "income":
        _print_income_breakdown(study, best_policy)


def _print_income_breakdown(study: Study, policy: str) -> None:
    breakdown = study.breakdown[study.breakdown["policy"] == policy]
    highlights = format_highlights(
        {dimension: breakdown[breakdown["by"] == dimension] for dimension in DIMENSIONS}
    )
    if highlights:
        print(f"\nIncome of {policy} relative to {BASELINE_POLICY}")
    for heading, segments in highlights:
        print(f"{heading}: {'; '.join(segments)}")


def _print_sensitivity(robustness: Robustness) -> None:
    """Print the gain of each policy, and the winner, in each scenario variant."""
    policies = robustness.ranges.index.tolist()
    gain_table = robustness.table[["world", "policy", *robustness.gain_columns]]
    formatted_gains = {
        (variant, policy): format_gain(gain, low, high)
        for variant, policy, gain, low, high in gain_table.itertuples(index=False)
    }
    rows = [
        (str(variant), *(formatted_gains.get((variant, policy), "-") for policy in policies), winner)
        for variant, winner in robustness.winners["policy"].items()
    ]
    gain_ranges = [f"{row.least:+.1%} to {row.most:+.1%}" for row in robustness.ranges.itertuples()]
    rows.append(("range", *gain_ranges, ""))
    print_table(f"\nGain over {BASELINE_POLICY} by scenario variant", ("variant", *policies, "winner"), rows)
    print("\n".join(robustness.format_summary()))
