import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.tree import DecisionTreeRegressor

from stationarity import DataWarning, InputError, Panel, evaluate_policy, learn_policy
from stationarity.policies.trees import RegressionTree

# A chain of three states, indexed by state and action. Action 0 moves left, and action 1 moves right.
REWARDS = np.array([[0.2, 0.0], [0.0, 0.0], [0.0, 1.0]])
NEXT_STATES = np.array([[0, 1], [0, 2], [1, 2]])


def move_right(states):
    return np.ones(len(states), dtype=int)


@pytest.fixture(scope="module")
def chain_panel():
    actions = np.random.default_rng(0).integers(2, size=(20, 60))
    states = np.zeros((20, 61), dtype=int)
    for step in range(60):
        states[:, step + 1] = NEXT_STATES[states[:, step], actions[:, step]]
    return Panel(states, actions, REWARDS[states[:, :-1], actions])


@settings(max_examples=25)
@given(st.integers(0, 10**6), st.integers(1, 5), st.integers(5, 60))
def test_regression_tree_matches_scikit_learn(seed, depth, leaf_size):
    rng = np.random.default_rng(seed)
    binned = rng.integers(64, size=(300, 3), dtype=np.uint8)
    targets = rng.normal(size=300)
    reference = DecisionTreeRegressor(max_depth=depth, min_samples_leaf=leaf_size, random_state=0)
    expected = reference.fit(binned, targets).predict(binned)
    actual = RegressionTree.from_data(binned, targets, np.ones(300), depth, leaf_size).predict_values(binned)
    assert actual == pytest.approx(expected)


def test_learn_policy_recovers_optimal_q_of_chain(chain_panel):
    expected = np.zeros((3, 2))
    for _ in range(300):
        expected = REWARDS + 0.9 * expected.max(axis=1)[NEXT_STATES]
    policy = learn_policy(chain_panel, leaves=[5])
    assert policy.predict_q_values([[0], [1], [2]]) == pytest.approx(expected, abs=0.02)
    assert policy([[0], [1], [2]]).tolist() == [1, 1, 1]


def test_evaluate_policy_recovers_value_of_chain(chain_panel):
    state_values = np.array([0.81, 0.9, 1])
    expected = state_values[chain_panel.states[:, 1:, 0].astype(int)].mean()
    assert evaluate_policy(chain_panel, move_right, leaf=5) == pytest.approx(expected, abs=1e-3)


def test_fitted_q_reports_action_without_data(chain_panel):
    is_left = chain_panel.actions == 0
    with pytest.warns(DataWarning, match="Action 1 is never taken"):
        assert not learn_policy(chain_panel, weights=is_left)([[0], [2]]).any()
    with pytest.raises(InputError, match="takes action 1"):
        evaluate_policy(chain_panel, move_right, weights=is_left)
