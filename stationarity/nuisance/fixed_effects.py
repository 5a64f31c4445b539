"""Two-way fixed-effects regression of the outcomes of each transition: the reward and the next state.

    outcome = f(action, state) + subject effect + time effect + noise

For each action, f is quadratic in each state column, or linear if there are too few rows.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from stationarity.numerics import add_intercept, standardize_columns, sum_by_group
from stationarity.observations import Observations

# Ridge penalties, in units of rows. Variation that the data cannot attribute goes to the term with the smallest
# penalty: first to f, then to the subject effects, and last to the time effects.
REGRESSOR_RIDGE = 1e-11
SUBJECT_RIDGE = 1e-4
TIME_RIDGE = 1e-3
MIN_ROWS_PER_REGRESSOR = 20
# Time effects are identifiable only with at least this many observations per observed step. With one subject,
# a common shock cannot be distinguished from noise.
MIN_ROWS_PER_STEP = 1.5
# A standardized outcome with no more unexplained variance than this is deterministic, as a lagged state is.
DETERMINISTIC_VARIANCE = 1e-8
MIN_RESIDUAL_VARIANCE = DETERMINISTIC_VARIANCE / 100
MAX_AUTOCORRELATION = 0.9
MAX_EXCLUDED_LAGS = 5


class _Factor(NamedTuple):
    """A categorical regressor: the group of each row, and each group's row count plus its ridge penalty."""

    group_index: np.ndarray
    penalized_counts: np.ndarray

    @property
    def group_count(self) -> int:
        return len(self.penalized_counts)


