"""Products of a CSR block with dense arrays, summed in 64 bits."""

import math
from typing import Any

import numpy as np

from dsparse.blocks import Block, Buffer, namespace
from dsparse.kernels.canonical import accumulator
from dsparse.kernels.cuda.launch import c_type, extent, for_each, for_entries, sum_entries
from dsparse.kernels.cuda.memory import empty, zeros

#: A thread takes this many consecutive entries, for one column of a dense matrix.
_RUN = 64
# Neighbouring threads take neighbouring columns, so they read a row of the matrix together.
_OVER_RUN = f"""
const i64 j = i % width, first = i / width * {_RUN};
const i64 last = first + {_RUN} < stored ? first + {_RUN} : stored;
i64 row = lower_bound(indptr, 0, height, first + 1) - 1;
"""
_TIMES_MATRIX = """
for (i64 k = first; k < last;) {
    row = row_of(indptr, height, row, k);
    const i64 stop = indptr[row + 1] < last ? indptr[row + 1] : last;
    sums_t total{};
    for (; k < stop; k++) total = total + sums_t(data[k] * x[indices[k] * width + j]);
    add_to(sums + row * width + j, total);
}
"""
_TRANSPOSED_TIMES_MATRIX = """
for (i64 k = first; k < last; k++) {
    row = row_of(indptr, height, row, k);
    add_to(sums + indices[k] * width + j, sums_t(data[k] * x[row * width + j]));
}
"""
_SAMPLE = """
{wide} total{{}};
const u_t *left = u + row * width, *right = v + indices[k] * width;
for (i64 j = 0; j < width; j++) total = total + ({wide})(left[j] * right[j]);
out[k] = out_t(total);
"""
_GRAM = """
for (i64 j = k; j < indptr[row + 1]; j++)
    add_to(gram + indices[k] * ncols + indices[j], gram_t(data[k]) * gram_t(data[j]));
"""


def _add_product(block: Block, x: Buffer, sums: Buffer, transposed: bool) -> None:
    width, stored = math.prod(x.shape[1:]), len(block.data)
    x = namespace(x).ascontiguousarray(x)
    arguments = {"indices": block.indices, "data": block.data, "x": x, "sums": sums}
    if width == 1:
        body = f"term = sums_t(data[k] * x[{'row' if transposed else 'indices[k]'}]);"
        sum_entries("times_vector", body, 0 if transposed else 1, *extent(block), **arguments)
        return
    for_each(
        "times_matrix",
        _OVER_RUN + (_TRANSPOSED_TIMES_MATRIX if transposed else _TIMES_MATRIX),
        -(-stored // _RUN) * width,
        indptr=block.indptr,
        height=block.shape[0],
        stored=stored,
        width=width,
        **arguments,
    )


def multiply_dense(block: Block, x: Buffer, out: Buffer) -> None:
    wide = accumulator(x.dtype)
    sums = out if out.dtype == wide else empty(out.shape, wide)
    sums.fill(0)
    _add_product(block, x, sums, transposed=False)
    if sums is not out:
        out[...] = sums


class TransposedProduct:
    def __init__(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> None:
        self._sums = zeros(shape, accumulator(dtype))

    def add(self, block: Block, x: Buffer) -> None:
        _add_product(block, x, self._sums, transposed=True)

    def result(self) -> Buffer:
        return self._sums


def sample_dense(mask: Block, u: Buffer, v: Buffer) -> Buffer:
    out = empty(len(mask.indices), u.dtype)
    for_entries(
        "sample_dense",
        _SAMPLE.format(wide=c_type(accumulator(u.dtype))),
        *extent(mask),
        indices=mask.indices,
        u=u,
        v=namespace(v).ascontiguousarray(v),
        width=u.shape[1],
        out=out,
    )
    return out


def add_gram(block: Block, gram: Buffer) -> None:
    for_entries(
        "gram",
        _GRAM,
        *extent(block),
        indices=block.indices,
        data=block.data,
        ncols=len(gram),
        gram=gram,
    )
