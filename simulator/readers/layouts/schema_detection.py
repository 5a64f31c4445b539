"""Detection of an order table's layout: its preset, and the source column for each canonical name."""

import shlex
from collections.abc import Iterable
from dataclasses import dataclass

import pandas as pd

from hexcommon.errors import InputError
from simulator.geo.sphere import compute_distance_m
from simulator.readers.columns import (
    COORDINATE_COLUMNS,
    DURATION_COLUMNS,
    MAPPABLE_COLUMNS,
    METRES_PER_UNIT,
    SECONDS_PER_UNIT,
    ZONE_COLUMNS,
)
from simulator.readers.layouts.options import ImportOptions
from simulator.readers.layouts.presets import Preset, check_canonical_names, load_builtin_presets, load_preset
from simulator.readers.layouts.suggestions import suggest_columns
from simulator.readers.tables.numbers import to_degrees
from simulator.readers.tables.synonyms import get_accepted_names, normalize_name
from simulator.readers.tables.table import Table

# These are the format names of a table without a preset. It is custom if the user has mapped `request_time`.
NATIVE_FORMAT = "hexdispatch"
_CUSTOM_FORMAT = "custom"
# The columns of each group are alternative sources of the same quantity.
_ALTERNATIVE_COLUMN_GROUPS = ((*SECONDS_PER_UNIT, "dropoff_time"), tuple(METRES_PER_UNIT))
# A headerless file matches a preset only if an origin is within this distance of the preset's centre.
_MAX_HEADERLESS_DISTANCE_M = 2_000_000
_MAX_QUOTED_LENGTH = 40


@dataclass(frozen=True)
class TableLayout:
    """How one order table is read.

    Attributes
    ----------
    preset : Preset
        The dataset's conventions. A native or custom table has a preset with default values.
    column_indices : dict of str to list of int
        The index of the source column for each canonical name. A time that is split over several columns,
        such as a date and a time of day, has several indices.
    """

    preset: Preset
    column_indices: dict[str, list[int]]

    @property
    def is_native(self) -> bool:
        """Whether the table has Hexdispatch's own layout, whose times are never treated as rounded."""
        return self.preset.name == NATIVE_FORMAT

    @property
    def missing_columns(self) -> list[str]:
        """The canonical names that are required to build orders, and have no source column."""
        location_columns: tuple[str, ...]
        if "track" in self.column_indices:
            location_columns = ()
        elif any(name in self.column_indices for name in ZONE_COLUMNS):
            location_columns = ZONE_COLUMNS
        else:
            location_columns = COORDINATE_COLUMNS
        return [name for name in ("request_time", *location_columns) if name not in self.column_indices]


def detect_layout(table: Table, options: ImportOptions) -> TableLayout:
    """Return the layout of `table` under `options`, or raise an InputError that suggests a column mapping."""
    check_canonical_names(options.columns, "--column NAME=SOURCE")
    requested_preset = None
    if options.format and options.format not in (NATIVE_FORMAT, _CUSTOM_FORMAT):
        requested_preset = load_preset(options.format)
    if not table.columns:
        _locate_header(
            table, options, [requested_preset] if requested_preset else load_builtin_presets().values()
        )
    layout = _choose_layout(table, options, requested_preset)
    if layout.missing_columns:
        raise InputError(_describe_unknown_layout(table, layout))
    if layout.is_native:
        _reject_unmapped_columns(table, layout, options)
    return layout


def suggest_unmapped_columns(table: Table, layout: TableLayout, options: ImportOptions) -> dict[str, str]:
    """Return a mapping for the columns of `table` that resemble a fare or duration which `layout` would impute."""
    resolved_names = {*layout.column_indices, *options.columns}
    imputed_names: list[str] = []
    for alternatives in (("fare",), DURATION_COLUMNS):
        if resolved_names.isdisjoint(alternatives):
            imputed_names += alternatives
    if not imputed_names:
        return {}
    mapping = _suggest_mapping(table, layout, allow_ambiguous=True)
    return {name: source_name for name, source_name in mapping.items() if name in imputed_names}


def format_column_flags(mapping: dict[str, str]) -> str:
    """Format `mapping`, from canonical to source names, as shell-quoted `--column` flags."""
    return " ".join(
        f"--column {shlex.quote(f'{name}={source_name}')}" for name, source_name in mapping.items()
    )


