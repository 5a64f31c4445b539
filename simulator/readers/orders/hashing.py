"""64-bit hashes of row contents. Random draws and samples derive from them, and so do not depend on row order."""

import math

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from hexcommon.errors import InputError
from simulator.splitmix import GOLDEN_GAMMA, mix_bits

_MAX_ID_BYTES = 200
_WORD_BYTES = 8
_WORD_BITS = 64
_FLOAT_PRECISION_BITS = 53


def combine_hashes(hashes: np.ndarray, *columns: np.ndarray) -> np.ndarray:
    """Mix each of `columns`, whose elements must be 8 bytes wide, into `hashes`."""
    for column in columns:
        hashes = mix_bits(hashes + column.view(np.uint64))
    return hashes


def hash_ids(ids: pd.Series) -> np.ndarray:
    """Hash the text of `ids`, so that 12 and '12' have the same hash. An empty id has the hash 0."""
    text = pa.table({"id": ids})["id"].combine_chunks().cast(pa.large_string())
    max_id_bytes = pc.max(pc.binary_length(text)).as_py() or 1
    if max_id_bytes > _MAX_ID_BYTES:
        raise InputError(
            f"An order_id must be at most {_MAX_ID_BYTES} bytes long, got {max_id_bytes:,}. "
            "Check which column is mapped to order_id."
        )
    word_count = math.ceil(max_id_bytes / _WORD_BYTES)
    _, _, padded_bytes = pc.ascii_rpad(text, _WORD_BYTES * word_count, "\0").buffers()
    words = np.frombuffer(padded_bytes, np.uint64, len(ids) * word_count).reshape(-1, word_count)
    hashes = np.zeros(len(ids), np.uint64)
    # Starting from the last word makes the hash independent of the padding, because `mix_bits` maps 0 to 0.
    for word in words.T[::-1]:
        hashes = mix_bits(hashes + word)
    return hashes


def draw_uniform_from_hashes(hashes: np.ndarray, seed: int, stream: int) -> np.ndarray:
    """Return a number in [0, 1) for each of `hashes`. Draws for different `seed` or `stream` are independent."""
    salt = mix_bits(np.array([(seed * GOLDEN_GAMMA + stream + 1) % 2**_WORD_BITS], np.uint64))
    return (mix_bits(hashes ^ salt) >> (_WORD_BITS - _FLOAT_PRECISION_BITS)) * 2.0**-_FLOAT_PRECISION_BITS
