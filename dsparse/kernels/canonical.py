"""Checking structures from outside, and making them canonical."""

from itertools import pairwise
from typing import Any

import numpy as np

from dsparse.blocks import (
    Block,
    Buffer,
    RowSparse,
    index_dtype,
    make_csr,
    namespace,
    row_range,
    with_data,
)
from dsparse.errors import FormatError
from dsparse.kernels import backend
from dsparse.kernels.elementwise import entry_rows

DUPLICATE_RULES = ("sum", "max", "error")


def accumulator(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """The 64-bit type in which values are summed."""
    return np.dtype({"b": "i8", "i": "i8", "u": "u8", "f": "f8", "c": "c16"}[dtype.kind])


def check_ids(ids: Buffer, length: int, what: str) -> None:
    if ids.ndim != 1:
        raise FormatError(f"{what} indices must be one-dimensional, not of shape {ids.shape}")
    if ids.size and ids.dtype.kind not in "iu":
        raise TypeError(f"{what} indices must be integers, not {ids.dtype}")
    if not ids.size:
        return
    # Read as unsigned, a negative id is larger than any other, so one pass mostly tells.
    largest = int(ids.view(ids.dtype.str.replace("i", "u")).max())
    if largest < length and largest <= np.iinfo(ids.dtype).max:
        return
    for extreme in (int(ids.min()), int(ids.max())):
        if not 0 <= extreme < length:
            raise FormatError(f"{what} index {extreme} is out of range for an axis of {length}")


def check_buffers(data: Buffer, indices: Buffer, indptr: Buffer, shape: tuple[int, ...]) -> None:
    """Raise unless kernels can read these CSR buffers without leaving them."""
    if indptr.shape != (shape[0] + 1,):
        raise FormatError(f"indptr must hold {shape[0] + 1} offsets, but has shape {indptr.shape}")
    if indptr.dtype.kind not in "iu":
        raise TypeError(f"indptr must be integers, not {indptr.dtype}")
    check_ids(indices, shape[1], "column")
    if data.shape != indices.shape:
        raise FormatError(f"data has shape {data.shape}, but there are {len(indices)} indices")
    if indptr[0] != 0:
        raise FormatError(f"indptr must start at 0, not {indptr[0]}")
    if (indptr[1:] < indptr[:-1]).any():
        raise FormatError("indptr must not decrease")
    if indptr[-1] != len(indices):
        raise FormatError(f"indptr ends at {indptr[-1]}, but there are {len(indices)} entries")


def check_block(block: Block) -> None:
    """Raise ``FormatError`` unless a block keeps the contract."""
    if isinstance(block, RowSparse):
        check_ids(block.indices, block.shape[0], "row")
        if (block.indices[1:] <= block.indices[:-1]).any():
            raise FormatError("row indices are unsorted or repeated")
        return
    check_buffers(block.data, block.indices, block.indptr, block.shape)
    unsorted, repeated = backend(block.data).disorder(block)
    if unsorted or repeated:
        raise FormatError(f"column indices are {'unsorted' if unsorted else 'repeated'} in a row")


def wrap_checked(data: Buffer, indices: Buffer, indptr: Buffer, shape: tuple[int, ...]) -> Block:
    """Untrusted buffers as a CSR block that is safe to read, but perhaps not canonical."""
    check_buffers(data, indices, indptr, shape)
    xp, width = namespace(data), index_dtype(*shape, len(data))
    indices, indptr = xp.ascontiguousarray(indices, width), xp.ascontiguousarray(indptr, width)
    return make_csr(xp.ascontiguousarray(data), indices, indptr, shape[1])


def checked_csr(data: Buffer, indices: Buffer, indptr: Buffer, shape: tuple[int, ...]) -> Block:
    """Untrusted buffers as a canonical block. They are shared if possible, and never changed."""
    return canonical(wrap_checked(data, indices, indptr, shape))


def canonical(block: Block, duplicates: str = "sum") -> Block:
    """Sort each row of a CSR block, and merge repeated entries by one of ``DUPLICATE_RULES``."""
    kernels = backend(block.data)
    unsorted, repeated = kernels.disorder(block)
    if unsorted:
        block = sort_rows(block)
        _, repeated = kernels.disorder(block)
    if not repeated:
        return block
    xp = namespace(block.data)
    first = xp.ones(len(block.data) + 1, bool)
    first[1:-1] = block.indices[1:] != block.indices[:-1]
    first[block.indptr] = True
    if duplicates == "error":
        column = block.indices[int(first.argmin())]
        raise FormatError(f"an entry in column {column} is repeated, and duplicates='error'")
    merged = kernels.reduce_runs(block.data, xp.flatnonzero(first), duplicates)
    return with_data(kernels.compress(block, first[:-1]), merged)


def sort_rows(block: Block) -> Block:
    """Sort each row of a CSR block by column, keeping repeats in their order."""
    xp, size = namespace(block.data), backend(block.data).TILE_ENTRIES
    data, indices = xp.empty_like(block.data), xp.empty_like(block.indices)
    marks = xp.arange(size, len(data), size, dtype=block.indptr.dtype)
    cuts = sorted({0, block.shape[0], *xp.searchsorted(block.indptr, marks).tolist()})
    for start, stop in pairwise(cuts):
        tile = row_range(block, start, stop)
        order = _sorted_order(entry_rows(tile), tile.indices, tile.shape)
        span = slice(int(block.indptr[start]), int(block.indptr[stop]))
        data[span], indices[span] = tile.data[order], tile.indices[order]
    return make_csr(data, indices, block.indptr, block.shape[1])


def _sorted_order(rows: Buffer, columns: Buffer, shape: tuple[int, int]) -> Buffer:
    xp, place_bits = namespace(rows), len(rows).bit_length()
    if (shape[0] * shape[1]).bit_length() + place_bits > 63:
        return xp.lexsort(xp.stack([columns, rows]))
    # Sorting plain integers is vectorised, and several times faster than an argsort.
    keys = rows.astype(np.int64) * shape[1]
    keys += columns
    keys <<= place_bits
    keys |= xp.arange(len(keys), dtype=np.int64)
    keys.sort()
    keys &= (1 << place_bits) - 1
    return keys


def canonical_rows(data: Buffer, ids: Buffer, shape: tuple[int, ...]) -> RowSparse:
    """Untrusted rows as a canonical row-sparse block, with repeated rows summed."""
    xp = namespace(data)
    check_ids(ids, shape[0], "row")
    if data.shape != (len(ids), *shape[1:]):
        raise FormatError(f"data of shape {data.shape} is not {len(ids)} rows of shape {shape[1:]}")
    ids = xp.ascontiguousarray(ids, np.int64)
    if (ids[1:] > ids[:-1]).all():
        return RowSparse(xp.ascontiguousarray(data), ids, shape)
    order = _sorted_order(ids, xp.zeros(len(ids), np.int8), (shape[0], 1))
    rising = ids[order]
    if (rising[1:] > rising[:-1]).all():
        return RowSparse(data.take(order, axis=0), rising, shape)
    distinct, places = xp.unique(ids, return_inverse=True)
    sums = xp.zeros((len(distinct), *shape[1:]), accumulator(data.dtype))
    # CuPy cannot add complex numbers in place, so they go as pairs of real ones.
    parts = sums.real.dtype
    xp.add.at(sums.view(parts), places, xp.ascontiguousarray(data, sums.dtype).view(parts))
    return RowSparse(sums.astype(data.dtype, copy=False), distinct, shape)
