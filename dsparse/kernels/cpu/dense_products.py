"""Products of a CSR block with dense arrays. Both sides have one dtype, of 32 bits or more."""

from typing import Any

import numpy as np

from dsparse.blocks import Block, Buffer
from dsparse.kernels.canonical import accumulator
from dsparse.kernels.cpu.jit import (
    bits,
    inline,
    kernel,
    signed,
    structure,
    summing_kernel,
    unsigned,
)
from dsparse.kernels.cpu.memory import scratch, zeros
from dsparse.kernels.cpu.simd import (
    lanes,
    leading,
    load,
    multiply_add,
    pick,
    prefetch,
    read_ahead,
    splat,
    store,
    total,
)

#: float32 sums move to float64 after this many terms, so their error does not grow with size.
_RUN = 512
#: A dense operand larger than this misses the cache, and its rows are fetched ahead.
_CACHED_BYTES = 1 << 20
#: Rows shorter than this on average would leave most of a vector empty.
_LANES_FROM = 6
_GRAM_TILE = 1 << 18
_ROWS_AHEAD = 16


@kernel
def _times_vector(
    indptr: Buffer, indices: Buffer, data: Buffer, x: Buffer, zero: Any, out: Buffer
) -> None:
    for row in range(len(out)):
        sums = zero
        for k in range(unsigned(indptr[row]), unsigned(indptr[row + 1])):
            sums += data[k] * x[indices[k]]
        out[row] = sums


@kernel
def _times_vector_in_lanes(
    indptr: Buffer, indices: Buffer, data: Buffer, x: Buffer, zero: Any, out: Buffer
) -> int:
    """It reads past the end of a row, so it leaves the last rows, and says how many it did."""
    step = lanes(x)
    for row in range(unsigned(len(out))):
        start, end, wide = signed(indptr[row]), signed(indptr[row + unsigned(1)]), zero
        if end + step > len(indices):
            return signed(row)
        while start < end:
            stop, sums = min(start + _RUN, end), splat(x.dtype.type(0))
            while start < stop:
                read_ahead(indices, start)
                read_ahead(data, start)
                picked = leading(pick(x, indices, start, x), stop - start)
                sums = multiply_add(load(data, start, stop - start), picked, sums)
                start += step
            wide += total(sums)
        out[row] = wide
    return len(out)


@inline
def _prefetch_panel(x: Buffer, start: int, count: int) -> None:
    step = lanes(x)
    prefetch(x, start)
    if count > step:
        prefetch(x, start + step)
    if count > 2 * step:
        prefetch(x, start + 2 * step)
    if count > 3 * step:
        prefetch(x, start + 3 * step)


@inline
def _row_panel(
    indices: Buffer,
    data: Buffer,
    start: int,
    stop: int,
    x: Buffer,
    width: int,
    left: int,
    out: Buffer,
    at: int,
) -> None:
    """Up to four vectors of one row of the product, summed in registers."""
    step, count, last = lanes(x), width - left, unsigned(len(indices) - 1)
    a = b = c = d = splat(x.dtype.type(0))
    for k in range(unsigned(start), unsigned(stop)):
        ahead = signed(indices[min(k + unsigned(_ROWS_AHEAD), last)])
        _prefetch_panel(x, ahead * width + left, count)
        value, source = splat(data[k]), signed(indices[k]) * width + left
        a = multiply_add(value, load(x, source, count), a)
        if count > step:
            b = multiply_add(value, load(x, source + step, count - step), b)
        if count > 2 * step:
            c = multiply_add(value, load(x, source + 2 * step, count - 2 * step), c)
        if count > 3 * step:
            d = multiply_add(value, load(x, source + 3 * step, count - 3 * step), d)
    store(out, at + left, count, a)
    if count > step:
        store(out, at + left + step, count - step, b)
    if count > 2 * step:
        store(out, at + left + 2 * step, count - 2 * step, c)
    if count > 3 * step:
        store(out, at + left + 3 * step, count - 3 * step, d)


