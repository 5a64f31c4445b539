"""The decorators that compile the hot loops.

Functions that allocate nothing are compiled without Numba's runtime. Their arrays then carry no reference counts,
which would otherwise cost more than the work of a typical call.
"""

import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numba import config, njit, typeof

from hexcommon.jit.callee import register_callee
from hexcommon.jit.compile_notice import announce_compilation
from hexcommon.jit.source_checksum import compute_source_checksum

IS_JIT_DISABLED: bool = getattr(config, "DISABLE_JIT", False)

_OPTIONS: dict[str, Any] = {"error_model": "numpy", "no_cfunc_wrapper": True}
_NON_ALLOCATING_OPTIONS: dict[str, Any] = _OPTIONS | {"_nrt": False}

if IS_JIT_DISABLED:
    # The random number generator relies on integer wraparound, for which NumPy's scalars warn.
    warnings.filterwarnings("ignore", "overflow encountered in scalar", RuntimeWarning, "simulator")


def jit_internal(function: Any) -> Any:
    """Make `function`, which must not allocate, callable from compiled code. Python still calls it uncompiled."""
    return register_callee(function, _NON_ALLOCATING_OPTIONS)


def jit_inline(function: Any) -> Any:
    """Like `jit_internal`, for a `function` that is small or has one caller, and that LLVM always inlines."""
    return register_callee(function, _NON_ALLOCATING_OPTIONS | {"forceinline": True})


def jit_merged(function: Any) -> Any:
    """Copy the body of `function` into its one compiled caller, before type inference.

    Numba optimises each function together with all that it calls. So for a function near the top of the call
    graph, this saves optimising most of the engine once more.
    """
    return njit(inline="always", **_NON_ALLOCATING_OPTIONS)(function)


def jit_entry_point(function: Any) -> Any:
    """Compile and cache `function`, which Python calls and which must not allocate."""
    return _compile_with_cache(function, _NON_ALLOCATING_OPTIONS)


def jit_allocating(function: Any) -> Any:
    """Compile and cache `function`, which Python calls and which may create arrays."""
    return _compile_with_cache(function, _OPTIONS)


def _compile_with_cache(function: Any, options: dict[str, Any]) -> Any:
    """Return a Numba dispatcher for `function` whose machine code is cached on disk."""
    if IS_JIT_DISABLED:
        return function
    # Numba invalidates its cache only when the function's own file changes, not when a callee or a constant does.
    # It names the cache files after `__qualname__`, so a checksum there keeps stale files from ever being read.
    qualified_name = function.__qualname__
    function.__qualname__ += f"_{compute_source_checksum(Path(function.__code__.co_filename)):08x}"
    dispatcher = njit(cache=True, **options)(function)
    function.__qualname__ = qualified_name
    announce_compilation(dispatcher)
    return dispatcher


def cache_signature(dispatcher: Any) -> Callable[..., Any]:
    """Return a function that calls `dispatcher` with the argument types of its first call.

    For a function that runs every round, type dispatch costs more than the work. Nothing checks the types of later
    calls, so they must be the same.
    """
    if IS_JIT_DISABLED:
        return dispatcher
    compiled_function = None

    def call_compiled(*arguments: Any) -> Any:
        nonlocal compiled_function
        if compiled_function is None:
            compiled_function = dispatcher.compile(tuple(map(typeof, arguments)))
        return compiled_function(*arguments)

    return call_compiled


def make_record_dtype(**fields: Any) -> np.dtype:
    """Return an aligned dtype whose `fields` are attributes, in compiled code and with NUMBA_DISABLE_JIT=1."""
    shadowed_names = [name for name in fields if hasattr(np.void, name)]
    assert not shadowed_names, f"Attributes of numpy.void would shadow the fields {shadowed_names}."
    return np.dtype((np.record, np.dtype(list(fields.items()), align=True)))
