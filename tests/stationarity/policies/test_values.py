from dataclasses import replace
from functools import partial

import numpy as np
import pytest

from stationarity import Panel, Rule, SyntheticStudy, policy_values

STUDY = SyntheticStudy(subjects=40, steps=56, at=28, levels=2, weekends=0.8, shocks=0.4)
LOW_MOOD_RULE = Rule(state="mood", cut=0.3, branches=(Rule("text"), Rule("none")))


def test_policy_values_recovers_value_of_chain():
    actions = np.random.default_rng(0).integers(2, size=(12, 60))
    states = np.zeros((12, 61), int)
    for step in range(60):
        states[:, step + 1] = (states[:, step] + 2 * actions[:, step] - 1).clip(0, 2)
    panel = Panel(states, actions, np.where(states[:, :-1] == 2, actions, 0), categories=["state 0"])
    values = policy_values(panel, {"right": lambda states: np.ones(len(states), int)}).values
    state_values = np.array([0.81, 0.9, 1])
    assert values["right"].estimate == pytest.approx(state_values[states[:, :-1]].mean())
    assert values["logged"].estimate == pytest.approx(panel.rewards.mean(), abs=0.01)


def test_policy_values_intervals_cover_true_value_and_gain():
    study = replace(STUDY, subjects=20, steps=42, levels=0.5, states_too=1)
    true_value = study.value(LOW_MOOD_RULE)
    true_gain = true_value - study.value(None)
    value_intervals = []
    gain_intervals = []
    for seed in range(30):
        panel = study.sample(seed)
        result = policy_values(panel, {"low mood": partial(LOW_MOOD_RULE.predict_codes, panel)})
        value_intervals.append(result.values["low mood"].interval)
        gain_intervals.append(result.gains["logged"].interval)
    assert np.mean([lower < true_value < upper for lower, upper in value_intervals]) >= 0.85
    assert np.mean([lower < true_gain < upper for lower, upper in gain_intervals]) >= 0.85
    assert np.mean([lower > 0 for lower, _ in gain_intervals]) >= 0.5


def test_policy_values_omits_policy_without_overlap():
    sampled = STUDY.sample(0)
    panel = Panel(sampled.states, sampled.states[:, :-1, 0] > 0, sampled.rewards)
    result = policy_values(panel, {"opposite": lambda states: (states[:, 0] <= 0).astype(int)})
    assert list(result.values) == ["logged"]
    assert "never do" in result.notes[0]
