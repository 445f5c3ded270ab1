"""Changing a block's storage type or device, and taking in blocks from outside."""

from typing import Any

import numpy as np
import scipy.sparse

from dsparse.blocks import (
    Block,
    Buffer,
    RowSparse,
    empty_csr,
    full_csr,
    index_dtype,
    make_csr,
    module_for,
    namespace,
    offsets_from,
    to_device,
    with_data,
)
from dsparse.errors import FormatError
from dsparse.kernels import backend
from dsparse.kernels.canonical import canonical, canonical_rows, check_ids, checked_csr
from dsparse.kernels.elementwise import drop_zeros
from dsparse.kernels.rows import take_rows


def empty_block(shape: tuple[int, ...], dtype: Any, row_sparse: bool, device: str) -> Block:
    if not row_sparse:
        return empty_csr(shape, dtype, device)
    xp = module_for(device)
    return RowSparse(xp.empty((0, *shape[1:]), dtype), xp.empty(0, np.int64), shape)


def move_block(block: Block, device: str) -> Block:
    data, indices = to_device(block.data, device), to_device(block.indices, device)
    if isinstance(block, RowSparse):
        return RowSparse(data, indices, block.shape)
    return make_csr(data, indices, to_device(block.indptr, device), block.shape[1])


def densify(block: Block, window: tuple[range, ...]) -> Buffer:
    """A dense copy of a range on each axis."""
    xp = namespace(block.data)
    dense = xp.zeros([len(span) for span in window], block.dtype)
    block = take_rows(block, window[0])
    if isinstance(block, RowSparse):
        block = with_data(block, block.data[:, *[slice(s.start, s.stop) for s in window[1:]]])
    elif len(window[1]) < block.shape[1]:
        block = backend(block.data).column_window(block, window[1].start, window[1].stop)
    scatter_into(block, dense)
    return dense


def scatter_into(block: Block, dense: Buffer) -> None:
    """Write what a block stores into a contiguous array of its shape."""
    if isinstance(block, RowSparse):
        dense[block.indices] = block.data
    else:
        backend(block.data).scatter(block, dense)


def to_csr(block: Block) -> Block:
    """A row-sparse block as CSR. The zeros that pad its rows are not stored."""
    if not isinstance(block, RowSparse):
        return block
    rows = drop_zeros(full_csr(block.data))
    lengths = namespace(block.data).zeros(block.shape[0], np.int64)
    lengths[block.indices] = rows.indptr[1:] - rows.indptr[:-1]
    return make_csr(rows.data, rows.indices, offsets_from(lengths), block.shape[1])


def to_row_sparse(block: Block) -> RowSparse:
    if isinstance(block, RowSparse):
        return block
    ids = namespace(block.data).flatnonzero(block.indptr[1:] != block.indptr[:-1])
    data = densify(take_rows(block, ids), (range(len(ids)), range(block.shape[1])))
    return RowSparse(data, ids, block.shape)


def from_dense(dense: Buffer, row_sparse: bool) -> Block:
    """The non-zero entries or rows of a dense array, in new buffers."""
    xp = namespace(dense)
    if row_sparse:
        return drop_zeros(RowSparse(dense, xp.arange(len(dense), dtype=np.int64), dense.shape))
    stored = dense != 0
    indptr = offsets_from(xp.count_nonzero(stored, axis=1))
    columns = xp.arange(dense.shape[1], dtype=index_dtype(*dense.shape, int(indptr[-1])))
    indices = xp.broadcast_to(columns, dense.shape)[stored]
    return make_csr(dense[stored], indices, indptr, dense.shape[1])


def storable(dtype: Any, row_sparse: bool) -> np.dtype[Any]:
    """The dtype in which a block holds such values."""
    dtype = np.dtype(dtype)
    if dtype.kind not in "biufc" or dtype.itemsize > (16 if dtype.kind == "c" else 8):
        raise TypeError(f"a sparse array cannot hold values of dtype {dtype}")
    dtype = np.dtype(f"{dtype.kind}{dtype.itemsize}")
    return np.dtype(np.float32) if dtype == np.float16 and not row_sparse else dtype


