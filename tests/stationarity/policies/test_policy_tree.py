import numpy as np
import pandas as pd
import pytest

from stationarity import InputError, Panel, Rule, learn_rule


def test_learn_rule_recovers_interaction_of_numeric_and_categorical_states():
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 10, (30, 61))
    sky = rng.choice(["fog", "rain", "sun"], (30, 61))
    actions = rng.choice(["a", "b"], (30, 60))
    expected = np.where((x > 4) ^ (sky == "rain"), "a", "b")
    rewards = (actions == expected[:, :-1]) + 3 * rng.normal(size=(30, 1)) + 0.3 * rng.normal(size=(30, 60))
    rule = learn_rule(Panel(np.dstack([x.astype(object), sky]), actions, rewards, state_names=["x", "sky"]))
    actual = rule(pd.DataFrame({"x": x.ravel(), "sky": sky.ravel()}))
    assert (actual == expected.ravel()).mean() > 0.97
    assert "sky is rain" in str(rule)
    assert Rule.from_dict(rule.to_dict()) == rule


def test_learn_rule_has_no_split_when_one_action_is_always_best():
    rng = np.random.default_rng(0)
    states = rng.normal(size=(30, 61, 2))
    actions = rng.integers(2, size=(30, 60))
    rewards = states[:, :-1, 0] + 0.5 * actions + rng.normal(size=(30, 60))
    assert learn_rule(Panel(states, actions, rewards)).to_table() == [("always", 1)]


def test_rule_formats_intervals_and_rejects_missing_state():
    upper_branch = Rule(state="x", cut=2.5, branches=(Rule("b"), Rule("c")))
    rule = Rule(state="x", cut=1.0, branches=(Rule("a"), upper_branch))
    assert rule.to_table() == [("x <= 1", "a"), ("1 < x <= 2.5", "b"), ("x > 2.5", "c")]
    with pytest.raises(InputError, match="none missing"):
        rule({"x": [np.nan]})
