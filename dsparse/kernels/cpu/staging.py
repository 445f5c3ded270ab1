"""Copying a dense operand beside a run of entries, so that a flat loop can use it."""

from typing import Any

from numba.core import types
from numba.extending import overload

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


def _of_row(values, row):  # type: ignore[no-untyped-def]  # Numba compares annotations too
    return values[unsigned(row)]


@overload(_of_row, jit_options={"_nrt": False, "forceinline": True})
def _by_type(values, row):  # type: ignore[no-untyped-def]
    return _of_row if isinstance(values, types.Array) else lambda values, row: values + row


@kernel
def by_row(values: Any, indptr: Buffer, row: int, run: range, staged: Buffer) -> int:
    """From the row of the run's first entry, or an empty one before it, to that of the next run.

    ``values`` has one for each row, or is the first of consecutive numbers.
    """
    at, length = 0, run.stop - run.start
    while at < length:
        end = signed(indptr[unsigned(row + 1)]) - run.start
        _repeat(_of_row(values, row), at, min(end, length), staged)
        at, row = end, row + (end <= length)
    return row
