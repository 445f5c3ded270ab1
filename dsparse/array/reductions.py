"""Reductions. Unstored zeros count, sums run in 64 bits, and results are lazy dask arrays."""

import math
from collections.abc import Callable
from typing import Any

import dask.array as da
import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from dsparse.array.base import Collection
from dsparse.array.construction import asarray
from dsparse.expr import elementwise as nodes
from dsparse.expr.nodes import Node
from dsparse.expr.reductions import Request, has_short_lanes, reduce
from dsparse.kernels import reductions as kernels

Axis = int | tuple[int, ...] | None


def as_sparse(a: Any) -> Collection:
    if isinstance(a, Collection):
        return a
    return asarray(a, stype="row_sparse" if np.ndim(a) > 2 else None)


def _axes(a: Collection, axis: Axis) -> tuple[int, ...]:
    return tuple(range(a.ndim)) if axis is None else normalize_axis_tuple(axis, a.ndim)


def _reduce(a: Collection, node: Node, request: Request, axis: Axis, keepdims: bool) -> da.Array:
    axes = tuple(sorted(1 - i if a._transposed else i for i in _axes(a, axis)))
    return reduce(node, request, axes, keepdims, a._transposed)


def _no_out(out: Any) -> None:
    if out is not None:
        raise TypeError(
            "out= is not supported, because results are lazy: assign the result instead"
        )


def _for_sum(a: Collection, dtype: Any) -> Node:
    """NumPy casts to ``dtype`` before it adds. Within one kind, widening is left to the sum."""
    node = nodes.with_zeros_kept(a._node)
    if dtype is None or (np.dtype(dtype).kind == a.dtype.kind and np.can_cast(a.dtype, dtype)):
        return node
    return nodes.astype(node, dtype)


def real_result(dtype: np.dtype[Any]) -> np.dtype[Any]:
    return np.finfo(dtype).dtype if dtype.kind in "fc" else np.dtype(np.float64)


def sum_request(a: Collection, dtype: Any = None) -> tuple[Node, Request]:
    return _for_sum(a, dtype), Request(
        "sum",
        kernels.SUM,
        kernels.total,
        np.zeros(0, a.dtype if dtype is None else dtype).sum(dtype=dtype).dtype,
    )


def sum(
    a: Any, axis: Axis = None, dtype: Any = None, out: None = None, keepdims: bool = False
) -> da.Array:
    """The sum over some axes, or all.

    >>> import dsparse as ds
    >>> ds.asarray([[1, 0], [2, 3]]).sum(axis=0).compute()
    array([3, 3])
    """
    _no_out(out)
    a = as_sparse(a)
    return _reduce(a, *sum_request(a, dtype), axis, keepdims)


def mean_request(a: Collection, dtype: Any, with_variance: bool) -> tuple[Node, Request]:
    node = _for_sum(a, dtype)
    result = np.dtype(
        dtype if dtype is not None else a.dtype if a.dtype.kind in "fc" else np.float64
    )
    if with_variance and node.dtype.kind != "c":
        return node, Request("mean", kernels.MOMENTS, kernels.mean_of_moments, result)
    node = (
        nodes.astype(node, np.float64)
        if node.dtype.kind in "iu" and node.dtype.itemsize == 8
        else node
    )
    return node, Request("mean", kernels.SUM, kernels.mean_of_sums, result)


