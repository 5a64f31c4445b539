"""The policy-learning studies of Li, Shi, Wu and Fryzlewicz (arXiv 2203.01707).

Each study compares the policy that is learnt from the segment which the CUSUM test selects with the policies
that are learnt from competing selections of data.
"""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from dispatch.reproduce.replications import Replications, compute_standard_error
from stationarity import World, designs, evaluate_policy, run_online, selectors
from stationarity.environments.environment import draw_poisson_changes
from stationarity.panel import Panel

SETTINGS = range(1, 5)  # The paper numbers its four one-dimensional designs.
IHS_DESIGN = "IHS-like (synthetic)"
KERNEL_BANDWIDTHS = (0.2, 0.4, 0.8, 1.6)
RANDOM_START_COUNT = 20
COMPETITORS = ("oracle", "overall", "random", *(f"kernel {bandwidth}" for bandwidth in KERNEL_BANDWIDTHS))

# The selected segment's policy value minus the competitor's, in settings 1 to 4 and the IHS-like study.
PUBLISHED_DIFFERENCES = {
    "oracle": (0, 0, 0, 0, -0.06),
    "overall": (5.02, 4.90, 4.62, 3.45, 22.92),
    "random": (0.90, 0.56, 0.84, 0.54, 5.75),
    "kernel 0.2": (0.01, 0.01, 0.05, 0.05, np.nan),
    "kernel 1.6": (4.07, 2.84, 3.62, 2.60, np.nan),
}


def run_offline_study(
    replications: Replications, subjects: int = 25, gamma: float = 0.9, adjust: bool = True
) -> pd.DataFrame:
    """Compare the policies by the discounted return of new subjects under the final transition model.

    `subjects` is N in the one-dimensional settings, `gamma` is the discount factor, and `adjust` enables the
    adjustment for nuisance effects.
    """
    environments = {f"setting {setting}": designs.one_dimensional(setting, subjects) for setting in SETTINGS}
    environments[IHS_DESIGN] = designs.ihs_like()
    rows = []
    for design_index, (design, environment) in enumerate(environments.items()):
        run_replication = partial(_compute_offline_values, environment, gamma, adjust)
        values = replications.run_configuration(design, run_replication, design_index)
        for row in _compare_with_competitors(design, COMPETITORS, values):
            published = PUBLISHED_DIFFERENCES.get(row["competitor"])
            row["published lead"] = published[design_index] if published else np.nan
            rows.append(row)
    return pd.DataFrame(rows)


def run_online_study(
    replications: Replications, subjects: int = 25, effect: float = 1.0, adjust: bool = True
) -> pd.DataFrame:
    """Compare the policies by their mean reward over steps 100 to 300, with a change about every 50 steps.

    `effect` scales the action's effect. No values were published for this study.
    """
    rows = []
    for setting in SETTINGS:
        design = f"setting {setting}"
        run_replication = partial(_compute_online_rewards, setting, subjects, effect, adjust)
        rewards = replications.run_configuration(design, run_replication, setting)
        rows += _compare_with_competitors(design, (*COMPETITORS, "kernel 0"), rewards)
    return pd.DataFrame(rows)


def run_evaluation_study(replications: Replications) -> pd.DataFrame:
    """Apply the paper's real-data protocol to IHS-like data: learn on 3/5 of the subjects, and evaluate on 2/5.

    The real data are not public, so the published values, in daily step counts, have no counterpart here.
    """
    values = replications.run_configuration("IHS-like", _estimate_held_out_values)
    return pd.DataFrame(_compare_with_competitors(IHS_DESIGN, ("overall", "random", "behaviour"), values))


def _compare_with_competitors(
    design: str, competitors: tuple[str, ...], values: np.ndarray
) -> list[dict[str, Any]]:
    """Return a row for each of `competitors`. `values` has the selected segment's column first."""
    selected_values, *competitor_columns = values.T
    rows = []
    for competitor, competitor_values in zip(competitors, competitor_columns, strict=True):
        differences = selected_values - competitor_values
        rows.append(
            {
                "design": design,
                "competitor": competitor,
                "ours": selected_values.mean(),
                "theirs": competitor_values.mean(),
                "lead": differences.mean(),
                "s.e.": compute_standard_error(differences),
            }
        )
    return rows


def _make_segment_selector(panel: Panel, gamma: float, adjust: bool, seed: int) -> selectors.Selector:
    is_one_dimensional_design = panel.n_steps == 100
    windows = range(25, 80, 5) if is_one_dimensional_design else range(10, 45, 5)
    return selectors.latest_segment(
        windows=windows, epsilon=None, alpha=0.01, gamma=gamma, adjust=adjust, seed=seed
    )


def _compute_offline_values(environment: World, gamma: float, adjust: bool, seed: int) -> list[float]:
    """Return the policy value of the selected segment, and then of each of `COMPETITORS`."""
    panel = environment.sample(seed)

    def compute_value(selector: selectors.Selector) -> float:
        policy = selector(panel, None).learn_policy(panel, gamma=gamma, adjust=adjust)
        return environment.estimate_value(policy, gamma, seed=seed + 1)

    random_start_values = [
        compute_value(selectors.random_start(seed * RANDOM_START_COUNT + index))
        for index in range(RANDOM_START_COUNT)
    ]
    return [
        compute_value(_make_segment_selector(panel, gamma, adjust, seed)),
        compute_value(selectors.oracle(environment)),
        compute_value(selectors.overall()),
        float(np.mean(random_start_values)),
        *(compute_value(selectors.kernel(bandwidth)) for bandwidth in KERNEL_BANDWIDTHS),
    ]


def _compute_online_rewards(
    setting: int, subject_count: int, effect: float, adjust: bool, seed: int
) -> list[float]:
    """Return the mean online reward of the selected segment, of each of `COMPETITORS`, and of `kernel 0`."""
    logged_steps = 100
    total_steps = 300
    mean_change_interval = 50
    changes_end_step = 270
    later_changes = draw_poisson_changes(logged_steps, changes_end_step, mean_change_interval, seed)
    change_points = [logged_steps // 2, *later_changes]
    environment = designs.one_dimensional(
        setting, subject_count, total_steps, change_points, effect=effect, later_reward=1.5
    )
    data_selectors = [
        selectors.latest_segment(seed=seed, adjust=adjust),
        selectors.oracle(environment),
        selectors.overall(),
        selectors.random_start(seed),
        *(selectors.kernel(bandwidth) for bandwidth in (*KERNEL_BANDWIDTHS, 0)),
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


def _estimate_held_out_values(seed: int) -> list[float]:
    """Return the estimated values of the selected segment's, overall, random-start and behaviour policies."""
    environment = designs.ihs_like()
    rng = np.random.default_rng(seed)
    training_panel = designs.ihs_like(60).sample(2 * seed)
    held_out_panel = designs.ihs_like(40).sample(2 * seed + 1)
    data_selectors = [
        _make_segment_selector(training_panel, gamma=0.9, adjust=True, seed=seed),
        selectors.overall(),
        selectors.random_start(seed),
    ]
    policies = [selector(training_panel, None).learn_policy(training_panel) for selector in data_selectors]
    policies.append(lambda states: rng.choice(2, len(states), p=environment.behaviour))
    change_point = int(environment.change_points[0])
    return [evaluate_policy(held_out_panel, policy, change_point) for policy in policies]
