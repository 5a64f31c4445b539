"""Selection of the most recent stationary segment, by testing windows of increasing length."""

import math
import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
lazy from scipy.optimize import isotonic_regression

from hexcommon.errors import InputError
from stationarity.errors import DataWarning, UntestableWindow
from stationarity.hypothesis_tests.distances import STATISTICS
from stationarity.hypothesis_tests.location import locate_change
from stationarity.hypothesis_tests.options import MAX_DRAWS, CusumOptions
from stationarity.hypothesis_tests.window import compute_split_margin
from stationarity.hypothesis_tests.window_cusum import SHAPE_ALPHA_FRACTION, CusumResult, run_window_tests
from stationarity.multiple_testing import WINDOW_ALPHA_FRACTION, adjust_for_scan
from stationarity.nuisance.structure import NuisanceStructure
from stationarity.panel import Panel
from stationarity.time_index import WindowSpec
from stationarity.validation import check_choice, check_fraction

MAX_WINDOWS = 500
DEFAULT_WINDOW_PERCENTAGES = range(20, 101, 5)


@dataclass(frozen=True)
class Segment:
    """The steps [`start`, T) that are judged stationary, with the test of each window.

    Attributes
    ----------
    start : int
        The first step of the segment. It is 0 if no window was rejected.
    changed : bool
        Whether any window was rejected.
    windows : numpy.ndarray
        The lengths of the windows that could be tested, in increasing order.
    p_values : numpy.ndarray
        The p-value of each window.
    adjusted_p_values : numpy.ndarray
        The p-values that were compared with `alpha`.
    alpha : float
        The significance level.
    tests : tuple of CusumResult
        The test of each window.
    notes : tuple of str
        Warnings about windows and data that were not used.
    """

    start: int
    changed: bool
    windows: np.ndarray
    p_values: np.ndarray
    adjusted_p_values: np.ndarray
    alpha: float
    tests: tuple[CusumResult, ...]
    notes: tuple[str, ...]

    @property
    def adjusted_for(self) -> tuple[str, ...]:
        """The nuisance effects that the tests adjusted for."""
        return self.tests[0].adjusted_for

    @property
    def times(self) -> Sequence[Any]:
        """The panel's time labels."""
        return self.tests[0].times

    @property
    def start_time(self) -> Any:
        """The time label of `start`."""
        return self.times[self.start]

    @property
    def rejected(self) -> CusumResult | None:
        """The test of the shortest rejected window, or None if no window was rejected."""
        if not self.changed:
            return None
        return self.tests[int(np.argmax(self.adjusted_p_values <= self.alpha))]


def select_segment(
    panel: Panel,
    windows: Iterable[WindowSpec] | None = None,
    statistic: str = "l1",
    seed: int = 0,
    **options: Any,
) -> Segment:
    """Find how far back the data are stationary: the longest window before the first rejected one.

    Parameters
    ----------
    panel : Panel
        The data.
    windows : iterable, optional
        The windows to test, each as in `cusum_test`. The default is 20%, 25%, ..., 100% of the history.
    statistic : {"l1", "max", "normalized"}, default "l1"
        The distance between the Q-functions.
    seed : int, default 0
        The seed of the random features and of the bootstrap.
    **options
        `rule`, `alpha`, `control` and `locate`, as in `select_segments`, and the fields of `CusumOptions`.

    Returns
    -------
    Segment
        The start of the segment, and the p-value of each window.

    Raises
    ------
    UntestableWindow
        If no window can be tested.
    InputError
        If an argument is invalid, or if `draws` is too small to reject at level `alpha`.
    """
    return select_segments(panel, windows, [statistic], seed, **options)[statistic]


def select_segments(
    panel: Panel,
    windows: Iterable[WindowSpec] | None = None,
    statistics: Sequence[str] = STATISTICS,
    seed: int = 0,
    *,
    rule: str = "sequential",
    alpha: float = 0.01,
    control: str = "scan",
    locate: bool = True,
    **options: Any,
) -> dict[str, Segment]:
    """Run `select_segment` for several statistics, which share the fits and the bootstrap.

    Parameters
    ----------
    panel, windows, seed
        As in `select_segment`.
    statistics : sequence of str, default ("l1", "max", "normalized")
        The distances between the Q-functions.
    rule : {"sequential", "isotonic"}, default "sequential"
        "isotonic" first replaces the p-values with their non-increasing least-squares fit.
    alpha : float, default 0.01
        The significance level.
    control : {"scan", "window"}, default "scan"
        With "scan", `alpha` bounds the probability of rejecting any stationary window. With "window", it bounds
        that of rejecting each one, as in Li et al. (2022).
    locate : bool, default True
        Whether to move the start to the least-squares change point. If `windows` is provided, the start only
        moves forward, to the nearest start of a window.
    **options
        The fields of `CusumOptions`.

    Returns
    -------
    dict of str to Segment
        The segment for each statistic.

    Raises
    ------
    UntestableWindow, InputError
        As in `select_segment`.
    """
    check_choice("rule", rule, ("sequential", "isotonic"))
    check_choice("control", control, ("scan", "window"))
    check_fraction("alpha", alpha)
    cusum_options = CusumOptions(**options)
    if (1 + cusum_options.draws) * alpha * WINDOW_ALPHA_FRACTION * _get_bootstrap_fraction(cusum_options) < 1:
        raise InputError(
            f"draws={cusum_options.draws} is too few to reject at alpha={alpha}. Use more draws."
        )
    lengths = _resolve_window_lengths(panel, windows)
    margins = {
        length: compute_split_margin(panel.n_steps, length, cusum_options.epsilon) for length in lengths
    }
    nuisance = cusum_options.detect_nuisance(panel)

    def run_tests(length: int, draw_count: int = cusum_options.draws) -> dict[str, CusumResult]:
        window_options = replace(cusum_options, draws=draw_count)
        return run_window_tests(
            panel, int(length), margins[length], statistics, seed, window_options, nuisance
        )

    window_results, notes = _scan_windows(lengths, run_tests)
    notes.extend(dict.fromkeys(note for results in window_results for note in results[statistics[0]].notes))
    for message in notes:
        warnings.warn(message, DataWarning, stacklevel=3)

    segments = {}
    for statistic in statistics:
        tests = [results[statistic] for results in window_results]
        if control == "scan":
            for index in range(len(tests)):
                draw_count = _compute_required_draws(tests, index, alpha, cusum_options)
                if draw_count > cusum_options.draws:
                    tests[index] = run_tests(tests[index].window, draw_count)[statistic]
        segment = _build_segment(tests, panel.n_steps, rule, alpha, control, tuple(notes))
        if locate:
            segment = _refine_start(
                segment, panel, cusum_options, nuisance, seed, snap_to_windows=windows is not None
            )
        segments[statistic] = segment
    return segments


