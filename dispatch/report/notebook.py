"""The charts of a report as individual Plotly figures, and its replay, for use in notebooks."""

import html
import textwrap
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Concatenate

from plotly.graph_objects import Figure

from dispatch.report.charts import (
    breakdowns,
    change_points,
    distributions,
    gains,
    hourly,
    maps,
    sensitivity,
    sweeps,
    value_functions,
)
from dispatch.report.charts.chart import BASE_LAYOUT, Chart, escape_label
from dispatch.report.pages.rendering import render_template
from dispatch.report.pages.run_page import build_replay_section
from dispatch.report.result_loading import ResultReader, ResultSource, open_results

_SUBTITLE_LINE_LENGTH = 100
_TITLE_HEIGHT_PX = 130
_MIN_HEIGHT_PX = 580


def gain_intervals(source: ResultSource) -> Figure:
    """Plot each policy's gain over `closest`, with its paired 95% confidence interval.

    The gain is in income or, in a comparison with prices, in welfare.

    Parameters
    ----------
    source : Study, str or Path
        A comparison, or its results directory.

    Returns
    -------
    plotly.graph_objects.Figure
        One marker with an error bar per policy, from the largest gain to the smallest.

    Raises
    ------
    InputError
        If `source` is not a valid comparison.
    """
    return _build_figure(gains.build_gain_interval_chart, source)


def by_day(source: ResultSource, figure: str = "income") -> Figure:
    """Plot a metric on each scored day, with 95% confidence intervals over seeds.

    Parameters
    ----------
    source : Study, str or Path
        A comparison, or its results directory.
    figure : str, default "income"
        The metric: a numeric column of `Study.runs`, or "income_gain" for the gain over `closest`.

    Returns
    -------
    plotly.graph_objects.Figure
        One line per policy, with a confidence band if there are at least three seeds.

    Raises
    ------
    InputError
        If `source` is not a valid comparison, or `figure` is not one of its metrics.
    """
    return _build_figure(gains.build_daily_chart, source, figure)


def gain_by_hour(source: ResultSource) -> Figure:
    """Plot each policy's daily income minus that of `closest`, by the hour of the request.

    Parameters
    ----------
    source : Study, str or Path
        A comparison, or its results directory.

    Returns
    -------
    plotly.graph_objects.Figure
        One line with a 95% confidence band per policy other than `closest`.

    Raises
    ------
    InputError
        If `source` is not a valid comparison, or has no policy other than `closest`.
    """
    return _build_figure(breakdowns.build_hourly_gain_chart, source)


def gain_by_length(source: ResultSource) -> Figure:
    """Plot each policy's relative income gain over `closest`, by great-circle trip length.

    Parameters
    ----------
    source : Study, str or Path
        A comparison, or its results directory.

    Returns
    -------
    plotly.graph_objects.Figure
        One line with a 95% confidence band per policy other than `closest`.

    Raises
    ------
    InputError
        If `source` is not a valid comparison, has no policy other than `closest`, or was written by a release that
        did not store trip lengths.
    """
    return _build_figure(breakdowns.build_trip_length_gain_chart, source)


def gain_by_district(source: ResultSource, policy: str | None = None) -> Figure:
    """Plot a policy's daily income minus that of `closest`, in the districts where they differ most.

    Parameters
    ----------
    source : Study, str or Path
        A comparison, or its results directory.
    policy : str, optional
        The name of the policy. By default, the best policy other than `closest`.

    Returns
    -------
    plotly.graph_objects.Figure
        One marker with a 95% confidence interval for each of at most 14 districts.

    Raises
    ------
    InputError
        If `source` is not a valid comparison, or `policy` is `closest` or is not one of its policies.
    """
    return _build_figure(breakdowns.build_district_gain_chart, source, policy)


def district_gain_map(source: ResultSource, policy: str | None = None) -> Figure:
    """Map a policy's daily income minus that of `closest`, by district.

    Parameters
    ----------
    source : Study, str or Path
        A comparison, or its results directory.
    policy : str, optional
        The name of the policy. By default, the best policy other than `closest`.

    Returns
    -------
    plotly.graph_objects.Figure
        A map on which A, B and C mark the best districts, and Z, Y and X the worst.

    Raises
    ------
    InputError
        If `source` is not a valid comparison, or `policy` is `closest` or is not one of its policies.
    """
    return _build_figure(breakdowns.build_district_gain_map, source, policy)


def gain_by_world(source: ResultSource) -> Figure:
    """Plot each policy's gain over `closest` in each scenario variant of a sensitivity analysis.

    Parameters
    ----------
    source : Study, str or Path
        A comparison that was run with `robust`, or its results directory.

    Returns
    -------
    plotly.graph_objects.Figure
        One marker with a paired 95% confidence interval per policy and scenario variant.

    Raises
    ------
    InputError
        If `source` is not a valid comparison, or has no scenario variants.
    """
    return _build_figure(sensitivity.build_sensitivity_chart, source)


