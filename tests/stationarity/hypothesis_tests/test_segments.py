import numpy as np
import pytest
from sklearn.isotonic import IsotonicRegression

from stationarity import DataWarning, InputError, Panel, SyntheticStudy, cusum_test, designs, select_segment

WINDOWS = range(25, 80, 5)
FAST_OPTIONS = {"draws": 299, "splits": 10, "bases": 2}


@pytest.mark.parametrize("setting", [1, 2, 3])
def test_select_segment_starts_at_change(setting):
    panel = designs.one_dimensional(setting, subjects=25).sample(3)
    segment = select_segment(panel, WINDOWS, **FAST_OPTIONS)
    assert segment.start == 50
    assert segment.changed is True
    assert segment.p_values[2] == cusum_test(panel, 35, **FAST_OPTIONS).p_value


def test_select_segment_keeps_all_steps_of_stationary_panel():
    segment = select_segment(designs.three_actions(30).sample(0), **FAST_OPTIONS)
    assert segment.start == 0
    assert segment.changed is False
    assert segment.rejected is None
    assert segment.windows.tolist() == list(range(20, 101, 5))


def test_select_segment_starts_at_change_with_one_subject():
    panel = designs.one_dimensional(1, 1, 4000, [3000]).sample(0)
    assert select_segment(panel, range(500, 2001, 250), **FAST_OPTIONS).start == 3000


def test_select_segment_locates_change_inside_shortest_window():
    panel = designs.one_dimensional(1, 25, changes=[83]).sample(0)
    assert select_segment(panel, [30, 50], **FAST_OPTIONS).start == 83
    assert select_segment(panel, [30, 50], locate=False, **FAST_OPTIONS).start == 70


def test_select_segment_detects_brief_change_that_long_window_dilutes():
    rng = np.random.default_rng(0)
    rewards = rng.normal(size=(20, 2000))
    rewards[:, -30:-15] += 0.6
    rewards[:, -15:] -= 0.6
    panel = Panel(rng.normal(size=(20, 2001)), np.zeros((20, 2000)), rewards, n_actions=1)
    segment = select_segment(panel, [30, 2000], basis="linear", **FAST_OPTIONS)
    assert segment.p_values[1] > 0.01
    assert segment.start == 1985


def test_isotonic_rule_matches_scikit_learn():
    panel = designs.one_dimensional(4, subjects=25).sample(0)
    segment = select_segment(
        panel, WINDOWS, rule="isotonic", control="window", alpha=0.05, locate=False, **FAST_OPTIONS
    )
    expected = IsotonicRegression(increasing=False).fit_transform(segment.windows, segment.p_values)
    assert segment.adjusted_p_values == pytest.approx(expected)
    assert segment.start == 100 - segment.windows[expected > 0.05].max()


def test_select_segment_reports_untestable_windows():
    panel = designs.one_dimensional(1, subjects=25).sample(0)
    with pytest.warns(DataWarning, match="window of 5 steps is too short"):
        assert select_segment(panel, [5, 50], **FAST_OPTIONS).windows.tolist() == [50]
    with pytest.raises(InputError, match="No window could be tested"):
        select_segment(panel, [5, 10])
    with pytest.raises(InputError, match="too few"):
        select_segment(panel, draws=99)


@pytest.mark.filterwarnings("ignore::stationarity.DataWarning")
def test_select_segment_ignores_unstable_small_sample_fit():
    assert not select_segment(SyntheticStudy(12, 30, levels=1).sample(0)).changed
