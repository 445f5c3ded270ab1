"""Products of nodes with nodes and with dense operands."""

import math
from dataclasses import replace
from typing import Any

import dask.array as da
import numpy as np
from dask.task_spec import DataNode, TaskRef

from dsparse.expr import storage
from dsparse.expr.columns import take_columns
from dsparse.expr.elementwise import astype, drop_zeros
from dsparse.expr.fetching import supply
from dsparse.expr.lowering import lower_sink, same
from dsparse.expr.nodes import Blockwise, Layout, Node, Rowwise, Stored
from dsparse.expr.reductions import column_windows, finished, fold, with_dense_rows_bounded
from dsparse.expr.rereading import waiting_for
from dsparse.expr.rows import on_common_blocks, rechunk
from dsparse.graph import partition
from dsparse.graph.naming import token_of
from dsparse.graph.operands import Dense, Rows, Whole
from dsparse.graph.tasks import BlockTask, add_layer, by_key, dense_array
from dsparse.kernels import convert, products as kernels
from dsparse.kernels.products import working

Dtype = np.dtype[Any]
_SAMPLED_ENTRIES = 4096
#: The most columns for which ``A.T @ A`` is summed as a dense matrix.
GRAM_COLUMNS = 4096


def _working(node: Node, dtype: Dtype) -> Node:
    return astype(node if np.can_cast(node.dtype, dtype) else astype(node, dtype), working(dtype))


def operand(x: Any, dtype: Dtype) -> Dense:
    return Dense(x if np.can_cast(x.dtype, dtype) else x.astype(dtype), working(dtype))


def times_dense(node: Node, right: Any, dtype: Dtype) -> da.Array:
    """``node @ right``, for a dense array or a row-sparse node, on the node's row blocks."""
    rest = right.shape[1:]
    node = with_dense_rows_bounded(node, math.prod(rest) * dtype.itemsize)
    left, rows = supply(
        _working(node, dtype),
        _working(right, dtype) if isinstance(right, Node) else operand(right, dtype),
        "stored",
    )
    name = f"{left.title('matmul')}-{token_of(left, rows, dtype)}"
    keys = [(name, i, *[0] * len(rest)) for i in range(len(left.chunks))]
    layer = lower_sink(left, name, keys, kernels.times_dense, rows, dtype)
    return dense_array(layer, (left.chunks, *[(size,) for size in rest]), dtype, node.device)


def transposed_times_dense(node: Node, x: Any, dtype: Dtype) -> da.Array:
    """``node.T @ x``. Over very many columns, each partial covers one window of them."""
    dense, rest = operand(x, dtype), x.shape[1:]
    node, rows = waiting_for(node, dense, by_row=True), Rows(dense)
    lane_bytes = math.prod(rest) * (dense.dtype.itemsize if rest else 8)
    windows = column_windows(node.shape[1], lane_bytes)
    states = [
        fold(
            _working(take_columns(node, span), dtype),
            "transposed_matmul",
            kernels.transposed_times_dense,
            [rows],
            np.add,
            (),
            len(span) * lane_bytes,
        )
        for span in partition.spans(windows)
    ]
    chunks = (windows, *[(size,) for size in rest])
    return finished("matmul", states, same, [()] * len(states), chunks, dtype, node.device)


def transposed_times_dense_rows(node: Node, x: Any, dtype: Dtype) -> Node:
    """``node.T @ x`` as a row-sparse array, with the rows that the node's columns touch."""
    node, rows = storage.to_csr(_working(node, dtype)), Rows(operand(x, dtype))
    entries = min(node.layout.likely_entries, node.shape[1]) * x.shape[1]
    nbytes = entries * rows.dense.dtype.itemsize
    windows = partition.even(node.shape[1], math.ceil(nbytes / partition.chunk_bytes()))
    states = [
        fold(
            take_columns(node, span),
            "transposed_matmul",
            kernels.touched_rows_of_product,
            [rows],
            kernels.add_row_sparse,
            (),
            int(nbytes / len(windows)),
        )
        for span in partition.spans(windows)
    ]
    name = f"row_sparse_matmul-{token_of([layer.name for layer, _ in states])}"
    tasks = by_key(
        BlockTask((name, i), _rows_as, TaskRef(root), dtype)
        for i, (_, (root,)) in enumerate(states)
    )
    layout = Layout((node.shape[1], x.shape[1]), dtype, windows, True, node.device, entries)
    return Stored("matmul", layout, (), add_layer(name, tasks, [layer for layer, _ in states]))


def _rows_as(block: Any, dtype: Dtype) -> Any:
    return replace(block, data=block.data.astype(dtype, copy=False))


def gram(node: Node, dtype: Dtype) -> da.Array:
    """``node.T @ node`` as one dense chunk, summed in 64 bits over the upper triangle only."""
    ncols = node.shape[1]
    node = node if node.dtype == np.float32 and dtype == np.float64 else _working(node, dtype)
    state = fold(node, "gram", kernels.gram_partial, [node.dtype], np.add, (), ncols * ncols * 8)
    return finished(
        "gram", [state], kernels.symmetric, [()], ((ncols,), (ncols,)), dtype, node.device
    )


def gram_pays(node: Node) -> bool:
    """Whether the product's terms outweigh a dense square for each block."""
    height, ncols = node.shape
    entries = node.layout.likely_entries
    terms = entries * (ncols if node.row_sparse else max(entries / max(height, 1), 1))
    return ncols <= GRAM_COLUMNS and len(node.chunks) * ncols**2 <= max(8 * terms, 1 << 16)


