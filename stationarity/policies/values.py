"""Off-policy evaluation with confidence intervals.

A policy's value is its reward per step: (1 - gamma) times the discounted return from the states in the data. Its
Q-function is fitted on a linear sieve by least-squares temporal difference (LSTD), which makes the estimate a
weighted sum of rewards (Shi, Zhang, Lu and Song 2022). The interval covers the sampling of both subjects and days.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from hexcommon.errors import InputError
from hexcommon.t_interval import compute_t_half_width
from stationarity.hypothesis_tests.basis import compute_whitening_matrix, draw_basis
from stationarity.nuisance.adjustment import NuisanceAdjustment
from stationarity.nuisance.level_shift import TimeEffectSeries
from stationarity.nuisance.structure import detect_nuisance
from stationarity.numerics import compute_row_dots, standardize_columns
from stationarity.observations import REWARD_COLUMN
from stationarity.panel import Panel
from stationarity.validation import check_fraction

LOGGED = "logged"
MIN_SCORED_SUBJECTS = 3
MAX_FEATURES = 12
MIN_ROWS_PER_FEATURE = 30
MAX_LEVERAGE = 0.9
# An action that a policy takes in at least `MIN_ACTION_FRACTION` of the rows must also be the logged action in at
# least `MIN_OVERLAP_FRACTION` of those rows.
MIN_ACTION_FRACTION = 0.02
MIN_OVERLAP_FRACTION = 0.01


@dataclass(frozen=True)
class Value:
    """An estimate of reward per step, or of a difference in it.

    Attributes
    ----------
    estimate : float
        The point estimate.
    subject_error : float
        The standard error from the sampling of subjects, clustered by subject.
    shock_error : float
        The standard error from the common shocks of the observed steps.
    subjects : int
        The number of subjects.
    """

    estimate: float
    subject_error: float
    shock_error: float
    subjects: int

    @property
    def interval(self) -> tuple[float, float]:
        """The 95% confidence interval."""
        standard_error = np.hypot(self.subject_error, self.shock_error)
        half_width = float(compute_t_half_width(standard_error, self.subjects - 1))
        return self.estimate - half_width, self.estimate + half_width

    def to_dict(self) -> dict[str, object]:
        """Return the estimate and its interval, for JSON output."""
        return {"value": self.estimate, "interval": self.interval}

    @classmethod
    def from_weighted_mean(cls, values: Sequence[Value], weights: Sequence[float]) -> Value:
        """Average `values` with `weights`, for groups that have different subjects and the same steps."""
        fractions = np.divide(weights, sum(weights))
        return cls(
            estimate=float((fractions * [value.estimate for value in values]).sum()),
            subject_error=float(np.hypot.reduce(fractions * [value.subject_error for value in values])),
            shock_error=float((fractions * [value.shock_error for value in values]).sum()),
            subjects=sum(value.subjects for value in values),
        )


@dataclass(frozen=True)
class Values:
    """The values of several policies and of the logged policy, and the first policy's gain over each other one.

    Attributes
    ----------
    values : dict of str to Value
        The value of each policy, and of "logged". A policy is omitted if the data almost never take its actions.
    gains : dict of str to Value
        The value of the first policy minus that of each other policy.
    notes : tuple of str
        A warning for each omitted policy.
    """

    values: dict[str, Value]
    gains: dict[str, Value]
    notes: tuple[str, ...]


def policy_values(
    panel: Panel,
    policies: Mapping[str, Callable[[np.ndarray], ArrayLike]],
    where: ArrayLike = True,
    *,
    gamma: float = 0.9,
    adjust: bool = True,
) -> Values:
    """Estimate the values of policies off-policy, with 95% confidence intervals.

    Parameters
    ----------
    panel : Panel
        The data.
    policies : mapping of str to callable
        The policies by name. Each maps states with shape (n, p) to action codes.
    where : array_like, default True
        The transitions to use, as a mask broadcast to (N, T). They must be of other subjects than those that the
        policies were fitted to.
    gamma : float, default 0.9
        The discount factor per step.
    adjust : bool, default True
        Whether to adjust for subject fixed effects, seasonality and common shocks.

    Returns
    -------
    Values
        The value of each policy, and the gains of the first.

    Raises
    ------
    InputError
        If `gamma` is invalid, fewer than 3 subjects are selected, or a policy returns the wrong shape.
    """
    check_fraction("gamma", gamma, allow_zero=True)
    evaluator = _LstdEvaluator(panel, where, gamma, adjust)
    observations = evaluator.observations
    contributions = {}
    notes = []
    for name, policy in policies.items():
        actions = np.asarray(policy(observations.state))
        next_actions = np.asarray(policy(observations.next_state))
        if actions.shape != observations.action.shape:
            raise InputError(
                f"The policy {name!r} must return one action for each of {len(observations)} states; "
                f"got shape {actions.shape}."
            )
        if evaluator.has_overlap(actions, next_actions):
            contributions[name] = evaluator.compute_contributions(observations.action, actions, next_actions)
        else:
            notes.append(
                f"The {name} policy has no value here: the data all but never do what it does in some states."
            )
    # If all actions are treated as one, Q is the value of the logged policy.
    single_action = np.zeros(len(observations), int)
    contributions[LOGGED] = evaluator.compute_contributions(single_action, single_action, single_action)

    first_name = next(iter(policies), "")
    values = {}
    gains = {}
    for name, row_values in contributions.items():
        values[name] = evaluator.estimate_mean(row_values + evaluator.reward_effects)
        if name != first_name and first_name in contributions:
            gains[name] = evaluator.estimate_mean(contributions[first_name] - row_values)
    return Values(values, gains, tuple(notes))


class _LstdEvaluator:
    """The transitions of `panel` in `mask` on which policies are evaluated, and their features.

    `reward_effects` holds the subject effect and the common shock that were subtracted from each reward.
    """

    def __init__(self, panel: Panel, mask: ArrayLike, gamma: float, adjust: bool) -> None:
        self.observations = observations = panel.get_observations(mask)
        self._gamma = gamma
        self._subject_count = len(np.unique(observations.subject))
        if self._subject_count < MIN_SCORED_SUBJECTS:
            raise InputError(
                f"A confidence interval needs {MIN_SCORED_SUBJECTS} subjects; where selects {self._subject_count}."
            )
        self._nuisance = detect_nuisance(panel.get_observations(), panel.time_index, adjust)
        adjustment = NuisanceAdjustment(observations, self._nuisance)
        self._model = adjustment.model
        # Next states are not adjusted, because a policy also encounters shocks and seasonality, and may gain by them.
        self._rewards = adjustment.adjust_observations().reward
        seasonal_effects = self._nuisance.seasonal_component[observations.time, REWARD_COLUMN]
        self.reward_effects = observations.reward - self._rewards - seasonal_effects
        self._rows_per_action = np.bincount(observations.action, minlength=panel.n_actions)
        self._features, self._next_features = np.split(self._build_features(), 2)

    def has_overlap(self, actions: np.ndarray, next_actions: np.ndarray) -> bool:
        """Return whether each of a policy's `actions` is also logged often enough where the policy takes it."""
        if not np.isin([actions, next_actions], np.flatnonzero(self._rows_per_action)).all():
            return False
        action_counts = np.bincount(actions)
        agreement_counts = np.bincount(actions, actions == self.observations.action)
        is_rare = action_counts < MIN_ACTION_FRACTION * len(actions)
        return bool(((agreement_counts >= MIN_OVERLAP_FRACTION * action_counts) | is_rare).all())

    def compute_contributions(
        self, logged_actions: np.ndarray, actions: np.ndarray, next_actions: np.ndarray
    ) -> np.ndarray:
        """Return one term per row, whose mean is a policy's value and whose variation gives its standard error.

        The policy takes `actions` in the states and `next_actions` in the next states.
        """
        action_count = logged_actions.max() + 1
        feature_count = self._features.shape[1]
        centered_rewards = self._rewards - self._rewards.mean()
        system = np.zeros((action_count, feature_count, action_count, feature_count))
        reward_moments = np.zeros((action_count, feature_count))
        policy_feature_sums = np.zeros((action_count, feature_count))
        leverages = np.zeros(len(logged_actions))
        for action in range(action_count):
            is_logged = logged_actions == action
            features = self._features[is_logged]
            next_features = self._next_features[is_logged]
            gram = features.T @ features + 1e-8 * np.eye(feature_count)
            system[action, :, action] = gram
            leverages[is_logged] = compute_row_dots(features @ np.linalg.inv(gram), features)
            for next_action in np.unique(next_actions[is_logged]):
                is_next = next_actions[is_logged] == next_action
                system[action, :, next_action] -= self._gamma * features[is_next].T @ next_features[is_next]
            reward_moments[action] = centered_rewards[is_logged] @ features
            policy_feature_sums[action] = self._features[actions == action].sum(axis=0)

        matrix = system.reshape(action_count * feature_count, -1)
        beta = np.linalg.solve(matrix, reward_moments.ravel()).reshape(action_count, feature_count)
        dual = np.linalg.solve(matrix.T, policy_feature_sums.ravel()).reshape(action_count, feature_count)
        next_values = compute_row_dots(self._next_features, beta[next_actions])
        logged_values = compute_row_dots(self._features, beta[logged_actions])
        td_errors = centered_rewards + self._gamma * next_values - logged_values
        row_weights = compute_row_dots(self._features, dual[logged_actions])
        influence = row_weights * td_errors / (1 - leverages.clip(max=MAX_LEVERAGE))
        q_values = compute_row_dots(self._features, beta[actions])
        return self._rewards.mean() + (1 - self._gamma) * (q_values + influence - influence.mean())

    def estimate_mean(self, row_values: np.ndarray) -> Value:
        """Return the mean of `row_values`, with its subject-clustered and common-shock standard errors."""
        subject_index = self._model.subject_index
        columns, scales = standardize_columns(row_values[:, None])
        standardized = columns[:, 0]
        subject_sums = np.bincount(subject_index, standardized)
        clustered_squares = (subject_sums**2).sum() * self._subject_count / (self._subject_count - 1)
        subject_variance = clustered_squares / len(row_values) ** 2
        within_subject = standardized - (subject_sums / np.bincount(subject_index))[subject_index]
        return Value(
            estimate=float(row_values.mean()),
            subject_error=float(scales[0] * np.sqrt(subject_variance)),
            shock_error=float(scales[0] * np.sqrt(self._estimate_shock_variance(within_subject))),
            subjects=self._subject_count,
        )

    def _estimate_shock_variance(self, row_values: np.ndarray) -> float:
        """Return the variance that common shocks add to the mean of `row_values`, which are centered by subject."""
        nuisance = self._nuisance
        has_shocks = nuisance.has_common_shocks or nuisance.dependence_steps
        if not (has_shocks and self._model.has_time_effects and row_values.any()):
            return 0.0
        step_index = self._model.step_index
        row_counts = self._model.rows_per_step
        step_means = np.bincount(step_index, row_values) / row_counts.clip(1)
        degrees_of_freedom = len(row_values) - np.count_nonzero(row_counts)
        within_step_variance = ((row_values - step_means[step_index]) ** 2).sum() / degrees_of_freedom + 1e-10
        variances = np.where(row_counts > 0, within_step_variance / row_counts.clip(1), np.inf)
        series = TimeEffectSeries(
            step_means, variances, nuisance.steps_per_day, nuisance.retained_variance_fraction
        )
        return series.estimate_shock_variance()

    def _build_features(self) -> np.ndarray:
        """Return the whitened features of the states, followed by those of the next states."""
        observations = self.observations
        # The subject effects of the states are features, so that they are not mistaken for persistent states.
        state_effects = self._model.subject_effects[self._model.subject_index][:, 1:]
        state_effects = state_effects[:, self._nuisance.has_subject_effects[1:]]
        inputs, _ = standardize_columns(
            np.block([[observations.state, state_effects], [observations.next_state, state_effects]])
        )
        min_action_rows = self._rows_per_action[self._rows_per_action > 0].min()
        supported_count = min_action_rows // MIN_ROWS_PER_FEATURE - 1 - inputs.shape[1]
        feature_count = int(np.clip(supported_count, 0, MAX_FEATURES))
        states = inputs[:, : observations.state_dimension]
        basis = draw_basis(states, feature_count, has_linear_terms=True, rng=np.random.default_rng(0))
        features = np.hstack([basis(states), inputs[:, observations.state_dimension :]])
        return features @ compute_whitening_matrix(features[: len(observations)])
