"""Nodes with no sparse input."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from dask.task_spec import DataNode

from dsparse.blocks import Block, RowSparse, make_csr
from dsparse.expr.nodes import Blockwise, Layout, Node, Stored
from dsparse.graph import partition
from dsparse.graph.naming import buffer_token, token_of
from dsparse.graph.operands import PerBlock
from dsparse.graph.tasks import add_layer, by_key
from dsparse.kernels import backend_for
from dsparse.kernels.convert import empty_block, move_block
from dsparse.kernels.rows import take_rows


def block_shapes(layout: Layout) -> PerBlock:
    return PerBlock([layout.block_shape(height) for height in layout.chunks], token="block-shapes")


def zeros(layout: Layout) -> Node:
    layout = layout.derive(counts=(0,) * len(layout.chunks))
    args = (block_shapes(layout), layout.dtype, layout.row_sparse, layout.device)
    return Blockwise("zeros", layout, args, empty_block)


def from_memory(whole: Block, chunks: Any, copy: bool) -> Node:
    """A canonical block, cut up and put in the graph. It stays on the host until it is used."""
    whole = move_block(whole, "cpu")
    height, row_sparse = whole.shape[0], isinstance(whole, RowSparse)
    if not partition.is_auto(chunks):
        chunks = partition.explicit(chunks, height)
    elif row_sparse:
        chunks = partition.balanced_rows(whole.indices, height, whole.data[:1].nbytes)
    else:
        chunks = partition.balanced(whole.indptr, whole.dtype)

    def cut(rows: range) -> tuple[Block, list[str]]:
        if row_sparse:
            first, last = whole.indices.searchsorted([rows.start, rows.stop])
            data, ids = whole.data[first:last], whole.indices[first:last] - rows.start
            block = RowSparse(data.copy() if copy else data, ids, (len(rows), *whole.shape[1:]))
            return block, [buffer_token(data), buffer_token(ids)]
        view = take_rows(whole, rows)
        buffers = [b.copy() if copy else b for b in (view.data, view.indices, view.indptr)]
        return make_csr(*buffers, whole.shape[1]), [buffer_token(b) for b in buffers]  # type: ignore[call-arg]

    blocks, tokens = zip(
        *backend_for("cpu").map_in_threads(cut, partition.spans(chunks), whole.data.nbytes)
    )
    name = f"{'row_sparse' if row_sparse else 'csr'}_array-{token_of(whole.shape, chunks, tokens)}"
    return from_blocks(name, Layout(whole.shape, whole.dtype, chunks, row_sparse), blocks)


def from_blocks(name: str, layout: Layout, blocks: Sequence[Block]) -> Node:
    layer = add_layer(name, by_key(DataNode((name, i), block) for i, block in enumerate(blocks)))
    return Stored(
        "array", replace(layout, counts=tuple(int(block.data.size) for block in blocks)), (), layer
    )
