"""Nodes that change how an array is stored: its type, its orientation or its device."""

from dataclasses import replace
from itertools import product
from typing import Any

import dask.array as da
from dask.task_spec import TaskRef

from dsparse.blocks import Buffer, RowSparse, namespace, with_data
from dsparse.expr.elementwise import astype
from dsparse.expr.lowering import lower
from dsparse.expr.nodes import Blockwise, Layout, Node, Rowwise, Shuffle
from dsparse.expr.rows import rechunk
from dsparse.graph import partition
from dsparse.graph.naming import token_of
from dsparse.graph.operands import Dense, RowNumbers, Rows
from dsparse.graph.partition import Chunks
from dsparse.graph.tasks import BlockTask, add_layer, by_key, dense_array
from dsparse.kernels import convert, pieces

_OFFSET_BYTES = 4


def to_csr(node: Node) -> Node:
    if not node.row_sparse:
        return node
    if len(node.shape) != 2:
        raise ValueError(
            f"CSR and CSC arrays have two dimensions, but this one has shape {node.shape}"
        )
    node = astype(node, convert.storable(node.dtype, row_sparse=False))
    node = rechunk(
        node, partition.split(node.chunks, max(partition.chunk_bytes() // _OFFSET_BYTES, 1024))
    )
    return Blockwise("tostype", node.layout.derive(row_sparse=False), (node,), convert.to_csr)


def to_row_sparse(node: Node) -> Node:
    if node.row_sparse:
        return node
    return Blockwise(
        "tostype", node.layout.derive(row_sparse=True, entries=None), (node,), convert.to_row_sparse
    )


def to_device(node: Node, device: str) -> Node:
    if device == node.device:
        return node
    return Blockwise(
        "to_device", replace(node.layout, device=device), (node, device), convert.move_block
    )


def transpose(node: Node, chunks: Chunks | None = None) -> Node:
    """The transpose in CSR blocks of its own, by a shuffle."""
    if isinstance(node, Shuffle) and node.args[0].func is pieces.transposed:
        original = node.args[0].args[0]
        if not original.row_sparse and chunks in (None, original.chunks):
            return original
    node = astype(node, convert.storable(node.dtype, row_sparse=False))
    height, ncols = node.shape
    if chunks is None:
        offsets = partition.block_count(partition.csr_bytes(ncols, 0, node.dtype))
        chunks = partition.even(ncols, max(len(node.chunks), offsets))
    parts = Blockwise(
        "transpose_block", node.layout, (node, RowNumbers(), height), pieces.transposed
    )
    return Shuffle(
        "transpose",
        node.layout.derive(shape=(ncols, height), chunks=chunks, row_sparse=False),
        (parts,),
    )


def permute_axes(node: Node, order: tuple[int, ...]) -> Node:
    """A row-sparse array with its axes in another order."""
    shape = tuple(node.shape[axis] for axis in order)
    if order[0] == 0:
        return Rowwise("transpose", node.layout.derive(shape=shape), (node, order), _permute_rows)
    dense = to_dense(node).transpose(order)
    layout = node.layout.derive(shape=shape, chunks=dense.chunks[0], entries=None)
    return Blockwise("transpose", layout, (Rows(Dense(dense)), True), convert.from_dense)


def _permute_rows(block: RowSparse, order: tuple[int, ...]) -> RowSparse:
    return with_data(block, namespace(block.data).ascontiguousarray(block.data.transpose(order)))


def from_pieces(
    label: str, parts: Node, layout: Layout, duplicates: str, reach: tuple[range, ...] | None = None
) -> Node:
    """A CSR array from a node whose tasks give ``pieces.from_triplets``."""
    return Shuffle(label, layout, (parts,), duplicates, reach)


def _densify(block: Any, window: tuple[range, ...], axes: tuple[int, ...] | None) -> Buffer:
    dense = convert.densify(block, window)
    return dense if axes is None else namespace(dense).transpose(dense, axes)


def to_dense(
    node: Node, chunks: tuple[Chunks, ...] | None = None, transposed: bool = False
) -> da.Array:
    """A dask array, or its transpose. ``chunks`` are for the node's own orientation."""
    if chunks is None:
        chunks = partition.dense_chunks(node.shape, node.dtype.itemsize, 0, node.chunks)
    strips = list(partition.overlaps(node.chunks, chunks[0]))
    if any(len(parts) > 1 for parts in strips):
        return to_dense(rechunk(node, chunks[0]), chunks, transposed)
    name, order = (
        f"{node.title('todense')}-{token_of(node, chunks, transposed)}",
        -1 if transposed else 1,
    )
    axes = tuple(range(len(chunks)))[::-1] if transposed else None
    others = [list(enumerate(partition.spans(sizes))) for sizes in chunks[1:]]
    tasks = by_key(
        BlockTask(
            (name, *(i, *[j for j, _ in cell])[::order]),
            _densify,
            TaskRef((node.name, block)),
            (rows, *[span for _, span in cell]),
            axes,
        )
        for i, ((block, rows),) in enumerate(strips)
        for cell in product(*others)
    )
    return dense_array(
        add_layer(name, tasks, [lower(node)]), chunks[::order], node.dtype, node.device
    )
