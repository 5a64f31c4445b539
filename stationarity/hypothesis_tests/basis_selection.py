"""Selection of the number of random features by cross-validation."""

import numpy as np

from hexcommon.errors import InputError
from stationarity.errors import UntestableWindow
from stationarity.hypothesis_tests.basis import draw_basis
from stationarity.hypothesis_tests.options import MAX_COEFFICIENTS, CusumOptions
from stationarity.hypothesis_tests.sieve import SieveModel
from stationarity.hypothesis_tests.window import PreparedWindow

FOLD_COUNT = 5
MAX_ROWS = 20_000
# With fewer rows, the bootstrap underestimates the bias of the maximum over actions.
MIN_ROWS_PER_FEATURE = 20
# The papers' candidates, for one state column and for several.
UNIVARIATE_FEATURE_COUNTS = (1, 2, 3, 5, 8)
MULTIVARIATE_FEATURE_COUNTS = (3, 5, 10, 15, 20, 30)


def select_feature_count(window: PreparedWindow, options: CusumOptions, rng: np.random.Generator) -> int:
    """Return the number of random features for `window`, among the candidates that `options` allows."""
    max_feature_count = MAX_COEFFICIENTS // window.action_count - 1 - window.observations.state_dimension
    if options.basis == "linear":
        candidates = [0]
    elif options.features is None:
        candidates = _list_default_candidates(window, options.has_linear_terms, max_feature_count)
    else:
        candidates = [int(count) for count in np.ravel(options.features)] or [0]
    if max(candidates) > max_feature_count:
        raise InputError(
            f"With {window.action_count} actions, {window.observations.state_dimension} state columns and "
            f"features={max(candidates)}, the Q-function exceeds the limit of {MAX_COEFFICIENTS} coefficients. "
            "Use fewer actions, state variables or features."
        )
    if max(candidates) >= window.min_action_rows:
        raise UntestableWindow(
            f"A window of {window.length} steps is too short for {max(candidates)} features: one side of a split "
            f"takes an action only {window.min_action_rows} times. Use a longer window or fewer features."
        )
    if len(candidates) == 1:
        return candidates[0]
    return candidates[int(np.argmin(_compute_validation_losses(window, candidates, options, rng)))]


def _list_default_candidates(
    window: PreparedWindow, has_linear_terms: bool, max_feature_count: int
) -> list[int]:
    """Return 0 and the papers' candidates, up to `max_feature_count` and to what the shortest side supports."""
    state_dimension = window.observations.state_dimension
    linear_term_count = state_dimension if has_linear_terms else 0
    supported_count = window.min_action_rows // MIN_ROWS_PER_FEATURE - 1 - linear_term_count
    candidates = UNIVARIATE_FEATURE_COUNTS if state_dimension == 1 else MULTIVARIATE_FEATURE_COUNTS
    return [0, *(count for count in candidates if count <= min(supported_count, max_feature_count))]


def _compute_validation_losses(
    window: PreparedWindow, candidates: list[int], options: CusumOptions, rng: np.random.Generator
) -> list[float]:
    """Return the cross-validated squared temporal-difference error of each of `candidates`.

    Every candidate is scored against one target, R + gamma max Q(S') under the largest basis. A candidate's own
    Q in the target would reward it for being flat. The two halves of the window are fitted separately, so that
    a change cannot cancel the shape in which it is visible.
    """
    observations = window.observations
    action_count = window.action_count
    if len(observations) > MAX_ROWS:
        observations = observations.select_rows(
            np.sort(rng.choice(len(observations), MAX_ROWS, replace=False))
        )
    basis = draw_basis(observations.state, max(candidates), has_linear_terms=True, rng=rng)
    model = SieveModel(observations, action_count, basis, options.gamma, options.ridge)
    next_q_values = model.beta.reshape(action_count, -1) @ model.next_features.T
    target = observations.reward + options.gamma * (next_q_values.max(axis=0) - next_q_values.mean())
    augmented_design = np.column_stack([basis(observations.state), target])
    column_count = augmented_design.shape[1]

    # There is one regression for each half of the window and each action.
    is_second_half = np.arange(len(observations)) >= len(observations) // 2
    regression_index = np.where(is_second_half, action_count, 0) + observations.action
    group_index = regression_index * FOLD_COUNT + observations.assign_folds(FOLD_COUNT)
    groups = (augmented_design[group_index == index] for index in range(2 * action_count * FOLD_COUNT))
    validation_products = np.array([group.T @ group for group in groups])
    validation_products = validation_products.reshape(-1, FOLD_COUNT, column_count, column_count)
    training_products = validation_products.sum(axis=1, keepdims=True) - validation_products

    first_fourier_column = 1 + observations.state_dimension
    losses = []
    for feature_count in candidates:
        leading_column_count = first_fourier_column if options.has_linear_terms or feature_count == 0 else 1
        columns = np.r_[:leading_column_count, first_fourier_column : first_fourier_column + feature_count]
        gram = training_products[..., columns[:, None], columns] + 1e-6 * np.eye(len(columns))
        # With -1 as the coefficient of the target, the quadratic form is the sum of squared errors.
        coefficients = np.zeros(validation_products.shape[:-1])
        coefficients[..., columns] = np.linalg.solve(gram, training_products[..., columns, -1:])[..., 0]
        coefficients[..., -1] = -1
        losses.append(np.einsum("pfi,pfij,pfj->", coefficients, validation_products, coefficients))
    return losses