def from_coordinates(data: Buffer, rows: Buffer, columns: Buffer, shape: tuple[int, ...]) -> Block:
    """Untrusted triplets as a canonical CSR block."""
    check_ids(rows, shape[0], "row")
    check_ids(columns, shape[1], "column")
    if not data.shape == rows.shape == columns.shape:
        raise FormatError(
            f"data, row and col differ in shape: {data.shape}, {rows.shape}, {columns.shape}"
        )
    xp, width = namespace(data), index_dtype(*shape, len(data))
    rows, columns = xp.ascontiguousarray(rows, width), xp.ascontiguousarray(columns, width)
    return canonical(backend(data).group_by_row(rows, columns, xp.ascontiguousarray(data), *shape))


def is_sparse(x: Any) -> bool:
    """Whether this is an in-memory sparse array of SciPy, cupyx, pydata/sparse or dsparse."""
    package = type(x).__module__.split(".")[0]
    return isinstance(x, RowSparse) or scipy.sparse.issparse(x) or package in ("sparse", "cupyx")


def adopt(x: Any, row_sparse: bool, dtype: Any = None) -> Block:
    """Any in-memory array as a canonical block on its device. Buffers may be shared with it."""
    dtype = storable(x.dtype if dtype is None else dtype, row_sparse)
    if x.ndim != 2 and not (row_sparse and x.ndim > 2):
        need = "two or more dimensions" if row_sparse else "two dimensions"
        raise ValueError(f"this sparse array needs {need}, but the input has shape {x.shape}")
    if not is_sparse(x):
        return from_dense(namespace(x).asarray(x).astype(dtype, copy=False), row_sparse)
    block = _adopt_sparse(x)
    block = with_data(block, block.data.astype(dtype, copy=False))
    return to_row_sparse(block) if row_sparse else to_csr(block)


def _adopt_sparse(x: Any) -> Block:
    def values(x: Any) -> Buffer:
        return x.data.astype(storable(x.dtype, isinstance(x, RowSparse)), copy=False)

    if isinstance(x, RowSparse):
        return canonical_rows(values(x), x.indices, x.shape)
    if hasattr(x, "fill_value") or x.ndim > 2:
        if getattr(x, "fill_value", 0) != 0:
            raise ValueError(f"unstored values must be zero, but the fill value is {x.fill_value}")
        coo = x.asformat("coo")
        columns = np.ravel_multi_index(tuple(coo.coords[1:]), x.shape[1:])
        block = from_coordinates(
            values(coo), coo.coords[0], columns, (x.shape[0], int(np.prod(x.shape[1:])))
        )
        if x.ndim == 2:
            return block
        rows = to_row_sparse(block)
        return with_data(rows, rows.data.reshape(len(rows.data), *x.shape[1:]))
    if x.format == "csr":
        return checked_csr(values(x), x.indices, x.indptr, x.shape)
    if x.format == "csc":
        columns = checked_csr(values(x), x.indices, x.indptr, x.shape[::-1])
        return backend(columns.data).transpose(columns, 0, x.shape[1])
    coo = x.tocoo()
    return from_coordinates(values(coo), coo.row, coo.col, x.shape)


def adopt_expected(
    x: Any, shape: tuple[int, ...], dtype: Any, row_sparse: bool, device: str
) -> Block:
    """What a user's function returned, as the block that was promised."""
    if not hasattr(x, "shape") or not hasattr(x, "dtype"):
        raise TypeError(f"a block must be a sparse or dense array, not {type(x).__name__}")
    if tuple(x.shape) != shape:
        raise ValueError(f"a block has shape {tuple(x.shape)}, but {shape} was expected")
    if not np.can_cast(x.dtype, dtype, "same_kind"):
        raise TypeError(f"a block has dtype {x.dtype}, but {dtype} was expected: pass dtype=")
    return move_block(adopt(x, row_sparse, dtype), device)
