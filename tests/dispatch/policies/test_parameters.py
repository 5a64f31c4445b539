"""Policy names, and the parameters that they set."""

import numpy as np
import pytest

import dispatch
from dispatch.policies.loader import make_policy
from dispatch.policies.parameters import get_parameters
from dispatch.scenario.policy_names import parse_policy_spec, split_comma_list, transform_policy_paths
from tests.factories import make_random_days

INPUTS = {"orders": make_random_days(0, 4, order_count=400), "drivers": 50}
LAST_DAY_INPUTS = INPUTS | {"day": "2024-03-07"}

# The values to try for the parameters where three times the default is unsuitable.
ALTERNATIVE_VALUES = {
    "floor": 0.9,
    "wait_price": 3,
    "paper": "true",
    "nearest": 1,
    "leave_m": 1e9,
    "revisit_s": 7,
}


class UserPolicy(dispatch.Policy):
    per_km = 1.0
    wait_price = 7.0  # This shadows the service parameter of the same name, and has no effect.

    def weigh(self, pairs):
        return pairs.fare - self.per_km * pairs.pickup_m / 1000


def simulate_activity(policy, settings=None):
    return dispatch.simulate(**LAST_DAY_INPUTS, policy=policy, settings=settings).activity


def test_policy_names_split_only_outside_parentheses_and_paths():
    assert split_comma_list("mdp(a=1, b=1e+3)+value(c=2), a (1)/p.py:X") == [
        "mdp(a=1, b=1e+3)+value(c=2)",
        "a (1)/p.py:X",
    ]
    assert parse_policy_spec("mdp(a=1e+3)+value(c=2)+surge") == [
        ("mdp", "a=1e+3"),
        ("value", "c=2"),
        ("surge", ""),
    ]
    assert parse_policy_spec("c++ (1)/p.py:X+demand") == [("c++ (1)/p.py:X", ""), ("demand", "")]
    assert transform_policy_paths("saved:a.npz(floor=0.5)", "dir/{}".format) == "saved:dir/a.npz(floor=0.5)"


@pytest.mark.parametrize("name", ["mdp", "online", "marginal", "closest+value"])
def test_every_builtin_parameter_changes_result(name):
    policy = make_policy(name, dispatch.Scenario()).instance
    default_activity = simulate_activity(name)
    for parameter, default in get_parameters(policy.repositioner or policy).items():
        # `online` refuses no pair in so short a day.
        if name == "online" and parameter == "revisit_s":
            continue
        value = ALTERNATIVE_VALUES.get(parameter, 3 * (default or 1))
        modified_name = f"{name}({parameter}={value})"
        if parameter == "delay_charge":
            pooling_settings = {"fleet.seats": 3}
            default_pooling_activity = simulate_activity(name, pooling_settings)
            assert not simulate_activity(modified_name, pooling_settings).equals(default_pooling_activity)
        else:
            assert not simulate_activity(modified_name).equals(default_activity), modified_name


@pytest.mark.parametrize(
    ("policy", "settings", "expected_message"),
    [
        ("mdp(papr=true)", {}, "Did you mean 'paper'"),
        ("mdp(paper=2)", {}, "paper must be true or false, got 2"),
        ("online(step=-1)", {}, "step must be a finite number >= 0, got -1"),
        ("online(step=nan)", {}, "step must be a finite number >= 0"),
        ("closest(floor=80)", {}, r"floor must be an answer rate in \(0, 1\] or 'closest', got 80"),
        ("closest(wait_price=much)", {}, "wait_price must be a finite number >= 0, got 'much'"),
        ("closest(name=x)", {}, "no parameter"),
        ("closest", {"policy.paper": True}, "no policy here takes it"),
        ("mdp(delay_charge=1)", {}, "delay_charge would do nothing without shared rides"),
        ("mdp", {"policy.delay_charge": 1}, "delay_charge would do nothing without shared rides"),
        ("marginal(hold_s=10)", {"fleet.seats": 2}, "hold_s would do nothing with shared rides"),
    ],
)
def test_simulate_rejects_invalid_parameter(policy, settings, expected_message):
    with pytest.raises(dispatch.InputError, match=expected_message):
        dispatch.simulate(**LAST_DAY_INPUTS, policy=policy, settings=settings)


def test_sweep_varies_user_parameter_without_changing_baseline_or_original_object():
    policy = UserPolicy()
    grid = {"policy.per_km": [0, 50], "policy.wait_price": [0, 50]}
    table = dispatch.sweep(**INPUTS, policies=[policy], grid=grid, jobs=1).table.set_index("policy")
    assert table.loc["closest", "income"].nunique() == 1
    assert table.loc["UserPolicy", "income"].nunique() == 2
    assert table.loc["UserPolicy", "pickup_m"].is_monotonic_decreasing
    assert vars(policy) == {}


@pytest.mark.parametrize("revisit_s", [np.float32(20), None])
def test_get_parameters_omits_unused_revisit_s_of_any_type(revisit_s):
    policy = UserPolicy()
    policy.revisit_s = revisit_s
    assert get_parameters(policy) == {"floor": None, "wait_price": 7.0, "per_km": 1.0}
