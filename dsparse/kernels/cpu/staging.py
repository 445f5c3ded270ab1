"""Copying a dense operand beside a run of entries, so that a flat loop can use it."""

from typing import Any

from dsparse.blocks import Buffer
from dsparse.kernels.cpu.jit import inline, kernel, signed, unsigned
from dsparse.kernels.cpu.simd import lanes, pick, read_ahead, splat, store

#: Entries in a run, and the room that its copy needs, since rows are written in whole vectors.
RUN = 512
ROOM = RUN + 64


@kernel
def by_column(vector: Buffer, indices: Buffer, data: Buffer, run: range, staged: Buffer) -> None:
    step, k = lanes(staged), run.start
    while k + step <= run.stop:
        read_ahead(indices, k)
        read_ahead(data, k + RUN)
        store(staged, k - run.start, step, pick(vector, indices, k, staged))
        k += step
    for rest in range(k, run.stop):
        staged[rest - run.start] = vector[indices[rest]]


@inline
def _repeat(value: Any, start: int, stop: int, staged: Buffer) -> None:
    step, vector = lanes(staged), splat(staged.dtype.type(value))
    while True:
        store(staged, start, step, vector)
        store(staged, start + step, step, vector)
        if (start := start + 2 * step) >= stop:
            break


@kernel
def by_row(vector: Buffer, indptr: Buffer, row: int, run: range, staged: Buffer) -> int:
    """From the row of the run's first entry, or an empty one before it, to that of the next run."""
    at, length = 0, run.stop - run.start
    while at < length:
        end = signed(indptr[unsigned(row + 1)]) - run.start
        _repeat(vector[unsigned(row)], at, min(end, length), staged)
        at, row = end, row + (end <= length)
    return row


@kernel
def row_numbers(first: int, indptr: Buffer, row: int, run: range, staged: Buffer) -> int:
    """As ``by_row``, for the numbers from ``first`` on."""
    at, length = 0, run.stop - run.start
    while at < length:
        end = signed(indptr[unsigned(row + 1)]) - run.start
        _repeat(first + row, at, min(end, length), staged)
        at, row = end, row + (end <= length)
    return row
