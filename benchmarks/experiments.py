"""Measure the accuracy and speed of the analysis and planning of experiments. Everything runs in one process.

python -m benchmarks.experiments logs [REPEATS [FIRST_SEED]]        type I error and coverage, on synthetic logs
python -m benchmarks.experiments designs [TREATMENT [FIRST_SEED]]   the recommended design, on independent days
python -m benchmarks.experiments speed                              the CPU time of `analyse_experiment`
python -m benchmarks.experiments tune [REPEATS]                     horizon rules, on seeds reserved for tuning
"""

import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from enum import Enum, auto
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import dispatch
from benchmarks.markdown_table import print_header, print_row
from dispatch.experiments.designs import ALTERNATING_DAYS, ALTERNATING_HOURS, SwitchbackDesign
from dispatch.experiments.estimators import EffectInterval, SwitchbackEstimator, estimate_difference_in_means
from dispatch.experiments.horizon import HorizonRule
from dispatch.experiments.identifiability import NotIdentifiableError
from dispatch.experiments.log import ExperimentLog
from dispatch.experiments.log_reader import read_log
from dispatch.experiments.scoring import DIFFERENCE_IN_MEANS
from dispatch.results.metric_formatting import format_gain
from hexcommon.units import DAY_MIN, HOUR_MIN
from tests.dispatch.experiments.synthetic_logs import generate_log

EFFECT = 0.08
SIGNIFICANCE_LEVEL = 0.05
FIRST_TUNING_SEED = 1_000_000
# The arguments of `generate_log`. Its default is 14 days of random hourly blocks, with one row per half hour and an
# effect that builds up over 2 h. The index of a case is part of its seeds, so add new cases at the end.
LOG_CASES: dict[str, dict[str, Any]] = {
    "Random hours": {},
    "A row an hour, 28 days": {"period_min": 60, "days": 28},
    "5 days": {"days": 5},
    "Blocks of 15 min": {"block_min": 15, "period_min": 15},
    "Blocks of 4 h": {"block_min": 240},
    "Blocks of 30 min to 3 h": {"kind": "irregular"},
    "A quarter treated": {"kind": "a quarter treated"},
    "Alternating hours, flipped daily": {"kind": "flipped daily"},
    "Alternating 160 min": {"kind": "alternating", "block_min": 160, "period_min": 20},
    "Alternating days": {"kind": "alternating", "block_min": DAY_MIN},
    "Random days, a row a day, 56 days": {"block_min": DAY_MIN, "period_min": DAY_MIN, "days": 56},
    "A row an order, 1,000 a day": {"orders_per_day": 1000},
    "200 orders a day, uneven blocks": {"orders_per_day": 200, "kind": "irregular"},
    "Orders with Pareto tails": {"orders_per_day": 1000, "tails": 2.5},
    "Periods and days with Student's tails": {"tails": 2.5},
    "Closed nights, outages, lost rows": {"open_h": (7, 23), "missing": 0.1},
    "Strong trend, weekly cycle and day shocks": {"trend": 0.03, "weekly": 0.3, "day_shock": 0.25},
    "Noise that lasts half a day": {"drift": 0.15, "drift_h": 12, "noise": 0.01},
    "3 regions with common shocks": {"regions": 3, "period_min": 60},
    "3 regions on one schedule": {"regions": 3, "period_min": 60, "shared_schedule": True},
    "A covariate": {"covariate": True},
    "An effect mostly at the peaks": {"peak_only": True},
    "A loss first, then a gain": {"build_up": "a loss first"},
    "An effect with a half-life of 1 h": {"build_up": "half-life 1 h"},
    "No effect for 3 h": {"build_up": "after 3 h"},
    "An effect that builds up over 6 h": {"build_up": "over 6 h"},
}
# Without an effect, a case that sets one of these arguments is the same as the first case.
EFFECT_SHAPE_ARGUMENTS = {"build_up", "peak_only"}
SPEED_CASES: list[dict[str, Any]] = [
    {},
    {"days": 365},
    {"regions": 100, "days": 28},
    {"orders_per_day": 200_000, "days": 28},
]
CITY_SETTINGS = {"city.orders_per_day": 30_000, "city.day_shocks": 0.1, "fleet.drivers": 420}
BLOCK_LENGTHS_MIN = (30, 60, 120, 240, 360)


