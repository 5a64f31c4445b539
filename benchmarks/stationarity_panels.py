"""Measure the size, power and coverage of the stationarity defaults, on panels shaped like real ones.

    OPENBLAS_NUM_THREADS=1 python benchmarks/stationarity_panels.py size power papers coverage --jobs 4

The reported results use seeds from 100,000. Tune on other seeds, with --seed 0.
"""

import argparse
import time
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from itertools import product
from typing import NamedTuple

from sklearn.metrics import adjusted_rand_score

from dispatch.reproduce.replications import Replications
from dispatch.study.workers import open_workers
from stationarity import (
    Rule,
    SyntheticStudy,
    Value,
    World,
    choose_data,
    cluster_subjects,
    cusum_test,
    designs,
    evaluate_recommendation,
    recommend,
)

SIGNIFICANCE_LEVEL = 0.05
RECENT_STEP_COUNT = 28
BASE_STUDY = SyntheticStudy()
# It has common time effects, weekly seasonality and subject fixed effects.
NUISANCE_STUDY = replace(BASE_STUDY, shocks=0.4, weekends=0.8, levels=2)
HARD_STUDY = replace(NUISANCE_STUDY, levels=1, states_too=1, persistence=0.6, ragged=True, dated=False)
STATIONARY_STUDIES = {
    "shocks": replace(BASE_STUDY, shocks=0.4),
    "weekends": replace(BASE_STUDY, weekends=0.8),
    "levels": replace(BASE_STUDY, levels=2),
    "all three": NUISANCE_STUDY,
    "hard": HARD_STUDY,
    "hourly": replace(NUISANCE_STUDY, hourly=True, subjects=12, steps=336, persistence=0.3),
    "shocks to the effect": replace(NUISANCE_STUDY, effect_shocks=0.4),
    "a category": replace(NUISANCE_STUDY, category=True, persistence=0.8),
}
NONSTATIONARY_STUDIES = {
    "effect": replace(BASE_STUDY, change="effect", size=0.3),
    "effect, levels": replace(BASE_STUDY, change="effect", size=0.3, levels=2),
    "effect, all three": replace(NUISANCE_STUDY, change="effect", size=0.3),
    "step": replace(BASE_STUDY, change="step", size=0.2),
    "step, levels": replace(BASE_STUDY, change="step", size=0.2, levels=2),
    "large step, all three": replace(NUISANCE_STUDY, change="step", size=0.6),
    "large step, hard": replace(HARD_STUDY, change="step", size=1),
}
COVERAGE_STUDIES = {"base": BASE_STUDY, "all three": NUISANCE_STUDY, "hard": HARD_STUDY}


class Section(NamedTuple):
    """The description of some metrics and, for each design, the function from a seed to their values."""

    metrics_description: str
    replicators: dict[str, Callable[[int], list[float]]]


def replicate_test(study: SyntheticStudy, draw_count: int, seed: int) -> list[float]:
    """Return whether the CUSUM test rejects stationarity."""
    result = cusum_test(study.sample(seed), seed=seed, draws=draw_count)
    return [result.p_value <= SIGNIFICANCE_LEVEL]


def replicate_test_and_clustering(study: SyntheticStudy, draw_count: int, seed: int) -> list[float]:
    """Return whether the test rejects, and whether the clustering finds a change point and several clusters."""
    clustering = cluster_subjects(study.sample(seed), seed=seed)
    has_change_point = any(rectangle.start for rectangle in clustering.rectangles)
    return [*replicate_test(study, draw_count, seed), has_change_point, clustering.n_clusters > 1]


def replicate_adjustment(environment: World, window: int, draw_count: int, seed: int) -> list[float]:
    """Return whether the test rejects, and its CPU seconds, with the nuisance adjustment and then without it."""
    panel = environment.sample(seed)
    metrics: list[float] = []
    for adjust in (True, False):
        start_s = time.process_time()
        result = cusum_test(panel, window, seed=seed, draws=draw_count, adjust=adjust)
        metrics += [result.p_value <= SIGNIFICANCE_LEVEL, time.process_time() - start_s]
    return metrics


