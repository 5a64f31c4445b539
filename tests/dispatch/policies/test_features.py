"""The capabilities and parameter names that are collected from policies."""

import pytest

import dispatch
from dispatch.policies.features import collect_features
from dispatch.policies.loader import make_policy
from dispatch.scenario.capabilities import Capability


class UserLearningPolicy(dispatch.Policy):
    def learn(self, history):
        pass

    def weigh(self, pairs):
        return pairs.fare


@pytest.mark.parametrize(
    ("spec", "has_user_values", "expected"),
    [
        ("closest", False, set()),
        ("closest+flat", False, {Capability.PRICING}),
        ("mdp", False, {Capability.VALUE_LEARNING}),
        ("mdp-source", False, {Capability.VALUE_LEARNING, Capability.SOURCE_PERIOD}),
        (
            "transfer",
            False,
            {Capability.VALUE_LEARNING, Capability.TRANSFER_PENALTY, Capability.CONCORDANCE_CONSTRAINT},
        ),
        ("transfer", True, set()),
        ("transfer+value", True, {Capability.VALUE_LEARNING, Capability.TRANSFER_PENALTY}),
        (
            UserLearningPolicy,
            False,
            {
                Capability.VALUE_LEARNING,
                Capability.TRANSFER_PENALTY,
                Capability.CONCORDANCE_CONSTRAINT,
                Capability.NEURAL_NETWORK,
            },
        ),
    ],
)
def test_collect_features_returns_capabilities_of_all_components(spec, has_user_values, expected):
    policy = make_policy(spec, dispatch.Scenario())
    assert collect_features([policy], has_user_values).capabilities == expected


@pytest.mark.parametrize(("spec", "expected"), [("mdp", False), ("mdp-source", True), ("transfer", True)])
def test_uses_source_period_follows_declared_capabilities(spec, expected):
    assert collect_features([make_policy(spec, dispatch.Scenario())]).uses_source_period == expected


def test_collect_features_returns_parameter_names_of_all_policies():
    policies = [make_policy(spec, dispatch.Scenario()) for spec in ("closest+flat", "mdp")]
    assert {"multiplier", "paper", "floor"} <= collect_features(policies).parameter_names
