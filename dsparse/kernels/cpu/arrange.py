"""Kernels that put entries in order."""

from collections.abc import Callable
from functools import partial

import numpy as np

from dsparse.blocks import Block, Buffer, index_dtype, make_csr
from dsparse.kernels.canonical import accumulator
from dsparse.kernels.cpu.jit import Buffers, bits, kernel, moving, signed, structure, unsigned
from dsparse.kernels.cpu.memory import jumps_about
from dsparse.kernels.cpu.simd import (
    bit_count,
    equal_lanes,
    lanes,
    lesser_lanes,
    load,
    prefetch,
    read_ahead,
    step_if,
)
from dsparse.kernels.cpu.staging import ROOM, RUN, by_row

_BUCKET_ENTRIES = 1 << 15
_MOST_BUCKETS = 256
#: Up to this many distinct keys, a second pass costs as much as the cache misses that it saves.
_DIRECT_KEYS = 1 << 15


@kernel
def _disorder(indptr: Buffer, indices: Buffer) -> tuple[bool, bool]:
    # Count over all neighbours, which vectorises, then take off the pairs that span two rows.
    falls = ties = unsigned(0)
    for k in range(0, len(indices) - 1, lanes(indices)):
        read_ahead(indices, k)
        count = min(len(indices) - 1 - k, lanes(indices))
        left, right = load(indices, k, count), load(indices, k + 1, count)
        falls += bit_count(lesser_lanes(right, left, count))
        ties += bit_count(equal_lanes(left, right)) - unsigned(lanes(indices) - count)
    for row in range(1, len(indptr) - 1):
        k = signed(indptr[row])
        if 0 < k < len(indices):
            read_ahead(indices, k)
            first = step_if(indptr[row - 1] < indptr[row])
            falls -= first & step_if(indices[unsigned(k)] < indices[unsigned(k - 1)])
            ties -= first & step_if(indices[unsigned(k)] == indices[unsigned(k - 1)])
    return falls > 0, ties > 0


def disorder(block: Block) -> tuple[bool, bool]:
    """Whether any row has a column below the one before it, and any one equal to it."""
    return _disorder(*structure(block))


def reduce_runs(data: Buffer, edges: Buffer, rule: str) -> Buffer:
    """The ``"sum"`` or ``"max"`` of each run ``data[edges[i]:edges[i + 1]]``. None is empty."""
    if rule == "max":
        return np.maximum.reduceat(data, edges[:-1])
    with np.errstate(all="ignore"):
        return np.add.reduceat(data, edges[:-1], dtype=accumulator(data.dtype)).astype(data.dtype)


@kernel
def _bucket_starts(keys: Buffer, shift: int, indptr: Buffer) -> None:
    """Leave each bucket's start one place late, so that filling the buckets makes an indptr."""
    for k in range(unsigned(len(keys))):
        read_ahead(keys, k)
        indptr[(unsigned(keys[k]) >> unsigned(shift)) + unsigned(1)] += 1
    start = unsigned(0)
    for bucket in range(1, len(indptr)):
        count = unsigned(indptr[bucket])
        indptr[bucket] = start
        start += count


@kernel
def _fill_buckets(
    keys: Buffer, ids: Buffer, data: Buffer, shift: int, low_bits: Buffer, out: Buffers
) -> None:
    """With a ``shift``, a bucket takes several keys, and ``low_bits`` tells them apart."""
    cursors, indices, values = out[0][1:], out[1], out[2]
    for k in range(unsigned(len(keys))):
        bucket = unsigned(keys[k]) >> unsigned(shift)
        at = unsigned(cursors[bucket])
        indices[at], values[at], cursors[bucket] = ids[k], data[k], at + unsigned(1)
        prefetch(indices, at + unsigned(16))
        prefetch(values, at + unsigned(16))
        if shift:
            low_bits[at] = unsigned(keys[k]) - (bucket << unsigned(shift))
            prefetch(low_bits, at + unsigned(32))


@kernel
def _fill_from_rows(
    block: Buffers, first_row: int, staged: Buffer, shift: int, low_bits: Buffer, out: Buffers
) -> None:
    (indptr, indices, data), row = block, 0
    for start in range(0, len(indices), RUN):
        stop = min(start + RUN, len(indices))
        for ahead in range(start, stop, 8):
            read_ahead(indices, ahead)
            read_ahead(data, ahead)
        row = by_row(first_row, indptr, row, range(start, stop), staged)
        _fill_buckets(indices[start:stop], staged, data[start:stop], shift, low_bits, out)


@kernel
def _copy(source: Buffer, target: Buffer) -> None:
    for k in range(len(source)):
        target[k] = source[k]


@kernel
def _split_buckets(
    edges: Buffer, shift: int, low_bits: Buffer, room: tuple[Buffer, Buffer], out: Buffers
) -> None:
    (indptr, indices, values), (ids, data) = out, room
    for bucket in range(len(edges) - 1):
        start, stop = edges[bucket], edges[bucket + 1]
        offsets, keys = indptr[bucket << shift : (bucket + 1 << shift) + 1], low_bits[start:stop]
        _copy(indices[start:stop], ids)
        _copy(values[start:stop], data)
        _bucket_starts(keys, 0, offsets)
        for key in range(1, len(offsets)):
            offsets[key] += start
        _fill_buckets(keys, ids, data, 0, low_bits, (offsets, indices, values))


def _bucket_shift(keys: Buffer, height: int) -> int:
    """Keys that jump about are first put in coarse buckets, each of which then fits the cache."""
    if len(keys) < _BUCKET_ENTRIES * 8 or height <= _DIRECT_KEYS or not jumps_about(keys):
        return 0
    buckets = min(len(keys) // _BUCKET_ENTRIES, _MOST_BUCKETS)
    return min((height // buckets).bit_length(), 16)


def _grouped(
    keys: Buffer, data: Buffer, shape: tuple[int, int], fill: Callable[..., None]
) -> Block:
    """A counting sort. ``fill(shift, low_bits, out)`` puts each entry in its bucket, in order."""
    width, shift = index_dtype(*shape, len(data)), _bucket_shift(keys, shape[0])
    edges = np.zeros(-(-shape[0] >> shift) + 1, width)
    indptr = np.zeros(shape[0] + 1, width) if shift else edges
    out = make_csr(np.empty_like(data), np.empty(len(data), width), indptr, shape[1])
    low_bits = np.empty(len(keys) if shift else 0, np.uint16)
    _bucket_starts(bits(keys), shift, bits(edges))
    fill(shift, low_bits, (bits(edges), *moving(out)[1:]))
    if shift:
        room = tuple(bits(np.empty(np.diff(edges).max(), dtype)) for dtype in (width, data.dtype))
        _split_buckets(bits(edges), shift, low_bits, room, moving(out))
    return out


def group_by_row(rows: Buffer, columns: Buffer, data: Buffer, height: int, ncols: int) -> Block:
    """Triplets as a CSR block whose rows hold their entries in the order given."""
    fill = partial(_fill_buckets, bits(rows), bits(columns), bits(data))
    return _grouped(rows, data, (height, ncols), fill)


def transpose(block: Block, first_row: int, ncols: int) -> Block:
    """The transpose, placed from column ``first_row`` on in a block ``ncols`` wide."""
    staged = bits(np.empty(ROOM, index_dtype(ncols)))
    fill = partial(_fill_from_rows, moving(block), first_row, staged)
    return _grouped(block.indices, block.data, (block.shape[1], ncols), fill)
