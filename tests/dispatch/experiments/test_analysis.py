import json

import numpy as np
import pytest

from dispatch import analyse_experiment
from tests.dispatch.experiments.helpers import contains_value
from tests.dispatch.experiments.synthetic_logs import LOW_NOISE, generate_log


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"period_min": 60},
        {"block_min": 15, "period_min": 5},
        {"kind": "irregular"},
        {"kind": "a quarter treated"},
        {"kind": "flipped daily", "block_min": 180},
        {"kind": "alternating", "block_min": 160, "period_min": 20},
        {"kind": "alternating", "block_min": 1440, "day_shock": 0.002},
        {"block_min": 1440, "period_min": 1440, "days": 42, "day_shock": 0.002, "weekly": 0},
        {"open_h": (7, 23), "missing": 0.05},
        {"trend": 0.03, "day_shock": 0.1, "days": 28},
        {"open_h": (19, 21), "block_min": 30, "days": 28, "weekly": 0, "build_up": "at once"},
        {"kind": "flipped daily", "block_min": 180, "period_min": 180, "days": 28},
        {"kind": "flipped daily", "period_min": 60, "missing": 0.05, "weekly": 0, "days": 28},
        {
            "open_h": (19, 20),
            "block_min": 1440,
            "days": 28,
            "weekly": 0,
            "day_shock": 0.002,
            "build_up": "at once",
        },
        {"regions": 3},
        {"regions": 3, "shared_schedule": True},
        {"peak_only": True, "days": 28},
        {"build_up": "a loss first"},
        {"build_up": "over 6 h", "weekly": 0},
        {"build_up": "after 3 h"},
        {"build_up": "half-life 1 h"},
    ],
    ids=str,
)
def test_analyse_recovers_true_effect_with_low_noise(options):
    log, expected = generate_log(1, 0.1, **(LOW_NOISE | options))
    assert analyse_experiment(log).effect == pytest.approx(expected, abs=0.012)


def test_analyse_uses_specified_carry_over():
    log, _ = generate_log(4, 0.1, **LOW_NOISE)
    without_carry_over = analyse_experiment(log, carry_over_h=0)
    assert without_carry_over.carry_over_h == 0
    assert without_carry_over.effect < 0.04
    assert analyse_experiment(log).horizons["effect"][0] == pytest.approx(without_carry_over.effect)

    with_carry_over = analyse_experiment(log, carry_over_h=2.5)
    assert with_carry_over.carry_over_h == 2.5
    assert with_carry_over.effect == pytest.approx(0.1, abs=0.005)


@pytest.mark.parametrize("factor", [1e-6, -1e9])
def test_analyse_is_invariant_to_outcome_unit_and_row_order(factor):
    log, _ = generate_log(7, 0.2)
    expected = analyse_experiment(log)
    actual = analyse_experiment(log.assign(outcome=log["outcome"] * factor).sample(frac=1, random_state=0))
    assert actual.effect == pytest.approx(expected.effect, rel=1e-4)
    assert actual.effect_ci == pytest.approx(expected.effect_ci, rel=1e-4)


def test_analyse_inverts_effect_when_arms_are_exchanged():
    log, _ = generate_log(7, 0.2)
    effect = analyse_experiment(log).effect
    inverse_effect = analyse_experiment(log, control="treatment").effect
    assert (1 + inverse_effect) * (1 + effect) == pytest.approx(1)


def test_analyse_reports_mean_and_total_effects_when_rows_are_orders():
    log, _ = generate_log(8, 0.0, orders_per_day=6000, **LOW_NOISE)
    served_probability = np.where(log["arm"] == "control", 0.5, 0.6)
    served_orders = log[np.random.default_rng(0).random(len(log)) < served_probability]
    analysis = analyse_experiment(served_orders)
    assert contains_value(analysis.effect_ci, 0)
    assert contains_value(analysis.total_effect, 0.2)
    assert analysis.total_effect.low > 0

    # Zones that all follow one schedule are analysed as one region.
    zoned_orders = served_orders.assign(zone=np.arange(len(served_orders)) % 50)
    assert analyse_experiment(zoned_orders).effect == analysis.effect


def test_analyse_omits_total_effect_when_rows_are_periods():
    log, _ = generate_log(8)
    assert analyse_experiment(log).total_effect is None


def test_analyse_recovers_effect_when_rows_are_blocks_of_variable_length():
    log, _ = generate_log(
        9, 0.1, "at once", kind="irregular", block_min=120, period_min=60, days=28, **LOW_NOISE
    )
    starts_block = log["arm"] != log["arm"].shift()
    analysis = analyse_experiment(log[starts_block], carry_over_h=0)
    assert analysis.effect == pytest.approx(0.1, abs=0.01)
    assert analysis.total_effect is None


@pytest.fixture
def log_with_covariates():
    log, _ = generate_log(10, 0.1, covariate=True, drift=0.1)
    log["weather"] = np.resize(["sun", "rain", "fog", None, "sun"], len(log))
    log["rides"] = log["outcome"] / 7
    return log


def test_analyse_narrows_interval_with_covariates_detected_by_name(log_with_covariates):
    adjusted = analyse_experiment(log_with_covariates)
    unadjusted = analyse_experiment(log_with_covariates, covariates="none")
    assert adjusted.covariates == ["forecast", "weather"]
    assert unadjusted.covariates == []
    assert np.ptp(adjusted.effect_ci) < 0.9 * np.ptp(unadjusted.effect_ci)
    assert any(note.startswith("Not used: rides") for note in adjusted.notes)


def test_analyse_excludes_covariate_affected_by_treatment(log_with_covariates):
    log_with_covariates["rides"] *= np.where(log_with_covariates["arm"] == "treatment", 2, 1)
    analysis = analyse_experiment(log_with_covariates, covariates=["rides"])
    assert analysis.covariates == []
    assert "Excluded the covariate rides: the arms affect it." in analysis.notes


def test_analyse_command_prints_and_writes_results(hourly_log, hourly_log_effect, cli, tmp_path):
    log_path = tmp_path / "log.csv"
    output_directory = tmp_path / "out"
    hourly_log.to_csv(log_path, index=False)

    actual = json.loads(cli("experiment", "analyse", log_path, "--json", "--out", output_directory).out)
    low, high = actual["effect_ci"]
    assert actual["effect"] == hourly_log_effect
    assert low < actual["effect"] < high
    assert actual["difference_in_means"] == analyse_experiment(log_path).difference_in_means.effect

    record_text = (output_directory / "results.json").read_text()
    assert json.loads(record_text)["command"] == "dispatch experiment analyse log.csv"
    assert str(tmp_path) not in record_text
    assert "unadjusted difference in means" in cli("experiment", "analyse", log_path).out
    assert "already exists" in cli("experiment", "analyse", log_path, "--out", output_directory).err


def test_analyse_command_rejects_output_that_would_replace_its_input(hourly_log, cli, tmp_path):
    log_path = tmp_path / "horizons.csv"
    hourly_log.to_csv(log_path, index=False)
    result = cli("experiment", "analyse", log_path, "--out", tmp_path, "--overwrite")
    assert "is an input" in result.err
