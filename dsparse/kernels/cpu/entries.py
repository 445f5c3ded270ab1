"""Between a block's stored entries and dense arrays."""

import numpy as np

from dsparse.blocks import Block, Buffer
from dsparse.kernels.cpu.jit import bits, kernel, moving, structure, unsigned
from dsparse.kernels.cpu.memory import scratch
from dsparse.kernels.cpu.simd import equal_lanes, lanes, load, lowest_bit, prefetch, splat, step_if


@kernel
def _gather(indices: Buffer, vector: Buffer, out: Buffer) -> None:
    for k in range(len(indices)):
        out[k] = vector[indices[k]]


def gather(vector: Buffer, block: Block) -> Buffer:
    """For each entry, the vector's element at its column."""
    out = scratch(len(block.indices), vector.dtype)
    _gather(bits(block.indices), bits(np.ascontiguousarray(vector)), bits(out))
    return out


@kernel
def _expand(indptr: Buffer, vector: Buffer, out: Buffer) -> None:
    for row in range(len(indptr) - 1):
        value = vector[row]
        for k in range(unsigned(indptr[row]), unsigned(indptr[row + 1])):
            out[k] = value


def expand(vector: Buffer, block: Block) -> Buffer:
    """For each entry, the vector's element at its row."""
    out = scratch(len(block.indices), vector.dtype)
    _expand(bits(block.indptr), bits(np.ascontiguousarray(vector)), bits(out))
    return out


@kernel
def _scatter(indptr: Buffer, indices: Buffer, data: Buffer, dense: Buffer) -> None:
    for row in range(len(indptr) - 1):
        for k in range(unsigned(indptr[row]), unsigned(indptr[row + 1])):
            dense[row, indices[k]] = data[k]


def scatter(block: Block, dense: Buffer) -> None:
    """Write the entries into a contiguous array of the block's shape."""
    _scatter(*moving(block), bits(dense))


@kernel
def _lookup(
    indptr: Buffer, indices: Buffer, data: Buffer, rows: Buffer, columns: Buffer, out: Buffer
) -> None:
    for i in range(len(rows)):
        if i + 24 < len(rows):
            ahead = rows[i + 24]
            prefetch(
                indices,
                (unsigned(indptr[ahead]) + unsigned(indptr[ahead + unsigned(1)])) >> unsigned(1),
            )
        k, column = unsigned(indptr[rows[i]]), columns[i]
        length = unsigned(indptr[rows[i] + unsigned(1)]) - k
        while length > lanes(indices):
            half = length >> unsigned(1)
            k += half * step_if(indices[k + half] <= column)
            length -= half
        found = equal_lanes(load(indices, k, length), splat(indices.dtype.type(column)))
        if found := found & ((unsigned(1) << length) - unsigned(1)):
            out[i] = data[k + unsigned(lowest_bit(found))]


def lookup(block: Block, rows: Buffer, columns: Buffer) -> Buffer:
    """The values at some points, which are int64 and in range."""
    out = np.zeros(len(rows), block.dtype)
    rows, columns = np.ascontiguousarray(rows), np.ascontiguousarray(columns)
    _lookup(*structure(block), bits(block.data), bits(rows), bits(columns), bits(out))
    return out


@kernel
def _mark(indices: Buffer, marks: Buffer) -> None:
    for column in indices:
        marks[column] = True


def mark_columns(block: Block) -> Buffer:
    """Whether each column stores anything."""
    marks = np.zeros(block.shape[1], bool)
    _mark(bits(block.indices), marks)
    return marks
