from dataclasses import replace

import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score

from stationarity import Panel, SyntheticStudy, cluster_subjects, cusum_test, designs, select_segment
from stationarity.nuisance.structure import detect_nuisance

BASE_STUDY = SyntheticStudy(subjects=30, steps=56, at=35)
NUISANCE_STUDY = replace(BASE_STUDY, levels=2, weekends=0.8, shocks=0.4)
UNBALANCED_STUDY = replace(NUISANCE_STUDY, levels=1, states_too=1, persistence=0.5, ragged=True, dated=False)
FAST_OPTIONS = {"draws": 99, "basis": "linear", "splits": 8}
SUBJECT_EFFECTS = "subjects' own levels"
COMMON_SHOCKS = "shared shocks"


def make_noise_panel(mean_rewards, seed, actions=None):
    """Return a panel with independent normal states, and normal noise added to `mean_rewards`."""
    rng = np.random.default_rng([seed, 1])
    subject_count, step_count = mean_rewards.shape
    if actions is None:
        actions = rng.integers(2, size=mean_rewards.shape)
    states = rng.normal(size=(subject_count, step_count + 1))
    return Panel(states, actions, mean_rewards + rng.normal(size=mean_rewards.shape))


def make_rolling_enrollment_panel(seed):
    rng = np.random.default_rng(seed)
    join_steps = rng.integers(-20, 65, (100, 1))
    steps = np.arange(70)
    is_enrolled = (steps >= join_steps) & (steps < join_steps + 20)
    return make_noise_panel(np.where(is_enrolled, 2 * rng.normal(size=(100, 1)), np.nan), seed)


def make_daily_shock_panel(seed):
    shocks = 0.4 * np.random.default_rng(seed).normal(size=8).repeat(24)
    return make_noise_panel(np.tile(shocks, (12, 1)), seed)


def make_common_action_panel(seed):
    rng = np.random.default_rng(seed)
    shocks = np.tile(0.5 * rng.normal(size=60), (30, 1))
    actions = np.tile(rng.integers(2, size=60), (30, 1))
    return make_noise_panel(shocks, seed, actions)


def count_rejections(panels):
    return sum(cusum_test(panel, **FAST_OPTIONS).p_value <= 0.05 for panel in panels)


@pytest.mark.parametrize(
    ("study", "expected_labels"),
    [
        (BASE_STUDY, ()),
        (replace(BASE_STUDY, change="step", size=2), ()),
        (replace(BASE_STUDY, shocks=0.4), (COMMON_SHOCKS,)),
        (replace(BASE_STUDY, weekends=0.8), ("a weekly cycle",)),
        (replace(BASE_STUDY, weekends=0.8, dated=False), ("a cycle of 7 steps",)),
        (replace(BASE_STUDY, weekends=0.8, subjects=1, steps=700), ("a weekly cycle",)),
        (replace(BASE_STUDY, levels=2, states_too=1), (SUBJECT_EFFECTS,)),
        (
            replace(BASE_STUDY, hourly=True, steps=240, weekends=0.8, shocks=0.4),
            ("a daily cycle", COMMON_SHOCKS),
        ),
        (replace(BASE_STUDY, effect_shocks=0.6, subjects=60), (COMMON_SHOCKS, "dependence within a step")),
    ],
)
def test_detect_nuisance_labels_each_effect_and_ignores_change(study, expected_labels):
    panel = study.sample(2)
    assert detect_nuisance(panel.get_observations(), panel.time_index).labels == expected_labels


def test_cusum_test_adjusts_for_non_calendar_period():
    panel = make_noise_panel(np.tile(np.where(np.arange(110) % 11 < 3, 0.6, 0), (30, 1)), 0)
    assert cusum_test(panel, **FAST_OPTIONS).adjusted_for == ("a cycle of 11 steps",)


@pytest.mark.filterwarnings("ignore::stationarity.DataWarning")
@pytest.mark.parametrize("study", [NUISANCE_STUDY, UNBALANCED_STUDY])
def test_adjustment_controls_type_i_error_with_nuisance_effects(study):
    panels = [study.sample(seed) for seed in range(20)]
    assert count_rejections(panels) <= 2
    for panel in panels[:2]:
        clustering = cluster_subjects(panel, restarts=2)
        assert clustering.n_clusters == 1
        assert clustering.rectangles[0].start == 0
        assert SUBJECT_EFFECTS in clustering.adjusted_for


def test_cusum_test_rejects_common_shocks_without_adjustment():
    study = replace(BASE_STUDY, shocks=0.6)
    results = [cusum_test(study.sample(seed), adjust=False, **FAST_OPTIONS) for seed in range(10)]
    assert sum(result.p_value <= 0.05 for result in results) >= 6
    assert results[0].adjusted_for == ()


@pytest.mark.filterwarnings("ignore::stationarity.DataWarning")
@pytest.mark.parametrize(
    "make_panel", [make_rolling_enrollment_panel, make_daily_shock_panel, make_common_action_panel]
)
def test_adjustment_controls_type_i_error_with_other_dependence(make_panel):
    panels = [make_panel(seed) for seed in range(15)]
    assert count_rejections(panels) <= 2
    assert cluster_subjects(panels[0], 1).rectangles[0].start == 0


@pytest.mark.parametrize(("change", "size"), [("step", 1.5), ("state step", 1.5), ("effect", 1)])
def test_adjusted_methods_locate_change_with_nuisance_effects(change, size):
    panel = replace(NUISANCE_STUDY, change=change, size=size).sample(0)
    result = cusum_test(panel, **FAST_OPTIONS)
    segment = select_segment(panel, **FAST_OPTIONS | {"draws": 299})
    assert result.p_value <= 0.05
    assert result.change == pytest.approx(35, abs=1)
    assert segment.start == pytest.approx(35, abs=1)
    assert cluster_subjects(panel, 1).rectangles[0].start == pytest.approx(35, abs=1)
    assert segment.start_time.startswith("2025-02-")
    assert segment.adjusted_for == result.adjusted_for


def test_cusum_test_detects_change_with_large_subject_effects():
    study = replace(BASE_STUDY, change="effect", size=0.8, levels=2)
    assert count_rejections(study.sample(seed) for seed in range(5)) == 5


def test_cluster_subjects_separates_subjects_whose_reward_changed():
    panel = replace(NUISANCE_STUDY, change="effect", size=2, share=0.5).sample(0)
    clustering = cluster_subjects(panel, restarts=3)
    assert adjusted_rand_score(np.arange(30) < 15, clustering.labels) > 0.85
    assert [rectangle.start for rectangle in clustering.rectangles] == pytest.approx([35, 0], abs=1)


def test_cluster_subjects_keeps_groups_that_differ_in_intercept():
    environment = designs.semi_synthetic()
    clustering = cluster_subjects(environment.sample(0), [1, 2], restarts=3)
    assert adjusted_rand_score(environment.labels, clustering.labels) > 0.9
