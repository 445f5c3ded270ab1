"""From one kind of array to another."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import dask.array as da
import numpy as np
import psutil
from dask.delayed import Delayed
from dask.utils import format_bytes
from scipy.sparse import csr_array, csr_matrix

from dsparse.array.arguments import check_device
from dsparse.array.base import Collection, check_stype, wrap
from dsparse.blocks import Block, empty_csr
from dsparse.expr import balance, elementwise, rows, storage
from dsparse.expr.lowering import compute_blocks, feed, lower, map_layer
from dsparse.expr.nodes import Blockwise, Node
from dsparse.graph import partition
from dsparse.graph.naming import token_of
from dsparse.graph.tasks import meta_device
from dsparse.kernels.convert import scatter_into

if TYPE_CHECKING:
    from dsparse.array.classes import SparseArray


def block_node(a: Collection) -> Node:
    """The node whose blocks are those that the array's type promises, seen untransposed."""
    return storage.to_csr(a._node) if a._transposed else a._node


def row_node(a: Collection) -> Node:
    """The array in blocks of rows. For a CSC array this is a shuffle."""
    return storage.transpose(a._node) if a._transposed else a._node


def csr_node(a: Collection) -> Node:
    return storage.to_csr(row_node(a))


def transpose(a: Collection, axes: Any = None) -> SparseArray:
    """Reverse the axes. In two dimensions no data moves: CSR becomes CSC, and CSC becomes CSR.

    A row-sparse array of more dimensions stays row-sparse, and each row of it is then stored.
    """
    order = (
        tuple(range(a.ndim))[::-1]
        if axes is None
        else np.lib.array_utils.normalize_axis_tuple(axes, a.ndim)
    )
    if len(order) != a.ndim:
        raise ValueError(f"axes {axes} do not match an array of {a.ndim} dimensions")
    if order == tuple(range(a.ndim)):
        return a._like(a._node)
    if a.ndim > 2:
        return wrap(storage.permute_axes(a._node, order))
    return wrap(a._node, not a._transposed)


def tostype(a: Collection, stype: str) -> Any:
    """The same values as ``"csr"``, ``"csc"``, ``"row_sparse"`` or ``"dense"``.

    Going to or from CSC is a shuffle of all entries. The other conversions work block by block.
    """
    if stype == "dense":
        return todense(a)
    if check_stype(stype) == a.stype:
        return a._like(a._node)
    if stype == "csc":
        if a.ndim != 2:
            raise ValueError(f"a CSC array has two dimensions, but this one has shape {a.shape}")
        return wrap(storage.transpose(a._node), transposed=True)
    return wrap(csr_node(a) if stype == "csr" else storage.to_row_sparse(row_node(a)))


def astype(a: Collection, dtype: Any, copy: bool = True) -> Any:
    """The values in another dtype. The pattern is shared, and values that become 0 stay stored."""
    node = elementwise.astype(a._node, dtype, "astype")
    return a if node is a._node and not copy else a._like(node)


def move_to(a: Collection, device: str) -> SparseArray:
    """The array on ``"cpu"`` or ``"cuda"``."""
    return a._like(storage.to_device(a._node, check_device(device)))


def rechunk(a: Collection, chunks: Any = "auto") -> SparseArray:
    """Other blocks. ``"auto"`` counts the stored entries now, and balances the blocks by them."""
    node = a._node
    sizes = (
        balance.balanced_chunks(node)
        if partition.is_auto(chunks)
        else explicit_chunks(chunks, node.shape, a._transposed)
    )
    return a._like(rows.rechunk(node, sizes))


def explicit_chunks(chunks: Any, shape: tuple[int, ...], transposed: bool) -> partition.Chunks:
    """Block sizes for a node's shape. Another array's ``chunks`` attribute is understood too."""
    if isinstance(chunks, tuple) and chunks and all(isinstance(sizes, tuple) for sizes in chunks):
        chunks, *others = chunks[::-1] if transposed else chunks
        if others != [(size,) for size in shape[1:]]:
            raise ValueError(
                f"a sparse array is split along one axis only, but chunks has {others} for the rest"
            )
    return partition.explicit(chunks, shape[0])


def todense(a: Collection) -> da.Array:
    """A lazy dense array, chunked to Dask's ``array.chunk-size``."""
    return storage.to_dense(a._node, transposed=a._transposed)


def toarray(a: Collection) -> np.ndarray[Any, Any]:
    """Compute a dense NumPy array. Raises ``MemoryError`` at once if it cannot fit."""
    needed, available = a.size * a.dtype.itemsize, psutil.virtual_memory().available
    if needed > available:
        raise MemoryError(
            f"a dense array of shape {a.shape} needs {format_bytes(needed)}, but "
            f"{format_bytes(available)} is free: use todense() for a lazy one"
        )
    dense = np.zeros(a._node.shape, a.dtype)
    if a.size:
        blocks = compute_blocks(storage.to_device(a._node, "cpu"))
        for block, span in zip(blocks, partition.spans(a._node.chunks)):
            scatter_into(block, dense[span.start : span.stop])
    return dense.T if a._transposed else dense


def delayed_blocks(node: Node) -> list[Delayed]:
    layer = lower(node)
    return [Delayed(key, layer.graph, layer=layer.name) for key in node.keys()]  # noqa: SIM118


def _transposed_view(block: Block) -> Block:
    return block.T


def to_delayed(a: Collection) -> list[Delayed]:
    """One delayed object for each block. Blocks are shared with the array: do not change them."""
    node = block_node(a)
    return delayed_blocks(
        Blockwise("to_delayed", node.layout, (node,), _transposed_view) if a._transposed else node
    )


def _as_matrix(block: Block, transposed: bool) -> Block:
    """Scanpy's reductions over dask arrays need SciPy's matrix classes, not its array ones."""
    matrix = csr_matrix(block) if isinstance(block, csr_array) else block
    return matrix.T if transposed else matrix


def to_dask_array(a: Collection) -> da.Array:
    """A dask array of ``csr_matrix`` or ``csc_matrix`` chunks, as AnnData and Scanpy take it.

    The chunks share their buffers with the array: do not change them in place.
    """
    node = storage.to_csr(a._node)
    name = f"to_dask_array-{token_of(node, a._transposed)}"
    keys = [(name, *a._oriented((i, 0))) for i in range(len(node.chunks))]
    layer = map_layer(name, keys, _as_matrix, [feed(x, node.chunks) for x in (node, a._transposed)])
    meta = _as_matrix(empty_csr((0, 0), node.dtype, meta_device(node.device)), a._transposed)
    return da.Array(layer.graph, name, a._oriented((node.chunks, node.shape[1:])), meta=meta)
