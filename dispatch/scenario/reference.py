"""Generator of the scenario reference: `python -m dispatch.scenario.reference > docs/scenarios.md`."""

import json

from dispatch.scenario.loading import read_builtin_scenarios
from dispatch.scenario.schema import Scenario, get_nested_value, get_setting_fields

INTRODUCTION = """\
# Scenarios

<!-- Written by `python -m dispatch.scenario.reference`. Edit the schema, not this page. -->

A scenario is a TOML file or the name of a built-in scenario. `--set KEY=VALUE` overrides a key, and `--set KEY=unset`
clears an optional one; in Python, pass `settings={"KEY": value}`. Paths in a scenario file are relative to its
directory. Every results directory contains the `scenario.toml` that was run, with all its keys.

A setting that can have no effect is rejected, such as `fleet.supply` with `--drivers`, or `city.*` with `--orders`. A
scenario file may serve several commands and may be overridden, so its keys are rejected only if other keys in the same
file disable them, or if they describe the synthetic city and there are order files.

```toml
orders = ["trips/*.parquet"]
days = "weekdays"

[rules]
radius_m = 3000
```
"""


def render_reference() -> str:
    """Return the Markdown page that lists the built-in scenarios and every setting."""
    return "\n".join([INTRODUCTION, *_render_builtin_scenarios(), *_render_settings()])


def _render_builtin_scenarios() -> list[str]:
    """Return the lines of a table that describes each scenario by the comment at the top of its file."""
    lines = ["## Built in", "", "| Name | Description |", "| --- | --- |"]
    for name, text in read_builtin_scenarios().items():
        description = text.partition("\n\n")[0].replace("# ", "").replace("\n", " ")
        lines.append(f"| `{name}` | {description} |")
    return lines


def _render_settings() -> list[str]:
    """Return the lines of one table for the top-level settings, and one for each group."""
    defaults = Scenario().model_dump(mode="json")
    rows_by_group: dict[str, list[str]] = {"": []}
    for key, field in get_setting_fields(Scenario).items():
        group, _, name = key.rpartition(".")
        default = get_nested_value(defaults, key)
        formatted_default = "" if default in (None, [], {}) else f"`{json.dumps(default)}`"
        rows_by_group.setdefault(group, []).append(
            f"| `{name}` | {formatted_default} | {field.description} |"
        )

    lines = []
    for group, rows in rows_by_group.items():
        heading = f"[{group}]" if group else "Top level"
        lines += ["", f"## {heading}", "", "| Key | Default | Meaning |", "| --- | --- | --- |", *rows]
    return lines


if __name__ == "__main__":
    print(render_reference())
