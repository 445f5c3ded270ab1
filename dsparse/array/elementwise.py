"""Elementwise operators: broadcasting, and the choice between a sparse and a dense result."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import dask.array as da
import numpy as np

from dsparse.array.arguments import as_dense, broadcast_shapes
from dsparse.array.base import Collection, common_device, wrap
from dsparse.array.construction import asarray
from dsparse.array.conversion import row_node, todense, tostype
from dsparse.expr import elementwise as nodes, storage
from dsparse.expr.assignment import broadcast
from dsparse.expr.elementwise import Outcome, is_scalar
from dsparse.expr.nodes import Node
from dsparse.expr.rows import on_common_blocks
from dsparse.graph import partition
from dsparse.graph.operands import as_dask_array
from dsparse.kernels import ufuncs
from dsparse.kernels.convert import is_sparse

if TYPE_CHECKING:
    from dsparse.array.classes import SparseArray


def as_operand(x: Any, device: str | None = None) -> Any:
    """A sparse array, a scalar, or a dense NumPy, CuPy or dask array."""
    if isinstance(x, (Collection, int, float, complex)):
        return x
    if is_sparse(x._meta if isinstance(x, da.Array) else x):
        return asarray(x, device=device)
    x = as_dense(x)
    return x[()] if isinstance(x, np.ndarray) and not x.ndim else x


def elementwise(func: Callable[..., Any], *inputs: Any, label: str | None = None) -> Any:
    """``func`` on the dense equivalents: sparse if zeros map to zero, else a dask array."""
    label = label or func.__name__
    device = common_device(*inputs)
    operands = [as_operand(x, device) for x in inputs]
    shape = broadcast_shapes(*[getattr(x, "shape", ()) for x in operands])
    # An operand of fewer dimensions has no axis that lines up with the result's rows.
    operands = [
        todense(x) if isinstance(x, Collection) and x.ndim < len(shape) else x for x in operands
    ]
    sparse = [i for i, x in enumerate(operands) if isinstance(x, Collection)]
    result = nodes.outcome(func, operands, sparse)
    if not (result.sparse and (len(sparse) == 1 or len(sparse) == len(operands) == 2)):
        return _dense(func, label, operands, shape, result.dtype, device)
    if len(sparse) == 2:
        return _between_sparse(func, label, operands, shape, result)
    array = operands[sparse[0]]
    node = broadcast(array._node, array._oriented(shape))
    node = nodes.apply(
        label, func, [node if x is array else _for_node(x, array) for x in operands], result
    )
    return (
        _without_zeros(node, array._transposed) if func in nodes.COMPARISONS else array._like(node)
    )


def _without_zeros(node: Node, transposed: bool) -> SparseArray:
    """An array that stores no zeros, unless they pad the rows of a row-sparse one."""
    return wrap(node if node.row_sparse else nodes.drop_zeros(node), transposed)


def _for_node(x: Any, array: Collection) -> Any:
    if is_scalar(x) or not array._transposed or not x.ndim:
        return x
    return x[:, None] if x.ndim == 1 else x.T


def in_one_type(arrays: Sequence[Collection]) -> tuple[list[Node], bool]:
    """Nodes of one kind, and whether they are transposed. Mixed storage types become CSR."""
    transposed = all(array._transposed for array in arrays)
    parts = [array._node if transposed else row_node(array) for array in arrays]
    if not all(node.row_sparse for node in parts):
        parts = [storage.to_csr(node) for node in parts]
    return parts, transposed


def _between_sparse(
    func: Callable[..., Any],
    label: str,
    arrays: Sequence[Collection],
    shape: tuple[int, ...],
    result: Outcome,
) -> SparseArray:
    small, large = sorted(arrays, key=lambda array: array.shape == shape)
    if (
        func is np.multiply
        and small.shape != shape == large.shape
        and small.size * small.dtype.itemsize <= partition.chunk_bytes()
    ):
        # Repeating a row or column would cost far more than the entries that it multiplies.
        large = large if small.stype == large.stype else tostype(large, "csr")
        product = elementwise(nodes.multiply_sparse, large, todense(small), label=label)
        return _without_zeros(product._node, product._transposed)
    parts, transposed = in_one_type(arrays)
    shape = shape[::-1] if transposed else shape
    chunks = next(node.chunks for node in parts if node.shape[0] == shape[0])
    a, b = on_common_blocks([broadcast(node, shape, chunks) for node in parts])
    return _without_zeros(nodes.combine(label, func, a, b, result), transposed)


def _dense(
    func: Callable[..., Any],
    label: str,
    operands: Sequence[Any],
    shape: tuple[int, ...],
    dtype: np.dtype[Any],
    device: str,
) -> da.Array:
    axis, blocks = 0, shape[:1]
    for x in reversed(operands):
        if isinstance(x, Collection) and x._node.shape[0] == shape[x._transposed]:
            axis, blocks = int(x._transposed), x._node.chunks
    itemsize = max([dtype.itemsize, *[x.dtype.itemsize for x in operands if not is_scalar(x)]])
    blocks = tuple(filter(None, blocks)) or (0,)
    chunks = partition.dense_chunks(shape, itemsize, axis, blocks) if shape else ()

    def lazy(x: Any) -> Any:
        if is_scalar(x):
            return x
        own = tuple(
            sizes if sum(sizes) == size else (1,)
            for sizes, size in zip(chunks[len(shape) - x.ndim :], x.shape)
        )
        if isinstance(x, Collection):
            return storage.to_dense(x._node, x._oriented(own), x._transposed)
        return as_dask_array(x, own, device)

    axes = tuple(range(len(shape)))
    pairs = [
        item
        for x in map(lazy, operands)
        for item in (x, None if is_scalar(x) else axes[len(shape) - x.ndim :])
    ]
    meta = next((x._meta for x in pairs if isinstance(x, da.Array)), None)
    return da.blockwise(
        ufuncs.call,
        axes,
        func,
        None,
        *pairs,
        dtype=dtype,
        meta=meta,
        token=label,
        align_arrays=False,
        adjust_chunks=dict(enumerate(chunks)),
    )
