"""A linear mixed model of the nuisance effects: everything other than the arms that affects the outcome.

Each region has a fixed effect for each time of day, and a linear trend. Days, weekdays, hours of the week and
slow drift are random effects, and the residual is AR(1). This is a working model, which only determines the
weights of the periods. If it is wrong the estimate is less precise, but the confidence interval stays valid
because it uses cluster-robust errors.

A random effect is fitted as a ridge regression, whose penalty is the residual variance divided by the
effect's variance.
"""

from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

import numpy as np
from scipy import sparse

from dispatch.experiments.periods import Periods
from hexcommon.units import DAY_S, DAYS_PER_WEEK, HOUR_S, HOURS_PER_DAY


class EffectType(IntEnum):
    """The type of a column of the design matrix. The random effects of one type share a variance."""

    FIXED = 0
    DAY = 1
    WEEKDAY = 2
    WEEKDAY_BY_HOURS = 3
    WEEKEND_BY_HOUR = 4
    DRIFT = 5


BETWEEN_DAY_EFFECTS = [EffectType.DAY, EffectType.WEEKDAY, EffectType.DRIFT]
# A few weeks of data estimate the three between-day variances poorly, so each is shrunk toward their pooled
# value with this many degrees of freedom.
PRIOR_DEGREES_OF_FREEDOM = 20
DRIFT_KNOT_SPACING_DAYS = 5
HOURS_PER_WEEKDAY_EFFECT = 4
# With a higher autocorrelation, the estimate would depend mostly on the minutes around each switch.
MAX_AUTOCORRELATION = 0.8
ITERATION_COUNT = 4
INITIAL_PENALTY_FACTOR = 10.0  # It multiplies the mean weight of a period.
# These multiply the mean diagonal element of the Gram matrix.
MIN_PENALTY_FACTOR = 1e-5
MAX_PENALTY_FACTOR = 1e4
MIN_EIGENVALUE = 1e-7

_EPOCH_WEEKDAY = 3  # 1970-01-01 was a Thursday, and Monday is 0.
_WORKDAYS_PER_WEEK = 5
_WEEKEND_DAYS_PER_WEEK = 2
_EPSILON = 1e-9
_ZERO_DIVISION_GUARD = 1e-300


@dataclass(frozen=True)
class NuisanceModel:
    """The nuisance effects of one region, at given variances.

    Attributes
    ----------
    whitener
        The matrix that transforms the periods so that their residuals are independent, with equal variance.
    design
        The whitened design matrix, with a column for each effect.
    effect_types
        The `EffectType` of each column.
    penalties
        The ridge penalty of each column. It is negligible for a fixed effect.
    inverse_gram
        The inverse of `design.T @ design + diag(penalties)`.
    """

    whitener: sparse.csr_array
    design: sparse.csr_array
    effect_types: np.ndarray
    penalties: np.ndarray
    inverse_gram: np.ndarray

    def estimate_effects(self, whitened_variables: np.ndarray) -> np.ndarray:
        """Return the penalised least-squares effects for each column of `whitened_variables`."""
        return self.inverse_gram @ (self.design.T @ whitened_variables)


class EffectDesign(NamedTuple):
    """One region's design `matrix`, before whitening, and the `EffectType` of each of its columns."""

    matrix: sparse.csr_array
    effect_types: np.ndarray


class MixedModelSolution(NamedTuple):
    """The solution of the mixed model equations at given penalties. Each list has an entry for each region."""

    models: list[NuisanceModel]
    coefficients: np.ndarray  # These are of the regressors, which all regions share.
    effects: list[np.ndarray]
    residuals: list[np.ndarray]  # These are whitened.


