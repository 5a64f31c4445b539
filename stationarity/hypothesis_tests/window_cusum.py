"""The CUSUM test of one window, which `cusum_test` and `select_segment` share."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from hexcommon.errors import InputError
from stationarity.errors import UntestableWindow
from stationarity.hypothesis_tests.basis import draw_basis
from stationarity.hypothesis_tests.basis_selection import select_feature_count
from stationarity.hypothesis_tests.bootstrap import draw_multipliers
from stationarity.hypothesis_tests.distances import STATISTICS
from stationarity.hypothesis_tests.options import CusumOptions
from stationarity.hypothesis_tests.sieve import SieveModel
from stationarity.hypothesis_tests.statistics import (
    BasisStatistics,
    BootstrapStatistic,
    combine_p_values,
    compute_basis_statistics,
)
from stationarity.hypothesis_tests.window import PreparedWindow, prepare_window
from stationarity.multiple_testing import adjust_sidak
from stationarity.nuisance.level_shift import LevelShift
from stationarity.nuisance.structure import NuisanceStructure
from stationarity.panel import Panel
from stationarity.validation import check_choice, check_seed

# The fraction of the significance level for the shape of Q. The level-shift test gets the rest.
SHAPE_ALPHA_FRACTION = 0.5
REPORTED_DISTANCE_DRAWS = 400
MAX_PAPER_MULTIPLIERS = 200_000_000


@dataclass(frozen=True)
class CusumCurve:
    """One CUSUM curve that contributes to a p-value.

    Attributes
    ----------
    name : str
        The quantity that the curve compares.
    split_times : numpy.ndarray
        The panel step of each split.
    curve : numpy.ndarray
        The statistic at each split, divided by its 95% critical value under no change.
    """

    name: str
    split_times: np.ndarray
    curve: np.ndarray


@dataclass(frozen=True)
class CusumResult:
    """The result of one CUSUM test.

    Attributes
    ----------
    statistic : float
        The paper's statistic under one of the random bases. It is the maximum of `curve`.
    p_value : float
        The p-value of the hypothesis that the optimal Q-function did not change.
    window : int
        The number of last steps that were tested.
    split_times : numpy.ndarray
        The panel step at which the right side of each split starts.
    curve : numpy.ndarray
        The weighted distance between the Q-functions at each split.
    critical_value : float
        The 95% bootstrap quantile of `statistic`.
    features : int
        The number of random features in each basis. 0 means the linear basis.
    basis_p_values : numpy.ndarray
        The p-value under each basis.
    notes : tuple of str
        Warnings about data that were not used.
    adjusted_for : tuple of str
        The nuisance effects that the test adjusted for.
    parts : dict
        For an adjusted test, the p-values of the "shape" of Q and of a shift in its "level".
    evidence : tuple of CusumCurve
        The curves that contribute to `p_value`.
    change : int or None
        The most likely first step after the change. It is None if `p_value` > 0.1, and in a segment scan.
    times : sequence
        The panel's time labels.
    """

    statistic: float
    p_value: float
    window: int
    split_times: np.ndarray
    curve: np.ndarray
    critical_value: float
    features: int
    basis_p_values: np.ndarray
    notes: tuple[str, ...]
    adjusted_for: tuple[str, ...] = ()
    parts: dict[str, float] = field(default_factory=dict)
    evidence: tuple[CusumCurve, ...] = ()
    change: int | None = None
    times: Sequence[Any] = field(default=(), repr=False)


class _CombinedBases(NamedTuple):
    """One statistic combined over the bases. `distance` is the one that the result reports."""

    p_value: float
    basis_p_values: np.ndarray
    distance: BootstrapStatistic
    parts: dict[str, float]
    curves: list[CusumCurve]


def run_window_tests(
    panel: Panel,
    length: int,
    margin: float,
    statistics: Sequence[str],
    seed: int,
    options: CusumOptions,
    nuisance: NuisanceStructure | None,
) -> dict[str, CusumResult]:
    """Test the last `length` steps of `panel` with each of `statistics`. The caller emits the results' warnings."""
    check_seed(seed)
    for statistic in statistics:
        check_choice("statistic", statistic, STATISTICS)
    rng = np.random.default_rng([seed, length])
    window = prepare_window(panel, length, margin, options.splits, options.groups, nuisance)
    if options.uses_paper_bootstrap and not window.is_grouped:
        window = _assign_row_units(window, options.draws)
    feature_count, bases = _fit_bases(window, statistics, options, rng)
    notes = panel.list_action_warnings() + window.notes + _list_divergence_warnings(window, bases)
    start = panel.n_steps - length
    shift = None
    if window.adjustment:
        shift = window.adjustment.find_level_shift(start + window.splits[0], start + window.splits[-1])

    results = {}
    for statistic in statistics:
        if window.adjustment:
            combined = _combine_adjusted(bases, statistic, options.combine, start, shift)
        else:
            combined = _combine_unadjusted(bases, statistic, options.combine, start)
        distance = combined.distance
        scale = 1.0 if statistic == "normalized" else window.reward_scale
        results[statistic] = CusumResult(
            statistic=float(scale * distance.curve.max()),
            p_value=combined.p_value,
            window=length,
            split_times=start + distance.splits,
            curve=scale * distance.curve,
            critical_value=scale * distance.critical_value,
            features=feature_count,
            basis_p_values=combined.basis_p_values,
            notes=tuple(notes),
            adjusted_for=nuisance.labels if nuisance else (),
            parts=combined.parts,
            evidence=tuple(combined.curves),
            times=panel.times,
        )
    return results


