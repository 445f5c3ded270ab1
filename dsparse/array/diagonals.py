"""Diagonals, traces and triangles."""

from __future__ import annotations

import operator
from typing import TYPE_CHECKING, Any

import dask.array as da
import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from dsparse.array import rewrites
from dsparse.array.base import Collection
from dsparse.array.elementwise import as_operand
from dsparse.array.reductions import as_sparse
from dsparse.expr import points
from dsparse.expr.nodes import Rowwise
from dsparse.graph.operands import RowNumbers, as_dask_array
from dsparse.kernels import positions
from dsparse.kernels.canonical import accumulator

if TYPE_CHECKING:
    from dsparse.array.classes import SparseArray


def plane(ndim: int, axis1: int, axis2: int) -> tuple[int, int]:
    if ndim < 2:
        raise ValueError(f"a diagonal needs at least two dimensions, but the array has {ndim}")
    axes = normalize_axis_index(axis1, ndim, "axis1"), normalize_axis_index(axis2, ndim, "axis2")
    if axes[0] == axes[1]:
        raise ValueError(f"axis1 and axis2 cannot be the same, but both are {axes[0]}")
    return axes


def _in_node(a: Collection, offset: int, axis1: int, axis2: int) -> tuple[int, int, int]:
    """The diagonal's offset and its two axes, rising, as the array's node sees them."""
    first, second = a._oriented(plane(a.ndim, axis1, axis2))
    return (
        (operator.index(offset), first, second)
        if first < second
        else (-operator.index(offset), second, first)
    )


def diagonal(a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1) -> da.Array:
    """A diagonal, as a lazy dense array. That of a product is found without forming the product."""
    a = as_sparse(a)
    offset, first, second = _in_node(a, offset, axis1, axis2)
    if first == 0:
        product = rewrites.product_diagonal(a._node, offset)
        return points.diagonal(a._node, offset, second) if product is None else product
    return points.within_rows(a._node, offset, first, second, None)


def trace(a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: Any = None) -> da.Array:
    """The sum of a diagonal, as NumPy's ``trace``, of a sparse or dense array.

    >>> import dsparse as ds
    >>> int(ds.trace(ds.asarray([[1, 2], [3, 4]]), offset=1))
    2
    """
    a = as_operand(a)
    axes = plane(getattr(a, "ndim", 0), axis1, axis2)
    result = np.zeros(0, a.dtype if dtype is None else dtype).sum(dtype=dtype).dtype
    if not isinstance(a, Collection):
        return _dense_trace(a, operator.index(offset), axes, result)
    offset, first, second = _in_node(a, offset, axis1, axis2)
    if first != 0:
        return points.within_rows(a._node, offset, first, second, result)
    product = rewrites.product_diagonal(a._node, offset)
    return (
        points.trace(a._node, offset, second, result)
        if product is None
        else _dense_sum(product, result)
    )


def _dense_sum(values: da.Array, dtype: np.dtype[Any]) -> da.Array:
    return values.astype(dtype).sum(axis=-1, dtype=accumulator(dtype)).astype(dtype)


def _dense_trace(a: Any, offset: int, axes: tuple[int, int], dtype: np.dtype[Any]) -> da.Array:
    if not a.size or not -a.shape[axes[0]] < offset < a.shape[axes[1]]:
        return da.zeros(
            [size for i, size in enumerate(a.shape) if i not in axes], dtype=dtype, chunks=-1
        )
    if isinstance(a, da.Array):
        return _dense_sum(da.diagonal(a, offset, *axes), dtype)
    values = a.diagonal(offset, *axes)
    return _dense_sum(as_dask_array(values, tuple((size,) for size in values.shape), "cpu"), dtype)


def _triangle(label: str, a: Any, k: int) -> SparseArray:
    a, k, lower = as_sparse(a), operator.index(k), label == "tril"
    k = max(-max(a.shape), min(k, max(a.shape)))
    args = (
        (a._node, RowNumbers(), -k, not lower)
        if a._transposed
        else (a._node, RowNumbers(), k, lower)
    )
    return a._like(Rowwise(label, a._node.layout.derive(), args, positions.triangle))


def tril(a: Any, k: int = 0) -> SparseArray:
    """The entries on and below the diagonal ``k``."""
    return _triangle("tril", a, k)


def triu(a: Any, k: int = 0) -> SparseArray:
    """The entries on and above the diagonal ``k``."""
    return _triangle("triu", a, k)