class TwoWayFixedEffects:
    """The regression fitted to `observations`. All outcomes are standardized, so their unit is `outcome_scale`.

    `has_subject_effects` selects the outcomes that get subject effects: one flag for all, or one per outcome.

    Attributes
    ----------
    first_step : int
        The panel step of the first row.
    step_index, subject_index : numpy.ndarray
        For each row, its step counted from `first_step`, and its subject's rank among the observed subjects.
    rows_per_step : numpy.ndarray
        The number of rows at each step.
    has_time_effects : bool
        Whether there are enough rows per step to identify time effects.
    outcome_scale : numpy.ndarray
        The standard deviation of each outcome.
    fitted, unexplained : numpy.ndarray
        f(action, state), and the outcomes minus f, with shape (rows, outcomes).
    is_stochastic : numpy.ndarray
        For each outcome, whether f leaves any variance unexplained.
    subject_effects : numpy.ndarray
        The subject effects, with shape (subjects, outcomes).
    time_effects : numpy.ndarray
        The mean of `unexplained` minus the subject effects at each step, with shape (steps, outcomes).
    residuals : numpy.ndarray
        `unexplained` minus the subject effects, and minus the time effects if `has_time_effects`.
    degrees_of_freedom, residual_variance : numpy.ndarray
        The residual degrees of freedom and variance of each outcome.
    """

    def __init__(self, observations: Observations, has_subject_effects: np.ndarray | bool) -> None:
        self.first_step = int(observations.time[0])
        self.step_index = observations.time - observations.time[0]
        subject_ranks = (np.bincount(observations.subject) > 0).cumsum() - 1
        self.subject_index = subject_ranks[observations.subject]
        self.rows_per_step = np.bincount(self.step_index)
        observed_step_count = np.count_nonzero(self.rows_per_step)
        self.has_time_effects = bool(len(observations) >= MIN_ROWS_PER_STEP * observed_step_count)

        outcomes, self.outcome_scale = standardize_columns(observations.outcomes)
        regressors = _build_regressors(observations)
        has_subject_effects = np.broadcast_to(has_subject_effects, outcomes.shape[1])
        self.fitted, self.subject_effects = self._fit_outcomes(
            regressors, observations.action, outcomes, has_subject_effects
        )
        self.unexplained = outcomes - self.fitted
        self.is_stochastic = self.unexplained.var(axis=0) > DETERMINISTIC_VARIANCE

        within_subject = self.unexplained - self.subject_effects[self.subject_index]
        step_sums = sum_by_group(self.step_index, within_subject)
        self.time_effects = step_sums / np.maximum(self.rows_per_step, 1)[:, None]
        subtracted_effects = self.time_effects if self.has_time_effects else np.zeros_like(self.time_effects)
        self.residuals = within_subject - subtracted_effects[self.step_index]

        parameter_counts = np.where(has_subject_effects, self.subject_count - 1, 0)
        parameter_counts += regressors.shape[1] * len(np.unique(observations.action))
        if self.has_time_effects:
            parameter_counts += observed_step_count - 1  # The regressors already include the intercept.
        self.degrees_of_freedom = np.maximum(1, len(observations) - parameter_counts)
        residual_variance = (self.residuals**2).sum(axis=0) / self.degrees_of_freedom
        self.residual_variance = np.maximum(residual_variance, MIN_RESIDUAL_VARIANCE)

    @property
    def subject_count(self) -> int:
        """The number of subjects with at least one row."""
        return len(self.subject_effects)

    @property
    def step_count(self) -> int:
        """The number of steps from the first row to the last, including steps without rows."""
        return len(self.rows_per_step)

    @property
    def time_effect_variance(self) -> np.ndarray:
        """The sampling variance of `time_effects`. It is infinite at a step without rows."""
        with np.errstate(divide="ignore"):
            return self.residual_variance / self.rows_per_step[:, None]

    @cached_property
    def observed_mask(self) -> np.ndarray:
        """Whether each subject has a row at each step, with shape (subjects, steps)."""
        mask = np.zeros((self.subject_count, self.step_count), bool)
        mask[self.subject_index, self.step_index] = True
        return mask

    @cached_property
    def variance_inflation(self) -> np.ndarray:
        """For each outcome, the factor (1 + r) / (1 - r) by which autocorrelation r inflates a mean's variance."""
        outcome_count = self.residuals.shape[1]
        if not self.has_time_effects:
            return np.ones(outcome_count)
        residual_grid = np.zeros((*self.observed_mask.shape, outcome_count))
        residual_grid[self.subject_index, self.step_index] = self.residuals
        pair_count = max(1, np.count_nonzero(self.observed_mask[:, 1:] & self.observed_mask[:, :-1]))
        autocovariance = np.einsum("ntk,ntk->k", residual_grid[:, 1:], residual_grid[:, :-1]) / pair_count
        autocorrelation = (autocovariance / self.residual_variance).clip(0, MAX_AUTOCORRELATION)
        return (1 + autocorrelation) / (1 - autocorrelation)

    def estimate_row_subject_effects(self) -> np.ndarray:
        """Return each row's subject effect, estimated without that subject's rows at the preceding few steps.

        The noise of those rows is still in the row's state, and would bias every slope on it (Nickell 1981).
        """
        lag_count = min(MAX_EXCLUDED_LAGS, self.step_count // 4)
        # Along the last axis, the cumulative row count is followed by the cumulative residual of each outcome.
        cumulative = np.zeros((self.subject_count, self.step_count + 1, 1 + self.residuals.shape[1]))
        cumulative[self.subject_index, self.step_index + 1] = add_intercept(self.residuals)
        cumulative.cumsum(axis=1, out=cumulative)
        first_excluded_step = (self.step_index - lag_count).clip(0)
        excluded = (
            cumulative[self.subject_index, self.step_index]
            - cumulative[self.subject_index, first_excluded_step]
        )
        remaining_row_counts = cumulative[self.subject_index, -1, :1] - excluded[:, :1]
        return self.subject_effects[self.subject_index] - excluded[:, 1:] / remaining_row_counts

    def _fit_outcomes(
        self,
        regressors: np.ndarray,
        actions: np.ndarray,
        outcomes: np.ndarray,
        has_subject_effects: np.ndarray,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return f and the subject effects of `outcomes`. The latter are 0 where `has_subject_effects` is false."""
        subjects = _Factor(self.subject_index, np.bincount(self.subject_index) + SUBJECT_RIDGE)
        # An infinite penalty fixes the time effects at 0.
        time_ridge = TIME_RIDGE if self.has_time_effects else np.inf
        steps = _Factor(self.step_index, self.rows_per_step + time_ridge)
        fitted = np.empty_like(outcomes)
        subject_effects = np.zeros((subjects.group_count, outcomes.shape[1]))
        if not has_subject_effects.all():
            columns = ~has_subject_effects
            fitted[:, columns], _ = _solve_normal_equations(
                regressors, actions, outcomes[:, columns], None, steps
            )
        if has_subject_effects.any():
            columns = has_subject_effects
            fitted[:, columns], subject_effects[:, columns] = _fit_two_way(
                regressors, actions, outcomes[:, columns], subjects, steps
            )
        return fitted, subject_effects


def _build_regressors(observations: Observations) -> np.ndarray:
    """Return an intercept, the standardized states and, if `observations` has enough rows, their squares."""
    states, _ = standardize_columns(observations.state)
    columns = [np.ones(len(observations)), states]
    quadratic_regressor_count = (observations.action.max() + 1) * (1 + 2 * states.shape[1])
    if len(observations) >= MIN_ROWS_PER_REGRESSOR * quadratic_regressor_count:
        columns.append(states**2)
    return np.column_stack(columns)


def _fit_two_way(
    regressors: np.ndarray, actions: np.ndarray, outcomes: np.ndarray, subjects: _Factor, steps: _Factor
) -> tuple[np.ndarray, np.ndarray]:
    """Return f and the subject effects. The larger of `subjects` and `steps` is absorbed, to shrink the system."""
    if subjects.group_count < steps.group_count:
        return _solve_normal_equations(regressors, actions, outcomes, subjects, steps)
    fitted, time_effects = _solve_normal_equations(regressors, actions, outcomes, steps, subjects)
    subject_sums = sum_by_group(subjects.group_index, outcomes - fitted - time_effects[steps.group_index])
    return fitted, subject_sums / subjects.penalized_counts[:, None]


def _solve_normal_equations(
    regressors: np.ndarray,
    actions: np.ndarray,
    outcomes: np.ndarray,
    explicit: _Factor | None,
    absorbed: _Factor,
) -> tuple[np.ndarray, np.ndarray]:
    """Return f and the effects of the `explicit` factor. The `absorbed` one is eliminated by a Schur complement."""
    action_count = actions.max() + 1
    regressor_count = regressors.shape[1]
    coefficient_count = action_count * regressor_count
    effect_count = explicit.group_count if explicit else 0
    system_size = coefficient_count + effect_count

    def sum_regressors(factor: _Factor) -> np.ndarray:
        """Sum the regressors of each action within each group of `factor`."""
        sums = sum_by_group(
            factor.group_index * action_count + actions, regressors, factor.group_count * action_count
        )
        return sums.reshape(factor.group_count, coefficient_count)

    gram = np.zeros((system_size, system_size))
    moments = np.zeros((system_size, outcomes.shape[1]))
    rows_by_action = [np.flatnonzero(actions == action) for action in range(action_count)]
    blocks = [
        slice(action * regressor_count, (action + 1) * regressor_count) for action in range(action_count)
    ]
    for rows, block in zip(rows_by_action, blocks, strict=True):
        design = regressors[rows]
        gram[block, block] = design.T @ design + REGRESSOR_RIDGE * len(regressors) * np.eye(regressor_count)
        moments[block] = design.T @ outcomes[rows]

    absorbed_products = sum_regressors(absorbed)
    if explicit:
        coefficients = slice(coefficient_count)
        effects = slice(coefficient_count, None)
        gram[effects, coefficients] = sum_regressors(explicit)
        gram[coefficients, effects] = gram[effects, coefficients].T
        gram[effects, effects] = np.diag(explicit.penalized_counts)
        moments[effects] = sum_by_group(explicit.group_index, outcomes)
        joint_counts = np.bincount(
            absorbed.group_index * effect_count + explicit.group_index,
            minlength=absorbed.group_count * effect_count,
        )
        absorbed_products = np.hstack([absorbed_products, joint_counts.reshape(-1, effect_count)])

    projection = absorbed_products.T / absorbed.penalized_counts
    solution = np.linalg.solve(
        gram - projection @ absorbed_products,
        moments - projection @ sum_by_group(absorbed.group_index, outcomes),
    )
    fitted = np.empty_like(outcomes)
    for rows, block in zip(rows_by_action, blocks, strict=True):
        fitted[rows] = regressors[rows] @ solution[block]
    return fitted, solution[coefficient_count:]