def _get_bootstrap_fraction(options: CusumOptions) -> float:
    """Return the fraction of a test's significance level that goes to the bootstrap under `options`."""
    return SHAPE_ALPHA_FRACTION if options.is_adjusted else 1


def _resolve_window_lengths(panel: Panel, windows: Iterable[WindowSpec] | None) -> list[int]:
    """Return the distinct lengths of `windows`, or the default lengths, in increasing order."""
    if windows is None:
        lengths = {math.ceil(panel.n_steps * percentage / 100) for percentage in DEFAULT_WINDOW_PERCENTAGES}
    else:
        lengths = set(map(panel.time_index.count_window_steps, windows))
    if not 1 <= len(lengths) <= MAX_WINDOWS:
        raise InputError(f"windows must have from 1 to {MAX_WINDOWS} distinct lengths; got {len(lengths)}.")
    return sorted(lengths)


def _scan_windows(
    lengths: list[int], run_tests: Callable[[int], dict[str, CusumResult]]
) -> tuple[list[dict[str, CusumResult]], list[str]]:
    """Return the results of `run_tests` for the testable `lengths`, and a warning for each of the others."""
    results = []
    skip_reasons = []
    for length in lengths:
        try:
            results.append(run_tests(length))
        except UntestableWindow as error:
            skip_reasons.append(str(error))
    if not results:
        raise UntestableWindow(f"No window could be tested. {skip_reasons[-1]}")
    return results, [f"A window was not tested. {reason}" for reason in skip_reasons]


def _compute_required_draws(tests: list[CusumResult], index: int, alpha: float, options: CusumOptions) -> int:
    """Return the number of draws that `tests[index]` needs.

    A bootstrap p-value at its floor may be too coarse to overrule a longer window that was accepted.
    """
    result = tests[index]
    is_at_floor = result.parts.get("shape", result.p_value) < 1.5 / options.draws
    has_accepted_longer = any(longer.p_value > WINDOW_ALPHA_FRACTION * alpha for longer in tests[index + 1 :])
    if not (is_at_floor and has_accepted_longer):
        return options.draws
    shorter_windows_alpha = alpha * (1 - WINDOW_ALPHA_FRACTION) * _get_bootstrap_fraction(options)
    return min(MAX_DRAWS, int(2 * len(tests) / shorter_windows_alpha))


def _build_segment(
    tests: list[CusumResult], step_count: int, rule: str, alpha: float, control: str, notes: tuple[str, ...]
) -> Segment:
    """Return the segment of the last window in `tests` before the first rejection, or of the shortest window."""
    windows = np.array([test.window for test in tests])
    p_values = np.array([test.p_value for test in tests])
    adjusted_p_values = p_values
    if rule == "isotonic":
        adjusted_p_values = isotonic_regression(p_values, increasing=False).x
    if control == "scan":
        adjusted_p_values = adjust_for_scan(adjusted_p_values)
    rejected_indices = np.flatnonzero(adjusted_p_values <= alpha)
    changed = len(rejected_indices) > 0
    start = step_count - int(windows[max(rejected_indices[0] - 1, 0)]) if changed else 0
    return Segment(start, changed, windows, p_values, adjusted_p_values, alpha, tuple(tests), notes)


def _refine_start(
    segment: Segment,
    panel: Panel,
    options: CusumOptions,
    nuisance: NuisanceStructure | None,
    seed: int,
    snap_to_windows: bool,
) -> Segment:
    """Move the start of `segment` to the change point or, with `snap_to_windows`, forward to the nearest window.

    A window is rejected only once it contains enough of the old regime, so the last accepted window often
    contains some of it too.
    """
    rejected = segment.rejected
    if rejected is None:
        return segment
    extended_length = min(panel.n_steps, rejected.window * 5 // 4)
    change = locate_change(panel, rejected, extended_length, options, nuisance, seed)
    if not snap_to_windows:
        return replace(segment, start=change)
    # If the shortest window is rejected, every window contains the change, and there is none to snap to.
    if rejected.window > segment.windows[0]:
        window_starts = panel.n_steps - segment.windows
        change = int(window_starts[np.abs(window_starts - change).argmin()])
    return replace(segment, start=max(segment.start, change))
