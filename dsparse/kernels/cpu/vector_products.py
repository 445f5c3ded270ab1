"""Products of a CSR block with a vector of its dtype, of 32 bits or more."""

from typing import Any

from dsparse.blocks import Block, Buffer
from dsparse.kernels.canonical import accumulator
from dsparse.kernels.cpu.jit import kernel, signed, structure, unsigned
from dsparse.kernels.cpu.memory import jumps_about, scratch
from dsparse.kernels.cpu.panels import FLOAT32_TERMS
from dsparse.kernels.cpu.simd import (
    lanes,
    leading,
    load,
    multiply_add,
    pick,
    prefetch,
    read_ahead,
    splat,
    total,
)
from dsparse.kernels.cpu.staging import ROOM, RUN, by_column, by_row

#: A vector larger than this misses the core's own cache.
_CACHED_BYTES = 1 << 20
#: Rows shorter than this on average would leave most of a vector empty.
_LANES_FROM = 6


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
            stop, sums = min(start + FLOAT32_TERMS, end), splat(x.dtype.type(0))
            while start < stop:
                read_ahead(indices, start)
                read_ahead(data, start)
                picked = leading(pick(x, indices, start, x), stop - start)
                sums = multiply_add(load(data, start, stop - start), picked, sums)
                start += step
            wide += total(sums)
        out[row] = wide
    return len(out)


@kernel
def _times_staged_vector(
    indptr: Buffer, indices: Buffer, data: Buffer, x: Buffer, zero: Any, staged: Buffer, out: Buffer
) -> None:
    """Elements are fetched with no regard to rows, so that many cache misses overlap."""
    step, row, wide, run = lanes(x), unsigned(0), zero, len(staged)
    for first in range(0, len(data), run):
        start, last = first, min(first + run, len(data))
        by_column(x, indices, data, range(first, last), staged)
        while row < len(out):
            end = signed(indptr[row + unsigned(1)])
            stop, sums = min(end, last), splat(x.dtype.type(0))
            while True:
                for k in (start, start + step):
                    picked = load(staged, k - first, stop - k)
                    sums = multiply_add(load(data, k, stop - k), picked, sums)
                if (start := start + 2 * step) >= stop:
                    break
            start, wide = stop, wide + total(sums)
            if end > last:
                break
            out[row], wide, row = wide, zero, row + unsigned(1)
    out[row:] = 0


def times_vector(block: Block, x: Buffer, out: Buffer) -> None:
    (indptr, indices), done = structure(block), 0
    arguments = indices, block.data, x, accumulator(x.dtype).type(0)
    if x.dtype.kind != "c":
        short = len(indices) < _LANES_FROM * len(out)
        if short or (x.nbytes > _CACHED_BYTES and jumps_about(indices)):
            return _times_staged_vector(indptr, *arguments, scratch(FLOAT32_TERMS, x.dtype), out)
        done = _times_vector_in_lanes(indptr, *arguments, out)
    _times_vector(indptr[done:], *arguments, out[done:])


@kernel
def _add_columns(
    indptr: Buffer,
    indices: Buffer,
    data: Buffer,
    x: Buffer,
    ahead: bool,
    staged: Buffer,
    sums: Buffer,
) -> None:
    row, last = 0, unsigned(len(data) - 1)
    for first in range(0, len(data), RUN):
        run = range(first, min(first + RUN, len(data)))
        row = by_row(x, indptr, row, run, staged)
        for k in range(unsigned(first), unsigned(run.stop)):
            if not k & unsigned(7):
                read_ahead(indices, k)
                read_ahead(data, k)
            if ahead:
                prefetch(sums, indices[min(k + unsigned(48), last)])
            sums[indices[k]] += data[k] * staged[k - unsigned(first)]


def add_transposed_times_vector(block: Block, x: Buffer, sums: Buffer) -> None:
    """For real values."""
    ahead = sums.nbytes > _CACHED_BYTES
    _add_columns(*structure(block), block.data, x, ahead, scratch(ROOM, x.dtype), sums)