def replicate_clustering(environment: World, seed: int) -> list[float]:
    """Return the adjusted Rand index between the estimated and the true clusters."""
    clustering = cluster_subjects(environment.sample(seed), seed=seed)
    return [adjusted_rand_score(environment.labels, clustering.labels)]


@cache
def compute_true_value(study: SyntheticStudy, rule: Rule | None) -> float:
    """Return the value of `rule` in `study`, or that of the logging policy if `rule` is None."""
    return study.value(rule)


def is_covered(true_value: float, estimate: Value) -> bool:
    lower_bound, upper_bound = estimate.interval
    return lower_bound <= true_value <= upper_bound


def replicate_evaluation(study: SyntheticStudy, seed: int) -> list[float]:
    """Return the coverage and the errors of the off-policy evaluation of the recommended policy."""
    panel = study.sample(seed)
    recommendation = recommend(panel, choose_data(panel, last=RECENT_STEP_COUNT), seed=seed)
    estimates = evaluate_recommendation(panel, recommendation).overall
    value_estimate = estimates.values["recommended"]
    gain_estimate = estimates.gains["logged"]
    true_value = compute_true_value(study, recommendation.groups[0].rule)
    true_logged_value = compute_true_value(study, None)
    true_gain = true_value - true_logged_value
    _, gain_upper_bound = gain_estimate.interval
    return [
        is_covered(true_value, value_estimate),
        is_covered(true_logged_value, estimates.values["logged"]),
        is_covered(true_gain, gain_estimate),
        value_estimate.estimate - true_value,
        gain_upper_bound - gain_estimate.estimate,
        true_gain,
    ]


def build_sections(draw_count: int) -> dict[str, Section]:
    """Return the sections by name. Each test uses `draw_count` bootstrap draws."""
    paper_replicators: dict[str, Callable[[int], list[float]]] = {}
    for subject_count, setting in product((25, 100), range(1, 5)):
        environment = designs.one_dimensional(setting, subject_count)
        name = f"setting {setting}, N = {subject_count}"
        paper_replicators[name] = partial(replicate_adjustment, environment, 55, draw_count)
    paper_replicators["IHS-like"] = partial(replicate_adjustment, designs.ihs_like(), 30, draw_count)
    return {
        "size": Section(
            "test rejects, clustering finds a change point, and several clusters",
            {
                name: partial(replicate_test_and_clustering, study, draw_count)
                for name, study in STATIONARY_STUDIES.items()
            },
        ),
        "power": Section(
            "test rejects",
            {
                name: partial(replicate_test, study, draw_count)
                for name, study in NONSTATIONARY_STUDIES.items()
            },
        ),
        "papers": Section("power and CPU seconds by default, then with adjust=False", paper_replicators),
        "clusters": Section(
            "adjusted Rand index",
            {
                "abrupt": partial(replicate_clustering, designs.two_groups()),
                "smooth": partial(replicate_clustering, designs.two_groups(smooth=True)),
            },
        ),
        "coverage": Section(
            "coverage of the value, the logged value and the gain; bias; the gain's half-width; the true gain",
            {name: partial(replicate_evaluation, study) for name, study in COVERAGE_STUDIES.items()},
        ),
    }


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="+", choices=["size", "power", "papers", "clusters", "coverage"])
    parser.add_argument("--only", action="append", help="Run only this design. Repeatable.")
    parser.add_argument("--replications", type=int, default=500)
    parser.add_argument("--seed", type=int, default=100_000)
    parser.add_argument("--draws", type=int, default=2000)
    parser.add_argument("--jobs", type=int, default=1)
    return parser.parse_args()


def main() -> None:
    arguments = parse_arguments()
    sections = build_sections(arguments.draws)
    with open_workers(arguments.jobs) as workers:
        replications = Replications(arguments.replications, arguments.seed, workers)
        for section_name in arguments.sections:
            section = sections[section_name]
            print(f"{section_name}, {arguments.replications} replications: {section.metrics_description}")
            for design_name, replicator in section.replicators.items():
                if arguments.only and design_name not in arguments.only:
                    continue
                means = replications.run_configuration(design_name, replicator).mean(axis=0)
                print(f"  {design_name:24}", *(f"{mean:7.3f}" for mean in means), flush=True)


if __name__ == "__main__":
    main()
