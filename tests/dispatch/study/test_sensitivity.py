"""The sensitivity analysis of `compare(robust=...)`."""

import json

import pandas as pd
import pytest

import dispatch
from dispatch.results.robustness import REFERENCE_VARIANT, VARIANT_COLUMNS, Robustness
from dispatch.study.results import PolicyFailure
from dispatch.study.scenario_variants import build_default_variants
from tests.factories import make_random_days

ORDERS = make_random_days(0, 3, order_count=80)
STUDY_ARGUMENTS = {"orders": ORDERS, "drivers": 10, "policies": "greedy", "jobs": 1}
RADIUS_VARIANTS = {"rules.radius_m": [500, 1000]}


def test_robust_variant_equals_comparison_with_its_setting():
    study = dispatch.compare(**STUDY_ARGUMENTS, robust=True)
    variants = study.worlds[study.worlds["policy"] == "greedy"].set_index("world")
    assert len(variants) == 9
    assert variants["assumption"][1:].nunique() == 6
    assert variants["income"][REFERENCE_VARIANT] == study.table["income"]["greedy"]
    assert variants["wait_s"].nunique() == 9
    small_fleet_study = dispatch.compare(**STUDY_ARGUMENTS | {"drivers": 8})
    assert variants["income_gain"]["fleet size -20%"] == small_fleet_study.gain("greedy")[0]


@pytest.mark.parametrize(
    ("scenario", "settings"),
    [
        ("demo", {}),
        ("kdd2020", {"kdd.idle_transitions": "moves.csv"}),
        (
            None,
            {
                "rules.cancellation": "none",
                "rules.radius_m": 50_000,
                "rules.empty_speed": 0.1,
                "fleet.drivers": 1,
            },
        ),
        (None, {"fleet.file": "fleet.csv", "rules.cancel_scale": 30, "rules.patience_s": 60}),
    ],
)
def test_default_variants_differ_from_base_scenario_and_each_other(scenario, settings):
    base = dispatch.load_scenario(scenario, settings)
    variants = build_default_variants(base)
    variant_tomls = {dispatch.load_scenario(base, variant.settings).to_toml() for variant in variants}
    assert len(variant_tomls - {base.to_toml()}) == 8
    assert len({variant.directory_name for variant in variants}) == 8


def test_robustness_summarizes_gain_range_winner_and_main_assumption():
    gains_by_variant = {
        (REFERENCE_VARIANT, ""): {"closest": 0, "a": 0.04, "b": 0.03},
        ("few", "fleet"): {"closest": 0, "a": 0.06, "b": 0.05},
        ("many", "fleet"): {"closest": 0, "a": 0.02, "b": 0.01},
        ("still", "idling"): {"closest": 0, "a": 0.01, "b": 0.02},
    }
    rows = []
    for (name, assumption), gains in gains_by_variant.items():
        for policy, gain in gains.items():
            gain_over_winner = gain - gains["a"]
            rows.append(
                {
                    "world": name,
                    "assumption": assumption,
                    "policy": policy,
                    "income": 100 * (1 + gain),
                    "answer_rate": 0.9,
                    "income_gain": gain,
                    "income_gain_low": gain - 0.015,
                    "income_gain_high": gain + 0.015,
                    "over_winner": gain_over_winner,
                    "over_winner_low": gain_over_winner - 0.02,
                    "over_winner_high": gain_over_winner + 0.02,
                }
            )
    robustness = Robustness(pd.DataFrame(rows)[VARIANT_COLUMNS])
    assert robustness.ranges.loc["a"].tolist() == [0.04, 0.01, "still", 0.06, "few", 3]
    assert robustness.format_summary() == [
        "The winner changes in 1 of 3 scenario variants: b wins with still (within noise).",
        "The gain of a runs from +1.0% to +6.0%, and is above zero beyond noise in 3 of all 4.",
        "The assumption that matters most is idling: it moves that gain by 3.0 points.",
    ]


def test_robust_study_reuses_finished_runs_and_is_deleted_on_overwrite(tmp_path):
    def interrupt_near_end(completed, total):
        if completed > 0.8 * total:
            raise KeyboardInterrupt

    dispatch.compare(**STUDY_ARGUMENTS, out=tmp_path)
    with pytest.raises(KeyboardInterrupt):
        dispatch.compare(**STUDY_ARGUMENTS, robust=RADIUS_VARIANTS, out=tmp_path, progress=interrupt_near_end)
    actual = dispatch.compare(**STUDY_ARGUMENTS, robust=RADIUS_VARIANTS, out=tmp_path)
    expected = dispatch.compare(**STUDY_ARGUMENTS, robust=RADIUS_VARIANTS)
    assert actual.reused_run_count == 5
    pd.testing.assert_frame_equal(actual.worlds, expected.worlds)

    user_file = tmp_path / "world-rules.radius_m=500" / "notes.txt"
    user_file.write_text("user content")
    dispatch.compare(**STUDY_ARGUMENTS, out=tmp_path, overwrite=True)
    assert [*tmp_path.glob("worlds.*"), *tmp_path.glob("world-*/*")] == [user_file]


def test_robust_study_keeps_other_results_when_policy_fails_in_one_variant():
    class WideRadiusPolicy(dispatch.Policy):
        def start(self, briefing):
            assert briefing.rules.radius_m > 500

        def weigh(self, pairs):
            return pairs.fare

    with pytest.raises(PolicyFailure, match=r"WideRadiusPolicy with rules\.radius_m = 500") as failure:
        dispatch.compare(**STUDY_ARGUMENTS | {"policies": [WideRadiusPolicy()]}, robust=RADIUS_VARIANTS)
    assert len(failure.value.study.worlds) == 5


@pytest.fixture
def compare_command(tmp_path):
    orders_path = tmp_path / "orders.csv"
    ORDERS.to_csv(orders_path, index=False)
    return "compare", "--orders", orders_path, "--drivers", 10, "--policies", "greedy", "--jobs", 1


def test_compare_command_reports_variants_with_vary(cli, compare_command):
    output = cli(*compare_command, "--vary", "fleet.drivers=5,10").out
    assert "Service metrics under greedy" in output
    assert "fleet.drivers = 5" in output
    assert "1 scenario variant" in output
    robustness = json.loads(cli(*compare_command, "--vary", "fleet.drivers=5", "--json").out)["robust"]
    assert robustness["matters_most"] == "fleet.drivers"
    assert len(robustness["worlds"]) == 4


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        ("--robust --policies closest", "Add another policy"),
        ("--vary fleet.drivers=10", "no value that differs from the scenario's"),
        ("--vary fleet.supply=2", "would do nothing"),
        ("--vary rules.radius=2", "Did you mean"),
        ("--vary policies=mdp", "Name them in --policies"),
        ("--vary radius", "--vary takes KEY=A,B,C"),
    ],
)
def test_compare_command_rejects_invalid_variants(options, expected_message, cli, compare_command):
    result = cli(*compare_command, *options.split())
    assert result.code == 2
    assert expected_message in result.err
