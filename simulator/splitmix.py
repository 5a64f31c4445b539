"""SplitMix64 (Steele, Lea and Flood, 2014).

It is separate from `random_streams` so that the readers do not have to import Numba.
"""

from typing import Any

import numpy as np

GOLDEN_GAMMA = 0x9E3779B97F4A7C15


def mix_bits(key: Any) -> Any:
    """Apply the SplitMix64 finaliser to `key`, a uint64 or an array of them. It is a bijection that maps 0 to 0."""
    z = key ^ (key >> np.uint64(30))
    z *= np.uint64(0xBF58476D1CE4E5B9)
    z ^= z >> np.uint64(27)
    z *= np.uint64(0x94D049BB133111EB)
    z ^= z >> np.uint64(31)
    return z
