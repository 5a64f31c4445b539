"""Serialisation of results as strict JSON, which has no NaN or Infinity."""

import json
import math
from collections.abc import Mapping
from typing import Any


def to_json(result: Mapping[str, Any]) -> str:
    """Serialise `result`. A non-finite number becomes null, and a type that JSON lacks becomes a string."""
    return json.dumps(_to_builtin_types(result), indent=2, default=str, allow_nan=False)


def _to_builtin_types(value: Any) -> Any:
    """Recursively convert NumPy values in `value` to Python values, and non-finite floats to None."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): _to_builtin_types(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_to_builtin_types(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return value
