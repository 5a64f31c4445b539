from itertools import permutations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import isotonic_regression, lsq_linear

from learning import solve_hinge


@pytest.mark.parametrize(
    ("weight", "expected"), [(0, (0, 2)), (1, (0.5, 1.5)), (3, (1.5, 0.5)), (50, (1.5, 0.5))]
)
def test_solve_hinge_matches_closed_form_for_two_cells(weight, expected):
    assert solve_hinge([0, 2], [1, 1], [1, 0], weight, margin=1).tolist() == pytest.approx(expected)


@given(
    st.integers(0, 10**6),
    st.integers(2, 12),
    st.sampled_from([0.01, 0.3, 2.0, 40.0]),
    st.sampled_from([0, 0.25, 1]),
)
def test_solve_hinge_matches_scipy_dual_solution(seed, cell_count, weight, margin):
    rng = np.random.default_rng(seed)
    means = rng.normal(0, 3, cell_count)
    visits = rng.uniform(0.1, 9, cell_count)
    source = rng.integers(0, 6, cell_count)
    source[:2] = [6, 0]
    pairs = [(a, b) for a, b in permutations(range(cell_count), 2) if source[a] > source[b]]
    # The dual is a bounded least-squares problem, with one multiplier in [0, weight] per pair.
    identity = np.eye(cell_count)
    incidence = np.array([identity[a] - identity[b] for a, b in pairs]).T
    root_visits = np.sqrt(visits)
    dual = lsq_linear(
        incidence / (2 * root_visits[:, None]),
        root_visits * (margin * source - means),
        (0, weight),
        "bvls",
        tol=1e-14,
    )
    expected = means + incidence @ dual.x / (2 * visits)
    np.testing.assert_allclose(solve_hinge(means, visits, source, weight, margin), expected, atol=1e-6)


def test_solve_hinge_equals_isotonic_regression_with_large_weight():
    rng = np.random.default_rng(0)
    source = np.arange(3000.0)
    visits = rng.uniform(1, 20, 3000)
    means = source / 100 + rng.normal(0, 3, 3000)
    expected = isotonic_regression(means, weights=visits).x
    np.testing.assert_allclose(solve_hinge(means, visits, source, 1e5), expected, atol=1e-6)
