"""Concatenation and broadcasting."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from dsparse.array.arguments import broadcast_shapes, check_shape
from dsparse.array.base import Collection, common_device, wrap
from dsparse.array.construction import asarray
from dsparse.array.elementwise import in_one_type
from dsparse.expr import columns, rows
from dsparse.expr.assignment import broadcast
from dsparse.expr.elementwise import astype

if TYPE_CHECKING:
    from dsparse.array.classes import SparseArray


def concatenate(arrays: Iterable[Any], axis: int = 0) -> SparseArray:
    """Join arrays along an axis. Mixed storage types give CSR.

    Along the axis that the arrays are split on, no data moves.
    """
    arrays = list(arrays)
    if not arrays:
        raise ValueError("need at least one array to concatenate")
    device = common_device(*arrays)
    stype = next((a.stype for a in arrays if isinstance(a, Collection)), None)
    arrays = [
        a if isinstance(a, Collection) else asarray(a, stype=stype, device=device) for a in arrays
    ]
    axis = normalize_axis_index(axis, arrays[0].ndim)
    if len({a.shape[:axis] + a.shape[axis + 1 :] for a in arrays}) > 1:
        shapes = ", ".join(dict.fromkeys(str(a.shape) for a in arrays))
        raise ValueError(f"shapes {shapes} must match on every axis but {axis}")
    parts, transposed = in_one_type(arrays)
    dtype = np.result_type(*{a.dtype for a in arrays})
    parts, axis = [astype(node, dtype) for node in parts], 1 - axis if transposed else axis
    return wrap(rows.stack(parts) if axis == 0 else columns.join(parts, axis), transposed)


def vstack(arrays: Iterable[Any]) -> SparseArray:
    """Arrays one below the other."""
    return concatenate(arrays, axis=0)


def hstack(arrays: Iterable[Any]) -> SparseArray:
    """Arrays side by side."""
    return concatenate(arrays, axis=1)


def broadcast_to(a: Collection, shape: Any) -> SparseArray:
    """Repeat the array along its axes of length 1. The result stores each repeat."""
    shape = check_shape(shape, a.stype == "row_sparse")
    if len(shape) != a.ndim or broadcast_shapes(a.shape, shape) != shape:
        raise ValueError(f"cannot broadcast an array of shape {a.shape} to {shape}")
    return a._like(broadcast(a._node, a._oriented(shape)))
