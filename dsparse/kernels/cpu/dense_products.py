"""Products of a CSR block with dense arrays. Both sides have one dtype, of 32 bits or more."""

from typing import Any

import numpy as np

from dsparse.blocks import Block, Buffer
from dsparse.kernels.canonical import accumulator
from dsparse.kernels.cpu.jit import inline, kernel, signed, structure, summing_kernel, unsigned
from dsparse.kernels.cpu.memory import scratch, zeros
from dsparse.kernels.cpu.simd import lanes, load, multiply_add, prefetch, splat, store, total

#: float32 sums move to float64 after this many terms, so their error does not grow with size.
_RUN = 512
#: A dense operand larger than this misses the cache, and its rows are fetched ahead.
_CACHED_BYTES = 1 << 20


@kernel
def _times_vector(
    indptr: Buffer, indices: Buffer, data: Buffer, x: Buffer, zero: Any, ahead: bool, out: Buffer
) -> None:
    last, k, one = unsigned(max(len(indices) - 1, 0)), unsigned(0), unsigned(1)
    for row in range(len(out)):
        even, odd, stop = zero, zero, unsigned(indptr[row + 1])
        while k + one < stop:
            if ahead:
                prefetch(x, indices[min(k + unsigned(48), last)])
                prefetch(x, indices[min(k + unsigned(49), last)])
            even += data[k] * x[indices[k]]
            odd += data[k + one] * x[indices[k + one]]
            k += unsigned(2)
        if k < stop:
            even += data[k] * x[indices[k]]
            k += one
        out[row] = even + odd


@inline
def _prefetch_row(x: Buffer, start: int, vectors: int) -> None:
    for vector in range(vectors):
        prefetch(x, start + vector * lanes(x))


@inline
def _row_panel(
    indices: Buffer,
    data: Buffer,
    start: int,
    stop: int,
    x: Buffer,
    width: int,
    left: int,
    vectors: int,
    out: Buffer,
    at: int,
) -> None:
    """Up to four vectors of one row of the product, summed in registers."""
    step, count, last = lanes(x), width - left, unsigned(len(indices) - 1)
    a = b = c = d = splat(x.dtype.type(0))
    for k in range(unsigned(start), unsigned(stop)):
        _prefetch_row(x, signed(indices[min(k + unsigned(12), last)]) * width + left, vectors)
        value, source = splat(data[k]), signed(indices[k]) * width + left
        a = multiply_add(value, load(x, source, count), a)
        if vectors > 1:
            b = multiply_add(value, load(x, source + step, count - step), b)
        if vectors > 2:
            c = multiply_add(value, load(x, source + 2 * step, count - 2 * step), c)
        if vectors > 3:
            d = multiply_add(value, load(x, source + 3 * step, count - 3 * step), d)
    store(out, at + left, count, a)
    if vectors > 1:
        store(out, at + left + step, count - step, b)
    if vectors > 2:
        store(out, at + left + 2 * step, count - 2 * step, c)
    if vectors > 3:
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
                vectors = min(4, (width - left + step - 1) // step)
                _row_panel(indices, data, start, stop, x, width, left, vectors, out, at)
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
        _times_vector(
            *structure(block),
            block.data,
            x.reshape(-1),
            wide.type(0),
            x.nbytes > _CACHED_BYTES,
            out.reshape(-1),
        )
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
    vectors = min(8, (width + step - 1) // step)
    for row in range(len(indptr) - 1):
        for k in range(unsigned(indptr[row]), unsigned(indptr[row + 1])):
            _prefetch_row(sums, signed(indices[min(k + unsigned(10), last)]) * width, vectors)
            column, value = indices[k], splat(data[k])
            at = signed(column) * width
            for left in range(0, width, step):
                count = width - left
                product = multiply_add(
                    value, load(x, row * width + left, count), load(sums, at + left, count)
                )
                store(sums, at + left, count, product)
            if len(terms):
                terms[column] += 1
                if terms[column] == _RUN:
                    if slots[column] == 0:
                        used += 1
                        slots[column] = used
                    for j in range(width):
                        wide[slots[column] - 1, j] += sums[at + j]
                        sums[at + j] = 0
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
    vectors = min(8, (width + step - 1) // step)
    for row in range(len(indptr) - 1):
        for k in range(unsigned(indptr[row]), unsigned(indptr[row + 1])):
            _prefetch_row(v, signed(indices[min(k + unsigned(10), last)]) * width, vectors)
            sums, at = splat(u.dtype.type(0)), signed(indices[k]) * width
            for left in range(0, width, step):
                count = width - left
                sums = multiply_add(
                    load(u, row * width + left, count), load(v, at + left, count), sums
                )
            out[k] = total(sums)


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
def _add_gram(indptr: Buffer, indices: Buffer, data: Buffer, gram: Buffer) -> None:
    flat, ncols = gram.reshape(-1), unsigned(len(gram))
    for row in range(len(indptr) - 1):
        stop = unsigned(indptr[row + 1])
        for i in range(unsigned(indptr[row]), stop):
            value, base = gram.dtype.type(data[i]), unsigned(indices[i]) * ncols
            for j in range(i, stop):
                flat[base + unsigned(indices[j])] += value * gram.dtype.type(data[j])


def add_gram(block: Block, gram: Buffer) -> None:
    """Add the upper triangle of ``block.T @ block``."""
    _add_gram(*structure(block), block.data, gram)
