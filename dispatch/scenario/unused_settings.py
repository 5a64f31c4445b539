"""Rejection of settings that can have no effect, so that nobody attributes a result to them."""

from collections.abc import Callable, Collection, Iterator, Mapping
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

from dispatch.scenario.capabilities import Capability, PolicyFeatures
from dispatch.scenario.loading import is_scenario_file, load_scenario
from dispatch.scenario.schema import Scenario, ScenarioLike, get_nested_value, get_setting_fields
from hexcommon.errors import InputError, format_suggestion
from simulator.config import FROM_ORDERS


class UnusedRule(NamedTuple):
    """The keys that match one of the space-separated `patterns` are unused, for `reason`, if `condition` holds."""

    patterns: str
    reason: str
    condition: Callable[[Scenario], object] = lambda scenario: True

    def matches_key(self, key: str) -> bool:
        return any(fnmatchcase(key, pattern) for pattern in self.patterns.split())


_SYNTHETIC_CITY_RULE = UnusedRule(
    "city.*",
    "it describes the synthetic city, and there are --orders. Use whatif.demand, whatif.speed or whatif.fares",
    lambda scenario: scenario.orders,
)
_ORDER_FILES_RULE = UnusedRule(
    "reading.* day_starts_h irregular_days fleet.warm_start",
    "it applies to order files, and there are no --orders",
    lambda scenario: not scenario.orders,
)
# Settings that other settings of the same scenario disable.
_DEPENDENCY_RULES = [
    UnusedRule(
        "fleet.supply fleet.shift_h fleet.sizing city.shift.fleet",
        "it sizes only the automatic fleet. Remove --drivers and --fleet",
        lambda scenario: scenario.fleet.drivers is not None or scenario.fleet.file,
    ),
    UnusedRule(
        "fleet.warm_start",
        "a fleet table sets the drivers' initial locations",
        lambda scenario: scenario.fleet.file and str(scenario.fleet.file) != FROM_ORDERS,
    ),
    UnusedRule(
        "fleet.duty",
        "the drivers of --fleet from-orders have fixed shifts",
        lambda scenario: str(scenario.fleet.file) == FROM_ORDERS,
    ),
    UnusedRule(
        "fleet.seek_m fleet.far_m", "fleet.idle is not seek", lambda scenario: scenario.fleet.idle != "seek"
    ),
    UnusedRule("fleet.dwell_s", "fleet.idle is stay", lambda scenario: scenario.fleet.idle == "stay"),
    UnusedRule(
        "fleet.decline_per_min fleet.decline_s",
        "fleet.decline_chance is 0",
        lambda scenario: not scenario.fleet.decline_chance,
    ),
    UnusedRule("pooling.*", "fleet.seats is 1", lambda scenario: not scenario.has_plans),
    UnusedRule(
        "pooling.willing pooling.discount pooling.party_sizes",
        "fleet.seats is 1",
        lambda scenario: scenario.fleet.seats == 1,
    ),
    UnusedRule("pooling.discount", "pooling.willing is 0", lambda scenario: not scenario.pooling.willing),
    UnusedRule(
        "fleet.queue_s",
        "with fleet.seats above 1, an occupied vehicle can always be matched",
        lambda scenario: scenario.has_plans,
    ),
    UnusedRule(
        "rules.mean_patience_s",
        "rules.patience_s is set",
        lambda scenario: scenario.rules.patience_s is not None,
    ),
    UnusedRule(
        "rules.speed_by",
        "rules.pickup_speed_mps is set",
        lambda scenario: scenario.rules.pickup_speed_mps is not None,
    ),
    UnusedRule(
        "rules.cancel_scale",
        "rules.cancellation is none",
        lambda scenario: scenario.rules.cancellation == "none",
    ),
    UnusedRule("roads.reach_m", "there are no --roads", lambda scenario: not scenario.roads.network),
    UnusedRule("reading.zone_id", "there are no --zones", lambda scenario: not scenario.reading.zones),
    UnusedRule(
        "districts.field",
        "there are no districts.zones",
        lambda scenario: not (scenario.districts.zones or scenario.reading.zones),
    ),
    UnusedRule(
        "districts.resolution",
        "the districts come from districts.zones or --zones",
        lambda scenario: scenario.districts.zones or scenario.reading.zones,
    ),
    UnusedRule(
        "whatif.hours whatif.zone",
        "whatif.demand, whatif.speed and whatif.fares are all 1",
        lambda scenario: not scenario.whatif.has_effect,
    ),
    UnusedRule(
        "city.shift.hot_spot_km",
        "city.shift.hot_spots is 0",
        lambda scenario: not scenario.city.shift.hot_spots,
    ),
    UnusedRule(
        "city.shift.day",
        "no other key of city.shift is set",
        lambda scenario: not scenario.city.shift.has_effect,
    ),
]

