"""Estimation of what changed at a change point: the reward or the transitions, and under which action."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtr

from stationarity.clustering.results import Rectangle
from stationarity.nuisance.adjustment import NuisanceAdjustment
from stationarity.nuisance.structure import detect_nuisance
from stationarity.numerics import add_intercept, standardize_columns, sum_by_group
from stationarity.observations import REWARD_COLUMN, Observations
from stationarity.panel import Panel

ALPHA = 0.05
MIN_ROWS_PER_REGRESSOR = 5
MAX_LEVERAGE = 0.9
SINGULAR_VALUE_CUTOFF = 1e-8
MEAN_TERM = "mean"
CONTRAST_TERM = "lead over other actions"


@dataclass(frozen=True)
class Difference:
    """One regression term before and after a change point, in the units of the data.

    Attributes
    ----------
    kind : {"reward", "transition"}
        The type of the outcome.
    outcome : str
        The name of the reward, or "next" followed by the name of a state.
    action : object
        The action under which the term is estimated.
    term : str
        "mean" is the outcome's mean at the average state. "lead over other actions" is that mean minus its
        average under the other actions. "slope on" a state is the outcome's slope.
    before, after : float
        The estimates before and after the change point.
    p_value : float
        The p-value of the difference, multiplied by the number of terms compared (Bonferroni).
    """

    kind: str
    outcome: str
    action: Any
    term: str
    before: float
    after: float
    p_value: float

    @property
    def is_significant(self) -> bool:
        """Whether `p_value` is at most 0.05."""
        return self.p_value <= ALPHA

    def to_dict(self) -> dict[str, Any]:
        """Return the fields, for JSON output."""
        return dict(vars(self))


class _ActionFit(NamedTuple):
    """The regressions of one action.

    `coefficients` has shape (2, regressors, outcomes), for before and after. `variances` is the variance of their
    difference, with shape (regressors, outcomes). The intercept is regressor 0.
    """

    coefficients: np.ndarray
    variances: np.ndarray


class _TermEstimate(NamedTuple):
    """The `values` of one term before and after the change, and the `variance` of their difference."""

    action: Any
    term: str
    values: np.ndarray
    variance: float


def what_changed(
    panel: Panel, rectangle: Rectangle, adjust: bool = True, at_least: int = 0
) -> list[Difference]:
    """Compare a rectangle with its subjects' earlier data, by a linear model of each outcome under each action.

    Parameters
    ----------
    panel : Panel
        The data.
    rectangle : Rectangle
        The subjects, and the change point `rectangle.start`. The p-values treat the change point as known.
    adjust : bool, default True
        Whether to adjust for subject fixed effects, seasonality and common shocks.
    at_least : int, default 0
        The minimum number of terms to return, even if they are not significant.

    Returns
    -------
    list of Difference
        The terms that differ at a familywise level of 0.05, in increasing order of p-value.
    """
    is_member = np.isin(np.arange(panel.n_subjects), rectangle.subjects)
    observations = panel.get_observations(is_member[:, None])
    is_after = observations.time >= rectangle.start
    if is_after.all() or not is_after.any():
        return []
    nuisance = detect_nuisance(panel.get_observations(), panel.time_index, adjust)
    adjustment = NuisanceAdjustment(observations, nuisance)
    model = adjustment.model
    split_step = rectangle.start - model.first_step
    states, state_scales = standardize_columns(observations.state)
    fits = _fit_actions(panel, observations, add_intercept(states), adjustment, split_step)

    differences = []
    for outcome in np.flatnonzero(model.is_stochastic).tolist():
        is_reward = outcome == REWARD_COLUMN
        kind = "reward" if is_reward else "transition"
        name = panel.reward_name if is_reward else f"next {panel.state_names[outcome - 1]}"
        shock_variance = adjustment.build_series(outcome).estimate_shock_variance(split_step)
        for estimate in _iter_terms(fits, outcome, shock_variance, panel.state_names, state_scales):
            z_score = abs(estimate.values[1] - estimate.values[0]) / np.sqrt(estimate.variance + 1e-24)
            offset = observations.outcomes[:, outcome].mean() if estimate.term == MEAN_TERM else 0.0
            before, after = (model.outcome_scale[outcome] * estimate.values + offset).tolist()
            p_value = 2 * ndtr(-z_score)
            differences.append(Difference(kind, name, estimate.action, estimate.term, before, after, p_value))
    differences.sort(key=lambda difference: difference.p_value)
    corrected = [
        replace(difference, p_value=min(1.0, float(difference.p_value * len(differences))))
        for difference in differences
    ]
    significant_count = sum(difference.is_significant for difference in corrected)
    return corrected[: max(at_least, significant_count)]


def _fit_actions(
    panel: Panel,
    observations: Observations,
    regressors: np.ndarray,
    adjustment: NuisanceAdjustment,
    split_step: int,
) -> dict[Any, _ActionFit]:
    """Regress the outcomes on `regressors` before and after `split_step`, for each action with enough rows."""
    model = adjustment.model
    trend = np.where(
        np.arange(model.step_count)[:, None] < split_step,
        adjustment.compute_mean_time_effect(0, split_step),
        adjustment.compute_mean_time_effect(split_step, None),
    )
    # Each side is fitted to the residuals of the pooled quadratic, so that a drift of the states is not a change.
    centered_outcomes = adjustment.adjust_observations(trend).outcomes - observations.outcomes.mean(axis=0)
    residuals = centered_outcomes / model.outcome_scale - model.fitted
    is_after = model.step_index >= split_step
    fits = {}
    for action, action_name in enumerate(panel.action_names):
        is_action = observations.action == action
        sides = [np.flatnonzero(is_action & ~is_after), np.flatnonzero(is_action & is_after)]
        if min(map(len, sides)) < MIN_ROWS_PER_REGRESSOR * regressors.shape[1]:
            continue
        action_rows = np.concatenate(sides)
        pooled_coefficients, *_ = np.linalg.lstsq(
            regressors[action_rows], model.fitted[action_rows], rcond=SINGULAR_VALUE_CUTOFF
        )
        side_fits = [
            _fit_robust_ols(regressors[rows], residuals[rows], model.subject_index[rows]) for rows in sides
        ]
        coefficients, variances = zip(*side_fits, strict=True)
        fits[action_name] = _ActionFit(
            pooled_coefficients + np.array(coefficients),
            np.sum(variances, axis=0) * adjustment.nuisance.dispersion,
        )
    return fits


def _fit_robust_ols(
    regressors: np.ndarray, outcomes: np.ndarray, subject_index: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the least-squares coefficients of `outcomes` on `regressors`, and their variances.

    Each variance is the larger of HC3 and the variance clustered by `subject_index`. Both use residuals divided
    by 1 - leverage.
    """
    pseudoinverse = np.linalg.pinv(regressors, rcond=SINGULAR_VALUE_CUTOFF)
    coefficients = pseudoinverse @ outcomes
    leverages = np.einsum("nf,fn->n", regressors, pseudoinverse)
    residuals = (outcomes - regressors @ coefficients) / (1 - leverages.clip(max=MAX_LEVERAGE))[:, None]
    clustered_variances = [
        (sum_by_group(subject_index, residuals * weights[:, None]) ** 2).sum(axis=0)
        for weights in pseudoinverse
    ]
    return coefficients, np.maximum(pseudoinverse**2 @ residuals**2, clustered_variances)


