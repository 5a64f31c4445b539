"""Linear models of the next state and the reward, and detection of the latest change in them.

The model is that of Hu, Li, Shi, Wu and Fryzlewicz (arXiv 2211.03983): S' = Theta x + noise, with x = (1, S)
for each action. If the reward is modelled, it is one more column of S'. Everything is computed from moment
matrices, which are sums of z z' with z = (x, S'). RSS is the residual sum of squares.
"""

from functools import lru_cache

import numpy as np
from numba import njit
from scipy.special import chdtri

from hexcommon.errors import InputError
from stationarity.numerics import add_intercept
from stationarity.observations import Observations
from stationarity.panel import Panel

MAX_INPUTS = 200
MIN_ROWS_PER_INPUT = 5
# The weight, in rows, of the prior that shrinks each subject's noise variance towards the average.
VARIANCE_PRIOR_ROWS = 20
MAX_INFLUENCE = 10
# The candidate variances of the subjects' random effects, relative to the noise variance.
RANDOM_EFFECT_VARIANCES = np.r_[0, np.geomspace(0.003, 300, 30)]
# Added to each RSS, so that the ratio of two exact fits is 1.
RSS_OFFSET = 1e-4
MIN_PIVOT = 1e-7
TARGET_SPLIT_COUNT = 100
THRESHOLD_SIMULATION_COUNT = 10_000


