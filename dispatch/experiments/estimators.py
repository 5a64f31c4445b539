"""Estimators of a switchback's treatment effect: a distributed-lag regression, and the difference in means."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from dispatch.experiments.horizon import MIN_HORIZON_S, HorizonRule
from dispatch.experiments.identifiability import (
    RANDOMISATION_ADVICE,
    NotIdentifiableError,
    check_log,
    check_periods,
    check_timelines,
    find_lag_limits,
)
from dispatch.experiments.log import ExperimentLog
from dispatch.experiments.mixed_model import fit_nuisance_models
from dispatch.experiments.periods import (
    DAY_BOUNDARY_TOLERANCE_S,
    MULTIPLICATIVE_COLUMNS,
    Periods,
    choose_period_width_s,
    sum_orders_by_period,
)
from dispatch.experiments.regression import DistributedLagRegression, RegressionFit
from dispatch.experiments.timeline import ARM_OFFSET, RowType, Timeline
from hexcommon.t_interval import compute_t_half_width
from hexcommon.units import DAY_S, HOUR_S, MINUTE_S

# The edges of the bands of lags. The effect of a past arm is assumed to be constant within a band.
LAG_EDGES_H = (0, 0.25, 0.5, 0.75, 1, 1.5, 2, 2.5, 3, 4, 5, 6, 7, 8, 10, 12, 24)
LAG_TOLERANCE_S = 1e-6
DEFAULT_HORIZON_RULE = HorizonRule()
# With rows longer than this, carry-over is a small part of a row, so the minimum horizon is 0.
MAX_STEP_WITH_MIN_HORIZON_S = 6 * HOUR_S
MAX_FAST_ALTERNATION_S = 6 * HOUR_S
MIN_DAILY_BLOCK_S = DAY_S / 2 + MINUTE_S  # With blocks this long, the arm changes about once a day.
MULTI_DAY_BLOCK_S = 1.25 * DAY_S
# A covariate is excluded if the arms' effect on it has a lower p-value than this.
AFFECTED_COVARIATE_ALPHA = 0.002
MIN_DEGREES_OF_FREEDOM = 1.5
# The control's mean is at least this fraction of the overall mean, so that a very wide interval stays finite.
MIN_RELATIVE_CONTROL_MEAN = 0.02
# Regions share a schedule if merging them multiplies the number of runs by less than this.
MAX_MERGED_RUN_RATIO = 1.5
# The regression's clusters are whole days, half days or quarter days, depending on the number of days.
MIN_DAYS_FOR_DAY_CLUSTERS = 20
MIN_DAYS_FOR_HALF_DAY_CLUSTERS = 10
MIN_BLOCKS_PER_CLUSTER = 2
# The difference in means is clustered by day only with at least this many days.
MIN_DAY_CLUSTERS = 5


class EffectInterval(NamedTuple):
    """A relative effect with its 95% confidence interval.

    Attributes
    ----------
    effect
        The treatment's outcome divided by the control's, minus 1.
    low, high
        The lower and upper confidence limits.
    """

    effect: float
    low: float
    high: float


@dataclass(frozen=True)
class EffectEstimate:
    """The regression's estimate at one horizon.

    Attributes
    ----------
    interval
        The relative effect and its confidence interval.
    p_value
        The two-sided p-value under the null hypothesis of no effect.
    degrees_of_freedom
        Satterthwaite's degrees of freedom of the standard error.
    carry_over_s
        The horizon, which is the longest lag at which past arms were allowed to affect the outcome.
    is_truncated
        Whether the effect was still changing at that horizon, which could not be extended.
    """

    interval: EffectInterval
    p_value: float
    degrees_of_freedom: float
    carry_over_s: float
    is_truncated: bool = False


class SwitchbackEstimator:
    """The distributed-lag estimator for one log.

    Parameters
    ----------
    log
        The log of the experiment.
    carry_over_s
        A horizon to support in addition to those of `LAG_EDGES_H`, if the user specified one.

    Attributes
    ----------
    region_logs, timelines, regions
        The log, timeline and periods of each region whose arm switches. Other regions are excluded.
    lag_edges_s
        The supported horizons, which are the edges of the bands of lags.
    rows_dropped_after_gaps
        The number of rows in `region_logs` that are excluded because the preceding arms are unknown.
    regression
        The regression on `regions`.

    Raises
    ------
    NotIdentifiableError
        If the log cannot identify the effect.
    """

    def __init__(self, log: ExperimentLog, carry_over_s: float | None = None) -> None:
        check_log(log)
        all_logs, all_timelines = _split_by_schedule(log)
        check_timelines(all_timelines)
        switching_indices = [index for index, timeline in enumerate(all_timelines) if timeline.switch_count]
        self.region_logs = [all_logs[index] for index in switching_indices]
        self.timelines = [all_timelines[index] for index in switching_indices]

        self._step_s = max(timeline.step_s for timeline in self.timelines)
        self._block_s = float(np.median([timeline.block_s for timeline in self.timelines]))
        self._min_horizon_s = MIN_HORIZON_S if self._step_s <= MAX_STEP_WITH_MIN_HORIZON_S else 0
        self._lag_limits = find_lag_limits(self.timelines)
        self.lag_edges_s = _build_lag_edges_s(self._step_s, carry_over_s or 0)

        width_s = choose_period_width_s(self.timelines)
        self.regions = []
        self.rows_dropped_after_gaps = 0
        for region_log, timeline in zip(self.region_logs, self.timelines, strict=True):
            retained_log = self._drop_rows_after_gaps(region_log, timeline, carry_over_s)
            self.rows_dropped_after_gaps += len(region_log) - len(retained_log)
            self.regions.append(Periods.from_log(retained_log, timeline, width_s, self.lag_edges_s))
        check_periods(self.regions)
        self.regression = DistributedLagRegression(
            self.regions, fit_nuisance_models(self.regions), self._assign_clusters()
        )

    @property
    def has_fast_alternation(self) -> bool:
        """Whether the arms alternate regularly, several times a day."""
        return self._lag_limits.median_s <= MAX_FAST_ALTERNATION_S

    @property
    def has_order_rows(self) -> bool:
        """Whether each row is an order, in every region."""
        return all(timeline.row_type is RowType.ORDER for timeline in self.timelines)

    @cached_property
    def treatment_affected_covariates(self) -> list[str]:
        """The covariates on which the arms have an effect. Adjusting for one would hide part of the effect."""
        return [
            name
            for name, columns in self.regression.covariate_columns.items()
            if any(self._is_affected_by_treatment(column) for column in columns[MULTIPLICATIVE_COLUMNS])
        ]

    @property
    def covariates(self) -> list[str]:
        """The covariates that the estimates are adjusted for."""
        return [
            name
            for name in self.regression.covariate_columns
            if name not in self.treatment_affected_covariates
        ]

    def estimate_effect(
        self, carry_over_s: float | None = None, rule: HorizonRule = DEFAULT_HORIZON_RULE
    ) -> EffectEstimate:
        """Estimate the effect at the horizon `carry_over_s` or, if that is None, at the one that `rule` selects.

        Raise NotIdentifiableError if the effect or its standard error is not estimable at that horizon.
        """
        fits = self._fits
        if not fits:
            raise NotIdentifiableError(
                f"the arms are collinear with a trend or a covariate. {RANDOMISATION_ADVICE}"
            )
        min_horizon_s = self._get_min_horizon_s(carry_over_s)
        min_index = self._find_lag_index(min_horizon_s)
        if len(fits) <= min_index:
            raise NotIdentifiableError(
                "the arms alternate so regularly that the effect is confounded with carry-over within "
                f"{min_horizon_s / HOUR_S:g} h. If you know that carry-over ends sooner, give its length with "
                f"--carry-over. {RANDOMISATION_ADVICE}"
            )
        selected_index = min_index
        is_truncated = False
        if carry_over_s is None and self._can_select_horizon():
            candidate_count = max(min_index + 1, int(np.sum(self.lag_edges_s <= self._lag_limits.median_s)))
            selected_index, is_truncated = rule.select_horizon(
                self.regression, fits[:candidate_count], self.lag_edges_s, min_index
            )
        # Shorten the horizon until its standard error has enough degrees of freedom.
        for lag_index in range(selected_index, min_index - 1, -1):
            estimate = self._estimate_at(lag_index)
            if estimate.degrees_of_freedom < MIN_DEGREES_OF_FREEDOM:
                continue
            return replace(estimate, is_truncated=is_truncated)
        raise NotIdentifiableError(
            "the estimate depends on only one or two clusters of time, so its standard error is unknown. "
            "Run it for longer, with arms drawn at random."
        )

    def estimate_all_horizons(self) -> list[EffectEstimate]:
        """Estimate the effect at each identifiable horizon, from the shortest."""
        estimates = [self._estimate_at(lag_index) for lag_index in range(len(self._fits))]
        return [estimate for estimate in estimates if estimate.degrees_of_freedom >= MIN_DEGREES_OF_FREEDOM]

    def build_totals_log(self) -> ExperimentLog:
        """Convert a log of orders to a log of outcome totals by region and period."""
        totals = [
            sum_orders_by_period(region_log, timeline)
            for region_log, timeline in zip(self.region_logs, self.timelines, strict=True)
        ]
        combined = ExperimentLog(
            time_s=np.concatenate([log.time_s for log in totals]),
            clock_s=np.concatenate([log.clock_s for log in totals]),
            is_treated=np.concatenate([log.is_treated for log in totals]),
            outcome=np.concatenate([log.outcome for log in totals]),
            region=np.concatenate([log.region for log in totals]),
        )
        return combined.sort_by_time()

    @cached_property
    def _fits(self) -> list[RegressionFit]:
        """The fit at each of `lag_edges_s`, up to the longest horizon whose effect is estimable."""
        covariates = self.covariates
        fits = []
        for lag_index in range(np.sum(self.lag_edges_s <= self._lag_limits.max_s)):
            fit = self.regression.fit_exposures(lag_index + 1, covariates)
            if fit is None:
                break
            fits.append(fit)
        return fits

    def _get_min_horizon_s(self, carry_over_s: float | None) -> float:
        return self._min_horizon_s if carry_over_s is None else carry_over_s

    def _find_lag_index(self, horizon_s: float) -> int:
        """Return the index of the first of `lag_edges_s` that is at least `horizon_s`."""
        return int(np.searchsorted(self.lag_edges_s, horizon_s - LAG_TOLERANCE_S))

    def _can_select_horizon(self) -> bool:
        # If the arm changes once a day, the time since a switch equals the time of day, and so lags within a
        # day give no evidence of carry-over.
        return self._block_s < MIN_DAILY_BLOCK_S or self._step_s >= DAY_S

    def _is_affected_by_treatment(self, column: int) -> bool:
        """Return whether the arms have a significant effect on `column`, at horizon 0 or the minimum horizon."""
        for lag_index in {0, self._find_lag_index(self._min_horizon_s)}:
            fit = self.regression.fit_exposures(lag_index + 1, response_column=column)
            if fit is None:
                continue
            p_value = self.regression.compute_standard_error(fit).compute_p_value(fit.effect)
            if p_value < AFFECTED_COVARIATE_ALPHA:
                return True
        return False

    def _drop_rows_after_gaps(
        self, log: ExperimentLog, timeline: Timeline, carry_over_s: float | None
    ) -> ExperimentLog:
        """Under fast alternation, drop the rows within one horizon after a gap, unless that would drop all.

        The unknown arm in a gap counts as half treated. That is unbiased if arms are random. Under alternation it
        would look like a break in the pattern, and such breaks are the only evidence of carry-over.
        """
        if not self.has_fast_alternation:
            return log
        is_retained = timeline.compute_time_since_gap_s(log.time_s) >= self._get_min_horizon_s(carry_over_s)
        return log.select_rows(np.flatnonzero(is_retained)) if is_retained.any() else log

    def _estimate_at(self, lag_index: int) -> EffectEstimate:
        """Convert the fit at `lag_index`, which is relative to the overall mean, to an effect relative to control."""
        fit = self._fits[lag_index]
        exposure_count = lag_index + 1
        standard_error = self.regression.compute_standard_error(fit)
        weight = np.concatenate([periods.weight for periods in self.regions])
        exposure = np.vstack([periods.exposure[:, :exposure_count] for periods in self.regions])
        outcome = np.concatenate([periods.relative_outcome for periods in self.regions])
        treated_fractions = np.average(exposure, axis=0, weights=weight) + ARM_OFFSET
        control_mean = (
            np.average(outcome, weights=weight) - treated_fractions @ fit.coefficients[:exposure_count]
        )

        # The overall mean is observed, so a larger effect implies a smaller control mean (Fieller's method).
        half_width = standard_error.half_width
        offsets = np.array([0, -half_width, half_width])
        control_means = np.maximum(control_mean - treated_fractions[0] * offsets, MIN_RELATIVE_CONTROL_MEAN)
        effect, low, high = ((fit.effect + offsets) / control_means).tolist()
        return EffectEstimate(
            interval=EffectInterval(effect, low, high),
            p_value=standard_error.compute_p_value(fit.effect),
            degrees_of_freedom=standard_error.degrees_of_freedom,
            carry_over_s=float(self.lag_edges_s[lag_index]),
        )

    def _assign_clusters(self) -> list[np.ndarray]:
        """Return the cluster label of each region's periods.

        A cluster spans all regions. It is a day, part of a day in a short log, or a block if that is longer.
        """
        if self._block_s > MULTI_DAY_BLOCK_S:
            first_switch_day = self.timelines[0].breakpoints_s[1] // DAY_S
            days_per_block = round(self._block_s / DAY_S)
            return [(periods.day - first_switch_day) // days_per_block for periods in self.regions]
        day_count = len(np.unique(np.concatenate([periods.day for periods in self.regions])))
        if day_count >= MIN_DAYS_FOR_DAY_CLUSTERS:
            cluster_s: float = DAY_S
        elif day_count >= MIN_DAYS_FOR_HALF_DAY_CLUSTERS:
            cluster_s = DAY_S / 2
        else:
            cluster_s = DAY_S / 4
        while cluster_s < DAY_S and cluster_s < MIN_BLOCKS_PER_CLUSTER * self._block_s:
            cluster_s *= 2
        return [(periods.clock_s + DAY_BOUNDARY_TOLERANCE_S) // cluster_s for periods in self.regions]


def estimate_difference_in_means(log: ExperimentLog) -> EffectInterval:
    """Return the ratio of the arms' mean outcomes minus 1, with a cluster-robust delta-method interval.

    The clusters are days. If there are few days, or fewer runs of one arm per region than days, they are the runs.
    """
    log = log.select_rows(np.argsort(log.region, kind="stable"))
    is_treated = log.is_treated
    control_mean = log.outcome[~is_treated].mean()
    ratio = log.outcome[is_treated].mean() / control_mean
    influence = np.where(
        is_treated,
        (log.outcome - ratio * control_mean) / is_treated.sum(),
        -ratio * (log.outcome - control_mean) / (~is_treated).sum(),
    )
    scores = np.bincount(_assign_day_or_run_clusters(log), influence / control_mean)
    cluster_count = len(scores)
    degrees_of_freedom = cluster_count - 2  # Two means are estimated.
    standard_error = np.sqrt(scores @ scores * cluster_count / max(degrees_of_freedom, 1))
    half_width = compute_t_half_width(standard_error, degrees_of_freedom)
    effect = ratio - 1
    return EffectInterval(float(effect), float(effect - half_width), float(effect + half_width))


def _assign_day_or_run_clusters(log: ExperimentLog) -> np.ndarray:
    """Return each row's cluster index for the difference in means. `log` is sorted by region, then by time."""
    starts_run = np.diff(log.is_treated) | (np.diff(log.region) != 0)
    run_index = np.r_[0, np.cumsum(starts_run)]
    runs_per_region = (run_index[-1] + 1) / (log.region.max() + 1)
    days, day_index = np.unique(log.clock_s // DAY_S, return_inverse=True)
    return day_index if MIN_DAY_CLUSTERS <= len(days) <= runs_per_region else run_index


def _split_by_schedule(log: ExperimentLog) -> tuple[list[ExperimentLog], list[Timeline]]:
    """Return each region's log and timeline. Regions of orders are merged if all follow one schedule."""
    logs = log.split_by_region()
    timelines = [Timeline.from_log(region_log) for region_log in logs]
    if len(logs) > 1 and any(timeline.row_type is not RowType.PERIOD for timeline in timelines):
        merged_log = log.merge_regions()
        merged_timeline = Timeline.from_log(merged_log)
        run_limit = MAX_MERGED_RUN_RATIO * max(timeline.run_count for timeline in timelines)
        if not merged_timeline.has_concurrent_arms and merged_timeline.run_count < run_limit:
            return [merged_log], [merged_timeline]
    return logs, timelines


def _build_lag_edges_s(step_s: float, carry_over_s: float) -> np.ndarray:
    """Return `LAG_EDGES_H`, `carry_over_s` and the whole days before it, rounded up to multiples of `step_s`."""
    edges_s = np.r_[HOUR_S * np.array(LAG_EDGES_H), np.arange(0, carry_over_s, DAY_S), carry_over_s]
    if step_s:
        edges_s = np.ceil((edges_s / step_s).round(9)) * step_s
    return np.unique(edges_s)
