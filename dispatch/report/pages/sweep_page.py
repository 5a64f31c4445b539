"""The content of the page of a parameter sweep."""

from dataclasses import replace
from typing import Any

from dispatch.report.charts.styles import make_policy_labels
from dispatch.report.charts.sweeps import (
    SWEEP_METRICS,
    build_sweep_chart,
    choose_x_key,
    format_settings,
    get_sweep_table,
    list_slices,
)
from dispatch.report.formatting import format_target_rate
from dispatch.report.pages.page_model import PageModel, PageSection, PageSummary, PageTable
from dispatch.report.result_loading import ResultReader
from dispatch.report.schemas import StoredFleetRequirement
from dispatch.report.table_checks import make_corrupt_file_error
from dispatch.results.baseline import BASELINE_POLICY
from dispatch.results.metric_formatting import (
    format_gain,
    format_metric,
    format_required_fleet,
    format_winner_phrase,
    get_gain_columns,
    get_metric_label,
    select_primary_metric,
)
from hexcommon.text import format_count

_MAX_CHARTED_SLICES = 12


def build_sweep_page(results: ResultReader) -> PageModel:
    """Build the page of the sweep in `results`."""
    table = get_sweep_table(results)
    slices = list_slices(results)
    requirements = results.record.needed
    if any(requirement.policy not in results.policies for requirement in requirements):
        raise make_corrupt_file_error("results.json", "its policies differ from those of sweep.parquet")

    sections = []
    if requirements:
        sections.append(PageSection("", tables=[_build_fleet_table(results)]))
    for slice_settings in slices[:_MAX_CHARTED_SLICES]:
        sections.append(_build_slice_section(results, slice_settings))
    truncation_text = ""
    if len(slices) > _MAX_CHARTED_SLICES:
        truncation_text = f"The curves above are the first {_MAX_CHARTED_SLICES} of {len(slices)} sets."
    sections.append(PageSection("Every point", truncation_text, tables=[_build_point_table(results)]))

    point_count = len(table[list(results.record.grid)].drop_duplicates())
    return PageModel(f"a sweep of {format_count(point_count, 'point')}", _summarize_sweep(results), sections)


def _build_slice_section(results: ResultReader, slice_settings: dict[str, Any]) -> PageSection:
    """Build the charts of the slice of the grid that `slice_settings` selects."""
    gain_column, _, _ = get_gain_columns(select_primary_metric(get_sweep_table(results)))
    # The section title names the slice, so the charts need no caption.
    charts = [
        replace(build_sweep_chart(results, metric, slice_settings), caption="")
        for metric in (*SWEEP_METRICS, gain_column)
    ]
    title = format_settings(slice_settings) or f"Against {choose_x_key(results)}"
    text = "Means over the scored days. Bands, where there are any, are 95% confidence intervals."
    return PageSection(title, text, charts=charts, has_legend=True)


def _build_point_table(results: ResultReader) -> PageTable:
    """Return a table with one row per grid point and policy of `results`."""
    table = get_sweep_table(results)
    grid_keys = list(results.record.grid)
    primary_metric = select_primary_metric(table)
    metrics = list(SWEEP_METRICS)
    if primary_metric not in metrics:
        metrics.append(primary_metric)
    rows = []
    for row in table.to_dict("records"):
        setting_cells = [str(row[key]) for key in grid_keys]
        metric_cells = [format_metric(metric, row[metric]) for metric in metrics]
        gain_cell = ""
        if row["policy"] != BASELINE_POLICY:
            gain_cell = format_gain(*(row[column] for column in get_gain_columns(primary_metric)))
        rows.append([row["policy"], *setting_cells, *metric_cells, gain_cell])
    return PageTable("", ["policy", *grid_keys, *map(get_metric_label, metrics), "gain over closest"], rows)


