"""Counter-based random numbers, keyed by the seed and by an order or driver, so that no draw affects another."""

from datetime import date
from enum import IntEnum
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numba.extending import register_jitable

from hexcommon.jit.decorators import jit_allocating
from simulator.splitmix import GOLDEN_GAMMA, mix_bits

register_jitable(mix_bits)


class StreamId(IntEnum):
    """The salts that separate the random streams of one order or driver. Seeded results depend on the values."""

    ORDER_TIMEOUT = 1
    CANCEL = 2
    DRIFT = 3
    START = 4
    SHIFT = 5
    DAY_PARTITION = 6
    CONTROLLED_DRIVERS = 7
    DECLINE = 8
    WORK = 9
    WHAT_IF = 10
    WARM_START = 11
    PRICE = 12
    PARTY = 13
    SHARING = 14


@register_jitable
def derive_key(key: Any, salt: Any) -> Any:
    """Return a new 64-bit key from `key` and the integer `salt`. It accepts arrays, and works in compiled code."""
    return mix_bits((key + np.uint64(salt) + np.uint64(1)) * np.uint64(GOLDEN_GAMMA))


@register_jitable
def draw_uniform(key: Any, salt: Any) -> Any:
    """Return the uniform number in [0, 1) that `key` and `salt` determine, from the top 53 bits of their hash."""
    return (derive_key(key, salt) >> np.uint64(11)) * 2.0**-53


def compute_day_key(seed: int, day: date) -> np.uint64:
    """Return the root key of all draws in the run of `day` under `seed`."""
    return np.random.SeedSequence([seed, day.toordinal()]).generate_state(1, np.uint64)[0]


def compute_keys(ids: pd.Series | np.ndarray, seed: int, day: date) -> np.ndarray:
    """Return one key for each of `ids`. An id has the same key as an integer and as a string."""
    if len(ids) == 0:
        return np.empty(0, np.uint64)
    strings = pa.table({"id": ids})["id"].cast(pa.large_string()).combine_chunks()
    _, offset_buffer, data_buffer = strings.buffers()
    offsets = np.frombuffer(offset_buffer, np.int64)[strings.offset : strings.offset + len(strings) + 1]
    data = np.frombuffer(data_buffer, np.uint8)
    return _hash_strings(np.array(offsets), np.array(data), compute_day_key(seed, day))


@jit_allocating
def _hash_strings(offsets: np.ndarray, data: np.ndarray, root_key: np.uint64) -> np.ndarray:
    """Hash the bytes `data[offsets[i]:offsets[i + 1]]` of each string, starting from `root_key`."""
    keys = np.empty(len(offsets) - 1, np.uint64)
    for i in range(len(keys)):
        key = root_key
        for j in range(offsets[i], offsets[i + 1]):
            key = derive_key(key, data[j])
        keys[i] = key
    return keys
