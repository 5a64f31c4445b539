"""Functions that only compiled code calls, each compiled as few times as possible.

`numba.njit` compiles a callee again for each constant argument and each integer width. `register_jitable` does so
for each integer width and for the options of each caller. Here every signed integer is passed as int64.
"""

from functools import cache, wraps
from typing import Any

from numba import njit, typeof, types
from numba.extending import lower_builtin, type_callable


def register_callee(function: Any, options: dict[str, Any]) -> Any:
    """Make `function` callable from compiled code, with positional arguments, and return it unchanged.

    It is compiled with the Numba `options` when a caller first is, so a run from the cache pays almost nothing.
    """

    callee_options: dict[str, Any] = options | {"no_cpython_wrapper": True}

    @cache
    def get_dispatcher() -> Any:
        return njit(**callee_options)(function)

    @type_callable(function)
    def make_typer(typing_context: Any) -> Any:
        @wraps(function)
        def resolve_signature(*argument_types: Any) -> Any:
            widened_types = tuple(map(_widen_type, argument_types))
            return typing_context.resolve_function_type(typeof(get_dispatcher()), widened_types, {})

        return resolve_signature

    @lower_builtin(function, types.VarArg(types.Any))
    def lower_call(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return context.get_function(typeof(get_dispatcher()), signature)(builder, arguments)

    return function


def _widen_type(argument_type: Any) -> Any:
    """Return `argument_type` without its constant value, and as int64 if it is a signed integer."""
    general_type = types.unliteral(argument_type)
    return types.int64 if general_type in types.signed_domain else general_type
