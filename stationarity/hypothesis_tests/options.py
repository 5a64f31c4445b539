"""The options of the CUSUM test."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from stationarity.nuisance.structure import NuisanceStructure, detect_nuisance
from stationarity.panel import Panel
from stationarity.validation import check_choice, check_fraction, check_integer

MAX_COEFFICIENTS = 600
MAX_BASES = 100
MIN_DRAWS = 99
MAX_DRAWS = 100_000
MAX_SPLITS = 1000


@dataclass(frozen=True)
class CusumOptions:
    """The keyword arguments that `cusum_test` and `select_segment` share.

    Attributes
    ----------
    gamma : float, default 0.9
        The discount factor per step.
    basis : {"auto", "fourier", "linear"}, default "auto"
        "auto" is a constant, the state and random Fourier features. "fourier" omits the state, and "linear"
        omits the random features.
    features : int or sequence of int, optional
        The number of random features, or candidates for it. By default it is cross-validated.
    bases : int, default 4
        The number of independent draws of the random features.
    combine : {"joint", "quantile"}, default "joint"
        How the p-values of the bases are combined. "quantile" is the paper's rule.
    bootstrap : {"restricted", "paper"}, default "restricted"
        "restricted" is a wild bootstrap with the null hypothesis imposed. "paper" is the paper's bootstrap.
    draws : int, default 2000
        The number of bootstrap draws.
    epsilon : float, optional
        Splits stay `epsilon * T` steps from the ends of the window. The default is 0.1, or less for a short
        window of a long history.
    splits : int, default 25
        The number of candidate splits.
    groups : array_like, optional
        Group labels with shape (N,), (T,) or (N, T). The transitions of a group share a bootstrap multiplier.
    ridge : float, default 1e-10
        The penalty that shrinks the fit of each side of a split towards the fit of the whole window.
    adjust : bool, optional
        Whether to adjust for subject fixed effects, seasonality and common shocks. The default is true unless
        `bootstrap` is "paper".

    Raises
    ------
    InputError
        If an option is out of range.
    """

    gamma: float = 0.9
    basis: str = "auto"
    features: int | Sequence[int] | None = None
    bases: int = 4
    combine: str = "joint"
    bootstrap: str = "restricted"
    draws: int = 2000
    epsilon: float | None = None
    splits: int = 25
    groups: ArrayLike | None = None
    ridge: float = 1e-10
    adjust: bool | None = None

    def __post_init__(self) -> None:
        check_fraction("gamma", self.gamma, allow_zero=True)
        check_fraction("ridge", self.ridge)
        check_choice("basis", self.basis, ("auto", "fourier", "linear"))
        check_choice("combine", self.combine, ("joint", "quantile"))
        check_choice("bootstrap", self.bootstrap, ("restricted", "paper"))
        check_integer("bases", self.bases, 1, MAX_BASES)
        check_integer("draws", self.draws, MIN_DRAWS, MAX_DRAWS)
        check_integer("splits", self.splits, 1, MAX_SPLITS)
        if self.features is not None:
            for feature_count in np.ravel(self.features):
                check_integer("features", feature_count, 0, MAX_COEFFICIENTS)

    @property
    def uses_paper_bootstrap(self) -> bool:
        """Whether `bootstrap` is "paper"."""
        return self.bootstrap == "paper"

    @property
    def has_linear_terms(self) -> bool:
        """Whether the basis includes the state itself."""
        return self.basis != "fourier"

    @property
    def is_adjusted(self) -> bool:
        """`adjust`, with its default resolved."""
        return not self.uses_paper_bootstrap if self.adjust is None else self.adjust

    def detect_nuisance(self, panel: Panel) -> NuisanceStructure | None:
        """Return the nuisance effects of `panel`, or None unless `is_adjusted`.

        They are detected in the whole history, which gives more power than a window.
        """
        if not self.is_adjusted:
            return None
        return detect_nuisance(panel.get_observations(standardize=True), panel.time_index)
