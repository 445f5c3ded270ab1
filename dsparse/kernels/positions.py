"""Reading, keeping and clearing a block's entries by where they stand."""

import numpy as np

from dsparse.blocks import Block, Buffer, RowSparse, make_csr, namespace, offsets_from, with_data
from dsparse.kernels import backend
from dsparse.kernels.elementwise import keep_entries
from dsparse.kernels.rows import Selection, as_ids, between, locate, places_in, select, take_rows


def _chosen(block: Block, rows: Selection, chosen: Selection) -> Buffer:
    """Which of a block's rows, or stored rows, are among those chosen. It holds ``rows``."""
    if isinstance(block, RowSparse):
        return places_in(chosen, select(rows, block.indices))[0]
    xp = namespace(block.data)
    if not isinstance(rows, range) or rows.step != 1 or isinstance(chosen, range):
        return places_in(chosen, as_ids(rows, xp))[0]
    hit = xp.zeros(len(rows), bool)
    hit[chosen[between(chosen, rows.start, rows.stop)] - rows.start] = True
    return hit


def _keep(block: Block, keep: Buffer) -> Block:
    ids = namespace(keep).flatnonzero(keep)
    if isinstance(block, RowSparse):
        return RowSparse(block.data.take(ids, axis=0), block.indices[ids], block.shape)
    kept, lengths = take_rows(block, ids), (block.indptr[1:] - block.indptr[:-1]) * keep
    return make_csr(kept.data, kept.indices, offsets_from(lengths), block.shape[1])


def retain(block: Block, rows: Selection, kept_rows: Selection) -> Block:
    return _keep(block, _chosen(block, rows, kept_rows))


def clear(
    block: Block, rows: Selection, cleared_rows: Selection, columns: Selection | None
) -> Block:
    """Zero some of the ``rows`` that a block holds, in all columns or some.

    Selections rise. The columns of a CSR block may be a mask.
    """
    xp, hit = namespace(block.data), _chosen(block, rows, cleared_rows)
    if columns is None:
        return _keep(block, ~hit)
    if not isinstance(block, RowSparse):
        hit = backend(block.data).expand(hit, block)
        if not isinstance(columns, range) and columns.dtype == bool:
            hit &= backend(block.data).gather(columns, block)
        else:
            hit &= places_in(columns, block.indices)[0]
        return keep_entries(block, ~hit)
    data = block.data.copy()
    data[xp.flatnonzero(hit)[:, None], as_ids(columns, xp)] = 0
    return with_data(block, data)


def coordinates(block: Block, rows: Selection) -> tuple[Buffer, Buffer]:
    """Each stored value's row, among ``rows``, and column. They broadcast against ``data``."""
    xp = namespace(block.data)
    if not isinstance(block, RowSparse):
        return backend(block.data).expand(as_ids(rows, xp), block), block.indices.astype(np.int64)
    columns = xp.arange(np.prod(block.shape[1:]), dtype=np.int64).reshape(block.shape[1:])
    return select(rows, block.indices).reshape(-1, *[1] * columns.ndim), columns


def triangle(block: Block, rows: Selection, offset: int, lower: bool) -> Block:
    """The entries on and to one side of a diagonal, in the last two axes."""
    if block.ndim > 2:
        xp = namespace(block.data)
        return with_data(block, (xp.tril if lower else xp.triu)(block.data, offset))
    if isinstance(block, RowSparse):
        row, column = coordinates(block, rows)
        return keep_entries(block, column - row <= offset if lower else column - row >= offset)
    # Clipped first, so that the sum fits the indices' own type.
    low, high = -1 - offset, min(block.shape[1] - offset, 2**63 - 1)
    ids = as_ids(rows, namespace(block.data))
    edges = (ids.clip(low, high) + offset).astype(block.indices.dtype)
    edges = backend(block.data).expand(edges, block)
    return keep_entries(block, block.indices <= edges if lower else block.indices >= edges)


def values_at(block: Block, rows: Buffer, columns: Buffer) -> Buffer:
    """``block[rows, columns]``, point by point."""
    if not isinstance(block, RowSparse):
        return backend(block.data).lookup(block, rows, columns)
    values = namespace(block.data).zeros((len(rows), *block.shape[2:]), block.dtype)
    found, places = locate(block.indices, rows)
    values[found] = block.data[places, columns[found]]
    return values
