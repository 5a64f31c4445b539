"""Rendering of a page model as one HTML file that contains its text, data, styles and scripts."""

import re
from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from dispatch.report.charts.chart import BASE_LAYOUT, Chart, PlotlyTrace
from dispatch.report.pages.page_model import PageModel, PageProvenance
from dispatch.results.record import strip_directories
from hexcommon.files import write_atomically

# The attributes of a choropleth that are stored once for all maps. page.js has the same list.
_SHARED_TRACE_KEYS = ("geojson", "locations", "text")
# base.html writes this tag within the first _SIGNATURE_SEARCH_BYTES of every report.
_SIGNATURE = b'<meta name="generator" content="Hexdispatch'
_SIGNATURE_SEARCH_BYTES = 1000


def render_template(template_name: str, **variables: Any) -> str:
    """Render the template `template_name` with `variables`, escaping them for HTML."""
    environment = Environment(
        loader=PackageLoader("dispatch.report.templates", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["strip_directories"] = strip_directories
    environment.filters["split_bracketed_suffix"] = _split_bracketed_suffix
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    return environment.get_template(template_name).render(variables)


def render_page(
    template_name: str, page: PageModel, provenance: PageProvenance, charts: Sequence[Chart], **variables: Any
) -> str:
    """Render `page` and `provenance` with `template_name`, which extends base.html and may need more `variables`.

    `charts` must have one element for each chart container that the template renders, in the same order.
    """
    return render_template(
        template_name,
        page=page,
        provenance=provenance,
        chart_data=_serialize_charts(charts),
        plotly_script=(files("plotly") / "package_data" / "plotly.min.js").read_text(encoding="utf-8"),
        **variables,
    )


def write_html(html: str, path: str | Path, overwrite: bool) -> None:
    """Write `html` to `path` atomically as UTF-8, replacing characters that cannot be encoded."""
    with write_atomically(path, overwrite) as temporary_path:
        temporary_path.write_bytes(html.encode(errors="replace"))


def is_report_file(path: Path) -> bool:
    """Return whether the existing file `path` is a report that Hexdispatch wrote."""
    with path.open("rb") as file:
        return _SIGNATURE in file.read(_SIGNATURE_SEARCH_BYTES)


def _serialize_charts(charts: Sequence[Chart]) -> dict[str, Any]:
    """Return the JSON data from which page.js draws `charts`.

    Maps share their geometry and hover texts. Each such object is stored once, in `sharedValues`, and a trace holds
    its index there.
    """
    shared_values: list[Any] = []
    index_by_object_id: dict[int, int] = {}

    def replace_shared_values(trace: PlotlyTrace) -> PlotlyTrace:
        if "geojson" not in trace:
            return trace
        compact_trace = dict(trace)
        for key in _SHARED_TRACE_KEYS:
            if key not in trace:
                continue
            value = trace[key]
            if id(value) not in index_by_object_id:
                index_by_object_id[id(value)] = len(shared_values)
                shared_values.append(value)
            compact_trace[key] = index_by_object_id[id(value)]
        return compact_trace

    plotly_figures = [
        {
            "data": [replace_shared_values(trace) for trace in chart.traces],
            "layout": BASE_LAYOUT | chart.layout,
        }
        for chart in charts
    ]
    return {"sharedValues": shared_values, "figures": plotly_figures}


def _split_bracketed_suffix(cell: object) -> tuple[str, str]:
    """Split the table `cell` into its value and its trailing `[...]`, which is empty if there is none."""
    suffix_match = re.fullmatch(r"(?P<value>.*?) (?P<suffix>\[.*\])", str(cell))
    if suffix_match:
        return suffix_match["value"], suffix_match["suffix"]
    return str(cell), ""
