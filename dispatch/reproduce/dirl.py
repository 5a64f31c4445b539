"""The studies of Hu, Li, Shi, Wu and Fryzlewicz, "Doubly inhomogeneous reinforcement learning" (arXiv 2211.03983).

The published values are means of the 20 replications that are stored with the authors' code.
"""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.metrics import adjusted_rand_score

from dispatch.reproduce.replications import Replications, compute_standard_error
from stationarity import World, change_point_error, cluster_subjects, designs, run_online, selectors
from stationarity.environments.environment import draw_poisson_changes

CHANGE_SHAPES = ("abrupt", "smooth")
METHODS = ("selected", "oracle", "doubly homogeneous", "homogeneous", "stationary")
# The mean online reward of each of METHODS, by design.
PUBLISHED_ONLINE_REWARDS = {
    "abrupt": (0.162, 0.174, 0.026, 0.049, 0.030),
    "smooth": (0.160, 0.166, 0.029, 0.057, 0.030),
    "same sign": (0.537, 0.598, 0.685, 0.495, 0.685),
    "semi-synthetic": (np.nan,) * len(METHODS),
}
PUBLISHED_ACCURACY_COLUMN = "published error / ARI"
GROUP_CHANGE_PROBABILITY = 0.5


class _ClusteringCase(NamedTuple):
    """The `options` of `cluster_subjects`, with the published change-point error and adjusted Rand index."""

    name: str
    options: dict[str, Any]
    published_abrupt: str
    published_smooth: str


def run_clustering_study(replications: Replications) -> pd.DataFrame:
    """Measure clustering accuracy on two groups with opposite changes, and on one stationary group."""
    rows = []
    for shape in CHANGE_SHAPES:
        is_smooth = shape == "smooth"
        environment = designs.two_groups(smooth=is_smooth)
        for case in _list_clustering_cases(environment):
            row = _measure_accuracy(replications, f"{shape}, {case.name}", environment, case.options)
            row[PUBLISHED_ACCURACY_COLUMN] = case.published_smooth if is_smooth else case.published_abrupt
            rows.append(row)
    stationary_environment = designs.one_dimensional(3, subjects=50, steps=49, changes=())
    row = _measure_accuracy(replications, "one stationary group", stationary_environment, {})
    row[PUBLISHED_ACCURACY_COLUMN] = ""
    rows.append(row)
    return pd.DataFrame(rows)


def run_building_block_study(replications: Replications) -> pd.DataFrame:
    """Measure clustering accuracy on the building blocks and the semi-synthetic design.

    No values were published for this study.
    """
    environments = {name: designs.building_block(name) for name in designs.BLOCKS}
    for signal in (2, 1, 0.6):
        for shape in CHANGE_SHAPES:
            environment = designs.semi_synthetic(signal=signal, smooth=shape == "smooth")
            environments[f"semi-synthetic {signal}, {shape}"] = environment
    return pd.DataFrame(
        _measure_accuracy(replications, name, environment, {}) for name, environment in environments.items()
    )


def run_online_study(replications: Replications, adjust: bool = True) -> pd.DataFrame:
    """Compare the mean online reward of one policy per cluster with that of each competing method.

    `adjust` enables the adjustment for nuisance effects.
    """
    rows = []
    for design, published_rewards in PUBLISHED_ONLINE_REWARDS.items():
        rewards = replications.run_configuration(design, partial(_compute_online_rewards, design, adjust))
        selected_rewards = rewards[:, METHODS.index("selected")]
        for method, method_rewards, published in zip(METHODS, rewards.T, published_rewards, strict=True):
            differences = selected_rewards - method_rewards
            rows.append(
                {
                    "design": design,
                    "method": method,
                    "reward": method_rewards.mean(),
                    "our lead": differences.mean(),
                    "s.e.": compute_standard_error(differences),
                    "published reward": published,
                }
            )
    return pd.DataFrame(rows)


