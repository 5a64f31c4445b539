"""Loading, validating and saving scenarios."""

import pytest

import dispatch
from dispatch.scenario.loading import parse_settings, read_builtin_scenarios


@pytest.mark.parametrize(
    ("assignment", "expected_message"),
    [
        ("rules.radius=3000", "Unknown key 'rules.radius'. Did you mean 'rules.radius_m'"),
        ("gamma=0.5", "Did you mean 'learning.gamma'"),
        ("rule.round_s=1", "Did you mean 'rules'"),
        ("learning.gamma=1.5", "learning.gamma = 1.5 .* nearest valid value is 1"),
        ("fleet.drivers=-3", "fleet.drivers = -3 .* nearest valid value is 0"),
        ("fleet.idle=stya", "Did you mean 'stay'"),
        ("rules.radius_m=nan", "rules.radius_m = nan"),
        ("rules.radius_m=true", "rules.radius_m = True"),
        ("rules.round_s", "KEY=VALUE"),
    ],
)
def test_load_scenario_names_invalid_setting_and_suggests_fix(assignment, expected_message):
    with pytest.raises(dispatch.InputError, match=expected_message):
        dispatch.load_scenario(None, parse_settings([assignment]))


@pytest.mark.parametrize("name", read_builtin_scenarios())
def test_to_toml_round_trips_builtin_scenario(name, tmp_path):
    expected = dispatch.load_scenario(name, {"fleet.file": "fleet.csv", "days": "2016-11-08..2016-11-10"})
    path = tmp_path / "resolved.toml"
    path.write_text(expected.to_toml())
    assert dispatch.load_scenario(path) == expected


def test_load_scenario_resolves_paths_relative_to_scenario_file(tmp_path):
    path = tmp_path / "scenario.toml"
    path.write_text('orders = "trips/*.csv"\npolicies = ["mine.py:Mine"]\ndays = [2024-03-04]')
    scenario = dispatch.load_scenario(path)
    assert scenario.orders == [f"{tmp_path}/trips/*.csv"]
    assert scenario.policies == [f"{tmp_path}/mine.py:Mine"]
    assert scenario.days == ["2024-03-04"]