class Replication(NamedTuple):
    """One synthetic log, with its estimator."""

    log: ExperimentLog
    estimator: SwitchbackEstimator
    true_effect: float

    def is_covered_by(self, interval: EffectInterval) -> bool:
        return interval.low <= self.true_effect <= interval.high


class EffectOnset(Enum):
    """The groups of logs on which a horizon rule is scored. A fast effect is complete within 2 h."""

    NONE = auto()
    FAST = auto()
    SLOW = auto()


def generate_replications(case_name: str, effect: float, seeds: range) -> Iterator[Replication]:
    """Yield a replication of a case for each of `seeds`, except those whose effect is not identifiable."""
    case_index = list(LOG_CASES).index(case_name)
    for seed in seeds:
        table, true_effect = generate_log([seed, case_index, bool(effect)], effect, **LOG_CASES[case_name])
        log = read_log(
            table, columns={}, covariates=None, control=None, timezone=None, date_order=None, decimal=None
        ).log
        try:
            estimator = SwitchbackEstimator(log)
            estimator.estimate_effect()
        except NotIdentifiableError:
            continue
        yield Replication(log, estimator, true_effect)


def print_coverage_row(case_name: str, type_one_error: str, seeds: range) -> int:
    """Print the row of a case, and return the number of its logs whose effect is identifiable."""
    half_widths = []
    coverage_rows = []
    for replication in generate_replications(case_name, EFFECT, seeds):
        default_interval = replication.estimator.estimate_effect().interval
        intervals = (
            default_interval,
            estimate_difference_in_means(replication.log),
            replication.estimator.estimate_effect(carry_over_s=0).interval,
        )
        half_widths.append((default_interval.high - default_interval.low) / 2)
        coverage_rows.append([replication.is_covered_by(interval) for interval in intervals])
    default_coverage, difference_in_means_coverage, no_carry_over_coverage = np.mean(coverage_rows, axis=0)
    print_row(
        case_name,
        type_one_error,
        f"{default_coverage:.0%}",
        f"{np.median(half_widths):.1%}",
        f"{difference_in_means_coverage:.0%}",
        f"{no_carry_over_coverage:.0%}",
    )
    return len(half_widths)


def print_error_rates(repeat_count: str = "300", first_seed: str = "0") -> None:
    """Print the type I error and the coverage for each of LOG_CASES."""
    seeds = range(int(first_seed), int(first_seed) + int(repeat_count))
    print_header(
        "Log", "Type I error", "Coverage", "Half-width", "Difference in means", "With `--carry-over 0`"
    )
    all_rejections = []
    unidentifiable_count = 0
    for case_name, arguments in LOG_CASES.items():
        rejections = []
        if EFFECT_SHAPE_ARGUMENTS.isdisjoint(arguments):
            for replication in generate_replications(case_name, 0.0, seeds):
                rejections.append(replication.estimator.estimate_effect().p_value < SIGNIFICANCE_LEVEL)
            unidentifiable_count += len(seeds) - len(rejections)
        all_rejections += rejections
        type_one_error = f"{np.mean(rejections):.1%}" if rejections else ""
        identifiable_count = print_coverage_row(case_name, type_one_error, seeds)
        unidentifiable_count += len(seeds) - identifiable_count
    print(
        f"\nType I error: {np.mean(all_rejections):.1%} of {len(all_rejections):,} logs. "
        f"Not identifiable: {unidentifiable_count}."
    )