def mean(
    a: Any, axis: Axis = None, dtype: Any = None, out: None = None, keepdims: bool = False
) -> da.Array:
    """The mean. Computed together with ``var`` or ``std``, it shares their pass over the data,
    unless the result has over 131,072 values, each from under 64 stored entries on average."""
    _no_out(out)
    a = as_sparse(a)
    shares = not has_short_lanes(a._node, a.size // (_lane_length(a, axis) or 1))
    return _reduce(a, *mean_request(a, dtype, with_variance=shares), axis, keepdims)


def spread(
    a: Collection, run: Callable[[Node, Request], da.Array], dtype: Any, ddof: float, root: bool
) -> da.Array:
    """Variance, or with ``root`` the standard deviation, by ``run(node, request)``."""
    node = nodes.with_zeros_kept(a._node)
    result = real_result(a.dtype) if dtype is None else np.dtype(dtype)
    if a.dtype.kind != "c":
        return run(
            node,
            Request(
                "std" if root else "var",
                kernels.MOMENTS,
                kernels.variance,
                result,
                (),
                (ddof, root),
            ),
        )
    request = Request(
        "var", kernels.MOMENTS, kernels.variance, np.dtype(np.float64), (), (ddof, False)
    )
    real, imaginary = (
        run(nodes.unary(part.__name__, part, node), request) for part in (np.real, np.imag)
    )
    return (da.sqrt(real + imaginary) if root else real + imaginary).astype(result)


def _spread(
    a: Any, axis: Axis, dtype: Any, out: None, ddof: float, keepdims: bool, root: bool
) -> da.Array:
    _no_out(out)
    a = as_sparse(a)
    return spread(
        a, lambda node, request: _reduce(a, node, request, axis, keepdims), dtype, ddof, root
    )


def var(
    a: Any,
    axis: Axis = None,
    dtype: Any = None,
    out: None = None,
    ddof: float = 0,
    keepdims: bool = False,
) -> da.Array:
    """The variance, in one pass, and accurate even when the mean dwarfs the spread."""
    return _spread(a, axis, dtype, out, ddof, keepdims, root=False)


def std(
    a: Any,
    axis: Axis = None,
    dtype: Any = None,
    out: None = None,
    ddof: float = 0,
    keepdims: bool = False,
) -> da.Array:
    """The standard deviation."""
    return _spread(a, axis, dtype, out, ddof, keepdims, root=True)


def _lane_length(a: Collection, axis: Axis) -> int:
    return math.prod(a.shape[i] for i in _axes(a, axis))


def _extreme(label: str, a: Any, axis: Axis, out: None, keepdims: bool) -> da.Array:
    _no_out(out)
    a = as_sparse(a)
    if not _lane_length(a, axis):
        raise ValueError(f"cannot take the {label} over an axis of length 0, in shape {a.shape}")
    options, node = (label.endswith("max"),), nodes.with_zeros_kept(a._node)
    if not label.startswith("arg"):
        return _reduce(
            a,
            node,
            Request(label, kernels.EXTREME, kernels.value_of_extreme, a.dtype, options),
            axis,
            keepdims,
        )
    if axis is None and a.size >= 2**63:
        raise ValueError(f"a flat index into shape {a.shape} does not fit int64: give an axis")
    axis = axis if axis is None else normalize_axis_index(axis, a.ndim)  # type: ignore[arg-type]
    # Of tied cells the first in the array's own order counts, and a CSC array's is not its node's.
    by_column = axis is None and a._transposed
    reduction = kernels.COLUMN_MAJOR_PLACE if by_column else kernels.PLACE
    args = (a._node.shape,) if by_column else ()
    request = Request(
        label, reduction, kernels.place_of_extreme, np.dtype(np.int64), (*options, *args)
    )
    return _reduce(a, node, request, axis, keepdims)


def max(a: Any, axis: Axis = None, out: None = None, keepdims: bool = False) -> da.Array:
    """The largest value. NaN propagates."""
    return _extreme("max", a, axis, out, keepdims)


def min(a: Any, axis: Axis = None, out: None = None, keepdims: bool = False) -> da.Array:
    """The smallest value. NaN propagates."""
    return _extreme("min", a, axis, out, keepdims)


def argmax(
    a: Any, axis: int | None = None, out: None = None, *, keepdims: bool = False
) -> da.Array:
    """Where the largest value first stands, whether stored or not."""
    return _extreme("argmax", a, axis, out, keepdims)


def argmin(
    a: Any, axis: int | None = None, out: None = None, *, keepdims: bool = False
) -> da.Array:
    """Where the smallest value first stands, whether stored or not."""
    return _extreme("argmin", a, axis, out, keepdims)


def count_request(
    a: Collection, label: str, finish: Callable[..., Any], dtype: Any
) -> tuple[Node, Request]:
    return nodes.astype(nodes.with_zeros_kept(a._node), bool), Request(
        label, kernels.SUM, finish, np.dtype(dtype)
    )


def count_nonzero(a: Any, axis: Axis = None, *, keepdims: bool = False) -> da.Array:
    """How many values are not zero."""
    a = as_sparse(a)
    return _reduce(a, *count_request(a, "count_nonzero", kernels.total, np.int64), axis, keepdims)


def any(a: Any, axis: Axis = None, out: None = None, keepdims: bool = False) -> da.Array:
    """Whether any value is not zero."""
    _no_out(out)
    a = as_sparse(a)
    return _reduce(a, *count_request(a, "any", kernels.any_of_counts, bool), axis, keepdims)


def all(a: Any, axis: Axis = None, out: None = None, keepdims: bool = False) -> da.Array:
    """Whether no value is zero."""
    _no_out(out)
    a = as_sparse(a)
    return _reduce(a, *count_request(a, "all", kernels.all_of_counts, bool), axis, keepdims)


def getnnz(a: Any, axis: Axis = None, keepdims: bool = False) -> da.Array:
    """How many entries are stored, zeros included. A row-sparse array stores whole rows."""
    a = as_sparse(a)
    if a._transposed and a._node.row_sparse:
        return count_nonzero(a, axis, keepdims=keepdims)
    return _reduce(
        a,
        a._node,
        Request("nnz", kernels.STORED, kernels.total, np.dtype(np.int64)),
        axis,
        keepdims,
    )


def norm(
    a: Any, ord: float | str | None = 2, axis: Axis = None, keepdims: bool = False
) -> da.Array:
    """The entrywise norm of any order, as ``np.linalg.vector_norm``.

    It neither overflows nor underflows if the result is representable.

    >>> import dsparse as ds
    >>> float(ds.asarray([[3, 0], [0, -4]]).norm())
    5.0
    """
    a = as_sparse(a)
    order = 2.0 if ord is None or ord == "fro" else ord
    if isinstance(order, str) or math.isnan(order):
        raise ValueError(f"invalid order {ord!r} for an entrywise norm")
    dtype, node = real_result(a.dtype), nodes.with_zeros_kept(a._node)
    if order == 0:
        return _reduce(a, *count_request(a, "norm", kernels.total, dtype), axis, keepdims)
    magnitudes = order in (1, np.inf, -np.inf)
    if a.dtype.kind == "c" or (magnitudes and a.dtype.kind != "f"):
        node = nodes.astype(node, np.complex128 if a.dtype.kind == "c" else np.float64)
    if a.dtype.kind == "c" or magnitudes:
        node = nodes.unary("", np.absolute, node)
    if order == -np.inf and not _lane_length(a, axis):
        raise ValueError(
            f"cannot take the smallest magnitude over an axis of length 0, in shape {a.shape}"
        )
    if order == 1:
        request = Request("norm", kernels.SUM, kernels.total, dtype)
    elif magnitudes:
        request = Request("norm", kernels.EXTREME, kernels.value_of_extreme, dtype, (order > 0,))
    else:
        request = Request(
            "norm", kernels.NORM, kernels.norm, dtype, (float(order),), (float(order),)
        )
    return _reduce(a, node, request, axis, keepdims)