class LinearDynamics:
    """The regression of `outcomes` on the states and actions in `observations`.

    Attributes
    ----------
    augmented_design : numpy.ndarray
        The weighted rows z, with shape (N, T, `input_count` + `output_count`). Unobserved rows are 0.
    observed : numpy.ndarray
        Whether each transition is observed, with shape (N, T).
    coefficient_count : int
        The number of identifiable coefficients in one model.
    likelihood_inflation : float
        The factor by which heteroscedasticity inflates likelihood ratios.
    is_paper_method : bool
        Whether to use the paper's threshold, with no whitening and no robust weights.
    notes : list of str
        Warnings about the data.
    """

    def __init__(
        self,
        panel: Panel,
        observations: Observations,
        outcomes: np.ndarray,
        is_paper_method: bool = False,
        dispersion: float = 1.0,
    ) -> None:
        """`dispersion` exceeds 1 if the rows are dependent, and multiplies the threshold for a change."""
        self.is_paper_method = is_paper_method
        self.observed = panel.observed
        self.step_count = panel.n_steps
        self._dispersion = dispersion
        self._inputs_per_action = 1 + observations.state_dimension
        self.input_count = panel.n_actions * self._inputs_per_action
        row_count = len(observations)
        _check_size(self.input_count, row_count)
        rows_per_action = np.bincount(observations.action, minlength=panel.n_actions)
        self.notes: list[str] = []
        if not rows_per_action.all():
            self.notes.append(f"Action {panel.action_names[rows_per_action.argmin()]} is never taken.")

        input_blocks = np.zeros((row_count, panel.n_actions, self._inputs_per_action))
        input_blocks[np.arange(row_count), observations.action] = add_intercept(observations.state)
        inputs = input_blocks.reshape(row_count, -1)
        gram = inputs.T @ inputs
        inverse_gram = np.linalg.pinv(gram, rcond=1e-12, hermitian=True)
        # Subtracting the pooled fit changes no comparison, and keeps the moments well scaled.
        residuals = outcomes - inputs @ (inverse_gram @ (inputs.T @ outcomes))
        eigenvalues, eigenvectors = np.linalg.eigh(residuals.T @ residuals / row_count)
        is_stochastic = eigenvalues > 1e-10
        if not is_stochastic.any():
            raise InputError("The next state is one exact function of state and action for every subject.")

        weights = np.ones(row_count)
        self.likelihood_inflation = 1.0
        if not is_paper_method:
            # Whitening makes the model's single variance correct, and drops deterministic outputs such as lags.
            residuals = residuals @ (eigenvectors[:, is_stochastic] / np.sqrt(eigenvalues[is_stochastic]))
            leverages = np.einsum("ni,ni->n", inputs @ inverse_gram, inputs)
            relative_leverages = leverages * rows_per_action[observations.action] / self._inputs_per_action
            weights, self.likelihood_inflation = _compute_robust_weights(
                observations.subject, relative_leverages, residuals**2
            )
        self.output_count = residuals.shape[1]
        input_rank = round(float(np.trace(inverse_gram @ gram)))
        self.coefficient_count = self.output_count * input_rank
        self.augmented_design = np.zeros((*self.observed.shape, self.input_count + self.output_count))
        weighted_rows = np.hstack([inputs, residuals]) * np.sqrt(weights)[:, None]
        self.augmented_design[observations.subject, observations.time] = weighted_rows

    def compute_subject_moments(self, start: int, stop: int | None = None) -> np.ndarray:
        """Return each subject's moment matrix over the steps [`start`, `stop`)."""
        rows = self.augmented_design[:, start:stop]
        return rows.transpose(0, 2, 1) @ rows

    def fit_residual_forms(self, moments: np.ndarray) -> np.ndarray:
        """Fit each matrix in `moments`, and return the matrix M for which <M, z z'> is a row's squared residual."""
        inputs = slice(self.input_count)
        outputs = slice(self.input_count, None)
        gram = moments[..., inputs, inputs] + 1e-6 * np.eye(self.input_count)
        theta = np.linalg.solve(gram, moments[..., inputs, outputs])
        identity_shape = (*moments.shape[:-2], self.output_count, self.output_count)
        identity = np.broadcast_to(np.eye(self.output_count), identity_shape)
        residual_maps = np.concatenate([-theta, identity], axis=-2)
        return residual_maps @ residual_maps.swapaxes(-1, -2)

    def compute_rss(self, moments: np.ndarray) -> float:
        """Return the total RSS of separate least-squares fits to the matrices in `moments`."""
        return float((self.fit_residual_forms(moments) * moments).sum())

    def compute_random_effects_gain(self, start: int) -> float:
        """Return the log-likelihood gain of a random intercept per subject over one model, from step `start` on."""
        rows = self.augmented_design[:, start:]
        # Each row has one nonzero intercept column, which holds the square root of the row's weight.
        root_weights = rows[:, :, : self.input_count : self._inputs_per_action].sum(axis=2)
        subject_weights = (root_weights**2).sum(axis=1)
        subject_sums = np.einsum("nt,ntk->nk", root_weights, rows)
        pooled_moments = self.compute_subject_moments(start).sum(axis=0)
        # Generalized least squares subtracts a fraction of each subject's mean from its rows.
        moments = np.array(
            [
                pooled_moments
                - (subject_sums.T * (variance / (1 + variance * subject_weights))) @ subject_sums
                for variance in RANDOM_EFFECT_VARIANCES
            ]
        )
        residual_maps = self.fit_residual_forms(moments)[:, :, self.input_count :]
        rss = np.einsum("sik,sij,sjk->sk", residual_maps, moments, residual_maps).clip(0) + RSS_OFFSET
        log_determinants = np.log1p(RANDOM_EFFECT_VARIANCES[:, None] * subject_weights).sum(
            axis=1, keepdims=True
        )
        row_count = self.observed[:, start:].sum()
        best_indices = (row_count * np.log(rss) + log_determinants).argmin(axis=0)
        rss_ratio = rss[0].sum() / rss[best_indices, np.arange(self.output_count)].sum()
        deviance = row_count * self.output_count * np.log(rss_ratio) / self.likelihood_inflation
        return float((deviance - log_determinants[best_indices].sum()) / 2)

    def find_latest_change(self, is_member: np.ndarray, windows: np.ndarray, alpha: float) -> int:
        """Return the start of the last stationary segment of the subjects in `is_member`, or 0 if none changed.

        One of `windows`, with n rows, is rejected when LR(u) = (n p / 2) log(RSS / (RSS_left + RSS_right)) is too
        large at some split u. By default 2 LR is compared with a chi-squared quantile that divides `alpha` among
        all windows and splits, and the change is the split of greatest likelihood. The paper compares LR with a
        simulated 1 - `alpha` quantile for each window, and returns the start of the last accepted window.
        """
        rows_by_step = self.augmented_design[is_member].transpose(1, 0, 2)
        step_moments = rows_by_step.transpose(0, 2, 1) @ rows_by_step
        cumulative_moments = np.concatenate(
            [np.zeros((1, *step_moments.shape[1:])), step_moments.cumsum(axis=0)]
        )
        cumulative_counts = np.r_[0, self.observed[is_member].sum(axis=0).cumsum()]
        suffix_rss = _compute_suffix_rss(cumulative_moments, self.input_count)

        def compute_ratios(start: int, stride: int) -> np.ndarray:
            return _compute_likelihood_ratios(
                cumulative_moments, suffix_rss, cumulative_counts, start, stride, self.input_count
            )

        stride = max(1, self.step_count // TARGET_SPLIT_COUNT)
        thresholds = self._compute_thresholds(windows, stride, alpha)
        for index, (window, threshold) in enumerate(zip(windows, thresholds, strict=True)):
            start = self.step_count - int(window)
            if compute_ratios(start, stride).max() >= threshold:
                if self.is_paper_method:
                    return self.step_count - int(windows[max(index - 1, 0)])
                # The window only just includes the change, so extend it to locate the change accurately.
                extended_start = max(0, start - max(5, int(window) // 3))
                return start + int(compute_ratios(extended_start, 1)[start:].argmax())
        return 0

    def _compute_thresholds(self, windows: np.ndarray, stride: int, alpha: float) -> np.ndarray:
        """Return the critical value of LR for each of `windows`."""
        if self.is_paper_method:
            return np.array(
                [_simulate_threshold(int(window), self.coefficient_count, alpha) for window in windows]
            )
        test_count = max(1, (windows // stride).sum())
        threshold = chdtri(self.coefficient_count, alpha / test_count) * self.likelihood_inflation / 2
        return np.full(len(windows), threshold * self._dispersion)


def _check_size(input_count: int, row_count: int) -> None:
    """Raise `InputError` if `input_count` exceeds the limit, or if `row_count` is too small for it."""
    if input_count > MAX_INPUTS:
        raise InputError(f"Actions times (state variables + 1) is {input_count}; the limit is {MAX_INPUTS}.")
    required_rows = MIN_ROWS_PER_INPUT * input_count
    if row_count < required_rows:
        raise InputError(
            f"The panel is too short: it has {row_count} transitions, and needs {required_rows}."
        )


def _compute_robust_weights(
    subject_index: np.ndarray, leverages: np.ndarray, squared_residuals: np.ndarray
) -> tuple[np.ndarray, float]:
    """Return a weight for each row, and the factor by which likelihood ratios remain inflated.

    `leverages` and `squared_residuals` have mean 1. A noisy subject is not a separate cluster, and one outlier is
    not a change, so both are downweighted.
    """
    row_variances = squared_residuals.mean(axis=1)
    subject_precisions = (np.bincount(subject_index) + VARIANCE_PRIOR_ROWS) / (
        np.bincount(subject_index, row_variances) + VARIANCE_PRIOR_ROWS
    )
    weights = subject_precisions[subject_index]
    weights /= np.maximum(1, weights * squared_residuals.max(axis=1) * leverages / MAX_INFLUENCE)
    # Noise that grows with the state makes the coefficients vary more than the likelihood assumes.
    sandwich_variance = (weights**2 * leverages) @ row_variances / (weights @ leverages)
    return weights, max(1.0, float(sandwich_variance / (weights * row_variances).mean()))


@lru_cache(maxsize=4096)
def _simulate_threshold(window: int, coefficient_count: int, alpha: float) -> float:
    """Return the 1 - `alpha` quantile of max_u (u (w - u) / w) |mean before u - mean after u|^2.

    The series has w = `window` standard normal vectors of dimension `coefficient_count`.
    """
    rng = np.random.default_rng([window, coefficient_count])
    splits = np.arange(1, window)
    squared_bridges = np.zeros((THRESHOLD_SIMULATION_COUNT, window - 1), np.float32)
    for _ in range(coefficient_count):
        walks = rng.standard_normal((THRESHOLD_SIMULATION_COUNT, window), dtype=np.float32).cumsum(axis=1)
        squared_bridges += (walks[:, :-1] - splits / window * walks[:, -1:]) ** 2
    maxima = (squared_bridges * window / (splits * (window - splits))).max(axis=1)
    return float(np.quantile(maxima, 1 - alpha))


@njit(cache=True)
def _compute_suffix_rss(cumulative_moments: np.ndarray, input_count: int) -> np.ndarray:
    """Return the RSS from each step to the end."""
    stop = len(cumulative_moments) - 1
    workspace = np.empty(cumulative_moments.shape[1:])
    suffix_rss = np.empty(stop + 1)
    for start in range(stop + 1):
        suffix_rss[start] = _compute_interval_rss(cumulative_moments, start, stop, input_count, workspace)
    return suffix_rss


@njit(cache=True)
def _compute_likelihood_ratios(
    cumulative_moments: np.ndarray,
    suffix_rss: np.ndarray,
    cumulative_counts: np.ndarray,
    start: int,
    stride: int,
    input_count: int,
) -> np.ndarray:
    """Return LR for splitting [`start`, T) at every `stride`-th step, indexed by step. Other entries are 0."""
    stop = len(cumulative_moments) - 1
    column_count = cumulative_moments.shape[1]
    ratios = np.zeros(stop + 1)
    workspace = np.empty((column_count, column_count))
    # Subtracting the parameters of both fits keeps a small cluster's ratio close to its chi-squared distribution.
    residual_rows = max(cumulative_counts[stop] - cumulative_counts[start] - 2 * input_count, 0)
    degrees_of_freedom = residual_rows * (column_count - input_count)
    for split in range(start + stride, stop, stride):
        split_rss = (
            _compute_interval_rss(cumulative_moments, start, split, input_count, workspace)
            + suffix_rss[split]
        )
        ratios[split] = (
            degrees_of_freedom / 2 * np.log((suffix_rss[start] + RSS_OFFSET) / (split_rss + RSS_OFFSET))
        )
    return ratios


@njit(cache=True, fastmath=True)
def _compute_interval_rss(
    cumulative_moments: np.ndarray, start: int, stop: int, input_count: int, workspace: np.ndarray
) -> float:
    """Return the RSS on [`start`, `stop`), by Gaussian elimination of the inputs that vary there."""
    column_count = len(workspace)
    for i in range(column_count):
        for j in range(i, column_count):
            workspace[i, j] = cumulative_moments[stop, i, j] - cumulative_moments[start, i, j]
    for pivot in range(input_count):
        if workspace[pivot, pivot] > MIN_PIVOT:
            for i in range(pivot + 1, column_count):
                # The entry is 0 for inputs of different actions, because they share no rows.
                if workspace[pivot, i] == 0:
                    continue
                factor = workspace[pivot, i] / workspace[pivot, pivot]
                for j in range(i, column_count):
                    workspace[i, j] -= factor * workspace[pivot, j]
    rss = 0.0
    for i in range(input_count, column_count):
        rss += workspace[i, i]
    return max(rss, 0.0)
