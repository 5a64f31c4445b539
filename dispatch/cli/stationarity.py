"""The `dispatch stationarity test`, `segment` and `cluster` commands."""

import re
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import typer
lazy from plotly.graph_objects import Figure

from dispatch.cli import stationarity_policies
from dispatch.cli.console import format_truncated_list, print_message, print_table
from dispatch.cli.options.groups import add_option_group, format_flag, select_non_defaults
from dispatch.cli.options.output import JsonFlag, OverwriteFlag
from dispatch.cli.options.panel import (
    AdjustFlag,
    PanelFileArgument,
    PanelSeedOption,
    parse_column_options,
    parse_cusum_options,
)
from dispatch.cli.options.reading import DateOrderOption
from dispatch.cli.options.scenario import SeedOption, parse_scenario_options
from dispatch.cli.panel_console import (
    check_html_output,
    load_panel,
    print_panel_result,
    suppress_data_warnings,
)
from dispatch.cli.stationarity_city import is_city_input, report_city_changes
from hexcommon.errors import InputError
from hexcommon.text import format_count
lazy from dispatch.panels import PanelFile
lazy from hexcommon.files import write_atomically
lazy from stationarity import Panel, cluster_subjects, cusum_test, plots, select_segment
lazy from stationarity.clustering.results import Clustering
lazy from stationarity.hypothesis_tests.segments import Segment
lazy from stationarity.hypothesis_tests.window_cusum import CusumResult
lazy from stationarity.validation import check_fraction

DEFAULT_RULE = "sequential"
DEFAULT_STATISTIC = "l1"
DEFAULT_PANEL_ALPHA = 0.01
MAX_PRINTED_SUBJECTS = 10
MAX_RANGE_LENGTH = 10_000
# Matches FIRST:LAST or FIRST:LAST:STEP, where every number has the same unit (hours, days or weeks) or none.
_RANGE_PATTERN = re.compile(
    r"(?P<first>\d+)(?P<unit>[hdw]?):(?P<last>\d+)(?P=unit)(?::(?P<step>[1-9]\d*)(?P=unit))?"
)

StatisticOption = Annotated[str, typer.Option(help="The test statistic: l1, max or normalized.")]
ScanAlphaOption = Annotated[
    float | None,
    typer.Option(help=f"The significance level. Default: {DEFAULT_PANEL_ALPHA}, or 0.02 for a city."),
]
PanelOrScenarioArgument = Annotated[
    str | None,
    typer.Argument(metavar="[FILE]", help="A panel in a CSV or Parquet file; or, for a city, a scenario."),
]
PlotOutputOption = Annotated[
    Path | None,
    typer.Option("--out", "--plot", help="The HTML file for the plot; or, for a city, an output directory."),
]

app = typer.Typer(help="Detect changes over time and differences between subjects.", no_args_is_help=True)


class _PanelSource(NamedTuple):
    """The scenario options that also apply to a panel."""

    path: Path
    date_order: str | None


