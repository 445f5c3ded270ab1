"""Products of a CSR block with dense arrays. Both sides have one dtype, of 32 bits or more."""

from typing import Any

import numpy as np

from dsparse.blocks import Block, Buffer
from dsparse.kernels.canonical import accumulator
from dsparse.kernels.cpu.jit import inline, kernel, signed, structure, summing_kernel, unsigned
from dsparse.kernels.cpu.memory import scratch
from dsparse.kernels.cpu.panels import FLOAT32_TERMS, fetch_panel_ahead, load_panel
from dsparse.kernels.cpu.simd import lanes, load, multiply_add, read_ahead, splat, store, total
from dsparse.kernels.cpu.vector_products import times_vector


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
    step, count = lanes(x), width - left
    a = b = c = d = splat(x.dtype.type(0))
    for k in range(unsigned(start), unsigned(stop)):
        read_ahead(data, k)
        fetch_panel_ahead(x, width, left, indices, k)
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
        long = end - start > FLOAT32_TERMS
        if long:
            wide[:] = 0
        while True:
            stop = min(start + FLOAT32_TERMS, end)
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
    if x.shape[1:] in ((), (1,)):
        times_vector(block, x.reshape(-1), out.reshape(-1))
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
def _sample(indptr: Buffer, indices: Buffer, u: Buffer, v: Buffer, width: int, out: Buffer) -> None:
    step = lanes(u)
    for row in range(len(indptr) - 1):
        for left in range(0, max(width, 1), 4 * step):
            count = width - left
            a, b, c, d = load_panel(u, row * width + left, count)
            for k in range(unsigned(indptr[row]), unsigned(indptr[row + 1])):
                fetch_panel_ahead(v, width, left, indices, k)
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
    if u.dtype.kind == "c" or u.shape[1] > FLOAT32_TERMS * 16:
        _sample_wide(*structure(mask), u, v, accumulator(u.dtype).type(0), out)
    else:
        _sample(*structure(mask), u.reshape(-1), v.reshape(-1), u.shape[1], out)
    return out
