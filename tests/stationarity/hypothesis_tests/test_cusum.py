from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import kstest

from stationarity import DataWarning, InputError, Panel, cusum_test, cusum_tests, designs
from stationarity.hypothesis_tests import sieve
from stationarity.hypothesis_tests.basis import draw_basis
from stationarity.hypothesis_tests.bootstrap import generate_paper_draws
from stationarity.hypothesis_tests.window import prepare_window


class ReferenceFit(NamedTuple):
    beta: np.ndarray
    design: np.ndarray
    system: np.ndarray
    residuals: np.ndarray


def build_linear_design(actions, states):
    features = np.column_stack([np.ones(len(states)), states])
    return np.hstack([features * (actions == action)[:, None] for action in (0, 1)])


def fit_reference(observations, gamma=0.9):
    """Run fitted-Q iteration on `observations` as the paper states it, on the basis (1, s)."""
    design = build_linear_design(observations.action, observations.state)
    next_designs = [
        build_linear_design(np.full(len(observations), action), observations.next_state) for action in (0, 1)
    ]
    pseudoinverse = np.linalg.pinv(design)
    beta = np.zeros(design.shape[1])
    for _ in range(300):
        targets = observations.reward + gamma * np.maximum(next_designs[0] @ beta, next_designs[1] @ beta)
        beta = pseudoinverse @ targets
    greedy_actions = (next_designs[1] @ beta > next_designs[0] @ beta).astype(int)
    greedy_design = build_linear_design(greedy_actions, observations.next_state)
    return ReferenceFit(beta, design, design.T @ (design - gamma * greedy_design), targets - design @ beta)


def fit_reference_sides(observations, split):
    is_left = observations.time < split
    return fit_reference(observations.select_rows(is_left)), fit_reference(observations.select_rows(~is_left))


@pytest.fixture(scope="module")
def panel():
    return designs.one_dimensional(3, subjects=25).sample(1)


@pytest.mark.parametrize(
    ("name", "window", "expected"),
    [("reward-change", 50, 0.433770), ("reward-change", 75, 6.314405), ("transition-change", 75, 16.548880)],
)
def test_l1_statistic_equals_value_from_authors_code(real_data, name, window, expected):
    frame = pd.read_csv(real_data / "panels" / f"{name}.csv")
    states, actions, rewards = (
        frame[column].to_numpy().reshape(25, 101) for column in ("state", "action", "reward")
    )
    result = cusum_test(Panel(states, actions[:, :-1], rewards[:, :-1]), window, basis="linear")
    assert result.statistic == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize(
    "max_policy_iterations", [sieve.MAX_POLICY_ITERATIONS, 0], ids=["policy iteration", "value iteration"]
)
def test_cusum_curve_equals_reference_fitted_q_iteration(panel, monkeypatch, max_policy_iterations):
    monkeypatch.setattr(sieve, "MAX_POLICY_ITERATIONS", max_policy_iterations)
    result = cusum_test(panel, 75, basis="linear", splits=5, draws=99)
    observations = panel.get_observations(np.arange(100) >= 25)
    expected = []
    for split in result.split_times:
        left, right = fit_reference_sides(observations, split)
        distance = np.abs(np.vstack([left.design, right.design]) @ (left.beta - right.beta)).mean()
        expected.append(np.sqrt((split - 25) * (100 - split) / 75) * distance)
    assert result.split_times.tolist() == [35, 48, 62, 76, 90]
    assert result.curve == pytest.approx(expected, rel=1e-4)


