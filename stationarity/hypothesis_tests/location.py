"""Estimation of the change point after a test has rejected a window.

The peak of the CUSUM curve is a poor estimate, because a side that mixes two regimes can differ from the other
side more than either regime does.
"""

import numpy as np

from stationarity.errors import UntestableWindow
from stationarity.hypothesis_tests.basis import draw_basis
from stationarity.hypothesis_tests.options import CusumOptions
from stationarity.hypothesis_tests.sieve import SieveModel
from stationarity.hypothesis_tests.window import prepare_window
from stationarity.hypothesis_tests.window_cusum import CusumResult
from stationarity.nuisance.structure import NuisanceStructure
from stationarity.panel import Panel

MAX_SPLIT_COUNT = 200
STEPS_PER_MARGIN_STEP = 50


def locate_change(
    panel: Panel,
    result: CusumResult,
    length: int,
    options: CusumOptions,
    nuisance: NuisanceStructure | None,
    seed: int,
) -> int:
    """Return the least-squares change point within the window of `result`, using the last `length` steps.

    It is the level shift if that is more significant than the change of shape. Otherwise it is the split whose
    two sides best explain the residuals of the pooled Q-function.
    """
    start = panel.n_steps - length
    first_candidate = panel.n_steps - result.window
    margin = max(1, length // STEPS_PER_MARGIN_STEP)
    try:
        window = prepare_window(panel, length, margin, min(length, MAX_SPLIT_COUNT), options.groups, nuisance)
    except UntestableWindow:
        # None of these splits is usable, although one of the test's splits was.
        return int(result.split_times[result.curve.argmax()])
    if window.adjustment and result.parts.get("level", 1) < result.parts.get("shape", 0):
        shift = window.adjustment.find_level_shift(first_candidate, panel.n_steps - margin)
        if shift:
            return shift.step
    rng = np.random.default_rng(seed)
    basis = draw_basis(window.observations.state, result.features, has_linear_terms=True, rng=rng)
    model = SieveModel(window.observations, window.action_count, basis, options.gamma, options.ridge)
    explained_squares = model.compute_score_statistics(window.interval_index, window.interval_count).sum(
        axis=0
    )
    is_candidate = start + window.splits >= first_candidate
    return start + int(window.splits[np.where(is_candidate, explained_squares, -1).argmax()])
