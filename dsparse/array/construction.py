"""Making sparse arrays from other arrays and from buffers."""

from __future__ import annotations

from collections.abc import Sequence
from numbers import Integral
from typing import TYPE_CHECKING, Any, NoReturn

import dask
import dask.array as da
import numpy as np
from dask.delayed import Delayed
from dask.task_spec import TaskRef

from dsparse.array import conversion, creation
from dsparse.array.arguments import as_dense, check_device, check_shape
from dsparse.array.base import Collection, check_stype, wrap
from dsparse.blocks import Block, RowSparse, device_of, to_device, with_data
from dsparse.errors import FormatError
from dsparse.expr import columns, sources, storage
from dsparse.expr.lowering import compute_blocks
from dsparse.expr.nodes import Blockwise, Layout, Node
from dsparse.graph import partition
from dsparse.graph.naming import token_of
from dsparse.graph.operands import PerBlock, with_known_chunks
from dsparse.graph.tasks import layers_of
from dsparse.kernels import canonical, convert

if TYPE_CHECKING:
    from dsparse.array.classes import SparseArray


def _own_stype(x: Any) -> str:
    x = x._meta if isinstance(x, da.Array) else x
    if isinstance(x, Collection):
        return x.stype
    return (
        "row_sparse"
        if isinstance(x, RowSparse)
        else "csc"
        if getattr(x, "format", None) == "csc"
        else "csr"
    )


def asarray(
    x: Any,
    *,
    stype: str | None = None,
    dtype: Any = None,
    chunks: Any = "auto",
    device: str | None = None,
    copy: bool = True,
) -> SparseArray:
    """A sparse array from SciPy, cupyx, pydata/sparse, NumPy, CuPy, dask, dsparse or lists.

    The result is CSR, unless the input is CSC or row-sparse or ``stype`` says otherwise. Indices
    are sorted and repeats summed. With ``copy=False`` buffers may be shared with ``x``, which
    must then stay unchanged. A lazy input keeps its blocks unless ``chunks`` is given.

    >>> import dsparse as ds
    >>> ds.asarray([[0, 2], [3, 0], [0, 0]], chunks=2).chunks
    ((2, 1), (2,))
    """
    stype = _own_stype(x) if stype is None else check_stype(stype)
    if isinstance(x, Collection):
        array = conversion.tostype(x, stype)
        array = array if dtype is None else array.astype(dtype)
    else:
        x = x if convert.is_sparse(x) else as_dense(x)
        check_shape(x.shape, stype == "row_sparse")
        if not isinstance(x, da.Array):
            return _from_memory(x, stype, dtype, chunks, device, copy)
        array = wrap(
            _from_dask(x.T if stype == "csc" else x, stype == "row_sparse", dtype), stype == "csc"
        )
    array = array if partition.is_auto(chunks) else array.rechunk(chunks)
    return array if device is None else array.to_device(device)


def _from_memory(
    x: Any, stype: str, dtype: Any, chunks: Any, device: str | None, copy: bool
) -> SparseArray:
    transposed = stype == "csc"
    if transposed:
        x = (convert.adopt(x, row_sparse=False) if isinstance(x, RowSparse) else x).T
    block = convert.adopt(x, stype == "row_sparse", dtype)
    return _from_block(block, transposed, chunks, device, copy and convert.is_sparse(x))


def _from_block(
    block: Block, transposed: bool, chunks: Any, device: str | None, copy: bool
) -> SparseArray:
    device = check_device(device, device_of(block.data))
    if not partition.is_auto(chunks):
        chunks = conversion.explicit_chunks(chunks, block.shape, transposed)
    return wrap(storage.to_device(sources.from_memory(block, chunks, copy), device), transposed)


def _adopting(label: str, blocks: Any, layout: Layout) -> Node:
    """Blocks from outside, each checked and made canonical in its task."""
    args = (blocks, sources.block_shapes(layout), layout.dtype, layout.row_sparse, layout.device)
    return Blockwise(label, layout, args, convert.adopt_expected)