def _build_fleet_table(results: ResultReader) -> PageTable:
    """Return a table of the fleet that each policy of `results` needs to reach the target answer rate."""
    requirements = results.record.needed
    fleet_key = requirements[0].key
    other_keys = [key for key in results.record.grid if key != fleet_key]
    rows = []
    for requirement in requirements:
        setting_cells = [str(getattr(requirement, key, "")) for key in other_keys]
        rows.append([requirement.policy, *setting_cells, _format_fleet_size(requirement)])
    title = f"The fleet that answers {format_target_rate(results.record.target)} of orders"
    return PageTable(title, ["policy", *other_keys, fleet_key], rows)


def _summarize_sweep(results: ResultReader) -> PageSummary:
    """Summarise the smallest required fleet if `results` has one per policy, and otherwise the best policy."""
    winner_summary = _summarize_winner(results)
    requirements = results.record.needed
    if not requirements or len(requirements) > len(results.policies):
        return winner_summary

    winner_text = f"{winner_summary.headline}. {winner_summary.text}"
    target = f"{format_target_rate(results.record.target)} of orders"
    best = min(requirements, key=_rank_requirement)
    if best.bound == ">":
        return PageSummary(f"No policy answers {target} with the simulated fleet sizes", winner_text)

    fleet_size = _format_fleet_size(best)
    fleet = f"{fleet_size} drivers" if best.key == "fleet.drivers" else f"a supply of {fleet_size}"
    headline = f"{make_policy_labels(results.policies)[best.policy]} answers {target} with {fleet}"
    baseline = next(
        (requirement for requirement in requirements if requirement.policy == BASELINE_POLICY), best
    )
    if baseline is not best:
        headline += f"; closest needs {_format_fleet_size(baseline)}"
    text = f"Fleet sizes are interpolated between the simulated sizes, and have no interval. {winner_text}"
    return PageSummary(headline, text)


def _rank_requirement(requirement: StoredFleetRequirement) -> tuple[bool, float, bool]:
    """Return a key that sorts `requirement` by fleet size, with missed targets last and "<=" before an equal "="."""
    misses_target = requirement.bound == ">"
    is_exact = requirement.bound == "="
    return misses_target, requirement.fleet, is_exact


def _summarize_winner(results: ResultReader) -> PageSummary:
    """Summarise the policy that is best at the most grid points of `results`, and the range of its gain."""
    if len(results.policies) == 1:
        return PageSummary("Only closest was simulated", "There is no other policy to compare it with.")
    table = get_sweep_table(results)
    primary_metric = select_primary_metric(table)
    # The stable sort resolves ties in favour of the baseline, which is the first policy.
    ranked = table.sort_values(primary_metric, ascending=False, kind="stable")
    best_by_point = ranked.drop_duplicates(list(results.record.grid))
    win_counts = best_by_point["policy"].value_counts()
    winner = win_counts.index[0]
    win_frequency = f"at {win_counts.iloc[0]} of {format_count(len(best_by_point), 'point')}"
    if winner == BASELINE_POLICY:
        return PageSummary(f"No policy beats closest {win_frequency}", "")

    headline = f"{make_policy_labels(results.policies)[winner]} {format_winner_phrase(primary_metric)} {win_frequency}"
    gain_column, low_column, _ = get_gain_columns(primary_metric)
    winner_rows = table[table["policy"] == winner]
    gains = winner_rows[gain_column]
    if gains.isna().all():
        return PageSummary(headline, "")
    text = f"Its gain over closest ranges from {gains.min():+.1%} to {gains.max():+.1%}"
    lows = winner_rows[low_column]
    if lows.isna().all():
        return PageSummary(headline, f"{text}; there are no intervals to distinguish that from noise.")
    significant_points = format_count((lows > 0).sum(), "point")
    return PageSummary(headline, f"{text}, and is above zero beyond noise at {significant_points}.")


def _format_fleet_size(requirement: StoredFleetRequirement) -> str:
    """Format the fleet size of `requirement` with its bound, such as `more than 40`."""
    return format_required_fleet(requirement.key, requirement.bound, requirement.fleet)
