"""Basis functions of the state: a constant, linear terms and random Fourier features."""

from dataclasses import dataclass

import numpy as np

BANDWIDTH_SAMPLE_SIZE = 128


@dataclass(frozen=True)
class FourierBasis:
    """Phi(s) = (1, s, cos(w_j's + b_j)), with s only if `has_linear_terms` (Rahimi and Recht 2007)."""

    frequencies: np.ndarray
    phases: np.ndarray
    has_linear_terms: bool

    def __call__(self, states: np.ndarray) -> np.ndarray:
        # Single precision is many times faster here, and any fixed function of the state is a valid feature.
        fourier_features = np.cos((states @ self.frequencies + self.phases).astype(np.float32))
        linear_terms = states if self.has_linear_terms else states[:, :0]
        return np.column_stack([np.ones(len(states)), linear_terms, fourier_features])


def draw_basis(
    states: np.ndarray, feature_count: int, has_linear_terms: bool, rng: np.random.Generator
) -> FourierBasis:
    """Draw `feature_count` Fourier features with w ~ N(0, 2 I / median distance between `states`).

    If `feature_count` is 0, the basis is (1, s) regardless of `has_linear_terms`.
    """
    sample = states[rng.choice(len(states), min(len(states), BANDWIDTH_SAMPLE_SIZE), replace=False)]
    distances = np.linalg.norm(sample[:, None] - sample, axis=2)
    median_distance = np.median(distances[distances > 0]) if distances.any() else 1.0
    frequencies = rng.normal(0, np.sqrt(2 / median_distance), (states.shape[1], feature_count))
    phases = rng.uniform(0, 2 * np.pi, feature_count)
    return FourierBasis(frequencies, phases, has_linear_terms or feature_count == 0)


def compute_whitening_matrix(features: np.ndarray) -> np.ndarray:
    """Return a matrix that keeps the first, constant column of `features` and centers and whitens the others.

    Redundant directions are dropped. The span of the features, and therefore the fitted Q, is unchanged.
    """
    varying = features[:, 1:]
    mean = varying.mean(axis=0)
    covariance = varying.T @ varying / len(features) - np.outer(mean, mean)
    eigenvalues, eigenvectors = np.linalg.eigh(covariance)
    is_retained = eigenvalues > max(1e-9 * eigenvalues[-1], 1e-13)
    transform = eigenvectors[:, is_retained] / np.sqrt(eigenvalues[is_retained])
    return np.block([[np.ones((1, 1)), -(mean @ transform)[None]], [np.zeros((len(mean), 1)), transform]])
