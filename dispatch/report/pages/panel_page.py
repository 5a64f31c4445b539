"""Writing of the HTML report of a panel: whether it changed, and which policy to use now."""

from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path

from dispatch.report.pages import panel_summary
from dispatch.report.pages.page_model import MetricCard, PageModel, PageProvenance, PageSection, TextGroup
from dispatch.report.pages.rendering import is_report_file, render_page, write_html
from hexcommon.errors import InputError
from hexcommon.files import check_output_path
from hexcommon.text import format_count
from stationarity import Diagnosis
lazy from dispatch.report.charts.panels import build_cluster_charts, build_test_charts

_MAX_LISTED_SUBJECTS = 200
_DEFINITIONS = (
    "A window is a range of time steps that ends with the panel. A subject's level is its fixed effect, and a shock "
    "is a time effect that is common to all subjects at one step. Levels, shocks and seasonal cycles do not count "
    "as changes, but a persistent shift that affects all subjects does. A cluster is a set of subjects whose rewards "
    "and transitions now follow the same model. A policy's value is its discounted return, expressed as reward per "
    "step and estimated off-policy. The logged policy is the one that generated the data. The all-data policy is "
    "learnt from the full history, ignoring changes and clusters."
)


def write_panel_report(
    diagnosis: Diagnosis,
    path: str | Path,
    name: str = "a panel",
    data_summary: Sequence[str] = (),
    command: str = "",
    overwrite: bool = False,
) -> None:
    """Write the result of `stationarity.diagnose` as one HTML file that works offline.

    Parameters
    ----------
    diagnosis : stationarity.Diagnosis
        The result to report.
    path : str or Path
        The output file.
    name : str, default "a panel"
        The name of the data set, shown above the headline.
    data_summary : sequence of str, optional
        Lines that describe the input data, shown in the footer.
    command : str, optional
        The command that reproduces the page. By default, the page shows `stationarity.diagnose(panel)`.
    overwrite : bool, default False
        Whether to replace an earlier report at `path`.

    Raises
    ------
    InputError
        If `path` exists, and either `overwrite` is false or `path` is not a Hexdispatch report.
    """
    check_panel_report_path(Path(path), overwrite)
    page = _build_panel_page(diagnosis)
    message_groups = [TextGroup("Data", data_summary), TextGroup("Notes", diagnosis.notes)]
    provenance = PageProvenance(
        dataset_label=name,
        message_groups=[group for group in message_groups if group.lines],
        version=version("hexdispatch"),
        command=command or "stationarity.diagnose(panel)",
    )
    write_html(render_page("panel_page.html", page, provenance, page.charts), path, overwrite)


def check_panel_report_path(path: Path, overwrite: bool) -> None:
    """Raise InputError if `path` exists, unless it is a Hexdispatch report and `overwrite` is true."""
    check_output_path(path, overwrite)
    if path.exists() and not (path.is_file() and is_report_file(path)):
        raise InputError(f"{path} is not a Hexdispatch report. Move it, or choose another --out.")


def _build_panel_page(diagnosis: Diagnosis) -> PageModel:
    """Build the page of `diagnosis`."""
    sections = [
        PageSection(
            "Did it change, and when?",
            panel_summary.describe_adjustments(diagnosis.adjusted_for),
            charts=build_test_charts(diagnosis),
        ),
        PageSection(
            "For whom?",
            bullet_points=_describe_clusters(diagnosis),
            charts=build_cluster_charts(diagnosis),
            column_count=1,
        ),
        PageSection(
            "What changed?",
            panel_summary.describe_differences(diagnosis),
            tables=panel_summary.build_difference_tables(diagnosis),
        ),
        _build_recommendation_section(diagnosis),
    ]
    panel = diagnosis.panel
    return PageModel(
        scope=f"{panel.time_index.format_time(0)} to {panel.times[-1]}",
        summary=panel_summary.summarize_diagnosis(diagnosis),
        sections=sections,
        cards=_build_cards(diagnosis),
        definitions=_DEFINITIONS,
    )


def _build_cards(diagnosis: Diagnosis) -> list[MetricCard]:
    """Return the size of the panel of `diagnosis` and, if it was estimated, the recommended policy's gain."""
    panel = diagnosis.panel
    cards = [
        MetricCard("Subjects", f"{panel.n_subjects:,}"),
        MetricCard("History", panel.time_index.format_duration(panel.n_steps)),
        MetricCard("Clusters", str(len(diagnosis.choice.rectangles))),
    ]
    if diagnosis.evaluation:
        gain = diagnosis.evaluation.overall.gains.get("logged")
        if gain:
            cards.append(
                MetricCard("Gain over the logged policy", panel_summary.format_estimate(gain, signed=True))
            )
    return cards


def _build_recommendation_section(diagnosis: Diagnosis) -> PageSection:
    """Build the section with the decision rules of `diagnosis` and their estimated values."""
    text = "Take the action in the row that matches a subject's state."
    tables = panel_summary.build_rule_tables(diagnosis.recommendation)
    evaluation = diagnosis.evaluation
    if evaluation:
        held_out_subjects = format_count(len(evaluation.subjects), "held-out subject")
        text += f" Values are in units of {diagnosis.panel.reward_name}, estimated on {held_out_subjects}."
        tables += panel_summary.build_value_tables(evaluation)
    return PageSection("What to do now", text, tables=tables)


def _describe_clusters(diagnosis: Diagnosis) -> list[str]:
    """Return one line per cluster of `diagnosis`, with its change point and its subjects."""
    panel = diagnosis.panel
    rectangles = diagnosis.choice.rectangles
    if len(rectangles) == 1:
        if diagnosis.choice.clustering:
            return ["No group of subjects differs from the rest."]
        return ["The subjects were not clustered."]

    lines = []
    for cluster_index, rectangle in enumerate(rectangles):
        change = (
            f"changed from {panel.time_index.format_time(rectangle.start)}"
            if rectangle.start
            else "no change"
        )
        names = ", ".join(str(panel.subjects[index]) for index in rectangle.subjects[:_MAX_LISTED_SUBJECTS])
        line = f"Cluster {cluster_index}, {change}: {names}"
        omitted_count = len(rectangle.subjects) - _MAX_LISTED_SUBJECTS
        if omitted_count > 0:
            line += f", and {omitted_count:,} more"
        lines.append(line)
    return lines
