"""A spatial hash of points in square bins, for matchable drivers, waiting orders and road access nodes.

Each bin is a stack of entries, stored in fixed-size blocks of a shared pool so that a search reads memory
sequentially. Hot loops index with `np.uint64`, because Numba tests every signed index for a negative value.
"""

import math
from typing import Any

import numpy as np

from hexcommon.jit.array_struct import ArrayStruct
from hexcommon.jit.decorators import jit_inline, jit_internal, make_record_dtype
from hexcommon.jit.intrinsics import count_trailing_zeros
from simulator.geo.sphere import EARTH_RADIUS_M
from simulator.observation.buffer import NO_INDEX

# Coordinates wrap around after this many bins, so the table has the same size for any city. Distant items that
# share a bin fail the distance test. It is a power of two, as is BLOCK_SIZE.
BINS_PER_AXIS = 256
BIN_COUNT = BINS_PER_AXIS * BINS_PER_AXIS
BLOCK_SIZE = 16
# The search radius is extended by this much, so that rounding does not exclude an item exactly at the radius.
RADIUS_TOLERANCE_M = 1e-6

# The occupancy bit of bin `b` is bit `b & _BIT_MASK` of word `b >> _WORD_SHIFT`.
_WORD_SHIFT = 6
_WORD_BITS = 1 << _WORD_SHIFT
_BIT_MASK = _WORD_BITS - 1
_ALL_BITS = np.uint64(2**_WORD_BITS - 1)

_ENTRY = make_record_dtype(x="f8", y="f8", z="f8", item_index="i4", bin_index="i4")
_HEADER = make_record_dtype(
    bins_per_m="f8",
    free_block="i4",  # the head of the list of released blocks
    unused_block="i4",  # the first block that has never been allocated
)


class SpatialHash(ArrayStruct):
    """A set of items, each with a location. A missing entry or block is NO_INDEX."""

    header: np.ndarray  # one _HEADER record
    top_entry: np.ndarray  # by bin: the top of its stack
    occupancy_bits: np.ndarray  # one bit per bin, so that a search skips empty bins
    block_links: np.ndarray  # by block: the entry below it; for a released block, the next released block
    entries: np.ndarray  # the pool of _ENTRY records
    entry_by_item: np.ndarray


