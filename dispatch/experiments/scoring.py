"""Monte Carlo evaluation of each design and estimator: bias, RMSE, coverage and power."""

from collections import defaultdict
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import ndtri

from dispatch.experiments.design_outcomes import DesignOutcomes
from dispatch.experiments.designs import ALTERNATING_HOURS, Design, SplitDesign
from dispatch.experiments.estimators import EffectInterval, SwitchbackEstimator, estimate_difference_in_means
from dispatch.experiments.identifiability import NotIdentifiableError
from dispatch.experiments.log import ExperimentLog
from dispatch.experiments.resampling import COVARIATE_NAME, ResamplingPool
from dispatch.results.intervals import paired_gain
from hexcommon.errors import InputError
from hexcommon.units import DAYS_PER_WEEK

DIFFERENCE_IN_MEANS = "difference in means"
# The estimators of a switchback, each with the options of `dispatch experiment analyse` that select it.
ESTIMATOR_OPTIONS = {
    DIFFERENCE_IN_MEANS: None,
    "no carry-over": "--carry-over 0 --covariates none",
    "no carry-over + CUPED": f"--carry-over 0 --covariates {COVARIATE_NAME}",
    "carry-over": "--covariates none",
    "carry-over + CUPED": f"--covariates {COVARIATE_NAME}",
}
TARGET_POWER = 0.8
MIN_EXPERIMENT_DAYS = DAYS_PER_WEEK  # An experiment should include every day of the week.
MIN_COVERAGE = 0.88  # This is 90%, minus the sampling error of estimating it from about 200 experiments.
MAX_UNIDENTIFIED_FRACTION = 0.05
_ROUNDING_TOLERANCE = 1e-12


def score_design(pool: ResamplingPool, design: Design, repeats: int, seed: int) -> list[dict[str, object]]:
    """Score `design` on `repeats` experiments from `pool`, and return a row for each estimator.

    An estimator is omitted unless it gives an estimate for most of the experiments. A switchback's experiments
    are drawn in antithetic pairs, which have the same days and exchanged arms. The variation of a pair's mean
    error gives `bias_se`, the sampling error of the bias that comes from simulating few days.
    """
    rng = np.random.default_rng([seed, *design.name.encode()])
    intervals: dict[str, list[EffectInterval]] = defaultdict(list)
    mean_errors: dict[str, list[float]] = defaultdict(list)
    experiment_count = 0
    while experiment_count < repeats:
        days = pool.draw_days(rng)
        experiments = _run_experiments(pool, design, days, rng)
        experiment_count += len(experiments)
        control_income, treatment_income = np.sum([day.global_incomes for day in days], axis=0)
        for estimator in ESTIMATOR_OPTIONS:
            if all(estimator in estimates for estimates in experiments):
                new_intervals = [estimates[estimator] for estimates in experiments]
                intervals[estimator] += new_intervals
                mean_effect = np.mean([interval.effect for interval in new_intervals])
                mean_errors[estimator].append(mean_effect + 1 - treatment_income / control_income)

    true_effect = pool.global_effect.effect
    day_count = len(pool.experiment_dates)
    rows: list[dict[str, object]] = []
    for estimator in ESTIMATOR_OPTIONS:
        if len(intervals[estimator]) <= experiment_count / 2:
            continue
        scores = compute_scores(np.array(intervals[estimator]), true_effect, day_count, experiment_count)
        errors = mean_errors[estimator]
        bias_se = np.std(errors) * np.sqrt(day_count / len(pool.days) + 1 / len(errors))
        rows.append({"design": design.name, "estimator": estimator, **scores, "bias_se": bias_se})
    return rows


