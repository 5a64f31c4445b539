"""`analyse_experiment`, which estimates the treatment effect from the log of a real switchback experiment."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from dispatch.experiments.estimators import (
    EffectEstimate,
    EffectInterval,
    SwitchbackEstimator,
    estimate_difference_in_means,
)
from dispatch.experiments.identifiability import NotIdentifiableError
from dispatch.experiments.log_reader import ParsedLog, read_log
from dispatch.results.metric_formatting import format_gain
from dispatch.results.output_directory import check_output_directory, open_output_directory, write_table
from dispatch.results.record import write_record
from hexcommon.errors import InputError
from hexcommon.files import check_output_path
from hexcommon.text import format_count
from hexcommon.units import DAYS_PER_WEEK, HOUR_S, HOURS_PER_DAY
from simulator.readers.tables.table import TableSource

COMMAND = "experiment analyse"
MAX_CARRY_OVER_H = DAYS_PER_WEEK * HOURS_PER_DAY
# The user is warned if allowing for carry-over widens the interval by more than this factor. With random hourly
# blocks, the factor is about 2.
WIDE_INTERVAL_RATIO = 6


@dataclass(frozen=True)
class Analysis:
    """The result of `analyse_experiment`.

    Effects are fractions of the control's outcome, so 0.05 is +5%. Confidence intervals are at 95%.

    Attributes
    ----------
    effect : float
        The effect on the mean outcome of a row, if the treatment ran all the time.
    effect_ci : tuple of float
        The lower and upper confidence limits of `effect`.
    p_value : float
        The two-sided p-value under the null hypothesis of no effect.
    degrees_of_freedom : float
        Satterthwaite's degrees of freedom of the cluster-robust standard error.
    carry_over_h : float
        The horizon: the longest lag, in hours, at which past arms were allowed to affect the outcome.
    difference_in_means : tuple of float
        The unadjusted estimate, as a named tuple of `effect`, `low` and `high`.
    total_effect : tuple of float or None
        The effect on the sum of outcomes over time, in the same form. It is None unless each row is an order and
        the totals identify the effect.
    horizons : DataFrame
        `effect`, `effect_low` and `effect_high` for each identifiable `carry_over_h`.
    covariates : list of str
        The covariates that the estimate is adjusted for.
    counts : dict
        The numbers of `rows`, `days`, `regions` and `switches`.
    dropped : dict
        The number of rows that were excluded, by reason.
    notes : list of str
        A summary of the data, and any warnings.
    inputs : list of str
        The path of the log, unless it was a DataFrame.
    """

    effect: float
    effect_ci: tuple[float, float]
    p_value: float
    degrees_of_freedom: float
    carry_over_h: float
    difference_in_means: EffectInterval
    total_effect: EffectInterval | None
    horizons: pd.DataFrame
    covariates: list[str]
    counts: dict[str, int]
    dropped: dict[str, int]
    notes: list[str]
    inputs: list[str]

    def to_dict(self) -> dict[str, Any]:
        """Return the result as `--json` prints it."""
        difference = self.difference_in_means
        total = self.total_effect
        return {
            "effect": self.effect,
            "effect_ci": self.effect_ci,
            "p_value": self.p_value,
            "degrees_of_freedom": self.degrees_of_freedom,
            "carry_over_h": self.carry_over_h,
            "difference_in_means": difference.effect,
            "difference_in_means_ci": (difference.low, difference.high),
            "total_effect": total.effect if total else None,
            "total_effect_ci": (total.low, total.high) if total else None,
            "covariates": self.covariates,
            "horizons": self.horizons.to_dict("records"),
            **self.counts,
            "dropped": self.dropped,
            "notes": self.notes,
        }

    def __repr__(self) -> str:
        return (
            f"Effect {format_gain(self.effect, *self.effect_ci)}; "
            f"unadjusted difference in means {format_gain(*self.difference_in_means)}"
        )


def analyse_experiment(
    log: TableSource,
    *,
    covariates: Sequence[str] | str | None = None,
    carry_over_h: float | None = None,
    columns: Mapping[str, str] | None = None,
    control: str | None = None,
    timezone: str | None = None,
    date_order: str | None = None,
    decimal: str | None = None,
    out: str | Path | None = None,
    overwrite: bool = False,
) -> Analysis:
    """Estimate, from the log of a switchback experiment, the effect of running the treatment all the time.

    Parameters
    ----------
    log : path or DataFrame
        A table with a row for each order or period, and the columns `time`, `arm`, `outcome` and optionally
        `region`.
    covariates : sequence of str or str, optional
        Columns to adjust for, which the policy must not be able to affect. A string is a comma-separated list,
        and `[]` or `"none"` selects none. By default, a column is used if its name indicates a covariate, such
        as `forecast` or `weather`.
    carry_over_h : float, optional
        The longest time for which an arm can affect later outcomes, from 0 to 168 hours. By default it is
        selected from the data.
    columns : mapping, optional
        The log's own names for the standard columns, such as `{"outcome": "gmv"}`.
    control : str, optional
        The label of the control arm, if the labels are not a standard pair such as `control` and `treatment`,
        A and B, or 0 and 1.
    timezone : str, optional
        The city's time zone, for times that are in UTC or have a UTC offset.
    date_order : {"day-first", "month-first", "year-first"}, optional
        The order of the fields in a date. By default it is detected.
    decimal : {"point", "comma"}, optional
        The decimal mark. By default it is detected.
    out : path, optional
        A directory in which to write `results.json` and the `horizons` table.
    overwrite : bool, default False
        Whether to replace earlier results in `out`.

    Returns
    -------
    Analysis
        The effect and its confidence interval, with the unadjusted estimate and the effect at other horizons.

    Raises
    ------
    InputError
        If an argument or a value in the log is invalid, if the log cannot identify the effect, or if writing to
        `out` would replace a file that must be kept.
    """
    if carry_over_h is not None and not 0 <= carry_over_h <= MAX_CARRY_OVER_H:
        raise InputError(f"--carry-over must be from 0 to {MAX_CARRY_OVER_H} hours, got {carry_over_h:g}.")
    if isinstance(covariates, str):
        covariates = _parse_covariate_names(covariates)
    columns = columns or {}
    inputs = [] if isinstance(log, pd.DataFrame) else [str(Path(log).expanduser())]
    if out:
        check_output_path(Path(out), overwrite)
        check_output_directory(Path(out), COMMAND, inputs)

    parsed_log = read_log(log, columns, covariates, control, timezone, date_order, decimal)
    carry_over_s = None if carry_over_h is None else carry_over_h * HOUR_S
    analysis = _analyse_log(parsed_log, carry_over_s, inputs)

    if out:
        options = {
            "carry-over": carry_over_h,
            "control": control,
            "timezone": timezone,
            "date-order": date_order,
            "decimal": decimal,
            "covariates": _format_covariate_names(covariates),
        }
        arguments = [
            Path(inputs[0]).name if inputs else "LOG",
            *(f"--{name}={value}" for name, value in options.items() if value is not None),
            *(f"--column={standard_name}={log_name}" for standard_name, log_name in columns.items()),
        ]
        with open_output_directory(out, overwrite, inputs) as temporary_directory:
            write_table(analysis.horizons, temporary_directory, "horizons")
            write_record(temporary_directory, out, COMMAND, arguments, None, analysis.to_dict())
    return analysis


def _parse_covariate_names(text: str) -> list[str]:
    if text == "none":
        return []
    return [name.strip() for name in text.split(",") if name.strip()]


def _format_covariate_names(names: Sequence[str] | None) -> str | None:
    if names is None:
        return None
    return ",".join(names) or "none"


def _analyse_log(parsed_log: ParsedLog, carry_over_s: float | None, inputs: list[str]) -> Analysis:
    log = parsed_log.log
    estimator = SwitchbackEstimator(log, carry_over_s)
    estimate = estimator.estimate_effect(carry_over_s)
    horizon_estimates = estimator.estimate_all_horizons()
    shortest_estimate = horizon_estimates[0] if horizon_estimates else estimate

    excluded = {
        "a region that never switches": len(log) - sum(map(len, estimator.region_logs)),
        "an unknown arm shortly before": estimator.rows_dropped_after_gaps,
    }
    dropped = parsed_log.dropped | {reason: count for reason, count in excluded.items() if count}
    counts = {
        "rows": len(log) - sum(excluded.values()),
        "days": log.day_count,
        "regions": len(estimator.regions),
        "switches": sum(timeline.switch_count for timeline in estimator.timelines),
    }
    return Analysis(
        effect=estimate.interval.effect,
        effect_ci=(estimate.interval.low, estimate.interval.high),
        p_value=estimate.p_value,
        degrees_of_freedom=estimate.degrees_of_freedom,
        carry_over_h=estimate.carry_over_s / HOUR_S,
        difference_in_means=estimate_difference_in_means(log),
        total_effect=_estimate_total_effect(estimator, carry_over_s),
        horizons=pd.DataFrame(
            [(horizon.carry_over_s / HOUR_S, *horizon.interval) for horizon in horizon_estimates],
            columns=["carry_over_h", "effect", "effect_low", "effect_high"],
        ),
        covariates=estimator.covariates,
        counts=counts,
        dropped=dropped,
        notes=[
            _format_counts(counts),
            *parsed_log.notes,
            *(f"Dropped {format_count(count, 'row')} with {reason}." for reason, count in dropped.items()),
            *_list_estimate_notes(estimator, estimate, shortest_estimate),
        ],
        inputs=inputs,
    )


def _estimate_total_effect(
    estimator: SwitchbackEstimator, carry_over_s: float | None
) -> EffectInterval | None:
    """Return the effect on the sum of outcomes, or None if rows are not orders or it is not identifiable."""
    if not estimator.has_order_rows:
        return None
    try:
        totals_estimator = SwitchbackEstimator(estimator.build_totals_log(), carry_over_s)
        return totals_estimator.estimate_effect(carry_over_s).interval
    except NotIdentifiableError:
        return None


def _format_counts(counts: dict[str, int]) -> str:
    text = f"{counts['rows']:,} rows over {counts['days']:,} days"
    if counts["regions"] > 1:
        text += f" in {counts['regions']:,} regions"
    return f"{text}, with {counts['switches']:,} switches."


def _list_estimate_notes(
    estimator: SwitchbackEstimator, estimate: EffectEstimate, shortest_estimate: EffectEstimate
) -> list[str]:
    """Return notes on the covariates and the horizon. `shortest_estimate` is at the shortest horizon."""
    notes = [
        f"Excluded the covariate {name}: the arms affect it."
        for name in estimator.treatment_affected_covariates
    ]
    if estimator.covariates:
        notes.append(f"Adjusted for {', '.join(estimator.covariates)}.")
    if estimate.is_truncated:
        notes.append(
            f"The effect was still changing {estimate.carry_over_s / HOUR_S:g} h after a switch, which is the "
            "longest horizon that this log supports. Longer blocks would show the rest of the effect."
        )
    width = estimate.interval.high - estimate.interval.low
    shortest_width = shortest_estimate.interval.high - shortest_estimate.interval.low
    if width > WIDE_INTERVAL_RATIO * shortest_width:
        notes.append(
            "The interval is wide because the log seldom stays on one arm for as long as the effect may carry "
            "over. Longer blocks with random arms would narrow it."
        )
    return notes