def _locate_header(table: Table, options: ImportOptions, presets: Iterable[Preset]) -> None:
    expected_names = [*MAPPABLE_COLUMNS, *options.columns.values()]
    for preset in presets:
        for name in preset.columns:
            expected_names += preset.get_source_names(name)
    table.locate_header(expected_names)


def _choose_layout(table: Table, options: ImportOptions, requested_preset: Preset | None) -> TableLayout:
    """Use `requested_preset`, or else a built-in preset that matches `table`, or else the canonical names."""
    maps_request_time = options.columns.get("request_time", "request_time") != "request_time"
    default_name = _CUSTOM_FORMAT if maps_request_time else NATIVE_FORMAT
    default_preset = Preset.model_construct(name=default_name, columns={})
    if requested_preset:
        # The first two layouts are built only for validation: they reject a canonical or preset column name
        # that occurs twice, even if the final layout does not read that column.
        if table.has_header:
            _build_layout(default_preset, table, options)
        elif requested_preset.headerless:
            _assign_headerless_names(table, requested_preset, options)
        _build_layout(requested_preset, table, ImportOptions.model_construct(), accept_canonical_names=False)
        return _build_layout(requested_preset, table, options)

    layout = _build_layout(default_preset, table, options)
    if options.format is None and (layout.missing_columns or options.columns):
        preset = _find_best_preset(table, options)
        if preset:
            return _build_layout(preset, table, options)
    return layout


def _find_best_preset(table: Table, options: ImportOptions) -> Preset | None:
    """Return the most specific built-in preset whose required columns are all in `table`."""
    matching_layouts = []
    for preset in load_builtin_presets().values():
        if preset.headerless:
            if table.has_header or not _matches_headerless_preset(table, preset):
                continue
            _assign_headerless_names(table, preset, options)
        # A preset is matched by its own column names only. The user's mapping is applied afterwards.
        layout = _build_layout(preset, table, ImportOptions.model_construct(), accept_canonical_names=False)
        if not layout.missing_columns and all(
            table.find_column(name) is not None for name in preset.requires
        ):
            matching_layouts.append(layout)
    return max(matching_layouts, key=_score_specificity).preset if matching_layouts else None


def _score_specificity(layout: TableLayout) -> tuple[int, bool, int]:
    return len(layout.preset.requires), "fare" in layout.column_indices, len(layout.column_indices)


def _assign_headerless_names(table: Table, preset: Preset, options: ImportOptions) -> None:
    """Name the columns of `table` after `preset`, unless `options` refers to any of them by number."""
    if not any(source_name.isdigit() for source_name in options.columns.values()):
        table.assign_column_names(preset.headerless)


def _matches_headerless_preset(table: Table, preset: Preset) -> bool:
    """Return whether `table` lacks at most the last column of `preset`, and has an origin in its region."""
    missing_column_count = len(preset.headerless) - len(table.columns)
    if missing_column_count not in (0, 1) or preset.centre is None:
        return False
    head = pd.DataFrame([row[: len(preset.headerless)] for row in table.head], columns=preset.headerless)
    lat = to_degrees(head[preset.get_source_names("origin_lat")[0]])
    lng = to_degrees(head[preset.get_source_names("origin_lng")[0]])
    return bool((compute_distance_m(lat, lng, *preset.centre) < _MAX_HEADERLESS_DISTANCE_M).any())


def _build_layout(
    preset: Preset, table: Table, options: ImportOptions, accept_canonical_names: bool = True
) -> TableLayout:
    """Find each column in `table`: by `options.columns`, or else by `preset`, or else by its canonical name."""
    overridden_names = _find_overridden_names(options)
    column_indices = {}
    for name in MAPPABLE_COLUMNS:
        mapped_name = options.columns.get(name)
        if mapped_name:
            source_names = [mapped_name]
        elif name in options.columns or name in overridden_names:
            continue
        elif not accept_canonical_names:
            source_names = preset.get_source_names(name)
        elif name == "driver_id":
            # The aliases of `driver_id` are for fleet tables. In an order table, `id` is not a driver's id.
            source_names = [*preset.get_source_names(name), name]
        else:
            source_names = [*preset.get_source_names(name), *get_accepted_names(name)]
        indices = _find_source_columns(table, name, source_names)
        if indices:
            column_indices[name] = indices
        elif mapped_name:
            raise InputError(
                f"{table.name} has no column '{mapped_name}', which is mapped to {name}. "
                f"Its columns are: {', '.join(table.columns)}."
            )
    # Coordinates have precedence over zones and tracks.
    if all(name in column_indices for name in COORDINATE_COLUMNS):
        for name in (*ZONE_COLUMNS, "track"):
            column_indices.pop(name, None)
    return TableLayout(preset, column_indices)


