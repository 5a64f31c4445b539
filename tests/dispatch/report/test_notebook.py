"""The public functions that return Plotly figures."""

import numpy as np
import pandas as pd
import pytest
from plotly.graph_objects import Figure
from scipy import stats

import dispatch
from dispatch import report
from hexcommon.units import HOUR_S, MINUTE_S
from tests.dispatch.report.factories import make_orders

RUN_AND_STUDY_FUNCTIONS = [
    "demand_by_hour",
    "supply_by_hour",
    "answer_rate_by_hour",
    "wait_distribution",
    "income_distribution",
    "demand_map",
    "supply_map",
    "unserved_map",
]
STUDY_FUNCTIONS = [
    "gain_intervals",
    "by_day",
    "value_maps",
    "concordance_by_time",
    "gain_by_hour",
    "gain_by_length",
    "gain_by_district",
    "district_gain_map",
]


def find_trace(figure, name):
    return next(trace for trace in figure.data if trace.name == name)


@pytest.mark.parametrize(
    ("fixture_name", "function_name"),
    [
        *(("run", name) for name in RUN_AND_STUDY_FUNCTIONS),
        *(("study", name) for name in RUN_AND_STUDY_FUNCTIONS + STUDY_FUNCTIONS),
        ("sweep", "sweep_curve"),
    ],
)
def test_figure_is_identical_from_result_and_from_directory(
    request, results_root, fixture_name, function_name
):
    plot_function = getattr(report, function_name)
    figure = plot_function(request.getfixturevalue(fixture_name))
    assert isinstance(figure, Figure)
    assert figure.data
    assert plot_function.__doc__
    assert figure.to_json() == plot_function(results_root / fixture_name).to_json()
    assert ("Synthetic" in figure.layout.title.subtitle.text) == (fixture_name == "study")


def test_by_day_band_equals_t_interval_over_seeds(study):
    first_day_incomes = study.runs.query("policy == 'closest'").groupby("day")["income"].apply(list).iloc[0]
    mean_income = np.mean(first_day_incomes)
    expected = stats.t.interval(0.95, df=2, loc=mean_income, scale=stats.sem(first_day_incomes))
    band, line = report.by_day(study).data[:2]
    assert (band.y[0], band.y[-1]) == pytest.approx(expected, rel=1e-4)
    assert line.y[0] == pytest.approx(mean_income, rel=1e-4)


def test_hourly_chart_and_maps_sum_to_summary_table(study):
    mdp = study.table.loc["mdp"]
    closest = study.table.loc["closest"]
    completed_by_hour = find_trace(report.demand_by_hour(study), "mdp").y
    unserved_by_cell = report.unserved_map(study, "mdp").data[-1].z
    gain_by_cell = report.gain_map(study, "mdp").data[-1].z
    assert sum(completed_by_hour) == pytest.approx(mdp["completed"], rel=1e-4)
    assert sum(unserved_by_cell) == pytest.approx(mdp["orders"] - mdp["matched"], rel=0.02)
    assert sum(gain_by_cell) == pytest.approx(mdp["income"] - closest["income"], abs=0.005 * mdp["income"])


def test_wait_distribution_excludes_warmup():
    run = dispatch.simulate(orders=make_orders(), drivers=15, settings={"rules.warmup_s": HOUR_S})
    expected = np.quantile(run.day_result.metrics.waits_s, np.arange(1, 100) / 100) / MINUTE_S
    assert report.wait_distribution(run).data[0].x == pytest.approx(expected, abs=1e-3)


def test_value_maps_slider_step_holds_values_of_its_time_bin(study):
    figure = report.value_maps(study)
    step = next(step for step in figure.layout.sliders[0].steps if step.label == "18:00")
    for step_values, period in zip(step.args[0]["z"], ("source", "target"), strict=True):
        # The ten-minute time bin 108 starts at 18:00.
        expected = study.values[period].to_frame().query("bucket == 108").set_index("cell")["value"]
        actual = pd.Series(step_values, figure.data[-1].locations, float).dropna()
        assert len(actual) > 50
        assert actual.tolist() == pytest.approx(expected[actual.index].tolist(), abs=0.051)


def test_p_values_and_district_map_show_stored_test_results(study, results_root):
    directory = results_root / "study"
    assert find_trace(report.p_values(directory), "p-value").y == (0.6, 0.01, 0)
    cluster_names = [trace.name for trace in report.district_map(directory).data[-2:]]
    assert cluster_names == ["no change", "changed from Thu 3 Nov 2016 on"]


@pytest.mark.parametrize(
    ("call_function", "expected_message"),
    [
        (lambda run, study: report.by_day(run), "must hold the results of compare"),
        (lambda run, study: report.by_day(study, "incom"), "Did you mean 'income'"),
        (lambda run, study: report.gain_map(study, "mpd"), "Did you mean 'mdp'"),
        (lambda run, study: report.gain_by_world(study), "with --robust"),
        (lambda run, study: report.gain_by_district(study, "closest"), "Name another policy"),
        (lambda run, study: report.p_values(run), "no windows table"),
        (lambda run, study: report.demand_map(study.cells), "results directory, got DataFrame"),
        (lambda run, study: report.to_geojson(study.runs), "column `cell`"),
    ],
)
def test_public_function_rejects_invalid_argument(run, study, call_function, expected_message):
    with pytest.raises(dispatch.InputError, match=expected_message):
        call_function(run, study)