def _iter_terms(
    fits: dict[Any, _ActionFit],
    outcome: int,
    shock_variance: float,
    state_names: list[str],
    state_scales: np.ndarray,
) -> Iterator[_TermEstimate]:
    """Yield the mean, the contrast and the slopes of column `outcome` under each action in `fits`."""
    for index, (action, fit) in enumerate(fits.items()):
        coefficients = fit.coefficients[:, :, outcome]
        variances = fit.variances[:, outcome]
        yield _TermEstimate(action, MEAN_TERM, coefficients[:, 0], variances[0] + shock_variance)
        other_fits = [other_fit for other_action, other_fit in fits.items() if other_action != action]
        # With two actions, the first action's contrast is redundant. Common shocks cancel in a contrast.
        if len(other_fits) > 1 or index > 0:
            other_mean = np.mean([other.coefficients[:, 0, outcome] for other in other_fits], axis=0)
            other_variance = sum(other.variances[0, outcome] for other in other_fits) / len(other_fits) ** 2
            yield _TermEstimate(
                action, CONTRAST_TERM, coefficients[:, 0] - other_mean, variances[0] + other_variance
            )
        for column, (name, scale) in enumerate(zip(state_names, state_scales, strict=True), start=1):
            yield _TermEstimate(
                action, f"slope on {name}", coefficients[:, column] / scale, variances[column] / scale**2
            )
