"""Display labels and number formats of metrics."""

import math
from collections.abc import Container
from typing import NamedTuple

from hexcommon.units import DAY_MIN, HOUR_MIN

PRICING_METRICS = [
    "completed",
    "multiplier",
    "priced_out",
    "rider_surplus",
    "driver_income",
    "platform_income",
    "welfare",
]
POOLING_METRICS = ["load", "shared_rate", "detour_s", "delay_s", "vehicle_km", "saved_km", "party_too_large"]

_MISSING_VALUE = "-"
_INTEGER_TEMPLATE = "{:,.0f}"
_MIN_ROUNDED_VALUE = 1000  # A metric without a format is shown with no decimals from this magnitude.


class MetricFormat(NamedTuple):
    """A metric's display `label`, and the `str.format` `template` of its value and unit."""

    label: str
    template: str


_METRIC_FORMATS = {
    "answer_rate": MetricFormat("answer rate", "{:.1%}"),
    "completion_rate": MetricFormat("completion rate", "{:.1%}"),
    "driver_hours": MetricFormat("driver-hours", "{:,.0f}"),
    "income_per_driver_hour": MetricFormat("income per driver-hour", "{:,.2f}"),
    "driver_income_sd": MetricFormat("its sd across drivers", "{:,.2f}"),
    "driver_income_gini": MetricFormat("Gini of drivers' incomes", "{:.3f}"),
    "pickup_m": MetricFormat("pickup", "{:,.0f} m"),
    "wait_s": MetricFormat("wait", "{:,.0f} s"),
    "wait_p90_s": MetricFormat("90th-percentile wait", "{:,.0f} s"),
    "cancel_rate": MetricFormat("cancellations", "{:.1%}"),
    "worst_answer_rate": MetricFormat("answer rate in worst-served districts", "{:.1%}"),
    "utilisation": MetricFormat("utilisation", "{:.1%}"),
    "off_network_share": MetricFormat("off the roads", "{:.1%}"),
    "empty_km": MetricFormat("empty km", "{:,.0f}"),
    "reposition_km": MetricFormat("of them repositioning", "{:,.0f}"),
    "ceiling_share": MetricFormat("of ceiling", "{:.1%}"),
    "transfer_weight": MetricFormat("weight", "{:.3g}"),
    "completed": MetricFormat("rides", "{:,.0f}"),
    "multiplier": MetricFormat("mean multiplier", "{:.2f}"),
    "priced_out": MetricFormat("priced out", "{:,.0f}"),
    "driver_income": MetricFormat("drivers' share", "{:,.0f}"),
    "platform_income": MetricFormat("platform's share", "{:,.0f}"),
    "load": MetricFormat("load", "{:.2f}"),
    "shared_rate": MetricFormat("rides shared", "{:.1%}"),
    "detour_s": MetricFormat("detour", "{:,.0f} s"),
    "delay_s": MetricFormat("delay", "{:,.0f} s"),
    "vehicle_km": MetricFormat("vehicle km", "{:,.0f}"),
    "saved_km": MetricFormat("km saved", "{:,.0f}"),
    "answered": MetricFormat("answered", "{:.1%}"),
    "cancelled": MetricFormat("cancelled after the match", "{:.1%}"),
    "answer_s": MetricFormat("mean time to a match", "{:,.0f} s"),
    "pickup_s": MetricFormat("median pickup time", "{:,.0f} s"),
    "boarding_s": MetricFormat("mean boarding time", "{:,.0f} s"),
    "occupancy": MetricFormat("occupancy", "{:.1%}"),
    "trips_per_hour": MetricFormat("trips per driver-hour", "{:.2f}"),
    "gap_s": MetricFormat("median gap", "{:,.0f} s"),
    "next_pickup_m": MetricFormat("median distance to the next pickup", "{:,.0f} m"),
    "linked": MetricFormat("drop-offs linked", "{:.1%}"),
    "far_linked": MetricFormat("far drop-offs linked", "{:.1%}"),
    "inward": MetricFormat("next pickup nearer the centre", "{:.1%}"),
    "reposition_score": MetricFormat("reposition score", "{:,.3f}"),
}


