"""The exception and the warning for data that are insufficient for an analysis."""

from hexcommon.errors import InputError


class UntestableWindow(InputError):
    """Raised when a window cannot be tested, although a longer window of the same panel might be testable."""


class DataWarning(UserWarning):
    """Warns that a result is valid but does not use all of the input. The result's `notes` repeat the message."""
