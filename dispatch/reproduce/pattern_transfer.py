"""The experiment of Wan et al.'s talk on pattern transfer (arXiv 2105.13218), in the synthetic city.

Their data and results are not public, so this module repeats the design and has no values to compare with.
"""

from collections.abc import Mapping
from html import escape
from typing import Any

import numpy as np
import pandas as pd
lazy from plotly.graph_objects import Figure
lazy from plotly.subplots import make_subplots

from dispatch.results.baseline import BASELINE_POLICY
from dispatch.results.metric_formatting import get_metric_label
from dispatch.runs.progress import ProgressCallback
from dispatch.scenario.inputs import ScenarioInputs
from dispatch.scenario.schema import ScenarioLike
from dispatch.study.compare import compare
from dispatch.study.evaluation_split import EvaluationSplit
from dispatch.study.results import Study
from dispatch.study.tasks import run_unscored_day
from learning import Values, evaluate, rescaled, transfer
lazy from dispatch.report.charts.styles import assign_policy_styles

PAPER_VARIANT = "the paper's raw tables and weight, gamma 0.9"
SETTINGS_BY_VARIANT: dict[str, dict[str, Any]] = {
    "gamma 0.9": {"learning.gamma": 0.9},
    "gamma 0.95": {"learning.gamma": 0.95},
    PAPER_VARIANT: {"learning.gamma": 0.9, "learning.smoothing": 0, "policy.paper": True},
}
METRICS = ("answer_rate", "completion_rate", "income")
FIRST_SCORED_TARGET_DAY = 2  # The first target day is only used for learning.
SUBPLOT_HEIGHT_PX = 340


def run_studies(
    scenario: ScenarioLike = "transfer",
    settings: Mapping[str, Any] | None = None,
    jobs: int | None = None,
    progress: ProgressCallback | None = None,
) -> dict[str, Study]:
    """Run `compare` for each of `SETTINGS_BY_VARIANT`, whose settings override `settings`."""
    return {
        variant: compare(
            scenario, settings={**(settings or {}), **variant_settings}, jobs=jobs, progress=progress
        )
        for variant, variant_settings in SETTINGS_BY_VARIANT.items()
    }


def compute_daily_gains(study: Study) -> pd.DataFrame:
    """Return each policy's relative income gain over `closest`, by the number of target days learnt from."""
    income = study.runs.groupby(["day", "policy"], sort=False)["income"].sum().unstack(sort=False)
    gains = income.drop(columns=BASELINE_POLICY).div(income[BASELINE_POLICY], axis=0) - 1
    return gains.set_axis(pd.RangeIndex(1, len(gains) + 1, name="target days"))


def compute_value_errors(
    scenario: ScenarioLike = "transfer", settings: Mapping[str, Any] | None = None
) -> pd.DataFrame:
    """Return, for each seed, the error of each value function that is available after the first target day.

    The reference is a fit to all later target days. Every day is simulated under `closest`, so that all fits
    estimate the same value function. The error is the root mean square over states, weighted by the visits on
    the later days.
    """
    inputs = ScenarioInputs(scenario, settings)
    split = EvaluationSplit(inputs)
    learning_config = inputs.scenario.learning
    source_day_count = len(split.source_dates)
    rows = []
    for seed in split.seeds:
        city = inputs.cities.build_city(seed, split.source_dates, "the source days")
        transitions = [run_unscored_day(inputs.runs.build_spec(day, seed, city)) for day in inputs.days.dates]
        first_target_day = transitions[source_day_count : source_day_count + 1]
        later_target_days = transitions[source_day_count + 1 :]

        source_values = evaluate(transitions[:source_day_count], learning_config)
        smoothed_values = evaluate(first_target_day, learning_config)
        transferred_values = transfer(first_target_day, source_values, learning_config)
        estimates = {
            "raw": evaluate(first_target_day, learning_config.model_copy(update={"smoothing": 0.0})),
            "smoothed": smoothed_values,
            "source": source_values,
            "rescaled source": rescaled(source_values, smoothed_values),
            "transfer": transferred_values,
        }
        reference = evaluate(later_target_days, learning_config)
        errors = {name: _compute_weighted_rmse(values, reference) for name, values in estimates.items()}
        rows.append({"seed": seed, **errors, "weight": transferred_values.rules.weight})
    return pd.DataFrame(rows)


def plot_studies(studies: Mapping[str, Study]) -> Figure:
    """Plot `METRICS` over consecutive target days, with a row of subplots for each of `studies`."""
    titles = [
        f"{get_metric_label(metric)}<br><sub>{variant}</sub>" for variant in studies for metric in METRICS
    ]
    figure = make_subplots(len(studies), len(METRICS), subplot_titles=titles, vertical_spacing=0.12)
    for row, study in enumerate(studies.values(), 1):
        _add_study_traces(figure, study, row)
    figure.update_xaxes(title_text="target day", row=len(studies), dtick=1)
    for column, metric in enumerate(METRICS, 1):
        if metric.endswith("_rate"):
            figure.update_yaxes(tickformat=".0%", col=column)
    title = "Transfer and its baselines"
    if not any(study.scenario.orders for study in studies.values()):
        title += " in the synthetic city"
    return figure.update_layout(template="plotly_white", height=SUBPLOT_HEIGHT_PX * len(studies), title=title)


def _add_study_traces(figure: Figure, study: Study, row: int) -> None:
    """Add a line for each policy of `study` to each subplot in `row`, which counts from 1."""
    daily_means = study.runs.groupby(["policy", "day"], sort=False)[list(METRICS)].mean()
    for policy, style in assign_policy_styles(list(study.table.index)).items():
        for column, metric in enumerate(METRICS, 1):
            values = daily_means.loc[policy, metric]
            figure.add_scatter(
                x=np.arange(len(values)) + FIRST_SCORED_TARGET_DAY,
                y=values,
                mode="lines+markers",
                line_color=style.color,
                marker_symbol=style.symbol,
                name=escape(policy),
                legendgroup=policy,
                showlegend=row == 1 and column == 1,
                row=row,
                col=column,
            )


def _compute_weighted_rmse(values: Values, reference: Values) -> float:
    errors = values.reindex_cells(reference.cells).table - reference.table
    return float(np.sqrt(np.average(errors**2, weights=reference.visits)))
