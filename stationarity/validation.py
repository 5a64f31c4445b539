"""Argument checks. Each raises `InputError` with the parameter's name and value."""

from hexcommon.errors import InputError

MAX_SEED = 2**64
# The upper bound of an integer parameter that has no natural limit.
MAX_INTEGER = 10**9


def check_choice(name: str, value: str, choices: tuple[str, ...]) -> None:
    """Raise `InputError` unless `value` is one of `choices`."""
    if value not in choices:
        raise InputError(f"{name} must be one of {', '.join(choices)}; got {value!r}.")


def check_integer(name: str, value: float, minimum: int, maximum: int) -> None:
    """Raise `InputError` unless `value` is an integer in [`minimum`, `maximum`]."""
    if isinstance(value, str) or not minimum <= value <= maximum or value != int(value):
        raise InputError(f"{name} must be an integer from {minimum} to {maximum:,}; got {value}.")


def check_fraction(name: str, value: float, allow_zero: bool = False) -> None:
    """Raise `InputError` unless `value` is in (0, 1), or in [0, 1) if `allow_zero` is true."""
    if 0 < value < 1 or (allow_zero and value == 0):
        return
    lower_bound = ">= 0" if allow_zero else "> 0"
    raise InputError(f"{name} must be {lower_bound} and < 1; got {value}.")


def check_seed(seed: int) -> None:
    """Raise `InputError` unless `seed` is a valid seed for NumPy."""
    check_integer("seed", seed, 0, MAX_SEED)
