import numpy as np

from stationarity import designs, run_online, selectors


def test_latest_segment_gives_better_policy_than_all_data_after_change():
    environment = designs.one_dimensional(3, subjects=25)
    panel = environment.sample(0)

    def estimate_value(selector):
        return environment.estimate_value(selector(panel, None).learn_policy(panel))

    segment_value = estimate_value(selectors.latest_segment(draws=299, bases=1))
    kernel_value = estimate_value(selectors.kernel(0.2))
    assert segment_value > estimate_value(selectors.oracle(environment)) - 0.3
    assert min(segment_value, kernel_value) > estimate_value(selectors.overall()) + 2


def test_rectangles_beats_pooled_selectors_online():
    environment = designs.two_groups(50, 125, ([34, 85], [14, 85]))

    def run_selector(selector):
        return run_online(environment, selector, 50, depths=[3], leaves=[50])

    actual = run_selector(selectors.rectangles())
    assert actual.mean_reward > 0.8 * run_selector(selectors.oracle(environment)).mean_reward
    assert actual.mean_reward > 1.5 * run_selector(selectors.overall()).mean_reward
    assert actual.mean_reward > 1.5 * run_selector(selectors.homogeneous()).mean_reward
    assert actual.panel.n_steps == 125
    assert len(actual.selections) == 3
    assert np.median(actual.selections[-1].starts) == 85