@kernel
def _times_matrix(
    indptr: Buffer, indices: Buffer, data: Buffer, x: Buffer, width: int, wide: Buffer, out: Buffer
) -> None:
    step = lanes(x)
    for row in range(len(indptr) - 1):
        start, end, at = signed(indptr[row]), signed(indptr[row + 1]), row * width
        long = end - start > _RUN
        if long:
            wide[:] = 0
        while True:
            stop = min(start + _RUN, end)
            for left in range(0, width, 4 * step):
                _row_panel(indices, data, start, stop, x, width, left, out, at)
            if long:
                for j in range(width):
                    wide[j] += out[at + j]
                    out[at + j] = wide[j]
            start = stop
            if start == end:
                break


def _parts(values: Buffer) -> tuple[Buffer, Buffer]:
    return np.ascontiguousarray(values.real), np.ascontiguousarray(values.imag)


def multiply_dense(block: Block, x: Buffer, out: Buffer) -> None:
    """``out[...] = block @ x``, for a contiguous vector or matrix."""
    wide = accumulator(x.dtype)
    if x.shape[1:] in ((), (1,)):
        (indptr, indices), out, done = structure(block), out.reshape(-1), 0
        arguments = indices, block.data, x.reshape(-1), wide.type(0)
        if x.dtype.kind != "c" and len(indices) >= _LANES_FROM * len(out):
            done = _times_vector_in_lanes(indptr, *arguments, out)
        _times_vector(indptr[done:], *arguments, out[done:])
    elif x.dtype.kind == "c":
        # A complex matrix is a real one twice as wide, which the vector kernel can take.
        real, imaginary = _parts(block.data)
        pairs, turned = x.view(real.dtype), np.empty_like(out)
        for data, target in ((real, out), (imaginary, turned)):
            _real_times_matrix(block, data, pairs, target.view(real.dtype))
        out.real -= turned.imag
        out.imag += turned.real
    else:
        _real_times_matrix(block, block.data, x, out)


def _real_times_matrix(block: Block, data: Buffer, x: Buffer, out: Buffer) -> None:
    wide = np.empty(x.shape[1], accumulator(x.dtype))
    _times_matrix(*structure(block), data, x.reshape(-1), x.shape[1], wide, out.reshape(-1))


@kernel
def _add_columns(
    indptr: Buffer, indices: Buffer, data: Buffer, x: Buffer, ahead: bool, sums: Buffer
) -> None:
    last = unsigned(max(len(indices) - 1, 0))
    for row in range(len(x)):
        value = x[row]
        for k in range(unsigned(indptr[row]), unsigned(indptr[row + 1])):
            read_ahead(indices, k)
            read_ahead(data, k)
            if ahead:
                prefetch(sums, indices[min(k + unsigned(32), last)])
            sums[indices[k]] += data[k] * value


@kernel
def _add_complex_rows(
    indptr: Buffer, indices: Buffer, data: Buffer, x: Buffer, sums: Buffer
) -> None:
    for row in range(len(x)):
        for k in range(unsigned(indptr[row]), unsigned(indptr[row + 1])):
            for j in range(x.shape[1]):
                sums[indices[k], j] += data[k] * x[row, j]


@inline
def _load_panel(x: Buffer, start: int, count: int) -> tuple[Any, ...]:
    step = lanes(x)
    return (
        load(x, start, count),
        load(x, start + step, count - step),
        load(x, start + 2 * step, count - 2 * step),
        load(x, start + 3 * step, count - 3 * step),
    )


@inline
def _add_scaled(sums: Buffer, at: int, count: int, value: Any, vector: Any) -> None:
    store(sums, at, count, multiply_add(value, vector, load(sums, at, count)))


@kernel
def _move_to_wide(sums: Buffer, column: int, slots: Buffer, wide: Buffer, used: int) -> int:
    if slots[column] == 0:
        used += 1
        slots[column] = used
    for j in range(len(sums)):
        wide[slots[column] - 1, j] += sums[j]
        sums[j] = 0
    return used


