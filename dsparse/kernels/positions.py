"""Reading, keeping and clearing a block's entries by where they stand."""

import numpy as np

from dsparse.blocks import Block, Buffer, RowSparse, namespace, with_data
from dsparse.kernels import backend
from dsparse.kernels.elementwise import entry_rows, keep_entries
from dsparse.kernels.rows import Selection, as_ids, between, locate, places_in, select


def _in_rows(block: Block, rows: Selection, chosen: Selection) -> Buffer:
    """Which stored rows, or CSR entries, lie in those of ``rows`` that are chosen."""
    if isinstance(block, RowSparse):
        return places_in(chosen, select(rows, block.indices))[0]
    xp = namespace(block.data)
    if isinstance(rows, range) and rows.step == 1 and not isinstance(chosen, range):
        hit = xp.zeros(len(rows), bool)
        hit[chosen[between(chosen, rows.start, rows.stop)] - rows.start] = True
    else:
        hit, _ = places_in(chosen, as_ids(rows, xp))
    return backend(block.data).expand(hit, block)


def _keep(block: Block, keep: Buffer) -> Block:
    if isinstance(block, RowSparse):
        return RowSparse(block.data[keep], block.indices[keep], block.shape)
    return keep_entries(block, keep)


def retain(block: Block, rows: Selection, kept_rows: Selection) -> Block:
    return _keep(block, _in_rows(block, rows, kept_rows))


def clear(
    block: Block, rows: Selection, cleared_rows: Selection, columns: Selection | None
) -> Block:
    """Zero some of the ``rows`` that a block holds, in all columns or some. Selections rise."""
    xp, hit = namespace(block.data), _in_rows(block, rows, cleared_rows)
    if columns is None:
        return _keep(block, ~hit)
    if not isinstance(block, RowSparse):
        return keep_entries(block, ~(hit & places_in(columns, block.indices)[0]))
    data = block.data.copy()
    data[xp.flatnonzero(hit)[:, None], as_ids(columns, xp)] = 0
    return with_data(block, data)


def coordinates(block: Block, rows: Selection) -> tuple[Buffer, Buffer]:
    """Each stored value's row, among ``rows``, and column. They broadcast against ``data``."""
    xp = namespace(block.data)
    if not isinstance(block, RowSparse):
        return as_ids(rows, xp)[entry_rows(block)], block.indices.astype(np.int64)
    columns = xp.arange(np.prod(block.shape[1:]), dtype=np.int64).reshape(block.shape[1:])
    return select(rows, block.indices).reshape(-1, *[1] * columns.ndim), columns


def triangle(block: Block, rows: Selection, offset: int, lower: bool) -> Block:
    """The entries on and to one side of a diagonal, in the last two axes."""
    if block.ndim > 2:
        xp = namespace(block.data)
        return with_data(block, (xp.tril if lower else xp.triu)(block.data, offset))
    row, column = coordinates(block, rows)
    return keep_entries(block, column - row <= offset if lower else column - row >= offset)


def values_at(block: Block, rows: Buffer, columns: Buffer) -> Buffer:
    """``block[rows, columns]``, point by point."""
    if not isinstance(block, RowSparse):
        return backend(block.data).lookup(block, rows, columns)
    values = namespace(block.data).zeros((len(rows), *block.shape[2:]), block.dtype)
    found, places = locate(block.indices, rows)
    values[found] = block.data[places, columns[found]]
    return values
