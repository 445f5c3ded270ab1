"""Products of a CSR block's transpose with a dense array of its dtype, and with the block."""

from typing import Any

import numpy as np

from dsparse.blocks import Block, Buffer
from dsparse.kernels.canonical import accumulator
from dsparse.kernels.cpu.jit import bits, inline, kernel, signed, structure, unsigned
from dsparse.kernels.cpu.memory import scratch, zeros
from dsparse.kernels.cpu.panels import FLOAT32_TERMS, fetch_panel_ahead, load_panel
from dsparse.kernels.cpu.simd import (
    VECTOR_BYTES,
    lanes,
    load,
    multiply_add,
    prefetch,
    read_ahead,
    splat,
    store,
)
from dsparse.kernels.cpu.vector_products import add_transposed_times_vector

#: Terms are counted after a batch of rows is added, so a column can get this many more.
_BATCH_ROWS = 64
_COUNTED_TERMS = FLOAT32_TERMS - _BATCH_ROWS
_PADDED_BYTES = 1 << 20
_GRAM_TILE = 1 << 18


@kernel
def _add_complex_rows(
    indptr: Buffer, indices: Buffer, data: Buffer, x: Buffer, sums: Buffer
) -> None:
    for row in range(len(x)):
        for k in range(unsigned(indptr[row]), unsigned(indptr[row + 1])):
            for j in range(x.shape[1]):
                sums[indices[k], j] += data[k] * x[row, j]


@inline
def _add_scaled(sums: Buffer, at: int, count: int, value: Any, vector: Any) -> None:
    store(sums, at, count, multiply_add(value, vector, load(sums, at, count)))


@kernel
def _add_rows(
    indptr: Buffer, indices: Buffer, data: Buffer, x: Buffer, width: int, sums: Buffer
) -> None:
    step, stride = lanes(x), sums.shape[1]
    for row in range(unsigned(len(indptr) - 1)):
        for left in range(0, width, 4 * step):
            count = width - left
            a, b, c, d = load_panel(x, signed(row) * width + left, count)
            for k in range(unsigned(indptr[row]), unsigned(indptr[row + unsigned(1)])):
                read_ahead(data, k)
                fetch_panel_ahead(sums, stride, left, indices, k)
                at, value = signed(indices[k]) * stride + left, splat(data[k])
                _add_scaled(sums, at, count, value, a)
                if count > step:
                    _add_scaled(sums, at + step, count - step, value, b)
                if count > 2 * step:
                    _add_scaled(sums, at + 2 * step, count - 2 * step, value, c)
                if count > 3 * step:
                    _add_scaled(sums, at + 3 * step, count - 3 * step, value, d)


@kernel
def _count_terms(columns: Buffer, terms: Buffer, full: Buffer) -> int:
    found = 0
    for k in range(len(columns)):
        count = terms[columns[k]] + 1
        if count == _COUNTED_TERMS:
            full[found], found, count = columns[k], found + 1, 0
        terms[columns[k]] = count
    return found


@kernel
def _add_float32_rows(
    indptr: Buffer,
    indices: Buffer,
    data: Buffer,
    x: Buffer,
    width: int,
    sums: Buffer,
    state: tuple[Buffer, ...],
    used: int,
) -> int:
    """A column that fills up moves its sums to a row of ``wide``, of which ``used`` are taken."""
    terms, full, slots, wide = state
    for top in range(0, len(indptr) - 1, _BATCH_ROWS):
        batch = indptr[top : top + _BATCH_ROWS + 1]
        _add_rows(batch, indices, data, x[top * width :], width, sums)
        for i in range(_count_terms(indices[batch[0] : batch[-1]], terms, full)):
            column = full[i]
            if slots[column] == 0:
                slots[column] = used = used + 1
            source, target = sums[column], wide[slots[column] - 1]
            for j in range(unsigned(width)):
                target[j] += source[j]
                source[j] = 0
    return used


