"""Generalised least squares of the outcome on current and lagged arms, with cluster-robust standard errors."""

from collections.abc import Collection
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy import sparse
from scipy.special import stdtr

from dispatch.experiments.mixed_model import EffectType, NuisanceModel, compute_pseudo_inverse
from dispatch.experiments.periods import Periods
from hexcommon.t_interval import compute_t_half_width

OUTCOME_COLUMN = -1
# An exposure is treated as 0 if its squared norm is below this fraction of the current arm's.
MIN_RELATIVE_SQUARED_NORM = 1e-12
ESTIMABILITY_TOLERANCE = 0.01
# A standard error is undefined if the sandwich's expectation is below this fraction of the model's variance.
MIN_SANDWICH_FRACTION = 1e-3
# Two fits are treated as identical if their variances differ by less than this fraction.
MIN_RELATIVE_VARIANCE_INCREASE = 1e-6
_MIN_VARIANCE = 1e-16


@dataclass(frozen=True)
class RegressionFit:
    """A fit of one response on a subset of the variables. The arrays are indexed by all variables.

    Attributes
    ----------
    effect
        The sum of the exposures' coefficients. For the outcome, it is a fraction of the mean outcome.
    coefficients
        The coefficient of each variable, which is 0 for one that is excluded.
    contrast_weights
        The weights that give `effect` from the variables' cross-products with the response.
    unit_variance
        The variance of `effect` under the working model, if the residual variance is 1.
    inverse_gram
        The pseudo-inverse of the included variables' Gram matrix, with zeros elsewhere.
    response_column
        The index of the variable that was the response.
    """

    effect: float
    coefficients: np.ndarray
    contrast_weights: np.ndarray
    unit_variance: float
    inverse_gram: np.ndarray
    response_column: int


@dataclass(frozen=True)
class StandardError:
    """A standard error's `value`, and the `degrees_of_freedom` of its t distribution."""

    value: float
    degrees_of_freedom: float

    @property
    def half_width(self) -> float:
        """The half-width of the 95% confidence interval."""
        return float(compute_t_half_width(self.value, self.degrees_of_freedom))

    def compute_p_value(self, estimate: float) -> float:
        """Return the two-sided p-value of `estimate`, under the null hypothesis that its true value is 0."""
        if not self.value:
            return 1.0 if estimate == 0 else 0.0
        return float(2 * stdtr(self.degrees_of_freedom, -abs(estimate) / self.value))


