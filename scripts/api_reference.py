"""Generator of the API reference: `python scripts/api_reference.py > docs/api.md`.

Every name on the page is a permanent interface, so a docstring alone does not put a name there. The page shows
the functions and classes in the `__all__` of `dispatch` and of `SUMMARY_MODULES`, and only those members of a
class that `PUBLIC_MEMBERS` lists.
"""

import inspect
import re
from annotationlib import Format
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from importlib import import_module
from itertools import groupby
from pathlib import Path
from typing import Any

import griffe

from simulator.metrics.run_log import RunLog

INTRODUCTION = """\
# Python API

<!-- Written by `python scripts/api_reference.py`. Edit the docstrings, not this page. -->

The functions, classes, members and parameters listed here are public, and keep working from release to release.
A class that is named only as a type is not public. Invalid input raises `dispatch.InputError`.
`dispatch COMMAND --help` lists a command's options, and [Scenarios](scenarios.md) lists every key of `settings`."""

# These modules get one line for each name, without parameters.
SUMMARY_MODULES = ("dispatch.report", "simulator.readers", "learning", "stationarity")

# The public attributes, properties and methods of each class, separated by spaces.
PUBLIC_MEMBERS = {
    "dispatch.Analysis": (
        "effect effect_ci p_value carry_over_h difference_in_means total_effect horizons covariates dropped to_dict"
    ),
    "dispatch.Briefing": "date grid plane rules seed timezone driver_ids seats cell_district cancel_chance",
    "dispatch.Calibration": "settings table to_toml write to_dict",
    "dispatch.Changes": "dates since applies to_dict",
    "dispatch.Conditions": "time_s multiplier free fetching waiting requests priced_out",
    "dispatch.Dispatcher": "load assign",
    "dispatch.Fit": "values to_dict",
    "dispatch.FittedPolicy": "to_dict",
    "dispatch.FreeDrivers": (
        "time_s driver cell destination_cell is_repositioning idle_s speed_mps positions requests unserved_orders"
    ),
    "dispatch.History": "source target source_values rules",
    "dispatch.Pairs": (
        "time_s order driver order_id driver_id fare duration_s wait_s origin_lat origin_lng dest_lat dest_lng "
        "driver_lat driver_lng origin_cell dest_cell driver_cell pickup_m pickup_s cancel_chance busy_s added_s "
        "added_delay_s end_cell seats_taken time requests supply positions edges insertions cuts beyond"
    ),
    "dispatch.Plan": "to_dict write",
    "dispatch.Policy": (
        "name refuse_negative revisit_s repositioner pricer service_terms remembers "
        "weigh bound_for_order bound_for_driver matched start observe learn finish"
    ),
    "dispatch.Pricer": "interval_s price start observe learn finish",
    "dispatch.Repositioner": "interval_s move start observe learn finish",
    "dispatch.Run": "metrics orders offers activity to_dict write",
    "dispatch.Scenario": "has_plans files to_toml",
    "dispatch.ServiceTerms": "floor wait_price observe finish",
    "dispatch.Study": "runs merit table costs breakdown robustness gain gather to_dict write",
    "dispatch.Sweep": "target needed to_dict",
    "dispatch.Validation": "table by_hour by_distance findings to_dict write",
    "simulator.readers.Summary": "rows kept dropped",
    "learning.LearningRules": "weight epsilon",
    "learning.Transitions": "rows cells covered_s gamma bucket_s",
    "stationarity.CusumResult": "statistic curve critical_value",
    "stationarity.Panel": "states actions rewards",
    "stationarity.Recommendation": "save load",
    "stationarity.Rule": "action state cut",
    "stationarity.World": "regimes",
}

RUN_LOG_INTRODUCTION = """\
## Run log

The `log` that `observe` receives has three DataFrames. A `Run` has the same tables."""
RUN_LOG_TABLES = ("orders", "offers", "activity")

# A default whose `repr` is longer than this is shown as an ellipsis.
MAX_DEFAULT_LENGTH = 39
LIST_ITEM_PATTERN = re.compile(r"^- ", re.MULTILINE)


def render_reference() -> str:
    """Return the Markdown page of the public API."""
    blocks = [INTRODUCTION, *_render_main_package(), *_render_run_log()]
    for module_name in SUMMARY_MODULES:
        blocks += _render_summary_module(module_name)
    return "\n\n".join(blocks)