_STUDY_KEYS = "policies seeds source_days"
_UNUSED_PATTERNS_BY_COMMAND = {
    "simulate": _STUDY_KEYS,
    "compare": "",
    "plan": "ceiling kdd.scores rules.warmup_s",
    "gym": f"{_STUDY_KEYS} ceiling kdd.scores",
    "learn": f"{_STUDY_KEYS} ceiling kdd.scores irregular_days rules.cost_per_km rules.warmup_s",
    "learn a policy": "policies seeds ceiling kdd.scores irregular_days rules.warmup_s",
    # The two `rules` patterns match every key of that group except `rules.resolution`.
    "learn from trips": f"{_STUDY_KEYS} ceiling irregular_days rules.[!r]* rules.r[ao]* fleet.* roads.* kdd.*"
    " districts.* pooling.*",
    "changes": f"{_STUDY_KEYS} ceiling kdd.scores rules.cost_per_km rules.warmup_s learning.smoothing",
    "validate": f"{_STUDY_KEYS} ceiling kdd.scores rules.cost_per_km rules.warmup_s",
    "generate": f"{_STUDY_KEYS} orders split_day ceiling rules.* fleet.* whatif.* roads.* kdd.* city.shift.fleet"
    " districts.* pooling.*",
}
# The rules that apply if no policy has the capability.
_RULES_BY_CAPABILITY = {
    Capability.VALUE_LEARNING: [UnusedRule("learning.*", "no policy here learns values")],
    Capability.TRANSFER_PENALTY: [
        UnusedRule("learning.weight learning.margin", "nothing here is fitted with the transfer penalty")
    ],
    Capability.CONCORDANCE_CONSTRAINT: [
        UnusedRule("learning.epsilon", "nothing here is fitted under the concordance constraint")
    ],
    Capability.NEURAL_NETWORK: [UnusedRule("learning.neural.*", "nothing here trains a neural network")],
    Capability.PRICING: [UnusedRule("pricing.*", "no policy here has a pricer, such as +surge")],
    Capability.KDD_AGENT: [
        UnusedRule("kdd.idle_s kdd.python", "no policy here is a KDD agent"),
        UnusedRule(
            "kdd.grid",
            "there is no KDD agent, and no kdd.idle_transitions",
            lambda scenario: not scenario.kdd.idle_transitions,
        ),
        UnusedRule(
            "kdd.steered",
            "there is no KDD agent, and no kdd.scores",
            lambda scenario: not scenario.kdd.scores,
        ),
    ],
}
_NO_FEATURES = PolicyFeatures()
# These values reproduce release 0.1.0, whose results directories contain the first two. They are never rejected.
_V0_1_DEFAULTS = {
    "fleet.dwell_s": 600,
    "reading.speed_kmh": 20,
    "rules.speed_by": "hour",
    "fleet.sizing": "rides",
    "fleet.duty": "throughout",
    "fleet.warm_start": False,
    "day_starts_h": 0,
    "irregular_days": "keep",
}