def select_primary_metric(metrics: Container[str]) -> str:
    """Return the metric that ranks policies: `welfare` if it is among `metrics`, and otherwise `income`.

    Income cannot rank policies that set prices, because a higher price would always raise it.
    """
    return "welfare" if "welfare" in metrics else "income"


def get_gain_columns(metric: str) -> list[str]:
    """Return the column names of the gain in `metric`, and of its lower and upper confidence limits."""
    return [f"{metric}_gain", f"{metric}_gain_low", f"{metric}_gain_high"]


def format_winner_phrase(primary_metric: str) -> str:
    """Return the verb phrase for the policy with the highest `primary_metric`, such as `earns the most`."""
    return "earns the most" if primary_metric == "income" else f"gives the most {primary_metric}"


def get_metric_label(metric: str) -> str:
    """Return the display label of `metric`. The default is its name, with spaces for underscores."""
    if metric in _METRIC_FORMATS:
        return _METRIC_FORMATS[metric].label
    return metric.replace("_", " ")


def format_metric(metric: str, value: float | None) -> str:
    """Format `value` with the precision and unit of `metric`, or as `-` if it is None or NaN."""
    if value is None or math.isnan(value):
        return _MISSING_VALUE
    if metric in _METRIC_FORMATS:
        return _METRIC_FORMATS[metric].template.format(value)
    if abs(value) >= _MIN_ROUNDED_VALUE or value == int(value):
        return _INTEGER_TEMPLATE.format(value)
    return f"{value:,.2f}"


def format_gain(gain: float, low: float, high: float) -> str:
    """Format a relative `gain` as `+3.5% [+3.1%, +3.9%]`, omitting the interval if `low` is NaN."""
    if math.isnan(gain):
        return _MISSING_VALUE
    if math.isnan(low):
        return f"{gain:+.1%}"
    return f"{gain:+.1%} [{low:+.1%}, {high:+.1%}]"


def format_change(metric: str, change: float, low: float = math.nan, high: float = math.nan) -> str:
    """Format an absolute `change` in `metric` as `+43 s [+41, +45]`, omitting the interval if `low` is NaN.

    A change in a rate is shown in percentage points.
    """
    if math.isnan(change):
        return _MISSING_VALUE
    if metric.endswith("_rate"):
        scale = 100
        is_below_one_point = abs(change) < 0.01
        signed_template = "{:+.2f}" if is_below_one_point else "{:+.1f}"
        unit = " points"
    else:
        scale = 1
        template = _METRIC_FORMATS[metric].template if metric in _METRIC_FORMATS else _INTEGER_TEMPLATE
        number_template, closing_brace, unit = template.partition("}")
        signed_template = number_template.replace(":", ":+") + closing_brace
    change_text, low_text, high_text = (
        signed_template.format(value * scale) for value in (change, low, high)
    )
    if math.isnan(low):
        return f"{change_text}{unit}"
    return f"{change_text}{unit} [{low_text}, {high_text}]"


def format_clock_time(hours: float) -> str:
    """Format `hours` since midnight as a 24-hour time such as `08:10`, wrapping after a day."""
    hour, minute = divmod(round(hours * HOUR_MIN) % DAY_MIN, HOUR_MIN)
    return f"{hour:02d}:{minute:02d}"


def format_relative_error(error: float) -> str:
    """Format `error` as a signed percentage, or as `-` if it is NaN."""
    return _MISSING_VALUE if math.isnan(error) else f"{error:+.1%}"


def format_required_fleet(key: str, bound: str, fleet: float) -> str:
    """Format the `key`, `bound` and `fleet` columns of a row of `Sweep.needed`, such as `800 or fewer`."""
    size = f"{math.ceil(fleet):,}" if key == "fleet.drivers" else f"{fleet:.2f}"
    return {"=": size, "<=": f"{size} or fewer", ">": f"more than {size}"}[bound]
