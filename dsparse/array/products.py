"""Matrix products."""

from __future__ import annotations

import math
import operator
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import dask.array as da
import numpy as np

from dsparse.array.base import Collection, check_stype, common_device, wrap
from dsparse.array.construction import asarray
from dsparse.array.conversion import block_node, csr_node, row_node, tostype, transpose
from dsparse.array.creation import zeros
from dsparse.array.elementwise import as_operand, elementwise
from dsparse.blocks import device_of
from dsparse.expr import products as nodes
from dsparse.expr.elementwise import is_scalar
from dsparse.kernels.convert import storable

if TYPE_CHECKING:
    from dsparse.array.classes import SparseArray


def _factors(
    a: Any, b: Any, dtype: Any, *others: Any, vectors: bool = True
) -> tuple[Any, Any, np.dtype[Any]]:
    """The checked operands of a product, and its dtype."""
    device = common_device(a, b, *others)
    a, b = as_operand(a, device), as_operand(b, device)
    shapes = np.shape(a), np.shape(b)
    if not all(len(shape) == 2 or (vectors and len(shape) == 1) for shape in shapes):
        raise ValueError(
            f"cannot multiply shapes {shapes[0]} and {shapes[1]}: "
            f"each must have {'one or ' * vectors}two dimensions"
        )
    if a.shape[-1] != b.shape[0]:
        raise ValueError(
            f"cannot multiply shapes {a.shape} and {b.shape}: {a.shape[-1]} is not {b.shape[0]}"
        )
    natural = np.result_type(a.dtype, b.dtype)
    if dtype is not None and not all(np.can_cast(x.dtype, dtype, "same_kind") for x in (a, b)):
        raise TypeError(f"cannot compute a product of {a.dtype} and {b.dtype} in {np.dtype(dtype)}")
    return a, b, storable(natural if dtype is None else dtype, row_sparse=True)


def _sparse_times_dense(a: Collection, x: Any, dtype: np.dtype[Any]) -> da.Array:
    return (nodes.transposed_times_dense if a._transposed else nodes.times_dense)(a._node, x, dtype)


def _sparse_times_sparse(a: Collection, b: Collection, dtype: np.dtype[Any]) -> SparseArray:
    dtype = storable(dtype, row_sparse=False)
    if (
        a._transposed
        and not b._transposed
        and a._node.token == b._node.token
        and nodes.gram_pays(b._node)
    ):
        product = nodes.sparse_gram(b._node, dtype)
    else:
        product = nodes.times_sparse(row_node(a), row_node(b), dtype)
    return wrap(replace(product, factors=((a._node, a._transposed), (b._node, b._transposed))))


def matmul(a: Any, b: Any, *, dtype: Any = None, stype: str | None = None) -> Any:
    """``a @ b``, accumulated in and returned as ``dtype``, in the storage type ``stype``.

    By default the result is a dask array if an operand is dense or for CSR times row-sparse, and
    otherwise CSR. ``matmul(A.T, G, stype="row_sparse")`` holds only the rows that the columns
    of ``A`` touch, and costs no more than that.

    >>> import dsparse as ds
    >>> seen = ds.asarray([[True, True], [True, False]])
    >>> ds.matmul(seen.T, seen, dtype="int64").toarray()
    array([[2, 1],
           [1, 1]])
    """
    stype = stype if stype in (None, "dense") else check_stype(stype)
    a, b, dtype = _factors(a, b, dtype)
    result: Any
    if isinstance(a, Collection) and isinstance(b, Collection):
        lookup = a.stype == "csr" and b.stype == "row_sparse"
        result = (
            nodes.times_dense(a._node, b._node, dtype)
            if lookup
            else _sparse_times_sparse(a, b, dtype)
        )
    elif isinstance(a, Collection):
        if stype == "row_sparse" and a._transposed and b.ndim == 2:
            return wrap(nodes.transposed_times_dense_rows(a._node, b, dtype))
        result = _sparse_times_dense(a, b, dtype)
    elif isinstance(b, Collection):
        result = _sparse_times_dense(transpose(b), a.T, dtype)
        result = result.T if a.ndim == 2 else result
    else:
        result = da.matmul(da.asarray(a.astype(dtype)), da.asarray(b.astype(dtype)))
    if isinstance(result, Collection):
        return result if stype is None else tostype(result, stype)
    return result if stype in (None, "dense") else asarray(result, stype=stype)