def _render_main_package() -> list[str]:
    """Return the Markdown blocks of the functions of `dispatch`, followed by those of its classes."""
    package = import_module("dispatch")
    function_blocks = []
    class_blocks = []
    for name in sorted(package.__all__):
        definition = getattr(package, name)
        if inspect.isclass(definition):
            class_blocks += [f"### {name}", *_render_class(f"dispatch.{name}", definition)]
        else:
            function_blocks += [f"### {name}", *_render_function(name, definition)]
    return ["## dispatch", *function_blocks, *class_blocks]


def _render_run_log() -> list[str]:
    """Return the Markdown blocks that list the columns of each table of the run log."""
    blocks = [RUN_LOG_INTRODUCTION]
    for name in RUN_LOG_TABLES:
        blocks.append(f"### log.{name}")
        for section in _parse_docstring(getattr(RunLog, name)):
            if isinstance(section, griffe.DocstringSectionReturns):
                blocks += [item.description for item in section.value]
            else:
                blocks += _render_section(section)
    return blocks


def _render_summary_module(module_name: str) -> list[str]:
    """Return a table that summarises each name of a module, and a section for each class with public members."""
    module = import_module(module_name)
    rows = []
    class_blocks = []
    for name in module.__all__:
        definition = getattr(module, name)
        if not callable(definition):
            continue
        summary = _read_docstring(definition).partition("\n\n")[0]
        rows.append([f"`{name}`", summary])
        qualified_name = f"{module_name}.{name}"
        if qualified_name in PUBLIC_MEMBERS:
            class_blocks += [f"### {qualified_name}", *_render_members(qualified_name, definition)]
    return [f"## {module_name}", _render_table(["Name", "Description"], rows), *class_blocks]


def _render_function(name: str, function: Callable[..., Any]) -> list[str]:
    """Return the Markdown blocks of the signature and the docstring of `function`."""
    blocks = [f"`{name}({_format_parameters(function)})`"]
    for section in _parse_docstring(function):
        blocks += _render_section(section)
    return blocks


def _render_class(qualified_name: str, class_: type) -> list[str]:
    """Return the Markdown blocks of the description and the public members of `class_`."""
    sections = _parse_docstring(class_)
    descriptions = [section.value for section in sections if isinstance(section, griffe.DocstringSectionText)]
    return [*descriptions, *_render_members(qualified_name, class_)]


def _render_members(qualified_name: str, class_: type) -> list[str]:
    """Return tables of the public constructor parameters and attributes of `class_`, and its public methods."""
    public_names = PUBLIC_MEMBERS.get(qualified_name, "").split()
    parameters = []
    attributes = []
    for section in _parse_docstring(class_):
        if isinstance(section, griffe.DocstringSectionParameters):
            parameters = _select_fields(section.value, public_names)
        elif isinstance(section, griffe.DocstringSectionAttributes):
            attributes = _select_fields(section.value, public_names)
    field_names = {name for attribute in attributes for name in attribute.name.split(", ")}

    method_blocks = []
    for name in public_names:
        if name in field_names:
            continue
        member = getattr(class_, name, None)
        if isinstance(member, property | cached_property):
            attributes.append(_describe_property(name, member))
        elif callable(member):
            method_blocks += [f"#### {class_.__name__}.{name}", *_render_method(name, member, class_)]
        else:
            raise ValueError(
                f"PUBLIC_MEMBERS lists {qualified_name}.{name}, which is missing or undocumented."
            )
    return [
        *_render_fields("Parameter", parameters),
        *_render_fields("Attribute", attributes),
        *method_blocks,
    ]


def _render_method(name: str, method: Callable[..., Any], class_: type) -> list[str]:
    """Return the Markdown blocks of `method`, or a link if `class_` shares the method with `Policy`."""
    policy_class = import_module("dispatch").Policy
    if class_ is not policy_class and method is getattr(policy_class, name, None):
        return [f"`{name}({_format_parameters(method)})` is the same as [`Policy.{name}`](#policy{name})."]
    return _render_function(name, method)


def _select_fields(
    fields: Iterable[griffe.DocstringNamedElement], public_names: Sequence[str]
) -> list[griffe.DocstringNamedElement]:
    """Return the entries of `fields` that describe `public_names`. An entry may have several names."""
    selected = []
    for field in fields:
        names = ", ".join(name for name in field.name.split(", ") if name in public_names)
        if names:
            selected.append(
                griffe.DocstringNamedElement(
                    names, annotation=field.annotation, description=field.description
                )
            )
    return selected


