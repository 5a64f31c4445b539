"""The size, power and change-point studies of Li, Shi, Wu and Fryzlewicz (arXiv 2203.01707).

The published values are from the paper and its authors' stored results, with 100 replications, gamma 0.9 and
significance level 0.05. A value such as `0.37/0.50/0.45` has one entry for each test statistic.
"""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from dispatch.reproduce.replications import Replications
from stationarity import World, cusum_tests, designs, select_segments
from stationarity.hypothesis_tests.distances import STATISTICS

SIGNIFICANCE_LEVEL = 0.05
PAPER_TEST_OPTIONS = {"basis": "fourier", "features": 3, "bases": 1, "bootstrap": "paper", "draws": 400}

# Each of these is both the design's change point and the length of its final stationary window.
CHANGE_POINT = 50
IHS_CHANGE_POINT = 25
WINDOWS = range(25, 80, 5)
IHS_WINDOWS = range(10, 45, 5)
# The power study's configurations are numbered after the size study's, so that they get different data.
FIRST_POWER_CONFIGURATION = 20


class PublishedPower(NamedTuple):
    """The published power for three window lengths, and the rate at which the exact change point is found."""

    window_55: str
    detection_rate: str
    window_60: str = "1/1/1"
    window_65: str = "1/1/1"


# The keys are (N, setting). The power at N = 25 is read from a plot.
PUBLISHED_POWER = {
    (25, 1): PublishedPower("1/1/1", "0.97/0.97/0.98"),
    (25, 2): PublishedPower("0.95-1", "0.96/0.96/0.95"),
    (25, 3): PublishedPower("0.37/0.50/0.45", "0.35/0.49/0.45", "0.83/0.95/1", "0.9/1/1"),
    (25, 4): PublishedPower("0.07", "0.06/0.06/0.06", "0.58/0.8/0.8", "0.89/0.98/0.98"),
    (100, 1): PublishedPower("1/1/1", "0.99/0.99/0.99"),
    (100, 2): PublishedPower("1/1/1", "0.99/0.99/0.99"),
    (100, 3): PublishedPower("1/1/1", "1/1/1"),
    (100, 4): PublishedPower("0.59/0.68/0.56", "0.60/0.69/0.57"),
}
# The keys are N. The values apply to the four one-dimensional settings.
PUBLISHED_SIZE = {25: "under 0.05", 100: "0-0.01"}
# The keys are window lengths.
PUBLISHED_IHS_REJECTION_RATES = {
    10: "0.02-0.11",
    15: "0.02-0.11",
    20: "0.02-0.11",
    25: "about 0.9",
    30: "1",
    35: "1",
    40: "1",
}


class _ScanSummary(NamedTuple):
    """The results of repeated scans over window lengths."""

    rejection_rates: dict[int, np.ndarray]  # By window length, with a rate for each statistic.
    segment_starts: np.ndarray  # The shape is (replications, statistics).


def run_size_study(
    replications: Replications, gamma: float = 0.9, literal: bool = False, adjust: bool = True
) -> pd.DataFrame:
    """Measure the type I error rate on the stationary window of 50 steps.

    `gamma` is the discount factor. `literal` selects the paper's single-basis test; otherwise `adjust` enables
    the adjustment for nuisance effects.
    """
    options = (PAPER_TEST_OPTIONS if literal else {"adjust": adjust}) | {"gamma": gamma}
    rows: list[dict[str, Any]] = []
    for subject_count, published_size in PUBLISHED_SIZE.items():
        paper_environments = {
            f"setting {setting}": designs.one_dimensional(setting, subject_count) for setting in range(1, 5)
        }
        environments = paper_environments | {
            "three actions": designs.three_actions(subject_count),
            "tied actions": designs.tied_actions(subject_count),
        }
        for design, environment in environments.items():
            p_values = replications.run_configuration(
                f"{design}, N = {subject_count}",
                partial(_compute_p_values, environment, CHANGE_POINT, options),
                configuration_index=len(rows),
            )
            rates = _label_by_statistic(_compute_rejection_rates(p_values))
            published = published_size if design in paper_environments else ""
            rows.append({"design": design, "N": subject_count, **rates, "published": published})
    return pd.DataFrame(rows)


