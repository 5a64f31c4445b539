"""Reporting of exceptions from policies: user errors become a one-line InputError, and internal errors propagate."""

import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from dispatch.planning.policy import PolicyComponent
from dispatch.planning.resolved_policy import ResolvedPolicy, is_builtin_component
from hexcommon.errors import InputError
from hexcommon.packages import PROJECT_PACKAGES, PROJECT_ROOT


def raise_if_policy_error(
    policy: ResolvedPolicy, component: PolicyComponent, context: str, error: Exception
) -> None:
    """Re-raise `error` as an InputError if it is one already, or if `component` is user-defined. Otherwise return.

    The message is prefixed with the name of `policy` and with `context`, such as "while learning".
    """
    if isinstance(error, InputError) or not is_builtin_component(component):
        raise InputError(f"Policy {policy.name}, {context}: {summarize_exception(error)}") from error


@contextmanager
def wrap_policy_errors(policy: ResolvedPolicy, component: PolicyComponent, context: str) -> Iterator[None]:
    """Apply `raise_if_policy_error` to any exception in the block. Internal errors propagate unchanged."""
    try:
        yield
    except Exception as error:
        raise_if_policy_error(policy, component, context, error)
        raise


def summarize_exception(error: BaseException) -> str:
    """Return the type and message of `error` on one line, with the location of its innermost user frame."""
    if isinstance(error, InputError):
        return str(error)
    frames = traceback.extract_tb(error.__traceback__)
    user_frames = [frame for frame in frames if _is_user_file(frame.filename)]
    frame = (user_frames or frames)[-1]
    # Code that was sent to a worker has a placeholder such as `<string>` for its file name.
    location = frame.name if frame.filename.startswith("<") else frame.filename
    return f"{type(error).__name__}: {error} ({location}, line {frame.lineno})"


def _is_user_file(filename: str) -> bool:
    """Return whether `filename` belongs neither to this project nor to an installed library."""
    is_project_file = any(Path(filename).is_relative_to(PROJECT_ROOT / name) for name in PROJECT_PACKAGES)
    return not is_project_file and "/lib/python" not in filename
