"""Making, cutting and joining the pieces that a shuffle moves."""

import itertools
from collections.abc import Sequence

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
    row_range,
)
from dsparse.kernels import backend
from dsparse.kernels.canonical import canonical
from dsparse.kernels.elementwise import drop_zeros, stored_tiles
from dsparse.kernels.rows import between, locate


def compact_ids(ids: Buffer) -> tuple[Buffer, Buffer]:
    """Sorted int64 ids that include all of ``ids``, and the place of each of those among them.

    The cost follows the number of ids, however far apart they are.
    """
    xp = namespace(ids)
    if not len(ids):
        return xp.empty(0, np.int64), ids
    low, high = int(ids.min()), int(ids.max())
    if high - low > 4 * len(ids):
        distinct, places = xp.unique(ids, return_inverse=True)
        return distinct.astype(np.int64, copy=False), places
    return xp.arange(low, high + 1, dtype=np.int64), ids - low if low else ids


def _with_few_empty_rows(ids: Buffer, block: Block) -> Piece:
    xp, indptr = namespace(ids), block.indptr
    filled = indptr[1:] != indptr[:-1]
    if 4 * int(xp.count_nonzero(filled)) >= 3 * len(ids):
        return Piece(ids, block)
    kept = xp.flatnonzero(filled)
    indptr = xp.concatenate([indptr[kept], indptr[-1:]])
    return Piece(ids[kept], make_csr(block.data, block.indices, indptr, block.shape[1]))


def from_triplets(rows: Buffer, columns: Buffer, data: Buffer, ncols: int) -> Piece:
    """Entries in any order, with ids known to be in range. Rows are left unsorted."""
    xp = namespace(data)
    ids, places = compact_ids(rows)
    width = index_dtype(len(ids), ncols, len(data))
    places, columns = xp.ascontiguousarray(places, width), xp.ascontiguousarray(columns, width)
    block = backend(data).group_by_row(places, columns, xp.ascontiguousarray(data), len(ids), ncols)
    return _with_few_empty_rows(ids, block)


def _transposed_rows(block: RowSparse, top: int, height: int) -> Piece:
    xp, stored = namespace(block.data), len(block.indices)
    values = xp.empty((block.shape[1] if stored else 0, stored), block.dtype)
    for part in stored_tiles(block):
        values[:, part] = block.data[part].T
    ids, width = xp.arange(len(values) + 1, dtype=np.int64), index_dtype(height, values.size)
    columns = xp.tile((block.indices + top).astype(width), len(values))
    full = make_csr(values.reshape(-1), columns, ids * stored, height)
    return _with_few_empty_rows(ids[:-1], drop_zeros(full))


def transposed(block: Block, rows: range, height: int) -> Piece:
    """What a block, which is ``rows`` of an array ``height`` tall, adds to the transpose."""
    xp = namespace(block.data)
    if isinstance(block, RowSparse):
        return _transposed_rows(block, rows.start, height)
    if block.shape[1] <= 4 * len(block.data):
        ids = xp.arange(block.shape[1], dtype=np.int64)
    else:
        ids, places = compact_ids(block.indices)
        block = make_csr(block.data, places, block.indptr, len(ids))
    return _with_few_empty_rows(ids, backend(block.data).transpose(block, rows.start, height))


def moved(block: Block, rows: Buffer, targets: Buffer) -> Piece:
    """A block's ``rows``, bound for the rows ``targets`` of another array, which rise."""
    xp = namespace(block.data)
    rows, targets = xp.asarray(rows), xp.asarray(targets)
    if not isinstance(block, RowSparse):
        return Piece(targets, block, rows)
    found, places = locate(block.indices, rows)
    return Piece(targets[found], block.data, places)


def _is_dense(piece: Piece) -> bool:
    return not hasattr(piece.block, "indptr")


def view(piece: Piece, start: int, stop: int) -> Piece:
    """The part of a piece whose ids are in a range."""
    part = between(piece.ids, start, stop)
    ids = piece.ids[part]
    if piece.rows is not None:
        return Piece(ids, piece.block, piece.rows[part])
    if _is_dense(piece):
        return Piece(ids, piece.block[part])
    return Piece(ids, row_range(piece.block, part.start, part.stop))


def cut(piece: Piece, start: int, stop: int) -> Piece:
    """As ``view``, in buffers of its own, so that the whole piece can be freed or stay behind."""
    part = view(piece, start, stop)
    if part.rows is None and len(part.ids) == len(piece.ids):
        return piece
    block = part.block
    if _is_dense(part):
        block = block.copy() if part.rows is None else block[part.rows]
    elif part.rows is None:
        block = make_csr(block.data.copy(), block.indices.copy(), block.indptr, block.shape[1])
    else:
        block = backend(block.data).take_rows(block, part.rows)
    return Piece(part.ids.copy(), block)


def _interleave_at(pieces: Sequence[Piece], places: Sequence[Buffer], height: int) -> Block:
    first = pieces[0].block
    xp = namespace(pieces[0].ids)
    if _is_dense(pieces[0]):
        dense = xp.empty((height, *first.shape[1:]), first.dtype)
        for piece, where in zip(pieces, places):
            dense[where] = piece.block if piece.rows is None else piece.block[piece.rows]
        return dense
    kernels, lengths = backend(first.data), xp.zeros(height, np.int64)
    sources = [xp.arange(len(p.ids), dtype=np.int64) if p.rows is None else p.rows for p in pieces]
    for piece, rows, where in zip(pieces, sources, places):
        kernels.add_row_lengths(piece.block, rows, lengths, where)
    indptr = offsets_from(lengths)
    stored = int(indptr[-1])
    width = index_dtype(height, first.shape[1], stored)
    out = make_csr(
        xp.empty(stored, first.dtype), xp.empty(stored, width), indptr.astype(width), first.shape[1]
    )
    for piece, rows, where in zip(pieces, sources, places):
        kernels.append_rows(piece.block, rows, out, indptr, where)
    return out


def interleave(pieces: Sequence[Piece], start: int, stop: int) -> Block:
    """Rows ``start:stop`` as a CSR block. A row's parts follow each other in the pieces' order."""
    return _interleave_at(pieces, [piece.ids - start for piece in pieces], stop - start)


def merge(*pieces: Piece) -> Piece:
    """One piece from several. Dense pieces must not share a row."""
    filled = [piece for piece in pieces if len(piece.ids)] or [pieces[0]]
    if len(filled) == 1 and filled[0].rows is None:
        return filled[0]
    xp = namespace(filled[0].ids)
    every = xp.concatenate([piece.ids for piece in filled])
    ids, places = (
        xp.unique(every, return_inverse=True) if _is_dense(filled[0]) else compact_ids(every)
    )
    edges = offsets_from(np.array([len(piece.ids) for piece in filled])).tolist()
    block = _interleave_at(filled, [places[a:b] for a, b in itertools.pairwise(edges)], len(ids))
    return Piece(ids, block) if _is_dense(filled[0]) else _with_few_empty_rows(ids, block)


def assemble(start: int, stop: int, duplicates: str | None, *pieces: Piece) -> Block:
    """The block that holds rows ``start:stop``, from pieces that may hold other rows too.

    ``duplicates`` is the rule for repeated entries, or None if rows are known to be canonical.
    """
    parts = [view(piece, start, stop) for piece in pieces]
    if _is_dense(parts[0]):
        rows = merge(*parts)
        return RowSparse(rows.block, rows.ids - start, (stop - start, *rows.block.shape[1:]))
    block = interleave(parts, start, stop)
    return block if duplicates is None else canonical(block, duplicates)