def _from_dask(x: da.Array, row_sparse: bool, dtype: Any) -> Node:
    x = with_known_chunks(x)
    device = device_of(x._meta)
    layout = Layout(x.shape, convert.storable(x.dtype, row_sparse), x.chunks[0], row_sparse, device)
    if x.ndim > 2:
        x = x.rechunk(dict.fromkeys(range(1, x.ndim), -1), method="tasks")
    strips = []
    for j, width in enumerate(x.chunks[1]):
        keys = [TaskRef((x.name, i, j, *[0] * (x.ndim - 2))) for i in range(x.numblocks[0])]
        blocks = PerBlock(keys, layers_of(x), token_of(x.name, j))
        strips.append(_adopting("asarray", blocks, columns.resized(layout, width)))
    array = wrap(strips[0] if len(strips) == 1 else columns.join(strips, axis=1))
    return (array if dtype is None else array.astype(dtype))._node


def _ids(ids: Any, what: str) -> np.ndarray[Any, Any]:
    ids = np.asarray(to_device(ids, "cpu"))
    if ids.size and ids.dtype.kind not in "iu":
        raise TypeError(f"{what} must be integers of at most 64 bits, not {ids.dtype}")
    if ids.ndim != 1:
        raise FormatError(f"{what} must be one-dimensional, not of shape {ids.shape}")
    return ids if ids.size else ids.astype(np.int64)


def _length(ids: np.ndarray[Any, Any]) -> int:
    return max(int(ids.max()) + 1, 0) if ids.size else 0


def _values(data: Any, dtype: Any, row_sparse: bool) -> np.ndarray[Any, Any]:
    data = np.asarray(to_device(data, "cpu"), dtype)
    return data.astype(convert.storable(data.dtype, row_sparse), copy=False)


def _is_shape(arg: Any) -> bool:
    return isinstance(arg, tuple) and all(isinstance(size, Integral) for size in arg)


def _from_other(
    arg: Any, stype: str, shape: Any, dtype: Any, chunks: Any, device: str | None
) -> SparseArray:
    if _is_shape(arg):
        array = creation.zeros(arg, stype=stype, dtype=dtype, chunks=chunks, device=device)
    else:
        array = asarray(arg, stype=stype, dtype=dtype, chunks=chunks, device=device)
    if shape is not None and check_shape(shape, stype == "row_sparse") != array.shape:
        raise ValueError(f"shape {tuple(shape)} disagrees with the input's, {array.shape}")
    return array


def _raise(message: str) -> NoReturn:
    raise FormatError(message)


def _broken(error: FormatError, layout: Layout, transposed: bool) -> SparseArray:
    """What ``check=False`` makes of a bad structure. No kernel sees it: any use raises."""
    return wrap(Blockwise("unchecked", layout, (str(error),), _raise), transposed)


def _compressed(
    arg: Any, stype: str, shape: Any, dtype: Any, chunks: Any, device: str | None, check: bool
) -> SparseArray:
    if not isinstance(arg, tuple) or _is_shape(arg):
        return _from_other(arg, stype, shape, dtype, chunks, device)
    order = slice(None, None, -1 if stype == "csc" else 1)
    triplets = len(arg) == 2 and hasattr(arg[1], "__len__") and len(arg[1]) == 2
    if not triplets and len(arg) != 3:
        raise ValueError("expected a shape, (data, (row, col)) or (data, indices, indptr)")
    if triplets:
        major, minor = (_ids(arg[1][0], "row indices"), _ids(arg[1][1], "column indices"))[order]
    else:
        minor, major = _ids(arg[1], "indices"), _ids(arg[2], "indptr")
    if shape is None:
        shape = (_length(major) if triplets else max(len(major) - 1, 0), _length(minor))[order]
    shape = check_shape(shape)[order]
    device = check_device(device, device_of(arg[0]))
    data = _values(np.ones(len(minor)) if arg[0] is None else arg[0], dtype, row_sparse=False)
    try:
        if triplets:
            block = convert.from_coordinates(data, major, minor, shape)
        elif check:
            block = canonical.checked_csr(data, minor, major, shape)
        else:
            canonical.check_block(block := canonical.wrap_checked(data, minor, major, shape))
    except FormatError as error:
        if check:
            raise
        return _broken(error, Layout(shape, data.dtype, shape[:1], False, device), stype == "csc")
    if arg[0] is None:
        block = with_data(block, np.ones_like(block.data))
    return _from_block(block, stype == "csc", chunks, device, copy=not triplets)


