"""Selecting, moving and joining the columns of blocks."""

from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np

from dsparse.blocks import (
    Block,
    Buffer,
    Piece,
    RowSparse,
    index_dtype,
    make_csr,
    namespace,
    offsets_from,
    with_data,
)
from dsparse.kernels import backend
from dsparse.kernels.canonical import sort_rows
from dsparse.kernels.elementwise import keep_entries, merge_ids
from dsparse.kernels.pieces import interleave
from dsparse.kernels.rows import Selection, as_ids, places_in, select


def renumber(block: Block, columns: Buffer, ncols: int) -> Block:
    """A CSR block's entries in other columns."""
    width = index_dtype(block.shape[0], ncols, len(columns))
    return make_csr(block.data, columns.astype(width, copy=False), block.indptr, ncols)


def take_ascending(block: Block, columns: Selection) -> Block:
    """The columns in a rising range or a sorted array without repeats."""
    if isinstance(columns, range) and columns.step == 1:
        return backend(block.data).column_window(block, columns.start, columns.start + len(columns))
    if isinstance(columns, range) and columns.step < block.shape[1]:
        places = (block.indices - columns.start) // columns.step
        on_step = places * columns.step + columns.start == block.indices
        found = on_step & (places >= 0) & (places < len(columns))
        return keep_entries(renumber(block, places, len(columns)), found)
    found, places = places_in(columns, block.indices)
    return renumber(keep_entries(block, found), places, len(columns))


def take_by_table(block: Block, table: Buffer, ncols: int) -> Block:
    """Column ``j`` becomes column ``table[j]``, or is dropped where that is -1. Order is kept."""
    return backend(block.data).remap_columns(block, table, ncols)


def spread(block: Block, starts: Buffer, targets: Buffer, ncols: int, rising: bool) -> Block:
    """Copy column ``j`` to each of the columns ``targets[starts[j]:starts[j + 1]]``."""
    xp = namespace(block.data)
    routes = make_csr(xp.empty(len(targets), np.uint8), targets, starts, ncols)
    copies = backend(block.data).take_rows(routes, block.indices)
    data = backend(block.data).expand(block.data, copies)
    block = make_csr(data, copies.indices, copies.indptr[block.indptr], ncols)
    return block if rising else sort_rows(block)


def spread_bound(block: Block, starts: Buffer, *_: Any) -> Buffer:
    return offsets_from((starts[1:] - starts[:-1])[block.indices])[block.indptr]


def reverse_columns(block: Block) -> Block:
    return sort_rows(renumber(block, block.shape[1] - 1 - block.indices, block.shape[1]))


def take_stored(block: RowSparse, axis: int, selection: Selection) -> RowSparse:
    """A selection along any axis of a row-sparse block but the first."""
    xp = namespace(block.data)
    data = select(xp.moveaxis(block.data, axis, 0), selection)
    return with_data(block, xp.ascontiguousarray(xp.moveaxis(data, 0, axis)))


def place_columns(block: Block, columns: Selection, ncols: int) -> Block:
    """A wider block with these as its ``columns``, which rise, and zeros elsewhere."""
    xp = namespace(block.data)
    if isinstance(block, RowSparse):
        data = xp.zeros((len(block.data), ncols, *block.shape[2:]), block.dtype)
        data[:, as_ids(columns, xp)] = block.data
        return with_data(block, data)
    return renumber(block, select(columns, block.indices.astype(np.int64)), ncols)


def _join_stored(axis: int, blocks: Sequence[RowSparse]) -> RowSparse:
    first, left = blocks[0], 0
    xp, shape = namespace(first.data), list(first.shape)
    shape[axis] = sum(block.shape[axis] for block in blocks)
    ids = reduce(lambda a, b: merge_ids(a, b, union=True)[0], [block.indices for block in blocks])
    data = xp.zeros((len(ids), *shape[1:]), first.dtype)
    for block in blocks:
        window = (*[slice(None)] * (axis - 1), slice(left, left + block.shape[axis]))
        data[xp.searchsorted(ids, block.indices), *window] = block.data
        left += block.shape[axis]
    return RowSparse(data, ids, tuple(shape))


def join_columns(axis: int, *blocks: Block) -> Block:
    """Blocks of one height, side by side."""
    first = blocks[0]
    xp = namespace(first.data)
    if isinstance(first, RowSparse):
        return _join_stored(axis, blocks)
    edges = offsets_from(np.array([block.shape[1] for block in blocks])).tolist()
    ids = xp.arange(first.shape[0], dtype=np.int64)
    shifted = [
        place_columns(b, range(left, edges[-1]), edges[-1]) for b, left in zip(blocks, edges)
    ]
    return interleave([Piece(ids, block) for block in shifted], 0, len(ids))