def run_power_study(replications: Replications, gamma: float = 0.9, adjust: bool = True) -> pd.DataFrame:
    """Measure the power on windows that just include the change, and how often the segment starts at it."""
    rows = []
    for index, ((subject_count, setting), published) in enumerate(PUBLISHED_POWER.items()):
        environment = designs.one_dimensional(setting, subject_count)
        scans = replications.run_configuration(
            f"setting {setting}, N = {subject_count}",
            partial(_scan_windows, environment, WINDOWS, gamma, adjust),
            configuration_index=FIRST_POWER_CONFIGURATION + index,
        )
        rejection_rates, segment_starts = _summarise_scans(scans, WINDOWS)
        measures = [
            ("power, window 55", rejection_rates[55], published.window_55),
            ("power, window 60", rejection_rates[60], published.window_60),
            ("power, window 65", rejection_rates[65], published.window_65),
            ("start = 50", (segment_starts == CHANGE_POINT).mean(axis=0), published.detection_rate),
            ("start > 50", (segment_starts > CHANGE_POINT).mean(axis=0), ""),
        ]
        rows += [
            {
                "measure": measure,
                "setting": setting,
                "N": subject_count,
                **_label_by_statistic(rates),
                "published": published_value,
            }
            for measure, rates, published_value in measures
        ]
    return pd.DataFrame(rows)


def run_ihs_study(replications: Replications, gamma: float = 0.9, adjust: bool = True) -> pd.DataFrame:
    """Measure rejection rates in the synthetic IHS-like study, where windows of up to 25 steps are stationary."""
    environment = designs.ihs_like()
    scans = replications.run_configuration(
        "IHS-like", partial(_scan_windows, environment, IHS_WINDOWS, gamma, adjust)
    )
    rejection_rates, segment_starts = _summarise_scans(scans, IHS_WINDOWS)
    measures = [
        (f"window {window} rejected", rejection_rates[window], PUBLISHED_IHS_REJECTION_RATES[window])
        for window in IHS_WINDOWS
    ]
    measures.append(("start = 25", (segment_starts == IHS_CHANGE_POINT).mean(axis=0), "mostly 30"))
    for basis in ("fourier", "auto"):
        options = {"gamma": gamma, "basis": basis, "features": 6, "adjust": adjust}
        p_values = replications.run_configuration(
            f"{basis} basis", partial(_compute_p_values, environment, IHS_CHANGE_POINT, options)
        )
        measures.append((f"window 25, {basis} basis of 6", _compute_rejection_rates(p_values), ""))
    return pd.DataFrame(
        {"measure": measure, **_label_by_statistic(rates), "published": published_value}
        for measure, rates, published_value in measures
    )


def _label_by_statistic(values: np.ndarray) -> dict[str, float]:
    return dict(zip(STATISTICS, values.tolist(), strict=True))


def _compute_rejection_rates(p_values: np.ndarray) -> np.ndarray:
    """Return the fraction of replications, along the first axis of `p_values`, that reject."""
    return (p_values <= SIGNIFICANCE_LEVEL).mean(axis=0)


def _compute_p_values(environment: World, window: int, options: dict[str, Any], seed: int) -> list[float]:
    """Return each statistic's p-value for the last `window` steps of one sampled panel."""
    results = cusum_tests(environment.sample(seed), window, seed=seed, **options)
    return [result.p_value for result in results.values()]


def _scan_windows(
    environment: World, windows: range, gamma: float, adjust: bool, seed: int
) -> list[list[float]]:
    """Return a row for each statistic: the p-value of each of `windows`, then the selected segment's start."""
    segments = select_segments(environment.sample(seed), windows, seed=seed, gamma=gamma, adjust=adjust)
    return [[*segment.p_values, segment.start] for segment in segments.values()]


def _summarise_scans(scans: np.ndarray, windows: range) -> _ScanSummary:
    """Summarise `scans`, the stacked results of `_scan_windows` for `windows`."""
    rates = _compute_rejection_rates(scans[:, :, :-1])
    return _ScanSummary(dict(zip(windows, rates.T, strict=True)), segment_starts=scans[:, :, -1])
