"""Option groups: functions whose parameters are options that several commands share."""

import functools
import inspect
from collections.abc import Callable, Mapping
from typing import Any

Command = Callable[..., Any]

# The keyword arguments whose flag is not simply their name with hyphens. Each flag is repeatable.
_SINGULAR_FLAG_NAMES = {"states": "state", "columns": "column", "categories": "category"}


def add_option_group(parse_group: Command, **annotation_overrides: Any) -> Callable[[Command], Command]:
    """Return a decorator that adds the parameters of `parse_group` to a command, as options.

    The command receives the return value of `parse_group` as its first argument. If several of these decorators
    are stacked, the innermost supplies the first argument, the next one the second, and so on.
    `annotation_overrides` replaces the annotations, and so the help text, of the group's parameters by name.
    """
    group_parameters = [
        parameter.replace(annotation=annotation_overrides.get(name, parameter.annotation))
        for name, parameter in inspect.signature(parse_group).parameters.items()
    ]

    def decorate_command(command: Command) -> Command:
        result_parameter, *command_parameters = inspect.signature(command).parameters.values()

        @functools.wraps(command)
        def run_command(**options: Any) -> Any:
            group_options = {parameter.name: options.pop(parameter.name) for parameter in group_parameters}
            group_result = parse_group(**group_options)
            return command(**{result_parameter.name: group_result}, **options)

        # Typer derives a command's options from its signature and annotations.
        parameters = [
            parameter.replace(kind=parameter.KEYWORD_ONLY)
            for parameter in (*command_parameters, *group_parameters)
        ]
        vars(run_command)["__signature__"] = inspect.Signature(parameters)
        run_command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return run_command

    return decorate_command


def select_non_defaults(arguments: Mapping[str, Any], defaults: Mapping[str, Any]) -> dict[str, Any]:
    """Return the items of `arguments` whose values differ from those in `defaults`."""
    return {name: value for name, value in arguments.items() if value != defaults[name]}


def drop_none_values(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Return the items of `arguments` whose values are not None."""
    return {name: value for name, value in arguments.items() if value is not None}


def format_flag(name: str, value: object = None) -> str:
    """Return the flag that sets the keyword argument `name`, in its `--no-` form if `value` is False."""
    flag_name = _SINGULAR_FLAG_NAMES.get(name, name.replace("_", "-"))
    return f"--no-{flag_name}" if value is False else f"--{flag_name}"
