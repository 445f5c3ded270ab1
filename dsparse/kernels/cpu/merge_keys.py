"""Merging two patterns 16 entries at a time, where a plain merge waits for each comparison.

An entry of a batch of rows becomes a 32-bit key: its row, its column, and a last bit that is set
for the second block. The two sorted lists of keys are merged without regard to rows.
"""

from typing import Any

import numpy as np

from dsparse.blocks import Block, Buffer
from dsparse.kernels.cpu.jit import Buffers, inline, kernel, moving, signed, unsigned
from dsparse.kernels.cpu.memory import scratch
from dsparse.kernels.cpu.permute import GROUP, copy_spread, merge_sorted, store_packed
from dsparse.kernels.cpu.simd import (
    bit_count,
    equal_lanes,
    load,
    read_ahead,
    splat,
    step_if,
    store,
)

#: The keys of a batch stay in the first cache.
_BATCH = 2048
_PADDING = 3 * GROUP
_PAST_EVERY_KEY = 2**32 - 1


@inline
def _write_keys(block: Buffers, rows: range, shift: int, side: int, keys: Buffer, at: int) -> None:
    indptr, indices, _ = block
    at -= signed(indptr[rows.start])
    for row in rows:
        stop = signed(indptr[unsigned(row + 1)])
        high = splat(np.uint32((row - rows.start) << shift | side))
        for k in range(signed(indptr[unsigned(row)]), stop, GROUP):
            read_ahead(indices, k)
            columns = load(indices, k, stop - k)
            store(keys, at + k, GROUP, columns + columns + high)
    for k in range(0, _PADDING, GROUP):
        store(keys, at + signed(indptr[rows.stop]) + k, GROUP, splat(np.uint32(_PAST_EVERY_KEY)))


@inline
def _merge_step(keys: Buffer, state: tuple[Any, ...], merged: Buffer, at: int) -> tuple[Any, ...]:
    high, i, j = state
    first = step_if(keys[i] < keys[j])
    low, high = merge_sorted(load(keys, j + (i - j) * first, GROUP), high)
    store(merged, at, GROUP, low)
    return high, i + first * unsigned(GROUP), j + (first ^ unsigned(1)) * unsigned(GROUP)


@inline
def _merge_from(keys: Buffer, second: int, count: int, rank: int) -> tuple[Any, ...]:
    """The state of a merge that has given its first ``rank`` keys."""
    low, high = max(0, rank - (count - second + _PADDING)), min(rank, second - _PADDING)
    while low < high:
        middle = (low + high) >> 1
        below = signed(step_if(keys[unsigned(middle)] < keys[unsigned(second + rank - middle - 1)]))
        low, high = low + (middle + 1 - low) * below, middle + (high - middle) * below
    return load(keys, low, GROUP), unsigned(low + GROUP), unsigned(second + rank - low)


@kernel
def _merge(keys: Buffer, second: int, count: int, merged: Buffer) -> None:
    """Each step waits for the one before, so three parts of the lists are merged side by side."""
    part = count // (3 * GROUP) * GROUP
    a = _merge_from(keys, second, count, 0)
    b = _merge_from(keys, second, count, part)
    c = _merge_from(keys, second, count, 2 * part)
    for at in range(0, part, GROUP):
        a = _merge_step(keys, a, merged, at)
        b = _merge_step(keys, b, merged, at + part)
        c = _merge_step(keys, c, merged, at + 2 * part)
    for at in range(3 * part, count, GROUP):
        c = _merge_step(keys, c, merged, at)
    merged[count] = _PAST_EVERY_KEY


@kernel
def _merge_batches(
    a: Buffers,
    b: Buffers,
    union: bool,
    column_bits: int,
    starts: Buffer,
    room: tuple[Buffer, ...],
    out: tuple[Buffer, ...],
) -> int:
    (keys, merged, masks, before), (indptr, indices, out_a, out_b) = room, out
    height = len(indptr) - 1
    ones, column_mask = splat(np.uint32(1)), splat(np.uint32((1 << column_bits) - 1))
    one, top, stored, i, j = unsigned(1), 0, unsigned(0), unsigned(0), unsigned(0)
    while top < height:
        bottom, limit = top + 1, min(height, top + (1 << 31 - column_bits))
        while bottom < limit and starts[unsigned(bottom + 1)] - starts[top] <= _BATCH:
            bottom += 1
        count, second = starts[bottom] - starts[top], signed(a[0][bottom] - a[0][top]) + _PADDING
        _write_keys(a, range(top, bottom), column_bits + 1, 0, keys, 0)
        _write_keys(b, range(top, bottom), column_bits + 1, 1, keys, second)
        _merge(keys, second, count, merged)
        # Skipping the groups that keep nothing pays only where the branch is predictable.
        carry, rare = unsigned(0), stored * unsigned(8 * GROUP) < i + j
        for group in range(count // GROUP + 1):
            at = group * GROUP
            live, key = (one << unsigned(min(count - at, GROUP))) - one, load(merged, at, GROUP)
            from_a = ~equal_lanes(key & ones, ones) & live
            # An entry that both blocks store is a key, and then that key plus one.
            both = equal_lanes(key + ones, load(merged, at + 1, GROUP)) & from_a
            from_b = (live & ~from_a & ~(both << one | carry)) | both
            kept, carry = from_a | from_b if union else both, both >> unsigned(GROUP - 1)
            read_ahead(a[2], i)
            read_ahead(b[2], j)
            if kept or not rare:
                store_packed(indices, stored, kept, (key >> ones) & column_mask)
                copy_spread(out_a, stored, kept, a[2], i, from_a)
                copy_spread(out_b, stored, kept, b[2], j, from_b)
            masks[unsigned(group)], before[unsigned(group)] = kept, stored
            i, j, stored = i + bit_count(from_a), j + bit_count(from_b), stored + bit_count(kept)
        for row in range(unsigned(top + 1), unsigned(bottom + 1)):
            end, lane = divmod(unsigned(starts[row] - starts[top]), unsigned(GROUP))
            indptr[row] = before[end] + bit_count(masks[end] & ((one << lane) - one))
        top = bottom
    return stored


def merge_by_keys(a: Block, b: Block, union: bool, out: tuple[Buffer, ...]) -> int:
    """All indices have 32 bits, and the outputs have ``GROUP`` elements to spare."""
    starts = np.add(a.indptr, b.indptr, dtype=np.int64)
    longest = max(_BATCH, int((starts[1:] - starts[:-1]).max()))
    keys, merged = scratch((2, longest + 2 * _PADDING), np.uint32)
    room = keys, merged, *scratch((2, longest // GROUP + 1), np.uint64)
    return _merge_batches(moving(a), moving(b), union, a.shape[1].bit_length(), starts, room, out)