def dot(a: Any, b: Any) -> Any:
    """``a @ b``, or ``a * b`` if either is a scalar."""
    a, b = as_operand(a), as_operand(b)
    return elementwise(np.multiply, a, b) if is_scalar(a) or is_scalar(b) else matmul(a, b)


def _check_result_shape(name: str, array: Collection, a: Any, b: Any) -> None:
    if array.shape != (a.shape[0], b.shape[1]):
        raise ValueError(
            f"{name} has shape {array.shape}, "
            f"but shapes {a.shape} and {b.shape} multiply to {(a.shape[0], b.shape[1])}"
        )


def sampled_matmul(u: Any, v: Any, mask: Any, *, dtype: Any = None) -> SparseArray:
    """``u @ v`` at the positions that ``mask`` stores, whatever its values, in its storage type.

    ``u`` and ``v`` are both dense or both sparse. A dense ``u`` may also meet the transpose of
    a row-sparse table.
    """
    mask = asarray(mask)
    u, v, dtype = _factors(u, v, dtype, mask, vectors=False)
    _check_result_shape("mask", mask, u, v)
    table = isinstance(v, Collection) and v._transposed and v._node.row_sparse
    if isinstance(u, Collection) != isinstance(v, Collection) and not table:
        raise TypeError("u and v must be both dense or both sparse")
    if mask._transposed and isinstance(u, Collection) == isinstance(v, Collection):
        return transpose(sampled_matmul(v.T, u.T, wrap(block_node(mask)), dtype=dtype))
    stored = storable(dtype, row_sparse=False)
    pattern = mask._node if mask.stype == "csr" else csr_node(mask.pattern(bool))
    if isinstance(u, Collection):
        node = nodes.sampled_sparse(pattern, row_node(u), row_node(v), stored)
    else:
        node = nodes.sampled_dense(pattern, u, v._node if table else v.T, stored)
    return tostype(wrap(node), mask.stype).astype(dtype)


def _floor(threshold: Any, dtype: np.dtype[Any]) -> Any:
    """The least value of ``dtype`` that reaches the threshold, or None if there is none."""
    if dtype.kind == "f":
        with np.errstate(over="ignore"):
            return dtype.type(-np.inf if threshold is None else threshold)
    low, high = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    if threshold is not None and not threshold <= high:
        return None
    return low if threshold is None or threshold < low else math.ceil(threshold)


def matmul_topk(
    a: Any, b: Any, k: int, *, threshold: Any = None, exclude: Any = None, dtype: Any = None
) -> SparseArray:
    """The ``k`` largest stored entries of each row of ``a @ b``, which is never formed, as CSR.

    Entries below ``threshold``, NaN, and positions that ``exclude`` stores are skipped. Ties go
    to the lowest column. ``a`` and ``b`` are both sparse, or both dense.

    >>> import dsparse as ds
    >>> a = ds.asarray([[1, 2, 3]])
    >>> ds.matmul_topk(a, ds.eye(3, dtype=int), 1, exclude=[[0, 0, 1]]).toarray()
    array([[0, 2, 0]])
    """
    k, exclude = operator.index(k), None if exclude is None else asarray(exclude)
    a, b, dtype = _factors(a, b, dtype, exclude, vectors=False)
    if k < 0:
        raise ValueError(f"k must not be negative, but it is {k}")
    if dtype.kind == "c":
        raise TypeError("complex values have no largest")
    if isinstance(a, Collection) != isinstance(b, Collection):
        raise TypeError("a and b must be both dense or both sparse")
    if exclude is not None:
        _check_result_shape("exclude", exclude, a, b)
    dtype, k = storable(dtype, row_sparse=False), min(k, b.shape[1])
    placed = next((x for x in (a, exclude) if isinstance(x, Collection)), None)
    device = device_of(getattr(a, "_meta", a)) if placed is None else placed.device
    if (floor := _floor(threshold, dtype)) is None or not k:
        return zeros((a.shape[0], b.shape[1]), dtype=dtype, device=device)
    skipped = None if exclude is None else csr_node(exclude.pattern(bool))

    if isinstance(a, Collection):
        scores = nodes.times_sparse(row_node(a), row_node(b), dtype, top=k)
    else:
        scores = nodes.dense_scores(a, b, dtype, device)
    return wrap(nodes.top_k(scores, skipped, k, floor))
