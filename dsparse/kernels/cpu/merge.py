"""Putting two blocks on one pattern."""

import numpy as np

from dsparse.blocks import Block, Buffer, index_dtype, make_csr, with_data
from dsparse.kernels.cpu.jit import Buffers, bits, kernel, moving, unsigned
from dsparse.kernels.cpu.memory import scratch
from dsparse.kernels.cpu.merge_keys import merge_by_keys
from dsparse.kernels.cpu.permute import GROUP, permutes
from dsparse.kernels.cpu.simd import step_if


@kernel
def _union(
    a: Buffers, b: Buffers, indptr: Buffer, indices: Buffer, out_a: Buffer, out_b: Buffer
) -> int:
    (indptr_a, indices_a, data_a), (indptr_b, indices_b, data_b) = a, b
    stored, one = unsigned(0), unsigned(1)
    for row in range(len(indptr) - 1):
        i, end_a = unsigned(indptr_a[row]), unsigned(indptr_a[row + 1])
        j, end_b = unsigned(indptr_b[row]), unsigned(indptr_b[row + 1])
        while i < end_a and j < end_b:
            column_a, column_b = indices_a[i], indices_b[j]
            from_a, from_b = step_if(column_a <= column_b), step_if(column_b <= column_a)
            indices[stored] = min(column_a, column_b)
            if isinstance(data_a[i], complex) or isinstance(data_b[j], complex):
                out_a[stored], out_b[stored] = data_a[i], data_b[j]
                if not from_a:
                    out_a[stored] = 0
                if not from_b:
                    out_b[stored] = 0
            else:
                out_a[stored], out_b[stored] = data_a[i] * from_a, data_b[j] * from_b
            i, j, stored = i + from_a, j + from_b, stored + one
        while i < end_a:
            indices[stored], out_a[stored], out_b[stored] = indices_a[i], data_a[i], 0
            i, stored = i + one, stored + one
        while j < end_b:
            indices[stored], out_a[stored], out_b[stored] = indices_b[j], 0, data_b[j]
            j, stored = j + one, stored + one
        indptr[row + 1] = stored
    return stored


@kernel
def _intersection(
    a: Buffers, b: Buffers, indptr: Buffer, indices: Buffer, out_a: Buffer, out_b: Buffer
) -> int:
    (indptr_a, indices_a, data_a), (indptr_b, indices_b, data_b) = a, b
    stored = unsigned(0)
    for row in range(len(indptr) - 1):
        i, end_a = unsigned(indptr_a[row]), unsigned(indptr_a[row + 1])
        j, end_b = unsigned(indptr_b[row]), unsigned(indptr_b[row + 1])
        while i < end_a and j < end_b:
            column_a, column_b = indices_a[i], indices_b[j]
            from_a, from_b = step_if(column_a <= column_b), step_if(column_b <= column_a)
            indices[stored], out_a[stored], out_b[stored] = column_a, data_a[i], data_b[j]
            i, j, stored = i + from_a, j + from_b, stored + (from_a & from_b)
        indptr[row + 1] = stored
    return stored


def align(a: Block, b: Block, union: bool) -> tuple[Block, Block]:
    """Both blocks on the union or the intersection of their patterns, padded with zeros."""
    sizes = len(a.data), len(b.data)
    room = sum(sizes) if union else min(sizes)
    width = index_dtype(*a.shape, room)
    indptr = np.zeros(len(a.indptr), width)
    indices, out_a, out_b = (scratch(room + GROUP, dtype) for dtype in (width, a.dtype, b.dtype))
    outputs = bits(indptr), bits(indices), bits(out_a), bits(out_b)
    if width == np.int32 and permutes(a, b):
        stored = merge_by_keys(a, b, union, outputs)
    else:
        stored = (_union if union else _intersection)(moving(a), moving(b), *outputs)
    a = make_csr(out_a[:stored], indices[:stored], indptr, a.shape[1])
    return a, with_data(a, out_b[:stored])
