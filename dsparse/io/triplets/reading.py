"""From the parts of a table of triplets to an array."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from dsparse.array.arguments import check_device, check_shape
from dsparse.array.base import wrap
from dsparse.blocks import Buffer
from dsparse.io.parts import MAX_ROWS, Survey, from_parts, run_on_parts, survey
from dsparse.io.paths import Options, find
from dsparse.io.text.values import inferred_dtype
from dsparse.io.triplets import labels as naming
from dsparse.io.triplets.columns import Columns
from dsparse.io.triplets.parquet import is_parquet, parquet_parts
from dsparse.io.triplets.text import text_parts
from dsparse.kernels.canonical import DUPLICATE_RULES
from dsparse.kernels.convert import storable

#: Each axis's length, or its labels.
Axes = Sequence[Any]
_LARGEST_SHAPE = (MAX_ROWS, 2**63 - 1)


def _ids(columns: Columns, axis: int, axes: Axes, text: bool) -> Buffer:
    if not isinstance(axes[axis], int):
        return naming.positions(columns, axis, axes[axis], text)
    ids, length = columns.integers(axis), axes[axis]
    if len(ids) and not 0 <= int(ids.min()) <= int(ids.max()) < length:
        entry = int(np.argmax((ids < 0) | (ids >= length)))
        raise columns.error(
            entry,
            f"the {('row', 'column')[axis]} {ids[entry]} is not from 0 to {length - 1}"
            + ": for other ids, pass labels=True" * (length == _LARGEST_SHAPE[axis]),
        )
    return ids


def _survey(part: Any, axes: Axes, text: bool) -> tuple[Survey, int, int]:
    """A survey of a part, the width that it needs, and the flags of its values."""
    columns: Columns = part.load()
    rows, cols = (_ids(columns, axis, axes, text) for axis in (0, 1))
    opening = columns.offset(int((rows != rows[0]).argmax()) or len(rows)) if len(rows) else None
    width = int(cols.max()) + 1 if len(cols) else 0
    return survey(columns.part, rows, opening), width, columns.value_flags()


def _entries(part: Any, axes: Axes, text: bool, dtype: Any) -> tuple[Buffer, Buffer, Buffer]:
    columns: Columns = part.load()
    return _ids(columns, 0, axes, text), _ids(columns, 1, axes, text), columns.values(dtype)


def _check_options(columns: Any, header: Any, duplicates: str, labels: Any, decimal: str) -> None:
    if columns is not None and (isinstance(columns, str) or len(columns) not in (2, 3)):
        raise ValueError(f"columns must be two or three names or positions, not {columns!r}")
    if not (isinstance(header, bool) or header in (None, 0, "infer")):
        raise ValueError(f"header must be True, False or 'infer', not {header!r}")
    if duplicates not in DUPLICATE_RULES:
        raise ValueError(f"duplicates must be one of {DUPLICATE_RULES}, not {duplicates!r}")
    if not (
        len(labels) == 2 if isinstance(labels, (tuple, list)) else labels in (True, False, "shared")
    ):
        raise ValueError("labels must be True, False, 'shared' or a pair (rows, cols)")
    if decimal not in (".", ","):
        raise ValueError(f"decimal must be '.' or ',', not {decimal!r}")


def read_triplets(
    path: Any,
    *,
    columns: Sequence[Any] | None = None,
    shape: Any = None,
    header: Any = "infer",
    duplicates: str = "sum",
    labels: Any = False,
    decimal: str = ".",
    dtype: Any = None,
    chunks: Any = "auto",
    device: str | None = None,
    storage_options: Options = None,
) -> Any:
    """A CSR array from tables of (row, column, value), in Parquet or text, in any order.

    ``columns`` are two or three names or positions, by default the first. With two, each value
    is 1. Ids count from 0. For any other ids, ``labels`` is True (each axis on its own),
    ``"shared"`` (a graph) or ``(rows, cols)`` (known ones), and ``(A, rows, cols)`` is returned.
    The ids are read now, and the entries again when the array is computed.
    """
    _check_options(columns, header, duplicates, labels, decimal)
    device, dtype = check_device(device), None if dtype is None else storable(dtype, False)
    shape = None if shape is None else check_shape(shape)
    files = find(path, storage_options)
    header = True if type(header) is int else header or False  # 0 and None are pandas' spellings
    parts: Sequence[Any]
    if text := not is_parquet(files[0]):
        parts = text_parts(files, columns, header, bool(labels), decimal)
    else:
        parts, stored_shape, stored_dtype = parquet_parts(files, columns, bool(labels))
        if dtype is not None and stored_dtype.kind == "c" and dtype.kind != "c":
            raise TypeError(f"{files[0].location} holds complex values, which {dtype} cannot hold")
        shape = shape or (None if labels else stored_shape)
        dtype = stored_dtype if dtype is None else dtype

    indexes: Sequence[Any] = ()
    axes: Any
    if labels:
        if isinstance(labels, (tuple, list)):
            indexes, held = naming.given_labels(labels)
        else:
            held = naming.find_labels(parts, labels == "shared", text)
            indexes = held.compute()
        sizes = tuple(map(len, indexes))
        if shape not in (None, sizes):
            raise ValueError(f"shape={shape} disagrees with the numbers of labels, {sizes}")
        shape, axes = sizes, naming.ForAllParts(held)
    else:
        axes = shape or _LARGEST_SHAPE
    surveys, widths, flags = zip(*run_on_parts("scan_triplets", _survey, parts, axes, text))
    shape = shape or (max(s.reach.stop for s in surveys), max(widths))
    if dtype is None:
        dtype = inferred_dtype([seen for s, seen in zip(surveys, flags) if s.entries])
    node = from_parts(
        "read_triplets",
        surveys,
        _entries,
        (axes if labels else shape, text, dtype),
        shape=shape,
        dtype=dtype,
        chunks=chunks,
        duplicates=duplicates,
    )
    array = wrap(node).to_device(device)
    return (array, *indexes) if labels else array