def test_paper_bootstrap_equals_reference_formula(panel):
    rng = np.random.default_rng(0)
    window = prepare_window(panel, length=50, margin=10, split_count=3)
    basis = draw_basis(window.observations.state, feature_count=0, has_linear_terms=True, rng=rng)
    model = sieve.SieveModel(window.observations, action_count=2, basis=basis, gamma=0.9, ridge=1e-10)
    multipliers = rng.normal(size=(window.unit_index.max() + 1, 4)).astype(np.float32)
    fits, _ = model.fit_sides(window.interval_index, window.split_rows)
    for split, draws in zip(
        window.splits, generate_paper_draws(window, model, fits, multipliers), strict=True
    ):
        left, right = fit_reference_sides(window.observations, split)
        left_influence = np.linalg.solve(left.system, left.design.T * left.residuals)
        right_influence = np.linalg.solve(right.system, right.design.T * right.residuals)
        influence = np.hstack([left_influence, -right_influence])
        expected = np.vstack([left.design, right.design]) @ influence @ multipliers[window.unit_index]
        actual = np.einsum("nf,nfb->nb", model.features, draws.differences[window.observations.action])
        assert actual == pytest.approx(expected, abs=1e-3)


@pytest.mark.filterwarnings("ignore::stationarity.DataWarning")
@pytest.mark.parametrize(
    "environment", [designs.one_dimensional(3, 25, changes=()), designs.tied_actions(25)]
)
@pytest.mark.long
def test_cusum_p_values_are_uniform_without_change(environment):
    results = [
        cusum_tests(environment.sample(seed), 50, seed=seed, draws=99, splits=8, bases=2)
        for seed in range(80)
    ]
    for statistic in results[0]:
        # The level-shift test allows for shocks that may be absent, so the combined p-value may be conservative.
        p_values = [result[statistic].p_value for result in results]
        assert kstest(p_values, "uniform", alternative="greater").pvalue > 0.005
        assert kstest([result[statistic].parts["shape"] for result in results], "uniform").pvalue > 0.005