def compute_scores(
    intervals: np.ndarray, true_effect: float, day_count: int, experiment_count: int
) -> dict[str, float]:
    """Score the estimates of `experiment_count` experiments of `day_count` days against `true_effect`.

    `intervals` has a row of effect, lower limit and upper limit for each experiment that gave an estimate. The
    other experiments count against the power.
    """
    effects, lows, highs = intervals.T
    mean_effect = effects.mean()
    effect_sd = effects.std()
    covers_truth = (lows <= true_effect + _ROUNDING_TOLERANCE) & (true_effect - _ROUNDING_TOLERANCE <= highs)
    true_sign = 1 if true_effect >= 0 else -1
    detects_effect = np.minimum(true_sign * lows, true_sign * highs) > _ROUNDING_TOLERANCE

    required_days = np.nan
    if mean_effect * true_effect > 0:
        # Both the standard deviation and the half-width are proportional to 1 / sqrt(days).
        half_width = np.median(highs - lows) / 2
        minimum_detectable_effect = half_width + ndtri(TARGET_POWER) * effect_sd
        required_days = day_count * (minimum_detectable_effect / mean_effect) ** 2
    return {
        "estimate": mean_effect,
        "bias": mean_effect - true_effect,
        "sd": effect_sd,
        "rmse": np.sqrt(np.mean((effects - true_effect) ** 2)),
        "coverage": np.mean(covers_truth),
        "power": np.sum(detects_effect) / experiment_count,
        "days_needed": np.maximum(np.ceil(required_days), MIN_EXPERIMENT_DAYS),
        "refused": 1 - len(effects) / experiment_count,
    }


def run_estimators(log: ExperimentLog) -> dict[str, EffectInterval]:
    """Return the estimate of each of `ESTIMATOR_OPTIONS` for which `log` identifies the effect."""
    estimates = {}
    if log.is_treated.any() and not log.is_treated.all():
        estimates[DIFFERENCE_IN_MEANS] = estimate_difference_in_means(log)
    logs_by_suffix = {"": replace(log, covariates={}), " + CUPED": log}
    for suffix, estimator_log in logs_by_suffix.items():
        with suppress(NotIdentifiableError):
            estimator = SwitchbackEstimator(estimator_log, carry_over_s=0)
            estimates[f"no carry-over{suffix}"] = estimator.estimate_effect(carry_over_s=0).interval
            # The estimator can be reused, except under fast alternation, where its rows depend on the horizon.
            if estimator.has_fast_alternation:
                estimator = SwitchbackEstimator(estimator_log)
            estimates[f"carry-over{suffix}"] = estimator.estimate_effect().interval
    return estimates


def recommend_design(scores: pd.DataFrame) -> pd.Series:
    """Return the row of `scores` with the lowest RMSE among switchbacks with at least `MIN_COVERAGE`.

    If there is none, return the one with the highest coverage. The difference in means is never recommended,
    because adjusting for the time of day is at least as good. Neither are alternating hours, because their real
    log could not show whether the simulator was right about carry-over.
    """
    eligible = scores[
        (scores["estimator"] != DIFFERENCE_IN_MEANS)
        & (scores["design"] != ALTERNATING_HOURS.name)
        & (scores["refused"] < MAX_UNIDENTIFIED_FRACTION)
    ]
    if eligible.empty:
        raise InputError("No design identifies the effect in so few days. Increase --length.")
    candidates = eligible[eligible["coverage"] >= min(MIN_COVERAGE, eligible["coverage"].max())]
    return candidates.loc[candidates["rmse"].idxmin()]


def _run_experiments(
    pool: ResamplingPool, design: Design, days: list[DesignOutcomes], rng: np.random.Generator
) -> list[dict[str, EffectInterval]]:
    """Return the estimates, by estimator, of one split experiment or of a pair of switchbacks on `days`."""
    if isinstance(design, SplitDesign):
        control_incomes, treatment_incomes = np.array([day.split_incomes[design] for day in days]).T
        interval = EffectInterval(*paired_gain(treatment_incomes, control_incomes, relative=True))
        return [{DIFFERENCE_IN_MEANS: interval}]
    first_arms = design.draw_arms(rng, len(days))[:, 0]
    return [run_estimators(pool.build_log(design, days, arms)) for arms in (first_arms, ~first_arms)]
