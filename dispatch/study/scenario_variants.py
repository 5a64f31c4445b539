"""The scenario variants of a sensitivity analysis, each of which changes one assumption.

The names and assumptions of the variants are stored in the `worlds` table.
"""

import hashlib
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from dispatch.results.record import strip_directories
from dispatch.scenario.loading import load_scenario
from dispatch.scenario.schema import Scenario, get_nested_value
from hexcommon.errors import InputError
from simulator.config import RulesConfig

VARIANT_DIRECTORY_PREFIX = "world-"
_MAX_SLUG_LENGTH = 60
_IDLE_VARIANT_NAMES = {
    "seek": "drivers who seek demand",
    "drift": "drivers who wander",
    "stay": "drivers who stand still",
}


@dataclass(frozen=True)
class ScenarioVariant:
    """The `settings` that change one `assumption`. `name` is a phrase that can follow the word "with"."""

    name: str
    assumption: str
    settings: dict[str, Any]

    @property
    def assignments(self) -> list[str]:
        """The `settings` as arguments of `--set`."""
        return [
            strip_directories(f"{key}={format_setting_value(value)}") for key, value in self.settings.items()
        ]

    @property
    def directory_name(self) -> str:
        """A name that depends only on `settings`, so that a longer list of variants reuses finished ones."""
        assignment = self.assignments[0]
        slug = re.sub(r"[^a-z\d._=-]", "_", assignment)[:_MAX_SLUG_LENGTH]
        if slug != assignment:
            slug += "-" + hashlib.sha256(str(self.settings).encode()).hexdigest()[:8]
        return VARIANT_DIRECTORY_PREFIX + slug


def format_setting_value(value: Any) -> str:
    """Return `value` as it is written after `--set KEY=`."""
    if value is None:
        return "unset"
    return str(value).lower() if isinstance(value, bool) else str(value)


def build_default_variants(scenario: Scenario) -> list[ScenarioVariant]:
    """Return variants relative to the values of `scenario`, so that each keeps the rest of a calibration."""
    return [
        *_build_idle_variants(scenario),
        _build_timeout_variant(scenario),
        _build_cancellation_variant(scenario),
        _build_scaled_variant(scenario, "empty cars' speed", "rules.empty_speed", 0.7),
        _build_scaled_variant(scenario, "pickup radius", "rules.radius_m", 1.5),
        *_build_supply_variants(scenario),
    ]


def build_custom_variants(
    scenario: Scenario, values_by_key: Mapping[str, Sequence[Any]]
) -> list[ScenarioVariant]:
    """Return one variant for each value of each key, except those that equal `scenario` or an earlier variant."""
    if "policies" in values_by_key:
        raise InputError(
            "Every scenario variant runs all the policies. Name them in --policies, not in --vary."
        )
    variants = []
    distinct_scenarios = [scenario]
    for key, values in values_by_key.items():
        if isinstance(values, str) or not np.iterable(values):
            raise InputError(
                f"robust[{key!r}] must be a list of values, such as [{values!r}], got {values!r}."
            )
        for element in values:
            value = element.item() if isinstance(element, np.generic) else element
            varied_scenario = load_scenario(scenario, {key: value})
            if varied_scenario not in distinct_scenarios:
                distinct_scenarios.append(varied_scenario)
                name = strip_directories(f"{key} = {format_setting_value(value)}")
                variants.append(ScenarioVariant(name, key, {key: value}))
    if not variants:
        raise InputError("--vary has no value that differs from the scenario's. Give a key another value.")
    return variants


def _build_idle_variants(scenario: Scenario) -> list[ScenarioVariant]:
    # `kdd.idle_transitions` is valid only with `fleet.idle=drift`.
    cleared_settings = {"kdd.idle_transitions": None} if scenario.kdd.idle_transitions else {}
    return [
        ScenarioVariant(name, "idle behaviour", {"fleet.idle": idle, **cleared_settings})
        for idle, name in _IDLE_VARIANT_NAMES.items()
        if idle != scenario.fleet.idle
    ]


def _build_timeout_variant(scenario: Scenario) -> ScenarioVariant:
    """Halve the time for which an order waits for a match, or use the default mean if that time is 0."""
    if scenario.rules.patience_s == 0:
        timeout_s = RulesConfig().mean_patience_s
        return ScenarioVariant(f"{timeout_s:g} s of patience", "patience", {"rules.patience_s": timeout_s})
    key = "rules.mean_patience_s" if scenario.rules.patience_s is None else "rules.patience_s"
    return _build_scaled_variant(scenario, "patience", key, 0.5)


def _build_cancellation_variant(scenario: Scenario) -> ScenarioVariant:
    """Double the cancellation probability, or use the default if there are no cancellations."""
    if scenario.rules.cancellation == "none" or not scenario.rules.cancel_scale:
        default_settings = {"rules.cancellation": "distance", "rules.cancel_scale": 1.0}
        return ScenarioVariant("passengers who cancel", "cancellation", default_settings)
    return _build_scaled_variant(scenario, "cancellation", "rules.cancel_scale", 2)


def _build_supply_variants(scenario: Scenario) -> list[ScenarioVariant]:
    """Lower and raise the ratio of drivers to orders. A fleet from a file is fixed, so demand is scaled instead."""
    if scenario.fleet.file:
        variants = [
            _build_scaled_variant(scenario, "demand", "whatif.demand", factor) for factor in (1.25, 0.8)
        ]
    else:
        key = "fleet.supply" if scenario.fleet.drivers is None else "fleet.drivers"
        variants = [_build_scaled_variant(scenario, "fleet size", key, factor) for factor in (0.8, 1.2)]
    # The two can coincide at the limit of a key's range.
    return list({variant.directory_name: variant for variant in variants}.values())


def _build_scaled_variant(scenario: Scenario, assumption: str, key: str, factor: float) -> ScenarioVariant:
    """Multiply `key` by `factor`, or divide it by `factor` if the product is outside the valid range."""
    base_value = get_nested_value(scenario.model_dump(), key)
    for scale in (factor, 1 / factor):
        value: float = float(f"{base_value * scale:.4g}")
        if key == "fleet.drivers":
            # The fleet must change by at least one driver.
            value = min(round(value), base_value - 1) if scale < 1 else max(round(value), base_value + 1)
        try:
            load_scenario(scenario, {key: value})
        except InputError:
            continue
        change = f"{value / base_value - 1:+.0%}" if base_value else f"{value:+g}"
        return ScenarioVariant(f"{assumption} {change}", assumption, {key: value})
    raise InputError(
        f"{key} = {base_value} cannot be scaled within its range. Choose the variants with --vary."
    )