def reject_unused_settings(
    command: str,
    scenario: ScenarioLike,
    settings: Mapping[str, Any] | None,
    variants: list[Scenario],
    features: PolicyFeatures = _NO_FEATURES,
) -> None:
    """Raise InputError for a key that has no effect in any of the `variants` that `command` simulates.

    `scenario` and `settings` are the user's arguments, and `features` are those of the policies.

    A scenario file may serve several commands and may be overridden. Its keys are therefore rejected only if
    other keys in the same file disable them, or if they describe the synthetic city and there are order files.
    """
    overridden_keys = set(_iter_dotted_keys(settings or {}))
    _reject_unused_policy_parameters(overridden_keys, variants, features.parameter_names)

    changed_keys = _find_non_default_keys(variants)
    if variants[0].orders:
        changed_keys |= {key for key in overridden_keys if key.startswith("city.")}
    _check_keys(overridden_keys & changed_keys, _collect_rules(command, features), variants)
    _check_keys(changed_keys, [_SYNTHETIC_CITY_RULE], variants)
    if is_scenario_file(scenario):
        file_scenario = load_scenario(scenario)
        file_keys = changed_keys & _find_non_default_keys([file_scenario])
        _check_keys(file_keys, _DEPENDENCY_RULES, [file_scenario, *variants])


def _collect_rules(command: str, features: PolicyFeatures) -> list[UnusedRule]:
    """Return the rules for overridden keys. The first that applies to a key provides the message."""
    if command == "learn from trips":
        command_reason = "a log's own trips are not simulated. Add --replay"
    else:
        command_reason = "this command does not use it"
    rules = [
        _SYNTHETIC_CITY_RULE,
        _ORDER_FILES_RULE,
        *_DEPENDENCY_RULES,
        UnusedRule(_UNUSED_PATTERNS_BY_COMMAND[command], command_reason),
    ]
    for capability, capability_rules in _RULES_BY_CAPABILITY.items():
        if capability not in features.capabilities:
            rules += capability_rules
    if command == "learn a policy" and not features.uses_source_period:
        rules.append(
            UnusedRule("source_days", "this policy does not distinguish source days from target days")
        )
    return rules


def _reject_unused_policy_parameters(
    overridden_keys: set[str], variants: list[Scenario], parameter_names: Collection[str]
) -> None:
    """Raise InputError for a `policy.NAME` setting whose name is not among `parameter_names`."""
    accepted_names = sorted(parameter_names)
    configured_names = {name for variant in variants for name in variant.policy}
    for name in configured_names.difference(accepted_names):
        message = f"policy.{name} would do nothing: no policy here takes it."
        if accepted_names:
            raise InputError(f"{message} {format_suggestion(name, accepted_names)}")
        if overridden_keys & {"policy", f"policy.{name}"}:
            raise InputError(message)


def _check_keys(keys: set[str], rules: list[UnusedRule], scenarios: list[Scenario]) -> None:
    """Raise InputError if one of `rules` declares one of `keys` unused in all `scenarios`."""
    for key in sorted(keys):
        for rule in rules:
            if rule.matches_key(key) and all(map(rule.condition, scenarios)):
                raise InputError(f"{key} would do nothing: {rule.reason}.")


def _find_non_default_keys(scenarios: list[Scenario]) -> set[str]:
    """Return the keys that, in any of `scenarios`, have neither the default value nor that of release 0.1.0."""
    defaults = Scenario().model_dump()
    tables = [scenario.model_dump() for scenario in scenarios]
    keys = set()
    for key in get_setting_fields(Scenario):
        default = get_nested_value(defaults, key)
        default_values = (default, _V0_1_DEFAULTS.get(key, default))
        if any(get_nested_value(table, key) not in default_values for table in tables):
            keys.add(key)
    return keys


def _iter_dotted_keys(settings: Mapping[str, Any], prefix: str = "") -> Iterator[str]:
    for name, value in settings.items():
        yield prefix + name
        if isinstance(value, Mapping):
            yield from _iter_dotted_keys(value, f"{prefix}{name}.")
