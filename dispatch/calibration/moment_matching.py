"""The simulated method of moments: a search for settings under which a replay has the moments of a real log.

With x the logarithms of the settings and x0 their initial values, Gauss-Newton steps minimize

    sum_j ((m_j(x) - m_j) / s_j)^2 + |x - x0|^2 / PRIOR_SD^2.

Here m_j is the log of moment j in the real log, m_j(x) is that in a replay, and s_j^2 is twice the sampling variance
of m_j plus its squared `model_error`. All replays use common random numbers.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.linalg import hadamard

from dispatch.calibration.moments import Moment
from simulator.metrics.fleet_metrics import FleetMetrics

# The finite-difference step in the logarithm of a setting. With a smaller one, simulation noise would dominate.
PROBE_STEP = 0.3
# The standard deviation of the prior on the logarithm of a setting, around its initial value.
PRIOR_SD = 1.5
# A setting is identified if its logarithm has at most this standard deviation, or its initial value is ruled out.
MAX_IDENTIFIED_SD = 0.5
INITIAL_STEP_COUNT = 4
FINAL_STEP_COUNT = 2
# Each probe moves every setting up or down by an orthogonal design, so that each derivative averages 16 replays.
PROBE_DESIGN = hadamard(16)[:, 8:]
LINE_SEARCH_FRACTIONS = (1, 0.4)
# Each of the two descents also evaluates its starting point.
MAX_REPLAY_COUNT = 2 + (INITIAL_STEP_COUNT + FINAL_STEP_COUNT) * (
    len(PROBE_DESIGN) + len(LINE_SEARCH_FRACTIONS)
)
# A setting that can be 0 is shifted by this fraction of its upper bound, so that it has a logarithm.
_ZERO_OFFSET_FRACTION = 0.1
# The Jacobian that a descent returns is the mean of those of its last steps.
_AVERAGED_JACOBIAN_COUNT = 2


class SettingEstimates(NamedTuple):
    """The fitted `values`, with limits two standard deviations away. An unidentified setting has NaN limits."""

    values: np.ndarray
    lower_limits: np.ndarray
    upper_limits: np.ndarray


class MomentMatcher:
    """Fits settings so that the `moments` of `replay(values)` match those of `real`.

    The search starts at `initial_values`, and stays between `lower_bounds` and `upper_bounds`. In the methods, a
    `point` holds the logarithms of the settings, and a `jacobian` has one row per free setting and one column per
    moment.
    """

    def __init__(
        self,
        replay: Callable[[np.ndarray], FleetMetrics],
        real: FleetMetrics,
        moments: list[Moment],
        initial_values: np.ndarray,
        lower_bounds: np.ndarray,
        upper_bounds: np.ndarray,
    ) -> None:
        self._replay = replay
        self._moments = moments
        self._targets, standard_errors = np.array([moment.estimate_log(real) for moment in moments]).T
        self._scales = np.sqrt(2 * standard_errors**2 + [moment.model_error**2 for moment in moments])
        self._offsets = np.where(lower_bounds > 0, 0, _ZERO_OFFSET_FRACTION * upper_bounds)
        self._initial_point = np.log(initial_values + self._offsets)
        self._min_point = np.log(lower_bounds + self._offsets)
        self._max_point = np.log(upper_bounds + self._offsets)

    def fit_settings(self) -> SettingEstimates:
        """Fit all settings, reset those that are not identified, and fit the others again.

        `replay` is called at most MAX_REPLAY_COUNT times.
        """
        setting_count = len(self._initial_point)
        free_indices = np.arange(setting_count)
        point, jacobian = self._run_descent(self._initial_point.copy(), free_indices, INITIAL_STEP_COUNT)
        free_indices = self._reset_unidentified_settings(point, jacobian)
        standard_deviations = np.full(setting_count, np.nan)
        if len(free_indices):
            point, jacobian = self._run_descent(point, free_indices, FINAL_STEP_COUNT)
            standard_deviations[free_indices] = _compute_standard_deviations(jacobian)
        return SettingEstimates(
            values=self._to_values(point),
            lower_limits=self._to_values(self._clip_point(point - 2 * standard_deviations)),
            upper_limits=self._to_values(self._clip_point(point + 2 * standard_deviations)),
        )

    def _reset_unidentified_settings(self, point: np.ndarray, jacobian: np.ndarray) -> np.ndarray:
        """Reset unidentified settings in `point`, the most uncertain first, and return the indices of the rest."""
        free_indices = np.arange(len(point))
        while len(free_indices):
            standard_deviations = _compute_standard_deviations(jacobian)
            is_near_initial = np.abs(point - self._initial_point)[free_indices] < standard_deviations
            uncertainties = np.where(is_near_initial, standard_deviations, 0)
            if uncertainties.max() <= MAX_IDENTIFIED_SD:
                break
            row = uncertainties.argmax()
            point[free_indices[row]] = self._initial_point[free_indices[row]]
            free_indices = np.delete(free_indices, row)
            jacobian = np.delete(jacobian, row, axis=0)
        return free_indices

    def _run_descent(
        self, point: np.ndarray, free_indices: np.ndarray, step_count: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Take `step_count` Gauss-Newton steps in the free settings, and return the point and its Jacobian."""
        residuals = self._compute_residuals(point)
        jacobians = []
        for _ in range(step_count):
            jacobian = self._estimate_jacobian(point, free_indices)
            jacobians.append(jacobian)
            step = self._compute_step(point, residuals, jacobian, free_indices)
            point, residuals = self._search_line(point, residuals, step)
        return point, np.mean(jacobians[-_AVERAGED_JACOBIAN_COUNT:], axis=0)

    def _estimate_jacobian(self, point: np.ndarray, free_indices: np.ndarray) -> np.ndarray:
        """Regress the residuals on the settings, over probes around `point`."""
        probes = np.tile(point, (len(PROBE_DESIGN), 1))
        probes[:, free_indices] = np.clip(
            point[free_indices] + PROBE_STEP * PROBE_DESIGN[:, : len(free_indices)],
            self._min_point[free_indices],
            self._max_point[free_indices],
        )
        probe_residuals = np.array([self._compute_residuals(probe) for probe in probes])
        centred_probes = probes - probes.mean(axis=0)
        return np.linalg.lstsq(centred_probes[:, free_indices], probe_residuals)[0]

    def _compute_step(
        self, point: np.ndarray, residuals: np.ndarray, jacobian: np.ndarray, free_indices: np.ndarray
    ) -> np.ndarray:
        """Return the Gauss-Newton step. A setting that the gradient pushes against its bound does not move."""
        gradient = jacobian @ residuals + (point - self._initial_point)[free_indices] / PRIOR_SD**2
        is_at_min = (point <= self._min_point)[free_indices]
        is_at_max = (point >= self._max_point)[free_indices]
        can_move = ~np.where(gradient > 0, is_at_min, is_at_max)
        step = np.zeros(len(point))
        step[free_indices[can_move]] = -np.linalg.solve(
            _compute_precision(jacobian[can_move]), gradient[can_move]
        )
        return step

    def _search_line(
        self, point: np.ndarray, residuals: np.ndarray, step: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the point and residuals of least cost, among `point` and fractions of `step` from it."""
        # No logarithm changes by more than 1 in a step.
        normalizer = max(np.abs(step).max(), 1)
        candidates = [(point, residuals)]
        for fraction in LINE_SEARCH_FRACTIONS:
            candidate_point = self._clip_point(point + fraction * step / normalizer)
            candidates.append((candidate_point, self._compute_residuals(candidate_point)))
        return min(candidates, key=lambda candidate: self._compute_cost(*candidate))

    def _compute_residuals(self, point: np.ndarray) -> np.ndarray:
        """Replay `point`, and return each moment's standardized error, or 0 where it cannot be estimated."""
        simulated = self._replay(self._to_values(point))
        log_values = np.array([moment.estimate_log(simulated).log_value for moment in self._moments])
        return np.nan_to_num((log_values - self._targets) / self._scales)

    def _compute_cost(self, point: np.ndarray, residuals: np.ndarray) -> float:
        return float(residuals @ residuals + ((point - self._initial_point) ** 2).sum() / PRIOR_SD**2)

    def _clip_point(self, point: np.ndarray) -> np.ndarray:
        return np.clip(point, self._min_point, self._max_point)

    def _to_values(self, point: np.ndarray) -> np.ndarray:
        return np.exp(point) - self._offsets


def _compute_precision(jacobian: np.ndarray) -> np.ndarray:
    """Return the posterior precision matrix of the free settings' logarithms."""
    return jacobian @ jacobian.T + np.eye(len(jacobian)) / PRIOR_SD**2


def _compute_standard_deviations(jacobian: np.ndarray) -> np.ndarray:
    return np.sqrt(np.diag(np.linalg.inv(_compute_precision(jacobian))))