def csr_array(
    arg: Any,
    shape: Any = None,
    dtype: Any = None,
    *,
    chunks: Any = "auto",
    device: str | None = None,
    check: bool = True,
) -> SparseArray:
    """A CSR array from an array, a shape, ``(data, (row, col))`` or ``(data, indices, indptr)``.

    ``data=None`` makes a pattern of ones. Rows are sorted and repeats summed, and a broken
    structure raises ``FormatError``. With ``check=False`` nothing is repaired, and the error
    waits for ``check_format`` or the first computation.

    >>> import dsparse as ds
    >>> ds.csr_array(([3, -1, 4], [1, 1, 0], [0, 3])).toarray()
    array([[4, 2]])
    """
    return _compressed(arg, "csr", shape, dtype, chunks, device, check)


def csc_array(
    arg: Any,
    shape: Any = None,
    dtype: Any = None,
    *,
    chunks: Any = "auto",
    device: str | None = None,
    check: bool = True,
) -> SparseArray:
    """As ``csr_array``, for CSC: ``indptr`` runs over columns, and ``chunks`` counts them."""
    return _compressed(arg, "csc", shape, dtype, chunks, device, check)


def row_sparse_array(
    arg: Any,
    shape: Any = None,
    dtype: Any = None,
    *,
    chunks: Any = "auto",
    device: str | None = None,
    check: bool = True,
) -> SparseArray:
    """A row-sparse array from an array, a shape, or ``(data, indices)``: rows and their ids.

    Its cost follows the stored rows, whatever the height. ``check`` is as for ``csr_array``.

    >>> import dsparse as ds
    >>> ds.row_sparse_array(([[1.0, 2.0]], [2**40]), shape=(2**41, 2)).sum(axis=0).compute()
    array([1., 2.])
    """
    if not isinstance(arg, tuple) or _is_shape(arg):
        return _from_other(arg, "row_sparse", shape, dtype, chunks, device)
    if len(arg) != 2:
        raise ValueError("expected a shape or (data, indices)")
    data, ids = _values(arg[0], dtype, row_sparse=True), _ids(arg[1], "row indices")
    shape = check_shape((_length(ids), *data.shape[1:]) if shape is None else shape, True)
    device = check_device(device, device_of(arg[0]))
    if data.shape == (0,):
        data = data.reshape(0, *shape[1:])
    try:
        block = canonical.canonical_rows(data, ids, shape)
        if not check:
            canonical.check_block(RowSparse(data, ids, shape))
    except FormatError as error:
        if check:
            raise
        return _broken(error, Layout(shape, data.dtype, shape[:1], True, device), False)
    return _from_block(block, False, chunks, device, np.may_share_memory(block.data, data))


def check_format(a: Collection) -> None:
    """Compute the array, and raise ``FormatError`` if any block's structure is broken."""
    compute_blocks(Blockwise("check_format", a._node.layout, (a._node,), canonical.check_block))


def _height(block: Any) -> int:
    return int(block.shape[0])


def from_delayed(
    blocks: Any,
    *,
    ncols: int,
    dtype: Any,
    rows: Sequence[int] | None = None,
    device: str | None = None,
) -> SparseArray:
    """A CSR array from delayed objects or futures, each giving a block of rows.

    ``rows`` lists the blocks' heights. Without it, the blocks are computed now to learn them.
    Each block is checked and made canonical when it is computed.
    """
    blocks = (
        list(np.ravel(blocks))
        if isinstance(blocks, np.ndarray)
        else [blocks]
        if isinstance(blocks, (Delayed, TaskRef))
        else list(blocks)
    )
    if not all(isinstance(block, (Delayed, TaskRef)) for block in blocks):
        raise TypeError(
            "from_delayed takes delayed objects or futures; use asarray for arrays in memory"
        )
    blocks = [block if isinstance(block, Delayed) else dask.delayed(block) for block in blocks]
    if rows is None:
        rows = dask.compute(*[dask.delayed(_height, pure=True)(block) for block in blocks])
    if len(rows) != len(blocks):
        raise ValueError(f"rows lists {len(rows)} heights for {len(blocks)} blocks")
    shape = check_shape((sum(rows), ncols))
    layout = Layout(
        shape,
        convert.storable(dtype, False),
        partition.explicit(tuple(rows), shape[0]),
        False,
        check_device(device),
    )
    if not blocks:
        return wrap(sources.zeros(layout))
    keys, layers = (
        [block.key for block in blocks],
        [layer for block in blocks for layer in layers_of(block)],
    )
    return wrap(
        _adopting(
            "from_delayed", PerBlock([TaskRef(key) for key in keys], layers, token_of(keys)), layout
        )
    )
