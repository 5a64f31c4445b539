"""Writing of report.html for the results of `simulate`, `compare`, `sweep` or `validate`."""

import re
from pathlib import Path

from dispatch.report.charts.projection import get_projection
from dispatch.report.charts.street_tiles import OPENSTREETMAP_URL_TEMPLATE, TileServer
from dispatch.report.charts.styles import assign_policy_styles
from dispatch.report.pages.glossary import Glossary
from dispatch.report.pages.page_model import PageModel, PageProvenance, TextGroup
from dispatch.report.pages.rendering import is_report_file, render_page, write_html
from dispatch.report.result_loading import PARTITION_MESSAGE_PATTERN, ResultReader, open_results
from dispatch.results.output_directory import load_manifest
from hexcommon.errors import InputError
lazy from dispatch.report.pages.run_page import build_run_page
lazy from dispatch.report.pages.study_page import build_study_page
lazy from dispatch.report.pages.sweep_page import build_sweep_page
lazy from dispatch.report.pages.validation_page import build_validation_page

_REPORT_FILE_NAME = "report.html"
_DEFAULT_MESSAGE_HEADING = "Notes"


def write_report(folder: str | Path, *, exact_places: bool = False, street_map: bool | str = False) -> Path:
    """Build report.html from the files of a results directory.

    An earlier report is replaced. Any other file of that name is never replaced.

    Parameters
    ----------
    folder : str or Path
        The output directory of `simulate`, `compare`, `sweep` or `validate`.
    exact_places : bool, default False
        Whether the replay of a run shows the exact locations of trips. By default, it rounds them to the centres of
        H3 cells of resolution 8 or coarser.
    street_map : bool or str, default False
        Whether to add a checkbox with which the reader can load a street map under the maps. True uses the tiles of
        OpenStreetMap. A string is the URL template of another server, such as `https://HOST/{z}/{x}/{y}.png`.

    Returns
    -------
    Path
        The path of report.html in `folder`.

    Raises
    ------
    InputError
        If a result file is missing or corrupt, if an existing report.html is not a Hexdispatch report, or if
        `street_map` is an invalid URL template or is set for a page without maps.
    """
    results = open_results(folder)
    report_path = Path(folder) / _REPORT_FILE_NAME
    if report_path.exists() and not is_report_file(report_path):
        raise InputError(f"{report_path} is not a Hexdispatch report. Move it first.")
    page = _build_page(results, exact_places)
    tile_server = _create_tile_server(street_map)
    if tile_server and not page.has_map:
        raise InputError(f"The {results.record.kind} report has no maps, so it cannot show a street map.")
    write_html(_render_results_page(results, page, tile_server), report_path, overwrite=True)
    load_manifest(Path(folder)).update_digest(_REPORT_FILE_NAME)
    return report_path


def _build_page(results: ResultReader, exact_locations: bool) -> PageModel:
    """Build the page for the command that produced `results`."""
    match results.record.kind:
        case "simulate":
            return build_run_page(results, exact_locations)
        case "compare":
            return build_study_page(results)
        case "sweep":
            return build_sweep_page(results)
        case "validate":
            return build_validation_page(results)


def _create_tile_server(street_map: bool | str) -> TileServer | None:
    """Return the server that the `street_map` argument of `write_report` selects, or None."""
    if street_map is False:
        return None
    return TileServer.from_url_template(OPENSTREETMAP_URL_TEMPLATE if street_map is True else street_map)


def _render_results_page(results: ResultReader, page: PageModel, tile_server: TileServer | None) -> str:
    """Render `page` with the provenance, the policy styles and the glossary of `results`."""
    messages_by_heading = _group_messages(results)
    provenance = PageProvenance(
        dataset_label=results.dataset_label,
        message_groups=[TextGroup(heading, lines) for heading, lines in messages_by_heading.items()],
        version=results.record.hexdispatch,
        command=_add_output_option(results.record.command),
        scenario_toml=results.scenario_toml,
        is_split_day=bool(results.day_labeler.part_count),
    )

    # A term is defined where it first occurs, so the glossary must receive the texts in page order.
    glossary = Glossary()
    header_glossary = glossary.take_new_entries(page.iter_header_texts())
    section_glossaries = [glossary.take_new_entries(section.iter_texts()) for section in page.sections]
    footer_glossary = glossary.take_new_entries(messages_by_heading.get(_DEFAULT_MESSAGE_HEADING, []))

    return render_page(
        "results_page.html",
        page,
        provenance,
        charts=[chart for chart in page.charts if not chart.is_empty],
        policy_styles=assign_policy_styles(results.policies),
        policy_errors=results.record.failures,
        header_glossary=header_glossary,
        section_glossaries=section_glossaries,
        footer_glossary=footer_glossary,
        tile_server=tile_server,
        tiles=tile_server.list_tiles(get_projection(results)) if tile_server else [],
    )


def _add_output_option(command: str) -> str:
    """Append `--out` to a non-empty `command` that lacks it, because a command writes no page without it."""
    if not command or " --out " in command:
        return command
    return f"{command} --out reproduced"


def _group_messages(results: ResultReader) -> dict[str, list[str]]:
    """Return the stored messages of `results`, keyed by heading."""
    messages_by_heading: dict[str, list[str]] = {}
    for message in results.record.notes:
        # The messages of the order readers start with a one-word heading, followed by two or more spaces.
        heading_match = re.fullmatch(r"(\w+) {2,}(.*)", message, re.DOTALL)
        if heading_match:
            heading, text = heading_match.groups()
        else:
            heading = _DEFAULT_MESSAGE_HEADING
            text = _replace_dates_with_parts(results, message)
        messages_by_heading.setdefault(heading, []).append(text)
    return messages_by_heading


def _replace_dates_with_parts(results: ResultReader, message: str) -> str:
    """Replace the placeholder dates of `split_day` in `message`. The partition message has a real date."""
    if re.search(PARTITION_MESSAGE_PATTERN, message):
        return message
    return results.day_labeler.replace_dates(message)
