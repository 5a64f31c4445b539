"""Student's t confidence interval."""

from typing import Any

lazy from scipy.special import stdtrit


def compute_t_critical_value(degrees_of_freedom: float, alpha: float = 0.05) -> float:
    """Return the two-sided critical value of Student's t with `degrees_of_freedom`, at level `alpha`."""
    return float(stdtrit(degrees_of_freedom, 1 - alpha / 2))


def compute_t_half_width(standard_error: Any, degrees_of_freedom: float) -> Any:
    """Return the half-width of the 95% interval for `standard_error`, which is a number or an array."""
    return compute_t_critical_value(degrees_of_freedom) * standard_error
