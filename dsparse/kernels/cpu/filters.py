"""Kernels that keep some of a block's columns or entries."""

import numpy as np

from dsparse.blocks import Block, Buffer, make_csr
from dsparse.kernels.cpu.jit import Buffers, bits, inline, kernel, moving, signed, unsigned
from dsparse.kernels.cpu.memory import scratch, shrink
from dsparse.kernels.cpu.packing import Window, pack
from dsparse.kernels.cpu.permute import GROUP, permutes
from dsparse.kernels.cpu.simd import read_ahead, step_if
from dsparse.kernels.cpu.staging import ROOM

#: In a row this long, finding a window's ends costs less than reading every entry.
_SEARCHED_FROM = 256
_NOTHING = np.empty(0, np.uint8)


@inline
def _first_from(indices: Buffer, start: int, stop: int, column: int) -> int:
    while start < stop:
        middle = (start + stop) >> 1
        below = signed(step_if(signed(indices[unsigned(middle)]) < column))
        start, stop = start + (middle + 1 - start) * below, middle + (stop - middle) * below
    return start


@kernel
def _filter(block: Buffers, keep: Buffer, table: Buffer, window: Window, out: Buffers) -> int:
    """The entries of the mask whose columns, mapped by the table, lie in the window.

    An empty mask keeps all entries, and an empty table maps each column to itself.
    """
    (indptr, indices, data), (out_indptr, out_indices, out_data) = block, out
    stored, width = unsigned(0), unsigned(window[1] - window[0])
    for row in range(len(indptr) - 1):
        first, last = signed(indptr[row]), signed(indptr[row + 1])
        read_ahead(indices, first)
        if first < last and len(table) == len(keep) == 0:
            if last - first > _SEARCHED_FROM:
                first = _first_from(indices, first, last, window[0])
                last = _first_from(indices, first, last, window[1])
            elif signed(indices[last - 1]) < window[0] or signed(indices[first]) >= window[1]:
                last = first
        for k in range(unsigned(first), unsigned(last)):
            column = unsigned(table[indices[k]] if len(table) else indices[k])
            column -= unsigned(window[0])
            out_indices[stored], out_data[stored] = column, data[k]
            stored += step_if((column < width) & (keep[k] != 0 if len(keep) else True))
        out_indptr[row + 1] = stored
    return stored


def _filtered(block: Block, keep: Buffer, table: Buffer, window: range) -> Block:
    # Kernels write entries before they know whether to keep them.
    room, width = len(block.data) + GROUP, block.indices.dtype
    indptr = np.zeros_like(block.indptr)
    indices, data = scratch(room, width), scratch(room, block.dtype)
    rule = (
        moving(block),
        bits(keep),
        bits(table.astype(width, copy=False)),
        (window.start, window.stop),
    )
    out = bits(indptr), bits(indices), bits(data)
    narrow_window = not len(table) and 8 * len(window) < block.shape[1]
    if not permutes(block) or (narrow_window and len(data) > _SEARCHED_FROM * len(indptr)):
        stored = _filter(*rule, out)
    else:
        staged = scratch(ROOM, np.uint32), *scratch((2, ROOM // GROUP), np.uint64)
        stored = pack(*rule, staged, out)
    return make_csr(shrink(data, stored), shrink(indices, stored), indptr, len(window))


def compress(block: Block, keep: Buffer) -> Block:
    """The entries where a mask is true."""
    return _filtered(block, keep, _NOTHING, range(block.shape[1]))


def remap_columns(block: Block, table: Buffer, ncols: int) -> Block:
    """Column ``j`` becomes ``table[j]``, or is dropped where that is negative."""
    return _filtered(block, _NOTHING, table, range(ncols))


def column_window(block: Block, start: int, stop: int) -> Block:
    """``block[:, start:stop]``."""
    return _filtered(block, _NOTHING, _NOTHING, range(start, stop))
