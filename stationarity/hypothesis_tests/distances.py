"""The three distances between Q-functions on which the CUSUM statistics are based."""

import numpy as np

from stationarity.hypothesis_tests.sieve import SieveModel

STATISTICS = ("l1", "max", "normalized")
POINT_COUNT = 128
CANDIDATE_POINT_COUNT = 16 * POINT_COUNT
GRID_QUANTILES = (0.05, 0.95)


class QFunctionDistance:
    """Norms of D(a, s) = Phi(s)'difference_a, for an array of differences with shape (actions, features, draws).

    l1          The mean of |D(A, S)| over a sample of the observed transitions.
    max         The maximum of |D(a, s)| over actions, and over states within the 5% and 95% quantiles.
    normalized  The same maximum, with D divided by its standard error.
    """

    def __init__(self, model: SieveModel, rng: np.random.Generator) -> None:
        self._model = model
        observations = model.observations
        row_count = len(observations)
        candidates = rng.choice(row_count, min(row_count, CANDIDATE_POINT_COUNT), replace=False)
        lower, upper = np.quantile(observations.state[candidates], GRID_QUANTILES, axis=0)
        # A systematic sample of sorted rows represents the data more closely than a simple random sample.
        candidates = candidates[
            np.lexsort((observations.state[candidates, 0], observations.action[candidates]))
        ]
        sample = candidates[((np.arange(POINT_COUNT) + 0.5) * len(candidates) / POINT_COUNT).astype(int)]
        self._features_by_action = [
            model.features[sample[observations.action[sample] == action]].astype(np.float32)
            for action in range(model.action_count)
        ]
        feature_sums = model.compute_scores(np.ones(row_count), np.zeros(row_count, int), 1)[0]
        self._mean_features = (feature_sums / row_count).astype(np.float32)
        grid_states = observations.state[sample[::2]].clip(lower, upper)
        self._grid_features = model.compute_features(grid_states).astype(np.float32)

    def compute_norms(self, statistic: str, differences: np.ndarray, influence: np.ndarray) -> np.ndarray:
        """Return the norm named `statistic` of each draw in `differences`. `influence` gives standard errors."""
        if statistic == "l1":
            sums = [
                np.ones(len(features), np.float32) @ _compute_magnitudes(features, action_differences)
                for features, action_differences in zip(self._features_by_action, differences, strict=True)
            ]
            return np.sum(sums, axis=0) / POINT_COUNT
        grids = [self._grid_features] * len(differences)
        if statistic == "normalized":
            influence_by_action = influence.reshape(*differences.shape[:2], -1)
            standard_errors = np.linalg.norm(self._grid_features @ influence_by_action, axis=2)
            grids = [self._grid_features / np.maximum(errors, 1e-12)[:, None] for errors in standard_errors]
        maxima = [
            _compute_magnitudes(grid, action_differences).max(axis=0)
            for grid, action_differences in zip(grids, differences, strict=True)
        ]
        return np.max(maxima, axis=0)

    def remove_level(self, differences: np.ndarray) -> np.ndarray:
        """Return `differences`, or an influence matrix, with the mean of D over observed transitions subtracted."""
        centered = differences.reshape(self._model.action_count, self._model.feature_count, -1).copy()
        centered[:, 0] -= self._mean_features @ differences.reshape(len(self._mean_features), -1)
        return centered

    def compute_exact_l1(self, differences: np.ndarray) -> np.ndarray:
        """Return the l1 norm of `differences` over every transition, whereas `compute_norms` uses a sample."""
        features = self._model.features
        actions = self._model.observations.action
        total = sum(
            _compute_magnitudes(features[actions == action], action_differences).sum(axis=0)
            for action, action_differences in enumerate(differences)
        )
        return np.asarray(total) / len(features)


def _compute_magnitudes(features: np.ndarray, differences: np.ndarray) -> np.ndarray:
    values = features @ differences
    return np.abs(values, out=values)
