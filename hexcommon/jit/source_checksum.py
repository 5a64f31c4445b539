"""A checksum of all the source that a compiled function can depend on."""

import re
from functools import cache
from pathlib import Path
from zlib import crc32

from hexcommon.packages import PROJECT_PACKAGES, PROJECT_ROOT

# Only eager, absolute `from` imports at module level count; a test checks that compiled code uses no others. This
# runs at every start-up, where parsing the modules would take ten times as long as a regular expression.
_IMPORT_PATTERN = re.compile(r"\nfrom ([\w.]+) import (\([^)]*|.*)")


@cache
def compute_source_checksum(path: Path) -> int:
    """Return a checksum of the module at `path` and of the project's modules that it imports, at any depth."""
    checksum = 0
    for dependency in sorted(find_dependencies(path), key=str):
        checksum = crc32(_read_source(dependency).encode(), checksum)
    return checksum


def find_dependencies(path: Path) -> set[Path]:
    """Return `path` and the paths of the project's modules that it imports, at any depth."""
    dependencies = {path}
    unvisited = [path]
    while unvisited:
        new_dependencies = _find_direct_imports(unvisited.pop()) - dependencies
        dependencies |= new_dependencies
        unvisited += new_dependencies
    return dependencies


@cache
def _find_direct_imports(path: Path) -> set[Path]:
    """Return the paths of the project's modules that the module at `path` imports."""
    imported_paths = set()
    for module, names in _IMPORT_PATTERN.findall("\n" + _read_source(path)):
        module_path = _find_module(module)
        imported_paths.add(module_path)
        if module_path and module_path.stem == "__init__":
            imported_paths.update(_find_module(f"{module}.{name}") for name in re.findall(r"\w+", names))
    return {imported_path for imported_path in imported_paths if imported_path}


@cache
def _find_module(name: str) -> Path | None:
    """Return the source file of the module `name`, or None if it is not one of the project's."""
    parts = name.split(".")
    if parts[0] not in PROJECT_PACKAGES:
        return None
    base_path = PROJECT_ROOT.joinpath(*parts)
    candidates = (base_path.with_suffix(".py"), base_path / "__init__.py")
    return next((candidate for candidate in candidates if candidate.is_file()), None)


@cache
def _read_source(path: Path) -> str:
    return path.read_text(encoding="utf-8")