@pytest.mark.parametrize(
    "environment",
    [
        designs.one_dimensional(1, 25),
        designs.one_dimensional(4, 25),
        designs.tied_actions(150, changes=[50]),
        designs.one_dimensional(1, 1, 2500, [1250]),
    ],
)
def test_cusum_tests_detect_change_with_every_statistic(environment):
    panel = environment.sample(0)
    results = cusum_tests(panel, panel.n_steps * 3 // 4, draws=499)
    assert all(result.p_value < 0.02 for result in results.values())


@settings(max_examples=8)
@given(st.integers(-12, 12), st.floats(-100, 100), st.integers(-6, 6))
def test_cusum_test_is_invariant_to_affine_rescaling(panel, reward_exponent, offset, state_exponent):
    reward_scale = 10.0**reward_exponent
    rescaled = Panel(
        (panel.states + offset) * 10.0**state_exponent, panel.actions, (panel.rewards + offset) * reward_scale
    )
    expected = cusum_test(panel, 50, draws=199, splits=6)
    actual = cusum_test(rescaled, 50, draws=199, splits=6)
    assert actual.statistic == pytest.approx(expected.statistic * reward_scale, rel=1e-3)
    assert actual.p_value == pytest.approx(expected.p_value, abs=0.011)


def test_cusum_test_detects_change_with_late_entry_and_dropout(panel):
    states = panel.states.copy()
    states[:8, :40] = np.nan
    states[8:16, 85:] = np.nan
    unbalanced = Panel(states, panel.actions, panel.rewards)
    assert unbalanced.observed.sum() == 2500 - 8 * 40 - 8 * 16
    assert cusum_test(unbalanced, 75).p_value < 0.01 < cusum_test(unbalanced, 50).p_value


def test_groups_control_type_i_error_with_daily_shocks():
    days = np.arange(100) // 5
    options = {"draws": 199, "basis": "linear", "adjust": False}
    ungrouped_rejections = 0
    grouped_rejections = 0
    for seed in range(30):
        rng = np.random.default_rng(seed)
        rewards = rng.normal(size=(20, 100)) + rng.normal(size=20)[days]
        panel = Panel(rng.normal(size=(20, 101)), np.zeros((20, 100)), rewards, n_actions=1)
        ungrouped_rejections += cusum_test(panel, **options).p_value <= 0.05
        grouped = cusum_test(panel, groups=days, **options)
        grouped_rejections += grouped.p_value <= 0.05
    assert ungrouped_rejections > 20
    assert grouped_rejections <= 4
    assert not (grouped.split_times % 5).any()


def test_cross_validated_basis_detects_nonlinear_change():
    rng = np.random.default_rng(0)
    states = rng.uniform(-1, 1, (30, 61))
    signs = np.where(np.arange(60) < 30, 1, -1)
    rewards = signs * (states[:, :-1] ** 2 - 1 / 3) + rng.normal(0, 0.5, (30, 60))
    panel = Panel(states, rng.integers(2, size=(30, 60)), rewards)
    result = cusum_test(panel, gamma=0.3)
    assert result.features > 0
    assert result.p_value < 0.01 < cusum_test(panel, gamma=0.3, basis="linear").p_value


def test_adjusted_cusum_test_detects_shape_change_with_noisy_rewards():
    panel = designs.three_actions(50, changes=[50]).sample(0)
    assert cusum_test(panel, 75, draws=499).p_value < 0.05
    assert cusum_test(panel, 75, draws=499, adjust=False).p_value > 0.05


def test_cusum_test_detects_change_when_pooled_fit_is_poor():
    assert all(cusum_test(designs.ihs_like().sample(seed), draws=199).p_value < 0.02 for seed in range(5))


def test_quantile_combination_follows_paper_formula(panel):
    result = cusum_test(
        panel, 55, basis="fourier", features=3, combine="quantile", bootstrap="paper", draws=199
    )
    smallest, second_smallest = np.sort(result.basis_p_values)[:2]
    assert result.p_value == pytest.approx(min(1, 7 * smallest + 3 * second_smallest))


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        ({"window": 12}, "too short"),
        ({"window": 2, "epsilon": 0.001}, "too short"),
        ({"window": 101}, "window must be"),
        ({"statistic": "l2"}, "statistic must be"),
        ({"gamma": 1}, "gamma must be"),
        ({"seed": -1}, "seed must be"),
        ({"features": 200}, "too short for 200 features"),
        ({"groups": np.arange(25) % 3}, "3 groups"),
        ({"groups": np.arange(7)}, "groups must have shape"),
    ],
)
def test_cusum_test_rejects_invalid_options(panel, options, expected_message):
    with pytest.raises(InputError, match=expected_message):
        cusum_test(panel, **options)


def test_cusum_test_raises_on_untestable_data(panel):
    states = panel.states
    actions = panel.actions
    rewards = panel.rewards
    for degenerate, expected_message in [
        (Panel(np.full_like(states, 0.1), actions, rewards), "state is constant"),
        (Panel(states, actions, np.zeros_like(rewards)), "reward is constant"),
        (Panel(states, np.where(np.arange(100) < 50, actions, 0), rewards), "Action 1 is never taken"),
        (Panel(states, actions, rewards, n_actions=3), "Action 2 is never taken"),
        (Panel(states, actions, actions), "no noise"),
    ]:
        with pytest.raises(InputError, match=expected_message):
            cusum_test(degenerate, 50)


def test_cusum_test_warns_of_unused_actions_and_states(panel):
    states_with_constant = np.dstack([panel.states, np.zeros_like(panel.states)])
    for degenerate, expected_message in [
        (Panel(panel.states, np.zeros_like(panel.actions), panel.rewards), "Only action 0"),
        (Panel(panel.states, panel.actions * 2, panel.rewards), "Action 1 is never taken"),
        (Panel(states_with_constant, panel.actions, panel.rewards), "'state 1' is constant"),
    ]:
        with pytest.warns(DataWarning, match=expected_message):
            assert expected_message in cusum_test(degenerate, 50, draws=99).notes[0]
