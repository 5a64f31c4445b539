"""Locations of the fixtures in tests/released, and helpers that read them."""

import json
from pathlib import Path

PROJECT_ROOT = Path(__file__).parents[2]
FIXTURE_ROOT = PROJECT_ROOT / "tests" / "released"
VERSIONS = ("0.1.0", "0.3.0")

# These settings turn off random cruising, cancellations and abandonment times.
DETERMINISTIC_SETTINGS = {
    "fleet.idle": "stay",
    "rules.cancellation": "none",
    "rules.pickup_speed_mps": 10,
    "rules.patience_s": 60,
}


def read_json(path):
    return json.loads(path.read_bytes())


def read_expected(version):
    """Return the values that release `version` computed from its fixtures."""
    return read_json(FIXTURE_ROOT / version / "expected.json")


def flatten_dict(nested, prefix=""):
    """Return the leaves of `nested` by dotted key, such as "rules.radius_m"."""
    leaves = {}
    for key, value in nested.items():
        if isinstance(value, dict):
            leaves |= flatten_dict(value, f"{prefix}{key}.")
        else:
            leaves[prefix + key] = value
    return leaves
