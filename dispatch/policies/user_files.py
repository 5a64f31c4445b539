"""Loading of user-defined policies, repositioners and pricers from Python files."""

import importlib.util
import sys
from pathlib import Path
from types import ModuleType
from typing import Any
from zlib import crc32

lazy import cloudpickle

from dispatch.planning.policy_errors import summarize_exception
from hexcommon.errors import InputError, format_suggestion
from hexcommon.packages import PROJECT_PACKAGES


def resolve_policy_path(path_text: str) -> Path:
    """Return `path_text` as an absolute path, or raise InputError if it is not a file."""
    path = Path(path_text).expanduser()
    if not path.is_file():
        raise InputError(f"There is no policy file {path_text}.")
    return path.absolute()


def load_component(spec: str, base_classes: tuple[type, ...]) -> Any:
    """Return the instance of one of `base_classes` that `spec`, of the form `FILE.py:Name`, refers to.

    `Name` is a class or an instance. It may be omitted if `_list_subclass_names` finds exactly one class.
    """
    path_without_suffix, _, selector = spec.rpartition(".py")
    module = _import_file(resolve_policy_path(path_without_suffix + ".py"))
    attribute_name = selector.removeprefix(":")
    class_names = _list_subclass_names(module, base_classes)
    if not attribute_name and len(class_names) == 1:
        attribute_name = class_names[0]
    if not hasattr(module, attribute_name):
        if class_names:
            hint = format_suggestion(attribute_name, class_names)
        else:
            hint = f"The file defines no subclass of {_format_class_names(base_classes)}."
        raise InputError(f"{spec} does not name a {base_classes[0].__name__.lower()}. {hint}")
    return ensure_instance(getattr(module, attribute_name), spec, base_classes)


def ensure_instance(class_or_instance: object, label: str, base_classes: tuple[type, ...]) -> Any:
    """Return `class_or_instance`, instantiated if it is a class, after checking it against `base_classes`.

    Error messages refer to it as `label`.
    """
    try:
        instance = class_or_instance() if isinstance(class_or_instance, type) else class_or_instance
    except Exception as error:
        raise InputError(
            f"{label} could not be instantiated without arguments: {summarize_exception(error)}"
        ) from error
    if not isinstance(instance, base_classes):
        raise InputError(
            f"{label} is not a {base_classes[0].__name__.lower()}. Subclass {_format_class_names(base_classes)}."
        )
    return instance


def list_sibling_modules(path: Path) -> list[ModuleType]:
    """Return the user's imported modules from the directory of the Python file `path` and from packages in it."""
    if path.suffix != ".py":
        return []
    directory = path.absolute().parent
    modules = []
    for name, module in list(sys.modules.items()):
        filename = vars(module).get("__file__") if isinstance(module, ModuleType) else None
        top_level_name = name.partition(".")[0]
        if not filename or top_level_name in (*PROJECT_PACKAGES, "__main__") or name != module.__name__:
            continue
        module_path = Path(str(filename))
        if module_path.parent == directory or module_path.is_relative_to(directory / top_level_name):
            modules.append(module)
    return modules


def _import_file(path: Path) -> ModuleType:
    """Execute the file `path` as a new module, whose contents can be sent to workers."""
    module_name = f"hexdispatch_policy_{crc32(bytes(path)):x}"
    module_spec = importlib.util.spec_from_file_location(module_name, path)
    assert module_spec is not None
    module = importlib.util.module_from_spec(module_spec)
    sys.modules[module_name] = module
    # The file may import modules from its own directory.
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))
    try:
        # The import system's loader is not used, because its bytecode cache misses an edit within the same second.
        exec(compile(path.read_bytes(), str(path), "exec"), vars(module))
    except Exception as error:
        raise InputError(f"{path} failed to load: {summarize_exception(error)}") from error
    # A worker may have neither the file nor the modules that it imports.
    for sibling_module in list_sibling_modules(path):
        cloudpickle.register_pickle_by_value(sibling_module)
    return module


def _list_subclass_names(module: ModuleType, base_classes: tuple[type, ...]) -> list[str]:
    """Return the names of the classes that `module` defines, for the first of `base_classes` that has any."""
    for base_class in base_classes:
        names = [
            name
            for name, value in vars(module).items()
            if isinstance(value, type)
            and issubclass(value, base_class)
            and value.__module__ == module.__name__
        ]
        if names:
            return names
    return []


def _format_class_names(base_classes: tuple[type, ...]) -> str:
    return " or ".join(f"dispatch.{base_class.__name__}" for base_class in base_classes)