def sparse_gram(node: Node, dtype: Dtype) -> Node:
    ncols, dense = node.shape[1], Rows(Dense(gram(node, dtype)))
    chunks = partition.choose("auto", ncols, partition.csr_bytes(ncols, ncols * ncols, dtype))
    layout = Layout((ncols, ncols), dtype, chunks, False, node.device, ncols * ncols)
    return Blockwise("gram", layout, (dense, False), convert.from_dense)


def _in_memory(node: Node) -> list[Any] | None:
    """The blocks of a CSR node, if they are here to be looked at."""
    if isinstance(node, Blockwise) and node.func is convert.move_block:
        node = node.args[0]  # an array bound for a GPU waits on the host
    if not isinstance(node, Stored) or node.row_sparse or node.device != "cpu":
        return None
    layer = node.layer.graph.layers[node.name]
    held = [layer.get(key) for key in node.keys()]  # noqa: SIM118
    return (
        [data.value for data in held] if all(isinstance(data, DataNode) for data in held) else None
    )


def _likely_terms(left: Node, right: Node) -> list[float]:
    """The multiplications for each block of the left side: sampled if possible, else averaged."""
    blocks, others = _in_memory(left), _in_memory(right)
    if blocks is None or others is None:
        if left.layout.known_entries is None or right.layout.known_entries is None:
            return [0.0] * len(left.chunks)
        terms = left.layout.likely_entries * right.layout.likely_entries / max(right.shape[0], 1)
        return [terms * height / max(left.shape[0], 1) for height in left.chunks]
    lengths = np.concatenate([np.diff(block.indptr) for block in others])
    picks = np.random.default_rng(0).random(_SAMPLED_ENTRIES)
    return [
        lengths[block.indices[(picks * len(block.data)).astype(int)]].mean() * len(block.data)
        if len(block.data)
        else 0.0
        for block in blocks
    ]


def _cut_by_output(left: Node, right: Node, dtype: Dtype, most: int) -> tuple[Node, float]:
    """The left side in blocks whose products, of at most ``most`` entries a row, fit a chunk."""
    terms = _likely_terms(left, right)
    entries = [min(count, height * most) for count, height in zip(terms, left.chunks)]
    # Many terms deserve every thread, even if they add up to few entries.
    least = -(-partition.block_count(min(sum(terms), partition.chunk_bytes())) // len(terms))
    counts = [
        max(least, math.ceil(partition.csr_bytes(0, size, dtype) / partition.chunk_bytes()))
        for size in entries
    ]
    chunks = tuple(
        size for height, count in zip(left.chunks, counts) for size in partition.even(height, count)
    )
    return rechunk(left, chunks), sum(entries)


def times_sparse(left: Node, right: Node, dtype: Dtype, top: int | None = None) -> Node:
    """``left @ right``. With ``top``, rows are unsorted, and will be cut to that many entries."""
    left, entries = _cut_by_output(
        storage.to_csr(left), right, dtype, right.shape[1] if top is None else top
    )
    local, rows = supply(_working(left, dtype), _working(right, dtype))
    layout = left.layout.derive(
        shape=(left.shape[0], right.shape[1]), dtype=working(dtype), entries=entries or None
    )
    product = Rowwise(
        "matmul",
        layout,
        (local, rows, top is None),
        kernels.times_sparse,
        kernels.times_sparse_bound,
    )
    return product if product.dtype == dtype else drop_zeros(astype(product, dtype))


def sampled_sparse(mask: Node, left: Node, right: Node, dtype: Dtype) -> Node:
    mask, left = on_common_blocks([mask, storage.to_csr(left)])
    local, rows = supply(_working(left, dtype), _working(right, dtype))
    layout = replace(mask.layout, dtype=working(dtype))
    return astype(
        Rowwise(
            "sampled_matmul",
            layout,
            (mask, local, rows),
            kernels.sampled_sparse,
            keeps_pattern=True,
        ),
        dtype,
    )


def sampled_dense(mask: Node, u: Any, v_rows: Any, dtype: Dtype) -> Node:
    """``u @ v_rows.T`` on a CSR mask. ``v_rows`` is dense, or a row-sparse node."""
    right = _working(v_rows, dtype) if isinstance(v_rows, Node) else operand(v_rows, dtype)
    local, rows = supply(mask, right, "dense")
    layout = replace(mask.layout, dtype=working(dtype))
    args = (local if isinstance(rows, Whole) else mask, local, Rows(operand(u, dtype)), rows)
    return astype(
        Rowwise("sampled_matmul", layout, args, kernels.sampled_dense, keeps_pattern=True), dtype
    )


def dense_scores(a: Any, b: Any, dtype: Dtype, device: str) -> Node:
    """``a @ b`` for dense arrays, as a node that stores every value, to be consumed in tiles."""
    shape = (a.shape[0], b.shape[1])
    work = min(math.prod(shape), partition.chunk_bytes())
    chunks = a.chunks[0] if isinstance(a, da.Array) else partition.choose("auto", shape[0], work)
    layout = Layout(shape, working(dtype), chunks, False, device)
    args = (Rows(operand(a, dtype)), Whole(operand(b, dtype)))
    return astype(
        Rowwise("matmul", layout, args, kernels.dense_scores, kernels.dense_scores_bound), dtype
    )


def top_k(scores: Node, exclude: Node | None, k: int, floor: Any) -> Node:
    skipped = None if exclude is None else rechunk(exclude, scores.chunks)
    if skipped is not None and skipped.fusable:
        # Were the two chains too long to fuse, the scores would be formed whole.
        skipped = Blockwise("exclude", skipped.layout, (skipped,), same)
    layout = scores.layout.derive(entries=scores.shape[0] * k)
    return Rowwise("topk", layout, (scores, skipped, k, floor), kernels.top_k)