def _describe_property(name: str, member: property | cached_property[Any]) -> griffe.DocstringAttribute:
    """Convert the docstring of a property to an attribute entry."""
    getter = member.fget if isinstance(member, property) else member.func
    assert getter is not None
    paragraphs = []
    for section in _parse_docstring(member):
        if isinstance(section, griffe.DocstringSectionReturns):
            paragraphs += [item.description for item in section.value]
        else:
            paragraphs += _render_section(section)
    annotations = inspect.get_annotations(getter, format=Format.STRING)
    annotation = annotations["return"].replace("np.", "numpy.").replace("pd.", "pandas.")
    return griffe.DocstringAttribute(name, annotation=annotation, description="\n\n".join(paragraphs))


def _render_section(section: griffe.DocstringSection) -> list[str]:
    """Return the Markdown blocks of one section of a docstring."""
    match section:
        case griffe.DocstringSectionText():
            return [section.value]
        case griffe.DocstringSectionParameters():
            return _render_fields("Parameter", _merge_grouped_parameters(section.value))
        case griffe.DocstringSectionReturns():
            return [_render_outcome("Returns", item) for item in section.value]
        case griffe.DocstringSectionRaises():
            return [_render_outcome("Raises", item) for item in section.value]
        case griffe.DocstringSectionAdmonition():
            return [f"**{section.title}.** {section.value.description}"]
    raise ValueError(f"Cannot render a docstring section of type {section.kind.value!r}.")


def _merge_grouped_parameters(
    parameters: Sequence[griffe.DocstringParameter],
) -> list[griffe.DocstringParameter]:
    """Rejoin the parameters of an entry such as `lat, lng : float`, which the parser returns separately."""
    merged = []
    for description, group in groupby(parameters, key=lambda parameter: parameter.description):
        entries = list(group)
        names = ", ".join(entry.name for entry in entries)
        merged.append(
            griffe.DocstringParameter(names, annotation=entries[0].annotation, description=description)
        )
    return merged


def _render_outcome(label: str, item: griffe.DocstringElement) -> str:
    """Return the paragraph of a return value or an exception."""
    return f"**{label}** `{item.annotation}`. {item.description}"


def _render_fields(label: str, fields: Iterable[griffe.DocstringNamedElement]) -> list[str]:
    """Return a table of parameters or attributes as one block, or no block if `fields` is empty."""
    rows = []
    for field in fields:
        names = ", ".join(f"`{name}`" for name in field.name.split(", "))
        rows.append([names, str(field.annotation or ""), field.description])
    return [_render_table([label, "Type", "Description"], rows)] if rows else []


def _render_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Return a Markdown table."""
    separator = ["---"] * len(header)
    lines = ["| " + " | ".join(map(_format_cell, row)) + " |" for row in [header, separator, *rows]]
    return "\n".join(lines)


def _format_cell(text: str) -> str:
    """Put `text` on one line, as a table cell requires. List items are separated by HTML line breaks."""
    text = LIST_ITEM_PATTERN.sub("<br>• ", text)
    return " ".join(text.split()).replace("|", "\\|")


def _format_parameters(function: Callable[..., Any]) -> str:
    """Return the parameter list of `function` with defaults, and without annotations or `self`."""
    parts = []
    for name, parameter in inspect.signature(function, annotation_format=Format.STRING).parameters.items():
        if name == "self":
            continue
        if parameter.kind == parameter.KEYWORD_ONLY and "*" not in parts:
            parts.append("*")
        if parameter.kind == parameter.VAR_KEYWORD:
            parts.append(f"**{name}")
        elif parameter.default is parameter.empty:
            parts.append(name)
        else:
            parts.append(f"{name}={_format_default(parameter.default)}")
    return ", ".join(parts)


def _format_default(default: object) -> str:
    """Return the source text of a default value, which is the same on every operating system."""
    if isinstance(default, Path):
        return f"Path({default.as_posix()!r})"
    text = repr(default)
    return text if len(text) <= MAX_DEFAULT_LENGTH else "..."


def _parse_docstring(definition: object) -> list[griffe.DocstringSection]:
    """Return the sections of the NumPy-style docstring of `definition`."""
    return griffe.parse_numpy(griffe.Docstring(_read_docstring(definition)), warnings=False)


def _read_docstring(definition: object) -> str:
    """Return the docstring of `definition` without indentation."""
    docstring = inspect.getdoc(definition)
    if not docstring:
        raise ValueError(f"{definition!r} is public but has no docstring.")
    return docstring


if __name__ == "__main__":
    print(render_reference())
