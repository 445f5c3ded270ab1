"""Products on one block. Both sides come in their ``working`` dtype."""

from typing import Any

import numpy as np

from dsparse.blocks import (
    Block,
    Buffer,
    RowSparse,
    device_of,
    empty_csr,
    full_csr,
    namespace,
    offsets_from,
    with_data,
)
from dsparse.kernels import backend
from dsparse.kernels.canonical import accumulator, sort_rows
from dsparse.kernels.chain import Stream
from dsparse.kernels.collect import collect
from dsparse.kernels.columns import place_columns
from dsparse.kernels.elementwise import align
from dsparse.kernels.fetching import fetched, on_columns, used_columns
from dsparse.kernels.rows import take_rows


def working(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """The type in which a product is computed. Integers wrap in it just as they do in their own."""
    return np.dtype(np.int64) if dtype.kind in "biu" else np.promote_types(dtype, np.float32)


def times_dense(stream: Stream, right: Any, dtype: np.dtype[Any]) -> Buffer:
    x = fetched(right)
    make = stream.xp.zeros if stream.row_sparse else stream.xp.empty
    out = make((stream.shape[0], *x.shape[1:]), x.dtype)
    for rows, tile in stream:
        part = out[rows]
        stream.kernels.multiply_dense(tile, x, part)
        if stream.row_sparse:
            out[rows] = part
    return out.astype(dtype, copy=False)


def transposed_times_dense(stream: Stream, x: Buffer) -> Buffer:
    product = stream.kernels.TransposedProduct((stream.shape[1], *x.shape[1:]), x.dtype)
    for rows, tile in stream:
        product.add(tile, x[rows])
    return product.result()


def touched_rows_of_product(stream: Stream, x: Buffer) -> RowSparse:
    """``block.T @ x`` for a CSR block, in the rows that its columns touch."""
    block = collect(stream, x.dtype)
    ids = used_columns(block)
    renumbers = block.shape[1] > 2 * len(ids)  # otherwise it saves less than it costs
    local = on_columns(block, ids) if renumbers else block
    product = stream.kernels.TransposedProduct((local.shape[1], x.shape[1]), x.dtype)
    product.add(local, x)
    sums = product.result()
    return RowSparse(sums if renumbers else sums[ids], ids, (block.shape[1], x.shape[1]))


def add_row_sparse(a: RowSparse, b: RowSparse) -> RowSparse:
    a, b = align(a, b)
    return with_data(a, a.data + b.data)


def gram_partial(stream: Stream, dtype: np.dtype[Any]) -> Buffer:
    gram = stream.xp.zeros((stream.shape[1],) * 2, accumulator(dtype))
    for _, tile in stream:
        stream.kernels.add_gram(tile, gram)
    return gram


def symmetric(upper: Buffer) -> Buffer:
    full = upper + upper.T
    namespace(full).fill_diagonal(full, upper.diagonal())
    return full


def _narrowed(a: Block, b: Block, mask: Block | None = None) -> tuple[Block, Block, Buffer]:
    """The same product on the rows of ``b`` that ``a`` uses, and the columns that matter."""
    rows = used_columns(a)
    b = take_rows(b, rows)
    columns = used_columns(b if mask is None else mask)
    return on_columns(a, rows), on_columns(b, columns), columns


def times_sparse(a: Block, right: Any, ordered: bool) -> Block:
    b, kernels = fetched(right), backend(a.data)
    if b.shape[1] <= kernels.WORKSPACE_COLUMNS:
        return kernels.multiply_sparse(a, b, ordered)
    a, narrow, columns = _narrowed(a, b)
    return place_columns(kernels.multiply_sparse(a, narrow, ordered), columns, b.shape[1])


def times_sparse_bound(a: Block, right: Any, ordered: bool) -> Buffer:
    b = fetched(right)
    return offsets_from(backend(a.data).product_terms(a, b).clip(max=b.shape[1]))


def sampled_sparse(mask: Block, a: Block, right: Any) -> Block:
    b, kernels, within = fetched(right), backend(a.data), mask
    if b.shape[1] > kernels.WORKSPACE_COLUMNS:
        a, b, columns = _narrowed(a, b, mask)
        within = on_columns(mask, columns)
    return with_data(mask, kernels.sample_sparse(within, a, b))


def sampled_dense(mask: Block, local: Block, u: Buffer, right: Any) -> Block:
    """``local`` is the mask with its columns numbered as the rows of ``right``."""
    u = namespace(u).ascontiguousarray(u)
    return with_data(mask, backend(u).sample_dense(local, u, fetched(right)))


def dense_scores(a: Buffer, b: Buffer) -> Block:
    return full_csr(a @ b)


def dense_scores_bound(a: Buffer, b: Buffer) -> Buffer:
    # The CPU's matrix product needs tiles taller than the cache would have them.
    taller = 16 if device_of(a) == "cpu" else 1
    return namespace(a).arange(len(a) + 1, dtype=np.int64) * -(-b.shape[1] // taller)


def top_k(scores: Block, exclude: Block | None, k: int, floor: Any) -> Block:
    if exclude is None:
        exclude = empty_csr(scores.shape, bool, device_of(scores.data))
    return sort_rows(backend(scores.data).top_entries(scores, k, floor, exclude))
