"""Making a block from its diagonals."""

from collections.abc import Sequence

import numpy as np

from dsparse.blocks import Block, Buffer, index_dtype, make_csr
from dsparse.kernels.cpu.jit import Buffers, kernel, numbers, structure, unsigned
from dsparse.kernels.cpu.memory import shrink


@kernel
def _fill_rows(table: Buffer, values: Buffer, ncols: int, out: Buffers) -> int:
    """Row ``i`` of a diagonal in the table holds ``values[start + i * step]``."""
    (offsets, starts, steps), (indptr, indices, data) = (table[0], table[1], table[2]), out
    first = last = len(offsets)
    stored = unsigned(0)
    for row in range(len(indptr) - 1):
        while first and offsets[unsigned(first - 1)] >= -row:
            first -= 1
        while last and offsets[unsigned(last - 1)] >= ncols - row:
            last -= 1
        for d in range(unsigned(first), unsigned(last)):
            value = values[unsigned(starts[d] + row * steps[d])]
            if value != 0:
                indices[stored], data[stored] = row + offsets[d], value
                stored += unsigned(1)
        indptr[unsigned(row + 1)] = stored
    return stored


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
    stored = _fill_rows(by_offset, numbers(values), ncols, (*structure(out), numbers(out.data)))
    return make_csr(shrink(out.data, stored), shrink(out.indices, stored), indptr, ncols)
