"""Selecting and stacking whole rows of blocks."""

from typing import Any, TypeAlias

import numpy as np

from dsparse.blocks import (
    Block,
    Buffer,
    RowSparse,
    index_dtype,
    make_csr,
    namespace,
    offsets_from,
    row_range,
)
from dsparse.kernels import backend

#: Row or column numbers: a ``range``, or an int64 array in any order, with repeats or not.
Selection: TypeAlias = Any
#: From this many ids on, a table can repay its making, where each search would miss the cache.
_TABLE_FROM = 1 << 12


def as_slice(rows: range) -> slice:
    if not rows:
        return slice(0, 0)
    return slice(rows.start, rows.stop if rows.stop >= 0 else None, rows.step)


def as_ids(rows: Selection, xp: Any = np) -> Buffer:
    if isinstance(rows, range):
        return rows.start + rows.step * xp.arange(len(rows), dtype=np.int64)
    return xp.asarray(rows)


def select(items: Any, rows: Selection) -> Any:
    """``items[rows]``, where either may be a range."""
    if isinstance(rows, range):
        return items[as_slice(rows)]
    return items.start + items.step * rows if isinstance(items, range) else items[rows]


def locate(sorted_ids: Buffer, wanted: Buffer) -> tuple[Buffer, Buffer]:
    """Which of ``wanted`` are among ``sorted_ids``, as a mask, and where those stand."""
    xp = namespace(sorted_ids)
    if not len(sorted_ids):
        return xp.zeros(wanted.shape, bool), xp.empty(0, np.int64)
    if wanted.size >= _TABLE_FROM and (last := int(sorted_ids[-1])) < 4 * wanted.size:
        table = xp.zeros(last + 1, np.int64)
        table[sorted_ids] = xp.arange(len(sorted_ids))
        places = table[wanted.clip(0, last)]
    else:
        places = xp.minimum(xp.searchsorted(sorted_ids, wanted), len(sorted_ids) - 1)
    found = sorted_ids[places] == wanted
    return found, places[found]


def between(sorted_ids: Buffer, start: int, stop: int) -> slice:
    """Where the ids from ``start`` up to ``stop`` stand."""
    xp = namespace(sorted_ids)
    return slice(*xp.searchsorted(sorted_ids, xp.asarray([start, stop])).tolist())


def places_in(selection: Selection, ids: Buffer) -> tuple[Buffer, Buffer]:
    """As ``locate``, in a range of any length or a sorted array."""
    if not isinstance(selection, range):
        return locate(selection, ids)
    distances = ids.astype(np.int64, copy=False) - selection.start
    places = distances // selection.step  # vectorised, unlike divmod
    found = (places * selection.step == distances) & (places >= 0) & (places < len(selection))
    return found, places[found]


def take_rows(block: Block, rows: Selection) -> Block:
    """The selected rows of a sparse block. Consecutive rows are a view."""
    if isinstance(block, RowSparse):
        return _take_stored_rows(block, rows)
    if isinstance(rows, range) and rows.step == 1:
        return row_range(block, rows.start, rows.stop) if rows else row_range(block, 0, 0)
    return backend(block.data).take_rows(block, as_ids(rows, namespace(block.data)))


def _take_stored_rows(block: RowSparse, rows: Selection) -> RowSparse:
    xp, shape = namespace(block.data), (len(rows), *block.shape[1:])
    if not isinstance(rows, range):
        found, places = locate(block.indices, rows)
        return RowSparse(block.data.take(places, axis=0), xp.flatnonzero(found), shape)
    if rows == range(block.shape[0]):
        return block
    if rows.step == 1:
        part = between(block.indices, rows.start, rows.start + len(rows))
        return RowSparse(block.data[part], block.indices[part] - rows.start, shape)
    found, places = places_in(rows, block.indices)
    order = slice(None, None, 1 if rows.step > 0 else -1)
    data = block.data.take(xp.flatnonzero(found)[order], axis=0)
    return RowSparse(data, places[order].copy(), shape)


def stack_rows(*blocks: Block) -> Block:
    """Blocks one below the other, in new buffers."""
    first = blocks[0]
    xp, join = namespace(first.data), backend(first.data).concatenate
    data = join([block.data for block in blocks], first.dtype)
    tops = offsets_from(np.array([block.shape[0] for block in blocks])).tolist()
    if isinstance(first, RowSparse):
        ids = xp.concatenate([block.indices + top for block, top in zip(blocks, tops)])
        return RowSparse(data, ids, (tops[-1], *first.shape[1:]))
    width = index_dtype(tops[-1], first.shape[1], len(data))
    indptr, stored = xp.zeros(tops[-1] + 1, width), 0
    for block, top, bottom in zip(blocks, tops, tops[1:]):
        xp.add(block.indptr[1:], width.type(stored), out=indptr[top + 1 : bottom + 1])
        stored += len(block.data)
    return make_csr(data, join([block.indices for block in blocks], width), indptr, first.shape[1])