def _list_clustering_cases(environment: World) -> list[_ClusteringCase]:
    true_start = {"starts": [environment.change_points], "clusters": 2}
    no_change_start = {"starts": [0], "clusters": 2}
    random_start = {"starts": "random", "clusters": 2}
    return [
        _ClusteringCase("default", {}, "0.038 / 0.803", "0.070 / 0.790"),
        _ClusteringCase("method='paper'", {"method": "paper"}, "0.038 / 0.803", "0.070 / 0.790"),
        _ClusteringCase("K = 1", {"clusters": 1}, "0.200 / 0", "0.200 / 0"),
        _ClusteringCase("K = 3", {"clusters": 3}, "0.081 / 0.525", "0.111 / 0.536"),
        _ClusteringCase("K = 4", {"clusters": 4}, "0.139 / 0.343", "0.188 / 0.317"),
        _ClusteringCase("true start", true_start, "0.027 / 0.896", "0.063 / 0.856"),
        _ClusteringCase("no-change start", no_change_start, "0.071 / 0.596", "0.102 / 0.595"),
        _ClusteringCase("random start", random_start, "0.074 / 0.561", "0.094 / 0.645"),
    ]


def _measure_accuracy(
    replications: Replications, name: str, environment: World, options: dict[str, Any]
) -> dict[str, Any]:
    """Return the table row `name`, with the mean of each score of `_score_clustering`."""
    scores = replications.run_configuration(name, partial(_score_clustering, environment, options))
    error, rand_index, has_correct_count, is_exact = scores.T
    return {
        "run": name,
        "error": error.mean(),
        "ARI": rand_index.mean(),
        "ARI s.e.": compute_standard_error(rand_index),
        "right K": has_correct_count.mean(),
        "all exact": is_exact.mean(),
    }


def _score_clustering(environment: World, options: dict[str, Any], seed: int) -> list[float]:
    """Cluster one sampled panel, and score the result against the true clusters and change points."""
    panel = environment.sample(seed)
    if options.get("starts") == "random":
        options = options | {"starts": [np.random.default_rng(seed).integers(panel.n_steps - 1)]}
    clustering = cluster_subjects(panel, seed=seed, **options)
    error = change_point_error(clustering.change_points, environment.change_points, panel.n_steps)
    rand_index = adjusted_rand_score(environment.labels, clustering.labels)
    has_correct_count = clustering.n_clusters == environment.labels.max() + 1
    is_exact = error == 0 and rand_index == 1
    return [error, rand_index, has_correct_count, is_exact]


def _compute_online_rewards(design: str, adjust: bool, seed: int) -> list[float]:
    """Return the mean online reward of each of `METHODS` in one replication of `design`."""
    if design == "semi-synthetic":
        logged_steps = 100
        total_steps = 400
        later_changes = _draw_group_changes(logged_steps, total_steps, mean_interval=60, seed=seed)
        environment = designs.semi_synthetic(steps=total_steps, later_changes=later_changes)
    else:
        logged_steps = 50
        total_steps = 250
        subject_count = 50
        first_changes, second_changes = _draw_group_changes(
            logged_steps, total_steps, mean_interval=40, seed=seed
        )
        change_points = ([34, *first_changes], [14, *second_changes])
        slopes = (0.1, 0.9) if design == "same sign" else (-0.5, 0.5)
        environment = designs.two_groups(
            subject_count, total_steps, change_points, smooth=design == "smooth", slopes=slopes
        )
    data_selectors = [
        selectors.rectangles(seed=seed, adjust=adjust),
        selectors.oracle(environment),
        selectors.overall(),
        selectors.homogeneous(seed=seed, adjust=adjust),
        selectors.stationary(seed=seed, adjust=adjust),
    ]
    run_selector = partial(
        run_online,
        environment,
        logged=logged_steps,
        seed=seed,
        depths=(3, 5),
        leaves=(50, 60, 70),
        adjust=adjust,
    )
    return [run_selector(selector).mean_reward for selector in data_selectors]


def _draw_group_changes(start: int, stop: int, mean_interval: int, seed: int) -> tuple[list[int], list[int]]:
    """Draw two groups' change points between `start` and `stop`, by thinning one shared sequence of events."""
    events = np.array(draw_poisson_changes(start, stop, mean_interval, seed))
    rng = np.random.default_rng([seed, 2])
    first_changes = events[rng.random(len(events)) < GROUP_CHANGE_PROBABILITY]
    second_changes = events[rng.random(len(events)) < GROUP_CHANGE_PROBABILITY]
    return first_changes.tolist(), second_changes.tolist()