class DistributedLagRegression:
    """A regression whose variables are the exposures, the covariates and the outcome, in that order.

    The nuisance effects are removed from all variables once, so that a fit on any subset of them is fast.

    Parameters
    ----------
    regions
        The periods of each region.
    nuisance_models
        The model of each region.
    clusters
        For each region, the cluster label of each period. A cluster may span regions.

    Attributes
    ----------
    nuisance_models
        The model of each region.
    covariate_columns
        The indices of each covariate's variables, by name.
    """

    def __init__(
        self, regions: list[Periods], nuisance_models: list[NuisanceModel], clusters: list[np.ndarray]
    ) -> None:
        self.nuisance_models = nuisance_models
        self.covariate_columns = _index_covariate_columns(regions[0])
        self._variable_effects = []
        whitened = []
        residualised = []
        detrended = []
        for periods, model in zip(regions, nuisance_models, strict=True):
            variables = model.whitener @ periods.stack_variables()
            effects = model.estimate_effects(variables)
            is_fixed = model.effect_types == EffectType.FIXED
            self._variable_effects.append(effects)
            whitened.append(variables)
            residualised.append(variables - model.design @ effects)
            detrended.append(variables - model.design @ (is_fixed[:, None] * effects))
        all_whitened = np.vstack(whitened)
        self._residualised = np.vstack(residualised)  # All nuisance effects are removed.
        self._detrended = np.vstack(detrended)  # Only the fixed effects are removed.
        self._gram = all_whitened.T @ self._residualised
        self._squared_norms = np.sum(all_whitened**2, axis=0)

        _, self._cluster_index = np.unique(np.concatenate(clusters), return_inverse=True)
        self._region_offsets = np.cumsum([0, *map(len, clusters)])
        fixed_effect_count = sum(np.sum(model.effect_types == EffectType.FIXED) for model in nuisance_models)
        self._residual_degrees_of_freedom = len(self._cluster_index) - fixed_effect_count

    def fit_exposures(
        self, exposure_count: int, covariates: Collection[str] = (), response_column: int = OUTCOME_COLUMN
    ) -> RegressionFit | None:
        """Regress `response_column` on the first `exposure_count` exposures and on `covariates`.

        Return None if the sum of the exposures' coefficients is not estimable.
        """
        included = list(range(exposure_count))
        for name in covariates:
            included += self.covariate_columns[name]
        submatrix = np.ix_(included, included)
        inverse_gram = np.zeros_like(self._gram)
        inverse_gram[submatrix] = compute_pseudo_inverse(self._gram[submatrix], self._squared_norms[included])

        # If the service is open for less time than a lag, that band is never observed and has no carry-over.
        is_observed = self._squared_norms > MIN_RELATIVE_SQUARED_NORM * self._squared_norms[0]
        contrast = (np.arange(len(self._gram)) < exposure_count) & is_observed
        contrast_weights = inverse_gram @ contrast
        if not np.allclose((self._gram @ contrast_weights)[contrast], 1, atol=ESTIMABILITY_TOLERANCE):
            return None
        coefficients = inverse_gram @ self._gram[:, response_column]
        return RegressionFit(
            effect=float(coefficients @ contrast),
            coefficients=coefficients,
            contrast_weights=contrast_weights,
            unit_variance=float(contrast_weights @ contrast),
            inverse_gram=inverse_gram,
            response_column=response_column,
        )

    def compute_standard_error(self, fit: RegressionFit) -> StandardError:
        """Return the cluster-robust standard error of `fit.effect`, with Satterthwaite's degrees of freedom.

        The sandwich estimator is scaled to be unbiased under the working model. This follows Bell and McCaffrey,
        with one factor for all clusters in place of a matrix for each. With S the covariance matrix of the
        clusters' scores, the factor is Var(effect) / tr(S), and the degrees of freedom are tr(S)² / tr(S²).
        """
        score_covariance, effect_variance = self._compute_model_covariances(fit)
        expected_sandwich = np.trace(score_covariance)
        if expected_sandwich < MIN_SANDWICH_FRACTION * effect_variance:
            return StandardError(np.inf, 0.0)
        scores = self.compute_cluster_scores(fit, fit.contrast_weights)
        variance = np.sum(scores**2) * effect_variance / expected_sandwich
        degrees_of_freedom = expected_sandwich**2 / np.sum(score_covariance**2)
        return StandardError(float(np.sqrt(variance)), float(degrees_of_freedom))

    def compute_hausman_statistic(self, longer: RegressionFit, shorter: RegressionFit) -> float:
        """Return the absolute difference of two nested fits' effects, in standard errors of that difference.

        `longer` has more lags than `shorter`. The larger of the model-based and cluster-robust errors is used.
        """
        variance_increase = longer.unit_variance - shorter.unit_variance
        if variance_increase < MIN_RELATIVE_VARIANCE_INCREASE * shorter.unit_variance:
            return 0.0
        outcome_products = self._gram[:, OUTCOME_COLUMN]
        residual_squares = outcome_products[OUTCOME_COLUMN] - longer.coefficients @ outcome_products
        residual_variance = residual_squares / max(self._residual_degrees_of_freedom, 1)
        scores = self.compute_cluster_scores(longer, longer.contrast_weights - shorter.contrast_weights)
        variance = max(residual_variance * variance_increase, scores @ scores, _MIN_VARIANCE)
        return abs(longer.effect - shorter.effect) / np.sqrt(variance)

    def compute_cluster_scores(self, fit: RegressionFit, contrast_weights: np.ndarray) -> np.ndarray:
        """Return each cluster's score for `contrast_weights`, from the residuals of `fit`.

        The sum of the squared scores is the sandwich variance, without a small-sample correction.
        """
        residuals = self._residualised[:, fit.response_column] - self._residualised @ fit.coefficients
        influence = self._detrended @ contrast_weights
        return np.bincount(self._cluster_index, influence * residuals)

    def _compute_model_covariances(self, fit: RegressionFit) -> tuple[np.ndarray, float]:
        """Return the covariance of the clusters' scores and the variance of `fit.effect`, for residual variance 1.

        Of the random effects, only the day effects are assumed to exist here. A few weeks of data cannot confirm
        the effects that several days share, so their contribution is subtracted from both results.
        """
        influence = self._detrended @ fit.contrast_weights
        period_indices = np.arange(len(self._cluster_index))
        influence_by_cluster = sparse.csr_array((influence, (period_indices, self._cluster_index)))
        variable_products = influence_by_cluster.T @ self._residualised
        covariance = np.diag(np.bincount(self._cluster_index, influence**2))
        covariance = covariance - variable_products @ fit.inverse_gram @ variable_products.T
        effect_variance = fit.unit_variance
        for model, variable_effects, (start, stop) in zip(
            self.nuisance_models, self._variable_effects, pairwise(self._region_offsets), strict=True
        ):
            design_products = (model.design.T @ influence_by_cluster[start:stop]).toarray()
            influence_effects = model.inverse_gram @ design_products
            covariance -= design_products.T @ influence_effects

            shared_penalties = np.where(model.effect_types == EffectType.DAY, 0.0, model.penalties)
            root_penalties = np.sqrt(shared_penalties)
            shared_loadings = root_penalties[:, None] * (
                influence_effects - variable_effects @ fit.inverse_gram @ variable_products.T
            )
            covariance -= shared_loadings.T @ shared_loadings
            effect_variance -= np.sum((root_penalties * (variable_effects @ fit.contrast_weights)) ** 2)
        return covariance, effect_variance


def _index_covariate_columns(periods: Periods) -> dict[str, list[int]]:
    """Return the indices of each covariate's columns in `periods.stack_variables()`."""
    columns = {}
    start = periods.exposure.shape[1]
    for name, regressors in periods.covariates.items():
        stop = start + regressors.shape[1]
        columns[name] = list(range(start, stop))
        start = stop
    return columns
