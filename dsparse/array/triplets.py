"""To and from data frames of (row, column, value)."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import dask
import numpy as np
from dask.task_spec import TaskRef

from dsparse.array.arguments import check_shape
from dsparse.array.base import Collection, wrap
from dsparse.array.conversion import block_node, delayed_blocks
from dsparse.array.creation import new_layout
from dsparse.blocks import Block, Piece
from dsparse.errors import require
from dsparse.expr import storage
from dsparse.expr.nodes import Blockwise
from dsparse.graph import partition
from dsparse.graph.naming import token_of
from dsparse.graph.operands import PerBlock, RowNumbers, snapshot
from dsparse.graph.tasks import layers_of
from dsparse.kernels import pieces
from dsparse.kernels.canonical import DUPLICATE_RULES, check_ids
from dsparse.kernels.convert import empty_block, move_block, storable
from dsparse.kernels.positions import coordinates

if TYPE_CHECKING:
    from dsparse.array.classes import SparseArray

Column = np.ndarray[Any, Any]
_TRIPLET_BYTES = 24


def _categories(dtype: Any) -> Any:
    return getattr(dtype, "categories", None)


def _numpy_dtype(dtype: Any) -> Any:
    return getattr(dtype, "numpy_dtype", dtype)


def _check_id_column(frame: Any, name: Any) -> None:
    dtype = frame[name].dtype
    if _categories(dtype) is not None:
        if not getattr(frame[name].cat, "known", True):
            raise ValueError(
                f"column {name!r} has unknown categories, which each partition would "
                "code on its own: call categorize() first"
            )
    elif getattr(_numpy_dtype(dtype), "kind", "O") not in "iu":
        raise TypeError(
            f"column {name!r} must hold integer ids, none missing, or be categorical, not {dtype}"
        )


def _column(frame: Any, name: Any, dtype: Any) -> Column:
    """Codes follow the categories that the whole frame declares, not a partition's own."""
    values = frame[name]
    if _categories(dtype) is not None:
        values = values.astype("category").cat.set_categories(dtype.categories)
    if getattr(_numpy_dtype(dtype), "kind", "O") not in "fc" and values.isna().any():
        raise ValueError(f"column {name!r} has missing values")
    if _categories(dtype) is not None:
        return values.cat.codes.to_numpy()
    return values.to_numpy(_numpy_dtype(dtype))


def _columns(frame: Any, dtypes: list[tuple[Any, Any]]) -> tuple[Column, ...]:
    return tuple(_column(frame, name, dtype) for name, dtype in dtypes)


def _extent(frame: Any, dtypes: list[tuple[Any, Any]]) -> tuple[int, ...]:
    return *[int(ids.max(initial=0)) + bool(len(ids)) for ids in _columns(frame, dtypes[:2])], len(
        frame
    )


def _piece(part: Any, dtypes: list[tuple[Any, Any]], shape: tuple[int, int], dtype: Any) -> Piece:
    rows, columns, *values = part if isinstance(part, tuple) else _columns(part, dtypes)
    check_ids(rows, shape[0], "row")
    check_ids(columns, shape[1], "column")
    data = values[0].astype(dtype, copy=False) if values else np.ones(len(rows), dtype)
    return pieces.from_triplets(rows, columns, data, shape[1])


def from_triplets(
    frame: Any,
    row: Any = "row",
    col: Any = "col",
    value: Any = None,
    *,
    shape: Any = None,
    duplicates: str = "sum",
    dtype: Any = None,
    chunks: Any = "auto",
    device: str | None = None,
) -> SparseArray:
    """A CSR array from a pandas or Dask data frame whose rows are entries, in any order.

    Without ``value`` every entry is 1. Repeats are merged by ``"sum"`` or ``"max"``, or are an
    ``"error"``. A categorical column gives its codes. Without ``shape``, the ids are read now.
    """
    if duplicates not in DUPLICATE_RULES:
        raise ValueError(f"duplicates must be one of {DUPLICATE_RULES}, not {duplicates!r}")
    names = [row, col] if value is None else [row, col, value]
    if absent := [name for name in names if name not in frame.columns]:
        raise ValueError(f"the frame has no column {absent[0]!r}; it has {list(frame.columns)}")
    for name in (row, col):
        _check_id_column(frame, name)
    frame, dtypes = frame[list(dict.fromkeys(names))], [(name, frame[name].dtype) for name in names]
    if dtype is None and value is not None:
        dtype = storable(
            _numpy_dtype(dtypes[2][1]) if _categories(dtypes[2][1]) is None else object, False
        )
    lazy = dask.is_dask_collection(frame)
    parts = frame.to_delayed() if lazy else [frame]
    entries = None if lazy else len(frame)
    if shape is None:
        extents = (
            dask.compute(*[dask.delayed(_extent)(part, dtypes) for part in parts])
            if lazy
            else [_extent(frame, dtypes)]
        )
        *found, counts = zip(*extents)
        shape = [
            max(sizes) if _categories(kind) is None else len(kind.categories)
            for sizes, (_, kind) in zip(found, dtypes)
        ]
        entries = sum(counts)
    if lazy:
        keys = [part.key for part in parts]
        inputs = PerBlock([TaskRef(key) for key in keys], layers_of(parts[0]), token_of(keys))
    else:
        columns = [snapshot(values)[0] for values in _columns(frame, dtypes)]
        parts = partition.spans(partition.choose("auto", len(frame), len(frame) * _TRIPLET_BYTES))
        inputs = PerBlock([tuple(values[s.start : s.stop] for values in columns) for s in parts])
    shape = check_shape(shape)
    layout = new_layout(shape, "csr", dtype, chunks, "cpu", entries or 0).derive(entries=entries)
    if entries is None and partition.is_auto(chunks):
        layout = layout.derive(chunks=partition.even(shape[0], max(len(parts), len(layout.chunks))))
    sending = Blockwise(
        "triplets",
        layout.derive(chunks=(0,) * len(parts)),
        (inputs, dtypes, shape, layout.dtype),
        _piece,
    )
    array = wrap(storage.from_pieces("from_triplets", sending, layout, duplicates))
    return array if device is None else array.to_device(device)


def _frame(block: Block, rows: range, transposed: bool) -> Any:
    block = move_block(block, "cpu")
    row, col = (
        ids.reshape(-1)
        if ids.size == block.data.size
        else np.broadcast_to(ids, block.data.shape).flatten()
        for ids in coordinates(block, rows)[:: -1 if transposed else 1]
    )
    columns = {"row": row, "col": col, "value": block.data.flatten()}
    return require("pandas", "dataframe").DataFrame(columns, copy=False)


def to_triplets(a: Collection) -> Any:
    """The stored entries as a Dask data frame with columns ``row``, ``col`` and ``value``."""
    if a.ndim != 2:
        raise ValueError(f"triplets describe two dimensions, but the array has shape {a.shape}")
    frames, node = require("dask.dataframe", "dataframe"), block_node(a)
    meta = _frame(empty_block((0, 0), a.dtype, False, "cpu"), range(0), False)
    parts = Blockwise("to_triplets", node.layout, (node, RowNumbers(), a._transposed), _frame)
    return frames.from_delayed(delayed_blocks(parts), meta=meta)
