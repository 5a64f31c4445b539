"""A stale compile cache would silently run old code, so the checksum must cover all that compiled code can use."""

import ast
import importlib.util
import os
import shutil
import subprocess
import sys
from pathlib import Path

from hexcommon.jit.source_checksum import find_dependencies
from hexcommon.packages import PROJECT_PACKAGES, PROJECT_ROOT

SOURCE_PATHS = [path for package in PROJECT_PACKAGES for path in (PROJECT_ROOT / package).rglob("*.py")]


def parse_module(path):
    return ast.parse(path.read_text(encoding="utf-8"))


def is_compiled(node):
    return isinstance(node, ast.FunctionDef) and any(
        ast.unparse(decorator).startswith("jit_") for decorator in node.decorator_list
    )


def is_project_module(name):
    return name.partition(".")[0] in PROJECT_PACKAGES


def find_untracked_names(module):
    """Return the names that `module` binds with imports that the checksum does not follow."""
    names = set()
    for node in module.body:
        if isinstance(node, ast.ImportFrom) and (node.is_lazy or node.level):
            names.update(alias.asname or alias.name for alias in node.names)
        elif isinstance(node, ast.Import):
            project_aliases = [alias for alias in node.names if is_project_module(alias.name)]
            names.update(alias.asname or alias.name.partition(".")[0] for alias in project_aliases)
    return names


def test_dependencies_include_every_eager_from_import_that_python_parses():
    checked_count = 0
    for path in SOURCE_PATHS:
        dependencies = find_dependencies(path)
        for node in parse_module(path).body:
            if isinstance(node, ast.ImportFrom) and not node.is_lazy and is_project_module(node.module):
                assert Path(importlib.util.find_spec(node.module).origin) in dependencies, (path, node.module)
                checked_count += 1
    assert checked_count > 500


def test_compiled_functions_use_no_untracked_import():
    compiled_count = 0
    for path in SOURCE_PATHS:
        module = parse_module(path)
        untracked_names = find_untracked_names(module)
        for function in filter(is_compiled, ast.walk(module)):
            body_nodes = [node for statement in function.body for node in ast.walk(statement)]
            used_names = {node.id for node in body_nodes if isinstance(node, ast.Name)}
            assert not used_names & untracked_names, (path, function.name)
            compiled_count += 1
    assert compiled_count > 100


def test_edit_to_indirectly_imported_constant_invalidates_cache(tmp_path):
    shutil.copytree(
        PROJECT_ROOT / "hexcommon", tmp_path / "hexcommon", ignore=shutil.ignore_patterns("__pycache__")
    )
    package = tmp_path / "simulator"
    package.mkdir()
    (package / "__init__.py").touch()
    (package / "callee.py").write_text(
        "from hexcommon.jit.decorators import jit_internal\n"
        "from simulator.constants import FACTOR\n"
        "@jit_internal\n"
        "def scale(value):\n"
        "    return FACTOR * value\n"
    )
    (package / "caller.py").write_text(
        "from hexcommon.jit.decorators import jit_entry_point\n"
        "from simulator.callee import scale\n"
        "@jit_entry_point\n"
        "def call_scale(value):\n"
        "    return scale(value)\n"
    )

    def run_with_factor(factor):
        """Return the result for 10 and the number of cache hits."""
        (package / "constants.py").write_text(f"FACTOR = {factor}\n")
        program = "from simulator.caller import call_scale as f; print(f(10), f.stats.cache_hits.total())"
        command = [sys.executable, "-B", "-c", program]
        environment = os.environ | {"NUMBA_DISABLE_JIT": "0"}
        return subprocess.check_output(command, cwd=tmp_path, env=environment, text=True).split()

    assert run_with_factor(2) == ["20", "0"]
    assert run_with_factor(2) == ["20", "1"]
    assert run_with_factor(3) == ["30", "0"]