def demand_by_hour(source: ResultSource) -> Figure:
    """Plot the orders requested in each hour, and the number that each policy completed.

    Parameters
    ----------
    source : Run, Study, str or Path
        A run or a comparison, or its results directory.

    Returns
    -------
    plotly.graph_objects.Figure
        Bars for the requested orders, and one line per policy, averaged over runs.

    Raises
    ------
    InputError
        If `source` is not a valid run or comparison.
    """
    return _build_figure(hourly.build_hourly_demand_chart, source)


def supply_by_hour(source: ResultSource) -> Figure:
    """Plot the driver-hours on duty in each hour, and those spent with a passenger.

    Parameters
    ----------
    source : Run, Study, str or Path
        A run or a comparison, or its results directory.

    Returns
    -------
    plotly.graph_objects.Figure
        Bars for the driver-hours on duty, and one line per policy, averaged over runs.

    Raises
    ------
    InputError
        If `source` is not a valid run or comparison.
    """
    return _build_figure(hourly.build_hourly_supply_chart, source)


def answer_rate_by_hour(source: ResultSource) -> Figure:
    """Plot the fraction of each hour's orders that were matched.

    Parameters
    ----------
    source : Run, Study, str or Path
        A run or a comparison, or its results directory.

    Returns
    -------
    plotly.graph_objects.Figure
        One line per policy.

    Raises
    ------
    InputError
        If `source` is not a valid run or comparison.
    """
    return _build_figure(hourly.build_hourly_answer_rate_chart, source)


def wait_distribution(source: ResultSource) -> Figure:
    """Plot the cumulative distribution of the wait from request to pickup, for completed orders.

    Parameters
    ----------
    source : Run, Study, str or Path
        A run or a comparison, or its results directory.

    Returns
    -------
    plotly.graph_objects.Figure
        One curve per policy, in minutes, from the 1st to the 99th percentile.

    Raises
    ------
    InputError
        If `source` is not a valid run or comparison.
    """
    return _build_figure(distributions.build_wait_distribution_chart, source)


def income_distribution(source: ResultSource) -> Figure:
    """Plot the cumulative distribution of the drivers' income per hour on duty.

    Parameters
    ----------
    source : Run, Study, str or Path
        A run or a comparison, or its results directory.

    Returns
    -------
    plotly.graph_objects.Figure
        One curve per policy, from the 1st to the 99th percentile.

    Raises
    ------
    InputError
        If `source` is not a valid run or comparison.
    """
    return _build_figure(distributions.build_income_distribution_chart, source)


def demand_map(source: ResultSource) -> Figure:
    """Map the orders requested per day, by the cell of their origin.

    Parameters
    ----------
    source : Run, Study, str or Path
        A run or a comparison, or its results directory.

    Returns
    -------
    plotly.graph_objects.Figure
        A map of hexagons.

    Raises
    ------
    InputError
        If `source` is not a valid run or comparison.
    """
    return _build_figure(maps.build_demand_map, source)


def supply_map(source: ResultSource, policy: str | None = None) -> Figure:
    """Map the driver-hours per day under a policy, by the cell in which each activity interval began.

    Parameters
    ----------
    source : Run, Study, str or Path
        A run or a comparison, or its results directory.
    policy : str, optional
        The name of the policy. By default, the first policy of `source`.

    Returns
    -------
    plotly.graph_objects.Figure
        A map of hexagons. Its colour scale is the same for all policies.

    Raises
    ------
    InputError
        If `source` is not a valid run or comparison, or `policy` is not one of its policies.
    """
    return _build_figure(maps.build_supply_map, source, policy)


def unserved_map(source: ResultSource, policy: str | None = None) -> Figure:
    """Map the orders per day that were not matched under a policy, by the cell of their origin.

    Parameters
    ----------
    source : Run, Study, str or Path
        A run or a comparison, or its results directory.
    policy : str, optional
        The name of the policy. By default, the first policy of `source`.

    Returns
    -------
    plotly.graph_objects.Figure
        A map of hexagons. Its colour scale is the same for all policies.

    Raises
    ------
    InputError
        If `source` is not a valid run or comparison, or `policy` is not one of its policies.
    """
    return _build_figure(maps.build_unserved_map, source, policy)


def gain_map(source: ResultSource, policy: str) -> Figure:
    """Map a policy's daily income minus that of `closest`, by the cell of the orders' origin.

    Parameters
    ----------
    source : Study, str or Path
        A comparison, or its results directory.
    policy : str
        The name of the policy.

    Returns
    -------
    plotly.graph_objects.Figure
        A map of hexagons. Its colour scale is the same for all policies.

    Raises
    ------
    InputError
        If `source` is not a valid comparison, or `policy` is not one of its policies.
    """
    return _build_figure(maps.build_gain_map, source, policy)