def make_spatial_hash(item_count: int, bin_size_m: float) -> SpatialHash:
    """Return an empty spatial hash for the items 0 to `item_count` - 1."""
    # Each occupied bin has at most one partly filled block.
    block_count = item_count // BLOCK_SIZE + min(item_count, BIN_COUNT)
    header = np.zeros(1, _HEADER)
    header["bins_per_m"] = 1 / bin_size_m
    header["free_block"] = NO_INDEX
    return SpatialHash(
        header=header,
        top_entry=np.full(BIN_COUNT, NO_INDEX, np.int32),
        occupancy_bits=np.zeros(BIN_COUNT // _WORD_BITS, np.uint64),
        block_links=np.empty(block_count, np.int32),
        entries=np.empty(block_count * BLOCK_SIZE, _ENTRY),
        entry_by_item=np.full(item_count, NO_INDEX, np.int32),
    )


@jit_inline
def remove_item(table: SpatialHash, item_index: int) -> None:
    """Remove `item_index` from `table`, if it is present. The top entry of its bin fills the gap."""
    entry_index = table.entry_by_item[item_index]
    if entry_index < 0:
        return
    bin_index = table.entries[entry_index].bin_index
    top_entry = table.top_entry[bin_index]
    table.entries[entry_index] = table.entries[top_entry]
    table.entry_by_item[table.entries[entry_index].item_index] = entry_index
    table.entry_by_item[item_index] = NO_INDEX
    if top_entry % BLOCK_SIZE != 0:
        table.top_entry[bin_index] = top_entry - 1
        return

    # The top block is now empty, so it is released.
    header = table.header[0]
    block = top_entry // BLOCK_SIZE
    table.top_entry[bin_index] = table.block_links[block]
    table.block_links[block] = header.free_block
    header.free_block = block
    if table.top_entry[bin_index] < 0:
        table.occupancy_bits[bin_index >> _WORD_SHIFT] &= ~(np.uint64(1) << np.uint64(bin_index & _BIT_MASK))


@jit_inline
def put_item(table: SpatialHash, item_index: int, location: Any) -> None:
    """Insert `item_index` at `location`, or move it there if it is already present."""
    bins_per_m = table.header[0].bins_per_m
    bin_index = _get_bin_index(math.floor(location.x * bins_per_m), math.floor(location.y * bins_per_m))
    entry_index = table.entry_by_item[item_index]
    if entry_index < 0 or table.entries[entry_index].bin_index != bin_index:
        remove_item(table, item_index)
        entry_index = _push_entry(table, bin_index)
        table.entry_by_item[item_index] = entry_index
    entry = table.entries[entry_index]
    entry.x = location.x
    entry.y = location.y
    entry.z = location.z
    entry.item_index = item_index
    entry.bin_index = bin_index


@jit_inline
def _push_entry(table: SpatialHash, bin_index: int) -> int:
    """Add an entry to the stack of `bin_index`, and return the entry's index."""
    entry_index = table.top_entry[bin_index] + 1
    if entry_index % BLOCK_SIZE == 0:  # The bin is empty, or its top block is full.
        header = table.header[0]
        block = header.free_block
        if block < 0:
            block = header.unused_block
            header.unused_block += 1
        else:
            header.free_block = table.block_links[block]
        table.block_links[block] = entry_index - 1
        entry_index = block * BLOCK_SIZE
        table.occupancy_bits[bin_index >> _WORD_SHIFT] |= np.uint64(1) << np.uint64(bin_index & _BIT_MASK)
    table.top_entry[bin_index] = entry_index
    return entry_index


@jit_internal
def find_neighbours(
    table: SpatialHash, location: Any, radius_m: float, item_indices: np.ndarray, distances_m: np.ndarray
) -> int:
    """Find the items within `radius_m` of `location`, and return their number.

    The items are written to `item_indices`, and their great-circle distances to `distances_m`. Both arrays need
    one more element than `table` has items.
    """
    x = location.x
    y = location.y
    z = location.z
    bins_per_m = table.header[0].bins_per_m
    max_squared_chord = _compute_max_squared_chord(radius_m)
    first_column = math.floor((x - radius_m) * bins_per_m)
    end_column = min(math.floor((x + radius_m) * bins_per_m) + 1, first_column + BINS_PER_AXIS)
    first_row = math.floor((y - radius_m) * bins_per_m)
    end_row = min(math.floor((y + radius_m) * bins_per_m) + 1, first_row + BINS_PER_AXIS)

    neighbour_count = 0
    for column in range(first_column, end_column):
        row = first_row
        while row < end_row:
            # Read the occupancy bits of as many rows of this column as one word holds.
            first_bin = _get_bin_index(column, row)
            first_bit = first_bin & _BIT_MASK
            row_count = min(_WORD_BITS - first_bit, end_row - row)
            occupied_bins = table.occupancy_bits[np.uint64(first_bin >> _WORD_SHIFT)] >> np.uint64(first_bit)
            occupied_bins &= _ALL_BITS >> np.uint64(_WORD_BITS - row_count)
            row += row_count
            while occupied_bins:
                top_entry = table.top_entry[np.uint64(first_bin + count_trailing_zeros(occupied_bins))]
                occupied_bins &= occupied_bins - np.uint64(1)  # Clear the lowest set bit.
                while top_entry >= 0:
                    block_start = top_entry & -BLOCK_SIZE
                    for entry_index in range(block_start, top_entry + 1):
                        entry = table.entries[np.uint64(entry_index)]
                        squared_chord = (entry.x - x) ** 2 + (entry.y - y) ** 2 + (entry.z - z) ** 2
                        # Every entry is written, and counted only if it is within the radius. A branch here
                        # would be mispredicted half the time.
                        item_indices[np.uint64(neighbour_count)] = entry.item_index
                        distances_m[np.uint64(neighbour_count)] = squared_chord
                        neighbour_count += squared_chord <= max_squared_chord
                    top_entry = table.block_links[np.uint64(top_entry) // np.uint64(BLOCK_SIZE)]
    for neighbour in range(neighbour_count):
        distances_m[neighbour] = compute_arc_m(distances_m[neighbour])
    return neighbour_count


@jit_inline
def _compute_max_squared_chord(radius_m: float) -> float:
    """Return the squared chord of the great-circle distance `radius_m`, by the Taylor series of the sine."""
    half_angle_squared = (radius_m * (0.5 / EARTH_RADIUS_M)) ** 2
    chord_m = radius_m * (1 - half_angle_squared * (1 / 6 - half_angle_squared * (1 / 120)))
    return (chord_m + RADIUS_TOLERANCE_M) ** 2


@jit_inline
def compute_arc_m(squared_chord: float) -> float:
    """Return the great-circle distance for `squared_chord`, by the Taylor series of the arcsine."""
    squared_ratio = squared_chord * (1 / EARTH_RADIUS_M**2)
    return math.sqrt(squared_chord) * (1 + squared_ratio * (1 / 24 + squared_ratio * (3 / 640)))


@jit_inline
def _get_bin_index(column: int, row: int) -> int:
    return (column & (BINS_PER_AXIS - 1)) * BINS_PER_AXIS + (row & (BINS_PER_AXIS - 1))
