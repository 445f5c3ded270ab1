"""Backward rules. In each, ``g`` is the gradient of the output.

A sparse input's gradient is taken at its stored entries, except for ``trace``.
"""

from typing import Any

import dask.array as da
import numpy as np

from dsparse.array import creation, diagonals, joining, products
from dsparse.array.arguments import broadcast_shapes
from dsparse.array.base import Collection
from dsparse.array.classes import SparseArray
from dsparse.array.construction import asarray
from dsparse.array.elementwise import as_operand
from dsparse.expr.points import crossed_rows
from dsparse.graph.operands import as_dask_array

__all__ = ["divide", "matmul", "multiply", "norm", "trace"]


def _gradient(g: Any, shape: tuple[int, ...]) -> Any:
    g = as_operand(g)
    if not shape and np.size(g) == 1 and np.ndim(g):
        return g.reshape(())
    if broadcast_shapes(np.shape(g), shape) != shape:
        raise ValueError(f"g has shape {np.shape(g)}, but the output has shape {shape}")
    return g


def trace(A: Any, g: Any, offset: int = 0, axis1: int = 0, axis2: int = 1) -> SparseArray:
    """``g`` along the whole diagonal, in a sparse array shaped like ``A``, which may be dense."""
    a = as_operand(A)
    axes = diagonals.plane(np.ndim(a), axis1, axis2)
    g = _gradient(g, tuple(size for i, size in enumerate(a.shape) if i not in axes))
    dtype = np.result_type(a.dtype, g if isinstance(g, (int, float, complex)) else g.dtype)
    (first, second), offset = sorted(axes), offset if axes[0] < axes[1] else -offset
    stype, device = (
        (a.stype, a.device)
        if isinstance(a, Collection)
        else ("csr" if a.ndim == 2 else "row_sparse", "cpu")
    )
    if stype != "row_sparse":
        chunks = a.chunks if isinstance(a, Collection) else "auto"
        return (
            creation.eye(
                *a.shape, k=offset, dtype=dtype, format=stype, chunks=chunks, device=device
            )
            * g
        ).astype(dtype)
    rows = crossed_rows(a.shape, offset, second) if first == 0 else range(a.shape[0])
    shape = (len(rows), *a.shape[1:])
    if not all(shape):
        return creation.zeros(a.shape, stype=stype, dtype=dtype, device=device)
    along, across = (
        da.arange(shape[axis]).reshape([-1 if i == axis else 1 for i in range(a.ndim)])
        for axis in (first, second)
    )
    rest = [size for i, size in enumerate(shape) if i not in axes]
    values = da.expand_dims(
        da.broadcast_to(
            as_dask_array(g if hasattr(g, "ndim") else np.asarray(g), None, "cpu"), rest
        ),
        (first, second),
    )
    middle = da.where(across - along == offset + rows.start, values.astype(dtype), dtype.type(0))
    above, below = (
        creation.zeros((height, *shape[1:]), stype=stype, dtype=dtype, device=device)
        for height in (rows.start, a.shape[0] - rows.stop)
    )
    return joining.vstack([above, asarray(middle, stype=stype, device=device), below])


def norm(A: Any, g: Any) -> SparseArray:
    """The gradient of the whole array's 2-norm. It is zero where the norm is."""
    a = asarray(A)
    return a / a.norm() * _gradient(g, ())


def _summed_to(terms: Any, shape: tuple[int, ...]) -> Any:
    """Undo a broadcast by summing."""
    padded = (1,) * (terms.ndim - len(shape)) + shape
    axes = tuple(i for i, size in enumerate(padded) if size != terms.shape[i])
    if not axes:
        return terms.todense().reshape(shape)
    return terms.sum(axis=axes, keepdims=padded == shape).reshape(shape)


def _scaling_inputs(A: Any, d: Any, g: Any) -> tuple[SparseArray, Any, Any]:
    a, d = asarray(A), as_operand(d)
    if isinstance(d, Collection) or broadcast_shapes(a.shape, np.shape(d)) != a.shape:
        raise ValueError(
            f"d must be dense and broadcast to shape {a.shape}, but it has shape {np.shape(d)}"
        )
    g = _gradient(g, a.shape)
    return a, d, g.tostype(a.stype) if isinstance(g, SparseArray) else g


def multiply(A: Any, d: Any, g: Any) -> tuple[SparseArray, da.Array]:
    """The gradients of ``A * d``: a sparse one for ``A``, and a dense one in the shape of ``d``."""
    a, d, g = _scaling_inputs(A, d, g)
    return a.pattern() * g * d, _summed_to(a * g, np.shape(d))


def divide(A: Any, d: Any, g: Any) -> tuple[SparseArray, da.Array]:
    """The gradients of ``A / d``: a sparse one for ``A``, and a dense one in the shape of ``d``."""
    a, d, g = _scaling_inputs(A, d, g)
    return a.pattern() * g / d, _summed_to(-(a / d / d * g), np.shape(d))


def matmul(A: Any, W: Any, g: Any) -> tuple[SparseArray, SparseArray]:
    """The gradients of ``A @ W``, for a dense or row-sparse ``W``.

    That of ``W`` is row-sparse, with the rows that the columns of ``A`` touch. A vector ``W``
    counts as one column.
    """
    a, weights, g = asarray(A), as_operand(W), as_operand(g)
    g = g.todense() if isinstance(g, SparseArray) else g
    if weights.ndim == 1:
        weights, g = weights[:, None], g.reshape(-1, 1)
    by_rows = a.tostype("csr")
    return products.sampled_matmul(g, weights.T, a), products.matmul(
        by_rows.T, g, stype="row_sparse"
    )