def value_maps(source: ResultSource) -> Figure:
    """Map the source and target value functions side by side, with a slider for the time of day.

    Parameters
    ----------
    source : Study, str or Path
        A comparison, or its results directory.

    Returns
    -------
    plotly.graph_objects.Figure
        One map per value function of the first seed. The slider has at most 48 steps.

    Raises
    ------
    InputError
        If `source` is not a valid comparison, or has no source value function.
    """
    return _build_figure(value_functions.build_value_maps, source)


def concordance_by_time(source: ResultSource) -> Figure:
    """Plot the concordance of the source and target value functions in each time bin.

    The concordance is the fraction of untied pairs of cells that both value functions put in the same order.

    Parameters
    ----------
    source : Study, str or Path
        A comparison, or its results directory.

    Returns
    -------
    plotly.graph_objects.Figure
        One line over the time of day.

    Raises
    ------
    InputError
        If `source` is not a valid comparison, or lacks the source or the target value function.
    """
    return _build_figure(value_functions.build_concordance_chart, source)


def p_values(source: ResultSource) -> Figure:
    """Plot the p-value of the test for no change within the latest days, for each length of that window.

    Parameters
    ----------
    source : Study, str or Path
        A comparison that includes the `adaptive` policy, or its results directory.

    Returns
    -------
    plotly.graph_objects.Figure
        One marker per window, which is filled if the test detects a change.

    Raises
    ------
    InputError
        If `source` has no valid table `windows`.
    """
    return _build_figure(change_points.build_p_value_chart, source)


def district_map(source: ResultSource) -> Figure:
    """Map the districts that were tested for a change, coloured by cluster.

    Parameters
    ----------
    source : Study, str or Path
        A comparison that includes the `adaptive` policy, or its results directory.

    Returns
    -------
    plotly.graph_objects.Figure
        A map whose legend gives the first day of each cluster's latest stationary period.

    Raises
    ------
    InputError
        If `source` has no valid table `districts`.
    """
    return _build_figure(change_points.build_cluster_map, source)


def sweep_curve(
    source: ResultSource, figure: str = "answer_rate", at: Mapping[str, Any] | None = None
) -> Figure:
    """Plot a metric against the fleet size or, if the sweep does not vary it, the grid key with the most values.

    Parameters
    ----------
    source : Sweep, str or Path
        A sweep, or its results directory.
    figure : str, default "answer_rate"
        The metric: a numeric column of `Sweep.table`.
    at : mapping, optional
        The values of the other grid keys, such as `{"rules.radius_m": 3000}`. An omitted key takes its first value.

    Returns
    -------
    plotly.graph_objects.Figure
        One line per policy, with a 95% confidence band where the sweep has intervals.

    Raises
    ------
    InputError
        If `source` is not a valid sweep, `figure` is not one of its metrics, or `at` is not in its grid.
    """
    return _build_figure(sweeps.build_sweep_chart, source, figure, at)


@dataclass(frozen=True, repr=False)
class ReplayPage:
    """The replay of a run as a standalone web page, which a notebook displays in an iframe.

    Attributes
    ----------
    page : str
        The HTML of the page.
    """

    page: str

    def _repr_html_(self) -> str:
        return (
            f'<iframe srcdoc="{html.escape(self.page)}" width="100%" height="760" style="border:0"></iframe>'
        )


def replay(source: ResultSource, exact_places: bool = False) -> ReplayPage:
    """Animate the drivers and the unserved orders of a run on a map, with playback controls.

    Parameters
    ----------
    source : Run, str or Path
        A run, or its results directory.
    exact_places : bool, default False
        Whether to show the exact locations of trips. By default, they are rounded to the centres of H3 cells of
        resolution 8 or coarser.

    Returns
    -------
    ReplayPage
        An object that a notebook displays in an iframe. Its attribute `page` is the HTML.

    Raises
    ------
    InputError
        If `source` is not a valid run.
    """
    section = build_replay_section(open_results(source), exact_locations=exact_places)
    return ReplayPage(render_template("replay_page.html", section=section))


def _build_figure[**P](
    build_chart: Callable[Concatenate[ResultReader, P], Chart],
    source: ResultSource,
    *args: P.args,
    **kwargs: P.kwargs,
) -> Figure:
    """Call `build_chart` on the results of `source`, and return a figure that includes the title and the caption."""
    results = open_results(source)
    chart = build_chart(results, *args, **kwargs)
    subtitle_lines = textwrap.wrap(f"{results.dataset_label}. {chart.caption}", _SUBTITLE_LINE_LENGTH)
    notebook_layout = {
        "title": {
            "text": escape_label(chart.title),
            "subtitle": {"text": "<br>".join(map(escape_label, subtitle_lines))},
        },
        "template": "none",
        "height": max(_MIN_HEIGHT_PX, chart.layout.get("height", 0) + _TITLE_HEIGHT_PX),
        "margin": {"l": 40, "r": 40, "t": _TITLE_HEIGHT_PX, "b": 60},
    }
    return Figure(chart.traces, BASE_LAYOUT | chart.layout | notebook_layout)
