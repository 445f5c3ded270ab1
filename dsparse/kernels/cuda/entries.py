"""Between a block's stored entries and dense arrays."""

import numpy as np

from dsparse.blocks import Block, Buffer, namespace
from dsparse.kernels.cuda.launch import bits, extent, for_each, for_entries
from dsparse.kernels.cuda.memory import empty, zeros


def gather(vector: Buffer, block: Block) -> Buffer:
    return vector[block.indices]


def expand(vector: Buffer, block: Block) -> Buffer:
    out = empty(len(block.indices), vector.dtype)
    for_entries("expand", "out[k] = x[row];", *extent(block), x=bits(vector), out=bits(out))
    return out


def scatter(block: Block, dense: Buffer) -> None:
    for_entries(
        "scatter",
        "dense[row * ncols + indices[k]] = data[k];",
        *extent(block),
        indices=block.indices,
        data=bits(block.data),
        ncols=block.shape[1],
        dense=bits(dense),
    )


def lookup(block: Block, rows: Buffer, columns: Buffer) -> Buffer:
    xp, out = namespace(rows), zeros(len(rows), block.dtype)
    for_each(
        "lookup",
        "i64 k = find(indptr, indices, rows[i], columns[i]);\nif (k >= 0) out[i] = data[k];",
        len(rows),
        indptr=block.indptr,
        indices=block.indices,
        data=bits(block.data),
        rows=xp.ascontiguousarray(rows),
        columns=xp.ascontiguousarray(columns),
        out=bits(out),
    )
    return out


def mark_columns(block: Block) -> Buffer:
    marks = zeros(block.shape[1], bool)
    marks[block.indices] = True
    return marks


_UNIFORMS = """
const u64 golden = 0x9E3779B97F4A7C15ull;
u64 word = mix(mix(seed + u64(rows[i]) * golden) + u64(columns[i] + 1) * golden);
out[i] = (double(word >> 12) + 0.5) / double(1ull << 52);
"""


def uniforms(seed: int, rows: Buffer, columns: Buffer) -> Buffer:
    """The very numbers that the CPU draws."""
    xp, out = namespace(rows), empty(np.broadcast_shapes(rows.shape, columns.shape), np.float64)
    rows, columns = (xp.ascontiguousarray(xp.broadcast_to(x, out.shape)) for x in (rows, columns))
    for_each(
        "uniforms", _UNIFORMS, out.size, seed=np.uint64(seed), rows=rows, columns=columns, out=out
    )
    return out
