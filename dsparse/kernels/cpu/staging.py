"""For generated kernels: copying a dense operand beside a run of entries."""

from dsparse.blocks import Buffer
from dsparse.kernels.cpu.jit import kernel, signed, unsigned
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


@kernel
def by_row(vector: Buffer, indptr: Buffer, row: int, run: range, staged: Buffer) -> int:
    """From the row of the run's first entry, or an empty one before it, to that of the next run."""
    step, at, length = lanes(staged), 0, run.stop - run.start
    while at < length:
        end = signed(indptr[unsigned(row + 1)]) - run.start
        value = splat(staged.dtype.type(vector[unsigned(row)]))
        while True:
            store(staged, at, step, value)
            store(staged, at + step, step, value)
            if (at := at + 2 * step) >= min(end, length):
                break
        at, row = end, row + (end <= length)
    return row
