"""Presets: TOML files that describe the columns and conventions of a dataset."""

import tomllib
from collections.abc import Iterable
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Literal

from pydantic import Field, ValidationError

from hexcommon.errors import InputError, format_suggestion
from hexcommon.settings import Settings
from simulator.readers.columns import MAPPABLE_COLUMNS
from simulator.readers.layouts.options import DateOrder, Datum


class Preset(Settings):
    """The layout of one dataset. The fields are the keys of a preset file."""

    name: str = Field(description="The name in import summaries. By default, the stem of the file name.")
    columns: dict[str, str | list[str]] = Field(
        description="The dataset's column name, or a list of alternatives, for each canonical column name."
    )
    requires: list[str] = Field(
        default=[], description="Additional columns that distinguish this dataset from a similar one."
    )
    headerless: list[str] = Field(
        default=[], description="The column names in order, for files without a header."
    )
    timezone: str | None = Field(default=None, description="The city's time zone.")
    centre: tuple[float, float] | None = Field(default=None, description="The city's latitude and longitude.")
    datum: Datum = Field(default="wgs84", description="The datum of the coordinates.")
    date_order: DateOrder | None = Field(default=None, description="How to read ambiguous dates.")
    rounded_times: bool | Literal["nearest"] = Field(
        default=False, description="Whether times are rounded down (true) or to the nearest quarter hour."
    )
    track_step_s: float = Field(default=15.0, gt=0, description="Seconds between the points of a GPS track.")
    notes: list[str] = Field(default=[], description="Messages about the dataset for the import summary.")

    def get_source_names(self, canonical_name: str) -> list[str]:
        """Return the dataset's names for the column `canonical_name`, in order of precedence."""
        source_names = self.columns.get(canonical_name, [])
        return [source_names] if isinstance(source_names, str) else source_names


@cache
def load_builtin_presets() -> dict[str, Preset]:
    """Return the presets in `data/presets/`, by name."""
    presets = {}
    for entry in sorted((files("simulator.data") / "presets").iterdir(), key=lambda entry: entry.name):
        if entry.name.endswith(".toml"):
            preset = _parse_preset(entry.name, entry.read_bytes())
            presets[preset.name] = preset
    return presets


def load_preset(name_or_path: str) -> Preset:
    """Return the built-in preset named `name_or_path`, or else the preset in the file at that path."""
    builtin_presets = load_builtin_presets()
    if name_or_path.lower() in builtin_presets:
        return builtin_presets[name_or_path.lower()]
    path = Path(name_or_path).expanduser()
    if path.is_file():
        return _parse_preset(name_or_path, path.read_bytes())
    suggestion = format_suggestion(name_or_path, builtin_presets)
    raise InputError(f"The format '{name_or_path}' is neither a preset nor a file. {suggestion}")


def check_canonical_names(names: Iterable[str], context: str) -> None:
    """Raise InputError, prefixed with `context`, if any of `names` is not in MAPPABLE_COLUMNS."""
    for name in names:
        if name not in MAPPABLE_COLUMNS:
            suggestion = format_suggestion(name, MAPPABLE_COLUMNS)
            raise InputError(f"{context}: '{name}' is not an order column. {suggestion}")


def _parse_preset(file_name: str, content: bytes) -> Preset:
    try:
        values = tomllib.loads(content.decode("utf-8-sig"))
        preset = Preset.model_validate({"name": Path(file_name).stem, **values})
    except ValidationError as error:
        first_error = error.errors()[0]
        key = str(first_error["loc"][0])
        detail = (
            first_error["msg"] if key in Preset.model_fields else format_suggestion(key, Preset.model_fields)
        )
        raise InputError(f"The preset {file_name} has an error in the key '{key}'. {detail}") from None
    except ValueError as error:
        raise InputError(f"The preset {file_name} is not valid TOML: {error}") from None
    check_canonical_names(preset.columns, f"The preset {file_name}")
    return preset