@app.command("test")
@add_option_group(parse_cusum_options)
@add_option_group(parse_column_options)
def run_test(
    column_arguments: dict[str, Any],
    cusum_arguments: dict[str, Any],
    panel_path: PanelFileArgument,
    window: Annotated[
        str | None,
        typer.Option(
            help="The most recent time steps to test: 40, 28d, 4w, or a start date such as 2025-01-31. "
            "Default: all."
        ),
    ] = None,
    statistic: StatisticOption = DEFAULT_STATISTIC,
    alpha: Annotated[float, typer.Option(help="The significance level.")] = 0.05,
    seed: PanelSeedOption = 0,
    date_order: DateOrderOption = None,
    output_path: PlotOutputOption = None,
    overwrite: OverwriteFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Test whether the optimal Q-function changed within a window."""
    check_fraction("alpha", alpha)
    check_html_output(output_path, overwrite, panel_path)
    group_column = cusum_arguments.pop("group")
    panel_file = load_panel(panel_path, column_arguments, date_order, group_column)
    with suppress_data_warnings():
        result = cusum_test(
            panel_file.panel, window, statistic, seed, groups=panel_file.groups, **cusum_arguments
        )
    if output_path:
        _write_plot(plots.plot_cusum(result), output_path, overwrite)

    is_rejected = result.p_value <= alpha
    change_step = result.change if is_rejected else None
    summary = _summarize_test(result, statistic, is_rejected, panel_file)
    if change_step is not None:
        summary += (
            f" The new regime most likely starts at {panel_file.panel.time_index.format_time(change_step)}."
        )
    json_fields = {
        "statistic": result.statistic,
        "p_value": result.p_value,
        "parts": result.parts,
        "window": result.window,
        "features": result.features,
        "changed": is_rejected,
        "change_time": None if change_step is None else panel_file.times[change_step],
    }
    print_panel_result(result, panel_file, summary, json_fields, as_json)


@app.command("segment")
@add_option_group(parse_scenario_options, scenario=PanelOrScenarioArgument)
@add_option_group(parse_cusum_options)
@add_option_group(parse_column_options)
def run_segment(
    column_arguments: dict[str, Any],
    cusum_arguments: dict[str, Any],
    scenario_arguments: dict[str, Any],
    windows: Annotated[
        str | None,
        typer.Option(help="The windows to test: 20,40,60, or 2w,4w, or start dates, or FIRST:LAST:STEP."),
    ] = None,
    rule: Annotated[
        str, typer.Option(help="The rule that selects the segment: sequential or isotonic.")
    ] = DEFAULT_RULE,
    statistic: StatisticOption = DEFAULT_STATISTIC,
    alpha: ScanAlphaOption = None,
    seed: SeedOption = None,
    output_path: PlotOutputOption = None,
    overwrite: OverwriteFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Find the most recent stationary segment of the data."""
    if is_city_input(scenario_arguments):
        _reject_panel_options(
            {"windows": windows or None, "rule": rule, "statistic": statistic},
            defaults={"windows": None, "rule": DEFAULT_RULE, "statistic": DEFAULT_STATISTIC},
        )
        _reject_panel_options(column_arguments, defaults=parse_column_options())
        _reject_panel_options(cusum_arguments, defaults=parse_cusum_options())
        report_city_changes(scenario_arguments, alpha, seed, output_path, overwrite, as_json)
        return

    source = _parse_panel_source(scenario_arguments)
    window_specs = _parse_list("--windows", windows)
    check_html_output(output_path, overwrite, source.path)
    group_column = cusum_arguments.pop("group")
    panel_file = load_panel(source.path, column_arguments, source.date_order, group_column)
    with suppress_data_warnings():
        segment = select_segment(
            panel_file.panel,
            window_specs,
            statistic,
            seed or 0,
            rule=rule,
            alpha=DEFAULT_PANEL_ALPHA if alpha is None else alpha,
            groups=panel_file.groups,
            **cusum_arguments,
        )
    if output_path:
        _write_plot(plots.plot_p_values(segment), output_path, overwrite)
    _print_segment(segment, panel_file, as_json)


@app.command("cluster")
@add_option_group(parse_scenario_options, scenario=PanelOrScenarioArgument)
@add_option_group(parse_column_options)
def run_cluster(
    column_arguments: dict[str, Any],
    scenario_arguments: dict[str, Any],
    clusters: Annotated[
        str | None,
        typer.Option(
            help="The number of clusters, or candidates such as 2,3,4. Default: selected from the data."
        ),
    ] = None,
    adjust: AdjustFlag = True,
    alpha: ScanAlphaOption = None,
    seed: SeedOption = None,
    output_path: PlotOutputOption = None,
    overwrite: OverwriteFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Cluster subjects by their current dynamics, and find each cluster's change point."""
    if is_city_input(scenario_arguments):
        _reject_panel_options(
            {"clusters": clusters or None, "adjust": adjust}, defaults={"clusters": None, "adjust": True}
        )
        _reject_panel_options(column_arguments, defaults=parse_column_options())
        report_city_changes(scenario_arguments, alpha, seed, output_path, overwrite, as_json)
        return

    source = _parse_panel_source(scenario_arguments)
    cluster_counts = _parse_list("--clusters", clusters)
    check_html_output(output_path, overwrite, source.path)
    panel_file = load_panel(source.path, column_arguments, source.date_order)
    with suppress_data_warnings():
        clustering = cluster_subjects(
            panel_file.panel,
            cluster_counts,
            alpha=DEFAULT_PANEL_ALPHA if alpha is None else alpha,
            adjust=adjust,
            seed=seed or 0,
        )
    if output_path:
        _write_plot(plots.plot_rectangles(clustering), output_path, overwrite)
    _print_clustering(clustering, panel_file, as_json)


app.add_typer(stationarity_policies.app)


def _reject_panel_options(arguments: dict[str, Any], defaults: dict[str, Any]) -> None:
    """Raise InputError if any of `arguments`, which apply only to panels, differs from `defaults`."""
    flags = [format_flag(name, value) for name, value in select_non_defaults(arguments, defaults).items()]
    if flags:
        raise InputError(f"{flags[0]} is for panels, and would do nothing for a city.")


def _parse_panel_source(scenario_arguments: dict[str, Any]) -> _PanelSource:
    """Extract the panel's path and date order. Raise InputError for any option that applies only to cities."""
    settings = dict(scenario_arguments["settings"])
    reading_settings = dict(settings.pop("reading", {}))
    date_order = reading_settings.pop("date_order", None)

    city_flags = [format_flag(name) for name in ("drivers", "fleet") if scenario_arguments[name] is not None]
    city_flags += [format_flag(name) for name, value in reading_settings.items() if value]
    city_flags += [f"--set {key}" for key in settings]
    if city_flags:
        raise InputError(f"{city_flags[0]} is for cities, and would do nothing for a panel.")
    return _PanelSource(Path(scenario_arguments["scenario"]), date_order)


def _parse_list(flag: str, text: str | None) -> list[Any] | None:
    """Parse the comma-separated list or FIRST:LAST:STEP range of `flag`. Items without a unit become integers."""
    if text is None:
        return None
    range_match = _RANGE_PATTERN.fullmatch(text.replace(" ", ""))
    if range_match:
        step = int(range_match["step"] or 1)
        numbers = range(int(range_match["first"]), int(range_match["last"]) + 1, step)
        items = [f"{number}{range_match['unit']}" for number in numbers[:MAX_RANGE_LENGTH]]
    else:
        items = text.split(",")
    if not all(item.strip()[:1].isdecimal() for item in items):
        raise InputError(f"{flag} takes integers, such as 2,4,6 or FIRST:LAST:STEP; got {text!r}.")
    return [int(item) if item.strip().isdecimal() else item for item in items]


def _write_plot(figure: Figure, output_path: Path, overwrite: bool) -> None:
    with write_atomically(output_path, overwrite) as temporary_path:
        figure.write_html(temporary_path)
    print_message(f"Wrote {output_path}")


def _summarize_test(
    result: CusumResult, statistic_name: str, is_rejected: bool, panel_file: PanelFile
) -> str:
    time_index = panel_file.panel.time_index
    verdict = "The process changed" if is_rejected else "There is no evidence of a change"
    period = time_index.format_duration(result.window)
    if time_index.has_dates:
        period += f", {panel_file.times[-1 - result.window]} to {panel_file.times[-1]}"
    evidence = f"{statistic_name} statistic {result.statistic:.6g}, p = {result.p_value:.3g}"
    return f"{verdict} in the last {period} ({evidence})."


def _print_segment(segment: Segment, panel_file: PanelFile, as_json: bool) -> None:
    panel = panel_file.panel
    window_starts = [panel_file.times[panel.n_steps - window] for window in segment.windows]
    if not as_json:
        rows = [
            (str(window), str(start_time), f"{p_value:.4f}", f"{adjusted_p_value:.4f}")
            for window, start_time, p_value, adjusted_p_value in zip(
                segment.windows, window_starts, segment.p_values, segment.adjusted_p_values, strict=True
            )
        ]
        print_table("Windows tested", ("steps", "from", "p", "adjusted p"), rows)
    json_fields = {
        "start": segment.start,
        "changed": segment.changed,
        "windows": segment.windows,
        "p_values": segment.p_values,
        "adjusted_p_values": segment.adjusted_p_values,
        "start_time": segment.start_time,
        "window_starts": window_starts,
    }
    print_panel_result(segment, panel_file, _summarize_segment(segment, panel), json_fields, as_json)


def _summarize_segment(segment: Segment, panel: Panel) -> str:
    time_index = panel.time_index
    total_duration = time_index.format_duration(panel.n_steps)
    if segment.changed:
        return (
            f"The process changed. Use the last {panel.n_steps - segment.start} of {total_duration}, "
            f"from {time_index.format_time(segment.start)} on."
        )
    longest_window = segment.windows[-1]
    if longest_window < panel.n_steps:
        tested_duration = time_index.format_duration(longest_window)
        return f"No change was found in the last {tested_duration}. Earlier steps were not tested."
    return f"No change was found. Use all {total_duration}."


def _print_clustering(clustering: Clustering, panel_file: PanelFile, as_json: bool) -> None:
    cluster_records = [
        {
            "subjects": [panel_file.subjects[index] for index in rectangle.subjects],
            "start": rectangle.start,
            "start_time": panel_file.times[rectangle.start],
        }
        for rectangle in clustering.rectangles
    ]
    cluster_count = format_count(len(cluster_records), "cluster")
    lines = [f"By their transitions and rewards, the subjects form {cluster_count}."]
    for label, record in enumerate(cluster_records):
        lines.append(_describe_cluster(label, record, panel_file.panel))
    json_fields = {
        "n_clusters": clustering.n_clusters,
        "labels": clustering.labels,
        "change_points": clustering.change_points,
        "criterion": clustering.criterion,
        "subjects": panel_file.subjects,
        "rectangles": cluster_records,
    }
    print_panel_result(clustering, panel_file, "\n".join(lines), json_fields, as_json)


def _describe_cluster(label: int, record: dict[str, Any], panel: Panel) -> str:
    if record["start"]:
        change = f"has a new regime from {panel.time_index.format_time(record['start'])}"
    else:
        change = "shows no change"
    subjects = record["subjects"]
    subject_list = format_truncated_list(subjects, MAX_PRINTED_SUBJECTS)
    return f"Cluster {label} {change}, and contains {format_count(len(subjects), 'subject')}: {subject_list}"