def print_design_scores(treatment: str = "mdp", first_seed: str = "0") -> None:
    """Select a design on one history of the city, and score it on another in which the policy learns anew."""
    policies = ["closest", treatment]
    seed = int(first_seed)
    selection_plan = dispatch.plan_experiment(policies=policies, settings=CITY_SETTINGS, jobs=1, seed=seed)
    recommended_key = (selection_plan.design, selection_plan.estimator)
    random_hours = SwitchbackDesign(HOUR_MIN)
    blocks_min = [
        block_min
        for block_min in BLOCK_LENGTHS_MIN
        if SwitchbackDesign(block_min).name in (random_hours.name, selection_plan.design)
    ]
    scoring_plan = dispatch.plan_experiment(
        policies=policies, settings=CITY_SETTINGS, jobs=1, seed=seed + 1, blocks_min=blocks_min
    )
    scores = scoring_plan.table.set_index(["design", "estimator"])
    print(
        f"The true effect is {format_gain(*scoring_plan.truth)}. Recommended: {', '.join(recommended_key)}."
    )

    baseline_keys = [(random_hours.name, "no carry-over"), (ALTERNATING_DAYS.name, "no carry-over + CUPED")]
    print_header("Design", "Estimator", "Bias (se)", "RMSE", "Coverage", "Power")
    for _, row in scoring_plan.table.iterrows():
        key = (row.design, row.estimator)
        if (
            row.design == selection_plan.design
            or row.estimator == DIFFERENCE_IN_MEANS
            or key in baseline_keys
        ):
            bias = f"{100 * row.bias:+.1f} ({100 * row.bias_se:.1f})"
            print_row(*key, bias, f"{100 * row.rmse:.2f}", f"{row.coverage:.0%}", f"{row.power:.0%}")
    print()
    for design in (random_hours, ALTERNATING_HOURS):
        rmse_ratio = scores.rmse[recommended_key] / scores.rmse[design.name, DIFFERENCE_IN_MEANS]
        print(
            f"The recommended RMSE is {rmse_ratio:.2f} of that of {design.name} with the {DIFFERENCE_IN_MEANS}."
        )


def print_analysis_times() -> None:
    with tempfile.TemporaryDirectory() as directory:
        log_path = Path(directory, "log.csv")
        # The first case runs twice, because its first time includes the imports.
        for arguments in [SPEED_CASES[0], *SPEED_CASES]:
            table, _ = generate_log(0, EFFECT, **arguments)
            table.to_csv(log_path, index=False)
            start_s = time.process_time()
            dispatch.analyse_experiment(log_path)
            print(f"{arguments}: {len(table):,} rows, {time.process_time() - start_s:.2f} s", flush=True)


def build_horizon_rules() -> dict[str, HorizonRule]:
    """Return the candidate rules, each labelled with its default horizon and its two thresholds."""
    extensions = HorizonRule().default_extensions
    extensions_by_horizon = {"2 h": extensions[1:], "3 h": extensions}
    return {
        f"{horizon}, {recent_threshold}, {lookahead_threshold}": HorizonRule(
            extensions_by_horizon[horizon], recent_threshold, lookahead_threshold
        )
        for horizon, recent_threshold, lookahead_threshold in product(
            extensions_by_horizon, (1.5, 2, 2.5), (3, 3.5)
        )
    }


def classify_onset(case_name: str, effect: float) -> EffectOnset:
    if not effect:
        return EffectOnset.NONE
    if LOG_CASES[case_name].get("build_up") in (None, "a loss first"):
        return EffectOnset.FAST
    return EffectOnset.SLOW


def print_horizon_rule_scores(repeat_count: str = "40") -> None:
    seeds = range(FIRST_TUNING_SEED, FIRST_TUNING_SEED + int(repeat_count))
    rules = build_horizon_rules()
    misses = defaultdict(list)
    squared_errors = defaultdict(list)
    for case_name, effect in product(LOG_CASES, (0.0, EFFECT)):
        onset = classify_onset(case_name, effect)
        for replication in generate_replications(case_name, effect, seeds):
            for label, rule in rules.items():
                interval = replication.estimator.estimate_effect(rule=rule).interval
                misses[label, onset].append(not replication.is_covered_by(interval))
                squared_errors[label, onset].append((interval.effect - replication.true_effect) ** 2)

    print("Each entry is the fraction of intervals that miss the true effect, and the RMSE.")
    print_header(
        "Horizon, recent and lookahead thresholds", "No effect", "An effect within 2 h", "Slower effects"
    )
    for label in rules:
        scores = [
            f"{np.mean(misses[label, onset]):.1%} {np.mean(squared_errors[label, onset]) ** 0.5:.2%}"
            for onset in EffectOnset
        ]
        print_row(label, *scores)


SECTIONS: dict[str, Callable[..., None]] = {
    "logs": print_error_rates,
    "designs": print_design_scores,
    "speed": print_analysis_times,
    "tune": print_horizon_rule_scores,
}


def main(section: str, *arguments: str) -> None:
    SECTIONS[section](*arguments)
    print(f"{time.process_time():.0f} CPU seconds")


if __name__ == "__main__":
    main(*sys.argv[1:])
