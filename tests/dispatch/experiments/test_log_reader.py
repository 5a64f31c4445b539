import numpy as np
import pandas as pd
import pytest

from dispatch import analyse_experiment
from tests.dispatch.experiments.synthetic_logs import LOW_NOISE, generate_log


@pytest.mark.parametrize(
    ("reformat_log", "options"),
    [
        (lambda log: log.rename(columns={"time": "Timestamp", "arm": "Variant", "outcome": " OUTCOME"}), {}),
        (lambda log: log.assign(arm=(log["arm"] == "treatment").astype(int)), {}),
        (lambda log: log.assign(arm=log["arm"].map({"control": " A", "treatment": "b"})), {}),
        (
            lambda log: log.assign(arm=log["arm"].map({"control": "old", "treatment": "new"})),
            {"control": "Old"},
        ),
        (
            lambda log: log.rename(columns={"outcome": "GMV"}).assign(outcome=1),
            {"columns": {"outcome": "gmv"}},
        ),
        (lambda log: log.assign(Date=log["time"].dt.date, time=log["time"].dt.strftime("%I:%M %p")), {}),
        (lambda log: log.assign(time=log["time"].dt.strftime("%d/%m/%Y %H:%M")), {}),
        (
            lambda log: log.assign(time=log["time"].astype("M8[s]").astype(int) - 28800),
            {"timezone": "Shanghai"},
        ),
        (lambda log: log.assign(outcome=log["outcome"].map("€{:,.2f}".format)), {}),
    ],
)
def test_read_log_accepts_common_csv_formats(hourly_log, hourly_log_effect, reformat_log, options, tmp_path):
    log_path = tmp_path / "log.csv"
    reformat_log(hourly_log).to_csv(log_path, index=False, sep=";")
    assert analyse_experiment(log_path, **options).effect == pytest.approx(hourly_log_effect)


def test_read_log_handles_daylight_saving_change():
    log, _ = generate_log(14, 0.1, **LOW_NOISE)
    paris_times = (log["time"] + pd.Timedelta(weeks=33)).dt.tz_localize("UTC").dt.tz_convert("Europe/Paris")
    # Remove the daily cycle, which does not shift with the clocks.
    daily_cycle = log.groupby(log["time"].dt.time)["outcome"].transform("mean")
    aware_log = log.assign(time=paris_times, outcome=log["outcome"] / daily_cycle)
    naive_log = aware_log.assign(time=paris_times.dt.tz_localize(None))
    assert analyse_experiment(aware_log).effect == pytest.approx(0.1, abs=0.02)
    assert analyse_experiment(naive_log).effect == pytest.approx(0.1, abs=0.02)


def test_analyse_normalises_region_labels_and_drops_region_without_switches():
    log, _ = generate_log(15, 0.1, days=5, regions=2)
    labels = log["region"].replace("r0", "São Paulo")
    labels = labels.mask((labels != "r1") & (log.index < 9), "SÃO\xa0PAULO")
    control_only_region = log[:50].assign(region="elsewhere", arm="control")
    analysis = analyse_experiment(pd.concat([log.assign(region=labels), control_only_region]))
    assert analysis.effect == pytest.approx(analyse_experiment(log).effect)
    assert analysis.dropped == {"a region that never switches": 50}


def test_read_log_counts_incomplete_rows_by_reason(hourly_log):
    log = hourly_log.copy()
    log.loc[:2, "arm"] = None
    log.loc[10, "outcome"] = np.nan
    analysis = analyse_experiment(log)
    assert analysis.dropped == {"no arm": 3, "no outcome": 1}
    assert analysis.counts["rows"] == len(log) - 4


@pytest.mark.parametrize(
    ("column", "value", "options", "expected_message"),
    [
        ("outcome", "lots", [], "line 7: outcome 'lots' is not a number"),
        ("time", "noon", [], "line 7: time 'noon' is not a date"),
        ("arm", "washout", [], "line 7: arm 'washout' is neither"),
        ("arm", "b", [], "has the arms b, control, treatment"),
        (None, None, ["--control", "old"], "needs that arm"),
        (None, None, ["--covariates", "rain"], "needs the columns rain"),
        (None, None, ["--covariates", "outcome"], "cannot be a covariate"),
        (None, None, ["--column", "fare=outcome"], "no column 'fare'"),
        (None, None, ["--carry-over", "-1"], "from 0 to 168"),
        (None, None, ["--timezone", "Asia/Tokyo"], "would do nothing"),
        (None, None, ["--decimal", "dot"], "Invalid decimal 'dot'"),
    ],
)
def test_analyse_command_rejects_invalid_input(
    hourly_log, column, value, options, expected_message, cli, tmp_path
):
    log = hourly_log.astype(str)
    if column:
        log.loc[5, column] = value
    log.to_csv(tmp_path / "log.csv", index=False)
    result = cli("experiment", "analyse", tmp_path / "log.csv", *options)
    assert result.code == 2
    assert expected_message in result.err
