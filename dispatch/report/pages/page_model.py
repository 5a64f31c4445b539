"""The data that the templates render. All text is plain; the templates escape it.

Templates read only these classes, `Chart`, `SeriesStyle`, `TileServer` and `GlossaryEntry`.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from dispatch.report.charts.chart import Chart


@dataclass(frozen=True)
class PageTable:
    """A table of formatted values. On a results page, a cell's trailing `[...]` is rendered in small type.

    Attributes
    ----------
    title : str
        The heading, which may be empty.
    header : list of str
        The column names.
    rows : list of list of str
        The cells. The first cell of each row is its header.
    has_policy_column : bool
        Whether each row starts with a policy name, which is rendered with the policy's label and marker.
    is_collapsed : bool
        Whether the table is hidden until the reader expands it.
    """

    title: str
    header: list[str]
    rows: list[list[str]]
    has_policy_column: bool = True
    is_collapsed: bool = False


@dataclass(frozen=True)
class PageSection:
    """A section of a page, rendered in this order: title, text, bullet points, legend, replay, charts, tables.

    Attributes
    ----------
    title : str
        The heading, which may be empty.
    text : str
        An introductory paragraph.
    bullet_points : list of str
        The items of a list below the paragraph.
    charts : list of Chart
        The charts, laid out in a grid.
    column_count : int
        The number of charts per row on a wide screen, from 1 to 3.
    has_legend : bool
        Whether to show a legend of the policies above the charts.
    tables : list of PageTable
        The tables below the charts.
    replay_data : dict or None
        The result of `build_replay_data`, if the section shows the replay.
    """

    title: str
    text: str = ""
    bullet_points: list[str] = field(default_factory=list)
    charts: list[Chart] = field(default_factory=list)
    column_count: int = 2
    has_legend: bool = False
    tables: list[PageTable] = field(default_factory=list)
    replay_data: dict[str, Any] | None = None

    @property
    def has_map(self) -> bool:
        """Whether the section has a map, under which a street map can be shown."""
        return bool(self.replay_data) or any(chart.is_map for chart in self.charts)

    def iter_texts(self) -> Iterator[str]:
        """Yield the texts of the section in which the glossary searches for terms."""
        yield self.title
        yield self.text
        yield from self.bullet_points
        for chart in self.charts:
            yield chart.title
            yield chart.caption
        for table in self.tables:
            yield table.title
            yield from table.header
            if not table.has_policy_column:
                yield from (row[0] for row in table.rows)


class MetricCard(NamedTuple):
    """A box in the page header with a metric's `name` and formatted `value`, and lines of `details` below.

    A `verdict` of "better" or "worse" is also the CSS class that colours it.
    """

    name: str
    value: str
    details: Sequence[str] = ()
    verdict: str = ""


class TextGroup(NamedTuple):
    """A `heading` with a few `lines` of text."""

    heading: str
    lines: Sequence[str]


@dataclass(frozen=True)
class PageSummary:
    """The main result, which the page shows first.

    Attributes
    ----------
    headline : str
        The result in one sentence, which is also the page title.
    text : str
        A paragraph with the details.
    verdict : str
        Two or three words on the strength of the evidence, shown as a badge.
    is_significant : bool
        Whether the result is statistically significant, which highlights the badge.
    """

    headline: str
    text: str
    verdict: str = ""
    is_significant: bool = False


@dataclass(frozen=True)
class PageModel:
    """The header and the sections of a page.

    Attributes
    ----------
    scope : str
        What the page covers, such as `3 scored days, 5 seeds`.
    summary : PageSummary
        The main result.
    sections : list of PageSection
        The body of the page.
    cards, cards_title : list of MetricCard, str
        The key metrics in the header, and their optional heading.
    findings, findings_title : list of TextGroup, str
        Further results in the header, and their heading.
    definitions : str
        A paragraph in the footer that defines terms that the glossary lacks.
    """

    scope: str
    summary: PageSummary
    sections: list[PageSection]
    cards: list[MetricCard] = field(default_factory=list)
    cards_title: str = ""
    findings: list[TextGroup] = field(default_factory=list)
    findings_title: str = ""
    definitions: str = ""

    @property
    def charts(self) -> list[Chart]:
        """The charts of all sections, in page order."""
        return [chart for section in self.sections for chart in section.charts]

    @property
    def has_map(self) -> bool:
        """Whether any section has a map."""
        return any(section.has_map for section in self.sections)

    def iter_header_texts(self) -> Iterator[str]:
        """Yield the texts of the header in which the glossary searches for terms."""
        yield self.scope
        yield self.summary.headline
        yield self.summary.verdict
        yield self.summary.text
        yield self.cards_title
        yield self.findings_title
        for card in self.cards:
            yield card.name
            yield card.value


@dataclass(frozen=True)
class PageProvenance:
    """Where the data of a page came from, and how to reproduce the page.

    Attributes
    ----------
    dataset_label : str
        A short description of the input data, shown above the headline.
    message_groups : list of TextGroup
        The messages about the input data and the analysis, shown in the footer.
    version : str
        The version of Hexdispatch that computed the results.
    command : str
        The command that reproduces the page.
    scenario_toml : str
        The scenario that `command` reads. The page of a panel has none.
    is_split_day : bool
        Whether the days are the parts of one day, created by `split_day`.
    """

    dataset_label: str
    message_groups: list[TextGroup]
    version: str
    command: str
    scenario_toml: str = ""
    is_split_day: bool = False