class TransposedProduct:
    """The running sum of ``tile.T @ x`` over tiles."""

    def __init__(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> None:
        self._shape, self._filled = shape, False
        if shape[1:] in ((), (1,)) or dtype.kind == "c":
            self._sums = zeros(shape, accumulator(dtype))
        else:
            # A load waits for any earlier store within a vector of it, even to another row.
            padded = shape[1] + -shape[1] % (VECTOR_BYTES // dtype.itemsize)
            pads = padded <= 2 * shape[1] or shape[0] * padded * dtype.itemsize <= _PADDED_BYTES
            self._sums = zeros((shape[0], padded) if pads else shape, dtype)
        # Only the columns that fill up get a float64 row, and the rest are never touched.
        long = shape[0] if self._sums.dtype == np.float32 else 0
        self._terms, self._full = np.zeros(long, np.uint16), np.empty(long, np.int64)
        self._slots, self._used = np.zeros(long, np.int64), 0
        self._wide = np.zeros((long, shape[-1]), np.float64)

    def add(self, block: Block, x: Buffer) -> None:
        sums, arguments = self._sums, (*structure(block), block.data)
        self._filled |= bool(len(block.data))
        if x.dtype.kind == "c":
            _add_complex_rows(*arguments, *[m if m.ndim > 1 else m[:, None] for m in (x, sums)])
        elif x.shape[1:] in ((), (1,)):
            add_transposed_times_vector(block, x.reshape(-1), sums.reshape(-1))
        elif x.dtype == np.float32:
            state = (self._terms, self._full, self._slots, self._wide), self._used
            self._used = _add_float32_rows(*arguments, x.reshape(-1), x.shape[1], sums, *state)
        else:
            _add_rows(*arguments, x.reshape(-1), x.shape[1], sums)

    def result(self) -> Buffer:
        sums = self._sums
        if not self._filled:  # pages that are never written cost nothing
            return np.zeros(self._shape, sums.dtype)
        if sums.shape != self._shape:
            sums = np.ascontiguousarray(sums[:, : self._shape[1]])
        if self._used:
            long = np.flatnonzero(self._slots)
            sums[long] += self._wide[self._slots[long] - 1]
        return sums


@kernel
def _add_gram(
    indptr: Buffer, indices: Buffer, data: Buffer, ends: Buffer, tails: Buffer, gram: Buffer
) -> None:
    """A tile's entries are taken by column, so that one row of the result stays in cache."""
    one, two, three, top = unsigned(1), unsigned(2), unsigned(3), 0
    while top < len(indptr) - 1:
        bottom = top + 1
        while bottom < len(indptr) - 1 and indptr[bottom] - indptr[top] < _GRAM_TILE:
            bottom += 1
        ends[:] = 0
        for column in indices[indptr[top] : indptr[bottom]]:
            ends[column + one] += one
        for column in range(len(gram)):
            ends[column + 1] += ends[column]
        for row in range(top, bottom):
            for k in range(unsigned(indptr[row]), unsigned(indptr[row + 1])):
                at = ends[indices[k]]
                tails[at, 0], tails[at, 1], ends[indices[k]] = k, indptr[row + 1], at + one
        at, last = unsigned(0), unsigned(max(signed(ends[-1]) - 1, 0))
        for column in range(len(gram)):
            sums = gram[column]
            while at < ends[column]:
                for line in range(0, 64, 16):
                    prefetch(indices, tails[min(at + three, last), 0] + line)
                    prefetch(data, tails[min(at + three, last), 0] + line)
                j, stop, at = unsigned(tails[at, 0]), unsigned(tails[at, 1]), at + one
                value = gram.dtype.type(data[j])
                while j + three < stop:
                    prefetch(indices, j + unsigned(64))
                    prefetch(data, j + unsigned(64))
                    for k in (j, j + one, j + two, j + three):
                        sums[indices[k]] += value * gram.dtype.type(data[k])
                    j += unsigned(4)
                while j < stop:
                    sums[indices[j]] += value * gram.dtype.type(data[j])
                    j += one
        top = bottom


def add_gram(block: Block, gram: Buffer) -> None:
    """Add the upper triangle of ``block.T @ block``."""
    ends = np.empty(len(gram) + 1, np.uint64)
    tails = scratch((min(_GRAM_TILE + len(gram), len(block.data)), 2), block.indptr.dtype)
    _add_gram(*structure(block), block.data, ends, bits(tails), gram)
