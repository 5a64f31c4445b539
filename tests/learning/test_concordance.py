import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import kendalltau

from learning import concordance


@given(st.integers(0, 10**6), st.integers(0, 40))
def test_concordance_matches_brute_force_with_ties(seed, state_count):
    old, new = np.random.default_rng(seed).integers(0, 8, (2, state_count))
    signs = np.sign((old[:, None] - old) * (new[:, None] - new))[np.triu_indices(state_count, 1)]
    actual = concordance(old, new)
    assert actual.concordant == (signs == 1).sum()
    assert actual.discordant == (signs == -1).sum()
    assert actual.tied == (signs == 0).sum()
    assert actual.c == pytest.approx((signs < 0).sum() / max(state_count * (state_count - 1), 1))


def test_concordance_matches_kendall_tau_on_large_input():
    rng = np.random.default_rng(1)
    old = rng.normal(size=200_000)
    new = old + rng.normal(size=len(old))
    assert 2 * concordance(old, new).share - 1 == pytest.approx(kendalltau(old, new).statistic)
    assert concordance(old, -old).c == 0.5
