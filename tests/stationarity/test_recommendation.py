import copy
import json
from dataclasses import replace

import numpy as np
import pytest

from stationarity import (
    InputError,
    Recommendation,
    SyntheticStudy,
    choose_data,
    evaluate_recommendation,
    recommend,
)


@pytest.fixture(scope="module")
def panel():
    study = SyntheticStudy(
        subjects=40, steps=56, change="effect", size=1.2, at=28, levels=2, weekends=0.8, shocks=0.4
    )
    return study.sample(0)


@pytest.fixture(scope="module")
def recommendation(panel):
    return recommend(panel, choose_data(panel, last="4w"))


def test_evaluate_recommendation_uses_only_held_out_subjects(panel, recommendation):
    evaluation = evaluate_recommendation(panel, recommendation)
    assert len(recommendation.fitted) == 24
    assert len(evaluation.subjects) == 16
    assert set(recommendation.fitted).isdisjoint(evaluation.subjects)
    assert evaluation.overall.gains["logged"].interval[0] > 0
    assert recommendation.groups[0].since == "2025-02-03"


def test_recommend_ignores_rewards_of_held_out_subjects(panel, recommendation):
    is_held_out = np.isin(panel.subjects, evaluate_recommendation(panel, recommendation).subjects)
    corrupted = copy.copy(panel)
    corrupted.rewards = np.where(is_held_out[:, None], 0.0, panel.rewards)
    actual = recommend(corrupted, choose_data(corrupted, last="4w"))
    assert actual.groups == recommendation.groups
    assert actual.all_data == recommendation.all_data


def test_evaluate_recommendation_raises_without_held_out_subjects(panel, recommendation):
    with pytest.raises(InputError, match="not fitted to"):
        evaluate_recommendation(panel, replace(recommendation, fitted=panel.subjects))


def test_save_round_trips_and_replaces_only_policy_files(recommendation, tmp_path):
    path = tmp_path / "policy.json"
    recommendation.save(path)
    assert Recommendation.load(path) == recommendation
    with pytest.raises(InputError, match="already exists"):
        recommendation.save(path)
    recommendation.save(path, overwrite=True)
    later_version = json.dumps(recommendation.to_dict() | {"version": 2})
    for text, expected_message in [(later_version, "later"), ("[1]", "not a policy")]:
        path.write_text(text)
        with pytest.raises(InputError, match=expected_message):
            recommendation.save(path, overwrite=True)
        assert path.read_text() == text