@kernel
def _add_rows(
    indptr: Buffer,
    indices: Buffer,
    data: Buffer,
    x: Buffer,
    width: int,
    sums: Buffer,
    terms: Buffer,
    slots: Buffer,
    wide: Buffer,
    used: int,
) -> int:
    step, last = lanes(x), unsigned(max(len(indices) - 1, 0))
    for row in range(len(indptr) - 1):
        for left in range(0, width, 4 * step):
            count = width - left
            a, b, c, d = _load_panel(x, row * width + left, count)
            for k in range(unsigned(indptr[row]), unsigned(indptr[row + 1])):
                ahead = signed(indices[min(k + unsigned(_ROWS_AHEAD), last)])
                _prefetch_panel(sums, ahead * width + left, count)
                at, value = signed(indices[k]) * width + left, splat(data[k])
                _add_scaled(sums, at, count, value, a)
                if count > step:
                    _add_scaled(sums, at + step, count - step, value, b)
                if count > 2 * step:
                    _add_scaled(sums, at + 2 * step, count - 2 * step, value, c)
                if count > 3 * step:
                    _add_scaled(sums, at + 3 * step, count - 3 * step, value, d)
                if left or not len(terms):
                    continue
                column = indices[k]
                terms[column] += 1
                if terms[column] == _RUN:
                    used = _move_to_wide(sums[at : at + width], column, slots, wide, used)
                    terms[column] = 0
    return used


class TransposedProduct:
    """The running sum of ``tile.T @ x`` over tiles."""

    def __init__(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> None:
        self._by_vectors = len(shape) == 2 and shape[1] != 1 and dtype.kind != "c"
        self._sums = zeros(shape, dtype if self._by_vectors else accumulator(dtype))
        # Only the columns that fill a run get a float64 row, and the rest are never touched.
        long = shape[0] if self._by_vectors and dtype == np.float32 else 0
        self._terms, self._slots = np.zeros(long, np.uint16), np.zeros(long, np.int64)
        self._wide, self._used = np.zeros((long, shape[-1]), accumulator(dtype)), 0

    def add(self, block: Block, x: Buffer) -> None:
        sums, arguments = self._sums.reshape(-1), (*structure(block), block.data)
        if self._by_vectors:
            state = (self._terms, self._slots, self._wide, self._used)
            self._used = _add_rows(*arguments, x.reshape(-1), x.shape[1], sums, *state)
        elif x.ndim == 1 or x.shape[1] == 1:
            _add_columns(*arguments, x.reshape(-1), sums.nbytes > _CACHED_BYTES, sums)
        else:
            _add_complex_rows(*arguments, x, self._sums)

    def result(self) -> Buffer:
        long = np.flatnonzero(self._slots)
        if len(long):
            self._sums[long] += self._wide[self._slots[long] - 1]
        return self._sums


@kernel
def _sample(indptr: Buffer, indices: Buffer, u: Buffer, v: Buffer, width: int, out: Buffer) -> None:
    step, last = lanes(u), unsigned(max(len(indices) - 1, 0))
    for row in range(len(indptr) - 1):
        for left in range(0, max(width, 1), 4 * step):
            count = width - left
            a, b, c, d = _load_panel(u, row * width + left, count)
            for k in range(unsigned(indptr[row]), unsigned(indptr[row + 1])):
                read_ahead(indices, k)
                ahead = signed(indices[min(k + unsigned(_ROWS_AHEAD), last)])
                _prefetch_panel(v, ahead * width + left, count)
                at = signed(indices[k]) * width + left
                sums = multiply_add(a, load(v, at, count), splat(u.dtype.type(0)))
                if count > step:
                    sums = multiply_add(b, load(v, at + step, count - step), sums)
                if count > 2 * step:
                    sums = multiply_add(c, load(v, at + 2 * step, count - 2 * step), sums)
                if count > 3 * step:
                    sums = multiply_add(d, load(v, at + 3 * step, count - 3 * step), sums)
                out[k] = out[k] + total(sums) if left else total(sums)


@summing_kernel
def _sample_wide(
    indptr: Buffer, indices: Buffer, u: Buffer, v: Buffer, zero: Any, out: Buffer
) -> None:
    for row in range(len(indptr) - 1):
        for k in range(unsigned(indptr[row]), unsigned(indptr[row + 1])):
            sums = zero
            for j in range(u.shape[1]):
                sums += u[row, j] * v[indices[k], j]
            out[k] = sums


def sample_dense(mask: Block, u: Buffer, v: Buffer) -> Buffer:
    """``(u @ v.T)`` at each entry of the mask."""
    out = scratch(len(mask.indices), u.dtype)
    if u.dtype.kind == "c" or u.shape[1] > _RUN * 16:
        _sample_wide(*structure(mask), u, v, accumulator(u.dtype).type(0), out)
    else:
        _sample(*structure(mask), u.reshape(-1), v.reshape(-1), u.shape[1], out)
    return out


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