class MixedModelEquations:
    """The mixed model equations of all regions, at a fixed residual autocorrelation.

    Each argument has an entry for each region. The columns of `variables` are the regressors, and then the
    response.
    """

    def __init__(
        self, designs: list[EffectDesign], variables: list[np.ndarray], whiteners: list[sparse.csr_array]
    ) -> None:
        self._regions = [
            _WhitenedRegion(design, region_variables, whitener)
            for design, region_variables, whitener in zip(designs, variables, whiteners, strict=True)
        ]
        self._variable_gram = np.sum(
            [region.variables.T @ region.variables for region in self._regions], axis=0
        )
        first_gram = self._regions[0].gram
        self._penalty_scale = np.trace(first_gram) / len(first_gram)

    def solve_at(self, type_penalties: np.ndarray) -> MixedModelSolution:
        """Solve for the coefficients and effects, where `type_penalties` has a penalty for each `EffectType`."""
        models = [region.build_model(type_penalties, self._penalty_scale) for region in self._regions]
        # Eliminate the nuisance effects from every variable, and regress the response on the regressors.
        variable_effects = [
            model.inverse_gram @ region.cross_products
            for model, region in zip(models, self._regions, strict=True)
        ]
        reduced_gram = self._variable_gram - sum(
            region.cross_products.T @ effects
            for region, effects in zip(self._regions, variable_effects, strict=True)
        )
        inverse = compute_pseudo_inverse(reduced_gram[:-1, :-1], np.diag(self._variable_gram)[:-1])
        coefficients = inverse @ reduced_gram[:-1, -1]

        # This combination of the variables is the response minus the regressors' contribution.
        combination = np.r_[-coefficients, 1]
        effects = [region_effects @ combination for region_effects in variable_effects]
        residuals = [
            region.variables @ combination - region.design @ region_effects
            for region, region_effects in zip(self._regions, effects, strict=True)
        ]
        return MixedModelSolution(models, coefficients, effects, residuals)

    def update_penalties(self, solution: MixedModelSolution) -> np.ndarray:
        """Return the penalty of each `EffectType` after one step of Schall's iteration from `solution`.

        The iteration approximates restricted maximum likelihood. A type's variance is the sum of its squared
        effects divided by its effective degrees of freedom.
        """
        effect_types = np.concatenate([model.effect_types for model in solution.models])
        shrinkage = np.concatenate(
            [model.penalties * np.diag(model.inverse_gram) for model in solution.models]
        )
        degrees_of_freedom = np.bincount(effect_types, 1 - shrinkage, len(EffectType))
        effect_squares = np.bincount(effect_types, np.concatenate(solution.effects) ** 2, len(EffectType))

        period_count = sum(len(residuals) for residuals in solution.residuals)
        regressor_count = len(self._variable_gram) - 1  # The Gram matrix also covers the response.
        residual_squares = sum(residuals @ residuals for residuals in solution.residuals)
        residual_variance = residual_squares / max(
            period_count - degrees_of_freedom.sum() - regressor_count, 1
        )

        pooled_squares = effect_squares[BETWEEN_DAY_EFFECTS].sum()
        pooled_degrees_of_freedom = max(degrees_of_freedom[BETWEEN_DAY_EFFECTS].sum(), _EPSILON)
        effect_squares[BETWEEN_DAY_EFFECTS] += (
            PRIOR_DEGREES_OF_FREEDOM * pooled_squares / pooled_degrees_of_freedom
        )
        degrees_of_freedom[BETWEEN_DAY_EFFECTS] += PRIOR_DEGREES_OF_FREEDOM

        penalties = residual_variance * degrees_of_freedom / (effect_squares + _ZERO_DIVISION_GUARD)
        return np.clip(
            penalties, MIN_PENALTY_FACTOR * self._penalty_scale, MAX_PENALTY_FACTOR * self._penalty_scale
        )


class _WhitenedRegion:
    """One region's whitened design and variables, with the products that do not depend on the penalties."""

    def __init__(self, design: EffectDesign, variables: np.ndarray, whitener: sparse.csr_array) -> None:
        self.whitener = whitener
        self.effect_types = design.effect_types
        self.design = whitener @ design.matrix
        self.variables = whitener @ variables
        self.gram = (self.design.T @ self.design).toarray()
        self.cross_products = self.design.T @ self.variables

    def build_model(self, type_penalties: np.ndarray, penalty_scale: float) -> NuisanceModel:
        # A negligible penalty on the fixed effects keeps the matrix invertible.
        fixed_penalties = _EPSILON * (np.diag(self.gram) + _EPSILON * penalty_scale)
        is_fixed = self.effect_types == EffectType.FIXED
        penalties = np.where(is_fixed, fixed_penalties, type_penalties[self.effect_types])
        inverse_gram = np.linalg.inv(self.gram + np.diag(penalties))
        return NuisanceModel(self.whitener, self.design, self.effect_types, penalties, inverse_gram)


def fit_nuisance_models(regions: list[Periods]) -> list[NuisanceModel]:
    """Return a model for each of `regions`, with variances and an autocorrelation that all of them share.

    The first pass assumes independent residuals, and the second uses the first's residual autocorrelation.
    """
    designs = [_build_effect_design(periods) for periods in regions]
    variables = [periods.stack_variables() for periods in regions]

    def fit_variances(autocorrelation: float, penalties: np.ndarray) -> tuple[MixedModelSolution, np.ndarray]:
        whiteners = [build_whitener(periods, autocorrelation) for periods in regions]
        equations = MixedModelEquations(designs, variables, whiteners)
        for _ in range(ITERATION_COUNT):
            solution = equations.solve_at(penalties)
            penalties = equations.update_penalties(solution)
        return solution, penalties

    mean_weight = np.mean(np.concatenate([periods.weight for periods in regions]))
    initial_penalties = np.full(len(EffectType), INITIAL_PENALTY_FACTOR * mean_weight)
    first_solution, first_penalties = fit_variances(0.0, initial_penalties)
    autocorrelation = _estimate_autocorrelation(regions, first_solution.residuals)
    final_solution, _ = fit_variances(autocorrelation, first_penalties)
    return final_solution.models


