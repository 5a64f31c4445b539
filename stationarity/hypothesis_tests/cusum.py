"""The CUSUM test that the optimal Q-function is constant throughout a window.

Li, Shi, Wu and Fryzlewicz (2022), "Testing stationarity and change point detection in reinforcement
learning", arXiv 2203.01707. For each split u, Q is fitted on both sides, and the statistic is
max_u sqrt(u (window - u) / window) ||Q_left - Q_right||.

By default the p-value combines two parts. The shape of Q is tested by a bootstrap across subjects, after
nuisance effects are subtracted. The level of Q moves with every common shock, so it is tested as a time series.
"""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from stationarity.errors import DataWarning
from stationarity.hypothesis_tests.distances import STATISTICS
from stationarity.hypothesis_tests.location import locate_change
from stationarity.hypothesis_tests.options import CusumOptions
from stationarity.hypothesis_tests.window import compute_split_margin
from stationarity.hypothesis_tests.window_cusum import CusumResult, run_window_tests
from stationarity.panel import Panel
from stationarity.time_index import WindowSpec

MAX_P_VALUE_TO_LOCATE = 0.1


def cusum_test(
    panel: Panel, window: WindowSpec | None = None, statistic: str = "l1", seed: int = 0, **options: Any
) -> CusumResult:
    """Test that the optimal Q-function did not change in the last `window` steps.

    Parameters
    ----------
    panel : Panel
        The data.
    window : int, str, date or timedelta, optional
        The number of last steps to test. The default is all steps. If the panel has dates, it may also be a
        duration such as "28d", or the date on which the window starts.
    statistic : {"l1", "max", "normalized"}, default "l1"
        The distance between the Q-functions.
    seed : int, default 0
        The seed of the random features and of the bootstrap.
    **options
        The fields of `CusumOptions`.

    Returns
    -------
    CusumResult
        The p-value, the CUSUM curves and the estimated change point.

    Raises
    ------
    UntestableWindow
        If the window has too little data or variation, or if fitted-Q iteration diverges.
    InputError
        If an argument is invalid.
    """
    return cusum_tests(panel, window, [statistic], seed, **options)[statistic]


def cusum_tests(
    panel: Panel,
    window: WindowSpec | None = None,
    statistics: Sequence[str] = STATISTICS,
    seed: int = 0,
    **options: Any,
) -> dict[str, CusumResult]:
    """Run `cusum_test` for several statistics, which share the fits and the bootstrap.

    Parameters
    ----------
    panel, window, seed, **options
        As in `cusum_test`.
    statistics : sequence of str, default ("l1", "max", "normalized")
        The distances between the Q-functions.

    Returns
    -------
    dict of str to CusumResult
        The result for each statistic.

    Raises
    ------
    UntestableWindow, InputError
        As in `cusum_test`.
    """
    cusum_options = CusumOptions(**options)
    length = panel.n_steps if window is None else panel.time_index.count_window_steps(window)
    margin = compute_split_margin(panel.n_steps, length, cusum_options.epsilon)
    nuisance = cusum_options.detect_nuisance(panel)
    results = run_window_tests(panel, int(length), margin, statistics, seed, cusum_options, nuisance)
    for message in results[statistics[0]].notes:
        warnings.warn(message, DataWarning, stacklevel=3)
    for statistic, result in results.items():
        if result.p_value <= MAX_P_VALUE_TO_LOCATE:
            change = locate_change(panel, result, result.window, cusum_options, nuisance, seed)
            results[statistic] = replace(result, change=change)
    return results