def _assign_row_units(window: PreparedWindow, draw_count: int) -> PreparedWindow:
    """Give each row of `window` its own multiplier, as the paper's bootstrap does."""
    row_count = len(window.observations)
    if row_count * draw_count > MAX_PAPER_MULTIPLIERS:
        raise InputError(
            f"The window is too large for bootstrap='paper': {row_count:,} transitions times draws={draw_count} "
            f"exceeds {MAX_PAPER_MULTIPLIERS:,}. Use the default bootstrap, or fewer draws."
        )
    return replace(window, unit_index=np.arange(row_count))


def _fit_bases(
    window: PreparedWindow, statistics: Sequence[str], options: CusumOptions, rng: np.random.Generator
) -> tuple[int, list[BasisStatistics]]:
    """Return the number of random features used for `window`, and the statistics of each basis that converged."""
    feature_count = select_feature_count(window, options, rng)
    multipliers = draw_multipliers(
        window.unit_index.max() + 1, options.draws, options.uses_paper_bootstrap, rng
    )
    while True:
        bases = _draw_and_fit_bases(window, feature_count, statistics, multipliers, options, rng)
        if bases:
            return feature_count, bases
        if feature_count == 0 or options.features is not None:
            raise UntestableWindow(
                f"Fitted-Q iteration diverges on the last {window.length} steps. "
                "Use a longer window, a smaller gamma or fewer features."
            )
        # A large basis can diverge on outlying states where a smaller one does not.
        feature_count //= 2


def _draw_and_fit_bases(
    window: PreparedWindow,
    feature_count: int,
    statistics: Sequence[str],
    multipliers: np.ndarray,
    options: CusumOptions,
    rng: np.random.Generator,
) -> list[BasisStatistics]:
    """Draw the bases of `feature_count` random features, and return the statistics of those that converge."""
    bases: list[BasisStatistics] = []
    basis_count = options.bases if feature_count else 1
    for _ in range(basis_count):
        basis = draw_basis(window.observations.state, feature_count, options.has_linear_terms, rng)
        model = SieveModel(window.observations, window.action_count, basis, options.gamma, options.ridge)
        distance_draw_count = options.draws
        if window.adjustment:
            # The paper's distance is then only reported, so one basis and fewer draws give its critical value.
            distance_draw_count = 0 if bases else min(options.draws, REPORTED_DISTANCE_DRAWS)
        result = compute_basis_statistics(
            window, model, statistics, multipliers, options.uses_paper_bootstrap, distance_draw_count, rng
        )
        if result:
            bases.append(result)
    return bases


def _list_divergence_warnings(window: PreparedWindow, bases: list[BasisStatistics]) -> list[str]:
    """Return a warning if some splits of `window` converged under none of `bases`."""
    fitted_splits = np.unique(np.concatenate([basis.splits for basis in bases]))
    diverged_count = len(window.splits) - len(fitted_splits)
    if not diverged_count:
        return []
    return [
        f"{diverged_count} of {len(window.splits)} splits of the last {window.length} steps "
        "were left out: fitted-Q iteration diverges there."
    ]


def _combine_unadjusted(
    bases: list[BasisStatistics], statistic: str, rule: str, start: int
) -> _CombinedBases:
    """Combine the paper's distance over `bases`, and report the one with the smallest p-value."""
    distances = [basis.distances[statistic] for basis in bases]
    p_value, basis_p_values = combine_p_values(distances, rule)
    distance = distances[basis_p_values.argmin()]
    return _CombinedBases(
        p_value, basis_p_values, distance, {}, [_build_curve("Q-function", distance, start)]
    )


def _combine_adjusted(
    bases: list[BasisStatistics], statistic: str, rule: str, start: int, shift: LevelShift | None
) -> _CombinedBases:
    """Combine the shape and score statistics over `bases`, and then with the test of the level `shift`."""
    shapes = [basis.shapes[statistic] for basis in bases]
    scores = [basis.score for basis in bases if basis.score]
    p_value, individual_p_values = combine_p_values(shapes + scores, rule)
    shape_p_values, score_p_values = individual_p_values.reshape(2, -1)
    parts = {"shape": p_value}
    curves = [
        _build_curve("shape of Q", shapes[shape_p_values.argmin()], start),
        _build_curve("temporal-difference errors", scores[score_p_values.argmin()], start),
    ]
    if shift:
        parts["level"] = shift.p_value
        p_value = min(
            adjust_sidak(p_value, SHAPE_ALPHA_FRACTION), adjust_sidak(shift.p_value, 1 - SHAPE_ALPHA_FRACTION)
        )
        curves.append(CusumCurve("shared level", shift.split_steps, shift.curve))
    return _CombinedBases(p_value, shape_p_values, bases[0].distances[statistic], parts, curves)


def _build_curve(name: str, statistic: BootstrapStatistic, start: int) -> CusumCurve:
    """Scale the curve of `statistic` by its critical value. `start` is the panel step of the window's start."""
    return CusumCurve(name, start + statistic.splits, statistic.curve / max(statistic.critical_value, 1e-30))
