"""Fingerprints of a study's inputs and of the code, which decide whether cached runs can be reused.

A fingerprint has one entry per input, so that an error can name the input that changed. Its keys are stored.
"""

import hashlib
from collections.abc import Iterable
from importlib.metadata import version
from pathlib import Path

import pandas as pd

from dispatch.policies.loader import list_policy_files
from dispatch.policies.user_files import list_sibling_modules
from dispatch.scenario.inputs import ScenarioInputs
from dispatch.scenario.schema import Scenario, get_nested_value, get_setting_fields
from hexcommon.packages import PROJECT_PACKAGES, PROJECT_ROOT

type Fingerprint = dict[str, str]

VERSION_KEY = "the version of Hexdispatch"
CODE_KEY = "its code"


def compute_release_fingerprint() -> Fingerprint:
    """Return the version and a digest of the source code, because two checkouts can share a version number."""
    source_files = sorted(
        file for package in PROJECT_PACKAGES for file in (PROJECT_ROOT / package).rglob("*.py")
    )
    return {
        VERSION_KEY: version("hexdispatch"),
        CODE_KEY: _compute_digest(map(Path.read_bytes, source_files)),
    }


def compute_input_fingerprint(inputs: ScenarioInputs) -> Fingerprint:
    """Return every setting of `inputs`, and a digest of each input that a comparison's results depend on."""
    settings = inputs.scenario.model_dump(mode="json")
    fingerprint = {key: str(get_nested_value(settings, key)) for key in get_setting_fields(Scenario)}
    if inputs.days.has_order_files:
        source = inputs.days.get_order_source(seed=0)
        fingerprint["the orders"] = _compute_digest(_hash_rows(source.day(day)) for day in inputs.days.dates)
    if inputs.fleet.table is not None:
        fingerprint["the fleet table"] = _compute_digest([_hash_rows(inputs.fleet.table)])
    for path in _list_auxiliary_files(inputs):
        fingerprint[str(path)] = _compute_digest([path.read_bytes()])
    fingerprint["the roads"] = getattr(inputs.travel, "digest", "")
    return fingerprint


def _list_auxiliary_files(inputs: ScenarioInputs) -> list[Path]:
    """Return the KDD tables, the districts file, the policy files and the modules next to those."""
    scenario = inputs.scenario
    policy_files = [file for spec in scenario.policies for file in list_policy_files(spec)]
    paths = [scenario.kdd.grid, scenario.kdd.idle_transitions, *policy_files]
    if inputs.districts.file:
        paths.append(Path(inputs.districts.file))
    for policy_file in policy_files:
        paths += [Path(str(module.__file__)) for module in list_sibling_modules(policy_file)]
    for spec in scenario.policies:
        if spec.startswith("kdd:"):
            paths += list_policy_files(spec)[0].parent.glob("*.py")
    return [path for path in paths if path and path.is_file()]


def _hash_rows(table: pd.DataFrame) -> bytes:
    return pd.util.hash_pandas_object(table).to_numpy().tobytes()


def _compute_digest(chunks: Iterable[bytes]) -> str:
    digest = hashlib.sha256()
    for chunk in chunks:
        digest.update(chunk)
    return digest.hexdigest()
