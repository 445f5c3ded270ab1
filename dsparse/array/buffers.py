"""An array's buffers over all its blocks, as dask arrays."""

from typing import Any

import dask.array as da
import numpy as np
from dask.task_spec import TaskRef

from dsparse.array.base import Collection
from dsparse.array.conversion import block_node
from dsparse.blocks import Block, Buffer, RowSparse, offsets_from
from dsparse.expr.lowering import compute_blocks, feed, map_layer
from dsparse.expr.nodes import Blockwise, Node
from dsparse.graph.naming import token_of
from dsparse.graph.operands import Feed, RowNumbers
from dsparse.graph.tasks import BlockTask, add_layer, dense_array


def _stored(block: Block) -> int:
    return len(block.indices)


def _counting(node: Node) -> Node:
    return Blockwise("count_entries", node.layout, (node,), _stored)


def _stored_counts(node: Node) -> tuple[int, ...]:
    """Each block's stored entries, or rows. They are counted now unless they are known."""
    known = None if node.row_sparse else node.layout.counts
    return known or tuple(compute_blocks(_counting(node)))


def _per_block(
    label: str, node: Node, func: Any, feeds: list[Feed], chunks: tuple[Any, ...], dtype: Any
) -> da.Array:
    name = f"{label}-{token_of(node)}"
    keys = [(name, i, *[0] * len(chunks[1:])) for i in range(len(node.chunks))]
    return dense_array(
        map_layer(name, keys, func, [feed(node, node.chunks), *feeds]), chunks, dtype, node.device
    )


def _data(block: Block) -> Buffer:
    return block.data.copy()


def data(a: Collection) -> da.Array:
    """The stored values, or the stored rows of a row-sparse array."""
    node = block_node(a)
    rest = [(size,) for size in node.shape[1:]] if node.row_sparse else []
    return _per_block("data", node, _data, [], (_stored_counts(node), *rest), node.dtype)


def _indices(block: Block, rows: range) -> Buffer:
    return (
        block.indices + rows.start
        if isinstance(block, RowSparse)
        else block.indices.astype(np.int64)
    )


def indices(a: Collection) -> da.Array:
    """The column of each entry (CSR), its row (CSC), or the id of each stored row, as int64."""
    node = block_node(a)
    return _per_block(
        "indices",
        node,
        _indices,
        [RowNumbers().feed(node.chunks)],
        (_stored_counts(node),),
        np.int64,
    )


def _block_starts(*counts: int) -> np.ndarray[Any, Any]:
    return offsets_from(np.array(counts, np.int64))


def _indptr(block: Block, starts: np.ndarray[Any, Any], i: int) -> Buffer:
    return block.indptr[i > 0 :].astype(np.int64) + starts[i]


def indptr(a: Collection) -> da.Array:
    """Where each row (CSR) or column (CSC) starts among all stored entries, as int64."""
    if a.stype == "row_sparse":
        raise AttributeError("a row-sparse array has no indptr")
    node = block_node(a)
    name, counts = f"block_starts-{token_of(node)}", feed(_counting(node), node.chunks)
    starts = add_layer(name, {name: BlockTask(name, _block_starts, *counts.args)}, counts.layers)
    feeds = [Feed([TaskRef(name)] * len(node.chunks), [starts]), Feed(range(len(node.chunks)))]
    return _per_block(
        "indptr", node, _indptr, feeds, ((node.chunks[0] + 1, *node.chunks[1:]),), np.int64
    )