def _find_overridden_names(options: ImportOptions) -> set[str]:
    """Return the canonical names for which `options.columns` maps an alternative source of the same quantity."""
    mapped_names = {name for name, source_name in options.columns.items() if source_name}
    overridden_names: set[str] = set()
    for alternatives in _ALTERNATIVE_COLUMN_GROUPS:
        if not mapped_names.isdisjoint(alternatives):
            overridden_names.update(alternatives)
    if mapped_names.issuperset(ZONE_COLUMNS):
        overridden_names.update(COORDINATE_COLUMNS)
    return overridden_names


def _find_source_columns(table: Table, canonical_name: str, source_names: list[str]) -> list[int]:
    """Return the column indices of the first of `source_names` in `table`. A time may be named `DATE+TIME`."""
    for source_name in source_names:
        index = table.find_column(source_name)
        if index is not None:
            return [index]
        if canonical_name.endswith("_time"):
            part_indices = [table.find_column(part) for part in source_name.split("+")]
            indices = [index for index in part_indices if index is not None]
            if len(indices) == len(part_indices):
                return indices
    return []


def _reject_unmapped_columns(table: Table, layout: TableLayout, options: ImportOptions) -> None:
    mapping = suggest_unmapped_columns(table, layout, options)
    if mapping:
        name, source_name = next(iter(mapping.items()))
        raise InputError(
            f"{table.name} has no {name} column, but has '{source_name}'. Read it with "
            f"{format_column_flags(mapping)}, or pass --column {name}= to model the values from distance."
        )


def _suggest_mapping(table: Table, layout: TableLayout, allow_ambiguous: bool = False) -> dict[str, str]:
    """Suggest a canonical name for the columns of `table` that `layout` does not use."""
    # The pickup time remains a candidate, because it is the best substitute for a request time.
    used_indices = {
        index for name, indices in layout.column_indices.items() if name != "pickup_time" for index in indices
    }
    sample = table.read_sample()
    unmapped_sample = pd.DataFrame(
        {name: sample[index] for index, name in enumerate(table.columns) if index not in used_indices}
    )
    mapped_samples = {name: sample[indices[0]] for name, indices in layout.column_indices.items()}
    mapping = suggest_columns(unmapped_sample, mapped_samples, allow_ambiguous)
    return {
        name: mapping[name]
        for name in MAPPABLE_COLUMNS
        if name in mapping and normalize_name(mapping[name]) != normalize_name(name)
    }


def _describe_unknown_layout(table: Table, layout: TableLayout) -> str:
    """Return an error message that lists the columns of `table`, and the flags that would complete `layout`."""
    mapping = _suggest_mapping(table, layout)
    suggested_layout = TableLayout(layout.preset, layout.column_indices | {name: [] for name in mapping})
    # Columns that were matched under another name are listed too, so that the flags show all that is read.
    for name, indices in layout.column_indices.items():
        if len(indices) == 1 and table.columns[indices[0]] != name:
            mapping[name] = table.columns[indices[0]]
    for name in suggested_layout.missing_columns:
        mapping[name] = "COLUMN"
    flags = format_column_flags(mapping)
    if any(name in suggested_layout.column_indices for name in ZONE_COLUMNS):
        flags += " --zones FILE"
    return (
        f"{table.name} is not a known layout: it has no column named {', '.join(layout.missing_columns)}.\n"
        f"Its columns are: {_describe_columns(table)}.\nTry: {flags}"
    )


def _describe_columns(table: Table) -> str:
    if table.has_header:
        return ", ".join(table.columns)
    first_values = zip(table.columns, table.head[0], strict=False)
    listing = ", ".join(f"{number} ({value[:_MAX_QUOTED_LENGTH]})" for number, value in first_values)
    return f"{listing}, as it has no header"
