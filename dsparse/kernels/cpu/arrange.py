"""Kernels that put entries in order."""

import numpy as np

from dsparse.blocks import Block, Buffer, index_dtype, make_csr
from dsparse.kernels.canonical import accumulator
from dsparse.kernels.cpu.jit import bits, kernel, moving, signed, structure, unsigned
from dsparse.kernels.cpu.simd import prefetch


@kernel
def _disorder(indptr: Buffer, indices: Buffer) -> tuple[bool, bool]:
    # Count over all neighbours, which vectorises, then take off the pairs that span two rows.
    falls = ties = 0
    for k in range(len(indices) - 1):
        falls += indices[k + 1] < indices[k]
        ties += indices[k + 1] == indices[k]
    for row in range(1, len(indptr) - 1):
        k = signed(indptr[row])
        if indptr[row - 1] < indptr[row] and k < len(indices):
            falls -= indices[k] < indices[k - 1]
            ties -= indices[k] == indices[k - 1]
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
def _bucket_starts(keys: Buffer, indptr: Buffer) -> None:
    """Leave each bucket's start one place late, so that filling the buckets makes an indptr."""
    for key in keys:
        indptr[key + unsigned(1)] += 1
    start = unsigned(0)
    for bucket in range(1, len(indptr)):
        count = unsigned(indptr[bucket])
        indptr[bucket] = start
        start += count


def _buckets(keys: Buffer, data: Buffer, height: int, ncols: int) -> Block:
    width = index_dtype(height, ncols, len(data))
    indptr = np.zeros(height + 1, width)
    _bucket_starts(bits(keys), bits(indptr))
    return make_csr(np.empty_like(data), np.empty(len(data), width), indptr, ncols)


@kernel
def _fill_rows(
    rows: Buffer, columns: Buffer, data: Buffer, indptr: Buffer, indices: Buffer, out: Buffer
) -> None:
    cursors = indptr[1:]
    for k in range(len(rows)):
        if k + 16 < len(rows):
            prefetch(indices, cursors[rows[k + 16]])
            prefetch(out, cursors[rows[k + 16]])
        at = cursors[rows[k]]
        indices[at], out[at], cursors[rows[k]] = columns[k], data[k], at + unsigned(1)


def group_by_row(rows: Buffer, columns: Buffer, data: Buffer, height: int, ncols: int) -> Block:
    """Triplets as a CSR block whose rows hold their entries in the order given."""
    out = _buckets(rows, data, height, ncols)
    _fill_rows(bits(rows), bits(columns), bits(data), *moving(out))
    return out


@kernel
def _fill_columns(
    indptr: Buffer,
    indices: Buffer,
    data: Buffer,
    first_row: int,
    out_indptr: Buffer,
    out_indices: Buffer,
    out: Buffer,
) -> None:
    cursors, last = out_indptr[1:], unsigned(len(indices) - 1)
    for row in range(len(indptr) - 1):
        for k in range(unsigned(indptr[row]), unsigned(indptr[row + 1])):
            prefetch(cursors, indices[min(k + unsigned(48), last)])
            ahead = cursors[indices[min(k + unsigned(24), last)]]
            prefetch(out_indices, ahead)
            prefetch(out, ahead)
            column = indices[k]
            at = cursors[column]
            out_indices[at], out[at], cursors[column] = first_row + row, data[k], at + unsigned(1)


def transpose(block: Block, first_row: int, ncols: int) -> Block:
    """The transpose, placed from column ``first_row`` on in a block ``ncols`` wide."""
    out = _buckets(block.indices, block.data, block.shape[1], ncols)
    _fill_columns(*moving(block), first_row, *moving(out))
    return out
