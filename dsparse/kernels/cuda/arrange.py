"""Kernels that put entries in order."""

import numpy as np

from dsparse.blocks import Block, Buffer, index_dtype, make_csr, namespace, with_data
from dsparse.kernels.canonical import accumulator
from dsparse.kernels.cuda.entries import expand
from dsparse.kernels.cuda.launch import extent, for_entries, sum_entries
from dsparse.kernels.cuda.memory import zeros

_DISORDER = """
if (k > indptr[row] && indices[k] <= indices[k - 1]) found[indices[k] == indices[k - 1]] = true;
"""


def disorder(block: Block) -> tuple[bool, bool]:
    found = zeros(2, bool)
    for_entries("disorder", _DISORDER, *extent(block), indices=block.indices, found=found)
    unsorted, repeated = found.tolist()
    return unsorted, repeated


def reduce_runs(data: Buffer, edges: Buffer, rule: str) -> Buffer:
    if rule == "max":
        winners = namespace(data).full(len(edges) - 1, -1, np.int64)
        body = "compete(winners + row, data, k, true);"
        for_entries("max_runs", body, edges, len(data), data=data, winners=winners)
        return data[winners]
    sums = zeros(len(edges) - 1, accumulator(data.dtype))
    sum_entries("sum_runs", "term = sums_t(data[k]);", 1, edges, len(data), data=data, sums=sums)
    return sums.astype(data.dtype, copy=False)


def group_by_row(rows: Buffer, columns: Buffer, data: Buffer, height: int, ncols: int) -> Block:
    xp, width = namespace(data), index_dtype(height, ncols, len(data))
    order = xp.argsort(rows, kind="stable")
    indptr = xp.searchsorted(rows[order], xp.arange(height + 1, dtype=np.int64))
    indices = columns[order].astype(width, copy=False)
    return make_csr(data[order], indices, indptr.astype(width, copy=False), ncols)


def transpose(block: Block, first_row: int, ncols: int) -> Block:
    # cuSPARSE only moves the values, so any dtype can pass for a float of its size.
    floating = {4: "f4", 8: "f8", 16: "c16"}.get(block.dtype.itemsize)
    if floating and len(block.data) and block.indices.dtype == index_dtype(ncols) == np.int32:
        from cupyx.cusparse import csr2cscEx2

        turned = csr2cscEx2(with_data(block, block.data.view(floating)))
        if first_row:
            turned.indices += first_row
        return make_csr(turned.data.view(block.dtype), turned.indices, turned.indptr, ncols)
    rows = namespace(block.data).arange(block.shape[0], dtype=index_dtype(ncols)) + first_row
    return group_by_row(block.indices, expand(rows, block), block.data, block.shape[1], ncols)
