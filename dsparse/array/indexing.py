"""Indexing and assignment."""

from __future__ import annotations

import operator
from typing import TYPE_CHECKING, Any

import dask
import dask.array as da
import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from dsparse.array.arguments import as_dense, broadcast_shapes
from dsparse.array.base import Collection, common_device
from dsparse.array.construction import asarray
from dsparse.array.conversion import row_node
from dsparse.array.elementwise import as_operand
from dsparse.blocks import to_device
from dsparse.expr import assignment, points, storage
from dsparse.expr.columns import take_columns
from dsparse.expr.elementwise import astype, is_scalar
from dsparse.expr.nodes import Node
from dsparse.expr.rows import take_rows
from dsparse.kernels.rows import Selection

if TYPE_CHECKING:
    from dsparse.array.classes import SparseArray

Ids = np.ndarray[Any, Any]


def _host_ids(key: Any) -> Ids:
    if isinstance(key, Collection):
        raise IndexError("a sparse array cannot be an index: multiply by it to mask entries")
    key = key.to_dask_array() if hasattr(key, "to_dask_array") else key
    ids = np.asarray(to_device(key.compute() if isinstance(key, da.Array) else key, "cpu"))
    if ids.size and ids.dtype.kind not in "iub":
        raise IndexError(f"indices must be integers, slices or boolean masks, not {ids.dtype}")
    return ids if ids.size or ids.dtype == bool else ids.astype(np.int64)


def _in_range(ids: Ids, length: int, axis: int) -> Ids:
    low, high = (int(ids.min()), int(ids.max())) if ids.size else (0, -1)
    if low < -length or high >= length:
        bad = high if high >= length else low
        raise IndexError(f"index {bad} is out of bounds for axis {axis} with size {length}")
    ids = ids.astype(np.int64)
    return np.where(ids < 0, ids + length, ids) if low < 0 else ids


def selection(key: Any, length: int, axis: int) -> Selection:
    """A range, or int64 ids in range of any shape. An integer gives ids of no dimensions."""
    if isinstance(key, slice):
        span = range(length)[key]
        return span if len(span) > 1 else range(span[0], span[0] + 1) if span else range(0)
    ids = _host_ids(key)
    if ids.dtype != bool:
        return _in_range(ids, length, axis)
    if ids.shape != (length,):
        raise IndexError(
            f"a boolean mask of shape {ids.shape} does not match axis {axis} with size {length}"
        )
    return np.flatnonzero(ids)


def _selections(a: Collection, key: Any) -> tuple[list[Selection], bool]:
    """One selection for each axis, and whether they pick points instead of spanning a grid."""
    keys = list(key) if isinstance(key, tuple) else [key]
    if any(item is None for item in keys):
        raise IndexError("a sparse array cannot gain an axis: None is not supported in an index")
    gaps = [i for i, item in enumerate(keys) if item is Ellipsis]
    if len(gaps) > 1 or len(keys) - len(gaps) > a.ndim:
        raise IndexError(f"too many indices for an array of {a.ndim} dimensions")
    at = gaps[0] if gaps else len(keys)
    keys[at : at + 1] = [slice(None)] * (a.ndim - len(keys) + len(gaps))
    chosen = [
        selection(item, length, axis) for axis, (item, length) in enumerate(zip(keys, a.shape))
    ]
    arrays = [item for item in chosen if not isinstance(item, range)]
    grid = len(arrays) > 1 and all(
        ids.ndim == len(arrays) and ids.size == ids.shape[i] for i, ids in enumerate(arrays)
    )
    if grid:
        return [item if isinstance(item, range) else item.reshape(-1) for item in chosen], False
    if len(arrays) == 1 and arrays[0].ndim > 1:
        raise IndexError(f"an index array must be one-dimensional, not of shape {arrays[0].shape}")
    return chosen, len(arrays) > 1


def _listed(chosen: Selection) -> Selection:
    return (
        chosen if isinstance(chosen, range) or chosen.ndim else range(int(chosen), int(chosen) + 1)
    )


def _is_integer(chosen: Selection) -> bool:
    return not isinstance(chosen, range) and not chosen.ndim


def _take(a: Collection, chosen: list[Selection]) -> SparseArray:
    rows, *others = a._oriented(tuple(map(_listed, chosen)))
    node = take_rows(a._node, rows)
    for axis, columns in enumerate(others, 1):
        node = take_columns(node, columns, axis)
    return a._like(node)


def _together(chosen: list[Selection]) -> list[Ids]:
    try:
        return list(np.broadcast_arrays(*chosen))
    except ValueError:
        shapes = " ".join(str(ids.shape) for ids in chosen)
        raise IndexError(
            f"index arrays of shapes {shapes} could not be broadcast together"
        ) from None


