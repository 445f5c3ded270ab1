"""Making a block from its diagonals."""

from collections.abc import Sequence

import numpy as np

from dsparse.blocks import Block, Buffer, index_dtype, make_csr
from dsparse.kernels.cpu.filters import compress
from dsparse.kernels.cpu.jit import Buffers, kernel, numbers, structure, unsigned

#: Rows that stay in cache while one diagonal after another is written into them.
_RUN = 512


@kernel
def _fill_rows(table: Buffer, values: Buffer, ncols: int, out: Buffers) -> None:
    """Row ``i`` of a diagonal in the table holds ``values[start + i * step]``."""
    (offsets, starts, steps), (indptr, indices, data) = (table[0], table[1], table[2]), out
    first = last = len(offsets)
    top = stored = 0
    while top < len(indptr) - 1:
        while first and offsets[first - 1] >= -top:
            first -= 1
        while last and offsets[last - 1] >= ncols - top:
            last -= 1
        count, height = last - first, min(_RUN, len(indptr) - 1 - top)
        height = min(height, -offsets[first - 1] - top) if first else height
        height = min(height, ncols - offsets[last - 1] - top) if last else height
        for d in range(first, last):
            column, step, start = top + offsets[d], steps[d], starts[d] + top * steps[d]
            for i in range(height):
                at = unsigned(stored + d - first + i * count)
                indices[at], data[at] = column + i, values[unsigned(start + i * step)]
        for i in range(1, height + 1):
            indptr[unsigned(top + i)] = stored + i * count
        top, stored = top + height, stored + height * count


def from_diagonals(
    shape: tuple[int, int], offsets: Sequence[int], diagonals: Sequence[Buffer]
) -> Block:
    """Each diagonal crosses the block, with a value for each row that it crosses or one for all."""
    (height, ncols), table, start, room = shape, [], 0, 0
    for offset, values in zip(offsets, diagonals):
        step, top = int(len(values) > 1), max(0, -offset)
        table.append((offset, start - top * step, step))
        start, room = start + len(values), room + min(height, ncols - offset) - top
    values, width = np.concatenate(diagonals), index_dtype(*shape, room)
    indptr = np.zeros(height + 1, width)
    out = make_csr(np.empty(room, values.dtype), np.empty(room, width), indptr, ncols)
    by_offset = np.array(sorted(table), np.int64).T.copy()
    _fill_rows(by_offset, numbers(values), ncols, (*structure(out), numbers(out.data)))
    return out if values.all() else compress(out, out.data != 0)
