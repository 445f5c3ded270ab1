"""Bringing a block of a product's left side just the rows of the right side that it uses."""

import numpy as np

from dsparse.blocks import Block, Buffer, Piece, RowSparse, index_dtype, namespace
from dsparse.kernels import backend
from dsparse.kernels.columns import take_ascending
from dsparse.kernels.convert import from_dense
from dsparse.kernels.rows import between, locate, stack_rows, take_rows


def _table_pays(block: Block) -> bool:
    return block.shape[1] <= 16 * len(block.indices)


def used_columns(block: Block) -> Buffer:
    """The sorted int64 ids of the columns in which a CSR block stores anything."""
    xp = namespace(block.data)
    if not _table_pays(block):
        return xp.unique(block.indices).astype(np.int64)
    return xp.flatnonzero(backend(block.data).mark_columns(block))


def rows_at(source: Block | Buffer, span: range, ids: Buffer, form: str) -> Piece:
    """Those of ``ids`` that lie in ``span``, from the block or dense array that holds the span.

    A row-sparse source gives the rows it stores, as ``"csr"`` or as ``"stored"``, or with
    ``"dense"`` every row asked for.
    """
    xp = namespace(ids)
    ids = ids[between(ids, span.start, span.stop)].copy()
    if not isinstance(source, RowSparse):
        local = ids - span.start
        return Piece(
            ids,
            take_rows(source, local) if hasattr(source, "indptr") else xp.asarray(source)[local],
        )
    if form == "dense":
        return Piece(ids, take_rows(source, ids - span.start).toarray())
    found, places = locate(source.indices, ids - span.start)
    rows = source.data[places]
    return Piece(ids[found], from_dense(rows, row_sparse=False) if form == "csr" else rows)


def join(*parts: Piece) -> Piece:
    """Pieces of rising row ranges as one."""
    parts = tuple(part for part in parts if len(part.ids)) or parts[:1]
    if len(parts) == 1:
        return parts[0]
    xp, blocks = namespace(parts[0].ids), [part.block for part in parts]
    rows = stack_rows(*blocks) if hasattr(blocks[0], "indptr") else xp.concatenate(blocks)
    return Piece(xp.concatenate([part.ids for part in parts]), rows)


def on_columns(block: Block, ids: Buffer | Piece) -> Block:
    """The block with only these columns, so that it multiplies the rows fetched for it."""
    ids = ids.ids if isinstance(ids, Piece) else ids
    if not _table_pays(block):
        return take_ascending(block, ids)
    xp = namespace(ids)
    table = xp.full(block.shape[1], -1, index_dtype(block.shape[1]))
    table[ids] = xp.arange(len(ids), dtype=table.dtype)
    return backend(block.data).remap_columns(block, table, len(ids))


def fetched(right: Block | Buffer | Piece) -> Block | Buffer:
    """The right side of a product, whether it came whole or as the rows needed."""
    return right.block if isinstance(right, Piece) else right
