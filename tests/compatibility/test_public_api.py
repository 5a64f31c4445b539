"""Every name, parameter, setting key, command and flag that release 0.3.0 documented still exists."""

import annotationlib
import ast
import inspect
import pkgutil
import re
import textwrap
from inspect import Parameter

import pytest

import dispatch
from tests.compatibility.releases import FIXTURE_ROOT, read_json

API = read_json(FIXTURE_ROOT / "0.3.0" / "api.json")
# Matches the flags that begin an option's line in `--help`, such as "--adjust / --no-adjust". A flag that only
# appears in the description of another option does not match.
OPTION_DECLARATION_PATTERN = re.compile(r"^  (-[\w-]+(?:(?:, | / )-[\w-]+)*)", re.MULTILINE)


def list_instance_attributes(cls):
    """Return the attributes that the source of `cls` declares as fields or assigns on `self`."""
    attributes = set(inspect.get_annotations(cls, format=annotationlib.Format.STRING))
    syntax_tree = ast.parse(textwrap.dedent(inspect.getsource(cls)))
    for node in ast.walk(syntax_tree):
        is_assignment = isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store)
        if is_assignment and ast.unparse(node.value) == "self":
            attributes.add(node.attr)
    return attributes


def has_member(cls, member_name):
    """Return whether instances of `cls` have `member_name`, without constructing one."""
    if hasattr(cls, member_name):
        return True
    python_classes = [base for base in cls.__mro__ if base.__module__ != "builtins"]
    return any(member_name in list_instance_attributes(base) for base in python_classes)


def is_defined(qualified_name):
    """Return whether `qualified_name`, in the form "module:name" or "module:Class.member", exists."""
    module_name, _, attribute_path = qualified_name.partition(":")
    name, _, member_name = attribute_path.partition(".")
    module = pkgutil.resolve_name(module_name)
    if not hasattr(module, name):
        return False
    return not member_name or has_member(getattr(module, name), member_name)


def get_parameters(qualified_name):
    """Return the parameters of a function or method by name, without `self`."""
    parameters = dict(inspect.signature(pkgutil.resolve_name(qualified_name)).parameters)
    parameters.pop("self", None)
    return parameters


def has_setting(settings, dotted_key):
    """Return whether the nested dictionary `settings` contains `dotted_key`, such as "rules.radius_m"."""
    for key in dotted_key.split("."):
        if key not in settings:
            return False
        settings = settings[key]
    return True


def test_documented_names_exist():
    missing_names = [name for name in API["names"] if not is_defined(name)]

    assert missing_names == []


@pytest.mark.parametrize("qualified_name", API["parameters"])
def test_function_accepts_documented_parameters(qualified_name):
    expected = API["parameters"][qualified_name]

    actual = get_parameters(qualified_name)

    positional_names = [name for name in actual if actual[name].kind == Parameter.POSITIONAL_OR_KEYWORD]
    optional_names = {name for name in actual if actual[name].default is not Parameter.empty}
    assert positional_names[: len(expected["positional"])] == expected["positional"]
    assert actual.keys() >= set(expected["keyword"])
    assert optional_names >= set(expected["optional"])


def test_documented_setting_keys_exist():
    defaults = dispatch.load_scenario().model_dump(by_alias=True)

    missing_keys = [key for key in API["setting_keys"] if not has_setting(defaults, key)]

    assert missing_keys == []


@pytest.mark.parametrize("scenario_name", API["scenarios"])
def test_load_scenario_accepts_documented_builtin_name(scenario_name):
    assert isinstance(dispatch.load_scenario(scenario_name), dispatch.Scenario)


@pytest.mark.parametrize("command", API["commands"])
def test_command_help_lists_documented_flags(command, cli):
    result = cli(*command.split(), "--help")

    assert result.code == 0, result.err
    actual = set()
    for declaration in OPTION_DECLARATION_PATTERN.findall(result.out):
        actual.update(re.findall(r"-[\w-]+", declaration))
    assert actual >= set(API["commands"][command])