def build_whitener(periods: Periods, autocorrelation: float) -> sparse.csr_array:
    """Return the matrix that weights `periods`, and then removes AR(1) dependence (the Prais-Winsten transform)."""
    previous_correlation = np.r_[0, autocorrelation ** np.diff(periods.index)]
    root_weight = np.sqrt(periods.weight)
    scale = 1 / np.sqrt(1 - previous_correlation**2)
    diagonal = scale * root_weight
    subdiagonal = -(scale * previous_correlation)[1:] * root_weight[:-1]
    return sparse.diags_array([diagonal, subdiagonal], offsets=[0, -1], format="csr")


def compute_pseudo_inverse(gram: np.ndarray, squared_norms: np.ndarray) -> np.ndarray:
    """Return a pseudo-inverse of `gram`, the Gram matrix of columns from which the nuisance effects were removed.

    `squared_norms` are the columns' squared norms before that removal. A direction is dropped if less than
    `MIN_EIGENVALUE` of its squared norm remains.
    """
    scale = 1 / np.sqrt(np.where(squared_norms > 0, squared_norms, 1))
    eigenvalues, eigenvectors = np.linalg.eigh(gram * np.outer(scale, scale))
    is_retained = eigenvalues > MIN_EIGENVALUE
    basis = eigenvectors[:, is_retained] * scale[:, None]
    return (basis / eigenvalues[is_retained]) @ basis.T


class _DesignTerm(NamedTuple):
    """A group of columns, one for each distinct label.

    Entry i of `values` goes in the column of `labels[i]`, and in the row i modulo the number of periods.
    """

    effect_type: EffectType
    labels: np.ndarray
    values: np.ndarray


def _list_design_terms(periods: Periods) -> list[_DesignTerm]:
    day = periods.day
    hour = (periods.clock_s % DAY_S // HOUR_S).astype(np.intp)
    weekday = (day + _EPOCH_WEEKDAY) % DAYS_PER_WEEK
    ones = np.ones(len(day))
    elapsed_days = (periods.clock_s - periods.clock_s[0]) / DAY_S
    trend = (elapsed_days - elapsed_days.mean()) / max(elapsed_days[-1], 1)

    # With one period a day, the effects of hours are disabled by columns of zeros.
    hourly_scale = 1.0 if periods.time_slot.max() > 0 else 0.0
    weekday_and_hours = (weekday * HOURS_PER_DAY + hour) // HOURS_PER_WEEKDAY_EFFECT
    # This contrast sums to 0 over a week.
    weekend_contrast = np.where(
        weekday >= _WORKDAYS_PER_WEEK,
        _WORKDAYS_PER_WEEK / DAYS_PER_WEEK,
        -_WEEKEND_DAYS_PER_WEEK / DAYS_PER_WEEK,
    )
    # The drift is piecewise linear, so each period has a value for the knots before and after it.
    knot, knot_fraction = np.divmod(elapsed_days / DRIFT_KNOT_SPACING_DAYS, 1)
    return [
        _DesignTerm(EffectType.FIXED, periods.time_slot, ones),
        _DesignTerm(EffectType.FIXED, ones, trend),
        _DesignTerm(EffectType.DAY, day, ones),
        _DesignTerm(EffectType.WEEKDAY, weekday, ones),
        _DesignTerm(EffectType.WEEKDAY_BY_HOURS, weekday_and_hours, hourly_scale * ones),
        _DesignTerm(EffectType.WEEKEND_BY_HOUR, hour, hourly_scale * weekend_contrast),
        _DesignTerm(EffectType.DRIFT, np.r_[knot, knot + 1], np.r_[1 - knot_fraction, knot_fraction]),
    ]


def _build_effect_design(periods: Periods) -> EffectDesign:
    terms = _list_design_terms(periods)
    effect_types: list[int] = []
    column_indices = []
    for term in terms:
        distinct_labels, label_indices = np.unique(term.labels, return_inverse=True)
        column_indices.append(label_indices + len(effect_types))
        effect_types += [term.effect_type.value] * len(distinct_labels)
    values = np.concatenate([term.values for term in terms])
    period_count = len(periods.index)
    row_indices = np.arange(len(values)) % period_count
    matrix = sparse.csr_array(
        (values, (row_indices, np.concatenate(column_indices))), shape=(period_count, len(effect_types))
    )
    return EffectDesign(matrix, np.array(effect_types))


def _estimate_autocorrelation(regions: list[Periods], residuals: list[np.ndarray]) -> float:
    """Return the pooled lag-1 autocorrelation of `residuals`, limited to [0, `MAX_AUTOCORRELATION`]."""
    lagged_products = 0.0
    squares = 0.0
    for periods, region_residuals in zip(regions, residuals, strict=True):
        is_adjacent = np.diff(periods.index) == 1
        lagged_products += (region_residuals[1:] * region_residuals[:-1])[is_adjacent].sum()
        squares += region_residuals @ region_residuals
    return float(np.clip(lagged_products / (squares + _ZERO_DIVISION_GUARD), 0, MAX_AUTOCORRELATION))