def getitem(a: Collection, key: Any) -> Any:
    """Index as NumPy does, except that one row stays a sparse ``(1, n)`` array.

    A single column and picked points are dense. A lazy mask is computed at once.
    """
    chosen, pointwise = _selections(a, key)
    if pointwise and a.ndim == 2:
        return points.points(a._node, *a._oriented(tuple(_together(chosen))))
    if not pointwise and not any(map(_is_integer, chosen[1:])):
        return _take(a, chosen)
    # The result is dense. NumPy's own rules then apply to the few rows and columns involved.
    needed = [
        item if isinstance(item, range) or not pointwise else np.unique(item) for item in chosen
    ]
    within = tuple(
        slice(None)
        if isinstance(item, range)
        else np.searchsorted(kept, item)
        if pointwise
        else 0
        if _is_integer(item)
        else slice(None)
        for item, kept in zip(chosen, needed)
    )
    dense = _take(a, needed).todense()
    if not pointwise:
        return dense[within]
    shape = np.broadcast_to(False, dense.shape)[within].shape
    return da.from_delayed(
        dask.delayed(operator.getitem, pure=True)(dense, within), shape, meta=dense._meta
    )


def take(a: Collection, indices: Any, axis: int = 0, mode: str = "raise") -> Any:
    """Rows or columns by number. Numbers out of range ``"raise"``, ``"clip"`` or ``"wrap"``."""
    axis = normalize_axis_index(axis, a.ndim)
    if mode not in ("raise", "clip", "wrap"):
        raise ValueError(f"mode must be 'raise', 'clip' or 'wrap', not {mode!r}")
    ids, length = _integer_ids(indices), a.shape[axis]
    if mode != "raise" and length:
        ids = ids.astype(np.uint64 if ids.dtype.kind == "u" else np.int64)
        ids = ids.clip(0, length - 1) if mode == "clip" else ids % length
    return getitem(a, (slice(None),) * axis + (ids,))


def _integer_ids(indices: Any) -> Ids:
    try:
        ids = _host_ids(indices)
    except IndexError as error:
        raise TypeError(str(error)) from None
    return ids.astype(np.int64) if ids.dtype == bool else ids


def retain(a: Collection, rows: Any) -> SparseArray:
    """An array of the same shape that keeps these rows, by ids or by mask, and zeroes the rest."""
    ids = _host_ids(rows) if as_dense(rows).dtype.kind == "b" else _integer_ids(rows)
    ids, _ = assignment.rising(selection(ids, a.shape[0], 0))
    if not a._transposed:
        return a._like(assignment.retain(a._node, ids))
    return a._like(assignment.place_columns(take_columns(a._node, ids), ids, a.shape[0]))


def _as_node(
    a: Collection, value: Any, shape: tuple[int, ...], given: tuple[bool, ...]
) -> Node | None:
    """A value to assign, in the array's type, dtype and orientation, or None for zeros.

    ``given`` is false for the axes that integers selected, which a dense value may lack.
    """
    common_device(a, value)
    value = as_operand(value, a.device)
    if is_scalar(value):
        value = (
            np.asarray(value, a.dtype)
            if isinstance(value, (int, float))
            else np.asarray(value).astype(a.dtype)
        )
        if value == 0:
            return None
    if not isinstance(value, Collection) and value.ndim < a.ndim:
        given = given if value.ndim <= sum(given) else (True,) * a.ndim
        value = (
            value[(None,) * (sum(given) - value.ndim)][
                tuple(slice(None) if kept else None for kept in given)
            ]
            if value.ndim
            else value.reshape((1,) * a.ndim)
        )
    if value.ndim != a.ndim or broadcast_shapes(value.shape, shape) != shape:
        raise ValueError(f"could not broadcast a value of shape {value.shape} into shape {shape}")
    if not isinstance(value, Collection):
        value = asarray(value.astype(a.dtype), stype=a.stype, device=a.device)
    node = row_node(value.T if a._transposed else value)
    node = storage.to_row_sparse(node) if a._node.row_sparse else storage.to_csr(node)
    return assignment.broadcast(astype(node, a.dtype), a._oriented(shape))


def setitem(a: Collection, key: Any, value: Any) -> None:
    """Point ``a`` at a new expression in which some rows, columns or points hold ``value``."""
    chosen, pointwise = _selections(a, key)
    if pointwise and sum(not isinstance(item, range) and item.ndim > 0 for item in chosen) > 1:
        a._node = _with_points(a, chosen, value)
        return
    spans = list(map(_listed, chosen))
    if any(
        not isinstance(span, range) or span != range(size)
        for span, size in zip(spans[2:], a.shape[2:])
    ):
        raise IndexError("assignment can select along the first two axes only")
    values = _as_node(
        a, value, tuple(map(len, spans)), tuple(not _is_integer(item) for item in chosen)
    )
    rows, columns = a._oriented(tuple(spans[:2]))
    if len(rows) and len(columns):
        whole = isinstance(columns, range) and columns == range(a._node.shape[1])
        a._node = assignment.assign(a._node, rows, None if whole else columns, values)


def _with_points(a: Collection, chosen: list[Selection], value: Any) -> Node:
    if a.ndim != 2:
        raise IndexError("points can be assigned in two dimensions only")
    rows, columns = _together(list(a._oriented(tuple(chosen))))
    values = np.broadcast_to(np.asarray(to_device(value, "cpu"), a.dtype), rows.shape).reshape(-1)[
        ::-1
    ]
    pairs, last = np.unique(
        np.stack([rows.reshape(-1), columns.reshape(-1)])[:, ::-1], axis=1, return_index=True
    )
    return assignment.assign_points(a._node, pairs[0], pairs[1], values[last])
